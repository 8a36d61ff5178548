"""A four-layer CNN on Fashion-MNIST: fastsgd with no tuning, against SGD and Adam at their best learning rates."""

import argparse
import time
import warnings
from pathlib import Path
from typing import Any

import fastsgd.torch
import numpy as np
import torch
from torch import nn

LEARNING_RATES = {torch.optim.Adam: (1e-4, 3e-4, 1e-3, 3e-3, 1e-2), torch.optim.SGD: (0.03, 0.1, 0.3)}
Data = tuple[torch.Tensor, torch.Tensor]


def make_network(seed: int) -> nn.Module:
    torch.manual_seed(seed)
    return nn.Sequential(
        *(nn.Conv2d(1, 8, 5), nn.MaxPool2d(2), nn.ReLU()),
        *(nn.Conv2d(8, 16, 5), nn.MaxPool2d(2), nn.ReLU()),
        *(nn.Flatten(), nn.Linear(256, 64), nn.ReLU(), nn.Linear(64, 10)),
    ).to(memory_format=torch.channels_last)


def train_with_optimizer(model: nn.Module, optimizer: torch.optim.Optimizer, data: Data, epoch_count: int) -> None:
    for _ in range(epoch_count):
        for rows in torch.randperm(len(data[1])).split(64):
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(data[0][rows]), data[1][rows]).backward()
            optimizer.step()


def instrument_evaluations(seconds: list[float]) -> None:
    """Patch the objective so that each evaluation in PyTorch appends its duration to `seconds`."""
    evaluate = fastsgd.torch._ModuleObjective.evaluate

    def evaluate_and_time(*arguments: object) -> object:
        started = time.perf_counter()
        result = evaluate(*arguments)
        seconds.append(time.perf_counter() - started)
        return result

    fastsgd.torch._ModuleObjective.evaluate = evaluate_and_time


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a .npz file with X, y, X_test and y_test")
    parser.add_argument("--rows", type=int, default=20_000)
    parser.add_argument("--epochs", type=int, default=5)
    options = parser.parse_args()
    warnings.simplefilter("ignore", fastsgd.ConvergenceWarning)
    with np.load(options.data) as file:
        data, test = (
            (torch.tensor(X / 255 - 0.29, dtype=torch.float32).view(-1, 1, 28, 28) / 0.35, torch.tensor(y).long())
            for X, y in ((file["X"][: options.rows], file["y"][: options.rows]), (file["X_test"], file["y_test"]))
        )
    evaluation_seconds: list[float] = []
    instrument_evaluations(evaluation_seconds)
    runs: dict[str, Any] = {name: name for name in ("auto", "big_batch_armijo", "big_batch_bb", "sls")}
    runs |= {
        f"{optimizer_type.__name__}, {rate:g}": (optimizer_type, rate)
        for optimizer_type, rates in LEARNING_RATES.items()
        for rate in rates
    }
    for label, method in runs.items():
        accuracies, seconds = [], 0.0
        evaluation_seconds.clear()
        for seed in range(3):
            model, started = make_network(seed), time.perf_counter()
            if isinstance(method, str):
                loss = nn.functional.cross_entropy
                fastsgd.torch.fit(model, loss, data, solver=method, max_epochs=options.epochs, random_state=seed)
            else:
                train_with_optimizer(model, method[0](model.parameters(), method[1]), data, options.epochs)
            seconds += time.perf_counter() - started
            with torch.no_grad():
                accuracies.append((model(test[0]).argmax(dim=1) == test[1]).float().mean().item())
        driver = f", {1 - sum(evaluation_seconds) / seconds:.1%} of it in the driver" if evaluation_seconds else ""
        print(f"{label:18} accuracy {np.mean(accuracies):.2%}, {seconds / 3:.1f} s a run{driver}", flush=True)


if __name__ == "__main__":
    main()

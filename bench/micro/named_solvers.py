"""Each named solver's cost per row, and single-row SGD against scikit-learn's."""

import argparse
import warnings
from functools import partial
from pathlib import Path

import fastsgd
import numpy as np
from fastsgd._input.alignment import Dataset
from fastsgd._model.defaults import prepare_problem
from fastsgd._model.options import ObjectiveOptions
from fastsgd._model.problem import read_problem
from fastsgd._solvers.composition import NAMED_SOLVERS
from sklearn.linear_model import SGDClassifier

from bench.support.datasets import make_dense_features, make_sparse_features, make_targets, read_dataset
from bench.support.tasks import Task
from bench.support.timing import measure_min_seconds


def measure_fused_nanoseconds(task: Task) -> float:
    problem = read_problem(Dataset(task.X, task.y), ObjectiveOptions(alpha=task.alpha))
    model = prepare_problem(problem, center=False, thread_count=0).create_model()
    [seconds] = measure_min_seconds(partial(model.evaluate, np.full(task.X.shape[1] + 1, 1e-3)), repeat_count=20)
    return seconds / len(task.y) * 1e9


def measure_row_nanoseconds(task: Task, solver: str | fastsgd.Solver) -> float:
    """Return the time per row evaluated, measured from the end of the first step to exclude the set-up."""
    costs = []
    for _ in range(3):
        history = fastsgd.fit(
            task.X, task.y, alpha=task.alpha, solver=solver, tol=None, max_epochs=4, max_time=0.5
        ).history
        costs.append(np.ptp(history["seconds"]) / np.ptp(history["evaluations"]) / len(task.y) * 1e9)
    return min(costs)


def print_cost_table(tasks: dict[str, Task]) -> None:
    print("| nanoseconds a row | " + " | ".join(tasks) + " |\n|---" + "|---" * len(tasks) + "|")
    fused_costs = [measure_fused_nanoseconds(task) for task in tasks.values()]
    print("| fused pass | " + " | ".join(f"{cost:.1f}" for cost in fused_costs) + " |")
    solvers = {f"`{name}`": name for name in NAMED_SOLVERS}
    solvers |= {
        f"gradient on {batch_size:,} rows": fastsgd.Solver(batch=fastsgd.batch.Fixed(batch_size))
        for batch_size in (1000, 10_000)
    }
    for label, solver in solvers.items():
        costs = [measure_row_nanoseconds(task, solver) for task in tasks.values()]
        cells = (f"{cost:.0f} ({cost / fused_cost:.1f}x)" for cost, fused_cost in zip(costs, fused_costs, strict=True))
        print(f"| {label} | {' | '.join(cells)} |", flush=True)


def compare_sgd(label: str, task: Task, step_size: float) -> None:
    solver = fastsgd.Solver("sgd", step=fastsgd.step.Constant(step_size))
    fit_fastsgd = partial(fastsgd.fit, task.X, task.y, alpha=task.alpha, solver=solver, tol=None, max_epochs=10)
    peer = SGDClassifier(
        "log_loss", alpha=task.alpha, learning_rate="constant", eta0=step_size, tol=None, max_iter=10, random_state=0
    )
    seconds, peer_seconds = measure_min_seconds(fit_fastsgd, partial(peer.fit, task.X, task.y), repeat_count=3)
    objectives = f"{fit_fastsgd().objective:.4f} against {task.compute_objective(peer.coef_, peer.intercept_):.4f}"
    speedup = f"{peer_seconds / seconds:.1f} times as fast as SGDClassifier"
    print(f"{label}: ten epochs in {seconds:.3f} s, {speedup}; objective {objectives}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", nargs="?", type=Path, help=read_dataset.__doc__)
    parser.add_argument("--step", type=float, default=0.01)
    options = parser.parse_args()
    warnings.simplefilter("ignore", fastsgd.ConvergenceWarning)
    rng = np.random.default_rng(0)
    if options.file:
        X, y = read_dataset(options.file)
        tasks = {options.file.name: Task(X, np.unique(y, return_inverse=True)[1])}
    else:
        matrices = {
            "2,000 x 20": make_dense_features(rng, 2000, 20),
            "500,000 x 50": make_dense_features(rng, 500_000, 50),
            "50,000 x 800": make_dense_features(rng, 50_000, 800),
        }
        matrices["sparse 200,000 x 20,000"] = make_sparse_features(rng, 200_000, 20_000, 60)
        tasks = {label: Task(X, make_targets(rng, X, "log_loss")) for label, X in matrices.items()}
    print_cost_table(tasks)
    for label, task in tasks.items():
        compare_sgd(label, task, options.step)


if __name__ == "__main__":
    main()

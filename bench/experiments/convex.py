"""Redraws the convex experiments of the two talks, and prints the figures that docs/experiments.md quotes."""

import argparse
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import fastsgd
import numpy as np
import scipy.sparse as sp
from fastsgd import Solver, batch, direction, sampling, step
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from sklearn.datasets import fetch_covtype, fetch_openml
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.preprocessing import OneHotEncoder, scale

from bench.support.datasets import read_dataset

Problem = dict[str, Any]  # fit's arguments
WITH_REPLACEMENT = sampling.WithReplacement()


def load_dataset(name: str, directory: Path | None) -> tuple[np.ndarray, np.ndarray]:
    """Return dense X and targets of -1 and +1."""
    if directory:
        X, y = read_dataset(next(directory.glob(f"{name}*")))
    elif name == "covtype":
        X, y = fetch_covtype(return_X_y=True)
    else:
        X, y = fetch_openml({"ijcnn1": "ijcnn", "mushrooms": "mushroom"}[name], version=1, return_X_y=True)
        X = OneHotEncoder().fit_transform(X) if name == "mushrooms" else X
    y = np.asarray(y)
    labels, counts = np.unique(y, return_counts=True)
    return np.asarray(X.toarray() if sp.issparse(X) else X, float), np.where(y == labels[counts.argmax()], 1.0, -1.0)


def make_least_squares_problem(row_count: int, column_count: int, noise: float, scales: Any = 1.0) -> Problem:
    rng = np.random.default_rng(0)
    X = rng.standard_normal((row_count, column_count)) * scales
    y = X @ rng.standard_normal(column_count) + noise * rng.standard_normal(row_count)
    return {"X": X, "y": y, "loss": "squared_error", "alpha": 0, "fit_intercept": False}


def make_constant_step_solver(step_size: float | None = None, batch_size: int = 1, **parts: Any) -> Solver:
    return Solver(batch=batch.Fixed(batch_size), step=step.Constant(step_size), **parts)


def plot_convergence(
    panels: list[Axes],
    title: str,
    problem: Problem,
    solvers: dict[str, Any],
    epoch_count: float,
    optimum: float | None = None,
    seed_count: int = 1,
) -> None:
    """Draw the gap, averaged over the seeds, and on further panels the first seed's batch and step sizes."""
    if optimum is None:
        optimum = fastsgd.fit(**problem, tol=1e-13).objective
    print(f"\n{title}: the gap after a tenth of {epoch_count} epochs, and at the end")
    for label, solver in solvers.items():
        options = {"solver": solver, "tol": None, "max_epochs": epoch_count, "monitor": True}
        first, *others = (fastsgd.fit(**problem, **options, random_state=seed).history for seed in range(seed_count))
        gaps = np.mean([history["objective"] for history in (first, *others)], axis=0) - optimum
        epoch = first["epoch"]
        for axes, values in zip(panels, (gaps.clip(1e-16), first["batch_size"], first["step_size"]), strict=False):
            axes.semilogy(epoch, values, label=label, lw=1.2)
        early_gap, final_gap = np.interp(epoch_count / 10, epoch, gaps), gaps[epoch >= 0.95 * epoch[-1]].mean()
        print(f"  {label:34} {early_gap:8.1e} {final_gap:8.1e}")
    for axes, quantity in zip(panels, ("F - F*", "batch size", "step size"), strict=False):
        axes.set(title=title if axes is panels[0] else "", xlabel="epoch", ylabel=quantity)
    panels[len(panels) // 2].legend(fontsize="x-small")


def plot_schedules(figure: Figure, _: Path | None) -> None:
    left, right = figure.subplots(1, 2)
    problem = make_least_squares_problem(1000, 10, 1.0, np.geomspace(1, 0.3, 10))
    floors = {
        f"step {step_size}, batch {batch_size}": make_constant_step_solver(
            step_size, batch_size, sampling=WITH_REPLACEMENT
        )
        for step_size, batch_size in [(0.02, 1), (0.01, 1), (0.02, 2)]
    }
    plot_convergence([left], "The noise floor", problem, floors, 40, seed_count=100)
    report = fastsgd.diagnose(**problem)
    rules = {f"{c} / (L_max sqrt k)": step.InverseSqrt(c / report.L_max) for c in (10, 1, 0.1)}
    rules |= {f"{c} / (mu k + L_max)": step.Inverse(c / report.mu, report.L_max / report.mu) for c in (1, 0.1)}
    solvers = {label: Solver("sgd", sampling=WITH_REPLACEMENT, step=rule) for label, rule in rules.items()}
    plot_convergence(
        [right],
        "Decreasing steps",
        problem,
        solvers | {"halving on a stall": Solver("sgd", sampling=WITH_REPLACEMENT)},
        100,
        seed_count=30,
    )


def plot_permutations(figure: Figure, _: Path | None) -> None:
    left, right = figure.subplots(1, 2)
    problem = make_least_squares_problem(1000, 10, 1.0)
    orders = {
        "with replacement": WITH_REPLACEMENT,
        "two permutations": sampling.TwoPermutations(),
        "reshuffled": sampling.Reshuffle(),
    }
    plot_convergence(
        [left],
        "Constant step",
        problem,
        {label: make_constant_step_solver(3e-4, sampling=sampler) for label, sampler in orders.items()},
        100,
        seed_count=30,
    )
    decreasing = {
        label: Solver("sgd", sampling=sampler, step=step.Inverse(3.0, 100)) for label, sampler in orders.items()
    }
    plot_convergence([right], "Step 3 / (k + 100)", problem, decreasing, 300, seed_count=30)
    right.set_xscale("log")


def plot_big_batch(figure: Figure, directory: Path | None) -> None:
    figure.set_size_inches(12, 12)
    panel_rows = iter(figure.subplots(4, 3))
    for name in ("covtype", "ijcnn1"):
        X, y = load_dataset(name, directory)
        for title, loss in [("ridge", "squared_error"), ("logistic", "log_loss")]:
            problem = {"X": scale(X), "y": y, "loss": loss, "alpha": 1e-4}
            # The talk's baseline is SGD with steps a / (b + k), tuned on a grid.
            grid = [
                Solver("sgd", batch=batch.Fixed(32), step=step.Inverse(a * b, b))
                for a in (1, 0.1, 0.01, 0.001)
                for b in (1e2, 1e3, 1e4)
            ]
            objectives = [fastsgd.fit(**problem, solver=solver, tol=None, max_epochs=30).objective for solver in grid]
            tuned = grid[objectives.index(min(objectives))]
            names = ["big_batch", "big_batch_armijo", "big_batch_bb", "gd", "lbfgs", "hybrid_lbfgs"]
            plot_convergence(
                list(next(panel_rows)),
                f"{name}, {title}",
                problem,
                {solver_name: solver_name for solver_name in names} | {"SGD, best of 12": tuned},
                30,
            )


def plot_overparameterized(figure: Figure, _: Path | None) -> None:
    solvers = {
        "SGD, constant step": make_constant_step_solver(),
        "SGD, 1 / sqrt k": Solver("sgd", step=step.InverseSqrt()),
        "gradient descent": "gd",
    }
    for axes, column_count in zip(figure.subplots(1, 2, sharey=True), (100, 1000), strict=True):
        plot_convergence(
            [axes],
            f"500 noisy rows, {column_count} columns",
            make_least_squares_problem(500, column_count, 1.0),
            solvers,
            100,
        )


def plot_interpolation(figure: Figure, _: Path | None) -> None:
    left, middle, right = figure.subplots(1, 3)
    problem = make_least_squares_problem(10_000, 20, 0.0, np.geomspace(1, 0.01, 20))
    report = fastsgd.diagnose(**problem)
    baseline = {"SGD, batch 100": make_constant_step_solver(batch_size=100)}
    with_known_mu = Solver("accelerated", direction=direction.Nesterov(mu=report.mu))
    plot_convergence(
        [left],
        "Acceleration, L / mu = 1e4",
        problem,
        baseline | {"accelerated": "accelerated", "the same, given mu": with_known_mu},
        50,
        0.0,
    )
    uneven = make_least_squares_problem(1000, 50, 0.0, np.where(np.arange(1000) < 10, 20, 1)[:, None])
    samplers = {
        "uniform": WITH_REPLACEMENT,
        "importance, half uniform": sampling.Importance(),
        "importance": sampling.Importance(0.0),
    }
    plot_convergence(
        [middle],
        "Ten rows of 1,000 are 20 times as long",
        uneven,
        {label: make_constant_step_solver(sampling=sampler) for label, sampler in samplers.items()},
        15,
        0.0,
        seed_count=10,
    )
    plot_convergence(
        [right],
        "Subsampled Newton, L / mu = 1e4",
        problem,
        baseline | {"sls": "sls", "subsampled_newton": "subsampled_newton"},
        3,
        0.0,
    )


def plot_line_search(figure: Figure, directory: Path | None) -> None:
    left, right = figure.subplots(1, 2)
    X, y = load_dataset("mushrooms", directory)
    train_count = len(y) * 4 // 5
    kernel = {
        "X": rbf_kernel(X[:train_count], gamma=1 / (2 * 0.5**2)),
        "y": y[:train_count],
        "alpha": 0,
        "fit_intercept": False,
    }
    solvers = {
        "sls": "sls",
        "sps": "sps",
        "coin": Solver("coin", batch=batch.Fixed(100)),
        "SGD, step 1 / L(m)": make_constant_step_solver(batch_size=100),
    }
    plot_convergence(
        [left],
        "Kernel mushrooms",
        kernel,
        solvers | {"sls, step at most 10": Solver("sls", step=step.Armijo(shrink=0.9, max_size=10))},
        35,
        0.0,
    )
    X, y = load_dataset("ijcnn1", directory)
    searches = {
        f"sls, batch {batch_size}": Solver("sls", batch=batch.Fixed(batch_size)) for batch_size in (10, 100, 1000)
    }
    plot_convergence(
        [right],
        "Linear ijcnn1, far from interpolation",
        {"X": scale(X), "y": y},
        searches | {"big_batch_armijo": "big_batch_armijo"},
        10,
    )


# Each key is the name of a file in docs/figures.
EXPERIMENTS: dict[str, Callable[[Figure, Path | None], None]] = {
    "schedules": plot_schedules,
    "permutations": plot_permutations,
    "big_batch": plot_big_batch,
    "overparameterized": plot_overparameterized,
    "interpolation": plot_interpolation,
    "line_search": plot_line_search,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=", ".join(EXPERIMENTS))
    parser.add_argument(
        "--data", type=Path, help="a directory with covtype, ijcnn1 and mushrooms; else they are fetched"
    )
    parser.add_argument("--figures", type=Path, default=Path("docs/figures"))
    options = parser.parse_args()
    warnings.simplefilter("ignore", fastsgd.ConvergenceWarning)
    options.figures.mkdir(parents=True, exist_ok=True)
    for name, plot in EXPERIMENTS.items():
        if name in options.names or not options.names:
            figure = Figure((11, 3.8), layout="constrained")
            plot(figure, options.data)
            figure.savefig(options.figures / f"{name}.png", dpi=80)


if __name__ == "__main__":
    main()

"""Searches random problems for those on which `auto` is slower than scikit-learn or than another fastsgd route."""

import argparse
import warnings
from functools import partial
from typing import Any

import fastsgd
import numpy as np
from fastsgd import _core
from fastsgd._input.alignment import Dataset
from fastsgd._model.defaults import prepare_problem
from fastsgd._model.options import ObjectiveOptions
from fastsgd._model.problem import read_problem
from fastsgd._solvers.core_adapter import solve_model
from fastsgd._solvers.options import SolverOptions

from bench.support.datasets import make_dense_features, make_sparse_features, make_targets
from bench.support.solvers import BenchmarkSolver, fit_fastsgd, get_scikit_learn_solvers
from bench.support.tasks import CLASSIFICATION_LOSSES, Task
from bench.support.traces import get_seconds_to_target, record_trace

MAX_ENTRY_COUNT = 2e7
LOSS_CHOICES = 3 * ["log_loss"] + 2 * ["hinge"] + ["squared_hinge"] + 2 * ["squared_error"] + ["poisson", "quantile"]


def draw_task(seed: int) -> tuple[Task, float, str]:
    """Return a task, the gap to reach, and a description."""
    rng = np.random.default_rng(seed)
    loss = rng.choice(LOSS_CHOICES)
    l1_ratios = {"hinge": 0, "poisson": 0, "quantile": 1, "squared_hinge": rng.choice([0, 0, 1])}
    l1_ratio = l1_ratios.get(loss, rng.choice([0, 0, 0, 0.5, 1]))
    class_count = rng.choice([2, 2, 2, 5]) if loss in CLASSIFICATION_LOSSES else 2
    while True:
        row_count = int(10 ** rng.uniform(2, 6))
        column_count = int(10 ** rng.uniform(1, 3 if loss == "quantile" else 6))
        entries_per_row = (
            int(10 ** rng.uniform(0.7, 2.5)) if column_count > 300 and rng.random() < 0.7 else column_count
        )
        if row_count * entries_per_row <= MAX_ENTRY_COUNT:
            break
    X = (
        make_dense_features(rng, row_count, column_count)
        if entries_per_row == column_count
        else make_sparse_features(rng, row_count, column_count, entries_per_row)
    )
    bias = rng.choice([0, 0, 4])
    y = make_targets(rng, X, loss, class_count, bias)
    is_scaled = rng.random() < 0.35
    if is_scaled:
        scales = 10 ** rng.uniform(-2, 2, column_count)
        X = X * scales if entries_per_row == column_count else X.multiply(scales).tocsr()
    task = Task(X, y, str(loss), 10 ** rng.uniform(-8, 0), float(l1_ratio))
    gap = 1e-3 if loss in ("hinge", "quantile") else 1e-4
    traits = (
        [f"{class_count} classes"] * bool(class_count > 2)
        + ["imbalanced"] * bool(bias and loss in CLASSIFICATION_LOSSES)
        + ["raw scales"] * is_scaled
    )
    shape = f"{row_count} x {column_count} ({entries_per_row} a row)"
    return task, gap, ", ".join([f"{loss} {shape}", f"alpha {task.alpha:.0e}", f"l1 {l1_ratio:g}", *traits])


def fit_with_route(task: Task, tol: float, route: str) -> tuple[Any, Any]:
    options = ObjectiveOptions(loss=task.loss, alpha=task.alpha, l1_ratio=task.l1_ratio)
    problem = read_problem(Dataset(task.X, task.y), options).drop_empty_columns()
    model = prepare_problem(problem, center=True, thread_count=0).create_model()
    outcome = solve_model(model, SolverOptions(), tol, route=route)
    coef, intercept = problem.unpack_parameters(outcome.x)
    return coef, intercept if outcome.converged else intercept * np.nan


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--count", type=int, default=60)
    parser.add_argument("--only", type=int, nargs="+", help="run only the problems with these indices")
    options = parser.parse_args()
    warnings.simplefilter("ignore", fastsgd.ConvergenceWarning)
    ratios = []
    for index in options.only or range(options.count):
        task, gap, description = draw_task(1000 * options.seed + index)
        result = fastsgd.fit(
            task.X, task.y, loss=task.loss, alpha=task.alpha, l1_ratio=task.l1_ratio, tol=gap, max_time=20
        )
        if not result.converged:
            print(f"{index:2} {description}: NOT CONVERGED, {result.solver}", flush=True)
            continue
        # A peer is credited as soon as it might be within the gap, whereas fastsgd must certify it.
        target_objective, timeout_seconds = result.objective * (1 + gap), result.history["seconds"][-1]
        own_seconds = record_trace(task, BenchmarkSolver(fit_fastsgd, [gap]), 60)[0][0]
        routes = {route: BenchmarkSolver(partial(fit_with_route, route=route), [gap]) for route in _core.ROUTES}
        times = [
            {
                name: get_seconds_to_target(
                    record_trace(task, solver, timeout_seconds, target_objective, max_seconds=2 * own_seconds),
                    target_objective,
                )
                for name, solver in group.items()
            }
            for group in (get_scikit_learn_solvers(task), routes)
        ]
        (peer, peer_name), (route, route_name) = (
            min(((t, name) for name, t in group.items()), default=(np.inf, "")) for group in times
        )
        ratios.append((own_seconds / peer, own_seconds / route))
        peer_comparison = f"{own_seconds / peer:.2f} of {peer_name}" if peer < np.inf else "under half of any peer"
        slow_flag = "  SLOW" * (own_seconds > 1.25 * peer or own_seconds > 2 * route)
        summary = f"{own_seconds * 1e3:.1f} ms, {peer_comparison}, {own_seconds / route:.2f} of {route_name}"
        print(f"{index:2} {description}: {summary} [{result.solver}]{slow_flag}", flush=True)
    peers, routes = np.transpose(ratios)
    print(
        f"{len(ratios)} converged; at worst {peers.max():.2f} of scikit-learn's time, {routes.max():.2f} of a route's"
    )


if __name__ == "__main__":
    main()

"""Time to a given relative gap: fastsgd against scikit-learn and whichever other peers are installed.

A peer is credited with its fastest setting that reached the gap. fastsgd runs with that gap as `tol`, and its
time includes the certificate.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bench.support.datasets import make_dense_features, make_sparse_features, make_targets, read_dataset
from bench.support.solvers import BenchmarkSolver, fit_fastsgd, get_optional_solvers, get_scikit_learn_solvers
from bench.support.tasks import CLASSIFICATION_LOSSES, LOSSES, Task
from bench.support.traces import get_seconds_to_target, record_trace

GAPS = (1e-3, 1e-6)


def generate_tasks() -> Iterator[tuple[str, Task]]:
    rng = np.random.default_rng(0)
    X = make_dense_features(rng, 200_000, 100)
    y = make_targets(rng, X, "log_loss")
    yield "logistic, 200,000 x 100", Task(X, y)
    yield "the same with raw units", Task((X + 2) * 10 ** rng.uniform(-1, 2, 100), y)
    X = make_sparse_features(rng, 100_000, 500_000, 60)
    yield "logistic, sparse 100,000 x 500,000", Task(X, make_targets(rng, X, "log_loss"), alpha=1e-5)


def compare_solvers(title: str, task: Task, timeout_seconds: float, axes: Axes) -> None:
    *fastsgd_trace, (_, optimum) = record_trace(task, BenchmarkSolver(fit_fastsgd, [*GAPS, 1e-10]), 600)
    traces = {"fastsgd": fastsgd_trace}
    for name, solver in (get_scikit_learn_solvers(task) | get_optional_solvers(task)).items():
        traces[name] = record_trace(task, solver, timeout_seconds, target_objective=optimum * (1 + GAPS[-1]))
    optimum = min(optimum, *(objective for points in traces.values() for _, objective in points))

    header = " | ".join(f"gap {gap:.0e}" for gap in GAPS)
    print(f"\n### {title}\n\n| solver | {header} |\n|---{'|---' * len(GAPS)}|")
    for name, points in traces.items():
        times = (
            [seconds for seconds, _ in fastsgd_trace]
            if name == "fastsgd"
            else [get_seconds_to_target(points, optimum * (1 + gap)) for gap in GAPS]
        )
        cells = [
            f"{solver_seconds:.3g} s ({solver_seconds / fastsgd_seconds:.1f}x)"
            if solver_seconds < np.inf
            else "not reached"
            for solver_seconds, (fastsgd_seconds, _) in zip(times, fastsgd_trace, strict=True)
        ]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)
        if points:
            seconds, objectives = np.transpose(sorted(points))
            gaps = np.minimum.accumulate(objectives / optimum - 1).clip(1e-8)
            axes.loglog(
                seconds, gaps, marker=".", label=name, **({"color": "black", "lw": 3} if name == "fastsgd" else {})
            )
    axes.set(title=title, xlabel="seconds", ylabel="(F - F*) / F*", ylim=(5e-9, 10))
    axes.tick_params(which="minor", labelbottom=False)
    axes.legend(fontsize="x-small", ncols=3, loc="upper center", bbox_to_anchor=(0.5, -0.18))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", nargs="?", type=Path, help=read_dataset.__doc__)
    parser.add_argument("--loss", choices=LOSSES, default="log_loss")
    parser.add_argument("--alpha", type=float, default=1e-4)
    parser.add_argument("--l1-ratio", type=float, default=0.0)
    parser.add_argument("--timeout", type=float, default=4, help="seconds allowed for one fit of a peer")
    parser.add_argument("--plot", type=Path, default=Path("bench/results/time_to_accuracy.png"))
    options = parser.parse_args()
    if options.file:
        X, y = read_dataset(options.file)
        y = np.unique(y, return_inverse=True)[1] if options.loss in CLASSIFICATION_LOSSES else y
        tasks = [(options.file.name, Task(X, y, options.loss, options.alpha, options.l1_ratio))]
    else:
        tasks = list(generate_tasks())
    figure = Figure((4.5 * len(tasks), 5), layout="constrained")
    for (title, task), axes in zip(tasks, figure.subplots(1, len(tasks), sharex=True, squeeze=False)[0], strict=True):
        compare_solvers(title, task, options.timeout, axes)
    options.plot.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(options.plot, dpi=100)
    print(f"\nThe plot is in {options.plot}")


if __name__ == "__main__":
    main()

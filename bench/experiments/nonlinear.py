"""The talks' non-linear experiments, and `minimize` against SciPy. It prints the figures that the docs quote."""

import argparse
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import fastsgd
import numpy as np
import scipy.optimize
import scipy.sparse as sp
from fastsgd import Solver, batch, step
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from examples.chain_crf import ChainCRF

Function = Callable[[np.ndarray, np.ndarray], tuple[float, np.ndarray]]
Trace = tuple[np.ndarray, np.ndarray]  # passes over the rows, trials included, and the full objective


def record_trace(
    fun: Function, x0: np.ndarray, row_count: int, solver: Any, pass_count: float, record_count: int = 40
) -> Trace:
    all_rows, points = np.arange(row_count), [(0.0, fun(x0, np.arange(row_count))[0])]

    def record_point(state: Any) -> bool:
        last_pass = points[-1][0]
        interval = pass_count / record_count
        if state.evaluations >= min(last_pass + interval, 1.15 * last_pass + 0.01 * interval, pass_count):
            objective = state.objective if state.batch_size == row_count else fun(state.x, all_rows)[0]
            points.append((state.evaluations, objective))
        return bool(state.evaluations >= pass_count)

    fastsgd.minimize(fun, x0, row_count, solver=solver, tol=None, max_epochs=pass_count, callback=record_point)
    return tuple(np.transpose(points))


def record_scipy_trace(fun: Function, x0: np.ndarray, row_count: int, pass_count: int) -> Trace:
    values = []

    def evaluate_flat(x: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = fun(x.reshape(x0.shape), np.arange(row_count))
        values.append(value)
        return value, gradient.ravel()

    scipy.optimize.minimize(
        evaluate_flat, x0.ravel(), jac=True, method="L-BFGS-B", options={"maxfun": pass_count, "ftol": 0, "gtol": 0}
    )
    return np.arange(1.0, len(values) + 1), np.fmin.accumulate(values)


def plot_traces(axes: Axes, title: str, traces: dict[str, Trace], gaps: tuple[float, ...]) -> None:
    optimum = min(np.nanmin(values) for _, values in traces.values())
    print(f"\n{title}: passes to relative gaps of {gaps}, and the last gap")
    for label, (passes, values) in traces.items():
        excess = values / optimum - 1
        axes.semilogy(passes, excess.clip(1e-7), label=label, lw=1.2)
        reached = (f"{passes[excess <= gap].min(initial=np.inf):8.2f}" for gap in gaps)
        print(f"  {label:22}", *reached, f"{excess[-1]:9.1e}", flush=True)
    axes.set(title=title, xlabel="passes, trials included", ylabel="F / F* - 1")
    axes.legend(fontsize="x-small")


def plot_curve_fit(figure: Figure, _: Path) -> None:
    rng = np.random.default_rng(0)
    t = rng.uniform(0, 5, 200_000)
    y = 3 * np.exp(-1.3 * t) + np.sin(2 * t) + 0.5 + 0.5 * rng.normal(size=len(t))

    def fun(x: np.ndarray, rows: np.ndarray) -> tuple[float, np.ndarray]:
        s = t[rows]
        decay, wave = np.exp(-x[1] * s), np.sin(x[3] * s)
        error = x[0] * decay + x[2] * wave + x[4] - y[rows]
        jacobian = np.array([decay, -x[0] * s * decay, wave, x[2] * s * np.cos(x[3] * s), np.ones_like(s)])
        return (error**2).mean() / 2, jacobian @ error / len(rows)

    x0 = np.array([1, 1, 0.5, 1.7, 0])
    traces = {
        "auto": record_trace(fun, x0, len(t), "auto", 30),
        "SciPy's L-BFGS-B": record_scipy_trace(fun, x0, len(t), 40),
    }
    plot_traces(figure.subplots(), "a noisy curve, 200,000 rows", traces, (1e-3, 1e-6))


def read_chunking_model(directory: Path) -> ChainCRF:
    """Tag noun phrases. Features are words and parts of speech within two tokens, and pairs, seen at least 3 times."""
    with np.load(directory / "conll2000.npz") as file:
        tokens = file["X"].astype(np.int64)
        starts = file["sent_ptr"].astype(np.int64)
        names = file["classes"][file["y"]]
    position, sentence = np.arange(len(tokens)), np.repeat(np.arange(len(starts) - 1), np.diff(starts))

    def get_neighbor_tokens(column: int, shift: int) -> np.ndarray:
        other = (position + shift).clip(0, position[-1])
        return np.where((sentence[other] == sentence) & (other == position + shift), tokens[other, column] + 1, 0)

    keys = [get_neighbor_tokens(column, shift) for column in (0, 1) for shift in range(-2, 3)]
    keys += [
        get_neighbor_tokens(column, shift) * 2**16 + get_neighbor_tokens(column, shift + 1)
        for column in (0, 1)
        for shift in (-1, 0)
    ]
    _, columns, counts = np.unique(
        np.transpose(keys) * 16 + np.arange(len(keys)), return_inverse=True, return_counts=True
    )
    features = sp.csr_array((np.ones(columns.size), columns.ravel(), np.arange(len(tokens) + 1) * len(keys)))
    return ChainCRF(features[:, counts >= 3], (names == "B-NP") + 2 * (names == "I-NP"), starts)


def plot_crf(figure: Figure, directory: Path) -> None:
    model = read_chunking_model(directory)
    problem = model, np.zeros(model.shape), model.sentence_count
    print(f"{model.sentence_count} sentences, {np.prod(model.shape):,} parameters")
    traces = {"SciPy's L-BFGS-B": record_scipy_trace(*problem, 300)}
    traces |= {name: record_trace(*problem, name, 200, 100) for name in ("auto", "hybrid_lbfgs", "lbfgs")}
    sgd_solvers = {
        step_size: Solver(batch=batch.Fixed(32), step=step.Constant(step_size))
        for step_size in 10.0 ** np.arange(-3, 2)
    }
    pilot_objectives = {
        step_size: np.nan_to_num(record_trace(*problem, solver, 3, 1)[1][-1], nan=np.inf)
        for step_size, solver in sgd_solvers.items()
    }
    for step_size in sorted(pilot_objectives, key=pilot_objectives.__getitem__)[:3]:
        traces[f"SGD, step {step_size:g}"] = record_trace(*problem, sgd_solvers[step_size], 60, 30)
    plot_traces(figure.subplots(), "a chain CRF on CoNLL-2000", traces, (1, 1e-1, 1e-3))


def plot_rank(axes: Axes, rank: int) -> None:
    """Vaswani et al. 2019: y = W2 W1 x is fitted to y = A x, where A is 10 x 6."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(800, 6))
    Y = X @ (rng.random((10, 6)) * np.linspace(1, 1e-10, 10)[:, None]).T

    def fun(x: np.ndarray, rows: np.ndarray) -> tuple[float, np.ndarray]:
        hidden = X[rows] @ x[:6]
        error = hidden @ x[6:].T - Y[rows]
        return (error**2).mean(), np.vstack([X[rows].T @ error @ x[6:], error.T @ hidden]) * 2 / error.size

    x0 = rng.uniform(-0.4, 0.4, (16, rank))
    runs = {
        f"SGD, step {step_size:g}": Solver(batch=batch.Fixed(100), step=step.Constant(step_size))
        for step_size in (0.01, 0.1, 1)
    }
    print(f"\nrank {rank}: the minimum loss is {(np.linalg.svd(Y, compute_uv=False)[rank:] ** 2).sum() / Y.size:.2e}")
    for label, solver in {"sls": "sls", **runs}.items():
        history = fastsgd.minimize(fun, x0, len(X), solver=solver, tol=None, max_epochs=50, monitor=True).history
        axes.semilogy(history["epoch"], history["objective"], label=label, lw=1.2)
        print(f"  {label:22} {history['objective'][-1]:9.2e}")
    axes.set(title=f"rank {rank}", xlabel="epoch", ylabel="loss")
    axes.legend(fontsize="x-small")


def plot_factorization(figure: Figure, _: Path) -> None:
    for axes, rank in zip(figure.subplots(1, 3), (1, 4, 10), strict=True):
        plot_rank(axes, rank)


def measure_call_overhead(*_: object) -> None:
    calls: list[None] = []

    def fun(x: np.ndarray, _: np.ndarray) -> tuple[float, np.ndarray]:
        calls.append(None)
        return 1.0, x

    started = time.perf_counter()
    solver = Solver(batch=batch.Fixed(32), step=step.Constant(1e-6))
    fastsgd.minimize(fun, np.ones(10), 10**6, solver=solver, tol=None, max_epochs=5)
    print(f"\nthe driver takes {1e6 * (time.perf_counter() - started) / len(calls):.1f} microseconds a call")


EXPERIMENTS: dict[str, Callable[[Figure, Path], None]] = {
    "curve": plot_curve_fit,
    "crf": plot_crf,
    "factorization": plot_factorization,
    "overhead": measure_call_overhead,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(EXPERIMENTS))
    parser.add_argument("--data", type=Path, default=Path(), help="a directory with conll2000.npz")
    parser.add_argument("--figures", type=Path, default=Path("docs/figures"))
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    for name in options.names:
        figure = Figure((11 if name == "factorization" else 7, 3.8), layout="constrained")
        EXPERIMENTS[name](figure, options.data)
        if name in ("crf", "factorization"):
            figure.savefig(options.figures / f"{name}.png", dpi=80)


if __name__ == "__main__":
    main()

"""Time each interface on a tiny and a large input, against scikit-learn, SciPy, joblib or dask-ml at their defaults."""

import argparse
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import fastsgd
import joblib
import numpy as np
import pandas as pd
import scipy.optimize
from fastsgd._solvers.composition import NAMED_SOLVERS
from scipy.special import expit
from sklearn import linear_model as lm
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import LinearSVC

from bench.support.datasets import make_dense_features, make_targets
from bench.support.solvers import has_logistic_solver
from bench.support.timing import measure_min_seconds

Comparisons = Iterator[tuple[str, Callable[[], Any], Callable[[], Any]]]
ALPHA = 1e-3


def generate_fit_comparisons(
    X: np.ndarray, labels: np.ndarray, continuous_targets: np.ndarray, counts: np.ndarray
) -> Comparisons:
    row_count, fit = len(X), partial(fastsgd.fit, X, alpha=ALPHA, tol=1e-4)
    C = 1 / (ALPHA * row_count)
    make_logistic = partial(lm.LogisticRegression, alpha=ALPHA * row_count)
    l1_solvers = filter(has_logistic_solver, ["liblinear", "newton-cd", "newton-cd-gram"])
    for loss, l1_ratio, y, peer in [
        ("log_loss", 0, labels, make_logistic()),
        *(("log_loss", 1, labels, make_logistic(l1_ratio=1, solver=solver)) for solver in l1_solvers),
        ("hinge", 0, labels, LinearSVC(C=C, loss="hinge")),
        ("squared_hinge", 0, labels, LinearSVC(C=C)),
        ("squared_error", 0, continuous_targets, lm.Ridge(ALPHA * row_count)),
        ("squared_error", 1, continuous_targets, lm.Lasso(ALPHA, precompute=True)),
        ("huber", 0, continuous_targets, lm.SGDRegressor("huber", alpha=ALPHA)),
        ("epsilon_insensitive", 0, continuous_targets, lm.SGDRegressor("epsilon_insensitive", alpha=ALPHA)),
        ("poisson", 0, counts, lm.PoissonRegressor(alpha=ALPHA)),
        ("gamma", 0, counts + 0.5, lm.GammaRegressor(alpha=ALPHA)),
    ]:
        name = f"fit, {loss}, L{2 - l1_ratio}: {type(peer).__name__}"
        if loss == "log_loss" and l1_ratio:
            name += f" ({peer.solver})"
        yield name, partial(fit, y, loss=loss, l1_ratio=l1_ratio), partial(peer.fit, X, y)


def generate_other_comparisons(
    X: np.ndarray, labels: np.ndarray, continuous_targets: np.ndarray, model_path: Path
) -> Comparisons:
    def bind_libraries(function: Callable[[Any], Any]) -> tuple[Callable[[], Any], Callable[[], Any]]:
        return partial(function, fastsgd), partial(function, lm)

    yield "SGDRegressor", *bind_libraries(lambda library: library.SGDRegressor(alpha=ALPHA).fit(X, continuous_targets))
    yield (
        "a schedule",
        *bind_libraries(
            lambda library: library.SGDClassifier(learning_rate="optimal", max_iter=5, tol=None).fit(X, labels)
        ),
    )
    yield "partial_fit", *bind_libraries(lambda library: library.SGDClassifier().partial_fit(X, labels, [0, 1]).coef_)
    yield (
        "lasso path: lasso_path",
        partial(fastsgd.path, X, continuous_targets, l1_ratio=1),
        partial(lm.lasso_path, X, continuous_targets, alphas=30),
    )
    yield (
        "SGDRegressorCV: LassoCV",
        partial(fastsgd.SGDRegressorCV(penalty="l1").fit, X, continuous_targets),
        partial(lm.LassoCV(alphas=30).fit, X, continuous_targets),
    )

    frame = pd.DataFrame({"x": X[:, 0], "z": X[:, 1], "kind": (10 * X[:, 2]).astype(int).astype(str)})
    pipeline = make_pipeline(
        make_column_transformer((OneHotEncoder(), ["kind"]), remainder="passthrough"), lm.LogisticRegression()
    )
    yield "a frame: a pipeline", partial(fastsgd.fit, frame, labels), partial(pipeline.fit, frame, labels)
    result = fastsgd.fit(frame, labels)
    yield "its prediction", partial(result.predict, frame), partial(pipeline.fit(frame, labels).predict, frame)
    yield "save: joblib", partial(result.save, model_path), partial(joblib.dump, pipeline, f"{model_path}.pkl")
    yield "load: joblib", partial(fastsgd.load, model_path), partial(joblib.load, f"{model_path}.pkl")

    def fun(w: np.ndarray, rows: Any = slice(None)) -> tuple[float, np.ndarray]:
        A, y = (X, labels) if np.size(rows) == len(X) else (X[rows], labels[rows])
        z = A @ w
        return (np.logaddexp(0, z) - y * z).mean() + ALPHA * w @ w, (expit(z) - y) @ A / len(y) + 2 * ALPHA * w

    start = np.zeros(X.shape[1])
    yield (
        "minimize: L-BFGS-B",
        partial(fastsgd.minimize, fun, start, len(X)),
        partial(scipy.optimize.minimize, fun, start, jac=True, method="L-BFGS-B"),
    )


def generate_solver_comparisons(X: np.ndarray, labels: np.ndarray) -> Comparisons:
    """Ten epochs of each. Only two have a counterpart, so the rest are compared with single-row SGD."""
    sgd = lm.SGDClassifier("log_loss", alpha=ALPHA, max_iter=10, tol=None)
    lbfgs = lm.LogisticRegression(alpha=ALPHA * len(X), max_iter=10, tol=0)
    for name in NAMED_SOLVERS:
        peer = lbfgs if name in ("gd", "lbfgs") else sgd
        fit_fastsgd = partial(fastsgd.fit, X, labels, alpha=ALPHA, solver=name, tol=None, max_epochs=10)
        yield f"`{name}`: {type(peer).__name__}", fit_fastsgd, partial(peer.fit, X, labels)


def generate_dask_comparisons(X: np.ndarray, labels: np.ndarray) -> Comparisons:
    import dask.array as da
    from dask_ml.linear_model import LogisticRegression

    collections = da.from_array(X, (len(X) // 4, -1)).persist(), da.from_array(labels, len(X) // 4).persist()
    peer = LogisticRegression(C=1 / (ALPHA * len(X)), solver="lbfgs")
    yield (
        "a Dask array: dask-ml",
        partial(fastsgd.fit, *collections, alpha=ALPHA, tol=1e-4),
        partial(peer.fit, *collections),
    )


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    warnings.simplefilter("ignore")
    ratios: dict[str, list[str]] = {}
    with tempfile.TemporaryDirectory() as directory:
        for row_count, column_count in ((200, 8), (100_000, 60)):
            rng = np.random.default_rng(3)
            X = make_dense_features(rng, row_count, column_count)
            labels, continuous_targets, counts = (
                make_targets(rng, X, loss) for loss in ("log_loss", "squared_error", "poisson")
            )
            for name, *calls in chain(
                generate_fit_comparisons(X, labels, continuous_targets, counts),
                generate_other_comparisons(X, labels, continuous_targets, Path(directory, "model")),
                generate_solver_comparisons(X, labels),
                generate_dask_comparisons(X, labels),
            ):
                own_seconds, peer_seconds = measure_min_seconds(*calls, repeat_count=20, timeout_seconds=1)
                ratios.setdefault(name, []).append(f"{peer_seconds / own_seconds:.1f}")
    print("| interface: peer | 200 x 8 | 100,000 x 60 |\n|---|---|---|")
    print(*(f"| {name} | {' | '.join(cells)} |" for name, cells in ratios.items()), sep="\n")
    code = "import numpy, time; t = time.perf_counter(); import fastsgd; print(time.perf_counter() - t)"
    seconds = min(float(subprocess.check_output([sys.executable, "-c", code])) for _ in range(5))
    print(f"\nimport fastsgd takes {1e3 * seconds:.0f} ms beyond NumPy")


if __name__ == "__main__":
    main()

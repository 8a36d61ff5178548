"""Time the estimators, paths, streams and prediction against scikit-learn's.

python -m bench.comparison.estimators [fit] [defaults] [stream] [path] [predict] [--data FILE ...]
"""

import argparse
import tracemalloc
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import fastsgd
import numpy as np
from sklearn import linear_model
from sklearn.model_selection import StratifiedKFold

from bench.support.datasets import make_dense_features, make_sparse_features, make_targets, read_dataset
from bench.support.tasks import Task
from bench.support.timing import measure_min_seconds

LIBRARIES = (fastsgd, linear_model)
Tasks = dict[str, Task]


def print_row(name: str, seconds: float, peer_seconds: float, remark: str = "") -> None:
    print(f"{name:52} {1e3 * seconds:10.4f} ms {peer_seconds / seconds:7.1f}x  {remark}", flush=True)


def compare_libraries(
    name: str, function: Callable[[Any], Any], summarize: Callable[[Any, Any], str] | None = None, repeat_count: int = 3
) -> None:
    """Time `function` on each library. `summarize` turns the two return values into a remark."""
    returned: dict[Any, Any] = {}
    calls = (lambda library=library: returned.update({library: function(library)}) for library in LIBRARIES)
    seconds, peer_seconds = measure_min_seconds(*calls, repeat_count=repeat_count)
    print_row(name, seconds, peer_seconds, summarize(*returned.values()) if summarize else "")


def time_fit(name: str, task: Task) -> None:
    def summarize(fitted: Any, peer: Any) -> str:
        objective, peer_objective = (task.compute_objective(model.coef_, model.intercept_) for model in (fitted, peer))
        return f"scikit-learn's objective is {peer_objective / objective - 1:+.1e} above"

    compare_libraries(
        f"fit, {task.loss}, {name}",
        lambda library: library.SGDClassifier(task.loss, alpha=task.alpha).fit(task.X, task.y),
        summarize,
    )


def time_fits(tasks: Tasks) -> None:
    for name, task in tasks.items():
        for loss in ("hinge", "log_loss"):
            time_fit(name, Task(task.X, task.y, loss))


def time_default_fit(name: str, task: Task, loss: str) -> None:
    row_count = len(task.y) * 4 // 5
    X, y, held_out = task.X[:row_count], task.y[:row_count], (task.X[row_count:], task.y[row_count:])
    compare_libraries(
        f"default fit, {loss}, {name}",
        lambda library: library.SGDClassifier(loss).fit(X, y),
        lambda *models: "held-out accuracy " + " against ".join(f"{model.score(*held_out):.4f}" for model in models),
    )


def time_defaults(tasks: Tasks) -> None:
    for name, task in tasks.items():
        for loss in ("hinge", "log_loss"):
            time_default_fit(name, task, loss)


def time_stream(name: str, X: Any, y: np.ndarray, chunk_size: int) -> None:
    row_count, classes = len(y) * 4 // 5, np.unique(y)
    chunks = [
        (X[i : min(i + chunk_size, row_count)], y[i : min(i + chunk_size, row_count)])
        for i in range(0, row_count, chunk_size)
    ]

    def stream_chunks(library: Any) -> Any:
        model = library.SGDClassifier("log_loss")
        for chunk in chunks:
            model.partial_fit(*chunk, classes=classes)
        assert model.coef_.any()  # which fastsgd computes on demand
        return model

    def summarize(*models: Any) -> str:
        return "held-out accuracy " + " against ".join(
            f"{model.score(X[row_count:], y[row_count:]):.4f}" for model in models
        )

    compare_libraries(f"partial_fit by {chunk_size}, {name}", stream_chunks, summarize)


def time_drift(column_count: int) -> None:
    """The coefficients change sign after 50,000 rows, and 10,000 more rows follow."""
    rng = np.random.default_rng(3)
    X = make_dense_features(rng, 75_000, column_count)
    y = make_targets(rng, X, "log_loss")
    y[50_000:] = 1 - y[50_000:]
    time_stream(f"drift, {column_count} columns", X, y, 1000)


def time_streams(tasks: Tasks) -> None:
    for name, task in tasks.items():
        time_stream(name, task.X, task.y, 1000)
    rng = np.random.default_rng(1)
    X = make_sparse_features(rng, 20_000, 2**20, 100)
    time_stream("20 classes, 2^20 columns", X, make_targets(rng, X, "log_loss", 20), 1000)
    X = make_dense_features(rng, 2500, 12)
    time_stream("2,000 rows of 12 columns", X, make_targets(rng, X, "log_loss"), 1)
    for column_count in (50, 300):
        time_drift(column_count)


def time_path(name: str, task: Task, **options: Any) -> None:
    alphas = fastsgd.path(task.X, task.y, standardize=False, **options).alphas
    seconds, peer_seconds = measure_min_seconds(
        lambda: fastsgd.path(task.X, task.y, alphas=alphas, **options),
        lambda: [fastsgd.fit(task.X, task.y, alpha=alpha, **options) for alpha in alphas],
        repeat_count=3,
    )
    print_row(f"path, {options['loss']}, L{2 - options['l1_ratio']}, {name}", seconds, peer_seconds, "against 30 fits")


def time_cv(name: str, task: Task) -> None:
    row_count = len(task.y) // 5 * 5  # so that C means the same alpha in each fold
    X, y, alphas = task.X[:row_count], task.y[:row_count], np.geomspace(1e-1, 1e-6, 10)
    folds, Cs = list(StratifiedKFold(5).split(X, y)), 1 / (alphas * row_count * 0.8)

    def select_alpha_index(library: Any) -> int:
        if library is fastsgd:
            return int(
                abs(alphas - fastsgd.SGDClassifierCV("log_loss", alphas=alphas, cv=folds).fit(X, y).alpha_).argmin()
            )
        model = library.LogisticRegressionCV(Cs=Cs, cv=folds, scoring="neg_log_loss").fit(X, y)
        return int(abs(Cs - np.ravel(model.C_)[0]).argmin())

    compare_libraries(
        f"cross-validation, {name}",
        select_alpha_index,
        lambda *indices: "the selected alphas have the indices {} and {}".format(*indices),
    )


def time_paths(tasks: Tasks) -> None:
    for name, task in tasks.items():
        for loss, l1_ratio in (("log_loss", 0), ("log_loss", 1), ("hinge", 0)):
            time_path(name, task, loss=loss, l1_ratio=l1_ratio)
        time_cv(name, task)


def time_prediction(row_count: int, column_count: int, class_count: int) -> None:
    rng = np.random.default_rng(2)
    X = make_dense_features(rng, max(row_count, 1000), column_count)
    y = make_targets(rng, X[:1000], "log_loss", class_count)
    models = {library: library.SGDClassifier("log_loss").fit(X[:1000], y) for library in LIBRARIES}
    X = X[:row_count]
    tracemalloc.start()
    models[fastsgd].predict_proba(X)
    memory = f"at most {tracemalloc.get_traced_memory()[1] / X.nbytes:.2f} of X in new arrays" * (row_count > 1)
    tracemalloc.stop()
    repeat_count, shape = 5 if row_count > 1 else 2000, f"{row_count:,} x {column_count}, {class_count} classes"
    compare_libraries(f"predict, {shape}", lambda library: models[library].predict(X), repeat_count=repeat_count)
    compare_libraries(
        f"predict_proba, {shape}", lambda library: models[library].predict_proba(X), lambda *_: memory, repeat_count
    )


def time_predictions(_: Tasks) -> None:
    for row_count in (1, 1_000_000):
        for class_count in (2, 10):
            time_prediction(row_count, 50, class_count)


def generate_tasks() -> Tasks:
    rng = np.random.default_rng(0)
    matrices = {
        "200,000 x 50": make_dense_features(rng, 200_000, 50),
        "sparse 50,000 x 100,000": make_sparse_features(rng, 50_000, 100_000, 50),
    }
    return {name: Task(X, make_targets(rng, X, "log_loss")) for name, X in matrices.items()}


BENCHMARKS = {
    "fit": time_fits,
    "defaults": time_defaults,
    "stream": time_streams,
    "path": time_paths,
    "predict": time_predictions,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("benchmarks", nargs="*", default=list(BENCHMARKS))
    parser.add_argument("--data", nargs="+", type=Path, default=[], help="LIBSVM, .npz or .csv files of two classes")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    files = {path.stem: read_dataset(path) for path in arguments.data}
    tasks = {name: Task(X, (y == y.max()) * 1) for name, (X, y) in files.items()} or generate_tasks()
    for benchmark in arguments.benchmarks:
        BENCHMARKS[benchmark](tasks)


if __name__ == "__main__":
    main()

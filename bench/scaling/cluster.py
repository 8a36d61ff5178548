"""Logistic regression on two local Dask workers: scaling with the row count, and time against dask-ml."""

import argparse
import warnings
from functools import partial

import dask.array as da
import fastsgd
import numpy as np
from distributed import Client, wait

from bench.support.tasks import Task
from bench.support.timing import measure_min_seconds, print_scaling

ROW_COUNT = 5_000_000


def make_collections(client: Client, row_count: int) -> tuple[da.Array, da.Array]:
    """Return X and y, persisted on the workers in eight partitions."""
    rng, loadings = da.random.default_rng(0), np.random.default_rng(0).normal(size=(3, 50)) / 2
    chunk_size = row_count // 8
    X = rng.normal(size=(row_count, 50), chunks=(chunk_size, 50))
    X += rng.normal(size=(row_count, 3), chunks=(chunk_size, 3)) @ loadings
    y = X @ np.linspace(-0.3, 0.3, 50) + rng.logistic(size=row_count, chunks=chunk_size) > 0
    X, y = client.persist([X, y])
    wait([X, y])
    return X, y


def compare_with_dask_ml(X: da.Array, y: da.Array) -> None:
    from dask_ml.linear_model import LogisticRegression

    task = Task(X.compute(), 1 * y.compute())
    fit_fastsgd = partial(fastsgd.fit, X, y, alpha=task.alpha)
    result = fit_fastsgd()
    optimum = fastsgd.fit(task.X, task.y, alpha=task.alpha, tol=1e-10).objective
    [seconds] = measure_min_seconds(fit_fastsgd, repeat_count=3)
    round_count = result.history["evaluations"][-1] + 2  # two more rounds read the partitions
    gap = result.objective / optimum - 1
    print(f"fastsgd: {seconds:.2f} s, {round_count:.0f} rounds, {result.converged=}, gap {gap:.1e}")
    for solver in ("lbfgs", "newton"):
        for tol in (1e-1, 1e-2, 1e-4):
            model = LogisticRegression(C=1 / (task.alpha * len(task.y)), solver=solver, tol=tol)
            time_ratio = measure_min_seconds(partial(model.fit, X, y), repeat_count=1)[0] / seconds
            gap = task.compute_objective(model.coef_, model.intercept_) / optimum - 1
            print(f"dask-ml's {solver}, tol={tol:g}: {time_ratio:.1f} times as long, gap {gap:.1e}", flush=True)
            if gap < 1e-6:
                break


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    warnings.simplefilter("ignore")
    with Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None, silence_logs=50) as client:
        print_scaling("two workers", lambda count: partial(fastsgd.fit, *make_collections(client, count)), ROW_COUNT)
        compare_with_dask_ml(*make_collections(client, ROW_COUNT))


if __name__ == "__main__":
    main()

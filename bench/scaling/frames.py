"""Frames with categories: scaling with the row count, and with --data, time against glum."""

import argparse
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import fastsgd
import numpy as np
import pandas as pd

from bench.support.datasets import make_dense_features
from bench.support.timing import measure_min_seconds, print_scaling


def compare_with_glum(name: str, X: pd.DataFrame, y: np.ndarray, offset: Any = None) -> None:
    """glum is timed at its loosest tolerance that reaches a gap of 1e-6. Both start from the raw frame."""
    from glum import GeneralizedLinearRegressor

    def fit_fastsgd() -> fastsgd.Result:
        return fastsgd.fit(X, y, loss="poisson", alpha=1e-4, offset=offset)

    def fit_glum(tol: float) -> Any:
        frame = X.astype({name: float if pd.api.types.is_numeric_dtype(X[name]) else "category" for name in X})
        options = {"family": "poisson", "alpha": 1e-4, "l1_ratio": 0, "cat_missing_method": "convert"}
        return GeneralizedLinearRegressor(**options, gradient_tol=tol).fit(frame, y, offset=offset), frame

    optimum = fit_fastsgd().objective
    for tol in 10.0 ** np.arange(-1, -9, -1):
        model, frame = fit_glum(tol)
        deviance = model.family_instance.deviance(y, model.predict(frame, offset=offset), np.ones(len(y))) / len(y)
        if deviance / 2 + 5e-5 * (model.coef_**2).sum() <= optimum * (1 + 1e-6):
            break
    seconds, peer_seconds = measure_min_seconds(fit_fastsgd, lambda: fit_glum(tol), repeat_count=3)
    print(
        f"{name}: {seconds:.3f} s; glum with gradient_tol={tol:g} takes {peer_seconds / seconds:.1f} times as long",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="a directory with fremtpl2.parquet and nycflights13.parquet")
    directory = parser.parse_args().data
    warnings.simplefilter("ignore")

    def make_fit(row_count: int) -> Callable[[], object]:
        rng = np.random.default_rng(0)
        X = pd.DataFrame(make_dense_features(rng, row_count, 4), columns=list("abcd"))
        X["small"], X["large"] = (pd.Categorical(rng.integers(size, size=row_count)) for size in (10, 2000))
        y = rng.poisson(np.exp(X.a / 3 + X.large.cat.codes % 3 / 2))
        return lambda: fastsgd.fit(X, y, loss="poisson")

    print_scaling("a frame", make_fit, 5_000_000)
    if directory:
        policies = pd.read_parquet(directory / "fremtpl2.parquet")
        compare_with_glum(
            "fremtpl2",
            policies.loc[:, "Area":"Region"],
            policies.ClaimNb.to_numpy(),
            np.log(policies.Exposure.to_numpy()),
        )
        flights = pd.read_parquet(directory / "nycflights13.parquet").dropna(subset="air_time")
        columns = ["month", "day", "hour", "dep_delay", "distance", "carrier", "origin", "dest", "tailnum"]
        compare_with_glum("flights", flights[columns], flights.air_time.to_numpy())


if __name__ == "__main__":
    main()

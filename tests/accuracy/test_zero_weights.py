"""A row of weight zero may have any values: the fit equals the fit without that row."""

import tracemalloc

import dask.array as da
import dask.dataframe as dd
import fastsgd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

RNG = np.random.default_rng(8)
X, OFFSET = RNG.normal(size=(150, 3)).astype(np.float32).astype(float), RNG.normal(size=150) / 10
TARGETS = {
    "squared_error": X[:, 0] + RNG.normal(size=150),
    "poisson": RNG.poisson(np.exp(X[:, 0] / 2)),
    "log_loss": RNG.integers(3, size=150),
    "hinge": RNG.integers(2, size=150),
}
WEIGHTS = RNG.uniform(1, 2, 150) * (np.arange(150) % 7 > 0)
HAS_WEIGHT = WEIGHTS > 0
NUMERIC_CONTAINERS = {
    "array": np.asarray,
    "Fortran": np.asfortranarray,
    "masked": np.ma.masked_invalid,
    "csr": sp.csr_array,
    "coo": sp.coo_array,
    "pandas": pd.DataFrame,
    "nullable": lambda values: pd.DataFrame(values).astype("Float64"),
    "polars": lambda values: pl.DataFrame(values).fill_nan(None),
    "arrow": lambda values: pa.table(pd.DataFrame(values, columns=list("abc"))),
    "dask array": lambda values: da.from_array(values, (40, -1)),
    "dask frame": lambda values: dd.from_pandas(pd.DataFrame(values), 4),
}


def corrupt_rows(values, fill_value):
    corrupted = values.astype(float if isinstance(fill_value, float) else object)
    corrupted[~HAS_WEIGHT] = fill_value
    return corrupted


def assert_equals_fit_without_rows(features, y, offset, loss="squared_error", clean_features=X):
    options = {"loss": loss, "alpha": 0.01, "tol": 1e-12}
    expected = fastsgd.fit(
        clean_features[HAS_WEIGHT],
        TARGETS[loss][HAS_WEIGHT],
        sample_weight=WEIGHTS[HAS_WEIGHT],
        offset=OFFSET[HAS_WEIGHT],
        **options,
    )
    result = fastsgd.fit(features, y, sample_weight=WEIGHTS, offset=offset, **options)
    assert_allclose(result.coef, expected.coef, atol=1e-5)
    assert result.objective == pytest.approx(expected.objective, rel=1e-10)


@pytest.mark.parametrize("container", NUMERIC_CONTAINERS)
@pytest.mark.parametrize("fill_value", [np.nan, -np.inf, 1e300, 1e30])
def test_nonfinite_values_are_ignored(container, fill_value):
    features, y, offset = (corrupt_rows(values, fill_value) for values in (X, TARGETS["squared_error"], OFFSET))
    assert_equals_fit_without_rows(NUMERIC_CONTAINERS[container](features), y, offset)
    assert_allclose(features[~HAS_WEIGHT], fill_value)  # the caller's array is unchanged


@pytest.mark.parametrize("container", [np.asarray, np.ndarray.tolist, pd.DataFrame])
@pytest.mark.parametrize("fill_value", [None, pd.NA, "refused"])
@pytest.mark.parametrize("loss", TARGETS)
def test_nulls_and_text_are_ignored(container, fill_value, loss):
    arguments = (container(corrupt_rows(values, fill_value)) for values in (X, TARGETS[loss], OFFSET))
    assert_equals_fit_without_rows(*arguments, loss)


@pytest.mark.parametrize("loss", TARGETS)
def test_nan_is_ignored_beside_categories(loss):
    levels = RNG.choice(["1", "2", "3"], 150)
    clean_frame = pd.DataFrame(X).assign(level=levels)
    frame = pd.DataFrame(corrupt_rows(X, np.nan)).assign(level=np.where(HAS_WEIGHT, levels, "?"))
    assert_equals_fit_without_rows(frame, corrupt_rows(TARGETS[loss], np.nan), OFFSET, loss, clean_frame)


def test_path_diagnose_and_validation_ignore_nan():
    features, y = corrupt_rows(X, np.nan), TARGETS["squared_error"]
    options = {"sample_weight": WEIGHTS}
    assert_allclose(fastsgd.path(features, y, **options).coefs, fastsgd.path(X, y, **options).coefs, atol=1e-8)
    assert fastsgd.diagnose(features, y, **options).noise == pytest.approx(fastsgd.diagnose(X, y, **options).noise)
    results = [fastsgd.fit(X, y, validation=(values, y, WEIGHTS)) for values in (features, X)]
    assert_allclose(results[0].history["validation"], results[1].history["validation"])


@pytest.mark.parametrize("container", ["array", "csr", "pandas"])
def test_nan_at_positive_weight_raises_with_its_own_row(container):
    features = corrupt_rows(X, np.nan)
    features[9, 2] = np.nan
    with pytest.raises(ValueError, match=r"X contains NaN at row 9, column '?2"):
        fastsgd.fit(NUMERIC_CONTAINERS[container](features), TARGETS["hinge"], sample_weight=WEIGHTS)


def test_finite_x_is_not_copied():
    features = RNG.normal(size=(5000, 100))
    tracemalloc.start()
    fastsgd.fit(features, features[:, 0], sample_weight=np.arange(5000) % 2)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < features.nbytes / 2

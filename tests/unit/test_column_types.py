"""Column labels and storage types that differ between libraries give the same model."""

import enum
import tracemalloc

import fastsgd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse as sp
import xarray
from numpy.testing import assert_allclose, assert_array_equal

RNG = np.random.default_rng(11)
X = RNG.normal(size=(300, 3))
Y = X @ [1, -2, 4] + RNG.normal(size=300)
EXPECTED = fastsgd.fit(X, Y)
LEVELS = RNG.choice(["pine", "ash", "oak"], 300)


@pytest.mark.parametrize("labels", [[0, 1, 2], [30, 10, 20], [0.5, "b", 7], [("a", 1), ("a", 2), ("b", 1)]], ids=str)
def test_prediction_matches_columns_by_any_label(labels):
    frame = pd.DataFrame(X, columns=pd.Index(labels))
    assert_allclose(fastsgd.fit(frame, Y).predict(frame.iloc[:, [2, 0, 1]]), EXPECTED.predict(X))


def test_default_labels_match_other_labels_by_position():
    default, named = pd.DataFrame(X), pd.DataFrame(X, columns=list("cba"))
    for train, test in [(default, named), (named, default), (default, pl.from_pandas(named))]:
        assert_allclose(fastsgd.fit(train, Y).predict(test), EXPECTED.predict(X))


def test_default_labels_reject_an_extra_column():
    with pytest.raises(ValueError, match="X has 4 columns"):
        fastsgd.fit(pd.DataFrame(X), Y).predict(pd.DataFrame(np.column_stack([Y, X])))


def test_frame_without_rows_raises():
    with pytest.raises(ValueError, match="X has no rows"):
        fastsgd.fit(pd.DataFrame({"tree": LEVELS})[:0], [])


def test_prediction_with_other_integer_labels_raises():
    with pytest.raises(ValueError, match=r"lacks columns .*'1'"):
        fastsgd.fit(pd.DataFrame(X, columns=[1, 2, 3]), Y).predict(pd.DataFrame(X, columns=[2, 3, 4]))


@pytest.mark.parametrize(
    ("labels", "factors"),
    [
        (["p", "q", "p"], [0, 1, 50]),
        (["p", "q", "p"], pd.Series([0, 1, 50], ["p", "q", "p"])),
        ([7, 8, 9], {9: 50, 7: 0}),
        ([7, 8, 9], pd.Series({9: 50, 8: 1, 7: 0})),
    ],
)
def test_penalty_factors_follow_repeated_and_integer_labels(labels, factors):
    result = fastsgd.fit(pd.DataFrame(X, columns=labels), Y, alpha=0.5, penalty_factor=factors)
    assert_allclose(result.coef, fastsgd.fit(X, Y, alpha=0.5, penalty_factor=[0, 1, 50]).coef)


@pytest.mark.parametrize("arrow_type", [pa.string_view(), pa.large_string(), pa.dictionary(pa.int8(), pa.string())])
@pytest.mark.parametrize("convert", [pa.table, lambda table: table.to_pandas(types_mapper=pd.ArrowDtype)])
def test_arrow_text_types_give_sorted_levels(arrow_type, convert):
    result = fastsgd.fit(convert(pa.table({"tree": pa.array(LEVELS.tolist(), arrow_type)})), Y)
    assert result.feature_names == ("tree[ash]", "tree[oak]", "tree[pine]")


@pytest.mark.parametrize("arrow_type", [pa.string_view(), pa.dictionary(pa.int8(), pa.string())])
def test_early_stopping_takes_rows_of_arrow_chunks(arrow_type):
    chunks = [pa.array([f"{prefix}{row % 75}" for row in range(150)], arrow_type) for prefix in "mn"]
    table = pa.table({"key": pa.chunked_array(chunks)})
    assert fastsgd.SGDRegressor(early_stopping=True).fit(table, Y).coef_.shape == (150,)


@pytest.mark.parametrize("dtype", [pl.Int128, pl.UInt128, pl.Decimal(20, 2)])
def test_polars_128_bit_and_decimal_columns_are_numeric(dtype):
    counts = np.arange(300) % 9
    result = fastsgd.fit(pl.DataFrame({"count": counts}).cast(dtype), pl.Series(counts**2).cast(dtype), loss="poisson")
    assert_allclose(result.coef, fastsgd.fit(counts[:, None], counts**2, loss="poisson").coef)


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, pa.table])
def test_prediction_on_empty_frame_is_empty(convert):
    frame = pd.DataFrame({"height": X[:, 0], "tree": LEVELS})
    assert fastsgd.fit(frame, LEVELS).predict_proba(convert(frame[:0])).shape == (0, 3)


@pytest.mark.parametrize("convert", [np.asarray, sp.csr_array, sp.csc_matrix])
def test_prediction_on_empty_matrix_is_empty(convert):
    assert EXPECTED.predict(convert(X[:0])).shape == (0,)


def test_xarray_is_read_as_an_array():
    features = xarray.DataArray(X)
    assert_allclose(fastsgd.fit(features, xarray.DataArray(Y).chunk(70)).predict(features), EXPECTED.predict(X))


@pytest.mark.parametrize(("base", "values"), [(str, "xyz"), (int, [3, 4, 5])])
def test_enum_levels_are_saved_by_value(base, values, tmp_path):
    members = enum.Enum("Grade", dict(zip("ABC", values, strict=True)), type=base)
    frame = pd.DataFrame({"grade": pd.Series([*members] * 100, dtype=object).astype("category")})
    result = fastsgd.fit(frame, Y)
    result.save(tmp_path / "model")
    assert result.feature_names == tuple(f"grade[{value}]" for value in values)
    assert_array_equal(fastsgd.load(tmp_path / "model").predict(frame), result.predict(frame))


def test_file_that_names_levels_by_enum_member_loads(tmp_path):
    frame = pd.DataFrame({"tree": LEVELS})
    result = fastsgd.fit(frame, Y)
    result.feature_names = ("tree[Tree.ASH]", "tree[Tree.OAK]", "tree[Tree.PINE]")
    result.save(tmp_path / "model")
    assert_array_equal(fastsgd.load(tmp_path / "model").predict(frame), result.predict(frame))


def test_sparse_pandas_columns_are_not_densified():
    frame = pd.get_dummies(RNG.integers(300, size=6000), sparse=True, dtype=float).assign(dense=RNG.normal(size=6000))
    y = RNG.normal(size=6000)
    expected = fastsgd.fit(sp.csr_array(frame.to_numpy()), y)
    tracemalloc.start()
    result = fastsgd.fit(frame, y)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 8 * frame.size / 4
    assert_allclose(result.predict(frame.iloc[:, ::-1]), expected.predict(frame.to_numpy()))

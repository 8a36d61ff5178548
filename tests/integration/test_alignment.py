"""X is paired with the y, weights and offsets of the same rows, in pandas and on Dask."""

import dask
import dask.array as da
import dask.dataframe as dd
import fastsgd
import numpy as np
import pandas as pd
import pytest
from fastsgd._input.alignment import compute_together
from numpy.testing import assert_allclose, assert_array_equal

RNG = np.random.default_rng(3)
FEATURES = ["u", "v"]
FRAME = pd.DataFrame(RNG.normal(size=(240, 3)), columns=[*FEATURES, "exposure"]).assign(
    y=lambda frame: 2 * frame.u - frame.v + frame.exposure + RNG.normal(size=240),
    weight=RNG.uniform(0.1, 3, 240),
    group=RNG.integers(12, size=240),
)
INDEXES = {
    "range": pd.RangeIndex(240),
    "repeated": pd.Index(np.arange(240) // 3),
    "unorderable": pd.Index([None, "a", *range(238)]),
    "multi": pd.MultiIndex.from_product([range(80), list("abc")]),
}
REORDERINGS = {
    "merge": lambda frame: frame.merge(dd.from_pandas(pd.DataFrame({"group": range(12)}), 3), broadcast=False),
    "set_index": lambda frame: frame.set_index("group"),
    "sort_values": lambda frame: frame.sort_values("group"),
    "unseeded": lambda frame: frame.map_partitions(lambda partition: partition.sample(frac=1)),
}


def get_arguments(frame):
    return {"X": frame[FEATURES], "y": frame.y, "sample_weight": frame.weight, "offset": frame.exposure}


EXPECTED = fastsgd.fit(**get_arguments(FRAME), tol=1e-12)


def assert_fits_expected_model(**arguments):
    assert_allclose(fastsgd.fit(**arguments, tol=1e-12).coef, EXPECTED.coef, rtol=1e-6)


@pytest.mark.parametrize("function", [fastsgd.fit, fastsgd.path, fastsgd.diagnose])
@pytest.mark.parametrize("name", ["y", "sample_weight", "offset"])
@pytest.mark.parametrize("index", INDEXES)
def test_permuted_index_raises_with_remedy(function, name, index):
    arguments = get_arguments(FRAME.set_axis(INDEXES[index]))
    with pytest.raises(ValueError, match=rf"^{name} has the same index labels as X.*{name}\.loc\[X\.index\]"):
        function(**arguments | {name: arguments[name].iloc[::-1]})


def test_permuted_index_raises_between_y_and_weights():
    with pytest.raises(ValueError, match="sample_weight has the same index labels as y"):
        fastsgd.fit(FRAME[FEATURES].to_numpy(), FRAME.y, sample_weight=FRAME.weight.sort_values())


@pytest.mark.parametrize("function", [fastsgd.fit, fastsgd.path])
def test_permuted_validation_index_raises(function):
    with pytest.raises(ValueError, match="validation: y has the same index labels"):
        function(FRAME[FEATURES], FRAME.y, validation=(FRAME[FEATURES], FRAME.y.sort_values()))


@pytest.mark.parametrize("convert", [pd.DataFrame.copy, lambda table: dd.from_pandas(table, 3)])
def test_permuted_prediction_offset_raises(convert):
    with pytest.raises(ValueError, match=r"offset has the same index labels.*rows are paired by position"):
        EXPECTED.predict(convert(FRAME), offset=FRAME.exposure.sort_values())


@pytest.mark.parametrize("convert", [pd.DataFrame.copy, lambda table: dd.from_pandas(table, 3)])
def test_unrelated_index_is_paired_by_position(convert):
    assert_fits_expected_model(**get_arguments(convert(FRAME)) | {"y": FRAME.y.set_axis(range(400, 160, -1))})


@pytest.mark.parametrize("convert", [pd.Series.copy, lambda y: dd.from_pandas(y, 2, sort=False)])
def test_index_permuted_across_dask_partitions_raises(convert):
    with pytest.raises(ValueError, match="y has the same index labels as X"):
        fastsgd.fit(dd.from_pandas(FRAME[FEATURES], 2), convert(pd.concat([FRAME.y[120:], FRAME.y[:120]])))


@pytest.mark.parametrize("reordering", REORDERINGS)
def test_dask_reordering_keeps_rows_paired(reordering):
    frame = REORDERINGS[reordering](dd.from_pandas(FRAME, 6))
    assert_fits_expected_model(**get_arguments(frame))
    predictions = EXPECTED.predict(frame[FEATURES], offset=frame.exposure).compute()
    assert_allclose(np.sort(predictions), np.sort(EXPECTED.predict(FRAME, offset=FRAME.exposure)))
    X, y, weights, offset, ones = compute_together(*get_arguments(frame).values(), da.ones(240, chunks=70))
    assert_fits_expected_model(X=X, y=y, sample_weight=weights * ones, offset=offset)


def test_arrays_from_separate_shuffles_raise_until_persisted():
    frame = REORDERINGS["merge"](dd.from_pandas(FRAME, 6))
    with pytest.raises(ValueError, match=r"separate Dask shuffles.*persist\(\)"):
        fastsgd.fit(frame[FEATURES].to_dask_array(), frame.y.to_dask_array())
    assert_fits_expected_model(**{name: part.to_dask_array() for name, part in get_arguments(frame.persist()).items()})


@pytest.mark.parametrize("source", ["frame", "frame with in-memory y", "array"])
def test_dask_partitions_are_computed_once(source):
    calls = []

    def record_call(partition):
        calls.append(len(partition))
        return partition

    if source == "array":
        array = da.from_array(FRAME.to_numpy(), (80, -1)).map_blocks(record_call, meta=np.empty((0, 0)))
        arguments = {"X": array[:, :2], "y": array[:, 3], "sample_weight": array[:, 4], "offset": array[:, 2]}
    else:
        arguments = get_arguments(dd.from_pandas(FRAME, 3).map_partitions(record_call, meta=FRAME[:0]))
    assert_fits_expected_model(**arguments | ({"y": FRAME.y.tolist()} if source.endswith(" y") else {}))
    assert calls == [80] * 3
    predictions = EXPECTED.predict(arguments["X"], offset=arguments["offset"])
    assert calls == [80] * 3
    predictions.compute()
    assert calls == [80] * 6


def test_in_memory_x_computes_dask_arguments_together():
    calls = []
    frame = dd.from_pandas(FRAME, 3).map_partitions(lambda partition: calls.append(1) or partition, meta=FRAME[:0])
    assert_fits_expected_model(**get_arguments(frame) | {"X": FRAME[FEATURES]})
    assert len(calls) == 3


def test_equal_partition_counts_with_different_lengths_are_repartitioned():
    y = dd.from_delayed([dask.delayed(part) for part in (FRAME.y[:0], FRAME.y[:7], FRAME.y[7:])], meta=FRAME.y[:0])
    assert_fits_expected_model(**get_arguments(dd.from_pandas(FRAME, 3)) | {"y": y})


def test_parquet_columns_stay_paired(tmp_path):
    dd.from_pandas(FRAME, 4).to_parquet(tmp_path, write_index=False)
    assert_fits_expected_model(**get_arguments(dd.read_parquet(tmp_path)))


def test_dask_keeps_categorical_dtype_of_in_memory_labels():
    result = fastsgd.fit(dd.from_pandas(FRAME[FEATURES], 3), pd.Categorical(FRAME.group % 4))
    assert_array_equal(result.classes, range(4))


# This test comes last, because the `cluster` fixture runs until the end of the module.
@pytest.mark.slow
def test_cluster_keeps_rows_paired_after_merge_and_repartition(client):
    frame = dd.from_pandas(FRAME, 6)
    assert_fits_expected_model(**get_arguments(REORDERINGS["merge"](frame)))
    offset = da.from_array(FRAME.exposure.to_numpy(), 7)
    assert_fits_expected_model(**get_arguments(frame) | {"y": dd.from_pandas(FRAME.y, 11), "offset": offset})
    assert_allclose(EXPECTED.predict(frame, offset=offset).compute(), EXPECTED.predict(FRAME, offset=FRAME.exposure))

"""Frames with categorical columns, against their explicit one-hot encoding."""

import tracemalloc

import fastsgd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from fastsgd._input import features
from numpy.testing import assert_allclose, assert_array_equal

from tests.support.assertions import assert_results_equal
from tests.support.frames import ENCODED, FEATURE_NAMES, FRAME, RNG, Y
from tests.support.problems import make_well_conditioned_problem

EXPECTED = fastsgd.fit(ENCODED, Y)


def make_chunked_arrow_table(frame):
    halves = [pa.table(part.astype({"town": "category"})) for part in (frame[:2], frame[2:])]
    return pa.concat_tables(halves).select(list(frame))


CONTAINERS = {
    "pandas": lambda frame: frame,
    "objects": lambda frame: frame.astype(object),
    "nullable": lambda frame: frame.convert_dtypes(),
    "arrow-backed": lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
    "categorical": lambda frame: frame.astype({"town": pd.CategoricalDtype(["Ayr", "Ely", "Rye", "unused"])}),
    "polars": pl.from_pandas,
    "polars categorical": lambda frame: pl.from_pandas(frame).cast({"town": pl.Categorical}),
    "polars enum": lambda frame: pl.from_pandas(frame).cast({"town": pl.Enum(["Ayr", "Ely", "Rye"])}),
    "arrow": lambda frame: pa.table(frame.reset_index(drop=True)),
    "arrow dictionary": make_chunked_arrow_table,
}


@pytest.mark.parametrize("container", CONTAINERS)
def test_fit_frame_matches_one_hot_encoding(container):
    frame = CONTAINERS[container](FRAME)
    result = fastsgd.fit(frame, Y)
    assert result.feature_names == FEATURE_NAMES
    assert_allclose(result.coef, EXPECTED.coef, rtol=1e-7)
    assert result.summary().splitlines()[4].split() == ["town[Ely]", f"{result.coef[2]:.6g}"]
    shuffled = CONTAINERS[container](FRAME.iloc[:5, ::-1].assign(extra="ignored"))
    assert_allclose(result.predict_proba(shuffled), EXPECTED.predict_proba(ENCODED[:5]), rtol=1e-7)
    assert_allclose(fastsgd.fit(FRAME, Y).decision_function(frame), result.decision_function(FRAME), atol=1e-7)


@pytest.mark.parametrize("convert", [pl.Series, pa.array, lambda y: pa.chunked_array([y]).dictionary_encode()])
def test_fit_accepts_polars_and_arrow_labels(convert):
    assert_allclose(fastsgd.fit(FRAME, convert(np.where(Y, "yes", "no"))).coef, EXPECTED.coef, rtol=1e-7)


@pytest.mark.parametrize("container", ["pandas", "polars", "arrow"])
def test_predict_unseen_level_contributes_zero_and_warns(container):
    result, row = fastsgd.fit(FRAME, Y), ENCODED[:1] * [1, 0, 0, 0, 0, 1, 1, 1]
    with pytest.warns(UserWarning, match="'town' has 1 levels.*'Hull'"):
        linear_predictor = result.decision_function(CONTAINERS[container](FRAME[:1].assign(town="Hull")))
    assert_allclose(linear_predictor, EXPECTED.decision_function(row), atol=1e-7)


@pytest.mark.parametrize("container", ["pandas", "nullable", "polars", "arrow"])
@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda frame: frame.assign(rooms=frame.rooms.where(frame.index != 9)), "row 9, column 'rooms'"),
        (lambda frame: frame.assign(time=pd.to_datetime(frame.time, unit="s")), "column 'time' has the type Datetime"),
    ],
)
def test_missing_numbers_and_dates_raise_with_column_name(corrupt, message, container):
    for columns in (list(FRAME), ["time", "rooms"]):
        corrupted = CONTAINERS[container](corrupt(FRAME)[columns])
        with pytest.raises((ValueError, TypeError), match=message):
            fastsgd.fit(corrupted, Y)
        with pytest.raises((ValueError, TypeError), match=message):
            fastsgd.fit(FRAME[columns], Y).predict(corrupted)


def test_missing_or_retyped_column_raises_with_column_name():
    result = fastsgd.fit(FRAME, Y)
    with pytest.raises(ValueError, match=r"lacks columns.*'town'"):
        result.predict(FRAME.drop(columns="town"))
    with pytest.raises(TypeError, match="'rooms' holds categories"):
        result.predict(FRAME.astype({"rooms": str}))
    with pytest.raises(ValueError, match=r"penalty_factor names \['twon'\]"):
        fastsgd.fit(FRAME, Y, penalty_factor={"twon": 0})


@pytest.mark.parametrize("factors", [{"town": 0, "rooms": 5}, pd.Series({"rooms": 5, "town": 0}), [1, 0, 5, 1]])
def test_unpenalized_category_drops_first_level(factors):
    result = fastsgd.fit(FRAME, Y, alpha=0.01, penalty_factor=factors)
    expected = fastsgd.fit(np.delete(ENCODED, 1, axis=1), Y, alpha=0.01, penalty_factor=[1, 0, 0, 0, 5, 1, 1])
    assert result.feature_names == FEATURE_NAMES[:1] + FEATURE_NAMES[2:]
    assert_allclose(result.coef, expected.coef, rtol=1e-7)
    assert_allclose(
        result.decision_function(FRAME), expected.decision_function(np.delete(ENCODED, 1, axis=1)), atol=1e-7
    )


def test_base_level_follows_category_order_and_fit_intercept():
    frame = FRAME[["town", "garden"]].astype({"town": pd.CategoricalDtype(["Rye", "Ely", "Ayr"])})
    with_intercept, without_intercept = (
        fastsgd.fit(frame, Y, alpha=0, fit_intercept=fit_intercept) for fit_intercept in (True, False)
    )
    assert with_intercept.feature_names == ("town[Ely]", "town[Ayr]", "town[missing]", "garden[True]")
    assert without_intercept.objective == pytest.approx(with_intercept.objective)


def test_save_and_load_preserve_levels_of_any_type(tmp_path):
    frame = FRAME.assign(band=pd.cut(FRAME.time, 3), rooms=FRAME.rooms.astype("category"))
    result = fastsgd.fit(frame, Y, penalty_factor={"band": 0})
    result.save(tmp_path / "model")
    assert_results_equal(loaded := fastsgd.load(tmp_path / "model"), result)
    assert_array_equal(loaded.predict_proba(frame.assign(rooms=1.0 * FRAME.rooms)), result.predict_proba(frame))


@pytest.mark.parametrize(
    "options", [{"loss": "hinge"}, {"l1_ratio": 1}, {"solver": "hybrid_lbfgs"}, {"loss": "huber"}], ids=str
)
def test_other_losses_and_solvers_accept_frames(options):
    actual, expected = (
        fastsgd.fit(X, 1 * Y, **{"alpha": 0.01, "loss": "log_loss", **options})
        for X in (FRAME.iloc[:, 1:], ENCODED[:, 1:])
    )
    assert actual.objective == pytest.approx(expected.objective, rel=2e-6)


def test_high_cardinality_category_is_not_densified():
    frame = pd.DataFrame({"x": RNG.normal(size=50_000), "id": pd.Categorical(RNG.integers(5000, size=50_000))})
    tracemalloc.start()
    assert fastsgd.fit(frame, frame.x + frame.id.cat.codes % 2).converged
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 100 * len(frame)


@pytest.mark.parametrize("container", ["pandas", "polars", "arrow"])
def test_estimators_accept_categorical_columns(container):
    frame, reordered = CONTAINERS[container](FRAME), CONTAINERS[container](FRAME.iloc[:, ::-1])
    for make_estimator in (
        lambda: fastsgd.LogisticRegression(),
        lambda: fastsgd.SGDClassifier("log_loss", early_stopping=True),
        lambda: fastsgd.SGDClassifierCV("log_loss", alphas=[1, 0.01], scoring="neg_log_loss"),
    ):
        model = make_estimator().fit(frame, Y)
        assert (model.n_features_in_, model.result_.feature_names) == (4, FEATURE_NAMES)
        assert_allclose(
            model.predict_proba(reordered), make_estimator().fit(ENCODED, Y).predict_proba(ENCODED), atol=1e-3
        )
    with pytest.raises(TypeError, match="must be a frame"):
        model.predict(ENCODED)


def test_partial_fit_uses_categories_declared_by_first_chunk():
    frame = FRAME.fillna("none").astype({"town": "category"})
    actual, expected = fastsgd.SGDClassifier("log_loss"), fastsgd.SGDClassifier("log_loss")
    for rows in (slice(0, 1), slice(1, None)):
        actual.partial_fit(frame[rows], Y[rows], [False, True])
        expected.partial_fit(ENCODED[rows], Y[rows], [False, True])
    assert_allclose(actual.result_.predict_proba(frame), expected.predict_proba(ENCODED), atol=1e-6)


def test_estimator_treats_dummies_as_numeric_and_matches_them_by_name():
    dummies = pd.get_dummies(FRAME)
    model = fastsgd.LogisticRegression().fit(dummies, Y)
    assert model.coef_.shape == (1, dummies.shape[1])
    assert_allclose(model.predict_proba(dummies.iloc[:, ::-1]), model.predict_proba(dummies))


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("options", [{}, {"l1_ratio": 1.0}, {"class_count": 3}], ids=str)
def test_fit_memory_mapped_file_sorted_by_label_converges(options, order, tmp_path, monkeypatch):
    monkeypatch.setattr(features, "MAX_CACHED_FILE_BYTES", 0)
    problem = make_well_conditioned_problem(row_count=60_001, column_count=5, **options)
    row_order = np.argsort(problem.y)
    np.save(tmp_path / "X.npy", np.asarray(problem.X[row_order], order=order))
    problem.X, problem.y = np.load(tmp_path / "X.npy", mmap_mode="r"), problem.y[row_order]
    assert features._is_on_disk(np.asarray(problem.X)[1:])
    assert not features._is_on_disk(problem.X[[0, 1]])
    result = fastsgd.fit(**problem.get_arguments())
    assert result.converged
    assert result.history["evaluations"][-1] < 11
    in_memory = fastsgd.fit(**problem.get_arguments() | {"X": np.array(problem.X)}, tol=1e-9)
    assert result.objective == pytest.approx(in_memory.objective, rel=1e-6)


def test_zero_weight_rows_add_no_level():
    has_weight = (FRAME.town != "Ayr").to_numpy()
    weighted = fastsgd.fit(FRAME, Y, alpha=0, sample_weight=has_weight)
    subset = fastsgd.fit(FRAME[has_weight], Y[has_weight], alpha=0)
    assert weighted.feature_names == subset.feature_names
    assert_allclose(weighted.coef, subset.coef, rtol=1e-7)


def test_fit_mixed_type_column_raises_type_error():
    with pytest.raises(TypeError, match="'time' mixes numbers with text such as 'n/a'"):
        fastsgd.fit(FRAME.assign(time=FRAME.time.astype(object).where(FRAME.index != 300, "n/a")), Y)


def test_fit_accepts_interval_labels_and_record_batch():
    bands = pd.cut(FRAME.time, 3)
    result = fastsgd.fit(pa.RecordBatch.from_pandas(FRAME), bands)
    assert (result.predict(FRAME) == bands.astype(str)).mean() > 0.99

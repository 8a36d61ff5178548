"""The fitted model is independent of the containers of X and y."""

import tracemalloc

import fastsgd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

from tests.support.containers import DENSE_CONTAINERS, SPARSE_CONTAINERS, make_unaligned
from tests.support.problems import make_well_conditioned_problem

PROBLEM = make_well_conditioned_problem(row_count=200, column_count=11, class_count=3)
X = np.rint(abs(PROBLEM.X) * 2)  # exactly representable in every dtype
EXPECTED = fastsgd.fit(X, PROBLEM.y, loss="log_loss")
UNSTANDARDIZED = fastsgd.fit(X, PROBLEM.y, loss="log_loss", alpha=1e-4)


@pytest.mark.parametrize("name", [*DENSE_CONTAINERS, *SPARSE_CONTAINERS])
def test_fit_is_independent_of_x_container(name):
    converted = (DENSE_CONTAINERS | SPARSE_CONTAINERS)[name](X)
    assert_allclose(fastsgd.fit(converted, PROBLEM.y, loss="log_loss").coef, EXPECTED.coef, atol=1e-9)
    assert_allclose(EXPECTED.decision_function(converted), X @ EXPECTED.coef.T + EXPECTED.intercept, atol=1e-12)
    assert_allclose(
        fastsgd.LogisticRegression(C=50).fit(converted, PROBLEM.y).predict_proba(converted),
        UNSTANDARDIZED.predict_proba(X),
        atol=1e-6,
    )
    actual, expected = (fastsgd.SGDRegressor().partial_fit(features, PROBLEM.X[:, 0]) for features in (converted, X))
    assert_allclose(actual.coef_, expected.coef_, atol=1e-6)


@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array, sp.coo_matrix])
def test_boolean_features_equal_zeros_and_ones(layout):
    expected = fastsgd.fit(1.0 * (X > 1), PROBLEM.y, loss="log_loss").coef
    assert_allclose(fastsgd.fit(layout(X > 1), PROBLEM.y, loss="log_loss").coef, expected, atol=1e-9)


CLASS_NAMES = np.array(["ant", "bee", "cat"])
LABELS = {
    "list": CLASS_NAMES[PROBLEM.y].tolist(),
    "tuple": tuple(PROBLEM.y),
    "text": CLASS_NAMES[PROBLEM.y],
    "bytes": CLASS_NAMES[PROBLEM.y].astype("S"),
    "objects": CLASS_NAMES[PROBLEM.y].astype(object),
    "boxed numbers": PROBLEM.y.astype(object),
    "floats": PROBLEM.y.astype(">f2"),
    "column": PROBLEM.y[:, None],
    "strided": np.repeat(PROBLEM.y, 2)[::2],
    "series": pd.Series(CLASS_NAMES[PROBLEM.y], index=np.arange(200)[::-1]),
    "nullable": pd.Series(PROBLEM.y, dtype="Int64"),
    "categorical": pd.Categorical(CLASS_NAMES[PROBLEM.y], ["unused", "cat", "bee", "ant"]),
    "frame": pd.DataFrame({"y": PROBLEM.y}),
}


@pytest.mark.parametrize("name", LABELS)
def test_fit_is_independent_of_label_container(name):
    result = fastsgd.fit(X, LABELS[name], loss="log_loss")
    assert_array_equal(result.coef, EXPECTED.coef)
    assert_array_equal(result.classes[PROBLEM.y], np.ravel(LABELS[name]))


@pytest.mark.parametrize("convert", [list, pd.Series, lambda y: pd.Series(y, dtype="boolean"), pd.Categorical])
def test_fit_boolean_labels_keeps_dtype(convert):
    result = fastsgd.fit(X, convert(PROBLEM.y > 0))
    assert_array_equal(result.coef, fastsgd.fit(X, 1 * (PROBLEM.y > 0)).coef)
    assert result.classes.dtype == bool


@pytest.mark.parametrize(
    "convert",
    [
        list,
        pd.Series,
        lambda v: v.astype(">i2"),
        lambda v: v[:, None],
        lambda v: make_unaligned(1.0 * v),
        lambda v: v[::-1].copy()[::-1],
    ],
)
def test_fit_is_independent_of_weight_offset_and_target_containers(convert):
    counts = np.arange(200) % 4
    actual, expected = (
        fastsgd.fit(
            X,
            converter(counts + PROBLEM.y),
            loss="poisson",
            sample_weight=converter(counts),
            offset=converter(PROBLEM.y),
        )
        for converter in (convert, np.float64)
    )
    assert_array_equal(actual.coef, expected.coef)


def measure_peak_bytes(function):
    tracemalloc.start()
    function()
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak_bytes


@pytest.mark.parametrize(
    "name", [*(name for name in DENSE_CONTAINERS if name not in ("list", "objects")), "csr_array", "64-bit indices"]
)
def test_large_arrays_are_not_copied(name):
    problem = make_well_conditioned_problem(row_count=5000, column_count=200)
    converted = (DENSE_CONTAINERS | SPARSE_CONTAINERS)[name](np.rint(abs(problem.X) * 9))
    model = fastsgd.SGDClassifier("log_loss")

    def fit_and_predict():
        model.fit(converted, problem.y).partial_fit(converted, problem.y).predict_proba(converted)

    fit_and_predict()  # the first call may import modules
    assert measure_peak_bytes(fit_and_predict) < problem.X.size
    assert measure_peak_bytes(lambda: fastsgd.fit(converted, problem.y).predict(converted)) < problem.X.size / 4


def test_fit_too_many_classes_raises_memory_error_with_size():
    ids = np.arange(10**6)
    for fit_function in (
        lambda: fastsgd.fit(ids[:, None], ids, loss="log_loss"),
        lambda: fastsgd.SGDClassifier().fit(ids[:, None], ids),
        lambda: fastsgd.SGDClassifier().partial_fit(sp.csr_array((1, 2**20)), [0], classes=ids),
    ):
        with pytest.raises(MemoryError, match=r"1,000,000 classes.* about [\d,.]+ GB"):
            fit_function()


@pytest.mark.parametrize("order", ["C", "F"])
def test_every_nonzero_boolean_byte_is_true(order):
    rng = np.random.default_rng(0)
    codes = np.asarray(rng.choice(np.array([0, 1, 2, 255], np.uint8), (203, 11)), order=order)
    y = rng.normal(size=203)
    expected = fastsgd.fit(1.0 * (codes > 0), y)
    assert_allclose(fastsgd.fit(codes.view(bool), y).coef, expected.coef)
    assert_allclose(expected.predict(codes.view(bool)), expected.predict(1.0 * (codes > 0)))

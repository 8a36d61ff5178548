"""`path` and the estimators fit a Dask collection on its workers, and reach the optimum of the same rows in memory."""

import dask
import dask.array as da
import dask.dataframe as dd
import fastsgd
import numpy as np
import pandas as pd
import pytest
from fastsgd import LogisticRegression, SGDClassifier, SGDRegressor
from fastsgd._input import dask_graph
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

RNG = np.random.default_rng(0)
X = RNG.normal(size=(600, 4)) * [1, 10, 0.1, 1] + [0, 100, 0, 3]
Y = X[:, 0] - 0.1 * X[:, 1] + 5 * X[:, 2] + 10 + RNG.normal(size=600)
TARGETS = {
    "continuous": Y,
    "counts": RNG.poisson(np.exp(Y / 3)),
    "binary": np.where(Y > 1, "yes", "no"),
    "multiclass": np.digitize(Y, [-1, 1]),
}
WEIGHTS, OFFSET = RNG.integers(0, 3, 600).astype(float), RNG.normal(size=600) / 5
DASK_X = da.from_array(X, ((250, 0, 100, 250), -1))
FRAME = pd.DataFrame(X, columns=list("abcd")).assign(flag=X[:, 0] > 0.5)


@pytest.fixture(autouse=True)
def collect_calls(monkeypatch):
    """Run Dask in this process, and record each time that collections are computed into memory."""
    calls, compute_collections = [], dask_graph.compute_collections
    monkeypatch.setattr(
        dask_graph, "compute_collections", lambda values: calls.append(1) or compute_collections(values)
    )
    with dask.config.set(scheduler="synchronous"):
        yield calls


def assert_same_model(actual, expected):
    assert actual.result_.converged
    assert actual.result_.objective == pytest.approx(expected.result_.objective, rel=1e-9)
    assert actual.result_.alpha == pytest.approx(expected.result_.alpha, rel=1e-9)
    assert actual.n_features_in_ == expected.n_features_in_
    assert actual.coef_.shape == expected.coef_.shape
    assert actual.intercept_.shape == expected.intercept_.shape
    assert_allclose(actual.coef_, expected.coef_, rtol=1e-3, atol=1e-4)
    assert_array_equal(getattr(actual, "classes_", ()), getattr(expected, "classes_", ()))


@pytest.mark.parametrize(
    ("target", "options"),
    [
        ("continuous", {}),
        ("continuous", {"l1_ratio": 1, "fit_intercept": False}),
        ("continuous", {"loss": "huber", "l1_ratio": 0.5, "sample_weight": WEIGHTS}),
        ("counts", {"loss": "poisson", "offset": OFFSET, "l1_ratio": 1}),
        ("binary", {"l1_ratio": 1, "penalty_factor": [0, 1, 2, 1]}),
        ("multiclass", {"loss": "log_loss"}),
        ("multiclass", {"loss": "squared_hinge", "l1_ratio": 1}),
    ],
)
def test_path_matches_in_memory_grid_and_objectives(collect_calls, target, options):
    actual, expected = (fastsgd.path(rows, TARGETS[target], alphas=4, **options) for rows in (DASK_X, X))
    assert not collect_calls
    assert_allclose(actual.alphas, expected.alphas, rtol=1e-5)
    assert [result.alpha for result in actual.results] == actual.alphas.tolist()
    assert all(result.converged and result.needs_offset == ("offset" in options) for result in actual.results)
    assert_allclose(*([result.objective for result in path.results] for path in (actual, expected)), rtol=1e-5)


@pytest.mark.parametrize("solver", ["auto", "lbfgs"])
def test_path_keeps_order_of_given_alphas(solver):
    alphas, standardized = [0.01, 1, 0.1], (DASK_X - X.mean(axis=0)) / X.std(axis=0)
    actual = fastsgd.path(standardized, Y, alphas=alphas, solver=solver)
    assert_allclose(actual.coefs, fastsgd.path(standardized.compute(), Y, alphas=alphas).coefs, atol=3e-3)


def test_path_reuses_coefficients_after_max_time():
    with pytest.warns(fastsgd.ConvergenceWarning):
        path = fastsgd.path(DASK_X, Y, alphas=[1, 0.1, 0.01], init=([1, 0, 1, 0], 0), max_time=1e-9)
    assert_array_equal(path.coefs[2], path.coefs[0])
    for result in path.results[1:]:
        assert not result.converged
        expected = np.mean((Y - result.predict(X)) ** 2) / 2 + result.alpha * result.coef @ result.coef / 2
        assert result.objective == pytest.approx(expected)


def test_path_with_validation_raises():
    with pytest.raises(ValueError, match="validation is not supported on Dask"):
        fastsgd.path(DASK_X, Y, validation=(X, Y))


@pytest.mark.parametrize("sample_weight", [None, WEIGHTS], ids=["unweighted", "weighted"])
@pytest.mark.parametrize(
    ("model", "target"),
    [
        (SGDRegressor(), "continuous"),
        (SGDRegressor("huber", penalty="elasticnet"), "continuous"),
        (SGDClassifier("log_loss", class_weight={"yes": 3}), "binary"),
        (SGDClassifier("modified_huber", class_weight="balanced"), "multiclass"),
        (SGDClassifier("squared_error"), "multiclass"),
        (LogisticRegression(C=0.1, l1_ratio=0.5), "binary"),
        (LogisticRegression(class_weight="balanced", standardize=True), "multiclass"),
    ],
    ids=str,
)
def test_fit_on_workers_matches_in_memory_fit(collect_calls, model, target, sample_weight):
    y, model = TARGETS[target], clone(model).set_params(tol=1e-10)
    actual = clone(model).fit(DASK_X, da.from_array(y, 77), sample_weight=sample_weight)
    assert not collect_calls
    assert_same_model(actual, model.fit(X, y, sample_weight=sample_weight))


@pytest.mark.parametrize("frame", [FRAME, FRAME.assign(town=["Ely", "Ayr", "Rye"] * 200)], ids=["numeric", "text"])
def test_fit_on_workers_reads_frame_as_in_memory(frame):
    actual, expected = (SGDRegressor(tol=1e-10).fit(rows, Y) for rows in (dd.from_pandas(frame, 3), frame))
    assert_same_model(actual, expected)
    assert_array_equal(actual.feature_names_in_, frame.columns)
    assert actual.result_.feature_names == expected.result_.feature_names
    assert actual.result_.schema == expected.result_.schema
    assert_allclose(actual.predict(frame), expected.predict(frame), atol=1e-4)


def test_fit_on_workers_keeps_offset_and_float32():
    model = SGDRegressor("poisson", tol=1e-8).fit(DASK_X.astype(np.float32), TARGETS["counts"], offset=OFFSET)
    expected = clone(model).fit(X, TARGETS["counts"], offset=OFFSET)
    assert model.coef_.dtype == np.float32
    assert_allclose(model.predict(X, OFFSET), expected.predict(X, OFFSET), rtol=1e-3)
    with pytest.raises(ValueError, match="offset is needed"):
        model.predict(X)


@pytest.mark.parametrize("model", [LogisticRegression(), SGDClassifier("log_loss")], ids=str)
def test_max_iter_warns_and_warm_start_continues(model):
    y, model = TARGETS["multiclass"], clone(model).set_params(tol=1e-10, max_iter=2, warm_start=True)
    objectives = []
    for _ in range(2):
        with pytest.warns(fastsgd.ConvergenceWarning, match="max_iter=2"):
            objectives.append(model.fit(DASK_X, y).result_.objective)
        assert np.all(model.n_iter_ == 2)
    assert objectives[1] < objectives[0]


def test_fit_on_workers_without_tol_reaches_round_off():
    actual, expected = (SGDClassifier("log_loss", tol=None).fit(rows, TARGETS["multiclass"]) for rows in (DASK_X, X))
    assert_allclose(actual.coef_, expected.coef_, rtol=1e-5)


@pytest.mark.parametrize(
    ("model", "target"), [(SGDRegressor(), "continuous"), (SGDClassifier("log_loss"), "multiclass")], ids=str
)
def test_partial_fit_continues_from_fit_on_workers(model, target):
    y, model = TARGETS[target], clone(model).set_params(tol=1e-10)
    fitted_coef = model.fit(X, y).coef_
    actual, expected = (clone(model).fit(rows, y).partial_fit(X[:50], y[:50]).coef_ for rows in (DASK_X, X))
    assert np.linalg.norm(actual - expected) < 0.3 * np.linalg.norm(expected - fitted_coef)


@pytest.mark.parametrize(
    "model",
    [
        SGDClassifier("hinge"),
        SGDClassifier("log_loss", early_stopping=True),
        SGDClassifier("log_loss", learning_rate="optimal", random_state=0),
        LogisticRegression(class_weight={0: 0}),
    ],
    ids=str,
)
def test_unsupported_options_compute_collection(collect_calls, model):
    actual, expected = (clone(model).fit(rows, TARGETS["multiclass"]) for rows in (DASK_X, X))
    assert collect_calls == [1]
    assert_array_equal(actual.coef_, expected.coef_)


# This test comes last, because the `cluster` fixture runs until the end of the module.
@pytest.mark.slow
def test_estimator_and_path_run_on_cluster(client, collect_calls):
    y, model = TARGETS["binary"], LogisticRegression(class_weight="balanced", tol=1e-10)
    with dask.config.set(scheduler=client):
        assert_same_model(clone(model).fit(DASK_X, y), model.fit(X, y))
        assert_allclose(fastsgd.path(DASK_X, y, alphas=3).alphas, fastsgd.path(X, y, alphas=3).alphas, rtol=1e-5)
    assert not collect_calls

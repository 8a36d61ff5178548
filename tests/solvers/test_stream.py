"""`partial_fit` with no learning rate."""

import copy
import pickle
import tracemalloc

import fastsgd
import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

from tests.support.problems import make_well_conditioned_problem
from tests.support.reference import CLASSIFICATION_LOSSES, NONSMOOTH_LOSSES, SMOOTH_LOSSES


def make_unscaled_problem(loss="log_loss", row_count=30_000, column_count=12, **options):
    """Return a problem whose columns are shifted, and scaled by 0.1 to 1,000."""
    problem = make_well_conditioned_problem(loss, row_count, column_count, **{"alpha": 1e-4, **options})
    problem.X = (problem.X + np.linspace(-20, 50, column_count)) * np.geomspace(0.1, 1000, column_count)
    return problem


def make_estimator_for(problem, **options):
    estimator_type = fastsgd.SGDClassifier if problem.loss in CLASSIFICATION_LOSSES else fastsgd.SGDRegressor
    return estimator_type(problem.loss, alpha=problem.alpha, penalty="elasticnet", l1_ratio=problem.l1_ratio, **options)


def feed_rows(model, problem, chunk_size, start=0, stop=None):
    classes = [np.unique(problem.y)] if problem.loss in CLASSIFICATION_LOSSES else []
    for i in range(start, stop or len(problem.y), chunk_size):
        model.partial_fit(problem.X[i : i + chunk_size], problem.y[i : i + chunk_size], *classes)
    return model


def compute_relative_gap(model, problem):
    point = np.vstack([np.atleast_2d(model.coef_).T, model.intercept_])
    return problem.compute_objective(point) / fastsgd.fit(**problem.get_arguments()).objective - 1


@pytest.mark.parametrize("chunk_size", [1, 37, 5000])
def test_one_pass_over_unscaled_columns_is_near_optimal(chunk_size):
    problem = make_unscaled_problem()
    assert compute_relative_gap(feed_rows(make_estimator_for(problem), problem, chunk_size), problem) < 0.002


@pytest.mark.parametrize("column_count", [12, 250])
@pytest.mark.parametrize("loss", SMOOTH_LOSSES + NONSMOOTH_LOSSES)
def test_each_loss_is_near_optimal_in_any_units(loss, column_count):
    problem = make_unscaled_problem(
        loss,
        20_000,
        column_count,
        alpha=1e-4 if loss in CLASSIFICATION_LOSSES else 0,
        multiclass="ovr",
        class_count=3 if loss == "hinge" else 2,
    )
    if loss not in CLASSIFICATION_LOSSES:
        problem.y = 1e4 * problem.y
    model = feed_rows(make_estimator_for(problem), problem, 1000)
    assert compute_relative_gap(model, problem) < (0.005 if column_count == 12 else 0.05)


@pytest.mark.parametrize("column_count", [40, 300])
def test_l1_penalty_gives_sparse_coefficients(column_count):
    problem = make_well_conditioned_problem(
        row_count=20_000, column_count=column_count, density=0.1, alpha=0.1 / column_count, l1_ratio=1.0
    )
    problem.X = sp.csr_array(problem.X)
    model = feed_rows(make_estimator_for(problem), problem, 500)
    assert compute_relative_gap(model, problem) < 0.01
    assert np.mean(model.coef_ == 0) > 0.5 * np.mean(fastsgd.fit(**problem.get_arguments()).coef == 0) > 0


def test_least_squares_on_sorted_stream_is_near_optimal():
    problem = make_unscaled_problem("squared_error", 5000, 5)
    order = np.argsort(problem.y)
    problem.X, problem.y = problem.X[order], problem.y[order]
    assert compute_relative_gap(feed_rows(make_estimator_for(problem), problem, 100), problem) < 0.01


@pytest.mark.parametrize("learning_rate", ["auto", "optimal"])
@pytest.mark.parametrize("column_count", [12, 250])
def test_pickled_stream_resumes_and_has_constant_size(column_count, learning_rate):
    problem = make_well_conditioned_problem(row_count=3000, column_count=column_count, class_count=3)
    model = feed_rows(make_estimator_for(problem, learning_rate=learning_rate, random_state=1), problem, 100, stop=500)
    pickled = pickle.dumps(model)
    resumed = feed_rows(pickle.loads(pickled), problem, 100, start=500)
    assert len(pickle.dumps(resumed)) < len(pickled) + 16
    assert_array_equal(resumed.coef_, feed_rows(model, problem, 100, start=500).coef_)


@pytest.mark.parametrize("column_count", [12, 250])
def test_reading_the_model_does_not_affect_updates(column_count):
    problem = make_unscaled_problem(row_count=1000, column_count=column_count)
    model = make_estimator_for(problem)
    for start in range(0, 1000, 100):
        feed_rows(model, problem, 100, start, start + 100)
        assert_allclose(model.decision_function(problem.X), problem.X @ model.coef_[0] + model.intercept_, atol=1e-9)
        assert_allclose(model.result_.predict_proba(problem.X), model.predict_proba(problem.X))
    assert_array_equal(model.coef_, feed_rows(make_estimator_for(problem), problem, 100).coef_)


@pytest.mark.parametrize("l1_ratio", [0, 1])
@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("column_count", [12, 250])
def test_partial_fit_continues_from_fit(column_count, layout, l1_ratio):
    problem = make_unscaled_problem(row_count=6000, column_count=column_count, l1_ratio=l1_ratio)
    problem.X = layout(
        problem.X
        if layout is np.asarray
        else make_well_conditioned_problem(row_count=6000, column_count=column_count).X
    )
    model = make_estimator_for(problem).fit(problem.X[:5000], problem.y[:5000])
    initial_gap, coef = compute_relative_gap(model, problem), model.coef_
    assert compute_relative_gap(feed_rows(model, problem, 1, 5000, 5010), problem) < initial_gap + 0.01
    assert (model.coef_ != coef).any()
    assert compute_relative_gap(feed_rows(model, problem, 10, 5010), problem) < initial_gap + 0.01


@pytest.mark.parametrize("learning_rate", ["auto", "constant"])
@pytest.mark.parametrize("column_count", [12, 250])
def test_partial_fit_continues_from_assigned_coefficients(column_count, learning_rate):
    problem = make_well_conditioned_problem(row_count=2000, column_count=column_count)
    model = feed_rows(make_estimator_for(problem, learning_rate=learning_rate, eta0=1e-3), problem, 1000)
    model.coef_[0, 3] = 9
    assert model.decision_function(np.eye(column_count))[3] == pytest.approx(9 + model.intercept_[0])
    assert feed_rows(model, problem, 1, 0, 1).coef_[0, 3] == pytest.approx(9, abs=0.5)


def test_set_params_between_chunks_takes_effect():
    problem = make_well_conditioned_problem(row_count=2000)
    model = feed_rows(make_estimator_for(problem), problem, 1000)
    assert abs(feed_rows(model.set_params(alpha=1e3), problem, 1000).coef_).max() < 0.01


def test_chunk_may_have_one_class_or_zero_weights():
    problem = make_well_conditioned_problem(row_count=1000, class_count=3)
    labels = np.array(["x", "y", "z"])
    model = fastsgd.SGDClassifier().partial_fit(problem.X, labels[problem.y], labels, sample_weight=np.zeros(1000))
    assert not model.coef_.any()
    model.partial_fit(problem.X[problem.y == 1], labels[problem.y[problem.y == 1]])
    assert set(model.predict(problem.X[problem.y == 1])) == {"y"}


def test_partial_fit_uses_weights_and_offsets():
    problem = make_well_conditioned_problem("poisson", row_count=20_000, has_extras=True)
    problem.penalty_factor = None
    model = make_estimator_for(problem).partial_fit(problem.X, problem.y, problem.sample_weight, problem.offset)
    assert compute_relative_gap(model, problem) < 0.005


@pytest.mark.parametrize("learning_rate", ["auto", "optimal"])
def test_sparse_chunk_allocates_no_full_width_array(learning_rate):
    rng = np.random.default_rng(0)
    X = sp.csr_array((rng.random(600), rng.permutation(2**20)[:600], np.arange(31) * 20), (30, 2**20))
    y, model = np.arange(30) % 3, fastsgd.SGDClassifier(learning_rate=learning_rate)
    model.partial_fit(X[:3], y[:3], [0, 1, 2])
    tracemalloc.start()
    linear_predictors = model.partial_fit(X, y).decision_function(X)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 2**17
    assert_allclose(linear_predictors, X @ model.coef_.T + model.intercept_, atol=1e-9)
    assert_allclose(linear_predictors, model.decision_function(X), atol=1e-9)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"X": np.vstack([np.ones((9, 7)), np.full(7, np.nan)])}, "X contains NaN at row 9"),
        ({"X": np.ones((10, 6))}, "X has 6 features"),
        ({"y": [0] * 9 + [5]}, "y has 5 at row 9, which is not among the classes"),
        ({"classes": [0, 1, 2]}, "classes is .* but was"),
        ({"sample_weight": -np.ones(10)}, "sample_weight must not be negative"),
    ],
)
def test_invalid_chunk_leaves_state_unchanged(overrides, message):
    problem = make_well_conditioned_problem()
    model = feed_rows(make_estimator_for(problem), problem, 100)
    snapshot = copy.deepcopy(model)
    with pytest.raises(ValueError, match=message):
        model.partial_fit(**{"X": problem.X[:10], "y": problem.y[:10], **overrides})
    assert_array_equal(feed_rows(model, problem, 100).coef_, feed_rows(snapshot, problem, 100).coef_)


@pytest.mark.parametrize("column_count", [12, 250])
@pytest.mark.parametrize("loss", ["squared_error", "log_loss", "gamma"])
def test_outlier_rows_after_fit_keep_model_near_optimal(loss, column_count):
    problem = make_unscaled_problem(loss, 20_000, column_count)
    model = make_estimator_for(problem).fit(problem.X, problem.y)
    outliers = problem.X[:100].copy()
    outliers[:, 0] = problem.X[:, 0].max() + 1e-3 * (outliers[:, 0] - outliers[:, 0].mean())
    for _ in range(3):
        model.partial_fit(outliers, problem.y[:100])
    assert compute_relative_gap(model, problem) < 0.03

"""A stream's default alpha and epsilon are invariant to units."""

import fastsgd
import numpy as np
import pytest
import scipy.sparse as sp
from fastsgd._model.stream import WarmStartState, sample_targets
from numpy.testing import assert_allclose
from scipy.stats import median_abs_deviation

from tests.support.problems import make_well_conditioned_problem
from tests.support.reference import CLASSIFICATION_LOSSES, NONSMOOTH_LOSSES, SMOOTH_LOSSES
from tests.support.streams import feed_chunks, make_estimator


@pytest.mark.parametrize("penalty", ["l2", "elasticnet"])
@pytest.mark.parametrize(
    ("column_count", "container"), [(8, np.asarray), (8, sp.csr_array), (210, np.asarray), (210, sp.csr_array)]
)
@pytest.mark.parametrize("loss", SMOOTH_LOSSES + NONSMOOTH_LOSSES)
def test_predictions_follow_units_of_columns_and_targets(loss, column_count, container, penalty):
    problem = make_well_conditioned_problem(loss, 1200, column_count, density=0.3)
    column_units = np.random.default_rng(0).permutation(np.geomspace(1e-6, 1e6, column_count))

    def predict(X, target_unit):
        model = make_estimator(loss, has_defaults=True, penalty=penalty)
        feed_chunks(model, X[1:21], problem.y[1:21] * target_unit, 1)
        feed_chunks(model, X[21:], problem.y[21:] * target_unit, 300)
        return model.decision_function(X) if loss in CLASSIFICATION_LOSSES else model.predict(X) / target_unit

    expected = predict(container(problem.X), 1)
    for target_unit in [1] if loss in CLASSIFICATION_LOSSES else [1e-6, 1e6]:
        assert_allclose(predict(container(problem.X * column_units), target_unit), expected, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_default_penalty_matches_its_formula(l1_ratio):
    rng = np.random.default_rng(1)
    X = rng.normal(size=(400, 6)) * (rng.random((400, 6)) < [1, 1, 1, 0.5, 0.2, 0.1]) * np.geomspace(1e-2, 1e2, 6)
    y, weights = X @ (1 / X.std(axis=0)) + rng.normal(size=400), np.full(400, 0.01)
    model = make_estimator("squared_error", has_defaults=True, penalty="elasticnet", l1_ratio=l1_ratio)
    model.partial_fit(X, y, sample_weight=weights)
    nonzero_fractions = np.mean(X != 0, axis=0)
    scales = X.std(axis=0) / np.sqrt(nonzero_fractions)
    target_scale = median_abs_deviation(y, scale="normal") if l1_ratio else 1
    alpha = nonzero_fractions.sum() / (16 * weights.sum()) * target_scale
    expected = fastsgd.fit(X / scales, y, alpha=alpha, l1_ratio=l1_ratio).coef
    assert_allclose(model.coef_ * scales, expected, atol=0.05)
    assert abs(expected - fastsgd.fit(X / scales, y, alpha=0).coef).max() > 0.5


@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
def test_default_l1_penalty_of_wide_model_matches_explicit_alpha(container):
    rng = np.random.default_rng(2)
    X = rng.normal(size=(4000, 300)) * (rng.random((4000, 300)) < 0.5)  # every scale is 1, with 150 entries a row
    y, weights = X[:, :3].sum(axis=1) + 0.1 * rng.normal(size=4000), np.full(4000, 0.1)
    model = make_estimator("squared_error", has_defaults=True, penalty="l1").partial_fit(container(X), y, weights)
    assert np.mean(model.coef_[3:] == 0) > 0.9
    # The default is a fixed prior, and an explicit alpha reaches the same strength only at the last row.
    alpha = 150 / (16 * weights.sum()) * median_abs_deviation(y, scale="normal")
    explicit = make_estimator("squared_error", penalty="l1", alpha=alpha).partial_fit(container(X), y, weights)
    assert_allclose(model.coef_, explicit.coef_, atol=0.2)


@pytest.mark.parametrize("chunk_size", [1, 3000])
@pytest.mark.parametrize("nonzero_fraction", [1, 0.3])
def test_default_epsilon_is_tenth_of_spread(nonzero_fraction, chunk_size):
    """On skewed targets, Huber's estimate of their location depends on epsilon."""
    rng = np.random.default_rng(3)
    X, y = np.zeros((3000, 1)), 1e4 * rng.exponential(size=3000) * (rng.random(3000) < nonzero_fraction)
    epsilon = 0.1 * (median_abs_deviation(y, scale="normal") or y.std())
    actual = feed_chunks(make_estimator("huber", has_defaults=True), X, y, chunk_size).intercept_
    assert_allclose(
        actual, feed_chunks(make_estimator("huber", epsilon=epsilon), X, y, chunk_size).intercept_, rtol=0.1
    )


@pytest.mark.parametrize("l1_ratio", [0, 1])
@pytest.mark.parametrize(("column_count", "container"), [(8, np.asarray), (210, np.asarray), (210, sp.csr_array)])
@pytest.mark.parametrize("loss", ["huber", "log_loss", "poisson"])
def test_default_penalty_continues_from_fit(loss, column_count, container, l1_ratio):
    problem = make_well_conditioned_problem(loss, 5050, column_count, density=0.3)
    X, options = container(problem.X), {"penalty": "elasticnet", "l1_ratio": l1_ratio}
    fitted = make_estimator(loss, **options).fit(X[:5000], problem.y[:5000])
    model = make_estimator(loss, has_defaults=True, **options)
    vars(model).update(
        vars(fitted),
        _warm_start_state=WarmStartState(
            *fitted._warm_start_state[:3], sample_targets(problem.y[:5000].astype(float), None)
        ),
    )
    change = feed_chunks(model, X[5000:], problem.y[5000:], 1).coef_ - fitted.coef_
    assert 0 < np.linalg.norm(change) < 0.15 * np.linalg.norm(fitted.coef_)


def test_sample_targets_follows_weights():
    sample = sample_targets(np.arange(3000.0) % 3, np.tile([0.0, 1.0, 3.0], 1000))
    assert_allclose(np.bincount(sample.astype(int)) / len(sample), [0, 0.25, 0.75], atol=0.02)


def test_schedule_uses_scikit_learns_defaults():
    default, explicit = (
        make_estimator("huber", has_defaults=has_defaults, learning_rate="constant", random_state=0)
        for has_defaults in (True, False)
    )
    X, y = np.arange(20.0).reshape(10, 2), np.arange(10.0)
    assert_allclose(default.partial_fit(X, y).coef_, explicit.partial_fit(X, y).coef_, rtol=0)

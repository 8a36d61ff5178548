"""`partial_fit` follows drift, and discounts nothing of a stationary or sorted stream."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

from tests.support.problems import draw_targets
from tests.support.reference import NONSMOOTH_LOSSES, SMOOTH_LOSSES
from tests.support.streams import feed_chunks, make_estimator

LAYOUTS = ["narrow", "wide", "sparse"]


def make_features(rng, layout, row_count):
    """Return X, and two uncorrelated linear predictors of unit variance."""
    X = rng.normal(size=(row_count, 6 if layout == "narrow" else 210))
    if layout == "sparse":
        X = sp.csr_array(X * (rng.random(X.shape) < 0.1))
    predictors = X @ np.linalg.qr(rng.normal(size=(X.shape[1], 2)))[0]
    return X, *(predictors / predictors.std(axis=0)).T


def draw_noisy_targets(rng, loss, predictor):
    return draw_targets(rng, loss, predictor[:, None], noise=0.3)


def compute_correlation(model, X, predictor):
    return np.corrcoef(X @ model.coef_.ravel(), predictor)[0, 1]


@pytest.mark.parametrize("starts_with_fit", [False, True])
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("loss", SMOOTH_LOSSES + NONSMOOTH_LOSSES)
def test_partial_fit_after_sign_flip_matches_new_stream(loss, layout, starts_with_fit):
    rng = np.random.default_rng(0)
    X, predictor, _ = make_features(rng, layout, 17_000)
    predictor[9000:] *= -1
    y, model = draw_noisy_targets(rng, loss, predictor), make_estimator(loss)
    if starts_with_fit:
        model.fit(X[:9000], y[:9000])
    else:
        feed_chunks(model, X[:9000], y[:9000], 500)
    actual, expected = (
        compute_correlation(feed_chunks(estimator, X[9000:], y[9000:], 500), X[9000:], predictor[9000:])
        for estimator in (model, make_estimator(loss))
    )
    assert actual > expected - 0.05 > 0.75


@pytest.mark.parametrize("chunk_size", [1, 37, 4000])
@pytest.mark.parametrize("has_defaults", [False, True])
def test_partial_fit_tracks_slope_and_intercept_at_any_chunk_size(has_defaults, chunk_size):
    rng, model = np.random.default_rng(1), make_estimator("squared_error", has_defaults=has_defaults)
    for coef, intercept in [([2, -1], 0), ([1.5, -1], 0), ([1.5, -1], 3)]:
        X = rng.normal(size=(4000, 2))
        feed_chunks(model, X, X @ coef + intercept + 0.5 * rng.normal(size=4000), chunk_size)
        assert_allclose([*model.coef_, *model.intercept_], [*coef, intercept], atol=0.06)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("loss", ["squared_error", "log_loss"])
def test_partial_fit_tracks_gradual_rotation(loss, layout):
    rng = np.random.default_rng(2)
    X, first, second = make_features(rng, layout, 40_000)
    angles = np.linspace(0, np.pi, len(first))
    y = draw_noisy_targets(rng, loss, np.cos(angles) * first + np.sin(angles) * second)
    assert compute_correlation(feed_chunks(make_estimator(loss), X, y, 200), X, -first) > 0.75


@pytest.mark.parametrize("seed", range(5))
def test_stationary_least_squares_with_changing_noise_equals_lstsq(seed):
    rng = np.random.default_rng(seed)
    X, predictor, _ = make_features(rng, "narrow", 100_000)
    y = predictor + rng.standard_t(3, len(X)) * np.repeat([1, 3], len(X) // 2)
    model = feed_chunks(make_estimator("squared_error", alpha=0), X, y, 1000)
    assert_allclose(model.coef_, np.linalg.lstsq(np.c_[X, np.ones(len(X))], y)[0][:-1], atol=2e-3)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_runs_without_rare_class_keep_fitted_model(layout):
    rng = np.random.default_rng(3)
    X, predictor, _ = make_features(rng, layout, 40_000)
    y = (predictor + rng.logistic(size=len(predictor)) > 6).astype(int)
    model = make_estimator("log_loss").fit(X[:30_000], y[:30_000])
    expected = compute_correlation(model, X, predictor)
    assert compute_correlation(feed_chunks(model, X[30_000:], y[30_000:], 100), X, predictor) > expected - 0.02


@pytest.mark.parametrize("class_order", [[0, 1], [2, 0, 3, 1]])
def test_stream_sorted_by_class_predicts_early_classes(class_order):
    rng = np.random.default_rng(4)
    y = np.repeat(class_order, 2000)
    X = rng.normal(size=(len(y), 8)) + 6 * np.eye(4, 8)[y]
    model = feed_chunks(make_estimator("log_loss"), X, y, 700, class_count=len(class_order))
    assert (model.predict(X) == y).reshape(len(class_order), -1).mean(axis=1).min() > 0.5


@pytest.mark.parametrize("chunk_size", [1, 1500])
@pytest.mark.parametrize("direction", [1, -1])
def test_stream_sorted_by_target_equals_lstsq(direction, chunk_size):
    rng = np.random.default_rng(5)
    X, predictor, _ = make_features(rng, "narrow", 6000)
    y = predictor + rng.normal(size=len(X))
    order = np.argsort(direction * y)
    model = feed_chunks(make_estimator("squared_error"), X[order], y[order], chunk_size)
    assert_allclose(model.coef_, np.linalg.lstsq(np.c_[X, np.ones(len(X))], y)[0][:-1], atol=0.02)

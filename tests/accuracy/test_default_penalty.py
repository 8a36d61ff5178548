"""The default alpha, epsilon and feature scales: invariant to units, containers and the encoding of weights."""

from dataclasses import replace

import dask
import dask.array as da
import fastsgd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from fastsgd._model.statistics import MAX_SAMPLE_SIZE
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import median_abs_deviation
from sklearn.linear_model import Ridge
from sklearn.preprocessing import StandardScaler

from tests.support.problems import make_well_conditioned_problem
from tests.support.reference import CLASSIFICATION_LOSSES, NONSMOOTH_LOSSES, SMOOTH_LOSSES, get_point

LOSSES = SMOOTH_LOSSES + NONSMOOTH_LOSSES
LOG_LINKS = ["poisson", "gamma", "tweedie"]


def make_problem(loss, class_count=2, **options):
    """Return weighted, offset data with a sparse, a dense, a constant, an empty and two indicator columns."""
    problem = make_well_conditioned_problem(loss, 120, 8, class_count, density=0.4, has_extras=True, **options)
    rng = np.random.default_rng(1)
    problem.X[:, 1] += rng.normal(3, 1, 120)
    problem.X[:, 2:6] = np.column_stack([np.full(120, 2.5), np.zeros(120), rng.random((120, 2)) < [0.15, 0.85]])
    problem.penalty_factor[2:4] = 1
    return problem


def get_default_arguments(problem):
    return {name: value for name, value in problem.get_arguments().items() if name not in ("alpha", "epsilon")}


def fit_defaults(problem, **options):
    return fastsgd.fit(**get_default_arguments(problem) | {"tol": 1e-10} | options)


def rescale_target(problem, factor):
    offset = problem.offset if problem.loss in LOG_LINKS else factor * problem.offset
    return replace(problem, y=factor * problem.y, offset=offset)


def predict_continuous(result, problem):
    method = result.decision_function if problem.loss in CLASSIFICATION_LOSSES else result.predict
    return method(problem.X, offset=problem.offset)


def assert_same_defaults(actual, expected):
    assert actual.alpha == pytest.approx(expected.alpha, rel=1e-9)
    assert (actual.epsilon or 0) == pytest.approx(expected.epsilon or 0, rel=1e-9)
    assert_allclose(actual.feature_scales, expected.feature_scales, rtol=1e-9)
    assert actual.objective == pytest.approx(expected.objective, rel=1e-8)


@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
@pytest.mark.parametrize(("loss", "class_count"), [*((loss, 2) for loss in LOSSES), ("log_loss", 3), ("hinge", 3)])
def test_default_predictions_are_invariant_to_units(loss, class_count, l1_ratio, container):
    problem = make_problem(loss, class_count, l1_ratio=l1_ratio)
    expected = predict_continuous(fit_defaults(problem), problem)
    rng = np.random.default_rng(LOSSES.index(loss))
    for factor in (1e-6, 1e6):
        scaled = replace(problem, X=container(problem.X * rng.permutation(np.geomspace(1e-6, 1e6, 8))))
        scaled, unit = (scaled, 1) if loss in CLASSIFICATION_LOSSES else (rescale_target(scaled, factor), factor)
        assert_allclose(predict_continuous(fit_defaults(scaled), scaled) / unit, expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
@pytest.mark.parametrize("loss", ["squared_error", "huber", "quantile", "poisson", "tweedie"])
def test_default_grid_is_invariant_to_units(loss, l1_ratio):
    problem = make_problem(loss, l1_ratio=l1_ratio)
    scaled = rescale_target(replace(problem, X=problem.X * np.geomspace(1e-6, 1e6, 8)), 1e5)
    expected, actual = (
        fastsgd.path(**get_default_arguments(candidate), alphas=4, tol=1e-10) for candidate in (problem, scaled)
    )
    for result, scaled_result in zip(expected.results, actual.results, strict=True):
        predictions = predict_continuous(scaled_result, scaled) / 1e5
        assert_allclose(predictions, predict_continuous(result, problem), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("standardize", ["auto", False])
@pytest.mark.parametrize("loss", LOSSES)
def test_result_states_the_minimized_objective(loss, standardize):
    problem = make_problem(loss, l1_ratio=0.3)
    result = fit_defaults(problem, standardize=standardize)
    assert (result.feature_scales is None) == (standardize is False)
    scales = result.feature_scales if standardize else np.ones(8)
    stated = replace(
        problem, X=problem.X / scales, alpha=result.alpha, l1_ratio=result.l1_ratio, epsilon=result.epsilon or 0.1
    )
    scaled_point = get_point(result) * np.append(scales, 1)[:, None]
    assert result.objective == pytest.approx(stated.compute_objective(scaled_point), rel=1e-9)
    assert result.objective == pytest.approx(fastsgd.fit(**stated.get_arguments(), tol=1e-10).objective, rel=1e-8)
    repeated = fit_defaults(problem, alpha=result.alpha, standardize=scales)
    assert repeated.objective == pytest.approx(result.objective, rel=1e-8)


def test_standardize_matches_scikit_learn_scaler_and_ridge():
    problem = make_well_conditioned_problem("squared_error", has_extras=True)
    X, y, weights = problem.X * np.geomspace(1e-3, 1e3, 7) + 1, problem.y, problem.sample_weight
    scaler = StandardScaler().fit(X, sample_weight=weights)
    ridge = Ridge(0.3 * weights.sum()).fit(scaler.transform(X), y, weights)
    result = fastsgd.fit(X, y, alpha=0.3, standardize=True, sample_weight=weights)
    assert_allclose(result.feature_scales, scaler.scale_, rtol=1e-10)
    assert_allclose(result.coef, ridge.coef_ / scaler.scale_, rtol=1e-7)
    elastic_net = fastsgd.fit(X, 1e3 * y, alpha=0.3, l1_ratio=0.5, standardize=True, sample_weight=weights)
    assert_array_equal(elastic_net.feature_scales, result.feature_scales)


def test_explicit_alpha_is_not_standardized():
    problem = make_well_conditioned_problem()
    for result in (
        fastsgd.fit(problem.X, problem.y, alpha=0.01),
        fastsgd.path(problem.X, problem.y, alphas=[0.01]).results[0],
        fastsgd.SGDClassifier(alpha=0.01).fit(problem.X, problem.y).result_,
        fastsgd.SGDClassifierCV(alphas=[0.01]).fit(problem.X, problem.y).result_,
        fastsgd.LogisticRegression(alpha=3).fit(problem.X, problem.y).result_,
    ):
        assert (result.alpha, result.feature_scales) == (0.01, None)


def test_scales_of_indicator_constant_and_empty_columns():
    indicator = np.arange(10_000) < 16
    X = np.column_stack([indicator, ~indicator, np.full(10_000, -3), np.zeros(10_000)])
    rare_scale = indicator.std() / 0.0016**0.25
    assert_allclose(fastsgd.fit(X, np.sin(np.arange(10_000))).feature_scales, [rare_scale, rare_scale, 3, 1])


def make_noncanonical_csr(X):
    """Return X with every entry, zeros included, stored as two duplicates."""
    row_count, column_count = X.shape
    indices, offsets = np.tile(np.arange(column_count), 2 * row_count), 2 * column_count * np.arange(row_count + 1)
    return sp.csr_array((np.hstack([X - 1, np.ones_like(X)]).ravel(), indices, offsets), X.shape)


@pytest.mark.parametrize("container", [sp.csc_array, np.asfortranarray, pd.DataFrame, make_noncanonical_csr])
def test_defaults_are_independent_of_container(container):
    problem = make_problem("huber", l1_ratio=0.5)
    assert_same_defaults(fit_defaults(replace(problem, X=container(problem.X))), fit_defaults(problem))


def test_empty_columns_do_not_change_the_default():
    problem = replace(make_problem("huber", l1_ratio=0.5), penalty_factor=None)
    wide = replace(problem, X=sp.hstack([problem.X, sp.csr_array((120, 5000))], format="csr"))
    result = fit_defaults(wide)
    assert_same_defaults(result, fit_defaults(replace(wide, X=wide.X.toarray())))
    assert result.alpha == pytest.approx(fit_defaults(problem).alpha)


def test_categories_have_the_defaults_of_their_indicators():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"size": rng.normal(size=200), "level": rng.choice(list("abc"), 200, p=[0.8, 0.15, 0.05])})
    y = frame["size"] + (frame.level == "b") + rng.normal(size=200)
    assert_same_defaults(fastsgd.fit(frame, y), fastsgd.fit(pd.get_dummies(frame).to_numpy(float), y))


@pytest.mark.parametrize(("loss", "class_count"), [("log_loss", 2), ("log_loss", 3), ("huber", 2), ("tweedie", 2)])
def test_integer_weights_equal_copies(loss, class_count):
    problem = make_problem(loss, class_count, l1_ratio=0.5)
    counts = problem.sample_weight = np.random.default_rng(0).integers(0, 4, 120)
    problem.X[counts == 0] = 1e9
    rows = np.repeat(np.arange(120), counts)
    copies = replace(problem, X=problem.X[rows], y=problem.y[rows], offset=problem.offset[rows], sample_weight=None)
    assert_same_defaults(fit_defaults(problem), fit_defaults(copies))


@pytest.mark.parametrize("weight", [1 / 120, 1e-200])
def test_normalized_weights_equal_no_weights(weight):
    problem = replace(make_problem("huber"), sample_weight=None)
    assert_same_defaults(fit_defaults(problem, sample_weight=np.full(120, weight)), fit_defaults(problem))


@pytest.mark.parametrize(("row_count", "tolerance"), [(300, 1e-12), (2 * MAX_SAMPLE_SIZE, 0.02)])
def test_default_epsilon_is_a_tenth_of_the_robust_spread(row_count, tolerance):
    rng = np.random.default_rng(0)
    X, offset = rng.normal(size=(row_count, 1)), 100 * rng.normal(size=row_count)
    residuals = rng.standard_cauchy(row_count) * np.resize([1, 10], row_count)
    epsilon = fastsgd.fit(X, residuals + offset, loss="huber", offset=offset).epsilon
    assert epsilon == pytest.approx(0.1 * median_abs_deviation(residuals, scale="normal"), rel=tolerance)


def test_default_epsilon_of_mostly_constant_targets():
    X, y = make_well_conditioned_problem().X, 40.0 * (np.arange(300) < 30)
    assert fastsgd.fit(X, y, loss="huber").epsilon == pytest.approx(0.1 * y.std())
    assert fastsgd.fit(X, np.full(300, 3.0), loss="huber").epsilon == pytest.approx(0.3)


@pytest.mark.parametrize("loss", ["huber", "quantile", "epsilon_insensitive"])
def test_robust_defaults_ignore_the_size_of_an_outlier(loss):
    problem = make_well_conditioned_problem(loss, l1_ratio=0.5)
    small_outlier, large_outlier = (
        fit_defaults(problem, y=np.append(outlier, problem.y[1:])) for outlier in (1e2, 1e12)
    )
    assert (large_outlier.alpha, large_outlier.epsilon) == (small_outlier.alpha, small_outlier.epsilon)
    assert_allclose(large_outlier.coef, small_outlier.coef, atol=1e-6)


@pytest.mark.parametrize("loss", ["huber", "quantile"])
def test_default_penalty_preserves_the_effect_of_a_distant_group(loss):
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.random(300) < 0.1, rng.normal(size=(300, 4))])
    assert fastsgd.fit(X, 1e4 * X[:, 0] + rng.normal(size=300), loss=loss).coef[0] == pytest.approx(1e4, rel=1e-3)


@pytest.mark.parametrize("loss", ["squared_error", "squared_epsilon_insensitive", "huber", "quantile"])
def test_default_penalty_preserves_a_column_of_ones_without_an_intercept(loss):
    problem = make_well_conditioned_problem(loss)
    result = fastsgd.fit(np.column_stack([problem.X, np.ones(300)]), problem.y + 1e4, loss=loss, fit_intercept=False)
    assert result.coef[-1] == pytest.approx(1e4 + fit_defaults(problem).intercept, abs=0.1)


def test_scales_are_finite_under_a_dominant_weight():
    problem = make_well_conditioned_problem(density=0.5)
    result = fastsgd.fit(problem.X, problem.X[:, 0], sample_weight=np.append(1e100, np.ones(299)), tol=None)
    assert np.isfinite(result.feature_scales).all()


def test_default_penalty_preserves_effects_on_rare_events():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(20_000, 2))
    y = X @ [1, -0.5] + rng.logistic(size=len(X)) > 7
    for loss, target in [("log_loss", y), ("poisson", 1e-4 * y)]:
        unpenalized = fastsgd.fit(X, target, loss=loss, alpha=0)
        assert_allclose(fastsgd.fit(X, target, loss=loss).coef, unpenalized.coef, rtol=1e-3)


def test_default_lasso_is_sparse_and_accurate():
    rng = np.random.default_rng(0)
    X, coef = rng.normal(size=(200, 1000)), np.append([3, -2, 1], np.zeros(997))
    result = fastsgd.fit(X, X @ coef + 0.5 * rng.normal(size=200), l1_ratio=1)
    assert np.count_nonzero(result.coef) < 20
    assert_allclose(result.coef, coef, atol=0.25)


@pytest.mark.parametrize("l1_ratio", [0.15, 0.5, 1])
def test_default_elastic_net_keeps_the_informative_column_of_wide_data(l1_ratio):
    X = np.random.default_rng(0).normal(size=(40, 5000))
    assert fastsgd.fit(X, X[:, 7] > 0, l1_ratio=l1_ratio).coef.argmax() == 7


@pytest.mark.parametrize(
    ("loss", "class_count", "row_count"),
    [("log_loss", 3, 300), ("poisson", 2, 300), ("huber", 2, 300), ("huber", 2, MAX_SAMPLE_SIZE + 5000)],
)
def test_dask_defaults_match_in_memory_defaults(loss, class_count, row_count):
    problem = make_well_conditioned_problem(loss, row_count, 4, class_count, density=0.5, has_extras=True, l1_ratio=0.5)
    problem.X[:, 0], problem.X[:, 1], problem.penalty_factor = 0.1, np.arange(row_count) >= 101, None
    with dask.config.set(scheduler="synchronous"):
        result = fit_defaults(problem, X=da.from_array(problem.X, ((100, 0, 1, row_count - 101), 4)))
    assert_same_defaults(result, fit_defaults(problem))


@pytest.mark.parametrize("solver", ["lbfgs", "pegasos", "sgd"])
def test_named_solvers_minimize_the_default_objective(solver):
    problem = make_well_conditioned_problem()
    result, expected = (fastsgd.fit(problem.X, problem.y, solver=s) for s in (solver, "auto"))
    assert result.converged
    assert result.alpha == pytest.approx(expected.alpha)
    assert result.objective == pytest.approx(expected.objective, rel=1e-2)


def test_diagnose_measures_the_default_objective():
    problem = make_well_conditioned_problem("squared_error")
    X = problem.X * np.arange(1, 8)
    result = fastsgd.fit(X, problem.y)
    assert fastsgd.diagnose(X, problem.y, at=result).gradient_norm < 1e-9
    assert fastsgd.diagnose(X, problem.y, at=result, alpha=result.alpha).gradient_norm > 1e-4


def test_auto_uses_fit_defaults_or_scikit_learn_defaults_with_a_schedule():
    problem = make_well_conditioned_problem("huber")
    X, y = problem.X, 1e3 * problem.y
    assert_same_defaults(fastsgd.SGDRegressor("huber", tol=1e-10).fit(X, y).result_, fastsgd.fit(X, y, loss="huber"))
    result = fastsgd.SGDRegressor("huber", learning_rate="constant", tol=None, max_iter=2).fit(X, y).result_
    assert (result.alpha, result.epsilon, result.feature_scales) == (1e-4, 0.1, None)


def test_logistic_regression_standardizes_on_request():
    problem = make_well_conditioned_problem()
    X = problem.X * np.arange(1, 8)
    expected = fastsgd.LogisticRegression(C=0.01).fit(X / X.std(axis=0), problem.y).coef_ / X.std(axis=0)
    assert_allclose(fastsgd.LogisticRegression(C=0.01, standardize=True).fit(X, problem.y).coef_, expected, rtol=1e-7)


@pytest.mark.parametrize(
    "options",
    [
        {"standardize": "yes"},
        {"standardize": None},
        {"standardize": [1, 2]},
        {"standardize": np.arange(7)},
        {"standardize": True, "learning_rate": "constant"},
        {"alpha": "best"},
        {"epsilon": None},
    ],
)
def test_invalid_option_is_named(options):
    problem = make_well_conditioned_problem()
    with pytest.raises((ValueError, TypeError), match=next(iter(options))):
        fastsgd.SGDRegressor(**options).fit(problem.X, problem.y)

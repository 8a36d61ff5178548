"""Extreme magnitudes, degenerate columns and ill-conditioning, on which a solver could converge falsely."""

import itertools
import warnings
from dataclasses import replace
from fractions import Fraction

import fastsgd
import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from sklearn.datasets import load_diabetes
from sklearn.linear_model import Ridge

from tests.support.optimality import compute_gap_ratio
from tests.support.problems import make_well_conditioned_problem
from tests.support.reference import get_point

LAYOUTS = [np.asarray, sp.csr_array]
ROW_COUNTS = [300, 30_000]  # the first is solved to machine precision, and the second with growing batches


def assert_optimal(problem):
    result = fastsgd.fit(**problem.get_arguments())
    assert result.converged
    assert compute_gap_ratio(problem, result, 1e-6) <= 1
    return result


def test_unscaled_diabetes_data_matches_ridge():
    X, y = load_diabetes(return_X_y=True, scaled=False)
    assert_allclose(fastsgd.SGDRegressor(alpha=1e-4).fit(X, y).coef_, Ridge(1e-4 * len(y)).fit(X, y).coef_, rtol=1e-8)


@pytest.mark.parametrize("unit", [1, 1e9])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_fit_unix_timestamp_column_reaches_optimum(layout, unit):
    problem = make_well_conditioned_problem(
        row_count=5000, alpha=1 / 5000, penalty_factor=np.array([0.0, 1, 1, 1, 1, 1, 1])
    )
    X = problem.X.copy()
    X[:, 0] = unit * (1.7e9 + 3e4 * problem.X[:, 0])
    model = fastsgd.LogisticRegression().fit(layout(X), problem.y)
    assert_allclose(
        model.decision_function(layout(X)),
        problem.X @ (optimal_result := assert_optimal(problem)).coef + optimal_result.intercept,
        atol=1e-6,
    )


@pytest.mark.parametrize("learning_rate", ["auto", "invscaling"])
def test_shifted_target_gives_same_model_on_dense_and_sparse(learning_rate):
    problem = make_well_conditioned_problem("squared_error", row_count=1000, density=0.2)
    dense, sparse = (
        fastsgd.SGDRegressor(learning_rate=learning_rate, random_state=0).fit(layout(problem.X), problem.y + 100)
        for layout in LAYOUTS
    )
    assert dense.intercept_[0] == pytest.approx(100.3, abs=0.2)
    assert_allclose(np.r_[sparse.coef_, sparse.intercept_], np.r_[dense.coef_, dense.intercept_], rtol=1e-8)


@pytest.mark.parametrize("loss", ["hinge", "log_loss", "modified_huber"])
def test_integer_weights_equal_repeated_rows(loss):
    problem, counts = make_well_conditioned_problem(), np.arange(300) % 4
    weighted = fastsgd.SGDClassifier(loss).fit(problem.X, problem.y, sample_weight=counts)
    repeated = fastsgd.SGDClassifier(loss).fit(problem.X.repeat(counts, axis=0), problem.y.repeat(counts))
    assert_allclose(weighted.coef_, repeated.coef_, rtol=1e-7)


@pytest.mark.parametrize("row_count", ROW_COUNTS)
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("loss", ["log_loss", "squared_error", "hinge", "quantile"])
@pytest.mark.parametrize(("shift", "scale"), [(0, 1e-100), (0, 1e100), (1e9, 1), (1e9, 1e120), (-1e6, 1e-30)])
def test_objective_is_invariant_to_column_shift_and_scale(shift, scale, loss, layout, row_count):
    problem = make_well_conditioned_problem(loss, row_count, alpha=0)
    problem.X = (problem.X + shift) - shift
    result = fastsgd.fit(**replace(problem, X=layout((problem.X + shift) * scale)).get_arguments())
    assert result.converged
    assert result.objective == pytest.approx(fastsgd.fit(**problem.get_arguments()).objective, rel=2e-6)


@pytest.mark.parametrize("row_count", ROW_COUNTS)
@pytest.mark.parametrize("loss", ["squared_error", "quantile", "gamma", "poisson"])
@pytest.mark.parametrize("scale", [1e-100, 1e100])
def test_predictions_are_invariant_to_target_units(scale, loss, row_count):
    problem = make_well_conditioned_problem(loss, row_count, alpha=0)
    result = fastsgd.fit(**replace(problem, y=problem.y * scale).get_arguments())
    assert result.converged
    assert_allclose(
        result.predict(problem.X) / scale,
        fastsgd.fit(**problem.get_arguments()).predict(problem.X),
        rtol=0.02,
        atol=0.02,
    )


def test_huge_target_with_small_epsilon_is_not_treated_as_constant():
    problem = make_well_conditioned_problem("quantile", 300, alpha=0)
    with warnings.catch_warnings(action="ignore", category=fastsgd.ConvergenceWarning):
        result = fastsgd.fit(problem.X, 1e40 * problem.y, loss="huber", epsilon=1.0, alpha=0)
    expected = 2e40 * fastsgd.fit(problem.X, problem.y, loss="quantile", quantile=0.5, alpha=0).objective
    assert not result.converged or result.objective == pytest.approx(expected, rel=2e-4)


@pytest.mark.parametrize("row_count", ROW_COUNTS)
@pytest.mark.parametrize("loss", ["squared_error", "huber", "quantile"])
def test_objective_is_invariant_to_target_shift(loss, row_count):
    problem = make_well_conditioned_problem(loss, row_count, alpha=0)
    result = fastsgd.fit(**replace(problem, y=problem.y + 1.7e9).get_arguments())
    assert result.converged
    assert result.objective == pytest.approx(fastsgd.fit(**problem.get_arguments()).objective, rel=2e-6)


@pytest.mark.parametrize("row_count", ROW_COUNTS)
def test_fit_float32_with_large_means_matches_float64(row_count):
    problem = make_well_conditioned_problem(row_count=row_count)
    problem.X = (problem.X + 3e5).astype(np.float32)
    exact = assert_optimal(replace(problem, X=problem.X.astype(float) - 3e5))
    model = fastsgd.SGDClassifier("log_loss", alpha=problem.alpha, tol=1e-10).fit(problem.X, problem.y)
    assert model.coef_.dtype == np.float32
    assert_allclose(model.decision_function(problem.X), exact.decision_function(problem.X - 3e5), atol=3e-3)


def append_degenerate_column(X, column_kind):
    noise = np.random.default_rng(1).normal(size=len(X))
    extra = {"constant": 7 + 0 * noise, "empty": 0 * noise, "duplicate": X[:, 0], "collinear": X[:, 0] + 1e-7 * noise}
    return np.column_stack([X, extra[column_kind]])


@pytest.mark.parametrize("row_count", ROW_COUNTS)
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("alpha", [0, 1e-4])
@pytest.mark.parametrize("loss", ["log_loss", "squared_error"])
@pytest.mark.parametrize("column_kind", ["constant", "empty", "duplicate", "collinear"])
def test_fit_degenerate_column_reaches_optimum(column_kind, loss, alpha, layout, row_count):
    problem = make_well_conditioned_problem(loss, row_count, alpha=alpha)
    result = assert_optimal(replace(problem, X=layout(append_degenerate_column(problem.X, column_kind))))
    if column_kind != "collinear":
        assert result.coef[-1] == pytest.approx(result.coef[0] if column_kind == "duplicate" else 0, abs=0.01)


@pytest.mark.parametrize("difference", [1e-6, 1e-7, 1e-8])
def test_nearly_collinear_least_squares_converges_for_every_seed(difference):
    problem = make_well_conditioned_problem("squared_error", 300, alpha=0)
    for seed, layout in itertools.product(range(40), LAYOUTS):
        noise = np.random.default_rng(seed).normal(size=300)
        result = fastsgd.fit(
            layout(np.column_stack([problem.X, problem.X[:, 0] + difference * noise])), problem.y, alpha=0
        )
        assert result.converged
        same_span = np.column_stack([problem.X, noise, np.ones(300)])
        assert result.objective == pytest.approx(np.linalg.lstsq(same_span, problem.y)[1][0] / 600, rel=1e-6)


@pytest.mark.parametrize("row_count", ROW_COUNTS)
@pytest.mark.parametrize("loss", ["log_loss", "squared_hinge", "squared_error", "huber", "poisson", "gamma"])
@pytest.mark.parametrize("value", [1e12, -1e12])
def test_fit_with_one_huge_feature_value_reaches_optimum(value, loss, row_count):
    problem = make_well_conditioned_problem(loss, row_count)
    problem.X[17, 2] = value
    assert_optimal(problem)


@pytest.mark.parametrize("row_count", ROW_COUNTS)
@pytest.mark.parametrize("loss", ["squared_error", "huber", "poisson", "gamma", "tweedie"])
def test_fit_with_one_huge_target_reaches_optimum(loss, row_count):
    problem = make_well_conditioned_problem(loss, row_count)
    problem.y[17] = 1e12
    assert_optimal(problem)


@pytest.mark.parametrize("row_count", ROW_COUNTS)
@pytest.mark.parametrize("loss", ["huber", "quantile", "epsilon_insensitive"])
def test_robust_loss_is_insensitive_to_outlier_magnitude(loss, row_count):
    """The outlier dominates F, so a small relative gap alone would allow any coefficients."""
    problem = make_well_conditioned_problem(loss, row_count, alpha=0)
    problem.y[17] = 100
    expected = fastsgd.fit(**problem.get_arguments())
    problem.y[17] = 1e12
    assert_allclose(get_point(fastsgd.fit(**problem.get_arguments())), get_point(expected), atol=0.01)


@pytest.mark.slow
@pytest.mark.parametrize("loss", ["log_loss", "squared_hinge", "poisson"])
def test_one_positive_in_a_million(loss):
    problem = make_well_conditioned_problem(loss, 10**6, 2, alpha=1e-6)
    problem.y = (np.arange(10**6) == 123_456) * 1
    assert_optimal(problem)


@pytest.mark.parametrize("row_count", ROW_COUNTS)
@pytest.mark.parametrize("loss", ["log_loss", "squared_error", "poisson"])
@pytest.mark.parametrize("distribution", ["log-uniform", "two-valued"])
def test_fit_with_weights_from_1e_minus_12_to_1e12_reaches_optimum(distribution, loss, row_count):
    problem = make_well_conditioned_problem(loss, row_count)
    log_uniform = 10 ** np.random.default_rng(0).uniform(-12, 12, row_count)
    problem.sample_weight = (
        log_uniform if distribution == "log-uniform" else np.where(np.arange(row_count) < 20, 1e12, 1e-12)
    )
    assert_optimal(problem)


@pytest.mark.parametrize("loss", ["log_loss", "poisson", "hinge"])
def test_finite_values_in_zero_weight_rows_are_ignored(loss):
    problem = make_well_conditioned_problem(loss, 30_000)
    expected = fastsgd.fit(problem.X[::3], problem.y[::3], loss=loss)
    problem.X[np.arange(30_000) % 3 > 0] = 1e30
    result = fastsgd.fit(problem.X, problem.y, loss=loss, sample_weight=np.arange(30_000) % 3 == 0)
    assert result.converged
    assert result.objective == pytest.approx(expected.objective, rel=2e-6)


@pytest.mark.parametrize("loss", ["poisson", "gamma", "tweedie"])
def test_log_link_converges_despite_intermediate_overflow(loss):
    problem = make_well_conditioned_problem(loss)
    optimal_result = assert_optimal(problem)
    shifted = fastsgd.fit(**replace(problem, offset=np.full(300, 800.0)).get_arguments())
    assert shifted.intercept == pytest.approx(optimal_result.intercept - 800)
    assert_allclose(
        fastsgd.fit(**problem.get_arguments(), init=(np.full(7, 500.0), 0)).coef, optimal_result.coef, rtol=1e-6
    )
    assert_optimal(replace(problem, offset=np.linspace(-40, 40, 300)))


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("loss", ["log_loss", "squared_hinge", "hinge", "squared_error", "poisson", "quantile"])
@pytest.mark.parametrize("X", [[[1.0], [3.0]], [[1.0, 0, 2], [1, 5, -2]], [[4.0], [4.0]]])
def test_fit_two_rows_reaches_optimum(X, loss, layout):
    assert_optimal(replace(make_well_conditioned_problem(loss), X=layout(X), y=np.array([0, 1])))


@pytest.mark.parametrize("row_count", ROW_COUNTS)
@pytest.mark.parametrize("loss", ["log_loss", "gamma"])
def test_fit_one_column_reaches_optimum(loss, row_count):
    assert_optimal(make_well_conditioned_problem(loss, row_count, 1))


@pytest.mark.parametrize("class_count", [2, 3])
@pytest.mark.parametrize("multiclass", ["auto", "ovr"])
def test_probabilities_are_accurate_at_offset_minus_1000(multiclass, class_count):
    problem = make_well_conditioned_problem(class_count=class_count)
    result = fastsgd.fit(problem.X, problem.y, loss="log_loss", multiclass=multiclass)
    linear_predictors = result.decision_function(problem.X).reshape(300, -1)
    expected = (
        np.exp(linear_predictors) / np.exp(linear_predictors).sum(axis=1, keepdims=True)
        if class_count > 2
        else [[1, 0]] * 300
    )
    assert_allclose(result.predict_proba(problem.X, offset=-1000), expected, rtol=1e-10)


@pytest.mark.parametrize("row_count", ROW_COUNTS)
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("loss", ["poisson", "tweedie"])
def test_category_with_only_zero_counts_has_no_minimum(loss, layout, row_count):
    problem, is_in_category = make_well_conditioned_problem(loss, row_count, alpha=0), np.arange(row_count) % 50 == 1
    expected = fastsgd.fit(problem.X[~is_in_category], problem.y[~is_in_category], loss=loss, alpha=0)
    X = np.column_stack([problem.X, is_in_category])
    with pytest.warns(fastsgd.ConvergenceWarning, match="no minimum"):
        result = fastsgd.fit(layout(X), problem.y * ~is_in_category, loss=loss, alpha=0)
    assert not result.converged
    assert result.n_epochs < 60
    assert_allclose(result.predict(X), expected.predict(problem.X) * ~is_in_category, rtol=0.02, atol=1e-3)


def solve_least_squares_exactly(X, y):
    """Solve the normal equations in rational numbers. The intercept comes last."""
    A = np.vectorize(Fraction)(np.column_stack([X, np.ones(len(y)), y]))
    system = A[:, :-1].T @ A
    for j in range(len(system)):
        system[j] /= system[j, j]
        others = np.arange(len(system)) != j
        system[others] -= np.outer(system[others, j], system[j])
    return system[:, -1].astype(float)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("interval", "degree", "noise"), [((0, 20), 5, 0), ((0, 20), 5, 2e7), ((-9, -3), 10, 0.003)])
def test_ill_conditioned_polynomial_matches_exact_solution(interval, degree, noise, layout):
    """In the manner of the Wampler and Filip problems of NIST's reference data sets."""
    X = np.linspace(*interval, 21 if degree == 5 else 82)[:, None] ** np.arange(1, degree + 1)
    errors = np.random.default_rng(0).normal(size=len(X))
    basis = np.linalg.qr(np.column_stack([X, np.ones(len(X))]))[0]
    y = (1 + X.sum(axis=1) if degree == 5 else np.tanh(X[:, 0] + 5)) + noise * (errors - basis @ (basis.T @ errors))
    result = fastsgd.fit(layout(X), y, loss="squared_error", alpha=0)
    assert result.converged
    assert_allclose(np.append(result.coef, result.intercept), solve_least_squares_exactly(X, y), rtol=1e-6)


@pytest.mark.parametrize("stopping", [{}, {"tol": None}, "validation"], ids=str)
@pytest.mark.parametrize("loss", ["huber", "quantile"])
def test_huge_targets_explained_by_a_column_are_fitted(loss, stopping):
    problem = make_well_conditioned_problem(loss, 600)
    X = np.column_stack([problem.X, np.arange(600) < 20])
    y = problem.y + 1e5 * X[:, -1]
    result = fastsgd.fit(X, y, loss=loss, **({"validation": (X, y)} if stopping == "validation" else stopping))
    assert result.coef[-1] == pytest.approx(1e5, abs=2)


@pytest.mark.parametrize("l1_ratio", [0, 1])
@pytest.mark.parametrize("outlier", [300, 2e3, 1e9])
def test_outlier_absent_from_early_batches_does_not_overflow_log_link(outlier, l1_ratio):
    rng = np.random.default_rng(1)
    X = np.column_stack([rng.normal(size=200_000), np.eye(5)[rng.integers(0, 5, 200_000)]])
    y = rng.poisson(np.exp(0.5 * X[:, 0]))
    X[rng.integers(0, 200_000, 3), 0] = outlier
    result = fastsgd.fit(X, y, loss="poisson", l1_ratio=l1_ratio)
    from_null = fastsgd.fit(X, y, loss="poisson", l1_ratio=l1_ratio, init=(np.zeros(6), np.log(y.mean())))
    assert result.converged
    assert result.objective == pytest.approx(from_null.objective, rel=2e-6)

"""`fit` against scikit-learn, closed forms, and the identities that the objective implies."""

from dataclasses import replace

import fastsgd
import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model
from sklearn.datasets import load_breast_cancer, load_diabetes, load_digits, load_wine
from sklearn.svm import SVC

from tests.support.optimality import compute_gap_ratio
from tests.support.problems import make_well_conditioned_problem
from tests.support.reference import CLASSIFICATION_LOSSES, SMOOTH_LOSSES, Problem, get_point


def fit_problem(problem, **options):
    return fastsgd.fit(**problem.get_arguments(), **options)


@pytest.mark.filterwarnings("ignore:'C' was deprecated")  # in scikit-learn 1.10, whose replacement 1.9 lacks
@pytest.mark.parametrize("load", [load_breast_cancer, load_wine])
def test_logistic_regression_on_unscaled_columns_matches_scikit_learn(load):
    X, y = load(return_X_y=True)
    expected = linear_model.LogisticRegression(C=1 / (1e-3 * len(y)), solver="newton-cholesky", tol=1e-12).fit(X, y)
    actual = fastsgd.fit(X, y, loss="log_loss", alpha=1e-3)
    assert actual.converged
    assert_allclose(actual.coef, expected.coef_.squeeze(), rtol=1e-6, atol=1e-8)
    assert_allclose(actual.predict_proba(X), expected.predict_proba(X), atol=1e-7)


def test_least_squares_matches_the_closed_form():
    X, y = load_diabetes(return_X_y=True, scaled=False)
    exact = np.linalg.lstsq(np.column_stack([X, np.ones(len(y))]), y, rcond=None)[0]
    assert_allclose(get_point(fastsgd.fit(X, y, alpha=0))[:, 0], exact, rtol=1e-8)


@pytest.mark.parametrize(("loss", "power"), [("poisson", 1), ("tweedie", 1.3), ("gamma", 2)])
def test_log_links_match_scikit_learn(loss, power):
    problem = make_well_conditioned_problem(loss, power=power)
    expected = linear_model.TweedieRegressor(power=power, alpha=problem.alpha, solver="newton-cholesky", tol=1e-12)
    assert_allclose(
        fit_problem(problem).predict(problem.X), expected.fit(problem.X, problem.y).predict(problem.X), rtol=1e-7
    )


@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
@pytest.mark.parametrize(
    ("loss", "class_count"), [(loss, 2) for loss in SMOOTH_LOSSES] + [(loss, 4) for loss in CLASSIFICATION_LOSSES[:3]]
)
def test_growing_batches_reach_the_optimum(loss, class_count, layout):
    problem = make_well_conditioned_problem(
        loss, row_count=20_000, column_count=40, class_count=class_count, density=0.4, has_extras=True, alpha=1e-5
    )
    result = fit_problem(replace(problem, X=layout(problem.X)))
    assert result.converged
    assert result.history["batch_size"][0] < 20_000
    assert compute_gap_ratio(problem, result, 1e-6) <= 1
    assert_allclose(result.objective, problem.compute_objective(get_point(result)), rtol=1e-12)


@pytest.mark.parametrize("loss", ["log_loss", "poisson"])
def test_growing_batches_reach_the_optimum_with_expensive_hessian(loss):
    problem = make_well_conditioned_problem(loss, row_count=30_000, column_count=400, alpha=1e-5)
    result = fit_problem(problem, tol=1e-10)
    assert result.converged
    assert len(set(result.history["batch_size"])) > 2
    assert abs(problem.compute_gradient(get_point(result))).max() < 1e-5


@pytest.mark.parametrize("alpha", [1e-2, 1e-6])  # a block-diagonal Hessian, and a full one
def test_softmax_with_hundreds_of_coefficients_is_within_tolerance(alpha):
    X, y = load_digits(return_X_y=True)
    problem = Problem(X / 16, y, "log_loss", alpha)
    result = fit_problem(problem, tol=1e-8)
    assert result.converged
    assert compute_gap_ratio(problem, result, 1e-8) <= 1


@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
@pytest.mark.parametrize(
    ("loss", "class_count"), [("log_loss", 2), ("log_loss", 3), ("squared_error", 2), ("poisson", 2)]
)
def test_wide_problems_are_stationary(loss, class_count, layout):
    problem = make_well_conditioned_problem(
        loss, row_count=200, column_count=6000, class_count=class_count, density=0.01, alpha=1e-3
    )
    result = fit_problem(replace(problem, X=layout(problem.X)), tol=1e-13)
    assert result.converged
    assert abs(problem.compute_gradient(get_point(result))).max() < 1e-6


@pytest.mark.parametrize("loss", SMOOTH_LOSSES)
def test_integer_weights_equal_repeated_rows(loss):
    problem = make_well_conditioned_problem(loss)
    counts = np.random.default_rng(0).integers(0, 4, len(problem.y))
    repeated = replace(problem, X=problem.X.repeat(counts, axis=0), y=problem.y.repeat(counts))
    assert_allclose(
        get_point(fit_problem(replace(problem, sample_weight=counts))), get_point(fit_problem(repeated)), rtol=1e-7
    )


@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
def test_unpenalized_fit_is_invariant_to_column_units(layout):
    problem = make_well_conditioned_problem(alpha=0)
    scales, shifts = 10.0 ** np.arange(-6, 8, 2), np.array([0, 0, 0, 1.7e9, 0, 1e9, 0])
    transformed = fit_problem(replace(problem, X=layout(problem.X * scales + shifts)))
    assert transformed.converged
    assert_allclose(transformed.coef * scales, fit_problem(problem).coef, rtol=1e-5)


def test_softmax_intercepts_sum_to_zero():
    assert abs(fit_problem(make_well_conditioned_problem(class_count=5)).intercept.sum()) < 1e-12


def test_one_vs_rest_is_one_fit_for_each_class():
    problem = make_well_conditioned_problem(class_count=3, multiclass="ovr")
    assert_allclose(
        get_point(fit_problem(problem)),
        np.hstack([get_point(fit_problem(part)) for part in problem.split_one_vs_rest()]),
        rtol=1e-7,
    )


@pytest.mark.parametrize("row_count", [100, 50_000])
def test_separable_classes_have_no_minimum_and_are_classified_correctly(row_count):
    X = np.random.default_rng(0).normal(size=(row_count, 5))
    with pytest.warns(fastsgd.ConvergenceWarning, match="no minimum"):
        result = fastsgd.fit(X, X[:, 0] > 0, alpha=0)
    assert not result.converged
    assert_array_equal(result.predict(X), X[:, 0] > 0)
    assert result.objective > 1e-9  # it stops once the point separates the classes, long before round-off


@pytest.mark.parametrize("thread_count", [1, 2, 3])
@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
def test_fit_is_deterministic_for_seed_and_thread_count(layout, thread_count):
    problem = make_well_conditioned_problem(row_count=40_000, column_count=60, density=0.5)
    problem.X = layout(problem.X)
    first, second, other = (
        get_point(fit_problem(problem, n_jobs=thread_count, random_state=seed)) for seed in (5, 5, 6)
    )
    assert_array_equal(first, second)
    assert (first != other).any()


@pytest.mark.parametrize(
    ("y", "loss"),
    [
        (["a", "b", "c"] * 4, "log_loss"),
        ([True, False] * 6, "log_loss"),
        ([2.5, 7.0] * 6, "log_loss"),
        (np.arange(12) / 7, "squared_error"),
    ],
)
def test_default_loss_is_inferred_from_target(y, loss):
    assert fastsgd.fit(make_well_conditioned_problem(row_count=12).X, y).loss == loss


@pytest.mark.parametrize("class_count", [2, 3])
def test_empty_columns_have_zero_coefficients_and_no_effect(class_count):
    problem = make_well_conditioned_problem(class_count=class_count, density=0.5, has_extras=True)
    X, column_indices, factors = sp.csr_array(problem.X), np.arange(7) * 100_000 + 5, np.ones(10**6)
    factors[column_indices] = problem.penalty_factor
    hashed = replace(
        problem, X=sp.csr_array((X.data, column_indices[X.indices], X.indptr), (300, 10**6)), penalty_factor=factors
    )
    result = fit_problem(hashed)
    assert_allclose(result.coef[..., column_indices], fit_problem(problem).coef, rtol=1e-7)
    assert np.count_nonzero(result.coef) == np.count_nonzero(result.coef[..., column_indices])
    assert fit_problem(hashed, init=result).n_epochs <= 2
    hashed.X.data[0] = np.nan
    with pytest.raises(ValueError, match=f"NaN at row .*, column {hashed.X.indices[0]}"):
        fit_problem(hashed)


@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
@pytest.mark.parametrize(("row_count", "column_count", "density"), [(5000, 60, 1), (300, 2000, 0.05)])
def test_elastic_net_support_matches_scikit_learn(row_count, column_count, density, layout):
    problem = make_well_conditioned_problem(
        "squared_error", row_count=row_count, column_count=column_count, density=density, alpha=0.02, l1_ratio=0.9
    )
    expected = linear_model.ElasticNet(alpha=problem.alpha, l1_ratio=0.9, tol=1e-12).fit(problem.X, problem.y).coef_
    actual = fit_problem(replace(problem, X=layout(problem.X)), tol=1e-12).coef
    assert 0 < np.count_nonzero(actual) < column_count
    assert_array_equal(actual == 0, expected == 0)
    assert_allclose(actual, expected, atol=1e-6)


@pytest.mark.parametrize("quantile", [0.5, 0.9])
def test_quantile_regression_matches_linear_program(quantile):
    problem = make_well_conditioned_problem("quantile", alpha=0, quantile=quantile)
    assert_allclose(
        fit_problem(problem).coef,
        linear_model.QuantileRegressor(quantile=quantile, alpha=0).fit(problem.X, problem.y).coef_,
        atol=1e-8,
    )


def test_hinge_intercept_is_unpenalized_as_in_libsvm():
    problem = make_well_conditioned_problem("hinge")
    problem.X += 30
    expected = SVC(kernel="linear", C=1 / (problem.alpha * 300), tol=1e-9).fit(problem.X - 30, problem.y)
    assert_allclose(
        fit_problem(problem).decision_function(problem.X), expected.decision_function(problem.X - 30), atol=1e-5
    )

"""L1 penalties on working sets too large for a dense Hessian, against a duality gap computed in NumPy."""

from functools import partial

import fastsgd
import numpy as np
import pytest
import scipy.sparse as sp
from scipy.special import entr
from sklearn.linear_model import LogisticRegression

from tests.support.problems import draw_targets
from tests.support.reference import Problem, compute_loss_derivatives


def make_document_matrix(rng, row_count=3000, vocabulary_size=4000, length=30):
    """Return Zipf-distributed columns. 300 have a copy that lacks 10% of the entries, and 20 have an exact copy."""
    probabilities = 1 / np.arange(10, vocabulary_size + 10)
    word_indices = rng.choice(vocabulary_size, row_count * length, p=probabilities / probabilities.sum())
    X = sp.csr_array(
        (rng.exponential(size=row_count * length), (np.repeat(np.arange(row_count), length), word_indices)),
        (row_count, vocabulary_size),
    )
    near_duplicates = X[:, :300]
    near_duplicates.data *= rng.random(near_duplicates.nnz) < 0.9
    near_duplicates.eliminate_zeros()
    return sp.hstack([X, near_duplicates, X[:, 300:320]], format="csr")


def make_lasso_problem(loss, seed, row_count=3000, **options):
    rng = np.random.default_rng(seed)
    X = make_document_matrix(rng, row_count, length=30 if row_count < 10_000 else 6)
    y = draw_targets(rng, loss, X @ rng.normal(size=(X.shape[1], 1)) / 4)
    return Problem(X, y, loss, **{"alpha": 3e-4, "l1_ratio": 1.0, **options})


def compute_derivatives_and_objective(problem, result):
    values, first_derivatives, _ = compute_loss_derivatives(
        problem, problem.targets[:, 0], problem.X @ result.coef + result.intercept
    )
    w = result.coef
    return first_derivatives, problem.normalized_weights @ values + problem.alpha * (
        problem.l1_ratio * abs(w).sum() + (1 - problem.l1_ratio) * w @ w / 2
    )


@pytest.fixture(scope="module", params=[(0, 3000, 3e-4), (1, 3000, 1e-4), (2, 130_000, 1e-5)], ids=str)
def problem_and_dual_objective(request):
    """Return a logistic lasso, and a lower bound on its minimum from a feasible dual point."""
    seed, row_count, alpha = request.param
    problem = make_lasso_problem("log_loss", seed, row_count, alpha=alpha)
    optimal_result = fastsgd.fit(**problem.get_arguments(), tol=1e-10)
    first_derivatives, _ = compute_derivatives_and_objective(problem, optimal_result)
    dual_scaling = min(1, problem.alpha / abs(problem.X.T @ first_derivatives / row_count).max())
    probabilities = abs(first_derivatives) * dual_scaling
    dual_objective = (entr(probabilities) + entr(1 - probabilities)).mean()
    assert abs(first_derivatives.mean()) < 1e-10
    return problem, dual_objective


@pytest.mark.parametrize("tol", [1e-2, 1e-4, 1e-8])
def test_reported_gap_is_upper_bound(problem_and_dual_objective, tol):
    problem, dual_objective = problem_and_dual_objective
    result = fastsgd.fit(**problem.get_arguments(), tol=tol)
    assert result.converged
    assert np.count_nonzero(result.coef) > 700
    _, objective = compute_derivatives_and_objective(problem, result)
    assert objective - dual_objective <= min(tol * dual_objective, result.gap + 1e-9 * dual_objective)


@pytest.mark.parametrize("l1_ratio", [1.0, 0.5])
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("loss", ["squared_hinge", "squared_error", "huber", "poisson", "gamma"])
def test_solution_is_stationary(loss, fit_intercept, l1_ratio):
    weights = np.random.default_rng(0).integers(0, 3, 3000).astype(float)
    alpha = 1e-4 if loss == "huber" else 1e-3
    problem = make_lasso_problem(
        loss, 3, alpha=alpha, l1_ratio=l1_ratio, fit_intercept=fit_intercept, sample_weight=weights
    )
    result = fastsgd.fit(**problem.get_arguments(), tol=1e-10)
    w = result.coef
    first_derivatives, _ = compute_derivatives_and_objective(problem, result)
    gradient = problem.X.T @ (problem.normalized_weights * first_derivatives) + problem.alpha * (1 - l1_ratio) * w
    l1 = problem.alpha * l1_ratio
    assert result.converged
    assert np.where(w == 0, abs(gradient) - l1, abs(gradient + l1 * np.sign(w))).max() < 1e-2 * l1


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_objective_matches_scikit_learn():
    problem = make_lasso_problem("log_loss", 4, fit_intercept=False)
    problem.X.indices, problem.X.indptr = problem.X.indices.astype(np.int32), problem.X.indptr.astype(np.int32)
    peer = LogisticRegression(alpha=3000 * problem.alpha, l1_ratio=1, solver="newton-cd", tol=1e-8, fit_intercept=False)
    expected = problem.compute_objective(np.append(peer.fit(problem.X, problem.y).coef_, 0)[:, None])
    assert fastsgd.fit(**problem.get_arguments(), tol=1e-7).objective == pytest.approx(expected, rel=2e-7)


@pytest.mark.parametrize("seed", [2, 3, 4])
@pytest.mark.parametrize("loss", ["poisson", "gamma"])
def test_overshoot_is_not_treated_as_rounding_error(loss, seed):
    rng = np.random.default_rng(seed)
    X = sp.csr_array((rng.normal(size=48_000), (np.repeat(np.arange(6000), 8), rng.integers(0, 2900, 48_000))))
    fit = partial(fastsgd.fit, X, np.exp(3 * rng.normal(size=6000)), loss=loss, l1_ratio=1, alpha=1e-4)
    assert fit(tol=None, max_epochs=60).objective == pytest.approx(fit().objective, rel=1e-4)


def test_large_values_in_zero_weight_rows_are_ignored():
    weights = 1.0 * (np.arange(3000) % 60 > 0)
    problem = make_lasso_problem("log_loss", 5, sample_weight=weights)
    expected = fastsgd.fit(**problem.get_arguments())
    problem.X = sp.diags_array(np.where(weights > 0, 1, 1e50)) @ problem.X
    assert fastsgd.fit(**problem.get_arguments()).objective == pytest.approx(expected.objective, rel=2e-6)

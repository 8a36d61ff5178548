"""Dual ascent on wide sparse data, against Newton's method, SciPy and LIBLINEAR."""

import fastsgd
import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal
from scipy.optimize import minimize
from sklearn.svm import LinearSVC

from tests.support.problems import draw_targets
from tests.support.reference import Problem, compute_loss_derivatives


@pytest.mark.parametrize("thread_count", [1, 2, 3])
@pytest.mark.parametrize(
    ("loss", "class_count"), [("hinge", 2), ("hinge", 3), ("log_loss", 2), ("log_loss", 3), ("poisson", 2)]
)
def test_threaded_dual_ascent_is_deterministic_with_valid_gap(loss, class_count, thread_count):
    rng = np.random.default_rng(0)
    X = sp.random_array((6000, 8000), density=0.005, rng=rng, format="csr") / 4
    y = draw_targets(rng, loss, X @ rng.normal(size=(8000, class_count if class_count > 2 else 1)) + 1)
    options = {"loss": loss, "alpha": 1e-3, "sample_weight": rng.uniform(0, 2, 6000), "n_jobs": thread_count}
    first, second = (fastsgd.fit(X, y, tol=1e-3, **options) for _ in range(2))
    assert first.solver == "dual_ascent"
    assert_array_equal(first.coef, second.coef)
    exact = fastsgd.fit(X, y, tol=1e-5, init=first, **options)  # dual ascent cannot start from a point
    assert "dual_ascent" not in exact.solver
    assert first.objective - exact.objective <= first.gap <= 1e-3 * exact.objective


@pytest.mark.parametrize("layout", [sp.csr_array, np.asarray])
@pytest.mark.parametrize(("loss", "class_count"), [("hinge", 2), ("log_loss", 3)])
def test_dual_ascent_with_column_penalties_matches_rescaled_columns(loss, class_count, layout):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(900, 1200)) * (rng.random((900, 1200)) < (0.05 if layout is sp.csr_array else 1))
    X /= np.linalg.norm(X, axis=1).mean()
    y = draw_targets(rng, loss, X @ rng.normal(size=(1200, class_count if class_count > 2 else 1)))
    scales = 10 ** rng.uniform(-3, 3, 1200)
    expected = fastsgd.fit(
        layout(X), y, loss=loss, alpha=0.01, tol=1e-8, init=(np.zeros((class_count if class_count > 2 else 1, 1200)), 0)
    )
    result = fastsgd.fit(layout(X * scales), y, loss=loss, alpha=0.01, penalty_factor=scales**2, tol=1e-4)
    assert result.solver == "dual_ascent"
    assert -1e-8 <= result.objective - expected.objective <= result.gap <= 1e-4 * expected.objective


def assert_gap_is_valid(problem, result, tol, offset=0):
    def evaluate(w):
        values, first_derivatives, _ = compute_loss_derivatives(problem, problem.targets[:, 0], problem.X @ w + offset)
        gradient = problem.X.T @ first_derivatives / len(values) + problem.alpha * w
        return values.mean() + problem.alpha * w @ w / 2, gradient

    reference = minimize(evaluate, result.coef, jac=True, method="L-BFGS-B", options={"ftol": 1e-12, "gtol": 0})
    assert evaluate(result.coef)[0] - reference.fun <= result.gap <= tol * reference.fun


def make_near_duplicate_problem(loss):
    """Return word counts sorted by target, in which five long rows each have a near-duplicate."""
    rng = np.random.default_rng(0)
    short, long, added = (
        sp.random_array((row_count, 9000), density=density, rng=rng, format="csr").ceil()
        for row_count, density in [(5000, 0.004), (5, 0.1), (5, 0.001)]
    )
    X = sp.vstack([short, long, long + added], format="csr")
    y = draw_targets(rng, loss, rng.normal(size=(5010, 1)))
    order = np.argsort(y)
    return Problem(X[order], y[order], loss, alpha=2e-3, fit_intercept=False)


@pytest.mark.parametrize(
    "loss", ["log_loss", "squared_hinge", "modified_huber", "squared_error", "huber", "squared_epsilon_insensitive"]
)
def test_dual_ascent_converges_quickly_with_near_duplicate_rows(loss):
    problem = make_near_duplicate_problem(loss)
    result = fastsgd.fit(**problem.get_arguments(), tol=1e-4)
    assert result.solver == "dual_ascent"
    assert result.history["evaluations"][-1] < 40
    assert_gap_is_valid(problem, result, 1e-4)


def test_hinge_with_near_duplicate_rows_matches_liblinear():
    problem = make_near_duplicate_problem("hinge")
    result = fastsgd.fit(**problem.get_arguments(), tol=1e-7)
    assert result.solver == "dual_ascent"
    peer = LinearSVC(
        C=1 / (problem.alpha * 5010), loss="hinge", fit_intercept=False, tol=1e-7, max_iter=10**5, random_state=0
    )
    w = peer.fit(problem.X, problem.y).coef_[0]
    losses = compute_loss_derivatives(problem, problem.targets[:, 0], problem.X @ w)[0]
    expected = losses.mean() + problem.alpha * w @ w / 2
    assert result.objective - result.gap <= expected <= result.objective * (1 + 1e-6)


@pytest.mark.parametrize(("loss", "large_offset"), [("poisson", 200), ("gamma", -200)])
def test_dual_ascent_converges_with_large_log_link_offset(loss, large_offset):
    """An inexact coordinate step would add 1e50 to w, whose rounding error could then give a false certificate."""
    rng = np.random.default_rng(0)
    X = sp.random_array((1000, 1500), density=0.01, rng=rng, format="csr").ceil() / 4
    offset = large_offset * (np.arange(1000) == 0)
    problem = Problem(X, rng.poisson(3, 1000) + 0.5, loss, alpha=1e-4, fit_intercept=False, offset=offset)
    result = fastsgd.fit(**problem.get_arguments(), max_epochs=100)
    assert result.solver == "dual_ascent"
    assert_gap_is_valid(problem, result, 1e-6, offset)


def test_softmax_dual_ascent_converges_on_ill_conditioned_rows():
    rng = np.random.default_rng(0)
    X = sp.random_array((1500, 9000), density=0.004, rng=rng, format="csr")
    X = sp.hstack([X, sp.random_array((1500, 30), density=0.3, rng=rng)], format="csr")
    result = fastsgd.fit(X, rng.integers(0, 20, 1500), loss="log_loss", alpha=1e-5, n_jobs=1)
    assert result.converged
    assert result.solver == "dual_ascent"

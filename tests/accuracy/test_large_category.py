"""Sparse X with one large categorical feature, where a Schur complement replaces the whole Hessian."""

import fastsgd
import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.preprocessing import OneHotEncoder

from tests.support.optimality import compute_gap_ratio
from tests.support.problems import make_well_conditioned_problem

ROW_COUNT = 4000
LEVELS = np.random.default_rng(0).integers(400, size=ROW_COUNT)


def make_category_problem(loss, **options):
    """Return unscaled columns beside categories that are nested and have rare levels, so X is rank-deficient."""
    problem = make_well_conditioned_problem(loss, row_count=ROW_COUNT, column_count=3, **options)
    codes = np.column_stack([LEVELS, LEVELS % 7, np.random.default_rng(1).geometric(0.6, ROW_COUNT)])
    problem.X = sp.hstack([problem.X * [1, 100, 1000], OneHotEncoder().fit_transform(codes)], format="csr")
    return problem


def assert_certified_without_conjugate_gradients(problem):
    result = fastsgd.fit(**problem.get_arguments(), tol=1e-7)
    assert result.solver == "big_batch_newton"
    assert result.converged
    assert compute_gap_ratio(problem, result, 1e-7) <= 1


@pytest.mark.parametrize("has_unpenalized_column", [False, True])
@pytest.mark.parametrize(("loss", "class_count"), [("poisson", 2), ("log_loss", 3), ("huber", 2)])
def test_penalized_levels_reach_optimum(loss, class_count, has_unpenalized_column):
    problem = make_category_problem(loss, class_count=class_count, alpha=1e-5)
    problem.penalty_factor = 1.0 * (np.arange(problem.X.shape[1]) >= has_unpenalized_column)
    assert_certified_without_conjugate_gradients(problem)


@pytest.mark.parametrize("fit_intercept", [False, True])
@pytest.mark.parametrize("loss", ["squared_error", "gamma"])
def test_unpenalized_levels_reach_optimum(loss, fit_intercept):
    problem = make_category_problem(loss, alpha=0.0, fit_intercept=fit_intercept)
    problem.X = sp.hstack([problem.X, np.zeros((ROW_COUNT, 1))], format="csr")
    assert_certified_without_conjugate_gradients(problem)


@pytest.mark.filterwarnings("ignore::fastsgd.ConvergenceWarning")
@pytest.mark.parametrize("magnitude", [1e-3, 1e-5, 1e-7, 1e-9])
def test_gap_covers_signal_in_column_that_levels_nearly_span(magnitude):
    """The last column is a function of the level, plus `magnitude` times the signal."""
    rng = np.random.default_rng(2)
    indicators, signal = OneHotEncoder().fit_transform(LEVELS[:, None]), rng.normal(size=ROW_COUNT)
    y = signal + rng.normal(size=ROW_COUNT)
    result = fastsgd.fit(sp.hstack([indicators, (np.cos(LEVELS) + magnitude * signal)[:, None]]), y, alpha=0)
    within_signal, within_y = (v - (np.bincount(LEVELS, v) / np.bincount(LEVELS))[LEVELS] for v in (signal, y))
    residual = within_y - within_signal * (within_signal @ within_y) / (within_signal @ within_signal)
    assert result.objective - 0.5 * np.mean(residual**2) <= result.gap + 1e-6
    assert result.converged or magnitude < 1e-7

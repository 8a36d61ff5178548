"""Whether a problem has a minimum, and how far a result is from it, by the reference solvers."""

from dataclasses import replace

import numpy as np
import scipy.linalg
import scipy.optimize

from tests.support.reference import NONSMOOTH_LOSSES, get_point
from tests.support.reference_solvers import find_minimizers, minimize_conic, minimize_newton


def compute_null_objective(problem):
    """F0: the minimum over the intercept alone."""
    null_problem = replace(problem, X=np.zeros((len(problem.y), 0)), penalty_factor=None, outliers=())
    return null_problem.compute_objective(
        minimize_conic(null_problem) if problem.loss in NONSMOOTH_LOSSES else minimize_newton(null_problem)
    )


def has_minimum(problem):
    """Test by linear programming that the unpenalized coefficients have no direction of recession."""
    if problem.outliers:  # more rows cannot remove a minimum, and outlier rows exceed the LP solver's tolerances
        weights = problem.normalized_weights.copy()
        weights[[row for row, _ in problem.outliers]] = 0
        return has_minimum(replace(problem, sample_weight=weights, outliers=()))
    is_unpenalized = (problem.penalty_strengths == 0)[:-1]
    if not is_unpenalized.any() or problem.loss not in ("log_loss", "poisson", "tweedie"):
        return True
    has_weight = problem.normalized_weights > 0
    A, y = problem.design_matrix[has_weight][:, np.append(is_unpenalized, True)], problem.y[has_weight]
    if problem.fit_intercept:
        A[:, :-1] -= np.median(A[:, :-1], axis=0)
    A /= np.maximum(abs(A).max(axis=0), 1e-300)
    equalities = A[:0]
    if problem.is_softmax:
        identity = np.eye(problem.output_count)
        inequalities = np.vstack(
            [
                ((identity[y] - identity[k])[:, :, None] * A[:, None, :]).reshape(len(y), -1)
                for k in range(problem.output_count)
            ]
        )
        equalities = inequalities[:0]
    elif problem.loss == "log_loss":
        inequalities = A * (2 * y - 1)[:, None]
    else:
        inequalities, equalities = -A[y == 0], A[y > 0]
    if len(inequalities) == 0:
        return True
    solution = scipy.optimize.linprog(
        -inequalities.sum(axis=0),
        A_ub=-inequalities,
        b_ub=np.zeros(len(inequalities)),
        A_eq=equalities,
        b_eq=np.zeros(len(equalities)),
        bounds=(-1, 1),
    )
    return -solution.fun < 1e-6


def compute_allowed_gap(problem, min_objective, tol):
    """Return tol * max(F*, tol * F0). Since F0 <= F(0), it solves for F0 only if tol * F(0) exceeds F*."""
    scale = max(min_objective, 1e-300)
    if tol * problem.compute_objective(problem.make_zero_point()) <= scale:
        return tol * scale
    return tol * max(scale, tol * compute_null_objective(problem))


def compute_gap_bounds(problem, result, tol):
    """Return, for each independent problem, a lower bound on F - F*, and tol * max(F*, tol * F0)."""
    subproblems, gaps, allowed_gaps = problem.split_one_vs_rest(), [], []
    for subproblem, point in zip(subproblems, np.hsplit(get_point(result), len(subproblems)), strict=True):
        objective = subproblem.compute_objective(point)
        min_objective = np.nanmin(
            [objective, *(subproblem.compute_objective(candidate) for candidate in find_minimizers(subproblem, point))]
        )
        gaps.append(objective - min_objective)
        allowed_gaps.append(compute_allowed_gap(subproblem, min_objective, tol))
    return np.array(gaps), np.array(allowed_gaps)


def compute_gap_ratio(problem, result, tol):
    """Return the largest (F - F*) / (tol * max(F*, tol * F0)) over the independent problems. Converged means <= 1."""
    gaps, allowed_gaps = compute_gap_bounds(problem, result, tol)
    return (gaps / allowed_gaps).max()

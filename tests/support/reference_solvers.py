"""Minimizers of the reference objective in NumPy and CVXPY, sharing no code with fastsgd."""

import itertools
import warnings
from dataclasses import replace

import cvxpy as cp
import numpy as np
import scipy.linalg
import scipy.optimize
import scipy.sparse as sp

from tests.support.reference import CLASSIFICATION_LOSSES, NONSMOOTH_LOSSES, to_dense


def minimize_newton(problem, start=None):
    """Damped Newton steps in whitened coordinates, for one independent problem."""
    A, weights, K = problem.design_matrix, problem.normalized_weights, problem.output_count
    to_original = np.eye(A.shape[1])
    if problem.fit_intercept:
        to_original[-1, :-1] = -(weights @ A[:, :-1])
    stacked = np.vstack([np.sqrt(weights)[:, None] * (A @ to_original), np.diag(np.sqrt(problem.penalty_strengths))])
    norms = np.linalg.norm(stacked, axis=0)
    norms[norms <= 1e-13 * np.sqrt(weights @ A**2)] = np.inf
    _, singular_values, singular_vectors = np.linalg.svd(stacked / norms, full_matrices=False)
    is_nonzero = singular_values > 1e-11
    to_original = to_original / norms @ singular_vectors[is_nonzero].T / singular_values[is_nonzero]
    B, ridge = A @ to_original, np.kron(np.eye(K), to_original.T * problem.penalty_strengths @ to_original)

    point, damping = problem.make_zero_point() if start is None else start, 1e-3
    linear_predictors = A @ point
    for _ in range(500 if is_nonzero.any() else 0):
        _, first_derivatives, second_derivatives = problem.compute_row_terms(linear_predictors)
        penalty_gradient = to_original.T @ (problem.penalty_strengths[:, None] * point)
        gradient = B.T @ (weights[:, None] * first_derivatives) + penalty_gradient
        hessian = ridge + scipy.linalg.block_diag(*(B.T * (weights * c) @ B for c in second_derivatives.T))
        if problem.is_softmax:
            weighted_rows = np.hstack([B * c[:, None] for c in second_derivatives.T])
            hessian -= weighted_rows.T * weights @ weighted_rows
        diagonal_shift = np.linalg.norm(gradient) * damping + 1e-13 * hessian.diagonal().max() + 1e-200
        step = -np.linalg.solve(hessian + diagonal_shift * np.eye(len(hessian)), gradient.T.ravel()).reshape(K, -1).T
        predictor_step, point_step = B @ step, to_original @ step

        def evaluate_line(
            t, linear_predictors=linear_predictors, predictor_step=predictor_step, point=point, point_step=point_step
        ):
            with np.errstate(over="ignore", invalid="ignore"):
                return (
                    weights @ problem.compute_row_terms(linear_predictors + t * predictor_step)[0]
                    + problem.penalty_strengths @ ((point + t * point_step) ** 2).sum(1) / 2
                )

        value, directional_derivative = evaluate_line(0), (gradient * step).sum()
        t = next((t for t in 0.5 ** np.arange(60) if evaluate_line(t) <= value + 0.1 * t * directional_derivative), 0)
        if (
            t == 0
            or value < 1e-30
            or evaluate_line(t) == value
            or (-directional_derivative < 1e-14 * value and damping < 1e-4)
        ):
            break
        point = point + t * point_step
        linear_predictors = linear_predictors + t * predictor_step
        damping = damping * (0.1 if t == 1 else 4)
    return point


def make_conic_losses(problem, z):
    y = problem.targets
    if problem.is_softmax:
        return cp.log_sum_exp(z, axis=1, keepdims=True) - cp.sum(cp.multiply(y > 0, z), axis=1, keepdims=True)
    hinge, excess = cp.pos(1 - cp.multiply(y, z)), cp.pos(cp.abs(z - y) - problem.epsilon)
    a, b = 2 - problem.power, 1 - problem.power
    return {
        "log_loss": lambda: cp.logistic(-cp.multiply(y, z)),
        "hinge": lambda: hinge,
        "squared_hinge": lambda: hinge**2,
        "modified_huber": lambda: cp.huber(hinge, 2),
        "squared_error": lambda: (z - y) ** 2 / 2,
        "huber": lambda: cp.huber(z - y, problem.epsilon) / 2,
        "epsilon_insensitive": lambda: excess,
        "squared_epsilon_insensitive": lambda: excess**2,
        "quantile": lambda: cp.maximum(problem.quantile * (y - z), (1 - problem.quantile) * (z - y)),
        "poisson": lambda: cp.exp(z) - cp.multiply(y, z),
        "gamma": lambda: z + cp.multiply(y, cp.exp(-z)),
        "tweedie": lambda: cp.exp(a * z) / a + cp.multiply(y / -b, cp.exp(b * z)),
    }[problem.loss]()


def minimize_conic(problem):
    """Clarabel's interior-point method on scaled columns, for one independent problem. Returns zero if it fails."""
    A = problem.design_matrix
    shift = np.append(np.median(A[:, :-1], axis=0), 0) * problem.fit_intercept
    scale = np.sqrt(((A - shift) ** 2).mean(axis=0) + problem.penalty_strengths) + ~(A - shift).any(axis=0)
    w = cp.Variable(problem.make_zero_point().shape)
    z = sp.csr_array((A - shift) / scale) @ w + (0 if problem.offset is None else problem.offset.reshape(len(A), -1))
    penalty = problem.l1_ratio * (problem.penalty_strengths / scale) @ cp.abs(w) if problem.l1_ratio > 0 else 0
    penalty += (1 - problem.l1_ratio) / 2 * (problem.penalty_strengths / scale**2) @ w**2 if problem.l1_ratio < 1 else 0
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # inaccuracy is harmless: callers recompute the objective
            total = cp.sum(problem.normalized_weights @ make_conic_losses(problem, z)) + cp.sum(penalty)
            cp.Problem(cp.Minimize(len(A) * total)).solve(
                cp.CLARABEL, tol_gap_abs=1e-12, tol_gap_rel=1e-12, tol_feas=1e-12
            )
    except cp.SolverError:
        return problem.make_zero_point()
    point = problem.make_zero_point() if w.value is None else w.value / scale[:, None]
    point[-1] -= shift @ point
    return point


def minimize_with_outliers(problem):
    """Return near-optimal points, computed from problems without the outlier rows.

    In the limit, a huge entry fixes the sign of its column's coefficient, or sets it to 0. So each such column is tried
    both unconstrained and removed. A removed column's tiny coefficient then minimizes the loss of its outlier row.
    """
    row_indices, column_indices = (list(indices) for indices in zip(*problem.outliers, strict=True))
    weights = np.ones(len(problem.y)) if problem.sample_weight is None else problem.sample_weight.copy()
    total_weight = weights.sum()
    weights[row_indices] = 0
    points = []
    for is_removed in itertools.product([False, True], repeat=len(row_indices)):
        X = to_dense(problem.X).astype(float)
        X[row_indices, column_indices] = 0
        X[:, list(itertools.compress(column_indices, is_removed))] = 0
        clean_problem = replace(
            problem, X=X, sample_weight=weights, alpha=problem.alpha * total_weight / weights.sum(), outliers=()
        )
        point = find_minimizers(clean_problem, None)[0]
        for row, column in itertools.compress(problem.outliers, is_removed):
            point[column] = 0
            y = problem.targets[row]
            if problem.loss in CLASSIFICATION_LOSSES:
                optimal_predictor = 1000 * y
            else:
                optimal_predictor = (
                    np.log(np.maximum(y, 1e-200)) if problem.loss in ("poisson", "gamma", "tweedie") else y
                )
            offset = 0 if problem.offset is None else problem.offset[row]
            features = problem.design_matrix[row]
            point[column] = (optimal_predictor - offset - features @ point) / features[column]
        points.append(point)
    return points


def find_minimizers(problem, start):
    if problem.outliers:
        return minimize_with_outliers(problem)
    if problem.loss in NONSMOOTH_LOSSES or problem.l1_ratio > 0 or problem.X.shape[1] > 200:
        return [minimize_conic(problem)]
    return [minimize_newton(problem)] if start is None else [minimize_newton(problem), minimize_newton(problem, start)]

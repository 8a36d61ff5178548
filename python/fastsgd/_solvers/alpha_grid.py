"""The values of alpha on a regularization path."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._input.arrays import FloatArray, read_array, read_float_array
from .._input.checks import check_integer
from .._model.defaults import PreparedProblem
from .._model.problem import Problem
from .core_adapter import solve_model
from .options import SolverOptions

DEFAULT_ALPHA_COUNT = 30
RELEVANT_COLUMN_COUNT = 20  # the columns most correlated with the target, which the smallest alpha must barely shrink
NULL_MODEL_ALPHA = 1e100  # an L1 penalty under which every penalized coefficient is zero
NULL_MODEL_TOL = 1e-12


class NullModelEvaluation(NamedTuple):
    """The loss at the model whose penalized coefficients are zero, and the weighted moments of the columns."""

    loss: float
    gradient: FloatArray
    column_means: FloatArray  # in the coordinates of `gradient`
    column_variances: FloatArray  # without an intercept, the mean squares
    row_count: float  # the maximum of the total weight and the number of rows of positive weight


def is_default_grid(alphas: object) -> bool:
    return alphas is None or isinstance(alphas, (int, np.integer))


def get_placeholder_alpha(alphas: object) -> float | None:
    """Return the `alpha` of a path's problem. A default grid needs the statistics of the default alpha."""
    return None if is_default_grid(alphas) else 1.0


def read_alphas(alphas: object, problem: Problem, evaluate: Callable[[], NullModelEvaluation]) -> FloatArray:
    """None or a count gives a geometric grid from the data."""
    if is_default_grid(alphas):
        count = DEFAULT_ALPHA_COUNT if alphas is None else check_integer("alphas, as a count,", alphas, 1, 10**6)
        return np.geomspace(*_compute_alpha_range(problem, evaluate()), count)
    values = read_array("alphas", alphas)
    if values.ndim != 1 or values.size == 0:
        raise ValueError(f"alphas must be a count or a non-empty list of numbers, but has the shape {values.shape}")
    return read_float_array("alphas", values, values.shape, allow_negative=False, axis_name="position").copy()


def evaluate_null_model(prepared: PreparedProblem) -> NullModelEvaluation:
    problem, data = prepared
    x, factors = None, problem.penalty.factors
    if factors is not None and not factors.all() and not problem.is_nonsmooth:  # fit the unpenalized columns
        null_problem = problem.replace(penalty=problem.penalty._replace(alpha=NULL_MODEL_ALPHA, l1_ratio=1.0))
        x = solve_model(null_problem.create_model(data), SolverOptions(), NULL_MODEL_TOL).x
    model = problem.replace_alpha(0.0).create_model(data)
    loss, gradient, _ = model.evaluate(x, None)
    means, variances = model.compute_column_moments().reshape(2, -1)
    return NullModelEvaluation(
        loss, gradient, means, variances, max(problem.total_weight, problem.positive_weight_row_count)
    )


def _compute_alpha_range(problem: Problem, evaluation: NullModelEvaluation) -> tuple[float, float]:
    """Range from an alpha that gives almost the null model to one that barely shrinks any relevant column."""
    assert problem.null_model is not None
    penalty, variances = problem.penalty, evaluation.column_variances
    gradient_matrix = evaluation.gradient.reshape(-1, problem.output_count)
    gradients = np.abs(gradient_matrix[:-1] - np.outer(evaluation.column_means, gradient_matrix[-1])).max(axis=1)
    factors = np.ones(len(gradients)) if penalty.factors is None else penalty.factors
    is_candidate = (factors > 0) & (variances > 0) & (gradients > 0)
    if not (is_candidate.any() and evaluation.loss > 0):
        return 1.0, 1e-4
    gradients, factors, variances = gradients[is_candidate], factors[is_candidate], variances[is_candidate]
    if penalty.scales is not None:  # to the coordinates s_j w_j
        scales = penalty.scales[is_candidate]
        gradients, variances = gradients / scales, variances / scales**2
    relevant = np.argsort(-gradients / np.sqrt(variances))[:RELEVANT_COLUMN_COUNT]
    # With more columns than rows, a very small alpha only interpolates, and converges slowly.
    min_ratio = 1e-2 if len(gradients) > evaluation.row_count else 1e-3
    if penalty.l1_ratio > 0:
        entry_alphas = gradients / (factors * penalty.l1_ratio) * (1 + 1e-6)
        return entry_alphas.max(), min(min_ratio * entry_alphas.max(), 0.1 * entry_alphas[relevant].min())
    # Each column's coefficient, if fitted alone, is halved at this alpha.
    halving_alphas = problem.null_model.curvature * variances / factors
    # The relative decrease of the loss is at most this over alpha.
    decrease_bound = (gradients**2 / factors).sum() / (2 * evaluation.loss)
    return max(100 * decrease_bound, 10 * halving_alphas.max()), min_ratio**1.5 * 10 * halving_alphas[relevant].min()

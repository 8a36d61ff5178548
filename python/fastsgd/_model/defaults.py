"""Derives a problem's default `epsilon`, feature scales and `alpha` from the statistics of its data."""

from typing import NamedTuple

import numpy as np

from .. import _core
from .._input.arrays import FloatArray
from .._input.losses import LOSS_TRAITS
from .default_penalty import choose_penalty, compute_feature_scales, describe_null_model
from .problem import Problem
from .statistics import ColumnStatistics, Statistics, compute_spread, compute_target_statistics, sample_residuals

EPSILON_FRACTION = 0.1  # of the spread of the residuals: scikit-learn's epsilon, if y were standardized


class PreparedProblem(NamedTuple):
    """A problem with all its defaults, and its X in the form that any number of solves can share."""

    problem: Problem
    data: _core.Data

    def create_model(self) -> _core.LocalModel:
        return self.problem.create_model(self.data)


def prepare_problem(problem: Problem, center: bool, thread_count: int) -> PreparedProblem:
    data = problem.create_data(center, thread_count)
    if problem.features.coef_dtype is np.float32:
        problem = problem.replace(column_shift=data.shift)
    if needs_statistics(problem):
        problem = apply_defaults(problem, compute_statistics(problem, data))
    return PreparedProblem(problem, data)


def _has_default_epsilon(problem: Problem) -> bool:
    target = problem.target
    return problem.options.epsilon is None and LOSS_TRAITS[target.loss].has_epsilon and target.classes is None


def needs_statistics(problem: Problem) -> bool:
    return problem.options.alpha is None or problem.penalty.has_default_scales or _has_default_epsilon(problem)


def needs_spread(problem: Problem) -> bool:
    """Whether a default depends on the robust spread of y minus the offset."""
    if not problem.target.is_translation_invariant:
        return False
    is_homogeneous = problem.target.loss == "squared_error" and problem.penalty.l1_ratio in (0, 1)
    return _has_default_epsilon(problem) or (problem.options.alpha is None and not is_homogeneous)


def compute_residuals(problem: Problem) -> FloatArray:
    """Return y, minus the offset for a loss of the residual."""
    if problem.offset is None or not problem.target.is_translation_invariant:
        return problem.target.values
    return problem.target.values - problem.offset[:, 0]


def _compute_column_statistics(data: _core.Data, weights: FloatArray | None) -> ColumnStatistics:
    return ColumnStatistics(*data.compute_column_statistics(weights))


def compute_statistics(problem: Problem, data: _core.Data, with_spread: bool = True) -> Statistics:
    """Compute only what the defaults need. A partition omits the spread, which cannot be merged."""
    columns = target = spread = None
    has_default_alpha = problem.options.alpha is None
    if has_default_alpha or problem.penalty.has_default_scales:
        columns = _compute_column_statistics(data, problem.weights)
    if has_default_alpha or _has_default_epsilon(problem):
        residuals, is_robust = compute_residuals(problem), needs_spread(problem)
        with_variance = is_robust or problem.penalty.l1_ratio > 0 or not problem.fit_intercept
        target = compute_target_statistics(problem.target, residuals, problem.weights, with_variance)
        if is_robust and with_spread:
            spread = compute_spread(*sample_residuals(residuals, problem.weights, len(residuals)), target)
    return Statistics(columns, target, spread)


def apply_defaults(problem: Problem, statistics: Statistics) -> Problem:
    """Return the problem with the `epsilon`, feature scales and `alpha` that the caller omitted."""
    columns, target, spread = statistics
    alpha, l1_ratio, factors, scales, has_default_scales, scale_divisor, _ = problem.penalty
    epsilon, null_model = problem.epsilon, None
    if spread is not None and _has_default_epsilon(problem):
        epsilon = EPSILON_FRACTION * spread.central
    if columns is None:
        return problem.replace(epsilon=epsilon)
    default_scales, scaled_variances = compute_feature_scales(columns)
    if problem.options.alpha is None and target is not None:
        null_model = describe_null_model(
            problem.target.loss,
            problem.target.classes is not None,
            target,
            spread,
            epsilon=epsilon,
            power=problem.options.power,
            quantile=problem.options.quantile,
            fit_intercept=problem.fit_intercept,
        )
        alpha, scale_divisor = choose_penalty(
            null_model,
            scaled_variances if factors is None else scaled_variances * (factors > 0),
            l1_ratio,
            None if has_default_scales else default_scales if scales is None else default_scales / scales,
        )
    if has_default_scales:
        scales = default_scales if scale_divisor == 1 else default_scales / scale_divisor
    penalty = problem.penalty._replace(alpha=alpha, scales=scales, scale_divisor=scale_divisor)
    return problem.replace(epsilon=epsilon, null_model=null_model, penalty=penalty)


def replace_l1_ratio(problem: Problem, l1_ratio: float, data: _core.Data) -> Problem:
    """Return the problem under another `l1_ratio`, with the defaults that depend on it recomputed."""
    problem = problem.replace(penalty=problem.penalty._replace(l1_ratio=l1_ratio))
    return apply_defaults(problem, compute_statistics(problem, data)) if problem.options.alpha is None else problem


def replace_weights(problem: Problem, weights: FloatArray, data: _core.Data) -> Problem:
    """Return the problem under other weights, with the same alpha and epsilon but recomputed default scales."""
    penalty = problem.penalty
    if penalty.has_default_scales:
        scales, _ = compute_feature_scales(_compute_column_statistics(data, weights))
        penalty = penalty._replace(scales=scales / penalty.scale_divisor)
    return problem.replace(weights=weights, penalty=penalty)

"""The formulas of the feature scales and of the default alpha, which docs/penalty.md states."""

import math
from typing import NamedTuple

import numpy as np

from .._input.arrays import FloatArray
from .._input.losses import LOSS_TRAITS, get_variance_power
from .statistics import ColumnStatistics, Spread, TargetStatistics, compute_mean, get_standard_normal

# The L2 penalty is a normal prior under which the linear predictor has this variance, in units of 1 / curvature. On 13
# real data sets, the held-out loss was at most 1.34, 1.23, 1.21 and 1.38 times the best for 4, 8, 16 and 32.
PRIOR_VARIANCE = 12.0
# The same for a classifier with a target margin of 1. For the hinge it is C = 1 on rows of unit norm. Doubling it cost
# 0.6 points of accuracy on 20 Newsgroups, and halving it 0.9 points on IMDB.
MARGIN_PRIOR_VARIANCE = 1.0
# Small, narrow data gained 0.5 to 2 points of accuracy from a weaker one, so the variance grows by this over the
# sum of the columns' scaled variances. It decays beyond SMALL_ROW_COUNT rows, where fits only took 1.5 times as long.
NARROW_DATA_VARIANCE, SMALL_ROW_COUNT = 256.0, 1024
# Many classes become separable at about this many columns for each row. Beyond it the prior tightens with the class
# count: on 2,000 Fashion-MNIST images that lowered the held-out loss by a fifth, and on 20 Newsgroups raised it by 12%
# in a fit several times as fast.
WIDE_COLUMNS_PER_ROW = 0.2
# The L1 penalty, as a fraction of the largest gradient that columns of pure noise would have. On 21 real data sets,
# 0.3 raised the held-out loss of the small dense ones by up to half, and 0.05 that of text by a tenth.
L1_NOISE_FRACTION = 0.15
MIN_DENSITY = 2.0**-52  # under very unequal weights, a smaller fraction may have been rounded to 0
INDICATOR_TOLERANCE = 1e-6  # the maximum variance among a column's non-zeros, relative to the column's variance


class NullModel(NamedTuple):
    """The loss at w = 0, averaged over the rows."""

    curvature: float
    gradient_variance: float  # of the derivative in the linear predictor
    predictor_unit: float  # a length in the units of y for a loss of the residual, and otherwise 1
    has_margin: bool  # whether it is a classifier with a target margin of 1
    row_count: float
    extra_class_ratio: float = 0.0  # under the log loss, the classes beyond two, over two


class DefaultPenalty(NamedTuple):
    alpha: float
    scale_divisor: float  # of the feature scales


def _compute_densities(columns: ColumnStatistics) -> FloatArray:
    """Return each column's fraction of non-zeros, but for an indicator, the fraction of its rarer value."""
    fractions, means, variances = columns
    [common_indices] = ((fractions > 0.5) & (fractions < 1)).nonzero()
    if not common_indices.size:
        return fractions
    common_fractions = fractions[common_indices]
    is_indicator = (
        abs(means[common_indices] ** 2 * (1 - common_fractions) / common_fractions - variances[common_indices])
        < INDICATOR_TOLERANCE * variances[common_indices]
    )
    densities = fractions.copy()
    densities[common_indices] = np.where(is_indicator, 1 - common_fractions, common_fractions)
    return densities


def compute_feature_scales(columns: ColumnStatistics) -> tuple[FloatArray, FloatArray]:
    """Return the scales s, and the scaled variances: each column's variance over s^2.

    A sparse column's scale is the geometric mean of its standard deviation, which would amplify rare columns, and
    about the size of its non-zeros, which would undo idf weights and cost 3 points of accuracy on 20 Newsgroups.
    """
    is_varying = columns.variance > 0
    scaled_variances = np.sqrt(np.maximum(_compute_densities(columns), MIN_DENSITY))
    if np.count_nonzero(is_varying) == len(is_varying):
        return np.sqrt(columns.variance / scaled_variances), scaled_variances
    scales = np.where(columns.mean == 0, 1.0, np.abs(columns.mean))
    np.sqrt(columns.variance / scaled_variances, out=scales, where=is_varying)
    return scales, scaled_variances * is_varying


def describe_null_model(
    loss: str,
    is_classification: bool,
    target: TargetStatistics,
    spread: Spread | None,
    *,
    epsilon: float,
    power: float,
    quantile: float,
    fit_intercept: bool,
) -> NullModel:
    """`spread` is needed for a loss of the residual, unless it is quadratic and the penalty has no L1 term."""
    unit, variance = 1.0, target.variance
    if is_classification:
        class_variance = float(target.mean @ (1 - target.mean)) / len(target.mean)
        class_variance = class_variance if class_variance > 0 else 0.25
        if loss == "log_loss":
            extra_class_ratio = max(len(target.mean) / 2 - 1, 0)
            return NullModel(class_variance, class_variance, unit, False, target.row_count, extra_class_ratio)
        variance = 4 * class_variance  # of targets that are -1 and 1
    elif spread is not None:
        unit = spread.tail if fit_intercept else math.hypot(spread.tail, spread.median)
        variance = variance or unit**2
    if LOSS_TRAITS[loss].has_log_link:
        mean = float(target.mean[0])
        curvature = mean ** (2 - get_variance_power(loss, power))
        gradient_variance = (math.sqrt(variance) / mean * curvature) ** 2 or curvature**2
    else:
        curvature, gradient_variance = _describe_residual_loss(loss, variance, unit, epsilon, quantile)
        if not (fit_intercept or is_classification) and loss.startswith("squared_") and variance > 0:
            curvature /= 1 + float(target.mean[0]) ** 2 / variance  # the columns must also fit the mean of y, unshrunk
    return NullModel(curvature, gradient_variance, unit, is_classification, target.row_count)


def _describe_residual_loss(
    loss: str, variance: float, spread: float, epsilon: float, quantile: float
) -> tuple[float, float]:
    """Return the expected curvature and squared derivative. A robust loss takes the residuals to be normal."""
    match loss:
        case "huber":
            return math.erf(epsilon / spread / math.sqrt(2)), min(epsilon, spread) ** 2
        case "quantile":
            normal = get_standard_normal()
            return normal.pdf(normal.inv_cdf(quantile)) / spread, quantile * (1 - quantile)
        case "epsilon_insensitive":
            return 2 * get_standard_normal().pdf(0) / spread, 1.0
        case "squared_epsilon_insensitive" | "squared_hinge" | "modified_huber":
            return 2.0, 4 * variance
    return 1.0, variance  # least squares, and the hinge


def choose_penalty(
    null_model: NullModel, scaled_variances: FloatArray, l1_ratio: float, scale_ratios: FloatArray | None
) -> DefaultPenalty:
    """`scaled_variances` is 0 for a column that is constant or unpenalized.

    `scale_ratios` is None if the penalty uses the scales of `compute_feature_scales`, and otherwise holds those over
    the ones in use. The L1 and L2 terms need different powers of y's unit, so an elastic net divides the scales by it.
    """
    total_variance = float(scaled_variances.sum())
    if total_variance == 0:  # the penalty only has to keep the coefficients of constant columns defined
        scaled_variances, total_variance = np.full(len(scaled_variances), 1 / len(scaled_variances)), 1.0
    curvature, gradient_variance, unit, has_margin, row_count, extra_class_ratio = null_model
    column_count = np.count_nonzero(scaled_variances)
    column_fraction = column_count / (column_count + WIDE_COLUMNS_PER_ROW * row_count)
    prior_variance = PRIOR_VARIANCE / (1 + extra_class_ratio * column_fraction)
    if has_margin:
        extra_variance = NARROW_DATA_VARIANCE / max(total_variance, 1) * min(1, SMALL_ROW_COUNT / row_count)
        prior_variance = MARGIN_PRIOR_VARIANCE + extra_variance
    typical_scale = 1.0
    if scale_ratios is not None:
        typical_scale = math.exp(compute_mean(np.log(scale_ratios), scaled_variances, total_variance))
    l2_alpha = curvature * total_variance * typical_scale**2 / (prior_variance * row_count)
    if l1_ratio == 0:
        return DefaultPenalty(l2_alpha, 1.0)
    typical_variance = compute_mean(scaled_variances, scaled_variances, total_variance)
    standard_error = typical_scale * math.sqrt(gradient_variance * typical_variance / row_count)
    l1_alpha = L1_NOISE_FRACTION * math.sqrt(2 * math.log1p(column_count)) * standard_error
    divisor = unit if l1_ratio < 1 and scale_ratios is None else 1.0
    l1_alpha, l2_alpha = l1_alpha * divisor, l2_alpha * divisor**2
    # On wide data l2_alpha is far the larger, and without the limit its L1 term would remove every column.
    return DefaultPenalty(min(l1_ratio * l1_alpha + (1 - l1_ratio) * l2_alpha, l1_alpha / l1_ratio), divisor)

"""The weighted statistics of X and y from which the defaults follow. Those of several partitions can be merged."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from .._input.arrays import FloatArray
from .._input.target import Target

if TYPE_CHECKING:
    from statistics import NormalDist

# Residuals beyond this count are subsampled. The MAD of normal values then has a relative error of 0.6%.
MAX_SAMPLE_SIZE = 2**15
# The largest deviations, as a fraction of the rows, that count as outliers. At 5%, the default penalty shrank the
# effect of a group of 3% of the rows from 1e5 standard deviations to 500.
OUTLIER_FRACTION = 0.01
ROUND_OFF = 1e-12  # relative; it covers the error of a weighted sum


class ColumnStatistics(NamedTuple):
    nonzero_fraction: FloatArray
    mean: FloatArray
    variance: FloatArray  # exactly 0 for a constant column


class TargetStatistics(NamedTuple):
    total_weight: float
    kish_row_count: float  # (sum of weights)^2 / sum of squared weights
    mean: FloatArray  # the fraction of each class, or the one mean of the residuals
    variance: float  # of the residuals; 0 for classes, and where it was not requested

    @property
    def row_count(self) -> float:
        """A weight of k counts as k rows, but weights that were normalized to a small total do not."""
        return max(self.total_weight, self.kish_row_count)


class Spread(NamedTuple):
    """Robust estimates of the residuals' center and standard deviation."""

    median: float
    central: float  # from the median absolute deviation
    tail: float  # at least `central`; it also covers a distant group of rows that is too large to be outliers


class Statistics(NamedTuple):
    """Each field is None if no default depends on it."""

    columns: ColumnStatistics | None
    target: TargetStatistics | None
    spread: Spread | None


def get_standard_normal() -> NormalDist:
    """`statistics` would be a tenth of this package's import time, and few losses need it."""
    from statistics import NormalDist

    return NormalDist()


def compute_mean(values: FloatArray, weights: FloatArray | None, total_weight: float) -> float:
    return float(values.sum() if weights is None else np.einsum("i,i", values, weights)) / total_weight


def compute_target_statistics(
    target: Target, residuals: FloatArray, weights: FloatArray | None, with_variance: bool
) -> TargetStatistics:
    total_weight = kish_row_count = float(len(residuals))
    if weights is not None:
        total_weight = float(weights.sum())
        weights = weights / total_weight
        kish_row_count = 1 / compute_mean(weights, weights, 1)
    divisor = total_weight if weights is None else 1
    if target.classes is not None and len(target.classes) > 2:
        fractions = np.bincount(target.values.astype(np.intp), weights, len(target.classes)) / divisor
        return TargetStatistics(total_weight, kish_row_count, fractions, 0.0)
    mean = compute_mean(residuals, weights, divisor)
    if target.classes is not None:
        return TargetStatistics(total_weight, kish_row_count, np.array([1 - mean, mean]), 0.0)
    variance = compute_mean(np.square(residuals - mean), weights, divisor) if with_variance else 0.0
    return TargetStatistics(total_weight, kish_row_count, np.array([mean]), variance)


def merge_moments(fractions: FloatArray, means: FloatArray, variances: FloatArray) -> tuple[FloatArray, FloatArray]:
    """`means` and `variances` have a row for each partition. Equal means add exactly 0 to the variance."""
    differences = means - means[fractions.argmax()]
    mean_difference = fractions @ differences
    return means[fractions.argmax()] + mean_difference, fractions @ (variances + (differences - mean_difference) ** 2)


def _merge_column_statistics(partitions: Sequence[ColumnStatistics], fractions: FloatArray) -> ColumnStatistics:
    nonzero_fractions, means, variances = map(np.array, zip(*partitions, strict=True))
    return ColumnStatistics(
        np.average(nonzero_fractions, axis=0, weights=fractions), *merge_moments(fractions, means, variances)
    )


def _merge_target_statistics(partitions: Sequence[TargetStatistics], fractions: FloatArray) -> TargetStatistics:
    weights, kish_row_counts, means, variances = map(np.array, zip(*partitions, strict=True))
    mean, variance = merge_moments(fractions, means, variances[:, None])
    return TargetStatistics(
        float(weights.sum()), 1 / float(fractions**2 @ (1 / kish_row_counts)), mean, float(variance[0])
    )


def merge_statistics(partitions: Sequence[Statistics], fractions: FloatArray) -> Statistics:
    """`fractions` holds each partition's fraction of the total weight. The spread is omitted."""
    columns = [partition.columns for partition in partitions if partition.columns is not None]
    targets = [partition.target for partition in partitions if partition.target is not None]
    return Statistics(
        _merge_column_statistics(columns, fractions) if columns else None,
        _merge_target_statistics(targets, fractions) if targets else None,
        None,
    )


def sample_residuals(
    residuals: FloatArray, weights: FloatArray | None, total_row_count: int, interval: tuple[float, float] = (0, 1)
) -> tuple[FloatArray, FloatArray]:
    """Return residuals and their weights: all of them, or with too many rows, one from each stratum of equal weight.

    These rows are the `interval` of the whole problem's cumulative weight, so the sample does not depend on the
    partitioning. Each stratum has its own position, so that rows in a periodic order are sampled without bias.
    """
    if total_row_count <= MAX_SAMPLE_SIZE:
        return residuals, np.ones(len(residuals)) if weights is None else weights
    strata = np.arange(MAX_SAMPLE_SIZE)
    positions = (strata + (strata + 1) * (math.sqrt(5) - 1) / 2 % 1) / MAX_SAMPLE_SIZE
    start, stop = interval
    positions = (positions[(start <= positions) & (positions < stop)] - start) / (stop - start)
    cumulative = None if weights is None else weights.cumsum()
    indices = positions * len(residuals) if cumulative is None else cumulative.searchsorted(positions * cumulative[-1])
    return residuals.take(indices.astype(np.intp), mode="clip"), np.ones(len(indices))


def _compute_quantiles(values: FloatArray, weights: FloatArray, levels: list[float]) -> list[float]:
    """A level that falls between two values gives their mean, as in an ordinary median."""
    order = values.argsort()
    cumulative = weights[order].cumsum()
    bounds = np.outer([1 - ROUND_OFF, 1 + ROUND_OFF], levels) * cumulative[-1]
    quantiles: list[float] = values[order[cumulative.searchsorted(bounds)]].mean(axis=0).tolist()
    return quantiles


def compute_spread(sample: FloatArray, weights: FloatArray, statistics: TargetStatistics) -> Spread:
    """Where most residuals are equal, use their standard deviation, and where all are, their magnitude or 1."""
    [median] = _compute_quantiles(sample, weights, [0.5])
    levels = [0.5, max(0.5, 1 - max(OUTLIER_FRACTION, 1.5 / statistics.row_count))]  # one row is always an outlier
    deviations = _compute_quantiles(np.abs(sample - median), weights, levels)
    central, tail = (
        value / get_standard_normal().inv_cdf((1 + q) / 2) for value, q in zip(deviations, levels, strict=True)
    )
    candidates = central, math.sqrt(statistics.variance), abs(median)
    central = next((value for value in candidates if value > max(ROUND_OFF * abs(median), 1e-150)), 1.0)
    return Spread(median, central, max(central, tail))

"""The worker's side of a fit on Dask."""

import copy
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from .. import _core
from .._input.alignment import Dataset
from .._input.arrays import FloatArray, IndexArray
from .._input.losses import LOSS_TRAITS
from .._model.defaults import apply_defaults, compute_residuals, compute_statistics
from .._model.problem import Problem
from .._model.statistics import Statistics, sample_residuals
from .._model.stream import WarmStartState, create_warm_start_state, summarize_curvature
from .metadata import PartitionInput, prefix_partition_errors


class PartitionTotals(NamedTuple):
    total_weight: float
    positive_weight_row_count: int
    target_mean: FloatArray  # the fraction of each class, or the one mean of y
    mean_offset: float
    column_shift: FloatArray


class ModelKey(NamedTuple):
    """Identifies the model on which a partition evaluates a request."""

    alpha: float
    l1_ratio: float
    column_shift: FloatArray  # the intercept is that of X minus this, and of y minus `target_offset`
    target_offset: float


def average_offsets(offsets: FloatArray, weights: FloatArray | None, loss: str) -> float:
    """Under a log link it is the log of the mean exposure, so that the null model does not overflow."""
    if not LOSS_TRAITS[loss].has_log_link:
        return float(np.average(offsets, weights=weights))
    max_offset = offsets.max() if weights is None else offsets[weights > 0].max()
    return float(max_offset + np.log(np.average(np.exp(np.minimum(offsets - max_offset, 0)), weights=weights)))


class Partition:
    """Dask stores one for each partition. The `_core` objects are a cache, which a transfer or a spill drops."""

    def __init__(self, partition_input: PartitionInput, problem: Problem, thread_count: int) -> None:
        self.index, self.thread_count = partition_input[0], thread_count
        with prefix_partition_errors(self.index):
            self.problem = problem.replace_rows(Dataset(*partition_input[1:]))

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("data", "cached_core_partition")}

    def __sizeof__(self) -> int:
        """The scheduler uses the size to run tasks on the worker that holds the partition."""
        return 8 * (self.problem.features.entry_count + 4 * self.problem.features.row_count)

    @cached_property
    def data(self) -> _core.Data:
        with prefix_partition_errors(self.index):
            return self.problem.create_data(True, self.thread_count)

    def summarize(self) -> PartitionTotals:
        problem, (loss, values, classes) = self.problem, self.problem.target
        if classes is None:
            target_mean = np.array([np.average(values, weights=problem.weights)])
        else:
            target_mean = self.compute_class_totals() / problem.total_weight
        mean_offset = (
            0.0 if problem.offset is None else average_offsets(problem.offset.mean(axis=1), problem.weights, loss)
        )
        column_shift = self.data.shift if self.data.shift.size else np.zeros(problem.feature_count)
        return PartitionTotals(
            problem.total_weight, problem.positive_weight_row_count, target_mean, mean_offset, column_shift
        )

    def compute_class_totals(self) -> FloatArray:
        _, values, classes = self.problem.target
        assert classes is not None
        return np.asarray(np.bincount(values.astype(np.intp), self.problem.weights, len(classes)), np.float64)

    def scale_weights(self, class_factors: FloatArray) -> Partition:
        """Return the same rows, with each weight multiplied by the factor of its class."""
        problem, other = self.problem, copy.copy(self)
        factors = class_factors[problem.target.values.astype(np.intp)]
        other.problem = problem.replace(weights=factors if problem.weights is None else factors * problem.weights)
        return other

    def compute_target_range(self) -> tuple[float, float]:
        values, weights = self.problem.target.values, self.problem.weights
        weighted_values = values if weights is None else values[weights > 0]
        return weighted_values.min(), weighted_values.max()

    def compute_statistics(self) -> Statistics:
        return compute_statistics(self.problem, self.data, with_spread=False)

    def sample_residuals(self, total_row_count: int, interval: tuple[float, float]) -> tuple[FloatArray, FloatArray]:
        return sample_residuals(compute_residuals(self.problem), self.problem.weights, total_row_count, interval)

    def create_warm_start_state(self, x: FloatArray) -> WarmStartState:
        return create_warm_start_state(self.problem, summarize_curvature(self.problem, self.data, x))

    def apply_defaults(self, statistics: Statistics) -> Partition:
        """Return the same rows under the defaults that follow from the whole problem's `statistics`."""
        other = copy.copy(self)
        other.problem, other.data = apply_defaults(self.problem, statistics), self.data
        return other

    def handle_request(self, message: tuple[ModelKey, FloatArray], weight_fraction: float) -> FloatArray:
        model_key, request = message
        return self._get_core_partition(model_key, weight_fraction).handle_request(request)

    def compute_gradient(
        self, message: tuple[ModelKey, FloatArray], weight_fraction: float, rows: IndexArray | None, weight: float
    ) -> FloatArray:
        """Return `weight` times F and its gradient."""
        model_key, x = message
        return weight * self._get_core_partition(model_key, weight_fraction).compute_gradient(x, rows)

    def _get_core_partition(self, model_key: ModelKey, weight_fraction: float) -> _core.Partition:
        alpha, l1_ratio, column_shift, target_offset = model_key
        key = alpha, l1_ratio, column_shift.tobytes(), target_offset, weight_fraction
        if vars(self).get("cached_core_partition", [None])[0] != key:
            problem = self.problem.replace(penalty=self.problem.penalty._replace(alpha=alpha, l1_ratio=l1_ratio))
            if target_offset:
                problem = problem.replace(target=problem.target._replace(values=problem.target.values - target_offset))
            self.cached_core_partition = (
                key,
                _core.Partition(problem.create_model(self.data), column_shift, weight_fraction),
            )
        return self.cached_core_partition[1]

"""The client's side of a fit on Dask: it sets up the partitions, and sums their responses to each request."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import dask
import dask.array as da
import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._input.alignment import Dataset
from .._input.arrays import FloatArray, IndexArray
from .._input.dask_partitions import AlignedPartitions
from .._model.defaults import apply_defaults, needs_spread, needs_statistics
from .._model.options import ObjectiveOptions
from .._model.problem import Problem
from .._model.statistics import ColumnStatistics, compute_spread, merge_statistics
from .._model.stream import WarmStartState, merge_warm_start_states
from .metadata import PartitionMetadata, read_partitioned_problem, scan_partition
from .partition import ModelKey, Partition, average_offsets

MIN_RELATIVE_RANGE = 1e-3  # of y, over its mean: below it, the mean is subtracted to avoid round-off in the residuals
FAN_IN = 8  # the number of responses that one task sums


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class PartitionedProblem:
    """A problem whose rows are partitions on Dask workers. The arrays by partition are in the order of `partitions`."""

    problem: Problem  # has the objective, the classes and the columns, but placeholder rows
    partitions: Sequence[Any]  # a Delayed of each `Partition`
    row_counts: IndexArray
    weight_fractions: FloatArray
    target_mean: FloatArray
    mean_offset: float
    column_shift: FloatArray
    target_offset: float
    total_weight: float
    positive_weight_row_count: int
    column_statistics: ColumnStatistics | None  # set with a default alpha or default scales

    @property
    def row_count(self) -> int:
        return int(self.row_counts.sum())

    def _create_model_key(self, is_centered: bool) -> ModelKey:
        penalty = self.problem.penalty
        column_shift, target_offset = self.column_shift * is_centered, self.target_offset * is_centered
        return ModelKey(penalty.alpha, penalty.l1_ratio, column_shift, target_offset)

    def create_model(self, is_centered: bool = True) -> _core.Model:
        """With `is_centered=False`, X and y are not shifted, as the named solvers require."""
        model_key = self._create_model_key(is_centered)

        def send_request(request: FloatArray) -> FloatArray:
            message = dask.delayed((model_key, request), traverse=False)
            handle_request = dask.delayed(Partition.handle_request)
            return self.sum_responses(
                lambda index, partition: handle_request(partition, message, self.weight_fractions[index])
            )

        return _core.PartitionedModel(
            send_request=send_request,
            evaluate_rows=self.evaluate,
            summary=_core.PartitionSummary(
                row_count=self.row_count,
                target_mean=self.target_mean - model_key.target_offset,
                mean_offset=self.mean_offset,
                common_shift=model_key.column_shift,
                target_offset=model_key.target_offset,
            ),
            loss=self.problem.create_loss(),
            penalty=self.problem.penalty.to_core(),
            fit_intercept=self.problem.fit_intercept,
        )

    def sum_responses(self, create_task: Callable[[int, Any], Any]) -> FloatArray:
        """Run one round. `create_task(index, partition)` returns a Delayed or None, and the sum has a fixed order."""
        tasks = [task for task in itertools.starmap(create_task, enumerate(self.partitions)) if task is not None]
        while len(tasks) > FAN_IN:
            tasks = [
                dask.delayed(_add_responses)(tasks[start : start + FAN_IN]) for start in range(0, len(tasks), FAN_IN)
            ]
        return _add_responses(dask.compute(*tasks, optimize_graph=False))

    def evaluate(self, x: FloatArray, rows: IndexArray | None) -> FloatArray:
        """Return F followed by its gradient, on the global row indices `rows`, where None means all rows."""
        row_count, boundaries = self.row_count, np.append(0, self.row_counts.cumsum())
        batches: Sequence[IndexArray | None] = [None] * len(self.partitions)
        fractions = self.row_counts / row_count
        if rows is not None and not (
            len(rows) == row_count and rows[-1] == row_count - 1 and (np.diff(rows) == 1).all()
        ):
            rows = np.sort(rows)
            groups = np.split(rows, rows.searchsorted(boundaries[1:-1]))
            batches = [group - start for group, start in zip(groups, boundaries, strict=False)]
            fractions = np.array([len(group) for group in groups]) / len(rows)
        weights = self.weight_fractions * fractions * row_count / self.row_counts
        message = dask.delayed((self._create_model_key(is_centered=False), x), traverse=False)

        def create_task(index: int, partition: Any) -> Any:
            if not weights[index]:
                return None
            return dask.delayed(Partition.compute_gradient)(
                partition, message, self.weight_fractions[index], batches[index], weights[index]
            )

        return self.sum_responses(create_task)

    def create_warm_start_state(self, x: FloatArray) -> WarmStartState:
        return merge_warm_start_states(
            dask.compute(*(partition.create_warm_start_state(x) for partition in self.partitions))
        )

    def replace_penalty(self, **changes: Any) -> Self:
        """Only alpha and l1_ratio may change, since each request carries them to the partitions."""
        return replace(self, problem=self.problem.replace(penalty=self.problem.penalty._replace(**changes)))


def distribute_problem(
    dataset: Dataset,
    options: ObjectiveOptions,
    thread_count: int,
    compute_class_factors: Callable[[NDArray[Any], FloatArray], FloatArray] | None = None,
) -> PartitionedProblem:
    """Validate the partitions of a Dask X, persist them on their workers, and choose the defaults.

    `compute_class_factors(classes, total_weights)` returns a positive factor for the weights of each class.
    """
    inputs, metadata = _scan_partitions(dataset, options)
    problem = read_partitioned_problem(metadata, options, dataset.offset is not None)
    if problem.is_nonsmooth:
        raise ValueError(
            f"loss={problem.target.loss!r} is nonsmooth: its exact solution needs a dual variable for each row and "
            "hundreds of rounds. On Dask, use a smooth loss such as 'squared_hinge' or 'huber'."
        )
    row_counts = np.array([partition.row_count for partition in metadata])
    partitions = dask.persist(*(dask.delayed(Partition)(rows, problem, thread_count or 1) for rows in inputs))
    if compute_class_factors is not None and problem.target.classes is not None:
        class_totals = np.sum(dask.compute(*(partition.compute_class_totals() for partition in partitions)), axis=0)
        factors = compute_class_factors(problem.target.classes, class_totals)
        partitions = dask.persist(*(partition.scale_weights(factors) for partition in partitions))
    summaries, target_ranges, statistics = dask.compute(
        [partition.summarize() for partition in partitions],
        [partition.compute_target_range() for partition in partitions if problem.target.is_translation_invariant],
        [partition.compute_statistics() for partition in partitions if needs_statistics(problem)],
    )
    weights, positive_weight_row_counts, target_means, mean_offsets, column_shifts = zip(*summaries, strict=True)
    weight_fractions = np.array(weights) / sum(weights)
    target_mean = weight_fractions @ target_means
    is_far_from_zero = bool(target_ranges) and np.ptp(target_ranges) < MIN_RELATIVE_RANGE * abs(target_mean[0])
    column_shift, column_statistics = column_shifts[int(weight_fractions.argmax())], None
    if statistics:
        merged = merge_statistics(statistics, weight_fractions)
        column_statistics = merged.columns
        if needs_spread(problem) and merged.target is not None:
            sample = _sample_residuals(partitions, weight_fractions, int(row_counts.sum()))
            merged = merged._replace(spread=compute_spread(*sample, merged.target))
        problem, delayed_statistics = apply_defaults(problem, merged), dask.delayed(merged, traverse=False)
        partitions = dask.persist(*(partition.apply_defaults(delayed_statistics) for partition in partitions))
    return PartitionedProblem(
        problem=problem.replace(column_shift=column_shift) if problem.features.coef_dtype is np.float32 else problem,
        partitions=partitions,
        row_counts=row_counts,
        weight_fractions=weight_fractions,
        target_mean=target_mean,
        mean_offset=average_offsets(np.array(mean_offsets), weight_fractions, problem.target.loss),
        column_shift=column_shift,
        target_offset=float(target_mean[0]) if is_far_from_zero and problem.fit_intercept else 0.0,
        total_weight=sum(weights),
        positive_weight_row_count=sum(positive_weight_row_counts),
        column_statistics=column_statistics,
    )


def _scan_partitions(dataset: Dataset, options: ObjectiveOptions) -> tuple[list[Any], list[PartitionMetadata]]:
    """Return a persisted `PartitionInput` and the metadata of each partition that has a row of positive weight."""
    arguments = dataset._asdict()
    X = arguments.pop("X")
    if isinstance(X, da.Array) and X.ndim != 2:
        raise ValueError(f"X must have two dimensions, but has the shape {X.shape}")
    if dataset.y is None:
        raise TypeError("y is None, and must hold a target for each row of X")
    aligned = AlignedPartitions(X, arguments, persist=True)
    by_partition = zip(*(aligned.by_name[name] for name in Dataset._fields), strict=True)
    inputs = dask.persist(*(dask.delayed(tuple)([index, *values]) for index, values in enumerate(by_partition)))
    metadata = dask.compute(
        *(dask.delayed(scan_partition)(rows, options.loss, options.is_classifier) for rows in inputs)
    )
    indices = [index for index, partition in enumerate(metadata) if partition is not None]
    if not indices:
        raise ValueError("X has no rows, or sample_weight is zero in every row")
    return [inputs[index] for index in indices], [metadata[index] for index in indices]


def _sample_residuals(
    partitions: Sequence[Any], weight_fractions: FloatArray, row_count: int
) -> tuple[FloatArray, FloatArray]:
    intervals = itertools.pairwise([0, *weight_fractions.cumsum()[:-1].tolist(), 1])
    samples = dask.compute(
        *(
            partition.sample_residuals(row_count, interval)
            for partition, interval in zip(partitions, intervals, strict=True)
        )
    )
    residuals, weights = map(np.concatenate, zip(*samples, strict=True))
    return residuals, weights


def _add_responses(responses: Sequence[FloatArray]) -> FloatArray:
    with np.errstate(invalid="ignore", over="ignore"):  # the engine rejects a trial point that overflows
        return np.asarray(sum(responses))

"""Splits a Dask X and its per-row arguments into partitions that hold the same rows."""

import bisect
import itertools
import math
import sys
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import dask
import dask.array as da
import numpy as np

from .alignment import describe_permuted_index, get_pandas_index
from .arrays import read_array
from .containers import is_dask
from .dask_graph import concatenate_partitions, optimize_together, split_into_partitions


class _PartitionSummary(NamedTuple):
    """A partition's row count, and hashes of its pandas index that can be summed over partitions."""

    row_count: int
    label_hash: int = 0  # the sum of the labels' hashes
    order_hash: int = 0  # the same, with each multiplied by its row number


class AlignedPartitions:
    """`by_name` has, for X and each argument, a Delayed or a scalar for each partition of X, all from one graph.

    Partitions that must be computed to learn their lengths are kept in memory if `persist` is true, and only while this
    object exists. Otherwise the result stays lazy.
    """

    def __init__(self, X: Any, arguments: Mapping[str, Any], *, persist: bool) -> None:
        per_row = {"X": X} | {name: value for name, value in arguments.items() if not _is_scalar(value)}
        collections = optimize_together({name: value for name, value in per_row.items() if is_dask(value)})
        self.source_partitions = {name: split_into_partitions(value) for name, value in collections.items()}
        partition_count = len(self.source_partitions["X"])
        self.by_name = {name: [value] * partition_count for name, value in arguments.items() if name not in per_row}
        lengths = {
            name: list(value.chunks[0])
            for name, value in collections.items()
            if isinstance(value, da.Array) and not math.isnan(value.shape[0])
        }
        if unsized_names := [name for name in collections if name not in lengths]:
            if not persist and all(len(self.source_partitions.get(name, ())) == partition_count for name in per_row):
                self.by_name |= self.source_partitions  # each task checks the lengths of its own partitions
                return
            if persist:
                [self.source_partitions] = dask.persist(self.source_partitions)
        indexed_names = [
            name for name, value in per_row.items() if hasattr(type(value), "index") and hasattr(value, "loc")
        ]
        summaries = self._summarize(per_row, unsized_names, indexed_names if len(indexed_names) > 1 else [])
        lengths |= {name: [summary.row_count for summary in summaries[name]] for name in unsized_names}
        boundaries = [0, *itertools.accumulate(lengths["X"])]
        for name, value in per_row.items():
            if name not in collections:
                self.by_name[name] = _split_in_memory(name, value, boundaries)
            elif lengths[name] == lengths["X"]:
                self.by_name[name] = self.source_partitions[name]
            else:
                _check_row_count(name, (sum(lengths[name]), *value.shape[1:]), boundaries[-1])
                self.by_name[name] = _repartition(self.source_partitions[name], lengths[name], boundaries)

    def _summarize(
        self, per_row: dict[str, Any], unsized_names: list[str], indexed_names: list[str]
    ) -> dict[str, list[_PartitionSummary]]:
        """Summarize the collections of unknown length in one round. Raise if the pandas indexes are permuted."""
        tasks = {
            name: [
                dask.delayed(_summarize_partition)(partition, name in indexed_names)
                for partition in self.source_partitions[name]
            ]
            for name in unsized_names
        }
        summaries: dict[str, list[_PartitionSummary]] = dask.compute(tasks)[0]
        hashes = [
            _combine_hashes(summaries.get(name) or [_summarize_partition(per_row[name], True)])
            for name in indexed_names
        ]
        for name, (label_hash, order_hash) in zip(indexed_names, hashes, strict=True):
            if label_hash == hashes[0][0] and order_hash != hashes[0][1]:
                raise ValueError(describe_permuted_index(name, indexed_names[0], is_distributed=True))
        return summaries


def _is_scalar(value: Any) -> bool:
    return value is None or np.isscalar(value) or getattr(value, "ndim", None) == 0


def _summarize_partition(partition: Any, hash_index: bool) -> _PartitionSummary:
    if not hash_index or (index := get_pandas_index(partition)) is None:
        return _PartitionSummary(partition.shape[0])
    hashes = sys.modules["pandas"].util.hash_pandas_object(index).to_numpy()
    return _PartitionSummary(len(hashes), int(hashes.sum()), int(hashes @ np.arange(len(hashes), dtype=np.uint64)))


def _combine_hashes(summaries: list[_PartitionSummary]) -> tuple[int, int]:
    """Return the label hash and the order hash of the concatenated partitions."""
    row_count = label_hash = order_hash = 0
    for summary in summaries:
        order_hash += summary.order_hash + row_count * summary.label_hash
        label_hash += summary.label_hash
        row_count += summary.row_count
    return label_hash % 2**64, order_hash % 2**64


def _check_row_count(name: str, shape: tuple[int, ...], row_count: int) -> None:
    if shape[:1] != (row_count,):
        raise ValueError(f"{name} has the shape {shape}, but X has {row_count} rows")


def _slice_rows(values: Any, start: int, stop: int) -> Any:
    return getattr(values, "iloc", values)[start:stop]


def _split_in_memory(name: str, values: Any, boundaries: list[int]) -> list[Any]:
    """A slice keeps its container, and with it the index, the nulls and a categorical dtype."""
    if isinstance(values, Sequence) or not (hasattr(values, "shape") or hasattr(values, "null_count")):
        values = read_array(name, values)
    _check_row_count(name, getattr(values, "shape", (len(values),)), boundaries[-1])
    return [dask.delayed(_slice_rows(values, *bounds), traverse=False) for bounds in itertools.pairwise(boundaries)]


def _repartition(partitions: list[Any], lengths: Sequence[int], boundaries: list[int]) -> list[Any]:
    starts, result = [0, *itertools.accumulate(lengths[:-1])], []
    for start, stop in itertools.pairwise(boundaries):
        first = bisect.bisect_right(starts, start) - 1
        slices = [
            dask.delayed(_slice_rows)(partitions[index], max(0, start - starts[index]), stop - starts[index])
            for index in range(first, max(first + 1, bisect.bisect_left(starts, stop)))
        ]
        result.append(dask.delayed(concatenate_partitions)(slices))
    return result

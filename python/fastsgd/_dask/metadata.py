"""Scans each partition for its shape, levels and classes, and merges them into the problem of the whole collection."""

from collections import Counter
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._input.alignment import Dataset
from .._input.arrays import check_finite_range, read_float_array
from .._input.checks import prefix_errors
from .._input.containers import is_frame, is_numeric_pandas_frame
from .._input.features import MatrixMetadata, read_features, read_frame
from .._input.frames import FrameReader
from .._input.losses import LOSS_TRAITS
from .._input.schema import Level, Schema, sort_levels
from .._input.target import MAX_AMBIGUOUS_VALUE_COUNT, is_categorical, read_target_vector
from .._input.text import check_classes, check_levels
from .._model.options import ObjectiveOptions
from .._model.problem import Problem, read_problem

PartitionInput = tuple[int, Any, Any, Any, Any]  # the partition's index, and the fields of its `Dataset`


class PartitionMetadata(NamedTuple):
    row_count: int
    column_count: int
    schema: Schema | None
    coef_dtype: type
    declared_levels: dict[str, tuple[Level, ...]]  # of each categorical dtype
    targets: NDArray[Any]  # every class, or enough continuous values to distinguish them from classes
    has_categorical_target: bool
    label_counts: Counter[Any]  # of a y that is not numeric
    level_counts: dict[str, Counter[Any]]  # of each text or categorical column
    categorical_columns: set[str]


def prefix_partition_errors(index: int) -> AbstractContextManager[None]:
    return prefix_errors(f"in partition {index}")


def scan_partition(partition_input: PartitionInput, loss: str, is_classifier: bool) -> PartitionMetadata | None:
    """Return None if no row has a positive weight."""
    index, X, y, weights, _ = partition_input
    with prefix_partition_errors(index):
        if (row_count := X.shape[0]) == 0 == len(y):
            return None
        row_mask = None
        if weights is not None:
            row_mask = read_float_array("sample_weight", weights, (row_count,), allow_negative=False) > 0
            if not row_mask.any():
                return None
        if is_frame(X) and not is_numeric_pandas_frame(X):
            reader = FrameReader(X, row_mask)
            features, level_counts = read_frame(reader, reader.infer_schema(validate=False)), reader.count_text_values()
            full_schema = reader.infer_schema(include_unused_levels=True, validate=False)
            declared_levels = {spec.name: spec.levels or () for spec in full_schema}
            categorical_columns = set(filter(reader.is_categorical, level_counts))
        else:
            features, declared_levels = read_features(X, row_mask=row_mask), {}
            level_counts, categorical_columns = {}, set()
        values = read_target_vector(y, row_count, row_mask)
        if values.dtype.kind == "f":
            check_finite_range("y", values)
    values = values if row_mask is None else values[row_mask]
    label_counts = Counter(() if values.dtype.kind in "iuf" else values.tolist())
    if label_counts:
        targets = np.array(list(label_counts), values.dtype)
    elif not is_classifier and loss in LOSS_TRAITS and not LOSS_TRAITS[loss].is_classification:
        targets = values[[values.argmax()]]
    else:
        targets = np.unique(values)
        non_integers = targets[targets != np.rint(targets)]
        if non_integers.size or (loss == "auto" and not is_categorical(y)):
            targets = np.append(targets[: MAX_AMBIGUOUS_VALUE_COUNT + 1], non_integers[:1]).astype(values.dtype)
    return PartitionMetadata(
        row_count,
        features.column_count,
        features.schema,
        features.coef_dtype,
        declared_levels,
        targets,
        is_categorical(y),
        label_counts,
        level_counts,
        categorical_columns,
    )


def read_partitioned_problem(
    partitions: list[PartitionMetadata], options: ObjectiveOptions, has_offset: bool
) -> Problem:
    """Return a problem that has the loss, the classes and the columns of the collection, but placeholder rows."""
    first = partitions[0]
    targets = np.concatenate([partition.targets for partition in partitions])
    X = MatrixMetadata(len(targets), first.column_count, first.schema and _merge_schemas(partitions), first.coef_dtype)
    if options.loss == "auto" and first.has_categorical_target:
        options = replace(options, loss="log_loss")
    problem = read_problem(Dataset(X, targets, offset=0.0 if has_offset else None), options)
    _check_text(partitions, problem.target.classes is not None)
    return problem


def _merge_schemas(partitions: list[PartitionMetadata]) -> Schema:
    """Keep the levels that occur in some partition, in the order that the column's dtype declares, if any."""
    merged = []
    for index, spec in enumerate(partitions[0].schema or ()):
        level_lists = [partition.schema[index].levels for partition in partitions if partition.schema]
        if len({levels is None for levels in level_lists}) > 1:
            raise TypeError(f"X's column {spec.name!r} holds numbers in some partitions, and text or nulls in others")
        observed = {level for levels in level_lists for level in levels or ()}
        declared = [level for level in partitions[0].declared_levels.get(spec.name, ()) if level is not None]
        ordered = tuple(level for level in [*declared, None] if level in observed)
        merged.append(
            spec._replace(levels=(ordered if len(ordered) == len(observed) else sort_levels(observed)) or None)
        )
    return tuple(merged)


def _check_text(partitions: list[PartitionMetadata], has_classes: bool) -> None:
    """Check the values of all partitions together, so that the outcome does not depend on the partitioning."""
    label_counts: Counter[Any] = Counter()
    level_counts: dict[str, Counter[Any]] = {}
    for partition in partitions:
        label_counts.update(partition.label_counts)
        for name, counts in partition.level_counts.items():
            level_counts.setdefault(name, Counter()).update(counts)
    for name, counts in level_counts.items():
        check_levels(f"X's column {name!r}", counts, name in partitions[0].categorical_columns)
    if has_classes:
        check_classes(label_counts, partitions[0].has_categorical_target)

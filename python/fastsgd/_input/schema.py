"""The mapping from the columns of a frame to features, with one indicator feature for each level of a category."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

Level = str | bool | int | float | None  # None is the level of missing values


class ColumnSpec(NamedTuple):
    """A column of the frame, which is numeric if `levels` is None and otherwise categorical."""

    name: str
    levels: tuple[Level, ...] | None = None
    has_base: bool = False  # the first level has no feature

    @property
    def feature_names(self) -> list[str]:
        if self.levels is None:
            return [self.name]
        return [f"{self.name}[{'missing' if level is None else level}]" for level in self.levels[self.has_base :]]


Schema = tuple[ColumnSpec, ...]
SchemaTransform = Callable[[Schema], Schema]


def create_numeric_schema(names: Iterable[str]) -> Schema | None:
    """Return the schema of a frame with no categories, or None if there are no names."""
    return tuple(map(ColumnSpec, names)) or None


def list_feature_names(schema: Schema) -> tuple[str, ...]:
    return tuple(name for spec in schema for name in spec.feature_names)


def get_feature_names(schema: Schema | None) -> tuple[str, ...] | None:
    return None if schema is None else list_feature_names(schema)


def sort_levels(levels: Iterable[Level]) -> tuple[Level, ...]:
    """Numbers come first, then text, then the missing level."""
    return tuple(
        sorted(set(levels), key=lambda level: (level is None, isinstance(level, str), 0 if level is None else level))
    )


def assign_base_levels(schema: Schema, is_unpenalized: Callable[[str], bool], has_intercept: bool) -> Schema:
    """Give each unpenalized category a base level. With no intercept, the first keeps all its levels instead."""
    unpenalized = [spec.name for spec in schema if spec.levels and is_unpenalized(spec.name)][not has_intercept :]
    return tuple(spec._replace(has_base=spec.name in unpenalized) for spec in schema)


def has_default_names(schema: Schema) -> bool:
    """Whether the columns are numeric and labeled 0, 1, 2, ..., as pandas labels those of an array."""
    return all(spec == ColumnSpec(str(index)) for index, spec in enumerate(schema))


def _get_named_factors(factors: Any, schema: Schema) -> dict[str, Any] | None:
    """Return `penalty_factor` by name, if it is a mapping, or a pandas Series whose labels are names."""
    if not isinstance(factors, Mapping):
        labels = factors.index if hasattr(factors, "iloc") else ()
        are_column_labels = len(labels) and set(map(str, labels)) == {spec.name for spec in schema}
        if not are_column_labels and not any(isinstance(label, str) for label in labels):
            return None
        if list(labels) == [spec.name for spec in schema]:  # by position, which also handles repeated names
            return None
    return {str(name): factor for name, factor in factors.items()}


def find_unpenalized_columns(factors: Any, schema: Schema) -> set[str]:
    """Return the names of the frame's columns whose `penalty_factor` is zero."""
    by_name = _get_named_factors(factors, schema)
    if by_name is None and np.shape(factors) == (len(schema),):
        by_name = dict(zip((spec.name for spec in schema), factors, strict=True))
    return {name for name, factor in (by_name or {}).items() if np.array_equal(factor, 0)}


def expand_penalty_factors(factors: Any, schema: Schema) -> Any:
    """Return a factor for each feature, from factors by name, by column of the frame, or by feature."""
    if (by_name := _get_named_factors(factors, schema)) is None:
        if np.shape(factors) != (len(schema),):
            return factors
        return [factor for spec, factor in zip(schema, factors, strict=True) for _ in spec.feature_names]
    if unknown := by_name.keys() - {spec.name for spec in schema} - {*list_feature_names(schema)}:
        raise ValueError(f"penalty_factor names {sorted(unknown)}, which are not among the columns of X")
    return [by_name.get(column, by_name.get(spec.name, 1)) for spec in schema for column in spec.feature_names]

"""Reads pandas, polars and Arrow frames. A category stays one array of codes."""

import sys
from collections import Counter
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray

from .arrays import IndexArray, RowMask, convert_to_float64
from .checks import emit_warning
from .schema import ColumnSpec, Level, Schema, sort_levels
from .text import check_levels

Factorization = tuple[NDArray[Any], list[Any]]  # each row's index in the list of values, whose last is None


class FrameReader:
    def __init__(self, X: Any, row_mask: RowMask = None) -> None:
        """Only the `row_mask` rows decide a column's type and levels."""
        frame = nw.from_native(X if type(X).__name__ != "RecordBatch" else sys.modules["pyarrow"].table(X))
        if isinstance(frame, nw.LazyFrame):
            raise TypeError("X is a lazy frame: collect() it first")
        self.frame, self.row_count, self.row_mask = frame, len(frame), row_mask
        self.keys = {str(key): key for key in frame.columns}
        if len(self.keys) < len(frame.columns):
            raise ValueError(f"X has column labels that are equal as text: {frame.columns}")
        self.factorizations: dict[str, Factorization] = {}
        self.column_kinds: dict[str, str] = {}
        self.value_counts: dict[str, Counter[Any]] = {}

    def take_rows(self, rows: IndexArray) -> Any:
        if self.frame.implementation.is_pyarrow():
            table = self.frame.to_native()
            return table.from_arrays([*map(_widen_arrow_type, table.columns)], table.column_names).take(rows)
        return self.frame[rows].to_native()

    def has_text(self) -> bool:
        return any(self._get_kind(name) == "category" for name in self.keys)

    def infer_schema(self, include_unused_levels: bool = False, validate: bool = True) -> Schema:
        """Levels are sorted, unless the column's type declares an order. `validate` applies `check_levels` to them."""
        if validate:
            for name, counts in self.count_text_values().items():
                check_levels(f"X's column {name!r}", counts, self.is_categorical(name))
        return tuple(
            ColumnSpec(name)
            if self._get_kind(name) == "number"
            else ColumnSpec(name, self._find_levels(name, include_unused_levels))
            for name in self.keys
        )

    def is_categorical(self, name: str) -> bool:
        return self._get_series(name).dtype in (nw.Categorical, nw.Enum)

    def count_text_values(self) -> dict[str, Counter[Any]]:
        """Return the number of weighted rows that hold each value, for each text or categorical column."""
        return {name: self._count_values(name) for name in self.keys if self._get_kind(name) == "category"}

    def encode(self, schema: Schema) -> NDArray[Any] | tuple[Any, ...]:
        """Return the view for `_core`. Columns are matched by name, and levels by value."""
        if missing := [spec.name for spec in schema if spec.name not in self.keys]:
            raise ValueError(f"X lacks columns that the model was fitted with: {missing}")
        if all(spec.levels is None for spec in schema):
            if any(self._get_sparse_array(spec.name) is not None for spec in schema):
                return self._encode_csr(schema)
            return np.array([self._read_numbers(spec.name) for spec in schema]).T
        encoded_columns, feature_count = [], 0
        for spec in schema:
            is_numeric = spec.levels is None
            values = self._read_numbers(spec.name) if is_numeric else self._compute_feature_indices(spec, feature_count)
            encoded_columns.append((values, feature_count))
            feature_count += 1 if spec.levels is None else len(spec.levels) - spec.has_base
        return encoded_columns, self.row_count, feature_count

    def _get_sparse_array(self, name: str) -> Any:
        """Return the pandas SparseArray of a numeric column whose fill value is zero, or None."""
        array: Any = getattr(self._get_series(name).to_native(), "array", None)
        is_sparse = hasattr(array, "sp_values") and array.dtype.kind in "fiu" and array.fill_value == 0
        return array if is_sparse else None

    def _encode_csr(self, schema: Schema) -> tuple[NDArray[np.float64], NDArray[np.int64], NDArray[np.int64], int]:
        row_indices, values = [], []
        for spec in schema:
            if (array := self._get_sparse_array(spec.name)) is None:
                column = self._read_numbers(spec.name)
                row_indices.append(np.flatnonzero(column))
                values.append(column[row_indices[-1]])
            else:
                row_indices.append(array.sp_index.to_int_index().indices)
                values.append(array.sp_values)
        rows = np.concatenate(row_indices)
        order = np.argsort(rows, kind="stable")
        columns = np.repeat(np.arange(len(schema)), list(map(len, values)))
        offsets = np.cumulative_sum(np.bincount(rows, minlength=self.row_count), include_initial=True)
        return np.concatenate(values, dtype=np.float64)[order], columns[order], offsets, len(schema)

    def _get_series(self, name: str) -> Any:
        return self.frame.get_column(self.keys[name])

    def _get_kind(self, name: str) -> str:
        if name not in self.column_kinds:
            self.column_kinds[name] = self._infer_kind(name)
        return self.column_kinds[name]

    def _infer_kind(self, name: str) -> str:
        series = self._get_series(name)
        native = series.to_native()
        if series.implementation.is_pandas_like():
            if native.dtype == object:  # narwhals would guess from the first 100 rows
                return _infer_object_kind(native.to_numpy(), self.row_mask)
            if native.dtype.kind in "fiub":
                return "boolean" if native.dtype.kind == "b" else "number"
        dtype = series.dtype
        if dtype in (nw.Object, nw.Unknown):
            return _infer_object_kind(np.fromiter(series.to_list(), object), self.row_mask)
        if dtype.is_numeric():
            return "number"
        if dtype in (nw.Boolean, nw.String, nw.Categorical, nw.Enum):
            return "boolean" if dtype == nw.Boolean else "category"
        raise TypeError(
            f"X's column {name!r} has the type {dtype}: convert it to a numeric or categorical dtype, or drop it"
        )

    def _read_numbers(self, name: str) -> NDArray[np.float64]:
        series = self._get_series(name)
        if series.dtype != nw.Float64 and series.null_count():
            is_null = series.is_null().to_numpy()
            if (is_missing := is_null if self.row_mask is None else is_null & self.row_mask).any():
                raise ValueError(f"X contains a missing number at row {is_missing.argmax()}, column {name!r}")
        if self.row_count and self._get_kind(name) == "category":
            raise TypeError(f"X's column {name!r} holds categories, but the model was fitted with a numeric column")
        if series.dtype in (nw.Int128, nw.UInt128):  # NumPy has no such type
            series = series.cast(nw.Float64)
        values = convert_to_float64(f"X's column {name!r}", series.to_numpy(), self.row_mask)
        return np.require(values, None, ["C", "A"])

    def _factorize(self, name: str) -> Factorization:
        """narwhals has no codes, and each library's own are many times faster than a replacement by value."""
        if name not in self.factorizations:
            series = self._get_series(name)
            native = series.to_native()
            if series.implementation.is_pyarrow():
                codes, values = _factorize_arrow(native)
            elif not series.implementation.is_pandas_like():
                is_enum = series.dtype == nw.Enum
                values = (
                    native.dtype.categories if is_enum else native.unique(maintain_order=True).drop_nulls()
                ).to_list()
                codes = (
                    native.replace_strict(values, range(len(values)), default=-1)
                    if values and self.row_count
                    else np.full(self.row_count, -1)
                )
            elif hasattr(native.dtype, "pyarrow_dtype"):
                codes, values = _factorize_arrow(native.array.__arrow_array__())
            else:
                codes, values = (
                    (native.cat.codes, native.cat.categories) if native.dtype == "category" else native.factorize()
                )
                values = values.tolist()
            self.factorizations[name] = np.asarray(codes), [*map(_to_builtin, values), None]
        return self.factorizations[name]

    def _count_values(self, name: str) -> Counter[Any]:
        if name in self.value_counts:
            return self.value_counts[name]
        codes, values = self._factorize(name)
        codes = codes if self.row_mask is None else codes[self.row_mask]
        # Adding 1 gives the null code, -1, a bin.
        row_counts = np.roll(np.bincount(np.add(codes, 1, dtype=np.intp), minlength=len(values)), -1)
        counts: Counter[Any] = Counter()
        for value, row_count in zip(values, row_counts.tolist(), strict=True):
            if row_count:
                counts[value] = counts.get(value, 0) + row_count
        if any(isinstance(value, float) for value in counts) and (text := [v for v in counts if isinstance(v, str)]):
            raise TypeError(f"X's column {name!r} mixes numbers with text such as {text[0]!r}: convert it to one type")
        self.value_counts[name] = counts
        return counts

    def _find_levels(self, name: str, include_unused: bool) -> tuple[Level, ...]:
        series, values = self._get_series(name), list(self._count_values(name))
        is_ordered = series.dtype == nw.Enum or str(getattr(series.to_native(), "dtype", "")) == "category"
        if include_unused:
            values = [*([False, True] if series.dtype == nw.Boolean else self._factorize(name)[1][:-1]), *values]
        levels = map(_convert_to_level, values)
        return tuple(dict.fromkeys(levels)) if is_ordered else sort_levels(levels)

    def _compute_feature_indices(self, spec: ColumnSpec, first_index: int) -> NDArray[np.int32]:
        """Return the index of the indicator feature that is 1 in each row, or -1."""
        assert spec.levels is not None
        codes, values = self._factorize(spec.name)
        feature_indices = {level: first_index + k - spec.has_base for k, level in enumerate(spec.levels)}
        if spec.has_base:
            feature_indices[spec.levels[0]] = -1
        levels = list(map(_convert_to_level, values))
        if any(level not in feature_indices for level in levels) and (
            unseen := [
                level for level in map(_convert_to_level, self._count_values(spec.name)) if level not in feature_indices
            ]
        ):
            examples = ", ".join("missing" if level is None else repr(level) for level in unseen[:5])
            message = f"X's column {spec.name!r} has {len(unseen)} levels that the model has not seen"
            emit_warning(f"{message}, which contribute nothing: {examples}")
        return np.array([feature_indices.get(level, -1) for level in levels], np.int32)[codes]


def _infer_object_kind(values: NDArray[Any], row_mask: RowMask) -> str:
    """A column of only nulls is a category, whose one level is the missing level."""
    values = values if row_mask is None else values[row_mask]
    types = {cls for cls in set(map(type, values)) if cls.__name__ not in ("NoneType", "NAType", "NaTType")}
    if any(issubclass(cls, (str, bytes)) for cls in types):
        return "category"
    if float in types and all(value != value for value in values if type(value) is float):
        types.remove(float)
    return "category" if not types else "boolean" if types <= {bool, np.bool_} else "number"


def _widen_arrow_type(column: Any) -> Any:
    """Arrow cannot take rows of string views, or unify chunks' dictionaries that overflow their index type."""
    pa = sys.modules["pyarrow"]
    if pa.types.is_dictionary(column.type):
        return column.cast(pa.dictionary(pa.int32(), column.type.value_type, column.type.ordered))
    return column.cast(pa.large_string()) if pa.types.is_string_view(column.type) else column


def _factorize_arrow(column: Any) -> Factorization:
    encoded = _widen_arrow_type(column).dictionary_encode().combine_chunks()
    return encoded.indices.cast("int64").fill_null(-1), encoded.dictionary.to_pylist()


def _to_builtin(value: Any) -> Any:
    """Convert NumPy scalars and subclasses such as enums to the built-in type that they equal, and NaN to None."""
    if type(value) in (str, int, bool):
        return value
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, float):
        return float(value) if value == value else None
    return int(value) if isinstance(value, int) and not isinstance(value, bool) else value


def _convert_to_level(value: object) -> Level:
    """Levels have built-in types, so that they can be saved. Others, such as intervals, are converted to strings."""
    return value if value is None or isinstance(value, (str, int, float)) else str(value)

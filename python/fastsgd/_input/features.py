"""Converts the container of X to a view that `_core` reads without a copy. `_core` validates the values."""

import mmap
import re
import sys
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .arrays import (
    MAX_MAGNITUDE,
    FloatArray,
    IndexArray,
    RowMask,
    convert_to_float64,
    fill_ignored_nonfinite,
    fill_ignored_rows,
    get_row_mask,
    read_array,
    read_sample_weights,
)
from .containers import get_imported_module, is_dask, is_frame, is_numeric_pandas_frame
from .resources import check_memory_limit, resolve_thread_count
from .schema import (
    Schema,
    SchemaTransform,
    create_numeric_schema,
    get_feature_names,
    has_default_names,
    list_feature_names,
)

if TYPE_CHECKING:
    from .._core import _View
    from .frames import FrameReader

MAX_CACHED_FILE_BYTES = 2**26  # a memory-mapped file up to this size is assumed to be in the page cache


class MatrixMetadata(NamedTuple):
    """The shape and schema of an X whose rows are not in this process."""

    row_count: int
    column_count: int
    schema: Schema | None
    coef_dtype: type


class Features(NamedTuple):
    view: _View
    row_count: int
    column_count: int
    schema: Schema | None = None  # of a frame whose columns have names
    is_zero_in_ignored_rows: bool = False

    @property
    def is_sparse(self) -> bool:
        return isinstance(self.view, tuple)

    @property
    def is_csr(self) -> bool:
        return isinstance(self.view, tuple) and len(self.view) == 4

    @property
    def coef_dtype(self) -> type:
        """The dtype that scikit-learn would give to the coefficients."""
        values = self.view[0] if isinstance(self.view, tuple) else self.view
        return np.float32 if getattr(values, "dtype", None) == np.float32 else np.float64

    @property
    def entry_count(self) -> int:
        if not isinstance(self.view, tuple):
            return self.view.size
        return len(self.view[0]) * (1 if self.is_csr else self.row_count)

    def drop_empty_columns(self) -> tuple[Features, IndexArray | None]:
        """Return a CSR X without its empty columns, and the indices of the others.

        An invalid X is returned unchanged with None, so that the error from `_core` names the caller's column.
        """
        values, indices, offsets = self.view[:3]
        indices = indices[: offsets[-1]]
        if not (indices.size and 0 <= indices.min() <= indices.max() < self.column_count):
            return self, None
        if not np.abs(values).max(initial=0) <= np.float64(MAX_MAGNITUDE):
            return self, None
        if 100 * indices.size < self.column_count:
            kept_columns, new_indices = np.unique(indices, return_inverse=True)
        else:
            index_map = np.zeros(self.column_count, indices.dtype)
            index_map[indices] = 1
            kept_columns = np.flatnonzero(index_map != 0)
            index_map[kept_columns] = np.arange(len(kept_columns))
            new_indices = index_map[indices]
        view = values, new_indices.astype(indices.dtype, copy=False), offsets, len(kept_columns)
        return Features(view, self.row_count, len(kept_columns)), kept_columns

    def create_data(self, center: bool, thread_count: int, weights: FloatArray | None = None) -> _core.Data:
        """X is copied only if it has duplicate entries, or an invalid value in a row of weight zero."""
        thread_count = resolve_thread_count(thread_count, self.entry_count)
        try:
            return _core.Data(self.view, center, thread_count, weights, _is_on_disk(self.view))
        except _core.DuplicateEntries:
            summed = sys.modules["scipy.sparse"].csr_array(
                self.view[:3], (self.row_count, self.column_count), copy=True
            )
            summed.sum_duplicates()
            repaired = self._replace(view=_create_csr_view(summed))
        except ValueError as error:
            row_mask = get_row_mask(weights)
            if row_mask is None or self.is_zero_in_ignored_rows or not str(error).startswith("X contains"):
                raise self.add_column_name(error) from None
            repaired = self._replace(view=self._zero_ignored_rows(row_mask), is_zero_in_ignored_rows=True)
        return repaired.create_data(center, thread_count, weights)

    def _zero_ignored_rows(self, row_mask: NDArray[np.bool_]) -> _View:
        view = self.view
        if not isinstance(view, tuple):
            check_memory_limit(view.nbytes / 8, lambda: "copy without the non-finite values in rows of weight zero")
            return fill_ignored_rows(view, row_mask)
        if self.is_csr:
            values, indices, offsets, column_count = view
            entry_mask = np.repeat(row_mask, np.diff(offsets))
            return fill_ignored_rows(values[: offsets[-1]], entry_mask), indices[: offsets[-1]], offsets, column_count
        columns = [(fill_ignored_nonfinite(values, row_mask), first_index) for values, first_index in view[0]]
        return columns, *view[1:]

    def add_column_name(self, error: ValueError) -> ValueError:
        """Replace the column index in an error from `_core` by the feature name."""
        if not (names := get_feature_names(self.schema)):
            return error
        return ValueError(re.sub(r"column (\d+)$", lambda match: f"column {names[int(match[1])]!r}", str(error)))


def _is_on_disk(view: object) -> bool:
    if getattr(view, "nbytes", 0) <= MAX_CACHED_FILE_BYTES:
        return False
    while isinstance(view, (np.ndarray, memoryview)):
        view = view.base if isinstance(view, np.ndarray) else view.obj
    return isinstance(view, mmap.mmap)


def read_features(
    X: Any, schema: Schema | None = None, transform_schema: SchemaTransform | None = None, row_mask: RowMask = None
) -> Features:
    """A frame is encoded by `schema`, or with None by its inferred schema after `transform_schema`.

    Only the `row_mask` rows contribute levels, and the others may hold any value.
    """
    if type(X) is np.ndarray:
        return _read_matrix(X, None, row_mask)
    if isinstance(X, MatrixMetadata):
        schema = X.schema and (transform_schema(X.schema) if transform_schema else X.schema)
        shape = X.row_count, len(list_feature_names(schema)) if schema else X.column_count
        return Features(np.broadcast_to(X.coef_dtype(0), shape), *shape, schema)
    if is_dask(X):
        raise TypeError("X is a Dask collection, which is not supported here: compute() it first")
    if not is_frame(X):
        return _read_matrix(X, None, row_mask)
    if is_numeric_pandas_frame(X):
        inferred = create_numeric_schema(map(str, X.columns))
        if inferred is None or schema is None or schema == inferred or _is_matched_by_position(inferred, schema):
            return _read_matrix(X, inferred if schema is None or schema == inferred else None)
    from .frames import FrameReader

    reader = FrameReader(X, row_mask)
    if schema is not None and has_default_names(schema) and any(spec.name not in reader.keys for spec in schema):
        schema = create_numeric_schema(reader.keys)
    if schema is None:
        schema = transform_schema(reader.infer_schema()) if transform_schema else reader.infer_schema()
    return read_frame(reader, schema)


def read_weighted_features(
    X: Any, sample_weight: object, schema: Schema | None = None, transform_schema: SchemaTransform | None = None
) -> tuple[Features, FloatArray | None]:
    """Return X and the weights. If X must be converted, the conversion skips the rows of weight zero."""
    if sample_weight is not None and _needs_conversion(X):
        weights = read_sample_weights(sample_weight, len(X))
        return read_features(X, schema, transform_schema, get_row_mask(weights)), weights
    features = read_features(X, schema, transform_schema)
    return features, read_sample_weights(sample_weight, features.row_count)


def _needs_conversion(X: object) -> bool:
    if isinstance(X, np.ndarray):
        return X.ndim == 2 and (X.dtype.kind == "O" or type(X) is not np.ndarray)
    return type(X) in (list, tuple) or is_frame(X)


def _is_matched_by_position(inferred: Schema, fitted: Schema) -> bool:
    """Default labels are matched by name where the other schema has them too, and otherwise by position."""
    default_count = has_default_names(inferred) + has_default_names(fitted)
    has_all_names = {spec.name for spec in fitted} <= {spec.name for spec in inferred}
    return default_count == 2 or (default_count == 1 and not has_all_names)


def read_frame(reader: FrameReader, schema: Schema) -> Features:
    view = reader.encode(schema)
    if not isinstance(view, tuple):
        return _read_matrix(view, schema)
    if view[-1] == 0 and reader.row_count:
        raise ValueError("X has no columns, once the base level of each category is dropped")
    return Features(view, reader.row_count, view[-1], schema)


def _read_matrix(X: Any, schema: Schema | None, row_mask: RowMask = None) -> Features:
    sparse = None if type(X) is np.ndarray else get_imported_module("scipy.sparse")
    is_sparse = sparse is not None and sparse.issparse(X)
    if not is_sparse:
        X = read_array("X", X, row_mask)
    if X.ndim != 2:
        hint = ": use X.reshape(-1, 1) for one column, or X.reshape(1, -1) for one row" if X.ndim == 1 else ""
        raise ValueError(f"X must have two dimensions, but has the shape {X.shape}{hint}")
    if X.shape[1] == 0:
        raise ValueError("X has no columns")
    return Features(
        _create_csr_view(X) if is_sparse else _create_dense_view(X, row_mask), X.shape[0], X.shape[1], schema
    )


def _create_dense_view(X: NDArray[Any], row_mask: RowMask) -> _View:
    return X if X.dtype.kind in "fiub" else convert_to_float64("X", X, row_mask)


def _create_csr_view(X: Any) -> _View:
    if X.format != "csr":
        try:
            X = type(X)(X)  # shares the arrays; SciPy's conversions do not validate their input
            if hasattr(X, "check_format"):
                X.check_format(full_check=True)
        except ValueError as error:
            raise ValueError(f"X is a corrupt sparse matrix: {error}") from None
        X = X.tocsr()
    if X.indptr.shape != (X.shape[0] + 1,):
        raise ValueError(f"X is a corrupt sparse matrix: indptr has {X.indptr.size} entries for {X.shape[0]} rows")
    if X.indices.dtype.kind not in "iu" or X.indptr.dtype.kind not in "iu":
        raise ValueError("X is a corrupt sparse matrix: indices and indptr must be integers")
    values = X.data if X.data.dtype == np.float32 else convert_to_float64("X", read_array("X", X.data))
    index_dtype = np.int32 if X.indices.dtype == X.indptr.dtype == np.int32 else np.int64
    return (
        np.require(values, None, ["C", "A"]),
        np.require(X.indices, index_dtype, ["C", "A"]),
        np.require(X.indptr, index_dtype, ["C", "A"]),
        X.shape[1],
    )

"""Conversion and validation of array arguments. Rows of weight zero are ignored, and may hold any value."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .containers import get_imported_module

FloatArray = NDArray[np.float64]
IndexArray = NDArray[np.intp]
RowMask = NDArray[np.bool_] | None  # true for the rows of positive weight; None means all rows

MAX_MAGNITUDE = 1e140  # sums of the squares of larger values overflow


def _format_position(flat_index: int, shape: tuple[int, ...], axis_name: str = "row") -> str:
    index = np.unravel_index(flat_index, shape)
    return "".join(f"{prefix} {i}" for prefix, i in zip((f" at {axis_name}", ", column"), index, strict=False))


def get_row_mask(weights: FloatArray | None) -> RowMask:
    """Return the rows that determine the levels, the classes and the domain of y."""
    return None if weights is None or weights.all() else weights > 0


def fill_ignored_rows(values: NDArray[Any], row_mask: NDArray[np.bool_], fill_value: object = 0) -> NDArray[Any]:
    """Return a copy that has `fill_value` in the rows of weight zero."""
    filled = values.copy(order="K")
    filled[~row_mask] = fill_value
    return filled


def _to_numpy(value: Any) -> NDArray[Any]:
    """`np.asarray`, except where it would turn a null into a label, or cannot convert the type."""
    library = type(value).__module__.partition(".")[0]
    if library == "pyarrow" and hasattr(value, "columns"):
        return np.column_stack([_to_numpy(column) for column in value.columns])
    if library == "pyarrow" and getattr(value, "null_count", False):
        return np.array(value.to_pylist(), object)
    if library == "polars" and str(getattr(value, "dtype", "")) in ("Int128", "UInt128"):
        return np.array(value.to_list())
    result = np.asarray(value)
    if result.dtype.kind in "SU" and isinstance(value, (list, tuple)):
        objects = np.array(value, object)  # NumPy formats the numbers in a list that has text, NaN included
        if not all(issubclass(item_type, (str, bytes)) for item_type in set(map(type, objects.flat))):
            return objects
    return result.astype(object) if hasattr(result.dtype, "na_object") else result


def read_array(name: str, value: Any, row_mask: RowMask = None) -> NDArray[Any]:
    """Convert without a copy where possible. Raise if the conversion would lose information in the `row_mask` rows."""
    if type(value) is np.ndarray and value.dtype.kind in "fiub":
        return value
    numpy_ma = get_imported_module("numpy.ma")
    if numpy_ma and numpy_ma.is_masked(value):
        mask = value.mask
        if row_mask is not None and mask.shape[:1] == row_mask.shape:
            mask = fill_ignored_rows(mask, row_mask)
        if mask.any():
            position = _format_position(int(np.argmax(mask)), value.shape)
            raise ValueError(f"{name} has a masked value{position}: fill it or drop the row")
    try:
        result = _to_numpy(value)
    except ValueError as error:
        raise ValueError(f"{name} is not a rectangular array: {error}") from None
    if result.dtype.kind == "c":
        raise TypeError(f"{name} has complex values, and must be real")
    if result.dtype.kind in "MmV":
        raise TypeError(f"{name} has the type {result.dtype}: convert it to a numeric dtype")
    return result


def convert_to_float64(name: str, values: NDArray[Any], row_mask: RowMask = None) -> FloatArray:
    if values.dtype.kind in "SUT":
        example = f" such as {values.item(0)!r}" if values.size else ""
        raise TypeError(f"{name} must hold numbers, not text{example}")
    if values.dtype.kind == "O" and row_mask is not None and values.shape[:1] == row_mask.shape:
        values = fill_ignored_rows(values, row_mask)
    try:
        return values.astype(np.float64, copy=False)
    except TypeError, ValueError, OverflowError:
        index, item = next((i, v) for i, v in enumerate(values.flat) if v is not None and not _is_number(v))
        raise TypeError(f"{name} must hold numbers, but has {item!r}{_format_position(index, values.shape)}") from None


def _is_number(value: Any) -> bool:
    try:
        float(value)
    except TypeError, ValueError, OverflowError:
        return False
    return True


def fill_ignored_nonfinite(values: NDArray[Any], row_mask: RowMask) -> NDArray[Any]:
    """If `check_finite_range` would raise, return a copy whose rows of weight zero repeat the first weighted row."""
    if row_mask is None or values.dtype.kind != "f":
        return values
    if -MAX_MAGNITUDE <= float(values.min()) <= float(values.max()) <= MAX_MAGNITUDE:
        return values
    first = values[row_mask.argmax()]
    return fill_ignored_rows(values, row_mask, first if (np.abs(first) <= np.float64(MAX_MAGNITUDE)).all() else 0)


def check_finite_range(name: str, values: NDArray[Any], axis_name: str = "row") -> tuple[float, float]:
    """Return the minimum and the maximum. Raise on NaN, infinity or a magnitude over `MAX_MAGNITUDE`."""
    low, high = float(values.min()), float(values.max())
    if not -MAX_MAGNITUDE <= low <= high <= MAX_MAGNITUDE:
        index = int(np.argmin(np.abs(values.astype(np.float64)) <= MAX_MAGNITUDE))
        value = values.flat[index]
        cause = "NaN" if np.isnan(value) else "infinity" if np.isinf(value) else "a value beyond 1e140"
        raise ValueError(f"{name} contains {cause}{_format_position(index, values.shape, axis_name)}")
    return low, high


def read_float_array(
    name: str,
    value: object,
    shape: tuple[int, ...],
    *,
    allow_negative: bool = True,
    axis_name: str = "row",
    row_mask: RowMask = None,
) -> FloatArray:
    """Return finite float64 values of this shape. A scalar is broadcast, and a trailing axis of length 1 is removed."""
    values = convert_to_float64(name, read_array(name, value, row_mask), row_mask)
    if values.ndim == 0:
        values = np.full(shape, values)
    elif values.shape == (*shape, 1):
        values = values[..., 0]
    if values.shape != shape:
        raise ValueError(f"{name} has the shape {values.shape}, but X needs {shape}")
    values = fill_ignored_nonfinite(values, row_mask)
    if values.size and check_finite_range(name, values, axis_name)[0] < 0 and not allow_negative:
        index = int(np.argmax(values < 0))
        position = _format_position(index, shape, axis_name)
        raise ValueError(f"{name} must not be negative, but is {values.flat[index]:g}{position}")
    return values


def read_sample_weights(sample_weight: object, row_count: int) -> FloatArray | None:
    if sample_weight is None:
        return None
    weights = read_float_array("sample_weight", sample_weight, (row_count,), allow_negative=False)
    if row_count and not weights.max() > 1e-290:
        raise ValueError("sample_weight is zero in every row")
    return weights


def read_offsets(
    offset: ArrayLike | None, row_count: int, output_count: int, weights: FloatArray | None = None
) -> FloatArray | None:
    """Return an array of the shape (row_count, output_count), or None for None."""
    if offset is None:
        return None
    row_mask, shape = get_row_mask(weights), (row_count, output_count)
    if output_count > 1 and np.ndim(offset) == 2 and np.shape(offset)[1] > 1:
        return read_float_array("offset", offset, shape, row_mask=row_mask)
    return np.broadcast_to(read_float_array("offset", offset, (row_count,), row_mask=row_mask)[:, None], shape)

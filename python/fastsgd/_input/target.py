"""Reads y: infers the loss where it is "auto", encodes the classes, and checks the loss's domain."""

from numbers import Number
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .arrays import (
    MAX_MAGNITUDE,
    FloatArray,
    IndexArray,
    RowMask,
    check_finite_range,
    convert_to_float64,
    fill_ignored_nonfinite,
    fill_ignored_rows,
    get_row_mask,
    read_array,
)
from .containers import is_frame
from .losses import LOSS_TRAITS

MAX_AMBIGUOUS_VALUE_COUNT = 100

EncodedLabels = tuple[FloatArray, NDArray[Any]]  # each row's index in the sorted classes, and those classes


class Target(NamedTuple):
    loss: str
    values: FloatArray  # a label is encoded as its index in `classes`
    classes: NDArray[Any] | None

    @property
    def is_translation_invariant(self) -> bool:
        """Whether the loss is a function of the residual."""
        return self.classes is None and LOSS_TRAITS[self.loss].is_translation_invariant

    @property
    def output_count(self) -> int:
        return 1 if self.classes is None or len(self.classes) == 2 else len(self.classes)


def read_target(
    y: object, row_count: int, loss: str, weights: FloatArray | None, power: float, is_classifier: bool = False
) -> Target:
    row_mask = get_row_mask(weights)
    values = read_target_vector(y, row_count, row_mask)
    may_have_classes = loss == "auto" or is_classifier or LOSS_TRAITS[loss].is_classification
    binary_labels = _encode_binary_labels(values, row_mask) if may_have_classes else None
    if loss == "auto":
        loss = "log_loss" if binary_labels or is_categorical(y) else _infer_loss(values, row_mask)
    if is_classifier or LOSS_TRAITS[loss].is_classification:
        return Target(loss, *(binary_labels or _encode_labels(values, row_mask, loss)))
    targets = _read_continuous_targets(values, row_mask, loss, power)
    if LOSS_TRAITS[loss].has_log_link and not targets.any():
        raise ValueError(f"y is zero in every row, which loss={loss!r} cannot fit: its log link never reaches zero")
    return Target(loss, targets, None)


def is_categorical(y: Any) -> bool:
    if isinstance(y, np.ndarray):
        return False
    if is_frame(y):  # of one column
        dtype = next(iter(y.dtypes if hasattr(y, "dtypes") else y.schema.types), "")
    else:
        dtype = getattr(y, "dtype", getattr(y, "type", ""))
    return str(dtype).lower().startswith(("category", "categorical", "enum", "dictionary"))


def check_text_classes(y: object, target: Target, weights: FloatArray | None) -> None:
    """Raise if text labels are measurements or timestamps, and warn if they look mistyped."""
    if target.classes is not None and target.classes.dtype.kind not in "biuf":
        from .text import check_classes

        counts = np.bincount(target.values.astype(np.intp), get_row_mask(weights), len(target.classes))
        check_classes(dict(zip(target.classes.tolist(), map(int, counts), strict=True)), is_categorical(y))


def encode_targets(y: object, row_count: int, reference: Target, weights: FloatArray | None, power: float) -> Target:
    """Read y under the loss and the classes of `reference`."""
    row_mask = get_row_mask(weights)
    values = read_target_vector(y, row_count, row_mask)
    if reference.classes is None:
        return reference._replace(values=_read_continuous_targets(values, row_mask, reference.loss, power))
    classes = reference.classes
    if classes.dtype.kind in "biuf" and values.dtype.kind in "biuf":
        class_indices = np.searchsorted(classes[:-1], values)
        is_unknown = classes.take(class_indices) != values
    else:
        index_by_label = {label: k for k, label in enumerate(classes.tolist())}
        class_indices = np.array([index_by_label.get(label, -1) for label in values.tolist()])
        is_unknown = class_indices < 0
        class_indices[is_unknown] = 0
    if np.count_nonzero(is_unknown := is_unknown if row_mask is None else is_unknown & row_mask):
        row = int(is_unknown.argmax())
        raise ValueError(f"y has {values.tolist()[row]!r} at row {row}, which is not among the classes {classes}")
    return Target(reference.loss, class_indices.astype(np.float64), classes)


def read_classes(classes: Any) -> NDArray[Any]:
    """Return the distinct labels of a list, sorted."""
    values = read_array("classes", sorted(classes) if isinstance(classes, (set, frozenset)) else classes)
    if values.ndim != 1 or len(set(values.tolist())) < 2:
        raise ValueError(f"classes must list at least two labels, not {classes!r}")
    values = read_target_vector(values, len(values))
    return (_encode_binary_labels(values, None) or _encode_labels(values, None, "log_loss"))[1]


def read_target_vector(y: object, row_count: int, row_mask: RowMask = None) -> NDArray[Any]:
    """Return y as a vector. Rows outside `row_mask` get a valid value if they lack one."""
    if y is None:
        raise TypeError("y is None, and must hold a target for each row of X")
    values = read_array("y", y, row_mask)
    if values.ndim == 2 and values.shape[1] > 1:
        raise ValueError(
            f"y has {values.shape[1]} columns, and must have one: fit each in turn, "
            "or use scikit-learn's MultiOutputClassifier or MultiOutputRegressor"
        )
    if values.shape not in ((row_count,), (row_count, 1)):
        raise ValueError(f"y has the shape {values.shape}, but X has {row_count} rows")
    values = values.reshape(row_count)
    if row_mask is not None and not row_mask.any() and values.dtype.kind == "O":
        return np.zeros(row_count)
    if values.dtype.kind == "O":
        values = _convert_objects(values, row_mask, is_categorical(y))
    return fill_ignored_nonfinite(values, row_mask)


def _is_null(value: object) -> bool:
    return (
        value is None or type(value).__name__ in ("NAType", "NaTType") or (isinstance(value, float) and value != value)
    )


def _convert_objects(values: NDArray[Any], row_mask: RowMask, has_categories: bool) -> NDArray[Any]:
    """Convert numeric objects to a numeric dtype. Text is unchanged, and other categories become text."""
    value_types = set(map(type, values))
    if all(issubclass(value_type, (str, bytes)) for value_type in value_types):
        return values
    if row_mask is not None and len(value_types) > 1:
        first = int(row_mask.argmax())
        if _is_null(values[first]):
            raise ValueError(f"y has a missing value, {values[first]!r}, at row {first}")
        return _convert_objects(fill_ignored_rows(values, row_mask, values[first : first + 1]), None, has_categories)
    are_numbers = all(issubclass(value_type, (Number, np.bool_)) for value_type in value_types)
    if not are_numbers and (row := next((i for i, value in enumerate(values) if _is_null(value)), None)) is not None:
        raise ValueError(f"y has a missing value, {values[row]!r}, at row {row}")
    if any(issubclass(value_type, (str, bytes)) for value_type in value_types):
        is_text = np.array([isinstance(value, (str, bytes)) for value in values])
        text_row, other_row = int(is_text.argmax()), int(is_text.argmin())
        raise ValueError(
            f"y mixes text such as {values[text_row]!r} at row {text_row} with {values[other_row]!r} at row {other_row}"
        )
    if has_categories and not are_numbers:  # such as intervals
        return np.array(list(map(str, values)), object)
    converted = read_array("y", values.tolist())
    return convert_to_float64("y", converted) if converted.dtype.kind == "O" else converted


def _infer_loss(values: NDArray[Any], row_mask: RowMask) -> str:
    """Choose the loss for a y that does not have exactly two distinct values."""
    if values.dtype.kind not in "iuf":
        return "log_loss"
    if values.dtype.kind == "f":
        weighted_values = values if row_mask is None else values[row_mask]
        for sample in (weighted_values[:1000], weighted_values):  # the first rows decide most cases without a sort
            if (sample != np.rint(sample)).any() or len(np.unique(sample)) > MAX_AMBIGUOUS_VALUE_COUNT:
                return "squared_error"
        check_finite_range("y", values)
    raise ValueError(
        "y holds integers, which could be classes, counts or continuous targets: "
        "pass loss='log_loss', loss='poisson' or loss='squared_error'"
    )


def _encode_binary_labels(values: NDArray[Any], row_mask: RowMask) -> EncodedLabels | None:
    """Return None unless the weighted rows hold exactly two values, integers or not. It reads y twice."""
    if row_mask is None and len(set(values[:3].tolist())) == 3:
        return None
    if row_mask is None and values.dtype.kind == "b":
        has_both = 0 < np.count_nonzero(values) < len(values)
        return (values.astype(np.float64), np.array([False, True])) if has_both else None
    first = 0 if row_mask is None else int(row_mask.argmax())
    is_first = values == values[first : first + 1]
    is_assigned = is_first if row_mask is None else is_first | ~row_mask
    second = int(is_assigned.argmin())
    is_second = values == values[second : second + 1]
    if is_assigned[second] or np.count_nonzero(is_assigned | is_second) < len(values):
        return None
    if values[second] < values[first]:
        first, second, is_second = second, first, is_first
    classes = values.take((first, second))
    if values.dtype.kind == "f" and (row_mask is not None or max(map(abs, classes.tolist())) > MAX_MAGNITUDE):
        check_finite_range("y", values)
    return is_second.astype(np.float64), classes


def _encode_labels(values: NDArray[Any], row_mask: RowMask, loss: str) -> EncodedLabels:
    codes = _index_integer_range(values)
    if codes is None:
        weighted_values = values if row_mask is None else values[row_mask]
    else:
        values, range_indices = codes
        weighted_indices = range_indices if row_mask is None else range_indices[row_mask]
        weighted_values = values[np.bincount(weighted_indices, minlength=len(values)) > 0]
    classes = np.array(sorted(set(weighted_values)), object) if values.dtype.kind == "O" else np.unique(weighted_values)
    if len(classes) == 1:
        qualifier = "" if row_mask is None else " among the rows of positive weight"
        raise ValueError(f"y has only one class{qualifier}, {classes.tolist()[0]!r}: a classifier needs at least two")
    if classes.dtype.kind == "f" and (classes != np.rint(classes)).any():
        raise ValueError(f"y has continuous values, but loss={loss!r} needs class labels: try loss='squared_error'")
    class_indices = np.searchsorted(classes[:-1], values).astype(np.float64)
    return class_indices if codes is None else class_indices.take(range_indices), classes


def _index_integer_range(values: NDArray[Any]) -> tuple[NDArray[Any], IndexArray] | None:
    """Return a short range of integers that contains y, and each row's index in it: only the range needs a sort."""
    if values.dtype.kind not in "iuf":
        return None
    low, high = map(int, check_finite_range("y", values))
    if high - low > len(values) or max(-low, high) >= 2**53:
        return None
    integers = values.astype(np.intp)
    if values.dtype.kind == "f" and (integers != values).any():
        return None
    integers -= low
    return np.arange(low, high + 1).astype(values.dtype), integers


def _read_continuous_targets(values: NDArray[Any], row_mask: RowMask, loss: str, power: float) -> FloatArray:
    targets = convert_to_float64("y", values, row_mask)
    low, high = check_finite_range("y", targets)
    if not LOSS_TRAITS[loss].has_log_link:
        return targets
    if row_mask is not None:
        high = targets[row_mask].max() if row_mask.any() else 1.0
        targets = np.where(row_mask, targets, high)
        low = targets.min()
    must_be_positive = loss == "gamma" or (loss == "tweedie" and power == 2)
    if low < 0 or (must_be_positive and low == 0):
        row = int(np.argmax(targets == low))
        requirement = "positive" if must_be_positive else "zero or positive"
        raise ValueError(f"y must be {requirement} for loss={loss!r}, but is {low:g} at row {row}")
    return targets

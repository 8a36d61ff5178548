"""Applies `class_weight` to the weights of the rows."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._input.arrays import FloatArray
from .._input.checks import check_float


def is_balanced(class_weight: object) -> bool:
    return isinstance(class_weight, str) and class_weight == "balanced"


def apply_class_weights(
    class_weight: object, classes: NDArray[Any], targets: FloatArray, weights: FloatArray | None
) -> FloatArray:
    """Return each row's weight times that of its class."""
    class_indices = targets.astype(np.intp)
    totals = np.bincount(class_indices, weights) if is_balanced(class_weight) else np.empty(0)
    by_row: FloatArray = compute_class_factors(class_weight, classes, totals)[class_indices]
    return by_row if weights is None else by_row * weights


def compute_class_factors(class_weight: object, classes: NDArray[Any], totals: NDArray[Any]) -> FloatArray:
    """Return the factor of each class. "balanced" uses the classes' `totals` of weight, and a mapping defaults to 1."""
    if is_balanced(class_weight):
        return np.asarray(totals[totals > 0].mean() / np.where(totals > 0, totals, np.inf))
    if not isinstance(class_weight, Mapping):
        raise ValueError(f"class_weight must be a dict, 'balanced' or None, not {class_weight!r}")
    labels = classes.tolist()
    unknown = class_weight.keys() - labels
    if (
        unknown and labels - class_weight.keys()
    ):  # if every class has a weight, the unknown labels are absent only from this fold
        raise ValueError(f"class_weight names {sorted(unknown, key=str)}, which are not among the classes {labels}")
    return np.array([check_float(f"class_weight[{label!r}]", class_weight.get(label, 1), 0) for label in labels])

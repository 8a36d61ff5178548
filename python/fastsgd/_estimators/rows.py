"""Pairs and selects the rows of X and of the per-row arguments, with scikit-learn's conventions."""

from collections.abc import Sized
from types import NoneType
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.exceptions import DataConversionWarning
from sklearn.utils import _safe_indexing

from .._input.alignment import compute_together, find_permuted_index
from .._input.arrays import IndexArray, convert_to_float64, read_array
from .._input.checks import emit_warning
from .._input.containers import is_frame
from .._input.frames import FrameReader

UNINDEXED_TYPES = frozenset({np.ndarray, list, NoneType})  # for which align_rows has nothing to do


def align_rows(X: Any, **per_row_arguments: Any) -> tuple[Any, ...]:
    """Return X and the other arguments in memory. Rows pair by position, so a permuted pandas index gets a warning."""
    if type(X) is np.ndarray and UNINDEXED_TYPES.issuperset(map(type, per_row_arguments.values())):
        return X, *per_row_arguments.values()
    X, *values = compute_together(X, *per_row_arguments.values())
    if message := find_permuted_index(X, **dict(zip(per_row_arguments, values, strict=True))):
        emit_warning(message)
    return X, *values


def check_y(y: Any) -> None:
    """y is not converted, since that would lose its nulls and its categorical dtype."""
    if type(y) is np.ndarray and y.ndim == 1:
        return
    if y is None:
        raise ValueError("this estimator requires y to be passed, but the target y is None")
    if (y.shape if hasattr(y, "shape") else read_array("y", y).shape)[1:] == (1,):
        message = "A column-vector y was passed when a 1d array was expected: pass y with the shape (n_samples,)."
        emit_warning(message, DataConversionWarning)


def take_rows(values: Any, indices: IndexArray) -> Any:
    if is_frame(values):
        return FrameReader(values).take_rows(indices)
    return _safe_indexing(values.tocsr() if sp.issparse(values) else values, indices)


def replace_ignored_rows(X: Any, sample_weight: Any, **per_row_arguments: Any) -> tuple[Any, ...]:
    """Return X and the other arguments with a valid row instead of each of weight 0, which may hold NaN or nulls."""
    weights = convert_to_float64("sample_weight", read_array("sample_weight", sample_weight)).ravel()
    if not 0 < np.count_nonzero(weights) < weights.size:
        return X, *per_row_arguments.values()
    arguments = {"X": X, **per_row_arguments}
    indices = np.where(weights != 0, np.arange(weights.size), np.argmax(weights != 0))
    for name, value in arguments.items():
        if shape := value.shape if hasattr(value, "shape") else (len(value),) if isinstance(value, Sized) else ():
            if shape[0] != weights.size:
                raise ValueError(f"{name} has {shape[0]} rows, but sample_weight has {weights.size}")
            arguments[name] = take_rows(value, indices)
    return tuple(arguments.values())


def read_scored_rows(X: Any, sample_weight: Any, **per_row_arguments: Any) -> tuple[Any, ...]:
    """Return `sample_weight`, X and the other arguments of `score`, ready for a metric."""
    X, sample_weight, *values = align_rows(X, sample_weight=sample_weight, **per_row_arguments)
    if sample_weight is None:
        return None, X, *values
    return sample_weight, *replace_ignored_rows(X, sample_weight, **dict(zip(per_row_arguments, values, strict=True)))

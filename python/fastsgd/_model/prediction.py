"""Computes the predictions of a linear model on in-memory rows."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .. import _core
from .._input.arrays import FloatArray, read_offsets
from .._input.features import Features
from .._input.resources import resolve_thread_count


def compute_predictions(
    features: Features,
    coef: NDArray[Any],
    intercept: float | FloatArray,
    response: str,
    offset: ArrayLike | None,
    needs_offset: bool,
    thread_count: int,
) -> NDArray[Any]:
    """`response` names the function that `_core` applies to the linear predictors."""
    if needs_offset and offset is None:
        raise ValueError("offset is needed, since the model was fitted with one: pass offset=0 to omit it")
    if features.column_count != coef.shape[-1]:
        raise ValueError(f"X has {features.column_count} columns, but the model was fitted with {coef.shape[-1]}")
    output_count = np.size(intercept)
    offsets = read_offsets(offset, features.row_count, output_count)
    thread_count = resolve_thread_count(thread_count, features.entry_count * output_count)
    view = features.view if features.row_count else np.empty((0, features.column_count))  # a sparse view needs a row
    try:
        return _core.predict(view, coef, intercept, offsets, response, thread_count)
    except ValueError as error:
        raise features.add_column_name(error) from None

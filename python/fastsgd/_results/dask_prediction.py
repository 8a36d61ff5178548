"""Lazy predictions on a Dask collection, whose partitions stay on their workers."""

import math
from collections.abc import Callable
from typing import Any

import dask
import dask.array as da
from numpy.typing import NDArray

from .._input.dask_partitions import AlignedPartitions


def predict_partitions(predict: Callable[..., NDArray[Any]], X: Any, offset: object, meta: NDArray[Any]) -> Any:
    """Return a Dask array of `predict` on each partition, with the dtype and the columns of `meta`."""
    partitions = AlignedPartitions(X, {"offset": offset}, persist=False).by_name
    row_counts = X.chunks[0] if isinstance(X, da.Array) else [math.nan] * len(partitions["X"])
    delayed_predict = dask.delayed(predict, traverse=False)
    blocks = [
        da.from_delayed(delayed_predict(rows, offset=offsets), (row_count, *meta.shape[1:]), meta=meta)
        for rows, offsets, row_count in zip(partitions["X"], partitions["offset"], row_counts, strict=True)
    ]
    return da.concatenate(blocks)

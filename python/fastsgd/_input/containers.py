"""Identifies the caller's containers without importing their libraries."""

import importlib
import sys
from types import ModuleType
from typing import Any

import numpy as np


def get_imported_module(name: str) -> ModuleType | None:
    """None unless the program has imported it. Waits for an import that another thread has in progress."""
    return importlib.import_module(name) if sys.modules.get(name) else None


def is_dask(X: object) -> bool:
    """xarray's containers also define `__dask_graph__`, but have no partitions."""
    return hasattr(type(X), "to_delayed")


def is_frame(X: object) -> bool:
    return hasattr(type(X), "columns") and not is_dask(X)


def is_numeric_pandas_frame(X: Any, dtype_kinds: str = "fiu") -> bool:
    """Whether X is a pandas frame with only NumPy dtypes of these kinds, which converts to an array as a whole."""
    return hasattr(X, "iloc") and all(isinstance(dtype, np.dtype) and dtype.kind in dtype_kinds for dtype in X.dtypes)

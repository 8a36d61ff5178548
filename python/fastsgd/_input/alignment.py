"""Keeps the rows of X paired with those of y, `sample_weight` and `offset`."""

from typing import Any, NamedTuple

import numpy as np

from .checks import prefix_errors
from .containers import is_dask


class Dataset(NamedTuple):
    """The per-row arguments of a call, in the caller's containers."""

    X: Any
    y: Any
    sample_weight: Any = None
    offset: Any = None


def get_pandas_index(value: Any) -> Any:
    """Return the row index of an in-memory pandas object, or None."""
    return value.index if hasattr(type(value), "iloc") and not is_dask(value) else None


def describe_permuted_index(name: str, reference_name: str, is_distributed: bool = False) -> str:
    by_label = f"take {name} from the same Dask frame" if is_distributed else f"pass {name}.loc[{reference_name}.index]"
    return (
        f"{name} has the same index labels as {reference_name} in a different order, but rows are paired by position: "
        f"{by_label} to pair them by label, or pass {name}.values to pair them by position"
    )


def find_permuted_index(X: object, **per_row_arguments: Any) -> str | None:
    """Return a message if an argument's pandas index is a permutation of the first pandas argument's, else None."""
    reference_name, reference = "X", get_pandas_index(X)
    for name, value in per_row_arguments.items():
        if (index := get_pandas_index(value)) is None:
            continue
        if reference is None:
            reference_name, reference = name, index
        elif _is_permutation(index, reference):
            return describe_permuted_index(name, reference_name)
    return None


def _is_permutation(index: Any, reference: Any) -> bool:
    """Labels may repeat, be null, or have no ordering, so their integer codes are compared."""
    if len(index) != len(reference) or index.equals(reference):
        return False
    codes, reference_codes = index.append(reference).factorize(use_na_sentinel=False)[0].reshape(2, -1)
    return not np.array_equal(codes, reference_codes) and np.array_equal(
        np.bincount(codes), np.bincount(reference_codes)
    )


def compute_together(*arguments: Any) -> tuple[Any, ...]:
    """Compute the Dask collections among `arguments` in one graph, and return the other arguments unchanged.

    A shuffle can order the rows differently each time that it runs, so separate `compute` calls would mispair them.
    """
    collections = {index: value for index, value in enumerate(arguments) if is_dask(value)}
    if not collections:
        return arguments
    from .dask_graph import compute_collections

    computed = compute_collections(collections)
    return tuple(computed.get(index, value) for index, value in enumerate(arguments))


def pair_rows(X: object, **per_row_arguments: Any) -> dict[str, Any]:
    """Return the per-row arguments of an in-memory X, with Dask collections computed. Raise on a permuted index."""
    if is_dask(X) or all(value is None or type(value) is np.ndarray for value in per_row_arguments.values()):
        return per_row_arguments
    arguments = dict(zip(per_row_arguments, compute_together(*per_row_arguments.values()), strict=True))
    if message := find_permuted_index(X, **arguments):
        raise ValueError(message)
    return arguments


def pair_dataset_rows(X: object, y: object, sample_weight: object = None, offset: object = None) -> Dataset:
    if type(y) is np.ndarray and sample_weight is None and offset is None:
        return Dataset(X, y)
    return Dataset(X, *pair_rows(X, y=y, sample_weight=sample_weight, offset=offset).values())


def read_validation(validation: object, training_X: object) -> Dataset | None:
    if validation is None:
        return None
    if is_dask(training_X):
        raise ValueError("validation is not supported on Dask, where a fit takes too few steps to stop early")
    with prefix_errors("validation"):
        if not isinstance(validation, (tuple, list)) or not 2 <= len(validation) <= 4:
            raise TypeError("it must be (X, y) or (X, y, sample_weight, offset)")
        return pair_dataset_rows(*validation)

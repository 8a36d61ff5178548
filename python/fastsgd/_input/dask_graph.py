"""Puts several Dask collections into one task graph, so that the tasks that they share run once."""

import itertools
from collections.abc import Mapping
from typing import Any

import dask
import dask.array as da
from dask.base import collections_to_expr

# Prefixes of the tasks whose row order depends on timing.
UNORDERED_SHUFFLES = ("diskshuffle", "p2pshuffle", "hashjoinp2p")


def optimize_together(collections: Mapping[Any, Any]) -> dict[Any, Any]:
    """Optimize the frames and series jointly. Optimized one by one, each would get its own copy of a shuffle."""
    optimized = dict(collections)
    if frames := {name: value for name, value in collections.items() if not isinstance(value, da.Array)}:
        from dask.dataframe.dask_expr import new_collection

        expressions = collections_to_expr(list(frames.values())).optimize()
        optimized.update(zip(frames, map(new_collection, expressions), strict=True))
    if len(optimized) > 1:
        _check_shared_shuffles(optimized)
    return optimized


def _check_shared_shuffles(collections: Mapping[Any, Any]) -> None:
    """Converting a frame to an array optimizes it alone, which cannot be undone. Known divisions define an order."""
    shuffles = []
    for collection in collections.values():
        if not getattr(collection, "known_divisions", False):
            names = {key[0] for key in collection.__dask_graph__() if isinstance(key, tuple)}
            shuffles.append({name for name in names if str(name).startswith(UNORDERED_SHUFFLES)})
    if any(first - second and second - first for first, second in itertools.combinations(shuffles, 2)):
        raise ValueError(
            "X, y, sample_weight and offset come from separate Dask shuffles (merge, sort_values, set_index or "
            "shuffle), which can order their rows differently: pass columns of one Dask frame, "
            "or persist() the frame before converting its columns to arrays"
        )


def split_into_partitions(collection: Any) -> list[Any]:
    """Return a Delayed for each block of rows. The graph is not optimized again, so shared tasks keep their keys."""
    if not isinstance(collection, da.Array):
        return list(collection.to_delayed(optimize_graph=False))
    if collection.ndim == 2 and collection.numblocks[1] > 1:
        collection = collection.rechunk({1: -1})
    return list(collection.to_delayed(optimize_graph=False).ravel())


def concatenate_partitions(partitions: list[Any]) -> Any:
    if hasattr(partitions[0], "iloc"):
        from dask.dataframe.dispatch import concat

        return concat(partitions)
    return da.core.concatenate_lookup.dispatch(type(partitions[0]))(partitions)


def compute_collections(collections: Mapping[Any, Any]) -> dict[Any, Any]:
    """Frames become Delayed objects, which Dask can compute in one graph with arrays."""
    tasks = [
        value if isinstance(value, da.Array) else dask.delayed(concatenate_partitions)(split_into_partitions(value))
        for value in optimize_together(collections).values()
    ]
    return dict(zip(collections, dask.compute(*tasks), strict=True))

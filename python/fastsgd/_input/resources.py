"""The CPU and memory limits of this process. `proclimits` is slow to import, so small jobs never consult it."""

import functools
import math
import os
import resource
from collections.abc import Callable

from .. import _core
from .checks import check_integer

MIN_ENTRIES_FOR_CPU_QUOTA = 2**17  # a smaller job rarely outlasts the scheduler period over which a quota is enforced
MAX_UNCHECKED_FLOAT_COUNT = 2**26


@functools.cache
def _get_cpu_quota() -> float:
    import proclimits

    return proclimits.get_cpu_limit() or math.inf


def _get_default_thread_count() -> int:
    """Return the thread count that OpenMP, the CPU affinity and the container's CPU quota all allow."""
    thread_count = _core.get_default_thread_count()
    return 1 if thread_count == 1 else math.ceil(min(thread_count, _get_cpu_quota()))


def read_thread_count(n_jobs: object) -> int:
    """Return the thread count for `_core`, where 0 is the default. `n_jobs=-1` is the default, and -2 one fewer."""
    if n_jobs is None:
        return 0
    count = check_integer("n_jobs", n_jobs, -math.inf)
    if count == 0:
        raise ValueError("n_jobs must not be 0: use None for all the threads allowed")
    if count < 0:
        return max(1, _get_default_thread_count() + 1 + count)
    return min(count, 4 * (os.cpu_count() or 1))


def resolve_thread_count(thread_count: int, entry_count: int) -> int:
    """Apply the CPU quota to the default `thread_count` of 0, if X has enough entries for the quota to matter."""
    if thread_count == 0 and entry_count >= MIN_ENTRIES_FOR_CPU_QUOTA:
        return _get_default_thread_count()
    return thread_count


def _get_memory_limit() -> int:
    """Return the minimum of the physical memory, the address-space limit and the container's limit, in bytes."""
    import proclimits

    budget = proclimits.get_memory_budget()
    limits = (
        os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"),
        resource.getrlimit(resource.RLIMIT_AS)[0],
        budget.limit if budget else 0,
    )
    return min(limit for limit in limits if limit > 0)


def check_memory_limit(float_count: float, describe_input: Callable[[], str], class_count: int = 0) -> None:
    """Raise before allocation if `float_count` float64 values exceed the memory limit."""
    if float_count > MAX_UNCHECKED_FLOAT_COUNT and 8 * float_count > (limit := _get_memory_limit()):
        cause = f"y has {class_count:,} classes, which with X's" if class_count > 2 else "X's"
        hint = ": is y a column of IDs or continuous values?" if class_count > 1000 else ""
        sizes = f"about {8e-9 * float_count:,.1f} GB, but the memory limit of this process is {1e-9 * limit:,.1f} GB"
        raise MemoryError(f"{cause} {describe_input()} would need {sizes}{hint}")

"""Timers that the benchmarks share."""

import math
import time
from collections.abc import Callable


def measure_min_seconds(
    *calls: Callable[[], object], repeat_count: int = 5, timeout_seconds: float = 10
) -> list[float]:
    """Return each call's minimum time. The calls are interleaved, so that changes in load affect them equally."""
    min_seconds, deadline = [math.inf] * len(calls), time.perf_counter() + timeout_seconds
    for _ in range(repeat_count):
        for i, call in enumerate(calls):
            start = time.perf_counter()
            call()
            min_seconds[i] = min(min_seconds[i], time.perf_counter() - start)
        if time.perf_counter() > deadline:
            break
    return min_seconds


def print_scaling(name: str, make_fit: Callable[[int], Callable[[], object]], row_count: int) -> None:
    """Print the time of the fit that `make_fit(row_count)` returns, and its ratio to that on a tenth of the rows."""
    small_seconds, large_seconds = measure_min_seconds(make_fit(row_count // 10), make_fit(row_count), repeat_count=3)
    ratio = f"{large_seconds / small_seconds:.1f} times as long as a tenth of them"
    print(f"{name}: {row_count:,} rows take {large_seconds:.3f} s, {ratio}", flush=True)

"""Memory-mapped files: scaling with the row count, and the bytes read when a quarter of the file fits in memory."""

import argparse
import mmap
import os
import re
import tempfile
import threading
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import fastsgd
import numpy as np

from bench.support.datasets import make_dense_features, make_targets
from bench.support.timing import print_scaling


def read_process_counter(file_name: str, name: str) -> int:
    return int(re.findall(rf"{name}:\s*(\d+)", Path("/proc/self", file_name).read_text())[0])


def fit_with_memory_limit(path: Path, y: np.ndarray, **options: Any) -> None:
    """Fit while a thread evicts the file from the process and the page cache whenever a quarter of it is resident."""
    X, done = np.load(path, mmap_mode="r"), threading.Event()
    with open(path) as file:

        def evict_pages() -> None:
            X.base.madvise(mmap.MADV_DONTNEED)
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)

        def enforce_limit(max_kilobytes: float) -> None:
            while not done.wait(0.002):
                if read_process_counter("status", "RssFile") > max_kilobytes:
                    evict_pages()

        os.fsync(file.fileno())
        evict_pages()
        initial_bytes = read_process_counter("io", "read_bytes")
        max_kilobytes = read_process_counter("status", "RssFile") + X.nbytes / 4 / 1024
        threading.Thread(target=enforce_limit, args=[max_kilobytes]).start()
        result = fastsgd.fit(X, y, **options)
        done.set()
    read_count = (read_process_counter("io", "read_bytes") - initial_bytes) / X.nbytes
    label = f"a {X.nbytes / 1e9:.1f} GB file, {options}"
    print(f"{label}: converged={result.converged} after reading it {read_count:.1f} times", flush=True)


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory(dir=".") as directory:

        def write_dataset(row_count: int) -> tuple[Path, np.ndarray]:
            rng = np.random.default_rng(0)
            X = make_dense_features(rng, row_count, 50)
            y = make_targets(rng, X, "log_loss")
            np.save(Path(directory, f"{row_count}.npy"), X[np.argsort(y, kind="stable")])
            return Path(directory, f"{row_count}.npy"), np.sort(y)

        def make_fit(row_count: int) -> Callable[[], object]:
            path, y = datasets[row_count] = write_dataset(row_count)
            return lambda: fastsgd.fit(np.load(path, mmap_mode="r"), y)

        datasets: dict[int, tuple[Path, np.ndarray]] = {}
        print_scaling("a cached file, sorted by label", make_fit, 2_500_000)
        fit_with_memory_limit(*datasets[2_500_000])
        fit_with_memory_limit(*datasets[2_500_000], l1_ratio=1)


if __name__ == "__main__":
    main()

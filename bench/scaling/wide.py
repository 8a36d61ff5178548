"""How time and memory grow on wide sparse data, with 50 entries a row and n * alpha fixed."""

import argparse
import multiprocessing
from functools import partial
from pathlib import Path

import fastsgd
import numpy as np

from bench.support.datasets import make_sparse_features, make_targets
from bench.support.timing import measure_min_seconds


def read_status_megabytes(field: str) -> float:
    line = next(line for line in Path("/proc/self/status").read_text().splitlines() if line.startswith(field))
    return int(line.split()[1]) / 1024


def measure_fit(row_count: int, loss: str) -> tuple[float, float]:
    rng = np.random.default_rng(0)
    X = make_sparse_features(rng, row_count, 10 * row_count, 50)
    fit = partial(fastsgd.fit, X, make_targets(rng, X, loss), loss=loss, alpha=1 / row_count, tol=1e-4)
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = read_status_megabytes("VmRSS")
    result = fit()
    memory = read_status_megabytes("VmHWM") - before
    seconds, matmul_seconds = measure_min_seconds(fit, partial(X.dot, rng.standard_normal(X.shape[1])))
    print(
        f"{X.shape}: {seconds:.3f} s, {seconds / matmul_seconds:.1f} times X @ w, {memory:.0f} MB; {result.message}",
        flush=True,
    )
    return seconds / matmul_seconds, memory


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--loss", default="log_loss")
    loss = parser.parse_args().loss
    with multiprocessing.Pool(1, maxtasksperchild=1) as pool:
        small, large = (pool.apply(measure_fit, (row_count, loss)) for row_count in (100_000, 1_000_000))
    print(f"growth: {large[0] / small[0]:.2f} in time over X @ w, {large[1] / small[1]:.1f} in memory")


if __name__ == "__main__":
    main()

"""The fused pass against a plain read of X, the speedup from a second thread, and a fit's extra memory."""

import argparse
import ctypes
import os
import resource
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import fastsgd
import numpy as np
from fastsgd import _core
from fastsgd._input.alignment import Dataset
from fastsgd._model.defaults import prepare_problem
from fastsgd._model.options import ObjectiveOptions
from fastsgd._model.problem import read_problem

from bench.support.timing import measure_min_seconds


def compile_read_memory(directory: str) -> ctypes.CDLL:
    source, library = Path(__file__).with_name("read_memory.c"), Path(directory) / "read_memory.so"
    flags = ["-O3", "-march=native", "-mprefer-vector-width=512", "-fopenmp", "-shared", "-fPIC"]
    subprocess.run([os.environ.get("CC", "cc"), *flags, source, "-o", library], check=True)
    return ctypes.CDLL(str(library))


def get_peak_bytes() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--columns", type=int, default=100)
    options = parser.parse_args()
    rng = np.random.default_rng(0)
    X = rng.standard_normal((options.rows, options.columns))
    w = rng.standard_normal(options.columns) / np.sqrt(options.columns)
    y = X @ w + rng.logistic(size=len(X)) > 0
    print(f"{X.shape} float64, {_core.LEVEL}, {_core.get_default_thread_count()} threads")

    before = get_peak_bytes()
    fastsgd.fit(X, y)
    print(f"extra memory of a fit: {(get_peak_bytes() - before) / X.nbytes:.1%} of X")

    problem = read_problem(Dataset(X, y), ObjectiveOptions(alpha=1e-4))
    model = prepare_problem(problem, center=True, thread_count=0).create_model()
    with tempfile.TemporaryDirectory() as directory:
        arguments = ctypes.c_void_p(X.ctypes.data), ctypes.c_long(X.size), _core.get_default_thread_count()
        read = partial(compile_read_memory(directory).read_memory, *arguments)
        read_seconds, pass_seconds, fit_seconds = measure_min_seconds(
            read, partial(model.evaluate, np.append(w, 0)), partial(fastsgd.fit, X, y), repeat_count=30
        )
    # Timed separately, because the BLAS threads spin after each call.
    [matmul_seconds] = measure_min_seconds(partial(np.matmul, X, w), repeat_count=30)
    print(f"vectorized sum {read_seconds * 1e3:.1f} ms, X @ w {matmul_seconds * 1e3:.1f} ms")
    baseline = min(read_seconds, matmul_seconds)
    print(f"fused pass: {pass_seconds / baseline:.2f} reads; whole fit: {fit_seconds / baseline:.1f} reads")

    X = rng.standard_normal((50_000, 300), np.float32)
    y = (X @ rng.standard_normal((300, 20)) / 10 + rng.gumbel(size=(len(X), 20))).argmax(axis=1)
    serial_seconds, parallel_seconds = measure_min_seconds(
        *(partial(fastsgd.fit, X, y, loss="log_loss", n_jobs=n_jobs) for n_jobs in (1, 2))
    )
    speedup = serial_seconds / parallel_seconds
    print(f"softmax on {X.shape} with 20 classes: two threads are {speedup:.2f} times as fast as one")


if __name__ == "__main__":
    main()

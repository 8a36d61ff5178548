"""Fits leak no memory, print nothing and change no global state."""

import gc
import os
import subprocess
import sys
from pathlib import Path

import fastsgd
import numpy as np
import pytest
import scipy.sparse as sp

from tests.support.problems import make_well_conditioned_problem


def run_python(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True, timeout=120)


def test_fit_prints_nothing_and_preserves_global_state():
    process = run_python("""
import numpy as np, os, random, signal, sklearn.linear_model, sklearn.callback, threadpoolctl, warnings
def get_global_state():
    pools = [pool["num_threads"] for pool in threadpoolctl.threadpool_info() if pool["user_api"] == "blas"]
    seeds = np.random.get_state()[1].tolist(), np.random.get_state()[2], random.getstate()
    return seeds, np.geterr(), dict(os.environ), signal.getsignal(2), pools, float(np.float64(1e-300) * 1e-20)
before = get_global_state()
import fastsgd
filters, threads = list(warnings.filters), fastsgd._core.get_default_thread_count()
X = np.random.default_rng(0).normal(size=(20000, 20))
y = X[:, 0] > X[:, 1] ** 2
fastsgd.fit(X, y, n_jobs=3), fastsgd.path(X, y), fastsgd.LogisticRegression().fit(X, y)
fastsgd.SGDClassifier(early_stopping=True).fit(X, y), fastsgd.SGDRegressor().partial_fit(X, y).predict(X)
assert (get_global_state(), warnings.filters, fastsgd._core.get_default_thread_count()) == (before, filters, threads)
""")
    assert process.stdout == process.stderr == ""


@pytest.mark.slow
@pytest.mark.skipif("asan" in os.environ.get("LD_PRELOAD", ""), reason="the sanitizer quarantines freed memory")
def test_small_fits_do_not_leak_memory():
    problem = make_well_conditioned_problem(row_count=12, column_count=2)
    sparse, invalid_X = sp.csr_array(problem.X), np.full_like(problem.X, np.nan)

    def measure_after_fits(fit_count):
        for i in range(fit_count):
            fastsgd.fit(problem.X, problem.y).predict(problem.X)
            if i % 10 == 0:
                fastsgd.fit(sparse, problem.y, loss="hinge", callback=bool)
                with pytest.raises(ValueError, match="NaN"):
                    fastsgd.fit(invalid_X, problem.y)
        gc.collect()
        resident_pages = int(Path("/proc/self/statm").read_text().split()[1])
        return resident_pages, sys.getrefcount(problem.X), sys.getrefcount(sparse.data)

    before, after = measure_after_fits(2000), measure_after_fits(100_000)
    assert after[0] - before[0] < 256
    assert after[1:] == before[1:]

"""fastsgd respects the limits, the streams and the files of the process that runs it."""

import io
import os
import stat
import subprocess
import sys
from types import SimpleNamespace

import fastsgd
import numpy as np
import proclimits
import pytest
from fastsgd import _core
from fastsgd._input import resources
from fastsgd._solvers import progress
from numpy.testing import assert_array_equal

X = np.random.default_rng(2).normal(size=(20_000, 8))
Y = X[:, 0] + X[:, 1] ** 2


def run_script(code):
    subprocess.run([sys.executable, "-c", f"import sys, fastsgd; {code}"], check=True, capture_output=True, timeout=120)


@pytest.mark.parametrize(
    ("quota", "n_jobs", "expected"), [(2.5, None, 3), (0.2, None, 1), (None, None, 6), (4, -2, 3), (1, 2, 2)]
)
def test_cpu_quota_limits_default_thread_count(monkeypatch, request, quota, n_jobs, expected):
    thread_counts, create_data = [], _core.Data
    monkeypatch.setattr(_core, "get_default_thread_count", lambda: 6)
    monkeypatch.setattr(_core, "Data", lambda *arguments: thread_counts.append(arguments[2]) or create_data(*arguments))
    monkeypatch.setattr(proclimits, "get_cpu_limit", lambda: quota)
    resources._get_cpu_quota.cache_clear()
    request.addfinalizer(resources._get_cpu_quota.cache_clear)
    fastsgd.fit(X, Y, n_jobs=n_jobs)
    assert thread_counts == [expected]


def test_container_memory_limit_raises_memory_error(monkeypatch):
    monkeypatch.setattr(proclimits, "get_memory_budget", lambda: SimpleNamespace(limit=2 * 10**8))
    with pytest.raises(MemoryError, match=r"limit of this process is 0\.2"):
        fastsgd.fit(X, np.arange(len(X)) % 2000, loss="log_loss")


def test_small_fit_does_not_import_proclimits():
    run_script("fastsgd.fit([[0], [1]], [0, 1]).predict([[2]]); assert 'proclimits' not in sys.modules")


def test_progress_bar_sets_no_start_method_and_starts_no_thread():
    run_script(
        "import multiprocessing, threading; fastsgd.fit([[0], [1]], [0, 1], progress=True); "
        "assert multiprocessing.get_start_method(allow_none=True) is None; assert threading.active_count() == 1"
    )


def test_members_can_be_listed_without_sklearn():
    run_script("import inspect; sys.modules['sklearn'] = None; assert 'fit' in dict(inspect.getmembers(fastsgd))")


@pytest.mark.parametrize("kind", ["absent", "closed", "no isatty"])
def test_automatic_progress_accepts_any_stderr(monkeypatch, kind):
    closed = io.StringIO()
    closed.close()
    monkeypatch.setattr(progress, "DELAY_SECONDS", 0)
    monkeypatch.setattr(sys, "stderr", {"absent": None, "closed": closed, "no isatty": object()}[kind])
    with progress.ProgressBar("auto", None) as bar:
        bar(dict.fromkeys(_core.HISTORY_COLUMNS, 1.0))
    assert bar.bar is None


def test_save_writes_into_fifo(tmp_path):
    result, fifo_path = fastsgd.fit(X, Y), tmp_path / "pipe"
    os.mkfifo(fifo_path)
    with open(os.open(fifo_path, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        result.save(fifo_path)
        (tmp_path / "copy").write_bytes(reader.read())
    assert stat.S_ISFIFO(fifo_path.stat().st_mode)
    assert_array_equal(fastsgd.load(tmp_path / "copy").coef, result.coef)

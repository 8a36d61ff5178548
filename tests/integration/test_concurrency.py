"""Fits under threads, forks, worker processes, thread limits and callbacks."""

import copy
import multiprocessing
import os
from concurrent.futures import ThreadPoolExecutor

import fastsgd
import joblib
import pytest
from fastsgd import _core
from numpy.testing import assert_allclose, assert_array_equal
from threadpoolctl import threadpool_limits

from tests.support.problems import make_well_conditioned_problem

PROBLEM = make_well_conditioned_problem(row_count=20_000, column_count=30)


def fit_coefficients(seed=0, n_jobs=2):
    return fastsgd.fit(**PROBLEM.get_arguments(), random_state=seed, n_jobs=n_jobs).coef


def test_concurrent_fits_are_bitwise_equal_to_serial_fits():
    with ThreadPoolExecutor(4) as pool:
        assert_array_equal(list(pool.map(fit_coefficients, range(24))), [fit_coefficients(seed) for seed in range(24)])


def test_concurrent_predictions_of_streamed_model_are_equal():
    model = fastsgd.SGDClassifier().partial_fit(PROBLEM.X, PROBLEM.y, [0, 1])
    expected = copy.deepcopy(model).decision_function(PROBLEM.X)
    with ThreadPoolExecutor(4) as pool:
        assert_array_equal(list(pool.map(model.decision_function, [PROBLEM.X] * 8)), [expected] * 8)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_child_forked_after_threaded_fit_can_use_threads():
    expected = fit_coefficients()
    with multiprocessing.get_context("fork").Pool(2) as pool:
        assert_array_equal(pool.map_async(fit_coefficients, [0, 0]).get(60), [expected] * 2)
    assert_array_equal(fit_coefficients(), expected)


def test_joblib_workers_accept_shared_arrays():
    jobs = [joblib.delayed(fastsgd.fit)(**PROBLEM.get_arguments(), n_jobs=2)] * 2
    for result in joblib.Parallel(2)(jobs):
        assert_array_equal(result.coef, fit_coefficients())


def test_partial_fit_continues_from_read_only_memory_map(tmp_path):
    model = fastsgd.SGDRegressor().partial_fit(PROBLEM.X[:100], PROBLEM.y[:100])
    joblib.dump(model, tmp_path / "model")
    mapped = joblib.load(tmp_path / "model", mmap_mode="r")
    assert_array_equal(
        mapped.partial_fit(PROBLEM.X[:9], PROBLEM.y[:9]).coef_, model.partial_fit(PROBLEM.X[:9], PROBLEM.y[:9]).coef_
    )


def test_threadpoolctl_sets_thread_count():
    with threadpool_limits(1):
        assert _core.get_default_thread_count() == 1
        assert_array_equal(fit_coefficients(n_jobs=None), fit_coefficients(n_jobs=1))


@pytest.mark.parametrize("n_jobs", [None, -1])
def test_cpu_affinity_sets_thread_count(n_jobs):
    allowed_cpus = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(allowed_cpus)])
    try:
        assert_array_equal(fit_coefficients(n_jobs=n_jobs), fit_coefficients(n_jobs=1))
    finally:
        os.sched_setaffinity(0, allowed_cpus)


def test_oversubscribed_fit_is_deterministic():
    """With more threads than cores, the solver alternates between parallel and serial execution."""
    thread_count = 4 * os.cpu_count()
    assert len({fit_coefficients(n_jobs=thread_count).tobytes() for _ in range(10)}) == 1


@pytest.mark.parametrize("options", [{"loss": "hinge"}, {"loss": "squared_hinge", "l1_ratio": 1}])
def test_concurrent_classes_are_deterministic_and_match_serial_classes(options):
    """Each of the 4 one-vs-rest classes runs on one thread, so only the column moments depend on the thread count."""
    y = (PROBLEM.X[:, 0] > 0) + 2 * PROBLEM.y
    serial, concurrent, repeated = (fastsgd.fit(PROBLEM.X, y, alpha=1e-2, n_jobs=n, **options) for n in (1, 2, 2))
    assert concurrent.converged
    assert concurrent.solver.endswith("for each class")
    assert_array_equal(concurrent.coef, repeated.coef)
    assert_allclose(concurrent.coef, serial.coef, atol=1e-12)


@pytest.mark.parametrize("solver", ["auto", "sgd", "lbfgs"])
def test_callback_exception_propagates_without_affecting_later_fits(solver):
    expected = fit_coefficients()
    with pytest.raises(ZeroDivisionError):
        fastsgd.fit(**PROBLEM.get_arguments(), solver=solver, callback=lambda state: 1 / 0)
    assert_array_equal(fit_coefficients(), expected)


def test_callback_may_run_nested_fit():
    inner = []
    outer = fastsgd.fit(**PROBLEM.get_arguments(), n_jobs=2, callback=lambda state: inner.append(fit_coefficients()))
    assert_allclose(inner, [outer.coef] * len(inner), rtol=0)

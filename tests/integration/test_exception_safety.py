"""Interrupted and failed fits return promptly, and leave the estimator unchanged."""

import os
import pickle
import signal
import threading
import time

import fastsgd
import numpy as np
import pandas as pd
import pytest

from tests.support.problems import make_well_conditioned_problem


@pytest.fixture(scope="module")
def large_problem():
    return make_well_conditioned_problem(row_count=6000, column_count=2500, class_count=30, alpha=1e-9)


def measure_interrupt_seconds(function):
    """Return the CPU seconds of this thread from SIGINT to KeyboardInterrupt, which are independent of the load."""
    clock, signal_times = time.pthread_getcpuclockid(threading.get_ident()), []
    timer = threading.Timer(
        0.3, lambda: (signal_times.append(time.clock_gettime(clock)), os.kill(os.getpid(), signal.SIGINT))
    )
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores SIGINT
    timer.start()
    try:
        with pytest.raises(KeyboardInterrupt):
            function()
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, previous_handler)
    return time.clock_gettime(clock) - signal_times[0]


@pytest.mark.parametrize(
    "options",
    [{}, {"l1_ratio": 1}, {"loss": "hinge"}, {"alpha": 0, "multiclass": "ovr"}, {"solver": "sgd"}, {"solver": "lbfgs"}],
    ids=str,
)
def test_sigint_stops_long_fit_within_half_a_second(large_problem, options):
    """The timer's thread can run only if the fit has released the GIL."""
    arguments = large_problem.get_arguments() | options
    assert measure_interrupt_seconds(lambda: fastsgd.fit(**arguments, tol=None)) < 0.5


def test_interrupted_partial_fit_leaves_state_unchanged():
    X, y = np.broadcast_to(np.arange(300.0), (100_000, 300)), np.arange(100_000) % 400
    model = fastsgd.SGDClassifier("log_loss").partial_fit(X[:9], y[:9], np.arange(400))
    before = pickle.dumps(model)
    assert measure_interrupt_seconds(lambda: model.partial_fit(X, y)) < 0.5
    assert pickle.dumps(model) == before


@pytest.mark.parametrize(
    "name", ["SGDClassifier", "SGDRegressor", "LogisticRegression", "SGDClassifierCV", "SGDRegressorCV"]
)
def test_failed_fit_leaves_estimator_unchanged(name):
    problem = make_well_conditioned_problem()
    frame, model = pd.DataFrame(problem.X, columns=list("abcdefg")), getattr(fastsgd, name)()
    for _ in ("unfitted", "fitted"):
        before = pickle.dumps(model)
        for X, y in [
            (np.full((300, 2), np.nan), problem.y),
            (problem.X[:, :3], problem.y[1:]),
            (frame.rename(columns={"a": 0}), problem.y),
        ]:
            with pytest.raises((ValueError, TypeError)):
                model.fit(X, y)
            assert pickle.dumps(model) == before
        model.fit(frame, problem.y)


def test_failed_first_partial_fit_leaves_estimator_unfitted():
    model = fastsgd.SGDClassifier()
    with pytest.raises(ValueError, match="NaN"):
        model.partial_fit([[np.nan]], ["a"], ["a", "b"])
    assert vars(model) == vars(fastsgd.SGDClassifier())

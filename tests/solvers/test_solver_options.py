"""Epoch and time limits, history, callbacks and warm starts."""

import fastsgd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

from tests.support.problems import make_well_conditioned_problem
from tests.support.reference import get_point

PROBLEM = make_well_conditioned_problem(row_count=70_000, column_count=30)


def fit_problem(**options):
    return fastsgd.fit(**PROBLEM.get_arguments(), **options)


@pytest.mark.parametrize("limit", [{"max_epochs": 0.05}, {"max_time": 1e-9}])
def test_reached_limit_warns_with_option_name(limit):
    with pytest.warns(fastsgd.ConvergenceWarning, match=next(iter(limit))):
        result = fit_problem(**limit)
    assert not result.converged
    assert_allclose(result.objective, PROBLEM.compute_objective(get_point(result)), rtol=1e-12)


def test_auto_without_tol_reaches_machine_precision():
    result = fit_problem(tol=None)
    assert result.n_epochs < 50
    assert abs(PROBLEM.compute_gradient(get_point(result))).max() < 1e-9


def test_history_has_one_row_per_step():
    states = []
    history = fit_problem(callback=states.append).history
    assert {len(column) for column in history.values()} == {len(states)}
    assert_array_equal(history["epoch"], [state.epoch for state in states])
    for name in ("epoch", "evaluations", "seconds", "batch_size"):
        assert (np.diff(history[name]) >= 0).all()


def test_monitor_records_the_full_objective():
    values = []
    result = fit_problem(
        monitor=True, callback=lambda state: values.append(PROBLEM.compute_objective(get_point(state)))
    )
    assert_allclose(result.history["objective"], values, rtol=1e-12)
    assert_array_equal(result.coef, fit_problem().coef)


def test_callback_stops_fit_without_warning():
    result = fit_problem(callback=lambda state: True)
    assert len(result.history["epoch"]) == 1
    assert not result.converged


def test_warm_start_at_optimum_keeps_coefficients():
    cold_result = fit_problem(tol=1e-12)
    for init in (cold_result, (cold_result.coef, cold_result.intercept)):
        warm_result = fit_problem(init=init)
        assert warm_result.converged
        assert warm_result.n_epochs <= 2
        assert_allclose(warm_result.coef, cold_result.coef, atol=1e-6)


@pytest.mark.parametrize("loss", ["hinge", "log_loss"])
def test_one_epoch_on_wide_data_is_not_worse_than_initial_point(loss):
    problem = make_well_conditioned_problem(loss, row_count=200, column_count=3000, density=0.02, alpha=1e-5)
    problem.X = sp.csr_array(problem.X * 10 ** np.random.default_rng(0).uniform(-1, 2, 3000))
    initial_objective = problem.compute_objective(problem.make_zero_point())
    assert fastsgd.fit(**problem.get_arguments(), tol=None, max_epochs=1).objective <= initial_objective
    optimal_result = fastsgd.fit(**problem.get_arguments())
    assert (
        fastsgd.fit(**problem.get_arguments(), init=optimal_result, tol=None, max_epochs=1).objective
        <= 2 * optimal_result.objective
    )


def test_initial_result_is_matched_to_frame_by_column_name():
    frame = pd.DataFrame(PROBLEM.X[:, :3], columns=["a", "b", "c"])
    optimal_result = fastsgd.fit(frame, PROBLEM.y, tol=1e-12)
    assert fastsgd.diagnose(frame[["c", "a", "b"]], PROBLEM.y, at=optimal_result).gradient_norm < 1e-5
    with pytest.raises(ValueError, match=r"init was fitted with other columns: \['c', 'd'\]"):
        fastsgd.fit(frame.rename(columns={"c": "d"}), PROBLEM.y, init=optimal_result)


def test_early_stopping_runs_beyond_first_epoch_with_small_batches():
    result = fit_problem(validation=(PROBLEM.X[:500], 1 - PROBLEM.y[:500]))
    assert result.n_epochs > 1


def test_exact_fit_of_rare_targets_converges():
    X = np.random.default_rng(0).normal(size=(100_000, 20))
    X[:, 0] = 0
    X[:20, 0] = 0.3
    assert fastsgd.fit(X, 7.7 * X[:, 0], loss="squared_error", alpha=0).converged

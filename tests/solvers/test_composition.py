"""Solvers composed from parts, and their termination."""

import warnings
from dataclasses import replace

import fastsgd
import numpy as np
import pytest
import scipy.sparse as sp
from fastsgd import Solver, batch, direction, sampling, step
from fastsgd._solvers.composition import NAMED_SOLVERS
from numpy.testing import assert_allclose

from tests.support.optimality import compute_gap_ratio
from tests.support.problems import make_least_squares_problem, make_well_conditioned_problem
from tests.support.reference import get_point
from tests.support.solver_runs import record_iterates, run_solver

PART_OVERRIDES = [{}, {"average": True}, {"batch": batch.Fixed(9)}, {"direction": direction.Nesterov(momentum=0.5)}] + [
    {module.__name__.split(".")[1]: getattr(module, name)()}
    for module in (batch, sampling, direction, step)
    for name in module.__all__
]
PROBLEMS = {
    "logistic": make_well_conditioned_problem(row_count=120, density=0.5),
    "softmax with extras": make_well_conditioned_problem(row_count=120, density=0.5, class_count=3, has_extras=True),
    "elastic net": make_well_conditioned_problem("squared_error", row_count=120, density=0.5, l1_ratio=0.5),
    "hinge": make_well_conditioned_problem("hinge", row_count=120, density=0.5),
}


def is_unsupported(problem, solver):
    needs_curvature = isinstance(solver.direction, (direction.LBFGS, direction.Newton)) or isinstance(
        solver.step, step.Wolfe
    )
    needs_smoothness = isinstance(solver.step, (step.Armijo, step.BarzilaiBorwein))
    has_direction_conflict = (
        isinstance(solver.step, (step.CoinBetting, step.Prodigy)) and solver.direction != direction.Gradient()
    )
    return (
        has_direction_conflict
        or (problem.loss == "hinge" and (needs_curvature or needs_smoothness))
        or (problem.l1_ratio > 0 and needs_curvature)
    )


@pytest.mark.parametrize("problem_name", PROBLEMS)
@pytest.mark.parametrize("name", NAMED_SOLVERS)
def test_each_part_override_agrees_on_dense_and_sparse_or_raises(name, problem_name):
    problem = PROBLEMS[problem_name]
    for solver in (Solver(name, **override) for override in PART_OVERRIDES):
        if is_unsupported(problem, solver):
            with pytest.raises(ValueError, match=r"solver: .*(nonsmooth|updates each coordinate)"):
                run_solver(problem, solver, 1)
            continue
        with warnings.catch_warnings():  # some combinations diverge, identically in both layouts
            warnings.simplefilter("ignore", fastsgd.ConvergenceWarning)
            dense, sparse = (
                record_iterates(replace(problem, X=X), solver, 4) for X in (problem.X, sp.csr_array(problem.X))
            )
        assert_allclose(dense, sparse, rtol=1e-5, atol=1e-5 * abs(dense).max(), err_msg=repr(solver))


@pytest.mark.parametrize("class_count", [2, 3])
@pytest.mark.parametrize("name", sorted(set(NAMED_SOLVERS) - {"sls", "sps", "subsampled_newton"}))
def test_named_solvers_converge_with_default_options(name, class_count):
    problem = make_well_conditioned_problem(row_count=3000, class_count=class_count)
    result = fastsgd.fit(**problem.get_arguments(), solver=name)
    assert result.solver == name
    assert result.converged
    assert compute_gap_ratio(problem, result, 1e-2 if isinstance(Solver(name).batch, batch.Fixed) else 1e-6) <= 1


@pytest.mark.parametrize("name", ["sgd", "sls", "sps", "accelerated", "subsampled_newton"])
def test_small_batches_converge_under_interpolation(name):
    problem = make_least_squares_problem(row_count=1000, column_count=20, noise=0)
    result = fastsgd.fit(**problem.get_arguments(), solver=name, tol=1e-4)
    assert result.converged
    assert result.objective <= 1e-8 * problem.compute_objective(problem.make_zero_point())


@pytest.mark.parametrize("tol", [None, "auto"])
@pytest.mark.parametrize("name", ["sgd", "gd", "growing"])
def test_diverged_run_returns_best_iterate_and_warns(name, tol):
    problem = make_least_squares_problem()
    with pytest.warns(fastsgd.ConvergenceWarning, match="Diverged.*smaller step"):
        result = fastsgd.fit(**problem.get_arguments(), solver=Solver(name, step=step.Constant(3.0)), tol=tol)
    assert not result.converged
    assert_allclose(result.objective, problem.compute_objective(get_point(result)))
    assert result.objective <= problem.compute_objective(problem.make_zero_point()) * (1 + 1e-12)


def test_stalled_run_returns_best_iterate():
    problem = make_least_squares_problem()
    with pytest.warns(fastsgd.ConvergenceWarning, match="noise floor"):
        result = fastsgd.fit(
            **problem.get_arguments(), solver=Solver("sgd", step=step.Constant()), tol=1e-6, monitor=True
        )
    assert_allclose(result.objective, result.history["objective"].min())


@pytest.mark.parametrize("epoch_count", [0.5, 3])
@pytest.mark.parametrize("name", ["sgd", "sls"])
def test_solver_without_tol_runs_max_epochs(name, epoch_count):
    assert run_solver(make_well_conditioned_problem(row_count=1000), name, epoch_count).n_epochs == epoch_count


def test_long_history_is_subsampled_with_first_and_last_steps():
    epochs = run_solver(make_well_conditioned_problem(row_count=1000), Solver("sgd", batch=batch.Fixed(2)), 21).history[
        "epoch"
    ]
    assert 500 <= len(epochs) <= 1001
    assert (epochs[0], epochs[-1]) == (0.002, 21)


@pytest.mark.parametrize(
    ("invalid_call", "message"),
    [
        (lambda: Solver("adam"), "Solver's name must be one of"),
        (lambda: Solver(step=0.1), r"step must be a part such as fastsgd.step.Constant\(\)"),
        (lambda: Solver(step=step.Armijo), "step must be a part"),
        (lambda: Solver(batch=step.Armijo()), "batch must be a part"),
        (lambda: batch.Fixed(0), "Fixed's size must lie in"),
        (lambda: step.Armijo(c=None), "Armijo's c must be a number"),
        (lambda: direction.Nesterov(momentum=0.9, mu=1.0), "either momentum, or rho and mu"),
        (lambda: run_solver(make_least_squares_problem(), "pegasos", 1), "Set alpha above 0"),
        (
            lambda: run_solver(make_well_conditioned_problem(), Solver(step=lambda state: None), 1),
            "the step function returns must be a number",
        ),
        (
            lambda: run_solver(make_well_conditioned_problem(), "gd", 1, validation=(np.ones((2, 7)), [0, 5])),
            "validation: y has 5 at row 1",
        ),
        (
            lambda: run_solver(make_well_conditioned_problem(), "gd", 1, validation=(np.full((2, 7), np.nan), [0, 1])),
            "validation: X contains NaN",
        ),
    ],
)
def test_invalid_solver_configuration_raises(invalid_call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        invalid_call()


@pytest.mark.parametrize("progress", [True, False, "auto"])
def test_progress_bar_without_terminal_shows_only_if_enabled(progress, capsys):
    run_solver(make_well_conditioned_problem(), "gd", 3, progress=progress)
    assert ("objective=" in capsys.readouterr().err) == (progress is True)

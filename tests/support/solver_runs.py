"""Runs a solver for a fixed number of epochs or steps, and records its iterates."""

import fastsgd
import numpy as np

from tests.support.reference import get_point


def run_solver(problem, solver, epoch_count, **options):
    return fastsgd.fit(**problem.get_arguments(), solver=solver, tol=None, max_epochs=epoch_count, **options)


def record_states(problem, solver, step_count, **options):
    """Return the callback's state after each of `step_count` steps. A step of single-row SGD is an epoch."""
    recorded_states = []
    run_solver(
        problem,
        solver,
        np.inf,
        callback=lambda state: recorded_states.append(state) or len(recorded_states) == step_count,
        **options,
    )
    return recorded_states


def record_iterates(problem, solver, step_count, **options):
    return np.array([get_point(state) for state in record_states(problem, solver, step_count, **options)])

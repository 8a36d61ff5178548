"""Minimizes an objective that the caller evaluates on batches of rows."""

import math
from functools import partial

from .._input.arrays import FloatArray
from .._input.checks import check_integer
from .._results.summary import Minimum, get_summary_fields, warn_on_failure
from .callbacks import create_array_state, create_core_components, create_step_callback
from .core_adapter import BatchObjective, minimize_objective
from .options import SolverOptions


def minimize_custom_objective(
    objective: BatchObjective,
    x0: FloatArray,
    row_count: int | None,
    options: SolverOptions,
    chunk_size: int,
    is_stochastic: bool,
) -> Minimum:
    create_state, tol = partial(create_array_state, x0.shape), options.resolve_tol(row_count or math.inf)
    with options.create_progress_bar(tol) as progress_bar:
        outcome = minimize_objective(
            objective,
            x0,
            options,
            tol,
            row_count=row_count,
            chunk_size=check_integer("chunk_size", chunk_size, 1, 2**53),
            is_stochastic=is_stochastic,
            components=create_core_components(options, create_state),
            callback=create_step_callback(options, create_state),
            progress_bar=progress_bar,
        )
    warn_on_failure(outcome)
    return Minimum(x=outcome.x.reshape(x0.shape), **get_summary_fields(outcome))

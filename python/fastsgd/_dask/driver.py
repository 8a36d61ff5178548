"""Solves a partitioned problem for one alpha, or for a decreasing sequence of them."""

from collections.abc import Iterator, Sequence
from functools import partial

from .._results.conversion import InitialModel, read_parameters
from .._results.outcome import SolverOutcome
from .._solvers.alpha_grid import NULL_MODEL_ALPHA, NULL_MODEL_TOL, NullModelEvaluation
from .._solvers.callbacks import create_core_components, create_linear_model_state, create_step_callback
from .._solvers.core_adapter import add_reference_solver, solve_model
from .._solvers.driver import reuse_after_timeout
from .._solvers.options import SolverOptions
from .._solvers.recession import describe_recession
from .cluster import PartitionedProblem


def solve_on_dask(partitioned: PartitionedProblem, options: SolverOptions, init: InitialModel | None) -> SolverOutcome:
    [outcome] = solve_path_on_dask(partitioned, options, [partitioned.problem.penalty.alpha], init)
    return outcome


def solve_path_on_dask(
    partitioned: PartitionedProblem, options: SolverOptions, alphas: Sequence[float], init: InitialModel | None
) -> Iterator[SolverOutcome]:
    """Solve for each of the decreasing `alphas`, starting from the previous solution."""
    problem = partitioned.problem
    create_state = partial(create_linear_model_state, problem)
    components, callback = create_core_components(options, create_state), create_step_callback(options, create_state)
    if components is not None and problem.penalty.l1_ratio * max(alphas) > 0:
        raise ValueError("solver: on Dask, only 'auto' takes an L1 penalty, since others need a round for each trial")
    tol, x = options.resolve_tol(partitioned.row_count), read_parameters("init", init, problem)
    for index, alpha in enumerate(alphas):
        penalized = partitioned.replace_penalty(alpha=alpha)
        with options.create_progress_bar(tol) as progress_bar:
            outcome = solve_model(
                penalized.create_model(is_centered=components is None),
                options,
                tol,
                components=components
                and add_reference_solver(components, partial(_solve_reference, penalized, options)),
                init=x,
                callback=callback,
                progress_bar=progress_bar,
            )
        yield describe_recession(outcome, problem)
        x = outcome.x
        if outcome.timed_out and index + 1 < len(alphas):
            penalty_value = outcome.objective - partitioned.replace_penalty(alpha=0.0).evaluate(x, None)[0]
            for remaining_alpha in alphas[index + 1 :]:
                yield reuse_after_timeout(outcome, penalty_value, alpha, remaining_alpha)
            return


def _solve_reference(partitioned: PartitionedProblem, options: SolverOptions, tol: float) -> SolverOutcome:
    return solve_model(partitioned.create_model(), options.create_reference_options(), tol)


def evaluate_null_model_on_dask(partitioned: PartitionedProblem) -> NullModelEvaluation:
    assert partitioned.column_statistics is not None
    null_problem = partitioned.replace_penalty(alpha=NULL_MODEL_ALPHA, l1_ratio=1.0)
    x = solve_model(null_problem.create_model(), SolverOptions(), NULL_MODEL_TOL).x
    response = partitioned.replace_penalty(alpha=0.0).evaluate(x, None)
    _, means, variances = partitioned.column_statistics
    if not partitioned.problem.fit_intercept:
        variances = variances + means**2
    row_count = max(partitioned.total_weight, partitioned.positive_weight_row_count)
    return NullModelEvaluation(response[0], response[1:], means, variances, row_count)

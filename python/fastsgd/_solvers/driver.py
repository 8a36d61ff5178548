"""Solves an in-memory problem for one alpha, or for a decreasing sequence of them."""

import math
from collections.abc import Iterator, Sequence
from functools import partial

from .. import _core
from .._input.alignment import Dataset
from .._input.arrays import FloatArray
from .._input.checks import prefix_errors
from .._input.features import read_features
from .._model.defaults import PreparedProblem, prepare_problem
from .._model.problem import Problem
from .._results.conversion import InitialModel, read_parameters
from .._results.outcome import SolverOutcome
from .callbacks import create_core_components, create_linear_model_state, create_step_callback
from .core_adapter import add_reference_solver, solve_model
from .options import SolverOptions
from .recession import describe_recession

COMPRESSION_ERROR = 0.1  # the bound on the objective's error from compression, as a fraction of tol
MIN_COMPRESSED_ALPHA_COUNT = 4
MAX_COMPRESSED_COLUMN_COUNT = 300
MIN_COMPRESSED_ROWS_PER_COLUMN = 20
MAX_WARM_START_ALPHA_RATIO = 30  # between consecutive alphas; beyond it, a cold start is as fast and more robust


def prepare_for_solver(problem: Problem, options: SolverOptions, has_validation: bool = False) -> PreparedProblem:
    """The named solvers run on the columns as given. The solver "auto" centers them and omits the empty ones."""
    is_automatic = options.composition is None
    if is_automatic and not has_validation:
        problem = problem.drop_empty_columns()
    return prepare_problem(problem, is_automatic, options.thread_count)


def solve_problem(
    prepared: PreparedProblem,
    options: SolverOptions,
    init: InitialModel | None = None,
    validation: Dataset | None = None,
) -> SolverOutcome:
    tol = options.resolve_tol(prepared.problem.features.row_count)
    [outcome] = _solve_with_warm_starts(prepared, options, [prepared.problem.penalty.alpha], tol, init, validation)
    return outcome


def solve_path(
    prepared: PreparedProblem,
    options: SolverOptions,
    alphas: Sequence[float],
    init: InitialModel | None = None,
    validation: Dataset | None = None,
) -> Iterator[SolverOutcome]:
    """Solve for each of the decreasing `alphas`. The solver keeps its state from one to the next."""
    tol, solved_count = options.resolve_tol(prepared.problem.features.row_count), 0
    can_compress = options.composition is None and options.callback is None and init is None and validation is None
    if can_compress and tol and len(alphas) >= MIN_COMPRESSED_ALPHA_COUNT:
        for outcome in _solve_compressed_path(prepared, options, alphas, tol):
            solved_count += 1
            yield outcome
    if solved_count < len(alphas):
        yield from _solve_with_warm_starts(prepared, options, alphas[solved_count:], tol, init, validation)


def _compress_least_squares(prepared: PreparedProblem, tol: float) -> tuple[Problem, FloatArray] | None:
    """Return tall least squares as d + 1 rows, and the intercept as a linear function of (w, 1), if `tol` allows."""
    problem, data = prepared
    max_column_count = min(problem.features.row_count / MIN_COMPRESSED_ROWS_PER_COLUMN, MAX_COMPRESSED_COLUMN_COUNT)
    is_least_squares = problem.target.loss == "squared_error" and problem.target.classes is None
    if not is_least_squares or problem.features.column_count > max_column_count:
        return None
    if (compression := problem.replace_alpha(0.0).create_model(data).compress(tol)) is None:
        return None
    compressed_rows, intercept_map = compression
    features, target = read_features(compressed_rows[:, :-1]), problem.target._replace(values=compressed_rows[:, -1])
    return problem.replace(
        features=features, target=target, weights=None, offset=None, fit_intercept=False
    ), intercept_map


def _solve_compressed_path(
    prepared: PreparedProblem, options: SolverOptions, alphas: Sequence[float], tol: float
) -> Iterator[SolverOutcome]:
    """Solve tall least squares on its Gram matrix, and stop at the first alpha whose round-off error is too large."""
    if (compression := _compress_least_squares(prepared, tol)) is None:
        return
    problem, intercept_map = compression
    compressed = PreparedProblem(problem, problem.create_data(False, options.thread_count))
    for outcome in _solve_with_warm_starts(compressed, options, alphas, tol / 2, None, None):
        x = outcome.x.copy()
        x[-1] = intercept_map[:-1] @ x[:-1] + intercept_map[-1]
        intercept_error = len(x) * 2.0**-52 * (abs(intercept_map[:-1]) @ abs(x[:-1]) + abs(intercept_map[-1]))
        if intercept_error**2 > 1e-6 * tol * outcome.objective:
            return
        yield outcome._replace(x=x, gap=outcome.gap + COMPRESSION_ERROR * tol * outcome.objective)


def _solve_with_warm_starts(
    prepared: PreparedProblem,
    options: SolverOptions,
    alphas: Sequence[float],
    tol: float | None,
    init: InitialModel | None,
    validation: Dataset | None,
) -> Iterator[SolverOutcome]:
    problem, data = prepared
    x = read_parameters("init", init, problem)
    validation_model = None
    if validation is not None:
        with prefix_errors("validation"):
            validation_model = _create_centered_model(problem.create_validation_problem(validation), options, False)
    create_state = partial(create_linear_model_state, problem)
    components, callback = create_core_components(options, create_state), create_step_callback(options, create_state)
    model, outcome, solved_alpha = None, None, 0.0
    with options.create_progress_bar(tol) as progress_bar:
        for alpha in alphas:
            if model is not None and outcome is not None and outcome.timed_out:
                yield reuse_after_timeout(outcome, model.compute_penalty(outcome.x), solved_alpha, alpha)
                continue
            if model is not None and 0 < solved_alpha < MAX_WARM_START_ALPHA_RATIO * alpha:
                model.rescale_penalty(alpha / solved_alpha)
            else:
                x = x if model is None else None
                model = problem.replace_alpha(alpha).create_model(data, transform_targets=components is None)
            outcome = solve_model(
                model,
                options,
                tol,
                components=components
                and add_reference_solver(components, partial(_solve_reference, problem.replace_alpha(alpha), options)),
                init=x,
                callback=callback,
                progress_bar=progress_bar,
                validation_model=validation_model,
            )
            x, solved_alpha = outcome.x, alpha
            yield describe_recession(outcome, problem)


def _create_centered_model(problem: Problem, options: SolverOptions, transform_targets: bool) -> _core.LocalModel:
    return problem.create_model(problem.create_data(True, options.thread_count), transform_targets)


def _solve_reference(problem: Problem, options: SolverOptions, tol: float) -> SolverOutcome:
    return solve_model(_create_centered_model(problem, options, True), options.create_reference_options(), tol)


def reuse_after_timeout(
    outcome: SolverOutcome, penalty_value: float, solved_alpha: float, alpha: float
) -> SolverOutcome:
    """Return the same coefficients under `alpha`, with no pass over X. `penalty_value` is at `solved_alpha`."""
    alpha_ratio = alpha / solved_alpha if solved_alpha else 0
    return outcome._replace(
        objective=outcome.objective + (alpha_ratio - 1) * penalty_value,
        gap=math.inf,
        converged=False,
        is_expected_termination=outcome.is_expected_termination and not outcome.converged,
        message="Not fitted: max_time had passed. The coefficients are those of the last fitted alpha.",
        epoch_count=0.0,
        iteration_count=0.0,
    )

"""`fastsgd.path`: one problem under many penalties."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._input.alignment import pair_dataset_rows, read_validation
from .._input.arrays import FloatArray
from .._input.checks import emit_warning
from .._input.containers import is_dask
from .._input.resources import check_memory_limit
from .._model.options import ObjectiveOptions
from .._model.problem import Problem, read_problem
from .._results.conversion import create_result
from .._results.outcome import SolverOutcome
from .._results.path import Path
from .._results.summary import ConvergenceWarning, describe_path_failure
from .._solvers.alpha_grid import evaluate_null_model, get_placeholder_alpha, read_alphas
from .._solvers.driver import prepare_for_solver, solve_path
from .._solvers.options import SolverOptions
from .keywords import OBJECTIVE_KEYWORDS, ROW_KEYWORDS, SOLVER_KEYWORDS, check_keywords, select_keywords

_KEYWORDS = (
    "alphas",
    *(name for name in OBJECTIVE_KEYWORDS if name != "alpha"),
    *ROW_KEYWORDS,
    *SOLVER_KEYWORDS,
    "init",
    "validation",
)
RESULT_FLOAT_COUNT = 500  # the approximate size of a Result apart from its coefficients, for each output


def path(X: Any, y: Any, *, alphas: ArrayLike | None = None, **options: Any) -> Path:
    """Fit a linear model for each of several strengths of the penalty, faster than separate fits.

    Parameters
    ----------
    alphas : list of float, int or None
        The results keep the list's order. A count, 30 by default, gives a decreasing geometric grid from the data.
        Under an L1 penalty it starts where the first column is about to enter. With a count,
        `standardize="auto"` is true, and with a list it is false.
    **options
        Those of `fastsgd.fit`, except `alpha`. `max_time` is for the whole path, and `max_epochs` for each fit.
    """
    check_keywords("path", options, _KEYWORDS)
    solver_options = SolverOptions(**select_keywords(options, SOLVER_KEYWORDS))
    objective_options = ObjectiveOptions(
        alpha=get_placeholder_alpha(alphas), **select_keywords(options, OBJECTIVE_KEYWORDS)
    )
    dataset = pair_dataset_rows(X, y, **select_keywords(options, ROW_KEYWORDS))
    init, validation = options.get("init"), read_validation(options.get("validation"), X)
    if is_dask(X):
        from .._dask.cluster import distribute_problem
        from .._dask.driver import evaluate_null_model_on_dask, solve_path_on_dask

        partitioned = distribute_problem(dataset, objective_options, solver_options.thread_count)
        problem, evaluate = partitioned.problem, partial(evaluate_null_model_on_dask, partitioned)
        solve = partial(solve_path_on_dask, partitioned, solver_options, init=init)
    else:
        prepared = prepare_for_solver(read_problem(dataset, objective_options), solver_options, validation is not None)
        problem, evaluate = prepared.problem, partial(evaluate_null_model, prepared)
        solve = partial(solve_path, prepared, solver_options, init=init, validation=validation)
    return _collect_path(problem, read_alphas(alphas, problem, evaluate), solve)


def _collect_path(
    problem: Problem, alphas: FloatArray, solve: Callable[[list[float]], Iterable[SolverOutcome]]
) -> Path:
    """Call `solve` on the decreasing `alphas`, and return the results in the order of `alphas`."""
    alpha_count, output_count, feature_count = len(alphas), problem.output_count, problem.feature_count
    float_count = alpha_count * output_count * (feature_count + RESULT_FLOAT_COUNT)
    check_memory_limit(float_count, lambda: f"{feature_count:,} columns at {alpha_count:,} alphas")
    shape = (alpha_count, output_count) if output_count > 1 else (alpha_count,)
    coefs, intercepts = np.empty((*shape, feature_count)), np.empty(shape)
    order = np.argsort(-alphas, kind="stable")
    results, failures = {}, []
    for index, outcome in zip(order, solve(alphas[order].tolist()), strict=True):
        result = results[index] = create_result(problem, outcome)
        coefs[index], intercepts[index] = result.coef, result.intercept
        result.coef, result.alpha = coefs[index], float(alphas[index])
        if not outcome.is_expected_termination:
            failures.append(describe_path_failure(alphas[index], outcome))
    if failures:
        emit_warning(f"{len(failures)} of the fits did not converge. At {failures[0]}", ConvergenceWarning)
    return Path(alphas, coefs, intercepts, [results[index] for index in range(alpha_count)])

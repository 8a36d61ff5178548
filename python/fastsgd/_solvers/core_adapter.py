"""Every call to a solver of `_core`, with the conversion of its arguments, callbacks and outcome."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from numpy.typing import ArrayLike

from .. import _core
from .._input.arrays import FloatArray
from .._results.outcome import HistoryRecord, SolverOutcome
from .options import SolverOptions
from .progress import ProgressBar

if TYPE_CHECKING:
    from .._core import _SolverSummary
    from .._model.stream import Stream

CoreComponents = dict[str, Any]  # a composition in the form that `_core` takes
StepCallback = Callable[[FloatArray, HistoryRecord], bool]  # receives the parameters, and returns true to stop
# Maps the parameters, the row indices or their count, the chunk's seed, and whether it is the first evaluation of a
# step, to the mean loss and gradient.
BatchObjective = Callable[[FloatArray, Any, int, bool], tuple[float, FloatArray]]

_SECONDS_INDEX = _core.HISTORY_COLUMNS.index("seconds")


def _read_record(values: list[float]) -> HistoryRecord:
    return dict(zip(_core.HISTORY_COLUMNS, values, strict=True))


def _adapt_callback(callback: StepCallback | None) -> Callable[[FloatArray, list[float]], bool] | None:
    return None if callback is None else lambda x, values: callback(x, _read_record(values))


def _adapt_progress_bar(progress_bar: ProgressBar | None) -> Callable[[list[float]], None] | None:
    if progress_bar is None or progress_bar.progress is False:
        return None

    def update_progress_bar(values: list[float]) -> None:
        if values[_SECONDS_INDEX] >= progress_bar.delay_seconds:
            progress_bar(_read_record(values))

    return update_progress_bar


def _create_core_options(
    options: SolverOptions, tol: float | None, callback: StepCallback | None, progress_bar: ProgressBar | None
) -> _core.SolverOptions:
    return _core.SolverOptions(  # pybind11's keyword lookup would cost several percent of a small fit
        tol,
        options.max_epochs,
        options.max_iterations,
        options.time_limit,
        options.elapsed_seconds,
        options.monitor,
        _adapt_callback(callback),
        _adapt_progress_bar(progress_bar),
        options.seed,
    )


def _read_outcome(outcome: _SolverSummary) -> SolverOutcome:
    history = dict(zip(_core.HISTORY_COLUMNS, outcome["history"].T, strict=False))
    if math.isnan(history["validation"].item(-1)):
        del history["validation"]
    return SolverOutcome(
        x=outcome["x"],
        objective=outcome["objective"],
        gap=outcome["gap"],
        converged=outcome["converged"],
        message=outcome["message"],
        solver=outcome["solver"],
        epoch_count=outcome["epochs"],
        iteration_count=outcome["iterations"],
        history=history,
        is_expected_termination=outcome["is_expected"],
        timed_out=outcome["timed_out"],
        recession_direction=outcome["recession_direction"],
        lower_bounds=outcome["lower_bounds"],
    )


def solve_model(
    model: _core.Model,
    options: SolverOptions,
    tol: float | None,
    *,
    components: CoreComponents | None = None,
    init: FloatArray | None = None,
    callback: StepCallback | None = None,
    progress_bar: ProgressBar | None = None,
    validation_model: _core.Model | None = None,
    route: str | None = None,
) -> SolverOutcome:
    """Without `components` it runs the solver "auto", whose choice of method a benchmark can override with `route`."""
    validation = None if validation_model is None else _core.Validation(validation_model, options.max_stalled_epochs)
    core_options = _create_core_options(options, tol, callback, progress_bar)
    return _read_outcome(_core.solve(model, core_options, components, init, validation, route))


def add_reference_solver(
    components: CoreComponents, solve_reference: Callable[[float], SolverOutcome]
) -> CoreComponents:
    """A named solver proves convergence with the lower bounds from `solve_reference(tol)`."""

    def find_minimum(tol: float) -> dict[str, FloatArray]:
        outcome = solve_reference(tol)
        return {"lower_bounds": outcome.lower_bounds, "recession_direction": outcome.recession_direction}

    return components | {"find_minimum": find_minimum}


def run_stream_epochs(
    model: _core.Model,
    stream: Stream,
    options: SolverOptions,
    min_improvement: float | None,
    compute_scores: Callable[[FloatArray], ArrayLike] | None,
) -> SolverOutcome:
    """Run single-row SGD on `stream` until the loss, or the validation score of each output, stops improving."""
    components = {
        "stream": stream.learner,
        "state": stream.state,
        "shuffle": stream.seed is not None,
        "min_improvement": min_improvement,
        "max_stalled_epochs": options.max_stalled_epochs,
        "max_iter": options.max_iterations,
        "scores": compute_scores,
    }
    unlimited = SolverOptions(max_epochs=math.inf, random_state=stream.seed or 0)
    with ProgressBar(options.progress, options.max_iterations) as progress_bar:
        return solve_model(model, unlimited, None, components=components, progress_bar=progress_bar)


def minimize_objective(
    objective: BatchObjective,
    x0: FloatArray,
    options: SolverOptions,
    tol: float | None,
    *,
    row_count: int | None,
    chunk_size: int,
    is_stochastic: bool,
    components: CoreComponents | None,
    callback: StepCallback | None,
    progress_bar: ProgressBar,
) -> SolverOutcome:
    """`row_count` is None for an infinite dataset. `is_stochastic` means that `objective` depends on its seed."""
    outcome = _core.minimize(
        objective,
        x0,
        _create_core_options(options, tol, callback, progress_bar),
        row_count=row_count,
        max_chunk_size=chunk_size,
        is_random=is_stochastic,
        components=components,
    )
    return _read_outcome(outcome)

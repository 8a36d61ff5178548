"""`fastsgd.minimize`: the same solvers, for any average of losses."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .._input.arrays import FloatArray, check_finite_range, convert_to_float64, read_array
from .._input.checks import RandomState, check_float, check_integer
from .._results.summary import Minimum
from .._solvers.composition import Solver
from .._solvers.core_adapter import BatchObjective
from .._solvers.custom_objective import minimize_custom_objective
from .._solvers.options import SolverOptions

LossFunction = Callable[[FloatArray, Any], tuple[Any, Any]]
INFINITE_DATASET_MAX_EPOCHS = 10_000


class Draw(NamedTuple):
    """A batch of an infinite dataset. Equal seeds must give equal rows, as with `numpy.random.default_rng(seed)`."""

    size: int
    seed: int


def minimize(
    fun: LossFunction,
    x0: ArrayLike,
    n_samples: int | None,
    *,
    solver: str | Solver = SolverOptions.solver,
    tol: float | None = 1e-4,
    max_epochs: float | None = None,
    max_time: float | None = SolverOptions.max_time,
    chunk_size: int = 65_536,
    callback: Callable[[Any], object] | None = None,
    monitor: bool = SolverOptions.monitor,
    progress: bool | Literal["auto"] = SolverOptions.progress,
    random_state: RandomState = SolverOptions.random_state,
) -> Minimum:
    """Minimize the mean of a loss over rows, with no step size.

    Parameters
    ----------
    fun : function
        `fun(x, rows)` returns the mean loss and the mean gradient over the integer array `rows`, with any penalty
        added to both. With an infinite dataset it receives a `Draw` instead of `rows`.
    x0 : array
        The initial point. `fun` receives points of this shape.
    n_samples : int, or None for an infinite dataset
    solver : str or Solver
        "auto" is L-BFGS on growing batches. Other solvers must not need constants such as L: give their steps a size.
    tol : float or None
        `converged` means that the gradient, together with its standard error, is at most `tol` times the initial one.
        With finite data, that is checked on all rows. None runs for `max_epochs`, or to round-off.
    max_epochs : float
        None means 1,000. For an infinite dataset it means 10,000, and an epoch is 100,000 rows.
    chunk_size : int
        The maximum number of rows in one call of `fun`.
    max_time, callback, monitor, progress, random_state
        As in `fastsgd.fit`. The callback's state has `x`.
    """
    start, row_count = _read_point("x0", x0), _read_row_count(n_samples)
    if max_epochs is None:
        max_epochs = INFINITE_DATASET_MAX_EPOCHS if row_count is None else SolverOptions.max_epochs
    options = SolverOptions(
        solver=solver,
        tol=None if tol is None else check_float("tol", tol, 0, brackets="()"),
        max_epochs=max_epochs,
        max_time=max_time,
        callback=callback,
        monitor=monitor,
        progress=progress,
        random_state=random_state,
    )
    objective = _wrap_loss_function(fun, start.shape, row_count is None)
    return minimize_custom_objective(objective, start, row_count, options, chunk_size, is_stochastic=False)


def check_gradient(fun: LossFunction, x: ArrayLike, n_samples: int | None) -> float:
    """Return the relative error of `fun`'s gradient at x, against central differences on up to 100 rows.

    A correct gradient gives under about 1e-6, and an incorrect one over 1e-3. Up to 30 coordinates are checked one
    by one, and more along 30 random directions.
    """
    point, row_count = _read_point("x", x), _read_row_count(n_samples)
    evaluate, rng = _wrap_loss_function(fun, point.shape, row_count is None), np.random.default_rng(0)
    rows = 100 if row_count is None else np.sort(rng.choice(row_count, min(row_count, 100), replace=False))
    point = point.ravel()
    gradient = np.array(evaluate(point.copy(), rows, 0, False)[1], np.float64).ravel()
    step_scales = np.where(point != 0, abs(point), 1)
    analytic, numeric = [], []
    for j in range(min(point.size, 30)):
        direction = step_scales * (np.arange(point.size) == j if point.size <= 30 else rng.standard_normal(point.size))
        analytic.append(gradient @ direction)
        endpoint_values = [[evaluate(point + t * direction, rows, 0, False)[0] for t in (h, -h)] for h in (1e-4, 1e-6)]
        numeric.append(np.subtract(*np.transpose(endpoint_values)) / [2e-4, 2e-6])
    errors = np.linalg.norm(np.transpose(numeric) - analytic, axis=1)
    return float((errors / (np.linalg.norm(numeric, axis=0) + np.linalg.norm(analytic) + 1e-300) * 2).min())


def _read_point(name: str, x: ArrayLike) -> FloatArray:
    start = convert_to_float64(name, read_array(name, x))
    if start.size == 0:
        raise ValueError(f"{name} is empty")
    check_finite_range(name, start.ravel(), "position")
    return start


def _read_row_count(n_samples: object) -> int | None:
    return None if n_samples is None else check_integer("n_samples", n_samples, 1, 2**53)


def _wrap_loss_function(fun: LossFunction, shape: tuple[int, ...], is_infinite: bool) -> BatchObjective:
    if not callable(fun):
        raise TypeError(f"fun must be a function of x and the rows, not {fun!r}")

    def evaluate(x: FloatArray, rows: Any, seed: int, _: bool) -> tuple[float, FloatArray]:
        returned = fun(x.reshape(shape), Draw(rows, seed >> 32) if is_infinite else rows)
        if not isinstance(returned, (tuple, list)) or len(returned) != 2:
            raise TypeError(f"fun must return a pair (loss, gradient), not {type(returned).__name__}")
        loss, gradient = returned[0], read_array("fun's gradient", returned[1])
        if gradient.shape != shape:
            raise ValueError(f"fun's gradient has the shape {gradient.shape}, but x0 has {shape}")
        if not isinstance(loss, float):
            loss = convert_to_float64("fun's loss", read_array("fun's loss", loss))
            if loss.shape:
                raise ValueError(
                    f"fun's loss has the shape {loss.shape}, and must be one number: the mean over the rows"
                )
        return float(loss), convert_to_float64("fun's gradient", gradient)

    return evaluate

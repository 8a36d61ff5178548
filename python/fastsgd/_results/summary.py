"""The fields that the results of `fit` and `minimize` share."""

from __future__ import annotations  # inspect.signature must not evaluate Figure, since matplotlib is optional

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from .._input.arrays import FloatArray
from .._input.checks import check_float, emit_warning
from .figures import DEFAULT_X_COLUMN, plot_histories
from .outcome import History, SolverOutcome

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class ConvergenceWarning(UserWarning):
    """A fit terminated without proving that it reached the minimum."""


@dataclass(eq=False, repr=False, kw_only=True)
class SolverSummary:
    """The termination status and the history of a solver run."""

    objective: float
    converged: bool
    message: str
    solver: str
    n_epochs: float
    history: History

    def plot(self, optimum: SolverSummary | float | None = None, *, x: str = DEFAULT_X_COLUMN) -> Figure:
        """Plot the objective, the batch size and the step size: see `fastsgd.plot`."""
        return plot_histories([self.history], [self.solver], read_optimum(optimum), x)

    def _format_fields(self) -> dict[str, str]:
        return {
            "converged": str(self.converged),
            "message": self.message,
            "objective": f"{self.objective:.10g}",
            "solver": f"{self.solver}, {self.n_epochs:.3g} epochs, {self.history['seconds'][-1]:.3g} s",
        }

    def __repr__(self) -> str:
        lines = (f"{name:>11}: {text}" for name, text in self._format_fields().items())
        return "\n".join([f"fastsgd.{type(self).__name__}", *lines])


@dataclass(eq=False, repr=False, kw_only=True)
class Minimum(SolverSummary):
    """What `fastsgd.minimize` returns. `x` has the shape of `x0`, and the other attributes are those of a `Result`."""

    x: FloatArray


def get_summary_fields(outcome: SolverOutcome) -> dict[str, Any]:
    return {
        "objective": outcome.objective,
        "converged": outcome.converged,
        "message": outcome.message,
        "solver": outcome.solver,
        "n_epochs": outcome.epoch_count,
        "history": outcome.history.copy(),
    }


def read_optimum(optimum: SolverSummary | float | None) -> float | None:
    if isinstance(optimum, SolverSummary):
        return optimum.objective
    return None if optimum is None else check_float("optimum", optimum, -math.inf)


def warn_on_failure(outcome: SolverOutcome, category: type[Warning] = ConvergenceWarning) -> None:
    if not outcome.is_expected_termination:
        emit_warning(outcome.message, category)


def describe_path_failure(alpha: float, outcome: SolverOutcome) -> str:
    return f"alpha={alpha:.3g}: {outcome.message}"

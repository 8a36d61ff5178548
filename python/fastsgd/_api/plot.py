"""`fastsgd.plot`."""

from __future__ import annotations  # inspect.signature must not evaluate Figure, since matplotlib is optional

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

from .._results.figures import DEFAULT_X_COLUMN, plot_histories
from .._results.summary import SolverSummary, read_optimum

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def plot(
    results: SolverSummary | Iterable[SolverSummary] | Mapping[str, SolverSummary],
    optimum: SolverSummary | float | None = None,
    *,
    x: str = DEFAULT_X_COLUMN,
) -> Figure:
    """Overlay the objective, batch size and step size of several fits, and return the figure.

    Parameters
    ----------
    results : Results, or a mapping from labels to Results
        Fit with `monitor=True` to plot the full F instead of each batch's estimate.
    optimum : float or Result
        F*, to plot F - F* on a log scale.
    x : "epoch", "evaluations" or "seconds"
    """
    if isinstance(results, SolverSummary):
        results = [results]
    summaries = list(results.values() if isinstance(results, Mapping) else results)
    if not summaries or not all(isinstance(summary, SolverSummary) for summary in summaries):
        raise TypeError("results must hold one or more results of fastsgd.fit or fastsgd.minimize")
    labels = list(map(str, results)) if isinstance(results, Mapping) else [summary.solver for summary in summaries]
    return plot_histories([summary.history for summary in summaries], labels, read_optimum(optimum), x)

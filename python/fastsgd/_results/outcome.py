"""The output of one solver run, from which the public results are made."""

import math
from typing import NamedTuple

import numpy as np

from .. import _core
from .._input.arrays import FloatArray

History = dict[str, FloatArray]
HistoryRecord = dict[str, float]  # the history's fields for one step


class SolverOutcome(NamedTuple):
    x: FloatArray
    objective: float
    gap: float
    converged: bool
    message: str
    solver: str
    epoch_count: float
    iteration_count: float
    history: History
    is_expected_termination: bool  # it converged, or stopped as the caller requested, so no warning is due
    timed_out: bool = False
    recession_direction: FloatArray = np.empty(0)  # shaped like x if the objective has no minimum
    lower_bounds: FloatArray = np.empty(0)  # on the minimum of each independent problem


def create_placeholder_history() -> History:
    """Return one record of NaN, for a model that no solver run produced."""
    return {name: np.full(1, math.nan) for name in _core.HISTORY_COLUMNS if name != "validation"}

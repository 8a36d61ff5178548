from collections.abc import Callable, Sequence
from enum import Enum
from typing import Any, TypedDict

import numpy as np
from numpy.typing import NDArray

type _Doubles = NDArray[np.float64]
# A two-dimensional array, CSR as (data, indices, indptr, columns), or a frame as ([(values, column)], rows, columns).
type _View = NDArray[Any] | tuple[Any, ...]

LEVEL: str
HISTORY_COLUMNS: list[str]
ROUTES: list[str]
LOSS_TRAITS: dict[str, LossTraits]
MAX_QUADRATIC_COLUMNS: int

class DuplicateEntries(Exception): ...

class LossTraits:
    is_classification: bool
    is_translation_invariant: bool
    is_nonsmooth: bool
    has_epsilon: bool
    has_useful_minimum: bool
    has_log_link: bool
    has_custom_link: bool

class TerminationType(Enum):
    CONVERGED = 0
    NO_MINIMUM = 1
    ROUND_OFF = 2
    MAX_EPOCHS = 3
    MAX_TIME = 4
    CALLBACK = 5
    EARLY_STOPPING = 6
    DIVERGED = 7
    FAILED = 8

class _SolverSummary(TypedDict):
    x: _Doubles
    objective: float
    gap: float
    converged: bool
    recession_direction: _Doubles  # shaped like x if F has no minimum, and otherwise empty
    lower_bounds: _Doubles
    timed_out: bool
    message: str
    termination: TerminationType
    is_expected: bool
    solver: str
    epochs: float
    iterations: float
    history: _Doubles

def get_default_thread_count() -> int: ...
def predict(
    x: _View, coef: NDArray[Any], intercept: Any, offset: _Doubles | None, response: str, threads: int
) -> NDArray[Any]: ...

class Loss:
    def __init__(
        self, name: str, classes: int, one_vs_rest: bool, epsilon: float, power: float, quantile: float
    ) -> None: ...

class Data:
    shift: _Doubles  # what is subtracted from each column, or empty
    layout: str  # holds the name of the class that stores X
    def __init__(self, x: _View, center: bool, threads: int, weight: _Doubles | None, on_disk: bool) -> None: ...
    def compute_column_statistics(self, weight: _Doubles | None) -> tuple[_Doubles, _Doubles, _Doubles]:
        """Return the weighted non-zero fraction, mean and variance of each column."""

class Penalty:
    def __init__(
        self, norm_name: str, alpha: float, l1_ratio: float, factors: _Doubles | None, scales: _Doubles | None
    ) -> None: ...

class Model:
    """A point is a matrix with a row for each feature, then one for the intercept, and a column for each output."""

class LocalModel(Model):
    def __init__(
        self,
        data: Data,
        target: _Doubles,
        weight: _Doubles | None,
        offset: _Doubles | None,
        loss: Loss,
        penalty: Penalty,
        fit_intercept: bool,
        transform_targets: bool,
    ) -> None: ...
    def evaluate(self, x: _Doubles | None, rows: Sequence[int] | None) -> tuple[float, _Doubles, float]: ...
    def rescale_penalty(self, ratio: float) -> None: ...
    def compute_losses(self, points: _Doubles, rows: NDArray[np.intp] | None) -> _Doubles: ...
    def compute_column_moments(self) -> _Doubles: ...
    def get_loss_smoothness(self) -> float: ...
    def compute_penalty(self, x: _Doubles) -> float: ...
    def compress(self, tol: float) -> tuple[_Doubles, _Doubles] | None: ...
    def compute_constants(self, x: _Doubles) -> list[float]: ...

class Stream:
    """Learns into a state of this `shape`, whose first two numbers are the rows seen and their weight."""

    name: str
    shape: tuple[int, int]
    def __init__(
        self,
        loss: Loss,
        rule: str,
        columns: int,
        alpha: float | None,
        penalized: bool,
        l1_ratio: float,
        fit_intercept: bool,
        dense: bool,
        eta0: float,
        power_t: float,
        average_from: float,
        single_precision: bool,
        has_default_epsilon: bool,
        /,
    ) -> None: ...
    def start(
        self,
        state: _Doubles,
        coef: _Doubles,
        intercept: _Doubles,
        rows: float,
        weight: float,
        curvature_summary: _Doubles | None,
        targets: _Doubles | None,
        /,
    ) -> None: ...
    def learn(
        self,
        state: _Doubles,
        data: Data,
        target: _Doubles,
        weight: _Doubles | None,
        offset: _Doubles | None,
        seed: int | None,
        interruptible: bool,
        /,
    ) -> float: ...
    def read(self, state: _Doubles, columns: NDArray[np.intp] | None, threads: int, /) -> tuple[_Doubles, _Doubles]: ...

def summarize_curvature(model: LocalModel, x: _Doubles, /) -> _Doubles: ...

class Partition:
    """See cpp/oracle/partition.hpp."""

    def __init__(self, model: LocalModel, common_shift: _Doubles, weight_fraction: float) -> None: ...
    def handle_request(self, message: _Doubles) -> _Doubles: ...
    def compute_gradient(self, x: _Doubles, rows: NDArray[np.intp] | None) -> _Doubles: ...

class PartitionSummary:
    def __init__(
        self, *, row_count: int, target_mean: _Doubles, mean_offset: float, common_shift: _Doubles, target_offset: float
    ) -> None: ...

class PartitionedModel(Model):
    def __init__(
        self,
        *,
        send_request: Callable[[_Doubles], _Doubles],
        evaluate_rows: Callable[[_Doubles, NDArray[np.intp]], _Doubles],
        summary: PartitionSummary,
        loss: Loss,
        penalty: Penalty,
        fit_intercept: bool,
    ) -> None: ...

class SolverOptions:
    def __init__(
        self,
        tol: float | None,
        max_epochs: float,
        max_iterations: float,
        max_time: float,
        seconds_spent: float,
        monitor: bool,
        callback: Callable[[_Doubles, list[float]], bool] | None,
        progress_callback: Callable[[list[float]], None] | None,
        seed: int,
    ) -> None: ...

class Validation:
    def __init__(self, model: Model, max_stalled_epochs: int) -> None: ...

def solve(
    model: Model,
    options: SolverOptions,
    components: dict[str, Any] | None,
    init: _Doubles | None,
    validation: Validation | None,
    route: str | None,
) -> _SolverSummary: ...
def minimize(
    fun: Callable[[_Doubles, Any, int, bool], tuple[float, Any]],
    x0: _Doubles,
    options: SolverOptions,
    *,
    row_count: int | None,
    max_chunk_size: int,
    is_random: bool,
    components: dict[str, Any] | None,
) -> _SolverSummary: ...

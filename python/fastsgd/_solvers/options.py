"""The options that control how a problem is solved. `fit`'s defaults are defined here."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

from .._input.checks import RandomState, check_bool, check_float, is_auto, read_seed
from .._input.resources import read_thread_count
from ..batch import Fixed
from .composition import Solver, read_solver
from .progress import ProgressBar

Callback = Callable[[Any], object]  # receives the state after a step, and returns true to stop

DEFAULT_TOL = 1e-6
SMALL_BATCH_TOL = 1e-2  # the default for a fixed batch that is smaller than the data


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class SolverOptions:
    """See `fastsgd.fit`. Validation is idempotent, so `dataclasses.replace` keeps the seed and the start time."""

    solver: str | Solver = "auto"
    tol: float | Literal["auto"] | None = "auto"
    max_epochs: float = 1000
    max_time: float | None = None
    callback: Callback | None = None
    monitor: bool = False
    progress: bool | Literal["auto"] = "auto"
    n_jobs: int | None = None
    random_state: RandomState = 0
    max_iterations: float = math.inf  # steps on the full batch
    max_stalled_epochs: int = 5  # without an improvement of the validation loss
    start_time: float = field(default_factory=time.perf_counter)  # `max_time` counts from it

    composition: Solver | None = field(init=False)  # None for the solver "auto"
    time_limit: float = field(init=False)
    seed: int = field(init=False)
    thread_count: int = field(init=False)

    def __post_init__(self) -> None:
        composition = read_solver(self.solver)
        if self.callback is not None and not callable(self.callback):
            raise TypeError(f"callback must be a function of the state, not {self.callback!r}")
        vars(self).update(
            composition=composition,
            tol=self.tol if self.tol is None or is_auto(self.tol) else check_float("tol", self.tol, 0, brackets="()"),
            max_epochs=check_float("max_epochs", self.max_epochs, 0, brackets="(]"),
            time_limit=math.inf if self.max_time is None else check_float("max_time", self.max_time, 0, brackets="(]"),
            monitor=check_bool("monitor", self.monitor),
            seed=(seed := read_seed(self.random_state)),
            random_state=seed,
            thread_count=read_thread_count(self.n_jobs),
            progress="auto" if is_auto(self.progress) else check_bool("progress", self.progress),
        )

    @property
    def elapsed_seconds(self) -> float:
        return time.perf_counter() - self.start_time

    def resolve_tol(self, row_count: float) -> float | None:
        """Return `tol`, with "auto" replaced by the default for this solver."""
        if not isinstance(self.tol, str):
            return self.tol
        batch = self.composition and self.composition.batch
        return SMALL_BATCH_TOL if isinstance(batch, Fixed) and batch.size < row_count else DEFAULT_TOL

    def create_reference_options(self) -> SolverOptions:
        """Return the options of the solver "auto" within this `max_time`, which excludes monitoring."""
        start_time = time.perf_counter() if self.monitor else self.start_time
        return SolverOptions(max_time=self.max_time, random_state=self.seed, start_time=start_time)

    def create_progress_bar(self, tol: float | None) -> ProgressBar:
        """The total is known only for a run that has no `tol`."""
        return ProgressBar(self.progress, self.max_epochs if tol is None else None)

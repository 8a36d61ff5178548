"""The progress bar."""

import functools
import sys
from typing import Any, Literal

from .._results.outcome import HistoryRecord

DELAY_SECONDS = 2


class ProgressBar:
    """Called with the history's latest record once `delay_seconds` have passed. tqdm is imported on first display."""

    def __init__(self, progress: bool | Literal["auto"], total_epochs: float | None) -> None:
        """With "auto", it is shown after `DELAY_SECONDS` in an interactive session."""
        self.progress, self.total_epochs = progress, total_epochs
        self.delay_seconds = DELAY_SECONDS if progress == "auto" else 0
        self.bar: Any = None

    def __call__(self, record: HistoryRecord) -> None:
        if self.bar is None:
            if self.progress is False or sys.stderr is None:
                return
            if self.progress == "auto" and not _is_interactive():
                return
            self.bar = _create_bar_class()(desc="fastsgd", total=self.total_epochs, unit=" epochs", unit_scale=True)
        self.bar.n = min(record["epoch"], self.bar.total or record["epoch"])
        self.bar.set_postfix(objective=f"{record['objective']:.6g}", batch=f"{record['batch_size']:.0f}")

    def __enter__(self) -> ProgressBar:
        return self

    def __exit__(self, *_: object) -> None:
        if self.bar is not None:
            self.bar.close()


@functools.cache
def _create_bar_class() -> Any:
    """tqdm's default lock fixes the multiprocessing start method, and its monitor thread outlives the bar."""
    from tqdm.std import TqdmDefaultWriteLock, tqdm

    bar_class: Any = type("Bar", (tqdm,), {"monitor_interval": 0})
    bar_class.set_lock(TqdmDefaultWriteLock.th_lock)
    return bar_class


def _is_interactive() -> bool:
    try:
        return "ipykernel" in sys.modules or sys.stderr.isatty()
    except AttributeError, ValueError:  # stderr is a logging adapter with no isatty, or is closed
        return False

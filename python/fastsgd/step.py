"""Step size rules. A size that is omitted is derived from the data, and k counts steps from 1.

A function is also accepted as a rule. It receives a state with `iteration`, `epoch`, `objective`, `batch_size`,
`gradient`, `gradient_norm`, `variance`, `noise`, `coef`, `intercept` and the last `step_size`, and returns the size.
"""

import math
from dataclasses import dataclass
from functools import partial

from ._input.checks import check_choice
from ._input.solver_components import StepRule, declare_float, declare_integer, declare_option

__all__ = [
    "Armijo",
    "BarzilaiBorwein",
    "CoinBetting",
    "Constant",
    "HalveOnStall",
    "Inverse",
    "InverseSqrt",
    "Polyak",
    "Prodigy",
    "Wolfe",
]


@dataclass(frozen=True)
class Constant(StepRule):
    """None means 1 / L(m) for the current batch size m."""

    size: float | None = declare_float(None)


@dataclass(frozen=True)
class InverseSqrt(StepRule):
    """scale / k^power."""

    scale: float | None = declare_float(None)
    power: float = declare_float(0.5, brackets="[)")


@dataclass(frozen=True)
class Inverse(StepRule):
    """scale / (k + delay). With a scale, the delay defaults to 0. With neither, it is 1 / (alpha k + L(m)).

    With no scale, the intercept's step is at most 1 over the loss's smoothness, since no penalty undoes a larger one.
    """

    scale: float | None = declare_float(None)
    delay: float | None = declare_float(None, -1)


@dataclass(frozen=True)
class HalveOnStall(StepRule):
    """Halves when the epoch's objective has not improved by a relative `threshold` for `patience` epochs."""

    size: float | None = declare_float(None)
    patience: int = declare_integer(1)
    threshold: float = declare_float(1e-3, 0, 1, "[)")


@dataclass(frozen=True)
class Armijo(StepRule):
    """Multiplies the step by `shrink` until the batch's objective decreases by c times the first-order prediction.

    `size` is the first trial of the run. `restart` sets the later first trials: "gradual" multiplies the last step by
    growth^(m/n), "on_growth" by `growth` if the batch grew or is full, and "batch_ratio" tries the last batch size
    over this one. "auto" follows the paper that the other parts come from.
    """

    c: float = declare_float(0.1, 0, 1)
    shrink: float = declare_float(0.5, 0, 1)
    size: float | None = declare_float(None)
    max_size: float = declare_float(math.inf, brackets="(]")
    growth: float = declare_float(2.0, 1, brackets="[)")
    restart: str = declare_option(
        "auto", partial(check_choice, choices=["auto", "gradual", "on_growth", "batch_ratio"])
    )


@dataclass(frozen=True)
class Wolfe(StepRule):
    """Armijo's condition, with a directional derivative of at most `flatness` times the initial one."""

    c: float = declare_float(1e-4, 0, 0.5)
    flatness: float = declare_float(0.9, 0, 1)


@dataclass(frozen=True)
class BarzilaiBorwein(StepRule):
    """Backtracks from a running mean of inverse curvatures, each shrunk by its batch's noise."""

    c: float = declare_float(0.1, 0, 1)
    size: float | None = declare_float(None)


@dataclass(frozen=True)
class Polyak(StepRule):
    """(f - optimum) / (c |g|^2) on the batch. With no `max_size`, it starts under 1 and can double once an epoch."""

    c: float = declare_float(0.5)
    max_size: float | None = declare_float(None, brackets="(]")
    optimum: float = declare_float(0.0, -math.inf)


@dataclass(frozen=True)
class CoinBetting(StepRule):
    """COCOB-Backprop, which updates each coordinate with no step size."""


@dataclass(frozen=True)
class Prodigy(StepRule):
    """Adam's steps, of a size that estimates the distance to the minimum. They decay to 0 over `epochs`."""

    epochs: float = declare_float(math.inf, brackets="(]")

"""The base classes of the parts of a solver. A part validates its options, and names a class of `_core`."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from functools import partial
from typing import Any

from .checks import IntervalBrackets, check_float, check_integer


@dataclass(frozen=True)
class SolverPart:
    def __post_init__(self) -> None:
        for option in fields(self):
            value = getattr(self, option.name)
            if value is not None or option.default is not None:
                option.metadata["check"](f"{type(self).__name__}'s {option.name}", value)

    def _to_core(self) -> tuple[str, dict[str, float | str]]:
        return type(self).__name__, {name: value for name, value in vars(self).items() if value is not None}


class BatchRule(SolverPart):
    """A class of `fastsgd.batch`."""


class Sampler(SolverPart):
    """A class of `fastsgd.sampling`."""


class Direction(SolverPart):
    """A class of `fastsgd.direction`."""


class StepRule(SolverPart):
    """A class of `fastsgd.step`."""


def declare_option(default: object, check: Callable[[str, object], object]) -> Any:
    """None is allowed only where it is the default."""
    return field(default=default, metadata={"check": check})


def declare_float(
    default: float | None, low: float = 0, high: float = math.inf, brackets: IntervalBrackets = "()"
) -> Any:
    return declare_option(default, partial(check_float, low=low, high=high, brackets=brackets))


def declare_integer(default: int, low: int = 1) -> Any:
    return declare_option(default, partial(check_integer, low=low, high=2**53))

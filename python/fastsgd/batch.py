"""Rules for the batch size of each step. A batch of n rows or more is the full batch."""

from dataclasses import dataclass

from ._input.solver_components import BatchRule, declare_float, declare_integer

__all__ = ["Fixed", "Full", "Geometric", "VarianceTest"]


@dataclass(frozen=True)
class Fixed(BatchRule):
    """Always `size` rows."""

    size: int = declare_integer(1)


@dataclass(frozen=True)
class Geometric(BatchRule):
    """m <- ceil(rate * m + 1) at each step."""

    rate: float = declare_float(1.1, 1, 1000, "[]")
    initial: int = declare_integer(1)


@dataclass(frozen=True)
class VarianceTest(BatchRule):
    """Increases m by 10% while theta^2 |g|^2 < V / m, where V is the variance of one row's gradient."""

    theta: float = declare_float(0.7, 0, 1, "(]")
    initial: int = declare_integer(32, low=2)


@dataclass(frozen=True)
class Full(BatchRule):
    """All the rows."""

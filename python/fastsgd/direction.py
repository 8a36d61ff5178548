"""Search directions, computed from the batch's gradient g."""

from dataclasses import dataclass

from ._input.solver_components import Direction, declare_float, declare_integer

__all__ = ["LBFGS", "Gradient", "HeavyBall", "Nesterov", "Newton"]


@dataclass(frozen=True)
class Gradient(Direction):
    """Along -g."""


@dataclass(frozen=True)
class HeavyBall(Direction):
    """v <- momentum * v - a g, then w <- w + v."""

    momentum: float = declare_float(0.9, 0, 1, "[)")


@dataclass(frozen=True)
class Nesterov(Direction):
    """With `momentum`, the heavy ball with g taken at w + momentum * v. Without, acceleration under strong growth.

    `rho` is one row's strong growth constant; None estimates it, and doubles it when the objective increases.
    `mu` is the strong convexity, if known.
    """

    momentum: float | None = declare_float(None, 0, 1, "[)")
    rho: float | None = declare_float(None, 1, brackets="[)")
    mu: float = declare_float(0.0, brackets="[)")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.momentum is not None and (self.rho is not None or self.mu > 0):
            raise ValueError("Nesterov derives its momentum from rho and mu: pass either momentum, or rho and mu")


@dataclass(frozen=True)
class LBFGS(Direction):
    """Quasi-Newton, from the last `memory` steps. Both gradients of a pair come from one batch."""

    memory: int = declare_integer(10)


@dataclass(frozen=True)
class Newton(Direction):
    """Solves (H + damping I) d = -g on the batch, by conjugate gradients or a Cholesky factor."""

    damping: float = declare_float(1e-3, brackets="[)")

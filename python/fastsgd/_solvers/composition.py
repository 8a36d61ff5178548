"""A solver is a composition of four parts. The named solvers are the methods of the papers."""

from collections.abc import Callable
from typing import Any

from .._input.checks import check_bool, check_choice
from .._input.solver_components import BatchRule, Direction, Sampler, StepRule
from ..batch import Fixed, Full, Geometric, VarianceTest
from ..direction import LBFGS, Gradient, Nesterov, Newton
from ..sampling import Reshuffle, WithReplacement
from ..step import Armijo, BarzilaiBorwein, CoinBetting, Constant, HalveOnStall, Inverse, Polyak, Wolfe

DEFAULT_PARTS: dict[str, Any] = {
    "batch": VarianceTest(),
    "sampling": Reshuffle(),
    "direction": Gradient(),
    "step": Constant(),
    "average": False,
}
NAMED_SOLVERS: dict[str, dict[str, Any]] = {
    "sgd": {"batch": Fixed(1), "step": HalveOnStall()},
    "pegasos": {"batch": Fixed(1), "sampling": WithReplacement(), "step": Inverse(delay=0)},
    "coin": {"batch": Fixed(32), "step": CoinBetting()},
    "growing": {"batch": Geometric()},
    "hybrid_lbfgs": {"batch": Geometric(), "direction": LBFGS(), "step": Armijo(c=1e-4)},
    "big_batch": {},
    "big_batch_armijo": {"step": Armijo()},
    "big_batch_bb": {"step": BarzilaiBorwein()},
    "sls": {"batch": Fixed(100), "step": Armijo(shrink=0.9)},
    "sps": {"batch": Fixed(100), "step": Polyak()},
    "accelerated": {"batch": Fixed(100), "direction": Nesterov()},
    "subsampled_newton": {"batch": Fixed(100), "direction": Newton(), "step": Armijo(shrink=0.9, growth=1.5)},
    "gd": {"batch": Full()},
    "lbfgs": {"batch": Full(), "direction": LBFGS(), "step": Wolfe()},
}
PART_TYPES = {"batch": BatchRule, "sampling": Sampler, "direction": Direction, "step": StepRule}


class Solver:
    """A named solver with some parts replaced, or with no name, a custom composition.

    Parameters
    ----------
    name : str
        With None, the omitted parts are `VarianceTest()`, `Reshuffle()`, `Gradient()` and `Constant()`, except that
        the directions `LBFGS` and `Newton` get `Armijo()`.
    batch, sampling, direction, step
        From the modules of those names. `step` may be a function of the state: see `fastsgd.step`.
    average : bool
        Return the mean of the iterates.
    """

    batch: BatchRule
    sampling: Sampler
    direction: Direction
    step: StepRule | Callable[[Any], float]
    average: bool

    def __init__(
        self,
        name: str | None = None,
        *,
        batch: BatchRule | None = None,
        sampling: Sampler | None = None,
        direction: Direction | None = None,
        step: StepRule | Callable[[Any], float] | None = None,
        average: bool = False,
    ) -> None:
        self.name = None if name is None else check_choice("Solver's name", name, NAMED_SOLVERS)
        arguments = {"batch": batch, "sampling": sampling, "direction": direction, "step": step}
        self._overrides: dict[str, Any] = {role: part for role, part in arguments.items() if part is not None}
        for role, part in self._overrides.items():
            if not (
                isinstance(part, PART_TYPES[role]) or (role == "step" and callable(part) and not isinstance(part, type))
            ):
                example = DEFAULT_PARTS[role]
                raise TypeError(
                    f"{role} must be a part such as fastsgd.{role}.{type(example).__name__}(), not {part!r}"
                )
        if check_bool("average", average):
            self._overrides["average"] = True
        line_search = {"step": Armijo()} if isinstance(direction, (LBFGS, Newton)) else {}
        vars(self).update(DEFAULT_PARTS | (NAMED_SOLVERS[name] if name else line_search) | self._overrides)

    def __repr__(self) -> str:
        arguments = [repr(self.name)] * bool(self.name) + [f"{role}={part!r}" for role, part in self._overrides.items()]
        return f"Solver({', '.join(arguments)})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Solver) and vars(self) == vars(other)

    def _to_core(self) -> dict[str, Any]:
        parts = {role: getattr(self, role) for role in PART_TYPES}
        override_names = (
            f"{role}={getattr(part, '__name__', type(part).__name__)}"
            for role, part in self._overrides.items()
            if role in PART_TYPES
        )
        return {
            "name": ", ".join([self.name or "composed", *override_names] + ["averaged"] * self.average),
            "average": self.average,
            **{role: part if callable(part) else part._to_core() for role, part in parts.items()},
        }


def read_solver(solver: Any) -> Solver | None:
    """Return None for "auto"."""
    if isinstance(solver, Solver):
        return solver
    return None if check_choice("solver", solver, ["auto", *NAMED_SOLVERS]) == "auto" else Solver(solver)

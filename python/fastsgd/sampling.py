"""Samplers, which choose the rows of each batch."""

from dataclasses import dataclass

from ._input.solver_components import Sampler, declare_float

__all__ = ["Importance", "InOrder", "Reshuffle", "TwoPermutations", "WithReplacement"]


@dataclass(frozen=True)
class Reshuffle(Sampler):
    """A new permutation for each epoch."""


@dataclass(frozen=True)
class TwoPermutations(Sampler):
    """Two fixed permutations, used in turn."""


@dataclass(frozen=True)
class WithReplacement(Sampler):
    """Independent uniform draws."""


@dataclass(frozen=True)
class Importance(Sampler):
    """Draws a row in proportion to its smoothness L_i, mixed with a `uniform` fraction, and reweights it."""

    uniform: float = declare_float(0.5, 0, 1, "[]")


@dataclass(frozen=True)
class InOrder(Sampler):
    """The rows in their stored order. It converges slowly on sorted data."""

"""The options that define the objective. `fit`'s defaults are defined here."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from numpy.typing import ArrayLike

from .._input.arrays import MAX_MAGNITUDE
from .._input.checks import check_bool, check_choice, check_float
from .._input.losses import SOLVABLE_LOSSES, check_loss_parameters

_FIT_LOSSES = ("auto", *SOLVABLE_LOSSES)
FIXED_EPSILON = 0.1  # replaces `epsilon=None` where it is not derived from y; it is scikit-learn's default


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ObjectiveOptions:
    """See `fastsgd.fit`. `standardize` and `penalty_factor` depend on the columns of X, and are validated with it."""

    loss: str = "auto"
    alpha: float | None = None
    l1_ratio: float = 0.0
    standardize: ArrayLike = "auto"
    fit_intercept: bool = True
    penalty_factor: ArrayLike | Mapping[Any, float] | None = None
    multiclass: Literal["auto", "ovr"] = "auto"
    epsilon: float | None = None
    power: float = 1.5
    quantile: float = 0.5
    is_classifier: bool = False  # y holds classes under any loss, which the estimator has validated

    def __post_init__(self) -> None:
        if not self.is_classifier:
            check_choice("loss", self.loss, _FIT_LOSSES)
        check_choice("multiclass", self.multiclass, ("auto", "ovr"))
        epsilon, power, quantile = check_loss_parameters(self.loss, self.epsilon, self.power, self.quantile)
        if self.loss == "auto" and (quantile != ObjectiveOptions.quantile or power != ObjectiveOptions.power):
            raise ValueError("quantile and power have no effect without loss='quantile' or loss='tweedie'")
        vars(self).update(
            epsilon=epsilon,
            power=power,
            quantile=quantile,
            l1_ratio=check_float("l1_ratio", self.l1_ratio, 0, 1, brackets="[]"),
            fit_intercept=check_bool("fit_intercept", self.fit_intercept),
            alpha=None if self.alpha is None else check_float("alpha", self.alpha, 0, MAX_MAGNITUDE),
        )

"""The parameters and the responses of the losses. `_core` declares the losses and their traits."""

from .._core import LOSS_TRAITS as LOSS_TRAITS
from .checks import check_float

LINEAR_PREDICTOR_RESPONSE = "linear_predictor"
PROBABILISTIC_LOSSES = (
    "log_loss",
    "modified_huber",
    *(name for name, traits in LOSS_TRAITS.items() if traits.is_classification and traits.has_custom_link),
)
SOLVABLE_LOSSES = [name for name, traits in LOSS_TRAITS.items() if traits.has_useful_minimum]
LOG_LINK_LOSSES = [name for name, traits in LOSS_TRAITS.items() if traits.has_log_link]


def list_estimator_losses(is_classifier: bool) -> list[str]:
    """A classifier also accepts regression losses, which it fits to targets of -1 and 1."""
    if is_classifier:
        return [
            name
            for name, traits in LOSS_TRAITS.items()
            if traits.is_classification or (traits.is_translation_invariant and name != "quantile")
        ]
    return [name for name, traits in LOSS_TRAITS.items() if not traits.is_classification]


def check_loss_parameters(
    loss: str, epsilon: object, power: object, quantile: object
) -> tuple[float | None, float, float]:
    return (
        None if epsilon is None else check_float("epsilon", epsilon, 0, brackets="()" if loss == "huber" else "[)"),
        check_float("power", power, 1, 2, brackets="[]"),
        check_float("quantile", quantile, 0, 1, brackets="()"),
    )


def get_variance_power(loss: str, power: float) -> float:
    """Return the Tweedie power of a loss with a log link."""
    return {"poisson": 1.0, "gamma": 2.0}.get(loss, power)


def get_mean_response(loss: str) -> str:
    """Return the response of `compute_predictions` that maps a linear predictor to a fitted value."""
    traits = LOSS_TRAITS[loss]
    if traits.has_custom_link and not traits.is_classification:
        return loss
    return "exp" if traits.has_log_link else LINEAR_PREDICTOR_RESPONSE


def get_probability_response(loss: str, multiclass: str | None) -> str:
    if loss not in PROBABILISTIC_LOSSES:
        raise ValueError(f"predict_proba needs loss='log_loss' or 'modified_huber', not {loss!r}")
    return loss if loss != "log_loss" else "softmax" if multiclass == "softmax" else "logistic"

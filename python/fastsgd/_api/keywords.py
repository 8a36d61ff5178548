"""Reads the keywords of the public functions. A keyword of scikit-learn gets an error that names its replacement."""

import functools
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any

OBJECTIVE_KEYWORDS = (
    "loss", "alpha", "l1_ratio", "standardize", "fit_intercept", "penalty_factor", "multiclass", "epsilon", "power",
    "quantile",
)  # fmt: skip
ROW_KEYWORDS = ("sample_weight", "offset")
SOLVER_KEYWORDS = (
    "solver", "tol", "max_epochs", "max_time", "callback", "monitor", "progress", "n_jobs", "random_state",
)  # fmt: skip

_ESTIMATOR_HINT = "The estimators, such as fastsgd.SGDClassifier, take scikit-learn's keywords."
_REPLACEMENTS = {
    "penalty": "use l1_ratio=1 for 'l1', l1_ratio=0 for 'l2', or alpha=0 for none",
    "C": "use alpha, which is 1 / (C * n) for n rows",
    "max_iter": "use max_epochs",
    "class_weight": "use sample_weight",
    "multi_class": "use multiclass",
    "verbose": "use progress",
    **dict.fromkeys(("warm_start", "coef_init", "intercept_init"), "use init"),
    **dict.fromkeys(("early_stopping", "validation_fraction", "n_iter_no_change"), "use validation"),
    **dict.fromkeys(
        ("learning_rate", "eta0", "power_t", "average", "shuffle"),
        "solver='auto' needs no tuning, and fastsgd.Solver composes others",
    ),
}


def check_keywords(function_name: str, keywords: Iterable[str], accepted: Collection[str]) -> None:
    for name in keywords:
        if name not in accepted:
            hint = (
                f"{_REPLACEMENTS[name]}. {_ESTIMATOR_HINT}"
                if name in _REPLACEMENTS
                else f"it takes {', '.join(accepted)}"
            )
            raise TypeError(f"{function_name}() got an unexpected keyword argument {name!r}: {hint}")


def select_keywords(keywords: Mapping[str, Any], names: Iterable[str]) -> dict[str, Any]:
    return {name: keywords[name] for name in names if name in keywords}


def explain_sklearn_keywords[**Parameters, Return](
    function: Callable[Parameters, Return],
) -> Callable[Parameters, Return]:
    """A `**kwargs` in `function` itself would show in its signature, and hide misspellings from type checkers."""

    @functools.wraps(function)
    def wrapper(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Return:
        if not _REPLACEMENTS.keys().isdisjoint(kwargs):
            check_keywords(function.__name__, kwargs.keys() & _REPLACEMENTS, ())
        return function(*args, **kwargs)

    return wrapper

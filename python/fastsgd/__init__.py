"""Linear models fitted to the true optimum, fast and with no tuning."""

from importlib import import_module as _import_module
from importlib.util import find_spec as _find_spec
from typing import TYPE_CHECKING as _TYPE_CHECKING

from . import batch, direction, sampling, step
from ._api.diagnose import Diagnosis, diagnose
from ._api.fit import fit
from ._api.minimize import Draw, check_gradient, minimize
from ._api.path import path
from ._api.plot import plot
from ._results.path import Path
from ._results.result import Result, load
from ._results.summary import ConvergenceWarning, Minimum
from ._solvers.composition import Solver

if _TYPE_CHECKING:
    from ._estimators.cv import SGDClassifierCV as SGDClassifierCV
    from ._estimators.cv import SGDRegressorCV as SGDRegressorCV
    from ._estimators.logistic import LogisticRegression as LogisticRegression
    from ._estimators.sgd import SGDClassifier as SGDClassifier
    from ._estimators.sgd import SGDRegressor as SGDRegressor

# These need scikit-learn, so they are imported on use, and `import *` omits them.
_ESTIMATORS = {
    "LogisticRegression": "logistic",
    "SGDClassifier": "sgd",
    "SGDClassifierCV": "cv",
    "SGDRegressor": "sgd",
    "SGDRegressorCV": "cv",
}
__all__ = [
    "ConvergenceWarning",
    "Diagnosis",
    "Draw",
    "Minimum",
    "Path",
    "Result",
    "Solver",
    "batch",
    "check_gradient",
    "diagnose",
    "direction",
    "fit",
    "load",
    "minimize",
    "path",
    "plot",
    "sampling",
    "step",
]


def __getattr__(name: str) -> object:
    if name == "torch":
        return _import_module(".torch", __name__)
    if name not in _ESTIMATORS:
        raise AttributeError(f"module 'fastsgd' has no attribute {name!r}")
    return getattr(_import_module(f"._estimators.{_ESTIMATORS[name]}", __name__), name)


def __dir__() -> list[str]:
    """`help` gets every name listed here, so the estimators are listed only if scikit-learn is installed."""
    return [*globals(), *(_ESTIMATORS if _find_spec("sklearn") else ())]

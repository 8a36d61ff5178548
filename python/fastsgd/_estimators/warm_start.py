"""Converts the coefficients of a fitted estimator to a starting point for other columns or classes."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._input.checks import check_bool
from .._input.containers import is_frame
from .._input.schema import get_feature_names
from .._model.problem import Problem, read_parameter_matrix
from .base import LinearEstimator
from .classes import Coefficients, get_classes, reindex_classes


def read_initial_model(
    name: str, coef: Any, intercept: Any, classes: NDArray[Any] | None, feature_count: int
) -> Coefficients:
    """Check the shapes of a model of `classes`, which is None for regression. None for either argument means zeros."""
    shape = 1 if classes is None or len(classes) == 2 else len(classes), feature_count
    point = np.zeros(shape) if coef is None else coef, np.zeros(shape[0]) if intercept is None else intercept
    parameter_matrix = read_parameter_matrix(name, point, *shape)
    return parameter_matrix[:-1].T, parameter_matrix[-1]


def read_warm_start(estimator: LinearEstimator, X: Any, problem: Problem) -> Coefficients | None:
    """Match named columns by name and classes by label. New ones start at zero."""
    if not (check_bool("warm_start", estimator.warm_start) and hasattr(estimator, "coef_")):
        return None
    coef, intercept = np.atleast_2d(estimator._get_dense_coef()), estimator.intercept_
    old_names = estimator._get_feature_names()
    new_names = get_feature_names(problem.schema) or (tuple(X.columns) if is_frame(X) else None)
    if old_names and new_names and old_names != new_names and all(isinstance(name, str) for name in new_names):
        indices = {name: index for index, name in enumerate(old_names)}
        coef = np.pad(coef, [(0, 0), (0, 1)])[:, [indices.get(name, -1) for name in new_names]]
    classes = get_classes(problem)
    old_classes = None if classes is None else np.asarray(getattr(estimator, "classes_", classes))
    model = read_initial_model(
        "warm_start: the last coef_ and intercept_", coef, intercept, old_classes, problem.feature_count
    )
    if classes is None or old_classes is None or old_classes.tolist() == classes.tolist():
        return model
    return reindex_classes(model, old_classes, classes, estimator._multiclass == "softmax")

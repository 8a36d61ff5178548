"""The validation split and the scores of `early_stopping=True`."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.metrics import r2_score
from sklearn.model_selection import ShuffleSplit, StratifiedShuffleSplit

from .._input.alignment import Dataset
from .._input.arrays import FloatArray
from .._input.losses import get_mean_response
from .._model.prediction import compute_predictions
from .._model.problem import Problem
from .rows import take_rows


def split_validation_rows(X: Any, problem: Problem, fraction: float, seed: int) -> tuple[Problem, Dataset]:
    """Return the problem with the weight 0 on a random `fraction` of its rows, and those rows."""
    classes, targets = problem.target.classes, problem.target.values
    weights = np.ones(len(targets)) if problem.weights is None else problem.weights.copy()
    weighted_rows = np.flatnonzero(weights)
    labels = targets if classes is None else classes[targets.astype(np.intp)]
    splitter = (ShuffleSplit if classes is None else StratifiedShuffleSplit)(
        test_size=fraction, random_state=seed % 2**32
    )
    try:
        _, indices = next(splitter.split(weighted_rows, labels[weighted_rows]))
    except ValueError as error:
        raise ValueError(
            f"early_stopping cannot hold out validation_fraction={fraction} of the rows: {error}"
        ) from None
    rows = weighted_rows[np.sort(indices)]
    offset = None if problem.offset is None else problem.offset[rows]
    validation = Dataset(take_rows(X, rows), labels[rows], weights[rows], offset)
    weights[rows] = 0
    return problem.replace(weights=weights), validation


def compute_validation_scores(validation: Problem, thread_count: int, x: FloatArray) -> ArrayLike:
    """Return the accuracy of each output at the parameters `x`, or for regression R^2."""
    target, response = validation.target, get_mean_response(validation.target.loss)
    coef, intercept = validation.unpack_parameters(x)
    predictions = compute_predictions(
        validation.features, coef, intercept, response, validation.offset, False, thread_count
    )
    if target.classes is None:
        return [r2_score(target.values, predictions, sample_weight=validation.weights)]
    is_positive = target.values[:, None] == np.arange(len(target.classes))[-validation.output_count :]
    is_correct = (predictions.reshape(is_positive.shape) > 0) == is_positive
    return np.asarray(np.average(is_correct, axis=0, weights=validation.weights))

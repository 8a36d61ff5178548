"""Keeps a class whose rows all have the weight 0 in `classes_`, as bagging and other meta-estimators require."""

import math
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._input.alignment import Dataset
from .._input.arrays import FloatArray, get_row_mask, read_array, read_sample_weights
from .._input.losses import LOSS_TRAITS
from .._input.target import Target, read_target
from .._model.options import ObjectiveOptions
from .._model.problem import Problem, read_problem
from .._results.conversion import create_result
from .._results.outcome import SolverOutcome
from .._results.result import Result
from .class_weights import apply_class_weights

Coefficients = tuple[FloatArray, FloatArray]  # of the shapes (outputs, columns) and (outputs,)
SATURATED_LOGIT = -math.log(np.finfo(np.float64).eps)  # beyond it, a probability is round-off


def reindex_classes(
    model: Coefficients,
    source_classes: NDArray[Any],
    destination_classes: NDArray[Any],
    is_softmax: bool,
    default_intercept: float = 0,
) -> Coefficients:
    """Convert a model of `source_classes` to `destination_classes`. A new class gets zero coefficients."""
    parameter_matrix = np.column_stack(model)
    scale = 0.5 if is_softmax else 1.0  # a binary model is the difference of two softmax rows, but equals one OvR row
    if len(source_classes) == 2:
        parameter_matrix = scale * np.vstack([-parameter_matrix, parameter_matrix])
    by_label = dict(zip(source_classes.tolist(), parameter_matrix, strict=True))
    default = np.append(np.zeros(parameter_matrix.shape[1] - 1), default_intercept)
    parameter_matrix = np.array([by_label.get(label, default) for label in destination_classes.tolist()])
    if len(destination_classes) == 2:
        parameter_matrix = (parameter_matrix[1:] - parameter_matrix[:1]) / (2 * scale)
    return parameter_matrix[:, :-1], parameter_matrix[:, -1]


def _find_labeled_rows(y: Any, row_mask: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Return the `row_mask` rows, and the others whose y is a label of the same type: not null, and not continuous."""
    values = read_array("y", y.tolist() if isinstance(y, np.ma.MaskedArray) else y).ravel()  # masked becomes None
    if values.shape != row_mask.shape or values.dtype.kind not in "fO":  # read_target reports a wrong shape
        return np.ones_like(row_mask)
    if values.dtype.kind == "O":
        if not isinstance(example := values[row_mask.argmax()], (Real, np.bool_)):
            label_type = str if isinstance(example, str) else type(example)
            return row_mask | np.array([isinstance(value, label_type) for value in values])
        values = np.array([value if isinstance(value, (Real, np.bool_)) else np.nan for value in values], np.float64)
    is_integer: NDArray[np.bool_] = (values == np.rint(values)) & (np.abs(values) < np.float64(2**53))
    return row_mask | is_integer


class ClassifierProblem(Problem):
    """A classification problem whose `classes` include those of weight 0.

    The intercept of such a class has no finite minimizer, so `target` holds only the `fitted_classes`, and
    `expand_model` restores the others.
    """

    classes: NDArray[Any]
    fitted_classes: NDArray[Any]

    @property
    def is_softmax(self) -> bool:
        return self.options.multiclass != "ovr"

    @property
    def is_reduced(self) -> bool:
        return len(self.fitted_classes) < len(self.classes)

    @property
    def is_reduced_to_binary(self) -> bool:
        return self.is_reduced and len(self.fitted_classes) == 2

    def reduce_model(self, model: Coefficients | None) -> Coefficients | None:
        """Convert a starting point for `classes` to one for `target`. A single class needs none."""
        if model is None or len(self.fitted_classes) == 1:
            return None
        return reindex_classes(model, self.classes, self.fitted_classes, self.is_softmax) if self.is_reduced else model

    def expand_model(self, coef: FloatArray, intercept: Any) -> tuple[FloatArray, Any]:
        """Convert the output of `unpack_parameters` to a model of all the `classes`."""
        if not self.is_reduced:
            return coef, intercept
        # A regression loss has the targets -1 and 1.
        saturated_value = SATURATED_LOGIT if LOSS_TRAITS[self.options.loss].is_classification else 1.0
        model = np.atleast_2d(coef), np.atleast_1d(intercept)
        if len(self.fitted_classes) == 1:
            model = np.zeros_like(model[0]), np.full(1, saturated_value)
        is_softmax = self.is_softmax and len(self.classes) > 2
        baseline = min(0.0, model[1].mean()) if is_softmax and self.output_count > 1 else 0.0
        coef, intercept = reindex_classes(
            model, self.fitted_classes, self.classes, is_softmax, baseline - saturated_value
        )
        return (coef, intercept) if len(coef) > 1 else (coef[0], float(intercept[0]))

    def create_result(self, outcome: SolverOutcome) -> Result:
        result = create_result(self, outcome)
        result.coef, result.intercept = self.expand_model(result.coef, result.intercept)
        result.loss, result.classes = self.options.loss, self.classes
        result.multiclass = None if np.size(result.intercept) == 1 else "softmax" if self.is_softmax else "ovr"
        if self.is_softmax and self.is_reduced_to_binary:
            result.l1_ratio = self.options.l1_ratio
            result.alpha = self.penalty.alpha * 2 / (1 + result.l1_ratio)
        if not self.is_softmax and self.is_reduced_to_binary:  # it represents two equal one-vs-rest problems
            result.objective, result.gap = 2 * result.objective, 2 * result.gap
            result.history["objective"] = 2 * result.history["objective"]
        return result


def read_classifier_problem(
    dataset: Dataset, options: ObjectiveOptions, class_weight: object, needs_minimizer: bool
) -> ClassifierProblem:
    """Without an intercept, or with `needs_minimizer=False`, the classes of weight 0 are fitted too."""
    X, y, row_count = dataset.X, dataset.y, dataset.X.shape[0]
    weights = read_sample_weights(dataset.sample_weight, row_count)
    row_mask = get_row_mask(weights)
    if class_weight is None and row_mask is None:
        problem = read_problem(Dataset(X, y, weights), options)
        classes = np.asarray(problem.target.classes)
        return ClassifierProblem(**vars(problem), classes=classes, fitted_classes=classes)
    labeled = None if row_mask is None else 1.0 * _find_labeled_rows(y, row_mask)
    target = read_target(y, row_count, options.loss, labeled, options.power, is_classifier=True)
    classes = fitted_classes = np.asarray(target.classes)
    if class_weight is not None:
        weights = apply_class_weights(class_weight, classes, target.values, weights)
        if not weights.any():
            raise ValueError("class_weight is zero for every class that has a positive sample_weight")
    class_indices = target.values.astype(np.intp)
    weighted_indices = np.flatnonzero(np.bincount(class_indices, weights))
    if len(weighted_indices) == 1:  # read_problem requires two classes, so it gets placeholder labels
        if np.count_nonzero(row_mask := np.asarray(weights) > 0) == 1:
            raise ValueError("y has only one class among the rows of positive weight, and only one such row")
        y = np.arange(row_count) == row_mask.argmax()
    problem = read_problem(Dataset(X, y, weights), options)

    if len(weighted_indices) < len(classes) and problem.fit_intercept and needs_minimizer:
        fitted_classes = classes[weighted_indices]
        if len(weighted_indices) == 1:  # the minimizer is a constant, which least squares finds in one step
            target = Target("squared_error", np.zeros(row_count), classes[:2])
        else:
            target = Target(options.loss, 1.0 * np.searchsorted(weighted_indices[:-1], class_indices), fitted_classes)
    reduced = ClassifierProblem(**vars(problem.replace(target=target)), classes=classes, fitted_classes=fitted_classes)
    if not (reduced.is_softmax and reduced.is_reduced_to_binary):
        return reduced
    # The two softmax rows are -w / 2 and w / 2.
    penalty, scale = reduced.penalty, (1 + reduced.penalty.l1_ratio) / 2
    return reduced.replace(penalty=penalty._replace(alpha=penalty.alpha * scale, l1_ratio=penalty.l1_ratio / scale))


def get_classes(problem: Problem) -> NDArray[Any] | None:
    """Return `classes_`, or None for regression."""
    return problem.classes if isinstance(problem, ClassifierProblem) else None

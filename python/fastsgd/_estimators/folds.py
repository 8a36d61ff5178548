"""The folds of a cross-validation, and the scores of a path on one of them."""

from collections.abc import Iterable, Iterator
from itertools import islice
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.metrics import check_scoring
from sklearn.model_selection import KFold, StratifiedKFold, check_cv

from .. import _core
from .._input.arrays import FloatArray, IndexArray
from .._model.defaults import PreparedProblem, replace_weights
from .._model.problem import Problem
from .._results.summary import describe_path_failure
from .._solvers.driver import solve_path
from .._solvers.options import SolverOptions
from .base import LinearClassifier, LinearEstimator, LinearRegressor
from .rows import take_rows

DEFAULT_FOLD_COUNT = 5
MAX_BUFFERED_COEFFICIENTS = 2**21  # of the points that are scored in one read of the rows


class Fold(NamedTuple):
    train: IndexArray
    test: IndexArray


def _split_rows(cv: Any, X: Any, y: NDArray[Any], groups: Any, problem: Problem, seed: int) -> Iterator[Fold]:
    """A fold count shuffles the rows of positive weight. Any other `cv` sees all rows, in their order."""
    rows, has_classes = np.arange(len(y)), problem.target.classes is not None
    if cv is None or isinstance(cv, Integral):
        if problem.weights is not None:
            rows = rows[problem.weights > 0]
        X = y = y[rows]
        if cv is None:
            cv = int(np.clip(np.bincount(y).max() if has_classes else len(y), 2, DEFAULT_FOLD_COUNT))
        cv = (StratifiedKFold if has_classes else KFold)(cv, shuffle=True, random_state=seed % 2**32)
        groups = None if groups is None else y  # so that the splitter warns that it ignores them
    for train, test in check_cv(cv, y, classifier=has_classes).split(X, y, groups):
        yield Fold(rows[train], rows[test])


def create_folds(cv: Any, X: Any, problem: Problem, groups: Any, seed: int) -> Iterator[Fold]:
    """Yield the splits that have positive weight in both training and test rows, or raise if none has."""
    classes, values = problem.target.classes, problem.target.values
    y: NDArray[Any] = values if classes is None else values.astype(np.intp)
    has_split, untrained_indices = False, set[int]()
    for train, test in _split_rows(cv, X, y, groups, problem, seed):
        if problem.weights is not None:
            train, test = (rows[problem.weights[rows] > 0] for rows in (train, test))
        if classes is not None and len(train):  # the loss of an untrained class would dominate the score
            is_trained = np.isin(y[test], y[train])
            untrained_indices.update(np.unique(y[test[~is_trained]]).tolist())
            test = test[is_trained]
        if len(train) and len(test):
            has_split = True
            yield Fold(train, test)
    if has_split:
        return
    if classes is not None and untrained_indices:
        labels = classes[sorted(untrained_indices)].tolist()
        raise ValueError(
            f"cv has no usable split: the held-out rows are of the classes {labels}, "
            "each absent from the training rows of its split. Use a stratified or shuffled splitter"
        )
    raise ValueError("cv gives no split with positive sample_weight in both the training and the test rows")


class FoldScorer:
    """Fits paths on folds and scores them. A fold is the same X, with the weight 0 on the other rows."""

    def __init__(self, estimator: LinearEstimator, X: Any, data: _core.Data, options: SolverOptions) -> None:
        self.estimator, self.X, self.data, self.options = estimator, X, data, options

    def score_grid(
        self, problems: list[Problem], folds: Iterable[Fold], grid: FloatArray
    ) -> tuple[FloatArray, list[str]]:
        """Return the scores, as folds x problems x alphas, and the convergence failures. The alphas decrease."""
        paths, failures = list(zip(problems, grid, strict=True)), list[str]()
        scores = [[self._score_path(problem, fold, alphas, failures) for problem, alphas in paths] for fold in folds]
        return np.array(scores), failures

    def _score_path(self, problem: Problem, fold: Fold, alphas: FloatArray, failures: list[str]) -> list[float]:
        points = self._fit_path(problem, fold.train, alphas, failures)
        if self.estimator.scoring is None:
            return self._compute_negative_losses(problem, fold.test, points)
        return self._compute_custom_scores(problem, fold.test, points)

    def _fit_path(
        self, problem: Problem, train: IndexArray, alphas: FloatArray, failures: list[str]
    ) -> Iterator[FloatArray]:
        counts = np.bincount(train, minlength=problem.features.row_count).astype(np.float64)
        training = replace_weights(problem, counts if problem.weights is None else counts * problem.weights, self.data)
        for alpha, outcome in zip(
            alphas, solve_path(PreparedProblem(training, self.data), self.options, alphas.tolist()), strict=True
        ):
            if not outcome.is_expected_termination:
                failures.append(describe_path_failure(alpha, outcome))
            yield outcome.x

    def _compute_negative_losses(self, problem: Problem, test: IndexArray, points: Iterator[FloatArray]) -> list[float]:
        model, weights = problem.create_model(self.data), problem.weights
        weight_ratio = 1 if weights is None else weights.mean() / weights[test].mean()
        group_size = 1 + MAX_BUFFERED_COEFFICIENTS // (problem.features.column_count * problem.output_count)
        scores: list[float] = []
        while group := list(islice(points, group_size)):
            scores.extend(-weight_ratio * model.compute_losses(np.array(group), test))
        return scores

    def _compute_custom_scores(self, problem: Problem, test: IndexArray, points: Iterator[FloatArray]) -> list[float]:
        """A scorer calls `predict` on rows of its own, so these are copied, and the model carries their offset."""
        estimator, (_, y, classes) = self.estimator, problem.target
        scorer = check_scoring(estimator, estimator.scoring)
        weights = None if problem.weights is None else problem.weights[test]
        if classes is None:
            offset = None if problem.offset is None else problem.offset[test]
            model: LinearEstimator = _FoldRegressor(estimator.loss, problem.options.power, offset)
            y = y[test]
        else:
            model = _FoldClassifier(estimator.loss, classes)
            # A score of probabilities must see every class, so one that is missing gets a row of weight 0.
            missing = np.setdiff1d(np.arange(len(classes)), y[test])
            if missing.size:
                weights = np.append(np.ones(len(test)) if weights is None else weights, 0 * missing)
            y, test = classes[np.append(y[test], missing).astype(np.intp)], np.append(test, test[0] + 0 * missing)
        rows = take_rows(self.X, test)
        model._schema, model.n_jobs = problem.schema, estimator.n_jobs
        weight_keywords = {} if weights is None else {"sample_weight": weights}
        scores = []
        for point in points:
            model.__dict__.update(
                estimator._format_coefficients(problem, *problem.unpack_parameters(point)),
                n_features_in_=problem.feature_count,
            )
            scores.append(scorer(model, rows, y, **weight_keywords))
        return scores


class _FoldClassifier(LinearClassifier):
    def __init__(self, loss: str, classes: NDArray[Any]) -> None:
        self.loss, self.classes, self.classes_ = loss, classes, classes


class _FoldRegressor(LinearRegressor):
    def __init__(self, loss: str, power: float, offset: FloatArray | None) -> None:
        self.loss, self.power, self.offset = loss, power, offset

    def predict(self, X: Any, offset: ArrayLike | None = None) -> FloatArray:
        return super().predict(X, self.offset)

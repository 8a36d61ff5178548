"""`SGDClassifierCV` and `SGDRegressorCV`."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping

from .._input.alignment import Dataset
from .._input.checks import RandomState, check_choice, emit_warning
from .._input.losses import SOLVABLE_LOSSES, list_estimator_losses
from .._model.defaults import PreparedProblem, replace_l1_ratio
from .._model.options import ObjectiveOptions
from .._solvers.alpha_grid import evaluate_null_model, get_placeholder_alpha, is_default_grid, read_alphas
from .._solvers.driver import prepare_for_solver, solve_problem
from .base import (
    L1_RATIO_BY_PENALTY,
    ConvergenceWarning,
    LinearClassifier,
    LinearEstimator,
    LinearRegressor,
    count_iterations,
    read_l1_ratio,
    replace_auto,
)
from .folds import Fold, FoldScorer, create_folds
from .rows import align_rows
from .selection import SELECTION_RULES, extend_grid, select_indices


class BaseCV(LinearEstimator):
    __metadata_request__fit = {"groups": False}  # noqa: RUF012  # the splitter requests them, if it uses them

    def get_metadata_routing(self) -> MetadataRouter:
        """Return the estimator's own metadata requests, and those of the splitter `cv`."""
        router = MetadataRouter(owner=self).add_self_request(self)
        return router.add(splitter=self.cv, method_mapping=MethodMapping().add(caller="fit", callee="split"))

    def _read_l1_ratios(self) -> list[float]:
        penalty = check_choice("penalty", self.penalty, L1_RATIO_BY_PENALTY)
        if np.ndim(self.l1_ratio) == 0:
            return [read_l1_ratio(penalty, self.l1_ratio)]
        if penalty != "elasticnet":
            raise ValueError(f"a list for l1_ratio needs penalty='elasticnet', not {penalty!r}")
        if len(self.l1_ratio) == 0:
            raise ValueError("l1_ratio must be a number or a non-empty list of numbers, but is empty")
        return [read_l1_ratio(penalty, ratio) for ratio in self.l1_ratio]

    def _fit(
        self, X: Any, y: Any, sample_weight: Any, groups: Any, offset: ArrayLike | None = None, **options: Any
    ) -> Self:
        losses = [name for name in list_estimator_losses(isinstance(self, LinearClassifier)) if name in SOLVABLE_LOSSES]
        rule = check_choice("selection_rule", self.selection_rule, SELECTION_RULES)
        l1_ratios, solver_options = self._read_l1_ratios(), self._create_solver_options()
        X, y, sample_weight, groups, offset = align_rows(
            X, y=y, sample_weight=sample_weight, groups=groups, offset=offset
        )
        matrix = self._read_matrix(X)
        objective_options = self._create_objective_options(
            loss=check_choice("loss", self.loss, losses),
            alpha=get_placeholder_alpha(self.alphas),
            l1_ratio=l1_ratios[0],
            penalty_factor=self.penalty_factor,
            multiclass="ovr",
            epsilon=replace_auto("epsilon", self.epsilon, None),
            **options,
        )
        problem = self._read_problem(Dataset(matrix, y, sample_weight, offset), objective_options)
        first_problem, data = prepare_for_solver(problem, solver_options)
        problems = [first_problem, *(replace_l1_ratio(first_problem, ratio, data) for ratio in l1_ratios[1:])]
        prepared_problems = [PreparedProblem(problem, data) for problem in problems]
        alphas = np.array(
            [read_alphas(self.alphas, p.problem, partial(evaluate_null_model, p)) for p in prepared_problems]
        )
        order, has_default_grid = np.argsort(-alphas[0], kind="stable"), is_default_grid(self.alphas)

        folds: Iterable[Fold] = create_folds(self.cv, matrix, first_problem, groups, solver_options.seed)
        if has_default_grid:  # an extension needs the same folds
            folds = list(folds)
        scorer, grid = FoldScorer(self, matrix, data, solver_options), alphas[:, order]
        scores, failures = scorer.score_grid(problems, folds, grid)
        if failures:
            emit_warning(f"{len(failures)} of the folds' fits did not converge. At {failures[0]}", ConvergenceWarning)
        if has_default_grid:
            grid, scores = extend_grid(grid, scores, partial(scorer.score_grid, problems, folds))
        ratio_index, alpha_index = select_indices(scores, rule)
        problem = problems[ratio_index].replace_alpha(float(grid[ratio_index, alpha_index]))
        outcome = solve_problem(PreparedProblem(problem, data), solver_options)

        if not has_default_grid:
            grid, scores = alphas, scores[..., np.argsort(order)]
        if np.ndim(self.l1_ratio) == 0:
            grid, scores = grid[0], scores[:, 0]
        return self._set_fitted_attributes(
            X,
            problem,
            outcome,
            alphas_=grid,
            scores_=scores,
            n_iter_=count_iterations(outcome),
            alpha_=problem.penalty.alpha,
            l1_ratio_=problem.penalty.l1_ratio,
        )


class SGDClassifierCV(LinearClassifier, BaseCV):
    """`SGDClassifier` with `alpha` chosen by cross-validation, along one path for each fold.

    Parameters
    ----------
    alphas : list of float, int or None
        A count, 30 by default, gives a grid from the data, as in `fastsgd.path`. It is extended if the best score is
        at one of its ends.
    cv : int, splitter, list of splits or None
        A count gives folds that are stratified by class and shuffled by `random_state`, where None means 0. None is
        five folds, or fewer if no class has five rows.
    scoring : str, scorer or None
        None is minus the weighted mean loss on the held-out rows.
    tol : float
        The relative gap of each fit. It is tight, since the scores of neighboring alphas are close.
    l1_ratio : float or list of float
        With `penalty="elasticnet"`, a list is searched too. `alphas_` and `scores_` then gain an axis before the last.
    standardize, penalty_factor
        As in `fastsgd.path`. Each fold is standardized by its own training rows.
    selection_rule : "best" or "one_standard_error"
        The latter takes the largest alpha whose mean score is within one standard error of the best.

    The other keywords are `SGDClassifier`'s.

    Attributes
    ----------
    alpha_, l1_ratio_ : float
        Those chosen, with which the model is fitted to all rows.
    alphas_ : array of shape (m,)
    scores_ : array of shape (folds, m)
        Higher is better.
    """

    def __init__(
        self,
        loss: str = "hinge",
        *,
        alphas: ArrayLike | None = None,
        cv: Any = None,
        scoring: Any = None,
        penalty: str = "l2",
        l1_ratio: float | Sequence[float] | None = 0.15,
        fit_intercept: bool = True,
        max_iter: int = 1000,
        tol: float | None = 1e-5,
        verbose: int = 0,
        epsilon: float | str = "auto",
        n_jobs: int | None = None,
        random_state: RandomState = None,
        class_weight: Mapping[Any, float] | str | None = None,
        standardize: ArrayLike = ObjectiveOptions.standardize,
        penalty_factor: ArrayLike | Mapping[Any, float] | None = ObjectiveOptions.penalty_factor,
        selection_rule: str = "best",
    ) -> None:
        self._store_parameters(locals())

    def fit(self, X: Any, y: Any, sample_weight: ArrayLike | None = None, groups: ArrayLike | None = None) -> Self:
        """Choose alpha and fit the model. `groups` goes to the splitter."""
        return self._fit(X, y, sample_weight, groups)


class SGDRegressorCV(LinearRegressor, BaseCV):
    """`SGDRegressor` with `alpha` chosen by cross-validation: see `SGDClassifierCV`. Every score uses the offset."""

    def __init__(
        self,
        loss: str = "squared_error",
        *,
        alphas: ArrayLike | None = None,
        cv: Any = None,
        scoring: Any = None,
        penalty: str = "l2",
        l1_ratio: float | Sequence[float] | None = 0.15,
        fit_intercept: bool = True,
        max_iter: int = 1000,
        tol: float | None = 1e-5,
        verbose: int = 0,
        epsilon: float | str = "auto",
        power: float = ObjectiveOptions.power,
        quantile: float = ObjectiveOptions.quantile,
        n_jobs: int | None = None,
        random_state: RandomState = None,
        standardize: ArrayLike = ObjectiveOptions.standardize,
        penalty_factor: ArrayLike | Mapping[Any, float] | None = ObjectiveOptions.penalty_factor,
        selection_rule: str = "best",
    ) -> None:
        self._store_parameters(locals())

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        offset: ArrayLike | None = None,
    ) -> Self:
        """Choose alpha and fit the model. `groups` goes to the splitter."""
        return self._fit(X, y, sample_weight, groups, offset, power=self.power, quantile=self.quantile)

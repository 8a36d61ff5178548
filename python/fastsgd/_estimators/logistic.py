"""`LogisticRegression`."""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from types import SimpleNamespace
from typing import Any, Self, cast

import numpy as np
from numpy.typing import ArrayLike
from sklearn.callback import CallbackSupportMixin, with_callbacks

from .._input.alignment import Dataset
from .._input.checks import RandomState, check_bool, check_choice, check_float
from .._model.defaults import PreparedProblem, prepare_problem
from .._model.options import ObjectiveOptions
from .._model.problem import Problem
from .._results.conversion import read_parameters
from .._results.outcome import SolverOutcome, create_placeholder_history
from .._solvers.driver import prepare_for_solver, solve_problem
from .._solvers.options import SolverOptions
from .base import LinearClassifier, count_iterations, read_l1_ratio
from .callbacks import CallbackReporter
from .classes import ClassifierProblem, Coefficients
from .rows import align_rows
from .warm_start import read_initial_model, read_warm_start

SOLVERS = ("auto", "lbfgs", "liblinear", "newton-cd", "newton-cd-gram", "newton-cg", "newton-cholesky", "sag", "saga")
UNSET = "deprecated"  # scikit-learn's default for the keywords that it is removing, all of which work here


class LogisticRegression(CallbackSupportMixin, LinearClassifier):
    """Logistic regression, or softmax for more than two classes, with the keywords of scikit-learn's.

    It minimizes sum_i v_i * loss_i + alpha * penalty(w) with `fastsgd.fit`'s `auto`, whatever `solver` says. `tol` is a
    relative gap, and `max_iter` caps the steps on all rows. `result_` is the `fastsgd.Result`.
    docs/scikit-learn.md says what each keyword does.
    """

    loss = "log_loss"
    _multiclass = "softmax"
    _min_iterations = 0

    def __init__(
        self,
        penalty: str | None = UNSET,
        *,
        alpha: float | None = 1.0,
        C: float | str = UNSET,
        l1_ratio: float | None = 0.0,
        dual: bool | str = UNSET,
        tol: float = 1e-4,
        fit_intercept: bool = True,
        intercept_scaling: float | str = UNSET,
        class_weight: Mapping[Any, float] | str | None = None,
        random_state: RandomState = None,
        solver: str = "auto",
        max_iter: int = 100,
        verbose: int = 0,
        warm_start: bool = False,
        n_jobs: int | None = None,
        standardize: ArrayLike = ObjectiveOptions.standardize,
    ) -> None:
        self._store_parameters(locals())

    @with_callbacks
    def fit(self, X: Any, y: Any, sample_weight: ArrayLike | None = None, **params: Any) -> Self:
        """Fit the model, and return the estimator. Under metadata routing, `params` go to the callbacks."""
        check_choice("solver", self.solver, SOLVERS)
        if not _is_unset(self.dual):
            check_bool("dual", self.dual)
        if not _is_unset(self.intercept_scaling):
            check_float("intercept_scaling", self.intercept_scaling, 0, brackets="()")
        penalty = self.penalty if not _is_unset(self.penalty) else "l2" if self.l1_ratio is None else "elasticnet"
        l1_ratio, alpha = read_l1_ratio(penalty, self.l1_ratio), self._read_alpha()
        solver_options = self._create_solver_options()
        objective_options = self._create_objective_options(loss=self.loss, alpha=alpha, l1_ratio=l1_ratio)
        has_callbacks = bool(params) or hasattr(self, "_skl_callbacks")
        if solver_options.max_iterations > 0 and not has_callbacks and self._can_fit_on_workers(X, self.loss):
            return self._fit_on_workers(Dataset(X, y, sample_weight), objective_options, solver_options)
        X, y, sample_weight = align_rows(X, y=y, sample_weight=sample_weight)
        problem = self._read_problem(Dataset(self._read_matrix(X), y, sample_weight), objective_options)
        problem = problem.replace_alpha(problem.penalty.alpha / problem.total_weight)
        initial_model = read_warm_start(self, X, problem)
        if not has_callbacks:
            return self._solve(X, problem, solver_options, initial_model, None)

        reporter = CallbackReporter(self, X, y, problem.weights, params)
        previous_state = vars(self).copy()
        try:  # a callback predicts with a copy of the estimator, which must describe this X and y and not the last
            for name in ("result_", "n_iter_", "solver_"):
                self.__dict__.pop(name, None)
            self._set_feature_attributes(X, problem.schema)
            self.classes_ = problem.classes
            start = initial_model or read_initial_model("coef_", None, None, problem.classes, problem.feature_count)
            reporter.begin_fit(self._format_coefficients(problem, *start))
            self._solve(X, problem, solver_options, initial_model, reporter)
        except BaseException:
            self.__dict__ = previous_state
            raise
        reporter.end_fit()
        return self

    def _solve(
        self,
        X: Any,
        problem: ClassifierProblem,
        options: SolverOptions,
        initial_model: Coefficients | None,
        reporter: CallbackReporter | None,
    ) -> Self:
        start = problem.reduce_model(initial_model)
        if options.max_iterations == 0:
            prepared = prepare_problem(problem, False, options.thread_count)
            return self._finish_fit(X, prepared.problem, _evaluate_start(prepared, start), 0)
        prepared = prepare_for_solver(problem, options)
        if reporter is not None:
            report_step = partial(self._report_step, reporter, cast(ClassifierProblem, prepared.problem))
            options = replace(options, callback=report_step)
        outcome = solve_problem(prepared, options, start)
        return self._finish_fit(X, prepared.problem, outcome, count_iterations(outcome))

    def _fit_on_workers(
        self, dataset: Dataset, objective_options: ObjectiveOptions, solver_options: SolverOptions
    ) -> Self:
        from .._dask.driver import solve_on_dask
        from .dask_fit import distribute_estimator_problem

        partitioned, empty_X = distribute_estimator_problem(
            dataset, objective_options, self.class_weight, solver_options.thread_count
        )
        partitioned = partitioned.replace_penalty(alpha=partitioned.problem.penalty.alpha / partitioned.total_weight)
        outcome = solve_on_dask(partitioned, solver_options, read_warm_start(self, empty_X, partitioned.problem))
        return self._finish_fit(empty_X, partitioned.problem, outcome, count_iterations(outcome))

    def _finish_fit(self, X: Any, problem: Problem, outcome: SolverOutcome, iteration_count: int) -> Self:
        n_iter = np.array([iteration_count], np.int32)
        return self._set_fitted_attributes(X, problem, outcome, n_iter_=n_iter, solver_=outcome.solver)

    def _report_step(self, reporter: CallbackReporter, problem: ClassifierProblem, state: SimpleNamespace) -> bool:
        return reporter.report_step(
            self._format_coefficients(problem, *problem.expand_model(state.coef, state.intercept))
        )

    def _read_alpha(self) -> float:
        """Return `alpha` or 1 / `C`, whichever differs from 1."""
        alpha = 1.0 if self.alpha is None else check_float("alpha", self.alpha, 0, 1e100)
        C = 1.0 if _is_unset(self.C) else check_float("C", self.C, 1e-100, math.inf, brackets="[]")
        if alpha != 1 and C != 1:
            raise ValueError(f"alpha={alpha:g} and C={C:g} are both set, but alpha is 1 / C: set only one")
        return 0.0 if self.penalty is None else alpha / C


def _evaluate_start(prepared: PreparedProblem, start: Coefficients | None) -> SolverOutcome:
    """Return the outcome for `max_iter=0`, since the solvers always take at least one step."""
    problem = prepared.problem
    x = read_parameters("warm_start", start, problem)
    x = np.zeros((problem.feature_count + 1) * problem.output_count) if x is None else x.ravel()
    return SolverOutcome(
        x=x,
        objective=prepared.create_model().evaluate(x, None)[0],
        gap=math.inf,
        converged=False,
        message="Stopped at max_iter=0 before converging: the coefficients are those of the starting point.",
        solver="none",
        epoch_count=0.0,
        iteration_count=0.0,
        history=create_placeholder_history(),
        is_expected_termination=False,
    )


def _is_unset(value: object) -> bool:
    return isinstance(value, str) and value == UNSET

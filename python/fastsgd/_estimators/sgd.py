"""`SGDClassifier` and `SGDRegressor`."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from .._input.alignment import Dataset
from .._input.arrays import MAX_MAGNITUDE
from .._input.checks import RandomState, check_bool, check_choice, check_float, check_integer, is_auto
from .._input.losses import check_loss_parameters, list_estimator_losses
from .._model.options import FIXED_EPSILON, ObjectiveOptions
from .._model.problem import Problem
from .._model.stream import Stream, StreamOptions, WarmStartState, create_warm_start_state, summarize_curvature
from .._results.outcome import SolverOutcome
from .._solvers.core_adapter import run_stream_epochs
from .._solvers.driver import prepare_for_solver, solve_problem
from .._solvers.options import SolverOptions
from .base import LinearClassifier, LinearRegressor, count_iterations, read_l1_ratio, replace_auto
from .classes import ClassifierProblem, Coefficients, get_classes
from .early_stopping import compute_validation_scores, split_validation_rows
from .rows import align_rows
from .streaming import StreamingEstimator, check_unstandardized
from .warm_start import read_initial_model, read_warm_start

LEARNING_RATES = ("auto", "constant", "optimal", "invscaling", "adaptive", "pa1", "pa2")
SCHEDULE_ALPHA = 1e-4  # replaces `alpha="auto"` with a schedule; it is scikit-learn's default


class BaseSGD(StreamingEstimator):
    def _read_stream_options(self) -> StreamOptions:
        is_classifier = isinstance(self, LinearClassifier)
        loss = check_choice("loss", self.loss, list_estimator_losses(is_classifier))
        learning_rate = check_choice("learning_rate", self.learning_rate, LEARNING_RATES)
        if learning_rate == "auto" and loss == "perceptron":
            learning_rate = "optimal"
        has_schedule = learning_rate != "auto"
        alpha = check_float("alpha", replace_auto("alpha", self.alpha, SCHEDULE_ALPHA), 0, MAX_MAGNITUDE)
        if learning_rate == "optimal" and alpha == 0:
            raise ValueError("alpha must be > 0 since learning_rate is 'optimal', whose steps are 1 / (alpha t)")
        required_loss = "hinge" if is_classifier else "epsilon_insensitive"
        if learning_rate in ("pa1", "pa2") and loss != required_loss:
            raise ValueError(f"learning_rate {learning_rate!r} only works with loss {required_loss!r}")
        epsilon = replace_auto("epsilon", self.epsilon, FIXED_EPSILON if has_schedule else None)
        epsilon, power, quantile = check_loss_parameters(loss, epsilon, self.power, self.quantile)
        is_average_bool = isinstance(self.average, (bool, np.bool_))
        return StreamOptions(
            loss=loss,
            epsilon=epsilon,
            power=power,
            quantile=quantile,
            learning_rate=learning_rate,
            alpha=None if is_auto(self.alpha) and not has_schedule else alpha,
            is_penalized=self.penalty is not None,
            l1_ratio=read_l1_ratio(self.penalty, self.l1_ratio),
            fit_intercept=check_bool("fit_intercept", self.fit_intercept),
            eta0=check_float("eta0", self.eta0, 0, brackets="[)" if learning_rate in ("auto", "optimal") else "()"),
            power_t=check_float("power_t", self.power_t, -math.inf, brackets="()"),
            first_averaged_step=int(self.average) if is_average_bool else check_integer("average", self.average, 0),
        )

    def _fit(
        self,
        X: Any,
        y: Any,
        coef_init: ArrayLike | None,
        intercept_init: ArrayLike | None,
        sample_weight: ArrayLike | None,
        offset: ArrayLike | None,
    ) -> Self:
        stream_options = self._read_stream_options()
        max_stalled_epochs = check_integer("n_iter_no_change", self.n_iter_no_change, 1, 2**31)
        solver_options = self._create_solver_options(max_stalled_epochs=max_stalled_epochs)
        fraction = check_float("validation_fraction", self.validation_fraction, 0, 1, brackets="()")
        if stream_options.has_schedule:
            check_unstandardized(self.standardize, f"learning_rate={stream_options.learning_rate!r}")
        objective_options = self._create_objective_options(
            loss=stream_options.loss,
            alpha=stream_options.effective_alpha,
            l1_ratio=stream_options.l1_ratio,
            multiclass="ovr",
            epsilon=stream_options.epsilon,
            power=stream_options.power,
            quantile=stream_options.quantile,
        )
        has_early_stopping = check_bool("early_stopping", self.early_stopping)
        read_init = partial(self._read_init, coef=coef_init, intercept=intercept_init)
        if not (stream_options.has_schedule or has_early_stopping) and self._can_fit_on_workers(X, stream_options.loss):
            return self._fit_on_workers(
                Dataset(X, y, sample_weight, offset), objective_options, solver_options, read_init
            )
        X, y, sample_weight, offset = align_rows(X, y=y, sample_weight=sample_weight, offset=offset)
        matrix = self._read_matrix(X)
        problem = self._read_problem(Dataset(matrix, y, sample_weight, offset), objective_options)
        init, row_count, validation = read_init(X, problem), problem.positive_weight_row_count, None
        if has_early_stopping:
            problem, validation = split_validation_rows(matrix, problem, fraction, solver_options.seed)
        stream = curvature = None
        if stream_options.has_schedule:
            stream = self._create_stream(stream_options, problem.target.classes, problem.features)
            if init is not None:
                stream.set_coefficients(*init, WarmStartState())
            outcome = self._run_schedule(problem, solver_options, stream, validation)
        else:
            problem, data = prepared = prepare_for_solver(problem, solver_options, validation is not None)
            outcome = solve_problem(prepared, solver_options, init, validation)
            if problem.kept_columns is None and not (isinstance(problem, ClassifierProblem) and problem.is_reduced):
                curvature = summarize_curvature(problem, data, outcome.x)
        return self._finish_fit(X, problem, outcome, row_count, stream, create_warm_start_state(problem, curvature))

    def _fit_on_workers(
        self,
        dataset: Dataset,
        objective_options: ObjectiveOptions,
        solver_options: SolverOptions,
        read_init: Callable[[Any, Problem], Coefficients | None],
    ) -> Self:
        from .._dask.driver import solve_on_dask
        from .dask_fit import distribute_estimator_problem

        class_weight = getattr(self, "class_weight", None)
        partitioned, empty_X = distribute_estimator_problem(
            dataset, objective_options, class_weight, solver_options.thread_count
        )
        outcome = solve_on_dask(partitioned, solver_options, read_init(empty_X, partitioned.problem))
        state = partitioned.create_warm_start_state(outcome.x)
        return self._finish_fit(
            empty_X, partitioned.problem, outcome, partitioned.positive_weight_row_count, None, state
        )

    def _finish_fit(
        self,
        X: Any,
        problem: Problem,
        outcome: SolverOutcome,
        row_count: int,
        stream: Stream | None,
        state: WarmStartState,
    ) -> Self:
        iteration_count = count_iterations(outcome)
        return self._set_fitted_attributes(
            X,
            problem,
            outcome,
            n_iter_=iteration_count,
            t_=1.0 + iteration_count * row_count,
            _stream=stream,
            _validated_parameters=None,
            _warm_start_state=state,
        )

    def _read_init(self, X: Any, problem: Problem, coef: Any, intercept: Any) -> Coefficients | None:
        model = read_warm_start(self, X, problem) if coef is None or intercept is None else None
        if coef is not None or intercept is not None:
            intercept_size = None if intercept is None else np.size(intercept)
            if model is not None:
                coef, intercept = model[0] if coef is None else coef, model[1] if intercept is None else intercept
            name = "coef_init and intercept_init"
            model = read_initial_model(name, coef, intercept, get_classes(problem), problem.feature_count)
            if intercept_size not in (None, model[1].size):
                raise ValueError(
                    f"intercept_init has the shape {np.shape(intercept)}, but the model needs {model[1].shape}"
                )
        return problem.reduce_model(model) if isinstance(problem, ClassifierProblem) else model

    def _run_schedule(
        self, problem: Problem, options: SolverOptions, stream: Stream, validation: Dataset | None
    ) -> SolverOutcome:
        """Run single-row SGD, where `tol` is the minimum improvement for each epoch."""
        compute_scores = None
        if validation is not None:
            validation_problem = problem.create_validation_problem(validation)
            compute_scores = partial(compute_validation_scores, validation_problem, options.thread_count)
        model = problem.create_model(problem.create_data(False, options.thread_count))
        outcome = run_stream_epochs(model, stream, options, self.tol, compute_scores)
        if not math.isfinite(outcome.objective):
            raise ValueError("Floating-point under-/overflow occurred: use learning_rate='auto', or scale X")
        return outcome


class SGDClassifier(LinearClassifier, BaseSGD):
    """A linear classifier with the keywords of scikit-learn's, which needs no learning rate and no scaler.

    With `learning_rate="auto"`, `fit` finds the optimum to the relative gap `tol`, in at most `max_iter` steps on all
    rows. Any other learning rate, or the perceptron loss, runs single-row SGD as scikit-learn does. More than two
    classes are fitted one against the rest. `result_` is the `fastsgd.Result`.

    `alpha="auto"`, `epsilon="auto"` and `standardize` are as in `fastsgd.fit`, and `result_` has the values used. With
    a schedule, they are scikit-learn's 1e-4 and 0.1.
    docs/scikit-learn.md says what each keyword does.
    """

    power, quantile = ObjectiveOptions.power, ObjectiveOptions.quantile  # unused by its losses

    def __init__(
        self,
        loss: str = "hinge",
        *,
        penalty: str | None = "l2",
        alpha: float | str = "auto",
        l1_ratio: float | None = 0.15,
        fit_intercept: bool = True,
        max_iter: int = 1000,
        tol: float | None = 1e-3,
        shuffle: bool = True,
        verbose: int = 0,
        epsilon: float | str = "auto",
        n_jobs: int | None = None,
        random_state: RandomState = None,
        learning_rate: str = "auto",
        eta0: float = 0.01,
        power_t: float = 0.5,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 5,
        class_weight: Mapping[Any, float] | str | None = None,
        warm_start: bool = False,
        average: bool | int = False,
        standardize: ArrayLike = ObjectiveOptions.standardize,
    ) -> None:
        self._store_parameters(locals())

    def _needs_minimizer(self) -> bool:
        return not self._read_stream_options().has_schedule

    def fit(
        self,
        X: Any,
        y: Any,
        coef_init: ArrayLike | None = None,
        intercept_init: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Fit the model, and return the estimator."""
        return self._fit(X, y, coef_init, intercept_init, sample_weight, None)

    def partial_fit(
        self, X: Any, y: Any, classes: ArrayLike | None = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Update the model with one chunk of rows. The first call needs all the `classes` of the stream."""
        return self._fit_chunk(X, y, self._read_stream_classes(classes), sample_weight, None)


class SGDRegressor(LinearRegressor, BaseSGD):
    """A linear regressor with the keywords of scikit-learn's, which needs no learning rate and no scaler.

    See `SGDClassifier`. It also takes the losses "quantile", "poisson", "gamma" and "tweedie", with `quantile` and
    `power` as in `fastsgd.fit`, and an `offset` to the linear predictors.
    """

    __metadata_request__partial_fit = {"offset": True}  # noqa: RUF012

    def __init__(
        self,
        loss: str = "squared_error",
        *,
        penalty: str | None = "l2",
        alpha: float | str = "auto",
        l1_ratio: float | None = 0.15,
        fit_intercept: bool = True,
        max_iter: int = 1000,
        tol: float | None = 1e-3,
        shuffle: bool = True,
        verbose: int = 0,
        epsilon: float | str = "auto",
        random_state: RandomState = None,
        learning_rate: str = "auto",
        eta0: float = 0.01,
        power_t: float = 0.25,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 5,
        warm_start: bool = False,
        average: bool | int = False,
        power: float = ObjectiveOptions.power,
        quantile: float = ObjectiveOptions.quantile,
        n_jobs: int | None = None,
        standardize: ArrayLike = ObjectiveOptions.standardize,
    ) -> None:
        self._store_parameters(locals())

    def fit(
        self,
        X: Any,
        y: Any,
        coef_init: ArrayLike | None = None,
        intercept_init: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        offset: ArrayLike | None = None,
    ) -> Self:
        """Fit the model, and return the estimator."""
        return self._fit(X, y, coef_init, intercept_init, sample_weight, offset)

    def partial_fit(
        self, X: Any, y: Any, sample_weight: ArrayLike | None = None, offset: ArrayLike | None = None
    ) -> Self:
        """Update the model with one chunk of rows."""
        return self._fit_chunk(X, y, None, sample_weight, offset)

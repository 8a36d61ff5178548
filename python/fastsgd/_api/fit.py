"""`fastsgd.fit`: one problem, solved once."""

from collections.abc import Callable, Mapping
from typing import Any, Literal

from numpy.typing import ArrayLike

from .._input.alignment import pair_dataset_rows, read_validation
from .._input.checks import RandomState
from .._input.containers import is_dask
from .._model.options import ObjectiveOptions
from .._model.problem import read_problem
from .._results.conversion import create_result
from .._results.result import Result
from .._results.summary import warn_on_failure
from .._solvers.composition import Solver
from .._solvers.driver import prepare_for_solver, solve_problem
from .._solvers.options import SolverOptions
from .keywords import explain_sklearn_keywords


@explain_sklearn_keywords
def fit(
    X: Any,
    y: Any,
    *,
    loss: str = ObjectiveOptions.loss,
    alpha: float | None = ObjectiveOptions.alpha,
    l1_ratio: float = ObjectiveOptions.l1_ratio,
    standardize: ArrayLike = ObjectiveOptions.standardize,
    fit_intercept: bool = ObjectiveOptions.fit_intercept,
    sample_weight: ArrayLike | None = None,
    offset: ArrayLike | None = None,
    penalty_factor: ArrayLike | Mapping[Any, float] | None = ObjectiveOptions.penalty_factor,
    multiclass: Literal["auto", "ovr"] = ObjectiveOptions.multiclass,
    epsilon: float | None = ObjectiveOptions.epsilon,
    power: float = ObjectiveOptions.power,
    quantile: float = ObjectiveOptions.quantile,
    solver: str | Solver = SolverOptions.solver,
    tol: float | Literal["auto"] | None = SolverOptions.tol,
    max_epochs: float = SolverOptions.max_epochs,
    max_time: float | None = SolverOptions.max_time,
    init: Result | tuple[ArrayLike, ArrayLike] | None = None,
    validation: tuple[Any, ...] | None = None,
    callback: Callable[[Any], object] | None = None,
    monitor: bool = SolverOptions.monitor,
    progress: bool | Literal["auto"] = SolverOptions.progress,
    n_jobs: int | None = SolverOptions.n_jobs,
    random_state: RandomState = SolverOptions.random_state,
) -> Result:
    """Fit a linear model to its optimum. The columns need no scaling, and there is no step size.

    It minimizes, over w and b::

        F = sum_i v_i * loss(y_i, x_i.w + b + offset_i) / sum_i v_i
            + alpha * sum_j p_j * (l1_ratio * |s_j w_j| + (1 - l1_ratio) * (s_j w_j)^2 / 2)

    Parameters
    ----------
    X : array, SciPy sparse matrix, frame or Dask collection of shape (n, d)
        Read in place, and never written to. In a pandas, polars or Arrow frame, strings, booleans and categoricals get
        a column for each level.
    y : array of shape (n,)
        Paired with X by position. A pandas index that is a permutation of X's raises a ValueError.
    loss : str
        For classes: "log_loss", "hinge", "squared_hinge" or "modified_huber". For regression: "squared_error",
        "huber", "epsilon_insensitive", "squared_epsilon_insensitive", "quantile", "poisson", "gamma" or "tweedie".
        "auto" takes "log_loss" for labels and "squared_error" for continuous values, and raises on
        integers, which could be either.
    alpha : float
        The penalty's strength. None chooses a mild one from the data, under which predictions do not depend on the
        units of X and follow those of y. `Result.alpha` is the value used.
    l1_ratio : float
        The L1 fraction of the penalty.
    standardize : bool, "auto" or array of shape (d,)
        The s above. True takes each column's weighted standard deviation, enlarged if the column is sparse, and False
        takes 1. "auto" is True if `alpha` is None. An array, such as a `Result.feature_scales`, is used unchanged.
        The coefficients are always in the units of X.
    fit_intercept : bool
        The intercept is never penalized.
    sample_weight : array of shape (n,)
        The v above. A weight of k equals k copies of the row. A row of weight 0 may hold anything.
    offset : array of shape (n,), or (n, K) for K > 2 classes
        Added to the linear predictors. Prediction then needs one too.
    penalty_factor : array of shape (d,), or a mapping from a frame's column names
        The p above. 0 leaves a column unpenalized, and an unpenalized category drops its first level as the base.
    multiclass : "auto" or "ovr"
        For more than two classes, "log_loss" is softmax unless this is "ovr". Other losses are one-vs-rest.
    epsilon : float
        The threshold of "huber" and the epsilon-insensitive losses. None is a tenth of the robust standard deviation
        of y less the offset.
    power : float
        Of "tweedie", from 1 (Poisson) to 2 (gamma).
    quantile : float
        Of "quantile", between 0 and 1.
    solver : str or Solver
        "auto" is the fastest and needs no tuning. The methods of the papers start at zero and use the columns
        unscaled: "sgd", "pegasos", "coin", "growing", "hybrid_lbfgs", "big_batch", "big_batch_armijo",
        "big_batch_bb", "sls", "sps", "accelerated", "subsampled_newton", "gd" and "lbfgs".
    tol : float or None
        `converged` guarantees F - F* <= tol * max(F*, tol * F0), where F* is the minimum and F0 is F at w = 0 with
        the best intercept. "auto" means 1e-6, but 1e-2 for a fixed small batch. With None, the fit runs
        for `max_epochs`, except that solver "auto" stops at round-off.
    max_epochs : float
        An epoch is n rows drawn.
    max_time : float
        In seconds. It is checked after each step.
    init : Result or (coef, intercept)
        The initial coefficients.
    validation : (X, y) or (X, y, sample_weight, offset)
        Stop once the loss on these rows has not decreased for five epochs, and return the iterate that minimized it.
    callback : function
        Called after each step with a state that has `coef`, `intercept` and the history's fields. It returns
        true to stop.
    monitor : bool
        Record the full F in the history instead of the batch's estimate. Its cost is excluded from the times.
    progress : bool or "auto"
        "auto" shows a bar at a terminal or in a notebook, after two seconds.
    n_jobs : int
        Threads. None takes those that OpenMP, threadpoolctl and the container's CPU quota allow.
    random_state : int, NumPy generator or None
        The same input, seed and thread count give bitwise identical results.

    Warns
    -----
    ConvergenceWarning
        If the fit stops without converging, unless `tol=None`, `callback` or `validation` requested that.
    """
    solver_options = SolverOptions(
        solver=solver,
        tol=tol,
        max_epochs=max_epochs,
        max_time=max_time,
        callback=callback,
        monitor=monitor,
        progress=progress,
        n_jobs=n_jobs,
        random_state=random_state,
    )
    objective_options = ObjectiveOptions(
        loss=loss,
        alpha=alpha,
        l1_ratio=l1_ratio,
        standardize=standardize,
        fit_intercept=fit_intercept,
        penalty_factor=penalty_factor,
        multiclass=multiclass,
        epsilon=epsilon,
        power=power,
        quantile=quantile,
    )
    dataset, validation_set = pair_dataset_rows(X, y, sample_weight, offset), read_validation(validation, X)
    if is_dask(X):
        from .._dask.cluster import distribute_problem
        from .._dask.driver import solve_on_dask

        partitioned = distribute_problem(dataset, objective_options, solver_options.thread_count)
        problem, outcome = partitioned.problem, solve_on_dask(partitioned, solver_options, init)
    else:
        prepared = prepare_for_solver(read_problem(dataset, objective_options), solver_options, validation is not None)
        problem, outcome = prepared.problem, solve_problem(prepared, solver_options, init, validation_set)
    warn_on_failure(outcome)
    return create_result(problem, outcome)

"""The solvers that the benchmarks time. Each has one accuracy parameter, with settings from loosest to tightest."""

from collections.abc import Callable, Sequence
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any, NamedTuple

import fastsgd
import scipy.sparse as sp
from sklearn import linear_model, svm

from bench.support.tasks import CLASSIFICATION_LOSSES, Task

TOLERANCES = [10.0 ** (-k / 2) for k in range(1, 23)]
EPOCH_COUNTS = [1, 2, 4, 8, 16, 32, 64, 128, 256, 512]
MAX_ITERATIONS = 10**5  # high enough that the tolerance ends the fit
MAX_HESSIAN_SIZE = 4000  # coefficients, for the solvers that form a dense Hessian
# LIBLINEAR penalizes the intercept. A large intercept_scaling nearly removes that penalty, but slows the dual solvers.
INTERCEPT_SCALINGS = (1, 30)


class BenchmarkSolver(NamedTuple):
    fit: Callable[[Task, Any], tuple[Any, Any]]  # returns the coefficients and the intercept
    settings: Sequence[float | str] = TOLERANCES


def fit_fastsgd(task: Task, tol: float, **options: Any) -> tuple[Any, Any]:
    result = fastsgd.fit(task.X, task.y, loss=task.loss, alpha=task.alpha, l1_ratio=task.l1_ratio, tol=tol, **options)
    return result.coef, result.intercept


def wrap_estimator(make_estimator: Callable[..., Any], parameter: str = "tol", **options: Any) -> BenchmarkSolver:
    def fit(task: Task, setting: float | str) -> tuple[Any, Any]:
        model = make_estimator(**options, **{parameter: setting}).fit(task.X, task.y)
        return model.coef_, model.intercept_

    return BenchmarkSolver(
        fit, TOLERANCES if parameter.endswith("tol") else EPOCH_COUNTS if parameter == "max_iter" else ["highs"]
    )


def has_logistic_solver(name: str) -> bool:
    """Return whether the installed LogisticRegression accepts `solver=name`. "liblinear" is deprecated since 1.10."""
    return name in linear_model.LogisticRegression._parameter_constraints["solver"][0].options


def select_glm_solvers(task: Task) -> list[str]:
    """Return the values of `solver` that LogisticRegression and PoissonRegressor share and that apply to `task`."""
    names = ["newton-cd"] if task.l1_ratio else ["lbfgs", "newton-cd"]
    if task.X.shape[1] * (task.y.max() + 1 if task.is_multiclass else 1) <= MAX_HESSIAN_SIZE:
        names += ["newton-cd-gram"] if task.l1_ratio else ["newton-cholesky", "newton-cd-gram"]
    return names


def get_sgd_solvers(task: Task) -> dict[str, BenchmarkSolver]:
    if task.loss not in (*CLASSIFICATION_LOSSES, "squared_error") or (task.is_multiclass and task.loss == "log_loss"):
        return {}
    sgd = linear_model.SGDClassifier if task.loss in CLASSIFICATION_LOSSES else linear_model.SGDRegressor
    options = {
        "loss": task.loss,
        "alpha": task.alpha,
        "l1_ratio": task.l1_ratio,
        "penalty": "elasticnet" if task.l1_ratio else "l2",
        "tol": None,
        "random_state": 0,
    }
    return {
        sgd.__name__: wrap_estimator(sgd, "max_iter", **options),
        f"{sgd.__name__}, averaged": wrap_estimator(sgd, "max_iter", average=True, **options),
    }


def get_scikit_learn_solvers(task: Task) -> dict[str, BenchmarkSolver]:
    """Return each scikit-learn solver of the task's objective that fits in memory."""
    (row_count, column_count), alpha, l1_ratio = task.X.shape, task.alpha, task.l1_ratio
    solvers = get_sgd_solvers(task)
    wrap_iterative = partial(wrap_estimator, max_iter=MAX_ITERATIONS)
    if task.loss == "log_loss":
        logistic = partial(wrap_iterative, linear_model.LogisticRegression, alpha=alpha * row_count, l1_ratio=l1_ratio)
        for solver in [*select_glm_solvers(task), *([] if l1_ratio else ["newton-cg"]), "saga"]:
            solvers[solver] = logistic(solver=solver)
        if l1_ratio in (0, 1) and not task.is_multiclass and has_logistic_solver("liblinear"):
            for scaling in INTERCEPT_SCALINGS:
                solvers[f"liblinear {scaling}"] = logistic(solver="liblinear", intercept_scaling=scaling)
    elif task.loss in CLASSIFICATION_LOSSES and (l1_ratio == 0 or (l1_ratio == 1 and task.loss == "squared_hinge")):
        options = {"C": 1 / (alpha * row_count), "loss": task.loss, "penalty": "l1" if l1_ratio else "l2"}
        for scaling in INTERCEPT_SCALINGS:
            solvers[f"LinearSVC {scaling}"] = wrap_iterative(svm.LinearSVC, intercept_scaling=scaling, **options)
    elif task.loss == "squared_error" and l1_ratio:
        elastic_net = partial(wrap_iterative, linear_model.ElasticNet, alpha=alpha, l1_ratio=l1_ratio)
        solvers["ElasticNet"] = elastic_net(precompute=False)
        if row_count > column_count and not sp.issparse(task.X):
            solvers["ElasticNet, Gram"] = elastic_net(precompute=True)
    elif task.loss == "squared_error":
        for solver in ["lsqr", "sparse_cg"] + ["cholesky"] * (not sp.issparse(task.X)):
            solvers[f"Ridge {solver}"] = wrap_estimator(linear_model.Ridge, alpha=alpha * row_count, solver=solver)
    elif task.loss == "poisson":
        poisson = partial(wrap_iterative, linear_model.PoissonRegressor, alpha=alpha, l1_ratio=l1_ratio)
        for solver in select_glm_solvers(task):
            solvers[f"Poisson {solver}"] = poisson(solver=solver)
    elif task.loss == "quantile" and l1_ratio == 1:
        solvers["QuantileRegressor"] = wrap_estimator(linear_model.QuantileRegressor, "solver", alpha=alpha)
    return solvers


def get_optional_solvers(task: Task) -> dict[str, BenchmarkSolver]:
    """Return the other libraries' solvers that are installed. Only the process that times one imports it."""

    def import_lazily(module: str, name: str) -> Callable[..., Any]:
        return lambda **options: getattr(import_module(module), name)(**options)

    solvers, (row_count, column_count) = {}, task.X.shape
    family = {"log_loss": "binomial", "squared_error": "normal", "poisson": "poisson"}.get(task.loss)
    if find_spec("glum") and family and not task.is_multiclass and column_count <= MAX_HESSIAN_SIZE:
        glm = import_lazily("glum", "GeneralizedLinearRegressor")
        solvers["glum"] = wrap_estimator(glm, "gradient_tol", family=family, alpha=task.alpha, l1_ratio=task.l1_ratio)
    if find_spec("sklearnex") and task.loss == "log_loss" and not task.l1_ratio and not sp.issparse(task.X):
        solvers["Intel lbfgs"] = wrap_estimator(
            import_lazily("sklearnex.linear_model", "LogisticRegression"),
            C=1 / (task.alpha * row_count),
            max_iter=MAX_ITERATIONS,
        )
    if find_spec("skglm") and task.loss == "log_loss" and task.l1_ratio and not task.is_multiclass:
        solvers["skglm"] = wrap_estimator(
            import_lazily("skglm", "SparseLogisticRegression"), alpha=task.alpha, l1_ratio=task.l1_ratio
        )
    return solvers

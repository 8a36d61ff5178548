"""`fastsgd.diagnose`: the constants of the convergence theory of SGD, measured on a problem."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._input.alignment import pair_dataset_rows
from .._input.arrays import FloatArray
from .._input.resources import read_thread_count
from .._model.defaults import prepare_problem
from .._model.options import ObjectiveOptions
from .._model.problem import read_problem
from .._results.conversion import read_parameters
from .._results.result import Result
from .._solvers.core_adapter import solve_model
from .._solvers.options import SolverOptions
from .keywords import OBJECTIVE_KEYWORDS, ROW_KEYWORDS, check_keywords, select_keywords

MAX_INTERPOLATION_NOISE = 1e-8  # at the minimum, as a fraction of the mean squared gradient at zero
MAX_SMALL_CONDITION_NUMBER = 1e3


@dataclass(frozen=True, repr=False)
class Diagnosis:
    """What `fastsgd.diagnose` returns. f_i is row i's weighted loss plus the penalty, and f is their mean.

    Attributes
    ----------
    L, L_max, L_mean : float
        The smoothness of f, and the largest and the mean smoothness of the f_i. Infinite for a nonsmooth loss.
        A log link has no bound, so its curvature is taken at the largest target.
    mu : float
        The Hessian's smallest eigenvalue at the point. With too many columns to factor, the L2 penalty's.
    noise : float
        sigma^2, the mean of |grad f_i - grad f|^2.
    gradient_norm : float
    rho, rho_weak : float
        The mean of |grad f_i|^2, over |grad f|^2 and over 2 L (f - f*).
    interpolates : bool
        Whether the noise vanishes at the minimum.
    advice : str
    """

    L: float
    L_max: float
    L_mean: float
    mu: float
    noise: float
    gradient_norm: float
    rho: float
    rho_weak: float
    interpolates: bool
    advice: str

    def __repr__(self) -> str:
        lines = (
            f"{name:>14}: {value:{'.6g' if isinstance(value, float) else ''}}" for name, value in vars(self).items()
        )
        return "\n".join(["fastsgd.Diagnosis", *lines])


def diagnose(
    X: Any,
    y: Any,
    *,
    at: Result | tuple[ArrayLike, ArrayLike] | None = None,
    n_jobs: int | None = SolverOptions.n_jobs,
    **objective: Any,
) -> Diagnosis:
    """Measure smoothness, noise and the growth conditions, at zero or `at` a Result or a pair (coef, intercept).

    The other keywords are those of `fit` that define the objective, such as `loss` and `alpha`. The columns are
    not centered or scaled, as with the named solvers.
    """
    check_keywords("diagnose", objective, (*OBJECTIVE_KEYWORDS, *ROW_KEYWORDS))
    dataset = pair_dataset_rows(X, y, **select_keywords(objective, ROW_KEYWORDS))
    problem = read_problem(dataset, ObjectiveOptions(**select_keywords(objective, OBJECTIVE_KEYWORDS)))
    row_count, thread_count = problem.features.row_count, read_thread_count(n_jobs)
    origin = np.zeros((problem.feature_count + 1, problem.output_count))
    point = origin if (parameters := read_parameters("at", at, problem)) is None else parameters
    problem, data = prepare_problem(problem, False, thread_count)
    model = problem.create_model(data)
    minimizer = solve_model(problem.create_model(problem.create_data(True, thread_count)), SolverOptions(), 1e-12).x

    def evaluate(x: FloatArray) -> tuple[float, float, float]:
        """Return the objective, the squared norm of its gradient, and the noise."""
        value, gradient, variance = model.evaluate(x, None)
        return value, float(gradient @ gradient), variance * (row_count - 1) / row_count

    value, squared_norm, noise = evaluate(point)
    L, L_max, L_mean, mu = model.compute_constants(point)
    min_value, _, noise_at_minimum = evaluate(minimizer)
    if problem.is_nonsmooth:
        L = L_max = L_mean = math.inf
        interpolates = min_value <= MAX_INTERPOLATION_NOISE * evaluate(origin)[0]
    else:
        interpolates = noise_at_minimum <= MAX_INTERPOLATION_NOISE * sum(evaluate(origin)[1:])
    return Diagnosis(
        L, L_max, L_mean, mu, noise, math.sqrt(squared_norm),
        rho=_divide_or_infinity(squared_norm + noise, squared_norm),
        rho_weak=_divide_or_infinity(squared_norm + noise, 2 * L * (value - min_value)),
        interpolates=interpolates,
        advice=_recommend_solvers(problem.is_nonsmooth, interpolates, _divide_or_infinity(L, mu)),
    )  # fmt: skip


def _divide_or_infinity(numerator: float, denominator: float) -> float:
    return numerator / denominator if denominator > 0 else math.inf


def _recommend_solvers(is_nonsmooth: bool, interpolates: bool, condition_number: float) -> str:
    if is_nonsmooth:
        return "The loss is nonsmooth, so line searches and curvature do not apply: use 'auto', 'pegasos' or 'sgd'."
    if interpolates:
        return "The model fits every row, so a small batch is enough: use 'auto', 'sls', 'sps' or 'accelerated'."
    if condition_number <= MAX_SMALL_CONDITION_NUMBER:
        return "Noise remains at the minimum, so the batch must grow: use 'auto', 'big_batch_bb' or 'hybrid_lbfgs'."
    return (
        f"Noise remains at the minimum and L / mu is {condition_number:.1e}, so gradient steps converge slowly: "
        "use 'auto', or scale the columns and use 'hybrid_lbfgs'."
    )

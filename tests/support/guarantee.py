"""Families of seeded problems, and the check of a fit's `converged`, `gap` and `objective` on each."""

import warnings

import dask
import dask.array as da
import fastsgd

from tests.support.optimality import compute_gap_bounds, has_minimum
from tests.support.problems import make_ill_conditioned_problem, make_large_problem, make_outlier_problem
from tests.support.reference import get_point, to_dense

RELATIVE_ROUNDING_ERROR = 1e-12  # of F, in the sums over rows of fastsgd and of the reference

# Each maps a seed and a maximum row count to a problem and a tolerance.
FAMILIES = {
    "smooth": lambda seed, max_rows: make_ill_conditioned_problem(seed, 5 * max_rows),
    "nonsmooth": lambda seed, max_rows: make_ill_conditioned_problem(seed, max_rows, is_nonsmooth=True),
    "l1": lambda seed, max_rows: make_ill_conditioned_problem(seed, max_rows, has_l1=True),
    "nonsmooth-l1": lambda seed, max_rows: make_ill_conditioned_problem(seed, max_rows, is_nonsmooth=True, has_l1=True),
    "wide": lambda seed, max_rows: make_ill_conditioned_problem(seed, is_wide=True),
    "wide-nonsmooth": lambda seed, max_rows: make_ill_conditioned_problem(seed, is_wide=True, is_nonsmooth=True),
    "wide-l1": lambda seed, max_rows: make_ill_conditioned_problem(seed, is_wide=True, has_l1=True),
    "wide-nonsmooth-l1": lambda seed, max_rows: make_ill_conditioned_problem(
        seed, is_wide=True, is_nonsmooth=True, has_l1=True
    ),
    "outliers": lambda seed, max_rows: make_outlier_problem(seed, 10 * max_rows),
    "outliers-l1": lambda seed, max_rows: make_outlier_problem(seed, max_rows, has_l1=True),
    "outliers-nonsmooth": lambda seed, max_rows: make_outlier_problem(seed, max_rows, is_nonsmooth=True),
    "large": lambda seed, max_rows: make_large_problem(seed, min(60 * max_rows, 300_000)),
    "dask": lambda seed, max_rows: make_ill_conditioned_problem(seed, 5 * max_rows),
    "dask-l1": lambda seed, max_rows: make_ill_conditioned_problem(seed, max_rows, has_l1=True),
    "dask-outliers": lambda seed, max_rows: make_outlier_problem(seed, 10 * max_rows),
}


def fit_problem(problem, tol, on_dask):
    arguments = problem.get_arguments()
    if on_dask:
        arguments["X"] = da.from_array(to_dense(problem.X), (len(problem.y) // 3 + 1, -1), name=False)
    with warnings.catch_warnings(), dask.config.set(scheduler="synchronous"):
        warnings.simplefilter("ignore", fastsgd.ConvergenceWarning)
        return fastsgd.fit(**arguments, tol=tol)


def classify_result(family, seed, max_rows):
    """Return "converged", "no minimum", "not converged: ..." or "wrong: ..."."""
    problem, tol = FAMILIES[family](seed, max_rows)
    result = fit_problem(problem, tol, family.startswith("dask"))
    objective = problem.compute_objective(get_point(result))
    rounding_error = RELATIVE_ROUNDING_ERROR * objective + problem.estimate_rounding_error(get_point(result))
    if not abs(result.objective - objective) <= 100 * rounding_error:
        return f"wrong: objective={result.objective!r}, recomputed {objective!r}"
    if not all(map(has_minimum, problem.split_one_vs_rest())):
        return "wrong: converged with no minimum" if result.converged else "no minimum"
    if "has no minimum" in result.message:
        return "wrong: there is a minimum"
    true_gaps, allowed_gaps = compute_gap_bounds(problem, result, tol)
    if result.gap + rounding_error < true_gaps.sum():
        return f"wrong: gap={result.gap:.3g}, true gap {true_gaps.sum():.3g}"
    if not result.converged:
        return f"not converged: {result.message[:40]} true gap over tol {(true_gaps / allowed_gaps).max():.2g}"
    return "converged" if (true_gaps <= allowed_gaps).all() else "wrong: the true gap exceeds tol"

"""Inputs on which an estimate of the gap, or a gap in the solver's internal coordinates, would be false."""

from dataclasses import replace
from fractions import Fraction

import dask
import dask.array as da
import fastsgd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

from tests.support.optimality import compute_gap_ratio
from tests.support.problems import make_well_conditioned_problem
from tests.support.reference import Problem, get_point
from tests.support.reference_solvers import minimize_conic, minimize_newton


@pytest.fixture(params=["memory", "dask"])
def fit(request):
    def fit_on_dask(X, y, **options):
        with dask.config.set(scheduler="synchronous"):
            return fastsgd.fit(da.from_array(X, (len(X) // 2, -1), name=False), y, **options)

    return fit_on_dask if request.param == "dask" else fastsgd.fit


@pytest.mark.parametrize("magnitude", [999_999_999, 9.97e36])
@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(
    ("loss", "class_count"), [("log_loss", 2), ("log_loss", 3), ("squared_hinge", 2), ("poisson", 2)]
)
def test_fit_reaches_optimum_with_one_huge_entry(fit, loss, class_count, sign, magnitude):
    """With one sign the entry agrees with its row's target, and with the other it constrains its column."""
    problem = make_well_conditioned_problem(loss, row_count=6000, column_count=5, class_count=class_count, alpha=1e-4)
    row = np.flatnonzero(problem.y == 0)[7]
    problem.X[row, 0], problem.outliers = sign * magnitude, ((row, 0),)
    result = fit(**problem.get_arguments())
    assert result.converged, result.message
    assert compute_gap_ratio(problem, result, 1e-6) <= 1


@pytest.mark.parametrize("magnitude", [999_999_999, -999_999_999, 9.97e36, -9.97e36])
@pytest.mark.parametrize("alpha", [0, 1e-4])
def test_fit_reaches_optimum_with_a_row_of_fill_values(fit, magnitude, alpha):
    """The row either is fitted perfectly or, in the limit, makes the coefficients sum to 0."""
    problem = make_well_conditioned_problem(row_count=4000, column_count=5, alpha=alpha)
    row = np.flatnonzero(problem.y == 1)[3]
    without_outlier = replace(problem, sample_weight=1.0 * (np.arange(4000) != row), alpha=alpha * 4000 / 3999)
    basis = np.linalg.qr(np.eye(5) - 0.2)[0][:, :4]
    constrained = replace(without_outlier, X=problem.X @ basis)
    is_satisfied = minimize_newton(without_outlier)[:-1].sum() * magnitude > 0
    limit_problem = without_outlier if is_satisfied else constrained
    expected = limit_problem.compute_objective(minimize_newton(limit_problem)) * 3999 / 4000
    problem.X[row] = magnitude
    result = fit(**problem.get_arguments())
    assert result.converged, result.message
    assert result.objective == pytest.approx(expected, rel=1e-6)


@pytest.mark.filterwarnings("ignore::fastsgd.ConvergenceWarning")
@pytest.mark.parametrize("loss", ["squared_error", "huber"])
def test_regression_with_a_row_of_fill_values_has_no_false_gap(fit, loss):
    """No coefficients in double precision fit that row, so the fit need not converge."""
    problem = make_well_conditioned_problem(loss, row_count=2000, column_count=4, alpha=1e-4)
    basis = np.linalg.qr(np.eye(4) - 0.25)[0][:, :3]
    constrained = replace(problem, X=problem.X[1:] @ basis, y=problem.y[1:])
    problem.X[0] = 9.97e36
    result = fit(**problem.get_arguments())
    assert result.objective - result.gap <= constrained.compute_objective(minimize_newton(constrained))


def test_overlapping_classes_with_a_huge_entry_have_a_minimum(fit):
    problem = make_well_conditioned_problem(row_count=2000, column_count=5, alpha=0.0)
    problem.X[np.flatnonzero(problem.y == 1)[7], :2] = [1e15, -1e12]
    assert fit(**problem.get_arguments()).converged


@pytest.mark.parametrize("level", ["a_rare", "z_rare"])  # the first is the base level
@pytest.mark.parametrize("loss", ["log_loss", "poisson"])
def test_no_minimum_message_names_the_level(loss, level):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"age": rng.normal(size=2020), "job": [*rng.choice(["m", "n", "o"], 2000), *[level] * 20]})
    with pytest.warns(fastsgd.ConvergenceWarning, match=rf"no minimum: .* unpenalized 'job\[{level}\]'\. "):
        fastsgd.fit(X, np.append(rng.integers(2, size=2000), [0] * 20), loss=loss, alpha=0)


def test_no_minimum_message_names_the_column(fit):
    problem = make_well_conditioned_problem(row_count=2000, column_count=4, alpha=0.0)
    problem.X[:, 2] = problem.y * (np.arange(2000) % 50 == 0)
    with pytest.warns(fastsgd.ConvergenceWarning, match=r"no minimum: .* unpenalized column 2\. "):
        assert not fit(**problem.get_arguments()).converged


@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("loss", ["squared_error", "log_loss", "hinge"])
def test_wide_fit_converges_with_dependent_rows(loss, layout):
    rng = np.random.default_rng(1)
    X, y = 128 * rng.integers(-3, 4, (60, 900)).astype(float), rng.normal(size=60)
    X[:3], y[:3] = X[3:6], -y[3:6]
    X[6] = (X[7] + X[8]) / 2
    problem = Problem(layout(X), y if loss == "squared_error" else 1 * (y > 0), loss, alpha=1e-4)
    result = fastsgd.fit(**problem.get_arguments())
    assert result.converged, result.message
    assert result.objective <= problem.compute_objective(minimize_conic(problem)) * (1 + 1e-6)


@pytest.mark.parametrize(("x_shift", "y_shift"), [(0, 1.7e15), (1e15, 0)])
def test_gap_covers_rounding_of_intercept(fit, x_shift, y_shift):
    rng = np.random.default_rng(3)
    X, y = 8 * rng.normal(size=(60, 2)) + x_shift, rng.normal(size=60)
    y += (X - x_shift) @ [0.7, 1.3] + y_shift
    with pytest.warns(fastsgd.ConvergenceWarning):
        result = fit(X, y, loss="squared_error", alpha=0)
    coef, intercept = [*map(Fraction, result.coef)], Fraction(result.intercept)
    residuals = [
        Fraction(t) - intercept - Fraction(a) * coef[0] - Fraction(b) * coef[1] for (a, b), t in zip(X, y, strict=True)
    ]
    objective = float(sum(r * r for r in residuals) / 120)
    centered = Problem(X - x_shift, y - y_shift, "squared_error", 0.0)
    assert objective - centered.compute_objective(minimize_newton(centered)) <= result.gap * (1 + 1e-9)


@pytest.mark.parametrize("loss", ["epsilon_insensitive", "squared_epsilon_insensitive", "huber"])
def test_objective_is_true_when_epsilon_exceeds_target_spread(loss):
    problem = make_well_conditioned_problem(loss, row_count=300, column_count=2, alpha=0.0)
    problem.y = np.where(np.arange(300) % 100 == 1, 7, 1e-6 * problem.y)
    result = fastsgd.fit(**problem.get_arguments())
    assert result.objective == pytest.approx(problem.compute_objective(get_point(result)), rel=1e-10)
    assert compute_gap_ratio(problem, result, 1e-6) <= 1


@pytest.mark.parametrize("loss", ["poisson", "tweedie"])
def test_log_link_converges_with_offsets_of_wide_range(fit, loss):
    problem = make_well_conditioned_problem(loss, row_count=400, column_count=2, offset=np.linspace(0, 90, 400))
    result = fit(**problem.get_arguments())
    assert result.converged
    assert result.objective <= problem.compute_objective(minimize_newton(problem, get_point(result))) * (1 + 1e-6)


def test_newton_direction_follows_a_growing_batch():
    """The sanitizers' run checks that no row norm is read out of bounds."""
    problem = make_well_conditioned_problem(row_count=3000, column_count=4)
    result = fastsgd.fit(**problem.get_arguments(), solver=fastsgd.Solver(direction=fastsgd.direction.Newton()))
    assert len(set(result.history["batch_size"])) > 2
    assert compute_gap_ratio(problem, result, 1e-6) <= 1


@pytest.mark.filterwarnings("ignore::fastsgd.ConvergenceWarning")
@pytest.mark.parametrize("alpha", [0, 1e-12, 1e-3])
@pytest.mark.parametrize(("row_count", "has_duplicate_column"), [(1, True), (5, False), (200, False)])
@pytest.mark.parametrize("fit", ["memory", pytest.param("dask", marks=pytest.mark.slow)], indirect=True)
def test_gap_holds_with_one_sentinel_in_two_columns(fit, row_count, has_duplicate_column, alpha):
    """Opposite coefficients cancel the sentinel, and still fit the other rows."""
    problem = make_well_conditioned_problem("squared_error", row_count=1000, column_count=4, alpha=alpha)
    problem.y += 2 * (problem.X[:, 0] - problem.X[:, 1])
    problem.X[:, 3] = problem.X[:, 2 if has_duplicate_column else 3]
    problem.X[:row_count, :2] = 1e20
    constrained = replace(
        problem,
        X=np.column_stack([problem.X[:, 0] - problem.X[:, 1], problem.X[:, 2:]]),
        penalty_factor=np.array([2, 1, 1]),
    )
    result = fit(**problem.get_arguments())
    assert result.objective - result.gap <= constrained.compute_objective(minimize_newton(constrained))


@pytest.mark.filterwarnings("ignore::fastsgd.ConvergenceWarning")
def test_wide_gap_holds_with_rows_that_share_a_sentinel():
    problem = make_well_conditioned_problem("squared_error", row_count=60, column_count=400)
    problem.X[:4, :200] = 1e12
    without_sentinels, result = replace(problem, X=problem.X[:, 200:]), fastsgd.fit(**problem.get_arguments())
    assert result.objective - result.gap <= without_sentinels.compute_objective(minimize_newton(without_sentinels))


@pytest.mark.parametrize("loss", ["squared_error", "log_loss"])
def test_fit_converges_on_sorted_collinear_indicators(fit, loss):
    problem = make_well_conditioned_problem(loss, row_count=1200, column_count=2, alpha=0.0)
    problem.X = np.column_stack([problem.X, np.repeat(np.eye(4), 300, axis=0)])
    assert fit(**problem.get_arguments()).converged


def test_fit_converges_on_collinear_kernel_features():
    """Entries that decay smoothly to 1e-100 are not outliers."""
    points = np.linspace(0, 1, 500)
    X = np.exp(-200 * (points[:, None] - np.linspace(0, 1, 12)) ** 2)
    y = np.sin(9 * points) + np.random.default_rng(0).normal(size=500)
    assert fastsgd.fit(np.column_stack([X, X[:, 0]]), y, alpha=0, fit_intercept=False).converged


@pytest.mark.parametrize("loss", ["squared_hinge", "hinge"])
@pytest.mark.parametrize("sign", [1, -1])
def test_fit_without_tol_reaches_optimum_with_a_huge_entry(loss, sign):
    problem = make_well_conditioned_problem(loss, row_count=500, column_count=4)
    problem.X[3, 0] = sign * 1e20
    expected = fastsgd.fit(**problem.get_arguments())
    assert fastsgd.fit(**problem.get_arguments(), tol=None).objective <= expected.objective * (1 + 1e-9)


@pytest.mark.parametrize("value", [0.1, 3e9 + 0.1])
@pytest.mark.parametrize("loss", ["squared_error", "huber", "quantile", "poisson", "gamma"])
def test_fit_converges_on_constant_target(loss, value):
    X = make_well_conditioned_problem(row_count=301).X
    result = fastsgd.fit(X, np.full(301, value), loss=loss)
    assert result.converged
    assert result.predict(X) == pytest.approx(value, rel=1e-12)

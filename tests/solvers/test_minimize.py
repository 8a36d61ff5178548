"""`minimize` on objectives given as Python functions."""

import fastsgd
import numpy as np
import pytest
import scipy.optimize
from fastsgd import Solver, batch, direction, sampling, step
from numpy.testing import assert_allclose, assert_array_equal

from tests.support.problems import make_well_conditioned_problem
from tests.support.reference import compute_loss_derivatives, get_point
from tests.support.solver_runs import record_iterates

PROBLEM = make_well_conditioned_problem(row_count=2000)
EXPECTED = fastsgd.fit(**PROBLEM.get_arguments())


def evaluate_logistic(x, rows):
    values, first_derivatives, _ = compute_loss_derivatives(
        PROBLEM, PROBLEM.targets[rows], PROBLEM.design_matrix[rows] @ x
    )
    ridge = PROBLEM.penalty_strengths[:, None] * x
    return values.mean() + np.vdot(ridge, x) / 2, PROBLEM.design_matrix[rows].T @ first_derivatives / len(rows) + ridge


def run_minimize(fun=evaluate_logistic, **options):
    return fastsgd.minimize(fun, PROBLEM.make_zero_point(), 2000, **options)


@pytest.mark.parametrize("chunk_size", [10**6, 37])
@pytest.mark.parametrize(
    "solver",
    [
        *("coin", "sls", "sps", "lbfgs", "hybrid_lbfgs"),
        Solver("gd", step=step.Constant(1.0)),
        Solver("growing", step=step.InverseSqrt(0.5), sampling=sampling.WithReplacement()),
        Solver("sgd", batch=batch.Fixed(500), step=step.HalveOnStall(1.0), sampling=sampling.TwoPermutations()),
        Solver("sls", step=step.Inverse(2.0, 3), direction=direction.HeavyBall(), average=True),
        Solver("sls", step=step.Constant(0.1), direction=direction.Nesterov(0.8), sampling=sampling.InOrder()),
        Solver("sls", step=step.Prodigy(3)),
        Solver("sls", step=lambda state: 0.1 / state.gradient_norm),
    ],
)
def test_function_objective_matches_built_in_iterates(solver, chunk_size):
    points, step_count = [], 8 if solver == "lbfgs" else 30
    run_minimize(
        solver=solver,
        tol=None,
        chunk_size=chunk_size,
        callback=lambda state: points.append(state.x) or len(points) == step_count,
    )
    assert_allclose(points, record_iterates(PROBLEM, solver, step_count), atol=1e-8)


@pytest.mark.parametrize(
    "solver",
    ["auto", "big_batch_armijo", "big_batch_bb", "hybrid_lbfgs", Solver("big_batch", step=step.Constant(1.0))],
    ids=str,
)
def test_converged_implies_small_full_gradient(solver):
    result = run_minimize(solver=solver)
    assert result.converged
    initial_gradient = PROBLEM.compute_gradient(PROBLEM.make_zero_point())
    assert np.linalg.norm(PROBLEM.compute_gradient(result.x)) <= 1e-4 * np.linalg.norm(initial_gradient)
    assert_allclose(result.x, get_point(EXPECTED), atol=1e-3)
    assert result.objective == pytest.approx(PROBLEM.compute_objective(result.x))


def test_chunk_variance_estimates_row_variance():
    variances = []
    solver = Solver(batch=batch.VarianceTest(initial=200), step=lambda state: variances.append(state.variance) or 0)
    run_minimize(solver=solver, tol=None, max_epochs=30)
    expected = PROBLEM.compute_row_gradients(PROBLEM.make_zero_point()).var(axis=0).sum()
    assert np.mean(variances) == pytest.approx(expected, rel=0.15)


def test_calls_respect_chunk_size_and_are_counted():
    sizes = []
    result = run_minimize(lambda x, rows: sizes.append(len(rows)) or evaluate_logistic(x, rows), chunk_size=100)
    assert max(sizes) == 100
    assert sum(sizes) / 2000 == pytest.approx(result.history["evaluations"][-1], abs=0.02)
    assert result.plot().axes[0].lines


@pytest.mark.parametrize(
    ("solver", "message"),
    [
        ("sgd", "Give the step rule a size"),
        ("gd", "smoothness L"),
        ("pegasos", "needs mu"),
        ("accelerated", "Nesterov a momentum"),
        ("subsampled_newton", "needs the Hessian"),
        (Solver("sls", sampling=sampling.Importance()), "importance sampling"),
    ],
)
def test_parts_that_need_more_than_gradients_raise(solver, message):
    with pytest.raises(ValueError, match=message):
        run_minimize(solver=solver)


@pytest.mark.parametrize(
    ("fun", "message"),
    [
        (lambda x, rows: 1.0, "must return a pair"),
        (lambda x, rows: (1.0, x.ravel()), r"gradient has the shape \(8,\), but x0 has \(8, 1\)"),
        (lambda x, rows: (rows * 1.0, x), "must be one number"),
        (lambda x, rows: (np.nan, x), "not finite at x0"),
        (lambda x, rows: (1.0, x + np.inf), "not finite at x0"),
        (lambda x, rows: (np.nan, x) if 77 in rows else evaluate_logistic(x, rows), "not finite at x0"),
    ],
)
def test_invalid_function_raises(fun, message):
    with pytest.raises((ValueError, TypeError), match=message):
        run_minimize(fun)


@pytest.mark.parametrize("solver", ["auto", "lbfgs", "big_batch_armijo", "hybrid_lbfgs"])
def test_trial_point_outside_domain_reduces_step(solver):
    samples, is_outside_domain = np.random.default_rng(0).exponential(50, 5000), []

    def evaluate_exponential(rate, rows):
        is_outside_domain.append(rate <= 0)
        mean = samples[rows].mean()
        return (np.nan, rate) if rate <= 0 else (100 + rate * mean - np.log(rate), mean - 1 / rate)

    result = fastsgd.minimize(evaluate_exponential, 3.0, 5000, solver=solver)
    assert result.x == pytest.approx(1 / samples.mean(), rel=1e-3)
    assert any(is_outside_domain)


@pytest.mark.parametrize("solver", ["auto", "lbfgs", "big_batch_bb"])
@pytest.mark.parametrize("constant", [0, -1e3])
def test_objective_may_be_zero_or_negative(solver, constant):
    result = fastsgd.minimize(lambda x, _: (constant + x @ x / 2 - x.sum(), x - 1), np.zeros(3), 1, solver=solver)
    assert_allclose(result.x, 1, atol=1e-3)


def test_rosenbrock_converges_from_standard_start_and_minimizer():
    def fun(x, _):
        return scipy.optimize.rosen(x), scipy.optimize.rosen_der(x)

    assert_allclose(fastsgd.minimize(fun, [-1.2, 1], 1, tol=1e-10).x, 1, atol=1e-6)
    assert fastsgd.minimize(fun, [1, 1], 10**4).converged


@pytest.mark.parametrize("domain_bound", [np.inf, 0.01])
def test_many_parameters_start_with_prodigy_and_converge(domain_bound):
    """The objective is NaN where max |x| >= `domain_bound`, which the initial Prodigy steps reach."""
    rng = np.random.default_rng(0)
    group, y = np.arange(6000) % 2000, rng.normal(size=6000) * min(1, domain_bound / 5)

    def evaluate_group_means(x, rows):
        error = x[group[rows]] - y[rows]
        value = (error**2).mean() / 2 if abs(x).max() < domain_bound else np.nan
        return value, np.bincount(group[rows], error, 2000) / len(rows)

    result = fastsgd.minimize(evaluate_group_means, np.zeros(2000), 6000)
    assert result.solver == "prodigy, then big_batch_lbfgs"
    assert_allclose(result.x, y.reshape(3, -1).mean(axis=0), atol=1e-3 * y.std())


def evaluate_infinite_dataset(x, draw):
    error = x - np.random.default_rng(draw.seed).normal([1, 2], 1, (draw.size, 2))
    return (error**2).sum(axis=1).mean() / 2, error.mean(axis=0)


@pytest.mark.parametrize("solver", ["auto", "big_batch_armijo", "big_batch_bb", "hybrid_lbfgs"])
def test_infinite_dataset_converges_when_gradient_and_noise_are_small(solver):
    result = fastsgd.minimize(evaluate_infinite_dataset, np.zeros(2), None, solver=solver, tol=1e-2)
    assert result.converged
    assert np.linalg.norm(result.x - [1, 2]) < 2e-2 * np.sqrt(5)
    assert_array_equal(
        result.x,
        fastsgd.minimize(evaluate_infinite_dataset, np.zeros(2), None, solver=solver, tol=1e-2, monitor=True).x,
    )


@pytest.mark.parametrize("solver", ["auto", "big_batch_armijo"])
def test_infinite_dataset_started_at_minimizer_reaches_max_epochs(solver):
    with pytest.warns(fastsgd.ConvergenceWarning, match="max_epochs"):
        result = fastsgd.minimize(evaluate_infinite_dataset, [1, 2], None, solver=solver, max_epochs=5)
    assert_allclose(result.x, [1, 2], atol=0.03)


def test_incorrect_gradient_is_detected_and_does_not_converge():
    def evaluate_incorrectly(x, rows):
        value, gradient = evaluate_logistic(x, rows)
        return value, gradient + 0.05 * (np.arange(8) == 3)[:, None]

    assert fastsgd.check_gradient(evaluate_logistic, PROBLEM.make_zero_point() + 0.1, 2000) < 1e-7
    assert fastsgd.check_gradient(evaluate_infinite_dataset, [0, 0], None) < 1e-7
    assert fastsgd.check_gradient(evaluate_incorrectly, PROBLEM.make_zero_point() + 0.1, 2000) > 1e-2
    with pytest.warns(fastsgd.ConvergenceWarning, match="check_gradient"):
        run_minimize(evaluate_incorrectly)


def test_fun_may_mutate_its_arguments():
    def evaluate_and_mutate(x, rows):
        returned = evaluate_logistic(x, rows)
        x[:], rows[:] = np.nan, 0
        return returned

    assert_array_equal(run_minimize(evaluate_and_mutate).x, run_minimize().x)

"""Published noise floors, convergence rates and invariants of each method."""

import itertools
from dataclasses import replace

import fastsgd
import numpy as np
import pytest
import scipy.linalg
from fastsgd import Solver, batch, diagnose, direction, sampling, step
from numpy.testing import assert_allclose, assert_array_equal

from tests.support.kernels import build_core_model
from tests.support.problems import make_least_squares_problem, make_well_conditioned_problem
from tests.support.reference import Problem, get_point
from tests.support.reference_solvers import minimize_newton
from tests.support.solver_runs import record_iterates, record_states, run_solver

NOISY = make_least_squares_problem()
NOISELESS = make_least_squares_problem(noise=0)
LOGISTIC = make_well_conditioned_problem(row_count=2000, column_count=10, alpha=1e-3)
WITH_REPLACEMENT = sampling.WithReplacement()


def compute_true_gap(problem, result):
    return result.objective - problem.compute_objective(minimize_newton(problem))


def measure_noise_floor(step_size, batch_size=1, epoch_count=1500, **parts):
    """Return the mean gap at the ends of epochs, from a start at the minimum."""
    optimum = minimize_newton(NOISY)[:, 0]
    solver = Solver(
        batch=batch.Fixed(batch_size), step=step.Constant(step_size), **{"sampling": WITH_REPLACEMENT, **parts}
    )
    steps_per_epoch = 1 if batch_size == 1 and "direction" not in parts else 200 // batch_size
    states = record_states(NOISY, solver, epoch_count * steps_per_epoch, init=(optimum[:-1], 0))
    errors = np.array([state.coef for state in states]) - optimum[:-1]
    return ((errors[len(errors) // 10 :] @ NOISY.X.T) ** 2).mean() / 2


def record_row_counts(sampler, batch_size, step_count, row_count=7):
    """Return each row's count in each batch, read from the gradient of a diagonal problem at step size 0."""
    scaled_counts = []
    record_gradient = lambda state: scaled_counts.append(-batch_size * state.gradient) or 0.0  # noqa: E731
    record_states(
        Problem(np.eye(row_count) * np.arange(1, row_count + 1), np.ones(row_count), "squared_error", 0.0, False),
        Solver(batch=batch.Fixed(batch_size), sampling=sampler, step=record_gradient),
        step_count,
    )
    return np.array(scaled_counts) / np.arange(1, row_count + 1)


@pytest.mark.parametrize(("step_size", "batch_size"), [(0.02, 1), (0.01, 1), (0.02, 2)])
def test_noise_floor_is_step_size_times_variance_over_4_batch_size(step_size, batch_size):
    noise = NOISY.compute_row_gradients(minimize_newton(NOISY)).var(axis=0).sum()
    assert_allclose(
        measure_noise_floor(step_size, batch_size, epoch_count=1500 // batch_size**2),
        step_size * noise / (4 * batch_size),
        rtol=0.15,
    )


def test_momentum_multiplies_noise_floor():
    assert_allclose(
        measure_noise_floor(0.002, epoch_count=300, direction=direction.HeavyBall(0.9)),
        measure_noise_floor(0.02),
        rtol=0.2,
    )


def test_permutations_reduce_noise_floor_at_higher_order():
    ratios = [
        measure_noise_floor(0.001, sampling=sampler) / measure_noise_floor(0.0005, sampling=sampler)
        for sampler in (WITH_REPLACEMENT, sampling.TwoPermutations(), sampling.Reshuffle())
    ]
    assert 1.5 < ratios[0] < 2.7 < ratios[1] < 5.5 < ratios[2] < 10


@pytest.mark.parametrize(("scale", "exponent"), [(1, -1), (0.1, -0.2)])
def test_inverse_schedule_rate_depends_on_scale(scale, exponent):
    problem = Problem(np.ones((100, 1)), 50 + np.tile([-1.0, 1.0], 50), "squared_error", 0.0, False)
    solver = Solver("sgd", sampling=WITH_REPLACEMENT, step=step.Inverse(scale))
    errors = np.mean(
        [(record_iterates(problem, solver, 100, random_state=seed)[[0, -1], 0, 0] - 50) ** 2 for seed in range(100)], 0
    )
    assert_allclose(np.log(errors[1] / errors[0]) / np.log(100), exponent, rtol=0.12)


def test_inverse_schedule_with_large_scale_initially_diverges():
    problem = Problem(np.diag([np.sqrt(20), np.sqrt(2)]), np.array([1.0, 1.5]), "squared_error", 0.0, False)
    errors = abs(record_iterates(problem, Solver("gd", step=step.Inverse(10.0)), 200)[:, 0, 0] * np.sqrt(20) - 1)
    assert 1e28 < errors.max() < 1e29


def test_step_halving_converges_below_noise_floor():
    noise_floor = measure_noise_floor(1 / diagnose(**NOISY.get_arguments()).L_max)
    assert compute_true_gap(NOISY, run_solver(NOISY, "sgd", 40)) < noise_floor / 10


@pytest.mark.parametrize("solver", ["gd", "sgd", "auto"])
def test_early_stopping_returns_the_best_recorded_score(solver):
    problem = make_least_squares_problem(row_count=400, column_count=90, noise=8.0)
    train = replace(problem, X=problem.X[:100], y=problem.y[:100])
    held_out = replace(problem, X=problem.X[100:], y=problem.y[100:])
    result = fastsgd.fit(**train.get_arguments(), solver=solver, validation=(held_out.X, held_out.y))
    assert_allclose(held_out.compute_objective(get_point(result)), result.history["validation"].min())
    assert solver == "auto" or (
        "early" in result.message and result.history["validation"].argmin() == result.n_epochs - 6
    )


def test_noise_estimate_is_unbiased_over_all_subsets():
    problem = make_well_conditioned_problem(row_count=7)
    model = build_core_model(problem, 1)
    full = model.evaluate(problem.make_zero_point(), None)[1]
    subsets = [model.evaluate(problem.make_zero_point(), rows) for rows in itertools.combinations(range(7), 3)]
    error = np.mean([((g - full) ** 2).sum() for _, g, _ in subsets])
    assert_allclose(
        error, problem.compute_row_gradients(problem.make_zero_point()).var(axis=0).sum() / 3 * (7 - 3) / (7 - 1)
    )
    assert_allclose(error, np.mean([variance / 3 * (1 - 3 / 7) for _, _, variance in subsets]))


def test_reshuffle_samples_without_replacement():
    counts = record_row_counts(sampling.Reshuffle(), 3, 700)
    assert_allclose(counts.max(axis=1), 1)
    assert_allclose(counts.reshape(100, 7, 7).sum(axis=1), 3)
    assert len(np.unique(counts.round(), axis=0)) == 35


def test_two_permutations_alternate():
    first, second, third, fourth = (
        record_row_counts(sampling.TwoPermutations(), 1, 28).argmax(axis=1).reshape(4, 7).tolist()
    )
    assert first == third != second == fourth
    assert sorted(first) == sorted(second) == list(range(7))


@pytest.mark.parametrize("sampler", [WITH_REPLACEMENT, sampling.Importance(), sampling.Importance(0.1)])
def test_independent_draws_are_unbiased(sampler):
    assert_allclose(record_row_counts(sampler, 6, 10_000).mean(axis=0), 6 / 7, rtol=0.08)


def test_importance_sampling_rate_depends_on_mean_smoothness():
    problem = make_least_squares_problem(
        row_count=100, column_count=10, noise=0, scales=np.where(np.arange(100) < 3, 10, 1)[:, None]
    )
    optimum, report = minimize_newton(problem), diagnose(**problem.get_arguments())

    def measure_relative_error(sampler):
        solver = Solver("sgd", sampling=sampler, step=step.Constant())
        points = [get_point(run_solver(problem, solver, 6, random_state=seed)) for seed in range(20)]
        return np.mean([((point - optimum) ** 2).sum() for point in points]) / (optimum**2).sum()

    assert measure_relative_error(sampling.Importance(0.0)) <= (1 - report.mu / report.L_mean) ** 600
    assert measure_relative_error(sampling.Importance()) < measure_relative_error(WITH_REPLACEMENT) / 100


def test_geometric_growth_reaches_full_batch_on_schedule_and_converges():
    problem = make_well_conditioned_problem(row_count=8936, column_count=3)
    history = run_solver(problem, "growing", 12).history
    first_full = np.argmax(history["batch_size"] == 8936)
    assert first_full == 67
    assert_allclose(history["epoch"][first_full - 1], 10.5, atol=0.05)
    assert compute_true_gap(problem, run_solver(problem, Solver("growing", step=step.Constant(0.5)), 300)) < 1e-12


def test_hybrid_lbfgs_has_fast_initial_decrease_and_converges():
    assert compute_true_gap(LOGISTIC, run_solver(LOGISTIC, "hybrid_lbfgs", 2)) < 0.02
    assert compute_true_gap(LOGISTIC, run_solver(LOGISTIC, "hybrid_lbfgs", 30)) < 1e-12
    lbfgs = Solver("lbfgs", step=step.Armijo(c=1e-4))
    full_batch = Solver("hybrid_lbfgs", batch=batch.Geometric(initial=2000))
    assert_allclose(record_iterates(LOGISTIC, full_batch, 8), record_iterates(LOGISTIC, lbfgs, 8), atol=1e-12)


def test_big_batch_satisfies_variance_test():
    result = run_solver(LOGISTIC, "big_batch", 150)
    batch_size, gradient_norm, noise = (result.history[name] for name in ("batch_size", "gradient_norm", "noise"))
    assert (np.diff(batch_size) >= 0).all()
    assert (0.49 * gradient_norm**2 * (1 - batch_size / 2000) >= noise**2).all()
    assert compute_true_gap(LOGISTIC, result) < 1e-12


def test_zero_gradient_and_variance_converge_without_batch_growth():
    result = fastsgd.fit(NOISY.X, np.zeros(200), loss="squared_error", solver="big_batch")
    assert result.converged
    assert_array_equal(result.history["batch_size"], 32)


@pytest.mark.parametrize(("name", "shrink"), [("big_batch_armijo", 0.5), ("sls", 0.9)])
def test_backtracking_step_size_satisfies_lower_bound(name, shrink):
    step_sizes = run_solver(LOGISTIC, Solver(name, step=step.Armijo(shrink=shrink, size=100.0)), 10).history[
        "step_size"
    ]
    assert step_sizes.min() >= 2 * shrink * (1 - 0.1) / diagnose(**LOGISTIC.get_arguments()).L_max


def test_barzilai_borwein_finds_the_curvature_of_an_isotropic_quadratic():
    problem = Problem(3 * scipy.linalg.hadamard(8), np.arange(8.0), "squared_error", 0.0, False)
    solver = Solver("gd", step=step.BarzilaiBorwein(size=0.01))
    assert_allclose([state.step_size for state in record_states(problem, solver, 2)], [0.01, 1 / 9])


def test_constant_step_reaches_machine_precision_only_under_interpolation():
    solver = Solver("sgd", step=step.Constant())
    assert run_solver(NOISELESS, solver, 10).objective < 1e-25
    assert compute_true_gap(NOISY, run_solver(NOISY, solver, 10)) > 1e-3
    assert diagnose(**NOISELESS.get_arguments()).interpolates


def compute_strong_growth_constant(problem):
    H = problem.X.T @ problem.X / len(problem.y)
    values, vectors = scipy.linalg.eigh(problem.X.T * (problem.X**2).sum(axis=1) @ problem.X / len(problem.y), H @ H)
    return values[-1], vectors[:, -1]


def test_strong_growth_constant_is_generalized_eigenvalue():
    rho, eigenvector = compute_strong_growth_constant(NOISELESS)
    assert_allclose(
        diagnose(**NOISELESS.get_arguments(), at=(minimize_newton(NOISELESS)[:-1, 0] + eigenvector, 0)).rho,
        rho,
        rtol=1e-6,
    )


def test_line_search_needs_one_trial_and_contracts_under_interpolation():
    problem = make_least_squares_problem(column_count=30, noise=0)
    report, optimum = diagnose(**problem.get_arguments()), minimize_newton(problem)
    result = run_solver(
        problem, Solver("sls", batch=batch.Fixed(1), sampling=WITH_REPLACEMENT, step=step.Armijo(c=0.5, shrink=0.9)), 4
    )
    assert np.median(np.diff(result.history["evaluations"])) * 200 == pytest.approx(2)  # the gradient, and one trial
    assert ((get_point(result) - optimum) ** 2).sum() <= (1 - report.mu / report.L_max) ** 800 * (optimum**2).sum()


def test_line_search_without_interpolation_warns():
    with pytest.warns(fastsgd.ConvergenceWarning, match="fit every row.*solver='auto'"):
        result = fastsgd.fit(**LOGISTIC.get_arguments(), solver=Solver("sls", batch=batch.Fixed(2)))
    assert not result.converged
    assert_allclose(result.gap, compute_true_gap(LOGISTIC, result), atol=1e-3)


def test_single_row_polyak_step_zeroes_residual():
    solver = Solver("sps", batch=batch.Fixed(1), sampling=sampling.InOrder(), step=step.Polyak(max_size=np.inf))
    for x, y, state in zip(NOISY.X, NOISY.y, record_states(NOISY, solver, 20), strict=False):
        assert_allclose([state.step_size, x @ state.coef], [1 / (x @ x), y])


def test_acceleration_satisfies_bound_and_outperforms_sgd():
    problem = make_least_squares_problem(row_count=2000, column_count=10, noise=0, scales=np.geomspace(1, 1 / 32, 10))
    report = diagnose(**problem.get_arguments())
    rho = compute_strong_growth_constant(problem)[0]
    optimum = minimize_newton(problem)
    rho_m = 1 + (rho - 1) / 250
    parts = {"batch": batch.Fixed(250), "sampling": WITH_REPLACEMENT}
    accelerated = run_solver(problem, Solver(direction=direction.Nesterov(rho=rho, mu=report.mu), **parts), 250)
    baseline = run_solver(problem, Solver(step=step.Constant(1 / (rho_m * report.L)), **parts), 250)
    initial_potential = problem.compute_objective(problem.make_zero_point()) + report.mu / 2 * (optimum**2).sum()
    bound = (1 - np.sqrt(report.mu / report.L) / rho_m) ** 2000 * initial_potential
    assert accelerated.objective <= min(bound, baseline.objective / 100)


def test_subsampled_newton_converges_linearly_and_is_exact_on_full_batch():
    problem = make_least_squares_problem(row_count=1000, column_count=10, noise=0, scales=np.geomspace(1, 0.05, 10))
    values = run_solver(problem, "subsampled_newton", 2, monitor=True).history["objective"]
    assert (values[1:] < 0.5 * values[:-1]).all()
    exact = Solver("subsampled_newton", batch=batch.Full(), direction=direction.Newton(0))
    assert_allclose(record_iterates(NOISY, exact, 1)[0], minimize_newton(NOISY), atol=1e-6)


def test_coin_betting_is_invariant_to_loss_scale():
    problem = Problem(np.ones((2, 1)), np.full(2, 10.0), "epsilon_insensitive", 0.0, False, epsilon=0.0)
    trajectory = record_iterates(problem, "coin", 30)[:, 0, 0]
    assert trajectory[0] == pytest.approx(0.01)
    assert trajectory.max() > 10
    halved_problem = replace(problem, loss="quantile")  # the same loss, times 0.5
    assert_allclose(record_iterates(halved_problem, "coin", 30)[:, 0, 0], trajectory)

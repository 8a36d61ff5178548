"""Each named solver against its update written in NumPy. Both take the rows in order, so their batches are equal."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse as sp
from fastsgd import Solver, batch, diagnose, direction, sampling, step
from numpy.testing import assert_allclose

from tests.support.problems import make_well_conditioned_problem
from tests.support.solver_runs import record_iterates, record_states

PROBLEM = make_well_conditioned_problem(row_count=400, column_count=4, alpha=0.05)
ROW_COUNT, STEP_COUNT = 400, 25
DESIGN_MATRIX = PROBLEM.design_matrix
L = np.linalg.eigvalsh(DESIGN_MATRIX.T @ DESIGN_MATRIX / ROW_COUNT)[-1] / 4 + PROBLEM.alpha
L_MAX = (DESIGN_MATRIX**2).sum(axis=1).max() / 4 + PROBLEM.alpha


class SequentialBatches:
    """The logistic objective on successive rows."""

    def __init__(self):
        self.order, self.row_indices = itertools.cycle(range(ROW_COUNT)), []

    def draw_batch(self, batch_size, kept_count=0):
        self.row_indices = (
            list(range(ROW_COUNT))
            if batch_size >= ROW_COUNT
            else self.row_indices[:kept_count] + list(itertools.islice(self.order, batch_size - kept_count))
        )
        self.problem = replace(PROBLEM, X=PROBLEM.X[self.row_indices], y=PROBLEM.y[self.row_indices])

    def compute_objective(self, w):
        return self.problem.compute_objective(w[:, None])

    def compute_gradient(self, w):
        return self.problem.compute_gradient(w[:, None])[:, 0]

    def compute_variance(self, w):
        return self.problem.compute_row_gradients(w[:, None]).var(axis=0, ddof=1).sum()

    def grow_batch(self, w, batch_size):
        self.draw_batch(batch_size)
        while (
            batch_size < ROW_COUNT
            and 0.49 * self.compute_gradient(w) @ self.compute_gradient(w) < self.compute_variance(w) / batch_size
        ):
            batch_size, kept_count = min(ROW_COUNT, batch_size + max(1, batch_size // 10)), batch_size
            self.draw_batch(batch_size, kept_count)
        return batch_size

    def backtrack(self, w, search_direction, step_size, c, shrink):
        while (
            self.compute_objective(w + step_size * search_direction)
            > self.compute_objective(w) + c * step_size * self.compute_gradient(w) @ search_direction
        ):
            step_size *= shrink
        return step_size


def compute_batch_smoothness(batch_size):
    return (ROW_COUNT * (batch_size - 1) * L + (ROW_COUNT - batch_size) * L_MAX) / (batch_size * (ROW_COUNT - 1))


def generate_geometric_sizes():
    return itertools.accumulate(
        itertools.count(), lambda batch_size, _: min(ROW_COUNT, -(-11 * batch_size // 10) + 1), initial=1
    )


def iterate_sgd(batches, w):
    step_size, min_mean_loss = 1 / L_MAX, np.inf
    while True:
        losses = []
        for _ in range(ROW_COUNT):
            batches.draw_batch(1)
            losses.append(batches.compute_objective(w) - PROBLEM.penalty_strengths @ w**2 / 2)
            w = w - step_size * batches.compute_gradient(w)
        mean_loss = np.mean(losses) + PROBLEM.penalty_strengths @ w**2 / 2
        step_size = step_size if mean_loss < min_mean_loss * (1 - 1e-3) else step_size / 2
        min_mean_loss = min(min_mean_loss, mean_loss)
        yield w


def iterate_pegasos(batches, w):
    for k in itertools.count(1):
        batches.draw_batch(1)
        step_size = 1 / (PROBLEM.alpha * k)
        intercept_step_size = min(step_size, 4)  # the intercept's smoothness is 1 / 4
        w = w - batches.compute_gradient(w) * np.append(np.full(4, step_size), intercept_step_size)
        if k % ROW_COUNT == 0:
            yield w


def iterate_coin(batches, w):
    M, G, S, R = 1e-8, 0, 0, 0
    while True:
        batches.draw_batch(32)
        g = batches.compute_gradient(w)
        M, G, S, R = np.maximum(M, abs(g)), G + abs(g), S + g, np.maximum(R - g * w, 0)
        w = -S * (M + R) / (M * np.maximum(G + M, 100 * M))
        yield w


def iterate_growing(batches, w):
    for batch_size in generate_geometric_sizes():
        batches.draw_batch(batch_size)
        yield (w := w - batches.compute_gradient(w) / compute_batch_smoothness(batch_size))


def iterate_quasi_newton(batches, w, batch_sizes, line_search):
    """Apply the BFGS update to a dense matrix, whereas fastsgd uses the two-loop recursion."""
    pairs, previous_size = [], None
    for batch_size in batch_sizes:
        batches.draw_batch(batch_size)
        g = batches.compute_gradient(w)
        H = np.eye(len(w)) * (
            pairs[-1][0] @ pairs[-1][1] / (pairs[-1][1] ** 2).sum() if pairs else batches.compute_objective(w) / (g @ g)
        )
        for s, y in pairs[-10:]:
            V = np.eye(len(w)) - np.outer(y, s) / (s @ y)
            H = V.T @ H @ V + np.outer(s, s) / (s @ y)
        step_size = line_search(w, -H @ g, (previous_size or batch_size) / batch_size)
        s, previous_size = -step_size * H @ g, batch_size
        if s @ (y := batches.compute_gradient(w + s) - g) > -0.01 * step_size * g @ s:
            pairs.append((s, y))
        yield (w := w + s)


def iterate_hybrid_lbfgs(batches, w):
    return iterate_quasi_newton(
        batches,
        w,
        generate_geometric_sizes(),
        lambda w, search_direction, step_size: batches.backtrack(w, search_direction, step_size, 1e-4, 0.5),
    )


def iterate_big_batch(batches, w):
    batch_size = 32
    while True:
        batch_size = batches.grow_batch(w, batch_size)
        yield (w := w - batches.compute_gradient(w) / compute_batch_smoothness(batch_size))


def iterate_big_batch_armijo(batches, w):
    batch_size, step_size = 32, None
    while True:
        previous_size, batch_size = batch_size, batches.grow_batch(w, batch_size)
        g = batches.compute_gradient(w)
        step_size = batches.backtrack(
            w,
            -g,
            batches.compute_objective(w) / (g @ g)
            if step_size is None
            else step_size * (2 if batch_size > previous_size or batch_size == ROW_COUNT else 1),
            0.1,
            0.5,
        )
        yield (w := w - step_size * g)


def iterate_big_batch_bb(batches, w):
    batch_size, step_size = 32, None
    while True:
        batch_size = batches.grow_batch(w, batch_size)
        g = batches.compute_gradient(w)
        step_size = batches.backtrack(w, -g, step_size or batches.compute_objective(w) / (g @ g), 0.1, 0.5)
        s = -step_size * g
        noise_fraction = batches.compute_variance(w) / (batch_size * g @ g) * (batch_size < ROW_COUNT)
        proposal = (1 - noise_fraction) * (s @ s) / (s @ (batches.compute_gradient(w + s) - g))
        step_size += batch_size / ROW_COUNT * (proposal - step_size)
        yield (w := w + s)


def iterate_sls(batches, w):
    step_size = None
    while True:
        batches.draw_batch(100)
        g = batches.compute_gradient(w)
        step_size = batches.backtrack(
            w,
            -g,
            batches.compute_objective(w) / (g @ g) if step_size is None else step_size * 2 ** (100 / ROW_COUNT),
            0.1,
            0.9,
        )
        yield (w := w - step_size * g)


def iterate_sps(batches, w):
    step_size = 1
    while True:
        batches.draw_batch(100)
        g = batches.compute_gradient(w)
        step_size = min(step_size * 2 ** (100 / ROW_COUNT), batches.compute_objective(w) / (0.5 * g @ g))
        yield (w := w - step_size * g)


def iterate_accelerated(batches, w):
    v, r, rho, previous_total = w, 0, 2 * compute_batch_smoothness(100) / L, np.inf
    while True:
        total = 0
        for _ in range(4):
            r = (1 / rho + np.sqrt(1 / rho**2 + 4 * r**2)) / 2
            z = w + (v - w) / (rho * r)
            batches.draw_batch(100)
            w = z - batches.compute_gradient(z) / (rho * L)
            v = v - r * batches.compute_gradient(z) / (rho * L)
            total = total + batches.compute_objective(z)
            yield w
        if total > previous_total:
            v, r, rho = w, 0, 2 * rho
        previous_total = total


def iterate_subsampled_newton(batches, w):
    step_size = 1
    while True:
        batches.draw_batch(100)
        rows = batches.problem.design_matrix
        second_derivatives = batches.problem.compute_row_terms(rows @ w[:, None])[2][:, 0]
        H = rows.T * second_derivatives @ rows / 100 + np.diag(PROBLEM.penalty_strengths + 1e-3)
        search_direction = -np.linalg.solve(H, batches.compute_gradient(w))
        step_size = batches.backtrack(w, search_direction, min(1, step_size * 1.5 ** (100 / ROW_COUNT)), 0.1, 0.9)
        yield (w := w + step_size * search_direction)


def iterate_gd(batches, w):
    batches.draw_batch(ROW_COUNT)
    while True:
        yield (w := w - batches.compute_gradient(w) / L)


def iterate_lbfgs(batches, w):
    """Many step sizes satisfy the Wolfe conditions, so check those of fastsgd and then use them."""
    actual_states = iter(record_states(PROBLEM, "lbfgs", 8))

    def check_wolfe_conditions(w, search_direction, _):
        step_size = next(actual_states).step_size
        assert batches.backtrack(w, search_direction, step_size, 1e-4, 0.5) == step_size
        assert (
            abs(batches.compute_gradient(w + step_size * search_direction) @ search_direction)
            <= -0.9 * batches.compute_gradient(w) @ search_direction
        )
        return step_size

    return iterate_quasi_newton(batches, w, itertools.repeat(ROW_COUNT), check_wolfe_conditions)


# Each reference's step count and absolute tolerance. fastsgd estimates L to 1%, and solves the Newton system to 1e-6.
UPDATES = {
    **dict.fromkeys([iterate_growing, iterate_big_batch, iterate_accelerated, iterate_gd], (STEP_COUNT, 3e-3)),
    **dict.fromkeys([iterate_coin, iterate_hybrid_lbfgs, iterate_sls, iterate_sps], (STEP_COUNT, 1e-9)),
    **dict.fromkeys(
        [iterate_sgd, iterate_pegasos, iterate_big_batch_armijo, iterate_big_batch_bb, iterate_lbfgs], (8, 1e-9)
    ),
    iterate_subsampled_newton: (STEP_COUNT, 1e-5),
}


def get_solver_name(update):
    return update.__name__.removeprefix("iterate_")


@pytest.mark.parametrize("update", UPDATES, ids=get_solver_name)
def test_named_solver_matches_reference_update(update):
    step_count, atol = UPDATES[update]
    expected = list(itertools.islice(update(SequentialBatches(), np.zeros(5)), step_count))
    solver = Solver(get_solver_name(update), sampling=sampling.InOrder())
    assert_allclose(record_iterates(PROBLEM, solver, step_count)[:, :, 0], expected, atol=atol)


@pytest.mark.parametrize("look_ahead", [False, True])
def test_momentum_matches_reference_update(look_ahead):
    batches, w, v, expected = SequentialBatches(), np.zeros(5), 0, []
    for _ in range(STEP_COUNT):
        batches.draw_batch(30)
        v = 0.8 * v - 0.1 * batches.compute_gradient(w + 0.8 * v * look_ahead)
        expected.append(w := w + v)
    rule = (direction.Nesterov if look_ahead else direction.HeavyBall)(momentum=0.8)
    solver = Solver(batch=batch.Fixed(30), sampling=sampling.InOrder(), direction=rule, step=step.Constant(0.1))
    assert_allclose(record_iterates(PROBLEM, solver, STEP_COUNT)[:, :, 0], expected, atol=1e-12)


@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("average", [False, True])
@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
@pytest.mark.parametrize(
    ("loss", "class_count", "has_extras", "rule"),
    [
        ("log_loss", 2, False, step.InverseSqrt(2.0)),
        ("log_loss", 3, False, step.InverseSqrt(0.5)),
        ("hinge", 2, False, step.Inverse(1 / 0.02)),  # the first step zeroes w, as in Pegasos
        ("hinge", 3, True, step.InverseSqrt(0.5)),
        ("poisson", 2, True, step.InverseSqrt(0.02)),
        ("log_loss", 2, True, step.Inverse(20.0)),
    ],
)
def test_epoch_kernel_matches_proximal_sgd(loss, class_count, has_extras, rule, l1_ratio, average, layout):
    problem = make_well_conditioned_problem(
        loss,
        row_count=150,
        column_count=30,
        class_count=class_count,
        density=0.15,
        has_extras=has_extras,
        alpha=0.02,
        l1_ratio=l1_ratio,
    )
    w, all_iterates, strengths = problem.make_zero_point(), [], problem.penalty_strengths[:, None]
    for k in range(1, 451):
        step_size = rule.scale / k ** getattr(rule, "power", 1)
        w = w - step_size * (problem.compute_row_gradients(w)[(k - 1) % 150] + (1 - l1_ratio) * strengths * w)
        all_iterates.append(w := np.sign(w) * np.maximum(abs(w) - step_size * l1_ratio * strengths, 0))
    solver = Solver("sgd", sampling=sampling.InOrder(), step=rule, average=average)
    actual = record_iterates(replace(problem, X=layout(problem.X)), solver, 3)[-1]
    assert_allclose(actual, np.mean(all_iterates, axis=0) if average else w, atol=1e-9)


def test_python_function_is_valid_step_rule():
    def compute_polyak_step(state):
        assert_allclose(np.linalg.norm(state.gradient), state.gradient_norm)
        return state.objective / (0.5 * state.gradient_norm**2)

    problem = replace(PROBLEM, fit_intercept=False)
    built_in = Solver("sps", step=step.Polyak(max_size=np.inf))
    assert_allclose(
        record_iterates(problem, Solver("sps", step=compute_polyak_step), 6),
        record_iterates(problem, built_in, 6),
        atol=1e-10,
    )


def test_diagnose_matches_numpy():
    point = np.full((5, 1), 0.2)
    report = diagnose(**PROBLEM.get_arguments(), at=(point[:-1, 0], 0.2))
    row_gradients = PROBLEM.compute_row_gradients(point)[:, :, 0] + PROBLEM.penalty_strengths * point[:, 0]
    signal, second_moment = (row_gradients.mean(axis=0) ** 2).sum(), (row_gradients**2).sum(axis=1).mean()
    second_derivatives = PROBLEM.compute_row_terms(DESIGN_MATRIX @ point)[2][:, 0]
    hessian = DESIGN_MATRIX.T * second_derivatives @ DESIGN_MATRIX / ROW_COUNT + np.diag(PROBLEM.penalty_strengths)
    gap = PROBLEM.compute_objective(point) - PROBLEM.compute_objective(record_iterates(PROBLEM, "lbfgs", 30)[-1])
    assert_allclose(
        [report.L, report.L_max, report.L_mean], [L, L_MAX, (DESIGN_MATRIX**2).sum(axis=1).mean() / 4 + PROBLEM.alpha]
    )
    assert_allclose([report.mu, report.noise], [np.linalg.eigvalsh(hessian)[0], second_moment - signal])
    assert_allclose([report.rho, report.rho_weak], [second_moment / signal, second_moment / (2 * L * gap)])
    assert not report.interpolates


def test_prodigy_matches_reference_update():
    batches, w, expected = SequentialBatches(), np.zeros(5), []
    distance, numerator, mean, square, total = 1e-6, 0, 0, 0, 0
    for k in range(1, 61):
        batches.draw_batch(20)
        g = distance * batches.compute_gradient(w)
        step_size = distance * (1 - (k - 1) * 20 / ROW_COUNT / 4) * np.sqrt(1 - 0.999**k) / (1 - 0.9**k)
        mean, square = 0.9 * mean + 0.1 * g, 0.999 * square + 0.001 * g**2
        numerator, total = 0.9995 * numerator - step_size * g @ w, 0.9995 * total + step_size * g
        w = w - step_size * mean / (np.sqrt(square) + 1e-8 * distance)
        distance = max(distance, numerator / abs(total).sum())
        expected.append(w)
    solver = Solver(batch=batch.Fixed(20), sampling=sampling.InOrder(), step=step.Prodigy(4))
    assert_allclose(record_iterates(PROBLEM, solver, 60)[..., 0], expected, rtol=1e-7)

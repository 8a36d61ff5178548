"""Packed layouts of X against NumPy on the original matrix."""

import re

import fastsgd
import numpy as np
import pytest
import scipy.sparse as sp
from fastsgd._input.features import read_features
from numpy.testing import assert_allclose

from tests.support.kernels import assert_matches_numpy, build_core_model, make_random_point
from tests.support.optimality import compute_gap_ratio
from tests.support.problems import draw_targets
from tests.support.reference import Problem, get_point, to_dense


def make_mixed_matrix(rng, row_count, numeric_count):
    """Return numeric columns and three one-hot blocks with rare levels. A few rows have no level or an extra entry."""
    levels = [np.eye(count)[rng.zipf(1.3, row_count) % count] for count in (3, 20, 70)]
    X = np.column_stack([rng.normal(size=(row_count, numeric_count)), *levels])
    X[rng.integers(row_count, size=40), numeric_count + 3 : numeric_count + 23] = 0
    X[rng.integers(row_count, size=30), rng.integers(numeric_count, X.shape[1], size=30)] = rng.choice([1, 2.5, -1], 30)
    return X


def make_pixel_matrix(rng, row_count=4200, column_count=500):
    """Return multiples of 1 / 255 in columns of varying density, with a few entries that cannot be quantized."""
    X = rng.integers(0, 256, (row_count, column_count))
    X *= rng.random(X.shape) < np.linspace(0.001, 1, column_count) ** 0.5
    X = X / 255
    X[rng.integers(row_count, size=9), rng.integers(column_count, size=9)] = 3 * [0.123456, -1, 7]
    return X


def reverse_column_indices(X):
    X = sp.csr_array(X[:, ::-1])
    return sp.csr_array((X.data, X.shape[1] - 1 - X.indices, X.indptr), X.shape)


MIXED_MATRICES = {
    "one-hot only": lambda rng: make_mixed_matrix(rng, 6001, 0),
    "three numeric": lambda rng: make_mixed_matrix(rng, 6001, 3),
    "eight numeric": lambda rng: make_mixed_matrix(rng, 6001, 8),
    "eleven numeric, column-major": lambda rng: np.asfortranarray(make_mixed_matrix(rng, 6001, 11)),
    "permuted columns": lambda rng: rng.permutation(make_mixed_matrix(rng, 6001, 11), axis=1),
    "scaled columns": lambda rng: make_mixed_matrix(rng, 6001, 3) * rng.lognormal(size=96),
    "float32": lambda rng: make_mixed_matrix(rng, 6001, 3).astype(np.float32),
    "csr": lambda rng: sp.csr_array(make_mixed_matrix(rng, 6001, 2)),
}
QUANTIZED_MATRICES = {
    "pixels": make_pixel_matrix,
    "column-major": lambda rng: np.asfortranarray(make_pixel_matrix(rng)),
    "scaled integers": lambda rng: (
        (rng.integers(0, 3, (4200, 501)) - rng.integers(3, size=501)) * rng.lognormal(size=501)
    ),
    "float32 counts": lambda rng: rng.poisson(3, (8400, 501)).astype(np.float32),
}


def get_layout(X, is_centered):
    return read_features(X).create_data(is_centered, 2).layout


def make_problem_for(X, loss="log_loss", class_count=2, **options):
    rng = np.random.default_rng(0)
    Z = to_dense(X) - to_dense(X).mean(axis=0)
    linear_predictors = Z @ rng.normal(size=(X.shape[1], class_count if class_count > 2 else 1))
    return Problem(
        X, draw_targets(rng, loss, linear_predictors / linear_predictors.std()), loss, **{"alpha": 1e-3, **options}
    )


@pytest.mark.parametrize("class_count", [2, 3])
@pytest.mark.parametrize("kind", [*MIXED_MATRICES, *QUANTIZED_MATRICES])
def test_packed_evaluation_matches_numpy(kind, class_count):
    X = (MIXED_MATRICES | QUANTIZED_MATRICES)[kind](np.random.default_rng(0))
    assert ("PackedMixedMatrix" if kind in MIXED_MATRICES else "QuantizedMatrix") in get_layout(X, is_centered=False)
    problem = make_problem_for(X, class_count=class_count)
    assert_matches_numpy(problem, make_random_point(problem, 0.05))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"class_count": 3},
        {"loss": "poisson", "fit_intercept": False},
        {"l1_ratio": 1.0},
        {"loss": "squared_error", "sample_weight": np.arange(6001) % 3.0},
    ],
    ids=str,
)
@pytest.mark.parametrize("kind", ["one-hot only", "eleven numeric, column-major", "scaled columns", "csr"])
def test_fit_mixed_matrix_reaches_optimum(kind, options):
    problem = make_problem_for(MIXED_MATRICES[kind](np.random.default_rng(1)), **options)
    result = fastsgd.fit(**problem.get_arguments(), tol=1e-9)
    assert result.converged
    assert compute_gap_ratio(problem, result, 1e-9) <= 1


@pytest.mark.parametrize("kind", MIXED_MATRICES)
def test_mixed_matrix_hessian_matches_numpy(kind):
    """`diagnose` computes the smallest eigenvalue `mu` from the factorized Hessian."""
    X = MIXED_MATRICES[kind](np.random.default_rng(2))
    problem = make_problem_for(X, "squared_error")
    hessian = problem.design_matrix.T @ problem.design_matrix / len(problem.y) + np.diag(problem.penalty_strengths)
    assert_allclose(
        fastsgd.diagnose(X, problem.y, loss=problem.loss, alpha=problem.alpha).mu,
        np.linalg.eigvalsh(hessian)[0],
        rtol=1e-4,
    )


@pytest.mark.parametrize(
    "options", [{"loss": "hinge", "alpha": 1.0}, {"loss": "squared_hinge", "l1_ratio": 0.5, "alpha": 0.01}], ids=str
)
def test_fit_quantized_matrix_matches_csr(options):
    problem = make_problem_for(make_pixel_matrix(np.random.default_rng(4)), **options)
    packed = fastsgd.fit(**problem.get_arguments())
    assert packed.objective == pytest.approx(problem.compute_objective(get_point(packed)), rel=1e-12)
    problem.X = sp.csr_array(problem.X)
    assert packed.objective == pytest.approx(fastsgd.fit(**problem.get_arguments()).objective, rel=2e-6)


def test_standardized_categories_are_packed_after_centering():
    X = make_mixed_matrix(np.random.default_rng(3), 100_000, 3)
    problem = make_problem_for((X - X.mean(axis=0)) / X.std(axis=0))
    assert "PackedMixedMatrix" in get_layout(problem.X, is_centered=True)
    optimum = get_point(fastsgd.fit(**problem.get_arguments(), tol=1e-13))
    first_derivatives = problem.compute_row_terms(problem.design_matrix @ optimum)[1]
    gradient = problem.design_matrix.T @ first_derivatives / len(X) + problem.penalty_strengths[:, None] * optimum
    assert abs(gradient).max() < 1e-6


@pytest.mark.parametrize("standardize", [False, True])
def test_fit_quantized_matrix_reaches_optimum(standardize):
    X = make_pixel_matrix(np.random.default_rng(4))
    problem = make_problem_for((X - X.mean(axis=0)) / X.std(axis=0) if standardize else X, "squared_error")
    assert "QuantizedMatrix" in get_layout(problem.X, is_centered=True)
    assert compute_gap_ratio(problem, fastsgd.fit(**problem.get_arguments(), tol=1e-10), 1e-10) <= 1


@pytest.mark.parametrize("first_row", [100, 150, 200, 250, 300])
@pytest.mark.parametrize("make_matrix", [MIXED_MATRICES["three numeric"], make_pixel_matrix])
def test_packing_falls_back_for_irregular_rows_at_any_index(make_matrix, first_row):
    rng = np.random.default_rng(5)
    X = make_matrix(rng)
    X[first_row : first_row + 6] = rng.normal(size=(6, X.shape[1]))
    assert not re.search("PackedMixedMatrix|QuantizedMatrix", get_layout(X, is_centered=False))
    problem = make_problem_for(X)
    assert_matches_numpy(problem, make_random_point(problem, 0.05))


def test_quantization_preserves_differences_above_rounding_error():
    X = make_pixel_matrix(np.random.default_rng(6))
    X[::40, 499] += 1e-13
    problem = make_problem_for(X, "squared_error", alpha=0.0)
    problem.y, point = X[:, 499].copy(), np.eye(501)[:, [499]]
    assert "QuantizedMatrix" in get_layout(X, is_centered=False)
    assert build_core_model(problem).evaluate(point, None)[0] < 1e-31


def test_fit_csr_with_unsorted_indices_reaches_optimum():
    problem = make_problem_for(reverse_column_indices(make_mixed_matrix(np.random.default_rng(7), 6001, 2)))
    assert compute_gap_ratio(problem, fastsgd.fit(**problem.get_arguments()), 1e-6) <= 1


@pytest.mark.parametrize(("value", "cause"), [(np.nan, "NaN"), (-np.inf, "infinity"), (1e200, "beyond 1e140")])
@pytest.mark.parametrize("column", [1, 50])
@pytest.mark.parametrize(
    "make_matrix", [MIXED_MATRICES["three numeric"], MIXED_MATRICES["eight numeric"], make_pixel_matrix]
)
def test_packing_invalid_value_raises_with_indices(make_matrix, column, value, cause):
    X = make_matrix(np.random.default_rng(8))
    X[3333, column] = value
    with pytest.raises(ValueError, match=f"{cause} at row 3333, column {column}"):
        fastsgd.fit(X, np.arange(len(X)) % 2)


@pytest.mark.parametrize("fill_value", [1e20, -1e20, 9.97e36])
def test_large_fill_value_disables_quantization(fill_value):
    rng = np.random.default_rng(9)
    X = rng.normal(size=(60_000, 40))
    y, has_weight = X @ rng.normal(size=40) + rng.normal(size=60_000), rng.random(60_000) > 0.4
    expected = fastsgd.fit(X[has_weight], y[has_weight])
    X[~has_weight] = fill_value
    assert "QuantizedMatrix" not in get_layout(X, is_centered=True)
    assert fastsgd.fit(X, y, sample_weight=1.0 * has_weight).objective == pytest.approx(expected.objective, rel=2e-6)


def test_mixed_matrix_evaluation_is_correct_after_overflow():
    problem = make_problem_for(MIXED_MATRICES["three numeric"](np.random.default_rng(10)), "poisson")
    model, point = build_core_model(problem), make_random_point(problem, 0.05)
    assert not np.isfinite(model.evaluate(1e5 * point, None)[0])
    assert_allclose(model.evaluate(point, None)[0], problem.compute_objective(point), rtol=1e-12)

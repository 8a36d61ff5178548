"""The fused pass against NumPy, for every loss and layout."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

from tests.support.containers import make_int64_csr
from tests.support.kernels import assert_matches_numpy, build_core_model, make_random_point
from tests.support.problems import make_well_conditioned_problem
from tests.support.reference import CLASSIFICATION_LOSSES, NONSMOOTH_LOSSES, SMOOTH_LOSSES

CASES = (
    [(loss, 2, "auto") for loss in SMOOTH_LOSSES + NONSMOOTH_LOSSES]
    + [(loss, 5, "ovr") for loss in CLASSIFICATION_LOSSES]
    + [("log_loss", 11, "auto")]
)


LAYOUTS = {
    "rows": np.ascontiguousarray,
    "columns": np.asfortranarray,
    "strided": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "reversed": lambda X: X[::-1, ::-1].copy()[::-1, ::-1],
    "float32": lambda X: X.astype(np.float32),
    "int8": lambda X: X.astype(np.int8),
    "int64 columns": lambda X: np.asfortranarray(X, np.int64),
    "csr": sp.csr_array,
    "csr float32": lambda X: sp.csr_array(X, dtype=np.float32),
    "csr int64": make_int64_csr,
}


@pytest.mark.parametrize("has_extras", [False, True])
@pytest.mark.parametrize(("loss", "class_count", "multiclass"), CASES)
def test_value_gradient_and_variance(loss, class_count, multiclass, has_extras):
    problem = make_well_conditioned_problem(
        loss, row_count=523, column_count=13, class_count=class_count, multiclass=multiclass, has_extras=has_extras
    )
    assert_matches_numpy(problem, make_random_point(problem))


@pytest.mark.parametrize(("loss", "class_count", "multiclass"), CASES)
def test_gradient_matches_finite_difference(loss, class_count, multiclass):
    problem = make_well_conditioned_problem(loss, class_count=class_count, multiclass=multiclass, has_extras=True)
    model, point = build_core_model(problem), make_random_point(problem)
    step = 1e-6 * np.random.default_rng(2).normal(size=point.shape)
    difference = (model.evaluate(point + step, None)[0] - model.evaluate(point - step, None)[0]) / 2
    assert_allclose(model.evaluate(point, None)[1] @ step.ravel(), difference, rtol=1e-5)


@pytest.mark.parametrize("class_count", [2, 7])
@pytest.mark.parametrize(
    ("row_count", "column_count", "density"), [(9, 1, 1), (61, 8, 1), (1003, 67, 0.5), (5001, 41, 0.05)]
)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_evaluation_matches_numpy_in_each_layout(layout, row_count, column_count, density, class_count):
    problem = make_well_conditioned_problem(
        row_count=row_count, column_count=column_count, class_count=class_count, density=density
    )
    problem.X = LAYOUTS[layout](np.rint(3 * problem.X))
    assert_matches_numpy(problem, make_random_point(problem, 0.05))


@pytest.mark.parametrize("layout", ["rows", "columns", "csr"])
def test_batch_evaluation_uses_only_batch_rows(layout):
    problem = make_well_conditioned_problem(row_count=2000, column_count=19)
    row_indices, point = np.random.default_rng(0).integers(2000, size=777), make_random_point(problem)
    problem.X = LAYOUTS[layout](problem.X)
    value, gradient, _ = build_core_model(problem).evaluate(point, row_indices)
    problem.X, problem.y = problem.X[row_indices], problem.y[row_indices]
    assert_allclose(value, problem.compute_objective(point), rtol=1e-12)
    assert_allclose(gradient, problem.compute_gradient(point).ravel(), rtol=1e-10)


@pytest.mark.parametrize("class_count", [2, 4])
def test_log_loss_is_accurate_at_large_linear_predictors(class_count):
    problem = make_well_conditioned_problem(class_count=class_count)
    assert_matches_numpy(problem, make_random_point(problem, 500))

"""The C++ column statistics against NumPy, in each layout of X."""

import numpy as np
import pytest
import scipy.sparse as sp
from fastsgd._input.features import read_features
from numpy.testing import assert_allclose


def make_matrix(kind, rng):
    if kind == "quantized":
        return rng.integers(0, 9, (4200, 500)) * (rng.random((4200, 500)) < np.linspace(0, 1, 500)) / 7
    numbers = rng.normal(size=(5000, 3)) + np.array([0, 5, 1.7e9])
    levels = np.eye(40)[rng.zipf(1.3, 5000) % 40]
    if kind == "mixed":
        return np.column_stack([numbers, levels, 1 - levels[:, 1]])
    if kind == "sparse rows":
        return np.column_stack([numbers, rng.normal(size=(5000, 60)) * (rng.random((5000, 60)) < 0.05)])
    return np.column_stack([numbers, np.full(5000, 0.1), np.zeros(5000), rng.integers(0, 3, 5000)])


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("is_centered", [False, True])
@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("kind", ["dense", "mixed", "sparse rows", "quantized"])
def test_column_statistics_match_numpy(kind, container, is_centered, is_weighted):
    rng = np.random.default_rng(0)
    X = make_matrix(kind, rng)
    weights = rng.integers(0, 3, len(X)) * rng.random(len(X)) if is_weighted else None
    data = read_features(container(X)).create_data(is_centered, 2, weights)
    nonzero_fraction, mean, variance = data.compute_column_statistics(weights)
    differences = X - X[0]
    assert_allclose(nonzero_fraction, np.average(X != 0, axis=0, weights=weights), atol=1e-12)
    assert_allclose(mean, np.average(X, axis=0, weights=weights), rtol=1e-10, atol=1e-14)
    expected = np.average(
        (differences - np.average(differences, axis=0, weights=weights)) ** 2, axis=0, weights=weights
    )
    assert_allclose(variance, expected, rtol=1e-8)

"""Reads datasets from files, and generates seeded ones."""

from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.datasets import load_svmlight_file
from sklearn.preprocessing import normalize

from bench.support.tasks import CLASSIFICATION_LOSSES


def read_dataset(path: Path) -> tuple[Any, np.ndarray]:
    """Read .npz (X and y, or CSR's data, indices, indptr, shape and y), .csv (the target last), or LIBSVM text."""
    if path.suffix == ".npz":
        with np.load(path) as archive:
            if "X" in archive:
                return archive["X"], archive["y"]
            return sp.csr_matrix(
                (archive["data"].astype(float), archive["indices"], archive["indptr"]), tuple(archive["shape"])
            ), archive["y"]
    if path.suffix == ".csv":
        values = np.loadtxt(path, delimiter=",", skiprows=1)
        return np.ascontiguousarray(values[:, :-1]), values[:, -1]
    X, y = load_svmlight_file(path)
    return sp.csr_matrix((X.data, X.indices, X.indptr), X.shape), y


def make_dense_features(rng: np.random.Generator, row_count: int, column_count: int) -> np.ndarray:
    """Return normal columns that are correlated through three latent factors."""
    X = rng.standard_normal((row_count, column_count))
    X += rng.standard_normal((row_count, 3)) @ rng.standard_normal((3, column_count)) / 2
    return X


def make_sparse_features(
    rng: np.random.Generator, row_count: int, column_count: int, entries_per_row: int
) -> sp.csr_matrix:
    """Return text-like rows of unit length, whose column frequencies follow Zipf's law."""
    column_indices = (
        np.exp(rng.uniform(np.log(10), np.log(column_count + 10), row_count * entries_per_row)) - 10
    ).astype(np.int32)
    X = sp.csr_matrix(
        (np.log(column_indices + 3.0), column_indices, np.arange(row_count + 1) * entries_per_row),
        (row_count, column_count),
    )
    X.sum_duplicates()
    return normalize(X, copy=False)


def make_targets(rng: np.random.Generator, X: Any, loss: str, class_count: int = 2, bias: float = 0.0) -> np.ndarray:
    """Return noisy targets from a model in which a fifth of the coefficients are non-zero."""
    shape = (X.shape[1], class_count if class_count > 2 else 1)
    z = X @ (rng.standard_normal(shape) * ((rng.random(shape) < 0.2) | (np.arange(shape[0]) < 2)[:, None]))
    z = 2 * (z - z.mean(axis=0)) / z.std(axis=0)
    if class_count > 2:
        return (z + rng.gumbel(size=z.shape)).argmax(axis=1)
    if loss in CLASSIFICATION_LOSSES:
        return np.append([0, 1], (z[:, 0] + rng.logistic(size=len(z)) > bias)[2:])
    return (
        rng.poisson(np.exp(z[:, 0].clip(-8, 8) / 3)) * 1.0 if loss == "poisson" else z[:, 0] + rng.standard_t(5, len(z))
    )

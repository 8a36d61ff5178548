"""Converters from a float64 matrix of small integers to each supported container, dtype and layout."""

import warnings
from functools import partial

import numpy as np
import pandas as pd
import scipy.sparse as sp


def make_read_only(X):
    X = X.copy()
    X.flags.writeable = False
    return X


def make_unaligned(X):
    unaligned = np.zeros(X.nbytes + 1, np.uint8)[1:].view(X.dtype).reshape(X.shape)
    unaligned[...] = X
    return unaligned


def make_numpy_matrix(X):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return np.matrix(X)


def convert_sparse(sparse_type, X):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", sp.SparseEfficiencyWarning)
        return sparse_type(X)


def make_int64_csr(X):
    X = sp.csr_array(X)
    X.indices, X.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    return X


def make_unsorted_csr(X):
    flipped = sp.csr_array(X[:, ::-1])
    return sp.csr_array((flipped.data, X.shape[1] - 1 - flipped.indices, flipped.indptr), X.shape)


def make_duplicated_csr(X):
    """Return a CSR array that stores each entry, zeros included, as two duplicates."""
    row_count, column_count = X.shape
    indices = np.tile(np.arange(column_count), 2 * row_count)
    return sp.csr_array((np.hstack([X, X]).ravel() / 2, indices, np.arange(row_count + 1) * 2 * column_count), X.shape)


DTYPES = [
    "f2",
    "f4",
    "longdouble",
    "i1",
    "u1",
    "i2",
    "u2",
    "i4",
    "u4",
    "i8",
    "u8",
    ">f2",
    ">f4",
    ">f8",
    ">i2",
    ">u4",
    ">i8",
]
DENSE_CONTAINERS = {
    "list": np.ndarray.tolist,
    "objects": lambda X: X.astype(object),
    "column-major": np.asfortranarray,
    "column-major, swapped": lambda X: np.asfortranarray(X, ">f4"),
    "strided": lambda X: np.repeat(np.repeat(X, 2, 0), 3, 1)[::2, ::3],
    "reversed": lambda X: X[::-1, ::-1].copy()[::-1, ::-1],
    "read-only": make_read_only,
    "unaligned": make_unaligned,
    "matrix": make_numpy_matrix,
    "unmasked": np.ma.masked_invalid,
    "frame": pd.DataFrame,
    **{name: partial(np.asarray, dtype=name) for name in DTYPES},
}
SPARSE_FORMATS = [
    f"{form}_{kind}" for form in ("csr", "csc", "coo", "bsr", "dia", "dok", "lil") for kind in ("array", "matrix")
]
SPARSE_CONTAINERS = {
    **{name: partial(convert_sparse, getattr(sp, name)) for name in SPARSE_FORMATS},
    "64-bit indices": make_int64_csr,
    "unsorted": make_unsorted_csr,
    "duplicated": make_duplicated_csr,
    "duplicated coo": lambda X: make_duplicated_csr(X).tocoo(),
    "sparse integers": partial(sp.csr_array, dtype=np.uint8),
    "sparse float32": partial(sp.csc_array, dtype=np.float32),
}

"""Each error names the argument and the cause, and the caller's arrays are not modified."""

import fastsgd
import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

from tests.support.problems import make_well_conditioned_problem

PROBLEM = make_well_conditioned_problem(row_count=50, column_count=4)


def replace_entry(values, index, value):
    values = np.array(values, float)
    values[index] = value
    return values


def make_corrupt_csr(attribute, index, value):
    X = sp.csr_array(PROBLEM.X)
    getattr(X, attribute)[index] = value
    return X


INVALID_ARGUMENTS = [
    ({"X": replace_entry(PROBLEM.X, (31, 2), np.nan)}, "X contains NaN at row 31, column 2"),
    ({"X": np.asfortranarray(replace_entry(PROBLEM.X, (0, 3), -np.inf))}, "X contains infinity at row 0, column 3"),
    ({"X": replace_entry(PROBLEM.X, (4, 1), 1e200)}, "X contains a value beyond"),
    ({"X": sp.csr_array(replace_entry(PROBLEM.X, (49, 0), np.nan))}, "X contains NaN at row 49, column 0"),
    ({"X": PROBLEM.X[:, 0]}, "X must have two dimensions"),
    ({"X": PROBLEM.X[:, :0]}, "X has no columns"),
    ({"X": PROBLEM.X[:0], "y": []}, "X has no rows"),
    ({"X": PROBLEM.X + 1j}, "X has complex values"),
    ({"X": PROBLEM.X.astype(str)}, "X must hold numbers"),
    ({"X": [[1, 2], [3]]}, "X is not a rectangular array"),
    ({"X": np.ma.masked_greater(PROBLEM.X, 1)}, "X has a masked value"),
    ({"X": make_corrupt_csr("indices", 7, 4)}, "X is a corrupt sparse matrix: row 1 has the column index 4"),
    ({"X": make_corrupt_csr("indices", 7, -1)}, "X is a corrupt sparse matrix"),
    ({"X": make_corrupt_csr("indptr", 3, 10**6)}, "X is a corrupt sparse matrix: indptr"),
    ({"X": make_corrupt_csr("indptr", -1, 10**6)}, "X is a corrupt sparse matrix: indptr"),
    ({"y": None}, "y is None"),
    ({"y": PROBLEM.y[1:]}, "y has the shape .* but X has 50 rows"),
    ({"y": np.column_stack([PROBLEM.y, PROBLEM.y])}, "MultiOutputClassifier"),
    ({"y": replace_entry(PROBLEM.y, 5, np.nan)}, "y contains NaN at row 5"),
    ({"y": np.ones(50)}, "y has only one class"),
    ({"y": PROBLEM.X[:, 0]}, "y has continuous values"),
    ({"y": np.arange(50) % 5, "loss": "auto"}, "classes, counts or continuous"),
    ({"y": replace_entry(PROBLEM.y, 8, -1), "loss": "poisson"}, "y must be zero or positive .* row 8"),
    ({"loss": "gamma"}, "y must be positive"),
    ({"loss": "logistic"}, "loss must be one of"),
    ({"solver": "adam"}, "solver must be"),
    ({"alpha": -1}, "alpha must lie in"),
    ({"alpha": "big"}, "alpha must be a number"),
    ({"tol": np.nan}, "tol must lie in"),
    ({"power": 3}, "power must lie in"),
    ({"n_jobs": 0}, "n_jobs must not be 0"),
    ({"fit_intercept": "no"}, "fit_intercept must be True or False"),
    ({"sample_weight": replace_entry(PROBLEM.y, 3, -1)}, "sample_weight must not be negative, but is -1 at row 3"),
    ({"sample_weight": np.zeros(50)}, "sample_weight is zero"),
    ({"offset": np.ones(49)}, "offset has the shape"),
    ({"penalty_factor": [1, 1, np.inf, 1]}, "penalty_factor contains infinity at column 2"),
    ({"init": (np.zeros(3), 0)}, "init has shapes"),
    ({"callback": 3}, "callback must be a function"),
    ({"eta0": 0.1}, "eta0"),
]


@pytest.mark.parametrize(("overrides", "message"), INVALID_ARGUMENTS, ids=[message for _, message in INVALID_ARGUMENTS])
def test_fit_invalid_argument_raises(overrides, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fastsgd.fit(**{**PROBLEM.get_arguments(), **overrides})


def test_fit_noncanonical_csr_matches_dense_without_mutation():
    halves = np.hstack([PROBLEM.X[:, ::-1], PROBLEM.X]) / 2
    X = sp.csr_array((halves.ravel(), np.tile([3, 2, 1, 0, 0, 1, 2, 3], 50), np.arange(51) * 8))
    before = X.data.copy(), X.indices.copy()
    assert_allclose(fastsgd.fit(X, PROBLEM.y).coef, fastsgd.fit(PROBLEM.X, PROBLEM.y).coef, rtol=1e-8)
    assert_array_equal(X.data, before[0])
    assert_array_equal(X.indices, before[1])


def test_fit_does_not_modify_arguments():
    arguments = make_well_conditioned_problem("poisson", has_extras=True).get_arguments()
    arrays = {name: value.copy() for name, value in arguments.items() if isinstance(value, np.ndarray)}
    initial_coef = np.zeros(7)
    fastsgd.fit(**arguments, init=(initial_coef, 0.0))
    assert not initial_coef.any()
    for name, value in arrays.items():
        assert_array_equal(arguments[name], value)


@pytest.mark.parametrize("name", ["fit", "path", "diagnose"])
@pytest.mark.parametrize(("keyword", "hint"), [("penalty", ": use l1_ratio=1"), ("labels", "")])
def test_unknown_keyword_raises_with_replacement(name, keyword, hint):
    with pytest.raises(TypeError, match=rf"{name}\(\) got an unexpected keyword argument '{keyword}'{hint}"):
        getattr(fastsgd, name)(np.eye(4), [0, 1, 0, 1], **{keyword: "l1"})


def test_invalid_target_error_has_original_row_index_with_zero_weights():
    with pytest.raises(ValueError, match="row 3"):
        fastsgd.fit(np.eye(5), [0.5, 1.5, 2.5, np.nan, 4.5], sample_weight=[0, 0, 1, 1, 1])

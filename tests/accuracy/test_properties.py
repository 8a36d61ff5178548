"""Property-based searches for a crash, a hang or a false `converged`. FASTSGD_EXAMPLES sets the example count."""

import inspect
import os
import sys
import warnings
from dataclasses import replace

import fastsgd
import numpy as np
import pytest
from fastsgd._solvers.composition import NAMED_SOLVERS
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose

from tests.support.assertions import assert_results_equal
from tests.support.containers import DENSE_CONTAINERS, SPARSE_CONTAINERS
from tests.support.optimality import compute_allowed_gap, has_minimum
from tests.support.paths import MODEL_DIRECTORY
from tests.support.problems import draw_targets
from tests.support.reference import CLASSIFICATION_LOSSES, NONSMOOTH_LOSSES, SMOOTH_LOSSES, Problem, get_point
from tests.support.reference_solvers import find_minimizers

search_settings = settings(
    max_examples=int(os.environ.get("FASTSGD_EXAMPLES", "60")),
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)


@st.composite
def draw_problem(draw):
    """X has small integers, so that ties, empty columns and perfect fits are common."""
    loss = draw(st.sampled_from(SMOOTH_LOSSES + NONSMOOTH_LOSSES))
    row_count = draw(st.integers(3, 30))
    column_count = draw(st.integers(1, 10))
    X = draw(arrays(np.int8, (row_count, column_count), elements=st.integers(0, 4))).astype(float)
    rng = np.random.default_rng(draw(st.integers(0, 99)))
    output_count = draw(st.sampled_from([1, 3])) if loss in CLASSIFICATION_LOSSES else 1
    y = draw_targets(rng, loss, X @ rng.normal(size=(column_count, output_count)) / 3, draw(st.sampled_from([0, 1])))
    weights = np.append([1, 1, 1], rng.integers(0, 3, row_count - 3))
    return Problem(
        X,
        y,
        loss,
        alpha=draw(st.sampled_from([1e-2, 0, 1e-6, 100])),
        l1_ratio=draw(st.sampled_from([0, 0.5, 1])),
        fit_intercept=draw(st.booleans()),
        sample_weight=draw(st.sampled_from([None, weights])),
        offset=draw(
            st.sampled_from([None, rng.normal(size=(row_count, output_count) if output_count > 1 else row_count)])
        ),
        penalty_factor=draw(st.sampled_from([None, rng.integers(0, 3, column_count)])),
        multiclass=draw(st.sampled_from(["auto", "ovr"])),
    )


def fit_and_catch_warnings(arguments):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        result = fastsgd.fit(**arguments)
    assert all(warning.category is fastsgd.ConvergenceWarning for warning in caught)
    assert np.isfinite(get_point(result)).all()
    return result, bool(caught)


@search_settings
@given(draw_problem(), st.sampled_from([*DENSE_CONTAINERS, *SPARSE_CONTAINERS]), st.sampled_from([1e-2, 1e-6]))
def test_converged_implies_optimal_in_any_container(problem, container, tol):
    result, warned = fit_and_catch_warnings(
        replace(problem, X=(DENSE_CONTAINERS | SPARSE_CONTAINERS)[container](problem.X)).get_arguments() | {"tol": tol}
    )
    assert warned != result.converged
    assert_allclose(result.objective, problem.compute_objective(get_point(result)), rtol=1e-7, atol=1e-12)
    subproblems = problem.split_one_vs_rest()
    for subproblem, point in (
        zip(subproblems, np.hsplit(get_point(result), len(subproblems)), strict=True) if result.converged else ()
    ):
        assert has_minimum(subproblem)
        min_objective = min(subproblem.compute_objective(candidate) for candidate in find_minimizers(subproblem, point))
        allowed_gap = compute_allowed_gap(subproblem, min_objective, tol)
        assert subproblem.compute_objective(point) - min_objective <= allowed_gap + 1e-15


ARBITRARY_VALUES = st.one_of(
    st.none(),
    st.booleans(),
    st.floats(),
    st.integers(),
    st.sampled_from(
        [
            0,
            1,
            0.5,
            1e-300,
            1e300,
            "auto",
            "ovr",
            "l1",
            "optimal",
            "pa1",
            "huber",
            "perceptron",
            "gamma",
            *NAMED_SOLVERS,
        ]
    ),
    st.lists(st.floats(), max_size=3),
    st.tuples(st.floats(), st.text(max_size=2)),
    st.dictionaries(st.integers(0, 2), st.floats(), max_size=2),
)
EXCLUDED_OPTIONS = {"max_epochs", "max_time", "max_iter", "progress", "verbose"}


@search_settings
@given(
    draw_problem(),
    st.dictionaries(
        st.sampled_from(sorted(inspect.unwrap(fastsgd.fit).__kwdefaults__.keys() - EXCLUDED_OPTIONS)),
        ARBITRARY_VALUES,
        max_size=2,
    ),
)
def test_arbitrary_options_give_finite_model_or_error_with_argument_name(problem, options):
    try:
        fit_and_catch_warnings(problem.get_arguments() | {"max_epochs": 30} | options)
    except (ValueError, TypeError) as error:
        assert any(name in str(error) for name in [*options, "y ", "offset", "solver"])


@search_settings
@given(draw_problem(), st.data())
def test_arbitrary_parameters_give_finite_estimator_or_error(problem, data):
    classifier_types = [fastsgd.SGDClassifier, fastsgd.LogisticRegression, fastsgd.SGDClassifierCV]
    regressor_types = [fastsgd.SGDRegressor, fastsgd.SGDRegressorCV]
    model = data.draw(st.sampled_from(classifier_types if problem.loss in CLASSIFICATION_LOSSES else regressor_types))()
    names = st.sampled_from(sorted(model.get_params().keys() - EXCLUDED_OPTIONS - {"alphas"}))
    options = data.draw(st.dictionaries(names, ARBITRARY_VALUES, max_size=2))
    model.set_params(max_iter=20, **options)
    uses_partial_fit = hasattr(model, "partial_fit") and data.draw(st.booleans())
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            if uses_partial_fit:
                model.partial_fit(
                    problem.X,
                    problem.y,
                    *[np.unique(problem.y)] * (problem.loss in CLASSIFICATION_LOSSES),
                    sample_weight=problem.sample_weight,
                )
            else:
                model.fit(problem.X, problem.y, sample_weight=problem.sample_weight)
        except ValueError, TypeError:
            assert options or "split" in str(sys.exc_info()[1])
            assert not hasattr(model, "coef_")
            return
    assert np.isfinite(model.coef_).all()


MODEL_PATH = MODEL_DIRECTORY / "version_1.fastsgd"
BYTE_OFFSETS = st.integers(0, MODEL_PATH.stat().st_size - 1)


@pytest.fixture(scope="module")
def damaged_path(tmp_path_factory):
    return tmp_path_factory.mktemp("damaged") / "model"


@search_settings
@given(
    st.lists(st.tuples(BYTE_OFFSETS, st.integers(0, 3), st.binary(max_size=3)), min_size=1, max_size=3),
    st.none() | BYTE_OFFSETS,
)
def test_load_damaged_file_raises_or_returns_original(damaged_path, edits, length):
    content = bytearray(MODEL_PATH.read_bytes())
    for byte_offset, removed_count, inserted in edits:
        content[byte_offset : byte_offset + removed_count] = inserted
    damaged_path.write_bytes(content[:length])
    try:
        loaded = fastsgd.load(damaged_path)
    except ValueError as error:
        assert "corrupt" in str(error)
    else:
        assert_results_equal(loaded, fastsgd.load(MODEL_PATH))

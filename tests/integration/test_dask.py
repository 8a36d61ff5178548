"""Dask collections on worker processes give the model of the same rows in memory."""

import os
import signal
import warnings
from dataclasses import replace

import dask
import dask.array as da
import dask.dataframe as dd
import fastsgd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

from tests.support.frames import FRAME, Y
from tests.support.optimality import compute_gap_ratio
from tests.support.problems import make_ill_conditioned_problem, make_well_conditioned_problem
from tests.support.reference import SMOOTH_LOSSES, get_point


@pytest.fixture
def synchronous_scheduler():
    """Run in this process, which gives the same results as a cluster and is faster."""
    with dask.config.set(scheduler="synchronous"):
        yield


def partition_problem(problem, is_sparse=False):
    """Return `fit` arguments sorted by target, in uneven partitions that include one of 0 rows and one of 1 row."""
    order, row_count = np.argsort(problem.y, kind="stable"), len(problem.y)
    chunks = (row_count // 7, 0, 1, row_count // 2, row_count - row_count // 7 - row_count // 2 - 1)
    X = problem.X.toarray() if sp.issparse(problem.X) else problem.X
    X = da.from_array(X[order], (chunks, -1))
    row_arguments = {
        name: value[order] for name in ("sample_weight", "offset") if (value := getattr(problem, name)) is not None
    }
    collections = {"X": X.map_blocks(sp.csr_array) if is_sparse else X, "y": da.from_array(problem.y[order], 77)}
    return problem.get_arguments() | row_arguments | collections


def assert_same_minimum(problem, result, tol=1e-6):
    assert result.converged
    assert result.objective == pytest.approx(problem.compute_objective(get_point(result)), rel=1e-8)
    assert result.objective <= fastsgd.fit(**problem.get_arguments(), tol=tol / 100).objective * (1 + tol)


@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
@pytest.mark.parametrize(
    ("loss", "class_count"), [*((loss, 2) for loss in SMOOTH_LOSSES), ("log_loss", 3), ("squared_hinge", 3)]
)
def test_each_smooth_loss_and_penalty_matches_in_memory_fit(synchronous_scheduler, loss, class_count, l1_ratio):
    problem = make_well_conditioned_problem(loss, 1000, class_count=class_count, has_extras=True, l1_ratio=l1_ratio)
    assert_same_minimum(problem, fastsgd.fit(**partition_problem(problem)))


@pytest.mark.parametrize("seed", range(16))
def test_ill_conditioned_problems_do_not_converge_falsely(synchronous_scheduler, seed):
    problem, _ = make_ill_conditioned_problem(seed, 3000, has_l1=seed % 3 == 0)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", fastsgd.ConvergenceWarning)
        result = fastsgd.fit(**partition_problem(problem, is_sparse=sp.issparse(problem.X)))
        expected = fastsgd.fit(**problem.get_arguments(), tol=1e-8)
    assert result.converged == expected.converged
    assert not expected.converged or compute_gap_ratio(problem, result, 1e-6) <= 1


@pytest.mark.parametrize(("l1_ratio", "class_count"), [(0, 2), (1, 2), (0.5, 3)])
def test_wide_sparse_partitions_use_newton_cg(synchronous_scheduler, l1_ratio, class_count):
    problem = make_well_conditioned_problem(
        row_count=3000, column_count=1600, class_count=class_count, density=0.01, alpha=1e-3, l1_ratio=l1_ratio
    )
    result = fastsgd.fit(**partition_problem(problem, is_sparse=True))
    assert result.solver == ("proximal_newton" if l1_ratio else "newton_cg")
    assert_same_minimum(replace(problem, X=sp.csr_array(problem.X)), result)


@pytest.mark.parametrize("solver", ["lbfgs", "hybrid_lbfgs"])
def test_named_solvers_are_within_tolerance(synchronous_scheduler, solver):
    problem = make_well_conditioned_problem(has_extras=True)
    assert_same_minimum(problem, fastsgd.fit(**partition_problem(problem), solver=solver, tol=1e-4), 1e-4)


def test_separable_classes_do_not_converge(synchronous_scheduler):
    problem = make_well_conditioned_problem(alpha=0)
    problem.y = 1 * (problem.X[:, 0] > 0)
    with pytest.warns(fastsgd.ConvergenceWarning, match="no minimum"):
        assert_array_equal(fastsgd.fit(**partition_problem(problem)).predict(problem.X), problem.y)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"loss": "hinge"}, "is nonsmooth"),
        ({"y": np.ones(299)}, "y has the shape"),
        ({"y": np.ones(300)}, "only one class"),
        ({"X": da.full((300, 2), np.nan, chunks=200)}, "in partition [01]: X contains NaN at row 0"),
        ({"solver": "lbfgs", "l1_ratio": 1}, "only 'auto' takes an L1"),
    ],
)
def test_invalid_argument_raises(synchronous_scheduler, overrides, message):
    with pytest.raises(ValueError, match=message):
        fastsgd.fit(**partition_problem(make_well_conditioned_problem()) | overrides)


def test_category_order_is_kept_when_no_partition_has_every_level(synchronous_scheduler):
    pandas_frame = pd.DataFrame(
        {"size": pd.Categorical(np.repeat(["low", "mid", "high"], 200), ["low", "mid", "unused", "high"])}
    )
    assert fastsgd.fit(dd.from_pandas(pandas_frame, 3), Y, alpha=0).feature_names == ("size[mid]", "size[high]")


def test_named_solver_converges_at_zero_residual(synchronous_scheduler):
    X = da.from_array(make_well_conditioned_problem().X, 100)
    assert fastsgd.fit(X, X @ np.arange(7.0), alpha=0, solver="lbfgs").converged


def test_callback_stops_all_one_vs_rest_fits(synchronous_scheduler):
    calls = []
    fastsgd.fit(
        **partition_problem(make_well_conditioned_problem("squared_hinge", class_count=3)),
        callback=lambda state: calls.append(state) or True,
    )
    assert len(calls) == 1


# These tests come last, because the `cluster` fixture runs until the end of the module.
@pytest.mark.slow
def test_cluster_fit_takes_few_evaluations_and_predicts_lazily(client):
    problem = make_well_conditioned_problem(row_count=20_000, column_count=10)
    problem.X[:, 0] = 1.7e9 + 1e3 * problem.X[:, 0]
    arguments = partition_problem(problem)
    result = fastsgd.fit(**arguments)
    assert_same_minimum(problem, result)
    assert result.history["evaluations"][-1] <= 12
    probabilities = result.predict_proba(arguments["X"])
    assert isinstance(probabilities, da.Array)
    assert_allclose(probabilities.compute(), result.predict_proba(arguments["X"].compute()))
    assert fastsgd.fit(**arguments, init=result).n_epochs == 1


@pytest.mark.slow
def test_cluster_fit_merges_levels_across_partitions(client):
    pandas_frame = FRAME.assign(y=np.where(Y, "yes", "no"), exposure=np.linspace(0, 1, 600)).sort_values(
        ["town", "y"], ignore_index=True
    )
    pandas_frame["part"] = pandas_frame.index // 120
    frame = dd.from_pandas(pandas_frame, npartitions=5)
    frame, pandas_frame = frame[frame.part != 1], pandas_frame[pandas_frame.part != 1]
    result, expected = (fastsgd.fit(f[list(FRAME)], f.y, offset=f.exposure, tol=1e-10) for f in (frame, pandas_frame))
    assert result.feature_names == expected.feature_names
    assert_allclose(result.coef, expected.coef, rtol=1e-3)
    assert_array_equal(
        result.predict(frame, offset=frame.exposure).compute(),
        expected.predict(pandas_frame, offset=pandas_frame.exposure),
    )


@pytest.mark.slow
def test_cluster_fit_is_unchanged_by_worker_failure(client):
    X = da.random.default_rng(0).normal(size=(40_000, 8), chunks=(5000, 8))
    y = X[:, 0] + X[:, 1] ** 2 > 1
    expected, worker_pids = fastsgd.fit(X, y), [next(iter(client.run(os.getpid).values()))]

    def kill_worker(_):
        if worker_pids:
            os.kill(worker_pids.pop(), signal.SIGKILL)

    assert_array_equal(fastsgd.fit(X, y, callback=kill_worker).coef, expected.coef)
    assert not worker_pids

"""Fits that end at `max_iter`, `max_epochs` or `max_time`."""

import time
from dataclasses import replace

import fastsgd
import numpy as np
import pytest
import scipy.sparse as sp

from tests.support.problems import make_well_conditioned_problem
from tests.support.reference import get_point

pytestmark = pytest.mark.filterwarnings("ignore::fastsgd.ConvergenceWarning")


@pytest.mark.parametrize("max_epochs", [3, 15])
@pytest.mark.parametrize("loss", ["log_loss", "hinge"])
def test_stopped_fit_on_word_counts_is_accurate(loss, max_epochs):
    rng = np.random.default_rng(0)
    y, lengths = rng.integers(6, size=2000), np.ceil(rng.lognormal(4, 1.2, 2000)).astype(int)
    frequencies = rng.lognormal(size=(6, 12000)) / np.arange(3, 12003)
    X = sp.csr_array(rng.multinomial(lengths, (frequencies / frequencies.sum(axis=1, keepdims=True))[y]).astype(float))
    result = fastsgd.fit(X, y, loss=loss, alpha=1e-4, max_epochs=max_epochs)
    assert not result.converged
    assert np.mean(result.predict(X) == y) > 0.7
    assert result.history["objective"].min() >= 0


def test_pegasos_fits_intercept_with_small_alpha():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(10000, 5))
    y = X.sum(axis=1) + rng.normal(size=10000) > 3
    options = {"loss": "hinge", "alpha": 1e-4}
    result = fastsgd.fit(X, y, solver="pegasos", tol=None, max_epochs=30, **options)
    assert result.objective < 1.5 * fastsgd.fit(X, y, **options).objective


@pytest.mark.parametrize("l1_ratio", [0, 0.5])
def test_path_makes_no_pass_after_max_time(l1_ratio):
    problem = make_well_conditioned_problem(row_count=5000, l1_ratio=l1_ratio)
    options = {name: value for name, value in problem.get_arguments().items() if name != "alpha"}
    path = fastsgd.path(alphas=[0.1, 0.01, 0.001, 0], max_time=1e-9, **options)
    assert [result.n_epochs for result in path.results[1:]] == [0, 0, 0]
    assert not any(result.converged for result in path.results[1:])
    for alpha, result in zip(path.alphas, path.results, strict=True):
        expected = replace(problem, alpha=alpha).compute_objective(get_point(result))
        assert result.objective == pytest.approx(expected, rel=1e-12)


def test_max_time_interrupts_a_step():
    """A step needs two passes of 50 calls. The deadline passes during the first, and one more gives the objective."""
    calls = []

    def compute_loss(x, rows):
        calls.append(len(rows))
        if len(calls) == 10:
            time.sleep(0.3)
        return np.mean((x - rows) ** 2), 2 * (x - rows.mean())

    result = fastsgd.minimize(compute_loss, np.zeros(1), 200, chunk_size=4, max_time=0.1)
    assert "max_time" in result.message
    assert len(calls) <= 10 + 50
    assert result.objective == pytest.approx(np.mean((result.x - np.arange(200)) ** 2))

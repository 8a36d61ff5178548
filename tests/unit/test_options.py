"""The options and the problem are immutable, and `path` and `diagnose` accept the keywords of `fit`."""

import inspect
from dataclasses import FrozenInstanceError, replace

import fastsgd
import numpy as np
import pytest
from fastsgd._api.keywords import OBJECTIVE_KEYWORDS, ROW_KEYWORDS, SOLVER_KEYWORDS
from fastsgd._input.alignment import Dataset
from fastsgd._model.defaults import prepare_problem
from fastsgd._model.options import ObjectiveOptions
from fastsgd._model.problem import read_problem
from fastsgd._solvers.options import SolverOptions

DATASET = Dataset(np.arange(8.0).reshape(4, 2) ** 2, np.array([0.5, 1.5, 1.0, 4.5]))


def test_fit_keywords_have_the_defaults_of_the_option_classes():
    expected = {
        **{name: getattr(ObjectiveOptions(), name) for name in OBJECTIVE_KEYWORDS},
        **{name: getattr(SolverOptions(), name) for name in SOLVER_KEYWORDS},
        **dict.fromkeys((*ROW_KEYWORDS, "init", "validation")),
    }
    parameters = inspect.signature(fastsgd.fit).parameters.values()
    assert {p.name: p.default for p in parameters if p.kind is p.KEYWORD_ONLY} == expected


def test_prepare_problem_leaves_its_argument_unchanged():
    problem = read_problem(DATASET, ObjectiveOptions(loss="huber"))
    fields = vars(problem).copy()
    assert prepare_problem(problem, True, 1).problem.penalty.alpha > 0
    assert all(value is fields[name] for name, value in vars(problem).items())
    with pytest.raises(FrozenInstanceError):
        problem.epsilon = 1.0


def test_replace_keeps_seed_and_start_time():
    options = SolverOptions(random_state=np.random.default_rng(0))
    other = replace(options, progress=False)
    assert (other.seed, other.start_time) == (options.seed, options.start_time)

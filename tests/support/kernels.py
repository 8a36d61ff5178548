"""Evaluates the objective with the C++ kernels, and compares it with the NumPy reference."""

import numpy as np
from fastsgd._input.alignment import Dataset
from fastsgd._model.defaults import prepare_problem
from fastsgd._model.options import ObjectiveOptions
from fastsgd._model.problem import read_problem
from numpy.testing import assert_allclose


def build_core_model(problem, thread_count=2):
    arguments = problem.get_arguments()
    dataset = Dataset(*(arguments.pop(name, None) for name in Dataset._fields))
    return prepare_problem(read_problem(dataset, ObjectiveOptions(**arguments)), False, thread_count).create_model()


def make_random_point(problem, scale=0.3):
    return scale * np.random.default_rng(1).normal(size=problem.make_zero_point().shape)


def assert_matches_numpy(problem, point):
    value, gradient, variance = build_core_model(problem).evaluate(point, None)
    assert_allclose(value, problem.compute_objective(point), rtol=1e-12)
    assert_allclose(gradient, problem.compute_gradient(point).ravel(), rtol=1e-10, atol=1e-13)
    assert_allclose(variance, problem.compute_row_gradients(point).var(axis=0, ddof=1).sum(), rtol=1e-10)

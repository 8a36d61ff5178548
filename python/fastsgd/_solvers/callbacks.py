"""Adapts the caller's callback and step function, which receive a state object, to flat parameter vectors."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from .._input.arrays import FloatArray
from .._input.checks import check_float
from .._model.problem import Problem
from .core_adapter import CoreComponents, StepCallback
from .options import SolverOptions

StateFactory = Callable[[FloatArray, dict[str, Any]], SimpleNamespace]  # of the parameters and the other fields


def create_linear_model_state(problem: Problem, x: FloatArray, state_fields: dict[str, Any]) -> SimpleNamespace:
    coef, intercept = problem.unpack_parameters(x)
    if "gradient" in state_fields:
        state_fields["gradient"] = problem.unpack_parameters(state_fields["gradient"])[0]
    return SimpleNamespace(coef=coef, intercept=intercept, **state_fields)


def create_array_state(shape: tuple[int, ...], x: FloatArray, state_fields: dict[str, Any]) -> SimpleNamespace:
    if "gradient" in state_fields:
        state_fields["gradient"] = state_fields["gradient"].reshape(shape)
    return SimpleNamespace(x=x.reshape(shape), **state_fields)


def create_step_callback(options: SolverOptions, create_state: StateFactory) -> StepCallback | None:
    if (callback := options.callback) is None:
        return None
    return lambda x, record: bool(callback(create_state(x, record)))


def create_core_components(options: SolverOptions, create_state: StateFactory) -> CoreComponents | None:
    """Return None for the solver "auto"."""
    if options.composition is None:
        return None
    components = options.composition._to_core()
    if callable(step_function := components["step"]):

        def compute_step_size(x: FloatArray, gradient: FloatArray, state_fields: dict[str, Any]) -> float:
            step_size = step_function(create_state(x, state_fields | {"gradient": gradient}))
            return check_float("the size that the step function returns", step_size, 0)

        components["step"] = compute_step_size
    return components

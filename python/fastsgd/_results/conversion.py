"""Converts between a `Result` and the parameter vector of a problem."""

from typing import Any

from .._input.arrays import FloatArray
from .._input.losses import LOSS_TRAITS
from .._input.schema import get_feature_names
from .._model.problem import Problem
from .outcome import SolverOutcome
from .result import Result
from .summary import get_summary_fields

type InitialModel = Result | tuple[Any, Any]


def create_result(problem: Problem, outcome: SolverOutcome) -> Result:
    coef, intercept = problem.unpack_parameters(outcome.x)
    return Result(
        coef=coef,
        intercept=intercept,
        classes=problem.target.classes,
        feature_names=get_feature_names(problem.schema),
        schema=problem.schema if problem.schema and any(spec.levels for spec in problem.schema) else None,
        loss=problem.target.loss,
        multiclass=problem.multiclass,
        needs_offset=problem.offset is not None,
        alpha=float(problem.penalty.alpha),
        l1_ratio=problem.penalty.l1_ratio,
        epsilon=problem.epsilon if LOSS_TRAITS[problem.target.loss].has_epsilon else None,
        feature_scales=problem.feature_scales,
        gap=outcome.gap,
        **get_summary_fields(outcome),
    )


def read_parameters(name: str, model: InitialModel | None, problem: Problem) -> FloatArray | None:
    """Return the parameters of `_core` for the argument `name`. A `Result`'s features are matched by name."""
    if isinstance(model, Result):
        model = model.coef[..., _match_features(name, model, problem)], model.intercept
    return None if model is None else problem.pack_parameters(name, model)


def _match_features(name: str, result: Result, problem: Problem) -> list[int] | slice:
    names = get_feature_names(problem.schema)
    if result.feature_names is None or names is None or names == result.feature_names:
        return slice(None)
    if sorted(names) != sorted(result.feature_names):
        raise ValueError(f"{name} was fitted with other columns: {sorted({*names} ^ {*result.feature_names})}")
    index_by_name = {feature_name: index for index, feature_name in enumerate(result.feature_names)}
    return [index_by_name[feature_name] for feature_name in names]

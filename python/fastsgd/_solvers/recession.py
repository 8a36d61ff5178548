"""Names the columns or levels along which an objective has no minimum."""

import numpy as np

from .._input.arrays import FloatArray
from .._input.losses import LOSS_TRAITS
from .._input.schema import Schema
from .._model.problem import Problem
from .._results.outcome import SolverOutcome

MAX_NAMED_COLUMNS = 6


def describe_recession(outcome: SolverOutcome, problem: Problem) -> SolverOutcome:
    """Replace the message of a fit that found a recession direction."""
    if outcome.recession_direction.size == 0:
        return outcome
    coef, intercept = problem.unpack_parameters(outcome.recession_direction)
    names = _find_names(np.atleast_2d(coef), np.reshape(intercept, (-1, 1)), problem.schema)
    name_list = ", ".join(names[:MAX_NAMED_COLUMNS])
    if len(names) > MAX_NAMED_COLUMNS:
        name_list += f" and {len(names) - MAX_NAMED_COLUMNS:,} more"
    separated = "the classes" if LOSS_TRAITS[problem.target.loss].is_classification else "rows where y is 0"
    return outcome._replace(
        message=f"The objective has no minimum: {separated} are separated by the unpenalized {name_list}. Those "
        "coefficients are finite but arbitrary. For a unique solution, set alpha and their penalty_factor above 0, "
        "or drop them."
    )


def _find_names(coef: FloatArray, intercept: FloatArray, schema: Schema | None) -> list[str]:
    """The direction's `coef` and `intercept` have a row for each output."""
    if schema is None:
        return [f"column {index}" for index in np.flatnonzero(coef.any(axis=0))]
    blocks = np.split(coef, np.cumsum([len(spec.feature_names) for spec in schema])[:-1], axis=1)
    nonzero_blocks = [(spec, block) for spec, block in zip(schema, blocks, strict=True) if block.any()]
    names: list[str] = []
    for spec, block in nonzero_blocks:
        if spec.has_base and len(nonzero_blocks) == 1:  # the intercept moves the base level, and the others cancel it
            spec, block = spec._replace(has_base=False), np.column_stack([0 * intercept, block])
            block = np.where(np.isclose(block, -intercept, rtol=1e-6, atol=0), 0.0, 1.0)
        feature_names = spec.feature_names
        names += [repr(feature_names[index]) for index in np.flatnonzero(block.any(axis=0))]
    return names

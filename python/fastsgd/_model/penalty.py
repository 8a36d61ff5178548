"""The parameters of the penalty, and their validation against the columns of X."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .. import _core
from .._input.arrays import FloatArray, read_float_array
from .._input.checks import is_auto
from .._input.features import Features
from .._input.schema import Schema, assign_base_levels, expand_penalty_factors, find_unpenalized_columns
from .options import ObjectiveOptions


class Penalty(NamedTuple):
    alpha: float  # NaN until the default is chosen
    l1_ratio: float
    factors: FloatArray | None
    scales: FloatArray | None
    has_default_scales: bool  # whether `scales` is computed from X
    scale_divisor: float = 1.0  # of the default scales
    norm_name: str = "l1"  # of the term that l1_ratio weights, as `_core` registers it

    def to_core(self) -> _core.Penalty:
        return _core.Penalty(self.norm_name, self.alpha, self.l1_ratio, self.factors, self.scales)


def read_penalty(options: ObjectiveOptions, features: Features) -> Penalty:
    factors = None if options.penalty_factor is None else _read_factors(options.penalty_factor, features)
    has_default_scales, scales = _read_standardize(options.standardize, options.alpha is None, features.column_count)
    alpha = math.nan if options.alpha is None else options.alpha
    return Penalty(alpha, options.l1_ratio, factors, scales, has_default_scales)


def drop_unpenalized_base_levels(options: ObjectiveOptions, schema: Schema) -> Schema:
    unpenalized = find_unpenalized_columns(options.penalty_factor, schema)
    return assign_base_levels(schema, lambda name: options.alpha == 0 or name in unpenalized, options.fit_intercept)


def _read_factors(factors: object, features: Features) -> FloatArray:
    if features.schema is not None:
        factors = expand_penalty_factors(factors, features.schema)
    elif isinstance(factors, Mapping):
        raise ValueError("penalty_factor maps names to factors, but the columns of X have no names")
    return read_float_array(
        "penalty_factor", factors, (features.column_count,), allow_negative=False, axis_name="column"
    )


def _read_standardize(
    standardize: ArrayLike, has_default_alpha: bool, column_count: int
) -> tuple[bool, FloatArray | None]:
    """Return whether the scales are computed from X, and the caller's scales."""
    if isinstance(standardize, (bool, np.bool_)):
        return bool(standardize), None
    if is_auto(standardize):
        return has_default_alpha, None
    if np.ndim(standardize) == 0:
        raise (ValueError if isinstance(standardize, str) else TypeError)(
            f"standardize must be 'auto', True, False or a scale for each column, not {standardize!r}"
        )
    scales = read_float_array("standardize", standardize, (column_count,), allow_negative=False, axis_name="column")
    if not scales.all():
        raise ValueError(f"standardize must hold positive scales, but is 0 at column {scales.argmin()}")
    return False, scales.copy()

"""The validated data and objective of a fit."""

from functools import cached_property, partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._input.alignment import Dataset
from .._input.arrays import FloatArray, IndexArray, read_array, read_float_array, read_offsets
from .._input.features import Features, MatrixMetadata, read_weighted_features
from .._input.losses import LOSS_TRAITS
from .._input.resources import check_memory_limit
from .._input.schema import Schema
from .._input.target import Target, check_text_classes, encode_targets, read_target
from .default_penalty import NullModel
from .immutable import ImmutableRecord
from .options import FIXED_EPSILON, ObjectiveOptions
from .penalty import Penalty, drop_unpenalized_base_levels, read_penalty


class Problem(ImmutableRecord):
    """`options` holds what the caller requested, and the other fields what is in effect.

    `penalty` and `epsilon` have their data-dependent defaults only in the problem that `prepare_problem` returns.
    """

    options: ObjectiveOptions
    features: Features
    target: Target
    weights: FloatArray | None
    offset: FloatArray | None
    penalty: Penalty
    epsilon: float
    fit_intercept: bool
    feature_count: int  # including the empty columns that `features` omits
    schema: Schema | None
    kept_columns: IndexArray | None = None  # the columns of X that `features` has; None means all
    null_model: NullModel | None = None  # set with a default alpha
    column_shift: FloatArray | None = None  # subtracted from the columns of a float32 X

    @property
    def output_count(self) -> int:
        return self.target.output_count

    @property
    def multiclass(self) -> str | None:
        if self.target.output_count == 1:
            return None
        return "ovr" if self.options.multiclass == "ovr" or self.target.loss != "log_loss" else "softmax"

    @property
    def total_weight(self) -> float:
        return float(self.features.row_count if self.weights is None else self.weights.sum())

    @property
    def positive_weight_row_count(self) -> int:
        """The number of rows of positive weight."""
        return self.features.row_count if self.weights is None else int(np.count_nonzero(self.weights))

    @property
    def is_nonsmooth(self) -> bool:
        return LOSS_TRAITS[self.target.loss].is_nonsmooth

    @cached_property
    def feature_scales(self) -> FloatArray | None:
        """The scales of all the columns of X, cached so that the results of a path share one array."""
        if self.penalty.scales is None or self.kept_columns is None:
            return self.penalty.scales
        scales = np.full(self.feature_count, 1 / self.penalty.scale_divisor)
        scales[self.kept_columns] = self.penalty.scales
        return scales

    def replace(self, **changes: Any) -> Self:
        other = object.__new__(type(self))
        vars(other).update(vars(self), **changes)
        vars(other).pop("feature_scales", None)
        return other

    def replace_alpha(self, alpha: float) -> Self:
        return self if alpha == self.penalty.alpha else self.replace(penalty=self.penalty._replace(alpha=alpha))

    def replace_rows(self, dataset: Dataset) -> Self:
        """Return the same objective on other rows, which are encoded with the same schema and classes."""
        features, weights = read_weighted_features(dataset.X, dataset.sample_weight, self.schema)
        row_count, column_count = features.row_count, self.features.column_count
        if row_count == 0 or features.column_count != column_count:
            raise ValueError(
                f"X has the shape {(row_count, features.column_count)}, "
                f"but needs at least one row of {column_count} columns"
            )
        return self.replace(
            features=features,
            weights=weights,
            target=encode_targets(dataset.y, row_count, self.target, weights, self.options.power),
            offset=read_offsets(dataset.offset, row_count, self.output_count, weights),
        )

    def create_validation_problem(self, validation: Dataset) -> Self:
        """Return the same loss on the `validation` rows, with no penalty."""
        if self.offset is not None and validation.offset is None:
            raise ValueError("the fit has an offset, so pass (X, y, sample_weight, offset)")
        return self.replace_rows(validation).replace_alpha(0.0)

    def drop_empty_columns(self) -> Self:
        """Omit the empty columns of a very sparse X, such as a hashed one. Their optimal coefficients are zero."""
        if self.features.entry_count >= self.feature_count * self.output_count // 2 or not self.features.is_csr:
            return self
        features, kept_columns = self.features.drop_empty_columns()
        if kept_columns is None:
            return self
        factors, scales = self.penalty.factors, self.penalty.scales
        penalty = self.penalty._replace(
            factors=None if factors is None else factors[kept_columns],
            scales=None if scales is None else scales[kept_columns],
        )
        return self.replace(features=features, kept_columns=kept_columns, penalty=penalty)

    def create_data(self, center: bool, thread_count: int) -> _core.Data:
        """Validate X in one pass. With `center` and an intercept, `_core` works on centered columns."""
        row_count, column_count, output_count = self.features.row_count, self.features.column_count, self.output_count
        # The linear predictors, the iterates, the returned coefficients and the buffers.
        float_count = output_count * (3 * row_count + 16 * column_count + self.feature_count + 1024)
        check_memory_limit(float_count, lambda: f"{row_count:,} rows and {self.feature_count:,} columns", output_count)
        return self.features.create_data(center and self.fit_intercept, thread_count, self.weights)

    def create_loss(self) -> _core.Loss:
        class_count = 0 if self.target.classes is None else len(self.target.classes)
        options = self.options
        return _core.Loss(
            self.target.loss, class_count, self.multiclass == "ovr", self.epsilon, options.power, options.quantile
        )

    def create_model(self, data: _core.Data, transform_targets: bool = False) -> _core.LocalModel:
        """`transform_targets` shifts y and clips its outliers, which only the solver "auto" supports."""
        return _core.LocalModel(
            data,
            self.target.values,
            self.weights,
            self.offset,
            self.create_loss(),
            self.penalty.to_core(),
            self.fit_intercept,
            transform_targets,
        )

    def unpack_parameters(self, x: FloatArray) -> tuple[FloatArray, float | FloatArray]:
        """Return the coefficients and the intercept in a parameter vector of `_core`."""
        output_count = self.target.output_count
        parameter_matrix = x.reshape(-1, output_count)
        coef = parameter_matrix[:-1]
        if self.kept_columns is not None:
            coef = np.zeros((self.feature_count, output_count))
            coef[self.kept_columns] = parameter_matrix[:-1]
        return (coef[:, 0], float(x[-1])) if output_count == 1 else (coef.T, parameter_matrix[-1])

    def pack_parameters(self, name: str, coefficients: object) -> FloatArray:
        """Return the parameters of `_core` for the argument `name`, which is a pair (coef, intercept)."""
        parameter_matrix = read_parameter_matrix(name, coefficients, self.output_count, self.feature_count)
        parameter_matrix[-1] *= self.fit_intercept
        return parameter_matrix if self.kept_columns is None else parameter_matrix[np.append(self.kept_columns, -1)]

    def round_coefficients(self, coef: FloatArray, intercept: float | FloatArray) -> tuple[NDArray[Any], FloatArray]:
        """Round to the dtype of X. The intercept absorbs the error, which columns with large means would amplify."""
        rounded: NDArray[Any] = np.array(coef, self.features.coef_dtype, order="C")
        intercept = np.array(intercept, ndmin=1)
        if self.column_shift is not None and self.column_shift.size:
            columns = slice(None) if self.kept_columns is None else self.kept_columns
            intercept += (coef - rounded)[..., columns] @ self.column_shift
        return rounded, intercept


def read_problem(dataset: Dataset, options: ObjectiveOptions) -> Problem:
    """Validate an in-memory dataset, except for the values of X, which `Problem.create_data` reads."""
    X, y, sample_weight, offset = dataset
    features, weights = read_weighted_features(X, sample_weight, None, partial(drop_unpenalized_base_levels, options))
    if features.row_count == 0:
        raise ValueError("X has no rows")
    target = read_target(y, features.row_count, options.loss, weights, options.power, options.is_classifier)
    if not isinstance(X, MatrixMetadata):  # otherwise y holds only the distinct labels
        check_text_classes(y, target, weights)
    return Problem(
        options=options,
        features=features,
        target=target,
        weights=weights,
        offset=read_offsets(offset, features.row_count, target.output_count, weights),
        penalty=read_penalty(options, features),
        epsilon=FIXED_EPSILON if options.epsilon is None else options.epsilon,
        fit_intercept=options.fit_intercept,
        feature_count=features.column_count,
        schema=features.schema,
    )


def read_parameter_matrix(name: str, coefficients: object, output_count: int, feature_count: int) -> FloatArray:
    """Convert a pair (coef, intercept) to an array of the shape (feature_count + 1, output_count)."""
    if not isinstance(coefficients, (tuple, list)) or len(coefficients) != 2:
        raise TypeError(f"{name} must be a Result or a pair (coef, intercept), not {type(coefficients).__name__}")
    coef, intercept = (read_array(name, values) for values in coefficients)
    shape = output_count, feature_count
    if np.atleast_2d(coef).shape != shape or intercept.size not in (1, output_count):
        raise ValueError(
            f"{name} has shapes {coef.shape} and {intercept.shape}, but the model needs {shape} and {shape[:1]}"
        )
    parameter_matrix = np.vstack([coef.reshape(shape).T, np.broadcast_to(intercept.ravel(), output_count)])
    return read_float_array(name, parameter_matrix, parameter_matrix.shape)

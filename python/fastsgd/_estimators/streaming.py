"""`partial_fit`, and the fitted attributes that it computes lazily."""

import copy
import math
from functools import cached_property
from operator import attrgetter
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import is_classifier
from sklearn.utils import check_random_state

from .._input.arrays import FloatArray, read_float_array, read_offsets
from .._input.checks import check_bool, emit_warning, is_auto, read_seed
from .._input.containers import is_frame
from .._input.features import Features, read_features, read_frame
from .._input.frames import FrameReader
from .._input.losses import LOSS_TRAITS
from .._input.resources import read_thread_count
from .._input.target import Target, encode_targets, read_classes
from .._model.problem import read_parameter_matrix
from .._model.stream import Stream, StreamOptions, WarmStartState
from .._results.outcome import create_placeholder_history
from .._results.result import Result
from .._solvers.options import SolverOptions
from .base import ConvergenceWarning, LinearEstimator
from .class_weights import apply_class_weights, is_balanced
from .rows import UNINDEXED_TYPES, align_rows, check_y, replace_ignored_rows

USER_COEFFICIENTS_STATE = WarmStartState(100, 100)  # the rows assumed for coefficients that the user set
_get_stream_parameters = attrgetter(
    "loss", "penalty", "alpha", "l1_ratio", "fit_intercept", "epsilon", "power", "quantile",
    "learning_rate", "eta0", "power_t", "average", "early_stopping", "n_jobs", "standardize",
)  # fmt: skip


def check_unstandardized(standardize: object, method: str) -> None:
    if not (is_auto(standardize) or (isinstance(standardize, (bool, np.bool_)) and not standardize)):
        raise ValueError(f"standardize must be 'auto' or False with {method}")


class StreamingEstimator(LinearEstimator):
    """`fit` or the user puts `coef_` in the instance. Otherwise it comes from the stream, which costs O(columns)."""

    _stream: Stream | None = None
    _validated_parameters: tuple[object, ...] | None = None  # from which the stream's options were read
    _warm_start_state: WarmStartState | None = None  # of the last `fit`

    def _read_stream_options(self) -> StreamOptions:
        raise NotImplementedError

    @cached_property
    def coef_(self) -> NDArray[Any]:
        coef = self._get_stream().coefficients[0]
        return np.array(coef if is_classifier(self) else coef[0])

    @cached_property
    def intercept_(self) -> FloatArray:
        return self._get_stream().coefficients[1].copy()

    @cached_property
    def result_(self) -> Result:
        stream = self._get_stream()
        coef, intercept = stream.read_coefficients(None, read_thread_count(self.n_jobs))
        return Result(
            coef=coef if len(coef) > 1 else coef[0],
            intercept=intercept if len(coef) > 1 else float(intercept[0]),
            classes=getattr(self, "classes_", None),
            feature_names=self._get_feature_names(),
            schema=self._categorical_schema,
            loss=stream.options.loss,
            multiclass="ovr" if len(coef) > 1 else None,
            needs_offset=self._needs_offset,
            alpha=stream.options.effective_alpha,
            l1_ratio=stream.options.l1_ratio,
            epsilon=stream.options.epsilon if LOSS_TRAITS[stream.options.loss].has_epsilon else None,
            objective=math.nan,
            gap=math.inf,
            converged=False,
            message=f"Fitted to {stream.warm_start_state.row_count:.0f} rows of a stream, which has no fixed minimum.",
            solver=stream.learner.name,
            n_epochs=1.0,
            history=create_placeholder_history(),
        )

    def _get_stream(self) -> Stream:
        if self._stream is None:
            raise AttributeError(f"this {type(self).__name__} is not fitted yet")
        return self._stream

    def _get_prediction_inputs(self, features: Features) -> tuple[Features, NDArray[Any], Any]:
        if self._stream is None or "coef_" in vars(self):
            return super()._get_prediction_inputs(features)
        features, coef, intercept = self._stream.select_used_columns(features)
        return features, coef, vars(self).get("intercept_", intercept)

    def _create_stream(self, stream_options: StreamOptions, classes: NDArray[Any] | None, features: Features) -> Stream:
        """A schedule takes None to mean NumPy's global generator, as scikit-learn does."""
        random_state = self.random_state
        if random_state is None:
            random_state = check_random_state(None) if stream_options.has_schedule else SolverOptions.random_state
        shuffles = check_bool("shuffle", self.shuffle) or not stream_options.has_schedule
        seed = read_seed(random_state) if shuffles else None
        class_count = 0 if classes is None else len(classes)
        is_dense = not features.is_sparse or (
            self._warm_start_state is not None and self._warm_start_state.curvature is not None
        )
        return Stream(stream_options, class_count, features.column_count, is_dense, features.coef_dtype, seed)

    def _has_unmodified_coefficients(self, stream: Stream) -> bool:
        if "coef_" in vars(self) and not np.array_equal(np.atleast_2d(self._get_dense_coef()), stream.coefficients[0]):
            return False
        return "intercept_" not in vars(self) or np.array_equal(self.intercept_, stream.coefficients[1])

    def _get_next_stream(
        self, parameters: tuple[object, ...], classes: NDArray[Any] | None, features: Features
    ) -> Stream:
        """Return the stream that takes the next chunk, after any change of keywords or coefficients."""
        previous = self._stream
        is_unmodified = previous is not None and self._has_unmodified_coefficients(previous)
        if previous is not None and is_unmodified and parameters == self._validated_parameters:
            return previous
        if check_bool("early_stopping", self.early_stopping):
            raise ValueError("early_stopping should be False with partial_fit")
        check_unstandardized(self.standardize, "partial_fit")
        stream_options = self._read_stream_options()
        if previous is not None and stream_options.state_layout == previous.options.state_layout:
            stream = previous.replace_options(stream_options)
            if is_unmodified:
                return stream
            stream = copy.copy(stream)  # with a state of its own
        else:
            stream = self._create_stream(stream_options, classes, features)
        if hasattr(self, "coef_"):
            point = self._get_dense_coef(), getattr(self, "intercept_", 0)
            parameter_matrix = read_parameter_matrix(
                "coef_ and intercept_", point, len(stream.state), features.column_count
            )
            state = self._warm_start_state if previous is None else previous.warm_start_state
            default_state = WarmStartState() if stream_options.has_schedule else USER_COEFFICIENTS_STATE
            stream.set_coefficients(parameter_matrix[:-1].T, parameter_matrix[-1], state or default_state)
        return stream

    def _read_first_chunk(self, X: Any) -> Features:
        """Later chunks may hold levels that this one only declares."""
        matrix = self._read_matrix(X)
        if not is_frame(matrix):
            return read_features(matrix)
        reader = FrameReader(matrix)
        return read_frame(reader, reader.infer_schema(include_unused_levels=True))

    def _fit_chunk(
        self, X: Any, y: Any, classes: NDArray[Any] | None, sample_weight: ArrayLike | None, offset: ArrayLike | None
    ) -> Self:
        if (
            type(y) not in UNINDEXED_TYPES
            or type(sample_weight) not in UNINDEXED_TYPES
            or type(offset) not in UNINDEXED_TYPES
        ):
            X, y, sample_weight, offset = align_rows(X, y=y, sample_weight=sample_weight, offset=offset)
        if sample_weight is not None:
            X, y, offset = replace_ignored_rows(X, sample_weight, y=y, offset=offset)
        is_first_chunk = "n_features_in_" not in vars(self)
        features = self._read_first_chunk(X) if is_first_chunk else self._read_fitted_features(X)
        if not is_first_chunk and self._needs_offset and offset is None:
            raise ValueError("offset is needed, since earlier rows had one: pass offset=0 to omit it")
        parameters, row_count = _get_stream_parameters(self), features.row_count
        stream = self._get_next_stream(parameters, classes, features)
        weights = None
        if sample_weight is not None:
            weights = read_float_array("sample_weight", sample_weight, (row_count,), allow_negative=False)
        if not is_first_chunk and weights is not None and not np.count_nonzero(weights):
            return self
        reference = Target(self.loss, np.empty(0), classes)
        check_y(y)
        targets = encode_targets(y, row_count, reference, weights, stream.options.power).values
        if classes is not None and self.class_weight is not None:
            if is_balanced(self.class_weight):
                raise ValueError(
                    "class_weight 'balanced' is not supported for partial_fit, since class frequencies are unknown: "
                    "pass a dict, such as one from sklearn.utils.compute_class_weight on a sample"
                )
            weights = apply_class_weights(self.class_weight, classes, targets, weights)
        offsets = read_offsets(offset, row_count, 1)

        loss = stream.fit_chunk(features, targets, weights, offsets, read_thread_count(self.n_jobs))
        if is_first_chunk:
            self._set_feature_attributes(X, features.schema)
        attributes = self.__dict__
        for name in ("coef_", "intercept_", "result_"):
            attributes.pop(name, None)
        update_count = row_count if weights is None else int(np.count_nonzero(weights))
        attributes.update(
            _stream=stream, _validated_parameters=parameters, n_iter_=1, t_=attributes.get("t_", 1.0) + update_count
        )
        if classes is not None:
            self.classes_ = classes
        if offset is not None:
            self._needs_offset = True
        if stream.options.has_schedule and not loss < 1e20 * (1 + np.abs(targets).max() ** 2):
            message = "Diverged: the step is too large for this data. Use learning_rate='auto', or a smaller eta0."
            emit_warning(message, ConvergenceWarning)
        return self

    def _read_stream_classes(self, classes: Any) -> NDArray[Any]:
        fitted_classes: NDArray[Any] | None = vars(self).get("classes_")
        if fitted_classes is None:
            if classes is None:
                raise ValueError("classes must be passed on the first call to partial_fit")
            return read_classes(classes)
        fitted_classes = np.asarray(fitted_classes)
        if classes is not None and set(np.asarray(classes).tolist()) != set(fitted_classes.tolist()):
            raise ValueError(f"classes is {classes!r}, but was {fitted_classes!r} on the first call to partial_fit")
        return fitted_classes

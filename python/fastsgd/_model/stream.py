"""A model that is updated chunk by chunk. Its whole state is one array, so it pickles without `_core` objects."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._input.arrays import FloatArray, IndexArray
from .._input.features import Features
from .._input.resources import check_memory_limit
from .problem import Problem
from .statistics import merge_moments

MIN_INTERRUPTIBLE_WORK = 10**6  # entries times outputs of a chunk, which take some milliseconds
TARGET_SAMPLE_SIZE = 1024  # the size of the sample of targets that `_core.Stream` keeps


class WarmStartState(NamedTuple):
    """A summary of the rows to which a stream's initial coefficients were fitted."""

    row_count: float = 0
    total_weight: float = 0
    curvature: FloatArray | None = None  # from `summarize_curvature`
    targets: FloatArray | None = None  # from `sample_targets`


def summarize_curvature(problem: Problem, data: _core.Data, x: FloatArray) -> FloatArray | None:
    """Return the curvature at `x` in the form that a stream starts from, or None if it has no use for one."""
    if problem.feature_count > _core.MAX_QUADRATIC_COLUMNS and problem.features.is_sparse:
        return None
    curvature = _core.summarize_curvature(problem.create_model(data), x)
    return curvature if curvature.size else None


def create_warm_start_state(problem: Problem, curvature: FloatArray | None) -> WarmStartState:
    targets = sample_targets(problem.target.values, problem.weights)
    return WarmStartState(problem.positive_weight_row_count, problem.total_weight, curvature, targets)


def merge_warm_start_states(states: Sequence[WarmStartState]) -> WarmStartState:
    """Return the state of the concatenated rows. Each of `states` is from `create_warm_start_state`."""
    weights = np.array([state.total_weight for state in states])
    curvature = None
    if summarized := [index for index, state in enumerate(states) if state.curvature is not None]:
        # Each row holds the mean curvature of the loss, the column means, and the column variances.
        curvatures = np.array([states[index].curvature for index in summarized])
        fractions = weights[summarized] / weights[summarized].sum()
        means, variances = merge_moments(fractions, *np.hsplit(curvatures[:, 1:], 2))
        curvature = np.concatenate([fractions @ curvatures[:, :1], means, variances])
    targets = sample_targets(np.array([state.targets for state in states]).ravel(), weights.repeat(TARGET_SAMPLE_SIZE))
    return WarmStartState(sum(state.row_count for state in states), float(weights.sum()), curvature, targets)


def sample_targets(targets: FloatArray, weights: FloatArray | None) -> FloatArray:
    """Return a weighted sample of a fit's targets, from which a stream takes its defaults and its observed classes."""
    # Multiples of the golden ratio have low discrepancy, and do not alias with a periodic order of the rows.
    fractions = np.arange(1, TARGET_SAMPLE_SIZE + 1) * (1 + math.sqrt(5)) / 2 % 1
    if weights is None:
        return targets[(fractions * len(targets)).astype(np.intp)]
    cumulative_weights = np.cumsum(weights)
    return targets[np.searchsorted(cumulative_weights, fractions * cumulative_weights[-1])]


@dataclass(frozen=True, kw_only=True, eq=False)
class StreamOptions:
    """The validated keywords of an SGD estimator."""

    loss: str
    epsilon: float | None  # None is a tenth of the targets' spread
    power: float
    quantile: float
    learning_rate: str  # "auto", or a schedule of scikit-learn
    alpha: float | None  # None is the scale-invariant default penalty; only with the learning rate "auto"
    is_penalized: bool  # without a penalty, alpha still sets the "optimal" step sizes
    l1_ratio: float
    fit_intercept: bool
    eta0: float
    power_t: float
    first_averaged_step: int  # 0 disables averaging

    @property
    def has_schedule(self) -> bool:
        return self.learning_rate != "auto"

    @property
    def effective_alpha(self) -> float | None:
        """The strength of the penalty, or None for the default."""
        return self.alpha if self.is_penalized else 0.0

    @property
    def state_layout(self) -> tuple[object, ...]:
        """The options that determine the layout of the state. The others may change between chunks."""
        shared = self.fit_intercept, self.epsilon is None and self.loss
        if self.alpha is None:
            return "default penalty", self.loss, self.is_penalized, self.l1_ratio > 0, *shared
        if not self.has_schedule:
            return self.loss, *shared
        return self.alpha * self.l1_ratio > 0, self.first_averaged_step > 0, *shared


def _allocate_aligned(shape: tuple[int, ...], values: FloatArray | None = None) -> FloatArray:
    """Return zeros or a copy, aligned to a cache line, since the rounding of Eigen's loops depends on alignment."""
    size = math.prod(shape)
    storage = np.zeros(size + 7)
    state = storage[-storage.ctypes.data % 64 // 8 :][:size].reshape(shape)
    if values is not None:
        state[...] = values
    return state


class Stream:
    thread_count = 0  # of the last chunk; it also limits the reads of the coefficients

    def __init__(
        self, options: StreamOptions, class_count: int, column_count: int, is_dense: bool, dtype: type, seed: int | None
    ) -> None:
        """`class_count` is 0 for regression. With a `seed`, each chunk is shuffled."""
        self.options, self.class_count, self.column_count = options, class_count, column_count
        self.is_dense, self.dtype, self.seed = is_dense, dtype, seed
        output_count, state_size = self.learner.shape
        check_memory_limit(output_count * (state_size + column_count), lambda: f"{column_count:,} columns", class_count)
        self.state: FloatArray = _allocate_aligned((output_count, state_size))

    @cached_property
    def learner(self) -> _core.Stream:
        options = self.options
        loss = _core.Loss(options.loss, self.class_count, True, options.epsilon or 0.0, options.power, options.quantile)
        return _core.Stream(
            loss,
            options.learning_rate,
            self.column_count,
            options.alpha,
            options.is_penalized,
            options.l1_ratio,
            options.fit_intercept,
            self.is_dense,
            options.eta0,
            options.power_t,
            options.first_averaged_step,
            self.dtype == np.float32,
            options.epsilon is None,
        )

    @cached_property
    def coefficients(self) -> tuple[NDArray[Any], FloatArray]:
        """The coefficients in `dtype`, with a row for each output, and the intercepts."""
        return self._read_rounded_coefficients(None)

    def read_coefficients(self, columns: IndexArray | None, thread_count: int) -> tuple[FloatArray, FloatArray]:
        return self.learner.read(self.state, columns, thread_count)

    def _read_rounded_coefficients(self, columns: IndexArray | None) -> tuple[NDArray[Any], FloatArray]:
        coef, intercept = self.read_coefficients(columns, self.thread_count)
        return coef.astype(self.dtype, copy=False), intercept

    @property
    def warm_start_state(self) -> WarmStartState:
        return WarmStartState(float(self.state[0, 0]), float(self.state[0, 1]))

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("learner", "coefficients")}

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        vars(self).update(attributes, state=_allocate_aligned(attributes["state"].shape, attributes["state"]))

    def replace_options(self, options: StreamOptions) -> Stream:
        """Return a stream that shares this state, under `options` with the same `state_layout`."""
        other = Stream.__new__(Stream)
        vars(other).update(self.__getstate__(), options=options)
        return other

    def set_coefficients(self, coef: FloatArray, intercept: FloatArray, warm_start_state: WarmStartState) -> None:
        vars(self).pop("coefficients", None)
        self.learner.start(self.state, coef, intercept, *warm_start_state)

    def fit_chunk(
        self,
        features: Features,
        targets: FloatArray,
        weights: FloatArray | None,
        offset: FloatArray | None,
        thread_count: int,
    ) -> float:
        """Return the mean loss. An interruptible update needs a copy of the state, so only large chunks get one."""
        data = features.create_data(False, thread_count)
        is_interruptible = features.entry_count * len(self.state) > max(MIN_INTERRUPTIBLE_WORK, self.state.size)
        state = _allocate_aligned(self.state.shape, self.state) if is_interruptible else self.state
        vars(self).pop("coefficients", None)
        loss = self.learner.learn(state, data, targets, weights, offset, self.seed, is_interruptible)
        self.state, self.thread_count = state, thread_count
        return loss

    def select_used_columns(self, features: Features) -> tuple[Features, NDArray[Any], FloatArray]:
        """Return rows and coefficients with the same linear predictors. A few sparse rows need only their columns."""
        if "coefficients" in vars(self) or not features.is_csr or not 0 < 4 * features.entry_count < self.column_count:
            return features, *self.coefficients
        features, kept_columns = features.drop_empty_columns()
        return features, *self._read_rounded_coefficients(kept_columns)

"""What all the estimators share: scikit-learn's conventions for input, fitted attributes and prediction."""

import math
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
import sklearn.exceptions
from numpy.typing import ArrayLike, NDArray
from sklearn import get_config
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import accuracy_score, d2_tweedie_score, r2_score
from sklearn.utils.metadata_routing import AutoRequestMixin
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from .._input.alignment import Dataset
from .._input.arrays import FloatArray, read_array
from .._input.checks import check_choice, check_float, check_integer, is_auto
from .._input.containers import is_dask, is_frame, is_numeric_pandas_frame
from .._input.features import Features, read_features
from .._input.frames import FrameReader
from .._input.losses import (
    LINEAR_PREDICTOR_RESPONSE,
    LOG_LINK_LOSSES,
    LOSS_TRAITS,
    PROBABILISTIC_LOSSES,
    get_mean_response,
    get_probability_response,
    get_variance_power,
)
from .._input.resources import read_thread_count
from .._input.schema import Schema, create_numeric_schema, get_feature_names
from .._model.options import ObjectiveOptions
from .._model.prediction import compute_predictions
from .._model.problem import Problem, read_problem
from .._results.conversion import create_result
from .._results.outcome import SolverOutcome
from .._results.result import Result
from .._results.summary import ConvergenceWarning as _ConvergenceWarning
from .._results.summary import warn_on_failure
from .._solvers.options import SolverOptions
from .classes import ClassifierProblem, read_classifier_problem
from .rows import UNINDEXED_TYPES, align_rows, check_y, read_scored_rows

L1_RATIO_BY_PENALTY = {"l2": 0.0, "l1": 1.0, "elasticnet": None}


class ConvergenceWarning(_ConvergenceWarning, sklearn.exceptions.ConvergenceWarning):
    """Caught by a filter for either."""


def read_l1_ratio(penalty: object, l1_ratio: object) -> float:
    """Return the L1 fraction of the penalty. Only "elasticnet" uses `l1_ratio`."""
    elastic_net_ratio = None if l1_ratio is None else check_float("l1_ratio", l1_ratio, 0, 1, brackets="[]")
    if penalty is None:
        return 0.0
    if (fixed_ratio := L1_RATIO_BY_PENALTY[check_choice("penalty", penalty, L1_RATIO_BY_PENALTY)]) is not None:
        return fixed_ratio
    if elastic_net_ratio is None:
        raise ValueError("l1_ratio must be set when penalty is 'elasticnet'")
    return elastic_net_ratio


def replace_auto(name: str, value: Any, replacement: float | None) -> Any:
    """Return `replacement` for "auto", and a number unchanged."""
    if is_auto(value):
        return replacement
    if value is None or isinstance(value, str):
        raise (TypeError if value is None else ValueError)(f"{name} must be a number or 'auto', not {value!r}")
    return value


class LinearEstimator(AutoRequestMixin, BaseEstimator):
    coef_: Any
    intercept_: Any
    _needs_offset = False
    _min_iterations = 1  # the lower bound of max_iter
    _schema: Schema | None = None  # of the frame that was fitted
    _categorical_schema: Schema | None = None  # the same, if it had categorical columns

    def sparsify(self) -> Self:
        """Store `coef_` as a CSR matrix or array, according to scikit-learn's `sparse_interface` setting."""
        check_is_fitted(self)
        sparse_type = sp.csr_array if get_config()["sparse_interface"] == "sparray" else sp.csr_matrix
        self.coef_ = sparse_type(self._get_dense_coef())
        return self

    def densify(self) -> Self:
        """Store `coef_` as an array again."""
        check_is_fitted(self)
        self.coef_ = self._get_dense_coef()
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _store_parameters(self, keywords: dict[str, Any]) -> None:
        """Store a constructor's arguments unchanged. `fit` validates them."""
        self.__dict__.update({name: value for name, value in keywords.items() if name != "self"})

    def _get_dense_coef(self) -> NDArray[Any]:
        coef = self.coef_
        if type(coef) is np.ndarray or not sp.issparse(coef):
            return np.asarray(coef)
        return np.asarray(coef.toarray().ravel() if isinstance(self, RegressorMixin) else coef.toarray())

    def _read_matrix(self, X: Any) -> Any:
        """Numeric arrays skip scikit-learn's checks, which cost more than fitting a row. `_core` checks the values."""
        if (type(X) is np.ndarray or sp.issparse(X)) and X.ndim == 2 and X.dtype.kind in "fiub" and all(X.shape):
            return X
        if is_dask(X):
            return self._read_matrix(X.compute())
        if is_frame(X) and not is_numeric_pandas_frame(X, "fiub") and FrameReader(X).has_text():
            return X  # with no text, booleans are numbers, as in scikit-learn
        if isinstance(X, np.ndarray) and type(X) is not np.ndarray:
            return self._read_matrix(read_array("X", X))
        return check_array(X, accept_sparse=True, ensure_all_finite=False, estimator=self, input_name="X")

    def _read_fitted_features(self, X: Any) -> Features:
        """Read rows for a fitted model."""
        attributes = vars(self)
        if "n_features_in_" not in attributes:
            check_is_fitted(self)
        if self._schema and is_dask(X):
            X = X.compute()
        if self._schema and is_frame(X):
            return read_features(X, self._schema)
        if self._schema and self._categorical_schema:
            raise TypeError(f"X must be a frame, since the model has categories, not {type(X).__name__}")
        matrix = self._read_matrix(X)
        if matrix is not X or matrix.shape[1] != attributes.get("n_features_in_") or "feature_names_in_" in attributes:
            validate_data(self, X, reset=False, skip_check_array=True)
        return read_features(matrix)

    def _compute_response(self, X: Any, response: str, offset: ArrayLike | None = None) -> NDArray[Any]:
        features = self._read_fitted_features(X)
        # One row never uses more than one thread, and resolving n_jobs would cost a large part of its time.
        thread_count = 1 if features.row_count == 1 else read_thread_count(self.n_jobs)
        return compute_predictions(
            *self._get_prediction_inputs(features), response, offset, self._needs_offset, thread_count
        )

    def _get_prediction_inputs(self, features: Features) -> tuple[Features, NDArray[Any], Any]:
        return features, self._get_dense_coef(), self.intercept_

    def _create_objective_options(self, **options: Any) -> ObjectiveOptions:
        return ObjectiveOptions(
            fit_intercept=self.fit_intercept,
            standardize=self.standardize,
            is_classifier=isinstance(self, ClassifierMixin),
            **options,
        )

    def _can_fit_on_workers(self, X: object, loss: str) -> bool:
        """Whether X is a Dask collection, and the Dask solver supports the loss and the class weights."""
        if type(X) is np.ndarray or not is_dask(X) or LOSS_TRAITS[loss].is_nonsmooth:
            return False
        class_weight = getattr(self, "class_weight", None)
        return not (isinstance(class_weight, Mapping) and 0 in class_weight.values())

    def _read_problem(self, dataset: Dataset, options: ObjectiveOptions) -> Problem:
        check_y(dataset.y)
        return read_problem(dataset, options)

    def _create_solver_options(self, **options: Any) -> SolverOptions:
        """The solution barely depends on the seed, so `random_state=None` is a fixed seed for reproducibility."""
        return SolverOptions(
            tol=None if self.tol is None else check_float("tol", self.tol, 0) or None,
            max_epochs=math.inf,
            max_iterations=check_integer("max_iter", self.max_iter, self._min_iterations),
            progress=self.verbose if isinstance(self.verbose, bool) else check_integer("verbose", self.verbose, 0) > 0,
            n_jobs=self.n_jobs,
            random_state=SolverOptions.random_state if self.random_state is None else self.random_state,
            **options,
        )

    def _set_fitted_attributes(self, X: Any, problem: Problem, outcome: SolverOutcome, **attributes: Any) -> Self:
        """Nothing is set before this, so a fit that raises leaves the estimator unchanged."""
        warn_on_failure(outcome, ConvergenceWarning)
        result = (
            problem.create_result(outcome)
            if isinstance(problem, ClassifierProblem)
            else create_result(problem, outcome)
        )
        self._set_feature_attributes(X, problem.schema)
        result.feature_names = self._get_feature_names()
        self.__dict__.update(
            self._format_coefficients(problem, result.coef, result.intercept), result_=result, **attributes
        )
        self._needs_offset = result.needs_offset
        if result.classes is not None:
            self.classes_ = result.classes
        return self

    def _set_feature_attributes(self, X: Any, schema: Schema | None) -> None:
        validate_data(self, X, reset=True, skip_check_array=True)
        if schema and all(spec.levels is None for spec in schema):
            schema = None
        self._categorical_schema = schema
        self._schema = schema or create_numeric_schema(getattr(self, "feature_names_in_", ()))

    def _get_feature_names(self) -> tuple[str, ...] | None:
        return get_feature_names(self._schema)

    def _format_coefficients(self, problem: Problem, coef: FloatArray, intercept: float | FloatArray) -> dict[str, Any]:
        rounded, intercept = problem.round_coefficients(coef, intercept)
        return {
            "coef_": np.atleast_2d(rounded) if isinstance(self, ClassifierMixin) else rounded,
            "intercept_": intercept,
        }


def count_iterations(outcome: SolverOutcome) -> int:
    return max(1, int(outcome.iteration_count))


def _has_probabilities(estimator: LinearClassifier) -> bool:
    if estimator.loss not in PROBABILISTIC_LOSSES:
        raise AttributeError(f"probability estimates are not available for loss={estimator.loss!r}")
    return True


class LinearClassifier(ClassifierMixin, LinearEstimator):
    classes_: NDArray[Any]
    result_: Result
    _multiclass = "ovr"

    def _read_problem(self, dataset: Dataset, options: ObjectiveOptions) -> ClassifierProblem:
        check_y(dataset.y)
        return read_classifier_problem(dataset, options, self.class_weight, self._needs_minimizer())

    def _needs_minimizer(self) -> bool:
        """Whether `fit` solves to the optimum, which must then be finite."""
        return True

    def score(self, X: Any, y: Any, sample_weight: ArrayLike | None = None) -> float:
        """Return the accuracy."""
        sample_weight, X, y = read_scored_rows(X, sample_weight, y=y)
        return float(accuracy_score(y, self.predict(X), sample_weight=sample_weight))

    def decision_function(self, X: Any) -> FloatArray:
        """Return the linear predictors, of shape (n,), or (n, K) for K > 2 classes."""
        return self._compute_response(X, LINEAR_PREDICTOR_RESPONSE)

    def predict(self, X: Any) -> NDArray[Any]:
        """Return the class with the largest linear predictor."""
        class_indices = self._compute_response(X, "label")
        labels: NDArray[Any] = np.asarray(self.classes_).take(class_indices)
        return labels

    @available_if(_has_probabilities)
    def predict_proba(self, X: Any) -> FloatArray:
        """Return each class's probability, for `log_loss` and `modified_huber`."""
        return self._compute_response(X, get_probability_response(self.loss, self._multiclass))

    @available_if(_has_probabilities)
    def predict_log_proba(self, X: Any) -> FloatArray:
        """Return the logarithms of the probabilities, which stay finite where those underflow."""
        return self._compute_response(X, "log " + get_probability_response(self.loss, self._multiclass))


class LinearRegressor(RegressorMixin, LinearEstimator):
    result_: Result
    # Under metadata routing, every method that accepts an offset requests it, so that no score is computed without it.
    __metadata_request__fit = __metadata_request__score = __metadata_request__predict = {"offset": True}  # noqa: RUF012

    def predict(self, X: Any, offset: ArrayLike | None = None) -> FloatArray:
        """Return the fitted values, which under a log link are means. A model fitted with an offset needs one."""
        if type(offset) not in UNINDEXED_TYPES:
            X, offset = align_rows(X, offset=offset)
        return self._compute_response(X, get_mean_response(self.loss), offset)

    def score(self, X: Any, y: Any, sample_weight: ArrayLike | None = None, offset: ArrayLike | None = None) -> float:
        """Return R^2, or for "poisson", "gamma" and "tweedie", D^2: the fraction of the deviance explained."""
        sample_weight, X, y, offset = read_scored_rows(X, sample_weight, y=y, offset=offset)
        predictions = self.predict(X, offset)
        if not LOSS_TRAITS[self.loss].has_log_link:
            return float(r2_score(y, predictions, sample_weight=sample_weight))
        power = get_variance_power(self.loss, self.power)
        return float(d2_tweedie_score(y, predictions, sample_weight=sample_weight, power=power))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = self.loss in LOG_LINK_LOSSES
        return tags

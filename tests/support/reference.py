"""The objective and its derivatives in NumPy, sharing no code with fastsgd."""

from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np
import scipy.sparse as sp
from scipy.special import expit, softmax

CLASSIFICATION_LOSSES = ["log_loss", "squared_hinge", "modified_huber", "hinge"]
SMOOTH_REGRESSION_LOSSES = ["squared_error", "huber", "squared_epsilon_insensitive", "poisson", "gamma", "tweedie"]
SMOOTH_LOSSES = CLASSIFICATION_LOSSES[:3] + SMOOTH_REGRESSION_LOSSES
NONSMOOTH_LOSSES = ["hinge", "epsilon_insensitive", "quantile"]


def to_dense(X):
    return X.toarray() if sp.issparse(X) else np.asarray(X)


def compute_loss_derivatives(problem, y, z):
    """Return the loss and its first and second derivatives in the linear predictor z. Class targets are -1 or +1."""
    residual, hinge = z - y, np.maximum(0, 1 - y * z)
    match problem.loss:
        case "log_loss":
            return np.logaddexp(0, -y * z), -y * expit(-y * z), expit(z) * expit(-z)
        case "squared_hinge":
            return hinge**2, -2 * y * hinge, 2.0 * (hinge > 0)
        case "modified_huber":
            is_linear = hinge > 2
            return (
                np.where(is_linear, -4 * y * z, hinge**2),
                np.where(is_linear, -4 * y, -2 * y * hinge),
                2.0 * (hinge > 0) * ~is_linear,
            )
        case "squared_error":
            return residual**2 / 2, residual, np.ones_like(z)
        case "huber":
            is_quadratic = abs(residual) <= problem.epsilon
            value = np.where(is_quadratic, residual**2 / 2, problem.epsilon * abs(residual) - problem.epsilon**2 / 2)
            return value, residual.clip(-problem.epsilon, problem.epsilon), 1.0 * is_quadratic
        case "squared_epsilon_insensitive":
            excess = np.maximum(0, abs(residual) - problem.epsilon)
            return excess**2, 2 * np.sign(residual) * excess, 2.0 * (excess > 0)
        case "hinge":
            return hinge, -y * (hinge > 0), 0 * z
        case "epsilon_insensitive":
            return (
                np.maximum(0, abs(residual) - problem.epsilon),
                np.sign(residual) * (abs(residual) > problem.epsilon),
                0 * z,
            )
        case "quantile":
            first_derivative = ((residual > 0) - problem.quantile) * (residual != 0)
            return first_derivative * residual, first_derivative, 0 * z
        case "poisson":
            return y * (np.log(np.where(y > 0, y, 1)) - z - 1) + np.exp(z), np.exp(z) - y, np.exp(z)
        case "gamma":
            return z - np.log(y) + y * np.exp(-z) - 1, 1 - y * np.exp(-z), y * np.exp(-z)
        case "tweedie":
            a, b = 2 - problem.power, 1 - problem.power
            first_term, second_term = np.exp(a * z), y * np.exp(b * z * (y > 0))
            return (
                y**a / (a * b) - second_term / b + first_term / a,
                first_term - second_term,
                a * first_term - b * second_term,
            )
    raise ValueError(problem.loss)


@dataclass
class Problem:
    """The fields are `fit`'s arguments. A point has the shape (column_count + 1, output_count), intercept last."""

    X: object
    y: np.ndarray  # classes are 0..K-1
    loss: str
    alpha: float = 1e-4
    fit_intercept: bool = True
    sample_weight: np.ndarray | None = None
    offset: np.ndarray | None = None
    penalty_factor: np.ndarray | None = None
    multiclass: str = "auto"
    epsilon: float = 0.1
    power: float = 1.5
    quantile: float = 0.5
    l1_ratio: float = 0.0
    outliers: tuple[tuple[int, int], ...] = ()  # the rows and columns of huge entries of X; not an argument

    def get_arguments(self):
        return {field.name: getattr(self, field.name) for field in fields(self) if field.name != "outliers"}

    @cached_property
    def output_count(self):
        return int(self.y.max()) + 1 if self.loss in CLASSIFICATION_LOSSES and self.y.max() > 1 else 1

    @property
    def is_softmax(self):
        return self.loss == "log_loss" and self.output_count > 1 and self.multiclass != "ovr"

    @cached_property
    def normalized_weights(self):
        weights = np.ones(len(self.y)) if self.sample_weight is None else self.sample_weight
        return weights / weights.sum()

    @property
    def penalty_strengths(self):
        factors = np.ones(self.X.shape[1]) if self.penalty_factor is None else self.penalty_factor
        return np.append(self.alpha * factors, 0)

    @cached_property
    def design_matrix(self):
        return np.column_stack([to_dense(self.X).astype(float), np.full(len(self.y), float(self.fit_intercept))])

    @cached_property
    def targets(self):
        if self.loss not in CLASSIFICATION_LOSSES:
            return self.y[:, None].astype(float)
        return 2.0 * (self.y[:, None] == (np.arange(self.output_count) if self.output_count > 1 else 1)) - 1

    def split_one_vs_rest(self):
        """Return the independent problems: one for each class under one-vs-rest."""
        if self.output_count == 1 or self.is_softmax:
            return [self]
        offsets = [None] * self.output_count if self.offset is None else self.offset.T
        return [replace(self, y=(self.y == k).astype(int), offset=offsets[k]) for k in range(self.output_count)]

    def compute_row_terms(self, z):
        """Return each row's loss, first and second derivatives (for softmax, probabilities) at z = X w + b."""
        z = z if self.offset is None else z + self.offset.reshape(len(z), -1)
        if not self.is_softmax:
            with np.errstate(over="ignore", invalid="ignore"):
                values, first_derivatives, second_derivatives = compute_loss_derivatives(self, self.targets, z)
            return values.sum(axis=1), first_derivatives, second_derivatives
        is_true_class, probabilities = self.targets > 0, softmax(z, axis=1)
        return np.logaddexp.reduce(z - z[is_true_class][:, None], axis=1), probabilities - is_true_class, probabilities

    def compute_objective(self, point):
        point = point.astype(np.longdouble)
        losses = self.compute_row_terms(self.design_matrix @ point)[0]
        penalty = self.l1_ratio * abs(point) + (1 - self.l1_ratio) * point**2 / 2
        return float(self.normalized_weights @ losses + self.penalty_strengths @ penalty.sum(axis=1))

    def estimate_rounding_error(self, point):
        """Return the change in F from a relative error of 2^-52 in each term of the linear predictors."""
        with np.errstate(over="ignore", invalid="ignore"):
            z, error = self.design_matrix @ point, 2.0**-52 * abs(self.design_matrix) @ abs(point)
            error *= np.sign(self.compute_row_terms(z)[1])
            return abs(
                float(self.normalized_weights @ (self.compute_row_terms(z + error)[0] - self.compute_row_terms(z)[0]))
            )

    def compute_row_gradients(self, point):
        """Return the gradient of each row's weighted loss, whose mean is the gradient without the penalty."""
        first_derivatives = self.compute_row_terms(self.design_matrix @ point)[1]
        first_derivatives = first_derivatives * (len(self.y) * self.normalized_weights)[:, None]
        return self.design_matrix[:, :, None] * first_derivatives[:, None, :]

    def compute_gradient(self, point):
        """Return the gradient of all but the L1 penalty."""
        penalty_gradient = (1 - self.l1_ratio) * self.penalty_strengths[:, None] * point
        return self.compute_row_gradients(point).mean(axis=0) + penalty_gradient

    def make_zero_point(self):
        return np.zeros((self.X.shape[1] + 1, self.output_count))


def get_point(result):
    return np.vstack([np.atleast_2d(result.coef).T, np.atleast_1d(result.intercept)])

"""A benchmark's problem, with its objective computed in NumPy."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import logsumexp, xlogy

CLASSIFICATION_LOSSES = ("log_loss", "hinge", "squared_hinge")
LOSSES = {
    "log_loss": lambda y, z: np.logaddexp(0, (1 - 2 * y) * z),
    "hinge": lambda y, z: np.maximum(0, 1 + (1 - 2 * y) * z),
    "squared_hinge": lambda y, z: np.maximum(0, 1 + (1 - 2 * y) * z) ** 2,
    "squared_error": lambda y, z: (y - z) ** 2 / 2,
    "poisson": lambda y, z: xlogy(y, y) - y * z - y + np.exp(z),
    "quantile": lambda y, z: abs(y - z) / 2,
}


@dataclass
class Task:
    X: Any
    y: np.ndarray  # classes are 0..K-1
    loss: str = "log_loss"
    alpha: float = 1e-4
    l1_ratio: float = 0.0

    @property
    def is_multiclass(self) -> bool:
        return self.loss in CLASSIFICATION_LOSSES and self.y.max() > 1

    def compute_objective(self, coef: np.ndarray, intercept: Any) -> float:
        w = np.asarray(coef, float).reshape(-1, self.X.shape[1])
        z = self.X @ w.T + np.ravel(intercept)
        if self.is_multiclass and self.loss == "log_loss":
            losses = logsumexp(z, axis=1) - z[np.arange(len(z)), self.y]
        else:
            labels = self.y[:, None] == np.arange(len(w)) if self.is_multiclass else self.y[:, None]
            losses = LOSSES[self.loss](labels.astype(float), z).sum(axis=1)
        return float(
            losses.mean() + self.alpha * (self.l1_ratio * abs(w).sum() + (1 - self.l1_ratio) * (w**2).sum() / 2)
        )

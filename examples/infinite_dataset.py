"""Minimizes an expectation by simulation. It stops when the gradient and its standard error are small."""

import fastsgd
import numpy as np

MEANS, STANDARD_DEVIATIONS = np.array([0.02, 0.05, 0.08]), np.array([0.15, 0.2, 0.4])


def compute_loss(holdings: np.ndarray, draw: fastsgd.Draw) -> tuple[float, np.ndarray]:
    returns = np.random.default_rng(draw.seed).normal(MEANS, STANDARD_DEVIATIONS, (draw.size, 3))
    losses = np.exp(-returns @ holdings)
    return losses.mean(), -losses @ returns / draw.size


result = fastsgd.minimize(compute_loss, np.zeros(3), None, tol=1e-2)
print(result, "\nholdings:", result.x, "\nthe closed form:", MEANS / STANDARD_DEVIATIONS**2)
assert np.allclose(result.x, MEANS / STANDARD_DEVIATIONS**2, atol=0.05)

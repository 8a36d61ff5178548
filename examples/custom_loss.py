"""Fits a damped wave to noisy readings under Cauchy's loss, which ignores outliers."""

import fastsgd
import numpy as np

rng = np.random.default_rng(0)
time = rng.uniform(0, 4, 200_000)
reading = 2 * np.exp(-0.7 * time) * np.sin(3 * time) + 0.3 * rng.standard_cauchy(len(time))


def compute_cauchy_loss(x: np.ndarray, rows: np.ndarray) -> tuple[float, np.ndarray]:
    (amplitude, decay, frequency), t = x, time[rows]
    envelope = np.exp(-decay * t)
    wave = envelope * np.sin(frequency * t)
    residual = amplitude * wave - reading[rows]
    jacobian = np.array([wave, -t * amplitude * wave, t * amplitude * envelope * np.cos(frequency * t)])
    return np.log1p(residual**2).mean(), jacobian @ (2 * residual / (1 + residual**2)) / len(rows)


start = np.array([1.0, 1.0, 2.5])
assert fastsgd.check_gradient(compute_cauchy_loss, start, len(time)) < 1e-6
result = fastsgd.minimize(compute_cauchy_loss, start, len(time))
print(result, "\namplitude, decay and frequency:", result.x)
assert np.allclose(result.x, [2, 0.7, 3], atol=0.03)

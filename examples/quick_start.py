"""Logistic regression on raw columns whose scales differ a thousandfold."""

import fastsgd
import numpy as np

rng = np.random.default_rng(0)
age, income = rng.uniform(18, 80, 100_000), rng.lognormal(10.5, 0.6, 100_000)
X = np.column_stack([age, income])
bought = 0.04 * age + 3e-5 * income - 3 + rng.logistic(size=len(X)) > 0

result = fastsgd.fit(X, bought)
print(result)
print(result.summary())
print(result.predict_proba([[35, 60_000]]))

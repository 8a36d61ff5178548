"""Completes a matrix of ratings from a tenth of its entries. A row is one rating."""

import fastsgd
import numpy as np
import scipy.sparse as sp

USER_COUNT, ITEM_COUNT, RANK, RATING_COUNT, ALPHA = 600, 400, 3, 24_000, 1e-5
rng = np.random.default_rng(0)
true_ratings = rng.normal(size=(USER_COUNT, RANK)) @ rng.normal(size=(RANK, ITEM_COUNT))
user, item = rng.integers(USER_COUNT, size=RATING_COUNT), rng.integers(ITEM_COUNT, size=RATING_COUNT)
rating = true_ratings[user, item] + 0.1 * rng.normal(size=RATING_COUNT)


def compute_squared_error(factors: np.ndarray, rows: np.ndarray) -> tuple[float, np.ndarray]:
    """`factors` has a row for each user, then one for each item."""
    left, right = factors[:USER_COUNT], factors[USER_COUNT:]
    error = (left[user[rows]] * right[item[rows]]).sum(axis=1) - rating[rows]
    errors = sp.coo_array((error / len(rows), (user[rows], item[rows])), (USER_COUNT, ITEM_COUNT))
    loss = (error**2).mean() / 2 + ALPHA / 2 * (factors**2).sum()
    return loss, np.vstack([errors @ right, errors.T @ left]) + ALPHA * factors


result = fastsgd.minimize(compute_squared_error, 0.1 * rng.normal(size=(USER_COUNT + ITEM_COUNT, RANK)), RATING_COUNT)
error = np.std(result.x[:USER_COUNT] @ result.x[USER_COUNT:].T - true_ratings)
print(result, f"\nerror over the whole matrix: {error:.3f}")
assert error < 0.1

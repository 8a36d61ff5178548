"""Chooses `l1_ratio` and `alpha` from cross-validation scores, and extends a default grid.

A grid has a row of decreasing alphas for each `l1_ratio`. Its scores have the shape (folds, l1_ratios, alphas).
"""

import math
from collections.abc import Callable

import numpy as np

from .._input.arrays import FloatArray

SELECTION_RULES = ("best", "one_standard_error")
EXTENSION_FACTOR = 10  # the ratio of alphas that one extension spans
MAX_EXTENSION_COUNT = 6
MIN_IMPROVEMENT = 1e-4  # relative, of the best mean score, for a further extension: ten times the default tol


def _find_best(scores: FloatArray) -> tuple[int, int, float]:
    """Return the indices of the best `l1_ratio` and `alpha`, and their mean score. A tie goes to the larger alpha."""
    means = scores.mean(axis=0)
    if np.isnan(means).all():
        raise ValueError("scoring gives NaN for every alpha")
    ratio_index, alpha_index = divmod(int(np.nanargmax(means)), means.shape[1])
    return ratio_index, alpha_index, float(means[ratio_index, alpha_index])


def select_indices(scores: FloatArray, rule: str) -> tuple[int, int]:
    """Return the indices of the `l1_ratio` and the `alpha` that `rule` chooses."""
    ratio_index, alpha_index, best_score = _find_best(scores)
    if rule == "best":
        return ratio_index, alpha_index
    if len(scores) < 2:
        raise ValueError("selection_rule='one_standard_error' needs at least two splits, but cv gives one")
    standard_error = scores[:, ratio_index, alpha_index].std(ddof=1) / math.sqrt(len(scores))
    return ratio_index, int(np.argmax(scores[:, ratio_index].mean(axis=0) >= best_score - standard_error))


def extend_grid(
    grid: FloatArray, scores: FloatArray, score_grid: Callable[[FloatArray], tuple[FloatArray, list[str]]]
) -> tuple[FloatArray, FloatArray]:
    """Continue a geometric grid past the end that has the best score, for as long as that improves the score.

    `score_grid` also returns the convergence failures. One ends the search, without that extension.
    """
    if grid.shape[1] < 2:
        return grid, scores
    ratios = np.minimum(grid[:, :1] / grid[:, 1:2], EXTENSION_FACTOR)
    factors = ratios ** np.arange(1, math.ceil(math.log(EXTENSION_FACTOR, ratios.max())) + 1)
    previous_score = -math.inf
    for _ in range(MAX_EXTENSION_COUNT):
        _, alpha_index, score = _find_best(scores)
        if 0 < alpha_index < grid.shape[1] - 1 or not score - previous_score > MIN_IMPROVEMENT * abs(score):
            break
        previous_score = score
        extension = grid[:, :1] * factors[:, ::-1] if alpha_index == 0 else grid[:, -1:] / factors
        extension_scores, failures = score_grid(extension)
        if failures:
            break
        order = -1 if alpha_index == 0 else 1
        grid, scores = np.hstack([grid, extension][::order]), np.dstack([scores, extension_scores][::order])
    return grid, scores

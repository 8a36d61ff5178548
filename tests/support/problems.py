"""Seeded problems: well-conditioned ones for single features, and ill-conditioned ones for the guarantee."""

import numpy as np
import scipy.sparse as sp

from tests.support.reference import CLASSIFICATION_LOSSES, NONSMOOTH_LOSSES, SMOOTH_LOSSES, Problem


def draw_targets(rng, loss, linear_predictors, noise=1.0):
    """Return noisy targets for `loss`. `linear_predictors` has one column, or one for each class."""
    z = linear_predictors[:, 0]
    if loss in CLASSIFICATION_LOSSES:
        scores = linear_predictors if linear_predictors.shape[1] > 1 else np.column_stack([0 * z, z])
        labels = (scores + noise * rng.gumbel(size=scores.shape)).argmax(axis=1)
        labels[: scores.shape[1]] = range(scores.shape[1])
        return labels
    mean = np.exp(z.clip(-4, 4))
    if loss == "gamma":
        return mean * rng.gamma(2, size=len(z))
    if loss in ("poisson", "tweedie"):
        counts = np.append(1, rng.poisson(mean[1:]))
        return counts * (1.0 if loss == "poisson" else rng.gamma(3, size=len(z)))
    return z + noise * rng.standard_t(4, len(z))


def make_well_conditioned_problem(
    loss="log_loss", row_count=300, column_count=7, class_count=2, seed=0, density=1.0, has_extras=False, **options
):
    """Return a problem with normal features. `has_extras` adds `sample_weight`, `offset` and `penalty_factor`."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(row_count, column_count)) * (rng.random((row_count, column_count)) < density)
    output_count = class_count if class_count > 2 else 1
    y = draw_targets(
        rng, loss, X @ rng.normal(size=(column_count, output_count)) / np.sqrt(column_count * density) + 0.3
    )
    if has_extras:
        weights = rng.integers(0, 4, row_count) * rng.uniform(0.5, 2, row_count)
        options["sample_weight"] = weights + (np.arange(row_count) < class_count)
        options["offset"] = 0.3 * rng.normal(size=(row_count, output_count) if output_count > 1 else row_count)
        options["penalty_factor"] = rng.integers(0, 3, column_count).astype(float)
    return Problem(X, y, loss, **{"alpha": 1e-2, **options})


def make_least_squares_problem(row_count=200, column_count=5, noise=1.0, seed=0, scales=1.0):
    """Return an unpenalized problem without an intercept, whose minimum is 0 at noise=0."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(row_count, column_count)) * scales
    return Problem(
        X, X @ rng.normal(size=column_count) + noise * rng.normal(size=row_count), "squared_error", 0.0, False
    )


def make_ill_conditioned_features(rng, row_count, column_count):
    """Return X, and its columns before they were scaled and shifted."""
    Z = (
        rng.standard_t(2.5, (row_count, column_count))
        if rng.random() < 0.3
        else rng.normal(size=(row_count, column_count))
    )
    if rng.random() < 0.5:
        factor_count = rng.integers(1, 4)
        Z = Z * 10 ** rng.uniform(-2.5, 0)
        Z += rng.normal(size=(row_count, factor_count)) @ rng.normal(size=(factor_count, column_count))
    is_indicator = rng.random(column_count) < rng.choice([0, 0.3, 0.95])
    rates = 10 ** rng.uniform(np.log10(2 / row_count), -0.5, is_indicator.sum())
    Z[:, is_indicator] = rng.random((row_count, is_indicator.sum())) < rates
    scales = 10 ** rng.uniform(-3, 4, column_count) if rng.random() < 0.7 else np.ones(column_count)
    shifts = (
        rng.normal(size=column_count)
        * 10 ** rng.uniform(-1, 3, column_count)
        * (rng.random(column_count) < rng.choice([0, 0.5]))
    )
    return (Z + shifts) * scales, Z


def make_wide_features(rng, row_count, column_count):
    Z = rng.exponential(size=(row_count, column_count))
    Z *= rng.random(Z.shape) < rng.uniform(1, 30) / np.arange(1, column_count + 1)
    Z += (rng.random() < 0.25) * rng.normal(size=Z.shape) * (np.arange(column_count) < 400)
    Z /= np.sqrt((Z**2).sum() / row_count)
    return Z * 10 ** (rng.choice([0, 0, 1]) * rng.uniform(-2, 3, column_count)), Z * np.sqrt(column_count)


def make_ill_conditioned_problem(seed, max_rows=60_000, is_nonsmooth=False, has_l1=False, is_wide=False):
    """Return a problem and a tolerance."""
    rng = np.random.default_rng(seed)
    loss = str(rng.choice(NONSMOOTH_LOSSES if is_nonsmooth else [*SMOOTH_LOSSES, "log_loss", "log_loss", "log_loss"]))
    class_count = int(rng.choice([2, 2, 3, 5])) if loss in CLASSIFICATION_LOSSES else 0
    output_count = class_count if class_count > 2 else 1
    row_count = int(np.exp(rng.uniform(np.log(30), np.log(max_rows / output_count))))
    column_count = int(np.exp(rng.uniform(0, np.log(120 / np.sqrt(output_count)))))
    if is_wide:
        row_count, column_count = int(rng.integers(30, 200)), int(10 ** rng.uniform(2.5, 3.7) / output_count)
    X, Z = (make_wide_features if is_wide else make_ill_conditioned_features)(rng, row_count, column_count)
    linear_predictors = (
        Z @ rng.normal(size=(column_count, output_count)) * 10 ** rng.uniform(-0.5, 0.7) / np.sqrt(column_count)
    )
    y = draw_targets(rng, loss, linear_predictors + rng.normal(size=output_count), noise=10 ** rng.uniform(-1, 0.3))
    if loss not in CLASSIFICATION_LOSSES:
        y = y * 10 ** rng.uniform(-1, 2)
    if rng.random() < 0.3:
        order = np.argsort(y, kind="stable")
        X, y = X[order], y[order]
    layout = rng.choice([np.ascontiguousarray, np.ascontiguousarray, np.asfortranarray, sp.csr_array])
    problem = Problem(
        layout(X.astype(np.float32) if rng.random() < 0.2 else X),
        y,
        loss,
        alpha=0.0 if rng.random() < 0.25 and not (has_l1 or is_wide) else 10 ** rng.uniform(-6 if is_wide else -9, -1),
        fit_intercept=bool(rng.random() < 0.85),
        sample_weight=rng.lognormal(size=row_count) if rng.random() < 0.25 else None,
        offset=0.5 * rng.normal(size=(row_count, output_count) if output_count > 1 else row_count)
        if rng.random() < 0.15
        else None,
        penalty_factor=rng.choice([0, 1, 10.0], column_count) if rng.random() < 0.15 else None,
        multiclass="ovr" if rng.random() < 0.3 else "auto",
    )
    tol = 10 ** rng.uniform(-9, -2)
    problem.l1_ratio, problem.quantile = has_l1 * rng.choice([1, 1, 0.5, 0.05]), rng.choice([0.5, 0.1, 0.97])
    if is_wide and problem.penalty_factor is not None:
        problem.penalty_factor[5:] += 0.5
    return problem, tol


def draw_problem(rng, X, Z, losses, **options):
    """Return a problem on X whose targets depend on the standardized columns Z, and a tolerance."""
    loss = str(rng.choice(losses))
    output_count = int(rng.choice([1, 1, 3])) if loss in CLASSIFICATION_LOSSES and Z.size < 10**6 else 1
    y = draw_targets(rng, loss, Z @ rng.normal(size=(Z.shape[1], output_count)) / np.sqrt(Z.shape[1]) + 0.3)
    problem = Problem(
        X,
        y,
        loss,
        alpha=0.0 if rng.random() < 0.3 and not options.get("l1_ratio") else 10 ** rng.uniform(-7, -2),
        fit_intercept=bool(rng.random() < 0.85),
        sample_weight=rng.lognormal(size=len(y)) if rng.random() < 0.2 else None,
        multiclass="ovr" if rng.random() < 0.3 else "auto",
        **options,
    )
    return problem, 10 ** rng.uniform(-8, -2)


def make_outlier_problem(seed, max_rows, is_nonsmooth=False, has_l1=False):
    """Return a problem with one to three entries of magnitude 1e6 to 1e36 in X, and a tolerance."""
    rng = np.random.default_rng(seed)
    row_count, column_count = int(np.exp(rng.uniform(np.log(200), np.log(max_rows)))), int(rng.integers(3, 25))
    Z = rng.normal(size=(row_count, column_count)) + 0.5 * rng.normal(size=(row_count, 1))
    Z *= rng.random(Z.shape) < rng.choice([1, 1, 0.3])
    X, outlier_count = Z.copy(), rng.choice([1, 1, 2, 3])
    row_indices = rng.choice(row_count, outlier_count, replace=False)
    column_indices = rng.choice(column_count, outlier_count, replace=False)
    X[row_indices, column_indices] = rng.choice([-1, 1], outlier_count) * 10 ** rng.uniform(6, 36, outlier_count)
    layout = rng.choice([np.ascontiguousarray, np.float32, sp.csr_array])
    losses = NONSMOOTH_LOSSES if is_nonsmooth else [*SMOOTH_LOSSES, "log_loss", "log_loss", "log_loss"]
    l1_ratio = has_l1 * rng.choice([1, 0.5])
    return draw_problem(
        rng, layout(X), Z, losses, l1_ratio=l1_ratio, outliers=tuple(zip(row_indices, column_indices, strict=True))
    )


def make_large_problem(seed, max_rows):
    """Return a tall problem in one of the packed layouts, or dense with an outlier, and a tolerance."""
    rng = np.random.default_rng(seed)
    layout = ["mixed", "sparse rows", "quantized", "dense"][seed % 4]
    row_count = int(rng.uniform(0.25, 1) * max_rows)
    if layout == "mixed":
        levels = [np.eye(k)[rng.choice(k, row_count, p=rng.dirichlet(np.full(k, 2)))] for k in (5, 12, 20)]
        Z = np.hstack([rng.normal(size=(row_count, 3)), *levels])
        X = Z * 10 ** rng.uniform(-2, 3, Z.shape[1])
    elif layout == "sparse rows":
        X = Z = rng.normal(size=(row_count, 30)) * (rng.random((row_count, 30)) < 0.08)
    elif layout == "quantized":  # only an X of at least 16 MB is quantized
        codes = rng.binomial(255, rng.uniform(0.1, 0.9, 32), (max(row_count // 3, 66_000), 32))
        X, Z = codes / 255, (codes - codes.mean(axis=0)) / 7
    else:
        Z = rng.normal(size=(row_count, 12))
        X = Z + 10 ** rng.uniform(0, 6, 12) * (np.arange(12) > 8)
    outliers = ((int(rng.integers(len(X))), 0),) if rng.random() < 0.3 else ()
    X = X.copy()
    for row, column in outliers:
        X[row, column] = 10 ** rng.uniform(6, 36)
    return draw_problem(rng, X, Z, [*SMOOTH_LOSSES, "log_loss", "log_loss"], outliers=outliers)

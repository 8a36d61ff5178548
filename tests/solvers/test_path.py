"""Paths, and cross-validation along them."""

from dataclasses import replace

import fastsgd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LassoCV, lasso_path
from sklearn.model_selection import GroupKFold, KFold, cross_val_score

from tests.support.problems import make_ill_conditioned_problem, make_well_conditioned_problem
from tests.support.reference import get_point


def fit_path(problem, **options):
    return fastsgd.path(
        **{name: value for name, value in problem.get_arguments().items() if name != "alpha"}, **options
    )


def assert_path_within_tolerance(problem, path, tol):
    for alpha, result in zip(path.alphas, path.results, strict=True):
        problem_at_alpha = replace(problem, alpha=alpha)
        assert result.converged
        assert_allclose(result.objective, problem_at_alpha.compute_objective(get_point(result)), rtol=1e-8)
        assert result.objective * (1 - tol) <= fastsgd.fit(**problem_at_alpha.get_arguments(), tol=tol / 100).objective


@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
@pytest.mark.parametrize(
    ("loss", "class_count"), [("log_loss", 2), ("log_loss", 3), ("hinge", 3), ("poisson", 0), ("quantile", 0)]
)
@pytest.mark.parametrize(("row_count", "column_count", "density"), [(8000, 20, 1), (600, 900, 0.02), (40, 400, 1)])
def test_each_path_point_is_optimal(row_count, column_count, density, loss, class_count, l1_ratio):
    problem = make_well_conditioned_problem(
        loss, row_count, column_count, class_count, density=density, l1_ratio=l1_ratio
    )
    problem.X = sp.csr_array(problem.X) if density < 1 else problem.X
    assert_path_within_tolerance(problem, fit_path(problem, alphas=np.geomspace(0.03, 0.003, 4), tol=1e-5), 1e-5)


@pytest.mark.parametrize("seed", range(12))
def test_ill_conditioned_path_is_optimal(seed):
    problem, _ = make_ill_conditioned_problem(seed, 5000, is_nonsmooth=seed % 4 == 0, has_l1=seed % 2)
    problem.penalty_factor = None
    assert_path_within_tolerance(problem, fit_path(problem, alphas=8, standardize=False), 1e-6)


def test_lasso_path_matches_scikit_learn():
    problem = make_well_conditioned_problem("squared_error", l1_ratio=1.0, fit_intercept=False)
    path = fit_path(problem, standardize=False)
    alphas, coefs, _ = lasso_path(problem.X, problem.y, alphas=path.alphas, tol=1e-14)
    assert alphas[0] == pytest.approx(abs(problem.X.T @ problem.y).max() / 300, rel=1e-5)
    assert_allclose(path.coefs, coefs.T, atol=1e-8)


@pytest.mark.parametrize("loss", ["log_loss", "poisson", "huber"])
def test_l1_grid_starts_where_first_penalized_feature_enters(loss):
    problem = make_well_conditioned_problem(loss, has_extras=True, l1_ratio=0.7)
    path = fit_path(problem)
    assert not path.coefs[0, problem.penalty_factor > 0].any()
    weaker = replace(problem, alpha=0.99 * path.alphas[0])
    assert (
        fastsgd.fit(**weaker.get_arguments(), standardize=path.results[0].feature_scales)
        .coef[problem.penalty_factor > 0]
        .any()
    )


@pytest.mark.parametrize("target_unit", [1e-6, 1, 1e6])
def test_ridge_grid_spans_null_to_unpenalized_model(target_unit):
    problem = make_well_conditioned_problem("squared_error", alpha=0)
    problem.X, problem.y = problem.X * np.geomspace(0.1, 1000, 7), problem.y * target_unit
    path, unpenalized = fit_path(problem), fastsgd.fit(**problem.get_arguments())
    assert path.coefs.shape == (30, 7)
    assert (abs(path.coefs[0]) < 0.2 * abs(unpenalized.coef)).all()
    assert_allclose(path.coefs[-1], unpenalized.coef, rtol=0.01)


def test_alphas_keep_their_order_and_may_repeat_or_be_zero():
    problem = make_well_conditioned_problem()
    path = fit_path(problem, alphas=[0.01, 0, 1, 0.01, 0.02])
    assert_array_equal(path.alphas, [0.01, 0, 1, 0.01, 0.02])
    assert_path_within_tolerance(problem, path, 1e-9)
    assert fit_path(problem, alphas=[0.1, 0.05], solver="lbfgs").results[1].converged


@pytest.mark.parametrize("options", [{"alphas": []}, {"alphas": [-1]}, {"alphas": 0.1}, {"alpha": 1}, {"labels": True}])
def test_invalid_option_raises_with_its_name(options):
    with pytest.raises((ValueError, TypeError), match=next(iter(options))):
        fastsgd.path(np.eye(2), [0, 1], **options)


def test_plot_labels_each_coefficient_with_feature_name():
    problem = make_well_conditioned_problem(column_count=2)
    path = fastsgd.path(pd.DataFrame(problem.X, columns=["_a", r"$\nonsense$"]), problem.y)
    figure = path.plot()
    figure.canvas.draw()
    lines_by_label = {
        text.get_text(): line for text, line in zip(figure.legends[0].get_texts(), figure.axes[0].lines, strict=True)
    }
    assert_array_equal(lines_by_label[r"$\nonsense$"].get_ydata(), path.coefs[::-1, 1])


def test_cross_validation_matches_lasso_cv():
    problem = make_well_conditioned_problem("squared_error", column_count=40)
    actual = fastsgd.SGDRegressorCV(penalty="l1", alphas=10, cv=KFold(5), standardize=False).fit(problem.X, problem.y)
    expected = LassoCV(alphas=actual.alphas_, tol=1e-12).fit(problem.X, problem.y)
    assert_allclose(-2 * actual.scores_, expected.mse_path_.T, rtol=1e-6)
    assert actual.alpha_ == expected.alpha_
    assert_allclose(actual.coef_, expected.coef_, atol=1e-7)


@pytest.mark.parametrize("scoring", [None, "neg_mean_poisson_deviance"])
def test_scores_use_sample_weight_offset_and_groups(scoring):
    problem = make_well_conditioned_problem("poisson", has_extras=True)
    groups = np.arange(300) % 7
    alphas = [0.01, 1, 0.1]
    problem.penalty_factor = None
    model = fastsgd.SGDRegressorCV("poisson", alphas=alphas, cv=GroupKFold(3), scoring=scoring)
    model.fit(problem.X, problem.y, problem.sample_weight, groups, problem.offset)
    for scores, split in zip(model.scores_, GroupKFold(3).split(problem.X, problem.y, groups), strict=True):
        train, test = (
            replace(
                problem,
                X=problem.X[i],
                y=problem.y[i],
                sample_weight=problem.sample_weight[i],
                offset=problem.offset[i],
                alpha=0,
            )
            for i in split
        )
        losses = [
            test.compute_objective(get_point(fastsgd.fit(**replace(train, alpha=alpha).get_arguments())))
            for alpha in alphas
        ]
        assert_allclose(-scores, np.array(losses) * (2 if scoring else 1), rtol=1e-8)


@pytest.mark.parametrize("scoring", ["accuracy", "neg_log_loss", "roc_auc_ovr"])
def test_scorer_matches_cross_val_score(scoring):
    problem = make_well_conditioned_problem(class_count=3)
    y = np.array(["x", "y", "z"])[problem.y]
    model = fastsgd.SGDClassifierCV("log_loss", alphas=[0.1], cv=KFold(3), scoring=scoring).fit(
        sp.coo_array(problem.X), y
    )
    estimator = fastsgd.SGDClassifier("log_loss", alpha=0.1)
    assert_allclose(model.scores_[:, 0], cross_val_score(estimator, problem.X, y, cv=KFold(3), scoring=scoring))


@pytest.mark.parametrize("scoring", [None, "neg_log_loss"])
def test_singleton_class_does_not_change_selected_alpha(scoring):
    problem = make_well_conditioned_problem(class_count=3)
    options = {"alphas": np.geomspace(100, 1e-3, 6), "cv": KFold(3), "scoring": scoring}
    expected = fastsgd.SGDClassifierCV("log_loss", **options).fit(problem.X, problem.y)
    problem.y[7] = 3
    model = fastsgd.SGDClassifierCV("log_loss", **options).fit(problem.X, problem.y)
    assert model.alpha_ == expected.alpha_
    assert_allclose(model.scores_, expected.scores_, atol=0.05)


@pytest.mark.parametrize("l1_ratio", [0, 1])
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("kind", ["raw", "sparse", "constant", "collinear", "exact"])
def test_tall_least_squares_needs_one_gram_matrix(kind, fit_intercept, l1_ratio):
    problem = make_well_conditioned_problem(
        "squared_error", 3000, density=0.4, has_extras=True, l1_ratio=l1_ratio, fit_intercept=fit_intercept
    )
    if kind == "exact":
        problem.y = problem.X[:, 0] + problem.offset
    first_columns = {
        "raw": 1e3 * (problem.X[:, 0] + 5),
        "constant": 0 * problem.y,
        "collinear": problem.X[:, 1] + 1e-9 * problem.y,
    }
    problem.X[:, 0] = first_columns.get(kind, problem.X[:, 0])
    problem.X = sp.csr_array(problem.X) if kind == "sparse" else problem.X
    problem.penalty_factor = problem.penalty_factor + 1
    path = fit_path(problem, alphas=np.geomspace(0.1, 1e-4, 5))
    assert_path_within_tolerance(problem, path, 1e-6)
    assert (path.results[0].history["batch_size"][-1] == 8) == (kind not in ("collinear", "exact"))

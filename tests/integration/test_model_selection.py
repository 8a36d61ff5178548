"""How the CV estimators split the rows, extend their grids and choose among the scores."""

import fastsgd
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import ElasticNetCV
from sklearn.metrics import mean_tweedie_deviance
from sklearn.model_selection import KFold, StratifiedKFold, cross_val_score

from tests.support.problems import make_well_conditioned_problem

REGRESSION = make_well_conditioned_problem("squared_error", 100, 30)
X, Y = REGRESSION.X, REGRESSION.y + REGRESSION.X[:, :5].sum(axis=1)
ALPHAS = np.geomspace(3, 1e-3, 12)


@pytest.mark.parametrize("random_state", [None, 7])
@pytest.mark.parametrize(("name", "splitter"), [("SGDRegressorCV", KFold), ("SGDClassifierCV", StratifiedKFold)])
def test_fold_count_shuffles_reproducibly(name, splitter, random_state):
    cv = splitter(3, shuffle=True, random_state=random_state or 0)
    actual, expected = (
        getattr(fastsgd, name)("squared_error", alphas=[0.1], cv=folds, random_state=random_state).fit(X, Y > 0)
        for folds in (3, cv)
    )
    assert_array_equal(actual.scores_, expected.scores_)


def test_rows_of_weight_zero_do_not_change_the_folds():
    weights = np.arange(100) % 4 > 0
    expected = fastsgd.SGDRegressorCV(alphas=4).fit(X[weights], Y[weights])
    assert_allclose(fastsgd.SGDRegressorCV(alphas=4).fit(X, Y, weights).scores_, expected.scores_, rtol=1e-8)


def test_each_fold_is_standardized_by_its_training_rows():
    skewed, options = np.exp(X), {"cv": KFold(3), "scoring": "r2"}
    model = fastsgd.SGDRegressorCV(alphas=[0.5], standardize=True, **options).fit(skewed, Y)
    expected = cross_val_score(fastsgd.SGDRegressor(alpha=0.5, standardize=True), skewed, Y, **options)
    assert_allclose(model.scores_[:, 0], expected, rtol=1e-7)


def test_l1_ratio_list_matches_elastic_net_cv():
    options = {"alphas": ALPHAS, "l1_ratio": [0.9, 0.1, 0.5], "cv": KFold(3)}
    model = fastsgd.SGDRegressorCV(penalty="elasticnet", **options).fit(X, Y)
    expected = ElasticNetCV(tol=1e-12, max_iter=10**5, **options).fit(X, Y)
    assert_allclose(-2 * model.scores_, expected.mse_path_.transpose(2, 0, 1), rtol=1e-6)
    assert (model.alpha_, model.l1_ratio_) == (expected.alpha_, expected.l1_ratio_)
    assert_allclose(model.coef_, expected.coef_, atol=1e-7)


def test_each_l1_ratio_has_its_own_default_grid():
    model = fastsgd.SGDRegressorCV(penalty="elasticnet", l1_ratio=[0, 0.5, 1], alphas=8).fit(X, Y)
    for index, l1_ratio in enumerate([0, 0.5, 1]):
        single = fastsgd.SGDRegressorCV(penalty="elasticnet", l1_ratio=l1_ratio, alphas=8).fit(X, Y)
        assert_allclose(model.alphas_[index], single.alphas_)
        assert_allclose(model.scores_[:, index], single.scores_)


def test_one_standard_error_rule_takes_the_largest_alpha_within_one_standard_error():
    best_score_model = fastsgd.SGDRegressorCV(alphas=ALPHAS[::-1]).fit(X, Y)
    model = fastsgd.SGDRegressorCV(alphas=ALPHAS[::-1], selection_rule="one_standard_error").fit(X, Y)
    means, errors = best_score_model.scores_.mean(axis=0), best_score_model.scores_.std(axis=0, ddof=1) / np.sqrt(5)
    assert (
        model.alpha_
        == best_score_model.alphas_[means >= means.max() - errors[means.argmax()]].max()
        > best_score_model.alpha_
    )
    assert_allclose(model.coef_, fastsgd.fit(X, Y, alpha=model.alpha_).coef, rtol=1e-7)


def test_penalty_factor_applies_to_the_folds_and_the_final_fit():
    factors = np.arange(30) > 1
    model = fastsgd.SGDRegressorCV(penalty="l1", alphas=[100], cv=KFold(3), scoring="r2", penalty_factor=factors)
    unpenalized = fastsgd.SGDRegressor(alpha=0)
    assert_allclose(model.fit(X, Y).coef_, np.append(unpenalized.fit(X[:, :2], Y).coef_, np.zeros(28)), rtol=1e-7)
    assert_allclose(model.scores_[:, 0], cross_val_score(unpenalized, X[:, :2], Y, cv=KFold(3)), rtol=1e-7)


def test_default_grid_extends_to_a_weaker_penalty():
    rng = np.random.default_rng(0)
    collinear = rng.normal(size=(200, 1)) + 1e-3 * rng.normal(size=(200, 2))
    y = collinear @ [1000, -1000] + 0.1 * rng.normal(size=200)
    model, initial = fastsgd.SGDRegressorCV().fit(collinear, y), fastsgd.path(collinear, y).alphas
    assert_array_equal(model.alphas_[:30], initial)
    assert model.alpha_ < initial[-1] / 1000
    assert model.score(collinear, y) > 0.99
    explicit = fastsgd.SGDRegressorCV(alphas=model.alphas_, standardize=True).fit(collinear, y)
    assert_allclose(model.scores_, explicit.scores_, rtol=1e-4)


def test_default_grid_extends_to_a_stronger_penalty():
    def score_shrinkage(estimator, X, y):
        return -np.abs(estimator.coef_).sum()

    model, initial = fastsgd.SGDRegressorCV(scoring=score_shrinkage).fit(X, Y), fastsgd.path(X, Y).alphas
    assert_array_equal(model.alphas_[-30:], initial)
    assert (np.diff(model.alphas_) < 0).all()
    assert (np.diff(model.scores_) < 0).all()
    assert model.alpha_ > 1000 * initial[0]
    assert_array_equal(fastsgd.SGDRegressorCV(alphas=initial, scoring=score_shrinkage).fit(X, Y).alphas_, initial)


@pytest.mark.parametrize("name", ["SGDRegressor", "SGDRegressorCV"])
@pytest.mark.parametrize(("loss", "power"), [("poisson", 1), ("gamma", 2), ("tweedie", 1.3)])
def test_score_of_a_deviance_loss_is_d_squared(name, loss, power):
    problem = make_well_conditioned_problem(loss, has_extras=True)
    y, weights = problem.y, problem.sample_weight
    model = getattr(fastsgd, name)(loss, power=1.3).fit(problem.X, y, sample_weight=weights)
    fitted, null = (
        mean_tweedie_deviance(y, predictions, sample_weight=weights, power=power)
        for predictions in (model.predict(problem.X), np.full(300, np.average(y, weights=weights)))
    )
    assert model.score(problem.X, y, weights) == pytest.approx(1 - fitted / null)


@pytest.mark.parametrize(
    "options",
    [
        {"selection_rule": "1se"},
        {"selection_rule": "one_standard_error", "cv": [(np.arange(50), np.arange(50, 100))]},
        {"l1_ratio": [0.5]},
        {"l1_ratio": [], "penalty": "elasticnet"},
        {"l1_ratio": [0.5, 2], "penalty": "elasticnet"},
        {"penalty_factor": [1, 2]},
    ],
)
def test_invalid_option_is_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        fastsgd.SGDRegressorCV(alphas=2, **options).fit(X, Y)

"""A class whose rows all have the weight 0 stays in `classes_`, and is not predicted."""

import fastsgd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model
from sklearn.base import clone
from sklearn.ensemble import BaggingClassifier

from tests.support.problems import make_well_conditioned_problem

PROBLEM = make_well_conditioned_problem(class_count=4, column_count=3)
X = PROBLEM.X
CLASSIFIERS = [
    fastsgd.LogisticRegression(),
    fastsgd.LogisticRegression(class_weight="balanced", l1_ratio=0.5),
    fastsgd.SGDClassifier(alpha=0.01),
    fastsgd.SGDClassifier("log_loss", early_stopping=True),
    fastsgd.SGDClassifier("modified_huber"),
    fastsgd.SGDClassifierCV("log_loss", alphas=2, cv=2, scoring="accuracy"),
    fastsgd.SGDClassifierCV("squared_hinge", alphas=2, cv=2),
]


@pytest.mark.parametrize(("class_count", "present"), [(2, [0]), (2, [1]), (3, [1]), (3, [0, 2]), (4, [1, 2, 3])])
@pytest.mark.parametrize("model", CLASSIFIERS, ids=str)
def test_class_of_weight_zero_is_listed_but_not_predicted(model, class_count, present):
    labels, codes = np.array(list("pqrs"))[:class_count], PROBLEM.y % class_count
    model = clone(model).fit(X, labels[codes], sample_weight=np.isin(codes, present))
    assert_array_equal(model.classes_, labels)
    assert model.coef_.shape == (1 if class_count == 2 else class_count, 3)
    assert set(model.predict(X)) <= set(labels[present])
    assert_array_equal(model.result_.predict(X), model.predict(X))
    if hasattr(model, "predict_proba"):
        assert_allclose(model.predict_proba(X)[:, present].sum(axis=1), 1, rtol=1e-12)
        assert_allclose(model.result_.predict_proba(X), model.predict_proba(X))


@pytest.mark.parametrize("class_count", [3, 4])
def test_one_vs_rest_predictions_match_fit_without_the_class(class_count):
    y, model = PROBLEM.y % class_count, fastsgd.SGDClassifier("log_loss")
    expected = model.fit(X[y != 1], y[y != 1]).predict_proba(X)
    assert_allclose(np.delete(model.fit(X, y, sample_weight=y != 1).predict_proba(X), 1, axis=1), expected)


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("l1_ratio", [0, 0.5])
@pytest.mark.parametrize("class_count", [3, 4])
def test_softmax_probabilities_match_scikit_learn(class_count, l1_ratio, fit_intercept):
    y, options = PROBLEM.y % class_count, {"alpha": 10, "l1_ratio": l1_ratio, "fit_intercept": fit_intercept}
    expected = linear_model.LogisticRegression(solver="newton-cd-gram", tol=1e-9, **options).fit(X, y, 1.0 * (y != 1))
    model = fastsgd.LogisticRegression(tol=1e-12, class_weight={1: 0}, **options).fit(X, y)
    assert_allclose(model.predict_proba(X), expected.predict_proba(X), atol=1e-6)


@pytest.mark.parametrize("class_count", [3, 4])
def test_one_vs_rest_model_and_objective_match_direct_least_squares(class_count):
    y = PROBLEM.y % class_count
    model = fastsgd.SGDClassifier("squared_error", alpha=0, tol=1e-12).fit(X, y, sample_weight=y != 1)
    design, targets = np.column_stack([X, np.ones(300)])[y != 1], np.where(y[y != 1, None] == model.classes_, 1, -1)
    solution, squared_residuals = np.linalg.lstsq(design, targets)[:2]
    assert_allclose(np.column_stack([model.coef_, model.intercept_]), solution.T, atol=1e-9)
    assert model.result_.objective == pytest.approx(squared_residuals.sum() / 2 / len(design))


@pytest.mark.parametrize("class_count", [2, 3])
def test_schedule_trains_class_of_weight_zero_as_scikit_learn_does(class_count):
    y, options = PROBLEM.y % class_count, {"learning_rate": "constant", "shuffle": False, "max_iter": 2, "tol": None}
    actual, expected = (
        library.SGDClassifier(penalty=None, **options).fit(X, y, sample_weight=1.0 * (y != 1))
        for library in (fastsgd, linear_model)
    )
    assert_allclose(actual.decision_function(X), expected.decision_function(X), atol=1e-9)


@pytest.mark.parametrize("class_count", [2, 3])
@pytest.mark.parametrize("model", [fastsgd.LogisticRegression(), fastsgd.SGDClassifier(alpha=0.01)], ids=str)
def test_bagging_combines_samples_with_and_without_rare_class(model, class_count):
    y = np.append(class_count - 1, PROBLEM.y[1:] % (class_count - 1))
    ensemble = BaggingClassifier(model, n_estimators=8, random_state=1).fit(X, y)
    assert {0 in indices for indices in ensemble.estimators_samples_} == {False, True}
    assert ensemble.decision_function(X).shape == ((300,) if class_count == 2 else (300, 3))
    assert ensemble.score(X, y) >= clone(model).fit(X, y).score(X, y) - 0.03


@pytest.mark.parametrize("model", [fastsgd.LogisticRegression(), fastsgd.SGDClassifier("log_loss")], ids=str)
def test_warm_start_gains_and_loses_weight_of_a_class(model):
    model, y = clone(model).set_params(tol=1e-9), PROBLEM.y % 3
    warm_model = clone(model).set_params(warm_start=True)
    for weights in (y != 1, None, y != 2, y == 0, None):
        expected = model.fit(X, y, sample_weight=weights).result_.objective
        assert warm_model.fit(X, y, sample_weight=weights).result_.objective == pytest.approx(expected, rel=1e-9)


def test_partial_fit_continues_with_class_of_weight_zero():
    y = PROBLEM.y % 3
    model = fastsgd.SGDClassifier("log_loss").fit(X, y, sample_weight=y != 1)
    accuracy = model.score(X, y)
    assert model.partial_fit(X, y).score(X, y) > accuracy - 0.03


NULLABLE_CONTAINERS = [
    list,
    pd.Series,
    pd.Categorical,
    pl.Series,
    lambda labels: pa.chunked_array([pa.array(labels).dictionary_encode()]),
    lambda labels: np.ma.array([label or labels[-1] for label in labels], mask=[label is None for label in labels]),
]


@pytest.mark.parametrize("labels", [["p", "q", "r"], [1, 2, 3]], ids=str)
@pytest.mark.parametrize("container", NULLABLE_CONTAINERS)
def test_null_label_is_ignored_at_weight_zero_and_raises_otherwise(container, labels):
    codes, is_complete = PROBLEM.y % 3, np.arange(300) % 10 > 0
    y = container([labels[code] if complete else None for code, complete in zip(codes, is_complete, strict=True)])
    weights, incomplete_X = is_complete & (codes != 1), np.where(is_complete[:, None], X, np.nan)
    expected = fastsgd.LogisticRegression().fit(X, codes, weights)
    model = fastsgd.LogisticRegression().fit(incomplete_X, y, weights)
    assert model.classes_.tolist() == labels
    assert_allclose(model.coef_, expected.coef_, rtol=1e-7)
    assert model.score(incomplete_X, y, weights) == expected.score(X, codes, weights)
    for sample_weight in (None, np.arange(300) != 1):
        with pytest.raises(ValueError, match="row 0"):
            model.fit(X, y, sample_weight)


@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_measurements_as_text_labels_raise_with_zero_weights(class_weight):
    with pytest.raises(ValueError, match=r"\by\b"):
        fastsgd.SGDClassifier(class_weight=class_weight).fit(X, X[:, 0].round(2).astype(str), sample_weight=PROBLEM.y)


def test_class_weight_of_zero_for_all_rows_raises():
    with pytest.raises(ValueError, match="class_weight is zero"):
        fastsgd.LogisticRegression(class_weight={0: 0}).fit(X, PROBLEM.y % 2, sample_weight=PROBLEM.y % 2 == 0)

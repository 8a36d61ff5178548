"""scikit-learn's own tests, run on these estimators."""

import importlib
from unittest import mock

import fastsgd
import pytest
from sklearn import linear_model
from sklearn.utils.estimator_checks import parametrize_with_checks

# The tests of test_sgd.py that are about behavior, and not about private names or scikit-learn's own iterates.
BEHAVIORAL_TEST_NAMES = """
    input_format clone early_stopping n_iter_no_change not_enough_sample_for_early_stopping sgd_l1_ratio_not_used
    sgd_clf set_intercept_offset_binary set_intercept_to_intercept sgd_at_least_two_labels sgd_multiclass
    sgd_multiclass_with_init_coef sgd_multiclass_njobs set_coef_multiclass sgd_l1 class_weights equal_class_weight
    wrong_class_weight_label weights_multiplied balanced_weight sample_weights wrong_sample_weights
    partial_fit_exception partial_fit_binary partial_fit_multiclass partial_fit_multiclass_average
    fit_then_partial_fit regression_losses multiple_fit sgd_reg sgd_least_squares_fit sgd_epsilon_insensitive
    sgd_huber_fit elasticnet_convergence partial_fit numerical_stability_large_gradient
    multi_core_gridsearch_and_early_stopping SGDClassifier_fit_for_all_backends sgd_verbose sgd_dtype_match
    sgd_numerical_consistency
"""


def patch_estimator_classes():
    return mock.patch.multiple(linear_model, SGDClassifier=fastsgd.SGDClassifier, SGDRegressor=fastsgd.SGDRegressor)


with patch_estimator_classes():
    suite = importlib.import_module("sklearn.linear_model.tests.test_sgd")
globals().update({f"test_{name}": getattr(suite, f"test_{name}") for name in BEHAVIORAL_TEST_NAMES.split()})


@pytest.fixture(autouse=True)
def patched_estimators():
    with patch_estimator_classes():
        yield


def test_suite_uses_fastsgd_estimators():
    assert isinstance(suite.SGDClassifier(), fastsgd.SGDClassifier)
    assert isinstance(suite.SparseSGDRegressor(), fastsgd.SGDRegressor)


@parametrize_with_checks(
    [
        fastsgd.SGDClassifier(),
        fastsgd.SGDClassifier("log_loss", penalty="elasticnet"),
        fastsgd.SGDRegressor(),
        fastsgd.SGDRegressor("poisson"),
        fastsgd.LogisticRegression(),
        fastsgd.SGDClassifierCV(),
        fastsgd.SGDRegressorCV(),
    ]
)
def test_estimator_checks(estimator, check):
    check(estimator)

"""The estimators against scikit-learn's, and inside its tools."""

import inspect
import pickle
import pickletools
import subprocess
import sys

import fastsgd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import log_expit, log_softmax
from sklearn import linear_model
from sklearn.calibration import CalibratedClassifierCV
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_selection import SelectFromModel
from sklearn.metrics import d2_tweedie_score
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import MultiOutputClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from tests.support.problems import make_well_conditioned_problem

BINARY = make_well_conditioned_problem()
MULTICLASS = make_well_conditioned_problem(class_count=3)
REGRESSION = make_well_conditioned_problem("squared_error")
FRAME = pd.DataFrame(BINARY.X, columns=list("abcdefg"))


@pytest.mark.parametrize("name", ["SGDClassifier", "SGDRegressor", "LogisticRegression"])
def test_estimator_has_all_scikit_learn_parameters_and_methods(name):
    actual, expected = getattr(fastsgd, name), getattr(linear_model, name)
    assert inspect.signature(expected).parameters.keys() <= inspect.signature(actual).parameters.keys()
    public_methods = {method for method in dir(expected) if callable(getattr(expected, method)) and method[0] != "_"}
    assert public_methods <= {*dir(actual)}


def test_importing_fastsgd_imports_neither_scikit_learn_nor_scipy():
    code = "import sys, fastsgd; sys.exit('sklearn' in sys.modules or 'scipy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


SCHEDULES = [
    {"learning_rate": "optimal"},
    {"learning_rate": "optimal", "penalty": None},
    {"learning_rate": "constant", "penalty": "l1"},
    {"learning_rate": "invscaling", "penalty": "elasticnet", "power_t": 0.3},
    {"learning_rate": "constant", "average": True},
    {"learning_rate": "optimal", "average": 350, "fit_intercept": False},
    {"learning_rate": "pa1", "eta0": 0.3, "penalty": None},
    {"learning_rate": "pa2", "eta0": 0.3, "penalty": None},
]


@pytest.mark.parametrize("schedule", SCHEDULES, ids=str)
@pytest.mark.parametrize(
    ("name", "loss", "problem"),
    [
        ("SGDClassifier", "hinge", BINARY),
        ("SGDClassifier", "hinge", MULTICLASS),
        ("SGDRegressor", "epsilon_insensitive", REGRESSION),
    ],
)
def test_schedule_matches_scikit_learn_iterates(name, loss, problem, schedule):
    options = {"loss": loss, "alpha": 0.01, "shuffle": False, "max_iter": 3, "tol": None, **schedule}
    expected = getattr(linear_model, name)(**options).fit(problem.X, problem.y)
    fitted = getattr(fastsgd, name)(**options).fit(problem.X, problem.y)
    streamed = getattr(fastsgd, name)(**options)
    for _ in range(3):
        streamed.partial_fit(sp.csr_array(problem.X), problem.y, *([np.unique(problem.y)] if loss == "hinge" else []))
    for actual in (fitted, streamed):
        assert_allclose(actual.coef_, expected.coef_, atol=1e-9)
        assert_allclose(actual.intercept_, expected.intercept_, atol=1e-9)
        assert actual.t_ == expected.t_


@pytest.mark.parametrize(
    "loss", ["perceptron", "log_loss", "modified_huber", "squared_hinge", "squared_error", "huber"]
)
def test_each_loss_matches_scikit_learn_iterates(loss):
    options = {"loss": loss, "alpha": 0.1, "shuffle": False, "max_iter": 2, "tol": None}
    schedule = {} if loss == "perceptron" else {"learning_rate": "constant"}
    actual, expected = (
        library.SGDClassifier(**options, **schedule).fit(MULTICLASS.X, MULTICLASS.y)
        for library in (fastsgd, linear_model)
    )
    assert_allclose(actual.decision_function(MULTICLASS.X), expected.decision_function(MULTICLASS.X), atol=1e-9)
    if loss in ("log_loss", "modified_huber"):
        assert_allclose(actual.predict_proba(MULTICLASS.X), expected.predict_proba(MULTICLASS.X), atol=1e-9)


@pytest.mark.parametrize("learning_rate", ["constant", "adaptive"])
def test_schedule_matches_scikit_learn_stopping_rule(learning_rate):
    options = {"learning_rate": learning_rate, "eta0": 0.05, "shuffle": False, "penalty": None, "n_iter_no_change": 3}
    actual, expected = (
        library.SGDRegressor(**options).fit(REGRESSION.X, REGRESSION.y) for library in (fastsgd, linear_model)
    )
    assert actual.n_iter_ == expected.n_iter_
    assert_allclose(actual.coef_, expected.coef_, atol=1e-9)


@pytest.mark.parametrize("learning_rate", ["auto", "invscaling"])
def test_early_stopping_score_is_close_to_full_fit(learning_rate):
    for model, problem in (
        (fastsgd.SGDClassifier("log_loss"), make_well_conditioned_problem(row_count=3000, class_count=3)),
        (fastsgd.SGDRegressor(), make_well_conditioned_problem("huber", 3000)),
    ):
        full_score = model.fit(problem.X, problem.y).score(problem.X, problem.y)
        model.set_params(learning_rate=learning_rate, eta0=0.1, early_stopping=True, random_state=0)
        assert full_score - 0.03 < model.fit(problem.X, problem.y).score(problem.X, problem.y) != full_score


def test_diverged_schedule_warns():
    with pytest.warns(ConvergenceWarning, match="Diverged"):
        fastsgd.SGDRegressor(learning_rate="constant").fit(1e3 * REGRESSION.X, REGRESSION.y)
    with pytest.warns(fastsgd.ConvergenceWarning, match="Diverged"):
        fastsgd.SGDRegressor(learning_rate="constant").partial_fit(1e3 * REGRESSION.X, REGRESSION.y)


def test_classifier_with_regression_loss_matches_ridge_classifier():
    actual = fastsgd.SGDClassifier("squared_error", alpha=0.1).fit(MULTICLASS.X, MULTICLASS.y)
    assert_allclose(
        actual.coef_, linear_model.RidgeClassifier(alpha=30).fit(MULTICLASS.X, MULTICLASS.y).coef_, rtol=1e-8
    )


@pytest.mark.parametrize("class_weight", [None, "balanced", {0: 3}])
@pytest.mark.parametrize("problem", [BINARY, MULTICLASS])
def test_logistic_regression_has_scikit_learns_objective(problem, class_weight):
    weights = np.arange(300) % 4
    expected = linear_model.LogisticRegression(class_weight=class_weight, solver="newton-cholesky", tol=1e-12)
    expected.fit(problem.X, problem.y, weights)
    for strength, scale in (({}, 1), ({"C": 0.1}, 10), ({"alpha": 10}, 10)):
        actual = fastsgd.LogisticRegression(class_weight=class_weight, **strength).fit(
            problem.X, problem.y, scale * weights
        )
        assert_allclose(actual.predict_proba(problem.X), expected.predict_proba(problem.X), rtol=1e-7)
        assert actual.n_iter_.shape == (1,)


def test_deprecated_penalty_parameter_matches_its_replacement():
    def fit_coefficients(**options):
        return fastsgd.LogisticRegression(**options).fit(BINARY.X, BINARY.y).coef_

    assert_array_equal(fit_coefficients(penalty="l1", C=0.05, solver="liblinear"), fit_coefficients(l1_ratio=1, C=0.05))
    assert_array_equal(fit_coefficients(penalty=None), fit_coefficients(C=np.inf))


@pytest.mark.parametrize("solver", sorted(linear_model.LogisticRegression._parameter_constraints["solver"][0].options))
def test_logistic_regression_accepts_scikit_learn_parameters(solver):
    parameters = linear_model.LogisticRegression(solver=solver).get_params()
    model = fastsgd.LogisticRegression(**parameters).fit(BINARY.X, BINARY.y)
    assert_array_equal(model.coef_, fastsgd.LogisticRegression(C=1.0, alpha=None).fit(BINARY.X, BINARY.y).coef_)
    assert model.solver_ == model.result_.solver


@pytest.mark.parametrize("name", ["SGDClassifier", "SGDRegressor", "LogisticRegression"])
def test_defaults_match_scikit_learn_unless_auto(name):
    actual, expected = (getattr(library, name)().get_params() for library in (fastsgd, linear_model))
    differences = {key: actual[key] for key in expected if actual[key] != expected[key]}
    assert differences == dict.fromkeys(["learning_rate", "alpha", "epsilon"] if "SGD" in name else [], "auto")


def test_logistic_regression_uses_whichever_of_alpha_and_c_is_set():
    expected = fastsgd.LogisticRegression(alpha=4).fit(BINARY.X, BINARY.y).coef_
    for options in ({"C": 0.25}, {"C": 0.25, "alpha": 1.0}, {"C": 1.0, "alpha": 4}):
        assert_array_equal(fastsgd.LogisticRegression(**options).fit(BINARY.X, BINARY.y).coef_, expected)
    with pytest.raises(ValueError, match="alpha=2 and C=3 are both set"):
        fastsgd.LogisticRegression(alpha=2, C=3).fit(BINARY.X, BINARY.y)


def test_logistic_regression_returns_starting_point_at_zero_max_iter():
    model = fastsgd.LogisticRegression(max_iter=0, warm_start=True)
    with pytest.warns(ConvergenceWarning, match="max_iter=0"):
        assert not model.fit(MULTICLASS.X, MULTICLASS.y).coef_.any()
    assert model.n_iter_ == [0]
    assert model.result_.objective == pytest.approx(np.log(3))
    expected = model.set_params(max_iter=100).fit(MULTICLASS.X, MULTICLASS.y).result_
    with pytest.warns(ConvergenceWarning, match="max_iter=0"):
        assert_array_equal(model.set_params(max_iter=0).fit(MULTICLASS.X, MULTICLASS.y).coef_, expected.coef)
    assert model.result_.objective == pytest.approx(expected.objective)


def stream_chunks(library, chunk_count, problem=BINARY, **options):
    model = library.SGDClassifier("log_loss", learning_rate="constant", alpha=0.05, shuffle=False, **options)
    for X, y in zip(np.split(problem.X, chunk_count), np.split(problem.y, chunk_count), strict=True):
        model.partial_fit(X, y, np.unique(problem.y))
    return np.column_stack([model.coef_, model.intercept_])


@pytest.mark.parametrize("problem", [BINARY, MULTICLASS])
@pytest.mark.parametrize("options", [{"penalty": "l1"}, {"average": True}, {"average": 120}], ids=str)
def test_scheduled_partial_fit_is_independent_of_chunk_size_unlike_scikit_learn(options, problem):
    expected = stream_chunks(linear_model, 1, problem, **options)
    assert_allclose(stream_chunks(fastsgd, 30, problem, **options), expected, atol=1e-9)
    assert abs(stream_chunks(linear_model, 30, problem, **options) - expected).max() > 1e-6


def test_average_under_l1_is_mean_of_iterates():
    model = fastsgd.SGDClassifier("log_loss", learning_rate="constant", alpha=0.05, penalty="l1")
    iterates = [model.partial_fit(BINARY.X[[row]], BINARY.y[[row]], [0, 1]).coef_ for row in range(300)]
    averaged = stream_chunks(fastsgd, 3, penalty="l1", average=True)
    assert_allclose(averaged[:, :-1], np.mean(iterates, axis=0), atol=1e-12)


def test_max_iter_5_is_near_optimal_and_max_iter_1_warns():
    problem = make_well_conditioned_problem(row_count=50_000, column_count=20, alpha=1e-4)
    for loss in ("hinge", "log_loss"):
        model = fastsgd.SGDClassifier(loss, max_iter=5, tol=None).fit(problem.X, problem.y)
        assert model.n_iter_ <= 5
        assert model.result_.objective < 1.01 * fastsgd.fit(problem.X, problem.y, loss=loss).objective
    with pytest.warns(ConvergenceWarning, match="max_iter=1 "):
        fastsgd.SGDClassifier(max_iter=1, tol=1e-9).fit(problem.X, problem.y)


def test_log_probabilities_are_accurate_at_large_linear_predictors():
    linear_predictors = np.array([[-1000.0], [-40], [0], [1000]])
    model = fastsgd.LogisticRegression().fit(linear_predictors, [0, 1, 0, 1])
    model.coef_, model.intercept_ = np.ones((1, 1)), np.zeros(1)
    assert_allclose(model.predict_log_proba(linear_predictors), log_expit(linear_predictors * [-1, 1]), rtol=1e-14)
    assert_array_equal(model.predict_proba(linear_predictors)[[0, 3]], np.eye(2))
    model = fastsgd.SGDClassifier("log_loss").fit(linear_predictors, [0, 1, 2, 1])
    model.coef_, model.intercept_ = np.array([[1.0], [1], [2]]), np.array([0.0, 1, 0])
    expected = log_softmax(log_expit(model.decision_function(linear_predictors)), axis=1)
    assert_allclose(model.predict_log_proba(linear_predictors), expected, atol=1e-12)


def test_grid_search_over_a_pipeline_in_two_processes():
    pipeline = make_pipeline(StandardScaler(), fastsgd.SGDClassifier("log_loss"))
    search = GridSearchCV(pipeline, {"sgdclassifier__alpha": [1e3, 1e-3]}, scoring="neg_log_loss", n_jobs=2)
    assert search.fit(FRAME, BINARY.y).best_params_ == {"sgdclassifier__alpha": 1e-3}


def test_estimators_work_in_meta_estimators():
    X, y, model = MULTICLASS.X, MULTICLASS.y, fastsgd.SGDClassifier()
    assert_allclose(
        OneVsRestClassifier(model).fit(X, y).decision_function(X), model.fit(X, y).decision_function(X), atol=1e-8
    )
    assert CalibratedClassifierCV(model).fit(X, y).score(X, y) > model.score(X, y) - 0.03
    assert_array_equal(MultiOutputClassifier(model).fit(X, np.c_[y, y > 0]).predict(X)[:, 0], model.predict(X))
    selector = SelectFromModel(fastsgd.SGDClassifier("log_loss", penalty="l1", alpha=0.05)).fit(FRAME, BINARY.y)
    assert_array_equal(selector.get_feature_names_out(), FRAME.columns[selector.estimator_.coef_[0] != 0])
    assert selector.estimator_.result_.feature_names == tuple(FRAME)


def test_cross_validation_scores_with_the_offset():
    problem = make_well_conditioned_problem("poisson", has_extras=True)
    model = fastsgd.SGDRegressor("poisson", tol=1e-10)
    expected = []
    for train, test in KFold(3).split(problem.X):
        result = fastsgd.fit(problem.X[train], problem.y[train], loss="poisson", offset=problem.offset[train])
        expected.append(
            d2_tweedie_score(problem.y[test], result.predict(problem.X[test], offset=problem.offset[test]), power=1)
        )
    with sklearn.config_context(enable_metadata_routing=True):
        assert_allclose(cross_val_score(model, problem.X, problem.y, cv=3, params={"offset": problem.offset}), expected)
        piped = cross_val_score(
            make_pipeline("passthrough", model), problem.X, problem.y, cv=3, params={"offset": problem.offset}
        )
        assert_allclose(piped, expected)
    with pytest.raises(ValueError, match="offset is needed"):
        cross_val_score(model, problem.X, problem.y, params={"offset": problem.offset}, error_score="raise")


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_pickle_references_no_extension_object(method):
    model = getattr(fastsgd.SGDRegressor(), method)(REGRESSION.X, REGRESSION.y)
    expected = model.predict(REGRESSION.X)
    pickled = pickle.dumps(model)
    assert not any("fastsgd._core" in str(argument) for _, argument, _ in pickletools.genops(pickled))
    assert_array_equal(pickle.loads(pickled).predict(REGRESSION.X), expected)

"""scikit-learn's conventions for metadata, callbacks, sparse coefficients, warm starts, threads and row pairing."""

import warnings
from unittest import mock

import dask
import dask.dataframe as dd
import fastsgd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import sklearn
from fastsgd import _core
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier
from sklearn.callback import FitCallback, ScoringMonitor
from sklearn.exceptions import UnsetMetadataPassedError
from sklearn.model_selection import GroupKFold, KFold, cross_val_score
from sklearn.pipeline import make_pipeline

from tests.support.problems import make_well_conditioned_problem

PROBLEM = make_well_conditioned_problem(class_count=3, column_count=4)
FRAME, LABELS = pd.DataFrame(PROBLEM.X, columns=list("abcd")), pd.Series(PROBLEM.y)
WEIGHTS, GROUPS = pd.Series(1.0 + np.arange(300) % 3), pd.Series(np.arange(300) % 7)
ESTIMATORS = [
    fastsgd.LogisticRegression(),
    fastsgd.SGDClassifier("log_loss"),
    fastsgd.SGDRegressor(),
    fastsgd.SGDClassifierCV("log_loss", alphas=2, cv=2),
    fastsgd.SGDRegressorCV(alphas=2, cv=2),
]


def get_type_name(value):
    return type(value).__name__


@pytest.fixture(params=ESTIMATORS, ids=get_type_name)
def model(request):
    return clone(request.param)


@pytest.fixture
def routing():
    with sklearn.config_context(enable_metadata_routing=True):
        yield


def test_sample_weight_is_requested_automatically(model, routing):
    expected = clone(model).fit(FRAME, LABELS, sample_weight=WEIGHTS)
    pipeline = make_pipeline(model).fit(FRAME, LABELS, sample_weight=WEIGHTS)
    assert_array_equal(model.coef_, expected.coef_)
    assert pipeline.score(FRAME, LABELS, sample_weight=WEIGHTS) == expected.score(FRAME, LABELS, WEIGHTS)
    with sklearn.config_context(enable_metadata_auto_requests=False), pytest.raises(UnsetMetadataPassedError):
        make_pipeline(clone(model)).fit(FRAME, LABELS, sample_weight=WEIGHTS)


@pytest.mark.parametrize("model", ESTIMATORS[3:], ids=get_type_name, indirect=True)
def test_groups_are_routed_only_to_a_splitter_that_uses_them(model, routing):
    assert cross_val_score(model, FRAME, LABELS, cv=GroupKFold(2), params={"groups": GROUPS}).shape == (2,)
    expected = clone(model.set_params(cv=GroupKFold(3))).fit(FRAME, LABELS, groups=GROUPS).scores_
    assert_array_equal(make_pipeline(model).fit(FRAME, LABELS, groups=GROUPS)[-1].scores_, expected)
    model.set_fit_request(groups="site")
    assert_array_equal(make_pipeline(model).fit(FRAME, LABELS, site=GROUPS)[-1].scores_, expected)


def test_cross_validation_names_classes_absent_from_every_training_fold():
    with pytest.raises(ValueError, match=r"classes \['p', 'q', 'r'\], each absent"):
        fastsgd.SGDClassifierCV(cv=KFold(3)).fit(FRAME, np.repeat(list("pqr"), 100))


class PredictionRecorder(FitCallback):
    def __init__(self, stop=False):
        self.stop, self.before_steps, self.after_steps = stop, [], []

    def on_fit_task_begin(self, estimator, context, *, X=None, fitted_estimator=None):
        if context.parent:
            self.before_steps.append(fitted_estimator.predict_proba(X))

    def on_fit_task_end(self, estimator, context, *, X=None, fitted_estimator=None):
        if context.parent:
            self.after_steps.append(fitted_estimator.predict_proba(X))
        return self.stop


@pytest.mark.parametrize(
    "X",
    [FRAME, FRAME.iloc[:, ::-1], PROBLEM.X[:, :3], FRAME.assign(site=["p", "q"] * 150)],
    ids=["same", "reordered", "array", "categories"],
)
@pytest.mark.parametrize("is_refit", [False, True])
def test_callback_predicts_with_current_columns_and_classes(X, is_refit):
    model, recorder = fastsgd.LogisticRegression(), PredictionRecorder()
    if is_refit:
        model.fit(FRAME, LABELS > 0)
    model.set_callbacks(recorder).fit(X, LABELS)
    assert len(recorder.after_steps) == len(model.result_.history["epoch"])
    assert_allclose(recorder.before_steps, [np.full((300, 3), 1 / 3), *recorder.after_steps[:-1]])
    assert_allclose(recorder.after_steps[-1], model.predict_proba(X), atol=1e-6)


def test_callback_stops_the_fit():
    recorder = PredictionRecorder(stop=True)
    model = fastsgd.LogisticRegression().set_callbacks(recorder).fit(FRAME, LABELS)
    assert_allclose(recorder.after_steps, [model.predict_proba(FRAME)])


def test_failing_callback_leaves_previous_model():
    model = fastsgd.LogisticRegression().fit(FRAME, LABELS)
    expected = model.predict_proba(FRAME)
    with pytest.raises(ZeroDivisionError):
        model.set_callbacks(ScoringMonitor(scoring_train=lambda *_: 1 / 0)).fit(PROBLEM.X[:, :2], LABELS > 0)
    assert_array_equal(model.predict_proba(FRAME), expected)


def test_callback_receives_sample_weight_without_routing():
    monitor = ScoringMonitor(scoring_train="accuracy")
    model = fastsgd.LogisticRegression().set_callbacks(monitor).fit(FRAME, LABELS, WEIGHTS)
    assert monitor.get_logs().train_scores[0]["accuracy"] == model.score(FRAME, LABELS, WEIGHTS)
    with pytest.raises(ValueError, match=r"X_val.*enable_metadata_routing"):
        model.fit(FRAME, LABELS, X_val=FRAME)


def test_callback_receives_validation_rows_through_pipeline(routing):
    monitor = ScoringMonitor(scoring_val="accuracy")
    model = fastsgd.LogisticRegression().set_callbacks(monitor)
    validation = {"X_val": FRAME[:50], "y_val": LABELS[:50], "sample_weight_val": WEIGHTS[:50]}
    make_pipeline(model).fit(FRAME, LABELS, sample_weight=WEIGHTS, **validation)
    assert monitor.get_logs().val_scores[0]["accuracy"] == model.score(*validation.values())
    with pytest.raises(TypeError, match="misspelled"):
        fastsgd.LogisticRegression().fit(FRAME, LABELS, misspelled=1)


@pytest.mark.parametrize(("interface", "expected_type"), [("sparray", sp.csr_array), ("spmatrix", sp.csr_matrix)])
def test_sparsify_follows_sparse_interface(model, interface, expected_type):
    coef, predictions = model.fit(FRAME, LABELS).coef_, model.predict(FRAME)
    with sklearn.config_context(sparse_interface=interface):
        assert type(model.sparsify().sparsify().coef_) is expected_type
    assert_array_equal(model.predict(FRAME), predictions)
    assert_array_equal(model.densify().coef_, coef, strict=True)


@pytest.mark.parametrize("model", ESTIMATORS[:3], ids=get_type_name, indirect=True)
@pytest.mark.parametrize(
    ("first", "second"),
    [
        ((FRAME, LABELS > 0), (FRAME, LABELS)),
        ((FRAME, LABELS), (FRAME, LABELS.clip(1))),
        ((FRAME[["a", "b"]], LABELS), (FRAME, LABELS)),
        ((FRAME.assign(site=["p", "q"] * 150), LABELS), (FRAME.assign(site=["p", "r", "s"] * 100), LABELS)),
    ],
    ids=["more_classes", "fewer_classes", "more_columns", "other_levels"],
)
def test_warm_start_accepts_other_classes_and_columns(model, first, second):
    expected = clone(model.set_params(tol=1e-9)).fit(*second).result_.objective
    assert model.set_params(warm_start=True).fit(*first).fit(*second).result_.objective == pytest.approx(expected, 1e-9)


def test_warm_start_matches_columns_by_name_and_classes_by_label():
    model = fastsgd.SGDClassifier("log_loss", warm_start=True).fit(FRAME, LABELS)
    expected = np.vstack([model.coef_[1:, ::-1], np.zeros(4)])
    model.set_params(learning_rate="constant", eta0=1e-14, max_iter=1, tol=None).fit(FRAME.iloc[:, ::-1], LABELS + 1)
    assert_allclose(model.coef_, expected, atol=1e-10)


def test_warm_start_with_other_unnamed_columns_raises():
    with pytest.raises(ValueError, match="warm_start"):
        fastsgd.LogisticRegression(warm_start=True).fit(PROBLEM.X, LABELS).fit(PROBLEM.X[:, :2], LABELS)


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_update_counter_excludes_rows_of_weight_zero(method):
    model = fastsgd.SGDRegressor(learning_rate="invscaling", max_iter=1, tol=None)
    assert getattr(model, method)(FRAME, LABELS, sample_weight=GROUPS < 1).t_ == 1 + 43
    assert model.partial_fit(FRAME, LABELS, sample_weight=np.zeros(300)).t_ == 1 + 43


@pytest.mark.parametrize(("n_jobs", "expected_thread_count"), [(None, 0), (1, 1)])
def test_prediction_respects_n_jobs(model, n_jobs, expected_thread_count):
    if hasattr(model, "scoring"):
        model.scoring = "neg_log_loss" if is_classifier(model) else "r2"
    elif hasattr(model, "early_stopping"):
        model.set_params(early_stopping=True, learning_rate="invscaling", random_state=0)
    with mock.patch.object(_core, "predict", wraps=_core.predict) as predict:
        model.set_params(n_jobs=n_jobs).fit(FRAME, LABELS).predict(FRAME)
    assert {call.args[-1] for call in predict.call_args_list} == {expected_thread_count}


def get_row_methods(model):
    """Return the names of the methods that take y, with their other required arguments."""
    methods = {"fit": {}, "score": {}}
    if hasattr(model, "partial_fit"):
        methods["partial_fit"] = {"classes": [0, 1, 2]} if is_classifier(model) else {}
    return methods


@pytest.mark.parametrize("name", ["y", "sample_weight"])
def test_permuted_index_warns_and_pairs_by_position(model, name):
    arguments, expected_model = {"y": LABELS, "sample_weight": WEIGHTS}, clone(model)
    permuted = arguments | {name: arguments[name].set_axis(FRAME.index[::-1])}
    for method, options in get_row_methods(model).items():
        getattr(expected_model, method)(FRAME, **arguments, **options)
        with pytest.warns(UserWarning, match=f"{name} has the same index labels as X") as caught:
            getattr(model, method)(FRAME, **permuted, **options)
        assert len(caught) == 1
        assert_array_equal(model.coef_, expected_model.coef_)


def test_permuted_index_of_offset_or_groups_warns():
    with pytest.warns(UserWarning, match="groups has the same index labels"):
        model = fastsgd.SGDRegressorCV(alphas=2, cv=GroupKFold(2)).fit(FRAME, LABELS, groups=GROUPS[::-1])
    with pytest.warns(UserWarning, match="offset has the same index labels") as caught:
        model.predict(FRAME, WEIGHTS[::-1])
    assert caught[0].filename == __file__


def test_dask_arguments_are_computed_together_once(model):
    pandas_frame, calls = FRAME.assign(y=LABELS, sample_weight=WEIGHTS, offset=WEIGHTS / 9, groups=GROUPS), []
    dask_frame = dd.from_pandas(pandas_frame, npartitions=3).map_partitions(
        lambda part: calls.append(1) or part, meta=pandas_frame[:0]
    )
    names = ["y", "sample_weight"] + ["offset"] * (not is_classifier(model))
    for method, options in get_row_methods(model).items():
        columns = names + ["groups"] * (method == "fit" and hasattr(model, "cv"))
        if method != "score":
            model, expected_model = (clone(model).set_params(tol=1e-13) for _ in range(2))
        calls.clear()
        with dask.config.set(scheduler="synchronous"), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The groups parameter is ignored")
            for estimator, source in ((model, dask_frame), (expected_model, pandas_frame)):
                getattr(estimator, method)(source[list("abcd")], **{name: source[name] for name in columns}, **options)
        assert len(calls) == 3
        assert_allclose(model.coef_, expected_model.coef_, atol=1e-6 * (method != "partial_fit"), rtol=1e-12)


def test_score_ignores_missing_values_in_rows_of_weight_zero(model):
    is_complete = GROUPS > 0
    expected = model.fit(FRAME, LABELS).score(FRAME[is_complete], LABELS[is_complete])
    actual = model.score(FRAME.where(is_complete), LABELS.where(is_complete), is_complete)
    assert actual == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize("container", [pd.DataFrame, np.asarray, sp.coo_array, np.ndarray.tolist])
def test_partial_fit_ignores_missing_values_in_rows_of_weight_zero(container):
    is_complete, X = GROUPS > 0, PROBLEM.X.copy()
    expected = fastsgd.SGDRegressor().partial_fit(container(X), LABELS, is_complete, WEIGHTS).coef_
    X[~is_complete] = np.nan
    model = fastsgd.SGDRegressor()
    model.partial_fit(container(X), LABELS.where(is_complete), is_complete, WEIGHTS.where(is_complete))
    model.partial_fit(container(X[:1]), [np.nan], [0], [np.nan])
    assert_array_equal(model.coef_, expected)

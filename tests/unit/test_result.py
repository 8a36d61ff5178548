"""Prediction from a Result, and its text, HTML and plots."""

import fastsgd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, softmax

from tests.support.problems import make_well_conditioned_problem


@pytest.mark.parametrize("layout", [np.asarray, np.asfortranarray, sp.csr_array, sp.coo_matrix, np.ndarray.tolist])
@pytest.mark.parametrize("class_count", [2, 3, 4])
def test_predictions_match_coefficients(class_count, layout):
    problem = make_well_conditioned_problem(class_count=class_count)
    labels = np.array(list("wxyz"))
    result = fastsgd.fit(problem.X, labels[problem.y])
    z = problem.X @ result.coef.T + result.intercept
    probabilities = softmax(z, axis=1) if class_count > 2 else np.column_stack([expit(-z), expit(z)])
    assert_allclose(result.decision_function(layout(problem.X)), z, atol=1e-12)
    assert_allclose(result.predict_proba(layout(problem.X)), probabilities, rtol=1e-12)
    assert_array_equal(result.predict(layout(problem.X)), labels[probabilities.argmax(axis=1)])


def test_predict_without_required_offset_raises():
    problem = make_well_conditioned_problem("poisson", has_extras=True)
    result = fastsgd.fit(**problem.get_arguments())
    with pytest.raises(ValueError, match="offset is needed"):
        result.predict(problem.X)
    assert_allclose(
        result.predict(problem.X, offset=problem.offset), result.predict(problem.X, offset=0) * np.exp(problem.offset)
    )


def test_predict_invalid_input_raises():
    problem = make_well_conditioned_problem()
    result = fastsgd.fit(problem.X, problem.y)
    with pytest.raises(ValueError, match="X has 3 columns"):
        result.predict(problem.X[:, :3])
    problem.X[5, 1] = np.nan
    with pytest.raises(ValueError, match="X contains NaN at row 5, column 1"):
        result.predict(problem.X)


def test_frame_columns_are_named_and_matched_by_name():
    problem = make_well_conditioned_problem(column_count=3)
    frame = pd.DataFrame(problem.X, columns=["age", "height", "mass"])
    result = fastsgd.fit(frame, problem.y)
    assert result.summary().splitlines()[3].split() == ["height", f"{result.coef[1]:.6g}"]
    assert_array_equal(result.decision_function(frame.iloc[:, ::-1]), result.decision_function(frame))


def test_repr_contains_message_and_solver():
    result = fastsgd.fit(**make_well_conditioned_problem().get_arguments())
    assert result.message in repr(result)
    assert result.solver in repr(result)
    assert len(pd.DataFrame(result.history)) == len(result.history["epoch"])


def test_html_repr_escapes_names_and_labels():
    problem = make_well_conditioned_problem(column_count=2, class_count=3)
    frame = pd.DataFrame(problem.X, columns=["<script>", "b"])
    html = fastsgd.fit(frame, np.array(["<i>", "x", "y"])[problem.y])._repr_html_()
    assert "&lt;script&gt;" in html
    assert "<script>" not in html
    assert "<i>" not in html


def test_plot_draws_history_with_literal_labels():
    problem = make_well_conditioned_problem()
    optimal = fastsgd.fit(problem.X, problem.y)
    monitored = fastsgd.fit(problem.X, problem.y, solver="big_batch", monitor=True)
    figure = fastsgd.plot({r"_cost in $\nonsense$": monitored}, optimum=optimal)
    figure.canvas.draw()
    assert figure.legends[0].get_texts()[0].get_text() == r"_cost in $\nonsense$"
    assert_allclose(figure.axes[0].lines[0].get_ydata(), monitored.history["objective"] - optimal.objective)
    assert_array_equal(monitored.plot().axes[1].lines[0].get_ydata(), monitored.history["batch_size"])


@pytest.mark.parametrize("label_length", [5, 45, 300])
def test_legend_labels_are_distinct_and_fit_in_figure(label_length):
    problem = make_well_conditioned_problem(column_count=6)
    frame = pd.DataFrame(problem.X, columns=["n" * label_length] * 6)
    for figure in (
        fastsgd.path(frame, problem.y, alphas=3).plot(),
        fastsgd.plot([fastsgd.fit(problem.X, problem.y)] * 6),
    ):
        figure.canvas.draw()
        assert len({text.get_text() for text in figure.legends[0].get_texts()}) == 6
        assert figure.legends[0].get_window_extent().width <= figure.bbox.width

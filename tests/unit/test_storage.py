"""Saved models. tests/data/models has a file of each format version, which every release must load."""

import io
import json
import os

import fastsgd
import numpy as np
import pandas as pd
import pytest
from fastsgd._results.storage import FORMAT_VERSION
from numpy.testing import assert_allclose, assert_array_equal, assert_equal

from tests.support.assertions import assert_results_equal
from tests.support.paths import MODEL_DIRECTORY
from tests.support.problems import make_well_conditioned_problem

PROBLEM = make_well_conditioned_problem(class_count=3)


def write_modified_model(path, header=None, **arrays):
    with np.load(MODEL_DIRECTORY / f"version_{FORMAT_VERSION}.fastsgd") as archive:
        members = dict(archive)
    text = json.dumps(json.loads(members["header"].tobytes()) | (header or {}))
    members |= {"header": np.frombuffer(text.encode(), np.uint8), **arrays}
    with open(path, "wb") as file:
        np.savez(file, **{name: array for name, array in members.items() if array is not None})
    return path


@pytest.mark.parametrize(
    "labels",
    [
        np.array([-5, 2**62, 7]),
        np.array([True, False, True]),
        np.array([0, 1, 2], np.float32),
        pytest.param(np.array(["a", "é", ""]), marks=pytest.mark.filterwarnings("ignore:y has the label ''")),
        np.array(["a\0", "a", "\udcff"], object),
        np.array([b"\xff", b"a", b"b"], object),
    ],
)
def test_classifier_round_trips(tmp_path, labels):
    result = fastsgd.fit(pd.DataFrame(PROBLEM.X, columns=list('ab"d<fñ')), labels[PROBLEM.y], loss="log_loss")
    result.save(tmp_path / "model")
    assert os.listdir(tmp_path) == ["model"]
    assert_results_equal(fastsgd.load(str(tmp_path / "model")), result)


def test_regressors_and_streamed_models_round_trip(tmp_path):
    results = [
        fastsgd.fit(
            **make_well_conditioned_problem("poisson", has_extras=True).get_arguments(),
            solver="sgd",
            tol=None,
            max_epochs=2,
        ),
        fastsgd.SGDClassifier("perceptron").partial_fit(PROBLEM.X, PROBLEM.y, [0, 1, 2]).result_,
        fastsgd.SGDClassifier("huber").fit(PROBLEM.X, PROBLEM.y > 0).result_,
    ]
    for result in results:
        result.save(tmp_path / "model")
        assert_results_equal(fastsgd.load(tmp_path / "model"), result)


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_load_supports_each_format_version(version):
    result = fastsgd.load(MODEL_DIRECTORY / f"version_{version}.fastsgd")
    expected = json.loads((MODEL_DIRECTORY / f"version_{version}.json").read_text())
    assert_array_equal(result.classes, expected["classes"])
    assert_allclose(result.predict_proba(pd.DataFrame(expected["X"]), offset=0), expected["probabilities"], rtol=1e-12)
    assert result.summary() == expected["summary"]
    assert result.converged
    for name in ("alpha", "l1_ratio", "epsilon", "feature_scales"):  # version 1 has none of them
        assert_equal(getattr(result, name), expected.get(name))


def test_version_1_model_migrates_to_the_current_version(tmp_path):
    result = fastsgd.load(MODEL_DIRECTORY / "version_1.fastsgd")
    result.save(tmp_path / "model")
    with np.load(tmp_path / "model") as archive:
        assert json.loads(archive["header"].tobytes())["version"] == FORMAT_VERSION
    assert_results_equal(fastsgd.load(tmp_path / "model"), result)


def test_failed_save_preserves_existing_file(tmp_path, monkeypatch):
    result, path = fastsgd.fit(PROBLEM.X, PROBLEM.y > 0), tmp_path / "model"
    path.write_bytes(b"old")

    def raise_disk_full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", raise_disk_full)
    with pytest.raises(OSError, match=r"No space left.*model"):
        result.save(path)
    assert path.read_bytes() == b"old"
    assert os.listdir(tmp_path) == ["model"]


def test_load_newer_format_version_raises(tmp_path):
    with pytest.raises(ValueError, match=f"format version {FORMAT_VERSION + 1}.*newer"):
        fastsgd.load(write_modified_model(tmp_path / "model", {"version": FORMAT_VERSION + 1}, coef=None))


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        ({"coef": None}, "lacks 'coef'"),
        ({"coef": np.ones((2, 2))}, "do not agree"),
        ({"intercept": np.full(3, np.nan)}, "not finite"),
        ({"coef": np.array([io.BytesIO], object)}, "allow_pickle"),
        ({"header": {"loss": "magic"}}, "loss must be one of"),
        ({"header": {"feature_names": ["a"]}}, "feature_names"),
        ({"feature_scales": None}, "lacks 'feature_scales'"),
        ({"feature_scales": np.ones(2)}, "feature_scales and coef"),
        ({"feature_scales": -np.ones(3)}, "feature_scales are not all positive"),
        ({"header": {"alpha": "auto"}}, "alpha must be a number"),
        ({"header": {"format": "other"}}, "another format"),
    ],
)
def test_load_inconsistent_file_raises(tmp_path, overrides, cause):
    with pytest.raises(ValueError, match=f"corrupt.*{cause}"):
        fastsgd.load(write_modified_model(tmp_path / "model", **overrides))

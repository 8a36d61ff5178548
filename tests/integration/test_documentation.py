"""Runs the Python code blocks of the README and of each documentation page, on generated data and files."""

import re
from pathlib import Path

import dask.distributed
import fastsgd
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import dump_svmlight_file

from tests.support.paths import REPOSITORY_ROOT
from tests.support.problems import make_well_conditioned_problem

PAGES = {
    page.name: re.findall(r"```python\n(.*?)```", page.read_text(), re.S)
    for page in [REPOSITORY_ROOT / "README.md", *REPOSITORY_ROOT.glob("docs/*.md")]
}


def make_example_namespace():
    problem, rng = make_well_conditioned_problem(), np.random.default_rng(0)
    counts, exposure, text = rng.poisson(2, 300), rng.uniform(0.5, 1, 300), rng.choice(["north", "south"], 300)
    frame = pd.DataFrame(
        {"region": text, "fuel": text[::-1], "age": problem.X[:, 0], "claims": counts, "exposure": exposure}
    )
    frame.to_parquet("policies.parquet")
    Path("clicks").mkdir()
    frame.set_axis(["site", "device", "hour", "clicked", "_"], axis=1).assign(clicked=problem.y).to_parquet(
        "clicks/0.parquet"
    )
    np.save("X.npy", problem.X)
    for name in ("train.svm", "test.svm"):
        dump_svmlight_file(problem.X, problem.y, name)
    namespace = {
        "X": problem.X,
        "y": problem.y,
        "X_new": problem.X[:5],
        "counts": counts,
        "exposure": exposure,
        "A": problem.X,
        "b": exposure,
    }
    return namespace | {"x0": np.zeros(7), "result": fastsgd.fit(problem.X, problem.y), "fastsgd": fastsgd, "np": np}


@pytest.mark.parametrize("page", sorted(name for name, blocks in PAGES.items() if blocks))
def test_page_code_blocks_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(dask.distributed, "Client", object)  # test_dask.py starts a real one
    namespace = make_example_namespace()
    initial_result = namespace["result"]
    for block in PAGES[page]:
        if "torch" in block:
            torch = pytest.importorskip("torch")
            namespace |= {
                "torch": torch,
                "model": torch.nn.Linear(7, 2),
                "images": torch.tensor(namespace["X"]).float(),
                "labels": namespace["y"],
            }
        exec(compile(block, page, "exec"), namespace)
        assert namespace["result"] is initial_result or namespace["result"].converged or "torch" in block
    plt.close("all")

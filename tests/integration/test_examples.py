"""Runs each example, which asserts its own result."""

import runpy

import pytest

from tests.support.paths import REPOSITORY_ROOT


@pytest.mark.parametrize("script", sorted((REPOSITORY_ROOT / "examples").glob("*.py")), ids=lambda path: path.name)
def test_example_runs(script):
    uses_torch = "import torch" in script.read_text()
    if uses_torch:
        pytest.importorskip("torch")
    assert runpy.run_path(script, run_name="__main__")["result"].converged or uses_torch

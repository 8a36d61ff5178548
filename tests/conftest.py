"""Marks each test with the name of its directory, so that `pytest -m unit` selects tests/unit."""

from pathlib import Path

import pytest

pytest.register_assert_rewrite("tests.support")


def pytest_itemcollected(item):
    item.add_marker(item.path.relative_to(Path(__file__).parent).parts[0])

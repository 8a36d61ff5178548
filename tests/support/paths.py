"""Locations of the repository and of the test data."""

from pathlib import Path

REPOSITORY_ROOT = Path(__file__).parents[2]
MODEL_DIRECTORY = REPOSITORY_ROOT / "tests" / "data" / "models"

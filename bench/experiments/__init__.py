"""The experiments that docs/experiments.md reports."""

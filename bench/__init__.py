"""Benchmarks. Run one from the repository root, as in `python -m bench.comparison.estimators`."""

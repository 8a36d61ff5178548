"""Solver options, and the code that runs the solvers of `_core`."""

"""Kernels, input handling, results and serialization."""

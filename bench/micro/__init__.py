"""The cost of single kernels and solver steps."""

"""Data, peer solvers and timers that the benchmarks share."""

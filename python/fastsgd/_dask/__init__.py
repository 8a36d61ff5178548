"""Fits on Dask collections. Partitions stay on their workers, and only small arrays are transferred."""

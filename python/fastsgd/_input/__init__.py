"""Validates the caller's arguments and converts its containers. Modules named `dask_*` are imported on use."""

"""Measurements for the solver selection."""

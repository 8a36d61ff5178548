"""Assertions on fitted results."""

from dataclasses import fields

from numpy.testing import assert_equal


def assert_results_equal(actual, expected):
    for field in fields(actual):
        actual_value, expected_value = getattr(actual, field.name), getattr(expected, field.name)
        assert type(actual_value) is type(expected_value)
        assert getattr(actual_value, "dtype", None) == getattr(expected_value, "dtype", None)
        assert_equal(actual_value, expected_value)

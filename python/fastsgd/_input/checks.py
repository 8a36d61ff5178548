"""Validation of scalar options. Each error names the argument and the cause."""

import math
import numbers
import os
import warnings
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Literal

import numpy as np

type RandomState = int | np.random.Generator | np.random.RandomState | None
type IntervalBrackets = Literal["[]", "[)", "(]", "()"]

_REAL_TYPES = (float, int, numbers.Real)
_PACKAGE_DIRECTORY = os.path.dirname(os.path.dirname(__file__)) + os.sep


@contextmanager
def prefix_errors(prefix: str) -> Iterator[None]:
    """Prepend `prefix` to the message of a ValueError or TypeError."""
    try:
        yield
    except (ValueError, TypeError) as error:
        raise type(error)(f"{prefix}: {error}") from None


def emit_warning(message: str, category: type[Warning] = UserWarning) -> None:
    """Attribute a warning to the first caller outside this package."""
    warnings.warn(message, category, stacklevel=2, skip_file_prefixes=(_PACKAGE_DIRECTORY,))


def check_float(
    name: str, value: object, low: float, high: float = math.inf, *, brackets: IntervalBrackets = "[)"
) -> float:
    """Return `value` as a float, if it is in the interval from `low` to `high` with these `brackets`."""
    if not isinstance(value, _REAL_TYPES) or type(value) is bool:
        raise TypeError(f"{name} must be a number, not {value!r}")
    real = float(value)
    is_above_low = real >= low if brackets[0] == "[" else real > low
    is_below_high = real <= high if brackets[1] == "]" else real < high
    if not (is_above_low and is_below_high):
        raise ValueError(f"{name} must lie in {brackets[0]}{low:g}, {high:g}{brackets[1]}, not {real:g}")
    return real


def check_integer(name: str, value: object, low: float, high: float = math.inf) -> int:
    if isinstance(value, bool) or not isinstance(value, (int, np.integer)):
        raise TypeError(f"{name} must be an integer, not {value!r}")
    if not low <= value < high:
        raise ValueError(f"{name} must lie in [{low}, {high}), not {value}")
    return int(value)


def check_bool(name: str, value: object) -> bool:
    if not isinstance(value, (bool, np.bool_)):
        raise TypeError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def check_choice(name: str, value: object, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")
    return value


def is_auto(value: object) -> bool:
    return isinstance(value, str) and value == "auto"


def read_seed(random_state: object) -> int:
    if isinstance(random_state, (int, np.integer)):
        return check_integer("random_state", random_state, 0, 2**64)
    if random_state is None or isinstance(random_state, (np.random.RandomState, np.random.Generator)):
        return int.from_bytes((random_state or np.random.default_rng()).bytes(8), "little")
    raise TypeError(f"random_state must be an integer, a NumPy generator or None, not {random_state!r}")

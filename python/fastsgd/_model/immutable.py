"""A frozen record that is cheap to create and to copy."""

from dataclasses import FrozenInstanceError
from typing import dataclass_transform


@dataclass_transform(frozen_default=True, kw_only_default=True)
class ImmutableRecord:
    """Fields are declared as in a frozen dataclass, and only the type checker validates them.

    A frozen dataclass sets each field through `object.__setattr__`, which costs several percent of a small fit.
    """

    def __init__(self, **values: object) -> None:
        vars(self).update(values)

    def __setattr__(self, name: str, value: object) -> None:
        raise FrozenInstanceError(f"cannot assign to field {name!r}")

    def __delattr__(self, name: str) -> None:
        raise FrozenInstanceError(f"cannot delete field {name!r}")

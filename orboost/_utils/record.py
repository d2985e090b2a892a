"""Immutable records."""

from dataclasses import dataclass, field
from typing import TypeVar, dataclass_transform

Class = TypeVar("Class", bound=type)


@dataclass_transform(eq_default=False, frozen_default=True, field_specifiers=(field,))
def record(cls: Class) -> Class:
    """A dataclass with only a constructor, which mypy keeps from being changed.

    Arrays do not compare as one value, and generating more methods doubles the time of an import.
    """
    dataclass(eq=False, repr=False)(cls)
    return cls

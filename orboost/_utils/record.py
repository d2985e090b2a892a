"""Immutable records."""

from dataclasses import dataclass, field
from typing import TypeVar, dataclass_transform

Class = TypeVar("Class", bound=type)


@dataclass_transform(eq_default=False, field_specifiers=(field,))
def record(cls: Class) -> Class:
    """A frozen dataclass with no comparison, repr or generated docstring.

    Arrays do not compare as one value, and generating the rest doubles the time of an import.
    """
    cls.__doc__ = cls.__doc__ or cls.__name__
    dataclass(frozen=True, eq=False, repr=False)(cls)
    return cls

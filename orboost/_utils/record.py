"""Immutable records."""

from dataclasses import dataclass, field
from typing import Any, TypeVar, dataclass_transform

Class = TypeVar("Class", bound=type)


@dataclass_transform(eq_default=False, frozen_default=True, field_specifiers=(field,))
def record(cls: Class) -> Class:
    """A frozen dataclass with only a constructor.

    Arrays do not compare as one value. The constructor is written only when it is first called, since
    writing them all would take a third of the time of an import.
    """
    dataclass(init=False, eq=False, repr=False, frozen=True)(cls)

    def first_call(self: Any, *args: Any, **kwargs: Any) -> None:
        subclass = type(cls.__name__, (cls,), {"__doc__": "."})
        twin: type = dataclass(eq=False, repr=False, frozen=True)(subclass)
        constructor = vars(twin)["__init__"]
        setattr(cls, "__init__", constructor)  # noqa: B010
        constructor(self, *args, **kwargs)

    setattr(cls, "__init__", first_call)  # noqa: B010
    return cls

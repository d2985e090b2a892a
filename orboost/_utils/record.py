"""Immutable records."""

from dataclasses import FrozenInstanceError, dataclass, field, fields, make_dataclass
from typing import Any, NoReturn, TypeVar, dataclass_transform

Class = TypeVar("Class", bound=type)


def _refuse_change(self: Any, name: str, *value: Any) -> NoReturn:
    raise FrozenInstanceError(f"cannot change the field {name!r} of a {type(self).__name__}")


@dataclass_transform(eq_default=False, frozen_default=True, field_specifiers=(field,))
def record(cls: Class) -> Class:
    """A frozen dataclass with only a constructor, since arrays do not compare as one value.

    `dataclass(frozen=True)` compiles three methods for each class, which would double the time of an
    import. So the classes share the two that refuse a change, and each constructor is compiled when
    it is first called.
    """
    dataclass(init=False, eq=False, repr=False)(cls)

    def first_call(self: Any, *args: Any, **kwargs: Any) -> None:
        own = [
            (one.name, one.type, field(default=one.default, default_factory=one.default_factory))
            for one in fields(cls)
        ]
        twin = make_dataclass(cls.__name__, own, eq=False, repr=False, frozen=True)
        constructor = vars(twin)["__init__"]
        setattr(cls, "__init__", constructor)  # noqa: B010
        constructor(self, *args, **kwargs)

    methods = {"__init__": first_call, "__setattr__": _refuse_change, "__delattr__": _refuse_change}
    for name, method in methods.items():
        setattr(cls, name, method)
    return cls

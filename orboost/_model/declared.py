"""The fields of a fitted model's parts, each declared once for reading and for writing.

A class lists its fields in `FIELDS`, under the names that its constructor and the model file both
use. Reading checks each field's type, shape and range, so that no kernel sees a value it cannot trust.
"""

from collections.abc import Callable
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import numpy as np

from .._inputs.schema import Schema
from .._utils.fields import LARGEST, Fields
from .._utils.record import record

Range = tuple[float, float]
ANY: Range = (-LARGEST, LARGEST)
NOT_NEGATIVE: Range = (0, LARGEST)
EFFECT_RANGE: Range = (-1e6, 1e6)  # in standard deviations of the rank


class Known(SimpleNamespace):
    """What a field's shape may depend on: these two, and the fields of its record that came before."""

    schema: Schema
    n_ranks: int


Shape = tuple[int | None, ...] | Callable[[Known], tuple[int | None, ...]]


class Field:
    """A value that the model file holds as it is."""

    def read(self, section: Fields, name: str, known: Known) -> Any:
        raise NotImplementedError

    def write(self, value: Any) -> Any:
        return value

    def with_tables(self, value: Any, change: Callable[[Any], Any]) -> Any:
        """The value, with `change` applied to each `LevelTable` in it."""
        return value

    def tables(self, value: Any) -> list[Any]:
        return []


class Flag(Field):
    """True or false."""

    def read(self, section: Fields, name: str, known: Known) -> bool:
        return section.get(name, bool)


@record
class Number(Field):
    """A float within a range."""

    within: Range = ANY

    def read(self, section: Fields, name: str, known: Known) -> float:
        return section.number(name, float, *self.within)


@record
class Feature(Field):
    """The number of one of the user's columns, which must or must not have levels."""

    has_levels: bool

    def read(self, section: Fields, name: str, known: Known) -> int:
        j = section.number(name, int, 0, known.schema.n_features - 1)
        if self.has_levels:
            section.require(j in known.schema.levels, name, "must be a column of categories")
        else:
            section.require(j not in known.schema.all_levels, name, "must hold times or numbers")
        return j


@record
class Numbers(Field):
    """An array. None in its shape stands for any length."""

    shape: Shape
    within: Range | None = ANY
    dtype: Any = np.float64

    def read(self, section: Fields, name: str, known: Known) -> Any:
        shape = self.shape(known) if callable(self.shape) else self.shape
        return section.array(name, self.dtype, shape, self.within)


@record
class Nullable(Field):
    """Another field, or None."""

    field: Field

    def read(self, section: Fields, name: str, known: Known) -> Any:
        return self.field.read(section, name, known) if section.has(name) else None

    def write(self, value: Any) -> Any:
        return None if value is None else self.field.write(value)


@record
class Record(Field):
    """An instance of a class that has `FIELDS`."""

    cls: type

    def read(self, section: Fields, name: str, known: Known) -> Any:
        return read_record(self.cls, section.section(name), known)

    def write(self, value: Any) -> Any:
        return write_record(value)


@record
class Records(Field):
    """A tuple of such instances."""

    cls: type

    def read(self, section: Fields, name: str, known: Known) -> Any:
        return tuple(read_record(self.cls, item, known) for item in section.sections(name))

    def write(self, value: Any) -> Any:
        return [write_record(item) for item in value]

    def with_tables(self, value: Any, change: Callable[[Any], Any]) -> Any:
        return tuple(with_tables(item, change) for item in value)

    def tables(self, value: Any) -> list[Any]:
        return [table for item in value for table in tables_of(item)]


def read_record(cls: Any, section: Fields, outer: Known) -> Any:
    """Read a class's fields in order. Its `check`, if it has one, then tests how they fit together."""
    known = Known(schema=outer.schema, n_ranks=outer.n_ranks)
    for name, field in cls.FIELDS.items():
        setattr(known, name, field.read(section, name, known))
    value = cls(**{name: getattr(known, name) for name in cls.FIELDS})
    if hasattr(value, "check"):
        value.check(section)
    return value


def write_record(value: Any) -> dict[str, Any]:
    return {name: field.write(getattr(value, name)) for name, field in value.FIELDS.items()}


def tables_of(value: Any) -> list[Any]:
    """Each `LevelTable` in a record's fields."""
    fields = value.FIELDS.items()
    return [table for name, field in fields for table in field.tables(getattr(value, name))]


def with_tables(value: Any, change: Callable[[Any], Any]) -> Any:
    """A record with `change` applied to each `LevelTable` in its fields."""
    fields = value.FIELDS.items()
    changed = {name: field.with_tables(getattr(value, name), change) for name, field in fields}
    return replace(value, **changed)

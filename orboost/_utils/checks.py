"""Checking an argument against what it may be, with a message that lists the choices."""

import numbers
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np


class Allowed(NamedTuple):
    """One thing that an argument may be: in words, and as a test."""

    words: str
    test: Callable[[Any], bool]


def one_of(*choices: Any) -> Allowed:
    return Allowed(
        " or ".join(map(repr, choices)),
        lambda value: (value is None or isinstance(value, str)) and value in choices,
    )


def is_a(value: Any, kind: type) -> bool:
    return isinstance(value, kind) and not isinstance(value, bool)


def integer(low: int, high: int | None = None) -> Allowed:
    return Allowed(
        f"an integer from {low} " + (f"to {high}" if high else "up"),
        lambda value: is_a(value, numbers.Integral) and low <= value <= (high or 2**62),
    )


def real(words: str, test: Callable[[Any], bool]) -> Allowed:
    return Allowed(f"a number {words}", lambda value: is_a(value, numbers.Real) and test(value))


def is_sequence(value: Any) -> bool:
    if isinstance(value, str | bytes | Mapping | set | frozenset):
        return False
    return hasattr(value, "__len__") and getattr(value, "ndim", 1) > 0


NONE = one_of(None)
AUTO = one_of("auto")
FRACTION = real("above 0 and at most 1", lambda value: 0 < value <= 1)
PROBABILITY = real("between 0 and 1", lambda value: 0 < value < 1)
NOT_NEGATIVE = real("from 0 up", lambda value: 0 <= value < 1e100)
BOOLEAN = Allowed("True or False", lambda value: isinstance(value, bool | np.bool_))


def check(name: str, value: Any, *allowed: Allowed) -> None:
    if not any(option.test(value) for option in allowed):
        words = ", or ".join(option.words for option in allowed)
        raise ValueError(f"{name} must be {words}, but it is {value!r}.")

"""Matching a category that is spelt otherwise than in training, though its value is the same.

Levels are kept as text or numbers. So (30, 45] and (30.0, 45.0] differ, and so do one instant in two
time zones, an accent in its two Unicode forms, and 0.1 in single and in double precision.
"""

import contextlib
import datetime
import re
import unicodedata
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from .columns import EXACT_INTEGERS, parses_as_number

_INTERVAL = re.compile(r"([(\[])(.+), (.+)([)\]])")
_TIME = re.compile(r"\d{4}-\d\d-\d\d([ T].+)?")
_DURATION = re.compile(r"(?:(-?\d+) days?,? )?\+?(\d+):(\d\d):(\d\d(?:\.\d+)?)")


def _value_of(text: str) -> Any:
    if match := _INTERVAL.fullmatch(text):
        ends = [
            float(end) if parses_as_number(end) else _value_of(end) for end in match.group(2, 3)
        ]
        return match[1], *ends, match[4]
    if _TIME.fullmatch(text):
        with contextlib.suppress(ValueError):
            time = datetime.datetime.fromisoformat(text)
            return time if time.tzinfo else time.replace(tzinfo=datetime.UTC)
    if match := _DURATION.fullmatch(text):
        days, hours, minutes, seconds = map(float, match.groups("0"))
        return "seconds", ((days * 24 + hours) * 60 + minutes) * 60 + seconds
    return unicodedata.normalize("NFC", text)


def _key(level: Any, is_known: bool) -> Any:
    if isinstance(level, str):
        return _value_of(level) if len(level) < 200 else level
    if EXACT_INTEGERS <= abs(level) < 2**1000:
        # A double may stand for an integer that rounds to it, but one integer never for another.
        return isinstance(level, float) == is_known, float(level)
    is_single = isinstance(level, float) and level % 1 and float(np.float32(level)) == level
    return float(str(np.float32(level))) if is_single else level


class Spellings:
    """The codes of a column's levels by value. A value that two levels share matches neither."""

    def __init__(self, levels: Sequence[Any]) -> None:
        self._levels, self._codes = levels, dict[Any, float]()
        for code, level in enumerate(levels):
            if type(level) is str and level.isascii() and level[:1] not in "([-0123456789":
                continue  # it has no other spelling
            key = _key(level, True)
            self._codes[key] = np.nan if key in self._codes else code

    def code(self, level: Any) -> float:
        return self._codes.get(_key(level, False), np.nan) if self._codes else np.nan

    @cached_property
    def _by_letters(self) -> dict[str, str]:
        return {level.strip().casefold(): level for level in self._levels if isinstance(level, str)}

    def near(self, level: Any) -> str | None:
        """A known level that differs only in case or in the spaces around it."""
        return self._by_letters.get(level.strip().casefold()) if isinstance(level, str) else None

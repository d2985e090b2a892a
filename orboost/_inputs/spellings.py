"""Matching a category that is spelt otherwise than in training, though its value is the same.

Levels are kept as text or numbers. So (30, 45] and (30.0, 45.0] differ, and so do one instant in two
time zones, an accent in its two Unicode forms, 0.1 in single and in double precision, and an
identifier as 1234, "1234" and "1234.0".
"""

import re
import unicodedata
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from .columns import DURATION, EXACT_INTEGERS, TIME, parses_as_number
from .parsing import parse
from .text import as_read

_INTERVAL = r"([(\[])(.+), (.+)([)\]])"
_WHOLE = r"(0|-?[1-9][0-9]*)(\.0)?"  # as str writes an integer, or a float that is one
_LARGE = r"-?[1-9](\.[0-9]+)?e\+[0-9][0-9]"  # and a float of 17 digits or more


def _value_of(text: str) -> Any:
    if match := re.fullmatch(_WHOLE, text):
        return int(match[1])
    if re.fullmatch(_LARGE, text):
        return float(text)
    if match := re.fullmatch(_INTERVAL, text):
        ends = [
            float(end) if parses_as_number(end) else _value_of(end) for end in match.group(2, 3)
        ]
        return match[1], *ends, match[4]
    for kind in (TIME, DURATION):
        if (seconds := parse(text, kind)) is not None:
            return kind, seconds
    return unicodedata.normalize("NFC", text)


def _keys(level: Any, is_known: bool) -> list[Any]:
    """The values by which a level may match another."""
    if isinstance(level, str):
        value = _value_of(level) if len(level) < 200 else level
        return _keys(value, is_known) if isinstance(value, int | float) else [value]
    if EXACT_INTEGERS <= abs(level) < 2**1000:
        # A double may stand for an integer that rounds to it, but one integer never for another.
        return [level, (isinstance(level, float) == is_known, float(level))]
    return [float(str(np.float32(level))) if _is_single(level) else level]


def _is_single(level: Any) -> bool:
    return isinstance(level, float) and level % 1 > 0 and float(np.float32(level)) == level


def twins(levels: Sequence[Any]) -> dict[Any, Any]:
    """Find the levels that spell another one's whole number, and give that other for each.

    Among codes such as "250.1", "250.0" is left apart from "250".
    """
    texts = {level for level in levels if isinstance(level, str)}
    pairs = {}
    if len(texts) < len(levels):
        whole = (level for level in levels if type(level) in (int, float) and level % 1 == 0)
        pairs = {number: text for number in whole if (text := str(int(number))) in texts}
    decimals = [text for text in texts if "." in text and parses_as_number(text)]
    if all(text.endswith(".0") for text in decimals):
        pairs |= {text: text[:-2] for text in decimals if text[:-2] in texts}
    return pairs


def _letters(text: str) -> str:
    return text.strip().casefold().removesuffix(".0").replace(",", "").lstrip("0")


class Spellings:
    """The codes of a column's levels by value. A value that two levels share matches neither."""

    def __init__(self, levels: Sequence[Any], is_caseless: bool = False) -> None:
        self._levels, self._is_caseless, self._codes = levels, is_caseless, dict[Any, float]()
        for code, level in enumerate(levels):
            is_plain = type(level) is str and level.isascii() and level[:1] not in "([-0123456789"
            if is_caseless or not is_plain:  # or else it has no other spelling
                for key in self._keys(level, True):
                    self._codes[key] = np.nan if key in self._codes else code

    def _keys(self, level: Any, is_known: bool) -> list[Any]:
        return [as_read(str(level))] if self._is_caseless else _keys(level, is_known)

    def code(self, level: Any) -> float:
        keys = self._keys(level, False) if self._codes else []
        return next((self._codes[key] for key in keys if key in self._codes), np.nan)

    def others(self, code: int) -> list[Any]:
        """The usual other spellings of a level, of its own type, for an export to list."""
        level: Any = self._levels[code]
        forms: list[Any] = []
        if isinstance(level, str) and not level.isascii():
            forms = [unicodedata.normalize("NFC", level), unicodedata.normalize("NFD", level)]
        elif isinstance(level, str) and (match := re.fullmatch(_WHOLE, level)):
            forms = [match[1], f"{match[1]}.0"]
        elif isinstance(level, float) and abs(level) < EXACT_INTEGERS:
            forms = [float(np.float32(level)), float(str(np.float32(level)))]
        return [form for form in dict.fromkeys(forms) if form != level and self.code(form) == code]

    @cached_property
    def _by_letters(self) -> dict[str, str]:
        return {_letters(level): level for level in self._levels if isinstance(level, str)}

    def near(self, level: Any) -> str | None:
        """A known level that differs only in case, outer spaces, commas or leading zeros."""
        return self._by_letters.get(_letters(level)) if isinstance(level, str) else None

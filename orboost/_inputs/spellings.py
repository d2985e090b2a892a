"""Matching a category that is spelt otherwise than in training, though its value is the same.

Levels are kept as text or numbers. So (30, 45] and (30.0, 45.0] differ, and so do one instant in two
time zones, an accent in its two Unicode forms, 0.1 in single and in double precision, and an
identifier as 1234, "1234" and "1234.0".

A value that still matches nothing takes the one level that it equals but for case, spaces and
leading zeros. Levels that differ only in those were told apart in training, and stay apart.
"""

import re
import string
import unicodedata
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from .columns import DURATION, EXACT_INTEGERS, TIME, parses_as_number
from .parsing import parse
from .text import as_read, without_spaces

_INTERVAL = r"([(\[])(.+), (.+)([)\]])"
_WHOLE = r"(0|-?[1-9][0-9]*)(\.0)?"  # as str writes an integer, or a float that is one
_DIGITS = r"([0-9]+|[0-9]{1,3}(,[0-9]{3})+)(\.0)?"  # with any leading zeros or thousands marks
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


def folded(level: Any) -> str:
    """A level without what a person would overlook in comparing it with another."""
    text = without_spaces(as_read(str(level)))
    if match := re.fullmatch(_DIGITS, text):
        text = match[1].replace(",", "")
    return text.lstrip("0") or text[:1]


# What ONNX and SQL can do of that: lower A to Z, drop these spaces, and then drop leading zeros.
EXPORTED_SPACES = " \t\r\n"
_ASCII_FOLDING = str.maketrans(string.ascii_uppercase, string.ascii_lowercase, EXPORTED_SPACES)


def folded_in_ascii(text: str) -> str:
    return text.translate(_ASCII_FOLDING).lstrip("0")


class Spellings:
    """The codes of a column's levels by value. A value that two levels share matches neither."""

    def __init__(self, levels: Sequence[Any], is_caseless: bool = False) -> None:
        self._levels = levels
        self._is_caseless = is_caseless
        self._codes = dict[Any, float]()
        for code, level in enumerate(levels):
            is_plain = type(level) is str and level.isascii() and level[:1] not in "([-0123456789"
            if is_caseless or not is_plain:  # or else only folding gives it another spelling
                for key in self._keys(level, True):
                    self._codes[key] = np.nan if key in self._codes else code

    def _keys(self, level: Any, is_known: bool) -> list[Any]:
        return [as_read(str(level))] if self._is_caseless else _keys(level, is_known)

    @cached_property
    def _by_folding(self) -> dict[str, float]:
        codes: dict[str, float] = {}
        for code, key in enumerate(map(folded, self._levels)):
            codes[key] = np.nan if key in codes else code
        return codes

    def code(self, level: Any) -> float:
        """The code of the one level that a value stands for, or NaN."""
        for key in self._keys(level, False) if self._codes else []:
            if key in self._codes:
                return self._codes[key]
        return self._by_folding.get(folded(level), np.nan)

    def others(self, code: int) -> list[Any]:
        """The usual other spellings of a level, of its own type, for an export to list."""
        level: Any = self._levels[code]
        forms: list[Any] = []
        if isinstance(level, str) and not level.isascii():
            forms = [unicodedata.normalize("NFC", level), unicodedata.normalize("NFD", level)]
        elif isinstance(level, str) and (match := re.fullmatch(_WHOLE, folded(level)[:99])):
            forms = [match[1], f"{match[1]}.0", f"{int(match[1]):,}"]
            if match[1] == "0":  # which an export's folding would leave blank
                forms += ["0" * width for width in range(2, 11)] + [" 0", "0 "]
        elif isinstance(level, float) and abs(level) < EXACT_INTEGERS:
            forms = [float(np.float32(level)), float(str(np.float32(level)))]
        return [form for form in dict.fromkeys(forms) if form != level and self.code(form) == code]

    @cached_property
    def exported_foldings(self) -> dict[str, int]:
        """The codes of texts that an export has folded.

        It may have changed the case of A to Z alone, so other letters are listed in their usual cases.
        """
        codes: dict[str, int] = {}
        for code, level in enumerate(self._levels):
            if not isinstance(level, str) or self._by_folding[folded(level)] != code:
                continue
            forms = [level, *self.others(code)]
            if not level.isascii():
                cases = str.lower, str.upper, str.title, str.capitalize, folded
                recased = (case(form) for form in forms for case in cases)
                forms += [form for form in recased if folded(form) == folded(level)]
            codes |= dict.fromkeys(filter(None, map(folded_in_ascii, forms)), code)
        return codes

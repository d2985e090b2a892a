"""Whether a column of text holds numbers, times or durations, judged on a sample.

If it does, and they can be parsed, it is read as those. If they cannot, and would be lost as
categories, that is an error. Codes that are written in digits stay categories.
"""

import functools
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from .. import _core
from .._utils.errors import CONVERT_TO_DATES, CONVERT_TO_NUMBERS, SPREAD_VECTORS, InputError
from .._utils.math import Array, agreement
from .columns import DURATION, NUMBER, TIME, Coded
from .parsing import OTHER_NUMBER, is_blank, parse
from .schema import FEW_LEVELS

_JUDGED_VALUES = 2000  # distinct ones
_JUDGED_LENGTH = 200  # characters of each
# Either share makes a column nearly all of one form.
_MOST_ROWS = 0.8
_MOST_VALUES = 0.9
# Among numbers, more kinds of unit or more texts such as "V45" than this show them all to be codes.
_MOST_ODDITIES = 2
_PADDED_OR_LONG = r"0\d+|\d{16,}"  # no amount is written so, and a double could round the second
_YEARS = 1800, 2200
_SHORTEST_GROUPED_CODE = 11  # characters, as in the telephone number 555 123 456
# Whole numbers are cut into bins of neighbouring values, which show how far the rank follows them.
_MOST_BINS = 16
_VALUES_A_BIN = 6
_LEAST_AGREEMENT = 2.5  # standard errors
_LEAST_TREND = 4.0  # standard errors

_YEAR = r"(1[89]|2[01])\d\d"
_MONTH = r"(0?[1-9]|1[0-2])"
_DAY = r"([0-2]?\d|3[01])"
_MONTH_NAME = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
_WEEKDAY = r"((mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?"
_CLOCK = r"\d\d?:[0-5]\d(:\d\d[.\d]*)?"
_DAYS = [
    r"\d{4}(?P<a>[-/.])\d\d?(?P=a)\d\d?",  # 2024/01/31
    r"\d\d?(?P<b>[-/.])\d\d?(?P=b)\d{4}",  # 31.01.2024
    rf"{_DAY}(?P<c>[-/]){_DAY}(?P=c)\d\d|[0-3]\d\.[01]\d\.\d\d",  # 1/31/24, but no version 1.2.10
    rf"{_DAY}(st|nd|rd|th|\.)?[-/ ]?{_MONTH_NAME}[-/, ]*(\d\d|{_YEAR})",  # 31-Jan-2024
    rf"{_MONTH_NAME}[-/ ]+{_DAY}(st|nd|rd|th)?[-/, ]+({_CLOCK} )?(\d\d|{_YEAR})",  # Jan 31, 2024
    rf"{_YEAR}[-/ ]{_MONTH_NAME}[-/ ]{_DAY}",  # 2024-Jan-31
    rf"{_YEAR}\d{{4}}T\d{{4,6}}Z?",  # 20240131T1200
    rf"{_YEAR}[年년] ?{_MONTH}[月월] ?{_DAY}[日일]",
]
# A few months, quarters or times of day are ordinary categories.
_PERIODS = [
    rf"{_YEAR}[-/]{_MONTH}|{_MONTH}[-/]{_YEAR}",  # 2024/01
    rf"{_MONTH_NAME}[-/ ]+(\d\d|{_YEAR})|{_YEAR}[-/ ]{_MONTH_NAME}",  # Jan 2024
    rf"{_YEAR}[- ]?(Q[1-4]|W\d\d)|Q[1-4][- ]{_YEAR}",  # 2024Q1
    rf"{_YEAR}[年년] ?{_MONTH}[月월]",
    rf"{_CLOCK}( ?[ap]m)?",
]
_ELEMENT = r"(np\.\w+\()?([-+]?[.\d]+(e[-+]?\d+)?|nan|\.\.\.)\)?"
# Only its start is judged, so it may be cut short. An interval, (30, 45], is not one.
_VECTOR = (
    rf"(?is)[(\[]\s*({_ELEMENT}[,\s]+){{2}}.*|\({_ELEMENT}, {_ELEMENT}\)"
    rf"|\[{_ELEMENT},? +{_ELEMENT}\]"
)


@functools.cache
def _date_pattern(with_periods: bool) -> str:
    forms = _DAYS + _PERIODS if with_periods else _DAYS
    return rf"(?is){_WEEKDAY}({'|'.join(forms)})(,?( at)?[ T_]+\d.*| [A-Z]{{3,4}})?"


def looks_like_a_date(text: str) -> bool:
    """Whether a text has one of the forms that are refused here, and that the command line reads."""
    return re.fullmatch(_date_pattern(True), text) is not None


class _Texts:
    """Some of a column's distinct values as text, without the blanks, and the rows of each."""

    def __init__(self, column: Coded) -> None:
        rows = np.bincount(column.codes.astype(np.intp) + 1, minlength=len(column.levels) + 1)[1:]
        indices = np.flatnonzero(rows)
        self.is_few = len(indices) <= FEW_LEVELS
        indices = indices[np.argsort(_core.hash_rows(0, 0, len(indices)))[:_JUDGED_VALUES]].tolist()
        filled = [place for place in indices if not is_blank(column.levels[place])]
        self.has_blanks = len(filled) < len(indices)
        self.texts = [str(column.levels[place]).strip()[:_JUDGED_LENGTH] for place in filled]
        self.rows = rows[filled]

    def are(self, test: Callable[[str], Any]) -> bool:
        """Whether nearly all pass a test. Among few values, each is a category that must."""
        if not self.texts or not any(test(text) is not None for text in self.texts[:50]):
            return False
        passes = np.array([test(text) is not None for text in self.texts])
        if self.is_few:
            return bool(passes.all())
        share_of_rows = np.average(passes, weights=self.rows)
        return bool(share_of_rows >= _MOST_ROWS or passes.mean() >= _MOST_VALUES)

    def match(self, pattern: str) -> bool:
        return self.are(re.compile(pattern).fullmatch)

    def parse_as(self, kind: str) -> bool:
        return self.are(lambda text: parse(text, kind))

    def others(self, kind: str) -> list[str]:
        """Those that cannot be parsed."""
        return sorted(text for text in self.texts if parse(text, kind) is None)


def written_kind(column: Coded, ranks: Array, what: str) -> str | None:
    """The kind of value that a column's text spells, or None if it holds categories or prose."""
    texts = _Texts(column)
    if not any(re.search(r"\d", text) for text in texts.texts):
        return None
    if texts.parse_as(TIME):
        return TIME
    if texts.parse_as(NUMBER):
        return NUMBER if _are_amounts(column, ranks, texts) else None
    if not texts.is_few and texts.parse_as(DURATION):
        return DURATION
    if texts.match(_date_pattern(not texts.is_few)):
        example = texts.others(TIME)[0]
        fault = f"holds dates or times as text such as {example!r}, which is not in ISO form."
        raise InputError(what, fault, CONVERT_TO_DATES)
    if not texts.is_few and texts.match(OTHER_NUMBER) and not _are_formatted_codes(texts):
        example = texts.others(NUMBER)[0]
        fault = f"holds numbers as text such as {example!r}, which is not a plain number."
        raise InputError(what, fault, CONVERT_TO_NUMBERS)
    if not texts.is_few and texts.match(_VECTOR):
        raise InputError(what, "holds a vector of numbers in each cell.", SPREAD_VECTORS)
    return None


def _are_formatted_codes(texts: _Texts) -> bool:
    """Whether what could be numbers are seats such as 12a and 12b, or telephone numbers."""
    matches = filter(None, (re.fullmatch(OTHER_NUMBER, text) for text in texts.texts))
    if len({match["unit"] for match in matches} - {None}) > _MOST_ODDITIES:
        return True
    return all(
        len(text) == len(texts.texts[0]) >= _SHORTEST_GROUPED_CODE
        and re.fullmatch(r"\d+([ .]\d{3})+", text)
        for text in texts.texts
    )


def _are_amounts(column: Coded, ranks: Array, texts: _Texts) -> bool:
    """Whether text that is nearly all plain numbers holds amounts, and not codes."""
    odd = [text for text in texts.others(NUMBER) if re.search(r"\d", text)]
    n_codes = sum(re.fullmatch(OTHER_NUMBER, text) is None for text in odd)
    if n_codes > _MOST_ODDITIES or (odd and _are_formatted_codes(texts)):
        return False
    if any(re.fullmatch(_PADDED_OR_LONG, text) for text in texts.texts):
        return False
    by_level = np.array([parse(level, NUMBER) for level in column.levels], np.float64)
    numbers = column.translate(by_level)
    is_known = np.isfinite(numbers)
    values, indices, rows = np.unique(numbers[is_known], return_inverse=True, return_counts=True)
    if not len(values) or (values % 1).any():
        return True
    if texts.is_few:  # which lose nothing as categories, unless later ones go on from them
        return texts.has_blanks or bool(_YEARS[0] <= values[0] and values[-1] <= _YEARS[1])
    has_own_effects, has_trend = _how_ranks_follow(indices, rows, ranks[is_known])
    if has_own_effects:
        return False
    if rows.max() == 1:  # as in an identifier of rows, which counts them or has a fixed width
        is_counter = values[-1] - values[0] < 2 * len(values)
        has_one_width = len(f"{values[0]:.0f}") == len(f"{values[-1]:.0f}")
        return not is_counter and (has_trend or not has_one_width)
    hardly_recur = 2 * len(values) > len(indices)
    return has_trend or hardly_recur or texts.has_blanks or bool(values[0] < 0)


def _how_ranks_follow(indices: Array, rows: Array, ranks: Array) -> tuple[bool, bool]:
    """Whether each whole number has its own effect, and whether neighbouring ones have like ranks.

    `indices` number each row's value in rising order, and `rows` count each value's.
    """
    n_bins = min(max(len(rows) // _VALUES_A_BIN, 2), _MOST_BINS)
    bins = indices * n_bins // len(rows)
    sizes = np.maximum(np.bincount(bins), 1)
    centred = ranks - ranks.mean()
    means = np.bincount(bins, centred) / sizes

    def agreement_of(terms: Array) -> float:
        powers = terms, terms**2, (terms**2) ** 2
        return agreement(rows, *(np.bincount(indices, power) for power in powers))

    beyond_trend = agreement_of(centred - means[bins])
    has_own_effects = beyond_trend > max(_LEAST_AGREEMENT, agreement_of(centred) / 2)
    chi_squared = (sizes * means**2).sum() / (centred.var() + 1e-9)
    trend = (chi_squared - (n_bins - 1)) / np.sqrt(2 * (n_bins - 1))
    return bool(has_own_effects), bool(trend > _LEAST_TREND)

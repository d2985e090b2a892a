"""Numbers, times and durations that are held as text, in the forms that have only one reading.

Those are plain numbers, ISO 8601, and durations as Python and pandas print them.
"""

import datetime
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._utils.errors import CONVERT_VALUE, InputError
from .._utils.math import Array
from .._utils.steps import in_steps
from .columns import DURATION, NUMBER, TIME, as_float

# What people and programs write where there is no value.
BLANKS = frozenset([
    "", "?", "-", "--", ".", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "nat", "null", "none",
    "missing", "unknown",
])  # fmt: skip

_NUMBER = r"(?ai)[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|infinity)"
# A number that only its writer can be sure of, or that comes with a unit or as a bound.
CURRENCY = r"(?:[$€£¥₹]|[A-Z]{1,2}\$|USD|EUR|GBP|CHF)"
_DIGITS = r"(?:\d{1,3}(?:[,.'’\s]\d{3})+|\d{1,2}(?:,\d\d)+,\d{3}|\d*)[.,]?\d*(?<=[\d.])"
OTHER_NUMBER = (
    rf"(?=.*\d)[<>≤≥~]?=?\s?\(?[-+−]?{CURRENCY}?\s?[-+−]?{_DIGITS}"
    rf"\s?(?:{CURRENCY}|[-+%]|(?P<unit>[a-zµ°][A-Za-z²³/]{{0,9}}))?\)?"
)
_MONTH = r"(?a)\d{4}-\d\d"
_TIME = r"(?a)\d{4}-\d\d-\d\d([ T].+)?"
_DURATIONS = [
    r"(?a)(?:(-?\d+) days?,? )?\+?(\d+):([0-5]\d):([0-5]\d(?:\.\d+)?)",  # 2 days 03:00:00
    r"(?a)(-?\d+) days?()()()",
    r"(?a)()([01]\d|2[0-3]):([0-5]\d)()",  # a time of day
    r"(?a)P(?=.*\d)(?:(-?\d+)D)?(?:T(?:(\d+)H)?(?:(\d+)M)?(?:(\d+(?:\.\d+)?)S)?)?",  # P2DT3H
]
_EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)
_EXAMPLES = {
    NUMBER: "a plain number such as 1234.5",
    TIME: "an ISO time such as 2024-01-31 or 2024-01-31T09:30:00",
    DURATION: "a duration such as 1:30:00 or P2DT3H",
}


def parse_number(text: str) -> float | None:
    return float(text) if re.fullmatch(_NUMBER, text) else None


def parse_time(text: str) -> float | None:
    """Seconds since 1970. A time with no zone is in UTC, and a month is its first day."""
    if not re.fullmatch(_TIME, text):
        return parse_time(f"{text}-01") if re.fullmatch(_MONTH, text) else None
    try:
        time = datetime.datetime.fromisoformat(text.removesuffix(" UTC"))
    except ValueError:
        return None
    elapsed = (time if time.tzinfo else time.replace(tzinfo=datetime.UTC)) - _EPOCH
    return elapsed.days * 86400 + elapsed.seconds + elapsed.microseconds / 1e6


def parse_duration(text: str) -> float | None:
    """Seconds."""
    match = next(filter(None, (re.fullmatch(form, text) for form in _DURATIONS)), None)
    if match is None:
        return None
    days, hours, minutes, seconds = (float(part or 0) for part in match.groups())
    return ((days * 24 + hours) * 60 + minutes) * 60 + seconds


_PARSERS = {NUMBER: parse_number, TIME: parse_time, DURATION: parse_duration}


def parse(value: Any, kind: str) -> float | None:
    """A value of this kind as a float, or None if it is not one."""
    if isinstance(value, str):
        return _PARSERS[kind](value.strip())
    return as_float(value) if kind == NUMBER and not isinstance(value, bool) else None


def is_blank(value: Any) -> bool:
    return isinstance(value, str) and value.strip().lower() in BLANKS


def parse_all(values: Sequence[Any], kind: str, what: str, takes_words: bool) -> Array:
    """A column's distinct values as floats, with NaN for blanks.

    If it `takes_words`, any text that is no attempt at a value is a missing one too.
    """
    floats = np.array([parse(value, kind) for value in in_steps(values)], np.float64)
    for place in np.flatnonzero(np.isnan(floats)).tolist():
        text = str(values[place]).strip()
        is_attempt = re.fullmatch(OTHER_NUMBER if kind == NUMBER else r"(?s).*\d.*", text)
        if not is_blank(text) and (is_attempt or not takes_words):
            fault = f"holds {kind}s, but {values[place]!r} is not {_EXAMPLES[kind]}."
            raise InputError(what, fault, CONVERT_VALUE)
    return floats

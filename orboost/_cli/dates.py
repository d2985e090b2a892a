"""Dates and times of day as people write them.

The library's grammar says which texts are dates, so that all that it refuses are read here. A date
is parsed without its time of day, since few days are distinct and dateparser takes a millisecond.
"""

import contextlib
import functools
import re
from datetime import UTC, datetime, timedelta

import dateparser
import numpy as np

from .._inputs.parsing import parse_duration
from .._inputs.written_values import looks_like_a_date
from .._utils.math import Array

# The ways to read 01/02/03. The model file holds these names.
ORDERS = (DAY_FIRST := "day first", MONTH_FIRST := "month first", YEAR_FIRST := "year first")
USUAL_FIRST_YEAR = 1940  # of the hundred years that two digits stand for

_LANGUAGES = "en de fr es it pt nl sv da nb fi pl cs hu ro ru uk el tr id zh ja ko".split()  # noqa: SIM905
_SETTINGS = {
    "PARSERS": ["absolute-time"],
    "REQUIRE_PARTS": ["month", "year"],
    "PREFER_DAY_OF_MONTH": "first",
}
_IN_WORDS = re.compile(r"(?=.*[^\W\d_]{3})(?=.*\b(1[89]|2[01])\d\d\b|\d\d?\W+\w+\W+\d\d$).{,60}")
_CLOCK = re.compile(
    r"(?i)(?:^|[T_]|,? )(\d\d?):([0-5]?\d)(?::(\d\d?(?:[.,]\d+)?))?(?: ?([ap])\.?m\b\.?)?"
    r" ?((?-i:[A-Z]{1,4}\b)? ?(?:[-+]\d\d?(?::?\d\d)?)?)"
)
# strptime's fields, by a date's shape: Y is four digits, n is fewer, and b is a word.
_FIELDS = {"Ynn": "Ymd", "Yn": "Ym", "nY": "mY", "bn": "by"}
_FIELDS |= {"nbY": "dbY", "nbn": "dby", "bnY": "bdY", "bnn": "bdy"}
_IN_ORDER = {
    DAY_FIRST: {"nnY": "dmY", "nnn": "dmy"},
    MONTH_FIRST: {"nnY": "mdY", "nnn": "mdy"},
    YEAR_FIRST: {"nnn": "ymd"},
}


def as_time(cell: str, order: str, first_year: int = USUAL_FIRST_YEAR) -> datetime | None:
    """A tidy cell's date and time in UTC, which a time with no zone is taken to be in."""
    with contextlib.suppress(ValueError, OverflowError):
        time = datetime.fromisoformat(cell)
        return time.astimezone(UTC).replace(tzinfo=None) if time.tzinfo else time
    with contextlib.suppress(ValueError, OverflowError):
        clock = _CLOCK.search(cell)
        day = _day(_CLOCK.sub(" ", cell, 1).strip(), order, first_year)
        return day + _since_midnight(clock) if day and clock else day
    return None


def as_serial_time(days: float | None, first_year: int) -> datetime | None:
    """A spreadsheet's number for a date, if that falls in the hundred years that are expected."""
    time = (
        datetime(1899, 12, 30) + timedelta(seconds=round(86400 * days))
        if days and 60 < days < 1e5
        else None
    )
    return time if time and 0 <= time.year - first_year < 100 else None


def as_duration(cell: str) -> timedelta | None:
    """A tidy cell's duration. A time of day is that since midnight."""
    with contextlib.suppress(ValueError, OverflowError):
        if (seconds := parse_duration(cell)) is not None:
            return timedelta(seconds=seconds)
        if (clock := _CLOCK.fullmatch(cell)) and int(clock[1]) < 24 and len(clock[2]) == 2:
            return _since_midnight(clock)
    return None


def _years(times: Array) -> Array:
    return times[~np.isnat(times)].astype("M8[Y]").astype(int) + 1970


def first_year_around(times: Array) -> int:
    """The first of the hundred years that have these times in their middle."""
    years = _years(times)
    near = (
        years[np.abs(years - np.median(years)) < 100] if len(years) else years
    )  # and not an open end such as 9999
    return int(near.min() + near.max()) // 2 - 50 if len(near) else USUAL_FIRST_YEAR


def first_year_to_join(times: Array) -> int:
    """The first year that keeps two-digit years together, so that 25 to 99 and 00 to 05 span 1925 to 2005."""
    digits = np.unique(_years(times) % 100)
    gaps = np.diff(digits, append=digits[0] + 100)
    middle = digits[gaps.argmax()] + gaps.max() // 2 + 50
    return int(middle - USUAL_FIRST_YEAR) % 100 + USUAL_FIRST_YEAR - 50


def _since_midnight(clock: re.Match[str]) -> timedelta:
    hours, minutes, seconds, half, zone = clock.groups("")
    hour = int(hours) % 12 + 12 * (half.lower() == "p") if half else int(hours)
    time = timedelta(
        hours=hour, minutes=int(minutes), seconds=float(seconds.replace(",", ".") or 0)
    )
    return time - _offset(zone.replace(" ", "")) if zone.strip() else time


@functools.cache
def _offset(zone: str) -> timedelta:
    if (time := dateparser.parse(f"2000-01-01 00:00 {zone}", languages=["en"])) is None:
        raise ValueError("not a time zone")
    return time.utcoffset() or timedelta()


@functools.lru_cache(maxsize=2**16)
def _day(text: str, order: str, first_year: int) -> datetime | None:
    text = re.sub(r"(?<=\d[-/.]) (?=\d)| +\(\D+ Time\)$", "", text)  # as JavaScript names a zone
    if not (looks_like_a_date(text) or _IN_WORDS.fullmatch(text)):
        return None
    if "." in text:  # which no country writes with the month first
        order = DAY_FIRST
    parts = re.findall(r"\d+|[^\W\d_年月日년월일]+", re.sub("[Qq]([1-4])", _first_month, text))
    shape = "".join("b" if part.isalpha() else "Y" if len(part) == 4 else "n" for part in parts)
    fields = _FIELDS | _IN_ORDER[order]
    if order == YEAR_FIRST and shape == "nnn" and not re.fullmatch(r"\d\d-\d\d-\d\d", text):
        return None
    day = None
    with contextlib.suppress(KeyError, ValueError):
        day = datetime.strptime(" ".join(parts), " ".join(f"%{field}" for field in fields[shape]))
    if day is None and "b" in shape:
        day = _day_in_words(text)
    return (
        day.replace(first_year + (day.year - first_year) % 100) if day and "Y" not in shape else day
    )


@functools.lru_cache(maxsize=2**16)
def _day_in_words(text: str) -> datetime | None:
    day = dateparser.parse(text, languages=_LANGUAGES, settings=_SETTINGS)
    return day and day.replace(tzinfo=None)


def _first_month(quarter: re.Match[str]) -> str:
    return f" {3 * int(quarter[1]) - 2} "

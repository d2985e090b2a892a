"""Numbers and dates as people write them.

Some text can be read in several ways: 1,200 by its decimal mark, and 01/02/2024 by its order. Each
function here reads in one given way, and readings.py chooses among them.
"""

import datetime
import functools
import re
import unicodedata
from typing import Any

import numpy as np

MISSING = {"", "na", "n/a", "nan", "null", "#n/a", "?", "-"}
# Among numbers and dates, these are missing too. Among categories they may mean something.
GAPS = MISSING | {".", "--", "–", "—", "none", "nat", "<na>", r"\n", "#div/0!", "#value!", "#null!"}
TRUTHS = {"true": True, "false": False}

# The ways of reading. The model file holds these names.
POINT = "decimal point"
COMMA = "decimal comma"
DAY_FIRST = "day first"
MONTH_FIRST = "month first"
YEAR_FIRST = "year first"
MARKS = {POINT: (".", ","), COMMA: (",", ".")}  # the decimal mark, and the one between thousands
ORDERS = DAY_FIRST, MONTH_FIRST, YEAR_FIRST

_IN_THE_RED = re.compile(r"\(([^-+]+)\)|([^-+]+)-")  # as accountants write a negative number
_UNIT = re.compile(r"([-+]?)(?:[$£€¥₹]|[A-Z]{1,2}\$) ?(.+)|(.+?) ?([$£€¥₹%])")
_GROUPED = {
    way: re.compile(rf"[-+]?[1-9]\d{{0,2}}(([ '’{group}]\d{{3}})+|(,\d\d)+,\d{{3}})([{point}]\d*)?")
    for way, (point, group) in MARKS.items()
}
_PLAIN = {
    way: re.compile(rf"(?i)[-+]?((\d+[{point}]?\d*|[{point}]\d+)(e[-+]?\d+)?|inf|infinity)")
    for way, (point, _) in MARKS.items()
}

_CENTURY_TURN = 40  # a two-digit year below this is in the 2000s
_MONTHS = "january february march april may june july august september october november december"
_CLOCK = re.compile(
    r"(?i)(?:,? |T| at )(\d\d?):(\d\d?)(?::(\d\d?(?:[.,]\d+)?))? ?([ap]m)?"
    r" ?(?:Z|UTC|GMT)?(?:([-+])(\d\d):?(\d\d)?)?$"
)
_DECORATION = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? |(?<=\d)(st|nd|rd|th)\b")
_IN_NUMBERS = re.compile(r"(\d{1,4})([-/.]) ?(\d\d?)\2 ?(\d{1,4})")
_YEAR_AND_MONTH = re.compile(r"((?:19|20)\d\d)[-/](\d\d)")
_WITH_NAMES = [
    re.compile(r"(?P<day>\d\d?)\.?[-/ ]?(?P<month>[a-z]{3,9})\.?,?[-/ ]?(?P<year>\d\d|\d{4})"),
    re.compile(r"(?P<month>[a-z]{3,9})\.?[- ](?P<day>\d\d?),?[- ](?P<year>\d\d|\d{4})"),
    re.compile(r"(?P<year>\d{4})[-/ ](?P<month>[a-z]{3,9})[-/ ](?P<day>\d\d?)"),
    re.compile(r"(?P<month>[a-z]{3,9})\.?[-/ ](?P<day>)(?P<year>\d{4})"),
]


def tidy(cell: str) -> str:
    """A cell without its stray spaces, and in one Unicode form."""
    if not cell.isascii():
        cell = cell.replace("\ufeff", "").replace("\u200b", "")
    return unicodedata.normalize("NFKC", " ".join(cell.split()))


def as_text(cell: Any) -> str:
    """A cell of a typed file, as a CSV file would hold it."""
    if isinstance(cell, float | np.floating):
        return str(cell).removesuffix(".0")
    if isinstance(cell, datetime.datetime):
        return str(cell).removesuffix(" 00:00:00")
    return cell.decode("utf-8", "backslashreplace") if isinstance(cell, bytes) else str(cell)


def as_number(cell: str, way: str) -> float | int | None:
    """A tidy cell's value. It may have grouped thousands, and be money or a percentage."""
    cell = cell.replace("−", "-")
    sign = 1
    divisor = 1
    if match := _IN_THE_RED.fullmatch(cell):
        cell = match[1] or match[2]
        sign = -1
    if match := _UNIT.fullmatch(cell):
        if way == COMMA and cell[0] in "$£":
            return None
        cell = match[3] or match[1] + match[2]
        divisor = 100 if match[4] == "%" else 1
    if _GROUPED[way].fullmatch(cell):
        cell = re.sub(f"[ '’{MARKS[way][1]}]", "", cell)
    if not _PLAIN[way].fullmatch(cell):
        return None
    if 15 < len(cell) < 100 and cell.lstrip("-+").isdigit():  # a double could round it
        return sign * int(cell)
    if divisor > 1 and "e" not in cell.lower() and "inf" not in cell.lower():
        # This makes 7.1% the double nearest to 0.071.
        cell = f"{cell}e-2"
        divisor = 1
    return sign * float(cell.replace(",", ".")) / divisor


def is_number(cell: str) -> bool:
    return any(as_number(cell, way) is not None for way in MARKS)


def as_time(cell: str, order: str) -> datetime.datetime | None:
    """A tidy cell's date and time in UTC, which a time with no zone is taken to be in."""
    try:
        time = _iso_time(cell) or _written_time(cell, order)
        return time.astimezone(datetime.UTC).replace(tzinfo=None) if time.tzinfo else time
    except (ValueError, OverflowError):
        return None


def is_value(cell: str) -> bool:
    """Whether a tidy cell is a number or a date, in any way."""
    return is_number(cell) or any(as_time(cell, order) for order in ORDERS)


def _iso_time(cell: str) -> datetime.datetime | None:
    try:
        return datetime.datetime.fromisoformat(cell)
    except ValueError:
        return None


def _written_time(cell: str, order: str) -> datetime.datetime:
    if not (clock := _CLOCK.search(cell)):
        return _day(cell, order)
    hours, minutes, seconds, half, sign, zone_hours, zone_minutes = clock.groups("")
    hour = int(hours) % 12 + (12 if half.lower() == "pm" else 0) if half else int(hours)
    zone = datetime.timedelta(hours=int(zone_hours or 0), minutes=int(zone_minutes or 0))
    time = _day(cell[: clock.start()], order).replace(hour=hour, minute=int(minutes))
    time += datetime.timedelta(seconds=float(seconds.replace(",", ".") or 0))
    return time + zone if sign == "-" else time - zone


@functools.lru_cache(maxsize=2**16)
def _day(text: str, order: str) -> datetime.datetime:
    text = _DECORATION.sub("", text.lower())
    if match := _IN_NUMBERS.fullmatch(text):
        year, month, day = _in_order(match.groups(), order)
    elif match := _YEAR_AND_MONTH.fullmatch(text):
        year, month, day = *match.groups(), "1"
    elif match := next(filter(None, (form.fullmatch(text) for form in _WITH_NAMES)), None):
        is_named = [name.startswith(match["month"]) for name in _MONTHS.split()]
        year = match["year"]
        month = str(is_named.index(True) + 1)
        day = match["day"] or "1"
    else:
        raise ValueError("not a date")
    if len(year) not in (2, 4):
        raise ValueError("not a year")
    century = 0 if len(year) == 4 else 2000 if int(year) < _CENTURY_TURN else 1900
    return datetime.datetime(century + int(year), int(month), int(day))


def _in_order(parts: tuple[str, ...], order: str) -> tuple[str, ...]:
    """The year, month and day. With dots the day is first, and 1.2.10 is a version and no date."""
    first, mark, second, third = parts
    is_padded = len(first) == len(second) == len(third) == 2
    if len(first) == 4 or (order == YEAR_FIRST and mark == "-" and is_padded):
        return first, second, third
    if mark == "." and (is_padded or len(third) == 4):
        return third, second, first
    if mark == "." or order == YEAR_FIRST:
        raise ValueError("not a date")
    return (third, second, first) if order == DAY_FIRST else (third, first, second)

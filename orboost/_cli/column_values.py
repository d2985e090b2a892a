"""One column's cells as numbers, dates or categories, read in one given way."""

import re
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from .._inputs.columns import DURATION, NUMBER, TIME, object_array
from .._inputs.parsing import CURRENCY, OTHER_NUMBER
from .._inputs.schema import FEW_LEVELS
from .._utils.math import Array
from .._utils.record import record
from . import dates
from .cells import MISSING, is_gap, tidy
from .numbers import MARKS, POINT, as_amount, as_number, plain_numbers

TRUTH = "truth value"
WITH_WORDS = "words as missing values"
_TRUTHS = {"true": True, "false": False, "1": True, "0": False}


@record
class Wanted:
    """How a column is to be read."""

    kind: str | None = None  # None to guess it
    form: str = ""  # that of the model's own file
    levels: Sequence[Any] = ()  # that the model knows
    tidies: bool = True  # false for a model from Python, which saw its text as it was
    first_year: int = dates.USUAL_FIRST_YEAR

    @cached_property
    def _spellings(self) -> dict[Any, str]:
        texts = [level for level in self.levels if isinstance(level, str)]
        by_tidy = {_key(level): level for level in texts if tidy(level).lower() not in MISSING}
        return by_tidy | dict(zip(texts, texts, strict=True))

    def category(self, cell: str) -> str | None:
        if cell in self._spellings and (cell or self.levels != [""]):
            return cell
        if (text := tidy(cell)).lower() in MISSING:
            return None
        return self._spellings.get(_key(text), text if self.tidies else cell)


def _key(cell: str) -> Any:
    """9:00 and 09:00:00 are one category."""
    time = dates.as_duration(tidy(cell)) if ":" in cell[:4] else None
    return tidy(cell) if time is None else time


@record
class Reading:
    """A column's values in one way."""

    values: Array
    unit: str = ""
    has_words: bool = False  # which are read as missing values


def read_in_way(texts: Array, way: str, wanted: Wanted) -> Reading | int:
    """A column's reading in one way, or else the first row that does not fit."""
    if way in MARKS and (numbers := plain_numbers(texts, way)) is not None:
        return Reading(numbers)
    codes, distinct = pd.factorize(texts)
    # Among few numbers, several words such as "never" and "always" are categories as they are.
    most_words = FEW_LEVELS if wanted.kind else min(1 + len(distinct) // 8, FEW_LEVELS)
    attempt = OTHER_NUMBER if wanted.kind == NUMBER else r".*\d.*"  # at a value, which is no word
    values = []
    words = []
    units = set()
    for code, cell in enumerate(map(tidy, np.asarray(distinct))):
        value, unit = _parse(cell, way, wanted)
        values.append(value)
        fits = True
        if value is None and not is_gap(cell):
            words.append(code)
            fits = way != TRUTH and len(words) <= most_words and not re.fullmatch(attempt, cell)
        elif value:  # a zero needs no unit
            units.add(unit)
            fits = len(units) == 1 or _is_one_currency(units)
        if not fits:
            return int(np.argmax(codes == code))
    is_word = np.isin(codes, words)
    n_values = np.count_nonzero(~pd.isna(object_array(values))[codes])
    if words and is_word.sum() >= n_values and WITH_WORDS not in wanted.form:
        return int(is_word.argmax())
    dtype: Any = "M8[us]" if way in dates.ORDERS else "m8[us]" if way == DURATION else float
    if way == TRUTH or int in map(type, values):
        dtype = object
    return Reading(np.array(values, dtype)[codes], "".join(units), bool(words))


def _is_one_currency(units: set[str]) -> bool:
    """Accountants write the currency on some rows only."""
    return len(units - {""}) == 1 and re.fullmatch(CURRENCY, max(units)) is not None


def _parse(cell: str, way: str, wanted: Wanted) -> tuple[Any, str]:
    """A tidy cell's value, or None, and its unit."""
    if way in MARKS:
        return as_amount(cell, way)
    if way in dates.ORDERS:
        time = dates.as_time(cell, way, wanted.first_year)
        if time is None and wanted.kind == TIME:
            time = dates.as_serial_time(as_number(cell.replace(",", "."), POINT), wanted.first_year)
        return time, ""
    return dates.as_duration(cell) if way == DURATION else _TRUTHS.get(cell.lower()), ""

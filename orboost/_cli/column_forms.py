"""From a file's cells to numbers, dates and categories.

A column is read in every way that fits all its cells. Where the ways disagree, the file's other
columns or the model's own file decide, or else it is an error. A way is never changed within a file.

A column's form says how it was written, as in "decimal comma, in kg". The model keeps it.
"""

import re
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from .._inputs.columns import CATEGORY, DURATION, NUMBER, TIME, object_array, read_column
from .._inputs.parsing import CURRENCY, OTHER_NUMBER
from .._inputs.schema import FEW_LEVELS
from .._utils.math import Array
from .._utils.record import record
from .._utils.warn import warn
from . import dates
from .cells import MISSING, by_distinct, is_gap, texts_of, tidy
from .numbers import MARKS, POINT, as_amount, as_number, is_number, plain_numbers
from .rows import FileRows

TRUTH = "truth value"
TRUTHS = {"true": True, "false": False, "1": True, "0": False}
_WAYS: dict[str, Sequence[str]] = {
    NUMBER: [*MARKS],
    TIME: dates.ORDERS,
    DURATION: [DURATION],
    TRUTH: [TRUTH],
}
_GROUPED = "grouped thousands"
_WITH_WORDS = "words as missing values"
_MULTIPLIERS = {"k", "K", "M", "mn", "B", "bn"}  # the units that a bare number cannot stand in for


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
class _Reading:
    """A column's values in one way."""

    values: Array
    unit: str = ""
    has_words: bool = False  # which are read as missing values


class Reader:
    """Reads some columns of a file, by their indices, a block of rows at a time."""

    def __init__(self, wanted: dict[int, Wanted]) -> None:
        self._wanted = wanted
        self._ways: dict[int, list[str]] = {}  # that fit, and agree with, all that has been read
        self.forms = dict.fromkeys(wanted, "")

    def read(self, rows: FileRows) -> dict[int, Any]:
        values = {j: _typed(rows, j, wanted.kind) for j, wanted in self._wanted.items()}
        texts = {j: texts_of(rows.columns[j]) for j in values if values[j] is None}
        options = {j: self._options(rows, j, texts[j]) for j in texts}
        # A way that one column must have is taken for the file's habit.
        forced = {j: next(iter(ways)) for j, ways in options.items() if len(ways) == 1}
        for j, by_way in options.items():
            if not by_way:
                values[j] = by_distinct(texts[j], self._wanted[j].category)
                continue
            way = self._choose(rows, j, texts[j], by_way, forced)
            values[j] = self._accept(rows, j, texts[j], by_way, way)
        return values

    def _options(self, rows: FileRows, j: int, texts: Array) -> dict[str, _Reading]:
        """The column's reading in each way that fits it. None may, unless its kind is known."""
        wanted = self._wanted[j]
        if wanted.kind is None and all(map(is_gap, texts)):  # a lone "none" may be a category
            return {}
        for kind in [kind for kind in _WAYS if wanted.kind in (None, kind)]:
            ways = self._ways.get(j, _WAYS[kind])
            results = {way: _read(texts, way, wanted) for way in ways}
            if fitting := {way: r for way, r in results.items() if isinstance(r, _Reading)}:
                return fitting
            if wanted.kind is not None:
                row = max(result for result in results.values() if isinstance(result, int))
                like = f" like those above it ({ways[0]})" if len(ways) < len(_WAYS[kind]) else ""
                raise ValueError(
                    f"{rows.place(row, j)}: {texts[row][:80]!r} is not a "
                    f"{'date' if kind == TIME else kind}{like}. Correct it, or leave it empty."
                )
        return {}

    def _choose(
        self,
        rows: FileRows,
        j: int,
        texts: Array,
        by_way: dict[str, _Reading],
        forced: dict[int, str],
    ) -> str:
        """The way to read a column."""
        first, *others = by_way
        differs = np.any([_differences(by_way[first], by_way[way]) for way in others], axis=0)
        if not differs.any():
            return first
        row = int(differs.argmax())
        cell = tidy(texts[row])
        form = self._wanted[j].form
        fitted_way = form.partition(",")[0]
        if fitted_way in MARKS and _GROUPED not in form and MARKS[fitted_way][0] not in cell:
            fitted_way = ""  # the model's file had no such mark, so it cannot tell
        # Other columns that have changed their way since the fit speak first.
        olds = {k: self._wanted[k].form.partition(",")[0] for k in forced}
        changed = {
            way
            for k, way in forced.items()
            if olds[k] in (*MARKS, *dates.ORDERS) and olds[k] != way
        }
        usual = {POINT} if rows.separator in (",", None) and "," not in cell else set()
        for hints in (changed, {fitted_way}, set(forced.values()), usual):
            if len(hints & by_way.keys()) == 1:
                return next(iter(hints & by_way.keys()))
        doubt = "have the day or the month first, or the year. Write the dates as 2024-01-31."
        if first in MARKS:
            doubt = "be " + " or ".join(f"{one.values[row]:g}" for one in by_way.values())
            doubt += ". Save the file with decimal points, commas between columns and no thousands separators."
        if self._wanted[j].kind is None:
            doubt += " If they are codes, name the column in --categorical."
        raise ValueError(f"{rows.place(row, j)}: {cell!r} could {doubt}")

    def _accept(
        self, rows: FileRows, j: int, texts: Array, by_way: dict[str, _Reading], way: str
    ) -> Array:
        """Note the form of the chosen reading, check it against the model's, and give its values."""
        wanted = self._wanted[j]
        reading = by_way[way]
        self._ways[j] = [
            other for other in by_way if not _differences(by_way[other], reading).any()
        ]
        unit = fact_in(wanted.form, "in") or fact_in(self.forms[j], "in")
        units = {reading.unit, unit}
        if wanted.kind and len(units) > 1 and ("" not in units or units & _MULTIPLIERS):
            raise ValueError(
                f"Column {rows.names[j]!r} is in {reading.unit or 'no unit'}, and the model takes "
                f"it in {unit or 'no unit'}. Convert it."
            )
        if wanted.kind and reading.has_words and _WITH_WORDS not in wanted.form:
            warn(f"Column {rows.names[j]!r} holds a few words, which are read as missing values.")
        is_decided = len(self._ways[j]) == 1 and way not in (DURATION, TRUTH)
        facts = [way] * is_decided + [f"in {reading.unit}"] * bool(reading.unit)
        facts += [_GROUPED] * (
            is_decided and not wanted.kind and way in MARKS and MARKS[way][1] in "".join(texts)
        )
        facts += [_WITH_WORDS] * reading.has_words
        values = reading.values
        if wanted.kind is None and way in dates.ORDERS:
            joined = _read(texts, way, Wanted(first_year=dates.first_year_to_join(values)))
            values = joined.values if isinstance(joined, _Reading) else values
            facts.append(f"years from {dates.first_year_around(values)}")
        self.forms[j] = ", ".join(facts) or self.forms[j]
        return values


def fact_in(form: str, lead: str) -> str:
    """What follows some words in a form, as "kg" follows "in"."""
    facts = (fact for fact in form.split(", ") if fact.startswith(f"{lead} "))
    return next(facts, "").removeprefix(f"{lead} ")


def _differences(first: _Reading, second: _Reading) -> Array:
    return (first.values != second.values) & ~pd.isna(first.values)


def _typed(rows: FileRows, j: int, kind: str | None) -> Any:
    """A column that its file has already typed, if that is the kind wanted. Otherwise None."""
    if rows.separator:
        return None
    values = rows.columns[j]
    # Where only some values have labels, as 99 for "Refused", they are numbers.
    if j in rows.codes and (
        kind == NUMBER or (not kind and any(map(is_number, values.categories)))
    ):
        return rows.codes[j]
    if isinstance(values, np.ndarray):
        values = object_array([None if isinstance(c, str) and is_gap(c) else c for c in values])
    column = read_column(values, f"Column {rows.names[j]!r}")
    if column.kind != CATEGORY:
        return values if column.kind is not None and kind in (None, column.kind) else None
    if kind is not None or not (coded := column.coded()).ordered:
        return None
    names = object_array([tidy(level) for level in coded.levels])
    return pd.Categorical(coded.translate(names, None), pd.unique(names), ordered=True)


def _read(texts: Array, way: str, wanted: Wanted) -> _Reading | int:
    """A column's reading in one way, or else the first row that does not fit."""
    if way in MARKS and (numbers := plain_numbers(texts, way)) is not None:
        return _Reading(numbers)
    codes, distinct = pd.factorize(texts)
    # Among few numbers, several words such as "never" and "always" are categories as they are.
    most_words = FEW_LEVELS if wanted.kind else min(1 + len(distinct) // 8, FEW_LEVELS)
    attempt = OTHER_NUMBER if wanted.kind == NUMBER else r".*\d.*"  # at a value, which is no word
    values = []
    words: list[int] = []
    units = set()
    for code, cell in enumerate(map(tidy, np.asarray(distinct))):
        value, unit = _parse(cell, way, wanted)
        values.append(value)
        units |= {unit} if value else set()  # a zero needs none
        is_stray = value is None and not is_gap(cell)
        words += [code] * is_stray
        is_word = (
            is_stray
            and way != TRUTH
            and len(words) <= most_words
            and not re.fullmatch(attempt, cell)
        )
        if (len(units) > 1 and not _is_one_currency(units)) or (is_stray and not is_word):
            return int(np.argmax(codes == code))
    is_word_row = np.isin(codes, words)
    n_values = np.count_nonzero(~pd.isna(object_array(values))[codes])
    if words and is_word_row.sum() >= n_values and _WITH_WORDS not in wanted.form:
        return int(is_word_row.argmax())
    dtype = "M8[us]" if way in dates.ORDERS else "m8[us]" if way == DURATION else float
    is_exact = way == TRUTH or int in map(type, values)
    return _Reading(
        np.array(values, object if is_exact else dtype)[codes], "".join(units), bool(words)
    )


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
    return dates.as_duration(cell) if way == DURATION else TRUTHS.get(cell.lower()), ""

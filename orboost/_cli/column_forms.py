"""Choosing the way in which each of a file's columns is read.

A column is read in every way that fits all its cells. Where the ways disagree, the file's other
columns or the model's own file decide, or else it is an error. A way is never changed within a file.

A column's form says how it was written, as in "decimal comma, in kg". The model keeps it.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from .._inputs.columns import CATEGORY, DURATION, NUMBER, TIME, object_array, read_column
from .._utils.math import Array
from .._utils.warn import warn
from . import dates
from .cells import by_distinct, is_gap, texts_of, tidy
from .column_values import TRUTH, WITH_WORDS, Reading, Wanted, read_in_way
from .numbers import MARKS, POINT, is_number
from .rows import FileRows

_WAYS: dict[str, Sequence[str]] = {
    NUMBER: [*MARKS],
    TIME: dates.ORDERS,
    DURATION: [DURATION],
    TRUTH: [TRUTH],
}
_GROUPED = "grouped thousands"
_MULTIPLIERS = {"k", "K", "M", "mn", "B", "bn"}  # the units that a bare number cannot stand in for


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

    def _options(self, rows: FileRows, j: int, texts: Array) -> dict[str, Reading]:
        """The column's reading in each way that fits it. None may, unless its kind is known."""
        wanted = self._wanted[j]
        if wanted.kind is None and all(map(is_gap, texts)):  # a lone "none" may be a category
            return {}
        for kind in [kind for kind in _WAYS if wanted.kind in (None, kind)]:
            ways = self._ways.get(j, _WAYS[kind])
            results = {way: read_in_way(texts, way, wanted) for way in ways}
            if fitting := {way: r for way, r in results.items() if isinstance(r, Reading)}:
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
        by_way: dict[str, Reading],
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
        fitted_way = _way_in(form)
        if fitted_way in MARKS and _GROUPED not in form and MARKS[fitted_way][0] not in cell:
            fitted_way = ""  # the model's file had no such mark, so it cannot tell
        # Other columns that have changed their way since the fit speak first.
        changed = {
            way for k, way in forced.items() if _way_in(self._wanted[k].form) not in ("", way)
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
        self, rows: FileRows, j: int, texts: Array, by_way: dict[str, Reading], way: str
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
        if wanted.kind and reading.has_words and WITH_WORDS not in wanted.form:
            warn(f"Column {rows.names[j]!r} holds a few words, which are read as missing values.")
        facts = [way] if len(self._ways[j]) == 1 and _way_in(way) else []
        if facts and not wanted.kind and way in MARKS and MARKS[way][1] in "".join(texts):
            facts.append(_GROUPED)
        facts += [f"in {reading.unit}"] if reading.unit else []
        facts += [WITH_WORDS] if reading.has_words else []
        values = reading.values
        if wanted.kind is None and way in dates.ORDERS:
            joined = read_in_way(texts, way, Wanted(first_year=dates.first_year_to_join(values)))
            values = joined.values if isinstance(joined, Reading) else values
            facts.append(f"years from {dates.first_year_around(values)}")
        self.forms[j] = ", ".join(facts) or self.forms[j]
        return values


def _way_in(form: str) -> str:
    return next((way for way in (*MARKS, *dates.ORDERS) if form.startswith(way)), "")


def fact_in(form: str, lead: str) -> str:
    """What follows some words in a form, as "kg" follows "in"."""
    facts = (fact for fact in form.split(", ") if fact.startswith(f"{lead} "))
    return next(facts, "").removeprefix(f"{lead} ")


def _differences(first: Reading, second: Reading) -> Array:
    return (first.values != second.values) & ~pd.isna(first.values)


def _typed(rows: FileRows, j: int, kind: str | None) -> Any:
    """A column that its file has already typed, if that is the kind wanted. Otherwise None."""
    if rows.separator:
        return None
    values = rows.columns[j]
    # Where only some values have labels, as 99 for "Refused", they are numbers.
    is_partial = j in rows.codes and not kind and any(map(is_number, values.categories))
    if is_partial or (j in rows.codes and kind == NUMBER):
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

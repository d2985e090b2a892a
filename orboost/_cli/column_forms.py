"""From a file's cells to numbers, dates and categories.

A column is read in every way that fits all its cells. Where the ways disagree, the file's other
columns or the model's own file decide, or else it is an error. A way is never changed within a file.
"""

import contextlib
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np

from .._inputs.columns import CATEGORY, DURATION, NUMBER, TIME, Coded, object_array, read_column
from .._utils.math import Array
from .._utils.optional import require
from .._utils.record import record
from .cells import GAPS, MARKS, MISSING, ORDERS, POINT, TRUTHS, as_number, as_text, as_time, tidy
from .rows import FileRows

TRUTH = "truth value"
_WAYS: dict[str, Sequence[str]] = {NUMBER: list(MARKS), TIME: ORDERS}
_GROUPED = ", grouped thousands"  # ends the form of numbers that have them
_USUAL_GAPS = list({case(gap) for gap in GAPS for case in (str, str.upper, str.title)} | {"NaN"})
_FIRST_CELLS = 100  # which mostly show at once that a way does not fit
_LONG_INTEGER = 1e15  # a larger one could be rounded as a double


@record
class Wanted:
    """How a column is to be read."""

    kind: str | None = None  # None to guess it
    form: str = ""  # how the model's own file wrote it
    levels: Sequence[Any] = ()  # that the model knows
    tidies: bool = True  # false for a model from Python, which saw its text as it was

    @cached_property
    def _spellings(self) -> dict[str, str]:
        texts = [level for level in self.levels if isinstance(level, str)]
        by_tidy = {text: level for level in texts if (text := tidy(level)).lower() not in MISSING}
        return by_tidy | dict(zip(texts, texts, strict=True))

    def category(self, cell: str) -> str | None:
        if cell in self._spellings and (cell or self.levels != [""]):
            return cell
        if (text := tidy(cell)).lower() in MISSING:
            return None
        return self._spellings.get(text, text if self.tidies else cell)


def texts_of(column: Any) -> Array:
    """A column's cells as text, which is empty where a cell is missing."""
    pandas = require("pandas", "cli")
    cells = np.asarray(pandas.Series(column, copy=False, dtype=column.dtype).astype(object))
    if pandas.api.types.infer_dtype(cells, skipna=False) == "string":
        return cells
    return np.where(pandas.isna(cells), "", object_array([as_text(cell) for cell in cells]))


def by_distinct(texts: Array, convert: Callable[[str], Any]) -> Array:
    codes, distinct = require("pandas", "cli").factorize(texts)
    return object_array([convert(text) for text in distinct])[codes]


class Reader:
    """Reads some columns of a file, by their places, a block of rows at a time."""

    def __init__(self, wanted: dict[int, Wanted]) -> None:
        self._wanted = wanted
        self._ways: dict[int, list[str]] = {}  # that fit, and agree with, all that has been read
        self.forms = dict.fromkeys(wanted, "")

    def read(self, rows: FileRows) -> dict[int, Any]:
        values = {}
        texts = {}
        options = {}
        for j, wanted in self._wanted.items():
            values[j] = _typed(rows, j, wanted.kind)
            if values[j] is None:
                texts[j] = texts_of(rows.columns[j])
                options[j] = self._options(rows, j, texts[j])
        # A way that one column must have is taken for the file's habit.
        forced = {j: next(iter(ways)) for j, ways in options.items() if len(ways) == 1}
        for j, by_way in options.items():
            if not by_way:
                values[j] = self._others(rows, j, texts[j])
                continue
            way = self._choose(rows, j, texts[j], by_way, forced)
            values[j] = by_way[way]
            self._ways[j] = [w for w in by_way if not _differences(by_way[w], values[j]).any()]
            if len(self._ways[j]) == 1:
                is_grouped = way in MARKS and MARKS[way][1] in "".join(texts[j])
                self.forms[j] = way + _GROUPED if is_grouped else way
        return values

    def _options(self, rows: FileRows, j: int, texts: Array) -> dict[str, Array]:
        """The column's values in each way that fits it. None may, unless its kind is known."""
        known = self._wanted[j].kind
        if known is None and _is_all_words_for_nothing(texts):
            return {}
        for kind in [kind for kind in _WAYS if known in (None, kind)]:
            ways = self._ways.get(j, _WAYS[kind])
            results = {way: _parse(texts, way) for way in ways}
            if fitting := {way: r for way, r in results.items() if not isinstance(r, int)}:
                return fitting
            if known is not None:
                row = max(result for result in results.values() if isinstance(result, int))
                like = f" like those above it ({ways[0]})" if len(ways) == 1 else ""
                raise _not_a(rows, row, j, texts, f"{'date' if kind == TIME else kind}{like}")
        return {}

    def _choose(
        self, rows: FileRows, j: int, texts: Array, by_way: dict[str, Array], forced: dict[int, str]
    ) -> str:
        """The way to read a column."""
        first, *others = by_way
        differs = np.any([_differences(by_way[first], by_way[way]) for way in others], axis=0)
        if not differs.any():
            return first
        row = int(differs.argmax())
        form = self._wanted[j].form
        cell = tidy(texts[row])
        fitted_way = form.removesuffix(_GROUPED)
        if fitted_way in MARKS and fitted_way == form and MARKS[fitted_way][0] not in cell:
            fitted_way = ""  # the model's file had no such mark, so it cannot tell
        # Other columns that have changed their way since the fit speak first.
        olds = {k: self._wanted[k].form for k in forced}
        changed = {way for k, way in forced.items() if olds[k] and not olds[k].startswith(way)}
        usual = {POINT} if rows.separator in (",", None) and "," not in cell else set()
        for hints in (changed, {fitted_way}, set(forced.values()), usual):
            if len(hints & by_way.keys()) == 1:
                return next(iter(hints & by_way.keys()))
        if first in MARKS:
            doubt = " or ".join(f"{values[row]:g}" for values in by_way.values())
            fault = f"{rows.place(row, j)}: {cell!r} could be {doubt}."
            way_out = "Save the file with decimal points, commas between columns and no thousands separators."
        else:
            fault = f"{rows.place(row, j)}: {cell!r} could have the day or the month first, or the year."
            way_out = "Write the dates as 2024-01-31."
        if self._wanted[j].kind is None:
            way_out += " If they are codes, name the column in --categorical."
        raise ValueError(f"{fault} {way_out}")

    def _others(self, rows: FileRows, j: int, texts: Array) -> Array:
        """Read durations, truth values or categories."""
        wanted = self._wanted[j]
        cells = by_distinct(texts, wanted.category)
        if wanted.kind == DURATION:
            values = require("pandas", "cli").to_timedelta(cells, errors="coerce").to_numpy()
            is_bare = by_distinct(texts, lambda text: as_number(tidy(text), POINT) is not None)
            is_stray = (np.isnat(values) & np.not_equal(cells, np.array(None))) | is_bare.astype(
                bool
            )
        elif wanted.kind == TRUTH or (wanted.kind is None and _are_truths(cells)):
            truths = TRUTHS | {"1": True, "0": False}
            values = by_distinct(texts, lambda text: truths.get(tidy(text).lower()))
            is_stray = np.equal(values, np.array(None)) & np.not_equal(cells, np.array(None))
        else:
            return cells
        if is_stray.any():
            raise _not_a(rows, int(is_stray.argmax()), j, texts, str(wanted.kind))
        return values


def _not_a(rows: FileRows, row: int, j: int, texts: Array, what: str) -> ValueError:
    return ValueError(
        f"{rows.place(row, j)}: {texts[row][:80]!r} is not a {what}. Correct it, or leave it empty."
    )


def _are_truths(cells: Array) -> bool:
    return all(cell is None or cell.lower() in TRUTHS for cell in cells)


def _differences(first: Array, second: Array) -> Array:
    return (first != second) & (first == first)  # a missing value is missing in every way


def _typed(rows: FileRows, j: int, kind: str | None) -> Any:
    """A column that its file has already typed, if that is the kind wanted. Otherwise None."""
    if rows.separator:
        return None
    values = rows.columns[j]
    if j in rows.codes:  # where only some values have labels, as 99 for "Refused", they are numbers
        is_partial = any(as_number(text, POINT) is not None for text in values.categories)
        if kind == NUMBER or (kind is None and is_partial):
            return rows.codes[j]
    if isinstance(values, np.ndarray):
        values = object_array([None if isinstance(c, str) and _is_gap(c) else c for c in values])
    column = read_column(values, f"Column {rows.names[j]!r}")
    if column.kind == CATEGORY:
        is_ordered = kind is None and column.coded().ordered
        return _tidy_order(column.coded()) if is_ordered else None
    return values if column.kind is not None and kind in (None, column.kind) else None


def _tidy_order(coded: Coded) -> Any:
    names = [tidy(as_text(level)) for level in coded.levels]
    cells = coded.translate(object_array(names), None)
    return require("pandas", "cli").Categorical(cells, list(dict.fromkeys(names)), ordered=True)


def _parse(texts: Array, way: str) -> Array | int:
    """A column's values in one way, or else the first row that does not fit."""
    if way in MARKS and (numbers := _plain_numbers(texts, way)) is not None:
        return numbers
    parse: Any = partial(as_number, way=way) if way in MARKS else partial(as_time, order=way)
    if len(texts) and parse(tidy(texts[0])) is None and not _is_gap(texts[0]):
        return 0
    codes, distinct = require("pandas", "cli").factorize(texts)
    values = []
    for code, text in enumerate(distinct):
        values.append(parse(tidy(text)))
        if values[-1] is None and not _is_gap(text):
            return int(np.argmax(codes == code))
    if way in ORDERS:
        return require("pandas", "cli").DatetimeIndex(values, dtype="M8[us]").to_numpy()[codes]
    return (object_array(values) if int in map(type, values) else np.array(values, float))[codes]


def _is_gap(text: str) -> bool:
    return tidy(text).lower() in GAPS


def _is_all_words_for_nothing(texts: Array) -> bool:
    """Whether a column has no number or date, but says "none" or the like, which is a category."""
    return all(map(_is_gap, texts)) and any(tidy(text).lower() not in MISSING for text in texts)


def _plain_numbers(texts: Array, way: str) -> Array | None:
    """Quickly read cells that hold only digits, signs, exponents and this way's decimal mark."""
    arrow = require("pyarrow", "cli")
    compute = require("pyarrow.compute", "cli")
    point, other = MARKS[way]
    if other in "".join(texts[:_FIRST_CELLS]):
        return None
    with contextlib.suppress(ValueError):
        cells = arrow.array(texts, arrow.large_string())
        cells = compute.if_else(compute.is_in(cells, arrow.array(_USUAL_GAPS)), None, cells)
        if way != POINT:
            cells = compute.replace_substring(
                compute.replace_substring(cells, other, "x"), point, "."
            )
        numbers = cells.cast(arrow.float64()).to_numpy(zero_copy_only=False)
        return None if (np.abs(numbers) >= _LONG_INTEGER).any() else numbers
    return None

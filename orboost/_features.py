"""What a model knows of its columns, and a table read as blocks of floats in their light."""

import re
import warnings
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from ._columns import CATEGORY, NUMBER, Coded, Column, is_number
from ._math import Array
from ._record import record
from ._table import Table, describe

MAX_CATEGORIES = 255
_BLOCK_CELLS = 2**20


@record
class Schema:
    names: list[Any] | None  # all text, or all integers
    kinds: list[str | None]  # None for a column that held only missing values
    levels: dict[int, list[Any]]  # of each categorical column, commonest first

    @property
    def n_features(self) -> int:
        return len(self.kinds)

    @property
    def text_names(self) -> list[str] | None:
        return self.names if self.names and isinstance(self.names[0], str) else None

    @cached_property
    def is_numeric(self) -> bool:
        return all(kind == NUMBER for kind in self.kinds)

    @cached_property
    def categorical(self) -> Array:
        return np.array([kind == CATEGORY for kind in self.kinds], dtype=bool)

    @cached_property
    def codes(self) -> dict[int, dict[Any, int]]:
        return {j: {v: code for code, v in enumerate(levels)} for j, levels in self.levels.items()}

    def locate(self, column: Any, parameter: str) -> int:
        """The number of a column that a parameter gives by name or by number."""
        if isinstance(column, str):
            if self.names is not None and column in self.names:
                return self.names.index(column)
        elif isinstance(column, int | np.integer) and 0 <= column < self.n_features:
            return int(column)
        known = (
            f"0 to {self.n_features - 1}" if self.text_names is None else shortlist(self.text_names)
        )
        raise ValueError(f"{parameter} names the column {column!r}, but the columns are {known}.")


def shortlist(values: Sequence[Any], most: int = 8) -> str:
    return ", ".join([repr(v) for v in values[:most]] + ["..."] * (len(values) > most))


def learn_schema(
    sample: Table, weights: Array | None, kinds: list[str | None], categorical_features: Any
) -> Schema:
    declared = _declared_categorical(Schema(sample.names, kinds, {}), categorical_features)
    kinds = [CATEGORY if j in declared else kind for j, kind in enumerate(kinds)]
    levels = {}
    for j in (j for j, kind in enumerate(kinds) if kind == CATEGORY):
        coded = sample.column(j).coded()
        counts = np.bincount(coded.codes.astype(np.intp) + 1, weights, len(coded.levels) + 1)[1:]
        levels[j] = _common_levels(coded.levels, counts)
        if j not in declared and not coded.declared:
            _warn_of_disguise(describe(sample.names, j), coded.levels, counts)
    return Schema(sample.names, kinds, levels)


def _declared_categorical(schema: Schema, given: Any) -> set[int]:
    if given is None or isinstance(given, str):
        return set()
    items = list(given)
    if items and all(isinstance(item, bool | np.bool_) for item in items):
        if len(items) != schema.n_features:
            raise ValueError(
                f"categorical_features is a mask of length {len(items)}, "
                f"but X has {schema.n_features} features."
            )
        return set(np.flatnonzero(items).tolist())
    return {schema.locate(item, "categorical_features") for item in items}


def _common_levels(levels: list[Any], counts: Array) -> list[Any]:
    """The commonest first. Those left out are pooled with missing values."""
    floor = 0.0
    if np.count_nonzero(counts) > MAX_CATEGORIES:
        floor = np.sort(counts)[-MAX_CATEGORIES - 1]
    kept = sorted(
        (-counts[place], isinstance(levels[place], str), levels[place])
        for place in np.flatnonzero(counts > floor).tolist()
    )
    return list(dict.fromkeys(level for *_, level in kept))


_DISGUISES = {
    "dates": re.compile(r"\s*(\d{4}([-/.])\d\d?\2\d\d?|\d\d?([-/.])\d\d?\3\d{4})([ T].*)?"),
    "numbers": re.compile(r"\s*[-+−$€£]?\s*[.,]?\d[\d.,'’\s]*([eE][-+]?\d+)?[%€]?\s*"),
}


def _warn_of_disguise(column: str, levels: list[Any], counts: Array) -> None:
    places = np.flatnonzero(counts)
    places = places[:: len(places) // 2000 + 1]
    values, counts = [levels[place] for place in places.tolist()], counts[places]
    texts = sorted(value for value in values if isinstance(value, str))
    for kind, pattern in _DISGUISES.items() if texts else ():
        fits = np.array([bool(pattern.fullmatch(str(value))) for value in values])
        if counts[fits].sum() >= 0.8 * counts.sum() or fits.mean() >= 0.9:
            example = next((text for text in texts if not parses_as_number(text)), texts[0])
            warnings.warn(
                f"{column} is nearly all {kind} but holds text such as {example!r}, so it is being "
                f"read as categories. Convert it to {kind}, or name it in categorical_features.",
                UserWarning,
                stacklevel=2,
            )
            return


def parses_as_number(text: Any) -> bool:
    try:
        return not np.isnan(float(text))
    except (TypeError, ValueError):
        return False


class Features:
    """A table in the schema's column order. Categories become codes; unknown ones become NaN."""

    def __init__(self, table: Table, schema: Schema, owner: str) -> None:
        if table.n_rows == table.n_columns == 0:  # an empty list has no width to check
            table = Table(0, schema.n_features, matrix=np.zeros((0, schema.n_features)))
        order = _match_columns(table, schema, owner)
        self.schema = schema
        self.n_rows = table.n_rows
        self.matrix = table.matrix
        self._table = table
        self._columns: dict[int, Array | tuple[Array, Array]] = {}
        for j in schema.levels if table.matrix is not None else range(schema.n_features):
            self._columns[j] = self._translate(table.column(order[j]), j)
        self.block_rows = max(_BLOCK_CELLS // schema.n_features, 64)

    def _translate(self, column: Column, j: int) -> Array | tuple[Array, Array]:
        """Numbers, or codes with the value of each."""
        expected, what = self.schema.kinds[j], describe(self.schema.names, j)
        if expected is None or column.kind is None:
            return np.broadcast_to(np.nan, self.n_rows)
        if expected != CATEGORY and not isinstance(column.data, Coded):
            if column.kind != expected:
                raise ValueError(
                    f"{what} held {expected}s in training, but now holds {column.kind}s."
                )
            return column.data
        coded = column.coded()
        if expected == CATEGORY:
            known = self.schema.codes[j]
            was, now = ({isinstance(v, str) for v in own} for own in (known, coded.levels))
            if was and now and not was & now:
                held, holds = ("text", "numbers") if True in was else ("numbers", "text")
                raise ValueError(
                    f"{what} held {held} in training, but now holds {holds}, "
                    f"such as {coded.levels[0]!r}. Pass it as {held}."
                )
            return coded.codes, np.array([known.get(v, np.nan) for v in coded.levels] + [np.nan])
        texts = [level for level in coded.levels if not is_number(level)]
        if texts or expected != NUMBER:
            example = next(
                (t for t in texts if not parses_as_number(t)), (texts or coded.levels)[0]
            )
            raise ValueError(
                f"{what} held {expected}s in training, but now holds text or categories, "
                f"such as {example!r}. Convert it, with NaN or None for missing values."
            )
        return coded.codes, np.array([*coded.levels, np.nan], dtype=np.float64)

    def _values(self, j: int, rows: slice) -> Array:
        source = self._columns[j]
        return source[1][source[0][rows]] if isinstance(source, tuple) else source[rows]

    def column(self, j: int) -> Array:
        values = self._values(j, slice(None)) if j in self._columns else self._table.column(j).data
        return _as_floats(np.asarray(values))

    def block(self, start: int, stop: int) -> Array:
        """Rows as float32 or float64; a view of the user's matrix where that is possible."""
        rows = slice(start, stop)
        if self.matrix is None:
            block = np.empty((stop - start, self.schema.n_features), order="F")
        else:
            block = self.matrix[rows].toarray() if self._table.is_sparse else self.matrix[rows]
            block = block.astype(np.float64) if self._columns else _as_floats(block)
        for j in self._columns:
            block[:, j] = self._values(j, rows)
        return block

    def spans(self, start: int = 0, stop: int | None = None) -> Iterator[tuple[int, int]]:
        stop = self.n_rows if stop is None else stop
        for first in range(start, stop, self.block_rows):
            yield first, min(first + self.block_rows, stop)


def is_kernel_ready(array: Array) -> bool:
    return array.dtype.char in "fd" and array.dtype.isnative and array.flags.aligned


def _as_floats(array: Array) -> Array:
    if is_kernel_ready(array):
        return array
    with np.errstate(over="ignore"):
        return array.astype(np.float64)


def _match_columns(table: Table, schema: Schema, owner: str) -> Sequence[int]:
    if table.names and schema.names and type(table.names[0]) is type(schema.names[0]):
        places, known = {name: j for j, name in enumerate(table.names)}, set(schema.names)
        missing = [name for name in schema.names if name not in places]
        extra = [name for name in table.names if name not in known]
        faults = [f"lacks the columns {shortlist(missing)}"] * bool(missing)
        faults += [f"has columns not seen in fit: {shortlist(extra)}"] * bool(extra)
        if faults:
            raise ValueError(f"X {' and '.join(faults)}. Pass the columns that fit had.")
        return [places[name] for name in schema.names]
    if table.n_columns != schema.n_features:
        raise ValueError(
            f"X has {table.n_columns} features, but {owner} is expecting "
            f"{schema.n_features} features as input."
        )
    return range(schema.n_features)

"""A table, checked against a schema and read as blocks of floats."""

import copy
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from .._utils.math import Array
from .._utils.steps import in_steps
from .columns import NUMBER, Coded, Column, are_exact_numbers, is_number, parses_as_number
from .parsing import parse_all
from .schema import NUMBERED, OPTIONAL, PARSED, Schema, shortlist
from .table import Table, describe

_BLOCK_CELLS = 2**20
_PROBED_LEVELS = 100
_BLOCK_TEXTS = 2**14
_BLOCK_CHARACTERS = 2**22


class Features:
    """The columns that the weak learners read: the user's in the schema's order, then `derived`.

    A category is its code. A new one is the schema's typical one, if it has one. Otherwise it is NaN,
    as is one that the learners do not split on.
    """

    def __init__(self, table: Table, schema: Schema, owner: str) -> None:
        if table.n_rows == table.n_columns == 0:  # an empty list has no width to check
            table = Table(0, schema.n_features, matrix=np.zeros((0, schema.n_features)))
        table = _with_optional_columns(table, schema)
        self.schema = schema
        self.n_rows = table.n_rows
        self.matrix = table.matrix
        self.derived: tuple[Array, ...] = ()  # what _model/effects/ makes of levels and prose
        self.table = table
        self._order = _match_columns(table, schema, owner)
        self._columns: dict[int, Array | tuple[Array, Array]] = {}
        self._hidden: Array | None = None  # rows whose category, of many, the learners do not get
        self._coded: dict[int, Coded] = {}  # values that stand in for the table's
        self._identifiers: dict[int, tuple[Array, Array]] = {}  # as `_columns`, once asked for
        for j in schema.levels if table.matrix is not None else range(schema.n_features):
            self._columns[j] = self._translate(table.column(self._order[j]), j)

    def with_derived(self, derived: Sequence[Array]) -> "Features":
        twin = copy.copy(self)
        twin.derived = tuple(derived)
        return twin

    def with_schema(self, schema: Schema) -> "Features":
        """The same rows, under a schema that differs only in its levels and in which are split on."""
        twin = copy.copy(self)
        twin.schema = schema
        twin._columns = dict(self._columns)
        twin._identifiers = {j: c for j, c in self._identifiers.items() if j in schema.identifiers}
        for j, levels in schema.levels.items():
            if levels != self.schema.levels[j] or schema.traits.get(j) != self.schema.traits.get(j):
                twin._columns[j] = twin._translate(self.table.column(self._order[j]), j)
        return twin

    def with_hidden_levels(self, is_hidden: Array) -> "Features":
        """The same rows, of which some seem to the learners to have a new one of many levels."""
        twin = copy.copy(self)
        twin._hidden = is_hidden
        return twin

    def with_value(self, j: int, value: float) -> "Features":
        """The same rows, with one number or one category's code, or the unseen one, in all of them."""
        twin = copy.copy(self)
        codes = np.full(self.n_rows, -1 if np.isnan(value) else 0)
        level: Any = value
        if j in self.schema.levels and not np.isnan(value):
            is_known = value < self.schema.unseen_code(j)
            level, value = (self.schema.levels[j][int(value)], value) if is_known else ("", np.nan)
        twin._columns = self._columns | {j: (codes, np.array([value, np.nan]))}
        twin._coded = self._coded | {j: Coded(codes, [level])}
        twin._identifiers = {}
        return twin

    @property
    def n_columns(self) -> int:
        return self.schema.n_features + len(self.derived)

    @property
    def categorical(self) -> Array:
        return np.append(self.schema.categorical, np.zeros(len(self.derived), bool))

    @property
    def block_rows(self) -> int:
        return rows_a_block(self.n_columns)

    def _translate(self, column: Column, j: int) -> Array | tuple[Array, Array]:
        """Numbers, or codes with the value of each."""
        expected = self.schema.kinds[j]
        what = describe(self.schema.names, j)
        if expected is None or column.kind is None:
            return np.broadcast_to(np.nan, self.n_rows)
        if j not in self.schema.levels and not isinstance(column.data, Coded):
            if column.kind != expected:
                raise ValueError(
                    f"{what} held {expected}s in training, but now holds {column.kind}s."
                )
            return column.data
        coded = column.coded()
        if j in self.schema.levels:
            self._check_type(coded, j)
            return coded.codes, np.append(self._match_levels(coded, j), np.nan)
        is_parsed = self.schema.has(j, PARSED)
        if expected != NUMBER or is_parsed:  # JSON has only text for a time
            return coded.codes, np.append(
                parse_all(coded.levels, expected, what, is_parsed), np.nan
            )
        if texts := [level for level in coded.levels if not is_number(level)]:
            example = next((text for text in texts if not parses_as_number(text)), texts[0])
            raise ValueError(
                f"{what} held numbers in training, but now holds text or categories, "
                f"such as {example!r}. Convert it, with NaN or None for missing values."
            )
        return coded.codes, np.array([*coded.levels, np.nan], dtype=np.float64)

    def _check_type(self, coded: Coded, j: int) -> None:
        """Refuse text in place of numbers, or the reverse, unless it can stand for the same values."""
        was = self.schema.holds_text[j]
        now = {kind is str for kind in set(map(type, coded.levels))}
        if not was or not now or was & now:
            return
        texts = self.schema.levels[j][:_PROBED_LEVELS] if True in was else coded.levels
        if any(map(parses_as_number, texts)) or not np.isnan(self._match_levels(coded, j)).all():
            return
        held, holds = ("text", "numbers") if True in was else ("numbers", "text")
        raise ValueError(
            f"{describe(self.schema.names, j)} held {held} in training, but now holds {holds}, "
            f"such as {coded.levels[0]!r}. Pass it as {held}."
        )

    def _match_levels(self, coded: Coded, j: int) -> Array:
        """The code of each of a column's levels, or NaN."""
        known = self.schema.codes[j]
        codes = np.fromiter(map(known.get, in_steps(coded.levels), itertools.repeat(np.nan)), float)
        unseen = np.flatnonzero(np.isnan(codes)).tolist()
        if not unseen or not self.schema.keeps_levels(j):
            return codes
        is_numbered = j in self.schema.identifiers or self.schema.has(j, NUMBERED)
        if is_numbered and j not in self.schema.added and are_exact_numbers(coded.levels):
            return codes  # a number has no other spelling among whole numbers
        codes[unseen] = [self.schema.stray_code(j, coded.levels[place]) for place in unseen]
        return codes

    def _values(self, j: int, rows: slice) -> Array:
        source = self._columns[j]
        if not isinstance(source, tuple):
            return source[rows]
        codes, values = source
        if j in self.schema.typical:  # the last value is that of a missing one
            known = values[:-1]
            values = np.append(np.where(np.isnan(known), self.schema.typical[j], known), np.nan)
        return values[codes[rows]]

    def coded(self, j: int) -> Coded:
        """A column's own values, or the numbers that they spell."""
        if self.schema.has(j, PARSED) and j not in self._coded:
            return Column(NUMBER, self.column(j)).coded()
        return self._coded.get(j) or self.table.column(self._order[j]).coded()

    def level_codes(self, j: int, rows: slice = slice(None)) -> Array:
        """Each row's place among all the schema's levels, or else its unseen or its missing code."""
        if j in self.schema.identifiers and j not in self._identifiers:
            coded = self.coded(j)
            self._identifiers[j] = coded.codes, np.append(self._match_levels(coded, j), np.nan)
        source = self._identifiers.get(j) or self._columns[j]
        unseen = self.schema.unseen_code(j)
        if not isinstance(source, tuple):  # it has no values
            return np.full(self.n_rows, unseen + 1, np.int32)[rows]
        by_level = np.append(np.where(np.isnan(source[1][:-1]), unseen, source[1][:-1]), unseen + 1)
        return by_level.astype(np.int32)[source[0][rows]]

    def texts(self, j: int) -> Iterator[list[str]]:
        """A column's values as text, a block of rows at a time. A missing one is empty."""
        coded = self.coded(j)
        values = [*map(str, coded.levels), ""]
        size = min(_BLOCK_TEXTS, _BLOCK_CHARACTERS * len(values) // (sum(map(len, values)) + 1) + 1)
        for start in range(0, self.n_rows, size):
            yield [values[code] for code in coded.codes[start : start + size].tolist()]

    def column(self, j: int, rows: slice = slice(None)) -> Array:
        if j >= self.schema.n_features:
            return self.derived[j - self.schema.n_features][rows]
        if j not in self._columns:
            return as_floats(np.asarray(self.table.column(j).data)[rows])
        values = as_floats(self._values(j, rows))
        n_split = self.schema.n_split.get(j)
        if self._hidden is not None and not self.schema.has_few_levels(j):
            values = np.where(self._hidden[rows], np.nan, values)
        if n_split is None or (
            n_split == len(self.schema.levels[j]) and j not in self.schema.added
        ):
            return values
        return np.where(values < n_split, values, np.nan)

    def block(self, start: int, stop: int, columns: Array | None = None) -> Array:
        """Rows as float32 or float64; a view of the user's matrix where that is possible."""
        rows = slice(start, stop)
        numbers = np.arange(self.n_columns) if columns is None else columns
        stored = self._is_in_matrix(numbers)
        if self.matrix is not None:
            values = self.matrix[rows]
            if columns is not None or not stored.all():
                values = values[:, numbers[stored]]
            values = as_floats(values.toarray() if self.is_sparse else values)
            if stored.all():
                return values
        block = np.empty((stop - start, len(numbers)), order="F")
        if self.matrix is not None:
            block[:, stored] = values
        for place in np.flatnonzero(~stored).tolist():
            block[:, place] = self.column(int(numbers[place]), rows)
        return block

    def _is_in_matrix(self, columns: Array) -> Array:
        if self.matrix is None:
            return np.zeros(len(columns), bool)
        stored = columns < self.schema.n_features
        return stored & ~np.isin(columns, list(self._columns)) if self._columns else stored

    @property
    def is_sparse(self) -> bool:
        return self.table.is_sparse

    def columns_with_gaps(self) -> Sequence[int]:
        """The user's columns in which some value may be missing or new."""
        if self.matrix is not None:
            values = self.matrix.data if self.is_sparse else self.matrix
            if values.dtype.kind != "f" or not np.isnan(values.min(initial=0)):
                return list(self._columns)
        return range(self.schema.n_features)

    def is_stored_sparse(self, columns: Array) -> Array:
        return self._is_in_matrix(columns) & self.is_sparse

    def count_nonzeros(self) -> Array:
        """In each column. A missing value counts."""
        columns = np.arange(self.n_columns)
        is_stored = self.is_stored_sparse(columns)
        counts = np.zeros(self.n_columns, np.intp)
        if is_stored.any():
            counts += np.bincount(
                columns[is_stored][self.entries(0, self.n_rows, columns[is_stored])[1]],
                minlength=len(counts),
            )
        others = columns[~is_stored]
        size = _BLOCK_CELLS // max(self.n_rows, 1) + 1
        for start in range(0, len(others), size):
            some = others[start : start + size]
            counts[some] = np.count_nonzero(self.block(0, self.n_rows, some), axis=0)
        return counts

    def entries(self, start: int, stop: int, columns: Array) -> tuple[Array, Array, Array]:
        """The row, counted from start, the place in `columns` and the value of all but the zeros.

        They come row by row, and in the order of `columns`, whatever holds the table.
        """
        if self.is_sparse and self.is_stored_sparse(columns).all():
            stored = self.matrix[start:stop][:, columns]  # a copy, which may be tidied
            stored.sum_duplicates()
            stored.eliminate_zeros()
            rows = np.repeat(np.arange(stop - start), np.diff(stored.indptr))
            return rows, stored.indices, stored.data.astype(np.float64)
        pieces = [(np.zeros(0, np.intp), np.zeros(0, np.intp), np.zeros(0))]
        size = rows_a_block(len(columns))
        for first in range(start, stop, size):
            block = self.block(first, min(first + size, stop), columns)
            rows, indices = np.nonzero(block)
            pieces.append((rows + (first - start), indices, block[rows, indices]))
        rows, indices, values = map(np.concatenate, zip(*pieces, strict=True))
        return rows, indices, values


def rows_a_block(n_columns: int) -> int:
    return max(_BLOCK_CELLS // max(n_columns, 1), 64)


def is_kernel_ready(array: Array) -> bool:
    return array.dtype.char in "fd" and array.dtype.isnative and array.flags.aligned


def as_floats(array: Array) -> Array:
    if is_kernel_ready(array):
        return array
    with np.errstate(over="ignore"):
        return array.astype(np.float64)


def _with_optional_columns(table: Table, schema: Schema) -> Table:
    """Add the optional columns that some records lack altogether, and refuse any other absent key."""
    absent_keys = table.absent_keys
    if absent_keys is None or schema.text_names is None:
        return table
    present = set(table.names or ())
    for j, name in enumerate(schema.text_names):
        if name in absent_keys and not schema.has(j, OPTIONAL):
            raise ValueError(
                f"Row {absent_keys[name]} of X lacks the columns {name!r}, which every row in fit "
                "had. Give it the key, with None for a missing value."
            )
        if name not in present and schema.has(j, OPTIONAL):
            table = table.with_blank(name)
    return table


def _match_columns(table: Table, schema: Schema, owner: str) -> Sequence[int]:
    if table.names and schema.names and type(table.names[0]) is type(schema.names[0]):
        indices = {name: j for j, name in enumerate(table.names)}
        missing = [name for name in schema.names if name not in indices]
        extra = [name for name in table.names if name not in schema.name_set]
        faults = [f"lacks the columns {shortlist(missing)}"] if missing else []
        if extra:
            faults.append(f"has columns not seen in fit: {shortlist(extra)}")
        if faults:
            raise ValueError(f"X {' and '.join(faults)}. Pass the columns that fit had.")
        return [indices[name] for name in schema.names]
    if table.n_columns != schema.n_features:
        raise ValueError(
            f"X has {table.n_columns} features, but {owner} is expecting "
            f"{schema.n_features} features as input."
        )
    return range(schema.n_features)

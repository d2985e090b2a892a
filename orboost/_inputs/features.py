"""A table, checked against a schema and read as blocks of floats."""

from collections.abc import Iterator, Sequence

import numpy as np

from .._utils.math import Array
from .columns import CATEGORY, NUMBER, Coded, Column, is_number
from .schema import Schema, parses_as_number, shortlist
from .table import Table, describe

_BLOCK_CELLS = 2**20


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

    def row_ranges(self, start: int = 0, stop: int | None = None) -> Iterator[tuple[int, int]]:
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

"""A hash of each row's features, which depends on their values and not on what holds them."""

import hashlib
import zlib
from dataclasses import replace
from typing import Any

import numpy as np

from .. import _core
from .._utils.math import Array
from .columns import EXACT_INTEGERS, Coded, Column, are_exact_numbers, is_number
from .features import as_floats, rows_a_block
from .parsing import parse_all
from .schema import PARSED, Schema
from .table import Table, describe


def row_hashes(table: Table, schema: Schema | None = None) -> Array:
    """Equal rows get equal 64-bit keys. With a schema, the columns are read as it says."""
    if schema is not None:
        table = _as_read(table, schema)
    halves = _core.hash_rows(0, 0, 2 * table.n_columns).astype(np.uint64)
    factors = (halves[::2] << np.uint64(32)) | halves[1::2] | np.uint64(1)
    keys = np.zeros(table.n_rows, np.uint64)
    one = np.ones(1, np.uint64)
    if table.is_sparse:
        matrix = table.matrix.astype(np.float64)  # a copy, which may be tidied
        matrix.sum_duplicates()
        cells = _core.hash_cells(matrix.data[:, None], one) * factors[matrix.indices]
        return (
            np.diff(np.concatenate([keys[:1], np.cumsum(cells)])[matrix.indptr])
            if len(keys)
            else keys
        )
    if table.matrix is not None:
        size = rows_a_block(table.n_columns)
        for start in range(0, table.n_rows, size):
            keys[start:][:size] = _core.hash_cells(as_floats(table.matrix[start:][:size]), factors)
        return keys
    for j, column in enumerate(table.columns):
        values = column.exact or column.data
        if isinstance(values, Coded):
            values = values.translate(np.fromiter(map(_as_number, values.levels), float))
        keys += _core.hash_cells(as_floats(values)[:, None], factors[j:])
    return keys


def value_hashes(levels: list[Any]) -> Array:
    """A 64-bit key for each of a column's distinct values, as groups and identifiers need."""
    cells = levels
    if not are_exact_numbers(levels):
        cells = [_as_number(one) if is_number(one) else _of_text(str(one)) for one in levels]
    return _core.hash_cells(np.array(cells, np.float64)[:, None], np.ones(1, np.uint64))


def _of_text(text: str) -> float:
    """Of 51 bits, so that two texts among millions hardly ever share one."""
    digest = hashlib.blake2s(text.encode("utf-8", "replace"), digest_size=8).digest()
    return (int.from_bytes(digest, "little") >> 13) + 0.5


def _as_read(table: Table, schema: Schema) -> Table:
    """With its columns in the schema's order, and with numbers for the text that spells them."""
    names = schema.names
    if names and table.names and table.names != names and set(table.names) == set(names):
        table = table.in_order(names)
    if table.matrix is not None or table.n_columns != schema.n_features:
        return table
    columns = list(table.columns)
    for j in (j for j in schema.traits if schema.has(j, PARSED)):
        kind = schema.kinds[j]
        coded = columns[j].data
        if kind is not None and isinstance(coded, Coded):
            values = parse_all(coded.levels, kind, describe(names, j), True)
            columns[j] = Column(kind, coded.translate(values))
    return replace(table, columns=columns)


def _as_number(level: Any) -> float:
    if isinstance(level, str) or (isinstance(level, int) and abs(level) > EXACT_INTEGERS):
        return zlib.crc32(str(level).encode("utf-8", "replace")) + 0.5
    return float(level)

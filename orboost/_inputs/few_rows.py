"""A short way for a few plain rows, where reading column by column would take most of the time.

Anything unusual gives None, and is left to the full reader, which has all the checks and messages.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._utils.math import Array
from .columns import EXACT_INTEGERS, NUMBER, library_of, plain
from .schema import Schema

_FEW_ROWS = 8
_NUMBERS = frozenset([float, int, np.float64, np.float32, np.int64, np.int32])


def read_few_rows(X: Any, schema: Schema) -> Array | None:
    """Numbers, and each category's code among all the schema's levels, in the schema's order."""
    names = schema.names
    rows = None
    if type(X) is dict:
        X = [X]
    if names is None:
        return None
    if type(X) is list:
        if 0 < len(X) <= _FEW_ROWS and all(
            type(row) is dict and row.keys() == schema.name_set for row in X
        ):
            rows = [[row[name] for name in names] for row in X]
    elif type(X).__name__ == "DataFrame" and 0 < len(X) <= _FEW_ROWS:
        library = library_of(X)
        if library == "polars" and X.columns == names:
            rows = X.rows()
        elif library == "pandas" and X.columns.tolist() == names:
            values = X.to_numpy()
            if values.dtype.kind in "fi" and schema.is_numeric:
                return values.astype(np.float64, copy=False)
            rows = values.tolist() if values.dtype.kind == "O" else None
    return None if rows is None else _convert(rows, schema)


def level_codes(block: Array, schema: Schema) -> dict[int, Array] | None:
    """The codes of the levels in a few rows. None if doubles may have merged some identifiers."""
    codes: dict[int, Any] = {}
    for j, levels in schema.levels.items():
        codes[j] = [code if code == code else len(levels) + 1 for code in block[:, j].tolist()]
    for j in schema.identifiers:
        if len(block) > _FEW_ROWS or (np.abs(block[:, j]) >= EXACT_INTEGERS).any():
            return None
        codes[j] = [_identifier_code(value, j, schema) for value in block[:, j].tolist()]
    return {j: np.array(values, np.intp) for j, values in codes.items()}


def _identifier_code(value: float, j: int, schema: Schema) -> float:
    if value != value:
        return schema.unseen_code(j) + 1
    code = schema.codes[j][value] if value in schema.codes[j] else schema.stray_code(j, value)
    return code if code == code else schema.unseen_code(j)


def _convert(rows: Sequence[Sequence[Any]], schema: Schema) -> Array | None:
    values = []
    codes = schema.codes
    levels = schema.levels
    for row in rows:
        for j, (value, kind) in enumerate(zip(row, schema.kinds, strict=True)):
            value_type = type(value)
            if value is None or (value_type in _NUMBERS and value != value):
                value = np.nan
            elif j in levels and (
                value_type is str or value_type is bool or value_type in _NUMBERS
            ):
                value = codes[j].get(value) if value in codes[j] else _unseen(value, j, schema)
            elif (
                kind != NUMBER
                or value_type not in _NUMBERS
                or (value_type is int and abs(value) > EXACT_INTEGERS)
            ):
                return None
            if value is None:
                return None
            values.append(value)
    return np.array(values, np.float64).reshape(len(rows), -1)


def _unseen(value: Any, j: int, schema: Schema) -> float | None:
    """A new rater or item is ordinary. Other unseen values are left to the full reader."""
    if schema.has_few_levels(j) or schema.holds_text[j] != {type(value) is str}:
        return None
    code = schema.stray_code(j, plain(value)) if schema.keeps_levels(j) else np.nan
    return code if code == code else schema.unseen_code(j)

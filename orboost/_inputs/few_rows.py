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
    """Numbers, and each category's place among all the schema's levels, in the schema's order."""
    names, rows = schema.names, None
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


def _convert(rows: Sequence[Sequence[Any]], schema: Schema) -> Array | None:
    values, codes = [], schema.codes
    for row in rows:
        for j, (value, kind) in enumerate(zip(row, schema.kinds, strict=True)):
            value_type = type(value)
            if value is None or (value_type in _NUMBERS and value != value):
                value = np.nan
            elif j in codes and (value_type is str or value_type is bool or value_type in _NUMBERS):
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
    """A new rater or item is ordinary. Other unseen values may deserve a warning or an error."""
    if schema.has_few_levels(j) or schema.holds_text[j] != {type(value) is str}:
        return None
    return schema.spellings(j).code(plain(value))

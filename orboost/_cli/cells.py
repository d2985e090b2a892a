"""Cells as text, whatever type their file gave them."""

import datetime
import unicodedata
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from .._inputs.columns import object_array
from .._inputs.parsing import BLANKS
from .._utils.math import Array

MISSING = {"", "na", "n/a", "nan", "null", "#n/a", "?", "-"}
# Among numbers and dates, these are missing too. Among categories they may mean something.
GAPS = MISSING | BLANKS | {"–", "—", r"\n", "#div/0!", "#value!", "#null!"}


def as_text(cell: Any) -> str:
    """A cell of a typed file, as a CSV file would hold it."""
    if isinstance(cell, float | np.floating):
        return str(cell).removesuffix(".0")
    if isinstance(cell, datetime.datetime):
        return str(cell).removesuffix(" 00:00:00")
    return cell.decode("utf-8", "backslashreplace") if isinstance(cell, bytes) else str(cell)


def tidy(cell: Any) -> str:
    """A cell's text without its stray spaces, and in one Unicode form."""
    text = as_text(cell).replace("\ufeff", "").replace("\u200b", "")
    return unicodedata.normalize("NFKC", " ".join(text.split()))


def is_gap(cell: Any) -> bool:
    return tidy(cell).lower() in GAPS


def texts_of(column: Any) -> Any:
    """A column's cells as an array of text, which is empty where a cell is missing."""
    if isinstance(column.dtype, pd.ArrowDtype) and column.dtype.kind == "U":
        return column.fillna("")
    cells = np.asarray(pd.Series(column, copy=False, dtype=column.dtype).astype(object))
    if pd.api.types.infer_dtype(cells, skipna=False) == "string":
        return cells
    return np.where(pd.isna(cells), "", object_array([as_text(cell) for cell in cells]))


def by_distinct(texts: Array, convert: Callable[[str], Any]) -> Array:
    codes, distinct = pd.factorize(texts)
    return object_array([convert(text) for text in np.asarray(distinct)])[codes]

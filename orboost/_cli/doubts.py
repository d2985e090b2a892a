"""Warnings of a column that was read as text, and was perhaps not meant to be."""

import re
from typing import Any

import numpy as np

from .._inputs.schema import FEW_LEVELS
from .._inputs.table import describe
from .._inputs.text import hashed_share
from .._utils.warn import warn
from .cells import is_number, is_value
from .rows import Rows

_JUDGED_TEXTS = 2000  # distinct ones
_LEAST_VALUE_SHARE = 0.3  # of those, that are numbers or dates
_LEAST_UNIT_SHARE = 0.9  # that are numbers with one unit
_WITH_UNIT = re.compile(r"(.*\d) ?([^\d\s]{1,10})")


def warn_of_doubts(rows: Rows, j: int, values: Any, is_declared: bool) -> None:
    if not isinstance(values, np.ndarray) or values.dtype != object:
        return
    texts = sorted({value for value in values if isinstance(value, str)})
    some = hashed_share(texts, _JUDGED_TEXTS / max(len(texts), 1))
    if not is_declared and len(some) > FEW_LEVELS:
        _warn_of_strays(rows, j, values, list(some))
    is_prose = len(texts) > FEW_LEVELS and sum(text.count(" ") for text in some) >= 2 * len(some)
    if len(texts) <= _JUDGED_TEXTS and not is_prose:
        _warn_of_spellings(rows.names[j], texts)


def _warn_of_strays(rows: Rows, j: int, values: Any, texts: list[str]) -> None:
    units = [m[2] for text in texts if (m := _WITH_UNIT.fullmatch(text)) and is_number(m[1])]
    has_unit = bool(units) and units.count(units[len(units) // 2]) >= _LEAST_UNIT_SHARE * len(texts)
    if not has_unit and sum(map(is_value, texts)) < _LEAST_VALUE_SHARE * len(texts):
        return
    row = next((i for i, value in enumerate(values) if value and not is_value(value)), None)
    fault = f"Column {rows.names[j]!r} writes its numbers or dates in more than one way"
    if row is not None:
        fault = f"{rows.place(row, j)}: {values[row][:80]!r} is not a plain number or date"
    warn(
        f"{fault}, so the whole column is read as text. Correct such cells, or name the column in "
        "--categorical.",
        cause=("disguise", describe(rows.names, j)),  # as the library's own warning has
    )


def _warn_of_spellings(name: str, texts: list[str]) -> None:
    firsts: dict[str, str] = {}
    for text in texts:
        if (first := firsts.setdefault(text.casefold().rstrip("."), text)) != text:
            warn(
                f"Column {name!r} holds {first!r} and {text!r}, read as two categories. If they are "
                "one, spell them alike."
            )
            return

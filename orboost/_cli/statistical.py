"""Stata and SPSS files, which pyreadstat reads."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyreadstat

from .cells import as_text, tidy
from .rows import FileRows, Request

# Stata counts from 1960. The letter after %t in a format gives the unit, and the rest is display.
_STATA_UNITS = {"c": "ms", "C": "ms", "d": "D", "m": "M", "q": "3M", "h": "6M"}


def read(path: Path, request: Request) -> Iterator[FileRows]:
    """Values are read by their labels, in the order of their codes."""
    is_stata = path.suffix.lower() == ".dta"
    reader = pyreadstat.read_dta if is_stata else pyreadstat.read_sav
    frame, notes = reader(
        str(path),
        encoding=request.encoding,
        user_missing=True,
        disable_datetime_conversion=is_stata,
    )
    columns: list[Any] = []
    shown = {}  # which keep the answers that are declared missing, such as "Refused"
    codes = {}
    for j, (name, values) in enumerate(frame.items()):
        is_missing = values.isin(notes.missing_user_values.get(name, []))
        for span in notes.missing_ranges.get(name, []):
            is_missing |= values.between(span["lo"], span["hi"])
        known = values.mask(is_missing).infer_objects()
        labels = notes.variable_value_labels.get(name, {})
        unit = re.match("%-?(?:t([cCdmqh])|(d))", notes.original_variable_types[name] or "")
        columns.append(known.array)
        if unit:
            since = known.to_numpy(float).astype(f"m8[{_STATA_UNITS[unit[1] or unit[2]]}]")
            columns[j] = pd.array((np.datetime64("1960") + since).astype("M8[us]"))
        elif labels or is_missing.any():
            texts = {one: tidy(labels.get(one, "")) or as_text(one) for one in set(values.dropna())}
            if labels and known.dtype.kind in "if":
                codes[j] = known.to_numpy(float)
                order = dict.fromkeys(texts[one] for one in sorted(set(known.dropna())))
                columns[j] = pd.Categorical(known.map(texts), list(order), ordered=True)
            shown[j] = values.map(texts).array
    header = list(frame.columns)
    yield FileRows(
        header,
        list(map(tidy, header)),
        columns,
        np.arange(len(frame)) + 1,
        codes=codes,
        shown=shown,
    )

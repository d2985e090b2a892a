"""The columns that are not features: the label, the weight and the group."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._inputs.columns import CATEGORY, NUMBER, is_missing, object_array
from .._inputs.schema import shortlist
from .._utils.math import Array
from .._utils.warn import warn
from .cells import MARKS, MISSING, POINT, as_number, as_text, tidy
from .column_forms import Reader, Wanted, by_distinct, texts_of
from .rows import FileRows

_NO_LABEL = MISSING | {"."}


def labelled(rows: FileRows, j: int, ranks: Sequence[Any] | None) -> FileRows:
    """Skip the rows that have no label, and say how many they are."""
    blanks = _NO_LABEL - {tidy(as_text(rank)).lower() for rank in ranks or ()}
    has_label = by_distinct(texts_of(rows.columns[j]), lambda c: tidy(c).lower() not in blanks)
    if has_label.all():
        return rows
    if not has_label.any():
        raise ValueError(f"No row has a {rows.names[j]!r}.")
    skipped = np.flatnonzero(~has_label.astype(bool))
    warn(
        f"{len(skipped)} of the {len(rows)} rows have no {rows.names[j]!r}, and are skipped. The "
        f"first is {'line' if rows.separator else 'row'} {rows.lines[skipped[0]]}."
    )
    return rows.where(np.flatnonzero(has_label))


def as_labels(values: Any) -> Any:
    """A column that was read as any other, with whole numbers as integers."""
    if not isinstance(values, np.ndarray) and hasattr(values, "categories"):
        return values
    values = np.array(list(values)) if values.dtype.kind in "iufO" else np.asarray(values)
    is_whole = (
        values.dtype.kind == "f" and (np.abs(values) < 2**53).all() and not (values % 1).any()
    )
    return values.astype(np.int64) if is_whole else values


def as_ranks(texts: Sequence[str]) -> list[Any]:
    """The labels that the user listed: as numbers, if they all are."""
    numbers = [as_number(tidy(text), POINT) for text in texts]
    is_plain = None not in numbers and not any(set(text) & set("$£€¥₹%") for text in texts)
    return as_labels(np.array(numbers)).tolist() if is_plain else list(map(tidy, texts))


def among_ranks(rows: FileRows, j: int, ranks: Sequence[Any]) -> Array:
    """A column's labels as the ranks spell them. 3, 3.0 and 3,0 are one label."""
    known: dict[Any, Any] = {}
    for rank in ranks:
        text = tidy(as_text(rank))
        known |= {as_number(text, POINT): rank, text: rank}
        if isinstance(rank, bool):
            known |= {text.upper(): rank, text.lower(): rank, int(rank): rank}
    known.pop(None, None)

    def rank_of(cell: str) -> Any:
        keys = [tidy(cell), *(as_number(tidy(cell), way) for way in MARKS)]
        return next((known[key] for key in keys if key in known), None)

    texts = texts_of(rows.columns[j])
    labels = by_distinct(texts, rank_of)
    if j in rows.codes and None in labels.tolist():
        labels = object_array([known.get(code) for code in rows.codes[j].tolist()])
    row = next((row for row, label in enumerate(labels) if label is None), None)
    if row is not None:
        raise ValueError(
            f"{rows.place(row, j)}: {texts[row][:80]!r} is not among the ranks "
            f"({shortlist(ranks, 20)}). Correct it, or leave it empty to skip the row."
        )
    return labels


def check_filled(rows: FileRows, j: int, values: Any, flag: str) -> Any:
    row = next((row for row, value in enumerate(values) if is_missing(value)), None)
    if row is not None:
        raise ValueError(f"{rows.place(row, j)} is empty, and {flag} needs a value in every row.")
    return values


def column_for(rows: FileRows, name: str | None, flag: str) -> int | None:
    return None if name is None else rows.locate([name], f"{flag} names")[0]


def read_role(rows: FileRows, name: str | None, flag: str) -> Any:
    """The weights or the groups, if a column is named for them."""
    if (j := column_for(rows, name, flag)) is None:
        return None
    values = Reader({j: Wanted(NUMBER if flag == "--weight" else CATEGORY)}).read(rows)[j]
    return check_filled(rows, j, values, flag)

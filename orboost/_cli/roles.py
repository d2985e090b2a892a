"""The columns that are not features: the label, the weight and the group."""

from argparse import Namespace
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from .._inputs.columns import CATEGORY, NUMBER, object_array
from .._inputs.label_checks import is_non_answer
from .._inputs.schema import shortlist
from .._utils.math import Array
from .._utils.warn import warn
from .cells import MISSING, by_distinct, is_gap, texts_of, tidy
from .column_forms import Reader
from .column_values import Wanted
from .files import read_whole
from .numbers import MARKS, POINT, as_number, is_number
from .rows import FileRows, Request


def request_for(arguments: Namespace, names: list[str], **fields: Any) -> Request:
    flags = {flag: getattr(arguments, flag) for flag in ("encoding", "sheet", "header")}
    return Request(names, **flags | fields)


def labelled_rows(
    arguments: Namespace, names: list[str], ranks: Sequence[Any] | None
) -> tuple[FileRows, int]:
    """A file's rows that have a label, and the label's column. The others are skipped and counted."""
    rows = read_whole(
        arguments.file, request_for(arguments, [arguments.label, *names], label=arguments.label)
    )
    (j,) = rows.locate([arguments.label], "is the label")
    texts = texts_of(rows.columns[j])
    distinct = set(texts)
    # A dash beside pluses is a grade, as stains and tests have them.
    known = {tidy(rank).lower() for rank in ranks or ()} | (
        {"-"} if {"+", "++", "+++"} & distinct else set()
    )
    declared = {key for text in arguments.missing or () for key in _keys(text.casefold())}

    # Among words that no --ranks lists, "Not sure" could be the middle of the scale.
    others = {tidy(cell) for cell in distinct if not (is_gap(cell) or is_non_answer(cell))}
    has_scale = ranks is not None or all(map(is_number, others))

    def is_label(cell: str) -> bool:
        text = tidy(cell).lower()
        is_blank = text in {*MISSING, "."} or (has_scale and is_non_answer(text))
        return declared.isdisjoint(_keys(text.casefold())) and (text in known or not is_blank)

    has_label = by_distinct(texts, is_label).astype(bool)
    if j in rows.codes:
        has_label &= [code not in declared for code in rows.codes[j].tolist()]
    if not has_label.any():
        raise ValueError(f"No row has a {rows.names[j]!r}.")
    if has_label.all():
        return rows, j
    warn(
        f"{np.count_nonzero(~has_label)} of the {len(rows)} rows have no {rows.names[j]!r}, and are skipped. "
        f"They hold {shortlist(sorted(set(texts[~has_label])))}, and the first is "
        f"{'line' if rows.separator else 'row'} {rows.lines[has_label.argmin()]}."
    )
    return rows.where(np.flatnonzero(has_label)), j


def _keys(cell: str) -> list[Any]:
    """What a label may stand for. 3, 3.0 and 3,0 are one label, and (3) is no debt."""
    numbers = (as_number(tidy(cell).strip("()"), way) for way in MARKS)
    return [tidy(cell), *(number for number in numbers if number is not None)]


def as_labels(values: Any) -> Any:
    """A column that was read as any other, with whole numbers as integers."""
    if hasattr(values, "categories"):
        return values.remove_unused_categories()
    values = np.array(list(values)) if values.dtype.kind in "iufO" else np.asarray(values)
    is_whole = (
        values.dtype.kind == "f" and (np.abs(values) < 2**53).all() and not (values % 1).any()
    )
    return values.astype(np.int64) if is_whole else values


def as_ranks(texts: Sequence[str]) -> list[Any]:
    """The labels that the user listed: as numbers, if they all are."""
    numbers = [as_number(tidy(text), POINT) for text in texts]
    is_plain = None not in numbers and set("".join(texts)).isdisjoint("$£€¥₹%(")
    return as_labels(np.array(numbers)).tolist() if is_plain else list(map(tidy, texts))


def among_ranks(rows: FileRows, j: int, ranks: Sequence[Any]) -> Array:
    """A column's labels as the ranks spell them."""
    known = {key: rank for rank in ranks for key in _keys(rank)[1:2]} | {
        tidy(rank): rank for rank in ranks
    }
    for rank in (rank for rank in ranks if isinstance(rank, bool)):
        known |= {str(rank).upper(): rank, str(rank).lower(): rank, int(rank): rank}
    texts = texts_of(rows.columns[j])
    labels = by_distinct(
        texts, lambda cell: next((known[k] for k in _keys(cell) if k in known), None)
    )
    if j in rows.codes and pd.isna(labels).any():
        labels = object_array([known.get(code) for code in rows.codes[j].tolist()])
    if (is_stray := pd.isna(labels)).any():
        row = int(is_stray.argmax())
        way_out = "Correct it, or name it in --missing to skip such rows."
        if "," in texts[row]:
            way_out += (
                """ In --ranks, quote a label that holds a comma: --ranks '"No, never",Yes'."""
            )
        raise ValueError(
            f"{rows.place(row, j)}: {texts[row][:80]!r} is not among the ranks ({shortlist(ranks, 20)}). {way_out}"
        )
    return labels


def check_filled(rows: FileRows, j: int, values: Any, flag: str) -> Any:
    if (is_empty := np.asarray(pd.isna(values))).any():
        raise ValueError(
            f"{rows.place(int(is_empty.argmax()), j)} is empty, and {flag} needs a value in every row."
        )
    return values


def column_for(rows: FileRows, arguments: Namespace, flag: str) -> int | None:
    name = getattr(arguments, flag, None)
    return None if name is None else rows.locate([name], f"--{flag} names")[0]


def read_role(rows: FileRows, arguments: Namespace, flag: str) -> Any:
    """The weights or the groups, if a column is named for them."""
    if (j := column_for(rows, arguments, flag)) is None:
        return None
    values = Reader({j: Wanted(NUMBER if flag == "weight" else CATEGORY)}).read(rows)[j]
    return check_filled(rows, j, values, f"--{flag}")

"""The rows that `fit` learns from: a file's, or generated ones."""

import fnmatch
import re
from argparse import Namespace
from dataclasses import field, replace
from typing import Any

import numpy as np

from .._inputs.columns import CATEGORY
from .._utils.record import record
from ..datasets import make_ordinal
from .cells import texts_of, tidy
from .column_forms import Reader
from .column_values import Wanted
from .doubts import warn_of_spellings
from .holdout import Side
from .numbers import is_number
from .roles import (
    among_ranks,
    as_labels,
    as_ranks,
    check_filled,
    column_for,
    labelled_rows,
    read_role,
)
from .rows import FileRows

_GENERATED_ROWS = 4000


@record
class TrainingRows:
    """Features by name, and what the flags say of them."""

    X: dict[str, Any]
    y: Any
    ranks: list[Any] | None
    weights: Any = None
    groups: Any = None
    parameters: dict[str, Any] = field(default_factory=dict)  # those that name columns
    forms: dict[str, str] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)  # with the reason

    def take(self, side: Side) -> tuple[dict[str, Any], Any, Any, Any]:
        """X, y, the weights and the groups of some rows."""
        X = {name: column[side.rows] for name, column in self.X.items()}
        groups = None if self.groups is None else self.groups[side.rows]
        return X, self.y[side.rows], side.weights, groups


def generated(arguments: Namespace) -> TrainingRows:
    for flag in ("categorical", "text", "time", "groups", "weight", "ignore", "features"):
        if getattr(arguments, flag):
            raise ValueError(f"--{flag} names a column of a file. Pass the file and its label.")
    X, y = make_ordinal(_GENERATED_ROWS)
    ranks = as_ranks(arguments.ranks) if arguments.ranks else None
    return TrainingRows({f"feature {j}": column for j, column in enumerate(X.T)}, y, ranks)


def from_file(arguments: Namespace) -> TrainingRows:
    ranks = as_ranks(arguments.ranks) if arguments.ranks else None
    rows, label = labelled_rows(arguments, [], ranks)
    rows = replace(rows, codes={j: codes for j, codes in rows.codes.items() if j != label or ranks})
    time, groups, weight = (
        column_for(rows, arguments, flag) for flag in ("time", "groups", "weight")
    )
    named = {
        flag: _located(
            rows, getattr(arguments, flag) or [], f"--{flag}", {label, time, groups, weight}
        )
        for flag in ("categorical", "text", "ignore", "features")
    }
    used = {j for j in (*named["categorical"], *named["text"], time) if j is not None}
    listed = {label, *used, *(named["features"] or range(len(rows.names)))}
    left_out: dict[Any, str] = {
        j: "not in --features" for j in range(len(rows.names)) if j not in listed
    }
    left_out |= {groups: "named in --groups"} if groups not in {*used, *named["features"]} else {}
    left_out |= {weight: "named in --weight"} | dict.fromkeys(named["ignore"], "named in --ignore")
    if both := [
        j for j in {*used, *named["features"]} if j == label or j in used & left_out.keys()
    ]:
        role = left_out.get(both[0], "the label")
        raise ValueError(f"Column {rows.names[both[0]]!r} cannot be both a feature and {role}.")
    features = _features(rows, {label, *left_out})

    wanted = {j: Wanted(CATEGORY if j in used - {time} else None) for j in features}
    reader = Reader(wanted if ranks else wanted | {label: _as_label(rows, label)})
    values = reader.read(rows)
    parameters: dict[str, Any] = {}
    for flag in filter(named.get, ("categorical", "text")):
        parameters[f"{flag}_features"] = [rows.names[j] for j in named[flag]]
    if time is not None:
        check_filled(rows, time, values[time], "--time")
        parameters["time_feature"] = rows.names[time]
    for j in (j for j in features if j not in named["text"]):
        warn_of_spellings(rows.names[j], values[j])
    return TrainingRows(
        X={rows.names[j]: values[j] for j in features},
        y=among_ranks(rows, label, ranks) if ranks else as_labels(values[label]),
        ranks=ranks,
        weights=read_role(rows, arguments, "weight"),
        groups=read_role(rows, arguments, "groups"),
        parameters=parameters,
        forms={rows.names[j]: reader.forms[j] for j in features},
        left_out={
            rows.names[j]: why for j, why in left_out.items() if j is not None and rows.names[j]
        },
    )


def _located(rows: FileRows, names: list[str], flag: str, taken: set[int | None]) -> list[int]:
    """A name that no column has is a pattern, which passes over the columns that are `taken`.

    A name that holds commas needs no quotes if it is the whole list.
    """
    wholes = [one for one in (",".join(names), ", ".join(names)) if rows.find(one) is not None]
    indices = []
    for name in wholes[:1] or names:
        pattern = re.compile(fnmatch.translate(tidy(name)), re.IGNORECASE)
        matches = [j for j, own in enumerate(rows.names) if own and pattern.match(own)]
        if matches and rows.find(name) is None:
            indices += [j for j in matches if j not in taken]
        else:
            indices += rows.locate([name], f"{flag} names")
    return list(dict.fromkeys(indices))


def _features(rows: FileRows, others: set[int | None]) -> list[int]:
    """The places of the features, in the order of their names, so that the file's does not matter."""
    indices = [j for j, name in enumerate(rows.names) if name and j not in others]
    if len({rows.names[j] for j in indices}) < len(indices):
        rows.locate([rows.names[j] for j in indices], "is a feature")  # which names the double
    if not indices:
        raise ValueError("The file has no column to learn from beside the label.")
    return sorted(indices, key=lambda j: (rows.names[j].casefold(), rows.names[j]))


def _as_label(rows: FileRows, j: int) -> Wanted:
    """Labels are text unless all are bare numbers, so that predictions are written as they were."""
    cells = map(tidy, set(texts_of(rows.columns[j])))
    is_text = not all(is_number(cell) and "(" not in cell for cell in cells)
    is_text &= bool(rows.separator) or isinstance(rows.columns[j], np.ndarray)
    # A dash that has not been skipped is a rank.
    return Wanted(CATEGORY if is_text else None, levels=["-"])

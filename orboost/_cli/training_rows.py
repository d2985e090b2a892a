"""The rows that `fit` learns from: a file's, or generated ones."""

from argparse import Namespace
from dataclasses import field, replace
from typing import Any

import numpy as np

from .._inputs.columns import CATEGORY
from .._utils.record import record
from .._utils.warn import warn
from ..datasets import make_ordinal
from .cells import GAPS, TRUTHS, tidy
from .column_forms import Reader, Wanted, by_distinct, texts_of
from .doubts import warn_of_spellings
from .files import Request, read_whole
from .holdout import Side
from .roles import among_ranks, as_labels, as_ranks, check_filled, column_for, labelled, read_role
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
    left_out: dict[str, str] = field(default_factory=dict)  # with the flag that did so

    def take(self, side: Side) -> tuple[dict[str, Any], Any, Any, Any]:
        """X, y, the weights and the groups of some rows."""
        X = {name: column[side.rows] for name, column in self.X.items()}
        groups = None if self.groups is None else self.groups[side.rows]
        return X, self.y[side.rows], side.weights, groups


def generated(arguments: Namespace) -> TrainingRows:
    for flag in ("categorical", "text", "time", "groups", "weight", "ignore"):
        if getattr(arguments, flag):
            raise ValueError(f"--{flag} names a column of a file. Pass the file and its label.")
    X, y = make_ordinal(_GENERATED_ROWS)
    ranks = as_ranks(arguments.ranks) if arguments.ranks else None
    return TrainingRows({f"feature {j}": column for j, column in enumerate(X.T)}, y, ranks)


def from_file(arguments: Namespace) -> TrainingRows:
    request = Request([arguments.label], arguments.label, arguments.encoding, arguments.sheet)
    rows = read_whole(arguments.file, request)
    ranks = None
    (label,) = rows.locate([arguments.label], "is the label")
    if arguments.ranks:
        ranks = as_ranks(arguments.ranks)
    rows = labelled(rows, label, ranks)
    rows = replace(rows, codes={j: codes for j, codes in rows.codes.items() if j != label or ranks})
    named = {
        flag: _located(rows, getattr(arguments, flag), f"--{flag}")
        for flag in ("categorical", "text", "ignore")
    }
    time, groups, weight = (
        column_for(rows, getattr(arguments, flag), f"--{flag}")
        for flag in ("time", "groups", "weight")
    )
    used = {*named["categorical"], *named["text"], time}
    left_out = {groups: "--groups"} if groups not in used else {}
    left_out |= {weight: "--weight"} | dict.fromkeys(named["ignore"], "--ignore")
    for j in (used - {None}) & {label, *left_out}:
        role = left_out.get(j, "the label")
        raise ValueError(f"Column {rows.names[j or 0]!r} cannot be both a feature and {role}.")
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
    if ranks is None and hasattr(values[label], "categories"):
        values[label] = values[label].remove_unused_categories()
    return TrainingRows(
        X={rows.names[j]: values[j] for j in features},
        y=among_ranks(rows, label, ranks) if ranks else as_labels(values[label]),
        ranks=ranks,
        weights=read_role(rows, arguments.weight, "--weight"),
        groups=read_role(rows, arguments.groups, "--groups"),
        parameters=parameters,
        forms={rows.names[j]: reader.forms[j] for j in features},
        left_out={rows.names[j]: flag for j, flag in left_out.items() if j is not None},
    )


def _located(rows: FileRows, names: list[str] | None, flag: str) -> list[int]:
    """A name that holds commas needs no quotes if it is the whole list."""
    for whole in (",".join(names or ()), ", ".join(names or ())):
        if (j := rows.find(whole)) is not None:
            return [j]
    return rows.locate(names or (), f"{flag} names")


def _features(rows: FileRows, others: set[int | None]) -> list[int]:
    """The places of the features, in the order of their names, so that the file's does not matter."""
    indices = [j for j, name in enumerate(rows.names) if name and j not in others]
    if len({rows.names[j] for j in indices}) < len(indices):
        rows.locate([rows.names[j] for j in indices], "is a feature")  # which names the double
    for j in (j for j, name in enumerate(rows.names) if not name):
        distinct = set(map(tidy, texts_of(rows.columns[j])))
        is_index = len(distinct) == len(rows) and (j == 0 or rows.header[j])
        if distinct != {""} and not is_index:
            warn(f"Column {j + 1} has no name, and is left out. Name it to have it used.")
    if not indices:
        raise ValueError("The file has no column to learn from beside the label.")
    return sorted(indices, key=lambda j: (rows.names[j].casefold(), rows.names[j]))


def _as_label(rows: FileRows, j: int) -> Wanted:
    """TRUE keeps its spelling, since predictions are written in it. And "None" is a label."""
    distinct = set(by_distinct(texts_of(rows.columns[j]), lambda cell: tidy(cell).lower()))
    is_text = distinct <= TRUTHS.keys() or not distinct.isdisjoint(GAPS)
    return Wanted(CATEGORY if is_text and isinstance(rows.columns[j], np.ndarray) else None)

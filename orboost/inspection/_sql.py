"""A scorecard as one SELECT. Names and levels are always quoted, and so stay text."""

import math
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._inputs.columns import DURATION, TIME, enum_value, is_number, plain
from .._utils.math import Array
from ._steps import Steps

_TERMS_A_SUM = 100  # databases limit the depth of an expression


def _quoted(text: str, mark: str) -> str:
    if "\0" in text:
        raise ValueError(f"SQL cannot hold the null character in {text!r}.")
    return mark + text.replace(mark, 2 * mark) + mark


def _double(value: float) -> str:
    """With an exponent, without which some databases would read a decimal."""
    text = repr(float(value)).replace("inf", "9e999")
    return text if "e" in text else text + "e0"


def _literal(value: Any) -> str:
    value = plain(enum_value(value))
    if isinstance(value, int):
        return str(value).upper()
    return _double(value) if is_number(value) else _quoted(str(value), "'")


def time_text(seconds: float) -> str:
    """The last microsecond that is not after it, written as databases write times."""
    seconds = float(seconds)
    whole = math.floor(seconds)
    near = whole * 10**6 + round((seconds - whole) * 1e6)
    near -= near // 10**6 + near % 10**6 / 1e6 > seconds
    return str(np.datetime64(near, "us")).replace("T", " ").removesuffix(".000000")


def _conditions(steps: Steps, column: str, kind: str | None) -> list[str]:
    if steps.levels is not None:
        return [f"{column} IN ({', '.join(map(_literal, levels))})" for levels in steps.levels]
    if kind == TIME:
        return [f"{column} <= '{time_text(cut)}'" for cut in steps.cuts] + [f"{column} IS NOT NULL"]
    most = _double(sys.float_info.max)
    below = [
        f"{column} <= {_double(cut)}" if cut > -np.inf else f"{column} < -{most}"
        for cut in steps.cuts
    ]
    # Where a database has NaN, it is the largest number. Negated it still is, and so stays missing.
    if len(steps.cuts) and steps.cuts[-1] > -np.inf:
        return [*below, f"-1e0 * {column} < {_double(0.0 - steps.cuts[-1])}"]
    return [*below, _is_a_number(column)]


def _is_a_number(column: str) -> str:
    return f"({column} <= 0 OR -1e0 * {column} < 0)"


def _case(steps: Steps, name: str, kind: str | None) -> str:
    if kind == DURATION:
        raise ValueError(
            f"Column {name!r} holds durations, which databases do not write alike. "
            "Convert it to a number of days or seconds, and refit."
        )
    column = "t." + _quoted(name, '"')
    conditions = _conditions(steps, column, kind)
    lines = [
        f"WHEN {test} THEN {_double(points)}"
        for test, points in zip(conditions, steps.points, strict=True)
    ]
    if steps.levels is not None and steps.unseen != steps.missing:
        is_numeric = steps.levels and all(is_number(v) for group in steps.levels for v in group)
        has_value = _is_a_number(column) if is_numeric else f"{column} IS NOT NULL"
        lines.append(f"WHEN {has_value} THEN {_double(steps.unseen)}")
    return "\n      ".join(["CASE", *lines, f"ELSE {_double(steps.missing)} END"])


def select(
    table: Any,
    base: float,
    features: Sequence[tuple[Steps, str, str | None]],
    thresholds: Array,
    labels: Sequence[Any],
) -> str:
    """`features` are those that matter, each with its name and kind."""
    parts = [table] if isinstance(table, str) else table
    if not (
        isinstance(parts, tuple | list) and parts and all(p and isinstance(p, str) for p in parts)
    ):
        raise TypeError(
            f'table must be a name, or a tuple such as ("schema", "name"), not {table!r}.'
        )
    names = [name.lower() for _, name, _ in features]
    for name in (name for name in names if names.count(name) > 1):
        raise ValueError(f"Two columns are named {name!r} but for case, which databases ignore.")
    terms = [_double(base), *(_case(*feature) for feature in features)]
    sums = [
        "\n    + ".join(terms[i : i + _TERMS_A_SUM]) for i in range(0, len(terms), _TERMS_A_SUM)
    ]
    tests = [
        f"WHEN orboost_potential < {_double(cut)} THEN {_literal(label)}"
        for cut, label in zip(thresholds, labels, strict=False)
    ]
    label = "\n  ".join(["CASE", *tests, f"ELSE {_literal(labels[-1])} END"])
    potential, source = (
        " + ".join(f"({group})" for group in sums),
        ".".join(_quoted(p, '"') for p in parts),
    )
    return (
        f"SELECT {label} AS orboost_label, scored.*\nFROM (\n"
        f"  SELECT {potential} AS orboost_potential, t.*\n  FROM {source} AS t\n) AS scored"
    )

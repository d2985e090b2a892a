"""A scorecard as one SELECT."""

from collections.abc import Sequence
from typing import Any

from .._inputs.columns import DURATION, TIME
from .._utils.math import Array
from ._dialects import Standard, case
from ._steps import Steps

_TERMS_A_SUM = 100  # databases limit the depth of an expression


def _points(sql: Standard, steps: Steps, name: str, kind: str | None, table: Sequence[str]) -> str:
    """One feature's points for a row."""
    if kind == DURATION:
        raise ValueError(
            f"Column {name!r} holds durations, which databases do not write alike. "
            "Convert it to a number of days or seconds, and refit."
        )
    column = f"t.{sql.name(name)}"
    missing = sql.double(steps.missing)
    points = list(map(sql.double, steps.points))
    if kind == TIME:
        guards = []
        cases = []
        for guard, value, literal in sql.times(column, name, table):
            tests = [f"{value} <= {literal(cut)}" for cut in steps.cuts] + [f"{value} IS NOT NULL"]
            guards += [guard] if guard else []
            cases.append(case(tests, points, missing, 8))
        return case(guards, cases[:-1], cases[-1], 6)
    if steps.levels is None:
        return sql.ranges(column, steps)
    types = {type(level) for levels in steps.levels for level in levels}
    spellings = zip(steps.levels, steps.other_spellings, strict=True)
    tests = [sql.among(column, levels + others, types) for levels, others in spellings]
    for keys, value in zip(steps.foldings, steps.points, strict=True):
        if keys:
            tests.append(sql.among_folded(column, keys))
            points.append(sql.double(value))
    if steps.unseen != steps.missing:
        is_numeric = types and types <= {int, float}
        tests.append(sql.is_number(column) if is_numeric else f"{column} IS NOT NULL")
        points.append(sql.double(steps.unseen))
    return case(tests, points, missing, 6)


def select(
    sql: Standard,
    table: Any,
    base: float,
    features: Sequence[tuple[Steps, str, str | None]],
    thresholds: Array,
    labels: Sequence[Any],
) -> str:
    """Write the query. `features` are those that matter, each with its name and kind."""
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
    terms = [sql.double(base), *(_points(sql, *feature, parts) for feature in features)]
    sums = [
        "\n    + ".join(terms[i : i + _TERMS_A_SUM]) for i in range(0, len(terms), _TERMS_A_SUM)
    ]
    *lower, highest = map(sql.literal, labels)
    label = case(
        [f"orboost_potential < {sql.double(cut)}" for cut in thresholds], lower, highest, 2
    )
    potential = " + ".join(f"({group})" for group in sums)
    source = f"{'.'.join(map(sql.name, parts))} AS t {sql.barrier}".rstrip()
    return (
        f"SELECT {label} AS orboost_label, scored.*\nFROM (\n"
        f"  SELECT {potential} AS orboost_potential, t.*\n  FROM {source}\n) AS scored"
    )

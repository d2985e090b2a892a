"""A report's table of error, bias and coverage by subgroup."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from .._inputs.columns import DURATION, TIME, Coded, Column, read_column
from .._inputs.labels import one_column
from .._inputs.schema import Schema
from .._inputs.table import read_table
from .._utils.display import element, html_table
from .._utils.math import Array
from ._dialects import time_text
from ._errors import Sampling
from ._page import Section, by_column, number, span
from ._rows import COVERAGE, ReportRows

_MOST_SUBGROUPS = 50  # the rarer ones are pooled
# A column with more numbers is cut into so many bands.
_MOST_NUMBERS = 20
_BANDS = 5


def subgroups(rows: ReportRows, by: Any) -> Section:
    name, column = _column(rows, by)
    codes, names = _split(column)
    errors = rows.prediction.ranks() - rows.ranks
    values = np.column_stack([np.abs(errors), errors, rows.are_covered()])
    variances = rows.sampling.mean((values - rows.sampling.mean(values)) ** 2)
    members = [*(codes == code for code in range(len(names))), True]
    lines = []
    for label, is_member in zip([*names, "All rows"], members, strict=True):
        if len(kept := np.flatnonzero(is_member & (rows.weights > 0))):
            estimates = _estimates(rows.sampling.where(kept), values[kept], variances)
            lines.append([label, len(kept), *estimates])
    yield {"subgroups": by_column(["subgroup", "rows", "mae", "bias", "coverage"], lines)}
    yield element("h2", f"Error, bias and coverage by {name}")
    header = [part for what in ("MAE", "Bias", "Coverage") for part in (what, "95% interval")]
    yield html_table(["Subgroup", "Rows", *header], map(_cells, lines))
    yield element(
        "p",
        "Bias is the predicted rank less the true one, so a subgroup above 0 is ranked too high. "
        f"Coverage is that of the {COVERAGE:.0%} intervals, which is promised only over all the rows. "
        "Among many subgroups, about one in twenty will stand out by chance.",
    )


def _column(rows: ReportRows, by: Any) -> tuple[str, Column]:
    if isinstance(by, str | int | np.integer):
        given = read_table(rows.X)
        j = Schema(given.names, given.kinds, {}, {}).locate(by, "by")
        return str(given.names[j]) if given.names else f"x{j}", given.column(j)
    column = read_column(one_column(by, "by"), "by")
    if (n := len(column.coded().codes)) != len(rows.ranks):
        raise ValueError(f"by has {n} values for {len(rows.ranks)} rows.")
    name = getattr(by, "name", None)
    return name if name and isinstance(name, str) else "subgroup", column


def _split(column: Column) -> tuple[Array, list[str]]:
    """Each row's subgroup, and their names."""

    def shown(value: Any) -> str:
        if column.kind == TIME:
            return time_text(value).removesuffix(" 00:00:00")
        text = f"{value:.12g}" if isinstance(value, float) else str(value)
        return f"{text} s" if column.kind == DURATION else text

    coded = column.coded()
    if not isinstance(column.data, Coded) and len(coded.levels) > _MOST_NUMBERS:
        known = np.sort(coded.codes[coded.codes >= 0])
        starts = np.union1d(known[np.arange(_BANDS) * len(known) // _BANDS], len(coded.levels))
        ends = [(coded.levels[a], coded.levels[b - 1]) for a, b in itertools.pairwise(starts)]
        names = [" to ".join(dict.fromkeys(map(shown, pair))) for pair in ends]
        by_level = starts.searchsorted(np.arange(len(coded.levels)), "right") - 1
    else:
        sizes = np.bincount(coded.codes[coded.codes >= 0], minlength=len(coded.levels))
        kept = np.sort(np.argsort(-sizes, kind="stable")[:_MOST_SUBGROUPS]).tolist()
        if isinstance(column.data, Coded) and not column.is_declared:
            kept.sort(key=lambda code: str(coded.levels[code]))
        names = [*(shown(coded.levels[code]) for code in kept), "(all others)"]
        by_level = np.full(len(sizes), len(kept))
        by_level[kept] = np.arange(len(kept))
    return coded.translate(by_level, len(names)).astype(int), [*names, "(missing)"]


def _cells(line: list[Any]) -> list[str]:
    cells = [line[0], f"{line[1]:,}"]
    for (value, low, high), style in zip(line[2:], (".3f", "+.3f", ".0%"), strict=True):
        cells += [number(value, style), span(low, high, style)]
    return cells


def _estimates(sampling: Sampling, values: Array, variances: Array) -> Iterator[list[float]]:
    """Each measure with the ends of its interval.

    `values` are each row's absolute error, error and coverage, which vary so over all the rows.
    """
    means = sampling.mean(values)
    n = sampling.n_draws
    for place, least in enumerate([0.0, -np.inf]):
        # A few rows that happen to agree are still unsure: one more could be like any other.
        half = sampling.half_width(values[:, place] - means[place], variances[place] / n**2)
        yield [means[place], np.maximum(means[place] - half, least), means[place] + half]
    share = means[2]
    half = sampling.half_width(values[:, 2] - share)
    # Wilson's interval, in which r is z**2 over the effective number of rows.
    r = 1.96**2 / n
    if np.isnan(half) or 1e-9 < share < 1 - 1e-9:
        r = half**2 / max(share * (1 - share), 1e-9)
    reach = np.sqrt(r * share * (1 - share) + r**2 / 4)
    yield [share, (share + r / 2 - reach) / (1 + r), (share + r / 2 + reach) / (1 + r)]

"""Learning a schema: which columns are categories, ordered or prose, and what their levels are."""

import itertools
import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .. import _core
from .._utils.math import Array
from .._utils.record import record
from .._utils.warn import warn
from .columns import CATEGORY, ORDERED, parses_as_number
from .schema import FEW_LEVELS, MAX_LEVELS, Schema
from .table import Table, describe
from .text import looks_like_prose

_FEWEST_IDENTIFIERS = 5


@record
class LevelCounts:
    """A column's distinct values, and the weight of each."""

    levels: list[Any]
    weights: Array

    def __add__(self, other: "LevelCounts") -> "LevelCounts":
        places = dict(zip(self.levels, itertools.count()))
        if len(places) < len(self.levels):  # values that differ only in type
            return LevelCounts([], np.zeros(0)) + self + other
        codes = [places.setdefault(level, len(places)) for level in other.levels]
        weights = np.bincount(np.array(codes, np.intp), other.weights, len(places)).astype(
            np.float64
        )
        weights[: len(self.weights)] += self.weights
        return LevelCounts(list(places), weights)


def count_levels(table: Table, weights: Array | None, j: int) -> LevelCounts:
    coded = table.column(j).coded()
    counts = np.bincount(coded.codes.astype(np.intp) + 1, weights, len(coded.levels) + 1)[1:]
    return LevelCounts(coded.levels, counts)


def named_columns(schema: Schema, given: Any, parameter: str) -> set[int]:
    """The columns in a list of names or numbers, or in a mask."""
    if given is None or isinstance(given, str):
        return set()
    items = list(given)
    if items and all(isinstance(item, bool | np.bool_) for item in items):
        if len(items) != schema.n_features:
            raise ValueError(
                f"{parameter} is a mask of length {len(items)}, "
                f"but X has {schema.n_features} features."
            )
        return set(np.flatnonzero(items).tolist())
    return {schema.locate(item, parameter) for item in items}


def learn_schema(
    typed: Schema,
    sample: Callable[[], Table],
    count_all: Callable[[int], LevelCounts],
    categorical_features: Any,
    text_features: Any,
) -> tuple[Schema, dict[int, bool]]:
    """The schema, and for each column of prose whether the user named it.

    `typed` has the kinds and the orders that the columns' types show. `count_all` reads every row.
    """
    declared = named_columns(typed, categorical_features, "categorical_features")
    prose = dict.fromkeys(named_columns(typed, text_features, "text_features"), True)
    for j in prose:
        if typed.kinds[j] not in (CATEGORY, ORDERED, None):
            raise ValueError(
                f"text_features names a column that is not text: "
                f"{describe(typed.names, j)} holds {typed.kinds[j]}s."
            )
    kinds = [CATEGORY if j in declared else kind for j, kind in enumerate(typed.kinds)]
    levels, n_split = {j: order for j, order in typed.levels.items() if j not in declared}, {}
    for j in (j for j, kind in enumerate(kinds) if kind == CATEGORY):
        seen = count_levels(sample(), None, j)
        values, rows = (
            list(itertools.compress(seen.levels, seen.weights)),
            seen.weights[seen.weights > 0],
        )
        is_plain = j not in declared and j not in prose and not sample().column(j).is_declared
        is_plain = is_plain and not _warn_of_disguise(describe(typed.names, j), values, rows)
        if is_plain and len(values) > FEW_LEVELS and looks_like_prose(values, rows.sum()):
            prose |= _found_prose(j, describe(typed.names, j), text_features)
        # With very few rows, or with no other column, distinct values are still worth learning.
        fewest = FEW_LEVELS if typed.n_features == 1 else _FEWEST_IDENTIFIERS
        if (j in prose and len(values) > FEW_LEVELS) or (len(values) > fewest and rows.max() == 1):
            # Prose or an identifier: gathering all its values could take as much room as the rows.
            levels[j] = commonest(values, rows * (rows > 1)) or no_levels(values)
            n_split[j] = 0
        else:
            seen = count_all(j)
            levels[j] = commonest(seen.levels, seen.weights)
            n_split[j] = len(levels[j]) if len(levels[j]) <= FEW_LEVELS else 0
    prose = {j: prose[j] for j in sorted(prose) if kinds[j] is not None}
    return Schema(typed.names, kinds, levels, n_split), prose


def no_levels(values: Sequence[Any]) -> list[Any]:
    """The levels of a column whose values are of no use. They still say whether it holds text."""
    return [""] if any(isinstance(value, str) for value in values) else []


def _found_prose(j: int, column: str, text_features: Any) -> dict[int, bool]:
    if text_features is None:
        warn(
            f"{column} looks like prose, but each whole text is being read as a category. To read "
            'its words, name it in text_features or pass text_features="auto". To keep it as '
            "categories, name it in categorical_features."
        )
    return {j: False} if isinstance(text_features, str) else {}


def commonest(levels: list[Any], counts: Array) -> list[Any]:
    """Ties go by value, so that the order of the rows does not matter."""
    places = np.flatnonzero(counts).tolist()
    texts = [place for place in places if isinstance(levels[place], str)]
    others = [place for place in places if not isinstance(levels[place], str)]
    by_value = np.array(
        sorted(others, key=levels.__getitem__) + sorted(texts, key=levels.__getitem__), np.intp
    )
    kept = by_value[np.argsort(-counts[by_value], kind="stable")[:MAX_LEVELS]]
    return list(dict.fromkeys(map(levels.__getitem__, kept.tolist())))


_DISGUISES = {
    "dates": re.compile(r"\s*(\d{4}([-/.])\d\d?\2\d\d?|\d\d?([-/.])\d\d?\3\d{4})([ T].*)?"),
    "numbers": re.compile(r"\s*[-+−$€£]?\s*[.,]?\d[\d.,'’\s]*([eE][-+]?\d+)?[%€]?\s*"),
}


def _warn_of_disguise(column: str, levels: list[Any], counts: Array) -> bool:
    places = np.flatnonzero(counts)
    places = places[np.argsort(_core.hash_rows(0, 0, len(places)))[:2000]]
    values, counts = [levels[place] for place in places.tolist()], counts[places]
    texts = sorted(value for value in values if isinstance(value, str))
    for kind, pattern in _DISGUISES.items() if texts else ():
        fits = np.array([bool(pattern.fullmatch(str(value))) for value in values])
        if counts[fits].sum() >= 0.8 * counts.sum() or fits.mean() >= 0.9:
            example = next((text for text in texts if not parses_as_number(text)), texts[0])
            warn(
                f"{column} is nearly all {kind} but holds text such as {example!r}, so it is being "
                f"read as categories. Convert it to {kind}, or name it in categorical_features."
            )
            return True
    return False

"""Learning a schema: which columns are categories or ordered, and what their levels are."""

import itertools
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from .._utils.math import Array
from .._utils.record import record
from .._utils.steps import in_steps, numbered, sorted_places
from .columns import CATEGORY, ORDERED
from .kinds import judge
from .schema import (
    BLANK,
    DECLARED,
    DISTINCT,
    FEW_LEVELS,
    MAX_LEVELS,
    MIXED,
    NAMED,
    PARSED,
    PROSE,
    SENTENCES,
    TAGS,
    WORDS,
    Schema,
)  # fmt: skip
from .spellings import twins
from .table import Table, describe
from .written_values import written_kind

# Listing every text could take as much room as the rows. It is done only if this share of the
# sample's texts repeat. Otherwise they are identifiers, and only those that do repeat are kept.
_SOME_REPEAT = 0.05
# Texts are names, as of products, if this share of them repeat, and if those with one row are just
# the tail of the others: at most so many for each that has two.
_NAMES_REPEAT = 0.25
_MOST_SINGLES_A_PAIR = 4
# A remark is someone's own words, and no name: four words, or two with a long number or an address.
_REMARK = re.compile(r"(?:\S+\s+){3}\S|(?=.*\S\s+\S).*(?:@|\d[\d -]{5,}\d)", re.DOTALL)
_FEWEST_ROWS_FOR_ODD_LEVELS = 50  # among so many, a level of few that has one row tells nothing


@record
class LevelCounts:
    """A column's distinct values, and the weight of each."""

    levels: list[Any]
    weights: Array

    def __add__(self, other: "LevelCounts") -> "LevelCounts":
        indices = numbered(self.levels)
        if len(indices) < len(self.levels):  # values that differ only in type
            return LevelCounts([], np.zeros(0)) + self + other
        codes = [indices.setdefault(level, len(indices)) for level in other.levels]
        weights = np.bincount(np.array(codes, np.intp), other.weights, len(indices)).astype(
            np.float64
        )
        weights[: len(self.weights)] += self.weights
        return LevelCounts(list(indices), weights)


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
    sample: Callable[[], tuple[Table, Array]],
    count_all: Callable[[int, bool], LevelCounts],
    categorical_features: Any,
    text_features: Any,
) -> Schema:
    """Judge the columns of categories, and list their levels.

    `typed` has the kinds and the orders that the columns' types show. `sample` gives some rows with
    their ranks. `count_all(j, is_weighted)` reads every row.
    """
    declared = named_columns(typed, categorical_features, "categorical_features")
    named = named_columns(typed, text_features, "text_features")
    for j in named:
        if typed.kinds[j] not in (CATEGORY, ORDERED, None):
            raise ValueError(
                f"text_features names a column that is not text: "
                f"{describe(typed.names, j)} holds {typed.kinds[j]}s."
            )
    kinds = [CATEGORY if j in declared else kind for j, kind in enumerate(typed.kinds)]
    levels = {j: order for j, order in typed.levels.items() if j not in declared}
    n_split = {}
    traits = {j: {DECLARED} for j in declared}
    traits |= {j: traits.get(j, set()) | {NAMED} for j in named if kinds[j] is not None}
    for j in (j for j, kind in enumerate(kinds) if kind == CATEGORY):
        table, ranks = sample()
        is_plain = j not in traits and not table.column(j).is_declared
        if is_plain and (
            kind := written_kind(table.column(j).coded(), ranks, describe(typed.names, j))
        ):
            kinds[j] = kind
            traits[j] = {PARSED}
            continue
        seen = count_levels(table, None, j)
        sums = count_levels(table, ranks, j).weights
        values = list(itertools.compress(seen.levels, seen.weights))
        rows = seen.weights[seen.weights > 0]
        sums = sums[seen.weights > 0]
        guessed = judge(values, rows, sums / rows, is_plain, typed.n_features == 1)
        traits[j] = traits.get(j, set()) | guessed
        is_text = len(values) > FEW_LEVELS and traits[j] & {NAMED, PROSE, SENTENCES, WORDS}
        if is_text or DISTINCT in traits[j] or (len(values) > FEW_LEVELS and TAGS in traits[j]):
            levels[j] = _repeated_texts(values, rows, partial(count_all, j, False))
            n_split[j] = 0
        else:
            seen = count_all(j, True)
            if same := twins(seen.levels):
                merged = [same.get(level, level) for level in seen.levels]
                seen = LevelCounts([], np.zeros(0)) + LevelCounts(merged, seen.weights)
                traits[j] |= set() if set(map(type, same)) == {str} else {MIXED}
            counts = _without_private_texts(seen, partial(count_all, j, False), is_plain)
            levels[j] = commonest(seen.levels, counts)
            is_few = bool(counts.any()) and np.count_nonzero(seen.weights) <= FEW_LEVELS
            n_split[j] = len(levels[j]) if is_few else 0
        if levels[j] == [""] and not n_split[j]:
            traits[j].add(BLANK)
        levels[j] = levels[j] or no_levels(values)
    traits |= {j: traits.get(j, set()) | given for j, given in typed.traits.items()}
    schema = Schema(typed.names, kinds, levels, n_split, traits=dict(sorted(traits.items())))
    closed = [j for j in sorted(levels) if levels[j] and schema.has_few_levels(j)]
    return replace(schema, typical={j: _typical_code(schema, j, *sample()) for j in closed})


def _typical_code(schema: Schema, j: int, table: Table, ranks: Array) -> int:
    """The median of ordered levels, or else the level whose mean rank is surely nearest to that of all."""
    coded = table.column(j).coded()
    codes = coded.translate([schema.codes[j].get(level, -1) for level in coded.levels], -1)
    ranks = ranks[codes >= 0]
    codes = codes[codes >= 0].astype(np.intp)
    if not len(codes):
        return 0
    if schema.kinds[j] == ORDERED:
        return int(np.sort(codes)[len(codes) // 2])
    rows = np.bincount(codes) + 1e-9
    errors = (np.bincount(codes, ranks) / rows - ranks.mean()) ** 2 + (ranks.var() + 1e-9) / rows
    return int(errors.argmin())


def _repeated_texts(
    values: list[Any], rows: Array, count_all: Callable[[], LevelCounts]
) -> list[Any]:
    """The levels of prose or of an identifier, given the sample's values and the rows of each."""
    if np.mean(rows > 1) >= _SOME_REPEAT:
        seen = count_all()
        values = seen.levels
        rows = seen.weights
    is_kept = rows > 1
    n_single = np.count_nonzero(rows == 1)
    are_names = is_kept.sum() >= _NAMES_REPEAT * np.count_nonzero(rows)
    if are_names and n_single <= _MOST_SINGLES_A_PAIR * np.count_nonzero(rows == 2):
        is_kept |= [not is_remark(value) for value in values]
    return commonest(values, np.where(is_kept, rows, 0))


def _without_private_texts(
    seen: LevelCounts, count_rows: Callable[[], LevelCounts], is_plain: bool
) -> Array:
    """The levels' weights, with 0 for a text that occurs once and should not be saved.

    That is a remark; or any text, among identifiers that hardly repeat or among a few common levels.
    A user or an item that has one row stays, since it is the key to its effect.
    """
    weights = seen.weights.copy()
    light = [
        place
        for place in np.flatnonzero((weights > 0) & (weights < 2)).tolist()
        if isinstance(seen.levels[place], str)
    ]
    n_levels = np.count_nonzero(weights)
    if n_levels > FEW_LEVELS:
        are_all_private = bool(len(light) > (1 - _SOME_REPEAT) * n_levels)
    else:
        are_all_private = is_plain and weights.sum() >= _FEWEST_ROWS_FOR_ODD_LEVELS
    if not are_all_private:
        light = [place for place in light if is_remark(seen.levels[place])]
    if light:  # light weights may hide several rows
        rows = count_rows()
        repeated = set(itertools.compress(rows.levels, rows.weights > 1))
        weights[[place for place in light if seen.levels[place] not in repeated]] = 0
    return weights


def is_remark(value: Any) -> bool:
    return isinstance(value, str) and _REMARK.match(value.strip()[:200]) is not None


def no_levels(values: Sequence[Any]) -> list[Any]:
    """The levels of a column whose values are of no use. They still say whether it holds text."""
    return [""] if any(isinstance(value, str) for value in values) else []


def commonest(levels: list[Any], counts: Array) -> list[Any]:
    """Ties go by value, so that the order of the rows does not matter."""
    indices = np.flatnonzero(counts).tolist()
    texts = [place for place in indices if isinstance(levels[place], str)]
    others = [place for place in indices if not isinstance(levels[place], str)]
    by_value = np.array(sorted_places(others, levels) + sorted_places(texts, levels), np.intp)
    kept = by_value[np.argsort(-counts[by_value], kind="stable")[:MAX_LEVELS]]
    return list(dict.fromkeys(map(levels.__getitem__, in_steps(kept.tolist()))))

"""What many levels and prose say of the rank, as further numeric columns for the weak learners.

`Effects.columns` lists them, and is the only place that knows their order. Scores and effects are
in standard deviations of the rank. _training/effects/ fits them.
"""

import functools
import operator
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import Any

import numpy as np

from .._inputs.features import Features
from .._inputs.table import describe
from .._inputs.text import MAX_CHARACTERS, Terms, Vocabulary
from .._utils.math import Array
from .._utils.record import record
from .._utils.warn import warn

TERM_GRID = 2.0**20  # a term's coefficient is a multiple of 1 / this, so a text's sum is exact
# Where a row's effects cancel, their sum's contribution is shared by their variances instead. The
# change-over is where the sum's square falls to this share of those variances.
_CANCELLING_SHARE = 0.1

# The roles of derived columns.
TEXT_SCORE, TEXT_LENGTH = "text_score", "text_length"
LEVEL_EFFECT, LEVEL_SIZE, EFFECT_SUM = "level_effect", "level_size", "effect_sum"

ByRole = dict[tuple[Any, ...], Any]  # the values of derived columns, by (role, *features)
_add_as_doubles = partial(np.add, dtype=np.float64)


@record
class DerivedColumn:
    """A column that the weak learners read after the user's own."""

    index: int  # among all the columns that they read
    features: tuple[int, ...]  # the user's columns that it comes from
    role: str


@record
class LevelEffects:
    """One column's levels, in the schema's order. The last entry is for a missing or unseen one."""

    feature: int
    effects: Array
    sizes: Array  # log(1 + rows), by which a learner can tell how far to trust the effect
    variance: float  # of the effects over the training rows

    def values(self, look_up: Callable[[Array], Any]) -> ByRole:
        """Its derived columns, given a way to take each row's entry from a table by level."""
        return {
            (LEVEL_EFFECT, self.feature): look_up(self.effects),
            (LEVEL_SIZE, self.feature): look_up(self.sizes),
        }


@record
class TextEffects:
    """A ridge regression on the terms in one column's texts."""

    feature: int
    is_named: bool  # by the user, and not found automatically
    vocabulary: Vocabulary
    squares: Array  # by term: they add up to the square of a text's norm
    coefficients: Array
    intercept: float

    def score(self, terms: Terms) -> Array:
        return terms.sums(self.coefficients) / text_norms(terms, self.squares) + self.intercept

    def values(self, features: Features) -> ByRole:
        """Its derived columns for some rows."""
        blocks = read_terms(features, self.feature, self.vocabulary, self.is_named)
        by_block = [np.stack([self.score(terms), terms.lengths]) for terms in blocks]
        scores, lengths = np.concatenate([np.zeros((2, 0)), *by_block], axis=1)
        return {(TEXT_SCORE, self.feature): scores, (TEXT_LENGTH, self.feature): lengths}


def text_norms(terms: Terms, squares: Array) -> Array:
    return np.sqrt(np.maximum(terms.sums(squares), 1.0))


def read_terms(
    features: Features, j: int, vocabulary: Vocabulary, is_named: bool
) -> Iterator[Terms]:
    """Yield a column's terms, a block of rows at a time.

    A column that was only guessed to be prose is never refused.
    """
    longest = 0
    for texts in features.texts(j):
        longest = max(longest, *map(len, texts))
        if is_named and longest > MAX_CHARACTERS:
            break
        yield vocabulary.terms(texts)
    if longest > MAX_CHARACTERS:
        fault = (
            f"{describe(features.schema.names, j)} holds a text of {longest:,} characters, and "
            f"the limit is {MAX_CHARACTERS:,}."
        )
        if is_named:
            raise ValueError(f"{fault} Cut or split the longer texts.")
        warn(f"{fault} The rest of such a text is not read.")


@record
class Effects:
    """All of a model's derived columns."""

    n_features: int  # the user's columns, which come first
    texts: tuple[TextEffects, ...] = ()
    levels: tuple[LevelEffects, ...] = ()

    @cached_property
    def columns(self) -> list[DerivedColumn]:
        """The derived columns. Saved terms refer to them by index, so a new role goes last."""
        texts = [(text.feature,) for text in self.texts]
        levels = [(column.feature,) for column in self.levels]
        layout: list[tuple[tuple[int, ...], str]] = []
        layout += [(j, role) for j in texts for role in (TEXT_SCORE, TEXT_LENGTH)]
        layout += [(j, role) for j in levels for role in (LEVEL_EFFECT, LEVEL_SIZE)]
        if len(levels) > 1:
            layout.append((sum(levels, ()), EFFECT_SUM))
        return [DerivedColumn(i, *entry) for i, entry in enumerate(layout, self.n_features)]

    @property
    def width(self) -> int:
        """The number of columns that the weak learners read: the user's and the derived ones."""
        return self.n_features + len(self.columns)

    @cached_property
    def feature_of(self) -> Array:
        """The user's column behind each column. One that comes from several stands for itself."""
        derived = [c.features[0] if len(c.features) == 1 else c.index for c in self.columns]
        return np.array([*range(self.n_features), *derived], np.int32)

    def with_role(self, role: str) -> list[DerivedColumn]:
        return [column for column in self.columns if column.role == role]

    def arrange(self, values: ByRole, add: Callable[..., Any] = _add_as_doubles) -> list[Any]:
        """Put derived columns in order. The sum of the effects is made here, with `add`."""
        return [
            functools.reduce(add, [values[LEVEL_EFFECT, j] for j in column.features])
            if column.role == EFFECT_SUM
            else values[column.role, *column.features]
            for column in self.columns
        ]

    def level_values(self, codes: Callable[[int], Array]) -> ByRole:
        """The columns that come from levels, given each row's code in a column of them."""
        values: ByRole = {}
        for column in self.levels:
            values |= column.values(operator.itemgetter(codes(column.feature)))
        return values

    def extend(self, features: Features) -> Features:
        """Add the derived columns of new rows."""
        if not self.columns:
            return features
        values = self.level_values(features.level_codes)
        for text in self.texts:
            values |= text.values(features)
        return features.with_derived(self.arrange(values))

    @cached_property
    def _shares_of_sum(self) -> Array:
        variances = np.array([column.variance for column in self.levels]) + 1e-12
        return variances / variances.sum()

    def by_feature(self, by_column: Array, shares_of_sum: Array | None = None) -> Array:
        """Add the derived columns on the last axis to the user's own. The sum is shared out."""
        totals = by_column[..., : self.n_features].copy()
        for column in self.columns:
            shares: Array | float = 1 / len(column.features)
            if column.role == EFFECT_SUM:
                shares = self._shares_of_sum if shares_of_sum is None else shares_of_sum
            totals[..., list(column.features)] += by_column[..., column.index, None] * shares
        return totals

    def contributions_by_feature(self, contributions: Array, features: Features) -> Array:
        """Give the derived columns' contributions to the user's own. The base value stays last."""
        if not self.columns:
            return contributions
        shares = None
        if self.with_role(EFFECT_SUM):  # each effect's share is effect / sum, damped near sum = 0
            by_level = [features.column(column.index) for column in self.with_role(LEVEL_EFFECT)]
            effects = np.column_stack(by_level).astype(float)
            total = effects.sum(axis=1, keepdims=True)
            damping = _CANCELLING_SHARE * sum(column.variance for column in self.levels) + 1e-12
            shares = (effects * total + damping * self._shares_of_sum) / (total**2 + damping)
        by_feature = self.by_feature(contributions[:, :-1], shares)
        return np.column_stack([by_feature, contributions[:, -1]])

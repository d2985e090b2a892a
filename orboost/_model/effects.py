"""What many levels and prose say of the rank, as further numeric columns for the weak learners.

Each column of prose gives its score and its length. Then each column of levels gives its level's
effect and size, and last, if there are several, comes the sum of the effects. Scores and effects
are in standard deviations of the rank. _training/effects/ fits them.
"""

import functools
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from .._inputs.features import Features
from .._inputs.table import describe
from .._inputs.text import MAX_CHARACTERS, Terms, Vocabulary
from .._utils.math import Array
from .._utils.record import record
from .._utils.warn import warn

TERM_GRID = 2.0**20  # a term's coefficient is a multiple of 1 / this, so a text's sum is exact


@record
class LevelEffects:
    """One column's levels, in the schema's order. The last entry is for a missing or unseen one."""

    feature: int
    effects: Array
    sizes: Array  # log(1 + rows), by which a learner can tell how far to trust the effect
    variance: float  # of the effects over the training rows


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


def text_norms(terms: Terms, squares: Array) -> Array:
    return np.sqrt(np.maximum(terms.sums(squares), 1.0))


def read_terms(
    features: Features, j: int, vocabulary: Vocabulary, is_named: bool
) -> Iterator[Terms]:
    """A block of rows at a time. A column that was only guessed to be prose is never refused."""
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


def level_columns(by_level: Sequence[tuple[Array, Array]]) -> list[Array]:
    """The derived columns, given each row's effect and size in each column of levels."""
    columns = [values for pair in by_level for values in pair]
    if len(by_level) > 1:
        columns.append(functools.reduce(np.add, (own.astype(np.float64) for own, _ in by_level)))
    return columns


@record
class Effects:
    """All of a model's derived columns."""

    texts: tuple[TextEffects, ...] = ()
    levels: tuple[LevelEffects, ...] = ()

    @cached_property
    def owners(self) -> list[int]:
        """The user's column behind each derived one, but for the sum."""
        return [own.feature for group in (self.texts, self.levels) for own in group for _ in "ab"]

    @property
    def n_columns(self) -> int:
        return len(self.owners) + (len(self.levels) > 1)

    def extend(self, features: Features) -> Features:
        if not self.owners:
            return features
        columns: list[Array] = []
        for text in self.texts:
            blocks = read_terms(features, text.feature, text.vocabulary, text.is_named)
            found = [np.stack([text.score(terms), terms.lengths]) for terms in blocks]
            columns.extend(np.concatenate([np.zeros((2, 0)), *found], axis=1))
        codes = [(own, features.level_codes(own.feature)) for own in self.levels]
        columns += level_columns([(own.effects[at], own.sizes[at]) for own, at in codes])
        return features.with_derived(columns)

    @cached_property
    def _shares_of_sum(self) -> Array:
        variances = np.array([own.variance for own in self.levels]) + 1e-12
        return variances / variances.sum()

    def by_feature(self, by_column: Array, shares_of_sum: Array | None = None) -> Array:
        """Add the derived columns on the last axis to the user's own. The sum is shared out."""
        n_features = by_column.shape[-1] - self.n_columns
        totals = by_column[..., :n_features].copy()
        for place, feature in enumerate(self.owners):
            totals[..., feature] += by_column[..., n_features + place]
        if len(self.levels) > 1:
            shares = self._shares_of_sum if shares_of_sum is None else shares_of_sum
            totals[..., [own.feature for own in self.levels]] += by_column[..., -1:] * shares
        return totals

    def contributions_by_feature(self, contributions: Array, features: Features) -> Array:
        """A row's sum goes to its effects in proportion, or where they cancel, to their variances."""
        if not self.owners:
            return contributions
        shares = None
        if len(self.levels) > 1:
            effects = np.column_stack(features.derived[2 * len(self.texts) : -1 : 2]).astype(float)
            total = effects.sum(axis=1, keepdims=True)
            damping = 0.1 * sum(own.variance for own in self.levels) + 1e-12
            shares = (effects * total + damping * self._shares_of_sum) / (total**2 + damping)
        by_feature = self.by_feature(contributions[:, :-1], shares)
        return np.column_stack([by_feature, contributions[:, -1]])

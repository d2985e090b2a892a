"""What many levels and prose say of the rank, as further numeric columns for the weak learners.

`Effects.columns` lists them, and is the only place that knows their order. Scores and effects are
in standard deviations of the rank. _training/effects/ fits them.
"""

import functools
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np

from .._inputs.features import Features
from .._inputs.text import Terms, Vocabulary
from .._utils.math import Array
from .._utils.record import record
from .clock import CLOCK_ROLES, LEVEL_GAP, LEVEL_ROLES, Clock
from .levels import Baseline, Codes, LatentFactors, LevelEffects, cached

TERM_GRID = 2.0**20  # a term's coefficient is a multiple of 1 / this, so a text's sum is exact
# Where a row's effects cancel, their sum's contribution is shared by their variances instead. The
# change-over is where the sum's square falls to this share of those variances.
_CANCELLING_SHARE = 0.1

# The roles of derived columns.
TEXT_ROLES = TEXT_SCORE, TEXT_LENGTH = "text_score", "text_length"
LEVEL_EFFECT, LEVEL_SIZE, EFFECT_SUM = "level_effect", "level_size", "effect_sum"
FACTOR_SCORE, FACTOR_PRODUCT = "factor_score", "factor_product"

ByRole = dict[tuple[Any, ...], Any]  # the values of derived columns, by (role, *features)
_add_as_doubles = partial(np.add, dtype=np.float64)


@record
class DerivedColumn:
    """A column that the weak learners read after the user's own."""

    index: int  # among all the columns that they read
    features: tuple[int, ...]  # the user's columns that it comes from
    role: str


@record
class TextEffects:
    """A ridge regression on the terms in one column's texts."""

    feature: int
    vocabulary: Vocabulary
    squares: Array  # by term: they add up to the square of a text's norm
    coefficients: Array
    intercept: float
    is_tags: bool = False  # the texts are lists such as a|b|c, and not prose

    def score(self, terms: Terms) -> Array:
        return terms.sums(self.coefficients) / text_norms(terms, self.squares) + self.intercept

    def values(self, features: Features) -> ByRole:
        """Its derived columns for some rows."""
        blocks = map(self.vocabulary.terms, features.texts(self.feature))
        by_block = [np.stack([self.score(terms), terms.lengths]) for terms in blocks]
        scores, lengths = np.concatenate([np.zeros((2, 0)), *by_block], axis=1)
        return {(TEXT_SCORE, self.feature): scores, (TEXT_LENGTH, self.feature): lengths}


def text_norms(terms: Terms, squares: Array) -> Array:
    return np.sqrt(np.maximum(terms.sums(squares), 1.0))


@record
class Effects:
    """All of a model's derived columns."""

    n_features: int  # the user's columns, which come first
    texts: tuple[TextEffects, ...] = ()
    levels: tuple[LevelEffects, ...] = ()
    factors: tuple[LatentFactors, ...] = ()
    baseline: Baseline | None = None  # if the levels can be updated
    clock: Clock | None = None  # if the fit had a time_feature

    @cached_property
    def columns(self) -> list[DerivedColumn]:
        """The derived columns. Saved terms refer to them by index, so a new role goes last."""
        texts = [(text.feature,) for text in self.texts]
        levels = [column.features for column in self.levels]
        layout: list[tuple[tuple[int, ...], str]] = []
        layout += [(j, role) for j in texts for role in TEXT_ROLES]
        layout += [(j, role) for j in levels for role in (LEVEL_EFFECT, LEVEL_SIZE)]
        if len(levels) > 1:
            layout.append((tuple(dict.fromkeys(sum(levels, ()))), EFFECT_SUM))
        roles = FACTOR_SCORE, FACTOR_PRODUCT
        layout += [(factors.features, role) for factors in self.factors for role in roles]
        if self.clock is not None:
            time = (self.clock.feature,)
            layout += [(j + time if r == LEVEL_GAP else j, r) for j in levels for r in LEVEL_ROLES]
            layout += [(time, role) for role in CLOCK_ROLES]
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

    def arrange(self, values: ByRole, add: Callable[..., Any] = _add_as_doubles) -> list[Any]:
        """Put derived columns in order. The sum of the effects is made here, with `add`."""
        return [
            functools.reduce(add, [values[LEVEL_EFFECT, *one.features] for one in self.levels])
            if column.role == EFFECT_SUM
            else values[column.role, *column.features]
            for column in self.columns
        ]

    def level_values(self, codes: Codes, read: Callable[[int], Array]) -> ByRole:
        """The columns that come from levels and times, given ways to read codes and numbers."""
        values, codes, clock = ByRole(), cached(codes), self.clock
        if clock is not None:
            times = np.fmax(read(clock.feature).astype(np.float64), clock.now)
            values |= clock.values(times, clock.level, clock.now)
        for column in self.levels:
            entries = column.codes(codes)
            effects = values[LEVEL_EFFECT, *column.features] = column.effects[entries]
            values[LEVEL_SIZE, *column.features] = column.sizes[entries]
            if clock is not None and column.recent is not None:
                values |= clock.level_values(
                    column.features[0], effects, column.recent[entries], times
                )
        for factors in self.factors:
            first, second, product = factors.parts(codes)
            values[FACTOR_SCORE, *factors.features] = first + second + product
            values[FACTOR_PRODUCT, *factors.features] = product
        return values

    def uncertainty(self, codes: Codes) -> Array:
        """The variance of what each row's levels truly add to it, about what the model has."""
        codes = cached(codes)
        terms = [column.uncertainty(column.codes(codes)) for column in self.levels]
        if self.clock is None:  # in time, the training rows have no such term to calibrate it on
            terms += [pair.product_variance(codes) for pair in self.factors]
        return functools.reduce(np.add, terms)

    def extend(self, features: Features) -> Features:
        """Add the derived columns of new rows."""
        if not self.columns:
            return features
        values = self.level_values(features.level_codes, features.column)
        for text in self.texts:
            values |= text.values(features)
        return features.with_derived(self.arrange(values))

    def _by_owner(self, column: DerivedColumn, by_levels: list[Any]) -> Array:
        """Add up values of the columns of levels by the user's column. A pair's is halved."""
        totals = np.zeros((*np.shape(by_levels[0]), len(column.features)))
        for levels, values in zip(self.levels, by_levels, strict=True):
            for j in levels.features:
                totals[..., column.features.index(j)] += values / len(levels.features)
        return totals

    def _shares(self, column: DerivedColumn, features: Features | None) -> Array:
        """How a column is shared among the user's: in each of some rows, or else on average."""
        variances = np.ones(len(column.features))
        if column.role == EFFECT_SUM:
            variances = self._by_owner(column, [levels.variance + 1e-12 for levels in self.levels])
        if features is None or column.role not in (EFFECT_SUM, FACTOR_SCORE):
            return variances / variances.sum()
        if column.role == EFFECT_SUM:
            effects = [one.effects[one.codes(features.level_codes)] for one in self.levels]
            parts = self._by_owner(column, effects)
        else:
            factors = next(one for one in self.factors if one.features == column.features)
            first, second, product = factors.parts(features.level_codes)
            parts = np.column_stack([first, second]) + product[:, None] / 2
            variances = np.array(
                [np.var(means[:, 0], dtype=float) + 1e-12 for means in factors.means]
            )
        # Each part's share is part / sum, damped where the sum is near 0.
        total, damping = parts.sum(axis=1, keepdims=True), _CANCELLING_SHARE * variances
        return (parts * total + damping) / (total**2 + damping.sum())

    def by_feature(self, by_column: Array, features: Features | None = None) -> Array:
        """Add the derived columns on the last axis to the user's own, for these rows if any."""
        totals = by_column[..., : self.n_features].copy()
        for column in self.columns:
            shares = self._shares(column, features)
            totals[..., list(column.features)] += by_column[..., column.index, None] * shares
        return totals

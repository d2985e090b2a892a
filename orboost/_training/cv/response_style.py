"""Fitting each rater's response style, starting from the out-of-fold probabilities.

A held-out row's tilts come from its fold's training rows alone, or in time from the rows before its cutoff.
"""

import math
from dataclasses import replace

import numpy as np

from ... import _core
from ..._core import LEAST_CHANCE
from ..._inputs.schema import Schema
from ..._model.adjustments.response_style import NEWTON_STEPS, TILT_GRID, Tilts
from ..._model.calibration import Link
from ..._model.effects.table import UNSEEN, LevelTable
from ..._model.measures import row_losses
from ..._utils.math import Array, exp, from_cumulative, solve
from ..._utils.record import record
from ..effects.recency import last_known
from ..held_out.runs import Validation
from ..held_out.scores import HeldOut, mean_over_error
from .blend import Blended

_MOST_RANKS = 32  # each level solves a system of this size
_FEWEST_LEVELS = 6  # fewer are no panel of raters; thresholds that vary serve such a column
# In standard errors: for a column to be tried, and then for its held-out gain.
_LEAST_AGREEMENT = 3.0
_LEAST_GAIN = 3.0
# The tilts' covariance is estimated by so many rounds of EM, on so many of the commonest levels. It
# starts from this variance, and is drawn towards its own diagonal by as much as one level a rank.
_EM_ROUNDS = 10
_EM_LEVELS = 1000
_FIRST_VARIANCE = 0.5
_ROWS_AN_ERA = 5000  # enough that a few busy raters do not set its shares


@record
class FittedTilts:
    """The tilts of the columns that have any, and the held-out rows' logits with them."""

    by_column: tuple[Tilts, ...]
    logits: Array


def rater_columns(schema: Schema) -> list[int]:
    """The columns with enough levels to be a panel of raters."""
    columns = [*schema.n_split, *schema.identifiers]
    return [j for j in columns if schema.unseen_code(j) >= _FEWEST_LEVELS]


def fit_tilts(
    validation: Validation,
    blended: Blended,
    columns: list[int],
    link: Link,
    mean_kept: float,
    cutoffs: Array | None,
) -> FittedTilts | None:
    """Try each column of levels in turn, and keep those whose tilts predict held-out rows better."""
    data = validation.data
    held_out = validation.held_out
    partition = validation.data.partition
    if not columns or not 2 < len(data.classes) <= _MOST_RANKS:
        return None
    probabilities = np.maximum(link.probabilities(blended.potential), LEAST_CHANCE)
    by_column = {}
    total: Array | float = 0.0
    if cutoffs is not None:  # the early rows tell of their levels too, though no fold held them out
        sums = blended.ensemble.potential(partition.features)
        weights = partition.row_weights()
        sums[held_out.rows] = blended.potential
        every_row = partition.ranks, weights / weights.mean(), link.probabilities(sums)
        _follow_eras(*(values[: held_out.rows.min()] for values in every_row))
    for j in columns:
        codes = partition.features.level_codes(j)
        n_codes = data.schema.n_codes(j)
        column = _Column(
            j, codes[held_out.rows], n_codes, held_out.ranks, held_out.weights, probabilities
        )
        if column.agreement() < _LEAST_AGREEMENT:
            continue
        if cutoffs is None:
            trains = validation.folds.trains[:, partition.row_blocks(held_out.rows)]
            tilts, by_row = column.cross_fit(trains, held_out.folds)
        else:
            tilts, by_row = _Column(j, codes, n_codes, *every_row).in_time(cutoffs, held_out.rows)
        by_row += total
        logits = _core.tilted_logits(link.cumulative(blended.potential), by_row, mean_kept)
        with_column = np.maximum(from_cumulative(_core.cumulative_of(logits)), LEAST_CHANCE)
        if is_better(probabilities, with_column, held_out, _LEAST_GAIN):
            by_column[j] = tilts
            probabilities = with_column
            total = by_row
            kept = logits
    return FittedTilts(tuple(by_column.values()), kept) if by_column else None


def _follow_eras(ranks: Array, weights: Array, probabilities: Array) -> None:
    """Scale early rows' probabilities, in place, to the ranks' shares in their own time.

    The link describes later rows. If half stars had yet to be brought in, that was no rater's habit.
    """
    for start in range(0, len(ranks), _ROWS_AN_ERA):
        era = slice(start, start + _ROWS_AN_ERA)
        observed = np.bincount(ranks[era], weights[era], probabilities.shape[1])
        probabilities[era] *= (observed + 1) / (
            (weights[era, None] * probabilities[era]).sum(axis=0) + 1
        )
        probabilities[era] /= probabilities[era].sum(axis=1, keepdims=True)


def is_better(old: Array, new: Array, held_out: HeldOut, least: float) -> bool:
    """Whether neither the ranked probability score nor the log loss rises, and one clearly falls."""
    gains = [
        mean_over_error(
            row_losses(name, held_out.ranks, old) - row_losses(name, held_out.ranks, new),
            held_out.weights,
        )
        for name in ("rps", "log_loss")
    ]
    return min(gains) > 0 and max(gains) >= least


@record
class _Column:
    """Some rows' codes in one column, and their probabilities so far."""

    feature: int
    codes: Array
    n_codes: int
    ranks: Array
    weights: Array
    probabilities: Array

    def _counts(self, weights: Array) -> tuple[Array, Array]:
        """The weight of each level and rank, as observed and as expected. A new level has none."""
        n_ranks = self.probabilities.shape[1]
        cells = self.codes.astype(np.intp) * n_ranks + self.ranks
        observed = np.bincount(cells, weights, self.n_codes * n_ranks).reshape(-1, n_ranks)
        by_rank = [np.bincount(self.codes, weights * p, self.n_codes) for p in self.probabilities.T]
        observed[UNSEEN:] = 0
        return observed, np.column_stack(by_rank)

    def agreement(self) -> float:
        """In standard errors, how far two rows of one level miss their probabilities alike."""
        weights = self.weights
        probabilities = self.probabilities
        observed, expected = (table[:UNSEEN] for table in self._counts(weights))
        # Each row's squared distance from its probabilities.
        misses = (
            sum(p**2 for p in probabilities.T)
            + 1
            - 2 * probabilities[np.arange(len(probabilities)), self.ranks]
        )
        alone = np.bincount(self.codes, weights**2 * misses, self.n_codes)[:UNSEEN]
        terms = (((observed - expected) ** 2).sum(axis=1) - alone) / (alone + 1)
        variances = 2 * (alone / (alone + 1)) ** 2 / (probabilities.shape[1] - 1)
        return float(terms.sum() / math.sqrt(variances.sum() + 1e-12))

    def cross_fit(self, trains: Array, folds: Array) -> tuple[Tilts, Array]:
        """Each level's tilts from all the rows, and each row's from those that its fold trains on."""
        weights = self.weights
        observed, expected = self._counts(weights)
        tilts = np.zeros(observed.shape)
        precision = _precision(observed, expected)
        _core.fit_tilts(observed, expected, precision, tilts, NEWTON_STEPS)
        # Pooling a level's rows is exact once each is divided by its own sum of p * exp(tilt).
        sums = (self.probabilities * exp(tilts[self.codes])).sum(axis=1, keepdims=True)
        pooled = replace(self, probabilities=self.probabilities / sums)
        by_row = np.zeros(self.probabilities.shape)
        for fold, is_trained in enumerate(trains):
            in_fold = np.zeros(tilts.shape)
            rows = folds == fold
            _core.fit_tilts(*pooled._counts(weights * is_trained), precision, in_fold, NEWTON_STEPS)
            by_row[rows] = in_fold[self.codes[rows]]
        return _finished(self.feature, *pooled._counts(weights), precision), by_row

    def in_time(self, cutoffs: Array, rows: Array) -> tuple[Tilts, Array]:
        """Each level's tilts from all the rows, and some rows' from those before their cutoffs."""
        observed, expected = self._counts(self.weights)
        precision = _precision(observed, expected)
        known = last_known(self.codes, cutoffs, rows)
        order = np.argsort(self.codes, kind="stable")
        n_ranks = observed.shape[1]
        indices = np.empty(len(order), np.intp)
        indices[order] = np.arange(len(order))
        starts = self.codes[order].searchsorted(self.codes[rows])
        stops = np.where(
            (known < 0) | (self.codes[rows] >= self.n_codes + UNSEEN), starts, indices[known] + 1
        )
        so_far = []
        for by_row in (np.eye(n_ranks)[self.ranks], self.probabilities):
            totals = np.cumsum(
                np.pad((by_row * self.weights[:, None])[order], ((1, 0), (0, 0))), axis=0
            )
            so_far.append(totals[stops] - totals[starts])
        by_row = np.zeros((len(rows), n_ranks))
        _core.fit_tilts(so_far[0], so_far[1], precision, by_row, NEWTON_STEPS)
        return _finished(self.feature, observed, expected, precision), by_row


def _finished(j: int, observed: Array, expected: Array, precision: Array) -> Tilts:
    values: Array = np.zeros(observed.shape)
    expected[UNSEEN:] = 0
    _core.fit_tilts(observed, expected, precision, values, NEWTON_STEPS)
    tables = {"values": values, "observed": observed, "expected": expected}
    arrays = {
        name: np.array(np.rint(table * TILT_GRID) / TILT_GRID, np.float32)
        for name, table in tables.items()
    }
    return Tilts(LevelTable((j,), arrays), precision)


def _precision(observed: Array, expected: Array) -> Array:
    """The inverse of the tilts' covariance, by EM with Laplace's approximation."""
    observed, expected = (table[:UNSEEN][:_EM_LEVELS] for table in (observed, expected))
    identity = np.eye(observed.shape[1])
    tilts = np.zeros(observed.shape)
    precision = identity / _FIRST_VARIANCE
    shrinkage = len(identity) / (len(tilts) + len(identity))
    for _ in range(_EM_ROUNDS):
        covariance = np.zeros(identity.shape)
        _core.fit_tilts(observed, expected, precision, tilts, NEWTON_STEPS, covariance)
        covariance += (tilts[:, :, None] * tilts[:, None]).sum(axis=0)
        covariance *= (1 - shrinkage * (1 - identity)) / len(tilts)
        precision = np.ascontiguousarray(solve(covariance + 1e-4 * identity, identity))
    return precision

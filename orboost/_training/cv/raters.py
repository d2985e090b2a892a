"""Fitting each rater's use of the scale, and the widening for what is not known of a level.

Both start from the out-of-fold probabilities. A held-out row's tilts come from its fold's training
rows alone.
"""

import math
from dataclasses import replace

import numpy as np

from ... import _core
from ..._model.calibration import Link
from ..._model.levels import UNSEEN
from ..._model.measures import row_losses
from ..._model.raters import LEAST_CHANCE, Widening, tilted
from ..._utils.math import Array, exp, from_cumulative, log, logistic, solve
from ..._utils.record import record
from ..held_out.runs import Validation
from ..held_out.scores import HeldOut, mean_over_error

_MOST_RANKS = 32  # each level solves a system of this size
_FEWEST_LEVELS = 6  # fewer are no panel of raters; thresholds that vary serve such a column
# In standard errors: for a column to be tried, and then for its held-out gain.
_LEAST_AGREEMENT, _LEAST_GAIN = 3.0, 3.0
# The tilts' covariance is estimated by so many rounds of EM, on so many of the commonest levels. It
# starts from this variance, and is drawn towards its own diagonal by as much as one level a rank.
_EM_ROUNDS, _EM_LEVELS, _FIRST_VARIANCE = 10, 1000, 0.5
_NEWTON_STEPS = 12
_TILT_GRID = 2.0**10  # is far finer than their noise, and packs well
# The uncertainty counts for one of these multiples of what theory says. Theory's own is preferred by
# a normal prior with this standard deviation, which decides where the held-out rows cannot.
_MULTIPLES, _MULTIPLE_SPREAD = (0.25, 0.5, 0.75, 1.0, 1.5, 2.0), 0.25
_LEAST_NOISE_SHARE = 0.1  # of the held-out rows' squared error


@record
class Tilts:
    """The tilts of the columns that have any, and the held-out rows' probabilities with them."""

    by_column: dict[int, Array]
    chances: Array


def fit_tilts(validation: Validation, link: Link, sums: Array, mean_kept: float) -> Tilts | None:
    """Try each column of levels in turn, and keep those whose tilts predict held-out rows better."""
    data, held_out = validation.data, validation.held_out
    columns = [*data.schema.n_split, *data.schema.identifiers]
    columns = [j for j in columns if data.schema.unseen_code(j) >= _FEWEST_LEVELS]
    if not columns or not 2 < len(data.classes) <= _MOST_RANKS:
        return None
    chances = plain = np.maximum(link.probabilities(sums), LEAST_CHANCE)
    by_column = {}
    total, blocks = np.zeros(chances.shape), data.partition.row_blocks(held_out.rows)
    for j in columns:
        codes = data.partition.features.level_codes(j)[held_out.rows]
        column = _Column(held_out, codes, data.schema.unseen_code(j) + 2, chances)
        if column.agreement() < _LEAST_AGREEMENT:
            continue
        tilts, by_row = column.cross_fit(validation.folds.trains[:, blocks])
        with_column = tilted(plain, total + by_row, mean_kept)
        if is_better(chances, with_column, held_out, _LEAST_GAIN):
            by_column[j] = (np.rint(tilts * _TILT_GRID) / _TILT_GRID).astype(np.float32)
            chances, total = with_column, total + by_row
    return Tilts(by_column, chances) if by_column else None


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
    """The held-out rows' codes in one column, and their probabilities so far."""

    held_out: HeldOut
    codes: Array
    n_codes: int
    chances: Array

    def _counts(self, weights: Array) -> tuple[Array, Array]:
        """The weight of each level and rank, as observed and as expected. A new level has none."""
        n_ranks = self.chances.shape[1]
        cells = self.codes.astype(np.intp) * n_ranks + self.held_out.ranks
        observed = np.bincount(cells, weights, self.n_codes * n_ranks).reshape(-1, n_ranks)
        by_rank = [np.bincount(self.codes, weights * p, self.n_codes) for p in self.chances.T]
        observed[UNSEEN:] = 0
        return observed, np.column_stack(by_rank)

    def agreement(self) -> float:
        """In standard errors, how far two rows of one level miss their probabilities alike."""
        weights, chances = self.held_out.weights, self.chances
        observed, expected = (table[:UNSEEN] for table in self._counts(weights))
        # Each row's squared distance from its probabilities.
        misses = (
            (chances**2).sum(axis=1) + 1 - 2 * chances[np.arange(len(chances)), self.held_out.ranks]
        )
        alone = np.bincount(self.codes, weights**2 * misses, self.n_codes)[:UNSEEN]
        terms = (((observed - expected) ** 2).sum(axis=1) - alone) / (alone + 1)
        variances = 2 * (alone / (alone + 1)) ** 2 / (chances.shape[1] - 1)
        return float(terms.sum() / math.sqrt(variances.sum() + 1e-12))

    def cross_fit(self, trains: Array) -> tuple[Array, Array]:
        """Each level's tilts from all the rows, and each row's from those that its fold trains on."""
        weights = self.held_out.weights
        observed, expected = self._counts(weights)
        tilts, precision = np.zeros(observed.shape), _precision(observed, expected)
        _core.fit_tilts(observed, expected, precision, tilts, _NEWTON_STEPS)
        # Pooling a level's rows is exact once each is divided by its own sum of p * exp(tilt).
        sums = (self.chances * exp(tilts[self.codes])).sum(axis=1, keepdims=True)
        pooled, by_row = replace(self, chances=self.chances / sums), np.zeros(self.chances.shape)
        for fold, is_trained in enumerate(trains):
            in_fold, rows = np.zeros(tilts.shape), self.held_out.folds == fold
            _core.fit_tilts(
                *pooled._counts(weights * is_trained), precision, in_fold, _NEWTON_STEPS
            )
            by_row[rows] = in_fold[self.codes[rows]]
        _core.fit_tilts(*pooled._counts(weights), precision, tilts, _NEWTON_STEPS)
        return tilts, by_row


def _precision(observed: Array, expected: Array) -> Array:
    """The inverse of the tilts' covariance, by EM with Laplace's approximation."""
    observed, expected = (table[:UNSEEN][:_EM_LEVELS] for table in (observed, expected))
    identity, tilts = np.eye(observed.shape[1]), np.zeros(observed.shape)
    precision, shrinkage = identity / _FIRST_VARIANCE, len(identity) / (len(tilts) + len(identity))
    for _ in range(_EM_ROUNDS):
        covariance = np.zeros(identity.shape)
        _core.fit_tilts(observed, expected, precision, tilts, _NEWTON_STEPS, covariance)
        covariance += (tilts[:, :, None] * tilts[:, None]).sum(axis=0)
        covariance *= (1 - shrinkage * (1 - identity)) / len(tilts)
        precision = np.ascontiguousarray(solve(covariance + 1e-4 * identity, identity))
    return precision


def fit_widening(held_out: HeldOut, logits: Array, uncertainty: Array) -> Widening:
    """Choose how far the held-out rows' uncertainty flattens their logits.

    In theory a row's variance is the noise plus its uncertainty, both in variances of the rank.
    """
    ranks, weights = held_out.ranks, held_out.weights
    errors = ranks - logistic(-logits).sum(axis=1)
    spread = np.average((ranks - np.average(ranks, weights=weights)) ** 2, weights=weights)
    total = float(np.average(errors**2, weights=weights) / (spread + 1e-9)) + 1e-9
    typical = float(np.average(uncertainty, weights=weights))
    noise = max(total - typical, _LEAST_NOISE_SHARE * total)
    bounds = np.pad(logits, ((0, 0), (1, 1)), constant_values=(-np.inf, np.inf))
    bounds = np.take_along_axis(bounds, np.column_stack([ranks, ranks + 1]), axis=1)

    def loss(multiple: float) -> float:
        factors = Widening(noise / multiple, typical).factors(uncertainty)
        chances = from_cumulative(logistic(bounds * factors))[:, 1]
        prior = ((multiple - 1) / _MULTIPLE_SPREAD) ** 2 / 2
        return prior - float((weights * log(np.maximum(chances, LEAST_CHANCE))).sum())

    return Widening(noise / min(_MULTIPLES, key=loss), typical)

"""Held-out rows: what they are worth as evidence, and how well some potentials predict them."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from ... import _core
from ..._model.proportional_odds import Odds, fit_odds
from ..._utils.math import Array
from ..._utils.record import record
from ..data.dataset import SAMPLE_ROWS, Dataset, Repeats, Subset
from ..data.partition import Partition, SampleShare
from .folds import Folds

# A score reads at most about so many rows and boundaries, which is precise enough to compare runs.
_SCORED_ROWS = 20_000
_SCORED_CUTS = 16
# A rare rank gets this part of an even share of the sample, if it has the rows.
_LEAST_RANK_SHARE = 0.25
_REFIT_STEPS = 2  # of Newton's method, from the calibration at the last check


def count_observations(
    ranks: Array, weights: Array, n_ranks: int, units: Array | None, per_count: Array | None
) -> Array:
    """The number of independent observations that each rank's rows are worth.

    If the weights are counts, `per_count` is the weight of one in each rank. Otherwise the rows of
    one unit are a single observation, and the number is Kish's: sum(w)**2 / sum(w**2), over units.
    With no `units`, each row is one.
    """
    totals = np.bincount(ranks, weights, n_ranks)
    if per_count is not None:
        return totals / np.maximum(per_count, 1e-300)
    if units is not None:
        cells, indices = np.unique(units.astype(np.int64) * n_ranks + ranks, return_inverse=True)
        ranks = cells % n_ranks
        weights = np.bincount(indices, weights)
    squares = np.bincount(ranks, weights**2, n_ranks)
    return totals**2 / np.maximum(squares, 1e-300)


def evidence_factor(totals: Array, observations: Array) -> float:
    """What to multiply weights by, so that they add up to the observations that all are worth.

    It is Kish's formula again. Weighing a rank more therefore never makes its rows more.
    """
    return float(totals.sum() / (totals**2 / np.maximum(observations, 1e-300)).sum())


def mean_over_error(gains: Array, weights: Array) -> float:
    """The mean of some held-out rows' gains, in its standard errors."""
    mean = np.average(gains, weights=weights)
    return float(mean * weights.sum() / math.sqrt((weights * (gains - mean) ** 2).sum() + 1e-9))


def count_given(ranks: Array, weights: Array, n_ranks: int, per_count: Array | None) -> Array:
    """The same for rows that the user has held out. Each is a unit, and whole weights are counts."""
    return count_observations(ranks, weights, n_ranks, None, per_count)


def weight_per_count(rows: Subset[Partition]) -> Array | None:
    return None if rows.counts is None else rows.totals / np.maximum(rows.counts, 1e-300)


def held_out_share(data: Dataset, folds: Folds) -> SampleShare:
    """The share of the held-out rows that the driver scores and calibrates on: a bounded sample.

    Rare ranks are sampled more, or one with a few dozen rows in millions would not be seen at all.
    """
    n_rows = folds.sizes[folds.is_tested].sum()
    if n_rows <= SAMPLE_ROWS:
        return 1.0
    counts = data.train.partitions.sum(Partition.rank_counts, len(data.classes), folds.is_tested)
    fewest = _LEAST_RANK_SHARE * SAMPLE_ROWS / np.count_nonzero(counts)
    return np.clip(fewest / np.maximum(counts, 1), SAMPLE_ROWS / n_rows, 1)


@record
class HeldOut:
    """The held-out rows of all the folds, one fold after another."""

    rows: Array  # their places in the sample that they were taken from
    folds: Array
    ranks: Array
    weights: Array  # as evidence: they add up to the observations that the rows are worth
    observations: Array  # of each rank
    evidence: float  # what the rows' own weights were multiplied by

    @classmethod
    def of(
        cls, rows: Array, folds: Array, ranks: Array, weights: Array, observations: Array
    ) -> "HeldOut":
        factor = evidence_factor(np.bincount(ranks, weights, len(observations)), observations)
        return cls(rows, folds, ranks, weights * factor, observations, factor)

    @classmethod
    def in_folds(cls, data: Dataset, folds: Folds, share: SampleShare) -> "HeldOut":
        """Those in a sample of the training rows. One that several folds hold out counts once."""
        return cls._in_blocks(data, folds.tests, share)

    @classmethod
    def training_rows(cls, data: Dataset, share: float) -> "HeldOut":
        """All the rows of that sample, as if one fold held them out."""
        return cls._in_blocks(data, None, share)

    @classmethod
    def _in_blocks(cls, data: Dataset, tests: Array | None, share: SampleShare) -> "HeldOut":
        sample = data.train.targets(share)
        if tests is None:
            tests = np.ones((1, int(sample.blocks.max()) + 1), bool)
        small: type[np.signedinteger] = np.int32 if len(sample.blocks) < 2**31 else np.intp
        numbers, rows = (a.astype(small) for a in np.nonzero(tests[:, sample.blocks]))
        ranks = sample.ranks[rows]
        units = rows if tests.sum(axis=0).max(initial=0) > 1 else None
        weights = sample.weights[rows] / np.bincount(rows)[rows]
        if data.repeats is Repeats.LIKE_ROWS:
            units = np.unique(sample.units, return_inverse=True)[1][rows]
        per_count = weight_per_count(data.train) if data.repeats is Repeats.COUNTS else None
        observations = count_observations(ranks, weights, len(data.classes), units, per_count)
        return cls.of(rows, numbers, ranks, weights, observations)

    @property
    def n_folds(self) -> int:
        return int(self.folds[-1]) + 1

    @cached_property
    def _scored(self) -> tuple[Array, "HeldOut"]:
        """The places of the rows that a score reads, and those rows, sorted by rank and with no gap."""
        keys = _core.hash_rows(0, 0, len(self.rows))  # a stride could fall in step with the labels
        kept = np.flatnonzero(keys < _SCORED_ROWS / len(keys) * _core.DRAW_RANGE)
        kept = kept[np.argsort(self.ranks[kept], kind="stable")]
        ranks = np.unique(self.ranks[kept], return_inverse=True)[1]
        return kept, replace(self, folds=self.folds[kept], ranks=ranks, weights=self.weights[kept])

    def _sampled(self, potentials: Sequence[Array]) -> Array:
        return np.array([potential[self._scored[0]] for potential in potentials])

    def fit_odds(self, potentials: Sequence[Array], start: Odds | None = None) -> Odds:
        """Fit proportional odds to some potentials, each of which has a value for every row."""
        scored = self._scored[1]
        if not scored.ranks.any():
            return Odds(np.ones(len(potentials)), np.zeros(0))
        if start is None:
            return fit_odds(self._sampled(potentials), scored.ranks, scored.weights)
        return fit_odds(
            self._sampled(potentials), scored.ranks, scored.weights, start, _REFIT_STEPS
        )

    def score(self, potentials: Sequence[Array], odds: Odds | None = None) -> tuple[float, Array]:
        """The ranked probability score of a calibrated blend: over all the folds, and in each.

        Boosting's own loss rises as soon as a model is overconfident, which calibration would mend.
        """
        scored = self._scored[1]
        odds = odds or self.fit_odds(potentials)
        n_cuts = len(odds.cuts)
        every = n_cuts // _SCORED_CUTS + 1
        errors = np.zeros(len(scored.ranks))
        scores = odds.score(self._sampled(potentials))
        _core.add_squared_errors(scores, scored.ranks, odds.cuts, every, errors)
        errors *= n_cuts / max(len(range(0, n_cuts, every)), 1)
        sums = np.bincount(scored.folds, errors * scored.weights, self.n_folds)
        weights = np.bincount(scored.folds, scored.weights, self.n_folds)
        return sums.sum() / weights.sum(), sums / np.where(weights > 0, weights, np.nan)

"""Ranges of plausible ranks: those whose conformity score is high enough.

A rank's conformity score is min(P(y <= k), P(y >= k)), so the ranks that are kept form a run around the median.
Held-out rows say how high is enough, as in split conformal prediction.
"""

import math

import numpy as np

from .._utils.math import Array, from_cumulative, quantile_indices
from .._utils.record import record
from .score_histogram import ScoreHistogram, kept_bins

_IMPOSSIBLE = 1e-12  # a probability
# A rank has few rows, and of many ranks some would be unlucky, so each aims this much higher.
_BY_RANK_MARGIN = 1.0  # standard errors
_SCORE_GRID = 2.0**40  # coarser than rounding error, so that equal scores share a bin


@record
class ConformityScores:
    """A histogram of the held-out rows' scores at their true ranks. A row counts in the bin at or below its own."""

    histogram: ScoreHistogram
    observations: Array  # the independent ones that each rank's rows are worth

    @classmethod
    def of(cls, scores: Array, ranks: Array, weights: Array, n: Array) -> "ConformityScores":
        """From the score, rank and weight of each row. `n` becomes `observations`."""
        order = np.argsort(scores, kind="stable")
        by_rank = np.bincount(ranks, weights)
        # The ranks have an equal say in the bins, which are finest where the scores are lowest.
        fractions = np.linspace(0, 1, kept_bins(len(n))) ** 2
        indices = quantile_indices((weights / by_rank[ranks])[order], fractions)
        centers = np.unique(np.floor(scores[order[indices]] * _SCORE_GRID) / _SCORE_GRID)
        cells = (centers.searchsorted(scores, "right") - 1) * len(n) + ranks
        counts = np.bincount(cells, weights, len(centers) * len(n)).reshape(-1, len(n))
        return cls(ScoreHistogram(centers, counts), n)

    def weights_by_rank(self) -> Array:
        """The counts, scaled so that each rank's add up to its observations."""
        counts = self.histogram.counts
        return counts * (self.observations / np.maximum(counts.sum(axis=0), 1e-300))


def conformity_scores(cumulative: Array) -> Array:
    scores = np.ones((len(cumulative), cumulative.shape[1] + 1))
    scores[:, :-1] = cumulative
    scores[:, 1:] = np.minimum(scores[:, 1:], 1 - cumulative)
    return scores


def conformal_threshold(
    scores: Array, weights: Array, coverage: float, margin: float = 0.0
) -> float:
    """The score that `coverage` of the true ranks reach, allowing for one more row.

    As far as the rows go, it aims higher by `margin` standard errors of their share.
    """
    order = np.argsort(-scores, axis=None, kind="stable")
    covered = np.cumsum(weights.ravel()[order])
    needed = coverage * (covered[-1] + 1)
    total = covered[-1]
    if needed > total:
        return 0.0
    needed = min(needed + margin * math.sqrt(total * coverage * (1 - coverage)), total)
    return float(scores.ravel()[order[np.searchsorted(covered, needed)]])


def thresholds_by_rank(scores: Array, weights: Array, coverage: float) -> list[float]:
    """The same for each rank on its own."""
    by_rank = zip(scores.T, weights.T, strict=True)
    return [conformal_threshold(*of_rank, coverage, _BY_RANK_MARGIN) for of_rank in by_rank]


def without_impossible(least: Array, absent: Array, cumulative: Array) -> Array:
    """Keep a rank that no held-out row has had only in the rows where it is possible."""
    by_row = np.repeat(least, len(cumulative), axis=0)
    is_possible = from_cumulative(cumulative)[:, absent] > _IMPOSSIBLE
    by_row[:, absent] = np.where(is_possible, by_row[:, absent], 0.5)
    return by_row


def own_conformity(cumulative: Array, coverage: float, slack: float = 0.0) -> Array:
    """For each row, the score that `coverage` of its own probability reaches.

    A rank is left out if under `slack` of its probability would make up what is lacking.
    """
    scores = conformity_scores(cumulative)
    order = np.argsort(-scores, axis=1, kind="stable")
    rows = np.arange(len(scores))[:, None]
    probabilities = from_cumulative(cumulative)[rows, order]
    held = probabilities[:, :-1].cumsum(axis=1) + slack * probabilities[:, 1:]
    enough = (held < coverage).sum(axis=1, keepdims=True)
    return scores[rows, order[rows, enough]]

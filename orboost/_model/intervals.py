"""Ranges of plausible ranks: those that lie deep enough in a row's distribution.

A rank's depth is min(P(y <= k), P(y >= k)), so the ranks that are kept form a run around the median.
Held-out rows say how deep is enough, as in split conformal prediction.
"""

import math

import numpy as np

from .._utils.math import Array, from_cumulative, quantile_places
from .._utils.record import record
from .score_histogram import ScoreHistogram, kept_bins

_IMPOSSIBLE = 1e-12  # a probability
# A rank has few rows, and of many ranks some would be unlucky, so each aims this much higher.
_BY_RANK_MARGIN = 1.0  # standard errors
_DEPTH_GRID = 2.0**40  # coarser than rounding error, so that equal depths share a bin


@record
class Depths:
    """How deep the held-out rows' true ranks lay. A row counts in the bin at or below its depth."""

    histogram: ScoreHistogram
    observations: Array  # the independent ones that each rank's rows are worth

    @classmethod
    def of(cls, depths: Array, ranks: Array, weights: Array, n: Array) -> "Depths":
        """From the depth, rank and weight of each row. `n` becomes `observations`."""
        order = np.argsort(depths, kind="stable")
        by_rank = np.bincount(ranks, weights)
        # The ranks have an equal say in the bins, which are finest where the rows are shallowest.
        fractions = np.linspace(0, 1, kept_bins(len(n))) ** 2
        places = quantile_places((weights / by_rank[ranks])[order], fractions)
        centers = np.unique(np.floor(depths[order[places]] * _DEPTH_GRID) / _DEPTH_GRID)
        cells = (centers.searchsorted(depths, "right") - 1) * len(n) + ranks
        counts = np.bincount(cells, weights, len(centers) * len(n)).reshape(-1, len(n))
        return cls(ScoreHistogram(centers, counts), n)

    def weights_by_rank(self) -> Array:
        """The counts, scaled so that each rank's add up to its observations."""
        counts = self.histogram.counts
        return counts * (self.observations / np.maximum(counts.sum(axis=0), 1e-300))


def depths_of(cumulative: Array) -> Array:
    depths = np.ones((len(cumulative), cumulative.shape[1] + 1))
    depths[:, :-1] = cumulative
    depths[:, 1:] = np.minimum(depths[:, 1:], 1 - cumulative)
    return depths


def conformal_depth(depths: Array, weights: Array, coverage: float, margin: float = 0.0) -> float:
    """The depth that `coverage` of the true ranks reach, allowing for one more row.

    As far as the rows go, it aims higher by `margin` standard errors of their share.
    """
    order = np.argsort(-depths, axis=None, kind="stable")
    covered = np.cumsum(weights.ravel()[order])
    needed = coverage * (covered[-1] + 1)
    total = covered[-1]
    if needed > total:
        return 0.0
    needed = min(needed + margin * math.sqrt(total * coverage * (1 - coverage)), total)
    return float(depths.ravel()[order[np.searchsorted(covered, needed)]])


def depths_by_rank(depths: Array, weights: Array, coverage: float) -> list[float]:
    """The same for each rank on its own."""
    by_rank = zip(depths.T, weights.T, strict=True)
    return [conformal_depth(*of_rank, coverage, _BY_RANK_MARGIN) for of_rank in by_rank]


def without_impossible(least: Array, absent: Array, cumulative: Array) -> Array:
    """Keep a rank that no held-out row has had only in the rows where it is possible."""
    by_row = np.repeat(least, len(cumulative), axis=0)
    is_possible = from_cumulative(cumulative)[:, absent] > _IMPOSSIBLE
    by_row[:, absent] = np.where(is_possible, by_row[:, absent], 0.5)
    return by_row


def own_depth(cumulative: Array, coverage: float, slack: float = 0.0) -> Array:
    """For each row, the depth that `coverage` of its own probability reaches.

    A rank is left out if under `slack` of its probability would make up what is lacking.
    """
    depths = depths_of(cumulative)
    order = np.argsort(-depths, axis=1, kind="stable")
    rows = np.arange(len(depths))[:, None]
    chances = from_cumulative(cumulative)[rows, order]
    held = chances[:, :-1].cumsum(axis=1) + slack * chances[:, 1:]
    enough = (held < coverage).sum(axis=1, keepdims=True)
    return depths[rows, order[rows, enough]]

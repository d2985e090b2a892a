"""Ranges of plausible ranks: those that lie deep enough in a row's distribution.

A rank's depth is min(P(y <= k), P(y >= k)), so the ranks that are kept form a run around the median.
Held-out rows say how deep is enough, as in split conformal prediction.
"""

import math

import numpy as np

from .._utils.math import Array, from_cumulative

_IMPOSSIBLE = 1e-12  # a probability


def depths_of(cumulative: Array) -> Array:
    at_most = np.pad(cumulative, ((0, 0), (1, 1)), constant_values=(0, 1))
    return np.minimum(at_most[:, 1:], 1 - at_most[:, :-1])


def conformal_depth(depths: Array, weights: Array, coverage: float, margin: float = 0.0) -> float:
    """The depth that `coverage` of the true ranks reach, allowing for one more row.

    As far as the rows go, it aims higher by `margin` standard errors of their share.
    """
    order = np.argsort(-depths, axis=None, kind="stable")
    covered = np.cumsum(weights.ravel()[order])
    needed, total = coverage * (covered[-1] + 1), covered[-1]
    if needed > total:
        return 0.0
    needed = min(needed + margin * math.sqrt(total * coverage * (1 - coverage)), total)
    return float(depths.ravel()[order[np.searchsorted(covered, needed)]])


def depths_by_rank(depths: Array, weights: Array, cumulative: Array, coverage: float) -> Array:
    """The same for each rank on its own. One that no row has had is kept wherever it is possible.

    A rank has few rows, and of many ranks some would be unlucky, so each gets a margin.
    """
    least = [
        conformal_depth(*of_rank, coverage, 1.0)
        for of_rank in zip(depths.T, weights.T, strict=True)
    ]
    is_possible = from_cumulative(cumulative) > _IMPOSSIBLE
    return np.where(is_possible | weights.any(axis=0), least, 0.5)


def own_depth(cumulative: Array, coverage: float) -> Array:
    """For each row, the depth that `coverage` of its own probability reaches."""
    depths = depths_of(cumulative)
    order = np.argsort(-depths, axis=1, kind="stable")
    chances = np.take_along_axis(from_cumulative(cumulative), order, 1)
    enough = (np.cumsum(chances[:, :-1], axis=1) < coverage).sum(axis=1, keepdims=True)
    return np.take_along_axis(depths, np.take_along_axis(order, enough, 1), 1)


def deep_ranks(depths: Array, least: Array | float) -> Array:
    """The lowest and the highest rank that is deep enough. The median always is."""
    kept = depths >= np.minimum(least, 0.5)
    return np.column_stack([kept.argmax(axis=1), kept.shape[1] - 1 - kept[:, ::-1].argmax(axis=1)])

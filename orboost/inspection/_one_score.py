"""A test of whether one score is enough, in the manner of Brant's test of proportional odds.

One score can only move all of a row's P(y <= k) together. So each boundary's residual is cleared of
what such a move would explain, and what is left is compared between the parts of each feature.
"""

import math
from collections.abc import Sequence

import numpy as np

from .._inputs.features import Features
from .._utils.math import Array
from .._utils.record import record

_MOST_BOUNDARIES = 7
_PARTS = 4
_MOST_LEVELS = 8
_LEAST_VARIANCE = 3.0  # of a part's sum; below it the normal approximation is poor
LEVEL = 0.01
LEAST_GAP = 0.02


@record
class Departure:
    """Where one feature strays furthest from one score."""

    feature: int
    boundary: int
    gap: float  # in P(y <= boundary), in the part of the feature's values where it is surest
    p_value: float  # allowing for every test that was made


def departures(
    features: Features, columns: Sequence[int], cumulative: Array, ranks: Array, weights: Array
) -> list[Departure] | None:
    """The surest first. None if the rows are too few for any test."""
    residuals, variances = _residuals(cumulative, ranks)
    n_cuts = cumulative.shape[1]
    boundaries = np.unique(np.linspace(0, n_cuts - 1, _MOST_BOUNDARIES).round().astype(int))
    residuals = (residuals - np.average(residuals, axis=0, weights=weights))[:, boundaries]
    variances = variances[:, boundaries]
    candidates = []
    n_tests = 0
    for j in columns:
        parts = _parts(features, j)
        sizes = np.bincount(parts, weights)[:, None]
        sums, expected, observed = (
            np.column_stack([np.bincount(parts, weights * column) for column in table.T])
            for table in (residuals, variances, residuals**2)
        )
        shares = sizes / sizes.sum()
        spread = np.maximum(expected, observed)
        spread = spread * (1 - shares) ** 2 + (spread.sum(axis=0) - spread) * shares**2
        is_tested = spread >= _LEAST_VARIANCE
        scores = np.abs(sums) / np.sqrt(np.maximum(spread, _LEAST_VARIANCE)) * is_tested
        part, place = np.unravel_index(scores.argmax(), scores.shape)
        n_tests += int(is_tested.sum())
        if is_tested.any():
            gap = abs(sums[part, place]) / sizes[part, 0]
            candidates.append((scores[part, place], j, int(boundaries[place]), gap))
    tests = [
        Departure(j, k, gap, min(n_tests * math.erfc(score / math.sqrt(2)), 1.0))
        for score, j, k, gap in sorted(candidates, reverse=True)
    ]
    return (
        [test for test in tests if test.p_value < LEVEL and test.gap >= LEAST_GAP]
        if tests
        else None
    )


def _residuals(cumulative: Array, ranks: Array) -> tuple[Array, Array]:
    """Each row's, at each boundary, with the variance that the probabilities imply."""
    above = 1 - cumulative
    raw: Array = (ranks[:, None] <= np.arange(above.shape[1])) - cumulative
    slopes = cumulative * above
    shares = slopes / np.maximum(slopes.sum(axis=1, keepdims=True), 1e-12)
    later = above.sum(axis=1, keepdims=True) - np.cumsum(above, axis=1)
    with_total = above * np.cumsum(cumulative, axis=1) + cumulative * later  # a covariance
    variances = slopes - 2 * shares * with_total + shares**2 * with_total.sum(axis=1, keepdims=True)
    return raw - shares * raw.sum(axis=1, keepdims=True), variances


def _parts(features: Features, j: int) -> Array:
    """Quarters or the commonest levels, and the missing values."""
    if features.categorical[j]:
        return np.minimum(features.level_codes(j), _MOST_LEVELS)
    column = features.column(j)
    known = np.sort(column[~np.isnan(column)])
    cuts = np.unique(known[np.arange(1, _PARTS) * len(known) // _PARTS] if len(known) else known)
    if len(values := np.unique(known)) <= _PARTS:
        cuts = values
    return np.where(np.isnan(column), len(cuts) + 1, cuts.searchsorted(column))

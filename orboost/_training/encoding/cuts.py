"""Where to cut a numeric column into bins, given the weight of each of its distinct values."""

import numpy as np

from ... import _core
from ..._utils.math import Array, midpoints, quantile_indices

_NOISE = 10.0  # a chi-square that the best cut of a column of noise seldom passes
_EVEN_SHARE = 0.01  # as if every cut parted mean ranks by the root of this, in standard deviations
_MOST_DECIMALS = 6  # single precision holds no more


def cut_indices(totals: Array, max_bins: int) -> Array:
    """After which distinct values to cut, for bins of about equal weight."""
    if len(totals) <= max_bins:
        return np.arange(len(totals) - 1)
    # A very common value needs only one bin: count it as one bin's weight, and share out the rest.
    for _ in range(8):
        share = totals.sum() / max_bins
        if totals.max() <= 1.1 * share:
            break
        totals = np.minimum(totals, share)
    indices = quantile_indices(totals, np.arange(1, max_bins) / max_bins)
    return np.unique(np.minimum(indices, len(totals) - 2))


def telling_indices(totals: Array, sums: Array, max_bins: int, least: float) -> Array:
    """For a model with few bins: cut, one at a time, where the mean rank differs most.

    `sums` are those of the standardised ranks, and weights are in rows. Where no difference stands
    out from noise, the heaviest bin is halved. No bin is left with less weight than `least`.
    """
    indices = cut_indices(totals, _core.MAX_BINS)
    weights, sums = (
        np.cumsum(np.append(0, values))[np.r_[0, indices + 1, -1]] for values in (totals, sums)
    )
    ends = np.array([0, len(indices) + 1])
    inner = np.arange(1, len(indices) + 1)
    while len(ends) <= max_bins and len(inner):
        after = ends.searchsorted(inner)
        low = ends[after - 1]
        high = ends[after]
        left = weights[inner] - weights[low]
        right = weights[high] - weights[inner]
        balance = left * right / (left + right)
        gaps = (sums[inner] - sums[low]) / left - (sums[high] - sums[inner]) / right
        worth = np.maximum(balance * gaps**2 - _NOISE, 0) + _EVEN_SHARE * balance
        is_open = np.minimum(left, right) >= least * (1 - 1e-12)
        if not is_open.any():
            break
        best = inner[is_open][worth[is_open].argmax()]
        ends = np.sort(np.append(ends, best))
        inner = inner[is_open & (inner != best)]
    return indices[ends[1:-1] - 1]


def round_cuts(values: Array, indices: Array) -> Array:
    """Cut after these distinct values, at numbers of few digits that no row has in either precision.

    0.3 in single precision is above 0.3 in double. So among values of one decimal, the cut is 0.35.
    """
    decimals = _count_decimals(values)

    def shortest(low: float, middle: float, high: float) -> float:
        centre = low + max(abs(low), 1) if high == np.inf else middle
        tries = [float(f"{centre:.{digits}g}") for digits in range(1, 18)]
        if decimals:
            tries = [
                round(cut + 0.5 / 10**decimals, decimals + 1)
                if cut == round(cut, decimals) and cut != _in_each_precision(cut)[1]
                else cut
                for cut in tries
            ]
        gaps = [(max(_in_each_precision(low)), min(_in_each_precision(high))), (low, high)]
        return next((cut for below, above in gaps for cut in tries if below < cut < above), middle)

    low = values[indices]
    high = values[indices + 1]
    return np.array(list(map(shortest, low.tolist(), midpoints(low, high), high.tolist())), float)


def _in_each_precision(value: float) -> tuple[float, float, float]:
    """A value as it is, in single precision, and as that is printed."""
    with np.errstate(over="ignore"):
        single = np.float32(value)
    return value, float(single), float(str(single))


def _count_decimals(values: Array) -> int | None:
    """How many decimals all the values were rounded to, if they were."""
    values = values[np.abs(values) < 2**24]
    for decimals in range(_MOST_DECIMALS + 1):
        scaled = values * 10**decimals
        if (np.abs(scaled - np.rint(scaled)) <= np.minimum(np.abs(scaled) / 2**23, 0.05)).all():
            return decimals
    return None

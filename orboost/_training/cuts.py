"""Where to cut a numeric column into bins, given the weight of each of its distinct values."""

import numpy as np

from .._utils.math import Array, midpoints, quantile_places


def cut_places(totals: Array, max_bins: int) -> Array:
    """After which distinct values to cut, for bins of about equal weight."""
    if len(totals) <= max_bins:
        return np.arange(len(totals) - 1)
    # A very common value needs only one bin: count it as one bin's weight, and share out the rest.
    for _ in range(8):
        share = totals.sum() / max_bins
        if totals.max() <= 1.1 * share:
            break
        totals = np.minimum(totals, share)
    places = quantile_places(totals, np.arange(1, max_bins) / max_bins)
    return np.unique(np.minimum(places, len(totals) - 2))


def without_light_bins(places: Array, totals: Array, least: float) -> Array:
    """Those of the cuts that leave every bin a weight of at least `least`."""
    below, kept, last = np.cumsum(totals), [], 0.0
    for place in places.tolist():
        if min(below[place] - last, below[-1] - below[place]) >= least * (1 - 1e-12):
            kept.append(place)
            last = below[place]
    return np.array(kept, np.intp)


def round_cuts(low: Array, high: Array) -> Array:
    """For people to read: the cut of fewest digits for each pair, with low <= cut < high."""

    def shortest(low: float, middle: float, high: float) -> float:
        tries = (float(f"{own:.{digits}g}") for digits in range(1, 18) for own in (middle, low))
        return next(cut for cut in tries if low <= cut < high)

    return np.array(list(map(shortest, low, midpoints(low, high), high)), np.float64)

"""A bounded table of weight by potential and rank: all that a model keeps of held-out rows."""

import numpy as np

from .._utils.math import Array, midpoints
from .._utils.record import record
from .thresholds import Cost, optimal_thresholds

# A model keeps at most so many bins and cells, and a fit holds at most so many cells at first.
KEPT_BINS = 512
_KEPT_CELLS = 2**16
FINE_CELLS = 2**22


def kept_bins(n_ranks: int) -> int:
    return min(KEPT_BINS, _KEPT_CELLS // n_ranks)


@record
class ScoreHistogram:
    """The weight of the rows of each rank, in bins of the potential."""

    centers: Array  # rising; a potential belongs to the nearest
    counts: Array  # (bins, ranks)

    def compact(self) -> "ScoreHistogram":
        """Merged into few enough bins to keep."""
        n_ranks = self.counts.shape[1]
        return count_rows(*self.cells(), n_ranks, kept_bins(n_ranks))

    def cells(self) -> tuple[Array, Array, Array]:
        """The potential, rank and weight of each cell that is not empty, in rising order."""
        bins, ranks = np.nonzero(self.counts)
        return self.centers[bins], ranks, self.counts[bins, ranks]

    def thresholds(self, cost: Cost, far: float) -> Array:
        return optimal_thresholds(*self.cells(), self.counts.shape[1], cost, far)


def nearest(centers: Array, potentials: Array) -> Array:
    return np.searchsorted(midpoints(centers[:-1], centers[1:]), potentials)


def choose_centers(potentials: Array, n_bins: int) -> Array:
    values = np.unique(potentials)
    if len(values) <= n_bins:
        return values
    return values[np.arange(n_bins) * (len(values) - 1) // (n_bins - 1)]


def count_cells(
    centers: Array, potentials: Array, ranks: Array, weights: Array | None, n: int
) -> Array:
    cells = nearest(centers, potentials) * n + ranks
    return np.bincount(cells, weights, len(centers) * n).astype(np.float64).reshape(-1, n)


def count_rows(
    potentials: Array, ranks: Array, weights: Array | None, n_ranks: int, n_bins: int | None = None
) -> ScoreHistogram:
    centers = choose_centers(potentials, n_bins or FINE_CELLS // n_ranks)
    return ScoreHistogram(centers, count_cells(centers, potentials, ranks, weights, n_ranks))

"""A bounded table of weight by potential and rank: all that a model keeps of held-out rows."""

from dataclasses import dataclass

import numpy as np

from ._data import SAMPLE_ROWS, Part, Rows
from ._ensemble import Ensemble
from ._math import Array, midpoints
from ._thresholds import optimal_thresholds

KEPT_BINS = 512
_KEPT_CELLS = 2**16
_FINE_CELLS = 2**22


@dataclass(frozen=True)
class Tally:
    centers: Array  # rising; a potential belongs to the nearest
    counts: Array  # (bins, ranks)

    def compact(self) -> "Tally":
        """Merged into few enough bins to keep."""
        n_bins = min(KEPT_BINS, _KEPT_CELLS // self.counts.shape[1])
        return tally_rows(*self.cells(), self.counts.shape[1], n_bins)

    def cells(self) -> tuple[Array, Array, Array]:
        """The potential, rank and weight of each cell that is not empty, in rising order."""
        bins, ranks = np.nonzero(self.counts)
        return self.centers[bins], ranks, self.counts[bins, ranks]

    def thresholds(self, cost: str | Array, far: float) -> Array:
        return optimal_thresholds(*self.cells(), self.counts.shape[1], cost, far)


def nearest(centers: Array, potentials: Array) -> Array:
    return np.searchsorted(midpoints(centers[:-1], centers[1:]), potentials)


def _choose_centers(potentials: Array, n_bins: int) -> Array:
    values = np.unique(potentials)
    if len(values) <= n_bins:
        return values
    return values[np.arange(n_bins) * (len(values) - 1) // (n_bins - 1)]


def _count(centers: Array, potentials: Array, ranks: Array, weights: Array | None, n: int) -> Array:
    cells = nearest(centers, potentials) * n + ranks
    return np.bincount(cells, weights, len(centers) * n).astype(np.float64).reshape(-1, n)


def tally_rows(
    potentials: Array, ranks: Array, weights: Array | None, n_ranks: int, n_bins: int | None = None
) -> Tally:
    centers = _choose_centers(potentials, n_bins or _FINE_CELLS // n_ranks)
    return Tally(centers, _count(centers, potentials, ranks, weights, n_ranks))


def tally_parts(rows: Rows, ensemble: Ensemble, n_jobs: int | None) -> Tally:
    """With a bin for each distinct potential, up to the size of the sample."""
    n_ranks = len(rows.totals)
    rows.parts.tell(_predict, ensemble, n_jobs)
    sample = np.concatenate(rows.parts.ask(_sample, SAMPLE_ROWS / rows.n_rows))
    centers = _choose_centers(sample, _FINE_CELLS // n_ranks)
    return Tally(centers, rows.parts.add_up(_count_part, centers, n_ranks))


def _predict(part: Part, ensemble: Ensemble, n_jobs: int | None) -> None:
    part.potential = ensemble.potential(part.features, n_jobs)


def _sample(part: Part, share: float) -> Array:
    return part.potential[part.sampled_rows(share)]


def _count_part(part: Part, centers: Array, n_ranks: int) -> Array:
    return _count(centers, part.potential, part.ranks, part.weights, n_ranks)

"""Tallying the potentials of rows that may lie on many workers."""

import numpy as np

from .._model.ensemble import Ensemble
from .._model.score_histogram import FINE_CELLS, Tally, choose_centers, count_cells
from .._utils.math import Array
from .dataset import SAMPLE_ROWS, Part, Rows


def tally_parts(rows: Rows, ensemble: Ensemble, n_jobs: int | None) -> Tally:
    """With a bin for each distinct potential, up to the size of the sample."""
    n_ranks = len(rows.totals)
    rows.parts.tell(_predict, ensemble, n_jobs)
    sample = np.concatenate(rows.parts.ask(_sample, SAMPLE_ROWS / rows.n_rows))
    centers = choose_centers(sample, FINE_CELLS // n_ranks)
    return Tally(centers, rows.parts.add_up(_count_part, centers, n_ranks))


def _predict(part: Part, ensemble: Ensemble, n_jobs: int | None) -> None:
    part.potential = ensemble.potential(part.features, n_jobs)


def _sample(part: Part, share: float) -> Array:
    return part.potential[part.sampled_rows(share)]


def _count_part(part: Part, centers: Array, n_ranks: int) -> Array:
    return count_cells(centers, part.potential, part.ranks, part.weights, n_ranks)

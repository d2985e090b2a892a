"""A histogram of the potentials of rows that may lie on many workers."""

import numpy as np

from ..._model.ensemble import Ensemble
from ..._model.score_histogram import FINE_CELLS, ScoreHistogram, choose_centers, count_cells
from ..._utils.math import Array
from ..._utils.record import record
from ..data.dataset import SAMPLE_ROWS, Subset
from ..data.partition import Partition


@record
class ScoredPartition(Partition):
    """Rows with the potential that a finished ensemble gives them."""

    potential: Array

    def sampled_potentials(self, share: float) -> Array:
        return self.potential[self.sampled_rows(share)]

    def counts(self, centers: Array, n_ranks: int) -> Array:
        return count_cells(centers, self.potential, self.ranks, self.weights, n_ranks)


def score_subset(rows: Subset[Partition], ensemble: Ensemble, n_jobs: int | None) -> ScoreHistogram:
    """With a bin for each distinct potential, up to the size of the sample."""
    n_ranks, scored = len(rows.totals), rows.partitions.apply(_score, ensemble, n_jobs)
    sample = scored.map(ScoredPartition.sampled_potentials, SAMPLE_ROWS / rows.n_rows)
    centers = choose_centers(np.concatenate(sample), FINE_CELLS // n_ranks)
    return ScoreHistogram(centers, scored.sum(ScoredPartition.counts, centers, n_ranks))


def _score(partition: Partition, ensemble: Ensemble, n_jobs: int | None) -> ScoredPartition:
    potential = ensemble.potential(partition.features, n_jobs)
    return ScoredPartition(**vars(partition), potential=potential)

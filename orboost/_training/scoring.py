"""A histogram of the potentials of rows that may lie on many workers."""

import numpy as np

from .._model.ensemble import Ensemble
from .._model.score_histogram import FINE_CELLS, ScoreHistogram, choose_centers, count_cells
from .._utils.math import Array
from .dataset import SAMPLE_ROWS, Partition, Subset


def score_subset(rows: Subset, ensemble: Ensemble, n_jobs: int | None) -> ScoreHistogram:
    """With a bin for each distinct potential, up to the size of the sample."""
    n_ranks = len(rows.totals)
    rows.partitions.apply(_predict, ensemble, n_jobs)
    sample = np.concatenate(rows.partitions.map(_sample, SAMPLE_ROWS / rows.n_rows))
    centers = choose_centers(sample, FINE_CELLS // n_ranks)
    return ScoreHistogram(centers, rows.partitions.sum(_count_partition, centers, n_ranks))


def _predict(partition: Partition, ensemble: Ensemble, n_jobs: int | None) -> None:
    partition.potential = ensemble.potential(partition.features, n_jobs)


def _sample(partition: Partition, share: float) -> Array:
    return partition.potential[partition.sampled_rows(share)]


def _count_partition(partition: Partition, centers: Array, n_ranks: int) -> Array:
    return count_cells(centers, partition.potential, partition.ranks, partition.weights, n_ranks)

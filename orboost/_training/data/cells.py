"""Rows grouped by their features. A cell is all the rows whose features have the same hash."""

import numpy as np

from ... import _core
from ..._utils.math import Array, run_starts
from ..._utils.record import record
from .dataset import SAMPLE_ROWS
from .partition import RankedPartition
from .partition_set import Partitions

# Independent observations of a cell differ in their labels about as often as any two rows do,
# unless the features decide the label. Copies never differ. The line is drawn at this ratio.
_MOST_DISAGREEMENT = 0.1

# A table of counts has about one row for each cell and label, and weights well over 1.
_LEAST_DISTINCT_SHARE = 0.99
_LEAST_MEAN_COUNT = 1.5
_LEAST_MIXED_SHARE = 0.3  # of the weight, in cells with several labels, also marks one
# A few survey rows may be distinct by luck. They are not, if rows of single people would have had
# so many duplicates, or if this share of the weight is in cells with several labels.
_LEAST_EXPECTED_DUPLICATES = 3
_SURE_MIXED_SHARE = 0.6


@record
class Cells:
    """A sample of the cells, with an entry for each cell and label, sorted by the cell's hash."""

    hashes: Array
    ranks: Array
    n_rows: Array
    weights: Array

    @classmethod
    def merged(cls, hashes: Array, ranks: Array, n_rows: Array, weights: Array) -> "Cells":
        order = np.lexsort((ranks, hashes))
        hashes = hashes[order]
        ranks = ranks[order]
        is_start = np.ones(len(order), bool)
        is_start[1:] = (hashes[1:] != hashes[:-1]) | (ranks[1:] != ranks[:-1])
        starts = np.flatnonzero(is_start)
        sums = (np.add.reduceat(values[order], starts) for values in (n_rows, weights))
        return cls(hashes[starts], ranks[starts], *sums)

    @classmethod
    def sample(cls, partitions: Partitions[RankedPartition], n_rows: int) -> "Cells":
        """Sample the cells by their hash, so that equal rows are sampled together."""
        pieces = partitions.map(_sample_cells, sampled_share(n_rows))
        if len(pieces) == 1:
            return pieces[0]
        columns = zip(*(vars(piece).values() for piece in pieces), strict=True)
        return cls.merged(*map(np.concatenate, columns))

    def by_cell(self, values: Array) -> Array:
        return np.add.reduceat(values, run_starts(self.hashes))

    @property
    def sizes(self) -> Array:
        """The number of rows in each cell."""
        return self.by_cell(self.n_rows)

    def labels_agree(self, counts: Array) -> bool:
        """Whether two observations of a cell hardly ever differ, given each entry's count."""
        sizes = self.by_cell(counts)
        # Gini's impurity within the cells, as a sum of squares, and what chance would make of it.
        within = (sizes - self.by_cell(counts**2) / sizes).sum()
        by_chance = np.maximum(sizes - 1, 0).sum() * (1 - self._chance_of_equal_labels(counts))
        return bool(within <= _MOST_DISAGREEMENT * by_chance)

    def _chance_of_equal_labels(self, counts: Array) -> float:
        return float(((np.bincount(self.ranks, counts) / counts.sum()) ** 2).sum())

    def are_table_of_counts(self, weight_scale: float, are_whole_levels: bool) -> bool:
        """Whether each row is one cell and one label, with a count for its weight.

        `weight_scale` is what a weight of 1 has been scaled to. `are_whole_levels` says that there is
        one column, of categories, and that the weights are whole. That is always a table.
        """
        counts = self.weights / max(weight_scale, 2.0**-40)
        n = self.n_rows.sum()
        if len(counts) <= _LEAST_DISTINCT_SHARE * n or counts.sum() < _LEAST_MEAN_COUNT * n:
            return False
        n_labels = self.by_cell(np.ones(len(counts)))
        mixed_share = self.by_cell(counts)[n_labels > 1].sum() / counts.sum()
        if are_whole_levels or mixed_share >= _SURE_MIXED_SHARE:
            return True
        n_pairs = (n_labels * (n_labels - 1)).sum() / 2
        if n_pairs * self._chance_of_equal_labels(counts) < _LEAST_EXPECTED_DUPLICATES:
            return False
        return bool(mixed_share >= _LEAST_MIXED_SHARE or not self.labels_agree(counts))


def sampled_share(n_rows: int) -> float:
    """The share of the cells that `Cells.sample` takes."""
    return min(SAMPLE_ROWS / n_rows, 1.0)


def _sample_cells(partition: RankedPartition, share: float) -> Cells:
    hashes = partition.unit_keys()
    rows = np.flatnonzero(hashes >> np.uint64(32) < share * _core.DRAW_RANGE)
    ones = np.ones(len(rows))
    return Cells.merged(hashes[rows], partition.ranks[rows], ones, partition.row_weights(rows))

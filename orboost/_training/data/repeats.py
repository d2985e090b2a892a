"""Rows that share their features, and what that means for holding rows out.

Held-out rows must stand for new ones. A copy of a training row does not, and nor does a cell of a
table of counts, whose features are in training with every label but its own. A cell here is all
the rows that have the same features.
"""

import enum
import zlib
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ... import _core
from ..._inputs.columns import CATEGORY
from ..._inputs.row_hashes import row_hashes
from ..._inputs.table import Table
from ..._utils.math import Array, run_starts
from ..._utils.record import record
from .partition import Partitions, RankedPartition

_SAMPLED_ROWS = 2**17  # about so many are looked at
# Independent observations of a cell differ in their labels about as often as any two rows do,
# unless the features decide the label. Copies never differ. The line is drawn at this ratio.
_MOST_DISAGREEMENT = 0.1

# Rows are taken for copies only if there are enough to matter: this share of all the rows, or so
# many of each distinct row in a rank that has that share of the rows.
_LEAST_DUPLICATE_SHARE, _OVERSAMPLING, _LEAST_RANK_SHARE = 0.25, 2, 0.05
_TIMES_CHANCE = 100  # more twins than independent columns would give; real ones are correlated
_MOST_COLUMNS = 200  # that are read to tell whether rows could repeat by chance
SHORTEST_REVIEW = 30  # characters; a shorter text, such as "Great!", may well be written twice

# A table of counts has about one row for each cell and label, and weights well over 1.
_LEAST_DISTINCT_SHARE, _LEAST_MEAN_COUNT = 0.99, 1.5
_LEAST_MIXED_SHARE = 0.3  # of the weight, in cells with several labels, also marks one
# Its rows are spread into up to so many in all, and each into at least so many pieces if it can be.
_SPREAD_ROWS, _FEWEST_PIECES = 100_000, 8


class Repeats(enum.Enum):
    """Why some rows have the same features."""

    NONE = enum.auto()  # none do
    CHANCE = enum.auto()  # the features have few values, or the repeats are few
    COPIES = enum.auto()  # rows were oversampled, or multiplied by a join
    COUNTS = enum.auto()  # each row is one cell and one label, and its weight is a count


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
        hashes, ranks = hashes[order], ranks[order]
        starts = np.union1d(run_starts(hashes), run_starts(ranks))
        sums = (np.add.reduceat(values[order], starts) for values in (n_rows, weights))
        return cls(hashes[starts], ranks[starts], *sums)

    @classmethod
    def sample(cls, partitions: Partitions[RankedPartition], n: int) -> "Cells":
        pieces = [vars(piece).values() for piece in partitions.map(_cells, _SAMPLED_ROWS / n)]
        return cls.merged(*map(np.concatenate, zip(*pieces, strict=True)))

    def by_cell(self, values: Array) -> Array:
        return np.add.reduceat(values, run_starts(self.hashes))

    def labels_agree(self, counts: Array) -> bool:
        """Whether two observations of a cell hardly ever differ, given each entry's count."""
        sizes, shares = self.by_cell(counts), np.bincount(self.ranks, counts) / counts.sum()
        # Gini's impurity within the cells, as a sum of squares, and what chance would make of it.
        within = (sizes - self.by_cell(counts**2) / sizes).sum()
        by_chance = np.maximum(sizes - 1, 0).sum() * (1 - (shares**2).sum())
        return bool(within <= _MOST_DISAGREEMENT * by_chance)

    def are_counts(self, weight_scale: float, are_whole_levels: bool) -> bool:
        """Whether this is a table of counts. One column of levels with whole weights always is."""
        counts, n = self.weights / max(weight_scale, 2.0**-40), self.n_rows.sum()
        if len(counts) < _LEAST_DISTINCT_SHARE * n or counts.sum() < _LEAST_MEAN_COUNT * n:
            return False
        is_mixed = self.by_cell(np.ones(len(counts))) > 1
        has_mixed_cells = self.by_cell(counts)[is_mixed].sum() >= _LEAST_MIXED_SHARE * counts.sum()
        return are_whole_levels or has_mixed_cells or not self.labels_agree(counts)

    def are_copies(self, twins_by_chance: Callable[[], float]) -> bool:
        """Whether many rows have twins, with their label, and far more than chance would give."""
        n, sizes = self.n_rows.sum(), self.by_cell(self.n_rows)
        by_rank, distinct = np.bincount(self.ranks, self.n_rows), np.bincount(self.ranks)
        is_oversampled = (by_rank >= _OVERSAMPLING * distinct) & (by_rank >= _LEAST_RANK_SHARE * n)
        has_many = 1 - len(self.ranks) / n > _LEAST_DUPLICATE_SHARE or is_oversampled.any()
        if not has_many or not self.labels_agree(self.n_rows):
            return False
        return bool((sizes * (sizes - 1)).sum() / n > _TIMES_CHANCE * twins_by_chance())


def _cells(partition: RankedPartition, share: float) -> Cells:
    """Sample the cells by their hash, so that equal rows are sampled together."""
    assert partition.hashes is not None
    rows = np.flatnonzero(partition.hashes >> np.uint64(32) < share * _core.DRAW_RANGE)
    ones, weights = np.ones(len(rows)), partition.row_weights(rows)
    return Cells.merged(partition.hashes[rows], partition.ranks[rows], ones, weights)


def with_hashes(partition: RankedPartition) -> RankedPartition:
    return replace(partition, hashes=row_hashes(partition.table))


def with_text_hashes(partition: RankedPartition, j: int, keeps_others: bool) -> RankedPartition:
    """Give rows one hash if they have the same long text, whatever its case and spacing.

    The other rows keep their hashes, or else each gets a new one.
    """
    others = partition.hashes
    if others is None or not keeps_others:
        keys = _core.hash_rows(0, partition.first_row, partition.n_rows)
        others = keys.astype(np.uint64) << np.uint64(32)
    coded = partition.table.column(j).coded()
    texts = [" ".join(str(level).casefold().split()) for level in coded.levels]
    codes = [zlib.crc32(text.encode("utf-8", "replace")) for text in texts]
    hashes = _core.hash_cells(coded.translate(codes, 0.0)[:, None], np.ones(1, np.uint64))
    is_long = coded.translate([len(text) for text in texts], 0) >= SHORTEST_REVIEW
    return replace(partition, hashes=np.where(is_long, hashes, others))


def find_repeats(
    cells: Cells, n: int, weight_scale: float, is_whole: bool, sample: Callable[[], Table]
) -> Repeats:
    """Guess why some of n rows have the same features. `is_whole` describes their weights."""
    if not len(cells.ranks):  # a few values, each in very many rows
        return Repeats.CHANCE
    if cells.are_counts(weight_scale, is_whole and sample().kinds == [CATEGORY]):
        return Repeats.COUNTS
    if cells.by_cell(cells.n_rows).max() == 1:
        return Repeats.NONE
    is_copied = cells.are_copies(lambda: n * _chance_of_equal(sample()))
    return Repeats.COPIES if is_copied else Repeats.CHANCE


def _chance_of_equal(table: Table) -> float:
    """The chance that two rows are equal, if the columns were independent."""
    chance = 1.0
    for column in map(table.column, range(min(table.n_columns, _MOST_COLUMNS))):
        counts = np.bincount(column.coded().codes.astype(np.intp) + 1)
        chance *= ((counts / counts.sum()) ** 2).sum()
        if chance < 1e-30:  # no number of rows would make it matter
            break
    return chance


def spread_counts(partition: RankedPartition, weight_scale: float, n: int) -> RankedPartition:
    """Make each row several, which share its count and can fall into different folds."""
    assert partition.weights is not None
    assert partition.hashes is not None
    most = max(_SPREAD_ROWS // n, _FEWEST_PIECES)
    pieces = np.clip(np.minimum(partition.weights, most * weight_scale) // weight_scale, 1, most)
    rows = np.repeat(np.arange(partition.n_rows), pieces.astype(np.intp))
    return replace(
        partition,
        table=partition.table.take(rows),
        ranks=partition.ranks[rows],
        weights=(partition.weights / pieces)[rows],
        kept=rows if partition.kept is None else partition.kept[rows],
        hashes=partition.hashes[rows],
    )

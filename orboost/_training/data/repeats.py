"""Rows that share their features, and what that means for holding rows out.

Held-out rows must stand for new ones. A copy of a training row does not, and nor does a cell of a
table of counts, whose features are in training with every label but its own.
"""

import enum
import math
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

_SAMPLED_ROWS = 2**17
_MOST_COLUMNS = 200  # that are read to tell whether rows could repeat by chance
_FEWEST_PIECES, _SPREAD_ROWS = 8, 100_000


class Repeats(enum.Enum):
    """Why some rows have the same features."""

    NONE = enum.auto()  # none do
    CHANCE = enum.auto()  # the features have few values, or the repeats are few
    COPIES = enum.auto()  # rows were oversampled, or multiplied by a join
    COUNTS = enum.auto()  # each row is one cell and one label, and its weight is a count


def with_hashes(partition: RankedPartition) -> RankedPartition:
    return replace(partition, hashes=row_hashes(partition.table))


def _sample_cells(partition: RankedPartition, share: float) -> tuple[Array, ...]:
    """Chosen by their hash, so that equal rows are sampled together."""
    assert partition.hashes is not None
    rows = np.flatnonzero(partition.hashes >> np.uint64(32) < share * _core.DRAW_RANGE)
    weights = np.ones(len(rows)) if partition.weights is None else partition.weights[rows]
    return _merge_cells(partition.hashes[rows], partition.ranks[rows], np.ones(len(rows)), weights)


def _merge_cells(keys: Array, ranks: Array, n_rows: Array, weights: Array) -> tuple[Array, ...]:
    """One entry for each hash and rank, sorted by hash."""
    order = np.lexsort((ranks, keys))
    keys, ranks = keys[order], ranks[order]
    starts = np.union1d(run_starts(keys), run_starts(ranks))
    sums = (np.add.reduceat(own[order], starts) for own in (n_rows, weights))
    return keys[starts], ranks[starts], *sums


def find_repeats(
    partitions: Partitions[RankedPartition],
    n: int,
    weight_scale: float,
    sample: Callable[[], Table],
) -> Repeats:
    pieces = partitions.map(_sample_cells, _SAMPLED_ROWS / n)
    keys, ranks, n_rows, weights = _merge_cells(*map(np.concatenate, zip(*pieces, strict=True)))
    if not len(keys):  # a few values, each in very many rows
        return Repeats.CHANCE
    starts = run_starts(keys)
    sizes = np.add.reduceat(n_rows, starts)
    has_other_labels = np.repeat(*[np.diff(starts, append=len(keys))] * 2) > 1
    if weights.sum() >= 1.5 * weight_scale * n_rows.sum() and len(keys) >= 0.99 * n_rows.sum():
        if weights[has_other_labels].sum() >= 0.3 * weights.sum():
            return Repeats.COUNTS
        if (
            not (weights % weight_scale).any()
            and _chance_of_equal(sample(), _core.MAX_BINS) * n > 0.5
        ):
            return Repeats.COUNTS
    if sizes.max() == 1:
        return Repeats.NONE
    by_rank, distinct_by_rank = np.bincount(ranks, n_rows), np.bincount(ranks)
    is_oversampled = (by_rank >= 2 * distinct_by_rank) & (by_rank >= 0.05 * by_rank.sum())
    pairs = (sizes * (sizes - 1)).sum()
    if (
        (len(keys) < 0.75 * n_rows.sum() or is_oversampled.any())
        and (n_rows * (n_rows - 1)).sum() > 0.9 * pairs  # equal rows have equal labels
        and pairs / sizes.sum() > 100 * n * _chance_of_equal(sample(), math.inf)
    ):
        return Repeats.COPIES
    return Repeats.CHANCE


def _chance_of_equal(table: Table, most_values: float) -> float:
    """For two rows, if the columns were independent. It is 0 if a numeric one has more values."""
    chance = 1.0
    for column in map(table.column, range(min(table.n_columns, _MOST_COLUMNS))):
        counts = np.bincount(column.coded().codes.astype(np.intp) + 1)
        chance *= ((counts / counts.sum()) ** 2).sum()
        if chance < 1e-30 or (column.kind != CATEGORY and len(counts) - 1 > most_values):
            return 0.0
    return chance


def spread_counts(partition: RankedPartition, weight_scale: float, n: int) -> RankedPartition:
    """Each row as several, which share its count and can fall into different folds."""
    assert partition.weights is not None
    most = max(_SPREAD_ROWS // n, _FEWEST_PIECES)
    pieces = np.clip(np.minimum(partition.weights, most * weight_scale) // weight_scale, 1, most)
    rows = np.repeat(np.arange(partition.n_rows), pieces.astype(np.intp))
    return replace(
        partition,
        table=partition.table.take(rows),
        ranks=partition.ranks[rows],
        weights=(partition.weights / pieces)[rows],
        kept=rows if partition.kept is None else partition.kept[rows],
        hashes=None,
    )


@record
class RowFolds:
    """Random folds, as the remainders of a key for each training row.

    Rows of one group share a key, and `by_hash` so do equal rows.
    """

    seed: int
    by_hash: bool
    groups: Array | None = None

    def keys(self, partition: RankedPartition, rows: slice = slice(None)) -> Array:
        seed = self.seed % 2**64
        if self.groups is not None:  # dealt out in turn, so that a few groups do not share a fold
            turns = np.argsort(_core.hash_rows(seed, 0, self.groups.max() + 1), kind="stable")
            return turns[self.groups[partition.first_row :][: partition.n_rows][rows]]
        if self.by_hash and partition.hashes is not None:
            factor = np.uint64(int(_core.hash_rows(seed, 0, 1)[0]) * (2**32 + 1) | 1)
            return (partition.hashes[rows] * factor >> np.uint64(32)).astype(np.uint32)
        start, stop, _ = rows.indices(partition.n_rows)
        return _core.hash_rows(seed, partition.first_row + start, stop - start)

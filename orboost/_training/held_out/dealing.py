"""Dealing rows into folds, so that each fold gets its share of every rank, or of the groups."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ... import _core
from ..._utils.math import Array
from ..data.dataset import SAMPLE_ROWS, Dataset, Repeats
from ..data.partition import Partition
from ..data.summaries import Tally

# Gives a key for each row of a partition. The rows of a unit share one, and stay in one fold.
UnitKeys = Callable[[Partition], Array]

# With more rows than a sample has, the units whose keys begin with the same so many bits are dealt
# as one. The driver then holds no more of them than that, and still balances any giants.
_BUCKET_BITS = 16


def unit_keys(data: Dataset, has_groups: bool) -> UnitKeys | None:
    """The units are the user's groups, or else like rows. None if each row stands alone."""
    if has_groups:
        return Partition.group_keys
    return Partition.unit_keys if data.repeats is Repeats.LIKE_ROWS else None


def unit_codes(partition: Partition, keys: UnitKeys | None) -> Array | None:
    """Number the units of one partition from 0."""
    return None if keys is None else np.unique(keys(partition), return_inverse=True)[1]


def random_pieces(first: int, n: int, n_pieces: int, seed: int) -> Array:
    """Draw a piece for each of n rows or units, whose numbers start at `first`."""
    return _core.hash_rows(seed ^ 1, first, n).astype(np.intp) % n_pieces


def deal(strata: Array, units: Array | None, n_folds: int, seed: int) -> Array:
    """A fold for each row. Each stratum's rows are dealt in turn, or else the whole units are."""
    n = len(strata)
    if units is None:
        fold_of = np.empty(n, np.intp)
        fold_of[np.lexsort((_core.hash_rows(seed, 0, n), strata))] = np.arange(n) % n_folds
        return fold_of
    sizes = np.bincount(units)
    of_unit = np.rint(np.bincount(units, strata) / np.maximum(sizes, 1))
    return _deal_units(sizes, of_unit, n_folds, seed)[units]


def _deal_units(sizes: Array, strata: Array, n_folds: int, seed: int) -> Array:
    """Go back and forth through the folds, and in each stratum take the largest unit first."""
    order = np.lexsort((_core.hash_rows(seed, 0, len(sizes)), -sizes, strata))
    turns = np.arange(len(sizes)) % (2 * n_folds)
    by_unit = np.empty(len(sizes), np.intp)
    by_unit[order] = np.minimum(turns, 2 * n_folds - 1 - turns)
    return by_unit


def with_dealt_blocks(
    data: Dataset, keys: UnitKeys | None, n_folds: int, n_pieces: int, seed: int
) -> Dataset:
    """Cut each fold into so many pieces. A row's block is its piece times n_folds, plus its fold."""

    def blocks_of(fold_of: Array) -> Array:
        return (random_pieces(0, len(fold_of), n_pieces, seed) * n_folds + fold_of).astype(np.int32)

    is_large = data.train.n_rows > SAMPLE_ROWS
    if keys is not None:
        shift = np.uint64(64 - _BUCKET_BITS if is_large else 0)
        units = data.train.partitions.sum(_count_units, keys, shift)
        # Groups may differ much in size, and folds of equal size matter more than equal ranks.
        fold_of = _deal_units(units.sums[:, 0], np.zeros(len(units.keys)), n_folds, seed)
        return data.apply(_with_blocks_of_units, keys, shift, units.keys, blocks_of(fold_of))
    if is_large:  # chance shares out the ranks evenly enough
        return data.apply(_with_drawn_blocks, n_folds * n_pieces, seed)
    return data.apply(with_blocks, blocks_of(deal(data.train.targets().ranks, None, n_folds, seed)))


def _count_units(partition: Partition, keys: UnitKeys, shift: np.uint64) -> Tally:
    units, sizes = np.unique(keys(partition) >> shift, return_counts=True)
    return Tally(units, sizes[:, None].astype(np.float64), SAMPLE_ROWS)


def _with_blocks_of_units(
    partition: Partition, keys: UnitKeys, shift: np.uint64, units: Array, blocks: Array
) -> Partition:
    return replace(partition, blocks=blocks[units.searchsorted(keys(partition) >> shift)])


def _with_drawn_blocks(partition: Partition, n_blocks: int, seed: int) -> Partition:
    blocks = random_pieces(partition.first_row, partition.n_rows, n_blocks, seed)
    return replace(partition, blocks=blocks.astype(np.uint8))


def with_blocks(partition: Partition, blocks: Array) -> Partition:
    """`blocks` are those of all the training rows."""
    return replace(partition, blocks=blocks[partition.first_row :][: partition.n_rows])

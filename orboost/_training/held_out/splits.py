"""The folds of ORBoostCV, from a number of them, from groups or from the user's splitter.

The rows are in this process.
"""

import math
import numbers
from dataclasses import replace
from typing import Any

import numpy as np

from ... import _core
from ..._inputs.labels import read_labels
from ..._utils.math import Array
from ..._utils.warn import warn
from ..data.dataset import Dataset
from ..data.partition import Given, Partition
from ..data.repeats import Repeats
from .folds import INNER_FOLDS, Folds, warn_of_repeats

FEWEST_ROWS = 10  # that are split at all
# Beyond so many rows, at most so many folds: more would add time, and little accuracy.
_MOST_FOLDS = ((500_000, 2), (50_000, 3), (6000, 4))
# A splitter's block is cut up if it has this share of a fold's training rows, which could not be
# cross-fitted among themselves otherwise.
_LARGEST_BLOCK_SHARE = 0.6


def split(data: Dataset, cv: Any, given: Given, groups: Any, seed: int) -> tuple[Dataset, Folds]:
    """Put the rows into blocks, and make folds of those. There are none if the rows are too few."""
    partition, is_number = data.partition, isinstance(cv, numbers.Integral)
    codes = None if groups is None else _read_groups(groups, partition)
    splits = None if is_number else _ask_splitter(cv, given, groups, partition, codes)
    if codes is None and data.repeats is Repeats.COPIES:
        codes = np.unique(data.train.targets().hashes, return_inverse=True)[1]
    if groups is None and data.repeats is Repeats.COPIES and splits is not None:
        warn(
            "Many rows are exact copies of others. If cv puts copies on both sides of a split, "
            "the probabilities and intervals will be too sure. Keep them together with groups, "
            "or pass each row once with its count as sample_weight."
        )
    elif groups is None:
        warn_of_repeats(data.repeats)
    if splits is None:
        blocks, trains, tests = _deal(partition, cv if is_number else cv.n_splits, codes, seed)
    else:
        blocks, trains, tests = _follow(partition, splits, codes, seed)
        if data.repeats is Repeats.COUNTS:
            blocks = _shuffled_within_cells(blocks, data.train.targets().hashes, codes, seed)
    data = data.apply(lambda rows: replace(rows, blocks=blocks.astype(np.int32)))
    return data, Folds.of(data, trains, tests).usable()


def most_folds(asked: int, n_rows: int) -> int:
    return min(asked, n_rows, *(most for rows, most in _MOST_FOLDS if n_rows > rows))


def _read_groups(groups: Any, partition: Partition) -> Array:
    """A code for each row that has weight."""
    codes = read_labels(groups, "groups").coded.sorted_codes()
    if len(codes) != partition.n_given:
        raise ValueError(f"groups has {len(codes)} values for {partition.n_given} rows.")
    return codes if partition.kept is None else codes[partition.kept]


def _random_pieces(n_rows: int, groups: Array | None, n_pieces: int, seed: int) -> Array:
    """A piece for each row, which keeps groups whole."""
    keys = _core.hash_rows(seed ^ 1, 0, n_rows if groups is None else int(groups.max()) + 1)
    return (keys if groups is None else keys[groups]).astype(np.intp) % n_pieces


def _deal(
    partition: Partition, n_folds: int, groups: Array | None, seed: int
) -> tuple[Array, Array, Array]:
    """Deal out the rows or groups. Returns each row's block, and the folds' tables of blocks."""
    n = partition.n_rows
    n_folds = most_folds(int(n_folds), n)
    if groups is None:  # each rank's rows in turn
        fold_of = np.empty(n, np.intp)
        fold_of[np.lexsort((_core.hash_rows(seed, 0, n), partition.ranks))] = np.arange(n) % n_folds
    else:  # back and forth, the largest group first
        sizes = np.bincount(groups)
        turns = np.arange(len(sizes)) % (2 * n_folds)
        largest_first = np.lexsort((_core.hash_rows(seed, 0, len(sizes)), -sizes))
        by_group = np.empty(len(sizes), np.intp)
        by_group[largest_first] = np.minimum(turns, 2 * n_folds - 1 - turns)
        fold_of = by_group[groups]
    n_pieces = math.ceil(INNER_FOLDS / (n_folds - 1))
    blocks = _random_pieces(n, groups, n_pieces, seed) * n_folds + fold_of
    tests = np.tile(np.eye(n_folds, dtype=bool), n_pieces)[: n_folds if n >= FEWEST_ROWS else 0]
    return blocks, ~tests, tests


def _ask_splitter(
    cv: Any, given: Given, groups: Any, partition: Partition, codes: Array | None
) -> list[Any] | None:
    """The user's splits. None if the splitter wants more rows or groups than there are."""
    try:
        splits = list(cv.split(*given[:2], groups) if hasattr(cv, "split") else cv)
    except ValueError:
        available = np.bincount(partition.ranks).max() if codes is None else codes.max() + 1
        if available >= getattr(cv, "n_splits", 0):
            raise
        return None
    if not splits:
        raise ValueError(
            "cv gave no splits. If it is a generator, it has been used up: pass a list."
        )
    return splits


def _follow(
    partition: Partition, splits: list[Any], groups: Array | None, seed: int
) -> tuple[Array, Array, Array]:
    """Make a block of the rows that all the splits treat alike. Returns what `_deal` does."""
    has_row = np.zeros((2, len(splits), partition.n_given), bool)
    try:
        for fold, (train, test) in enumerate(splits):
            for mask, rows in zip(has_row[:, fold], (train, test), strict=True):
                mask[np.asarray(rows) if len(rows) else slice(0)] = True
    except (IndexError, TypeError, ValueError) as error:
        raise ValueError(f"cv must give (train, test) pairs of row numbers: {error}") from None
    trains, tests = has_row if partition.kept is None else has_row[:, :, partition.kept]
    blocks = np.zeros(partition.n_rows, np.intp)
    for side in trains + 2 * tests.astype(np.uint8):
        blocks = np.unique(4 * blocks + side, return_inverse=True)[1]
    pieces, sizes = _random_pieces(len(blocks), groups, INNER_FOLDS, seed), np.bincount(blocks)
    is_cut = np.zeros(len(blocks), bool)
    for train in trains:
        is_cut |= train & (sizes[blocks] > _LARGEST_BLOCK_SHARE * train.sum())
    for block in np.unique(blocks[is_cut]) if groups is None else ():
        rows = np.flatnonzero(blocks == block)
        if rows[-1] - rows[0] < len(rows):  # a run of rows, as in time, is cut into runs
            pieces[rows] = np.arange(len(rows)) * INNER_FOLDS // len(rows)
    keys = INNER_FOLDS * blocks + np.where(is_cut, pieces, 0)
    _, firsts, blocks = np.unique(keys, return_index=True, return_inverse=True)
    return blocks, trains[:, firsts], tests[:, firsts]


def _shuffled_within_cells(blocks: Array, cells: Array, groups: Array | None, seed: int) -> Array:
    """Share a table's counts among the splits that hold their cell, whatever their label."""
    keys = (cells,) if groups is None else (cells, groups)
    shuffled = np.empty_like(blocks)
    shuffled[np.lexsort(keys)] = blocks[np.lexsort((_core.hash_rows(seed, 0, len(cells)), *keys))]
    return shuffled

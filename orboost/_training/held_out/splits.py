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
from ..._utils.math import Array, run_starts
from ..data.dataset import Dataset, Repeats
from ..data.partition import Given, Partition
from .folds import INNER_FOLDS, Folds

_USUAL_FOLDS = 5
FEWEST_ROWS = 10  # that are split at all
# Beyond so many rows, at most so many folds: more would add time, and little accuracy.
_MOST_FOLDS = ((500_000, 2), (50_000, 3), (6000, 4))
# A splitter's block is cut up if it has this share of a fold's training rows, which could not be
# cross-fitted among themselves otherwise.
_LARGEST_BLOCK_SHARE = 0.6


def split(data: Dataset, cv: Any, given: Given, groups: Any, seed: int) -> tuple[Dataset, Folds]:
    """Put the rows into blocks, and make folds of those. There are none if the rows are too few.

    If the user's groups or splits leave nothing to hold out, the rows are dealt as by default.
    """
    partition = data.partition
    is_number = isinstance(cv, numbers.Integral)
    codes = None if groups is None else read_groups(groups, partition)
    splits = None if is_number else _ask_splitter(cv, given, groups, partition, codes)
    units = like_units(data) if codes is None else codes
    if splits is None:
        blocks, trains, tests = _deal(partition, cv if is_number else cv.n_splits, units, seed)
    else:
        sides = _read_splits(partition, splits)
        if codes is None and units is not None:
            sides = sides[:, :, _representatives(units, seed)]
        blocks, trains, tests = _follow(sides, units, seed)
        if data.repeats is Repeats.COUNTS:
            blocks = _shuffled_within_cells(blocks, partition.unit_keys(), codes, seed)
    blocked = data.apply(lambda rows: replace(rows, blocks=blocks.astype(np.int32)))
    folds = Folds.of(blocked, trains, tests).usable()
    if not len(folds) and (splits is not None or groups is not None):
        return split(data, cv if is_number else _USUAL_FOLDS, given, None, seed)
    return blocked, folds


def like_units(data: Dataset) -> Array | None:
    """A code for each row, which its like rows share. None if there are no like rows."""
    if data.repeats is not Repeats.LIKE_ROWS:
        return None
    return np.unique(data.partition.unit_keys(), return_inverse=True)[1]


def most_folds(asked: int, n_rows: int) -> int:
    return min(asked, n_rows, *(most for rows, most in _MOST_FOLDS if n_rows > rows))


def read_groups(groups: Any, partition: Partition) -> Array:
    """A code for each row that has weight."""
    codes = read_labels(groups, "groups").coded.sorted_codes()
    if len(codes) != partition.n_given:
        raise ValueError(f"groups has {len(codes)} values for {partition.n_given} rows.")
    return codes if partition.kept is None else codes[partition.kept]


def _random_pieces(n_rows: int, groups: Array | None, n_pieces: int, seed: int) -> Array:
    """A piece for each row, which keeps groups whole."""
    keys = _core.hash_rows(seed ^ 1, 0, n_rows if groups is None else int(groups.max()) + 1)
    return (keys if groups is None else keys[groups]).astype(np.intp) % n_pieces


def deal(strata: Array, units: Array | None, n_folds: int, seed: int) -> Array:
    """A fold for each row. Each stratum's rows are dealt in turn, or else the whole units are."""
    n = len(strata)
    if units is None:
        fold_of = np.empty(n, np.intp)
        fold_of[np.lexsort((_core.hash_rows(seed, 0, n), strata))] = np.arange(n) % n_folds
        return fold_of
    # Back and forth through the strata, and in each the largest unit first.
    sizes = np.bincount(units)
    of_unit = np.rint(np.bincount(units, strata) / np.maximum(sizes, 1))
    order = np.lexsort((_core.hash_rows(seed, 0, len(sizes)), -sizes, of_unit))
    turns = np.arange(len(sizes)) % (2 * n_folds)
    by_unit = np.empty(len(sizes), np.intp)
    by_unit[order] = np.minimum(turns, 2 * n_folds - 1 - turns)
    return by_unit[units]


def _deal(
    partition: Partition, n_folds: int, groups: Array | None, seed: int
) -> tuple[Array, Array, Array]:
    """Deal out the rows or groups. Returns each row's block, and the folds' tables of blocks."""
    n = partition.n_rows
    n_folds = most_folds(int(n_folds), n)
    # Groups may differ much in size, and folds of equal size matter more than equal ranks.
    fold_of = deal(partition.ranks if groups is None else np.zeros(n), groups, n_folds, seed)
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


def _read_splits(partition: Partition, splits: list[Any]) -> Array:
    """Whether each split trains on each row, and whether it tests on it. No split does both."""
    has_row = np.zeros((2, len(splits), partition.n_given), bool)
    try:
        for fold, (train, test) in enumerate(splits):
            for mask, rows in zip(has_row[:, fold], (train, test), strict=True):
                mask[np.asarray(rows) if len(rows) else slice(0)] = True
    except (IndexError, TypeError, ValueError) as error:
        raise ValueError(f"cv must give (train, test) pairs of row numbers: {error}") from None
    has_row[1] &= ~has_row[0]
    return has_row if partition.kept is None else has_row[:, :, partition.kept]


def _representatives(units: Array, seed: int) -> Array:
    """For each row, a random row of its unit, which all the unit's rows follow through the splits."""
    order = np.lexsort((_core.hash_rows(seed, 0, len(units)), units))
    return order[run_starts(units[order])][units]


def _follow(sides: Array, groups: Array | None, seed: int) -> tuple[Array, Array, Array]:
    """Make a block of the rows that all the splits treat alike. Returns what `_deal` does."""
    trains, tests = sides
    blocks = np.zeros(trains.shape[1], np.intp)
    for side in trains + 2 * tests.astype(np.uint8):
        blocks = np.unique(4 * blocks + side, return_inverse=True)[1]
    pieces = _random_pieces(len(blocks), groups, INNER_FOLDS, seed)
    sizes = np.bincount(blocks)
    is_cut = np.zeros(len(blocks), bool)
    for train in trains:
        is_cut |= train & (sizes[blocks] > _LARGEST_BLOCK_SHARE * train.sum())
    if groups is None:
        for block in np.unique(blocks[is_cut]):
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

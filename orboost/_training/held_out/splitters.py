"""Folds from the user's splitter. It asks for row numbers, so the rows must be in one partition."""

from typing import Any

import numpy as np

from ... import _core
from ..._utils.math import Array, run_starts
from ..data.partition import Given, Partition
from .dealing import UnitKeys, random_pieces, unit_codes
from .folds import INNER_FOLDS

# A splitter's block is cut up if it has this share of a fold's training rows, which could not be
# cross-fitted among themselves otherwise.
_LARGEST_BLOCK_SHARE = 0.6


def follow_splitter(
    partition: Partition, cv: Any, given: Given, keys: UnitKeys | None, are_counts: bool, seed: int
) -> tuple[Array, Array, Array] | None:
    """Find each row's block, and the blocks that each split trains on and tests on.

    Returns None if the splitter wants more rows or groups than there are.
    """
    units = unit_codes(partition, keys)
    groups = None if given.groups is None else units
    splits = _ask_splitter(cv, given, partition, groups)
    if splits is None:
        return None
    sides = _read_splits(partition, splits)
    if groups is None and units is not None:
        sides = sides[:, :, _representatives(units, seed)]
    blocks, trains, tests = _follow(sides, units, seed)
    if are_counts:
        blocks = _shuffled_within_cells(blocks, partition.unit_keys(), groups, seed)
    return blocks, trains, tests


def _ask_splitter(
    cv: Any, given: Given, partition: Partition, codes: Array | None
) -> list[Any] | None:
    """The user's splits, or None if there are too few rows or groups."""
    try:
        splits = list(cv.split(given.X, given.y, given.groups) if hasattr(cv, "split") else cv)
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
    """Make a block of the rows that all the splits treat alike."""
    trains, tests = sides
    blocks = np.zeros(trains.shape[1], np.intp)
    for side in trains + 2 * tests.astype(np.uint8):
        blocks = np.unique(4 * blocks + side, return_inverse=True)[1]
    pieces = random_pieces(
        0, len(blocks) if groups is None else groups.max() + 1, INNER_FOLDS, seed
    )
    pieces = pieces if groups is None else pieces[groups]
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

"""The folds of ORBoostCV, from a number of them, from groups or from the user's splitter."""

import math
import numbers
from typing import Any

import numpy as np

from ..data.dataset import Dataset, Repeats
from ..data.partition import Given
from .dealing import UnitKeys, unit_keys, with_blocks, with_dealt_blocks
from .folds import INNER_FOLDS, Folds
from .splitters import follow_splitter

_USUAL_FOLDS = 5
FEWEST_ROWS = 10  # that are split at all
# Beyond so many rows, at most so many folds: more would add time, and little accuracy.
_MOST_FOLDS = ((500_000, 2), (50_000, 3), (6000, 4))


def split(data: Dataset, cv: Any, given: Given, seed: int) -> tuple[Dataset, Folds]:
    """Put the rows into blocks, and make folds of those. There are none if the rows are too few.

    If the user's groups or splits leave nothing to hold out, the rows are dealt as by default.
    """
    is_number = isinstance(cv, numbers.Integral)
    keys = unit_keys(data, given.groups is not None)
    followed = None
    if not is_number:
        are_counts = data.repeats is Repeats.COUNTS
        followed = data.train.partitions.in_one_piece(
            follow_splitter, cv, given, keys, are_counts, seed
        )
    if followed is None:
        blocked, folds = _dealt(data, keys, cv if is_number else cv.n_splits, seed)
    else:
        blocks, trains, tests = followed
        blocked = data.apply(with_blocks, blocks.astype(np.int32))
        folds = Folds.of(blocked, trains, tests).usable()
    if not len(folds) and (followed is not None or given.groups is not None):
        return _dealt(data, unit_keys(data, False), cv if is_number else _USUAL_FOLDS, seed)
    return blocked, folds


def most_folds(asked: int, n_rows: int) -> int:
    return min(asked, n_rows, *(most for rows, most in _MOST_FOLDS if n_rows > rows))


def _dealt(data: Dataset, keys: UnitKeys | None, n_folds: int, seed: int) -> tuple[Dataset, Folds]:
    n = data.train.n_rows
    n_folds = most_folds(int(n_folds), n)
    n_pieces = math.ceil(INNER_FOLDS / (n_folds - 1))
    data = with_dealt_blocks(data, keys, n_folds, n_pieces, seed)
    tests = np.tile(np.eye(n_folds, dtype=bool), n_pieces)[: n_folds if n >= FEWEST_ROWS else 0]
    return data, Folds.of(data, ~tests, tests).usable()

"""Which rows each fold trains on and holds out."""

import numbers
from typing import Any

import numpy as np

from ... import _core
from ..._inputs.labels import read_labels
from ..._utils.math import Array
from ..._utils.warn import warn
from ..data.partition import Targets
from ..data.repeats import Repeats
from ..engine.backend import Fold

_FEWEST_ROWS = 10
# Beyond so many rows, at most so many folds: more would add time, and little accuracy.
_MOST_FOLDS = ((500_000, 2), (50_000, 3))


def read_groups(groups: Any, targets: Targets, repeats: Repeats, cv: Any) -> Array | None:
    """A code for each row that has weight. With no groups given, the copies of a row form one."""
    if groups is None and repeats is Repeats.COPIES and targets.hashes is not None:
        if not isinstance(cv, numbers.Integral):
            warn(
                "Many rows are exact copies of others. If cv puts copies on both sides of a split, "
                "the probabilities and intervals will be too sure. Keep them together with groups, "
                "or pass each row once with its count as sample_weight."
            )
        return np.unique(targets.hashes, return_inverse=True)[1]
    if groups is None:
        return None
    codes = read_labels(groups, "groups").coded.sorted_codes()
    if len(codes) != targets.n_given:
        raise ValueError(f"groups has {len(codes)} values for {targets.n_given} rows.")
    return codes if targets.kept is None else codes[targets.kept]


def make_folds(
    cv: Any, targets: Targets, X: Any, y: Any, groups: Any, group_codes: Array | None, seed: int
) -> list[Fold]:
    """Numbers of the rows that have weight. There are none if the rows are too few to split."""
    if isinstance(cv, numbers.Integral):
        folds = _own_folds(int(cv), targets, group_codes, seed)
    else:
        folds = _given_folds(cv, targets, X, y, groups, group_codes, seed)
    return [
        (train, test)
        for train, test in folds
        if len(test) and len(np.unique(targets.ranks[train])) > 1
    ]


def _own_folds(n_folds: int, targets: Targets, groups: Array | None, seed: int) -> list[Fold]:
    n = targets.n_rows
    if n < _FEWEST_ROWS:
        return []
    n_folds = min(n_folds, n, *(most for rows, most in _MOST_FOLDS if n > rows))
    if groups is None:  # deal each rank's rows out in turn
        fold_of = np.empty(n, np.intp)
        fold_of[np.lexsort((_core.hash_rows(seed, 0, n), targets.ranks))] = np.arange(n) % n_folds
    else:  # deal the groups out back and forth, largest first
        sizes = np.bincount(groups)
        turns = np.arange(len(sizes)) % (2 * n_folds)
        by_group = np.empty(len(sizes), np.intp)
        by_group[np.lexsort((_core.hash_rows(seed, 0, len(sizes)), -sizes))] = np.minimum(
            turns, 2 * n_folds - 1 - turns
        )
        fold_of = by_group[groups]
    return [(np.flatnonzero(fold_of != k), np.flatnonzero(fold_of == k)) for k in range(n_folds)]


def _given_folds(
    cv: Any, targets: Targets, X: Any, y: Any, groups: Any, group_codes: Array | None, seed: int
) -> list[Fold]:
    try:
        splits = list(cv.split(X, y, groups) if hasattr(cv, "split") else cv)
    except ValueError:
        # A splitter that wants more rows or groups than there are gives way to fewer folds.
        wanted = getattr(cv, "n_splits", 0)
        available = (
            np.bincount(targets.ranks).max() if group_codes is None else group_codes.max() + 1
        )
        if available >= wanted:
            raise
        return _own_folds(wanted, targets, group_codes, seed)
    if not splits:
        raise ValueError(
            "cv gave no splits. If it is a generator, it has been used up: pass a list."
        )
    folds = []
    for split in splits:
        try:
            train, test = (_own_rows(rows, targets) for rows in split)
        except (IndexError, TypeError, ValueError) as error:
            raise ValueError(f"cv must give (train, test) pairs of row numbers: {error}") from None
        folds.append((train, test))
    return folds


def _own_rows(given: Any, targets: Targets) -> Array:
    rows = np.arange(targets.n_given)[np.asarray(given) if len(given) else slice(0)]
    return rows if targets.kept is None else np.flatnonzero(np.isin(targets.kept, rows))

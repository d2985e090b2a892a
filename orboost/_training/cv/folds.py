"""Which rows each fold trains on and holds out."""

import numbers
from typing import Any

import numpy as np

from ... import _core
from ..._inputs.labels import read_labels
from ..._utils.math import Array
from ..._utils.record import record
from ..backend import Fold
from ..partition import Targets

_FEWEST_ROWS = 10
# Beyond so many rows, at most so many folds: more would add time, and little accuracy.
_MOST_FOLDS = ((500_000, 2), (50_000, 3))


@record
class HeldOut:
    """The held-out rows of all the folds, one fold after another."""

    rows: Array
    folds: Array
    ranks: Array
    weights: Array

    @classmethod
    def of(cls, targets: Targets, folds: list[Fold]) -> "HeldOut":
        rows = np.concatenate([test for _, test in folds])
        numbers = np.repeat(np.arange(len(folds)), [len(test) for _, test in folds])
        weights = np.ones(len(rows)) if targets.weights is None else targets.weights[rows]
        return cls(rows, numbers, targets.ranks[rows], weights)


def read_groups(groups: Any, targets: Targets) -> Array | None:
    """A code for each row that has weight."""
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
    places = np.full(targets.n_given, -1)
    places[slice(None) if targets.kept is None else targets.kept] = np.arange(targets.n_rows)
    folds = []
    for split in splits:
        try:
            train, test = (places[np.asarray(rows)] if len(rows) else places[:0] for rows in split)
        except (IndexError, TypeError, ValueError) as error:
            raise ValueError(f"cv must give (train, test) pairs of row numbers: {error}") from None
        folds.append((train[train >= 0], test[test >= 0]))
    return folds

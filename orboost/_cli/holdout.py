"""Choosing the quarter of the rows on which a fit is tested."""

from dataclasses import replace

import numpy as np

from .._inputs.columns import CATEGORY, NUMBER, Column
from .._inputs.row_hashes import row_hashes
from .._inputs.table import Table
from .._training.data.repeats import SHORTEST_REVIEW, Cells
from .._utils.math import Array
from .._utils.record import record

_TEST_SHARE, _FEWEST_ROWS = 1 / 4, 4
_FEWEST_CELLS = 30  # with fewer distinct rows, new rows will be equal to old ones too


@record
class Holdout:
    """The rows to train on and to test on, and how they were chosen."""

    train: Array
    test: Array
    how: str
    n_copies: int = 0


def hold_out(table: Table, ranks: Array, groups: Array | None, times: Array | None) -> Holdout:
    if len(ranks) < _FEWEST_ROWS:
        raise ValueError(f"There are {len(ranks)} rows. Training and testing need at least 4.")
    if groups is None and times is None:
        return _at_random(table, ranks)
    sides, words = [], []
    if times is not None:
        sides.append(_last_quarter(np.unique(times, return_inverse=True)[1]))
        words.append("the latest rows")
    if groups is not None:
        sides.append(_last_quarter(_shuffled(groups)))
        words.append("whole groups")
    train, test = np.flatnonzero(~np.any(sides, axis=0)), np.flatnonzero(np.all(sides, axis=0))
    if not len(test) or len(np.unique(ranks[train])) < 2:
        raise ValueError(
            f"Holding out {' of '.join(words)} leaves too few rows to train or to test on. Check "
            "that --time and --groups name columns with several values."
        )
    return Holdout(train, test, " of ".join(words))


def _at_random(table: Table, ranks: Array) -> Holdout:
    units = _copies(table, ranks)
    firsts = np.sort(np.unique(units, return_index=True)[1])
    if len(firsts) < _FEWEST_ROWS or len(np.unique(ranks[firsts])) < 2:
        units = firsts = np.arange(len(ranks))
    # Every fourth row of each rank, so that even a rare rank is trained on.
    shuffled = np.random.default_rng(0).permutation(firsts)
    order = shuffled[np.argsort(ranks[shuffled], kind="stable")]
    later = order[1:][np.diff(ranks[order]) == 0]
    is_test = np.isin(units, units[later[1::4] if len(later) > 1 else order[-1:]])
    n_copies = len(units) - len(firsts)
    return Holdout(np.flatnonzero(~is_test), np.flatnonzero(is_test), "rows at random", n_copies)


def _shuffled(units: Array) -> Array:
    codes = np.unique(units, return_inverse=True)[1]
    return np.random.default_rng(0).permutation(codes.max() + 1)[codes]


def _last_quarter(units: Array) -> Array:
    """Whether each row is in the last units, which are taken whole, and as near a quarter as can be."""
    from_here = np.cumsum(np.bincount(units)[::-1])[::-1] / len(units)
    if len(from_here) < 2:
        return np.zeros(len(units), bool)
    return units > np.abs(from_here[1:] - _TEST_SHARE).argmin()


def _copies(table: Table, ranks: Array) -> Array:
    """A number for each row, which its copies share. An identifier of rows does not set them apart.

    Rows with few values are equal by chance, and then often differ in their labels. Those are no
    copies, unless they share a long text.
    """
    columns = [table.column(j) for j in range(table.n_columns)]
    columns = [column for column in columns if not _names_rows(column)] or columns
    hashes = row_hashes(replace(table, n_columns=len(columns), matrix=None, columns=columns))
    units, ones = np.unique(hashes, return_inverse=True)[1], np.ones(len(ranks))
    cells = Cells.merged(hashes, ranks, ones, ones)
    if units.max() >= _FEWEST_CELLS and cells.labels_agree(cells.n_rows):
        return units
    has_long_text = np.zeros(len(ranks), bool)
    for coded in (column.coded() for column in columns if column.kind == CATEGORY):
        lengths = [len(str(level)) for level in coded.levels]
        if len(lengths) > len(ranks) / 10:  # as reviews are, and a product's name is not
            has_long_text |= coded.translate(lengths, 0) >= SHORTEST_REVIEW
    return np.where(has_long_text, units, len(units) + np.arange(len(units)))


def _names_rows(column: Column) -> bool:
    """Whether each row has its own whole number or short text."""
    coded = column.coded()
    if len(coded.levels) < len(coded.codes):
        return False
    if column.kind == NUMBER:
        return all(level % 1 == 0 for level in coded.levels)
    return column.kind == CATEGORY and not any(" " in str(level) for level in coded.levels)

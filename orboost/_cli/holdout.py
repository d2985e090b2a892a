"""Choosing the quarter of the rows on which a fit is tested."""

import numpy as np

from .._training.data.partition import Given
from .._training.held_out.outer import OuterFolds, outer_folds
from .._training.parameters import Parameters
from .._utils.math import Array
from .._utils.record import record

_FOLDS = 4


@record
class Side:
    """The rows on one side of the split. A table's counts are shared between the two."""

    rows: Array
    weights: Array | None


@record
class Holdout:
    """The rows to train on and to test on, and how they were chosen."""

    train: Side
    test: Side
    how: str


def hold_out(given: Given, ranks: Array, times: Array | None, parameters: Parameters) -> Holdout:
    if len(ranks) < _FOLDS:
        raise ValueError(f"There are {len(ranks)} rows. Training and testing need at least 4.")
    dealt = outer_folds(given, parameters, _FOLDS)
    ranks = ranks[dealt.rows]
    sides = []
    words = []
    if times is not None:
        sides.append(_last_quarter(np.unique(times[dealt.rows], return_inverse=True)[1]))
        words.append("the latest rows")
    if given.groups is not None:
        sides.append(_nearest_to_a_quarter(dealt))
        words.append("whole groups")
    if not sides:
        sides.append(_without_whole_ranks(_nearest_to_a_quarter(dealt), dealt, ranks))
        words.append("rows at random" if dealt.units is None else "whole sets of like rows")
    is_train = ~np.any(sides, axis=0)
    is_test = np.all(sides, axis=0)
    how = " of ".join(words)
    if not is_test.any() or len(np.unique(ranks[is_train])) < 2:
        way_out = "Check that --time and --groups name columns with several values."
        if given.groups is None and times is None:
            way_out = "Some rank must have two different rows."
        raise ValueError(f"Holding out {how} leaves too few rows to train or to test on. {way_out}")
    return Holdout(Side(*dealt.merged(is_train)), Side(*dealt.merged(is_test)), how)


def _nearest_to_a_quarter(dealt: OuterFolds) -> Array:
    shares = np.bincount(dealt.folds) / len(dealt.folds)
    return dealt.folds == np.where(shares > 0, np.abs(shares - 1 / _FOLDS), np.inf).argmin()


def _without_whole_ranks(is_test: Array, dealt: OuterFolds, ranks: Array) -> Array:
    """Give back to training the rows of a rare rank that it would otherwise lack."""
    units = np.arange(len(ranks)) if dealt.units is None else dealt.units
    for candidate in [is_test, *(dealt.folds == fold for fold in range(_FOLDS))]:
        is_needed = np.isin(units, units[~np.isin(ranks, ranks[~candidate])])
        if (candidate & ~is_needed).any():
            return candidate & ~is_needed
    return is_test


def _last_quarter(times: Array) -> Array:
    """Whether each row is at one of the last times, which hold as near a quarter as can be."""
    from_here = np.cumsum(np.bincount(times)[::-1])[::-1] / len(times)
    if len(from_here) < 2:
        return np.zeros(len(times), bool)
    return times > np.abs(from_here[1:] - 1 / _FOLDS).argmin()

"""Summaries of partitions that combine to the same bits, however the rows are divided."""

import math

import numpy as np

from ..._utils.math import Array
from ..._utils.record import record

_KEY_RANGE = 2.0**64


def exact_step(bound: float) -> float:
    """The finest grid on which doubles add up exactly, while no sum exceeds the bound."""
    return math.ldexp(1.0, math.frexp(bound)[1] - 52)


def summable(values: Array, bound: float) -> Array:
    """Round values to that grid, so that the order in which they are added does not matter."""
    step = exact_step(max(bound, 1e-200))
    return np.rint(values / step) * step


@record
class Tally:
    """Sums by key, for at most so many of the smallest keys.

    The keys are hashes, so those that it keeps are a fair sample of the distinct values, and each has
    all of its rows. That is a bottom-k sketch.
    """

    keys: Array  # rising
    sums: Array  # with a row for each key, of values that are summable
    most: int

    @classmethod
    def of(cls, keys: Array, sums: Array, most: int) -> "Tally":
        """Add up the rows of `sums` that have equal keys."""
        if len(keys) > 2 * most:  # then most keys are too large to be kept, and need no sorting
            is_small = keys <= np.partition(keys, 2 * most)[2 * most]
            if len(np.unique(keys[is_small])) >= most:
                keys = keys[is_small]
                sums = sums[is_small]
        distinct, indices = np.unique(keys, return_inverse=True)
        totals = [np.bincount(indices, column, len(distinct))[:most] for column in sums.T]
        return cls(distinct[:most].copy(), np.column_stack(totals), most)

    def __add__(self, other: "Tally") -> "Tally":
        keys = np.concatenate([self.keys, other.keys])
        return Tally.of(keys, np.concatenate([self.sums, other.sums]), self.most)

    @property
    def n_distinct(self) -> float:
        """The number of distinct keys, which is an estimate if some were left out."""
        if len(self.keys) < self.most:
            return len(self.keys)
        return self.most * _KEY_RANGE / float(self.keys[-1])

"""A few hashes of a model's training rows, which tell whether those rows come again."""

import math

import numpy as np

from .._utils.math import Array, run_starts
from .._utils.record import record

SKETCH_ROWS = 256  # which tell the share of rows that come again to within about 3%
# Rows are taken for training rows if, of those that chance would leave new, this share are not. The
# excess must also be so many standard errors, and so many rows.
_LEAST_EXCESS = 0.25
_LEAST_ERRORS = 3.0
_FEWEST_MATCHES = 3


def row_keys(hashes: Array, ranks: Array) -> Array:
    """A 32-bit key of each row's features and rank, from the hash of its features."""
    return (hashes * (2 * ranks.astype(np.uint64) + np.uint64(1)) >> np.uint64(32)).astype(np.int64)


def smallest_keys(*keys: Array) -> Array:
    """The smallest few distinct keys, which are a fair sample of the distinct rows."""
    ordered = np.sort(np.concatenate(keys))
    return ordered[run_starts(ordered)[:SKETCH_ROWS]]


def reach_of(smallest: Array) -> int:
    """The key up to which these hold every key that their rows have."""
    return int(smallest[-1]) if len(smallest) == SKETCH_ROWS else 2**32


def exceeds_chance(is_match: Array, twin_share: float) -> bool:
    """Whether more rows equal a training row than would if they were new."""
    n = len(is_match)
    n_matches = int(is_match.sum())
    excess = n_matches - n * twin_share
    error = math.sqrt(n * twin_share * (1 - twin_share))
    least = max(_LEAST_EXCESS * n * (1 - twin_share), _LEAST_ERRORS * error)
    return n_matches >= _FEWEST_MATCHES and excess > least


@record
class Sketch:
    """The smallest keys of the training rows."""

    keys: Array
    twin_share: float  # of new rows, that would equal a training row by chance; 1 if unknown

    def recognises(self, hashes: Array, ranks: Array) -> bool:
        """Whether many of these rows are training rows."""
        keys = row_keys(hashes, ranks)
        return exceeds_chance(
            np.isin(keys[keys <= reach_of(self.keys)], self.keys), self.twin_share
        )

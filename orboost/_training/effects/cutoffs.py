"""In time, the earlier rows that each training row is allowed to know."""

import numpy as np

from ... import _core
from ..._utils.math import Array, exp, log

# This share of the rows know every earlier one. The others lag by a number of rows that is uniform
# in its logarithm, up to that share of all the rows.
_FRESH_SHARE = 0.35
_LONGEST_LAG_SHARE = 0.25


def draw_cutoffs(times: Array, seed: int) -> Array:
    """How many rows each row knows. The times rise, and equal ones do not see each other."""
    n = len(times)
    draws = (_core.hash_rows(seed, 0, n) / _core.DRAW_RANGE - _FRESH_SHARE) / (1 - _FRESH_SHARE)
    lags = np.where(draws < 0, 0, exp(draws * log(max(_LONGEST_LAG_SHARE * n, 1))))
    firsts = times.searchsorted(times)
    return firsts[np.maximum(firsts - lags.astype(np.intp), 0)]


def last_known(codes: Array, cutoffs: Array, rows: Array) -> Array:
    """For some rows, the last row before each one's cutoff that has its code; or -1."""
    order = np.argsort(codes, kind="stable")
    n = len(codes)
    keys = codes[order].astype(np.int64) * n + order
    indices = keys.searchsorted(codes[rows].astype(np.int64) * n + cutoffs[rows]) - 1
    return np.where((indices >= 0) & (codes[order[indices]] == codes[rows]), order[indices], -1)

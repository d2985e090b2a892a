"""Arrays by level that an update can change without copying them, and without changing any model.

An update appends new rows to a store that the versions of an array share. A version sees only the
rows that were there when it was made. So a thread that predicts needs no lock, a copy of a model
never changes, and an update that fails has changed nothing.
"""

from functools import cached_property

import numpy as np

from ..._utils.math import Array

# The last two entries of an array by level, after those of the fit's levels.
UNSEEN = -2
MISSING = -1
# A store is copied when it is full, so it has room to spare, which amortises that cost.
_SPARE_SHARE = 0.5
_SPARE_ROWS = 64


class _Store:
    """Rows, the code that each is a version of, and each code's latest row."""

    def __init__(self, table: Array, unseen: int, n_more: int) -> None:
        n = len(table)
        self.length = len(table)
        room = n + n_more + int(_SPARE_SHARE * n) + _SPARE_ROWS
        self.rows = np.empty((room, *table.shape[1:]), table.dtype)
        self.rows[:n] = table
        self.codes = np.arange(room)
        self.latest = np.where(self.codes < n, self.codes, unseen)  # a new code starts as unseen


class LiveArray:
    """One version of an array. It can be indexed by codes, and its length stays the fit's."""

    def __init__(self, store: _Store, n_fitted: int, n_codes: int) -> None:
        self._store = store
        self._n_fitted = n_fitted
        self._n_codes = n_codes
        self._length = store.length

    @classmethod
    def of(cls, table: Array) -> "LiveArray":
        return cls(_Store(table, len(table) + UNSEEN, 0), len(table), len(table))

    def __len__(self) -> int:
        return self._n_fitted

    def __getitem__(self, codes: Array) -> Array:
        indices = self._store.latest.take(codes, mode="clip")
        if self._store.length != self._length:  # a later version has been made, perhaps just now
            indices = self._own_latest.take(codes, mode="clip")
        return self._store.rows[indices]

    @cached_property
    def _own_latest(self) -> Array:
        latest = np.full(self._n_codes + 1, -1)
        np.maximum.at(latest, self._store.codes[: self._length], np.arange(self._length))
        return np.where(latest < 0, self._n_fitted + UNSEEN, latest)

    def with_rows(self, codes: Array, rows: Array) -> "LiveArray":
        """The next version. The codes rise. Only one thread may call this at a time."""
        store = self._store
        n_codes = max(self._n_codes, int(codes[-1]) + 1)
        is_full = max(store.length + len(codes), n_codes) >= len(store.rows)
        if is_full or store.length != self._length:
            store = _Store(self[np.arange(n_codes)], self._n_fitted + UNSEEN, len(codes))
        start = store.length
        stop = store.length + len(codes)
        store.length = stop  # first, so that readers of earlier versions know to look for their own
        store.rows[start:stop] = rows
        store.codes[start:stop] = codes
        store.latest[codes] = np.arange(start, stop)
        return LiveArray(store, self._n_fitted, n_codes)

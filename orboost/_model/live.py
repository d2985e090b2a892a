"""Tables by level that an update can change without copying them, and without changing any model.

An update appends new rows to a store that the versions of a table share. A version sees only the
rows that were there when it was made. So a thread that predicts needs no lock, a copy of a model
never changes, and an update that fails has changed nothing.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from .._utils.math import Array
from .levels import UNSEEN, LevelEffects, Pairs
from .model import Model

_SPARE_SHARE, _SPARE_ROWS = 0.5, 64  # a store is copied when it is full, so that cost is amortised


class _Store:
    """Rows, the code that each is a version of, and each code's latest row."""

    def __init__(self, table: Array, unseen: int, n_more: int) -> None:
        n, self.length = len(table), len(table)
        room = n + n_more + int(_SPARE_SHARE * n) + _SPARE_ROWS
        self.rows = np.empty((room, *table.shape[1:]), table.dtype)
        self.rows[:n], self.codes = table, np.arange(room)
        self.latest = np.where(self.codes < n, self.codes, unseen)  # a new code starts as unseen


class LiveTable:
    """One version of a table. It can be indexed by codes, and its length stays the fit's."""

    def __init__(self, store: _Store, n_fitted: int, n_codes: int) -> None:
        self._store, self._n_fitted, self._n_codes = store, n_fitted, n_codes
        self._length = store.length

    @classmethod
    def of(cls, table: Array) -> "LiveTable":
        return cls(_Store(table, len(table) + UNSEEN, 0), len(table), len(table))

    def __len__(self) -> int:
        return self._n_fitted

    def __getitem__(self, codes: Array) -> Array:
        places = self._store.latest.take(codes, mode="clip")
        if self._store.length != self._length:  # a later version has been made, perhaps just now
            places = self._own_latest.take(codes, mode="clip")
        return self._store.rows[places]

    @cached_property
    def _own_latest(self) -> Array:
        latest = np.full(self._n_codes + 1, -1)
        np.maximum.at(latest, self._store.codes[: self._length], np.arange(self._length))
        return np.where(latest < 0, self._n_fitted + UNSEEN, latest)

    def with_rows(self, codes: Array, rows: Array) -> "LiveTable":
        """The next version. The codes rise. Only one thread may call this at a time."""
        store, n_codes = self._store, max(self._n_codes, int(codes[-1]) + 1)
        is_full = max(store.length + len(codes), n_codes) >= len(store.rows)
        if is_full or store.length != self._length:
            store = _Store(self[np.arange(n_codes)], self._n_fitted + UNSEEN, len(codes))
        start, stop = store.length, store.length + len(codes)
        store.length = stop  # first, so that readers of earlier versions know to look for their own
        store.rows[start:stop], store.codes[start:stop] = rows, codes
        store.latest[codes] = np.arange(start, stop)
        return LiveTable(store, self._n_fitted, n_codes)


def is_live(model: Model) -> bool:
    return any(isinstance(column.effects, LiveTable) for column in model.effects.levels)


def _with_tables(model: Model, change: Callable[[Any, tuple[int, ...]], Any]) -> Model:
    """Apply change(table, its columns) to every table that an update may write."""

    def of_levels(column: LevelEffects) -> LevelEffects:
        assert column.precision is not None
        features = column.features
        return replace(
            column,
            effects=change(column.effects, features),
            sizes=change(column.sizes, features),
            precision=replace(column.precision, rows=change(column.precision.rows, features)),
            recent=None if column.recent is None else change(column.recent, features),
        )

    def by_side(tables: tuple[Array, ...], features: tuple[int, ...]) -> tuple[Array, ...]:
        return tuple(change(table, (j,)) for table, j in zip(tables, features, strict=True))

    factors = tuple(
        replace(f, means=by_side(f.means, f.features), variances=by_side(f.variances, f.features))
        for f in model.effects.factors
    )
    effects = replace(
        model.effects, levels=tuple(map(of_levels, model.effects.levels)), factors=factors
    )
    if (scales := model.scales) is not None:
        names = "values", "observed", "expected"
        tilts = {
            j: replace(column, **{name: change(getattr(column, name), (j,)) for name in names})
            for j, column in scales.tilts.items()
        }
        scales = replace(scales, tilts=tilts)
    return replace(model, effects=effects, scales=scales)


def as_live(model: Model) -> Model:
    return model if is_live(model) else _with_tables(model, lambda table, _: LiveTable.of(table))


def settled(model: Model) -> Model:
    """The same model with plain tables, and with any added levels among the schema's own."""
    if not is_live(model):
        return model
    schema = model.schema
    n_added = {j: added.n for j, added in schema.added.items()}

    def in_order(table: LiveTable, features: tuple[int, ...]) -> Array:
        n, more = len(table), n_added.get(features[0], 0) if len(features) == 1 else 0
        return table[np.r_[: n + UNSEEN, n : n + more, n + UNSEEN : n]]

    def with_new_keys(column: LevelEffects) -> LevelEffects:
        if column.pairs is None:
            return column
        parts = zip(np.divmod(column.pairs.keys, column.pairs.radix), column.features, strict=True)
        first, second = (
            np.where(codes < schema.unseen_code(j), codes, codes + n_added.get(j, 0))
            for codes, j in parts
        )
        radix = column.pairs.radix + n_added.get(column.features[1], 0)
        return replace(column, pairs=Pairs(first * radix + second, radix))

    def longer(by_column: dict[int, list[Any]]) -> dict[int, list[Any]]:
        return {
            j: old + schema.added[j].levels if j in n_added else old for j, old in by_column.items()
        }

    model = _with_tables(model, in_order)
    return replace(
        model,
        schema=replace(
            schema, levels=longer(schema.levels), identifiers=longer(schema.identifiers), added={}
        ),
        effects=replace(model.effects, levels=tuple(map(with_new_keys, model.effects.levels))),
    )

"""Everything that a fit learns."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from .._inputs.features import Features, is_kernel_ready
from .._inputs.few_rows import level_codes, read_few_rows
from .._inputs.schema import Schema
from .._inputs.table import Table
from .._utils.math import Array
from .._utils.record import record
from .adjustments.base import Adjustment
from .adjustments.varying import Varying
from .calibration import Calibration, Link
from .declared import with_tables
from .effects import Effects
from .effects.table import LevelTable
from .ensemble import Ensemble
from .part import Part, Rows
from .sketch import Sketch


@record
class Automatic:
    """What "auto" meant at the first fit, which a warm start keeps."""

    n_estimators: int
    learning_rate: float
    subsample: float
    max_features: float
    max_depth: int


@record
class Seen:
    """What a run remembers of all its training rows, so that a warm start can weigh new ones."""

    totals: Array  # the weight of each rank, in rows
    thresholds: Array  # the loss's own, or else those of least absolute error, on all those rows
    cost: str  # a key for the cost, if any, that set the model's thresholds


@record
class History:
    """One run, round by round, with what a warm start needs to go on."""

    loss: str
    learner: str
    automatic: Automatic
    train_loss: Array
    eval_loss: Array | None
    thresholds: Array  # (rounds, K - 1)
    metric: str | None = None
    eval_metric: Array | None = None
    seen: Seen | None = None  # models before format 3 lack it

    @property
    def own_thresholds(self) -> Array:
        return (self.thresholds[-1] if self.seen is None else self.seen.thresholds).copy()


@record
class Blend:
    """What cross-validation chose."""

    weights: dict[str, float]
    results: dict[str, Array]
    importances: Array


@record
class Model:
    """A single run has a history, and ORBoostCV a blend."""

    schema: Schema
    effects: Effects
    classes: Array
    ensemble: Ensemble
    thresholds: Array
    calibration: Calibration
    history: History | None = None
    blend: Blend | None = None
    varying: Varying | None = None
    adjustments: tuple[Adjustment, ...] = ()  # in the order in which they apply
    sketch: Sketch | None = None  # older models may lack it

    @property
    def link(self) -> Link:
        return self.calibration.link

    @property
    def parts(self) -> tuple[Part, ...]:
        return *self.effects.parts, *self.adjustments

    @property
    def is_live(self) -> bool:
        """Whether an update has made its tables ones that later updates can append to."""
        return next((table.is_live for part in self.parts for table in part.tables), False)

    def _with_tables(self, change: Callable[[LevelTable], LevelTable]) -> "Model":
        effects = tuple(with_tables(effect, change) for effect in self.effects)
        adjustments = tuple(with_tables(adjustment, change) for adjustment in self.adjustments)
        return replace(self, effects=replace(self.effects, parts=effects), adjustments=adjustments)

    def as_live(self) -> "Model":
        return self if self.is_live else self._with_tables(LevelTable.as_live)

    def settled(self) -> "Model":
        """The same model with plain tables, and with any added levels among the schema's own."""
        if not self.is_live:
            return self
        model = self._with_tables(lambda table: table.settled(self.schema))
        return replace(model, schema=self.schema.settled())

    @cached_property
    def movers(self) -> list[Adjustment]:
        """The adjustments that move the potential."""
        return [adjustment for adjustment in self.adjustments if adjustment.moves_potential]

    @cached_property
    def always_adjusting(self) -> list[Adjustment]:
        """Those that have work to do even for rows with no unknown value."""
        return [adjustment for adjustment in self.adjustments if not adjustment.is_idle]

    def potential(self, sums: Array, rows: Rows) -> Array:
        """The rows' potentials, given the ensemble's sums."""
        for adjustment in self.movers:
            sums = adjustment.potential(sums, rows)
        return sums

    def quick_block(self, X: Any) -> tuple[Array, Rows] | None:
        """The ensemble's columns and the rows themselves, if X is small and plain enough to skip `features`."""
        schema = self.schema
        codes: dict[int, Array] | None = {}
        if type(X) is np.ndarray:
            fits = schema.is_numeric and X.ndim == 2 and X.shape[1] == len(schema.kinds)
            block = (
                X if fits and len(X) <= self.ensemble.serial_rows and is_kernel_ready(X) else None
            )
        else:
            block = None if self.effects.word_features else read_few_rows(X, schema)
        if block is not None and schema.all_levels:
            codes = level_codes(block, schema)
        if block is None or codes is None:
            return None
        for j, n_split in schema.n_split.items():
            if not n_split:
                block[:, j] = np.nan
            elif n_split < len(schema.levels[j]) or not schema.has_few_levels(j):
                block[codes[j] >= n_split, j] = np.nan
        rows = Rows(block.T.__getitem__, codes.__getitem__)
        if self.effects.parts:
            block = np.concatenate([block, np.array(self.effects.transform(rows)).T], axis=1)
            rows.column = block.T.__getitem__
        return block, rows

    def features(self, table: Table, owner: str) -> Features:
        """The columns that the ensemble reads."""
        return self.effects.extend(Features(self.with_times(table), self.schema, owner))

    def with_times(self, table: Table) -> Table:
        """A table with names may leave out the column of times, which are then missing."""
        names = self.schema.names
        j = self.effects.time_feature
        if j is None or not names or not table.names:
            return table
        name = names[j]
        is_left_out = name not in table.names and not self.schema.name_set.isdisjoint(table.names)
        if table.absent_keys:
            others = {key: row for key, row in table.absent_keys.items() if key != name}
            table = replace(table, absent_keys=others)
        return table.with_blank(name) if is_left_out else table

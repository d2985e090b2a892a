"""Everything that a fit learns."""

from dataclasses import replace
from typing import Any

import numpy as np

from .._inputs.features import Features, is_kernel_ready
from .._inputs.few_rows import level_codes, read_few_rows
from .._inputs.schema import Schema
from .._inputs.table import Table
from .._utils.math import Array
from .._utils.record import record
from .calibration import Calibration, Link
from .effects import Effects
from .ensemble import Ensemble
from .levels import Codes
from .raters import Scales, Widening
from .sketch import Sketch
from .unknowns import Unknowns
from .varying import Varying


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
    scales: Scales | None = None
    widening: Widening | None = None
    unknowns: Unknowns | None = None
    sketch: Sketch | None = None  # older models may lack it

    @property
    def link(self) -> Link:
        return self.calibration.link

    def quick_block(self, X: Any) -> tuple[Array, Codes] | None:
        """The ensemble's columns and the rows' codes, if X is small and plain enough to skip `features`."""
        schema = self.schema
        codes: dict[int, Array] | None = {}
        if type(X) is np.ndarray:
            fits = schema.is_numeric and X.ndim == 2 and X.shape[1] == len(schema.kinds)
            block = (
                X if fits and len(X) <= self.ensemble.serial_rows and is_kernel_ready(X) else None
            )
        else:
            block = None if self.effects.texts else read_few_rows(X, schema)
        if block is not None and schema.all_levels:
            codes = level_codes(block, schema)
        if block is None or codes is None:
            return None
        for j, n_split in schema.n_split.items():
            if not n_split:
                block[:, j] = np.nan
            elif n_split < len(schema.levels[j]) or not schema.has_few_levels(j):
                block[codes[j] >= n_split, j] = np.nan
        if self.effects.columns:
            values = self.effects.level_values(codes.__getitem__, block.T.__getitem__)
            block = np.concatenate([block, np.array(self.effects.arrange(values)).T], axis=1)
        return block, codes.__getitem__

    def features(self, table: Table, owner: str) -> Features:
        """The columns that the ensemble reads."""
        return self.effects.extend(Features(self.with_times(table), self.schema, owner))

    def with_times(self, table: Table) -> Table:
        """A table with names may leave out the column of times, which are then missing."""
        names, clock = self.schema.names, self.effects.clock
        if clock is None or not names or not table.names:
            return table
        name = names[clock.feature]
        is_left_out = name not in table.names and not self.schema.name_set.isdisjoint(table.names)
        if table.absent_keys:
            others = {key: row for key, row in table.absent_keys.items() if key != name}
            table = replace(table, absent_keys=others)
        return table.with_blank(name) if is_left_out else table

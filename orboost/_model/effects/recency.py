"""Random intercepts in time, with each level's recent means and a clock that says what is now.

A row is predicted from all that the model knows. If its time is earlier, or missing, it is taken to
happen now. _training/effects/recency.py makes the same columns of the training rows.
"""

import sys
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np

from ..._inputs.schema import Schema
from ..._utils.fields import LARGEST, Fields
from ..._utils.math import Array, log
from ..._utils.record import record
from ..declared import EFFECT_RANGE, NOT_NEGATIVE, Feature, Field, Number, Record
from ..graph import Graph, GraphRows, gather
from ..part import NewRows, Rows
from .base import ByRole, DerivedColumn
from .intercepts import LEVEL_EFFECT, RandomIntercepts
from .table import touched

# The columns of a level's "recent" entry: its effect as its last few rows have it, and as its last
# few dozen do; their mean squared surprise; and the time of the last, or NaN.
FAST, SLOW, SQUARE, LAST = range(4)

# The roles of derived columns: for each column of levels, and then once.
FAST_CHANGE = "fast_change"
SLOW_CHANGE = "slow_change"
LEVEL_SPREAD = "level_spread"
LEVEL_GAP = "level_gap"
OVERALL_LEVEL = "overall_level"
MODEL_GAP = "model_gap"

_ANY_TIME = (-sys.float_info.max, sys.float_info.max)
_LONGEST_SPAN = 1e300  # in units
# The present is the span of time that the overall level averages over, which is a twentieth of a
# large training log. An earlier row is late, and a jump of so many presents is taken for a mistake.
_FAR_PRESENTS = 100
_LEVEL_PRIOR_ROWS = (
    20  # late rows that count as much as today's overall level, in setting their own
)


@record
class Clock:
    """The time of the latest row, and the running mean of what nothing else explains."""

    FIELDS: ClassVar[dict[str, Field]] = {
        "feature": Feature(has_levels=False),
        "now": Number(_ANY_TIME),
        "unit": Number((1e-300, _ANY_TIME[1])),
        "level": Number(EFFECT_RANGE),
        "gain": Number(NOT_NEGATIVE),
    }

    feature: int
    now: float
    unit: float  # the mean time between two training rows
    level: float
    gain: float  # the share that a row of weight 1 has in `level`

    def gaps(self, later: Array, earlier: Array | float) -> Array:
        """log(1 + the time between, in units). It is NaN where nothing came earlier."""
        spans = np.minimum(later / self.unit - earlier / self.unit, _LONGEST_SPAN)
        return np.where(np.isnan(spans), np.nan, log(1 + spans))

    def level_values(self, j: int, effects: Array, recent: Array, times: Array) -> ByRole:
        """One column's derived columns, from each row's effect and "recent" entry as they stood."""
        return {
            (FAST_CHANGE, j): recent[:, FAST] - effects,
            (SLOW_CHANGE, j): recent[:, SLOW] - effects,
            (LEVEL_SPREAD, j): recent[:, SQUARE],
            (LEVEL_GAP, j, self.feature): self.gaps(times, recent[:, LAST]),
        }

    def values(self, times: Array, level: Array | float, last: Array | float) -> ByRole:
        """The other derived columns, from the overall level and the last known row's time."""
        return {
            (OVERALL_LEVEL, self.feature): np.broadcast_to(level, times.shape),
            (MODEL_GAP, self.feature): self.gaps(times, last),
        }


@record
class Recency(RandomIntercepts):
    """The effects of a fit in time. It has a clock even if no column has levels."""

    KIND = "recency"
    FIELDS: ClassVar[dict[str, Field]] = RandomIntercepts.FIELDS | {"clock": Record(Clock)}

    clock: Clock

    def check(self, section: Fields) -> None:
        for table in self.tables:
            fits = {"rows", "recent"} <= set(table.arrays) and table.pairs is None
            section.require(fits, "by_column", "must be timed tables of one column each")
            recent = table["recent"]
            fits = (np.abs(recent[:, :LAST]) < LARGEST).all() and not np.isinf(recent).any()
            section.require(fits, "by_column", "must have finite recent values")

    @property
    def columns(self) -> Sequence[DerivedColumn]:
        time = (self.clock.feature,)
        own = []
        for column in self.by_column:
            roles = FAST_CHANGE, SLOW_CHANGE, LEVEL_SPREAD
            own += [DerivedColumn(role, column.features) for role in roles]
            own.append(DerivedColumn(LEVEL_GAP, column.features + time, is_gap=True))
        own.append(DerivedColumn(OVERALL_LEVEL, time, is_additive=True))
        own.append(DerivedColumn(MODEL_GAP, time, is_gap=True))
        return [*super().columns, *(replace(column, goes_last=True) for column in own)]

    @property
    def now(self) -> float:
        return self.clock.now

    def read_as(self, feature: int) -> str | None:
        return "time" if feature == self.clock.feature else None

    def transform(self, rows: Rows) -> ByRole:
        clock = self.clock
        times = np.fmax(rows.column(clock.feature).astype(np.float64), clock.now)
        values = super().transform(rows) | clock.values(times, clock.level, clock.now)
        for column in self.by_column:
            j = column.features[0]
            recent = column.table["recent"][rows.codes(j)]
            values |= clock.level_values(j, values[LEVEL_EFFECT, j], recent, times)
        return values

    def additive_values(self, rows: Rows) -> ByRole:
        level = np.full(len(rows.column(self.clock.feature)), self.clock.level)
        return super().additive_values(rows) | {(OVERALL_LEVEL, self.clock.feature): level}

    def all_values(self, column: DerivedColumn) -> Array:
        if column.role == OVERALL_LEVEL:
            return np.array([self.clock.level])
        return super().all_values(column)

    def variance(self, rows: Rows) -> Array | None:
        if not self.by_column:
            return np.zeros(len(rows.column(self.clock.feature)))
        return super().variance(rows)

    def update(self, new: NewRows) -> Self:
        clock = self.clock
        present = clock.unit / (max(clock.gain, 1e-300) * new.row_weight)
        _refuse_far_times(new.times, clock.now, max(_FAR_PRESENTS * present, new.usual_pause))
        n_late = int(new.times.searchsorted(clock.now - present))
        if not n_late:
            by_column, level = self._absorbed(new, overall=(clock.level, clock.gain))
            clock = replace(clock, now=max(clock.now, float(new.times[-1])), level=level)
            return replace(self, by_column=by_column, clock=clock)
        backfilled = self._with_late_rows(new.where(np.arange(n_late)))
        if n_late == len(new.times):
            return backfilled
        return backfilled.update(new.where(np.arange(n_late, len(new.times))))

    def _with_late_rows(self, late: NewRows) -> Self:
        """Let rows from before the present move the long-run effects, and nothing that is recent.

        They are measured against their own overall level, which may not have been today's.
        """
        known = sum(super().additive_values(late.rows).values(), self.clock.level)
        surprises = late.targets - late.intercept - known
        weights = late.weights / late.row_weight
        level = self.clock.level + (weights * surprises).sum() / (weights.sum() + _LEVEL_PRIOR_ROWS)
        by_column = []
        absorbed = self._absorbed(late, overall=(float(level), self.clock.gain))[0]
        for old, column in zip(self.by_column, absorbed, strict=True):
            codes = touched(old.table.codes(late.rows))[0]
            before = old.table["recent"][codes]
            after = column.table["recent"][codes]
            # A level whose latest row is among these has no more recent means to keep.
            recent = np.where((after[:, LAST] == before[:, LAST])[:, None], before, after)
            by_column.append(replace(column, table=column.table.with_rows(codes, recent=recent)))
        return replace(self, by_column=tuple(by_column))

    def to_onnx(self, graph: Graph, rows: GraphRows, schema: Schema) -> ByRole:
        clock = self.clock
        given = rows.number(clock.feature)
        times = graph("Where", graph("Greater", given, clock.now), given, clock.now)

        def gaps(earlier: Any) -> str:
            spans = graph("Sub", graph("Div", times, clock.unit), earlier)
            spans = graph("Where", graph("Greater", spans, _LONGEST_SPAN), _LONGEST_SPAN, spans)
            return graph("Log", graph("Add", spans, 1.0))

        values = super().to_onnx(graph, rows, schema)
        values[OVERALL_LEVEL, clock.feature] = graph(
            "Where", graph("IsNaN", times), times, clock.level
        )
        values[MODEL_GAP, clock.feature] = gaps(clock.now / clock.unit)
        for table in self.tables:
            j = table.features[0]
            recent = table["recent"]
            never = np.full(len(recent), np.nan)
            for key, by_level in clock.level_values(j, table["effects"], recent, never).items():
                values[key] = gather(graph, by_level, rows.codes(j))
            last = gather(graph, recent[:, LAST] / clock.unit, rows.codes(j))
            values[LEVEL_GAP, j, clock.feature] = gaps(last)
        return values


def _refuse_far_times(times: Array, now: float, longest: float) -> None:
    """One wrong date in the far future would make every later row seem late. The times rise."""
    if times[-1] - now <= longest:
        return
    jumps = np.diff(np.maximum(times, now), prepend=now)
    if jumps.max() > longest:
        raise ValueError(
            "The time of some row lies beyond all those before it by many times the span of the "
            "training rows. Correct that date. If it is right, the model is too old to update, so "
            "fit it again."
        )

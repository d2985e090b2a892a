"""Random intercepts: an effect for each level of the columns of high cardinality.

This is target encoding by a mixed model. The effects of several columns are crossed, so they are
fitted and updated together, and each is shrunk towards 0 the more, the fewer rows its level has.
"""

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar, Self

import numpy as np

from ... import _core
from ..._inputs.schema import Schema
from ..._utils.fields import LARGEST, Fields
from ..._utils.math import Array, log, starts_of
from ..._utils.record import record
from ..declared import EFFECT_RANGE, NOT_NEGATIVE, Field, Nullable, Number, Numbers, Record, Records
from ..graph import Graph, GraphRows, gather
from ..part import NewRows, Rows
from .base import Add, ByRole, DerivedColumn, Effect, shares_of_sum
from .table import ByLevel, LevelTable, Table, touched

LEVEL_EFFECT = "level_effect"
LEVEL_SIZE = "level_size"
EFFECT_SUM = "effect_sum"
# The columns of a state, as in src/effects/absorb.pxi.
EFFECT = 0
ROWS = 1
RECENT = slice(2, 6)


@record
class Precision:
    """How well a column's effects are known. Each has the variance prior * (1 - what it keeps)."""

    FIELDS: ClassVar[dict[str, Field]] = {
        "penalty": Number((1e-30, LARGEST)),
        "prior": Number((1e-30, LARGEST)),
        "noise": Number(NOT_NEGATIVE),
        "size_rule": Numbers((3,), NOT_NEGATIVE),
    }

    penalty: float  # a level keeps rows / (rows + penalty) of its mean residual
    prior: float  # the variance of the levels' true effects
    noise: float  # the variance of a row about its effects
    size_rule: Array  # a size is log(1 + rows * the first, held between the other two)

    def variances(self, rows: Array) -> Array:
        return self.prior * self.penalty / (rows.astype(np.float64) + self.penalty)

    def sizes(self, rows: Array) -> Array:
        scale, least, most = self.size_rule.tolist()
        return log(1 + np.minimum(np.maximum(rows * scale, least), most))


@record
class Intercepts:
    """The effects of one column's levels, or of the pairs of two columns' levels."""

    FIELDS: ClassVar[dict[str, Field]] = {
        "table": Table(
            {
                "effects": ByLevel(EFFECT_RANGE),
                # log(1 + rows), by which a learner can tell how far to trust the effect
                "sizes": ByLevel(EFFECT_RANGE),
                "rows": ByLevel(NOT_NEGATIVE, is_optional=True),  # their weight, if `precision`
                "recent": ByLevel(None, lambda _: (4,), np.float64, is_optional=True),  # recency.py
            },
            may_be_of_pairs=True,
        ),
        "variance": Number(NOT_NEGATIVE),
        "precision": Nullable(Record(Precision)),
    }

    table: LevelTable
    variance: float  # of the effects over the training rows
    precision: Precision | None  # models before format 3 lack it

    def check(self, section: Fields) -> None:
        fits = (self.precision is not None) == ("rows" in self.table.arrays)
        section.require(fits, "precision", "must go with the table's rows")

    @property
    def features(self) -> tuple[int, ...]:
        return self.table.features

    def posterior_variance(self, codes: Array) -> Array:
        """Of these levels' effects. A missing level has the prior variance, as an unseen one does."""
        assert self.precision is not None
        rows = np.where(self.table.is_missing(codes), 0, self.table["rows"][codes])
        return self.precision.variances(rows)

    @property
    def posterior_variances(self) -> Array:
        """The same for every entry of a settled table."""
        return self.posterior_variance(np.arange(len(self.table["effects"])))


def absorb(
    by_column: Sequence[Intercepts],
    rows: tuple[Array, Array, Array, Array],
    overall: tuple[float, float],
    states: Array,
    is_fixed: Array,
    trail: Array | None = None,
) -> Array:
    """Take rows into their levels' states, in place, by Kalman's update.

    `rows` are each row's indices in `states`, and their targets, weights and times. `overall` is the
    running mean of all the rows, and the share that a row has in it. Returns it after each row.
    """
    precisions = [column.precision for column in by_column if column.precision]
    penalties = np.array([precision.penalty for precision in precisions])
    noise = precisions[0].prior * precisions[0].penalty if precisions else 1.0
    return _core.absorb_effects(
        *rows, penalties, noise, *overall, states, is_fixed.view(np.uint8), trail
    )


@record
class RandomIntercepts(Effect):
    """The crossed effects of some columns' levels."""

    KIND = "intercepts"
    FIELDS: ClassVar[dict[str, Field]] = {"by_column": Records(Intercepts)}

    by_column: tuple[Intercepts, ...]

    def check(self, section: Fields) -> None:
        is_timed = any("recent" in column.table.arrays for column in self.by_column)
        section.require(self.by_column and not is_timed, "by_column", "must be untimed tables")

    @functools.cached_property
    def _sum_features(self) -> tuple[int, ...]:
        return tuple(dict.fromkeys(j for column in self.by_column for j in column.features))

    @property
    def columns(self) -> Sequence[DerivedColumn]:
        columns = []
        for column in self.by_column:
            is_single = column.table.pairs is None
            columns.append(DerivedColumn(LEVEL_EFFECT, column.features, is_additive=is_single))
            columns.append(DerivedColumn(LEVEL_SIZE, column.features, is_count=True))
        if len(self.by_column) > 1:
            columns.append(DerivedColumn(EFFECT_SUM, self._sum_features, is_sum=True))
        return columns

    def describe(self, feature: int) -> list[str]:
        tables = (column.table for column in self.by_column if feature in column.features)
        return ["an effect for each pair" if table.pairs else "an effect" for table in tables]

    def transform(self, rows: Rows) -> ByRole:
        values = ByRole()
        for column in self.by_column:
            table = column.table
            codes = table.codes(rows)
            values[LEVEL_EFFECT, *table.features] = table.arrays["effects"][codes]
            values[LEVEL_SIZE, *table.features] = table.arrays["sizes"][codes]
        return values

    def additive_values(self, rows: Rows) -> ByRole:
        tables = (column.table for column in self.by_column if column.table.pairs is None)
        return {(LEVEL_EFFECT, *t.features): t["effects"][t.codes(rows)] for t in tables}

    def all_values(self, column: DerivedColumn) -> Array:
        return next(table["effects"] for table in self.tables if table.features == column.features)

    def sums(self, values: ByRole, add: Add) -> ByRole:
        if len(self.by_column) < 2:
            return {}
        effects = [values[LEVEL_EFFECT, *column.table.features] for column in self.by_column]
        return {(EFFECT_SUM, *self._sum_features): functools.reduce(add, effects)}

    def variance(self, rows: Rows) -> Array | None:
        if not all(column.precision for column in self.by_column):
            return None
        terms = [column.posterior_variance(column.table.codes(rows)) for column in self.by_column]
        return functools.reduce(np.add, terms)

    def attribute(self, column: DerivedColumn, rows: Rows | None) -> Array:
        if column.role != EFFECT_SUM:
            return super().attribute(column, rows)
        variances = self._by_feature([one.variance + 1e-12 for one in self.by_column])
        if rows is None:
            return variances / variances.sum()
        effects = [one.table["effects"][one.table.codes(rows)] for one in self.by_column]
        return shares_of_sum(self._by_feature(effects), variances)

    def _by_feature(self, by_column: Sequence[Array | float]) -> Array:
        """Add up some values of each table by the user's column. A pair's value is halved."""
        totals = np.zeros((*np.shape(by_column[0]), len(self._sum_features)))
        for column, values in zip(self.by_column, by_column, strict=True):
            for j in column.features:
                totals[..., self._sum_features.index(j)] += values / len(column.features)
        return totals

    def update(self, new: NewRows) -> Self:
        return replace(self, by_column=self._absorbed(new, overall=(0.0, 0.0))[0])

    def _absorbed(
        self, new: NewRows, overall: tuple[float, float]
    ) -> tuple[tuple[Intercepts, ...], float]:
        """The tables after some rows, and the running mean of all the rows: see `absorb`."""
        tables = [column.table for column in self.by_column]
        codes, indices = zip(*(touched(table.codes(new.rows)) for table in tables), strict=True)
        starts = starts_of([len(some) for some in codes])
        spans = list(map(slice, starts, starts[1:]))
        states = np.zeros((starts[-1], RECENT.stop))
        is_fixed = np.empty(starts[-1], bool)
        for table, some, span in zip(tables, codes, spans, strict=True):
            states[span, EFFECT] = table["effects"][some]
            states[span, ROWS] = table["rows"][some]
            is_fixed[span] = table.is_unknown(some)
            if "recent" in table.arrays:  # in time, missing values have a history of their own
                states[span, RECENT] = table["recent"][some]
                is_fixed[span] &= ~table.is_missing(some)
        targets = new.targets - new.intercept
        rows = np.column_stack(indices) + starts[:-1], targets, new.weights, new.times
        means = absorb(self.by_column, rows, overall, states, is_fixed)
        by_column = tuple(
            _with_states(column, some, states[span], is_fixed[span])
            for column, some, span in zip(self.by_column, codes, spans, strict=True)
        )
        return by_column, float(means[-1])

    def to_onnx(self, graph: Graph, rows: GraphRows, schema: Schema) -> ByRole:
        values = ByRole()
        for table in self.tables:
            codes = table.codes_in_graph(graph, rows, schema)
            values[LEVEL_EFFECT, *table.features] = gather(graph, table["effects"], codes)
            values[LEVEL_SIZE, *table.features] = gather(graph, table["sizes"], codes)
        return values

    def variance_in_onnx(self, graph: Graph, rows: GraphRows, schema: Schema) -> list[str]:
        return [
            gather(graph, one.posterior_variances, one.table.codes_in_graph(graph, rows, schema))
            for one in self.by_column
        ]


def _with_states(column: Intercepts, codes: Array, states: Array, is_fixed: Array) -> Intercepts:
    assert column.precision is not None
    table = column.table
    sizes = np.where(is_fixed, table["sizes"][codes], column.precision.sizes(states[:, ROWS]))
    arrays = {"effects": states[:, EFFECT], "sizes": sizes, "rows": states[:, ROWS]}
    if "recent" in table.arrays:
        arrays["recent"] = states[:, RECENT]
    return Intercepts(table.with_rows(codes, **arrays), column.variance, column.precision)

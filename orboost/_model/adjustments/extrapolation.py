"""Following updates that take an effect beyond the range that the trees were trained on.

A tree gives every value past its last cut the same leaf, so it cannot follow a drift that training
never saw. An effect is in standard deviations of the rank, though, so how far it lies beyond that
range can move the potential directly.
"""

from dataclasses import replace
from typing import ClassVar, Self

import numpy as np

from ... import _core
from ..._inputs.schema import Schema
from ..._utils.fields import Fields
from ..._utils.math import Array, on_grid
from ..._utils.record import record
from ..declared import NOT_NEGATIVE, Field, Flag, Known, Number, Numbers
from ..effects import Effects
from ..graph import Graph, GraphRows
from ..part import NewRows, Rows
from .base import Adjusted, Adjustment


def _by_column(known: Known) -> tuple[int]:
    return (len(known.columns),)


@record
class Extrapolation(Adjustment):
    """Some derived columns, each with the range that the ensemble knows."""

    KIND = "extrapolation"
    FIELDS: ClassVar[dict[str, Field]] = {
        "columns": Numbers((None,), NOT_NEGATIVE, np.int64),
        "lows": Numbers(_by_column),
        "highs": Numbers(_by_column),
        "slope": Number((0, 1e6)),
        "is_reached": Flag(),
    }

    columns: Array
    lows: Array
    highs: Array
    slope: float  # the potential that raises the mean rank by one standard deviation
    is_reached: bool = False  # some update has gone beyond a range; until then there is no work

    def check_effects(self, effects: Effects, section: Fields) -> None:
        allowed = {column.index for column in effects.columns if column.is_additive}
        fits = len(self.columns) and set(self.columns.tolist()) <= allowed
        section.require(fits, "columns", "must be those of effects")

    @property
    def moves_potential(self) -> bool:
        return self.is_reached

    @property
    def is_idle(self) -> bool:
        return not self.is_reached

    def _moves(self, rows: Rows) -> Array:
        """Of the potential, for each row and column."""
        values = np.column_stack([rows.column(j) for j in self.columns.tolist()])
        inside = np.minimum(np.maximum(values, self.lows), self.highs)
        return on_grid(self.slope * (values - inside))

    def potential(self, sums: Array, rows: Rows) -> Array:
        return sums + self._moves(rows).sum(axis=1) if self.is_reached else sums

    def apply(
        self, adjusted: Adjusted[Array], rows: Rows, effects: Effects, schema: Schema
    ) -> None:
        adjusted.potential = self.potential(adjusted.potential, rows)

    def attribute(self, sums: Array, rows: Rows, effects: Effects) -> dict[int, Array]:
        features = effects.feature_of[self.columns].tolist()
        return dict(zip(features, self._moves(rows).T, strict=True)) if self.is_reached else {}

    def update(self, new: NewRows) -> Self:
        if self.is_reached or not self._moves(new.as_updated()).any():
            return self
        return replace(self, is_reached=True)

    def to_onnx(
        self,
        graph: Graph,
        adjusted: Adjusted[str],
        rows: GraphRows,
        effects: Effects,
        schema: Schema,
    ) -> None:
        if self.is_reached:
            values = graph.columns(rows.matrix, self.columns)
            beyond = graph("Sub", values, graph.clip(values, self.lows, self.highs))
            moves = graph.rounded(graph("Mul", beyond, self.slope), _core.POTENTIAL_GRID)
            adjusted.potential = graph("Add", adjusted.potential, graph.row_sums(moves))

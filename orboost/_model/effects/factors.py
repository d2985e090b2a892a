"""Matrix factorisation: two columns' levels as vectors (b, U) and (b, V).

A row scores b + b + U . V, which is how a user comes to like one kind of item.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar, Self

import numpy as np

from ... import _core
from ..._inputs.schema import Schema
from ..._utils.fields import LARGEST, Fields
from ..._utils.math import Array
from ..._utils.record import record
from ..declared import EFFECT_RANGE, Field, Flag, Number
from ..graph import Graph, GraphRows, gather
from ..part import NewRows, Rows
from .base import ByRole, DerivedColumn, Effect, shares_of_sum
from .table import ByLevel, LevelTable, Table, touched

FACTOR_GRID = 2.0**12  # factors are multiples of 1 / this, so that a row's score is exact
FACTOR_SCORE = "factor_score"
FACTOR_PRODUCT = "factor_product"

# The parts of a level's entry.
_BIAS = slice(1)
_VECTOR = slice(1, None)
_SIDE = Table(
    {
        "means": ByLevel(EFFECT_RANGE, lambda _: (None,)),
        "variances": ByLevel((0, EFFECT_RANGE[1]), lambda _: (None,)),
    }
)


def product_variance(mean: Array, other_mean: Array, variance: Array, other: Array) -> Array:
    """The variance of the product of two independent values, to first order.

    The term of second order would mostly count factors that have shrunk to nothing.
    """
    return mean**2 * other + other_mean**2 * variance


@record
class LatentFactors(Effect):
    """The posterior means and variances of two columns' vectors."""

    KIND = "factors"
    FIELDS: ClassVar[dict[str, Field]] = {
        "first": _SIDE,
        "second": _SIDE,
        "noise": Number((1e-30, LARGEST)),
        "has_variance": Flag(),
    }

    first: LevelTable
    second: LevelTable
    noise: float  # the variance of a row of weight 1 about its score
    has_variance: bool  # in time it does not, since the training rows had none to calibrate it on

    def check(self, section: Fields) -> None:
        section.require(len(set(self.features)) == 2, "second", "must be of another column")
        widths = {array.shape[1] for table in self.tables for array in table.arrays.values()}
        section.require(len(widths) == 1 and min(widths), "second", "must be as wide as first")

    @property
    def features(self) -> tuple[int, ...]:
        return self.first.features + self.second.features

    @property
    def columns(self) -> Sequence[DerivedColumn]:
        return [DerivedColumn(role, self.features) for role in (FACTOR_SCORE, FACTOR_PRODUCT)]

    def describe(self, feature: int) -> list[str]:
        return ["latent factors"] if feature in self.features else []

    def _by_row(self, name: str, rows: Rows) -> list[Array]:
        sides = self.first, self.second
        return [side.arrays[name][side.codes(rows)].astype(np.float64) for side in sides]

    def _parts(self, rows: Rows) -> tuple[Array, Array, Array]:
        """Each row's two b and its product U . V."""
        first, second = self._by_row("means", rows)
        return first[:, 0], second[:, 0], (first[:, 1:] * second[:, 1:]).sum(axis=1)

    def transform(self, rows: Rows) -> ByRole:
        first, second, product = self._parts(rows)
        return {
            (FACTOR_SCORE, *self.features): first + second + product,
            (FACTOR_PRODUCT, *self.features): product,
        }

    def variance(self, rows: Rows) -> Array | None:
        if not self.has_variance:
            return None
        means = self._by_row("means", rows)
        variances = self._by_row("variances", rows)
        return product_variance(*means, *variances)[:, _VECTOR].sum(axis=1)

    def attribute(self, column: DerivedColumn, rows: Rows | None) -> Array:
        if rows is None or column.role != FACTOR_SCORE:
            return super().attribute(column, rows)
        first, second, product = self._parts(rows)
        variances = [np.var(table["means"][:, 0], dtype=float) + 1e-12 for table in self.tables]
        parts = np.column_stack([first, second]) + product[:, None] / 2
        return shares_of_sum(parts, np.array(variances))

    def update(self, new: NewRows) -> Self:
        first_codes, first_indices = touched(self.first.codes(new.rows))
        second_codes, second_indices = touched(self.second.codes(new.rows))
        means, variances = (
            np.vstack([self.first[name][first_codes], self.second[name][second_codes]], dtype=float)
            for name in ("means", "variances")
        )
        n = len(first_codes)
        is_fixed = np.append(
            self.first.is_unknown(first_codes), self.second.is_unknown(second_codes)
        )
        indices = np.column_stack([first_indices, second_indices + n])
        _core.absorb_factors(
            indices, new.targets, new.weights, self.noise, means, variances, is_fixed.view(np.uint8)
        )
        means = np.rint(means * FACTOR_GRID) / FACTOR_GRID
        return replace(
            self,
            first=self.first.with_rows(first_codes, means=means[:n], variances=variances[:n]),
            second=self.second.with_rows(second_codes, means=means[n:], variances=variances[n:]),
        )

    def _in_graph(self, graph: Graph, rows: GraphRows, name: str, part: slice) -> list[str]:
        # A last coordinate of zeros keeps the width above zero, as the sums need.
        return [
            gather(graph, np.pad(table[name][:, part], ((0, 0), (0, 1))), rows.codes(j))
            for table, j in zip(self.tables, self.features, strict=True)
        ]

    def to_onnx(self, graph: Graph, rows: GraphRows, schema: Schema) -> ByRole:
        product = graph.row_sums(graph("Mul", *self._in_graph(graph, rows, "means", _VECTOR)))
        biases = graph.row_sums(graph("Add", *self._in_graph(graph, rows, "means", _BIAS)))
        return {
            (FACTOR_SCORE, *self.features): graph("Add", biases, product),
            (FACTOR_PRODUCT, *self.features): product,
        }

    def variance_in_onnx(self, graph: Graph, rows: GraphRows, schema: Schema) -> list[str]:
        if not self.has_variance:
            return []
        means = self._in_graph(graph, rows, "means", _VECTOR)
        variances = self._in_graph(graph, rows, "variances", _VECTOR)
        by_side = [graph("Mul", graph("Mul", means[i], means[i]), variances[1 - i]) for i in (0, 1)]
        return [graph.row_sums(graph("Sum", *by_side))]

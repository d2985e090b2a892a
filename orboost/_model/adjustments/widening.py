"""Flattening a row's logits by how little is known of its levels, as of a new user."""

import functools
from collections.abc import Callable
from typing import ClassVar

import numpy as np

from ..._inputs.schema import Schema
from ..._utils.fields import LARGEST, Fields
from ..._utils.math import Array, logistic
from ..._utils.record import record
from ..declared import NOT_NEGATIVE, Field, Nullable, Number, Numbers, Record
from ..effects import Effects
from ..graph import Graph, GraphRows
from ..part import Rows
from .base import Adjusted, Adjustment


def _factors(variance: Array, noise: float, typical: float) -> Array:
    return np.sqrt((noise + typical) / (noise + variance))[:, None]


def widen(adjusted: Adjusted[Array], variance: Array, noise: float, typical: float) -> None:
    """Multiply the logits by sqrt((noise + typical) / (noise + variance))."""
    factors = _factors(variance, noise, typical)
    adjusted.factors = factors if adjusted.factors is None else factors * adjusted.factors


def widen_in_onnx(
    graph: Graph, adjusted: Adjusted[str], variance: str, noise: float, typical: float
) -> None:
    factors = graph("Sqrt", graph("Div", noise + typical, graph("Add", variance, noise)))
    adjusted.factors = graph("Mul", factors, adjusted.factors) if adjusted.factors else factors


@record
class Staleness:
    """The variance that the world has gained since a model in time last heard of it.

    It rises with the time since then, and levels off, as that of a drift that reverts to its mean.
    """

    FIELDS: ClassVar[dict[str, Field]] = {
        "columns": Numbers((None,), NOT_NEGATIVE, np.int64),
        "half_gap": Number(),
        "variance": Number(NOT_NEGATIVE),
    }

    columns: Array  # gaps, of which the longest counts; the last is never missing
    half_gap: float  # at which it has reached half of its variance
    variance: float

    def of(self, column: Callable[[int], Array]) -> Array:
        gaps = functools.reduce(np.fmax, map(column, self.columns.tolist()), np.zeros(1))
        return self.variance * logistic(gaps - self.half_gap)

    def in_onnx(self, graph: Graph, matrix: str) -> str:
        *others, gaps = (graph.columns(matrix, [j]) for j in self.columns.tolist())
        for other in others:
            gaps = graph("Where", graph("Greater", other, gaps), other, gaps)
        return graph("Mul", graph.logistic(graph("Sub", gaps, self.half_gap)), self.variance)


@record
class Widening(Adjustment):
    """A row's variance is the noise plus the posterior variance of its effects, and any staleness."""

    KIND = "widening"
    FIELDS: ClassVar[dict[str, Field]] = {
        "noise": Number((1e-30, LARGEST)),
        "typical": Number(NOT_NEGATIVE),
        "least_vouched": Number((0, 1)),
        "slack": Number((0, 1)),
        "staleness": Nullable(Record(Staleness)),
    }

    noise: float
    typical: float  # the held-out rows' mean posterior variance
    least_vouched: float  # the least factor for which the held-out rows vouch for an interval
    slack: float = 0.0
    staleness: Staleness | None = None

    def vouching(self, so_far: tuple[float, float]) -> tuple[float, float]:
        return self.least_vouched, self.slack

    def check_effects(self, effects: Effects, section: Fields) -> None:
        section.require(effects.have_variance, "kind", "needs effects that have a variance")
        if self.staleness is not None:
            gaps = [column.index for column in effects.columns if column.is_gap]
            columns = self.staleness.columns.tolist()
            fits = gaps and set(columns) <= set(gaps) and columns[-1:] == gaps[-1:]
            section.require(fits, "staleness", "must read the gaps of a model in time")

    def factors(self, variance: Array) -> Array:
        return _factors(variance, self.noise, self.typical)

    def apply(
        self, adjusted: Adjusted[Array], rows: Rows, effects: Effects, schema: Schema
    ) -> None:
        variance = effects.variance(rows)
        if self.staleness is not None:
            variance = variance + self.staleness.of(rows.column)
        widen(adjusted, variance, self.noise, self.typical)

    def to_onnx(
        self,
        graph: Graph,
        adjusted: Adjusted[str],
        rows: GraphRows,
        effects: Effects,
        schema: Schema,
    ) -> None:
        terms = [
            term for effect in effects for term in effect.variance_in_onnx(graph, rows, schema)
        ]
        if self.staleness is not None:
            terms.append(self.staleness.in_onnx(graph, rows.matrix))
        widen_in_onnx(graph, adjusted, graph("Sum", *terms), self.noise, self.typical)

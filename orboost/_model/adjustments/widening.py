"""Flattening a row's logits by how little is known of its levels, as of a new user."""

from typing import ClassVar

import numpy as np

from ..._inputs.schema import Schema
from ..._utils.fields import LARGEST, Fields
from ..._utils.math import Array
from ..._utils.record import record
from ..declared import NOT_NEGATIVE, Field, Flag, Number
from ..effects import Effects
from ..graph import Graph, GraphRows
from ..part import Rows
from .base import Adjusted, Adjustment


def widen(adjusted: Adjusted[Array], variance: Array, noise: float, typical: float) -> None:
    """Multiply the logits by sqrt((noise + typical) / (noise + variance))."""
    factors = np.sqrt((noise + typical) / (noise + variance))[:, None]
    adjusted.factors = factors if adjusted.factors is None else factors * adjusted.factors


def widen_in_onnx(
    graph: Graph, adjusted: Adjusted[str], variance: str, noise: float, typical: float
) -> None:
    factors = graph("Sqrt", graph("Div", noise + typical, graph("Add", variance, noise)))
    adjusted.factors = graph("Mul", factors, adjusted.factors) if adjusted.factors else factors


@record
class Widening(Adjustment):
    """A row's variance is the noise plus the posterior variance of its effects."""

    KIND = "widening"
    FIELDS: ClassVar[dict[str, Field]] = {
        "noise": Number((1e-30, LARGEST)),
        "typical": Number(NOT_NEGATIVE),
        "is_pooled": Flag(),
    }

    noise: float
    typical: float  # the held-out rows' mean posterior variance
    is_pooled: bool = False  # every interval is calibrated on all those rows, as one

    @property
    def is_vouched_for(self) -> bool:
        return self.is_pooled

    def check_effects(self, effects: Effects, section: Fields) -> None:
        section.require(effects.have_variance, "kind", "needs effects that have a variance")

    def factors(self, variance: Array) -> Array:
        return np.sqrt((self.noise + self.typical) / (self.noise + variance))[:, None]

    def apply(
        self, adjusted: Adjusted[Array], rows: Rows, effects: Effects, schema: Schema
    ) -> None:
        widen(adjusted, effects.variance(rows), self.noise, self.typical)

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
        widen_in_onnx(graph, adjusted, graph("Sum", *terms), self.noise, self.typical)

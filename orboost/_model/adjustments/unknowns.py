"""How far a row's probabilities widen when one of its values is new, or is unexpectedly missing.

Held-out rows cannot vouch for such a row, since they had the value. Its potential lacks what the
column would have added, so the variance of that is added to the logistic noise.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import ClassVar, Self

import numpy as np

from ..._inputs.schema import Schema
from ..._utils.fields import Fields
from ..._utils.math import Array
from ..._utils.record import record
from ..declared import NOT_NEGATIVE, Field, Known, Number, Numbers
from ..effects import Effects
from ..effects.table import MISSING, UNSEEN
from ..graph import Graph, GraphRows
from ..part import Rows
from .base import Adjusted, Adjustment
from .widening import widen, widen_in_onnx

# A logistic distribution with a normal error of variance v added is nearly a logistic one whose
# logits are divided by sqrt(1 + v / this), as in MacKay's approximation.
_LOGISTIC_NOISE = 8 / math.pi
VARIANCE_GRID = 2.0**16  # the variances are multiples of 1 / this, so that their sums are exact


def _by_feature(known: Known) -> tuple[int]:
    return (len(known.features),)


@record
class Unknowns(Adjustment):
    """For some columns, the variance that an unknown value adds to a row's log-odds."""

    KIND = "unknowns"
    FIELDS: ClassVar[dict[str, Field]] = {
        "features": Numbers((None,), NOT_NEGATIVE, np.int64),
        "if_missing": Numbers(_by_feature, NOT_NEGATIVE),
        "if_new": Numbers(_by_feature, NOT_NEGATIVE),
        "typical": Number(NOT_NEGATIVE),
    }

    features: Array
    if_missing: Array  # or, in a column of text, if it has no words
    if_new: Array  # of a level that training lacked
    typical: float = 0.0  # the mean over the rows that `recalibrate` was given

    def check_effects(self, effects: Effects, section: Fields) -> None:
        fits = len(self.features) and self.features.max() < effects.n_features
        section.require(fits, "features", "must be some of the model's")

    @property
    def is_idle(self) -> bool:
        return not self.typical

    @cached_property
    def _variances(self) -> dict[int, tuple[float, float]]:
        variances = zip(self.if_missing.tolist(), self.if_new.tolist(), strict=True)
        return dict(zip(self.features.tolist(), variances, strict=True))

    def apply(
        self, adjusted: Adjusted[Array], rows: Rows, effects: Effects, schema: Schema
    ) -> None:
        total = None
        for j in rows.suspects:
            if j not in self._variances:
                continue
            if_missing, if_new = self._variances[j]
            if j in schema.levels and j not in effects.word_features:
                beyond = rows.codes(j) - schema.unseen_code(j)
                variance = if_new * (beyond == 0) + if_missing * (beyond == 1)
            else:
                variance = if_missing * are_missing(rows.column, effects, j)
            if variance.any():
                total = variance if total is None else total + variance
        if total is not None or self.typical:
            adjusted.unknown = np.zeros(len(adjusted.potential)) if total is None else total
            widen(adjusted, adjusted.unknown, _LOGISTIC_NOISE, self.typical)

    def recalibrated(self, unknown: Array | None, weights: Array) -> tuple[Self, float]:
        typical = 0.0 if unknown is None else float(np.average(unknown, weights=weights))
        scale = math.sqrt((_LOGISTIC_NOISE + typical) / (_LOGISTIC_NOISE + self.typical))
        return replace(self, typical=typical), scale

    def to_onnx(
        self,
        graph: Graph,
        adjusted: Adjusted[str],
        rows: GraphRows,
        effects: Effects,
        schema: Schema,
    ) -> None:
        flags = []
        variances = []
        numbers = {}
        for j, (if_missing, if_new) in self._variances.items():
            if j in effects.word_features:
                lengths = graph.columns(rows.matrix, [effects.length_indices[j]])
                flags.append(graph("Equal", lengths, 0.0))
                variances.append(if_missing)
            elif j in schema.levels:
                flags += [graph("Equal", rows.codes(j), np.int64(c)) for c in (MISSING, UNSEEN)]
                variances += [if_missing, if_new]
            else:
                numbers[j] = if_missing
        if numbers:
            flags.append(graph("IsNaN", graph.columns(rows.matrix, list(numbers))))
            variances += numbers.values()
        are_unknown = graph.as_doubles(graph("Concat", *flags, axis=1))
        variance = graph.row_sums(graph("Mul", are_unknown, np.array(variances)))
        widen_in_onnx(graph, adjusted, variance, _LOGISTIC_NOISE, self.typical)


def are_missing(column: Callable[[int], Array], effects: Effects, j: int) -> Array:
    """Whether each row's number is missing, or its text has no words."""
    if j in effects.word_features:
        return column(effects.length_indices[j]) == 0
    return np.isnan(column(j))

"""How far a row's probabilities widen when one of its values is new, or is unexpectedly missing.

Held-out rows cannot vouch for such a row, since they had the value. Its potential lacks what the
column would have added, so the variance of that is added to the logistic noise.
"""

import math
from collections.abc import Callable, Iterable
from functools import cached_property

import numpy as np

from .._inputs.schema import Schema
from .._utils.math import Array
from .._utils.record import record
from .effects import TEXT_LENGTH, Effects
from .levels import Codes
from .raters import Widening

# A logistic distribution with a normal error of variance v added is nearly a logistic one whose
# logits are divided by sqrt(1 + v / this), as in MacKay's approximation.
LOGISTIC_NOISE = 8 / math.pi
VARIANCE_GRID = 2.0**16  # the variances are multiples of 1 / this, so that their sums are exact


@record
class Unknowns:
    """For some columns, the variance that an unknown value adds to a row's log-odds."""

    features: Array
    if_missing: Array  # or, in a column of text, if it has no words
    if_new: Array  # of a level that training lacked
    typical: float = 0.0  # the mean over the rows that `recalibrate` was given

    @property
    def widening(self) -> Widening:
        return Widening(noise=LOGISTIC_NOISE, typical=self.typical)

    @cached_property
    def by_feature(self) -> dict[int, tuple[float, float]]:
        variances = zip(self.if_missing.tolist(), self.if_new.tolist(), strict=True)
        return dict(zip(self.features.tolist(), variances, strict=True))

    def variance(
        self,
        suspects: Iterable[int],
        column: Callable[[int], Array],
        codes: Codes,
        schema: Schema,
        effects: Effects,
    ) -> Array | None:
        """Of each row, given the columns in which a value may be unknown. None if none is."""
        total = None
        for j in suspects:
            if j not in self.by_feature:
                continue
            if_missing, if_new = self.by_feature[j]
            if j in schema.levels and length_column(effects, j) is None:
                beyond = codes(j) - schema.unseen_code(j)
                variance = if_new * (beyond == 0) + if_missing * (beyond == 1)
            else:
                variance = if_missing * are_missing(column, effects, j)
            if variance.any():
                total = variance if total is None else total + variance
        return total


def length_column(effects: Effects, j: int) -> int | None:
    """The derived column that has the lengths of a column's texts, if its words are read."""
    if not effects.texts:
        return None
    lengths = (c.index for c in effects.columns if c.role == TEXT_LENGTH and c.features == (j,))
    return next(lengths, None)


def are_missing(column: Callable[[int], Array], effects: Effects, j: int) -> Array:
    """Whether each row's number is missing, or its text has no words."""
    lengths = length_column(effects, j)
    return np.isnan(column(j)) if lengths is None else column(lengths) == 0

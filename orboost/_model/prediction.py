"""What a model says of some rows, once their potentials are known."""

import math
from dataclasses import replace

import numpy as np

from .. import _core
from .._inputs.features import Features
from .._utils.math import Array, from_cumulative
from .._utils.record import record
from .adjustments.base import Adjusted
from .adjustments.varying import cheapest
from .calibration import Link, Source
from .effects.base import rows_of
from .intervals import own_conformity, without_impossible
from .model import Model
from .part import Rows
from .score_histogram import nearest

# Held-out rows cannot vouch for a row that is much less known than they were, as a new user may be.
# If its logits are flattened by more than this, its interval holds its own coverage too.
UNLIKE_FACTOR = 0.9


def row_logits(link: Link, potential: Array, offsets: Array | None, factors: Array | None) -> Array:
    logits = link.logits(potential)
    if offsets is not None:
        logits += offsets
    if factors is not None:
        logits *= factors
    return logits


def vouching_of(model: Model) -> tuple[float, float]:
    """See `Adjustment.vouching`."""
    vouching = UNLIKE_FACTOR, 0.0
    for adjustment in model.adjustments:
        vouching = adjustment.vouching(vouching)
    return vouching


@record
class Prediction:
    """Some rows' potentials, and what else sets their logits: (link + offsets) * factors + shifts."""

    model: Model
    potential: Array
    offsets: Array | None = None  # from their raters' scales
    factors: Array | None = None  # from what is not known of their levels and values
    shifts: Array | None = None  # from thresholds that vary
    unknown: Array | None = None  # the variance from new or missing values, which is in the factors

    @classmethod
    def of(cls, model: Model, features: Features, n_jobs: int | None) -> "Prediction":
        rows = rows_of(features)
        rows.suspects = features.columns_with_gaps()
        prediction = cls._of_sums(model, model.ensemble.potential(features, n_jobs), rows)
        if model.varying is None:
            return prediction
        shifts = model.varying.shifts.of(features, prediction.potential, n_jobs)
        return replace(prediction, shifts=shifts)

    @classmethod
    def of_block(cls, model: Model, block: Array, rows: Rows) -> "Prediction":
        """From what `Model.quick_block` gives, for a model whose thresholds do not vary."""
        # A column of many levels is NaN in a block, and a new level of few does not come this way.
        values = block[0].tolist() if len(block) == 1 else block.max(axis=0, initial=0).tolist()
        if math.isnan(sum(values)):
            rows.suspects = [j for j, value in enumerate(values) if math.isnan(value)]
        return cls._of_sums(model, model.ensemble.sums(block), rows)

    @classmethod
    def _of_sums(cls, model: Model, sums: Array, rows: Rows) -> "Prediction":
        """From the ensemble's sums, with no shifts."""
        adjustments = model.adjustments if rows.suspects else model.always_adjusting
        if not adjustments:
            return cls(model, sums)
        made = Adjusted(sums)
        for adjustment in adjustments:
            adjustment.apply(made, rows, model.effects, model.schema)
        return cls(model, made.potential, made.offsets, made.factors, None, made.unknown)

    def where(self, rows: slice) -> "Prediction":
        parts = (self.offsets, self.factors, self.shifts, self.unknown)
        return Prediction(
            self.model, self.potential[rows], *(p if p is None else p[rows] for p in parts)
        )

    def logits(self) -> Array:
        calibration = self.model.calibration
        if calibration.held_out is None and calibration.source is Source.NONE:
            raise calibration.absence_error("A probability or an interval")
        logits = row_logits(calibration.link, self.potential, self.offsets, self.factors)
        if self.shifts is not None:
            return np.sort(logits + self.shifts, axis=1)
        return logits if self.offsets is None else np.sort(logits, axis=1)

    def cumulative(self) -> Array:
        return _core.cumulative_of(self.logits())

    def probabilities(self) -> Array:
        return from_cumulative(self.cumulative())

    def ranks(self) -> Array:
        if self.model.varying is None:
            return self.model.thresholds.searchsorted(self.potential, "right")
        return cheapest(self.probabilities(), self.model.varying.cost)

    def thresholds(self) -> Array:
        """Each row's thresholds. Those that vary move by its shifts, and further if its rank needs."""
        model = self.model
        potential = self.potential[:, None]
        if self.shifts is None:
            return np.tile(model.thresholds, (len(potential), 1))
        moved = np.sort(model.thresholds + self.shifts / max(model.link.slope, 1e-3), axis=1)
        is_reached = np.arange(moved.shape[1]) < self.ranks()[:, None]
        above = np.nextafter(potential, np.inf)
        return np.where(is_reached, np.minimum(moved, potential), np.maximum(moved, above))

    def _with_own_conformity(self, least: Array, cumulative: Array, coverage: float) -> Array:
        """Let each row that the held-out rows cannot vouch for hold its own probability too."""
        if self.factors is None:
            return least
        least_factor, slack = vouching_of(self.model)
        is_unlike = self.factors < least_factor
        if not is_unlike.any():
            return least
        return np.minimum(
            least, np.where(is_unlike, own_conformity(cumulative, coverage, slack), 1)
        )

    def intervals(self, coverage: float, by_rank: bool) -> Array:
        """The lowest and the highest plausible rank of each row."""
        calibration = self.model.calibration
        cumulative = self.cumulative()
        if calibration.held_out is None:
            return _core.deep_ranks(cumulative, np.array([[(1 - coverage) / 2]]))
        if calibration.conformity is None:  # a row is treated as its bin of held-out rows is
            cumulative = calibration.by_bin[nearest(calibration.held_out.centers, self.potential)]
        least = calibration.least_conformity(coverage, by_rank)
        if by_rank:
            if len(calibration.absent_ranks):
                least = without_impossible(least, calibration.absent_ranks, cumulative)
        elif self.model.varying is not None and self.model.varying.holds_own_coverage:
            least = np.minimum(least, own_conformity(cumulative, coverage))
        else:
            least = self._with_own_conformity(least, cumulative, coverage)
        return _core.deep_ranks(cumulative, least)

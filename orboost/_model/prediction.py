"""What a model says of some rows, once their potentials are known."""

from dataclasses import replace

import numpy as np

from .. import _core
from .._inputs.features import Features
from .._utils.math import Array, from_cumulative
from .._utils.record import record
from .calibration import Link
from .intervals import own_depth, without_impossible
from .levels import Codes, cached
from .model import Model
from .raters import mapped_potential
from .score_histogram import nearest
from .varying import cheapest

# Held-out rows cannot vouch for a row that is much less known than they were, as a new user may be.
# If its logits are flattened by more than this, its interval holds its own coverage too.
_UNLIKE_FACTOR = 0.9


def row_logits(link: Link, potential: Array, offsets: Array | None, factors: Array | None) -> Array:
    logits = link.logits(potential)
    if offsets is not None:
        logits += offsets
    if factors is not None:
        logits *= factors
    return logits


@record
class Prediction:
    """Some rows' potentials, and what else sets their logits: (link + offsets) * factors + shifts."""

    model: Model
    potential: Array
    offsets: Array | None = None  # from their raters' scales
    factors: Array | None = None  # from what is not known of their levels
    shifts: Array | None = None  # from thresholds that vary

    @classmethod
    def of(cls, model: Model, features: Features, n_jobs: int | None) -> "Prediction":
        sums = model.ensemble.potential(features, n_jobs)
        prediction = cls.of_sums(model, sums, features.level_codes)
        if model.varying is None:
            return prediction
        shifts = model.varying.shifts.of(features, prediction.potential, n_jobs)
        return replace(prediction, shifts=shifts)

    @classmethod
    def of_sums(cls, model: Model, sums: Array, codes: Codes) -> "Prediction":
        """From the ensemble's sums, with no shifts."""
        scales, codes, offsets, factors = model.scales, cached(codes), None, None
        if scales is not None:
            logits = scales.logits(sums, codes)
            sums = mapped_potential(scales.link, logits)
            offsets = logits - scales.fitted.logits(sums)
        if model.widening is not None:
            factors = model.widening.factors(model.effects.uncertainty(codes))
        return cls(model, sums, offsets, factors)

    def where(self, rows: slice) -> "Prediction":
        parts = (self.offsets, self.factors, self.shifts)
        return Prediction(
            self.model, self.potential[rows], *(p if p is None else p[rows] for p in parts)
        )

    def logits(self) -> Array:
        self.model.calibration.refuse_if_absent("A probability or an interval")
        logits = row_logits(self.model.link, self.potential, self.offsets, self.factors)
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
        model, potential = self.model, self.potential[:, None]
        if self.shifts is None:
            return np.tile(model.thresholds, (len(potential), 1))
        moved = np.sort(model.thresholds + self.shifts / max(model.link.slope, 1e-3), axis=1)
        is_reached = np.arange(moved.shape[1]) < self.ranks()[:, None]
        above = np.nextafter(potential, np.inf)
        return np.where(is_reached, np.minimum(moved, potential), np.maximum(moved, above))

    def _is_unlike_held_out_rows(self) -> Array | None:
        """Those of a fit in time include new levels and stale ones, so they are like any row."""
        if self.factors is None or self.model.effects.clock is not None:
            return None
        return self.factors < _UNLIKE_FACTOR

    def intervals(self, coverage: float, by_rank: bool) -> Array:
        """The lowest and the highest plausible rank of each row."""
        calibration, cumulative = self.model.calibration, self.cumulative()
        if calibration.held_out is None:
            return _core.deep_ranks(cumulative, np.array([[(1 - coverage) / 2]]))
        if calibration.depths is None:  # a row is treated as its bin of held-out rows is
            cumulative = calibration.by_bin[nearest(calibration.held_out.centers, self.potential)]
        least = calibration.least_depth(coverage, by_rank)
        if by_rank:
            if len(calibration.absent_ranks):
                least = without_impossible(least, calibration.absent_ranks, cumulative)
        elif self.shifts is not None:  # or a narrow group would pay for a wide one's excess
            least = np.minimum(least, own_depth(cumulative, coverage))
        elif (is_unlike := self._is_unlike_held_out_rows()) is not None and is_unlike.any():
            least = np.minimum(least, np.where(is_unlike, own_depth(cumulative, coverage), 1))
        return _core.deep_ranks(cumulative, least)

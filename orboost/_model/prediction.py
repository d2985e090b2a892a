"""What a model says of some rows, once their potentials are known."""

import numpy as np

from .._inputs.features import Features
from .._utils.math import Array, from_cumulative
from .._utils.record import record
from .intervals import conformal_depth, deep_ranks, depths_by_rank, depths_of, own_depth
from .model import Model
from .score_histogram import nearest
from .varying import cheapest, shifted_cumulative


@record
class Prediction:
    """The potentials of some rows, and their shifts if the thresholds vary."""

    model: Model
    potential: Array
    shifts: Array | None = None

    @classmethod
    def of(cls, model: Model, features: Features, n_jobs: int | None) -> "Prediction":
        potential = model.ensemble.potential(features, n_jobs)
        if model.varying is None:
            return cls(model, potential)
        return cls(model, potential, model.varying.shifts.of(features, potential, n_jobs))

    def logits(self) -> Array:
        logits = self.model.link.logits(self.potential)
        return logits if self.shifts is None else np.sort(logits + self.shifts, axis=1)

    def cumulative(self) -> Array:
        if self.shifts is None:
            return self.model.link.cumulative(self.potential)
        return shifted_cumulative(self.model.link.logits(self.potential), self.shifts)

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

    def intervals(self, coverage: float, by_rank: bool) -> Array:
        """The lowest and the highest plausible rank of each row."""
        calibration, cumulative = self.model.calibration, self.cumulative()
        link, held_out = calibration.link, calibration.held_out
        if held_out is None:
            return deep_ranks(depths_of(cumulative), (1 - coverage) / 2)
        if (kept := calibration.depths) is None:  # a row is treated as its bin of held-out rows is
            by_bin, weights = link.cumulative(held_out.centers), held_out.counts
            cumulative = by_bin[nearest(held_out.centers, self.potential)]
            depths = depths_of(by_bin)
        else:
            weights = kept.weights_by_rank() if by_rank else kept.histogram.counts
            depths = np.broadcast_to(kept.histogram.centers[:, None], weights.shape)
        least: Array | float
        if by_rank:
            least = depths_by_rank(depths, weights, cumulative, coverage)
        else:
            least = conformal_depth(depths, weights, coverage)
            if self.shifts is not None:  # or a narrow group would pay for a wide one's excess
                least = np.minimum(least, own_depth(cumulative, coverage))
        return deep_ranks(depths_of(cumulative), least)

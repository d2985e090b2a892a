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
    """`shifts` are those of thresholds that vary."""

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
        """Those that vary move with the shifts, and on to the potential if the rank needs that."""
        model, potential = self.model, self.potential[:, None]
        if self.shifts is None:
            return np.tile(model.thresholds, (len(potential), 1))
        moved = np.sort(model.thresholds + self.shifts / max(model.link.slope, 1e-3), axis=1)
        is_reached = np.arange(moved.shape[1]) < self.ranks()[:, None]
        above = np.nextafter(potential, np.inf)
        return np.where(is_reached, np.minimum(moved, potential), np.maximum(moved, above))

    def intervals(self, coverage: float, by_rank: bool) -> Array:
        """The lowest and the highest plausible rank of each row."""
        link, held_out, varying = self.model.link, self.model.held_out, self.model.varying
        if held_out is None:
            return deep_ranks(depths_of(self.cumulative()), (1 - coverage) / 2)
        if varying is None:  # a row is treated as its bin of held-out rows is
            cumulative, rows = (
                link.cumulative(held_out.centers),
                nearest(held_out.centers, self.potential),
            )
            depths, weights = depths_of(cumulative), held_out.counts
        else:
            cumulative, rows, weights = (
                self.cumulative(),
                np.arange(len(self.potential)),
                varying.depths.counts,
            )
            depths = np.broadcast_to(varying.depths.centers[:, None], weights.shape)
        least: Array | float
        if by_rank:
            least = depths_by_rank(depths, weights, cumulative, coverage)
        else:
            least = conformal_depth(depths, weights, coverage)
            if varying is not None:  # or a narrow group would pay for a wide one's excess
                least = np.minimum(least, own_depth(cumulative, coverage))
        return deep_ranks(depths_of(cumulative), least)[rows]

"""How a row's levels change its probabilities, beyond moving its score.

Raters use a scale differently: some give only its ends, and some never a half star. And the less is
known of a row's levels, the wider its probabilities should be. _training/cv/raters.py fits both.
"""

import numpy as np

from .. import _core
from .._utils.math import Array
from .._utils.record import record
from .calibration import Link
from .levels import Codes

TILT_GRID = 2.0**10  # is far finer than their noise, and packs well
NEWTON_STEPS = 12  # at most, that fit a level's tilts
_LEAST_SLOPE = 0.25  # of the link; with less, the potential would be stretched without bound


@record
class Tilts:
    """One column's tilts, and what an update needs to fit them again. Tables are (levels, K)."""

    values: Array
    observed: Array  # the weight of each level's rows of each rank
    expected: Array  # and what their probabilities expected
    precision: Array  # of the tilts' normal prior


@record
class Scales:
    """Each level's tilts: a row's probabilities p[k] become p[k] * exp(tilt[k]), scaled to sum to 1.

    That moves its median. So the potential is mapped, by a rising and piecewise linear function of
    the tilted logits, to where a rater with no tilt would have the same median.
    """

    tilts: dict[int, Tilts]  # by column
    mean_kept: float  # the share of a tilt's move of the mean rank that is undone
    link: Link  # from the ensemble's sum to the probabilities that are tilted
    fitted: Link  # the model's own link at the fit; only a later change to it adds to the logits

    def row_tilts(self, codes: Codes) -> list[Array]:
        return [tilts.values[codes(j)].astype(np.float64, "C") for j, tilts in self.tilts.items()]

    def logits(self, sums: Array, codes: Codes) -> Array:
        first, *others = self.row_tilts(codes)
        return _core.tilted_logits(self.link.cumulative(sums), sum(others, first), self.mean_kept)


def median_cuts(link: Link) -> tuple[Array, float]:
    """The potentials at which the median changes, and the slope of the logits beyond them."""
    slope = max(link.slope, _LEAST_SLOPE)
    return link.cuts / slope, slope


def mapped_potential(link: Link, logits: Array) -> Array:
    """Interpolate between the median's cuts, at the place where each row's logits cross 0."""
    return _core.crossing_potentials(logits, *median_cuts(link))


@record
class Widening:
    """A row's logits are multiplied by sqrt((noise + typical) / (noise + its uncertainty))."""

    noise: float
    typical: float  # the held-out rows' mean uncertainty

    def factors(self, uncertainty: Array) -> Array:
        return np.sqrt((self.noise + self.typical) / (self.noise + uncertainty))[:, None]

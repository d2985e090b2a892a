"""How a row's levels change its probabilities, beyond moving its score.

Raters use a scale differently: some give only its ends, and some never a half star. And the less is
known of a row's levels, the wider its probabilities should be. _training/cv/raters.py fits both.
"""

import numpy as np

from .._utils.math import Array, exp, log, on_grid
from .._utils.record import record
from .calibration import Link
from .levels import Codes

LEAST_CHANCE = 1e-15  # keeps logits finite; it is about the rounding of a probability near 1
TILT_GRID = 2.0**10  # is far finer than their noise, and packs well
NEWTON_STEPS = 12  # at most, that fit a level's tilts
LEAST_SPREAD = 0.01  # is added to a row's variance of the rank, which may be 0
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
        return [tilts.values[codes(j)].astype(np.float64) for j, tilts in self.tilts.items()]

    def logits(self, sums: Array, codes: Codes) -> Array:
        chances = np.maximum(self.link.probabilities(sums), LEAST_CHANCE)
        return logits_of(tilted(chances, np.sum(self.row_tilts(codes), axis=0), self.mean_kept))


def tilted(chances: Array, tilts: Array, mean_kept: float) -> Array:
    """Tilt rows of probabilities.

    The potential already knows how generous a rater is. So a share is taken off the tilts' slope
    in the rank, which is what moves the mean. The slope is weighted by the half-tilted chances.
    """
    halfway, ranks = chances * exp(tilts / 2), np.arange(chances.shape[1])
    halfway /= halfway.sum(axis=1, keepdims=True)
    centred = ranks - (halfway * ranks).sum(axis=1, keepdims=True)
    leverage = halfway * centred
    slopes = (leverage * tilts).sum(axis=1) / ((leverage * centred).sum(axis=1) + LEAST_SPREAD)
    weights = chances * exp(tilts - mean_kept * slopes[:, None] * centred)
    return weights / weights.sum(axis=1, keepdims=True)


def logits_of(weights: Array) -> Array:
    """logit P(y <= k), from rows of probabilities."""
    at_most, at_least = np.cumsum(weights, axis=1), np.cumsum(weights[:, ::-1], axis=1)[:, ::-1]
    return log(at_most[:, :-1] / at_least[:, 1:])


def median_cuts(link: Link) -> tuple[Array, float]:
    """The potentials at which the median changes, and the slope of the logits beyond them."""
    slope = max(link.slope, _LEAST_SLOPE)
    return link.cuts / slope, slope


def mapped_potential(link: Link, logits: Array) -> Array:
    """Interpolate between the median's cuts, at the place where each row's logits cross 0."""
    cuts, slope = median_cuts(link)
    passed = np.clip(-logits[:, :-1] / np.maximum(np.diff(logits, axis=1), LEAST_CHANCE), 0, 1)
    beyond = np.minimum(-logits[:, 0], 0) + np.maximum(-logits[:, -1], 0)
    return on_grid(cuts[0] + (passed * np.diff(cuts)).sum(axis=1) + beyond / slope)


@record
class Widening:
    """A row's logits are multiplied by sqrt((noise + typical) / (noise + its uncertainty))."""

    noise: float
    typical: float  # the held-out rows' mean uncertainty

    def factors(self, uncertainty: Array) -> Array:
        return np.sqrt((self.noise + self.typical) / (self.noise + uncertainty))[:, None]

"""Fitting the widening for what is not known of a level, on the out-of-fold probabilities."""

import numpy as np

from ... import _core
from ..._core import LEAST_CHANCE
from ..._model.adjustments.widening import Widening
from ..._utils.math import Array, log, logistic, slices
from ..held_out.scores import HeldOut

# The uncertainty counts for one of these multiples of what theory says. Theory's own is preferred by
# a normal prior with this standard deviation, which decides where the held-out rows cannot. The least
# serves a column whose new values all mean one thing, as identifiers among blanks do.
_MULTIPLES, _MULTIPLE_SPREAD = (0.001, 0.25, 0.5, 0.75, 1.0, 1.5, 2.0), 0.25
_LEAST_NOISE_SHARE = 0.1  # of the held-out rows' squared error


def fit_widening(held_out: HeldOut, logits: Array, uncertainty: Array) -> Widening:
    """Choose how far the held-out rows' uncertainty flattens their logits.

    In theory a row's variance is the noise plus its uncertainty, both in variances of the rank.
    """
    ranks, weights = held_out.ranks, held_out.weights
    errors, bounds = np.empty(len(ranks)), np.empty((len(ranks), 2))
    for rows in slices(len(ranks)):
        errors[rows] = ranks[rows] - logistic(-logits[rows]).sum(axis=1)
        padded = np.pad(logits[rows], ((0, 0), (1, 1)), constant_values=(-np.inf, np.inf))
        bounds[rows] = np.take_along_axis(padded, ranks[rows, None] + np.arange(2), axis=1)
    spread = np.average((ranks - np.average(ranks, weights=weights)) ** 2, weights=weights)
    total = float(np.average(errors**2, weights=weights) / (spread + 1e-9)) + 1e-9
    typical = float(np.average(uncertainty, weights=weights))
    noise = max(total - typical, _LEAST_NOISE_SHARE * total)

    def loss(multiple: float) -> float:
        widening, total = (
            Widening(noise / multiple, typical),
            ((multiple - 1) / _MULTIPLE_SPREAD) ** 2 / 2,
        )
        for rows in slices(len(ranks)):
            below, at_most = _core.cumulative_of(
                bounds[rows] * widening.factors(uncertainty[rows])
            ).T
            total -= float((weights[rows] * log(np.maximum(at_most - below, LEAST_CHANCE))).sum())
        return total

    return Widening(noise / min(_MULTIPLES, key=loss), typical)

"""Proportional odds: P(y <= k) = logistic(cuts[k] - sum of slopes * potentials), slopes >= 0."""

import numpy as np

from .. import _core
from .._utils.math import Array, log, starts_of
from .._utils.record import record

_RIDGE = 0.01  # on each slope times its potential's spread; keeps separable data finite


@record
class Odds:
    """The parameters of the model above."""

    slopes: Array
    cuts: Array

    def score(self, potentials: Array) -> Array:
        return (self.slopes[:, None] * potentials).sum(axis=0)


def fit_odds(
    potentials: Array, ranks: Array, weights: Array, start: Odds | None = None, n_steps: int = 40
) -> Odds:
    """Maximum likelihood, for potentials of shape (m, n) and ranks from 0 up that all occur."""
    if (ranks[1:] < ranks[:-1]).any():
        order = np.argsort(ranks, kind="stable")
        return fit_odds(
            potentials.take(order, axis=1), ranks[order], weights[order], start, n_steps
        )
    total = weights.sum()
    means = (potentials * weights).sum(axis=1) / total
    centred = potentials - means[:, None]
    spreads = np.sqrt((centred**2 * weights).sum(axis=1) / total)
    spreads = np.where(spreads > 1e-9, spreads, np.inf)
    if start is None:
        shares = np.cumsum(np.bincount(ranks, weights))[:-1] / total
        slopes = np.zeros(len(potentials))
        cuts = log(shares) - log(1 - shares)
    else:
        slopes = start.slopes * np.where(np.isfinite(spreads), spreads, 0)
        cuts = start.cuts - (start.slopes * means).sum()
    if len(cuts):
        z = np.ascontiguousarray(centred / spreads[:, None])
        weights = np.ascontiguousarray(weights, np.float64)
        _core.OddsFit(z, weights, starts_of(np.bincount(ranks)), _RIDGE).minimise(
            slopes, cuts, n_steps
        )
    slopes /= spreads
    return Odds(slopes, cuts + (slopes * means).sum())

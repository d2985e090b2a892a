"""Thresholds that vary: logit P(y <= k) = the link's logit + shift_k(x), sorted in each row.

Trees give the shifts at some boundaries, and those between are interpolated. A row's rank is then
the one of least expected cost. _training/cv/varying.py fits them.
"""

from dataclasses import replace

import numpy as np

from ... import _core
from ..._inputs.features import Features
from ..._utils.math import Array
from ..._utils.record import record
from ..ensemble import Ensemble
from ..thresholds import Cost, cost_matrix


@record
class Shifts:
    """Each row's shifts, in log-odds. The trees read the potential as one more column, the last."""

    ensembles: tuple[Ensemble, ...]
    shares: Array  # (ensembles, K - 1): how much of each goes to each boundary
    intercepts: Array
    is_monotonic: bool  # the fit had a monotonic constraint

    def of(self, features: Features, potential: Array, n_jobs: int | None) -> Array:
        features = features.with_derived([*features.derived, potential])
        return self.spread([trees.potential(features, n_jobs) for trees in self.ensembles])

    def spread(self, by_ensemble: list[Array]) -> Array:
        terms = (
            values[:, None] * shares
            for values, shares in zip(by_ensemble, self.shares, strict=True)
        )
        return sum(terms, self.intercepts)


def shifted_cumulative(logits: Array, shifts: Array | float) -> Array:
    return _core.cumulative_of(np.ascontiguousarray(np.sort(logits + shifts, axis=1)))


def cheapest(probabilities: Array, cost: Array) -> Array:
    """Each row's rank of least expected cost."""
    expected = np.zeros(probabilities.shape)
    for of_rank, by_choice in zip(probabilities.T, cost, strict=True):
        expected += of_rank[:, None] * by_choice
    return expected.argmin(axis=1)


@record
class Varying:
    """The shifts, and what the ranks are chosen by."""

    shifts: Shifts
    kappa: float  # the best that the held-out rows' expected ranks can be cut to
    cost: Array  # [true, predicted]
    holds_own_coverage: bool = (
        False  # each interval also holds its own probability, before format 4
    )

    def with_cost(self, cost: Cost, totals: Array, cut_probabilities: Array) -> "Varying":
        """Choose ranks by another cost.

        `totals` are the held-out ranks' weights, and `cut_probabilities` the P(y <= k) at which the fixed
        thresholds for this cost lie.
        """
        matrix = cost_matrix(cost, totals)
        matrix = np.ldexp(matrix, -np.frexp(np.abs(matrix).max())[1])  # so that no sum overflows
        if isinstance(cost, str) and cost == "qwk":  # as in the last step of Dinkelbach's iteration
            matrix = matrix - (1 - self.kappa) * np.average(matrix, axis=0, weights=totals)
        # Only if a step up costs less the higher the true rank does the cheapest rank rise with the
        # probabilities. Otherwise a constraint is kept by cutting each P(y <= k) at a fixed value.
        if self.shifts.is_monotonic and (np.diff(np.diff(matrix[totals > 0], axis=0)) > 1e-9).any():
            is_at_most = np.arange(len(totals))[:, None] <= np.arange(len(cut_probabilities))
            steps: Array = is_at_most - cut_probabilities
            matrix = np.pad(np.cumsum(steps, axis=1), ((0, 0), (1, 0)))
        return replace(self, cost=matrix)

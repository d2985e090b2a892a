"""Fitting the widening for what is not known of a level, on the out-of-fold probabilities."""

import itertools
from dataclasses import replace
from functools import partial

import numpy as np

from ... import _core
from ..._core import LEAST_CHANCE
from ..._model.adjustments.widening import Staleness, Widening
from ..._model.prediction import UNLIKE_FACTOR
from ..._utils.math import Array, log, logistic, slices
from ..held_out.runs import Validation
from ..held_out.scores import HeldOut
from .scoring import values_of

# The uncertainty counts for one of these multiples of what theory says. Theory's own is preferred by
# a normal prior with this standard deviation, which decides where the held-out rows cannot. The least
# serves a column whose new values all mean one thing, as identifiers among blanks do.
_MULTIPLES = (0.001, 0.25, 0.5, 0.75, 1.0, 1.5, 2.0)
_MULTIPLE_SPREAD = 0.25
_LEAST_NOISE_SHARE = 0.1  # of the held-out rows' squared error
# Staleness is tried with these variances, as shares of the held-out rows' squared error. It reaches
# half of that at these shares of the gap that only the stalest of them have.
_STALE_VARIANCES = (0.1, 0.2, 0.4, 0.8, 1.6)
_HALF_GAP_SHARES = (1.0, 1 / 4, 1 / 16)
_STALEST_SHARE = 0.02
_LEAST_STALE_GAIN = 2.0  # in log-likelihood, as Akaike's criterion asks of two more parameters
# In time many rows hold their own probability, and always rounding that up would cover far too much.
# This counts a shortfall twice as heavily as an excess.
_SLACK_IN_TIME = 1 / 3
_MOST_JUDGING_ROWS = 30_000


class _Likelihood:
    """Of the held-out rows' ranks, when each row's logits are multiplied by a factor."""

    def __init__(self, held_out: HeldOut, logits: Array) -> None:
        ranks = held_out.ranks
        weights = held_out.weights
        errors = np.empty(len(ranks))
        self.weights = weights
        self.bounds = np.empty((len(ranks), 2))  # the logits on each side of a row's rank
        for rows in slices(len(ranks)):
            errors[rows] = ranks[rows] - logistic(-logits[rows]).sum(axis=1)
            padded = np.pad(logits[rows], ((0, 0), (1, 1)), constant_values=(-np.inf, np.inf))
            self.bounds[rows] = np.take_along_axis(padded, ranks[rows, None] + np.arange(2), axis=1)
        spread = np.average((ranks - np.average(ranks, weights=weights)) ** 2, weights=weights)
        # Their mean squared error, in variances of the rank.
        self.error = float(np.average(errors**2, weights=weights) / (spread + 1e-9)) + 1e-9

    def in_theory(self, variance: Array) -> Widening:
        """A row's squared error is the noise plus its own variance."""
        typical = float(np.average(variance, weights=self.weights))
        return Widening(
            max(self.error - typical, _LEAST_NOISE_SHARE * self.error), typical, UNLIKE_FACTOR
        )

    def loss(self, widening: Widening, variance: Array, step: int = 1) -> float:
        """Minus the log-likelihood of every so many rows."""
        total = 0.0
        for rows in slices(len(variance[::step])):
            bounds = self.bounds[::step][rows] * widening.factors(variance[::step][rows])
            below, at_most = _core.cumulative_of(bounds).T
            logs = log(np.maximum(at_most - below, LEAST_CHANCE))
            total -= float((self.weights[::step][rows] * logs).sum())
        return total


def fit_widening(
    validation: Validation, logits: Array, variance: Array
) -> tuple[Widening, Array] | None:
    """Choose how far their posterior variance flattens the held-out rows' logits, and give the factors.

    Returns None if no row has any variance.
    """
    data = validation.data
    likelihood = _Likelihood(validation.held_out, logits)
    gap_columns = [column.index for column in data.effects.columns if column.is_gap]
    gaps = {j: validation.read(partial(values_of, j)) for j in gap_columns}
    staleness = _fit_staleness(gaps, likelihood, variance)
    if staleness is not None:
        variance = variance + staleness.of(gaps.__getitem__)
    if not variance.any():
        return None
    theory = likelihood.in_theory(variance)

    def penalised_loss(multiple: float) -> float:
        widening = replace(theory, noise=theory.noise / multiple)
        return likelihood.loss(widening, variance) + ((multiple - 1) / _MULTIPLE_SPREAD) ** 2 / 2

    noise = theory.noise / min(_MULTIPLES, key=penalised_loss)
    widening = replace(theory, noise=noise, staleness=staleness)
    if data.time_feature is not None:
        # The future is not drawn as the held-out rows were. They vouch only for a row that is at
        # least as well known as they were on average.
        widening = replace(widening, least_vouched=1.0, slack=_SLACK_IN_TIME)
    return widening, widening.factors(variance)


def _fit_staleness(
    gaps: dict[int, Array], likelihood: _Likelihood, variance: Array
) -> Staleness | None:
    """Try the time since the model's last row, and the time since each column's level's."""
    indices = list(gaps)
    if not indices:
        return None
    model_gaps = np.sort(np.nan_to_num(gaps[indices[-1]], copy=False))
    stalest = float(model_gaps[int((1 - _STALEST_SHARE) * len(model_gaps))])
    step = 1 + len(variance) // _MOST_JUDGING_ROWS

    def loss(staleness: Staleness | None) -> float:
        if staleness is None:
            return (
                likelihood.loss(likelihood.in_theory(variance), variance, step) - _LEAST_STALE_GAIN
            )
        total = variance + staleness.of(gaps.__getitem__)
        return likelihood.loss(likelihood.in_theory(total), total, step)

    candidates = [
        Staleness(
            columns=np.unique([j, indices[-1]]).astype(np.int64),
            half_gap=stalest + float(log(gap_share)),
            variance=share * likelihood.error,
        )
        for j, gap_share, share in itertools.product(indices, _HALF_GAP_SHARES, _STALE_VARIANCES)
    ]
    return min([None, *candidates], key=loss)

"""Latent factors between two columns of levels: this user likes this kind of film.

The target is b + b + U . V plus noise, fitted by variational Bayes (src/effects/factors.pxi). Each
coordinate's prior variance is estimated, so factors that are not needed shrink to nothing. A level's
prior mean is a regression on what needs no label: how many rows it has, and with whom.
"""

import itertools
import math
from collections.abc import Callable
from functools import cached_property

import numpy as np

from ... import _core
from ..._model.effects.table import UNSEEN
from ..._utils.math import Array, log, slices, solve, starts_of
from ..._utils.record import record

# Where a fit starts, on the scale of a standardised rank.
_FIRST_SPREAD = 0.3
_FIRST_PRECISION = 5.0
_FIRST_NOISE_PRECISION = 2.0
# The priors stay as they began for a few sweeps, or factors would vanish before they found anything.
# Their means are then refitted every few sweeps, which is enough for so slow a change.
_SWEEPS_BEFORE_PRIORS = 4
_SWEEPS_A_REGRESSION = 3
# The means overshoot by this factor, which halves the sweeps that they need. The last two sweeps do not.
_STRIDE = 1.7
_N_VECTORS = 24  # singular vectors of who rated what
_POWER_STEPS = 8  # that find them
_VECTOR_PENALTY = 200.0  # in levels; the vectors have variance 1
_HALF_KNOWN_ROWS = 5.0  # a level counts in that regression for rows / (rows + this)
_FEWEST_ROWS_QUANTILE = 0.01  # a level with no rows is given as many as so rare a one has
_LEVELS_AT_ONCE = 2**11  # so that no temporary is as large as a table
_LEAST_SPREAD = 0.01  # of a factor's product over the rows; under it, the factor is dropped


@record
class Side:
    """The training rows, sorted by their level in one of two columns."""

    codes: Array
    order: Array
    starts: Array  # of each level
    others: Array  # each row's level in the other column

    @classmethod
    def of(cls, codes: Array, others: Array, n_codes: int) -> "Side":
        order = np.argsort(codes, kind="stable").astype(np.uint32)
        return cls(codes, order, starts_of(np.bincount(codes, minlength=n_codes)), others[order])

    @cached_property
    def counts(self) -> Array:
        return np.diff(self.starts)


@record
class Posterior:
    """The means and variances of both sides, each of shape (codes, 1 + factors, FITS)."""

    means: list[Array]
    variances: list[Array]
    noise_precisions: Array


def prior_inputs(sides: list[Side]) -> list[Array]:
    """For each side: 1, the log count, and singular vectors of who rated what, all standardised.

    The matrix is scaled by 1 / sqrt(rows of one level * rows of the other).
    """
    scales = [(1 / np.sqrt(np.maximum(s.counts, 1))).astype(np.float32)[:, None] for s in sides]
    vectors = [np.zeros(0), _draws(len(scales[1]), 1 + _N_VECTORS)]
    vectors[1][:, 0] = np.sqrt(sides[1].counts)  # the first one is known, and says nothing more
    for i in [0, 1] * _POWER_STEPS:
        sums = _core.sum_neighbours(
            sides[i].starts, sides[i].others, scales[1 - i] * vectors[1 - i]
        )
        vectors[i] = _orthonormal(scales[i] * sums)
    return [
        _standardised(side.counts, table[:, 1:]) for side, table in zip(sides, vectors, strict=True)
    ]


def _draws(n_rows: int, n_columns: int) -> Array:
    """Uniform, with mean 0 and variance 1."""
    uniform = _core.hash_rows(0, 0, n_rows * n_columns).reshape(n_rows, -1) / _core.DRAW_RANGE
    return ((uniform - 0.5) * math.sqrt(12)).astype(np.float32)


def _orthonormal(vectors: Array) -> Array:
    """Gram and Schmidt's, on the columns' inner products. A column that adds nothing becomes 0."""
    gram = _core.multiply(vectors.T, vectors).astype(float)
    change = np.eye(vectors.shape[1])
    for k in range(len(gram)):
        scale = 1 / math.sqrt(gram[k, k]) if gram[k, k] > 1e-5 * gram[0, 0] or k == 0 else 0.0
        change[:, k] *= scale
        overlaps = gram[k, k + 1 :] * scale
        change[:, k + 1 :] -= change[:, k, None] * overlaps
        gram[k + 1 :, k + 1 :] -= overlaps[:, None] * overlaps
    return _core.multiply(vectors, change.astype(np.float32))


def _standardised(counts: Array, vectors: Array) -> Array:
    rising = np.sort(counts[counts > 0])
    weights = counts / (counts + _HALF_KNOWN_ROWS)
    fewest = rising[int(_FEWEST_ROWS_QUANTILE * len(rising))]
    # A level with many rows has shown more of its taste, and so its vector is longer.
    lengths = np.sqrt(np.sqrt(counts))[:, None]
    inputs = np.column_stack([log(np.maximum(counts, fewest)), vectors * lengths])
    inputs -= np.average(inputs, axis=0, weights=weights)
    inputs[:, 1:] /= np.sqrt(np.average(inputs[:, 1:] ** 2, axis=0, weights=weights) + 1e-12)
    inputs[counts == 0, 1:] = 0
    inputs[UNSEEN] = 0
    inputs[UNSEEN, 0] = inputs[:, 0].min()
    return np.column_stack([np.ones(len(inputs)), inputs]).astype(np.float32)


class _PriorMeans:
    """Each fit's ridge regression of one side's coordinates on its inputs."""

    def __init__(self, inputs: Array, counts: Array) -> None:
        self.inputs = inputs
        self.is_seen = counts > 0
        self.weights = (counts / (counts + _HALF_KNOWN_ROWS)).astype(np.float32)
        identity = np.eye(inputs.shape[1])
        penalties = identity * _VECTOR_PENALTY
        penalties[0, 0] = 1  # the intercept goes nearly free
        grams = (_core.multiply(inputs.T, inputs * column[:, None]) for column in self.weights.T)
        self.inverses = np.stack([solve(gram + penalties, identity) for gram in grams], axis=-1)

    def refit(self, means: Array, priors: Array) -> None:
        """Write each level's prior mean."""
        moments = np.zeros((self.inputs.shape[1], *means.shape[1:]), np.float32)
        for levels in slices(len(means), _LEVELS_AT_ONCE):
            weighted = (self.weights[levels, None] * means[levels]).reshape(-1, moments[0].size)
            moments += _core.multiply(self.inputs[levels].T, weighted).reshape(moments.shape)
        slopes = (self.inverses[:, :, None] * moments).sum(axis=1).astype(np.float32)
        slopes = slopes.reshape(len(slopes), -1)
        # To a fit that has no row of a level, that level is new.
        new = _core.multiply(self.inputs[[UNSEEN]], slopes).reshape(means.shape[1:])
        for levels in slices(len(means), _LEVELS_AT_ONCE):
            fitted = _core.multiply(self.inputs[levels], slopes).reshape(-1, *new.shape)
            priors[levels] = np.where(self.is_seen[levels, None], fitted, new)


def _sum_over_levels(terms: Callable[[slice], Array], n_levels: int) -> Array:
    return np.sum([terms(some).sum(axis=0) for some in slices(n_levels, _LEVELS_AT_ONCE)], axis=0)


def fit_latent(
    sides: list[Side],
    *,
    target: Array,
    weights: Array,
    fit_mask: Array,
    inputs: list[Array],
    n_factors: int,
    n_sweeps: int,
    comm: _core.Communicator,
) -> Posterior:
    """Fit a Bayesian matrix factorisation by mean-field variational inference, for FITS fits at once.

    A row's byte of `fit_mask` has a bit for each fit that trains on it. With no `inputs`, the prior
    means are 0.
    """
    by_row = target.astype(np.float32), weights.astype(np.float32), fit_mask
    solvers = [
        _core.FactorSide(s.starts, s.others, [values[s.order] for values in by_row], 1 + n_factors)
        for s in sides
    ]
    counts = [np.empty((len(side.counts), _core.FITS), np.float32) for side in sides]
    for fit, (side, table) in itertools.product(range(_core.FITS), zip(sides, counts, strict=True)):
        table[:, fit] = np.bincount(side.codes, weights * (fit_mask >> fit & 1), len(table))
    del by_row
    totals = counts[0].sum(axis=0, dtype=float)
    regressions = [_PriorMeans(*pair) for pair in zip(inputs, counts, strict=False)]
    means, variances, priors = (
        [np.zeros((len(side.counts), 1 + n_factors, _core.FITS), np.float32) for side in sides]
        for _ in range(3)
    )
    means[1][:, 1:] = _FIRST_SPREAD * _draws(len(means[1]), n_factors)[:, :, None]
    precisions = np.full((2, 1 + n_factors, _core.FITS), _FIRST_PRECISION, np.float32)
    noise = np.full(_core.FITS, _FIRST_NOISE_PRECISION, np.float32)
    n_seen = [np.count_nonzero(table, axis=0) for table in counts]
    last = n_sweeps - _SWEEPS_BEFORE_PRIORS - 1
    for sweep in range(-_SWEEPS_BEFORE_PRIORS, last + 1):
        for i in (0, 1):
            errors, distances = solvers[i].sweep(
                (means[1 - i], variances[1 - i]), priors[i], precisions[i], noise, means[i],
                variances[i], _STRIDE if 0 <= sweep < last - 1 else 1.0, comm,
            )  # fmt: skip
            if sweep < 0:
                continue
            precisions[i] = (n_seen[i] + 1) / (distances + 1e-4)
            if regressions and sweep % _SWEEPS_A_REGRESSION == 0:
                regressions[i].refit(means[i], priors[i])
        if sweep >= 0:
            noise[:] = (totals + 1) / (errors + 1e-3 * totals + 1)
    first, second = map(_finish, means, variances, priors, precisions, counts)
    is_idle = np.sqrt(first * second) < _LEAST_SPREAD * totals
    for values in means:
        values[:, 1:][:, is_idle[1:]] = 0
    return Posterior(means, variances, noise)


def _finish(
    means: Array, variances: Array, priors: Array, precisions: Array, counts: Array
) -> Array:
    """Give a level that a fit has not seen its prior mean, and the spread of all the others.

    Returns each coordinate's sum of squares over the rows.
    """
    is_new = (counts == 0)[:, None]
    n_seen = np.count_nonzero(counts, axis=0) + 1e-9
    spread = _sum_over_levels(lambda i: (priors[i] - priors[UNSEEN]) ** 2 * ~is_new[i], len(means))
    np.copyto(means, priors, where=is_new)
    np.copyto(variances, (1 / precisions + spread / n_seen).astype(np.float32), where=is_new)
    return _sum_over_levels(lambda i: means[i] ** 2 * counts[i, None], len(means))

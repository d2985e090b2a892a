"""An effect for each level of the columns that have many: crossed random intercepts.

The target is a sum of one effect from each factor, plus noise. The factors are the columns of
levels and, so that their effects are not blurred by what other columns explain, some of those cut
into bins. Each factor has its own penalty, the ratio of the noise's variance to its effects'.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from ... import _core
from ..._inputs.features import Features
from ..._inputs.schema import Schema
from ..._model.effects import LevelEffects
from ..._utils.math import Array, distinct, exp, log, starts_of
from ..._utils.record import record
from ..data.dataset import Dataset, Sample, Totals
from ..data.partition import Partition
from ..encoding.cuts import cut_places
from ..encoding.shard import RowRange, gather
from ..engine.backend import Backend
from ..engine.ridge import CrossRidge, Share
from .cross_fit import ALL_ROWS, CrossFit

_MOST_COVARIATES, _COVARIATE_BINS = 16, 16  # enough to take out most of what the others explain
# The variances are estimated so many times, with a few of the solver's steps between. They start
# from a penalty that is typical of raters, and stay where fixed point can serve them.
_VARIANCE_ROUNDS, _STEPS_A_ROUND = 6, 8
_FIRST_PENALTY, _PENALTY_RANGE = 5.0, (1e-3, 1e9)
_LEAST_FREEDOM_LEFT = 0.1  # of the rows, for the noise: crossed factors' shares are overcounted
# In standard errors, for a column to get effects, and for trees to split on it. The second is
# higher because it is tried with every covariate.
_LEAST_EVIDENCE, _LEAST_INTERACTION = 2.5, 4.0
_LEAST_SEEN_SHARE = 0.01  # of held-out rows must have a level that their fold has trained on


@record
class Overlap:
    """How a warm start's batch and the earlier rows overlap."""

    repeated: float  # the share of the earlier rows that are in the batch
    new: float  # the share of the batch that is not among them


@record
class Factor:
    """A column as codes from 0 to n_levels. The last is for a missing value."""

    column: int
    n_levels: int
    cuts: Array | None = None  # of a covariate, ending with infinity
    earlier: LevelEffects | None = None  # under a warm start
    overlap: Overlap = Overlap(repeated=1.0, new=0.0)

    def prior(self, share: Share, codes: Array) -> tuple[Array, Array]:
        """Each level's earlier rows that are not in the batch, and their part of its effect."""
        if self.earlier is None or self.overlap.repeated == 1:
            return np.zeros(self.n_levels + 1), np.zeros(self.n_levels + 1)
        before = exp(self.earlier.sizes) - 1
        again = (1 - self.overlap.new) * share.sums(share.weights, codes, self.n_levels + 1)
        rows = np.maximum(before - again, 0)
        return rows, self.earlier.effects * rows / np.maximum(before, 1e-9)

    def codes(self, partition: Partition, rows: slice = slice(None)) -> Array:
        return self.codes_in(partition.features, rows)

    def codes_in(self, features: Features, rows: slice = slice(None)) -> Array:
        if self.cuts is None:
            return features.level_codes(self.column, rows)
        return self.cuts.searchsorted(features.column(self.column, rows)).astype(np.int32)


@record
class FittedLevels:
    """One column's effects and sizes in each fit."""

    effects: Array  # (levels + 1, fits)
    sizes: Array
    for_new_rows: LevelEffects


def many_levels(schema: Schema) -> list[int]:
    """The columns that have more levels than the weak learners tell apart."""
    return [j for j, n_split in schema.n_split.items() if len(schema.levels[j]) > max(n_split, 1)]


def fit_levels(
    data: Dataset, backend: Backend, fits: CrossFit, factors: list[Factor], totals: Totals
) -> tuple[list[FittedLevels], list[int]]:
    """Fit the columns whose levels differ in their mean target. Also lists those that interact."""
    if not factors:
        return [], []
    covariates = _choose_covariates(data.sample())
    size = len(factors) + len(covariates), sum(factor.n_levels for factor in factors)
    return backend.on_workers(data, partial(_fit, factors, covariates, fits, totals), size)


def _choose_covariates(sample: Sample) -> list[Factor]:
    """The other columns whose bins explain most of the ranks' variance."""
    features, candidates = sample.features, []
    weights = np.ones(features.n_rows) if sample.weights is None else sample.weights
    centred = sample.ranks - np.average(sample.ranks, weights=weights)
    for j in filter(features.schema.has_few_levels, range(features.n_columns)):
        values, totals = distinct(np.ascontiguousarray(features.column(j)), sample.weights)
        if len(values) > 1:
            cuts = np.append(values[cut_places(totals, _COVARIATE_BINS)], np.inf)
            factor = Factor(j, len(cuts), cuts)
            sums, sizes = (
                np.bincount(factor.codes_in(features), v) for v in (weights * centred, weights)
            )
            candidates.append((-(sums**2 / (sizes + weights.mean())).sum(), j, factor))
    return [factor for *_, factor in sorted(candidates)[:_MOST_COVARIATES]]


def _fit(
    factors: list[Factor],
    covariates: list[Factor],
    fits: CrossFit,
    totals: Totals,
    comm: _core.Communicator,
    ranges: Sequence[RowRange],
) -> tuple[list[FittedLevels], list[int]]:
    """Let columns join the model for as long as its residuals show that their levels differ."""
    share = Share.of(comm, ranges, totals)
    codes = {factor: gather(ranges, factor.codes, np.int32) for factor in (*factors, *covariates)}
    joined: list[Factor] = []
    while True:
        model = _MixedModel(share, {one: codes[one] for one in (*joined, *covariates)}, fits)
        residuals = model.fit(_VARIANCE_ROUNDS if joined else 1)
        new = [
            factor
            for factor in factors
            if factor not in joined
            and _evidence(share, residuals, codes[factor], factor.n_levels) > _LEAST_EVIDENCE
        ]
        new = new or [factor for factor in factors if factor.earlier and factor not in joined]
        if not new:
            break
        joined += new
        del model
    # If each level lies in one fold (patients, with groups=patient), its held-out effect is always
    # 0. Such a factor helped to estimate the others, but gives the trees no column.
    usable = [one for one in factors if one not in joined or one.earlier or model.is_seen(one)]
    sides = [_side(share, codes[covariate]) for covariate in covariates]
    interacting = [
        factor.column
        for factor in usable
        if any(
            _evidence(share, residuals * side, codes[factor], min(factor.n_levels, _core.MAX_BINS))
            > _LEAST_INTERACTION
            for side in sides
        )
    ]
    return model.levels([factor for factor in usable if factor in joined]), interacting


def _side(share: Share, codes: Array) -> Array:
    """Whether each row is in the upper half of a covariate, centred."""
    is_upper = codes > share.mean(codes)
    return is_upper.astype(np.float32) - np.float32(share.mean(is_upper))


def _evidence(share: Share, values: Array, codes: Array, n_levels: int) -> float:
    """Test whether levels differ in their mean value, and return the score in standard errors.

    It sums the products of the values of all the pairs of rows that share a level. Only the first n_levels count.
    An identifier has no such pairs, and so gives no evidence.
    """
    terms, groups = share.weights * (values - share.mean(values)), np.minimum(codes, n_levels)
    squares = terms**2
    first, second, fourth = (
        share.sums(power, groups, n_levels + 1)[:-1] for power in (terms, squares, squares**2)
    )
    has_pairs = share.sums(np.ones(len(codes)), groups, n_levels + 1)[:-1] > 1
    variance = 2 * (second**2 - fourth)[has_pairs].sum()
    return (first**2 - second)[has_pairs].sum() / math.sqrt(variance) if variance > 1e-12 else 0.0


class _MixedModel:
    """The ridge regression on some factors, and the estimation of their penalties."""

    def __init__(self, share: Share, codes: dict[Factor, Array], fits: CrossFit) -> None:
        n, starts = len(share.target), starts_of([factor.n_levels + 1 for factor in codes])
        self.priors = {factor: factor.prior(share, codes[factor]) for factor in codes}
        for factor in (factor for factor in codes if factor.earlier):
            share = replace(share, target=share.target - self.priors[factor][1][codes[factor]])
        self.share, self.codes, self.fits = share, codes, fits
        self.spans = dict(zip(codes, map(slice, starts, starts[1:]), strict=True))
        columns = np.empty((n, len(codes)), np.int32)
        for place, factor in enumerate(codes):
            columns[:, place] = codes[factor] + starts[place]
        design = _core.Design(
            np.zeros((n, 0), np.float32), starts[-1], np.arange(n + 1, dtype=np.intp) * len(codes),
            columns.reshape(-1), None, np.ones(n, np.float32),
        )  # fmt: skip
        self.ridge = CrossRidge(share, design, fits.passes[0])
        self.counts = self.ridge.column_sums(np.ones(n))
        # An effect moves from its prior no more freely than its earlier rows allow.
        self.floors = np.concatenate([*(rows for rows, _ in self.priors.values()), [0]])
        self.penalties = np.maximum(_FIRST_PENALTY, self.floors)

    def _residuals(self) -> Array:
        return self.share.target - self.ridge.predictions(self.fits.trains[[ALL_ROWS]])

    def fit(self, n_rounds: int) -> Array:
        """Estimate the penalties and the effects, and return the residuals.

        It is Schall's iteration: each variance is a sum of squares over its degrees of freedom.
        """
        share, counts, penalties = self.share, self.counts[:, ALL_ROWS], self.penalties
        for _ in range(n_rounds):
            self.ridge.solve(penalties[:, None], _STEPS_A_ROUND)
            effects, freedom = self.ridge.coefficients[:, ALL_ROWS], counts / (counts + penalties)
            left = max(share.n_rows - freedom.sum(), share.n_rows * _LEAST_FREEDOM_LEFT)
            noise = share.sum((share.weights * self._residuals()) ** 2) / left
            for span in self.spans.values():
                squares = (effects[span] ** 2).sum() + 1e-30
                penalties[span] = np.clip(noise * freedom[span].sum() / squares, *_PENALTY_RANGE)
            np.maximum(penalties, self.floors, out=penalties)
        self.ridge.solve(penalties[:, None])
        return self._residuals()

    def is_seen(self, factor: Factor) -> bool:
        """Whether enough held-out rows have a level that their fold's training rows have too."""
        codes, fit = self.codes[factor], self.fits.tests.argmax(axis=0)[self.share.blocks]
        is_held_out = fit != ALL_ROWS
        is_seen = (codes < factor.n_levels) & (self.counts[self.spans[factor]][codes, fit] > 0)
        least = _LEAST_SEEN_SHARE * self.share.mean(is_held_out)
        return self.share.mean(is_held_out & is_seen) > least

    def levels(self, factors: list[Factor]) -> list[FittedLevels]:
        """Solve the other fits with the same penalties, and give these factors' tables."""
        by_pass = [(self.ridge.coefficients, self.counts)]
        for trains in self.fits.passes[1:] if factors else ():
            ridge = CrossRidge(self.share, self.ridge.design, trains)
            ridge.solve(self.penalties[:, None])
            by_pass.append((ridge.coefficients, ridge.column_sums(np.ones(len(self.share.target)))))
        effects, counts = (np.hstack(tables) for tables in zip(*by_pass, strict=True))
        return [self._levels(factor, effects, counts) for factor in factors]

    def _levels(self, factor: Factor, effects: Array, counts: Array) -> FittedLevels:
        earlier_rows, earlier_effects = (prior[:, None] for prior in self.priors[factor])
        effects, counts = effects[self.spans[factor]] + earlier_effects, counts[self.spans[factor]]
        effects[-1] = counts[-1] = 0
        squares = ((counts + earlier_rows) * effects**2)[:, ALL_ROWS]
        variance = float(squares.sum() / (self.share.n_rows + earlier_rows.sum()))
        # Counts are scaled to the outer fits' rows, so that a size means the same in every view.
        outer, shares = slice(1, len(self.fits.tests)), self.fits.shares
        scales = shares[outer].mean() / np.maximum(shares, 1e-300)
        scales[outer] = 1
        sizes = log(1 + counts * scales + earlier_rows).astype(np.float32)
        effects = effects.astype(np.float32)
        for_new_rows = (effects[:, ALL_ROWS].copy(), sizes[:, ALL_ROWS].copy())
        return FittedLevels(effects, sizes, LevelEffects(factor.column, *for_new_rows, variance))

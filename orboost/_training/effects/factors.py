"""Fitting latent factors, for the pairs of columns whose held-out rows bear them out."""

import math
from dataclasses import replace

import numpy as np

from ... import _core
from ..._model.effects.base import ByRole
from ..._model.effects.factors import (
    FACTOR_GRID,
    FACTOR_PRODUCT,
    FACTOR_SCORE,
    LatentFactors,
    product_variance,
)
from ..._model.effects.intercepts import LEVEL_EFFECT
from ..._model.effects.table import UNSEEN, LevelTable
from ..._utils.math import Array, slices
from ..._utils.record import record
from ..engine.ridge import Share
from ..held_out.forward import N_BLOCKS
from .cross_fit import ALL_ROWS
from .fitting import Fitting, fixed
from .latent import Posterior, Side, fit_latent, prior_inputs
from .pairs import LEAST_EVIDENCE, MOST_PAIRS, PairSearch
from .recency import last_known

_LEAST_GAIN = 3.0  # standard errors, for factors to stay once they are fitted
_TRIAL_SIZE = (3, 10)  # a trial's factors and sweeps
_SWEEPS = 32  # of a whole fit
# A fit has a factor for every so many rows that a level has, within this range. More gained under
# 0.1% on rating logs.
_ROWS_A_FACTOR = 1.5
_FACTOR_RANGE = (6, 12)
_LEAST_ROWS_A_LEVEL = 2.5  # on average; with fewer, a column's levels can show no factors


@record
class FittedFactors:
    """Latent factors, with their derived columns and their product's variance in each view."""

    for_new_rows: LatentFactors
    views: ByRole
    variances: Array


def fit_factors(fitting: Fitting) -> Fitting:
    mixed = fitting.mixed
    if fitting.search is None or mixed is None or len(mixed.candidates) < 2:
        return fitting
    if fitting.cutoffs is None:
        fitted = _FactorSearch(fitting).latent_factors(mixed.candidates)
    elif mixed.levels:
        views = [views_of(fitting.data.partition) for views_of in fitting.views]
        effects = [one[0] for some in views for key, one in some.items() if key[0] == LEVEL_EFFECT]
        search = _FactorSearch(fitting)
        fitted = search.factors_in_time(mixed.candidates, np.sum(effects, axis=0), fitting.cutoffs)
    else:
        return fitting
    for pair in fitted:
        fitting = fitting.with_effect(pair.for_new_rows, fixed(pair.views))
        if pair.for_new_rows.has_variance:
            before = 0 if fitting.variance is None else fitting.variance
            fitting = replace(fitting, variance=before + pair.variances)
    return fitting


class _FactorSearch(PairSearch):
    """Fits factors to the pairs of columns."""

    def _sides(self, pair: tuple[int, int]) -> list[Side]:
        codes = [*map(self.features.level_codes, pair)]
        sizes = [*map(self.schema.unseen_code, pair)]
        return [Side.of(codes[i], codes[1 - i], sizes[i] + 2) for i in (0, 1)]

    def _fit(
        self,
        sides: list[Side],
        first: int,
        inputs: list[Array],
        size: tuple[int, int] | None = None,
    ) -> Posterior:
        """Fit one pass, from the fit of that number."""
        trains = self.fits.trains[first : first + _core.FITS]
        share = self.share
        if size is None:
            rows_a_level = share.n_rows / sum(len(side.counts) for side in sides)
            size = int(np.clip(rows_a_level / _ROWS_A_FACTOR, *_FACTOR_RANGE)), _SWEEPS
        bits = np.packbits(trains, axis=0, bitorder="little")[0][share.blocks]
        return fit_latent(sides, (self.target, share.weights, bits), inputs, size, self.comm)

    def _gain(self, residuals: Array, change: Array) -> float:
        """In standard errors, how far a change agrees with the residuals of the held-out rows."""
        weights = np.where(self.judge != ALL_ROWS, self.share.weights, 0)
        residuals, change = (v - np.average(v, weights=weights) for v in (residuals, change))
        terms = weights * residuals * change
        return float(terms.sum() / math.sqrt((terms**2).sum() + 1e-12))

    def _likely_pairs(self, columns: list[int]) -> list[tuple[int, int]]:
        """The strongest pair of columns, whose priors may help anyway, and any that pass a trial."""
        residuals = self.target - sum(self.held_out_effects.values())
        most_levels = self.share.n_rows / _LEAST_ROWS_A_LEVEL
        columns = [j for j in columns if self.schema.unseen_code(j) <= most_levels]
        pairs = [(a, b) for a, b, _ in self._candidates(columns, [])]

        def trial(pair: tuple[int, int]) -> float:
            sides = self._sides(pair)
            posterior = self._fit(sides, 0, [], _TRIAL_SIZE)
            return self._gain(residuals, _by_row(posterior, sides, self.judge)[1])

        gains = dict(zip(pairs[1:], self.backend.side_by_side(trial, pairs[1:]), strict=True))
        likely = sorted(
            (pair for pair in gains if gains[pair] > LEAST_EVIDENCE), key=gains.__getitem__
        )
        return (pairs[:1] + likely[::-1])[:MOST_PAIRS]

    def factors_in_time(
        self, columns: list[int], effects: Array, cutoffs: Array
    ) -> list[FittedFactors]:
        """Fit the pairs of columns whose products add to the rows' `effects`, all from earlier rows.

        Their priors have no inputs, since those would tell whom a level is yet to meet.
        """
        residuals = self.target - effects
        fitted = []
        for pair in self._likely_pairs(columns):
            sides = self._sides(pair)
            posterior = self._fit(sides, 0, [])
            score, product = replay_factors(
                posterior, [side.codes for side in sides], self.share, cutoffs
            )
            if self._gain(residuals, product) > _LEAST_GAIN:
                views = {(FACTOR_SCORE, *pair): score[None], (FACTOR_PRODUCT, *pair): product[None]}
                fitted.append(
                    FittedFactors(self._for_new_rows(pair, posterior), views, np.zeros(1))
                )
                residuals = residuals - product
        return fitted

    def latent_factors(self, columns: list[int]) -> list[FittedFactors]:
        """Fit the pairs of columns whose factors predict held-out rows better than their effects."""
        residuals = self.target - sum(self.held_out_effects.values())
        fitted: list[FittedFactors] = []
        for a, b in self._likely_pairs(columns):
            sides = self._sides((a, b))
            inputs = prior_inputs(sides)
            first = self._fit(sides, 0, inputs)
            score, product, _ = _by_row(first, sides, self.judge)
            effects = [self.held_out_effects.get(key, 0) for key in [(a,), (b,), (a, b)]]
            change = product if fitted else score - sum(effects)
            if self._gain(residuals, change) > _LEAST_GAIN:
                fitted.append(self._in_every_view((a, b), sides, inputs, first))
                residuals = residuals - change
        return fitted

    def _in_every_view(
        self, pair: tuple[int, int], sides: list[Side], inputs: list[Array], lead: Posterior
    ) -> FittedFactors:
        served_by = self.fits.views.astype(np.int32)[:, self.share.blocks]
        tables = np.zeros((3, *served_by.shape), np.float32)

        def fill(first: int) -> None:
            posterior = self._fit(sides, first, inputs) if first else lead
            for view, fits in enumerate(served_by - first):
                rows = np.flatnonzero((fits >= 0) & (fits < _core.FITS))
                some = [replace(side, codes=side.codes[rows]) for side in sides]
                tables[:, view, rows] = _by_row(posterior, some, fits[rows])

        self.backend.side_by_side(fill, range(0, len(self.fits.trains), _core.FITS))
        views = {(FACTOR_SCORE, *pair): tables[0], (FACTOR_PRODUCT, *pair): tables[1]}
        return FittedFactors(self._for_new_rows(pair, lead), views, tables[2])

    def _for_new_rows(self, pair: tuple[int, int], lead: Posterior) -> LatentFactors:
        means, variances = (
            [t[:, :, ALL_ROWS] for t in side] for side in (lead.means, lead.variances)
        )
        kept = np.union1d([0], np.flatnonzero(means[0].any(axis=0)))
        first, second = (
            LevelTable(
                (j,),
                {
                    "means": np.rint(mean[:, kept] * FACTOR_GRID) / FACTOR_GRID,
                    "variances": variance[:, kept],
                },
            )
            for j, mean, variance in zip(pair, means, variances, strict=True)
        )
        return LatentFactors(
            first=first,
            second=second,
            has_variance=not self.fits.in_time,
            noise=self.share.row_weight / float(lead.noise_precisions[ALL_ROWS]),
        )


def _by_row(posterior: Posterior, sides: list[Side], fits: Array) -> tuple[Array, Array, Array]:
    """Each row's score, product, and product's variance, in its own fit."""
    score, product, variance = np.zeros((3, len(fits)), np.float32)
    for rows in slices(len(fits), 2**13):
        means, variances = (
            [
                table[side.codes[rows], :, fits[rows]]
                for table, side in zip(tables, sides, strict=True)
            ]
            for tables in (posterior.means, posterior.variances)
        )
        product[rows] = (means[0] * means[1])[:, 1:].sum(axis=1)
        variance[rows] = product_variance(*means, *variances)[:, 1:].sum(axis=1)
        score[rows] = means[0][:, 0] + means[1][:, 0] + product[rows]
    return score, product, variance


def replay_factors(
    posterior: Posterior, codes: list[Array], share: Share, cutoffs: Array
) -> tuple[Array, Array]:
    """Each row's score and product, from its two levels' factors as they stood at its cutoff.

    A block of time starts from the fit on those before it, and its rows are then absorbed in turn,
    as they are by a model that is refitted now and then and updated between. The first has no fit.
    """
    n = len(cutoffs)
    sizes = [len(table) for table in posterior.means]
    means = np.vstack(posterior.means)
    variances = np.vstack(posterior.variances)
    indices = np.column_stack([codes[0], codes[1] + sizes[0]]).astype(np.intp)
    is_fixed = np.concatenate([np.arange(size) >= size + UNSEEN for size in sizes]).view(np.uint8)
    trail = np.zeros((n, 2, means.shape[1]), np.float32)
    starts = share.blocks.searchsorted(range(N_BLOCKS + 1))
    for block in range(1, N_BLOCKS):
        rows = slice(*starts[block : block + 2])
        noise = 1 / posterior.noise_precisions[block]
        mean, variance = (np.array(table[:, :, block], np.float64) for table in (means, variances))
        _core.absorb_factors(
            indices[rows],
            share.target[rows],
            share.weights[rows],
            noise,
            mean,
            variance,
            is_fixed,
            trail[rows],
        )
    means[:, :, 0] = 0  # that fit has seen every row
    fits = share.blocks[cutoffs]
    sides = []
    for side in (0, 1):
        known = last_known(codes[side], cutoffs, np.arange(n))
        is_absorbed = (known >= starts[fits])[:, None]
        sides.append(np.where(is_absorbed, trail[known, side], means[indices[:, side], :, fits]))
    product = (sides[0][:, 1:] * sides[1][:, 1:]).sum(axis=1, dtype=np.float64)
    return product + sides[0][:, 0] + sides[1][:, 0], product

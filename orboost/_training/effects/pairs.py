"""What two columns of levels do together: a level for each pair that recurs, and latent factors.

The rows are in this process. Only so many pairs of columns are tried for each column, the strongest
columns' first, so the cost does not grow as the square of their number.
"""

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from ... import _core
from ..._model.effects import FACTOR_PRODUCT, FACTOR_SCORE, ByRole
from ..._model.levels import FACTOR_GRID, LatentFactors, Pairs, product_variance
from ..._utils.math import Array, run_starts, slices
from ..._utils.record import record
from ..data.dataset import Dataset
from ..engine.backend import LocalBackend
from ..engine.ridge import Share
from .cross_fit import ALL_ROWS, CrossFit
from .history import replay_factors
from .latent import Posterior, Side, fit_latent, prior_inputs
from .levels import MixedFit, evidence
from .mixed_model import Factor

Allows = Callable[[int, int], bool]  # whether two of the user's columns may interact

_TRIED_A_COLUMN = 8  # so up to 17 columns, every pair is tried
_MOST_PAIRS = 3  # of columns that get pair levels, and as many that get factors
_LEAST_EVIDENCE = 4.0  # standard errors, for one of the many pairs that are tried
# A table of pairs can be as long as the rows, so it must lower the squared error by about this share.
# That is its evidence squared, over the rows.
_LEAST_PAIR_GAIN = 0.002
_LEAST_GAIN = 3.0  # standard errors, for factors to stay once they are fitted
# A column nested in another has about as many levels as they have pairs, and needs nothing more.
_LEAST_PAIRS_A_LEVEL = 1.05
_TRIAL_SIZE, _SWEEPS = (3, 10), 32  # a trial's factors and sweeps, and a fit's sweeps
# A fit has a factor for every so many rows that a level has, within this range. More gained under
# 0.1% on rating logs.
_ROWS_A_FACTOR, _FACTOR_RANGE = 1.5, (6, 12)
_LEAST_ROWS_A_LEVEL = 2.5  # on average; with fewer, a column's levels can show no factors


@record
class FittedFactors:
    """Latent factors, with their derived columns and their product's variance in each view."""

    for_new_rows: LatentFactors
    views: ByRole
    variances: Array


class PairSearch:
    """The training rows, and what the mixed model has left unexplained of them."""

    def __init__(
        self, data: Dataset, backend: LocalBackend, fits: CrossFit, fit: MixedFit, allows: Allows
    ) -> None:
        self.backend, self.fits, self.allows, self.schema = backend, fits, allows, data.schema
        self.features, self.comm = data.partition.features, _core.Communicator(backend.cancellation)
        self.share = Share.of(self.comm, [(data.partition, 0, data.train.n_rows)], data.totals)
        self.target = self.share.target.copy()
        for covariate, effects in fit.covariates.items():
            self.target -= effects[covariate.codes_in(self.features)]
        # The fit that holds each row out, of those that the first pass has, or else ALL_ROWS.
        self.judge = fits.tests.argmax(axis=0).astype(np.uint8)[self.share.blocks]
        self.residuals, self.held_out_effects = self.target.astype(np.float32), {}
        self.share = replace(self.share, target=self.target)
        self.strength: dict[tuple[int, ...], float] = {}
        for column in fit.levels:
            codes, key = (
                column.for_new_rows.codes(self.features.level_codes),
                column.for_new_rows.features,
            )
            self.residuals -= column.effects[codes, ALL_ROWS]
            self.held_out_effects[key] = column.effects[codes, self.judge]
            self.strength[key] = column.for_new_rows.variance

    def _candidates(
        self, columns: list[int], partners: list[int]
    ) -> Iterator[tuple[int, int, Pairs]]:
        """Yield pairs of columns that are crossed, one of them from `columns`, with their pairs."""
        order = sorted([*columns, *partners], key=lambda j: -self.strength.get((j,), 0))
        pairs = ((a, b) for place, b in enumerate(order) for a in order[:place])
        allowed = (sorted(pair) for pair in pairs if {*pair} & {*columns} and self.allows(*pair))
        for a, b in itertools.islice(allowed, _TRIED_A_COLUMN * len(order)):
            first, second = self.features.level_codes(a), self.features.level_codes(b)
            radix = self.schema.unseen_code(b) + 2
            is_known = (first != self.schema.unseen_code(a)) & (second != radix - 2)
            keys = np.sort((first.astype(np.int64) * radix + second)[is_known])
            keys = keys[run_starts(keys)]
            n_levels = max(np.count_nonzero(np.bincount(part)) for part in np.divmod(keys, radix))
            if len(keys) > _LEAST_PAIRS_A_LEVEL * n_levels:
                yield a, b, Pairs(keys, radix)

    def pair_levels(self, columns: list[int]) -> list[Factor]:
        """The factors for pairs of columns whose rows agree more than their levels explain."""
        few = [j for j, n_split in self.schema.n_split.items() if n_split > 1]
        best: list[tuple[float, Factor]] = []
        for a, b, pairs in self._candidates(columns, few):
            factor = Factor((a, b), len(pairs.keys), pairs=pairs, keeps_missing=False)
            if factor.n_levels < self.share.n_rows:
                codes = factor.codes_in(self.features)
                best.append((evidence(self.share, self.residuals, codes, factor.n_levels), factor))
                best = sorted(best, key=lambda entry: -entry[0])[:_MOST_PAIRS]
        least = max(_LEAST_EVIDENCE, math.sqrt(_LEAST_PAIR_GAIN * self.share.n_rows))
        return [factor for score, factor in best if score > least]

    def _sides(self, pair: tuple[int, int]) -> list[Side]:
        codes, sizes = (
            [*map(self.features.level_codes, pair)],
            [*map(self.schema.unseen_code, pair)],
        )
        return [Side.of(codes[i], codes[1 - i], sizes[i] + 2) for i in (0, 1)]

    def _fit(
        self,
        sides: list[Side],
        first: int,
        inputs: list[Array],
        size: tuple[int, int] | None = None,
    ) -> Posterior:
        """Fit one pass, from the fit of that number."""
        trains, share = self.fits.trains[first : first + _core.FITS], self.share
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
            (pair for pair in gains if gains[pair] > _LEAST_EVIDENCE), key=gains.__getitem__
        )
        return (pairs[:1] + likely[::-1])[:_MOST_PAIRS]

    def factors_in_time(
        self, columns: list[int], effects: Array, cutoffs: Array
    ) -> list[FittedFactors]:
        """Fit the pairs of columns whose products add to the rows' `effects`, all from earlier rows.

        Their priors have no inputs, since those would tell whom a level is yet to meet.
        """
        residuals, fitted = self.target - effects, []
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
        return LatentFactors(
            features=pair,
            means=tuple(np.rint(table[:, kept] * FACTOR_GRID) / FACTOR_GRID for table in means),
            variances=tuple(table[:, kept] for table in variances),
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

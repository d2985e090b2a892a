"""The rows of one pair of columns, gathered on one worker, and the fits of latent factors to them.

The factors' sums are in single precision and follow the order of the rows, so workers cannot share
them. Sharing out the levels instead would move their tables in every sweep.
"""

import math
from functools import cached_property

import numpy as np

from ... import _core
from ..._model.effects.table import UNSEEN
from ..._utils.math import Array
from ..._utils.record import record
from ..engine.process import Process
from ..held_out.forward import N_BLOCKS
from .cross_fit import ALL_ROWS, CrossFit
from .cutoffs import last_known
from .latent import Posterior, Side, fit_latent, prior_inputs

# That worker's peak: the rows as they arrive and as they are joined, sorted by each side, and judged.
BYTES_A_ROW = 120

_LEAST_GAIN = 3.0  # standard errors, for factors to stay once they are fitted
_TRIAL_SIZE = (3, 8)  # a trial's factors and sweeps
_SWEEPS = 16  # of a whole fit
# A fit has a factor for every so many rows that a level has, within this range. More gained under
# 0.1% on rating logs.
_ROWS_A_FACTOR = 1.5
_FACTOR_RANGE = (6, 12)


@record
class FactorTables:
    """The means and variances of both sides, each of shape (fits, codes, 1 + factors)."""

    means: list[Array]
    variances: list[Array]
    noise_precision: float  # of the fit on all the rows

    @classmethod
    def of(cls, passes: list[Posterior], n_fits: int) -> "FactorTables":
        def by_fit(tables: list[Array]) -> Array:
            return np.array([fit for table in tables for fit in np.moveaxis(table, 2, 0)][:n_fits])

        return cls(
            [by_fit([posterior.means[side] for posterior in passes]) for side in (0, 1)],
            [by_fit([posterior.variances[side] for posterior in passes]) for side in (0, 1)],
            float(passes[0].noise_precisions[ALL_ROWS]),
        )

    def by_row(self, codes: list[Array], fits: Array) -> Array:
        """Each row's score, product, and product's variance, in its own fit."""
        return _core.score_pairs(self.means, self.variances, codes, fits.astype(np.int32))


@record
class PairRows:
    """What the factors need of each row. It is 25 bytes, or 28 with more than 255 blocks."""

    first: Array  # its code in the first column
    second: Array
    target: Array
    weights: Array
    blocks: Array
    residuals: Array  # of the fit that holds it out
    effects: Array  # what the score would replace of that fit's prediction


@record
class PairFit:
    """Fits factors to the rows of all the partitions."""

    rows: PairRows
    n_codes: tuple[int, int]
    fits: CrossFit
    process: Process

    @classmethod
    def of(
        cls, n_codes: tuple[int, int], fits: CrossFit, pieces: list[PairRows], process: Process
    ) -> "PairFit":
        """It empties the list of pieces, so that they can be freed."""
        by_field = zip(*(vars(piece).values() for piece in pieces), strict=True)
        rows = PairRows(*map(np.concatenate, by_field)) if len(pieces) > 1 else pieces[0]
        pieces.clear()
        return cls(rows, n_codes, fits, process)

    @property
    def codes(self) -> list[Array]:
        return [self.rows.first, self.rows.second]

    @cached_property
    def sides(self) -> list[Side]:
        return [Side.of(self.codes[i], self.codes[1 - i], self.n_codes[i]) for i in (0, 1)]

    @cached_property
    def judge(self) -> Array:
        return self.fits.judges[self.rows.blocks]

    def _fit(
        self, first: int, inputs: list[Array], size: tuple[int, int] | None = None
    ) -> Posterior:
        """Fit one pass, from the fit of that number."""
        rows = self.rows
        trains = self.fits.trains[first : first + _core.FITS]
        rows_a_level = len(rows.target) / sum(self.n_codes)
        n_factors, n_sweeps = size or (
            int(np.clip(rows_a_level / _ROWS_A_FACTOR, *_FACTOR_RANGE)),
            _SWEEPS,
        )
        return fit_latent(
            self.sides, target=rows.target, weights=rows.weights,
            fit_mask=np.packbits(trains, axis=0, bitorder="little")[0][rows.blocks],
            inputs=inputs, n_factors=n_factors, n_sweeps=n_sweeps,
            comm=_core.Communicator(self.process.cancellation),
        )  # fmt: skip

    def _held_out(self, lead: Posterior) -> Array:
        return FactorTables.of([lead], len(self.fits.tests)).by_row(self.codes, self.judge)

    def _gain(self, change: Array) -> float:
        """In standard errors, how far a change agrees with the residuals of the held-out rows."""
        weights = np.where(self.judge != ALL_ROWS, self.rows.weights, 0).astype(np.float64)
        terms = weights.copy()
        for values in (self.rows.residuals, change):
            terms *= values - np.average(values, weights=weights)
        return float(terms.sum() / math.sqrt((terms**2).sum() + 1e-12))

    def trial(self) -> float:
        """The gain of a few factors, roughly fitted."""
        return self._gain(self._held_out(self._fit(0, [], _TRIAL_SIZE))[1])

    def in_every_fit(self, replaces_effects: bool) -> FactorTables | None:
        """None, unless the score beats the effects on held-out rows, or else the product adds to them."""
        inputs = prior_inputs(self.sides)
        lead = self._fit(0, inputs)
        score, product, _ = self._held_out(lead)
        if self._gain(score - self.rows.effects if replaces_effects else product) <= _LEAST_GAIN:
            return None
        n_fits = len(self.fits.trains)
        firsts = range(_core.FITS, n_fits, _core.FITS)
        others = self.process.map(lambda first: self._fit(first, inputs), firsts)
        return FactorTables.of([lead, *others], n_fits)

    def in_time(self, cutoffs: Array) -> tuple[FactorTables, Array, Array] | None:
        """The fit on all the rows, and each row's score and product from earlier rows, if they help.

        The priors have no inputs, since those would tell whom a level is yet to meet.
        """
        posterior = self._fit(0, [])
        score, product = replay_factors(posterior, self.rows, cutoffs)
        if self._gain(product) <= _LEAST_GAIN:
            return None
        return FactorTables.of([posterior], 1), score, product


def replay_factors(posterior: Posterior, pair: PairRows, cutoffs: Array) -> tuple[Array, Array]:
    """Each row's score and product, from its two levels' factors as they stood at its cutoff.

    A block of time starts from the fit on those before it, and its rows are then absorbed in turn,
    as they are by a model that is refitted now and then and updated between. The first has no fit.
    """
    n = len(cutoffs)
    codes = [pair.first, pair.second]
    sizes = [len(table) for table in posterior.means]
    means = np.vstack(posterior.means)
    variances = np.vstack(posterior.variances)
    indices = np.column_stack([codes[0], codes[1] + sizes[0]]).astype(np.intp)
    is_fixed = np.concatenate([np.arange(size) >= size + UNSEEN for size in sizes]).view(np.uint8)
    trail = np.zeros((n, 2, means.shape[1]), np.float32)
    starts = pair.blocks.searchsorted(range(N_BLOCKS + 1))
    for block in range(1, N_BLOCKS):
        rows = slice(*starts[block : block + 2])
        noise = 1 / posterior.noise_precisions[block]
        mean, variance = (np.array(table[:, :, block], np.float64) for table in (means, variances))
        _core.absorb_factors(
            indices[rows],
            pair.target[rows].astype(np.float64),
            pair.weights[rows].astype(np.float64),
            noise,
            mean,
            variance,
            is_fixed,
            trail[rows],
        )
    means[:, :, 0] = 0  # that fit has seen every row
    fits = pair.blocks[cutoffs]
    sides = []
    for side in (0, 1):
        known = last_known(codes[side], cutoffs, np.arange(n))
        is_absorbed = (known >= starts[fits])[:, None]
        sides.append(np.where(is_absorbed, trail[known, side], means[indices[:, side], :, fits]))
    product = (sides[0][:, 1:] * sides[1][:, 1:]).sum(axis=1, dtype=np.float64)
    return product + sides[0][:, 0] + sides[1][:, 0], product

"""Crossed random intercepts: the target is a sum of one effect from each factor, plus noise.

Each factor has its own penalty, the ratio of the noise's variance to its effects'.
"""

from dataclasses import replace

import numpy as np

from ... import _core
from ..._inputs.features import Features
from ..._model.effects.base import rows_of
from ..._model.effects.intercepts import Intercepts, Precision
from ..._model.effects.table import MISSING, UNSEEN, LevelTable, Pairs
from ..._utils.math import Array, log, quantile_indices, starts_of
from ..._utils.record import record
from ..data.partition import Partition
from ..engine.ridge import CrossRidge, Share
from .cross_fit import ALL_ROWS, CrossFit

# The variances are estimated with a few of the solver's steps between. They start from a penalty
# that is typical of raters, and stay where fixed point can serve them.
_STEPS_A_ROUND = 8
_FIRST_PENALTY = 5.0
_PENALTY_RANGE = (1e-3, 1e9)
_LEAST_FREEDOM_LEFT = 0.1  # of the rows, for the noise: crossed factors' shares are overcounted
_LEAST_SEEN_SHARE = 0.01  # of held-out rows must have a level that their fold has trained on
# The learners must not meet a size far from all those that they know, nor learn of every large
# level from one giant. So sizes start at this quantile of the rows', and end at so many times the
# rows of the level that has this place among the commonest.
_LEAST_SIZE_QUANTILE = 0.01
_GIANT_TIMES = 2
_GIANT_PLACE = 3


@record
class Overlap:
    """How a warm start's batch and the earlier rows overlap."""

    repeated: float  # the share of the earlier rows that are in the batch
    new: float  # the share of the batch that is not among them


@record
class Factor:
    """A column of levels, a pair of them, or a covariate in bins."""

    features: tuple[int, ...]
    n_levels: int  # its codes also have one for an unseen level, and one for a missing value
    cuts: Array | None = None  # of a covariate, ending with infinity
    pairs: Pairs | None = None
    keeps_missing: bool | None = None  # set if it has joined already: whether missing values differ
    penalty: float = _FIRST_PENALTY  # from which its estimate starts
    earlier: Intercepts | None = None  # under a warm start
    overlap: Overlap = Overlap(repeated=1.0, new=0.0)

    @property
    def n_codes(self) -> int:
        return self.n_levels + 2

    def prior(self, share: Share, codes: Array) -> tuple[Array, Array]:
        """Each level's earlier rows that are not in the batch, and their part of its effect."""
        if self.earlier is None or self.earlier.precision is None or self.overlap.repeated == 1:
            return np.zeros(self.n_codes), np.zeros(self.n_codes)
        before = self.earlier.table["rows"] / share.row_weight
        again = (1 - self.overlap.new) * share.sums(share.weights, codes, self.n_codes)
        rows = np.maximum(before - again, 0)
        return rows, self.earlier.table["effects"] * rows / np.maximum(before, 1e-9)

    def codes(self, partition: Partition, rows: slice = slice(None)) -> Array:
        return self.codes_in(partition.features, rows)

    def codes_in(self, features: Features, rows: slice = slice(None)) -> Array:
        if self.cuts is not None:
            return self.cuts.searchsorted(features.column(self.features[0], rows)).astype(np.int32)
        codes = [features.level_codes(j, rows) for j in self.features]
        return codes[0] if self.pairs is None else self.pairs.codes(*codes)


@record
class FittedLevels:
    """One factor's tables in each fit, of shape (codes, fits)."""

    effects: Array
    sizes: Array
    rows: Array  # with none for an unseen level or a missing value
    for_new_rows: Intercepts

    def codes(self, features: Features) -> Array:
        return self.for_new_rows.table.codes(rows_of(features))


@record
class MixedFit:
    """What the mixed model found."""

    levels: list[FittedLevels]
    candidates: list[int]  # the columns of several levels that were tried
    interacting: list[int]  # the columns whose levels change what a covariate does
    covariates: dict[Factor, Array]  # their effects in the fit on all the rows, or the earliest
    intercept: float
    by_presence: tuple[int, ...] = ()  # the columns that tell only by whether they have a value


class MixedModel:
    """The ridge regression on some factors, and the estimation of their penalties."""

    def __init__(self, share: Share, codes: dict[Factor, Array], fits: CrossFit) -> None:
        n = len(share.target)
        starts = starts_of([factor.n_codes for factor in codes])
        self.priors = {factor: factor.prior(share, codes[factor]) for factor in codes}
        for factor in (factor for factor in codes if factor.earlier):
            share = replace(share, target=share.target - self.priors[factor][1][codes[factor]])
        self.share = share
        self.codes = codes
        self.fits = fits
        self.noise = 1.0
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
        self.by_factor = {factor: factor.penalty for factor in codes}

    @property
    def penalties(self) -> Array:
        sizes = [*(factor.n_codes for factor in self.by_factor), 1]
        return np.maximum(np.repeat([*self.by_factor.values(), _FIRST_PENALTY], sizes), self.floors)

    def _residuals(self) -> Array:
        return self.share.target - self.ridge.predictions(self.fits.trains[[ALL_ROWS]])

    def fit(self, n_rounds: int) -> Array:
        """Estimate the penalties and the effects, and return the residuals.

        It is Schall's iteration: each variance is a sum of squares over its degrees of freedom.
        """
        share = self.share
        counts = self.counts[:, ALL_ROWS]
        for _ in range(n_rounds):
            self.ridge.solve(self.penalties[:, None], _STEPS_A_ROUND)
            effects = self.ridge.coefficients[:, ALL_ROWS]
            freedom = counts / (counts + self.penalties)
            self._share_nested_freedom(freedom)
            left = max(share.n_rows - freedom.sum(), share.n_rows * _LEAST_FREEDOM_LEFT)
            self.noise = share.sum((share.weights * self._residuals()) ** 2) / float(left)
            for factor, span in self.spans.items():
                penalty = self.noise * freedom[span].sum() / ((effects[span] ** 2).sum() + 1e-30)
                self.by_factor[factor] = float(np.clip(penalty, *_PENALTY_RANGE))
        self.ridge.solve(self.penalties[:, None])
        return self._residuals()

    def _share_nested_freedom(self, freedom: Array) -> None:
        """Correct the degrees of freedom, in place, of the pairs and of the columns that they are of.

        A level's rows tell only as much of it as they have pairs, and what the level takes up is
        not its pairs' to fit.
        """
        counts = self.counts[:, ALL_ROWS]
        for pair in (factor for factor in self.spans if factor.pairs):
            assert pair.pairs is not None
            span = self.spans[pair]
            kept = freedom[span][:UNSEEN].copy()
            worth = counts[span][:UNSEEN] * (
                1 - kept
            )  # as rows that had no pair's effect to blur them
            sides = np.divmod(pair.pairs.keys, pair.pairs.radix)
            for j, owners in zip(pair.features, sides, strict=True):
                for factor in (f for f in self.spans if f.features == (j,) and f.cuts is None):
                    rows = np.bincount(owners, worth, factor.n_codes)
                    total = rows + self.by_factor[factor]
                    freedom[self.spans[factor]] = np.minimum(
                        freedom[self.spans[factor]], rows / total
                    )
                    freedom[span][:UNSEEN] *= 1 - worth / total[owners]

    def is_seen(self, factor: Factor) -> bool:
        """Whether enough held-out rows have a level that their fold's training rows have too."""
        codes = self.codes[factor]
        fit = self.fits.judges[self.share.blocks]
        is_held_out = fit != ALL_ROWS
        is_seen = (codes < factor.n_levels) & (self.counts[self.spans[factor]][codes, fit] > 0)
        least = _LEAST_SEEN_SHARE * self.share.mean(is_held_out)
        return self.share.mean(is_held_out & is_seen) > least

    def levels(self, keeps_missing: dict[Factor, bool]) -> list[FittedLevels]:
        """Solve the other fits with the same penalties, and give some factors' tables.

        Unless a factor `keeps_missing`, a missing value is treated as an unseen level is. This ends
        the model's use.
        """
        design = self.ridge.design
        effects = self.ridge.coefficients
        counts = self.counts
        del self.ridge  # it is as large as the next
        if not keeps_missing:
            return []
        for trains in self.fits.passes[1:]:
            ridge = CrossRidge(self.share, design, trains)
            ridge.solve(self.penalties[:, None])
            effects = np.hstack([effects, ridge.coefficients])
            counts = np.hstack([counts, ridge.column_sums(np.ones(design.n_rows))])
            del ridge
        return [
            self._levels(factor, effects[self.spans[factor]], counts[self.spans[factor]], keeps)
            for factor, keeps in keeps_missing.items()
        ]

    def _levels(self, factor: Factor, effects: Array, counts: Array, keeps: bool) -> FittedLevels:
        earlier_rows, earlier_effects = (prior[:, None] for prior in self.priors[factor])
        effects = effects + earlier_effects
        counts = counts + earlier_rows
        unit = self.share.row_weight
        effects[MISSING] = effects[MISSING] - effects[UNSEEN] if keeps else 0
        effects[UNSEEN] = counts[UNSEEN] = 0
        squares = (counts * effects**2)[:, ALL_ROWS].sum()
        rows = (counts * unit).astype(np.float32)
        penalty = self.by_factor[factor]
        counts[MISSING] = 0
        sizes, (scale, *ends) = self._sizes(counts, keeps)
        precision = Precision(
            penalty=penalty * unit,
            prior=max(self.noise / penalty, 1e-12), noise=self.noise, size_rule=np.array([scale / unit, *ends]),
        )  # fmt: skip
        effects = effects.astype(np.float32)
        by_fit = {"effects": effects, "sizes": sizes, "rows": rows}
        arrays = {name: values[:, ALL_ROWS].copy() for name, values in by_fit.items()}
        for_new_rows = Intercepts(
            table=LevelTable(factor.features, arrays, factor.pairs),
            variance=float(squares / (self.share.n_rows + earlier_rows.sum())),
            precision=precision,
        )
        rows[MISSING] = 0
        return FittedLevels(effects, sizes, rows, for_new_rows)

    def _sizes(self, counts: Array, keeps_missing: bool) -> tuple[Array, list[float]]:
        """log(1 + rows), and its rule. Rows are scaled to the outer fits', to be alike in all views."""
        outer = slice(1, len(self.fits.tests))
        shares = self.fits.shares
        scales = shares[outer].mean() / np.maximum(shares, 1e-300)
        scales[outer] = 1
        rising = np.sort(counts[:, ALL_ROWS])
        counts = counts * scales
        least, typical = rising[quantile_indices(rising, np.array([_LEAST_SIZE_QUANTILE, 0.5]))]
        least = max(least - 1, 0) * scales[ALL_ROWS]  # a row does not count itself
        counts[MISSING] = typical * scales[ALL_ROWS] if keeps_missing else 0
        most = _GIANT_TIMES * rising[-min(_GIANT_PLACE, len(rising))]
        rule = [float(value) for value in (scales[ALL_ROWS], min(least, most), most)]
        return log(1 + np.clip(counts, rule[1], rule[2])).astype(np.float32), rule

"""An effect for each level of the columns that have many: crossed random intercepts.

The target is a sum of one effect from each factor, plus noise. The factors are the columns of
levels and, so that their effects are not blurred by what other columns explain, some of those cut
into bins. Each factor has its own penalty, the ratio of the noise's variance to its effects'.
"""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from ... import _core
from ..._inputs.features import Features
from ..._model.effects import LevelEffects
from ..._utils.math import Array, distinct, log, starts_of
from ..._utils.record import record
from ..data.dataset import Dataset, Sample, Totals
from ..data.partition import Partition
from ..encoding.cuts import cut_places
from ..encoding.shard import RowRange
from ..engine.backend import Backend
from ..engine.ridge import Share, gather
from .folds import ALL_ROWS, CrossFolds, for_new_rows

_MOST_COVARIATES, _COVARIATE_BINS = 16, 16
_VARIANCE_ROUNDS, _STEPS_A_ROUND = 6, 8
_FIRST_PENALTY, _PENALTY_RANGE = 5.0, (1e-3, 1e9)
# In standard errors. The second is higher because it is tried with every covariate.
_LEAST_EVIDENCE, _LEAST_INTERACTION = 2.5, 4.0


@record
class Factor:
    """A column as codes from 0 to n_levels. The last is for a missing value."""

    column: int
    n_levels: int
    cuts: Array | None = None  # of a covariate, ending with infinity

    def codes(self, partition: Partition, rows: slice = slice(None)) -> Array:
        return self.codes_in(partition.features, rows)

    def codes_in(self, features: Features, rows: slice = slice(None)) -> Array:
        if self.cuts is None:
            return features.level_codes(self.column, rows)
        return self.cuts.searchsorted(features.column(self.column, rows)).astype(np.int32)


@record
class FittedLevels:
    """One column's effects and sizes in each fit."""

    effects: Array  # (levels + 1, FITS)
    sizes: Array
    variance: float

    def for_new_rows(self, feature: int) -> LevelEffects:
        return LevelEffects(
            feature, self.effects[:, ALL_ROWS].copy(), self.sizes[:, ALL_ROWS].copy(), self.variance
        )


def fit_levels(
    data: Dataset, backend: Backend, folds: CrossFolds
) -> tuple[dict[int, FittedLevels], list[int]]:
    """The columns whose levels differ in their mean target, and those whose levels interact."""
    schema = data.schema
    factors = [
        Factor(j, len(schema.levels[j]))
        for j, n_split in schema.n_split.items()
        if n_split < len(schema.levels[j]) and len(schema.levels[j]) > 1
    ]
    if not factors:
        return {}, []
    covariates = _choose_covariates(data.sample())
    task = partial(_fit, factors, covariates, folds, data.totals)
    n_entries = data.train.n_rows * (len(factors) + len(covariates))
    return backend.on_workers(task, n_entries, sum(factor.n_levels for factor in factors))


def _choose_covariates(sample: Sample) -> list[Factor]:
    """The other columns whose bins explain most of the ranks' variance."""
    features, found = sample.features, []
    weights = np.ones(features.n_rows) if sample.weights is None else sample.weights
    centred = sample.ranks - np.average(sample.ranks, weights=weights)
    for j in range(features.n_columns):
        values, totals = distinct(np.ascontiguousarray(features.column(j)), sample.weights)
        if len(values) > 1:
            cuts = np.append(values[cut_places(totals, _COVARIATE_BINS)], np.inf)
            factor = Factor(j, len(cuts), cuts)
            sums, sizes = (
                np.bincount(factor.codes_in(features), v) for v in (weights * centred, weights)
            )
            found.append((-(sums**2 / (sizes + weights.mean())).sum(), j, factor))
    return [factor for *_, factor in sorted(found)[:_MOST_COVARIATES]]


def _fit(
    factors: list[Factor],
    covariates: list[Factor],
    folds: CrossFolds,
    totals: Totals,
    comm: _core.Communicator,
    ranges: Sequence[RowRange],
) -> tuple[dict[int, FittedLevels], list[int]]:
    """Columns join the model while the residuals show that their levels differ."""
    share = Share.of(comm, ranges, totals)
    codes = {factor: gather(ranges, factor.codes, np.int32) for factor in (*factors, *covariates)}
    joined: list[Factor] = []
    while True:
        model = _MixedModel(
            share, {own: codes[own] for own in (*joined, *covariates)}, folds, ranges
        )
        residuals = model.fit(_VARIANCE_ROUNDS if joined else 1)
        new = [
            factor
            for factor in factors
            if factor not in joined
            and _evidence(share, residuals, codes[factor], factor.n_levels) > _LEAST_EVIDENCE
        ]
        if not new:
            break
        joined += new
        del model
    # Levels that lie within groups, and so within folds, served only to sharpen the other effects.
    usable = [own for own in factors if own not in joined or model.is_seen_across_folds(own)]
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
    return {
        factor.column: model.levels(factor) for factor in usable if factor in joined
    }, interacting


def _side(share: Share, codes: Array) -> Array:
    """Whether each row is in the upper half of a covariate, centred."""
    is_upper = codes > share.mean(codes)
    return is_upper.astype(np.float32) - np.float32(share.mean(is_upper))


def _evidence(share: Share, values: Array, codes: Array, n_levels: int) -> float:
    """In standard errors, how far two rows of one level agree in sign: a score test of their variance.

    Only the first n_levels count. An identifier has no two such rows, and so gives no evidence.
    """
    terms, groups = share.weights * (values - share.mean(values)), np.minimum(codes, n_levels)
    squares = terms**2
    first, second, fourth = (
        share.sums(own, groups, n_levels + 1)[:-1] for own in (terms, squares, squares**2)
    )
    has_pairs = share.sums(np.ones(len(codes)), groups, n_levels + 1)[:-1] > 1
    variance = 2 * (second**2 - fourth)[has_pairs].sum()
    return (first**2 - second)[has_pairs].sum() / math.sqrt(variance) if variance > 1e-12 else 0.0


class _MixedModel:
    """The ridge regression on some factors, and the estimation of their penalties."""

    def __init__(
        self,
        share: Share,
        codes: dict[Factor, Array],
        folds: CrossFolds,
        ranges: Sequence[RowRange],
    ) -> None:
        n, starts = len(share.target), starts_of([factor.n_levels + 1 for factor in codes])
        self.share, self.spans = (
            share,
            dict(zip(codes, map(slice, starts, starts[1:]), strict=True)),
        )
        columns = np.empty((n, len(codes)), np.int32)
        for place, own in enumerate(codes.values()):
            columns[:, place] = own + starts[place]
        design = _core.Design(
            np.zeros((n, 0), np.float32), starts[-1], np.arange(n + 1) * len(codes),
            columns.reshape(-1), None, np.ones(n, np.float32),
        )  # fmt: skip
        self.ridge = folds.ridge(share, design, ranges)
        self.counts = self.ridge.column_sums(np.ones(n))[0]

    def fit(self, n_rounds: int) -> Array:
        """Schall's iteration: each variance is a sum of squares over its degrees of freedom.

        Returns the residuals.
        """
        share, counts = self.share, self.counts[:, ALL_ROWS]
        penalties = np.full(len(counts), _FIRST_PENALTY)
        for _ in range(n_rounds):
            self.ridge.solve(penalties[:, None], _STEPS_A_ROUND)
            residuals = share.target - for_new_rows(self.ridge)
            freedom = counts / (counts + penalties)
            left = max(share.n_rows - freedom.sum(), share.n_rows / 10)
            noise = share.sum((share.weights * residuals) ** 2) / left
            for span in self.spans.values():
                squares = (self.ridge.coefficients[0, span, ALL_ROWS] ** 2).sum() + 1e-30
                penalties[span] = np.clip(noise * freedom[span].sum() / squares, *_PENALTY_RANGE)
        self.ridge.solve(penalties[:, None])
        return share.target - for_new_rows(self.ridge)

    def is_seen_across_folds(self, factor: Factor) -> bool:
        """Whether over 1% of the rows have another row of their level in another fold."""
        counts = self.counts[self.spans[factor]][:-1]
        own_fold, others = counts[:, ALL_ROWS:] - counts[:, :ALL_ROWS], counts[:, :ALL_ROWS]
        return bool(own_fold[others > 0].sum() > 0.01 * self.share.n_rows)

    def levels(self, factor: Factor) -> FittedLevels:
        span = self.spans[factor]
        effects, counts = self.ridge.coefficients[0, span].copy(), self.counts[span].copy()
        effects[-1] = counts[-1] = 0
        variance = float((counts * effects**2)[:, ALL_ROWS].sum()) / self.share.n_rows
        counts[:, ALL_ROWS] = counts[:, :ALL_ROWS].mean(axis=1)  # as the learners saw them
        return FittedLevels(
            effects.astype(np.float32), log(1 + counts).astype(np.float32), variance
        )

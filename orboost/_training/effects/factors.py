"""Choosing the pairs of columns that get latent factors, as their held-out rows bear out."""

import itertools
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import TypeVar

import numpy as np

from ..._inputs.table import describe
from ..._model.effects.base import ByRole
from ..._model.effects.factors import FACTOR_GRID, FACTOR_PRODUCT, FACTOR_SCORE, LatentFactors
from ..._model.effects.intercepts import LEVEL_EFFECT
from ..._model.effects.table import LevelTable
from ..._utils.math import Array
from ..._utils.record import record
from ..data.dataset import SAMPLE_ROWS, Totals
from ..data.partition import Partition
from ..data.partition_set import Partitions
from ..engine.process import Process
from .cross_fit import ALL_ROWS, CrossFit
from .fitting import VARIANCE, Fitting, Views, fixed
from .mixed_model import MixedFit
from .pair_rows import BYTES_A_ROW, FactorTables, PairFit, PairRows
from .pairs import LEAST_EVIDENCE, MOST_PAIRS, allowed_pairs, cross, net_target, relative_weights

Pair = tuple[int, int]
Result = TypeVar("Result")

_LEAST_ROWS_A_LEVEL = 2.5  # on average; with fewer, a column's levels can show no factors


def fit_factors(fitting: Fitting) -> Fitting:
    mixed = fitting.mixed
    if fitting.search is None or mixed is None or (fitting.fits.in_time and not mixed.levels):
        return fitting
    pairs = _crossed_pairs(fitting, mixed.candidates)
    if not pairs:
        return fitting
    data = fitting.data
    rows = data.train.partitions.apply(
        _Residuals.of, mixed, fitting.fits, data.totals, fitting.views
    )
    is_first = True
    for pair in _likely_pairs(fitting, rows, pairs):
        if fitting.cutoffs is not None:
            if replayed := _on_pair(
                fitting, rows, pair, partial(PairFit.in_time, cutoffs=fitting.cutoffs)
            ):
                tables, score, product = replayed
                views = {(FACTOR_SCORE, *pair): score[None], (FACTOR_PRODUCT, *pair): product[None]}
                fitting = fitting.with_effect(_for_new_rows(fitting, pair, tables), fixed(views))
                rows = rows.apply(_Residuals.less, product)
        elif by_fit := _on_pair(
            fitting, rows, pair, partial(PairFit.in_every_fit, replaces_effects=is_first)
        ):
            has_variance = bool(mixed.levels)
            views_of = partial(_views, pair, by_fit, fitting.fits, has_variance)
            fitting = fitting.with_effect(
                _for_new_rows(fitting, pair, by_fit), views_of, has_variance
            )
            if len(pairs) > 1:
                rows = rows.apply(_Residuals.less_factors, pair, by_fit, is_first)
            is_first = False
    return fitting


def check_room_for_factors(fitting: Fitting, columns: list[int]) -> None:
    """Refuse at once a fit whose factors would not fit on the one worker that has to fit them."""
    data = fitting.data
    if fitting.search is None or data.train.n_rows <= SAMPLE_ROWS:
        return
    needed = BYTES_A_ROW * data.train.n_rows
    room = fitting.backend.room_on_one_worker()
    if needed > room and (pairs := _crossed_pairs(fitting, columns)):
        first, second = (describe(data.schema.names, j).removeprefix("Column ") for j in pairs[0])
        raise MemoryError(
            f"The latent factors of the columns {first} and {second} are fitted on one worker. For "
            f"{data.train.n_rows:,} rows that takes {needed / 2**30:.1f} GiB, and the roomiest worker has "
            f"{room / 2**30:.1f} to spare. Add a larger worker, put the two columns in different "
            "groups of interaction_cst, or use DaskORBoost, which has no factors."
        )


def _crossed_pairs(fitting: Fitting, columns: list[int]) -> list[Pair]:
    data = fitting.data
    most_levels = data.train.n_rows / _LEAST_ROWS_A_LEVEL
    columns = [j for j in columns if data.schema.unseen_code(j) <= most_levels]
    pairs = allowed_pairs(fitting, columns, [])
    return [pair for pair in pairs if data.train.partitions.sum(cross, pair).is_crossed]


def _likely_pairs(
    fitting: Fitting, rows: Partitions["_Residuals"], pairs: list[Pair]
) -> list[Pair]:
    """The strongest pair of columns, whose priors may help anyway, and any that pass a trial."""
    strongest, *others = pairs
    gains = fitting.backend.side_by_side(
        lambda pair: _on_pair(fitting, rows, pair, PairFit.trial), others
    )
    ranked = sorted(zip(gains, others, strict=True), reverse=True)
    likely = (pair for gain, pair in ranked if gain > LEAST_EVIDENCE)
    return [strongest, *itertools.islice(likely, MOST_PAIRS - 1)]


def _on_pair(
    fitting: Fitting,
    rows: Partitions["_Residuals"],
    pair: Pair,
    method: Callable[[PairFit], Result],
) -> Result:
    """Gather a pair's rows on one worker, and call a method of `PairFit` there."""
    n_codes = fitting.data.schema.n_codes(pair[0]), fitting.data.schema.n_codes(pair[1])
    task = partial(_call, method, n_codes, fitting.fits)
    return fitting.backend.on_one_worker(rows, partial(_Residuals.pair_rows, pair=pair), task)


def _call(
    method: Callable[[PairFit], Result],
    n_codes: Pair,
    fits: CrossFit,
    pieces: list[PairRows],
    process: Process,
) -> Result:
    return method(PairFit.of(n_codes, fits, pieces, process))


@record
class _Residuals:
    """A partition, with what is left of each row's target in the fit that holds it out."""

    partition: Partition
    mixed: MixedFit
    judge: Array  # that fit
    target: Array
    weights: Array
    residuals: Array

    @classmethod
    def of(
        cls,
        partition: Partition,
        mixed: MixedFit,
        fits: CrossFit,
        totals: Totals,
        views: tuple[Views, ...],
    ) -> "_Residuals":
        target = net_target(partition, mixed, totals).astype(np.float32)
        weights = relative_weights(partition, totals).astype(np.float32)
        rows = cls(partition, mixed, fits.judges[partition.row_blocks()], target, weights, target)
        if not fits.in_time:
            return rows.less(rows._effects(range(partition.features.n_columns)))
        columns = (views_of(partition).items() for views_of in views)
        effects = [one[0] for some in columns for key, one in some if key[0] == LEVEL_EFFECT]
        return rows.less(np.sum(effects, axis=0))

    def _effects(self, columns: Iterable[int]) -> Array:
        """The sum of the effects that belong to these columns, alone or in pairs."""
        total = np.zeros(len(self.judge), np.float32)
        for column in self.mixed.levels:
            if set(column.for_new_rows.features).issubset(columns):
                total += column.effects[column.codes(self.partition.features), self.judge]
        return total

    def less(self, change: Array) -> "_Residuals":
        return replace(self, residuals=(self.residuals - change).astype(np.float32))

    def less_factors(
        self, pair: Pair, tables: FactorTables, replaces_effects: bool
    ) -> "_Residuals":
        codes = [self.partition.features.level_codes(j) for j in pair]
        score, product, _ = tables.by_row(codes, self.judge)
        return self.less(score - self._effects(pair) if replaces_effects else product)

    def pair_rows(self, pair: Pair) -> PairRows:
        first, second = map(self.partition.features.level_codes, pair)
        blocks = self.partition.row_blocks()
        blocks = blocks.astype(np.min_scalar_type(blocks.max(initial=0)))
        return PairRows(
            first, second, self.target, self.weights, blocks, self.residuals, self._effects(pair)
        )


def _views(
    pair: Pair, tables: FactorTables, fits: CrossFit, has_variance: bool, partition: Partition
) -> ByRole:
    codes = [partition.features.level_codes(j) for j in pair]
    # They are separate arrays, so that the variance can be freed once it is added to the others.
    scores, products, variances = (
        np.empty((len(fits.views), partition.n_rows), np.float32) for _ in range(3)
    )
    for view, served_by in enumerate(fits.views):
        by_row = tables.by_row(codes, served_by[partition.row_blocks()])
        scores[view], products[view], variances[view] = by_row
    views: ByRole = {(FACTOR_SCORE, *pair): scores, (FACTOR_PRODUCT, *pair): products}
    return views | {(VARIANCE,): variances} if has_variance else views


def _for_new_rows(fitting: Fitting, pair: Pair, tables: FactorTables) -> LatentFactors:
    kept = np.union1d([0], np.flatnonzero(tables.means[0][ALL_ROWS].any(axis=0)))
    first, second = (
        LevelTable(
            (j,),
            {
                "means": np.rint(means[ALL_ROWS][:, kept] * FACTOR_GRID) / FACTOR_GRID,
                "variances": variances[ALL_ROWS][:, kept],
            },
        )
        for j, means, variances in zip(pair, tables.means, tables.variances, strict=True)
    )
    return LatentFactors(
        first=first,
        second=second,
        has_variance=not fitting.fits.in_time,
        noise=fitting.data.totals.row_weight / tables.noise_precision,
    )

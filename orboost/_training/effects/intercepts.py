"""Fitting random intercepts: for the columns of many levels, and in a search for pairs of them."""

from dataclasses import replace
from functools import partial

import numpy as np

from ... import _core
from ..._inputs.learn_schema import no_levels
from ..._model.effects.base import ByRole
from ..._model.effects.baseline import Baseline, Covariate
from ..._model.effects.intercepts import LEVEL_EFFECT, LEVEL_SIZE, RandomIntercepts
from ..._model.effects.table import MISSING
from ..data.dataset import Dataset
from ..data.partition import Partition
from .cross_fit import ALL_ROWS, CrossFit
from .factors import check_room_for_factors
from .fitting import VARIANCE, Fitting, WarmStart
from .mixed_model import Factor, FittedLevels, MixedFit
from .pairs import pair_levels
from .selection import fit_levels


def fit_intercepts(fitting: Fitting) -> Fitting:
    """Fit the mixed model. In time it only chooses the columns and their penalties."""
    if fitting.earlier is not None:
        fitting = replace(fitting, mixed=_carried_on(fitting, fitting.earlier))
    else:
        fitting = _with_main_effects(fitting)
    if fitting.cutoffs is not None:
        return fitting
    if fitting.search is not None:
        fitting = _with_pairs(fitting)
    mixed = fitting.mixed
    data = fitting.data
    assert mixed is not None
    if fitting.earlier is None:
        data = _with_splits(data, mixed.interacting)
    if not mixed.levels:
        return replace(fitting, data=data)
    if fitting.search is not None:
        data = replace(data, effects=replace(data.effects, baseline=baseline_of(data, mixed)))
    effect = RandomIntercepts(tuple(column.for_new_rows for column in mixed.levels))
    has_variance = fitting.search is not None
    views = partial(_views, mixed.levels, fitting.fits, has_variance)
    return replace(fitting, data=data).with_effect(effect, views, has_variance)


def _with_main_effects(fitting: Fitting) -> Fitting:
    data = fitting.data
    factors = _factors(fitting)
    check_room_for_factors(
        fitting, [factor.features[0] for factor in factors if factor.n_levels > 1]
    )
    mixed = fit_levels(data, fitting.backend, fitting.fits, factors, data.totals)
    if unused := [j for j in mixed.by_presence if j in data.schema.n_split]:
        # These identifiers have no effect, though having one does, so they are forgotten.
        levels = {j: no_levels(data.schema.levels[j]) for j in unused}
        schema = replace(data.schema, levels=data.schema.levels | levels)
        data = replace(data.apply(Partition.under, schema), schema=schema)
        fitting = replace(fitting, data=data)
        mixed = fit_levels(data, fitting.backend, fitting.fits, _factors(fitting), data.totals)
    return replace(fitting, mixed=mixed)


def _factors(fitting: Fitting) -> list[Factor]:
    schema = fitting.data.schema
    partitions = fitting.data.train.partitions
    columns = [j for j, n_split in schema.n_split.items() if not n_split]
    if fitting.search is not None:
        columns += fitting.search.numbers.with_levels
    # A column with no levels that recur may still tell whether it has a value.
    kept = (
        j for j in sorted(columns) if schema.keeps_levels(j) or partitions.sum(_count_missing, j)
    )
    return [Factor((j,), schema.unseen_code(j)) for j in kept]


def _count_missing(partition: Partition, j: int) -> int:
    codes = partition.features.level_codes(j)
    return int(np.count_nonzero(codes > partition.features.schema.unseen_code(j)))


def _with_pairs(fitting: Fitting) -> Fitting:
    """Fit the mixed model again if some pairs of columns need levels of their own."""
    # No fold reads the first view, but bins are learnt from it. Cut between one level's values in
    # different fits, they would let a tree put its value for new rows with another level's.
    fits = fitting.fits
    mixed = fitting.mixed
    assert mixed is not None
    fits = replace(fits, views=np.vstack([np.full_like(fits.views[0], ALL_ROWS), fits.views[1:]]))
    fitting = replace(fitting, fits=fits)
    if not mixed.candidates or not (pairs := pair_levels(fitting)):
        return fitting
    data = fitting.data
    factors = {factor.features: factor for factor in _factors(fitting)}
    for joined in (column.for_new_rows for column in mixed.levels):
        assert joined.precision is not None
        factors[joined.features] = replace(
            factors[joined.features],
            keeps_missing=bool(joined.table["effects"][MISSING]),
            penalty=joined.precision.penalty / data.totals.row_weight,
        )
    return replace(
        fitting,
        mixed=fit_levels(data, fitting.backend, fits, [*factors.values(), *pairs], data.totals),
    )


def _carried_on(fitting: Fitting, earlier: WarmStart) -> MixedFit:
    """Fit a warm start's batch, with the earlier effects for priors."""
    data = fitting.data
    pooled = data.train.totals + earlier.others * data.train.weight_scale  # to standardise the rank
    totals = replace(data.totals, by_rank=pooled * (data.train.totals.sum() / pooled.sum()))
    factors = [
        Factor(old.features, old.table.n_levels, earlier=old, overlap=earlier.overlap)
        for effect in earlier.effects.of_kind(RandomIntercepts)
        for old in effect.by_column
    ]
    return fit_levels(data, fitting.backend, fitting.fits, factors, totals)


def _with_splits(data: Dataset, interacting: list[int]) -> Dataset:
    """Let trees split on the commonest levels of the columns that interact."""
    schema = data.schema
    most = {
        j: min(len(schema.levels[j]), _core.MAX_BINS) for j in schema.n_split if j in interacting
    }
    return replace(data, schema=replace(schema, n_split=schema.n_split | most))


def baseline_of(data: Dataset, mixed: MixedFit) -> Baseline:
    covariates = tuple(
        Covariate(factor.features[0], factor.cuts, effects.copy())
        for factor, effects in mixed.covariates.items()
        if factor.cuts is not None
    )
    return Baseline(
        targets=data.totals.standardised_ranks,
        intercept=mixed.intercept,
        covariates=covariates,
        class_factors=data.class_factors,
        weight_scale=min(data.train.given_scale, 1e30),
        row_weight=data.totals.row_weight,
    )


def _views(
    levels: list[FittedLevels], fits: CrossFit, has_variance: bool, partition: Partition
) -> ByRole:
    served_by = fits.views.astype(np.int32)[:, partition.row_blocks()]
    views = ByRole()
    for column in levels:
        codes = column.codes(partition.features)
        views[LEVEL_EFFECT, *column.for_new_rows.features] = column.effects[codes, served_by]
        views[LEVEL_SIZE, *column.for_new_rows.features] = column.sizes[codes, served_by]
        if has_variance:
            precision = column.for_new_rows.precision
            assert precision is not None
            variance = views.setdefault((VARIANCE,), np.zeros(served_by.shape, np.float32))
            for view, by_row in zip(variance, served_by, strict=True):
                view += precision.variances(column.rows[codes, by_row])
    return views

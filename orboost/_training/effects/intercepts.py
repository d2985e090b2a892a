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
from .fitting import Fitting, WarmStart
from .mixed_model import Factor, FittedLevels, MixedFit
from .pairs import PairSearch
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
    views = partial(_views, mixed.levels, fitting.fits)
    return replace(fitting, data=data).with_effect(effect, views)


def _with_main_effects(fitting: Fitting) -> Fitting:
    data = fitting.data
    mixed = fit_levels(data, fitting.backend, fitting.fits, _factors(fitting), data.totals)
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
        columns += fitting.search.more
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
    if not mixed.candidates or not (pairs := PairSearch(fitting).pair_levels()):
        return fitting
    tables = [column.for_new_rows.table for column in mixed.levels]
    keeps_missing = {table.features: bool(table["effects"][MISSING]) for table in tables}
    factors = [replace(f, keeps_missing=keeps_missing.get(f.features)) for f in _factors(fitting)]
    data = fitting.data
    return replace(
        fitting, mixed=fit_levels(data, fitting.backend, fits, factors + pairs, data.totals)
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


def _views(levels: list[FittedLevels], fits: CrossFit, partition: Partition) -> ByRole:
    served_by = fits.views.astype(np.int32)[:, partition.row_blocks()]
    views = ByRole()
    for column in levels:
        codes = column.codes(partition.features)
        views[LEVEL_EFFECT, *column.for_new_rows.features] = column.effects[codes, served_by]
        views[LEVEL_SIZE, *column.for_new_rows.features] = column.sizes[codes, served_by]
    return views


def add_variances(fitting: Fitting) -> Fitting:
    """In a search, add how unsure each row's intercepts are in each view to any other variance."""
    if fitting.search is None or fitting.cutoffs is not None:
        return fitting
    if fitting.mixed is None or not fitting.mixed.levels:
        return replace(fitting, variance=None)
    partition = fitting.data.partition
    variance = fitting.variance
    if variance is None:
        variance = np.zeros((len(fitting.fits.views), partition.n_rows), np.float32)
    for column in fitting.mixed.levels:
        precision = column.for_new_rows.precision
        assert precision is not None
        codes = column.codes(partition.features)
        for view, served_by in zip(variance, fitting.fits.views, strict=True):
            view += precision.variances(column.rows[codes, served_by[partition.row_blocks()]])
    return replace(fitting, variance=variance)

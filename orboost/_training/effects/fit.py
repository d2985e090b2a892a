"""From a dataset to one with derived columns, which are cross-fitted in its training rows."""

from collections.abc import Container
from dataclasses import replace

import numpy as np

from ... import _core
from ..._inputs.learn_schema import no_levels
from ..._inputs.schema import FEW_LEVELS, Schema
from ..._model.effects import (
    LEVEL_EFFECT,
    LEVEL_SIZE,
    TEXT_ROLES,
    TEXT_SCORE,
    ByRole,
    Effects,
    TextEffects,
)
from ..._model.levels import MISSING, Baseline
from ..._utils.math import Array
from ..._utils.record import record
from ..data.dataset import Dataset
from ..data.partition import Partition
from ..engine.backend import Backend, LocalBackend
from ..held_out.folds import Folds
from .cross_fit import ALL_ROWS, CrossFit
from .history import draw_cutoffs, replay
from .levels import MixedFit, fit_levels
from .mixed_model import Factor, FittedLevels, Overlap
from .pairs import Allows, PairSearch
from .texts import add_text, fit_text

# Where trees split on many levels, this share of the training rows hide theirs. Otherwise no row
# would show the trees what to do with a new level, or only those that have none would.
_HIDDEN_SHARE = 0.04


def may_have_effects(data: Dataset) -> bool:
    return bool(data.prose or 0 in data.schema.n_split.values())


def _fit_main_effects(
    data: Dataset, backend: Backend, fits: CrossFit, more: list[int]
) -> tuple[Dataset, list[Factor], MixedFit]:
    """Add the words' scores, and fit the levels of the columns that have many, and of some `more`."""
    for j in data.prose:
        data = add_text(data, backend, fits, j)
    factors = _factors(data, more)
    fit = fit_levels(data, backend, fits, factors, data.totals)
    if unused := [j for j in fit.by_presence if j in data.schema.n_split]:
        data = _without_levels(data, unused)
        factors = _factors(data, more)
        fit = fit_levels(data, backend, fits, factors, data.totals)
    return data, factors, fit


def _without_levels(data: Dataset, columns: list[int]) -> Dataset:
    """Forget identifiers that have no effect, though having one does."""
    levels = {j: no_levels(data.schema.levels[j]) for j in columns}
    schema = replace(data.schema, levels=data.schema.levels | levels)
    return replace(data.apply(Partition.under, schema), schema=schema)


def _factors(data: Dataset, more: list[int]) -> list[Factor]:
    schema, factors = data.schema, []
    for j in sorted([*more, *(j for j, n_split in schema.n_split.items() if not n_split)]):
        # A column with no levels that recur may still tell whether it has a value.
        if schema.keeps_levels(j) or data.train.partitions.sum(_count_missing, j):
            factors.append(Factor((j,), schema.unseen_code(j)))
    return factors


def _count_missing(partition: Partition, j: int) -> int:
    codes = partition.features.level_codes(j)
    return int(np.count_nonzero(codes > partition.features.schema.unseen_code(j)))


def add_effects(data: Dataset, backend: Backend, main: Folds, nested: Folds | None) -> Dataset:
    """Fit a single run's effects, with a view for each of the `nested` folds."""
    fits = CrossFit.of(main, nested)
    data, _, fit = _fit_main_effects(data, backend, fits, [])
    effects = replace(data.effects, levels=tuple(column.for_new_rows for column in fit.levels))
    schema = forget_levels(_with_splits(data.schema, fit.interacting), effects, ())
    return _finish(data, schema, effects, fit.levels, fits, {})


@record
class Fitted:
    """The dataset of ORBoostCV with its derived columns, and what later stages need to know of them.

    The schema keeps every level, since a rater with no effect may still have a scale.
    """

    data: Dataset
    uncertainty: Array | None = None  # of each row in each view, if there are effects of levels
    cutoffs: Array | None = None  # in time, how many rows each row knows


def _baseline(data: Dataset, fit: MixedFit) -> Baseline:
    return Baseline(
        targets=data.totals.standardised_ranks,
        intercept=fit.intercept,
        covariates={
            f.features[0]: (f.cuts, v.copy())
            for f, v in fit.covariates.items()
            if f.cuts is not None
        },
        class_factors=data.class_factors,
        weight_scale=min(data.train.given_scale, 1e30),
        row_weight=data.totals.row_weight,
    )


def add_history(
    data: Dataset, backend: LocalBackend, folds: Folds, more: list[int], allows: Allows, seed: int
) -> Fitted:
    """Give each row derived columns from earlier rows alone.

    A mixed model on all the rows only chooses the columns of levels and their penalties.
    """
    fits, time = CrossFit.forward(folds), data.time_feature
    assert time is not None
    data, factors, fit = _fit_main_effects(data, backend, fits, more)
    cutoffs = draw_cutoffs(data.partition.features.column(time), seed)
    baseline, chosen = _baseline(data, fit), [one.for_new_rows for one in fit.levels]
    levels, clock, views, uncertainty = replay(data, chosen, baseline, cutoffs)
    latent, columns = [], [factor.features[0] for factor in factors if factor.n_levels > 1]
    if levels and len(columns) > 1:
        known = np.sum([views[LEVEL_EFFECT, *column.features][0] for column in levels], axis=0)
        latent = PairSearch(data, backend, fits, fit, allows).factors_in_time(
            columns, known, cutoffs
        )
    views |= {key: values for pair in latent for key, values in pair.views.items()}
    effects = replace(
        data.effects, levels=levels, factors=tuple(pair.for_new_rows for pair in latent),
        baseline=baseline if levels else None, clock=clock,
    )  # fmt: skip
    data = _finish(data, data.schema, effects, [], fits, views)
    return Fitted(data, uncertainty[None] if levels else None, cutoffs)


def add_joint_effects(
    data: Dataset, backend: LocalBackend, folds: Folds, more: list[int], allows: Allows
) -> Fitted:
    """Fit the effects of ORBoostCV, which also tries pairs of columns."""
    fits, latent = CrossFit.of(folds, folds), []
    data, factors, fit = _fit_main_effects(data, backend, fits, more)
    # No fold reads the first view, but bins are learnt from it. Cut between one level's values in
    # different fits, they would let a tree put its value for new rows with another level's.
    fits = replace(fits, views=np.vstack([np.full_like(fits.views[0], ALL_ROWS), fits.views[1:]]))
    if columns := [factor.features[0] for factor in factors if factor.n_levels > 1]:
        search = PairSearch(data, backend, fits, fit, allows)
        if pairs := search.pair_levels(columns):
            known = {
                one.for_new_rows.features: one.for_new_rows.effects[MISSING] for one in fit.levels
            }
            factors = [
                replace(factor, keeps_missing=bool(known[factor.features]))
                if factor.features in known
                else factor
                for factor in factors
            ]
            fit = fit_levels(data, backend, fits, factors + pairs, data.totals)
            search = PairSearch(data, backend, fits, fit, allows)
        latent = search.latent_factors(columns)
        del search
    effects = replace(
        data.effects,
        levels=tuple(column.for_new_rows for column in fit.levels),
        factors=tuple(pair.for_new_rows for pair in latent),
        baseline=_baseline(data, fit) if fit.levels else None,
    )
    views = {key: values for pair in latent for key, values in pair.views.items()}
    data = _finish(
        data, _with_splits(data.schema, fit.interacting), effects, fit.levels, fits, views
    )
    if not fit.levels:
        return Fitted(data)
    uncertainty = np.zeros((len(fits.views), data.train.n_rows), np.float32)
    for pair in latent:
        uncertainty += pair.variances
    for column, levels in zip(fit.levels, effects.levels, strict=True):
        assert levels.precision is not None
        codes = levels.codes(data.partition.features.level_codes)
        for view, served_by in zip(uncertainty, fits.views, strict=True):
            view += levels.precision.variances(
                column.rows[codes, served_by[data.partition.row_blocks()]]
            )
    return Fitted(data, uncertainty)


def carry_effects(
    data: Dataset,
    backend: Backend,
    main: Folds,
    nested: Folds | None,
    earlier: Effects,
    overlap: Overlap,
    others: Array,
) -> Dataset:
    """Give a warm start's batch the earlier columns. The words stay, and new rows move the levels.

    The earlier effects have seen the labels of any rows that come again, so to that extent the batch
    is cross-fitted afresh. `others` is the weight of each rank in the earlier rows that do not.
    """
    fits = CrossFit.of(main, nested)
    for text in earlier.texts:
        data = fit_text(data, backend, fits, text.feature)[0]
        data = data.apply(_with_earlier_scores, text, 1 - overlap.repeated)
    pooled = data.train.totals + others * data.train.weight_scale  # which standardise the rank
    totals = replace(data.totals, by_rank=pooled * (data.train.totals.sum() / pooled.sum()))
    factors = [
        Factor(old.features, data.schema.unseen_code(*old.features), earlier=old, overlap=overlap)
        for old in earlier.levels
    ]
    fitted = fit_levels(data, backend, fits, factors, totals).levels
    if overlap.new > 0 and all(old.precision for old in earlier.levels):
        earlier = replace(earlier, levels=tuple(column.for_new_rows for column in fitted))
    return _finish(data, data.schema, earlier, fitted, fits, {})


def _with_earlier_scores(partition: Partition, text: TextEffects, share: float) -> Partition:
    key = TEXT_SCORE, text.feature
    fresh, earlier = partition.views[key], text.values(partition.features)[key]
    return partition.with_views(partition.views | {key: fresh + share * (earlier - fresh)})


def _finish(
    data: Dataset,
    schema: Schema,
    effects: Effects,
    fitted: list[FittedLevels],
    fits: CrossFit,
    views: ByRole,
) -> Dataset:
    """The dataset under its final schema, with these views and the columns of these levels."""
    return replace(
        data,
        train=data.train.apply(_with_levels, schema, effects, fitted, fits, views),
        held_out=data.held_out and data.held_out.apply(_as_new_rows, schema, effects),
        schema=schema,
        effects=effects,
    )


def _with_splits(schema: Schema, interacting: Container[int]) -> Schema:
    """Let trees split on the commonest levels of the columns that interact."""
    most = {
        j: min(len(schema.levels[j]), _core.MAX_BINS) for j in schema.n_split if j in interacting
    }
    return replace(schema, n_split=schema.n_split | most)


def forget_levels(schema: Schema, effects: Effects, also_used: Container[int]) -> Schema:
    """Drop the levels that nothing reads, so that they are not saved."""
    used = {
        j for column in effects.columns if column.role not in TEXT_ROLES for j in column.features
    }
    used |= {text.feature for text in effects.texts if text.is_tags}
    unused = [j for j in schema.all_levels if j not in used and j not in also_used]
    levels = {
        j: schema.levels[j][:n_split] or no_levels(schema.levels[j])
        for j, n_split in schema.n_split.items()
        if j in unused
    }
    identifiers = {j: values for j, values in schema.identifiers.items() if j not in unused}
    return replace(schema, levels=schema.levels | levels, identifiers=identifiers)


def _with_levels(
    partition: Partition,
    schema: Schema,
    effects: Effects,
    fitted: list[FittedLevels],
    fits: CrossFit,
    views: ByRole,
) -> Partition:
    features, views = partition.features.with_schema(schema), dict(views)
    if any(n_split > FEW_LEVELS for n_split in schema.n_split.values()):
        draws = _core.hash_rows(1, partition.first_row, partition.n_rows)
        features = features.with_hidden_levels(draws < _HIDDEN_SHARE * _core.DRAW_RANGE)
    served_by = fits.views.astype(np.int32)[:, partition.row_blocks()] if fitted else None
    for column in fitted:
        codes, key = column.for_new_rows.codes(features.level_codes), column.for_new_rows.features
        views[LEVEL_EFFECT, *key] = column.effects[codes, served_by]
        views[LEVEL_SIZE, *key] = column.sizes[codes, served_by]
    return replace(partition, features=features).with_effects(effects, views)


def as_new_rows(data: Dataset, effects: Effects) -> Dataset:
    """With the derived columns that fitted effects would give the training rows, were they new."""
    return replace(data.apply(_as_new_rows, data.schema, effects), effects=effects)


def _as_new_rows(partition: Partition, schema: Schema, effects: Effects) -> Partition:
    return replace(partition, features=effects.extend(partition.features.with_schema(schema)))

"""From a dataset to one with derived columns, which are cross-fitted in its training rows."""

from collections.abc import Container
from dataclasses import replace

import numpy as np

from ... import _core
from ..._inputs.learn_schema import no_levels
from ..._inputs.schema import Schema
from ..._model.effects import LEVEL_EFFECT, LEVEL_SIZE, TEXT_SCORE, ByRole, Effects, TextEffects
from ..._utils.math import Array
from ..data.dataset import Dataset, Totals
from ..data.partition import Partition
from ..engine.backend import Backend
from ..held_out.folds import Folds
from .cross_fit import CrossFit
from .levels import Factor, FittedLevels, Overlap, fit_levels, many_levels
from .texts import add_text, fit_text


def may_have_effects(data: Dataset) -> bool:
    return bool(data.prose or many_levels(data.schema))


def add_effects(data: Dataset, backend: Backend, main: Folds, nested: Folds | None) -> Dataset:
    """Fit the words' scores and the levels' effects, with a view for each of the `nested` folds."""
    fits = CrossFit.of(main, nested)
    for j in data.prose:
        data = add_text(data, backend, fits, j)
    factors = [Factor(j, len(data.schema.levels[j])) for j in many_levels(data.schema)]
    fitted, interacting = fit_levels(data, backend, fits, factors, data.totals)
    effects = replace(data.effects, levels=tuple(column.for_new_rows for column in fitted))
    return _finish(data, _settle_levels(data.schema, fitted, interacting), effects, fitted, fits)


def carry_effects(
    data: Dataset, backend: Backend, folds: Folds, earlier: Effects, overlap: Overlap, others: Array
) -> Dataset:
    """Give a warm start's batch the earlier columns. The words stay, and new rows move the levels.

    The earlier effects have seen the labels of any rows that come again, so to that extent the batch
    is cross-fitted afresh. `others` is the weight of each rank in the earlier rows that do not.
    """
    fits = CrossFit.of(folds, None)
    for text in earlier.texts:
        data = fit_text(data, backend, fits, text.feature)[0]
        data = data.apply(_with_earlier_scores, text, 1 - overlap.repeated)
    pooled = data.train.totals + others * data.train.weight_scale  # which standardise the rank
    totals = Totals(data.train.n_rows, pooled * (data.train.totals.sum() / pooled.sum()))
    factors = [
        Factor(old.feature, len(old.effects) - 1, None, old, overlap) for old in earlier.levels
    ]
    fitted = fit_levels(data, backend, fits, factors, totals)[0]
    if overlap.new > 0:
        earlier = replace(earlier, levels=tuple(column.for_new_rows for column in fitted))
    return _finish(data, data.schema, earlier, fitted, fits)


def _with_earlier_scores(partition: Partition, text: TextEffects, share: float) -> Partition:
    key = TEXT_SCORE, text.feature
    fresh, earlier = partition.views[key], text.values(partition.features)[key]
    return partition.with_views(partition.views | {key: fresh + share * (earlier - fresh)})


def _finish(
    data: Dataset, schema: Schema, effects: Effects, fitted: list[FittedLevels], fits: CrossFit
) -> Dataset:
    """The dataset under its final schema, with the columns of these levels."""
    return replace(
        data,
        train=data.train.apply(_with_levels, schema, effects, fitted, fits),
        held_out=data.held_out and data.held_out.apply(_as_new_rows, schema, effects),
        schema=schema,
        effects=effects,
    )


def _settle_levels(
    schema: Schema, fitted: list[FittedLevels], interacting: Container[int]
) -> Schema:
    """Let trees split on the commonest levels that interact, and forget those of no use."""
    levels, n_split = dict(schema.levels), dict(schema.n_split)
    for j in (j for j in n_split if n_split[j] < len(levels[j])):
        n_split[j] = min(len(levels[j]), _core.MAX_BINS) if j in interacting else 0
        if all(column.for_new_rows.feature != j for column in fitted):
            levels[j] = levels[j][: n_split[j]] or no_levels(levels[j])
    return Schema(schema.names, schema.kinds, levels, n_split)


def _with_levels(
    partition: Partition,
    schema: Schema,
    effects: Effects,
    fitted: list[FittedLevels],
    fits: CrossFit,
) -> Partition:
    features, views = partition.features.with_schema(schema), ByRole()
    served_by = fits.views.astype(np.int32)[:, partition.row_blocks()] if fitted else None
    for column in fitted:
        j = column.for_new_rows.feature
        views[LEVEL_EFFECT, j] = column.effects[features.level_codes(j), served_by]
        views[LEVEL_SIZE, j] = column.sizes[features.level_codes(j), served_by]
    return replace(partition, features=features).with_effects(effects, views)


def _as_new_rows(partition: Partition, schema: Schema, effects: Effects) -> Partition:
    return replace(partition, features=effects.extend(partition.features.with_schema(schema)))

"""The one driver that fits a model's effects: for a single run, a warm start or ORBoostCV.

A training row's derived columns must not depend on its own label, so they come from fits on other
rows: see cross_fit.py. New rows get theirs from the fit on all the rows.
"""

from collections.abc import Callable
from dataclasses import replace

from ... import _core
from ..._inputs.learn_schema import no_levels
from ..._inputs.schema import FEW_LEVELS, Schema
from ..._model.effects.base import ByRole, Effects
from ..._model.model import Model
from ..data.dataset import Dataset
from ..data.partition import Partition
from .factors import fit_factors
from .fitting import VARIANCE, Fitting, Views
from .intercepts import fit_intercepts
from .recency import fit_recency
from .text import fit_texts

# Each stage adds its effects, if the data has any use for them. Their order is that of the columns.
STAGES: list[Callable[[Fitting], Fitting]] = [fit_texts, fit_intercepts, fit_recency, fit_factors]

# Where trees split on many levels, this share of the training rows hide theirs. Otherwise no row
# would show the trees what to do with a new level, or only those that have none would.
_HIDDEN_SHARE = 0.04


def may_have_effects(data: Dataset) -> bool:
    return bool(data.prose or 0 in data.schema.n_split.values())


def fit_effects(fitting: Fitting) -> Fitting:
    """Run the stages. The dataset then has every derived column, with a view for each fold."""
    for stage in STAGES:
        fitting = stage(fitting)
    data = fitting.data
    effects = replace(data.effects, parts=data.effects.parts + fitting.pending)
    if fitting.earlier is not None and not _learns_anew(fitting):
        effects = fitting.earlier.effects
    data = replace(
        data,
        train=data.train.apply(_with_views, data.schema, effects, fitting.views),
        held_out=data.held_out and data.held_out.apply(_as_new_rows, data.schema, effects),
        effects=effects,
    )
    return replace(fitting, data=data, pending=(), views=())


def _learns_anew(fitting: Fitting) -> bool:
    """Whether a warm start's batch has new rows, and the earlier effects can take them in."""
    assert fitting.earlier is not None
    return fitting.earlier.overlap.new > 0 and fitting.earlier.effects.have_variance


def _with_views(
    partition: Partition, schema: Schema, effects: Effects, pending: tuple[Views, ...]
) -> Partition:
    features = partition.features.with_schema(schema)
    if any(n_split > FEW_LEVELS for n_split in schema.n_split.values()):
        draws = _core.hash_rows(1, partition.first_row, partition.n_rows)
        features = features.with_hidden_levels(draws < _HIDDEN_SHARE * _core.DRAW_RANGE)
    partition = replace(partition, features=features)
    views = ByRole()
    variance = None
    for views_of in pending:
        views |= views_of(partition)
        if (own := views.pop((VARIANCE,), None)) is not None:
            variance = own if variance is None else variance + own
    return replace(partition.with_effects(effects, views), variance=variance)


def as_new_rows(data: Dataset, effects: Effects) -> Dataset:
    """With the derived columns that fitted effects would give the training rows, were they new."""
    return replace(data.apply(_as_new_rows, data.schema, effects), effects=effects)


def _as_new_rows(partition: Partition, schema: Schema, effects: Effects) -> Partition:
    return replace(partition, features=effects.extend(partition.features.with_schema(schema)))


def without_unused_levels(model: Model) -> Model:
    """Drop the levels that nothing reads, so that they are not saved."""
    schema = model.schema
    used = {j for part in model.parts for table in part.tables for j in table.features}
    used |= {j for j, read_as in model.effects.read_as.items() if read_as == "tags"}
    levels = {
        j: schema.levels[j][:n_split] or no_levels(schema.levels[j])
        for j, n_split in schema.n_split.items()
        if j not in used
    }
    identifiers = {j: values for j, values in schema.identifiers.items() if j in used}
    schema = replace(schema, levels=schema.levels | levels, identifiers=identifiers)
    return replace(model, schema=schema)

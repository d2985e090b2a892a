"""From a dataset to one with derived columns, which are cross-fitted in its training rows."""

from collections.abc import Container
from dataclasses import replace

import numpy as np

from ... import _core
from ..._inputs.features import Features
from ..._inputs.learn_schema import no_levels
from ..._inputs.schema import Schema
from ..._model.effects import Effects
from ..._utils.math import Array
from ..data.dataset import Dataset
from ..data.partition import Partition
from ..engine.backend import Backend
from .folds import CrossFolds
from .levels import FittedLevels, fit_levels
from .texts import fit_text


def add_effects(
    data: Dataset,
    backend: Backend,
    seed: int,
    groups: Array | None = None,
    earlier: Effects | None = None,
) -> Dataset:
    """A warm start keeps the `earlier` effects for new rows. Those may have seen the training rows'
    labels, so the training rows still get theirs from a fresh cross-fit."""
    if earlier is not None and not earlier.columns:
        return data
    folds = CrossFolds(data.row_folds(seed + 2, groups))
    found = [fit_text(data, backend, folds, j, earlier is not None) for j in data.prose]
    fitted, interacting = fit_levels(data, backend, folds)
    effects = earlier or Effects(
        data.schema.n_features,
        tuple(filter(None, found)),
        tuple(own.for_new_rows(j) for j, own in fitted.items()),
    )
    schema = data.schema if earlier else _settle_levels(data.schema, fitted, interacting)
    if effects.levels:
        columns = [own.feature for own in effects.levels]
        data.train.partitions.apply(_with_levels, columns, fitted, folds)
    if schema is not data.schema:
        data.train.partitions.apply(_with_schema, schema)
    if data.held_out and (effects.columns or schema is not data.schema):
        data.held_out.partitions.apply(_as_new_rows, schema, effects, data.owner)
    return replace(data, schema=schema, effects=effects)


def _settle_levels(schema: Schema, with_effects: Container[int], interacting: list[int]) -> Schema:
    """Trees may split on the commonest levels that interact. Levels of no use are forgotten."""
    many = [j for j, n_split in schema.n_split.items() if n_split < len(schema.levels[j])]
    if not many:
        return schema
    levels, n_split = dict(schema.levels), dict(schema.n_split)
    for j in many:
        n_split[j] = min(len(levels[j]), _core.MAX_BINS) if j in interacting else 0
        if j not in with_effects:
            levels[j] = levels[j][: n_split[j]] or no_levels(levels[j])
    return Schema(schema.names, schema.kinds, levels, n_split)


def _with_levels(
    partition: Partition, columns: list[int], fitted: dict[int, FittedLevels], folds: CrossFolds
) -> Partition:
    fold, none = folds.of(partition), np.zeros(partition.n_rows, np.float32)

    def values(j: int) -> tuple[Array, Array]:
        codes = partition.features.level_codes(j)
        return fitted[j].effects[codes, fold], fitted[j].sizes[codes, fold]

    by_level = [values(j) if j in fitted else (none, none) for j in columns]
    derived = [column for pair in by_level for column in pair]
    if len(by_level) > 1:
        derived.append(np.array([effects for effects, _ in by_level], np.float64).sum(axis=0))
    return partition.with_more_columns(derived)


def _with_schema(partition: Partition, schema: Schema) -> Partition:
    return replace(partition, features=partition.features.with_schema(schema))


def _as_new_rows(partition: Partition, schema: Schema, effects: Effects, owner: str) -> Partition:
    return replace(partition, features=effects.extend(Features(partition.table, schema, owner)))

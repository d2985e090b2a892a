"""From raw partitions to a dataset: the order of the labels, the weights, repeats and the schema."""

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..._inputs.columns import CATEGORY, ORDERED
from ..._inputs.labels import check_two_ranks, find_classes
from ..._inputs.learn_schema import learn_schema
from ..._inputs.pairing import check_index_gaps
from ..._inputs.schema import NAMED, OPTIONAL, PROSE, Schema
from ..._inputs.table import Table
from ..._inputs.weights import all_zero_error, class_factors
from ..._model.effects import Effects
from ..._model.model import Model
from ..._model.thresholds import has_direction
from ..._utils.math import Array, starts_of
from ..parameters import Parameters
from .dataset import Dataset, Repeats, Subset, sample_share
from .like_rows import without_copied_texts
from .partition import RankedPartition, RawPartition, Survey
from .partition_set import Partitions
from .repeats import with_settled_repeats
from .weighing import on_exact_grid, scaled_class_factors, with_settled_weights


def prepare(
    train: Partitions[RawPartition],
    held_out: Partitions[RawPartition] | None,
    parameters: Parameters,
    owner: str,
    earlier: Model | None = None,
    holds_out: bool = False,
) -> Dataset:
    """Settle the ranks, weights and columns. A warm start keeps those of the `earlier` model.

    `holds_out` says that the fit will split the training rows into folds.
    """
    train, surveys = _survey(train, "", earlier.schema.names if earlier else None)
    labels = [survey.labels for survey in surveys]
    classes = (
        earlier.classes
        if earlier
        else find_classes(labels, parameters.ranks, _needs_direction(parameters))
    )
    rows = _set_ranks(train, surveys, classes)
    if earlier is None:
        check_two_ranks(rows.totals, classes)
    others = None
    if held_out:
        others = _set_ranks(*_survey(held_out, "eval_set's ", surveys[0].names), classes)
    factors = np.ones(len(classes))
    if parameters.class_weight is not None:
        factors = class_factors(parameters.class_weight, classes, rows.totals)
        factors = scaled_class_factors(factors, rows.totals)
        rows = _weigh_ranks(rows, factors)
        others = others and _weigh_ranks(others, factors)
    schema, prose = _settle_columns(rows, surveys, parameters, earlier, owner)
    repeats = Repeats.CHANCE
    twin_share = 1.0
    has_effects = prose or 0 in schema.n_split.values() or (earlier and earlier.effects.columns)
    if holds_out or has_effects or others or rows.is_table:  # effects are cross-fitted
        is_blend = bool(parameters.weak_learners)
        rows, repeats, twin_share = with_settled_repeats(rows, schema, prose, is_blend)
    if repeats is Repeats.COUNTS:  # a level with one row and a large count now recurs
        schema, prose = _settle_columns(rows, surveys, parameters, earlier, owner)
    if repeats is Repeats.LIKE_ROWS and earlier is None:
        schema = without_copied_texts(schema, prose)
    return Dataset(
        train=rows.apply(RankedPartition.with_schema, schema, owner),
        held_out=others.apply(RankedPartition.with_schema, schema, owner) if others else None,
        classes=classes, schema=schema, prose=prose, class_factors=factors, repeats=repeats,
        twin_share=twin_share, owner=owner, effects=Effects(schema.n_features),
    )  # fmt: skip


def _needs_direction(parameters: Parameters) -> str:
    constraints = parameters.monotonic_cst
    directions = constraints.values() if isinstance(constraints, Mapping) else constraints
    if directions is not None and any(np.any(direction) for direction in directions):
        return "monotonic_cst"
    return "cost" if has_direction(parameters.cost) else ""


def _survey(
    partitions: Partitions[RawPartition], place: str, order: list[Any] | None
) -> tuple[Partitions[RawPartition], list[Survey]]:
    """Check what the partitions hold, and put their columns in one order: this, if it has them."""
    surveys = partitions.map(RawPartition.survey)
    names = surveys[0].names
    if names and order and set(names) == set(order):
        names = order
    for other in (survey.names for survey in surveys if survey.names != names):
        if not names or not other or set(other) != set(names):
            raise ValueError(
                f"The partitions of {place}X have different columns: {names} and {other}."
            )
    if names and any(survey.names != names for survey in surveys):
        partitions = partitions.apply(RawPartition.with_columns, names)
        surveys = partitions.map(RawPartition.survey)
    check_index_gaps((survey.index_gaps for survey in surveys), place)
    shape = (sum(survey.n_given for survey in surveys), len(surveys[0].kinds))
    for size, what in zip(shape, ("rows, 0 sample(s)", "columns, 0 feature(s)"), strict=True):
        if size == 0:
            raise ValueError(
                f"{place}X has no {what} (shape={shape}) while a minimum of 1 is required."
            )
    if not any(survey.labels.n_rows for survey in surveys):
        raise all_zero_error(f"{place}sample_weight")
    return partitions, surveys


def _set_ranks(
    partitions: Partitions[RawPartition], surveys: list[Survey], classes: Array
) -> Subset[RankedPartition]:
    first_rows = starts_of([survey.labels.n_rows for survey in surveys])
    ranked = partitions.apply(RawPartition.with_ranks, classes, first_rows)
    is_one_category = any(survey.kinds == [CATEGORY] for survey in surveys)
    rows = Subset(ranked, n_rows=int(first_rows[-1]), totals=np.zeros(len(classes)))
    return with_settled_weights(rows, is_one_category)


def _settle_columns(
    rows: Subset[RankedPartition],
    surveys: list[Survey],
    parameters: Parameters,
    earlier: Model | None,
    owner: str,
) -> tuple[Schema, list[int]]:
    """The schema, and the columns that are read as prose."""
    if earlier is not None:
        rows.apply(RankedPartition.with_schema, earlier.schema, owner)  # refuses other columns
        return earlier.schema, earlier.effects.word_features
    schema = _learn_schema(rows, surveys, parameters)
    traits = (NAMED, PROSE) if isinstance(parameters.text_features, str) else (NAMED,)
    return schema, [j for j in schema.traits if schema.has(j, *traits)]


def _weigh_ranks(rows: Subset[RankedPartition], factors: Array) -> Subset[RankedPartition]:
    return on_exact_grid(rows.apply(RankedPartition.with_class_weights, factors))


def _learn_schema(
    rows: Subset[RankedPartition], surveys: list[Survey], parameters: Parameters
) -> Schema:
    kinds = [
        CATEGORY if CATEGORY in shown else next(filter(None, shown), None)
        for shown in zip(*(survey.kinds for survey in surveys), strict=True)
    ]
    orders = {}
    for j in (j for j, kind in enumerate(kinds) if kind == CATEGORY):
        declared = [s.orders[j] for s in surveys if s.orders and s.orders[j] is not None]
        if declared and declared[0] and all(order == declared[0] for order in declared):
            kinds[j] = ORDERED
            orders[j] = declared[0]

    @functools.cache
    def sample() -> tuple[Table, Array]:
        share = sample_share(rows.n_rows, len(kinds))
        return rows.sampled_table(share), rows.targets(share).ranks

    names = surveys[0].names
    absent = {key for survey in surveys for key in survey.absent_keys}
    traits = {j: {OPTIONAL} for j, name in enumerate(names or ()) if name in absent}
    return learn_schema(
        Schema(names, kinds, orders, {}, traits=traits),
        sample,
        lambda j, is_weighted: rows.partitions.sum(RankedPartition.level_counts, j, is_weighted),
        parameters.categorical_features,
        parameters.text_features,
    )

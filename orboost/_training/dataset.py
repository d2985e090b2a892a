"""From raw partitions to a dataset, through summaries whose size does not grow with the rows."""

import math
from dataclasses import replace
from typing import Any, Generic, TypeVar

import numpy as np

from .._inputs.columns import CATEGORY
from .._inputs.features import Features
from .._inputs.labels import check_two_ranks, find_classes
from .._inputs.schema import Schema, learn_schema
from .._inputs.table import Table, concatenate
from .._inputs.weights import all_zero_error, class_factors
from .._model.model import Model
from .._utils.math import Array, starts_of
from .._utils.record import record
from .parameters import Parameters
from .partition import Partition, Partitions, RankedPartition, RawPartition, Survey

SAMPLE_ROWS = 2**17
_SAMPLE_CELLS = 2**23
_SMALLEST_WEIGHT = 2.0**-32


Ranked = TypeVar("Ranked", bound=RankedPartition, covariant=True)


@record
class Subset(Generic[Ranked]):
    """The training rows or the held-out ones, once their ranks and weights are settled."""

    partitions: Partitions[Ranked]
    n_rows: int
    totals: Array  # the weight of each rank
    weight_scale: float  # what a weight of 1 has been scaled to


@record
class Dataset:
    """All that a fit knows of its data."""

    train: Subset[Partition]
    held_out: Subset[Partition] | None
    classes: Array
    schema: Schema
    owner: str  # the estimator's name, for messages

    def sample(self, whole: bool = False) -> tuple[Features, Array | None]:
        table, weights = _sample(self.train, self.schema.n_features, whole)
        return Features(table, self.schema, self.owner), weights


def prepare(
    train: Partitions[RawPartition],
    held_out: Partitions[RawPartition] | None,
    parameters: Parameters,
    owner: str,
    earlier: Model | None = None,
) -> Dataset:
    """Settle the ranks, weights and columns. A warm start keeps those of the `earlier` model."""
    surveys = _survey(train, "")
    labels = [survey.labels for survey in surveys]
    classes = earlier.classes if earlier else find_classes(labels, parameters.ranks)
    rows = _set_ranks(train, surveys, classes)
    check_two_ranks(rows.totals, classes)
    others = _set_ranks(held_out, _survey(held_out, "eval_set's "), classes) if held_out else None
    if parameters.class_weight is not None:
        factors = class_factors(parameters.class_weight, classes, rows.totals)
        rows, others = _weigh_ranks(rows, factors), others and _weigh_ranks(others, factors)
    schema = (
        earlier.schema if earlier else _learn_schema(rows, surveys, parameters.categorical_features)
    )

    def ready(subset: Subset[RankedPartition]) -> Subset[Partition]:
        partitions = subset.partitions.apply(RankedPartition.with_schema, schema, owner)
        return Subset(partitions, subset.n_rows, subset.totals, subset.weight_scale)

    return Dataset(ready(rows), ready(others) if others else None, classes, schema, owner)


def _survey(partitions: Partitions[RawPartition], place: str) -> list[Survey]:
    surveys = partitions.map(RawPartition.survey)
    shape = (sum(survey.n_given for survey in surveys), len(surveys[0].kinds))
    for size, what in zip(shape, ("rows, 0 sample(s)", "columns, 0 feature(s)"), strict=True):
        if size == 0:
            raise ValueError(
                f"{place}X has no {what} (shape={shape}) while a minimum of 1 is required."
            )
    if not any(survey.labels.n_rows for survey in surveys):
        raise all_zero_error(f"{place}sample_weight")
    return surveys


def _set_ranks(
    partitions: Partitions[RawPartition], surveys: list[Survey], classes: Array
) -> Subset[RankedPartition]:
    first_rows = starts_of([survey.labels.n_rows for survey in surveys])
    ranked = partitions.apply(RawPartition.with_ranks, classes, first_rows)
    return _settle_weights(Subset(ranked, int(first_rows[-1]), np.zeros(len(classes)), 1.0))


def _weigh_ranks(rows: Subset[RankedPartition], factors: Array) -> Subset[RankedPartition]:
    weighted = rows.partitions.apply(RankedPartition.with_class_weights, factors)
    return _settle_weights(replace(rows, partitions=weighted))


def _settle_weights(rows: Subset[RankedPartition]) -> Subset[RankedPartition]:
    """Bring the weights to a range that fixed point serves, on a grid where any sum is exact."""
    partitions, n, weight_scale = rows.partitions, rows.n_rows, rows.weight_scale
    largest = [own for own in partitions.map(RankedPartition.largest_weight) if own is not None]
    if largest:
        top = max(largest) or 1.0
        relative = partitions.sum(RankedPartition.relative_weight, top, _exact_step(n)) or n
        divisor, factor, total = top, n / relative, float(n)
        if top * (relative / n) >= 1:
            room = math.frexp(max(2.0**24, 2.0 * n))[1]
            excess = max(math.frexp(top)[1] + math.frexp(relative)[1] - room - 1, 0)
            divisor, factor = 1.0, math.ldexp(1.0, -excess)
            total, weight_scale = top * factor * relative, weight_scale * factor
        step = max(_exact_step(total), _SMALLEST_WEIGHT)
        partitions = partitions.apply(RankedPartition.with_scaled_weights, divisor, factor, step)
    totals = partitions.sum(RankedPartition.rank_totals, len(rows.totals))
    return Subset(partitions, n, totals, weight_scale)


def _exact_step(total: float) -> float:
    return math.ldexp(1.0, math.frexp(total)[1] - 52)


def _sample(
    rows: Subset[RankedPartition], n_features: int, whole: bool = False
) -> tuple[Table, Array | None]:
    size = max(min(SAMPLE_ROWS, _SAMPLE_CELLS // n_features), SAMPLE_ROWS // 16)
    pieces = rows.partitions.map(RankedPartition.sample, 1.0 if whole else size / rows.n_rows)
    tables, weights = zip(*pieces, strict=True)
    return concatenate(tables), None if weights[0] is None else np.concatenate(weights)


def _learn_schema(
    rows: Subset[RankedPartition], surveys: list[Survey], categorical_features: Any
) -> Schema:
    kinds = [
        CATEGORY if CATEGORY in found else next(filter(None, found), None)
        for found in zip(*(survey.kinds for survey in surveys), strict=True)
    ]
    if CATEGORY not in kinds and (
        categorical_features is None or isinstance(categorical_features, str)
    ):
        return Schema(surveys[0].names, kinds, {})
    return learn_schema(*_sample(rows, len(kinds)), kinds, categorical_features)

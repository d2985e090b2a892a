"""From raw partitions to a dataset, through summaries whose size does not grow with the rows."""

import functools
import math
from collections.abc import Mapping
from dataclasses import field, replace
from typing import Generic, TypeVar

import numpy as np

from .._inputs.columns import CATEGORY, ORDERED
from .._inputs.features import Features
from .._inputs.labels import check_two_ranks, find_classes
from .._inputs.learn_schema import learn_schema, merge_counts
from .._inputs.schema import Schema
from .._inputs.table import Table, concatenate
from .._inputs.weights import all_zero_error, class_factors
from .._model.effects import Effects
from .._model.model import Model
from .._utils.math import Array, starts_of
from .._utils.record import record
from .._utils.warn import warn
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
class Totals:
    """What the training rows of all the workers add up to."""

    n_rows: int
    by_rank: Array  # their weight


@record
class Sample:
    """A bounded sample of the training rows, which does not depend on how they are divided."""

    features: Features
    ranks: Array
    weights: Array | None


@record
class Dataset:
    """All that a fit knows of its data."""

    train: Subset[Partition]
    held_out: Subset[Partition] | None
    classes: Array
    schema: Schema
    prose: dict[int, bool]  # the columns to read as words, and whether the user named each
    owner: str  # the estimator's name, for messages
    effects: Effects = field(default_factory=Effects)

    @property
    def n_columns(self) -> int:
        """The user's and the derived ones."""
        return self.schema.n_features + self.effects.n_columns

    @property
    def totals(self) -> Totals:
        return Totals(self.train.n_rows, self.train.totals)

    def sample(self, whole: bool = False) -> Sample:
        share = 1.0 if whole else _sample_share(self.train.n_rows, self.schema.n_features)
        pieces = self.train.partitions.map(Partition.sample, share)
        tables, ranks, weights, derived = zip(*pieces, strict=True)
        columns = [np.concatenate(own) for own in zip(*derived, strict=True)]
        return Sample(
            Features(concatenate(tables), self.schema, self.owner).with_derived(columns),
            np.concatenate(ranks),
            None if weights[0] is None else np.concatenate(weights),
        )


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
    classes = (
        earlier.classes
        if earlier
        else find_classes(labels, parameters.ranks, _needs_direction(parameters))
    )
    rows = _set_ranks(train, surveys, classes)
    check_two_ranks(rows.totals, classes)
    others = _set_ranks(held_out, _survey(held_out, "eval_set's "), classes) if held_out else None
    if parameters.class_weight is not None:
        factors = class_factors(parameters.class_weight, classes, rows.totals)
        rows, others = _weigh_ranks(rows, factors), others and _weigh_ranks(others, factors)
    if earlier is None:
        schema, prose = _learn_schema(rows, surveys, parameters)
    else:
        schema, prose = earlier.schema, {own.feature: own.is_named for own in earlier.effects.texts}

    def ready(subset: Subset[RankedPartition]) -> Subset[Partition]:
        partitions = subset.partitions.apply(RankedPartition.with_schema, schema, owner)
        return Subset(partitions, subset.n_rows, subset.totals, subset.weight_scale)

    return Dataset(ready(rows), ready(others) if others else None, classes, schema, prose, owner)


def _needs_direction(parameters: Parameters) -> str:
    constraints = parameters.monotonic_cst
    directions = constraints.values() if isinstance(constraints, Mapping) else constraints
    if directions is not None and any(np.any(own) for own in directions):
        return "monotonic_cst"
    return "" if parameters.cost is None or isinstance(parameters.cost, str) else "cost"


def _survey(partitions: Partitions[RawPartition], place: str) -> list[Survey]:
    surveys = partitions.map(RawPartition.survey)
    names = surveys[0].names
    for other in (own.names for own in surveys if own.names != names):
        if not names or not other or set(other) != set(names):
            raise ValueError(
                f"The partitions of {place}X have different columns: {names} and {other}."
            )
    if names and any(own.names != names for own in surveys):
        surveys = partitions.apply(RawPartition.with_columns, names).map(RawPartition.survey)
    if shuffled := max(own.shuffled for own in surveys):
        warn(
            f"{place}{shuffled} has the index of X in another order, but rows are matched by "
            f"position. Align it first, as with {shuffled}.loc[X.index]."
        )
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


def _sample_share(n_rows: int, n_features: int) -> float:
    return max(min(SAMPLE_ROWS, _SAMPLE_CELLS // n_features), SAMPLE_ROWS // 16) / n_rows


def _learn_schema(
    rows: Subset[RankedPartition], surveys: list[Survey], parameters: Parameters
) -> tuple[Schema, dict[int, bool]]:
    kinds = [
        CATEGORY if CATEGORY in found else next(filter(None, found), None)
        for found in zip(*(survey.kinds for survey in surveys), strict=True)
    ]
    orders = {}
    for j in (j for j, kind in enumerate(kinds) if kind == CATEGORY):
        found = [own.orders[j] for own in surveys if own.orders and own.orders[j] is not None]
        if found and found[0] and all(order == found[0] for order in found):
            kinds[j], orders[j] = ORDERED, found[0]

    @functools.cache
    def sample() -> Table:
        share = _sample_share(rows.n_rows, len(kinds))
        return concatenate(rows.partitions.map(RankedPartition.sampled_table, share))

    return learn_schema(
        Schema(surveys[0].names, kinds, orders, {}),
        sample,
        lambda j: merge_counts(rows.partitions.map(RankedPartition.level_counts, j)),
        parameters.categorical_features,
        parameters.text_features,
    )

"""From raw partitions to a dataset: the order of the labels, the weights, repeats and the schema."""

import functools
import math
from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from ..._inputs.columns import CATEGORY, ORDERED
from ..._inputs.labels import check_two_ranks, find_classes, label_list
from ..._inputs.learn_schema import learn_schema
from ..._inputs.schema import Schema, shortlist
from ..._inputs.table import Table, concatenate
from ..._inputs.weights import FEWEST_EFFECTIVE_ROWS, all_zero_error, class_factors, effective_size
from ..._model.effects import Effects
from ..._model.model import Model
from ..._utils.checks import is_sequence
from ..._utils.math import Array, starts_of
from ..._utils.warn import warn
from ..parameters import Parameters
from .dataset import Dataset, Subset, sample_share
from .partition import Partition, Partitions, RankedPartition, RawPartition, Survey
from .repeats import Repeats, find_repeats, spread_counts, with_hashes

_HEAVY_WEIGHT = 50  # on average; outside a table of counts, such weights are seldom counts
_HEAVIEST = 64  # times the weight of the rows just after the dominant ones
_SMALLEST_WEIGHT = 2.0**-32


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
    kinds = {kind for survey in surveys for kind in survey.kinds}
    may_have_effects = CATEGORY in kinds or is_sequence(parameters.categorical_features)
    rows, repeats = _settle_repeats(rows, len(surveys[0].kinds), holds_out, may_have_effects)
    if others is not None:
        size = max(others.n_rows, float(others.totals.sum()) / others.weight_scale)
        warn_of_thin_rows("eval_set", others.totals, size, rows.totals, classes)
    if parameters.class_weight is not None:
        factors = class_factors(parameters.class_weight, classes, rows.totals)
        rows, others = _weigh_ranks(rows, factors), others and _weigh_ranks(others, factors)
    if earlier is None:
        schema, prose = _learn_schema(rows, surveys, parameters)
    else:
        schema, prose = (
            earlier.schema,
            {text.feature: text.is_named for text in earlier.effects.texts},
        )

    def ready(subset: Subset[RankedPartition]) -> Subset[Partition]:
        partitions = subset.partitions.apply(RankedPartition.with_schema, schema, owner)
        return Subset(partitions, subset.n_rows, subset.totals, subset.weight_scale)

    return Dataset(
        train=ready(rows), held_out=ready(others) if others else None, classes=classes,
        schema=schema, prose=prose, repeats=repeats, owner=owner, effects=Effects(schema.n_features),
    )  # fmt: skip


def _needs_direction(parameters: Parameters) -> str:
    constraints = parameters.monotonic_cst
    directions = constraints.values() if isinstance(constraints, Mapping) else constraints
    if directions is not None and any(np.any(direction) for direction in directions):
        return "monotonic_cst"
    return "" if parameters.cost is None or isinstance(parameters.cost, str) else "cost"


def _survey(partitions: Partitions[RawPartition], place: str) -> list[Survey]:
    surveys = partitions.map(RawPartition.survey)
    names = surveys[0].names
    for other in (survey.names for survey in surveys if survey.names != names):
        if not names or not other or set(other) != set(names):
            raise ValueError(
                f"The partitions of {place}X have different columns: {names} and {other}."
            )
    if names and any(survey.names != names for survey in surveys):
        surveys = partitions.apply(RawPartition.with_columns, names).map(RawPartition.survey)
    if shuffled := max(survey.shuffled for survey in surveys):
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


def _settle_repeats(
    rows: Subset[RankedPartition], n_features: int, holds_out: bool, may_have_effects: bool
) -> tuple[Subset[RankedPartition], Repeats]:
    """Look for repeated rows where they would matter, and spread out a table of counts."""
    mean_weight = float(rows.totals.sum()) / rows.n_rows / rows.weight_scale
    if not (holds_out or may_have_effects or mean_weight > _HEAVY_WEIGHT):
        return rows, Repeats.CHANCE
    partitions = rows.partitions.apply(with_hashes)
    sample = functools.cache(partial(_sample_table, rows, n_features))
    repeats = find_repeats(partitions, rows.n_rows, rows.weight_scale, sample)
    if repeats is not Repeats.COUNTS and mean_weight > _HEAVY_WEIGHT:
        warn(
            f"sample_weight averages {mean_weight:.3g}, and a weight counts as that many rows, so "
            "the model will trust each row far too much. If these are survey or importance "
            "weights, divide them by their mean."
        )
    if repeats is not Repeats.COUNTS or not (holds_out or may_have_effects):
        return rows, repeats
    partitions = partitions.apply(spread_counts, rows.weight_scale, rows.n_rows)
    first_rows = starts_of(partitions.map(RankedPartition.count_rows))
    partitions = partitions.apply(RankedPartition.renumbered, first_rows)
    return _settle_weights(
        replace(rows, partitions=partitions, n_rows=int(first_rows[-1]))
    ), repeats


def warn_of_thin_rows(name: str, totals: Array, size: float, usual: Array, classes: Array) -> None:
    """Of held-out rows. `totals` and `usual` are the ranks' weights in them and in training."""
    is_common = usual > 0.02 * usual.sum()
    absent = label_list(classes[is_common & (totals == 0)])
    if absent or size < 5 * is_common.sum():
        fault = f"lacks the ranks {shortlist(absent)}" if absent else f"has only {size:.0f} rows"
        warn(
            f"{name} {fault}. It sets the probabilities, the intervals and any cost's thresholds, "
            "so some ranks may never be predicted. Hold out a larger, stratified share of the rows."
        )


def _weigh_ranks(rows: Subset[RankedPartition], factors: Array) -> Subset[RankedPartition]:
    weighted = rows.partitions.apply(RankedPartition.with_class_weights, factors)
    return _settle_weights(replace(rows, partitions=weighted))


def _settle_weights(rows: Subset[RankedPartition]) -> Subset[RankedPartition]:
    """Bring the weights to a range that fixed point serves, on a grid where any sum is exact."""
    partitions, n, weight_scale = rows.partitions, rows.n_rows, rows.weight_scale
    largest = [
        weight for weight in partitions.map(RankedPartition.largest_weight) if weight is not None
    ]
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


def without_dominant_rows(data: Dataset) -> Dataset:
    """A few rows that hold nearly all the weight would make the folds that have them unlike the
    others. Cut down, they are still by far the heaviest. The rows must be in this process."""
    (targets,) = data.train.partitions.map(RankedPartition.targets)
    weights = targets.weights
    if weights is None or effective_size(weights) >= FEWEST_EFFECTIVE_ROWS:
        return data
    typical = np.sort(weights)[-min(FEWEST_EFFECTIVE_ROWS, len(weights))]
    if weights.max() <= _HEAVIEST * typical:
        return data
    partitions = data.train.partitions.apply(Partition.with_capped_weights, _HEAVIEST * typical)
    totals = partitions.sum(RankedPartition.rank_totals, len(data.classes))
    return replace(data, train=replace(data.train, partitions=partitions, totals=totals))


def _exact_step(total: float) -> float:
    return math.ldexp(1.0, math.frexp(total)[1] - 52)


def _sample_table(rows: Subset[RankedPartition], n_features: int) -> Table:
    share = sample_share(rows.n_rows, n_features)
    return concatenate(rows.partitions.map(RankedPartition.sampled_table, share))


def _learn_schema(
    rows: Subset[RankedPartition], surveys: list[Survey], parameters: Parameters
) -> tuple[Schema, dict[int, bool]]:
    kinds = [
        CATEGORY if CATEGORY in shown else next(filter(None, shown), None)
        for shown in zip(*(survey.kinds for survey in surveys), strict=True)
    ]
    orders = {}
    for j in (j for j, kind in enumerate(kinds) if kind == CATEGORY):
        declared = [s.orders[j] for s in surveys if s.orders and s.orders[j] is not None]
        if declared and declared[0] and all(order == declared[0] for order in declared):
            kinds[j], orders[j] = ORDERED, declared[0]

    return learn_schema(
        Schema(surveys[0].names, kinds, orders, {}),
        functools.cache(partial(_sample_table, rows, len(kinds))),
        lambda j: rows.partitions.sum(RankedPartition.level_counts, j),
        parameters.categorical_features,
        parameters.text_features,
    )

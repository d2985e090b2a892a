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
from ..._inputs.pairing import check_index_gaps
from ..._inputs.schema import NAMED, OPTIONAL, PROSE, Schema, shortlist
from ..._inputs.table import Table, concatenate
from ..._inputs.weights import FEWEST_EFFECTIVE_ROWS, all_zero_error, class_factors, effective_size
from ..._model.effects import Effects
from ..._model.model import Model
from ..._model.thresholds import has_direction
from ..._utils.checks import is_sequence
from ..._utils.math import Array, starts_of
from ..._utils.warn import warn
from ..parameters import Parameters
from .dataset import Dataset, Subset, sample_share
from .partition import Partition, Partitions, RankedPartition, RawPartition, Survey
from .repeats import Cells, Repeats, find_repeats, spread_counts, with_hashes, with_text_hashes

_HEAVY_WEIGHT = 50  # on average; outside a table of counts, such weights are seldom counts
_HEAVIEST = 64  # times the weight of the rows just after the dominant ones
_SMALLEST_WEIGHT = 2.0**-32  # after scaling, so that no row's weight is rounded away
# Held-out rows are thin if they lack a rank that has this share of the training weight, or if they
# have under so many rows for each such rank.
_COMMON_RANK_SHARE, _FEWEST_ROWS_A_RANK = 0.02, 5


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
    train, surveys = _survey(train, "")
    labels = [survey.labels for survey in surveys]
    classes = (
        earlier.classes
        if earlier
        else find_classes(labels, parameters.ranks, _needs_direction(parameters))
    )
    rows = _set_ranks(train, surveys, classes)
    if earlier is None:
        check_two_ranks(rows.totals, classes)
    others = _set_ranks(*_survey(held_out, "eval_set's "), classes) if held_out else None
    kinds = {kind for survey in surveys for kind in survey.kinds}
    named = (parameters.categorical_features, parameters.text_features)
    may_have_effects = CATEGORY in kinds or any(is_sequence(n) and len(n) for n in named)
    rows, repeats = _settle_repeats(rows, len(surveys[0].kinds), holds_out, may_have_effects)
    if others is not None:
        size = max(others.n_rows, others.size)
        warn_of_thin_rows("eval_set", others.totals, size, rows.totals, classes)
    factors = np.ones(len(classes))
    if parameters.class_weight is not None:
        factors = class_factors(parameters.class_weight, classes, rows.totals)
        rows, others = _weigh_ranks(rows, factors), others and _weigh_ranks(others, factors)
    if earlier is None:
        schema = _learn_schema(rows, surveys, parameters)
        traits = (NAMED, PROSE) if isinstance(parameters.text_features, str) else (NAMED,)
        prose = [j for j in schema.traits if schema.has(j, *traits)]
    else:
        schema, prose = earlier.schema, [text.feature for text in earlier.effects.texts]
    if copied := [j for j in prose if _has_copied_texts(rows, j)]:
        rows, repeats = rows.apply(with_text_hashes, copied[0], True), Repeats.COPIES
    return Dataset(
        train=rows.apply(RankedPartition.with_schema, schema, owner),
        held_out=others.apply(RankedPartition.with_schema, schema, owner) if others else None,
        classes=classes, schema=schema, prose=prose, class_factors=factors, repeats=repeats, owner=owner,
        effects=Effects(schema.n_features),
    )  # fmt: skip


def _needs_direction(parameters: Parameters) -> str:
    constraints = parameters.monotonic_cst
    directions = constraints.values() if isinstance(constraints, Mapping) else constraints
    if directions is not None and any(np.any(direction) for direction in directions):
        return "monotonic_cst"
    return "cost" if has_direction(parameters.cost) else ""


def _survey(
    partitions: Partitions[RawPartition], place: str
) -> tuple[Partitions[RawPartition], list[Survey]]:
    """Check what the partitions hold, and put their columns in one order."""
    surveys = partitions.map(RawPartition.survey)
    names = surveys[0].names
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
    totals, n_rows = np.zeros(len(classes)), int(first_rows[-1])
    rows = _settle_weights(Subset(ranked, n_rows, totals, weight_scale=1.0, counts=None))
    if ranked.sum(RankedPartition.count_fractions):
        return rows
    return replace(rows, counts=rows.rows_by_rank)


def _settle_repeats(
    rows: Subset[RankedPartition], n_features: int, holds_out: bool, may_have_effects: bool
) -> tuple[Subset[RankedPartition], Repeats]:
    """Look for repeated rows where they would matter, and spread out a table of counts."""
    mean_weight = rows.size / rows.n_rows
    if not (holds_out or may_have_effects or mean_weight > _HEAVY_WEIGHT):
        return rows, Repeats.CHANCE
    rows = rows.apply(with_hashes)
    sample = functools.cache(partial(_sample_table, rows, n_features))
    cells, is_whole = Cells.sample(rows.partitions, rows.n_rows), rows.counts is not None
    repeats = find_repeats(cells, rows.n_rows, rows.weight_scale, is_whole, sample)
    if repeats is not Repeats.COUNTS and mean_weight > _HEAVY_WEIGHT:
        warn(
            f"sample_weight averages {mean_weight:.3g}, and a weight counts as that many rows, so "
            "the model will trust each row far too much. If these are survey or importance "
            "weights, divide them by their mean."
        )
    if repeats is not Repeats.COUNTS or not (holds_out or may_have_effects):
        return rows, repeats
    partitions = rows.partitions.apply(spread_counts, rows.weight_scale, rows.n_rows)
    first_rows = starts_of(partitions.map(RankedPartition.count_rows))
    partitions = partitions.apply(RankedPartition.renumbered, first_rows)
    rows = replace(
        rows, partitions=partitions, n_rows=int(first_rows[-1]), counts=rows.rows_by_rank
    )
    return _settle_weights(rows), repeats


def _has_copied_texts(rows: Subset[RankedPartition], j: int) -> bool:
    """Whether rows are copies in one column of prose, as a review is under several products."""
    cells = Cells.sample(rows.partitions.apply(with_text_hashes, j, False), rows.n_rows)
    return len(cells.ranks) > 0 and cells.are_copies(twins_by_chance=lambda: 0.0)


def warn_of_thin_rows(name: str, totals: Array, size: float, usual: Array, classes: Array) -> None:
    """Warn if held-out rows are too few. `totals` are their ranks' weights; `usual`, training's."""
    is_common = usual > _COMMON_RANK_SHARE * usual.sum()
    absent = label_list(classes[is_common & (totals == 0)])
    if absent or size < _FEWEST_ROWS_A_RANK * is_common.sum():
        fault = f"lacks the ranks {shortlist(absent)}" if absent else f"has only {size:.0f} rows"
        warn(
            f"{name} {fault}. It sets the probabilities, the intervals and any cost's thresholds, "
            "so some ranks may never be predicted. Hold out a larger, stratified share of the rows."
        )


def _weigh_ranks(rows: Subset[RankedPartition], factors: Array) -> Subset[RankedPartition]:
    return _settle_weights(rows.apply(RankedPartition.with_class_weights, factors))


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
    return replace(rows, partitions=partitions, totals=totals, weight_scale=weight_scale)


def without_dominant_rows(data: Dataset) -> Dataset:
    """Cap the weights of a few rows that hold nearly all of it. The rows must be in this process.

    They would make the folds that have them unlike the others. Capped, they are still the heaviest.
    """
    weights = data.partition.weights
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
) -> Schema:
    kinds = [
        CATEGORY if CATEGORY in shown else next(filter(None, shown), None)
        for shown in zip(*(survey.kinds for survey in surveys), strict=True)
    ]
    orders = {}
    for j in (j for j, kind in enumerate(kinds) if kind == CATEGORY):
        declared = [s.orders[j] for s in surveys if s.orders and s.orders[j] is not None]
        if declared and declared[0] and all(order == declared[0] for order in declared):
            kinds[j], orders[j] = ORDERED, declared[0]

    @functools.cache
    def sample() -> tuple[Table, Array]:
        share = sample_share(rows.n_rows, len(kinds))
        return _sample_table(rows, len(kinds)), rows.targets(share).ranks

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

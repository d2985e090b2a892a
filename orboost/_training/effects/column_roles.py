"""Second readings of a column, kept if held-out rows bear them out: words, and numbers as levels."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from ..._inputs.columns import NUMBER, ORDERED
from ..._inputs.learn_schema import commonest
from ..._inputs.schema import FEW_LEVELS, SENTENCES, TAGS, WORDS
from ..._utils.math import Array
from ..data.dataset import Dataset
from ..data.partition import Partition

_PROBED_ROWS = 1000  # that must be whole numbers before a column is read to its end
_LEAST_ROUGHNESS = 3.5  # standard errors; many columns are tried
_LARGEST_TERM = 4.0  # so that one step, such as an age of consent, is not enough
# Neighbouring second differences share values. Their products' variance adds up to this many times
# what independent ones' would: 1 + 2 * (4 / 6)**2 + 2 * (1 / 6)**2.
_OVERLAP = 35 / 18


def with_words(data: Dataset, text_features: Any, is_additive: bool) -> Dataset:
    """Read tags and short or rare texts by their words, as well as whole.

    An additive model does not, since it would then have no scorecard.
    """
    if is_additive or not isinstance(text_features, str):
        return data
    more = [j for j in data.schema.traits if data.schema.has(j, TAGS, SENTENCES, WORDS)]
    return replace(data, prose=sorted({*data.prose, *more}))


def with_identifiers(
    data: Dataset, is_held_out: Array, is_free: Array
) -> tuple[Dataset, list[int]]:
    """Find the free columns of whole numbers or ordered categories that act as levels.

    Returns the dataset, whose schema has the numbers' levels, and all those columns.
    """
    partition, schema, identifiers, ordered = data.partition, data.schema, {}, []
    features, weights = partition.features, partition.row_weights()
    # Raters who differ only in taste or in their use of the scale differ in their spread.
    targets = (
        partition.ranks,
        np.abs(partition.ranks - np.average(partition.ranks, weights=weights)),
    )

    def is_rough(places: Array) -> bool:
        return any(_is_rough(places, target, weights, is_held_out) for target in targets)

    for j in [] if features.is_sparse else np.flatnonzero(is_free[: schema.n_features]).tolist():
        if schema.kinds[j] == ORDERED and len(schema.levels[j]) > FEW_LEVELS:
            codes = features.level_codes(j)
            codes = np.where(codes < len(schema.levels[j]), codes, -1)
            if is_rough(codes):
                ordered.append(j)
        elif schema.kinds[j] == NUMBER and _are_whole(features.column(j, slice(_PROBED_ROWS))):
            coded = features.coded(j)
            if len(coded.levels) <= FEW_LEVELS or not _are_whole(np.array(coded.levels, float)):
                continue
            levels = list(map(int, coded.levels))
            places = np.argsort(np.argsort(np.array(levels, float), kind="stable"))
            if is_rough(coded.translate(places, -1)):
                counts = np.bincount(coded.codes.astype(np.intp) + 1, weights, len(levels) + 1)
                identifiers[j] = commonest(levels, counts[1:])
    if identifiers:
        schema = replace(schema, identifiers=identifiers)
        data = data.apply(Partition.under, schema)
    return replace(data, schema=schema), [*identifiers, *ordered]


def _are_whole(values: Array) -> bool:
    values = values[~np.isnan(values)]
    return bool(np.isfinite(values).all() and (values == np.rint(values)).all())


def _is_rough(places: Array, target: Array, weights: Array, is_held_out: Array) -> bool:
    """Whether values stand out from their neighbours alike in held-out rows and in the others.

    A smooth effect has small second differences, and noise has unrelated ones on the two sides.
    `places` number the values in order, with -1 for a missing one.
    """
    cells, n_cells = 2 * (places.astype(np.intp) + 1) + is_held_out, 2 * (int(places.max()) + 2)
    totals, sums, squares = (
        np.bincount(cells, values, n_cells).reshape(-1, 2)[1:]
        for values in (weights, weights * target, weights**2)
    )
    on_both = (totals > 0).all(axis=1)
    if on_both.sum() <= FEW_LEVELS // 2:
        return False
    totals, sums, squares = totals[on_both], sums[on_both], squares[on_both]
    means, variances = sums / totals, squares / totals**2 * (np.var(target) + 1e-9)
    spreads = np.sqrt(variances[:-2] + 4 * variances[1:-1] + variances[2:])
    terms = (np.diff(means, 2, axis=0) / spreads).prod(axis=1).clip(-_LARGEST_TERM, _LARGEST_TERM)
    return bool(terms.sum() > _LEAST_ROUGHNESS * math.sqrt(_OVERLAP * len(terms)))

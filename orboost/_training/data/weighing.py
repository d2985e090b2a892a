"""What weights mean, in a fit, a calibration, a report and a treatment's effect alike.

They are frequency weights, or counts, if they are small and whole or if the rows are a table of
counts. A weight of 2 is then a repeated row. Any others are sampling weights, as a survey's are.
Their scale says nothing, so they are scaled to average 1, and as evidence the rows are worth their
effective number.
"""

import math
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from ..._inputs.columns import CATEGORY
from ..._inputs.schema import Schema
from ..._inputs.weights import (
    FEWEST_EFFECTIVE_ROWS,
    all_zero_error,
    effective_size,
    read_weights,
    relative_weights,
)
from ..._utils.math import Array
from .cells import Cells
from .dataset import Subset
from .partition import RankedPartition
from .summaries import exact_step

Ranked = TypeVar("Ranked", bound=RankedPartition)

# Whole weights are small if no more than this share of them is above the largest usual count.
_LARGEST_USUAL_COUNT = 20
_MOST_LARGE_SHARE = 0.1
_LARGEST_COUNT = 2.0**40  # beyond which sums are not exact
_HEAVIEST = 64  # times the weight of the rows just after the dominant ones
_SMALLEST_WEIGHT = 2.0**-32  # after scaling, so that no row's weight is rounded away


def _tally(weights: Array, n_rows: Array | None = None) -> Array:
    """How many rows have weights: in all, that are fractions, and that are large."""
    kinds = [weights > 0, weights % 1 > 0, weights > _LARGEST_USUAL_COUNT]
    return np.array([is_of.sum() if n_rows is None else n_rows[is_of].sum() for is_of in kinds])


def _tally_partition(partition: RankedPartition) -> Array:
    return _tally(partition.row_weights())


def _are_counts(tally: Array, is_table: bool) -> bool:
    n_rows, n_fractions, n_large = tally
    return is_table or bool(n_fractions == 0 and n_large <= _MOST_LARGE_SHARE * n_rows)


def as_observations(
    sample_weight: Any, ranks: Array, hashes: Array, schema: Schema
) -> tuple[Array, bool]:
    """The observations that each of some rows in memory is worth, and whether those are counts.

    `hashes` are of their features.
    """
    weights = read_weights(sample_weight, len(ranks))
    if weights is None:
        return np.ones(len(ranks)), True
    if not weights.any():
        raise all_zero_error()
    if weights.max() < _LARGEST_COUNT:
        tally = _tally(weights)
        rows = np.flatnonzero(weights)
        cells = Cells.merged(hashes[rows], ranks[rows], np.ones(len(rows)), weights[rows])
        are_whole_levels = schema.kinds == [CATEGORY] and not tally[1]
        if _are_counts(tally, cells.are_table_of_counts(1.0, are_whole_levels)):
            return weights, True
    weights = relative_weights(weights, len(ranks))
    return weights * (effective_size(weights) / weights.sum()), False


def with_settled_weights(given: Subset[Ranked], is_one_category: bool) -> Subset[Ranked]:
    """Read the weights of a fit's training rows or eval_set."""
    rows = on_exact_grid(given)
    if given.largest_weight() is None:
        return replace(rows, counts=rows.rows_by_rank)
    tally = given.partitions.sum(_tally_partition)
    cells = Cells.sample(rows.partitions.apply(RankedPartition.with_hashes), rows.n_rows)
    is_table = cells.are_table_of_counts(rows.weight_scale, is_one_category and not tally[1])
    if _are_counts(tally, is_table):
        return replace(rows, counts=rows.rows_by_rank, is_table=is_table)
    return on_exact_grid(without_dominant_rows(given), to_mean_of_one=True)


def scaled_class_factors(factors: Array, totals: Array) -> Array:
    """Read the factors of class_weight as the same row weights would be. `totals` are by rank."""
    if _are_counts(_tally(factors, totals), is_table=False):
        return factors
    return factors * (totals.sum() / (factors * totals).sum())


def on_exact_grid(rows: Subset[Ranked], to_mean_of_one: bool = False) -> Subset[Ranked]:
    """Bring the weights to a range that fixed point serves, on a grid where any sum is exact.

    Weights that average under 1 are always scaled to average 1.
    """
    partitions = rows.partitions
    n = rows.n_rows
    weight_scale = rows.weight_scale
    given_scale = rows.given_scale
    if (top := rows.largest_weight()) is not None:
        top = top or 1.0
        relative = partitions.sum(RankedPartition.relative_weight, top, exact_step(n)) or n
        if to_mean_of_one or top * (relative / n) < 1:
            divisor = top
            factor = n / relative
            total = float(n)
            given_scale *= factor / top
        else:
            room = math.frexp(max(2.0**24, 2.0 * n))[1]
            excess = max(math.frexp(top)[1] + math.frexp(relative)[1] - room - 1, 0)
            divisor = 1.0
            factor = math.ldexp(1.0, -excess)
            total = top * factor * relative
            weight_scale *= factor
        step = max(exact_step(total), _SMALLEST_WEIGHT)
        partitions = partitions.apply(RankedPartition.with_scaled_weights, divisor, factor, step)
    return replace(
        rows,
        partitions=partitions,
        totals=partitions.sum(RankedPartition.rank_totals, len(rows.totals)),
        weight_scale=weight_scale,
        given_scale=given_scale,
    )


def without_dominant_rows(rows: Subset[Ranked]) -> Subset[Ranked]:
    """Cap the weights of a few rows that hold nearly all of it. They are still the heaviest.

    Otherwise the other rows would count for nothing, and folds that have those few would be unlike
    folds that do not.
    """
    if rows.largest_weight() is None:
        return rows
    pieces = rows.partitions.map(RankedPartition.largest_weights, FEWEST_EFFECTIVE_ROWS)
    largest = np.sort(np.concatenate(pieces))[-FEWEST_EFFECTIVE_ROWS:]
    typical = max(float(largest[0]), 1e-300)  # NumPy 1.26 warns of division by a subnormal number
    top = float(largest[-1])
    if top <= _HEAVIEST * typical:
        return rows
    step = exact_step(rows.n_rows)
    total = rows.partitions.sum(RankedPartition.relative_weight, top, step)
    squares = rows.partitions.sum(RankedPartition.relative_weight, top, step, 2)
    if total**2 >= FEWEST_EFFECTIVE_ROWS * squares:
        return rows
    rows = rows.apply(RankedPartition.with_capped_weights, _HEAVIEST * typical)
    return replace(rows, totals=rows.partitions.sum(RankedPartition.rank_totals, len(rows.totals)))

"""A bounded sample of a column's values with their rows, on which it is judged as a column of levels.

A plain sample of a large table would leave each user one row. This takes some values by their hash,
and for each either all of its rows or enough of them. A small table is taken whole.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from ... import _core
from ..._inputs.columns import ORDERED, Coded
from ..._inputs.row_hashes import value_hashes
from ..._inputs.schema import FEW_LEVELS
from ..._utils.math import Array
from ..._utils.record import record
from ..data.dataset import SAMPLE_ROWS, Dataset
from ..data.partition import Partition
from ..data.summaries import Tally

# Gives a value for each of some of a partition's rows.
ByRow = Callable[[Any, Array], Array]

_PROBED_ROWS = 1000  # that must be whole numbers before a column is read to its end
_ENOUGH_ROWS = 64  # of one value; the sample takes fewer values sooner than fewer rows of each


@record
class ValueSample:
    """The sampled rows, in their order."""

    indices: Array  # which number the values in order, with -1 for a missing one
    targets: Array  # their ranks, or whatever else was asked for
    weights: Array
    hashes: Array
    is_held_out: Array


def may_be_whole(partition: Partition, columns: list[int]) -> Array:
    """Whether the first rows of each column are whole numbers."""
    if partition.features.is_sparse:
        return np.zeros(len(columns), bool)
    return _are_whole(
        partition.features.block(0, min(partition.n_rows, _PROBED_ROWS), np.array(columns))
    )


def _are_whole(values: Array) -> Any:
    return (np.isnan(values) | (np.isfinite(values) & (values == np.rint(values)))).all(axis=0)


def ranks_of(partition: Partition, rows: Array) -> Array:
    return partition.ranks[rows]


def sample_values(
    data: Dataset, j: int, halves: ByRow, targets: ByRow = ranks_of
) -> ValueSample | None:
    """None, unless the column has many values, and they are whole numbers or ordered categories.

    `halves` says which of two halves each row lies in.
    """
    partitions = data.train.partitions
    tally = partitions.reduce(_add_if_whole, _count_values, j)
    if tally is None or np.count_nonzero(tally.keys != _missing_key()) <= FEW_LEVELS:
        return None
    counts = tally.sums[:, 0]
    taken = np.minimum(counts, _most_rows_a_value(counts))
    n_values = max(int(np.cumsum(taken).searchsorted(SAMPLE_ROWS + 1, "right")), 1)
    pieces = partitions.map(
        _sample_rows, j, tally.keys[:n_values], (taken / counts)[:n_values], halves, targets
    )
    places, values, *others = map(np.concatenate, zip(*pieces, strict=True))
    by_place = np.full(n_values, np.nan)
    by_place[places] = values
    # The order is stable, so the keys decide between large integers that are equal as doubles.
    indices = np.argsort(np.argsort(by_place, kind="stable"))
    return ValueSample(np.where(np.isnan(by_place), -1, indices)[places], *others)


def _most_rows_a_value(counts: Array) -> float:
    """The cap on each value's rows at which all the values just fill the sample."""
    rising = np.sort(counts)
    caps = (SAMPLE_ROWS - (np.cumsum(rising) - rising)) / np.arange(len(rising), 0, -1)
    return max(float(caps.max()), _ENOUGH_ROWS)


def _missing_key() -> Array:
    return value_hashes(["missing"])


def _read(partition: Partition, j: int) -> Coded:
    """The levels are numbers. Those of an ordered category are its places in the order."""
    features = partition.features
    if features.schema.kinds[j] != ORDERED:
        return features.coded(j)
    codes = features.level_codes(j)
    n_levels = len(features.schema.levels[j])
    return Coded(np.where(codes < n_levels, codes, -1), list(range(n_levels)))


def _count_values(partition: Partition, j: int) -> Tally | None:
    coded = _read(partition, j)
    if not _are_whole(np.array(coded.levels, np.float64)):
        return None
    keys = np.append(_missing_key(), value_hashes(coded.levels))
    counts = np.bincount(coded.codes.astype(np.intp) + 1, minlength=len(keys))
    return Tally.of(keys[counts > 0], counts[counts > 0, None], SAMPLE_ROWS)


def _add_if_whole(one: Tally | None, other: Tally | None) -> Tally | None:
    return None if one is None or other is None else one + other


def _sample_rows(
    partition: Partition, j: int, keys: Array, shares: Array, halves: ByRow, targets: ByRow
) -> tuple[Array, ...]:
    """Each sampled row's place among the keys and its value, and then the rest of `ValueSample`."""
    coded = _read(partition, j)
    own = np.append(value_hashes(coded.levels), _missing_key())
    places = np.minimum(keys.searchsorted(own), len(keys) - 1)
    limits = np.where(keys[places] == own, shares[places], 0) * _core.DRAW_RANGE
    draws = _core.hash_rows(0, partition.first_row, partition.n_rows)
    rows = np.flatnonzero(draws < limits[coded.codes])
    codes = coded.codes[rows]
    values = np.array([*coded.levels, np.nan], np.float64)[codes]
    hashes = partition.unit_keys()[rows]
    weights = partition.row_weights(rows)
    return places[codes], values, targets(partition, rows), weights, hashes, halves(partition, rows)

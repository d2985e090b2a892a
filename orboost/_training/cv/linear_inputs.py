"""The standardised inputs of the linear family, and the regressions on them.

A column that is mostly zeros is scaled but not centred, and costs only what its non-zeros cost.
"""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import TypeVar

import numpy as np

from ... import _core
from ..._inputs.features import Features, rows_a_block
from ..._model.ridge_term import standardise_entries
from ..._utils.math import Array, starts_of
from ..._utils.record import record
from ..data.dataset import Dataset, Totals
from ..data.partition import Partition
from ..data.summaries import summable
from ..encoding.encoders import ROBUST_LIMIT, SCALING_QUANTILES, SQUASH, WILD_SPANS, learn_inputs
from ..encoding.shard import RowRange
from ..engine.ridge import CrossRidge, Share
from ..held_out.runs import Validation

Result = TypeVar("Result")

_SPARSE_SHARE = 0.25  # of the rows; a numeric column with fewer non-zeros is kept sparse
_CELLS_AT_ONCE = 2**20


@record
class FoldRidge:
    """A regression for each fold, on one worker's rows.

    A derived input differs from fold to fold, so the design has a column for each fold's view of it.
    """

    ridge: CrossRidge
    columns: Array  # (inputs + 1, folds): the design's column for each input, and for the intercept

    def sums(self, by_row: Array, squared: bool = False) -> Array:
        return np.take_along_axis(self.ridge.column_sums(by_row, squared), self.columns, axis=0)


@record
class LinearInputs:
    """Those of the dense columns come first."""

    dense: Array
    sparse: Array

    @cached_property
    def all(self) -> Array:
        return np.concatenate([self.dense, self.sparse])

    def on_folds(self, validation: Validation, task: Callable[[FoldRidge], Result]) -> Result:
        """Run a task on each worker, given the regressions of all the folds."""
        data = validation.data
        work = partial(self._work, task, validation.folds.trains, data.totals)
        size = len(self.dense) + 1, len(self.all) + 1
        return validation.backend.on_workers(data, work, size)

    def _work(
        self,
        task: Callable[[FoldRidge], Result],
        trains: Array,
        totals: Totals,
        comm: _core.Communicator,
        ranges: Sequence[RowRange],
    ) -> Result:
        dense, columns = self._by_view(ranges[0][0], len(trains))
        spans = [(_with_every_view(partition), start, stop) for partition, start, stop in ranges]
        design = _design(spans, dense, self.sparse, comm)
        return task(FoldRidge(CrossRidge(Share.of(comm, ranges, totals), design, trains), columns))

    def _by_view(self, partition: Partition, n_folds: int) -> tuple[Array, Array]:
        """The dense inputs, on the columns of `_with_every_view`; and `FoldRidge.columns`."""
        n_features = partition.features.schema.n_features
        n_views = [len(views) for views in partition.views.values()]
        firsts = n_features + starts_of(n_views)
        dense = [self.dense.copy()]
        columns = np.tile(np.arange(len(self.all) + 1)[:, None], n_folds)
        for place in np.flatnonzero(self.dense["feature"] >= n_features):
            derived = self.dense["feature"][place] - n_features
            dense[0]["feature"][place] = firsts[derived] + (n_views[derived] > 1)
            for fold in range(1, n_views[derived] - 1):
                columns[place, fold] = len(self.dense) + len(dense) - 1
                dense.append(self.dense[[place]])
                dense[-1]["feature"] = firsts[derived] + 1 + fold
        columns[len(self.dense) :] += len(dense) - 1
        return np.concatenate(dense), columns


def _with_every_view(partition: Partition) -> Features:
    return partition.features.with_derived([v for views in partition.views.values() for v in views])


def choose_inputs(data: Dataset, usable: Array) -> LinearInputs:
    sample = data.sample()
    features = sample.features
    sparse, others = _sparse_inputs(features, data)
    sparse = sparse[usable[sparse["feature"]]]
    others = others[usable[others]]
    is_category = features.categorical[others]
    numeric = others[~is_category]
    size = _CELLS_AT_ONCE // features.n_rows + 1
    pieces = [
        _numeric_inputs(features, numeric[j : j + size]) for j in range(0, len(numeric), size)
    ]
    flags = learn_inputs(features, sample.weights, True, others[is_category].tolist())
    return LinearInputs(np.concatenate([flags, *pieces]), sparse)


def _numeric_inputs(features: Features, columns: Array) -> Array:
    """Centre columns on the median, and scale them by the standard deviation or the quartiles' gap.

    It is the sigmoids' scaling without the weights, for many columns at once.
    """
    values = np.array(features.block(0, features.n_rows, columns).T, np.float64, order="C")
    missing = np.isnan(values).mean(axis=1)
    values[np.isinf(values)] = np.nan
    values.sort(axis=1)
    counts = np.maximum(np.count_nonzero(values == values, axis=1), 1)[:, None]
    indices = (counts * np.array([0, *SCALING_QUANTILES, 1])).astype(np.intp)
    # Halves, and then a unit near the largest, so that no difference or square overflows.
    quantiles = 0.5 * np.nan_to_num(np.take_along_axis(values, np.minimum(indices, counts - 1), 1))
    least, low, first, median, third, high, most = quantiles.T[:, :, None]
    unit = np.maximum(np.where(high > low, high - low, most - least), 1e-300)
    with np.errstate(over="ignore"):  # a few wild values must not leave the rest without resolution
        gaps = np.clip((0.5 * values - median) / unit, -WILD_SPANS, WILD_SPANS)
    mean = np.nansum(gaps, axis=1, keepdims=True) / counts
    spread = (
        np.sqrt(np.nansum((gaps - mean) ** 2, axis=1, keepdims=True) / counts).clip(1e-9, 1) * unit
    )
    inputs = np.zeros((len(columns), 2), _core.INPUT)
    inputs["feature"] = columns[:, None]
    inputs["level"] = (_core.NUMBER_INPUT, _core.MISSING_INPUT)
    inputs["limit"] = (ROBUST_LIMIT, _core.INPUT_LIMIT)
    inputs["squash"] = (SQUASH, 0)
    half_scale = np.where(third > first, np.minimum(spread, third - first), spread)
    inputs["center"] = np.column_stack([2 * median, missing])
    inputs["scale"] = np.column_stack(
        [2 * half_scale.clip(1e-300, 8e307), np.full(len(columns), 0.5)]
    )
    return inputs[np.column_stack([most > least, (missing > 0) & (missing < 1)])]


def _sparse_inputs(sample: Features, data: Dataset) -> tuple[Array, Array]:
    """The inputs of the columns that are mostly zeros, and the numbers of the other columns.

    They are scaled on all the rows, since the sample may have none of a column's values.
    """
    numeric = np.setdiff1d(np.arange(data.schema.n_features), list(data.schema.levels))
    numeric = numeric[sample.count_nonzeros()[numeric] < _SPARSE_SHARE * sample.n_rows]
    counts, sizes = np.zeros((2, len(numeric)))
    if len(numeric):
        partitions = data.train.partitions
        largest = partitions.reduce(np.maximum, _largest_sizes, numeric)
        counts, sums = partitions.sum(_sum_sizes, numeric, largest, data.train.n_rows)
        sizes = sums / np.maximum(counts, 1) * largest
    kept = (counts > 1) & (sizes > 1e-290)
    sparse = np.zeros(kept.sum(), _core.INPUT)
    # They are read as a category's flag is.
    sparse["feature"] = numeric[kept]
    sparse["scale"] = sizes[kept] / 2
    sparse["level"] = _core.NUMBER_INPUT
    sparse["limit"] = _core.INPUT_LIMIT
    return sparse, np.setdiff1d(np.arange(sample.n_columns), numeric)


def _nonzeros(partition: Partition, columns: Array) -> tuple[Array, Array]:
    """Each one's place among the columns, and its size. That of an infinite one is taken as 0."""
    _, indices, values = partition.features.entries(0, partition.n_rows, columns)
    return indices, np.nan_to_num(np.abs(values, dtype=np.float64), posinf=0)


def _largest_sizes(partition: Partition, columns: Array) -> Array:
    largest = np.full(len(columns), 1e-300)
    np.maximum.at(largest, *_nonzeros(partition, columns))
    return largest


def _sum_sizes(partition: Partition, columns: Array, largest: Array, n_rows: int) -> Array:
    """Each column's number of non-zeros, and the sum of their sizes over the largest."""
    indices, sizes = _nonzeros(partition, columns)
    shares = summable(sizes / largest[indices], n_rows)
    return np.array(
        [np.bincount(indices, values, len(columns)) for values in (None, shares)], float
    )


def _design(
    spans: list[tuple[Features, int, int]], dense: Array, sparse: Array, comm: _core.Communicator
) -> _core.Design:
    z = np.empty((sum(stop - start for _, start, stop in spans), len(dense)), np.float32)
    inputs = dense.copy()
    columns, inputs["feature"] = np.unique(dense["feature"], return_inverse=True)
    size = rows_a_block(len(dense))
    done = 0
    entries = []
    for features, start, stop in spans:
        for first in range(start, stop, size):
            comm.check()
            block = features.block(first, min(first + size, stop), columns)
            by_input = np.empty((len(dense), len(block)), np.float32)
            _core.standardise_rows(block, inputs, by_input)
            z[done : done + len(block)] = by_input.T / _core.INPUT_GRID
            done += len(block)
        rows, indices, values = features.entries(start, stop, sparse["feature"])
        values = standardise_entries(sparse, indices, values).astype(np.float32)
        entries.append(
            (np.bincount(rows, minlength=stop - start), indices.astype(np.int32), values)
        )
    counts, indices, values = map(np.concatenate, zip(*entries, strict=True))
    return _core.Design(z, len(sparse), starts_of(counts), indices, values)

"""The standardised inputs of the linear family, and the regressions on them.

A column that is mostly zeros is scaled but not centred, and costs only what its non-zeros cost.
"""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TypeVar

import numpy as np

from ... import _core
from ..._inputs.features import Features, rows_a_block
from ..._model.ridge_term import standardise_entries
from ..._utils.math import Array, starts_of
from ..._utils.record import record
from ..data.dataset import Dataset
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
    rows: slice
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
        partition = validation.data.partition
        n_folds = len(validation.folds)
        derived = list(partition.features.derived)
        dense = [self.dense]
        columns = np.tile(np.arange(len(self.all) + 1)[:, None], n_folds)
        n_features = partition.features.schema.n_features
        views = list(partition.views.values())
        for place in np.flatnonzero(self.dense["feature"] >= n_features):
            column = self.dense["feature"][place] - n_features
            for fold, view in enumerate(views[column][1:]):
                if fold == 0:
                    derived[column] = view
                    continue
                columns[place, fold] = sum(map(len, dense))
                dense.append(self.dense[[place]])
                dense[-1]["feature"] = n_features + len(derived)
                derived.append(view)
        columns[len(self.dense) :] += len(dense) - 1
        features = partition.features.with_derived(derived)
        inputs = np.concatenate(dense)

        def work(comm: _core.Communicator, ranges: Sequence[RowRange]) -> Result:
            ((_, start, stop),) = ranges
            design = _design(features, start, stop, inputs, self.sparse, comm)
            share = Share.of(comm, ranges, validation.data.totals)
            ridge = CrossRidge(share, design, validation.folds.trains)
            return task(FoldRidge(ridge, slice(start, stop), columns))

        return validation.backend.on_workers(validation.data, work, (len(inputs) + 1, len(columns)))


def choose_inputs(data: Dataset, usable: Array) -> LinearInputs:
    sample = data.sample()
    features = sample.features
    sparse, others = _sparse_inputs(features, data.partition.features)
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


def _sparse_inputs(sample: Features, features: Features) -> tuple[Array, Array]:
    """The inputs of the columns that are mostly zeros, and the numbers of the other columns.

    They are scaled on all the rows, since the sample may have none of a column's values.
    """
    numeric = np.setdiff1d(np.arange(features.schema.n_features), list(features.schema.levels))
    numeric = numeric[sample.count_nonzeros()[numeric] < _SPARSE_SHARE * sample.n_rows]
    _, indices, values = features.entries(0, features.n_rows, numeric)
    counts = np.bincount(indices, minlength=len(numeric))
    sizes = np.bincount(
        indices, np.nan_to_num(np.abs(values), posinf=0) / counts[indices], len(numeric)
    )
    kept = (counts > 1) & (sizes > 1e-290)
    sparse = np.zeros(kept.sum(), _core.INPUT)
    # They are read as a category's flag is.
    sparse["feature"] = numeric[kept]
    sparse["scale"] = sizes[kept] / 2
    sparse["level"] = _core.NUMBER_INPUT
    sparse["limit"] = _core.INPUT_LIMIT
    return sparse, np.setdiff1d(np.arange(features.n_columns), numeric)


def _design(
    features: Features, start: int, stop: int, dense: Array, sparse: Array, comm: _core.Communicator
) -> _core.Design:
    z = np.empty((stop - start, len(dense)), np.float32)
    inputs = dense.copy()
    columns, inputs["feature"] = np.unique(dense["feature"], return_inverse=True)
    size = rows_a_block(len(dense))
    for first in range(start, stop, size):
        comm.check()
        block = features.block(first, min(first + size, stop), columns)
        by_input = np.empty((len(dense), len(block)), np.float32)
        _core.standardise_rows(block, inputs, by_input)
        z[first - start :][:size] = by_input.T / _core.INPUT_GRID
    rows, indices, values = features.entries(start, stop, sparse["feature"])
    return _core.Design(
        z,
        len(sparse),
        starts_of(np.bincount(rows, minlength=stop - start)),
        indices.astype(np.int32),
        standardise_entries(sparse, indices, values).astype(np.float32),
    )

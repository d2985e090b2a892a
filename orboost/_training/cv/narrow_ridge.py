"""The linear family's regressions where the inputs are few. One pass sums all their products.

Conjugate gradients would take about a hundred passes, over a copy of the inputs.
"""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from ... import _core
from ..._inputs.features import rows_a_block
from ..._utils.math import Array
from ..data.dataset import Totals
from ..encoding.shard import RowRange
from ..engine.ridge import FIXED_AT_ZERO, Ridges
from ..held_out.folds import Folds
from ..held_out.runs import Validation

MOST_INPUTS = 200  # beyond, the products cost more than those passes
_BLOCK_ROWS = 2**13
# The core adds up 256 rows at a time in doubles, which is exact while no weight is above this.
_LARGEST_WEIGHT = 2.0**14


class NarrowRidge(Ridges):
    """A regression for each fold. Tables have a row for each input and the intercept, by fold."""

    def __init__(self, validation: Validation, inputs: Array) -> None:
        data = validation.data
        folds = validation.folds
        self.n_rows = data.train.n_rows
        task = partial(_products, inputs, folds, data.totals, data.train.largest_weight() or 1.0)
        by_fold = validation.backend.on_workers(data, task, (len(folds) * (len(inputs) + 2), 0))
        self.trained, self.tested = np.swapaxes(by_fold, 0, 1)
        self._tables = np.zeros((len(inputs) + 1, len(by_fold)))

    @property
    def coefficients(self) -> Array:
        return self._tables

    @property
    def squares(self) -> Array:
        """Each input's weighted sum of squares, over each fold's training rows."""
        return self.trained.diagonal(axis1=1, axis2=2).T[:-1].copy()

    def solve(self, penalties: Array) -> None:
        for products, penalty, table in zip(self.trained, penalties.T, self._tables.T, strict=True):
            penalty = np.append(penalty[:-1], 1e-9)
            matrix = products[:-1, :-1] + np.diag(penalty)
            solution = _core.solve_definite(matrix, products[-1, :-1])
            table[:] = np.where(penalty < FIXED_AT_ZERO, solution, 0)

    def held_out_correlation(self, tests: Array) -> float:
        by_fold = self._tables.T
        # The sums of the predictions times each input, 1 and the target.
        with_predicted = (self.tested[:, :, :-1] * by_fold[:, None]).sum(axis=2)
        (n, sum_y), (_, sum_yy) = self.tested[:, -2:, -2:].sum(axis=0)
        sum_p, sum_py = with_predicted[:, -2:].sum(axis=0)
        sum_pp = (with_predicted[:, :-1] * by_fold).sum()
        variances = max(sum_pp - sum_p**2 / n, 0) * max(sum_yy - sum_y**2 / n, 0)
        spread = math.sqrt(variances)
        return float((sum_py - sum_p * sum_y / n) / spread) if spread > 1e-7 * n else 0.0


def _products(
    inputs: Array,
    folds: Folds,
    totals: Totals,
    largest_weight: float,
    comm: _core.Communicator,
    ranges: Sequence[RowRange],
) -> Array:
    """Sum the products of the inputs, 1 and the target, over each fold's training and held-out rows.

    Each row is multiplied by the root of its weight and rounded to whole numbers. The sums are then
    exact in any order, and still those of the products of a matrix with itself.
    """
    columns, places = np.unique(inputs["feature"], return_inverse=True)
    inputs = inputs.copy()
    inputs["feature"] = places
    mean_weight = totals.by_rank.sum() / totals.n_rows
    weight_unit = max(mean_weight, largest_weight / _LARGEST_WEIGHT)
    targets = totals.standardised_ranks
    target_unit = max(np.abs(targets).max() / _core.INPUT_LIMIT, 1)
    targets = targets * (_core.INPUT_GRID / target_unit)
    sums = np.zeros((len(folds), 2, len(inputs) + 2, len(inputs) + 2), np.int64)
    tests = folds.tests / np.maximum(folds.tests.sum(axis=0), 1)
    size = min(rows_a_block(len(inputs)), _BLOCK_ROWS)
    for partition, start, stop in ranges:
        has_views = any(len(views) > 1 for views in partition.views.values())
        for first in range(start, stop, size):
            comm.check()
            rows = slice(first, min(first + size, stop))
            weights = partition.row_weights(rows) / weight_unit
            blocks = partition.row_blocks(rows)
            z = np.empty((len(inputs) + 2, len(weights)), np.float32)
            z[-2] = _core.INPUT_GRID
            z[-1] = targets[partition.ranks[rows]]
            for fold, by_side in enumerate(sums):
                if has_views or fold == 0:
                    block = partition.in_fold(fold).features.block(rows.start, rows.stop, columns)
                    _core.standardise_rows(block, inputs, z)
                for shares, total in zip((folds.trains[fold], tests[fold]), by_side, strict=True):
                    _core.add_products(z, np.sqrt(weights * shares[blocks]), total)
    lower = comm.total(sums.ravel()).reshape(sums.shape) * (weight_unit / mean_weight)
    units = np.append(np.ones(len(inputs) + 1), target_unit) / _core.INPUT_GRID
    return (lower + np.swapaxes(np.tril(lower, -1), 2, 3)) * units * units[:, None]

"""The linear family's regressions where the inputs are few. One pass sums all their products.

Conjugate gradients would take about a hundred passes, over a copy of the inputs.
"""

import math
from collections.abc import Iterator

import numpy as np

from ... import _core
from ..._inputs.features import rows_a_block
from ..._utils.math import Array
from ..engine.backend import LocalBackend
from ..engine.ridge import FIXED_AT_ZERO, Ridges
from ..held_out.runs import Validation

MOST_INPUTS = 200  # beyond, the products cost more than those passes
_BLOCK_ROWS = 2**13


class NarrowRidge(Ridges):
    """A regression for each fold. Tables have a row for each input and the intercept, by fold."""

    def __init__(self, validation: Validation, inputs: Array) -> None:
        assert isinstance(validation.backend, LocalBackend)
        self.cancellation = validation.backend.cancellation
        self.validation = validation
        self.n_rows = validation.data.train.n_rows
        self.columns = np.unique(inputs["feature"])
        self.inputs = inputs.copy()
        self.inputs["feature"] = self.columns.searchsorted(inputs["feature"])
        by_fold = validation.backend.side_by_side(self._products, range(len(validation.folds)))
        self.trained, self.tested = np.swapaxes(by_fold, 0, 1)
        self._tables = np.zeros((len(inputs) + 1, len(by_fold)))

    @property
    def coefficients(self) -> Array:
        return self._tables

    @property
    def squares(self) -> Array:
        """Each input's weighted sum of squares, over each fold's training rows."""
        return self.trained.diagonal(axis1=1, axis2=2).T[:-1].copy()

    def _blocks(self, fold: int) -> Iterator[tuple[slice, Array]]:
        features = self.validation.data.partition.in_fold(fold).features
        comm = _core.Communicator(self.cancellation)
        size = min(rows_a_block(len(self.inputs)), _BLOCK_ROWS)
        for first in range(0, self.n_rows, size):
            comm.check()
            last = min(first + size, self.n_rows)
            yield slice(first, last), features.block(first, last, self.columns)

    def _products(self, fold: int) -> Array:
        """Sum the products of the inputs, 1 and the target: over the training rows, and the held-out."""
        data = self.validation.data
        folds = self.validation.folds
        n_inputs = len(self.inputs)
        partition = data.partition
        sums = np.zeros((2, n_inputs + 2, n_inputs + 2))
        targets = data.totals.standardised_ranks
        scale = self.n_rows / data.train.totals.sum()
        shares = folds.trains[fold], folds.tests[fold] / np.maximum(folds.tests.sum(axis=0), 1)
        for rows, block in self._blocks(fold):
            weights = scale * partition.row_weights(rows)
            ranks = partition.ranks[rows]
            for by_block, total in zip(shares, sums, strict=True):
                counted = weights * by_block[partition.row_blocks(rows)]
                kept = np.flatnonzero(counted)
                padded = np.pad(counted[kept], (0, -len(kept) % _core.LANES))
                z = np.zeros((n_inputs + 2, len(padded)), np.float32)
                _core.standardise_rows(block[kept], self.inputs, z)
                z[-2] = _core.INPUT_GRID
                z[-1, : len(kept)] = _core.INPUT_GRID * targets[ranks[kept]]
                _core.add_products(z, padded, total)
        return (sums + np.swapaxes(np.tril(sums, -1), 1, 2)) / _core.INPUT_GRID**2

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

    def held_out_predictions(self) -> Array:
        def predict(fold: int) -> Array:
            table = self._tables[:, fold].copy()
            pieces = []
            for rows, block in self._blocks(fold):
                blocks = self.validation.data.partition.row_blocks(rows)
                block = block[self.validation.folds.tests[fold][blocks]]
                pieces.append(np.full(len(block), table[-1]))
                _core.add_linear(block, self.inputs, table[:-1], pieces[-1])
            return np.concatenate(pieces)

        folds = range(len(self.validation.folds))
        return np.concatenate(self.validation.backend.side_by_side(predict, folds))

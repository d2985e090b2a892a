"""The fitted ensemble: immutable arrays that give the potential H(x)."""

from collections.abc import Sequence
from dataclasses import field, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from .. import _core
from .._inputs.features import Features, rows_a_block
from .._utils.math import Array, on_grid
from .._utils.record import record
from .._utils.threads import resolve_jobs, thread_map
from .ridge_term import RidgeTerm
from .trees import Trees, empty_field, fold_stumps, make_forest

_STEPS_A_THREAD = 2**20
_STEPS_A_CALL = 2**28
_LEAF_GRID = 2.0**24
_SPARSE_ROWS = 2**10


@record
class LinearTerms:
    """Perceptrons (slope 0) and sigmoids, over one list of standardised inputs."""

    inputs: Array = empty_field(_core.INPUT)
    directions: Array = empty_field(np.float64, 1)  # the last column is the bias
    weights: Array = empty_field(np.float64)
    slopes: Array = empty_field(np.float64)

    def __len__(self) -> int:
        return len(self.weights)

    def between(self, start: int, stop: int) -> "LinearTerms":
        span = slice(start, stop)
        return LinearTerms(
            self.inputs, self.directions[span], self.weights[span], self.slopes[span]
        )


@record
class Ensemble:
    """One boosting run holds trees or linear terms; a blend may hold both, and a ridge term."""

    trees: Trees = field(default_factory=Trees)
    linear: LinearTerms = field(default_factory=LinearTerms)
    ridge: RidgeTerm = field(default_factory=RidgeTerm)

    def __len__(self) -> int:
        return len(self.trees) + len(self.linear) + len(self.ridge)

    def __reduce__(self) -> tuple[Any, ...]:
        return Ensemble, (self.trees, self.linear, self.ridge)  # without the compiled kernel

    def between(self, start: int, stop: int) -> "Ensemble":
        """Some rounds of one run."""
        return Ensemble(self.trees.between(start, stop), self.linear.between(start, stop))

    def scaled(self, factor: float) -> "Ensemble":
        """Leaves go on a coarser grid, which is still far finer than their noise, to save bytes."""
        leaves = np.rint(self.trees.values * factor * _LEAF_GRID) / _LEAF_GRID
        return Ensemble(
            replace(self.trees, values=leaves),
            replace(self.linear, weights=on_grid(self.linear.weights * factor)),
            self.ridge.scaled(factor),
        )

    def with_byte_leaves(self) -> "Ensemble":
        return replace(self, trees=self.trees.with_byte_leaves())

    @cached_property
    def magnitudes(self) -> Array:
        """The most that each term adds to or takes from a potential."""
        leaves = np.maximum.reduceat(np.abs(self.trees.values), self.trees.leaf_starts[:-1])
        return np.concatenate([leaves, np.abs(self.linear.weights), self.ridge.magnitudes])

    @cached_property
    def max_abs_potential(self) -> float:
        """No potential is further from zero."""
        return float(self.magnitudes.sum())

    @cached_property
    def _used(self) -> Array:
        """The columns that the trees and the linear terms read."""
        return np.union1d(self.trees.feature, self.linear.inputs["feature"]).astype(np.int64)

    @cached_property
    def _kernel(self) -> _core.Predictor:
        trees = self.trees
        inputs = self.linear.inputs.copy()
        used = self._used
        is_stump = trees.symmetric & (trees.n_splits == 1)
        is_stump[is_stump] = trees.rule[trees.split_starts[:-1][is_stump]] != _core.BY_CATEGORY
        stumps = trees.where(is_stump)
        others = trees.where(~is_stump) if is_stump.any() else trees
        inputs["feature"] = np.searchsorted(used, inputs["feature"])
        return _core.Predictor(
            used,
            make_forest(others, np.searchsorted(used, others.feature)),
            fold_stumps(stumps, np.searchsorted(used, stumps.feature)),
            (inputs, self.linear.directions, self.linear.weights, self.linear.slopes),
        )

    @cached_property
    def steps(self) -> int:
        """Roughly the work of predicting one row, in units of a symmetric tree."""
        trees = self.trees
        linear = self.linear
        by_tree = np.where(trees.symmetric, 1, 1 + trees.n_splits // 18).sum()
        by_input = 12 * len(self._used) + 2 * len(self.ridge.inputs)
        return int(32 + by_tree + by_input + 5 * len(linear) + linear.directions.size // 6)

    @cached_property
    def serial_rows(self) -> int:
        """Up to this many rows are not worth a second thread."""
        return 2 * _STEPS_A_THREAD // self.steps

    def sums(self, block: Array) -> Array:
        sums = np.empty(len(block))
        self.fill(block, sums)
        return sums

    def fill(self, block: Array, potential: Array) -> None:
        """Write the potentials of a matrix of floats that has every column."""
        if len(self.trees.n_splits) or len(self.linear.weights):
            self._kernel(block, potential, False)
        else:
            potential[:] = 0
        if len(self.ridge.inputs):
            _core.add_linear(block, self.ridge.inputs, self.ridge.coefficients, potential)

    def potential(
        self, features: Features, n_jobs: int | None = 1, start: int = 0, stop: int | None = None
    ) -> Array:
        stop = features.n_rows if stop is None else stop
        result = np.empty(stop - start)
        kernel = self._kernel
        n_threads = 1
        if len(result) > self.serial_rows:
            n_threads = min(resolve_jobs(n_jobs), 1 + len(result) * self.steps // _STEPS_A_THREAD)
        block_rows = features.block_rows
        if features.is_sparse:  # only the columns in use are made dense
            block_rows = min(rows_a_block(len(self._used)), _SPARSE_ROWS)
        size = min(block_rows, _STEPS_A_CALL // self.steps, len(result) // n_threads) + 1

        def fill(first: int) -> None:
            last = min(first + size, stop)
            potentials = result[first - start : last - start]
            if not features.is_sparse:
                return self.fill(features.block(first, last), potentials)
            kernel(features.block(first, last, self._used), potentials, True)
            if len(self.ridge):
                self.ridge.add_sparse(features, first, last, potentials)

        thread_map(fill, range(start, stop, size), n_threads)
        return result

    def potential_of(self, features: Features, rows: Array, n_threads: int) -> Array:
        """The potentials of some rows, whose numbers rise."""
        if features.is_sparse:
            return self.potential(features, n_threads)[rows]
        size = min(features.block_rows, _STEPS_A_CALL // self.steps + 1)
        firsts = np.arange(0, features.n_rows + size, size)
        bounds = rows.searchsorted(firsts)
        result = np.empty(len(rows))

        def fill(number: int) -> None:
            first = int(firsts[number])
            some = slice(*bounds[number : number + 2])
            block = features.block(first, min(first + size, features.n_rows))
            self.fill(block[rows[some] - first], result[some])

        thread_map(fill, np.flatnonzero(np.diff(bounds)).tolist(), n_threads)
        return result


def join(ensembles: Sequence[Ensemble]) -> Ensemble:
    """The sum of several ensembles. Those with linear terms share their inputs; one may have a ridge."""
    if len(ensembles) == 1:
        return ensembles[0]

    def joined(pieces: Sequence[Any], name: str) -> Array:
        return np.concatenate([getattr(piece, name) for piece in pieces])

    forests = [Trees(), *(ensemble.trees for ensemble in ensembles)]
    trees = Trees(*(joined(forests, part.name) for part in fields(Trees)))
    layers = [ensemble.linear for ensemble in ensembles if len(ensemble.linear)] or [LinearTerms()]
    linear = LinearTerms(
        layers[0].inputs, *(joined(layers, part.name) for part in fields(LinearTerms)[1:])
    )
    (ridge,) = [ensemble.ridge for ensemble in ensembles if len(ensemble.ridge)] or [RidgeTerm()]
    return Ensemble(trees, linear, ridge)

"""The fitted ensemble: immutable arrays that give the potential H(x)."""

from collections.abc import Sequence
from dataclasses import field, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from .. import _core
from .._inputs.features import Features, rows_a_block
from .._utils.math import Array, on_grid, starts_of
from .._utils.record import record
from .._utils.threads import resolve_jobs, thread_map
from .ridge_term import RidgeTerm

_STEPS_A_THREAD = 2**21
_STEPS_A_CALL = 2**27
_SPARSE_ROWS = 2**10


def _empty(dtype: Any, *shape: int) -> Any:
    return field(default_factory=lambda: np.zeros((0, *shape), dtype))


@record
class Trees:
    """Trees, one after another. A symmetric tree has one split a level; a stump has one level."""

    n_splits: Array = _empty(np.int32)
    symmetric: Array = _empty(bool)
    feature: Array = _empty(np.int32)
    rule: Array = _empty(np.uint8)
    cut: Array = _empty(np.float64)  # greater values go right
    children: Array = _empty(np.int16, 2)  # a later split of the same tree, or ~leaf
    masks: Array = _empty(np.uint8, _core.MASK_BYTES)  # one for each split by category
    values: Array = _empty(np.float64)
    weights: Array = _empty(np.float64)

    def __len__(self) -> int:
        return len(self.n_splits)

    @cached_property
    def split_starts(self) -> Array:
        return starts_of(self.n_splits)

    @cached_property
    def leaf_starts(self) -> Array:
        depth = np.where(self.symmetric, self.n_splits, 0)
        return starts_of(np.where(self.symmetric, 1 << depth, self.n_splits + 1))

    @cached_property
    def mask_starts(self) -> Array:
        """For each split, how many masks come before it."""
        return starts_of(self.rule == _core.BY_CATEGORY)

    def _select(self, trees: Any, splits: Any, masks: Any, leaves: Any) -> "Trees":
        return Trees(
            self.n_splits[trees], self.symmetric[trees],
            self.feature[splits], self.rule[splits], self.cut[splits], self.children[splits],
            self.masks[masks], self.values[leaves], self.weights[leaves],
        )  # fmt: skip

    def between(self, start: int, stop: int) -> "Trees":
        ends = np.minimum([start, stop], len(self))
        splits = self.split_starts[ends]
        return self._select(
            *(
                slice(*pair)
                for pair in (ends, splits, self.mask_starts[splits], self.leaf_starts[ends])
            )
        )

    def where(self, kept: Array) -> "Trees":
        splits = np.repeat(kept, self.n_splits)
        leaves = np.repeat(kept, np.diff(self.leaf_starts))
        return self._select(kept, splits, splits[self.rule == _core.BY_CATEGORY], leaves)

    def for_kernel(self, slots: Array) -> tuple[Array, ...]:
        """`slots` says where the kernel will find each split's feature."""
        tests = np.zeros(len(self.feature) + 1, _core.TEST)
        for name, values in [
            ("cut", self.cut), ("slot", slots), ("rule", self.rule), ("mask", self.mask_starts[:-1]),
            ("left", self.children[:, 0]), ("right", self.children[:, 1]),
        ]:  # fmt: skip
            tests[name][:-1] = values
        masks = np.append(
            self.masks, np.zeros(_core.MASK_BYTES, np.uint8)
        )  # every test points at one
        symmetric = self.symmetric.view(np.uint8)
        return tests, masks, symmetric, self.split_starts, self.leaf_starts, self.values


@record
class LinearTerms:
    """Perceptrons (slope 0) and sigmoids, over one list of standardised inputs."""

    inputs: Array = _empty(_core.INPUT)
    directions: Array = _empty(np.float64, 1)  # the last column is the bias
    weights: Array = _empty(np.float64)
    slopes: Array = _empty(np.float64)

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
        return Ensemble(
            replace(self.trees, values=on_grid(self.trees.values * factor)),
            replace(self.linear, weights=on_grid(self.linear.weights * factor)),
            self.ridge.scaled(factor),
        )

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
        trees, inputs, used = self.trees, self.linear.inputs.copy(), self._used
        is_stump = trees.symmetric & (trees.n_splits == 1)
        is_stump[is_stump] = trees.rule[trees.split_starts[:-1][is_stump]] != _core.BY_CATEGORY
        others = trees.where(~is_stump) if is_stump.any() else trees
        inputs["feature"] = np.searchsorted(used, inputs["feature"])
        return _core.Predictor(
            used,
            others.for_kernel(np.searchsorted(used, others.feature)),
            _fold_stumps(trees.where(is_stump), used),
            (inputs, self.linear.directions, self.linear.weights, self.linear.slopes),
        )

    @cached_property
    def steps(self) -> int:
        """Roughly the work of predicting one row."""
        tests = int(np.minimum(self.trees.n_splits, 24).sum())
        return 32 + tests + self.linear.directions.size + 4 * len(self.ridge.inputs)

    @cached_property
    def serial_rows(self) -> int:
        """Up to this many rows are not worth a second thread."""
        return 2 * _STEPS_A_THREAD // self.steps

    def fill(self, block: Array, potential: Array) -> None:
        """Write the potentials of a matrix of floats that has every column."""
        self._kernel(block, potential, False)
        if len(self.ridge.inputs):
            _core.add_linear(block, self.ridge.inputs, self.ridge.coefficients, potential)

    def potential(
        self, features: Features, n_jobs: int | None = 1, start: int = 0, stop: int | None = None
    ) -> Array:
        stop = features.n_rows if stop is None else stop
        result, kernel = np.empty(stop - start), self._kernel
        n_threads = 1
        if len(result) > self.serial_rows:
            n_threads = min(resolve_jobs(n_jobs), 1 + len(result) * self.steps // _STEPS_A_THREAD)
        block_rows = features.block_rows
        if features.is_sparse:  # only the columns in use are made dense
            block_rows = min(rows_a_block(len(self._used)), _SPARSE_ROWS)
        size = min(block_rows, _STEPS_A_CALL // self.steps, len(result) // n_threads) + 1

        def fill(first: int) -> None:
            last = min(first + size, stop)
            own = result[first - start : last - start]
            if not features.is_sparse:
                return self.fill(features.block(first, last), own)
            kernel(features.block(first, last, self._used), own, True)
            if len(self.ridge):
                self.ridge.add_sparse(features, first, last, own)

        thread_map(fill, range(start, stop, size), n_threads)
        return result


def _fold_stumps(stumps: Trees, used: Array) -> tuple[Array, ...]:
    """One table a feature: its value when missing, then its value in each gap between cuts."""
    features = np.unique(stumps.feature)
    cuts, tables = [np.zeros(0)], [np.zeros(0)]
    for feature in features:
        own = stumps.feature == feature
        left, right = stumps.values.reshape(-1, 2)[own].T
        distinct, places = np.unique(stumps.cut[own], return_inverse=True)
        missing = np.where(stumps.rule[own] == _core.MISSING_RIGHT, right, left).sum()
        rises = np.cumsum(np.bincount(places + 1, right - left))
        cuts.append(np.append(distinct, [0, 0]))
        tables.append(np.append(missing, left.sum() + rises))
    return (
        np.searchsorted(used, features).astype(np.int64),
        starts_of([len(table) for table in tables[1:]]),
        np.concatenate(cuts),
        np.concatenate(tables),
    )


def join(ensembles: Sequence[Ensemble]) -> Ensemble:
    """The sum of several ensembles. Those with linear terms share their inputs; one may have a ridge."""

    def joined(pieces: Sequence[Any], name: str) -> Array:
        return np.concatenate([getattr(piece, name) for piece in pieces])

    forests = [Trees(), *(ensemble.trees for ensemble in ensembles)]
    trees = Trees(*(joined(forests, own.name) for own in fields(Trees)))
    layers = [ensemble.linear for ensemble in ensembles if len(ensemble.linear)] or [LinearTerms()]
    linear = LinearTerms(
        layers[0].inputs, *(joined(layers, own.name) for own in fields(LinearTerms)[1:])
    )
    (ridge,) = [ensemble.ridge for ensemble in ensembles if len(ensemble.ridge)] or [RidgeTerm()]
    return Ensemble(trees, linear, ridge)

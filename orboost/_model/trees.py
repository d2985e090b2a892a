"""Fitted trees, and their layouts for the core's kernels."""

from dataclasses import field, replace
from functools import cached_property
from typing import Any

import numpy as np

from .. import _core
from .._utils.math import Array, run_starts, starts_of
from .._utils.record import record

_BYTE_STEPS = 254  # rounding the two ends may add one more
_FINEST_STEP_EXPONENT = -24
_MOST_ROUNDING = 0.1  # of a tree's root mean square; the errors of many trees mostly cancel


def empty_field(dtype: Any, *shape: int) -> Any:
    return field(default_factory=lambda: np.zeros((0, *shape), dtype))


@record
class Trees:
    """Trees, one after another. A symmetric tree has one split a level; a stump has one level."""

    n_splits: Array = empty_field(np.int32)
    symmetric: Array = empty_field(bool)
    feature: Array = empty_field(np.int32)
    rule: Array = empty_field(np.uint8)
    cut: Array = empty_field(np.float64)  # greater values go right
    children: Array = empty_field(np.int16, 2)  # a later split of the same tree, or ~leaf
    masks: Array = empty_field(np.uint8, _core.MASK_BYTES)  # one for each split by category
    values: Array = empty_field(np.float64)
    weights: Array = empty_field(np.float64)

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

    def with_byte_leaves(self) -> "Trees":
        """Round each tree's leaves to 255 steps, which predict quickly and take little room.

        A tree is left as it is if a few outlying leaves would make the steps too coarse for the rest.
        """
        if not len(self):
            return self
        starts = self.leaf_starts[:-1]
        sizes = np.diff(self.leaf_starts)

        def sums(values: Array) -> Array:
            return np.add.reduceat(values * self.weights, starts)

        spans = np.maximum.reduceat(self.values, starts) - np.minimum.reduceat(self.values, starts)
        exponents = np.maximum(np.frexp(spans / _BYTE_STEPS)[1], _FINEST_STEP_EXPONENT)
        steps = np.ldexp(1.0, exponents).repeat(sizes)
        rounded = np.rint(self.values / steps) * steps
        is_close = sums((rounded - self.values) ** 2) <= _MOST_ROUNDING**2 * sums(self.values**2)
        return replace(self, values=np.where(is_close.repeat(sizes), rounded, self.values))

    def for_kernel(self, slots: Array) -> tuple[Array, ...]:
        """`slots` says where the kernel will find each split's feature."""
        tests = np.zeros(len(self.feature) + 1, _core.TEST)
        for name, values in [
            ("cut", self.cut), ("slot", slots), ("rule", self.rule), ("mask", self.mask_starts[:-1]),
            ("left", self.children[:, 0]), ("right", self.children[:, 1]),
        ]:  # fmt: skip
            tests[name][:-1] = values
        # Every test points at a mask, so there must be one.
        masks = np.append(self.masks, np.zeros(_core.MASK_BYTES, np.uint8))
        symmetric = self.symmetric.view(np.uint8)
        return tests, masks, symmetric, self.split_starts, self.leaf_starts, self.values


def make_forest(trees: Trees, slots: Array) -> _core.Forest:
    """A feature's distinct cuts make a column of bytes, or several if they are more than one holds."""
    tests = np.zeros(len(slots), _core.BYTE_TEST)
    by_cut, by_category = (
        np.flatnonzero(is_kind)
        for is_kind in (trees.rule != _core.BY_CATEGORY, trees.rule == _core.BY_CATEGORY)
    )
    cuts, cut_slots, indices = _distinct_cuts(slots[by_cut], trees.cut[by_cut])
    firsts = run_starts(cut_slots)
    turns = (np.arange(len(cuts)) - np.repeat(firsts, np.diff(firsts, append=len(cuts)))) % (
        _core.MAX_BINS - 1
    )
    starts = np.flatnonzero(turns == 0)
    wraps = trees.rule[by_cut] == _core.MISSING_RIGHT
    tests["column"][by_cut] = (np.cumsum(turns == 0) - 1)[indices]
    tests["mask"][by_cut] = -1
    tests["wrap"][by_cut] = wraps
    tests["first_right"][by_cut] = turns[indices] + 2 - wraps  # the first value's bin is 1
    category_slots, columns = np.unique(slots[by_category], return_inverse=True)
    tests["column"][by_category] = len(starts) + columns
    tests["mask"][by_category] = np.arange(len(by_category))
    tests["first_right"][by_category] = 1
    # In order of column. A split by category is like no other.
    variants = np.arange(len(tests))
    variants[by_cut] = 2 * tests["first_right"][by_cut].astype(np.int64) + wraps
    keys = tests["column"].astype(np.int64) << 32 | variants
    _, distinct, indices = np.unique(keys, return_index=True, return_inverse=True)
    return _core.Forest(
        trees.for_kernel(slots),
        tests[distinct],
        indices,
        np.append(cut_slots[starts], category_slots).astype(np.int64),
        cuts,
        np.append(starts, len(cuts)),
    )


def _distinct_cuts(slots: Array, cuts: Array) -> tuple[Array, Array, Array]:
    """Sorted by slot and then by value: the cuts, their slots, and each given one's place."""
    values, codes = np.unique(cuts, return_inverse=True)
    size = max(len(values), 1)
    keys, indices = np.unique(slots.astype(np.int64) * size + codes, return_inverse=True)
    return values[keys % size], keys // size, indices


def fold_stumps(stumps: Trees, slots: Array) -> tuple[Array, ...]:
    """One table a feature: its value when missing, then its value in each gap between cuts."""
    order = np.argsort(slots, kind="stable")
    starts = run_starts(slots[order])
    cuts = [np.zeros(0)]
    tables = [np.zeros(0)]
    for on_feature in np.split(order, starts)[1:]:
        left, right = stumps.values.reshape(-1, 2)[on_feature].T
        distinct, indices = np.unique(stumps.cut[on_feature], return_inverse=True)
        missing = np.where(stumps.rule[on_feature] == _core.MISSING_RIGHT, right, left).sum()
        rises = np.cumsum(np.bincount(indices + 1, right - left))
        cuts.append(np.append(distinct, [0, 0]))
        tables.append(np.append(missing, left.sum() + rises))
    return (
        slots[order[starts]].astype(np.int64),
        starts_of([len(table) for table in tables[1:]]),
        np.concatenate(cuts),
        np.concatenate(tables),
    )

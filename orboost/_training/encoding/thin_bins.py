"""Shrinking the points of an additive model's bins that few rows vouch for.

A range of numbers leans on its neighbours. A rare category or a missing value has none: its rows
fall on whichever side of each split suits them, and so can end with the points of an extreme bin.
"""

from dataclasses import replace

import numpy as np

from ... import _core
from ..._model.additive import evaluate, owners_of
from ..._model.ensemble import Ensemble, join
from ..._model.trees import Trees
from ..._utils.math import Array, distinct, on_grid
from ..data.constraints import Constraints
from ..data.dataset import Dataset
from ..data.partition import Partition

# A bin of n rows keeps n / (n + prior) of its points, scaled so that at "enough" it keeps them all.
_PRIOR_ROWS = 10
_ENOUGH_ROWS = 100


def shrink_thin_bins(
    ensemble: Ensemble, data: Dataset, constraints: Constraints, first_new: int = 0
) -> Ensemble:
    """Move each thin bin's points towards its feature's mean, by one more split in a tree."""
    trees = ensemble.trees
    if not constraints.least_bin_share or not len(trees):
        return ensemble
    owners = owners_of(trees, np.arange(data.n_columns))
    sample = data.sample()
    owners[:first_new] = -1
    weights = np.ones(len(sample.ranks)) if sample.weights is None else sample.weights
    changed: dict[int, Trees] = {}
    for j in np.unique(owners[(owners >= 0) & (owners < data.schema.n_features)]).tolist():
        values, shares = distinct(np.ascontiguousarray(sample.features.column(j)), weights)
        values = np.append(values, np.nan)
        shares = shares / weights.sum()
        shares = np.append(shares, max(1 - shares.sum(), 0))
        points = evaluate(trees.where(owners == j), {j: values})
        points -= (points * shares).sum()
        hosts = np.flatnonzero((owners == j) & (trees.n_splits < _core.MAX_DEPTH))[::-1].tolist()
        bins = _unordered_bins(values, shares, bool(data.schema.categorical[j]), constraints)
        for host, (in_bin, mask) in zip(hosts, bins, strict=False):
            share = float(shares[in_bin].sum())
            n = share * data.train.size
            kept = min(n / (n + _PRIOR_ROWS) * (1 + _PRIOR_ROWS / _ENOUGH_ROWS), 1)
            if move := float(on_grid((kept - 1) * points[in_bin][-1])):
                tree = trees.between(host, host + 1)
                changed[host] = _with_exception(tree, values[in_bin][-1], mask, move, share)
    pieces = []
    done = 0
    for host in sorted(changed):
        pieces += [Ensemble(trees.between(done, host)), Ensemble(changed[host])]
        done = host + 1
    return replace(ensemble, trees=join([*pieces, Ensemble(trees.between(done, len(trees)))]).trees)


def _unordered_bins(
    values: Array, shares: Array, is_categorical: bool, constraints: Constraints
) -> list[tuple[Array, Array | None]]:
    """The missing values' bin, and then any categories from the rarest: each one's values, and mask."""
    if not is_categorical:
        return [(np.isnan(values), None)]
    is_pooled = np.maximum.accumulate((shares < constraints.least_bin_share) | np.isnan(values))
    numbers = np.arange(8 * _core.MASK_BYTES)  # a category's bin is its code plus 1
    own_bins = values[~is_pooled][::-1] + 1
    bins = [(is_pooled, ~np.isin(numbers, own_bins))]
    bins += [(values + 1 == number, numbers == number) for number in own_bins]
    return [(in_bin, np.packbits(sides, bitorder="little")) for in_bin, sides in bins]


def _with_exception(
    tree: Trees, value: float, mask: Array | None, move: float, share: float
) -> Trees:
    """Put a split above one tree, that sends a bin right and adds `move` there."""
    j = int(tree.feature[0])
    if tree.symmetric[0]:
        children = np.zeros((len(tree.rule) + 1, 2))
        values = tree.values
        weights = tree.weights
    else:
        below = np.where(tree.children < 0, tree.children, tree.children + 1)
        children = np.vstack([[1, ~len(tree.values)], below])
        values = evaluate(tree, {j: np.array([value])})
        weights = tree.weights.sum(keepdims=True)
    rule = _core.MISSING_RIGHT if mask is None else _core.BY_CATEGORY
    return Trees(
        n_splits=tree.n_splits + 1,
        symmetric=tree.symmetric,
        feature=np.append(tree.feature[:1], tree.feature),
        rule=np.append(np.uint8(rule), tree.rule),
        cut=np.append(np.inf if mask is None else 0.0, tree.cut),
        children=children.astype(np.int16),
        masks=tree.masks if mask is None else np.vstack([mask, tree.masks]),
        values=np.append(tree.values, values + move),
        weights=np.append(tree.weights * (1 - share), weights * share),
    )


def with_neutral_new_levels(data: Dataset, constraints: Constraints) -> Dataset:
    """In an additive model, read new and rare levels of few in the way that says least.

    They share the missing values' bin if that is empty, since an empty bin gets no points. Otherwise
    it has a meaning of its own, and they are read as the typical level.
    """
    if not constraints.least_bin_share or not data.schema.typical:
        return data
    schema = data.schema
    sample = data.sample()
    levels = dict(schema.levels)
    n_split = dict(schema.n_split)
    typical = {}
    for j, code in schema.typical.items():
        totals = np.bincount(sample.features.level_codes(j), sample.weights, len(levels[j]) + 2)
        is_common = totals >= constraints.least_bin_share * totals.sum()
        if not is_common[-1]:
            continue
        if j in n_split:  # the commonest come first
            n_split[j] = max(int(is_common[:-2].sum()), 1)
            levels[j] = levels[j][: n_split[j]]
        typical[j] = code if code < len(levels[j]) else 0
    schema = replace(schema, levels=levels, n_split=n_split, typical=typical)
    held_out = data.held_out and data.held_out.apply(Partition.under, schema)
    return replace(data.apply(Partition.under, schema), held_out=held_out, schema=schema)

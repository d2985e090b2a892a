"""Reading the trees of an additive model one feature at a time."""

from dataclasses import replace

import numpy as np

from .._utils.math import Array
from .ensemble import Ensemble
from .trees import Trees

NO_FEATURE = -1
SEVERAL = -2


def owners_of(trees: Trees, feature_of: Array) -> Array:
    """The one feature that each tree reads, or NO_FEATURE, or SEVERAL."""
    by_split = feature_of[trees.feature]
    tree_of = np.repeat(np.arange(len(trees)), trees.n_splits)
    owners = np.full(len(trees), NO_FEATURE)
    owners[tree_of] = by_split
    owners[tree_of[owners[tree_of] != by_split]] = SEVERAL
    return owners


def evaluate(trees: Trees, columns: dict[int, Array]) -> Array:
    """Sum some trees over rows that have only the columns that those read."""
    numbers = sorted(columns)
    block = np.column_stack([columns[j] for j in numbers]).astype(np.float64)
    renumbered = replace(trees, feature=np.searchsorted(numbers, trees.feature).astype(np.int32))
    return Ensemble(renumbered).sums(block)

"""Folds in time: each trains on the past, and holds out what came next.

The rows are one partition, since they are sorted.
"""

import numbers
from dataclasses import replace
from typing import Any

import numpy as np

from ..._inputs.columns import DURATION, NUMBER, TIME
from ..._inputs.table import describe
from ..._utils.errors import CONVERT_TIMES, InputError
from ..data.dataset import Dataset
from ..data.partition import Partition
from .folds import Folds
from .splits import FEWEST_ROWS, most_folds

# The rows lie in so many blocks of time. The folds hold out the last few, so the first trains on
# over half the rows.
N_BLOCKS = 8
N_EARLY_BLOCKS = 5
_FOLDS_FOR_THE_LAST = 1  # the model that is kept takes about as long as so many of them


def in_time_order(data: Dataset, time_feature: Any) -> Dataset:
    """Sort the rows by time, and put them in blocks. Equal times share a block."""
    j = data.schema.locate(time_feature, "time_feature")
    column = describe(data.schema.names, j)
    kind = data.schema.kinds[j]
    if kind not in (NUMBER, TIME, DURATION):
        held = "no values" if kind is None else "text or categories"
        raise InputError(
            "time_feature",
            f"must name a column of dates or numbers. {column} holds {held}.",
            CONVERT_TIMES,
        )
    return replace(data.apply(_in_time_order, j, column, data.owner), time_feature=j)


def _in_time_order(partition: Partition, j: int, column: str, owner: str) -> Partition:
    times = partition.features.column(j)
    if not np.isfinite(times).all():
        raise InputError(
            "time_feature",
            f"needs a time in every row. {column} is missing or infinite in "
            f"{np.count_nonzero(~np.isfinite(times)):,} training rows. Fill those in, or drop them.",
        )
    assert partition.hashes is not None
    # Ties go by the rows' contents, so that the order in which they came does not matter.
    order = np.lexsort((partition.row_weights(), partition.ranks, partition.hashes, times))
    blocks = (times[order].searchsorted(times[order], "right") - 1) * N_BLOCKS // len(order)
    return replace(partition.take(order, owner), blocks=blocks.astype(np.uint8))


def forward_folds(data: Dataset, cv: Any) -> Folds:
    """Folds that hold out the latest blocks; and last, if there are any, one that trains on all."""
    blocks = np.arange(N_BLOCKS)
    n = data.train.n_rows
    n_folds = most_folds(int(cv) if isinstance(cv, numbers.Integral) else N_BLOCKS, n)
    n_folds = min(n_folds - _FOLDS_FOR_THE_LAST, N_BLOCKS - N_EARLY_BLOCKS)
    runs = np.array_split(blocks[N_EARLY_BLOCKS:], max(n_folds, 1))
    trains = [blocks < run[0] for run in runs]
    tests = [np.isin(blocks, run) for run in runs]
    folds = Folds.of(data, np.array(trains), np.array(tests)).usable()
    if n < FEWEST_ROWS or not len(folds):
        return folds.where(slice(0))
    trains = [*folds.trains, blocks >= 0]
    tests = [*folds.tests, blocks < 0]
    return replace(folds, trains=np.array(trains), tests=np.array(tests))

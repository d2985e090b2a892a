"""Folds around whole fits, as the command line's test and a treatment's effect need.

They follow the rules of a fit's own folds: groups and like rows stay together, and the counts of a
table are shared among the folds.
"""

import numpy as np

from ..._utils.math import Array, run_starts
from ..._utils.record import record
from ..data.dataset import Repeats
from ..data.partition import Given, read_partition
from ..data.partition_set import LocalPartitions, in_process
from ..data.prepare import prepare
from ..parameters import Parameters
from .dealing import deal, unit_codes, unit_keys


@record
class OuterFolds:
    """An entry for each given row that has weight, or for each fold's share of a table's row."""

    rows: Array  # in rising order
    folds: Array
    weights: Array | None  # on the scale that they were given in
    units: Array | None  # a code that the entries of one group, or of like rows, share

    def merged(self, is_chosen: Array) -> tuple[Array, Array | None]:
        """The given rows that some entries make up, and their weights."""
        rows = self.rows[is_chosen]
        starts = run_starts(rows)
        if self.weights is None:
            return rows, None
        return rows[starts], np.add.reduceat(self.weights[is_chosen], starts)


def outer_folds(
    given: Given, parameters: Parameters, n_folds: int, strata: Array | None = None
) -> OuterFolds:
    """Deal the rows into folds. `strata`, with a value for each given row, are the ranks by default."""
    raw = read_partition(given)
    data = prepare(LocalPartitions(raw), None, parameters, "orboost", holds_out=True)
    (partition,) = in_process(data.train.partitions)
    rows = np.arange(partition.n_rows) if partition.kept is None else partition.kept
    units = unit_codes(partition, unit_keys(data, given.groups is not None))
    if strata is not None:
        strata = strata[rows]
    elif given.groups is None:
        strata = partition.ranks
    else:
        strata = np.zeros(len(rows))
    folds = deal(strata, units, n_folds, seed=0)
    if data.repeats is not Repeats.COUNTS:
        return OuterFolds(rows, folds, raw.weights, units)
    assert raw.weights is not None
    owners = np.unique(rows, return_inverse=True)[1]
    n_pieces = np.bincount(owners * n_folds + folds, minlength=raw.n_rows * n_folds)
    counts = _shared_counts(raw.weights, n_pieces.reshape(-1, n_folds))
    owners, folds = np.nonzero(counts)
    firsts = run_starts(rows)[owners]
    return OuterFolds(
        rows[firsts], folds, counts[owners, folds], None if units is None else units[firsts]
    )


def _shared_counts(counts: Array, n_pieces: Array) -> Array:
    """Share each count among the folds as its pieces are. A whole count has whole shares."""
    so_far = np.cumsum(n_pieces, axis=1)
    ends = np.floor(counts[:, None] * (so_far / so_far[:, -1:]))
    ends = np.where(so_far == so_far[:, -1:], counts[:, None], ends)
    return np.diff(ends, axis=1, prepend=0)

"""What the folds' models say of the rows that they hold out, worked out where those rows are."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..._model.ensemble import Ensemble
from ..._utils.math import Array
from ..._utils.record import record
from ..data.partition import Partition, SampleShare


@record
class Entries:
    """Held-out rows of a partition, one fold after another. A splitter may hold out a row twice."""

    rows: Array
    folds: Array


# Gives a value for each of some entries of a partition. A cluster must be able to pickle it.
ByEntry = Callable[[Any, Entries], Array]


def entries_of(partition: Partition, tests: Array, share: SampleShare = 1.0) -> Entries:
    """Those in a sample of the rows. `tests` says whether each fold holds out each block."""
    small: type[np.signedinteger] = np.int32 if partition.n_rows < 2**31 else np.intp
    rows = partition.sampled_rows(share).astype(small)
    blocks = partition.row_blocks(rows)
    by_fold = [rows[is_tested[blocks]] for is_tested in tests]
    folds = np.arange(len(tests), dtype=np.int32).repeat([len(some) for some in by_fold])
    return Entries(np.concatenate(by_fold), folds)


@record
class FoldModels:
    """An ensemble and a constant for each fold. As a function, it gives each entry its fold's sum."""

    ensembles: list[Ensemble]
    constants: Array
    n_threads: int

    def __call__(self, partition: Partition, entries: Entries) -> Array:
        starts = entries.folds.searchsorted(np.arange(1, len(self.ensembles)))
        sums = [
            ensemble.potential_of(partition.in_fold(fold).features, rows, self.n_threads)
            for fold, (ensemble, rows) in enumerate(
                zip(self.ensembles, np.split(entries.rows, starts), strict=True)
            )
        ]
        return np.concatenate(sums) + self.constants[entries.folds]


@record
class KnownValues:
    """Stands in for such a function where the driver has every entry's value already."""

    keys: Array  # rising: each entry's fold times `n_rows`, plus its row among all the rows
    values: Array
    n_rows: int

    @classmethod
    def of(cls, rows: Array, folds: Array, values: Array, n_rows: int) -> "KnownValues":
        return cls(folds.astype(np.int64) * n_rows + rows, values, n_rows)

    def __call__(self, partition: Partition, entries: Entries) -> Array:
        keys = entries.folds.astype(np.int64) * self.n_rows + partition.first_row + entries.rows
        return self.values[self.keys.searchsorted(keys)]

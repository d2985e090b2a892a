"""Which rows each fold trains on, and which it holds out.

Every training row lies in one block, which its partition records. A fold is a choice of blocks, so
the driver holds no row numbers. Folds that come from a hash are drawn here, and others in splits.py.
"""

from dataclasses import replace

import numpy as np

from ... import _core
from ..._utils.math import Array
from ..._utils.record import record
from ..data.dataset import Dataset, Repeats
from ..data.partition import Partition

EFFECT_FOLDS = _core.FITS - 1  # a single run's; with the fit on every row, one pass of the ridge
INNER_FOLDS = 4  # that cross-fit a fold's training rows; with five folds, the other four
# These are added to the fit's seed. That seed itself and the next draw the rounds' samples.
_EFFECT_SEED = 2
_TRIAL_SEED = 3


@record
class Folds:
    """The folds, as tables with a row for each fold and a column for each block."""

    trains: Array
    tests: Array
    totals: Array  # the weight of each block and rank
    sizes: Array  # the number of rows in each block

    @classmethod
    def of(cls, data: Dataset, trains: Array, tests: Array) -> "Folds":
        """Weigh the blocks of the dataset's training rows."""
        table = data.train.partitions.sum(_weigh_blocks, trains.shape[1], len(data.classes))
        return cls(trains=trains, tests=tests, totals=table[:, 1:], sizes=table[:, 0])

    @classmethod
    def in_turn(cls, data: Dataset, fold_of_block: Array) -> "Folds":
        """Hold out each block in one fold, and train on it in all the others."""
        tests = fold_of_block == np.arange(fold_of_block.max() + 1)[:, None]
        return cls.of(data, ~tests, tests)

    def __len__(self) -> int:
        return len(self.trains)

    @property
    def is_tested(self) -> Array:
        """Whether some fold holds out each block."""
        return np.asarray(self.tests.any(axis=0))

    @property
    def kept(self) -> slice:
        """The folds whose models are averaged: all, or else a last one that holds nothing out."""
        return slice(None) if self.tests[-1].any() else slice(-1, None)

    @property
    def n_kept(self) -> int:
        return len(self.trains[self.kept])

    def where(self, kept: Array | slice) -> "Folds":
        return replace(self, trains=self.trains[kept], tests=self.tests[kept])

    @property
    def train_totals(self) -> Array:
        """The weight of each rank in each fold's training rows."""
        by_fold = [self.totals[blocks].sum(axis=0) for blocks in self.trains]
        return np.reshape(by_fold, (len(self), self.totals.shape[1]))

    def usable(self) -> "Folds":
        """The folds that hold out some rows, and train on at least two ranks."""
        has_two_ranks = np.count_nonzero(self.train_totals, axis=1) > 1
        return self.where(has_two_ranks & (self.tests & (self.sizes > 0)).any(axis=1))


def _weigh_blocks(partition: Partition, n_blocks: int, n_ranks: int) -> Array:
    """Each block's number of rows, and then its weight of each rank."""
    blocks = partition.row_blocks().astype(np.intp)
    totals = np.bincount(blocks * n_ranks + partition.ranks, partition.weights, n_blocks * n_ranks)
    sizes = np.bincount(blocks, minlength=n_blocks)
    return np.column_stack([sizes, totals.reshape(n_blocks, n_ranks)]).astype(np.float64)


def hashed_folds(data: Dataset, seed: int, n_trial_folds: int) -> tuple[Dataset, Folds, Folds]:
    """Draw a single run's blocks. Returns the folds that cross-fit its effects, and its trial's.

    They do not depend on the order of the rows, and they treat a weight as they do copies.
    """
    by_features = data.repeats in (Repeats.NONE, Repeats.LIKE_ROWS)
    data = data.apply(_with_hashed_blocks, seed, by_features, n_trial_folds)
    effect_fold, trial_fold = np.divmod(np.arange(EFFECT_FOLDS * n_trial_folds), n_trial_folds)
    return data, Folds.in_turn(data, effect_fold), Folds.in_turn(data, trial_fold)


def _with_hashed_blocks(
    partition: Partition, seed: int, by_features: bool, n_trial_folds: int
) -> Partition:
    def keys(seed: int) -> Array:
        if partition.hashes is None or not by_features:
            return _core.hash_rows(seed % 2**64, partition.first_row, partition.n_rows)
        odd_factor = np.uint64(int(_core.hash_rows(seed % 2**64, 0, 1)[0]) * (2**32 + 1) | 1)
        return (partition.unit_keys() * odd_factor >> np.uint64(32)).astype(np.uint32)

    effect_fold = keys(seed + _EFFECT_SEED) % EFFECT_FOLDS
    trial_fold = keys(seed + _TRIAL_SEED) % n_trial_folds
    return replace(partition, blocks=(effect_fold * n_trial_folds + trial_fold).astype(np.uint8))

"""One boosting run, as workers that each boost a share of the rows in step with the others."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import _core
from .._inputs.features import rows_a_block
from .._model.ensemble import Ensemble, join
from .._utils.math import Array, starts_of
from .._utils.record import record
from .encoders import Encoder
from .partition import Partition, RankedPartition
from .repeats import RowFolds
from .settings import Settings
from .specs import LEARNERS, LOSSES

RowRange = tuple[Partition, int, int]  # a partition, and where some of its rows start and stop


@record
class Rounds:
    """The terms of some rounds, and the losses and thresholds after each."""

    ensemble: Ensemble
    losses: Array  # training, then held out
    thresholds: Array  # between the ranks that occur in training
    loss_before: float = np.nan  # the held-out loss before the first of them

    def __len__(self) -> int:
        return len(self.losses)

    def head(self, n: int) -> "Rounds":
        return Rounds(self.ensemble.between(0, n), self.losses[:n], self.thresholds[:n])


def join_rounds(pieces: Sequence[Rounds]) -> Rounds:
    return Rounds(
        join([piece.ensemble for piece in pieces]),
        np.concatenate([piece.losses for piece in pieces]),
        np.concatenate([piece.thresholds for piece in pieces]),
    )


@record
class Holdout:
    """One fold of the training rows, which a run treats as held out."""

    folds: RowFolds
    n_folds: int
    fold: int

    def mask(self, partition: RankedPartition, rows: slice = slice(None)) -> Array:
        return self.folds.keys(partition, rows) % self.n_folds == self.fold

    def rank_totals(self, partition: RankedPartition, n_ranks: int) -> Array:
        weights = self.mask(partition) * (1.0 if partition.weights is None else partition.weights)
        return np.bincount(partition.ranks, weights, n_ranks)


@record
class Plan:
    """What every worker is told."""

    encoder: Encoder
    settings: Settings
    train_totals: Array  # the weight of each rank
    held_out_totals: Array
    holdout: Holdout | None = None

    @property
    def slot(self) -> int:
        """Runs in different slots may go on at once."""
        return self.holdout.fold if self.holdout else 0

    def segments_of(self, partition: Partition, rows: slice) -> Array:
        held_out = self.holdout.mask(partition, rows) if self.holdout else partition.held_out
        return self.segments(partition.ranks[rows], held_out)

    def segments(self, ranks: Array, held_out: Any) -> Array:
        """The core sees only the ranks that occur in training; a held-out row takes the nearest
        one below its own, if there is one."""
        occurs = self.train_totals > 0
        places = np.maximum(np.cumsum(occurs) - 1, 0).astype(np.int16)
        return places[ranks] + np.int16(occurs.sum()) * held_out

    def segment_weights(self) -> Array:
        ranks = np.arange(len(self.train_totals))
        segments = np.concatenate([self.segments(ranks, False), self.segments(ranks, True)])
        return np.bincount(segments, np.concatenate([self.train_totals, self.held_out_totals]))


@record
class Shard:
    """Encoded rows, with one spare at the end so that the core can address an empty shard."""

    columns: Array
    weights: Array | None
    keys: Array


def encode_rows(
    row_ranges: Sequence[RowRange], encoder: Encoder, seed: int, comm: _core.Communicator
) -> Shard:
    weighted = any(partition.weights is not None for partition, _, _ in row_ranges)
    offsets = starts_of([stop - start for _, start, stop in row_ranges])
    n = int(offsets[-1])
    shard = Shard(
        encoder.allocate(n + 1), np.ones(n + 1) if weighted else None, np.zeros(n + 1, np.uint32)
    )
    for (partition, start, stop), offset in zip(row_ranges, offsets.tolist(), strict=False):
        size = (
            partition.features.block_rows
            if encoder.features is None
            else rows_a_block(len(encoder.features))
        )
        for first in range(start, stop, size):
            comm.check()
            last = min(first + size, stop)
            encoder.encode(
                partition.features.block(first, last, encoder.features),
                shard.columns,
                offset + first - start,
            )
        rows = slice(offset, offset + stop - start)
        shard.keys[rows] = _core.hash_rows(
            seed + 1 & 2**64 - 1, partition.first_row + start, stop - start
        )
        if shard.weights is not None and partition.weights is not None:
            shard.weights[rows] = partition.weights[start:stop]
    return shard


class BoosterWorker:
    """One thread's or one Dask worker's share of a run."""

    def __init__(
        self,
        plan: Plan,
        comm: _core.Communicator,
        shard: Shard,
        segments: Array,
        rows: Array | None = None,
    ) -> None:
        """`rows` picks the shard's rows that `segments` describes; by default, all of them."""
        self.plan, self.comm = plan, comm
        self.order = np.argsort(segments, kind="stable").astype(np.uint32)
        taken = np.append(self.order if rows is None else rows[self.order], len(shard.keys) - 1)
        self.starts = starts_of(np.bincount(segments, minlength=len(plan.segment_weights())))
        columns = np.empty((len(shard.columns), len(taken)), shard.columns.dtype)
        for j, column in enumerate(columns):
            comm.check()
            shard.columns[j].take(taken, out=column, mode="clip")  # "raise" would copy
        weights = None if shard.weights is None else shard.weights[taken]
        self.shard = Shard(columns, weights, shard.keys[taken])

    def start(
        self,
        row_ranges: Sequence[RowRange] = (),
        past: Rounds | None = None,
        offsets: Array | None = None,
    ) -> None:
        """Reach the state that growing the past rounds left, to the bit. Or begin with each row's
        potential at its offset, and with the thresholds at zero.

        The core's arrays are made only now, when the unsorted rows have been freed.
        """
        plan, shard = self.plan, self.shard
        self.potential = np.zeros(len(shard.keys))
        totals = plan.segment_weights()
        rows = _core.Rows(self.starts, totals, shard.weights, shard.keys, self.potential)
        settings, config = plan.settings, plan.settings.config()
        loss = LOSSES[settings.loss].kernel(rows, self.comm, settings.reports_loss)
        columns = plan.encoder.for_core(shard.columns)
        self.booster = _core.Booster(
            LEARNERS[settings.learner].kernel(loss, columns, config), config
        )
        if offsets is not None:
            self.potential[:-1] = offsets[self.order]
            self.booster.start(0, np.zeros(len(totals) // 2 - 1))
            return
        if past is None or not len(past):
            self.booster.start(0, None)
            return

        def potential(ensemble: Ensemble) -> Array:
            pieces = [
                ensemble.potential(partition.features, 1, start, stop)
                for partition, start, stop in row_ranges
            ]
            return np.append(np.concatenate([np.zeros(0), *pieces])[self.order], 0.0)

        checkpoint = len(past) - len(past) % _core.CHECKPOINT_ROUNDS
        self.potential[:] = potential(past.ensemble.between(0, checkpoint))
        self.booster.start(
            checkpoint, past.thresholds[checkpoint - 1].copy() if checkpoint else None
        )
        for round_ in range(checkpoint, len(past)):
            term = past.ensemble.between(round_, round_ + 1)
            self.booster.replay(potential(term), term.max_abs_potential)

    def potentials(self) -> list[Array]:
        """Those of the training rows and of the held-out rows, in the order given."""
        potential = np.empty(len(self.order))
        potential[self.order] = self.potential[:-1]
        return np.split(potential, [self.starts[len(self.starts) // 2]])

    def advance(self, n_rounds: int, stopping: _core.EarlyStopping) -> Rounds:
        before = self.booster.held_out_loss
        terms, losses, thresholds = self.booster.advance(n_rounds, stopping)
        return Rounds(self.plan.encoder.decode(terms), losses, thresholds, before)


def make_worker(
    plan: Plan, comm: _core.Communicator, row_ranges: Sequence[RowRange]
) -> BoosterWorker:
    segments = [
        plan.segments_of(partition, slice(start, stop)) for partition, start, stop in row_ranges
    ]
    return BoosterWorker(
        plan,
        comm,
        encode_rows(row_ranges, plan.encoder, plan.settings.seed, comm),
        np.concatenate([np.zeros(0, np.int16), *segments]),
    )

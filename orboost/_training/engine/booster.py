"""One boosting run, as workers that each boost a share of the rows in step with the others."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from ... import _core
from ..._model.ensemble import Ensemble, join
from ..._utils.math import Array
from ..._utils.record import record
from ..data.partition import Partition, RankedPartition
from ..data.repeats import RowFolds
from ..encoding.encoders import Encoder
from ..encoding.shard import RowRange, Shard, encode_rows
from ..settings import Settings
from ..specs import LEARNERS, LOSSES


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


class BoosterWorker:
    """One thread's or one Dask worker's share of a run."""

    def __init__(
        self,
        plan: Plan,
        comm: _core.Communicator,
        segments: Array,
        encode: Callable[[Array], Shard],
    ) -> None:
        """`encode` is told the place that each row must have, for them to be sorted by segment."""
        self.plan, self.comm = plan, comm
        self.starts, self.places = _core.sorted_places(segments, len(plan.segment_weights()))
        self.shard = encode(self.places)

    def start(
        self,
        row_ranges: Sequence[RowRange] = (),
        past: Rounds | None = None,
        offsets: Array | None = None,
    ) -> None:
        """Reach the state that growing the past rounds left, to the bit. Or begin with each row's
        potential at its offset, and with the thresholds at zero.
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
            self.potential[self.places] = offsets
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
            by_place = np.zeros(len(self.potential))
            by_place[self.places] = np.concatenate([np.zeros(0), *pieces])
            return by_place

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
        return np.split(self.potential[self.places], [self.starts[len(self.starts) // 2]])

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
    encode = partial(encode_rows, row_ranges, plan.encoder, plan.settings.seed, comm)
    return BoosterWorker(plan, comm, np.concatenate([np.zeros(0, np.int16), *segments]), encode)

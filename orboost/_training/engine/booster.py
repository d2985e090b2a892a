"""One boosting run, as workers that each boost a share of the rows in step with the others."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ... import _core
from ..._model.ensemble import Ensemble, join
from ..._utils.math import Array
from ..._utils.record import record
from ..data.partition import Partition
from ..encoding.encoders import Encoder
from ..encoding.shard import RowRange, encode_rows, gather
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
class Plan:
    """What every worker is told."""

    encoder: Encoder
    settings: Settings
    train_totals: Array  # the weight of each rank
    held_out_totals: Array
    row_seed: int  # of each row's key, by which the rounds draw their samples
    fold: int = 0  # runs of different folds may go on at once
    trains: Array | None = None  # in a fold's run, whether it trains on each block of rows
    # The potential that each row starts from, with the thresholds at 0; for rows in one process.
    offsets: Array | None = None

    def segments_of(self, partition: Partition, rows: slice) -> Array:
        if self.trains is None:
            return self.segments(partition.ranks[rows], partition.held_out)
        return self.segments(partition.ranks[rows], ~self.trains[partition.row_blocks(rows)])

    def segments(self, ranks: Array, held_out: Any) -> Array:
        """Number rows by subset and rank, as the core sorts them.

        The core sees only the ranks that occur in training. A held-out row of another rank takes
        the nearest one below its own, if there is one.
        """
        occurs = self.train_totals > 0
        places = np.maximum(np.cumsum(occurs) - 1, 0).astype(np.int16)
        return places[ranks] + np.where(held_out, np.int16(occurs.sum()), np.int16(0))

    def segment_weights(self) -> Array:
        ranks = np.arange(len(self.train_totals))
        segments = np.concatenate([self.segments(ranks, False), self.segments(ranks, True)])
        return np.bincount(segments, np.concatenate([self.train_totals, self.held_out_totals]))


class BoosterWorker:
    """One thread's or one Dask worker's share of a run."""

    def __init__(self, plan: Plan, comm: _core.Communicator, ranges: Sequence[RowRange]) -> None:
        self.plan, self.comm, self.ranges = plan, comm, ranges
        segments = gather(ranges, plan.segments_of, np.int16)
        self.starts, self.places = _core.sorted_places(segments, len(plan.segment_weights()))
        self.shard = encode_rows(ranges, plan.encoder, plan.row_seed, comm, self.places)

    def start(self, past: Rounds | None) -> None:
        """Set up the core, in the state that growing any past rounds left it, to the bit."""
        plan, shard = self.plan, self.shard
        self.n_rounds = len(past) if past else 0
        self.potential = np.zeros(len(shard.keys))
        totals = plan.segment_weights()
        rows = _core.Rows(self.starts, totals, shard.weights, shard.keys, self.potential)
        settings, config = plan.settings, plan.settings.config()
        loss = LOSSES[settings.loss].kernel(rows, self.comm, settings.reports_loss)
        columns = plan.encoder.for_core(shard.columns)
        self.booster = _core.Booster(
            LEARNERS[settings.learner].kernel(loss, columns, config), config
        )
        if (offsets := plan.offsets) is not None:
            self.potential[self.places] = gather(self.ranges, lambda _, rows: offsets[rows])
            self.booster.start(0, np.zeros(len(totals) // 2 - 1))
            return
        if past is None or not len(past):
            self.booster.start(0, None)
            return

        def potential(ensemble: Ensemble) -> Array:
            def read(partition: Partition, rows: slice) -> Array:
                return ensemble.potential(partition.features, 1, rows.start, rows.stop)

            by_place = np.zeros(len(self.potential))
            by_place[self.places] = gather(self.ranges, read)
            return by_place

        checkpoint = len(past) - len(past) % _core.CHECKPOINT_ROUNDS
        self.potential[:] = potential(past.ensemble.between(0, checkpoint))
        self.booster.start(
            checkpoint, past.thresholds[checkpoint - 1].copy() if checkpoint else None
        )
        for round_ in range(checkpoint, len(past)):
            term = past.ensemble.between(round_, round_ + 1)
            self.booster.replay(potential(term), term.max_abs_potential)

    def advance(self, n_rounds: int, stopping: _core.EarlyStopping) -> Rounds:
        if self.plan.settings.ramp_from:
            self.booster.retune(self.plan.settings.after(self.n_rounds).config())
        before = self.booster.held_out_loss
        terms, losses, thresholds = self.booster.advance(n_rounds, stopping)
        self.n_rounds += len(losses)
        return Rounds(self.plan.encoder.decode(terms), losses, thresholds, before)

"""One boosting run, as workers that each boost a share of the rows in step with the others."""

from collections.abc import Sequence
from dataclasses import field, replace
from typing import Any

import numpy as np

from ... import _core
from ..._model.ensemble import Ensemble, join
from ..._utils.math import Array, on_grid
from ..._utils.record import record
from ..data.partition import Partition, SampleShare
from ..encoding.encoders import Encoder
from ..encoding.shard import RowRange, Shard, encode_rows, gather
from ..settings import Settings
from ..specs import LEARNERS, LOSSES


@record
class Rounds:
    """The terms of some rounds, and the losses and thresholds after each."""

    ensemble: Ensemble
    losses: Array  # training, then held out
    thresholds: Array  # between the ranks that occur in training
    loss_before: float = np.nan  # the held-out loss before the first of them
    # If the trees searched a sample: what each gains on that sample, and on the other rows.
    gains: Array = field(default_factory=lambda: np.zeros((0, 2)))

    def __len__(self) -> int:
        return len(self.losses)

    def head(self, n: int) -> "Rounds":
        return Rounds(self.ensemble.between(0, n), self.losses[:n], self.thresholds[:n])


def join_rounds(pieces: Sequence[Rounds]) -> Rounds:
    if len(pieces) == 1:
        return pieces[0]
    return Rounds(
        join([piece.ensemble for piece in pieces]),
        np.concatenate([piece.losses for piece in pieces]),
        np.concatenate([piece.thresholds for piece in pieces]),
        gains=np.concatenate([piece.gains for piece in pieces]),
    )


@record
class Tuning:
    """What the driver has changed in a run, for its next rounds."""

    settings: dict[str, Any]
    column_shares: Array | None = None  # by column: how often a tree keeps it, once it is drawn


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
    scored_share: SampleShare | None = None  # in a fold's run, of the rows that it reports
    # If set, the run has two ranks: at most this one, and above it. Each row then starts from its
    # partition's logit at that boundary, with the threshold at 0.
    boundary: int | None = None

    def sort(self, ranges: Sequence[RowRange], ties: Array | None = None) -> tuple[Array, Array]:
        """Where each segment starts, and each row's place. Within one, rows follow any `ties`."""
        segments = gather(ranges, self.segments_of, np.int16)
        n_segments = len(self.segment_weights())
        if ties is None:
            return _core.sorted_places(segments, n_segments)
        in_order = np.empty_like(segments)
        in_order[ties] = segments
        starts, indices = _core.sorted_places(in_order, n_segments)
        return starts, indices[ties]

    def segments_of(self, partition: Partition, rows: slice) -> Array:
        ranks = partition.ranks[rows]
        if self.boundary is not None:
            ranks = (ranks > self.boundary).view(np.uint8)
        if self.trains is None:
            return self.segments(ranks, partition.held_out)
        return self.segments(ranks, ~self.trains[partition.row_blocks(rows)])

    def row_keys(self, partition: Partition, rows: slice) -> Array:
        first = partition.first_row + rows.start
        return _core.hash_rows(self.row_seed + 1 & 2**64 - 1, first, rows.stop - rows.start)

    def offsets_of(self, partition: Partition, rows: slice) -> Array:
        """The potentials before the first round. The core's logit is 2 * (threshold - potential)."""
        assert partition.logits is not None
        return on_grid(-partition.logits[rows, self.boundary] / 2)

    def segments(self, ranks: Array, held_out: Any) -> Array:
        """Number rows by subset and rank, as the core sorts them.

        The core sees only the ranks that occur in training. A held-out row of another rank takes
        the nearest one below its own, if there is one.
        """
        occurs = self.train_totals > 0
        indices = np.maximum(np.cumsum(occurs) - 1, 0).astype(np.int16)
        return indices[ranks] + np.where(held_out, np.int16(occurs.sum()), np.int16(0))

    def segment_weights(self) -> Array:
        ranks = np.arange(len(self.train_totals))
        segments = np.concatenate([self.segments(ranks, False), self.segments(ranks, True)])
        return np.bincount(segments, np.concatenate([self.train_totals, self.held_out_totals]))


def make_workers(
    plans: Sequence[Plan], comms: Sequence[_core.Communicator], ranges: Sequence[RowRange]
) -> list["BoosterWorker"]:
    """Make a worker on these rows for each plan. The plans differ only in their folds.

    Several share one copy of the columns. It is sorted by rank and block, so that each fold's own
    order, by subset and rank, takes long runs of it.
    """
    if len(plans) == 1 and not plans[0].settings.searched_strata:
        orders = [plans[0].sort(ranges)]
        indices = orders[0][1]
    else:
        indices = _shared_order(plans[0], ranges)
        orders = [plan.sort(ranges, indices) for plan in plans]
    by_fold: dict[int, Sequence[RowRange]] = {
        plan.fold: [
            (part if plan.trains is None else part.in_fold(plan.fold), start, stop)
            for part, start, stop in ranges
        ]
        for plan in plans
    }
    shard = encode_rows(by_fold, plans[0].encoder, comms[0], indices)
    return [
        BoosterWorker(plan, comm, by_fold[plan.fold], shard, *order)
        for plan, comm, order in zip(plans, comms, orders, strict=True)
    ]


def _shared_order(plan: Plan, ranges: Sequence[RowRange]) -> Array:
    """Each row's place, by rank and block, and then by the stratum that a sampled search reads."""
    keys = [
        gather(ranges, Partition.row_blocks, np.int32),
        gather(ranges, lambda partition, rows: partition.ranks[rows], np.int16),
    ]
    if plan.settings.searched_strata:
        keys.insert(0, (gather(ranges, plan.row_keys, np.uint32) % _core.STRATA).astype(np.uint8))
    order = np.lexsort(keys)
    indices = np.empty(len(order), np.uint32)
    indices[order] = np.arange(len(order), dtype=np.uint32)
    return indices


class BoosterWorker:
    """One thread's or one Dask worker's share of a run."""

    def __init__(
        self,
        plan: Plan,
        comm: _core.Communicator,
        ranges: Sequence[RowRange],
        shard: Shard,
        starts: Array,
        indices: Array,
    ) -> None:
        self.plan = plan
        self.comm = comm
        self.ranges = ranges
        self.starts = starts
        self.indices = indices
        self.columns = shard.columns
        self.stored = shard.stored[plan.fold]
        self.sources = None if indices is shard.indices else self._in_order(shard.indices)
        self.scored = {} if plan.scored_share is None else self._scored_indices(plan.scored_share)

    def _scored_indices(self, share: SampleShare) -> dict[int, Array]:
        """By partition, the places of those of its scored rows that this worker has."""
        scored = {}
        done = 0
        for partition, start, stop in self.ranges:
            indices = self.indices[done : done + stop - start]
            done = done + stop - start
            if np.min(share) < 1:
                rows = partition.sampled_rows(share)
                indices = indices[rows[(start <= rows) & (rows < stop)] - start]
            scored[partition.index] = indices
        return scored

    def _in_order(self, by_row: Array) -> Array:
        """In the order that the core wants, with a spare place at the end."""
        by_place = np.zeros(len(by_row) + 1, by_row.dtype)
        by_place[self.indices] = by_row
        return by_place

    def start(self, past: Rounds | None) -> None:
        """Set up the core, in the state that growing any past rounds left it, to the bit."""
        self.booster = self._make_booster()
        thresholds = None
        if self.plan.boundary is not None:
            self.potential[self.indices] = gather(self.ranges, self.plan.offsets_of)
            thresholds = np.zeros(1)
        if past:
            self._replay(past, thresholds)
        else:
            self.booster.start(0, thresholds)
        del self.indices  # four bytes a row, which the rounds do not need

    def _make_booster(self) -> _core.Booster:
        plan = self.plan
        weights = None
        self.potential = np.zeros(len(self.indices) + 1)
        if any(partition.weights is not None for partition, _, _ in self.ranges):
            weights = self._in_order(gather(self.ranges, Partition.row_weights))
        totals = plan.segment_weights()
        keys = self._in_order(gather(self.ranges, plan.row_keys, np.uint32))
        rows = _core.Rows(self.starts, totals, weights, keys, self.potential, self.sources)
        settings = plan.settings
        config = plan.settings.config()
        loss = LOSSES[settings.loss].kernel(rows, self.comm, settings.reports_loss)
        columns = plan.encoder.for_core(self.columns)
        columns.store_at(self.stored)
        return _core.Booster(LEARNERS[settings.learner].kernel(loss, columns, config), config)

    def _replay(self, past: Rounds, first_thresholds: Array | None) -> None:
        def potential(ensemble: Ensemble) -> Array:
            def read(partition: Partition, rows: slice) -> Array:
                return ensemble.potential(partition.features, 1, rows.start, rows.stop)

            return self._in_order(gather(self.ranges, read))

        checkpoint = len(past) - len(past) % _core.CHECKPOINT_ROUNDS
        self.potential += potential(past.ensemble.between(0, checkpoint))
        self.booster.start(
            checkpoint, past.thresholds[checkpoint - 1].copy() if checkpoint else first_thresholds
        )
        for round_ in range(checkpoint, len(past)):
            term = past.ensemble.between(round_, round_ + 1)
            self.booster.replay(potential(term), term.max_abs_potential)

    def advance(
        self, n_rounds: int, stopping: _core.EarlyStopping, tuning: Tuning | None
    ) -> Rounds:
        encoder = self.plan.encoder
        if tuning is not None:
            shares = tuning.column_shares
            config = replace(self.plan.settings, **tuning.settings).config()
            self.booster.retune(config, None if shares is None else shares[encoder.sources])
        before = self.booster.held_out_loss
        terms, losses, thresholds = self.booster.advance(n_rounds, stopping)
        gains = terms.gains if isinstance(terms, _core.TreeRecords) else np.zeros((0, 2))
        return Rounds(encoder.decode(terms), losses, thresholds, before, gains)

"""A backend knows where the rows are, and starts boosting runs there.

This one works in the present process, on threads. _distributed/client.py has the other.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Protocol, TypeVar

import numpy as np

from ... import _core
from ..._utils.math import Array
from ..._utils.threads import resolve_jobs, thread_map
from ..data.partition import (
    Given,
    LocalPartitions,
    Partition,
    Partitions,
    RawPartition,
    read_partition,
)
from ..encoding.encoders import Encoder
from ..encoding.shard import Shard, encode_rows
from ..encoding.width import check_room
from .booster import BoosterWorker, Plan, Rounds
from .process import Process, Task, ThreadedRun, count_threads

Item = TypeVar("Item")
Result = TypeVar("Result")
Fold = tuple[Array, Array]  # the numbers of the rows that it trains on, and of those it holds out


class Run(Protocol):
    """A boosting run that has started."""

    def advance(self, n_rounds: int, stopping: _core.EarlyStopping) -> Rounds:
        """The next rounds: fewer than asked, if it stops early or would sooner report."""


class Backend(Protocol):
    """What a fit needs of the place where its rows are."""

    @property
    def train(self) -> Partitions[RawPartition]: ...

    @property
    def held_out(self) -> Partitions[RawPartition] | None: ...

    def start(self, plan: Plan, past: Rounds | None, n_runs: int = 1) -> Run:
        """A run on the partitions, once they are ready, that goes on from any past rounds.

        It is one of `n_runs` that will share the threads.
        """

    def side_by_side(
        self, function: Callable[[Item], Result], items: Sequence[Item]
    ) -> list[Result]:
        """Apply a function that advances runs to each item, at once where that is possible."""

    def check_room(self, n_columns: int, bytes_a_cell: int) -> None:
        """Raise MemoryError if it is known that so many columns of the training rows cannot fit."""

    def on_workers(self, task: Task[Result], n_entries: int, n_coefficients: int) -> Result:
        """Run a task on every worker at once, each on its training rows, and return one's result.

        The sizes are those of the task's design, and say how many workers it is worth.
        """


class LocalBackend:
    """The rows are in this process."""

    def __init__(self, train: Given, held_out: Given | None, n_jobs: int | None) -> None:
        self.train = LocalPartitions(read_partition(train))
        self.held_out = LocalPartitions(read_partition(held_out, True)) if held_out else None
        self.n_threads, self.cancellation = resolve_jobs(n_jobs), _core.Cancellation()
        self._encoded: tuple[Encoder, Shard] | None = None

    def side_by_side(
        self, function: Callable[[Item], Result], items: Sequence[Item]
    ) -> list[Result]:
        return thread_map(function, items, self.n_threads, self.cancellation)

    def check_room(self, n_columns: int, bytes_a_cell: int) -> None:
        check_room(self.train.partition.n_rows, n_columns, bytes_a_cell)

    def start(self, plan: Plan, past: Rounds | None, n_runs: int = 1) -> Run:
        partitions: list[Partition] = [
            subset.partition for subset in (self.train, self.held_out) if subset
        ]
        return Process(self.n_threads // n_runs, self.cancellation).start(plan, past, partitions)

    def on_workers(self, task: Task[Result], n_entries: int, n_coefficients: int) -> Result:
        process = Process(self.n_threads, self.cancellation)
        return process.run(task, [self.train.partition], n_entries, n_coefficients)

    def start_folds(
        self,
        plans: Sequence[Plan],
        folds: Sequence[Fold],
        seed: int,
        ranks: Array,
        offsets: Array | None = None,
    ) -> list[ThreadedRun]:
        """A run for each fold of the training rows. They share one encoder, and the threads.

        `ranks` and `offsets` have an entry for each row: what to learn, and where to start from.
        """
        partition: Partition = self.train.partition
        if self._encoded is None or self._encoded[0] is not plans[0].encoder:
            encoder, alone = plans[0].encoder, _core.Communicator(self.cancellation)
            self._encoded = None  # free the last rows first
            rows = [(partition, 0, partition.n_rows)]
            places = np.arange(partition.n_rows, dtype=np.uint32)
            self._encoded = encoder, encode_rows(rows, encoder, seed, alone, places)
        shard = self._encoded[1]

        def start(number: int) -> ThreadedRun:
            plan = plans[number]
            size = count_threads(
                plan, self.n_threads // len(folds), len(folds[number][0]), [partition]
            )
            trains, tests = (np.array_split(rows, size) for rows in folds[number])

            def make(i: int, comm: _core.Communicator) -> BoosterWorker:
                rows = np.concatenate([trains[i], tests[i]])
                is_held_out = np.arange(len(rows)) >= len(trains[i])
                segments = plan.segments(ranks[rows], is_held_out)
                return BoosterWorker(plan, comm, segments, partial(shard.take, rows, comm))

            def begin(i: int) -> None:
                initial = (
                    None if offsets is None else offsets[np.concatenate([trains[i], tests[i]])]
                )
                run.workers[i].start(offsets=initial)

            run = ThreadedRun(make, Process(size, self.cancellation))
            run.on_each(begin)
            return run

        return self.side_by_side(start, range(len(folds)))

"""The threads of one process, each a worker on a share of the process's rows.

That is the whole of a fit on one machine, and one Dask worker's part of a fit on a cluster.
"""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypeAlias, TypeVar

import numpy as np

from ... import _core
from ..._utils.math import Array, starts_of
from ..._utils.record import record
from ..._utils.threads import thread_map
from ..data.partition import Partition
from ..encoding.shard import RowRange
from ..specs import LEARNERS
from .booster import BoosterWorker, Plan, Rounds, Tuning, join_rounds, make_workers

CELLS_A_THREAD = 2**17  # a smaller share costs more in waiting than it saves
_CELLS_A_COEFFICIENT = 16  # what a ridge's coefficient costs each thread, in cells of its design
# In a round, a row costs as much as its cells and so many more. Past the most, the histograms that
# threads exchange grow as quickly as the work that they share.
_CELLS_A_ROW = 4
_MOST_CELLS_A_ROW = 32

Item = TypeVar("Item")
Result = TypeVar("Result")
Task: TypeAlias = Callable[[_core.Communicator, Sequence[RowRange]], Result]


@record
class Process:
    """Up to so many threads, and on a cluster their way to the other processes."""

    n_threads: int
    cancellation: _core.Cancellation
    peers: Any = None

    def on_each(self, function: Callable[[int], Result]) -> list[Result]:
        return self.map(function, range(self.n_threads))

    def map(self, function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        return thread_map(function, items, self.n_threads, self.cancellation)

    def communicators(self, channel: int = 0) -> list[_core.Communicator]:
        """One for each thread. Work that goes on at the same time needs a channel of its own."""
        barrier = _core.Barrier(self.n_threads)
        peers = self.peers and self.peers.on_channel(channel)
        threads = range(self.n_threads)
        return [_core.ThreadCommunicator(self.cancellation, barrier, i, peers) for i in threads]

    def start(
        self, plans: Sequence[Plan], pasts: Sequence[Rounds | None], partitions: Sequence[Partition]
    ) -> "ThreadedRuns":
        """Start a run for each plan, from any past rounds. The runs share their columns.

        They also share the threads, and each takes as many of its share as it is worth.
        """
        train = [partition for partition in partitions if not partition.held_out]
        held_out = [partition for partition in partitions if partition.held_out]
        size = min(_count_threads(plan, self.n_threads // len(plans), train) for plan in plans)
        process = replace(self, n_threads=size)
        by_thread = list(zip(*map(process.communicators, range(len(plans))), strict=True))
        workers = process.on_each(
            lambda i: make_workers(
                plans, by_thread[i], _share(train, i, size) + _share(held_out, i, size)
            )
        )

        def start_all(i: int) -> None:
            for worker, past in zip(workers[i], pasts, strict=True):
                worker.start(past)

        process.on_each(start_all)
        runs = [ThreadedRun(list(of_plan), process) for of_plan in zip(*workers, strict=True)]
        return ThreadedRuns(runs, self)

    def run(
        self,
        task: Task[Result],
        partitions: Sequence[Partition],
        entries_a_row: float,
        n_coefficients: int,
    ) -> Result:
        """Run a task on each thread's share of the rows. Each holds all the coefficients."""
        least_work = CELLS_A_THREAD + _CELLS_A_COEFFICIENT * n_coefficients
        n_entries = int(entries_a_row * sum(partition.n_rows for partition in partitions))
        size = max(1, min(self.n_threads, n_entries // least_work))
        process = replace(self, n_threads=size)
        comms = process.communicators()
        return process.on_each(lambda i: task(comms[i], _share(partitions, i, size)))[0]


@record
class ThreadedRun:
    """One boosting run's workers in this process."""

    workers: list[BoosterWorker]
    process: Process

    def advance(
        self, n_rounds: int, stopping: _core.EarlyStopping, tuning: Tuning | None = None
    ) -> Rounds:
        same = self.process.on_each(lambda i: self.workers[i].advance(n_rounds, stopping, tuning))
        return same[0]

    def potentials(self) -> dict[int, Array]:
        def of_partition(index: int) -> Array:
            pieces = [worker.potential[worker.scored[index]] for worker in self.workers]
            return np.concatenate(pieces) if len(pieces) > 1 else pieces[0]

        return {index: of_partition(index) for index in self.workers[0].scored}


@record
class ThreadedRuns:
    """The runs of several folds in this process, which advance side by side."""

    runs: list[ThreadedRun]
    process: Process

    def advance(self, n_rounds: int, tuning: Tuning) -> list[Rounds]:
        """If the runs do not divide among the threads, they take turns, so that none stands idle."""
        n_threads = min(self.process.n_threads, len(self.runs))
        size = -(-n_rounds // n_threads) if len(self.runs) % n_threads else n_rounds
        pieces: list[list[Rounds]] = [[] for _ in self.runs]
        waiting = deque((fold, n_rounds) for fold in range(len(self.runs)))

        def work(_: int) -> None:
            while True:
                try:
                    fold, left = waiting.popleft()
                except IndexError:
                    return
                pieces[fold].append(
                    self.runs[fold].advance(min(size, left), _core.EarlyStopping(), tuning)
                )
                if left > size:
                    waiting.append((fold, left - size))

        self.process.map(work, range(n_threads))
        return [join_rounds(some) for some in pieces]

    def potentials(self) -> list[Array]:
        return [in_row_order(run.potentials()) for run in self.runs]


def in_row_order(by_partition: dict[int, Array]) -> Array:
    return np.concatenate([by_partition[index] for index in sorted(by_partition)])


def _share(partitions: Sequence[Partition], i: int, n_shares: int) -> list[RowRange]:
    """The i-th of so many equal runs of the partitions' rows."""
    firsts = starts_of([part.n_rows for part in partitions]).tolist()
    start, stop = (firsts[-1] * place // n_shares for place in (i, i + 1))
    return [
        (part, min(max(start - first, 0), part.n_rows), min(max(stop - first, 0), part.n_rows))
        for part, first in zip(partitions, firsts, strict=False)
    ]


def _count_threads(plan: Plan, most: int, partitions: Sequence[Partition]) -> int:
    """How many threads a run on these training partitions is worth."""
    draws_cuts = LEARNERS[plan.settings.learner].draws_cuts and plan.settings.has_few_rows
    # Stumps over very many bins would have more to exchange than to share.
    if draws_cuts or plan.encoder.is_wide:
        return 1
    cells_a_row = min(plan.encoder.n_columns + _CELLS_A_ROW, _MOST_CELLS_A_ROW)
    n_cells = cells_a_row * sum(partition.n_rows for partition in partitions)
    return max(1, min(most, n_cells // CELLS_A_THREAD))

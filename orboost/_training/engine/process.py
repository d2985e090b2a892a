"""The threads of one process, each a worker on a share of the process's rows.

That is the whole of a fit on one machine, and one Dask worker's part of a fit on a cluster.
"""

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
from ..settings import Settings
from ..specs import LEARNERS
from .booster import BoosterWorker, Plan, Rounds, make_worker

CELLS_A_THREAD = 2**17  # a smaller share costs more in waiting than it saves

Result = TypeVar("Result")
Task: TypeAlias = Callable[[_core.Communicator, Sequence[RowRange]], Result]


@record
class Process:
    """Up to so many threads, and on a cluster their way to the other processes."""

    n_threads: int
    cancellation: _core.Cancellation
    peers: Any = None

    def on_each(self, function: Callable[[int], Result]) -> list[Result]:
        return thread_map(function, range(self.n_threads), self.n_threads, self.cancellation)

    def communicators(self) -> list[_core.Communicator]:
        barrier, threads = _core.Barrier(self.n_threads), range(self.n_threads)
        return [
            _core.ThreadCommunicator(self.cancellation, barrier, i, self.peers) for i in threads
        ]

    def start(
        self, plan: Plan, past: Rounds | None, partitions: Sequence[Partition]
    ) -> "ThreadedRun":
        train, held_out = (
            [part for part in partitions if part.held_out == flag] for flag in (False, True)
        )
        size = count_threads(plan, self.n_threads, sum(part.n_rows for part in train), train)
        shares = [_share(train, i, size) + _share(held_out, i, size) for i in range(size)]
        run = ThreadedRun(
            lambda i, comm: make_worker(plan, comm, shares[i]), replace(self, n_threads=size)
        )
        run.on_each(lambda i: run.workers[i].start(shares[i], past))
        return run

    def run(
        self,
        task: Task[Result],
        partitions: Sequence[Partition],
        n_entries: int,
        n_coefficients: int,
    ) -> Result:
        """Each thread repeats the work on the coefficients, and holds its own copy of them."""
        size = max(1, min(self.n_threads, n_entries // (CELLS_A_THREAD + 16 * n_coefficients)))
        process = replace(self, n_threads=size)
        comms = process.communicators()
        return process.on_each(lambda i: task(comms[i], _share(partitions, i, size)))[0]


class ThreadedRun:
    """One boosting run's workers in this process."""

    def __init__(
        self, make: Callable[[int, _core.Communicator], BoosterWorker], process: Process
    ) -> None:
        self.on_each, comms = process.on_each, process.communicators()
        self.workers = self.on_each(lambda i: make(i, comms[i]))

    def advance(self, n_rounds: int, stopping: _core.EarlyStopping) -> Rounds:
        return self.on_each(lambda i: self.workers[i].advance(n_rounds, stopping))[0]

    def retune(self, settings: Settings) -> None:
        for worker in self.workers:
            worker.booster.retune(settings.config())

    def potentials(self) -> tuple[Array, Array]:
        """Those of the training rows and of the held-out rows, in the order given."""
        train, held_out = zip(*(worker.potentials() for worker in self.workers), strict=True)
        return np.concatenate(train), np.concatenate(held_out)


def _share(partitions: Sequence[Partition], i: int, n_shares: int) -> list[RowRange]:
    """The i-th of so many equal runs of the partitions' rows."""
    firsts = starts_of([part.n_rows for part in partitions]).tolist()
    start, stop = (firsts[-1] * place // n_shares for place in (i, i + 1))
    return [
        (part, min(max(start - first, 0), part.n_rows), min(max(stop - first, 0), part.n_rows))
        for part, first in zip(partitions, firsts, strict=False)
    ]


def count_threads(plan: Plan, most: int, n_rows: int, partitions: Sequence[Partition]) -> int:
    """For so many of the partitions' rows. Stumps over very many bins would have more to exchange
    than to share."""
    largest_weight = max((part.largest_weight() or 1 for part in partitions), default=1)
    fewest_in_bag = plan.settings.subsample * plan.train_totals.sum() / largest_weight
    if fewest_in_bag < LEARNERS[plan.settings.learner].shared_rows or plan.encoder.is_wide:
        return 1
    return max(1, min(most, n_rows * min(plan.encoder.n_columns + 4, 32) // CELLS_A_THREAD))

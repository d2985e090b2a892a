"""A backend knows where the rows are, and starts boosting runs there.

This one works in the present process, on threads. _distributed/client.py has the other.
"""

from collections.abc import Callable, Sequence
from typing import Protocol, TypeVar

from ... import _core
from ..._utils.math import Array
from ..._utils.threads import resolve_jobs, thread_map
from ..data.dataset import Dataset
from ..data.partition import (
    Given,
    LocalPartitions,
    Partitions,
    RawPartition,
    read_partition,
)
from ..encoding.width import check_room
from .booster import Plan, Rounds
from .process import Process, Task

Item = TypeVar("Item")
Result = TypeVar("Result")


class Run(Protocol):
    """A boosting run that has started."""

    def advance(self, n_rounds: int, stopping: _core.EarlyStopping) -> Rounds:
        """The next rounds: fewer than asked, if it stops early or would sooner report."""

    def potentials(self) -> dict[int, Array]:
        """The potentials of a fold's run, at the scored rows of each partition, by its index."""


class Backend(Protocol):
    """What a fit needs of the place where its rows are."""

    @property
    def train(self) -> Partitions[RawPartition]: ...

    @property
    def held_out(self) -> Partitions[RawPartition] | None: ...

    def start(self, data: Dataset, plan: Plan, past: Rounds | None) -> Run:
        """Start a run that goes on from any past rounds."""

    def start_folds(
        self, data: Dataset, plans: Sequence[Plan], past: Rounds | None
    ) -> Sequence[Run]:
        """Start a run for each fold. They will advance side by side."""

    def side_by_side(
        self, function: Callable[[Item], Result], items: Sequence[Item]
    ) -> list[Result]:
        """Apply a function that advances runs to each item, at once where that is possible."""

    def check_room(self, n_columns: int, bytes_a_cell: int) -> None:
        """Raise MemoryError if it is known that so many columns of the training rows cannot fit."""

    def on_workers(self, data: Dataset, task: Task[Result], size: tuple[float, int]) -> Result:
        """Run a task on every worker at once, each on its training rows, and return one's result.

        `size` has its design's entries a row and its coefficients, which say how many workers it is worth.
        """


class LocalBackend:
    """The rows are in this process."""

    def __init__(self, train: Given, held_out: Given | None, n_jobs: int | None) -> None:
        self.train = LocalPartitions(read_partition(train))
        self.held_out = LocalPartitions(read_partition(held_out, True)) if held_out else None
        self.n_threads = resolve_jobs(n_jobs)
        self.cancellation = _core.Cancellation()

    def side_by_side(
        self, function: Callable[[Item], Result], items: Sequence[Item]
    ) -> list[Result]:
        return thread_map(function, items, self.n_threads, self.cancellation)

    def check_room(self, n_columns: int, bytes_a_cell: int) -> None:
        check_room(self.train.partition.n_rows, n_columns, bytes_a_cell)

    def start(self, data: Dataset, plan: Plan, past: Rounds | None) -> Run:
        held_out = data.held_out.partitions.map(lambda part: part) if data.held_out else []
        process = Process(self.n_threads, self.cancellation)
        return process.start([plan], past, [data.partition, *held_out])[0]

    def start_folds(
        self, data: Dataset, plans: Sequence[Plan], past: Rounds | None
    ) -> Sequence[Run]:
        process = Process(self.n_threads // len(plans), self.cancellation)
        return process.start(plans, past, [data.partition])

    def on_workers(self, data: Dataset, task: Task[Result], size: tuple[float, int]) -> Result:
        return Process(self.n_threads, self.cancellation).run(task, [data.partition], *size)

"""A backend knows where the rows are, and starts boosting runs there.

This one works in the present process, on threads. _distributed/client.py has the other.
"""

from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeVar

from ... import _core
from ..._utils.math import Array
from ..._utils.threads import resolve_jobs
from ..data.dataset import Dataset
from ..data.partition import Given, RawPartition, read_partition
from ..data.partition_set import LocalPartitions, Partitions, in_process
from ..encoding.width import check_room
from .booster import Plan, Rounds, Tuning
from .process import Process, Task

Item = TypeVar("Item")
Stage = TypeVar("Stage")
Result = TypeVar("Result")


class Run(Protocol):
    """A boosting run that has started."""

    def advance(self, n_rounds: int, stopping: _core.EarlyStopping) -> Rounds:
        """The next rounds: fewer than asked, if it stops early or would sooner report."""


class Runs(Protocol):
    """The runs of several folds, which advance side by side."""

    def advance(self, n_rounds: int, tuning: Tuning) -> list[Rounds]:
        """Each fold's next rounds."""

    def potentials(self) -> list[Array]:
        """Each fold's potentials at the scored rows."""


class Backend(Protocol):
    """What a fit needs of the place where its rows are."""

    @property
    def train(self) -> Partitions[RawPartition]: ...

    @property
    def held_out(self) -> Partitions[RawPartition] | None: ...

    @property
    def threads_a_partition(self) -> int:
        """The most that a function which is given one partition may start."""

    def start(self, data: Dataset, plan: Plan, past: Rounds | None) -> Run:
        """Start a run that goes on from any past rounds."""

    def start_folds(self, data: Dataset, plans: Sequence[Plan], past: Rounds | None) -> Runs:
        """Start a run for each fold."""

    def side_by_side(
        self, function: Callable[[Item], Result], items: Sequence[Item]
    ) -> list[Result]:
        """Apply a function that calls this backend to each item, at once where that is possible."""

    def check_room(self, n_columns: int, bytes_a_cell: int) -> None:
        """Raise MemoryError if it is known that so many columns of the training rows cannot fit."""

    def on_workers(self, data: Dataset, task: Task[Result], size: tuple[float, int]) -> Result:
        """Run a task on every worker at once, each on its training rows, and return one's result.

        `size` has its design's entries a row and its coefficients, which say how many workers it is worth.
        """

    def on_one_worker(
        self,
        partitions: Partitions[Stage],
        read: Callable[[Stage], Item],
        task: Callable[[list[Item], Process], Result],
    ) -> Result:
        """Run a task on one worker, given what `read` takes from each partition, in their order."""

    def room_on_one_worker(self) -> float:
        """The bytes that such a task may take. Infinite if the rows are on one machine already."""

    def with_given_rows(
        self, partitions: Partitions[Stage], function: Callable[[Stage, Any], Any]
    ) -> Any:
        """function(partition, its X as it was given), which must outlive the fit.

        One machine computes it now, and a cluster makes it lazy.
        """


class LocalBackend:
    """The rows are in this process."""

    def __init__(self, train: Given, held_out: Given | None, n_jobs: int | None) -> None:
        self.X = train.X
        self.train = LocalPartitions(read_partition(train))
        self.held_out = LocalPartitions(read_partition(held_out, True)) if held_out else None
        self.process = Process(resolve_jobs(n_jobs), _core.Cancellation())
        self.threads_a_partition = self.process.n_threads

    def side_by_side(
        self, function: Callable[[Item], Result], items: Sequence[Item]
    ) -> list[Result]:
        return self.process.map(function, items)

    def check_room(self, n_columns: int, bytes_a_cell: int) -> None:
        check_room(self.train.sum(lambda partition: partition.n_rows), n_columns, bytes_a_cell)

    def start(self, data: Dataset, plan: Plan, past: Rounds | None) -> Run:
        held_out = in_process(data.held_out.partitions) if data.held_out else []
        partitions = in_process(data.train.partitions) + held_out
        return self.process.start([plan], [past], partitions).runs[0]

    def start_folds(self, data: Dataset, plans: Sequence[Plan], past: Rounds | None) -> Runs:
        return self.process.start(plans, [past] * len(plans), in_process(data.train.partitions))

    def on_workers(self, data: Dataset, task: Task[Result], size: tuple[float, int]) -> Result:
        return self.process.run(task, in_process(data.train.partitions), *size)

    def on_one_worker(
        self,
        partitions: Partitions[Stage],
        read: Callable[[Stage], Item],
        task: Callable[[list[Item], Process], Result],
    ) -> Result:
        return task(partitions.map(read), self.process)

    def room_on_one_worker(self) -> float:
        return float("inf")

    def with_given_rows(
        self, partitions: Partitions[Stage], function: Callable[[Stage, Any], Any]
    ) -> Any:
        return partitions.in_one_piece(function, self.X)

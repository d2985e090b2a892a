"""The backend for Dask: it sends the steps of a fit to the workers, and repeats them after a loss."""

import contextlib
import itertools
import time
import weakref
from collections.abc import Callable, Sequence
from typing import Any, Self, TypeVar

from .. import _core
from .._training.data.dataset import Dataset
from .._training.data.partition import Given
from .._training.data.partition_set import Partitions
from .._training.engine.booster import Plan, Rounds, Tuning, join_rounds
from .._training.engine.process import Process, Task
from .._utils.math import Array
from .._utils.optional import require
from .cluster import Cluster
from .lineage import OTHER_ROWS, Call, LazyPieces, Step, replay_lazily
from .links import Lost
from .partitions import refuse_separate_shuffles

distributed = require("distributed", "dask")
Item = TypeVar("Item")
Result = TypeVar("Result")

_ROUNDS_A_REPORT = 16  # at most these are lost with a worker
_MOST_FAILURES = 5  # in a row, with no step completed between them


class DaskBackend:
    """The rows are on the workers of the current client, and so are the boosters."""

    threads_a_partition = 1  # a worker's threads take a partition each

    def __init__(
        self, train: Given, held_out: Given | None, n_jobs: int | None, owner: str
    ) -> None:
        try:
            self.client = distributed.get_client()
            self.n_jobs = n_jobs
        except ValueError:
            raise RuntimeError(
                f"{owner} needs a cluster. Create a distributed.Client before you call fit."
            ) from None
        self.train = ClusterPartitions(self, Step(0))
        self.held_out = ClusterPartitions(self, Step(1)) if held_out else None
        self.in_use: weakref.WeakSet[ClusterPartitions] = weakref.WeakSet()  # of the later stages
        self.subsets = {False: train} | ({True: held_out} if held_out else {})
        for collections in self.subsets.values():
            refuse_separate_shuffles(collections)
        self.stage_numbers = itertools.count(2)
        self.runs: weakref.WeakSet[ClusterRuns] = weakref.WeakSet()  # that have not ended
        self.checksums: dict[Any, int] = {}
        self.cluster: Cluster | None = None
        self.exits = contextlib.ExitStack()

    def __enter__(self) -> Self:
        """A fit that is itself a task gives up its place on the worker, which its own tasks need."""
        with contextlib.suppress(ValueError, KeyError):  # it is no task, or has done so already
            self.exits.enter_context(distributed.worker_client())
        self.exits.callback(self._release)
        return self

    def __exit__(self, *_: object) -> None:
        self.exits.close()

    def start(self, data: Dataset, plan: Plan, past: Rounds | None) -> "ClusterRun":
        subsets = [subset.partitions for subset in (data.train, data.held_out) if subset]
        return ClusterRun(ClusterRuns(self, subsets, [plan], past, is_shared=True))

    def start_folds(
        self, data: Dataset, plans: Sequence[Plan], past: Rounds | None
    ) -> "ClusterRuns":
        """Folds of few rows run on one worker. Deep trees need that, and messages would cost more."""
        is_shared = not any(plan.settings.has_few_rows for plan in plans)
        return ClusterRuns(self, [data.train.partitions], plans, past, is_shared)

    def on_workers(self, data: Dataset, task: Task[Result], size: tuple[float, int]) -> Result:
        return _on_cluster(data.train.partitions).send("run", task, size)

    def on_one_worker(
        self,
        partitions: Partitions[Any],
        read: Callable[[Any], Item],
        task: Callable[[list[Item], Process], Result],
    ) -> Result:
        return _on_cluster(partitions).send("run_alone", read, task)

    def room_on_one_worker(self) -> float:
        return self.retry(lambda cluster: cluster.spare_bytes)

    def with_given_rows(
        self, partitions: Partitions[Any], function: Callable[[Any, Any], Any]
    ) -> LazyPieces:
        sizes = self.retry(lambda cluster: cluster.sizes[False])
        step = _on_cluster(partitions).step
        return replay_lazily(self.subsets[False], sizes, self.checksums, step, function)

    def side_by_side(
        self, function: Callable[[Item], Result], items: Sequence[Item]
    ) -> list[Result]:
        return [function(item) for item in items]

    def check_room(self, n_columns: int, bytes_a_cell: int) -> None:
        """Dask itself watches its workers' memory."""

    def _rebuild(self) -> Cluster:
        self.cluster = Cluster(self.client, self.n_jobs)
        checksums = self.cluster.place(self.subsets)
        if self.checksums not in ({}, checksums):
            raise RuntimeError(
                f"A partition was lost with its worker, and came back with other rows. {OTHER_ROWS}"
            )
        self.checksums = checksums
        wanted = {partitions.step for partitions in self.in_use}
        steps = {step for last in wanted for step in last.lineage()}
        made = {0, 1}
        for step in sorted(steps, key=lambda step: step.number):
            assert step.parent is not None
            steps.remove(step)
            needed = {
                0,
                1,
                *(one.number for one in wanted),
                *(one.parent.number for one in steps if one.parent),
            }
            made &= needed
            self.cluster.call("apply", step.parent.number, step.call, step.number, made, False)
            made.add(step.number)
        return self.cluster

    def _release(self) -> list[Exception]:
        cluster = self.cluster
        self.cluster = None
        return cluster.release() if cluster else []

    def retry(self, step: Callable[[Cluster], Result]) -> Result:
        """Take a step, rebuilding the workers' state first if it has been lost."""
        for failures in range(_MOST_FAILURES):
            try:
                return step(self.cluster or self._rebuild())
            except Lost as error:
                last = error
            if errors := self._release():  # an error on one worker looks to the others like a loss
                raise errors[0]
            time.sleep(0.2 * 2**failures)  # let the scheduler learn of it too
        raise RuntimeError(
            f"The fit lost workers {_MOST_FAILURES} times in a row. They may be short of memory."
        ) from last


class ClusterPartitions(Partitions[Any]):
    """The training partitions or the held-out ones, on the workers."""

    def __init__(self, backend: DaskBackend, step: Step) -> None:
        self.backend = backend
        self.step = step

    def send(self, method: str, *args: Any) -> Any:
        return self.backend.retry(lambda cluster: cluster.call(method, self.step.number, *args))

    def map(self, function: Callable[..., Result], *args: Any, **kwargs: Any) -> list[Result]:
        by_place = self.send("map", Call(function, args, kwargs))
        return [by_place[place] for place in sorted(by_place)]

    def reduce(
        self,
        combine: Callable[[Any, Any], Any],
        function: Callable[..., Result],
        *args: Any,
        **kwargs: Any,
    ) -> Result:
        (result,) = self.send("reduce", Call(function, args, kwargs), combine)
        return result

    def apply(self, function: Callable[..., Any], *args: Any, **kwargs: Any) -> "ClusterPartitions":
        backend = self.backend
        step = Step(next(backend.stage_numbers), self.step, Call(function, args, kwargs))

        def make(cluster: Cluster) -> None:
            kept = {0, 1, *(partitions.step.number for partitions in backend.in_use)}
            cluster.call(
                "apply", self.step.number, step.call, step.number, kept, bool(backend.runs)
            )

        backend.retry(make)
        made = ClusterPartitions(backend, step)
        backend.in_use.add(made)
        return made


def _on_cluster(partitions: Partitions[Any]) -> ClusterPartitions:
    assert isinstance(partitions, ClusterPartitions)
    return partitions


class ClusterRuns:
    """Runs on the workers. It keeps their finished rounds, from which lost workers start again.

    The workers hold only the latest runs to have started.
    """

    def __init__(
        self,
        backend: DaskBackend,
        subsets: list[Partitions[Any]],
        plans: Sequence[Plan],
        past: Rounds | None,
        is_shared: bool,
    ) -> None:
        self.backend = backend
        self.subsets = subsets
        self.plans = list(plans)
        self.is_shared = is_shared
        self.pieces = [[past] if past else [] for _ in plans]
        self.started_on: Cluster | None = None

    def advance(self, n_rounds: int, tuning: Tuning) -> list[Rounds]:
        first = len(self.pieces[0])
        for done in range(0, n_rounds, _ROUNDS_A_REPORT):
            self.report(min(_ROUNDS_A_REPORT, n_rounds - done), _core.EarlyStopping(), tuning)
        return [join_rounds(pieces[first:]) for pieces in self.pieces]

    def report(
        self, n_rounds: int, stopping: _core.EarlyStopping, tuning: Tuning | None = None
    ) -> list[Rounds]:
        """Advance by one command."""
        by_run = self._send("advance", n_rounds, stopping, tuning)
        for pieces, rounds in zip(self.pieces, by_run, strict=True):
            pieces.append(rounds)
        return by_run

    def potentials(self) -> list[Array]:
        return self._send("potentials")

    def _send(self, method: str, *args: Any) -> Any:
        def step(cluster: Cluster) -> Any:
            if self.started_on is not cluster or self not in self.backend.runs:
                stages = [_on_cluster(partitions).step.number for partitions in self.subsets]
                pasts = [join_rounds(pieces) if pieces else None for pieces in self.pieces]
                cluster.call("start", stages, self.plans, pasts, self.is_shared)
                self.started_on = cluster
                self.backend.runs = weakref.WeakSet([self])
            return cluster.call(method, *args)

        return self.backend.retry(step)


class ClusterRun:
    """A single run, which its caller may stop after any round."""

    def __init__(self, runs: ClusterRuns) -> None:
        self.runs = runs

    def advance(self, n_rounds: int, stopping: _core.EarlyStopping) -> Rounds:
        return self.runs.report(min(n_rounds, _ROUNDS_A_REPORT), stopping)[0]

"""The backend for Dask: it sends the steps of a fit to the workers, and repeats them after a loss."""

import contextlib
import time
import weakref
from collections.abc import Callable, Sequence
from typing import Any, Self, TypeVar

from .. import _core
from .._training.data.dataset import Dataset
from .._training.engine.booster import Plan, Rounds, join_rounds
from .._training.engine.process import Task
from .._utils.math import Array
from .._utils.optional import require
from .._utils.record import record
from .cluster import Cluster
from .links import Lost
from .partitions import refuse_separate_shuffles

distributed = require("distributed", "dask")
Item = TypeVar("Item")
Result = TypeVar("Result")

_ROUNDS_A_REPORT = 16  # at most these are lost with a worker
_MOST_FAILURES = 5  # in a row, with no step completed between them


class DaskBackend:
    """The rows are on the workers of the current client, and so are the boosters."""

    def __init__(
        self, train: tuple[Any, ...], held_out: tuple[Any, ...] | None, n_jobs: int | None
    ) -> None:
        try:
            self.client = distributed.get_client()
            self.n_jobs = n_jobs
        except ValueError:
            raise RuntimeError(
                "DaskORBoost needs a cluster. Create a distributed.Client before you call fit."
            ) from None
        self.train = ClusterPartitions(self, 0)
        self.held_out = ClusterPartitions(self, 1) if held_out else None
        self.in_use: weakref.WeakSet[ClusterPartitions] = weakref.WeakSet()  # of the later stages
        self.subsets = {False: train} | ({True: held_out} if held_out else {})
        for collections in self.subsets.values():
            refuse_separate_shuffles(collections)
        self.changes: list[tuple[Any, ...]] = []  # to repeat on rebuilt partitions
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

    def start(self, data: Dataset, plan: Plan, past: Rounds | None) -> Any:
        subsets: list[Any] = [subset.partitions for subset in (data.train, data.held_out) if subset]
        return ClusterRun(self, subsets, plan, past)

    def start_folds(self, data: Dataset, plans: Sequence[Plan], past: Rounds | None) -> list[Any]:
        return [self.start(data, plan, past) for plan in plans]

    def on_workers(self, data: Dataset, task: Task[Result], size: tuple[float, int]) -> Result:
        assert isinstance(data.train.partitions, ClusterPartitions)
        return data.train.partitions.send("run", task, size)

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
                "A partition was lost with its worker, and came back with other rows. "
                "Make the steps that build the collection repeatable, or save it to files first."
            )
        self.checksums = checksums
        for change in self.changes:
            self.cluster.call("apply", *change)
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


@record
class _Call:
    """function(partition, *args, **kwargs), as one object to send to the workers."""

    function: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    def __call__(self, partition: Any) -> Any:
        return self.function(partition, *self.args, **self.kwargs)


@record
class ClusterPartitions:
    """The training partitions or the held-out ones, on the workers."""

    backend: DaskBackend
    stage: int  # their number on the workers

    def send(self, method: str, *args: Any) -> Any:
        return self.backend.retry(lambda cluster: cluster.call(method, self.stage, *args))

    def map(self, function: Callable[..., Result], *args: Any, **kwargs: Any) -> list[Result]:
        by_place = self.send("map", _Call(function, args, kwargs))
        return [by_place[place] for place in sorted(by_place)]

    def sum(self, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        return self.send("sum", _Call(function, args, kwargs))

    def apply(self, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        backend = self.backend
        made = ClusterPartitions(backend, 2 + len(backend.changes))
        kept = {0, 1, *(partitions.stage for partitions in backend.in_use)}
        change = _Call(function, args, kwargs), made.stage, kept
        self.send("apply", *change)
        backend.changes.append((self.stage, *change))
        backend.in_use.add(made)
        return made


class ClusterRun:
    """A run on the workers. It keeps the finished rounds, from which lost workers start again."""

    def __init__(
        self, backend: DaskBackend, subsets: list[Any], plan: Plan, past: Rounds | None
    ) -> None:
        self.backend = backend
        self.subsets = subsets
        self.plan = plan
        self.pieces = [past] if past else []
        self.started_on: Cluster | None = None

    def advance(self, n_rounds: int, stopping: _core.EarlyStopping) -> Rounds:
        self.pieces.append(self._send("advance", min(n_rounds, _ROUNDS_A_REPORT), stopping))
        return self.pieces[-1]

    def potentials(self) -> dict[int, Array]:
        return self._send("potentials")

    def _send(self, method: str, *args: Any) -> Any:
        def step(cluster: Cluster) -> Any:
            if self.started_on is not cluster:
                stages = [partitions.stage for partitions in self.subsets]
                past = join_rounds(self.pieces) if self.pieces else None
                cluster.call("start", stages, self.plan, past)
                self.started_on = cluster
            return cluster.call(method, self.plan.fold, *args)

        return self.backend.retry(step)

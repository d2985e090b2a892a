"""The client's side of a fit on Dask: it places the partitions, adds up the workers' buffers, and
rebuilds whatever a lost worker held."""

import asyncio
import concurrent.futures
import contextlib
import functools
import time
import uuid
from collections.abc import Callable, Sequence
from typing import Any, Self, TypeVar

import numpy as np

from .. import _core
from .._training.backend import Task
from .._training.booster import Plan, Rounds, join_rounds
from .._utils.optional import require
from .._utils.record import record
from . import worker as worker_side
from .partitions import Source, align, bundle, delayed_partitions, warn_of_separate_shuffles

distributed = require("distributed", "dask")
Item = TypeVar("Item")
Result = TypeVar("Result")

_ROUNDS_A_REPORT = 16  # at most these are lost with a worker
_MOST_FAILURES = 5  # in a row, with no step completed between them
_WAIT_FOR_WORKERS = 60.0
_BEYOND_REBUILDING = (
    "A partition was lost with its worker and cannot be rebuilt, as happens to scattered data. "
    "Build the collection from files, or replicate it."
)


class DaskBackend:
    """The rows are on the workers of the current client, and so are the boosters."""

    def __init__(self, train: tuple[Any, ...], held_out: tuple[Any, ...] | None) -> None:
        try:
            self.client = distributed.get_client()
        except ValueError:
            raise RuntimeError(
                "DaskORBoost needs a cluster. Create a distributed.Client before you call fit."
            ) from None
        self.train = ClusterPartitions(self, False)
        self.held_out = ClusterPartitions(self, True) if held_out else None
        self.sources = {False: self._compute(train, "")}
        if held_out:
            self.sources[True] = self._compute(held_out, "eval_set's ")
        self.changes: list[tuple[Any, ...]] = []  # to repeat on rebuilt partitions
        self.checksums: dict[Any, int] = {}
        self.bundles: list[Any] = []  # never read: holding the futures keeps the partitions alive
        self.workers: list[str] = []
        self.fit = ""  # names the workers' present state; empty when there is none

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._release()

    def start(self, plan: Plan, past: Rounds | None, n_runs: int = 1) -> "ClusterRun":
        return ClusterRun(self, plan, past)

    def on_workers(self, task: Task[Result], n_entries: int, n_coefficients: int) -> Result:
        return self.persevere(lambda: self.serve_one("run", task))

    def side_by_side(
        self, function: Callable[[Item], Result], items: Sequence[Item]
    ) -> list[Result]:
        return [function(item) for item in items]

    def check_room(self, n_columns: int, bytes_a_cell: int) -> None:
        """Dask itself watches its workers' memory."""

    def _compute(self, collections: tuple[Any, ...], place: str) -> list[Source]:
        warn_of_separate_shuffles(collections)
        lists = [[] if item is None else delayed_partitions(item) for item in collections]
        computed = iter(self.client.compute([piece for pieces in lists for piece in pieces]))
        futures = [[next(computed) for _ in pieces] for pieces in lists]
        counts: list[list[Any]] = [
            self.client.map(_count_rows, pieces) if pieces else [] for pieces in futures
        ]
        self._wait([count for own in counts for count in own])
        return align([pieces or None for pieces in futures], self.client.gather(counts), place)

    def _living(self) -> list[str]:
        deadline = time.monotonic() + _WAIT_FOR_WORKERS
        while not (workers := sorted(self.client.nthreads())):
            if time.monotonic() > deadline:
                raise RuntimeError("The cluster has no workers left, so the fit cannot go on.")
            time.sleep(0.2)
        return workers

    def _wait(self, futures: list[Any]) -> None:
        while not all(future.status == "finished" for future in futures):
            for future in futures:
                if future.status == "error":
                    future.result()
                if future.status == "cancelled":
                    raise RuntimeError(_BEYOND_REBUILDING)
            with contextlib.suppress(TimeoutError, concurrent.futures.CancelledError):
                distributed.wait(futures, timeout=0.5)
            self._living()

    def _place(self) -> None:
        """Give each worker about as many rows, and move as few as that allows."""
        loads = dict.fromkeys(self._living(), 0)
        places, bundles = [], []
        for held_out, sources in self.sources.items():
            holders = self.client.who_has([source.X for source in sources])
            share = (sum(loads.values()) + sum(source.n_rows for source in sources)) / len(loads)
            for index, source in enumerate(sources):
                near = [
                    worker
                    for worker in holders.get(source.X.key, ())
                    if worker in loads and loads[worker] + source.n_rows / 2 <= share
                ]
                worker = min(near or loads, key=loads.__getitem__)
                loads[worker] += source.n_rows
                places.append((held_out, index))
                bundles.append(
                    self.client.submit(
                        bundle, source.X, source.y, source.weights,
                        workers=[worker], allow_other_workers=True, pure=False,
                    )
                )  # fmt: skip
        self._wait(bundles)
        self.bundles, holders = bundles, self.client.who_has(bundles)
        homes: dict[str, list[Any]] = {}
        for future, place in zip(bundles, places, strict=True):
            if not holders.get(future.key):
                raise worker_side.LostPartition(
                    "A worker was lost while the partitions were placed."
                )
            homes.setdefault(holders[future.key][0], []).append((future.key, *place))
        self.fit, self.workers = uuid.uuid4().hex, sorted(homes)
        checksums = {
            place: value for found in self.call("read", homes) for place, value in found.items()
        }
        if self.checksums not in ({}, checksums):
            raise RuntimeError(
                "A partition was lost with its worker, and came back with other rows. "
                "Make the steps that build the collection repeatable, or save it to files first."
            )
        self.checksums = checksums
        for change in self.changes:
            self.call("apply", *change)

    def _release(self) -> None:
        fit, self.fit = self.fit, ""
        if fit:
            with contextlib.suppress(Exception):  # workers that are gone have nothing to release
                self._run(
                    sorted(set(self.workers) & set(self.client.nthreads())),
                    worker_side.release,
                    fit,
                )

    def _run(self, workers: list[str], function: Callable[..., Any], *args: Any) -> list[Any]:
        """Client.run, given up as soon as the scheduler has lost one of the workers."""

        async def run() -> Any:
            return await self.client.run(function, *args, workers=workers)

        pending = asyncio.run_coroutine_threadsafe(run(), self.client.loop.asyncio_loop)
        try:
            while not concurrent.futures.wait([pending], timeout=0.5).done:
                if not set(workers) <= set(self.client.nthreads()):
                    raise worker_side.LostPartition("A worker has left the cluster.")
            return list(pending.result().values())
        finally:
            pending.cancel()

    def call(self, method: str, *args: Any) -> list[Any]:
        """A method of every worker's state."""
        return self._run(self.workers, worker_side.call, self.fit, method, args)

    def serve(self, method: str, *args: Any) -> tuple[Any, ...]:
        """Combine the workers' buffers until they have finished."""
        while True:
            kinds, contents = zip(*self.call(method, *args), strict=True)
            if len(set(kinds)) > 1:
                raise RuntimeError("The workers are out of step. Do they all run the same orboost?")
            if kinds[0] == worker_side.DONE:
                return contents
            combine = np.maximum if kinds[0] == worker_side.MAXIMUM else np.add
            method, args = "answer", (functools.reduce(combine, contents),)

    def serve_one(self, method: str, *args: Any) -> Any:
        """The same, for work whose result is the same on every worker, so that only one sends it."""
        return next(own for own in self.serve(method, *args, self.workers[0]) if own is not None)

    def persevere(self, step: Callable[[], Result]) -> Result:
        """Take a step, rebuilding the workers' state first if it has been lost."""
        for failures in range(_MOST_FAILURES):
            try:
                if not self.fit:
                    self._place()
                return step()
            except concurrent.futures.CancelledError as error:
                raise RuntimeError(_BEYOND_REBUILDING) from error
            except OSError as error:
                last = error
                time.sleep(0.2 * 2**failures)  # let the scheduler learn of it too
                self._release()
        raise RuntimeError(
            f"The fit lost workers {_MOST_FAILURES} times in a row. They may be short of memory."
        ) from last


def _count_rows(partition: Any) -> int:
    return partition.shape[0] if hasattr(partition, "shape") else len(partition)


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

    cluster: DaskBackend
    held_out: bool

    def _send(self, method: str, call: _Call) -> list[Any]:
        return self.cluster.persevere(lambda: self.cluster.call(method, self.held_out, call))

    def map(self, function: Callable[..., Result], *args: Any, **kwargs: Any) -> list[Result]:
        by_worker = self._send("map", _Call(function, args, kwargs))
        found = {index: result for own in by_worker for index, result in own.items()}
        return [found[index] for index in range(len(found))]

    def sum(self, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        return sum(self._send("sum", _Call(function, args, kwargs)))

    def apply(self, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Self:
        call = _Call(function, args, kwargs)
        self._send("apply", call)
        self.cluster.changes.append((self.held_out, call))
        return self


class ClusterRun:
    """A run on the workers. It keeps the finished rounds, from which lost workers start again."""

    def __init__(self, cluster: DaskBackend, plan: Plan, past: Rounds | None) -> None:
        self.cluster, self.plan = cluster, plan
        self.pieces = [past] if past else []
        self.started_on = ""

    def advance(self, n_rounds: int, stopping: _core.EarlyStopping) -> Rounds:
        step = functools.partial(self._advance, min(n_rounds, _ROUNDS_A_REPORT), stopping)
        self.pieces.append(self.cluster.persevere(step))
        return self.pieces[-1]

    def _advance(self, n_rounds: int, stopping: _core.EarlyStopping) -> Rounds:
        if self.started_on != self.cluster.fit:
            self.cluster.serve(
                "start", self.plan, join_rounds(self.pieces) if self.pieces else None
            )
            self.started_on = self.cluster.fit
        return self.cluster.serve_one("advance", self.plan.slot, n_rounds, stopping)

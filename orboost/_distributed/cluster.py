"""The client's hold on the workers of one attempt at a fit: their tasks, and the rows placed on them."""

import asyncio
import concurrent.futures
import contextlib
import importlib
import math
import pickle
import time
import uuid
from collections.abc import Callable
from typing import Any

from .._training.data.partition import Given
from .._utils.optional import require
from .._version import __version__
from . import dask_internals, session
from .links import Lost
from .partitions import Source, align, delayed_rows
from .placement import allowed_workers, share_out
from .worker import Place

distributed = require("distributed", "dask")

_WAIT_FOR_WORKERS = 60.0  # seconds, if there are none
_WAIT_FOR_TASKS = 10.0  # with no task beginning, after which busy workers are left out
_LOOK_SECONDS = 0.5  # how often the client asks whether the workers are still there
_BEYOND_REBUILDING = (
    "A partition was lost with its worker and cannot be rebuilt, as happens to scattered data. "
    "Build the collection from files, or replicate it."
)


class Cluster:
    """Any method may raise `Lost`, after which only `release` is of use."""

    def __init__(self, client: Any, n_jobs: int | None) -> None:
        self.client = client
        self.n_jobs = n_jobs
        self.fit = uuid.uuid4().hex
        self.tasks: dict[str, Any] = {}  # by worker; their futures keep them running
        self.workers: list[str] = []  # the first has the most memory, since some steps run there
        self.sizes: dict[bool, list[list[int]]] = {}  # of the partitions of each subset and field
        self.spare_bytes = math.inf  # of the first worker, once it has read its rows

    def place(self, subsets: dict[bool, Given]) -> dict[Place, int]:
        """Compute the partitions, and have the workers read them. Returns their checksums.

        Then Dask may free them, or it would count and spill rows that the workers hold anyway.
        """
        sources: dict[Place, Source] = {}
        futures: list[Any] = []
        for held_out, collections in subsets.items():
            computed = self._compute(collections, held_out, futures)
            sources |= {(held_out, index): source for index, source in enumerate(computed)}
        workers = self._open()
        by_name = self.client.who_has(futures)
        holders = {future.key: list(by_name.get(future.key, ())) for future in futures}
        homes = share_out(sources, holders, workers)
        limits = self._run(workers, session.memory_limit)
        self.workers = sorted(filter(homes.get, workers), key=lambda worker: -limits[worker])
        self._stop([worker for worker in self.tasks if worker not in self.workers])
        self._run(self.workers, session.join, self.fit, self.workers)
        checksums = self.call("read", [homes[worker] for worker in self.workers], holders)
        for future in futures:  # now, and not when the garbage collector finds them
            future.release()
        first = self.workers[0]
        self.spare_bytes = limits[first] - self._run([first], session.memory_in_use)[first]
        return checksums

    def call(self, method: str, *args: Any) -> Any:
        """A method of every worker's `WorkerState`."""
        message = dask_internals.dumps((method, args))
        (answer,) = self._run(self.workers[:1], session.command, self.fit, message).values()
        if answer is None:
            raise Lost("The workers have ended their work.")
        return pickle.loads(answer)

    def release(self) -> list[Exception]:
        """End the tasks, and return the errors that they met."""
        self.workers = []
        return self._stop(list(self.tasks))

    def _stop(self, workers: list[str]) -> list[Exception]:
        tasks = [self.tasks.pop(worker) for worker in workers]
        errors = {}
        # A task that cannot be reached ends when it is released.
        with contextlib.suppress(Exception):
            living = sorted(set(workers) & set(self.client.nthreads()))
            errors = self._run(living, session.stop, self.fit, on_error="ignore") if living else {}
        for task in tasks:
            task.release()
        return [error for error in errors.values() if error is not None]

    def _compute(self, collections: Given, held_out: bool, futures: list[Any]) -> list[Source]:
        def count_rows(partition: Any) -> int:  # nested for the reason that _check_versions gives
            return partition.shape[0] if hasattr(partition, "shape") else len(partition)

        lists = delayed_rows(collections)
        computed = iter(self.client.persist([piece for pieces in lists for piece in pieces]))
        by_item = [[distributed.futures_of(next(computed))[0] for _ in pieces] for pieces in lists]
        counts: list[Any] = [
            self.client.map(count_rows, pieces) if pieces else [] for pieces in by_item
        ]
        self._wait([count for by_partition in counts for count in by_partition])
        futures += [future for pieces in by_item for future in pieces]
        keys = [[future.key for future in pieces] for pieces in by_item]
        self.sizes[held_out] = self.client.gather(counts)
        return align(keys, self.sizes[held_out], "eval_set's " if held_out else "")

    def _living(self) -> dict[str, int]:
        """Each worker's threads."""
        deadline = time.monotonic() + _WAIT_FOR_WORKERS
        while not (workers := allowed_workers(self.client)):
            if time.monotonic() > deadline:
                raise RuntimeError(
                    "The cluster has no workers left, or none that dask.annotate allows, so the fit cannot go on."
                )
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
                distributed.wait(futures, timeout=_LOOK_SECONDS)
            self._living()

    def _open(self) -> list[str]:
        """Start a task on each worker, and return those on which it has begun.

        Like any task, the first may wait its turn for long. The others then have a limited time.
        """
        living = self._living()
        self._check_versions(list(living))
        for place, (worker, n_threads) in enumerate(sorted(living.items())):
            wanted = self.n_jobs or -1
            n_threads = min(wanted, n_threads) if wanted > 0 else max(n_threads + 1 + wanted, 1)
            # In older Dask, the caller's annotation would outrank an argument of submit.
            with require("dask", "dask").annotate(workers=[worker], allow_other_workers=False):
                self.tasks[worker] = self.client.submit(
                    session.serve, self.fit, place, n_threads,
                    key=session.task_key(self.fit, place), priority=2**20,
                )  # fmt: skip
        begun: set[str] = set()
        latest = time.monotonic()  # when the last one began
        while waiting := [worker for worker in self.tasks if worker not in begun]:
            waited = time.monotonic() - latest
            if begun and waited > _WAIT_FOR_TASKS:
                break
            time.sleep(min(0.01 + waited / 4, _LOOK_SECONDS))
            for worker, has_begun in self._run(waiting, session.has_begun, self.fit).items():
                if has_begun:
                    begun.add(worker)
                    latest = time.monotonic()
                elif self.tasks[worker].status == "error":
                    self.tasks[worker].result()
                elif self.tasks[worker].done():
                    raise Lost("A task of the fit was cancelled.")
        return sorted(begun)

    def _check_versions(self, workers: list[str]) -> None:
        """A worker dies of a task that it cannot import, so this comes before any that needs orboost."""

        def installed() -> str:  # a nested function travels as its code, not as a name to import
            try:
                return f"orboost {importlib.import_module('orboost').__version__}"
            except ModuleNotFoundError:
                return "no orboost"

        for worker, version in self._run(workers, installed).items():
            if version != f"orboost {__version__}":
                raise RuntimeError(
                    f"The worker at {worker} has {version}, and this client has {__version__}. "
                    "Install the same version on the whole cluster."
                )

    def _run(
        self, workers: list[str], function: Callable[..., Any], *args: Any, **options: Any
    ) -> dict[str, Any]:
        """Client.run, given up as soon as the scheduler has lost a worker that is needed."""

        async def run() -> Any:
            return await self.client.run(function, *args, workers=workers, **options)

        pending = asyncio.run_coroutine_threadsafe(run(), dask_internals.event_loop(self.client))
        try:
            while not concurrent.futures.wait([pending], timeout=_LOOK_SECONDS).done:
                if not {*workers, *self.workers} <= set(self.client.nthreads()):
                    raise Lost("A worker has left the cluster.")
            return pending.result()
        except OSError as error:
            raise Lost("A worker cannot be reached.") from error
        finally:
            pending.cancel()

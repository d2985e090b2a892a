"""A Dask worker's side of a fit: its partitions, and the thread in which it boosts."""

import asyncio
import queue
import threading
import zlib
from collections.abc import Callable
from typing import Any

import numpy as np

from .. import _core
from .._inputs.columns import Coded
from .._training.backend import Task
from .._training.booster import BoosterWorker, Plan, Rounds, make_worker
from .._training.partition import RawPartition, read_partition
from .._utils.math import Array

SUM, MAXIMUM, DONE, FAILED = range(4)

_states: dict[tuple[str, str], "WorkerState"] = {}


class LostPartition(OSError):
    """A worker lacks what it was given, which the client must rebuild."""


class WorkerState:
    """What one worker holds for one fit. Its slow work is kept off the worker's event loop."""

    def __init__(self, worker: Any) -> None:
        self.worker = worker
        self.partitions: dict[tuple[bool, int], Any] = {}  # by subset and index
        self.boosters: dict[int, BoosterWorker] = {}  # by the slot of their plan
        self.cancellation = _core.Cancellation()
        self.loop = asyncio.get_running_loop()
        self.outbox: asyncio.Queue[tuple[int, Any]] = asyncio.Queue()
        self.inbox: queue.SimpleQueue[Array | None] = queue.SimpleQueue()

    async def read(self, homes: dict[str, list[tuple[Any, bool, int]]]) -> dict[Any, int]:
        """Read each partition that is to live here, and return their checksums."""
        checksums = {}
        for key, held_out, index in homes[self.worker.address]:
            if key not in self.worker.data:
                raise LostPartition(f"The partition {key} has left its worker.")
            given = self.worker.data[key]
            partition = await asyncio.to_thread(read_partition, given, held_out, index)
            self.partitions[held_out, index] = partition
            checksums[held_out, index] = await asyncio.to_thread(_checksum, partition)
        return checksums

    async def map(self, held_out: bool, function: Callable[[Any], Any]) -> dict[int, Any]:
        own = {index: p for (subset, index), p in self.partitions.items() if subset == held_out}
        return await asyncio.to_thread(lambda: {i: function(p) for i, p in own.items()})

    async def sum(self, held_out: bool, function: Callable[[Any], Any]) -> Any:
        own = [p for (subset, _), p in self.partitions.items() if subset == held_out]
        return await asyncio.to_thread(lambda: sum(map(function, own)))

    async def apply(self, held_out: bool, function: Callable[[Any], Any]) -> None:
        for index, partition in (await self.map(held_out, function)).items():
            self.partitions[held_out, index] = partition

    async def run(self, task: Task[Any], reporter: str) -> tuple[int, Any]:
        training = [own for (held_out, _), own in self.partitions.items() if not held_out]

        def work() -> Any:
            comm = _core.RemoteCommunicator(self.cancellation, self._exchange)
            result = task(comm, [(own, 0, own.n_rows) for own in training])
            return result if self.worker.address == reporter else None

        return await self._launch(work)

    async def start(self, plan: Plan, past: Rounds | None) -> tuple[int, Any]:
        row_ranges = [(partition, 0, partition.n_rows) for partition in self.partitions.values()]

        def work() -> None:
            self.boosters.pop(plan.slot, None)  # free it first
            comm = _core.RemoteCommunicator(self.cancellation, self._exchange)
            self.boosters[plan.slot] = make_worker(plan, comm, row_ranges)
            self.boosters[plan.slot].start(row_ranges, past)

        return await self._launch(work)

    async def advance(
        self, slot: int, n_rounds: int, stopping: _core.EarlyStopping, reporter: str
    ) -> tuple[int, Any]:
        def work() -> Rounds | None:
            rounds = self.boosters[slot].advance(n_rounds, stopping)
            return rounds if self.worker.address == reporter else None

        return await self._launch(work)

    async def answer(self, combined: Array) -> tuple[int, Any]:
        self.inbox.put(combined)
        return await self._next_message()

    async def _launch(self, work: Callable[[], Any]) -> tuple[int, Any]:
        def run() -> None:
            try:
                self._send(DONE, work())
            except Exception as error:
                self._send(FAILED, error)

        threading.Thread(target=run, name="orboost", daemon=True).start()
        return await self._next_message()

    async def _next_message(self) -> tuple[int, Any]:
        kind, content = await self.outbox.get()
        if kind == FAILED:
            raise content
        return kind, content

    def _send(self, kind: int, content: Any) -> None:
        if not self.loop.is_closed():
            self.loop.call_soon_threadsafe(self.outbox.put_nowait, (kind, content))

    def _exchange(self, values: Array, maximum: bool) -> Array:
        self._send(MAXIMUM if maximum else SUM, values)
        combined = self.inbox.get()
        if combined is None:
            raise _core.Cancelled
        return combined


def _checksum(partition: RawPartition) -> int:
    """Of the labels, the weights and some rows: enough to notice a partition that was rebuilt wrongly."""
    rows = np.arange(0, partition.n_rows, partition.n_rows // 256 + 1)
    sample, checksum = partition.table.take(rows), partition.n_given
    columns = [sample.column(j).data for j in range(sample.n_columns)]
    for data in [partition.labels.coded, partition.weights, *columns]:
        if data is not None:
            values = data.sorted_codes() if isinstance(data, Coded) else data
            checksum = zlib.crc32(values.tobytes(), checksum & 0xFFFFFFFF)
    return checksum


async def call(fit: str, method: str, args: tuple[Any, ...], dask_worker: Any) -> Any:
    key = fit, dask_worker.address
    if method == "read":
        _states[key] = WorkerState(dask_worker)
    if key not in _states:
        raise LostPartition("A worker has restarted.")
    return await getattr(_states[key], method)(*args)


def release(fit: str, dask_worker: Any) -> None:
    state = _states.pop((fit, dask_worker.address), None)
    if state is not None:
        state.cancellation.set()
        state.inbox.put(None)
        state.partitions.clear()
        state.boosters.clear()  # they refer back to the state, through the core

"""What one Dask worker holds of a fit, and the commands that it carries out with the others."""

import asyncio
import contextlib
import functools
import operator
import zlib
from collections.abc import Callable
from typing import Any

import numpy as np

from .. import _core
from .._inputs.columns import Coded
from .._training.data.partition import RawPartition, read_partition
from .._training.engine.booster import Plan, Rounds
from .._training.engine.process import Process, Task, ThreadedRun
from .._utils.optional import require
from .._utils.threads import thread_map, usable_cores
from .collectives import Peers
from .links import Lost
from .partitions import Source

Place = tuple[bool, int]  # of a partition: whether it is held out, and its index in that subset


class WorkerState:
    """Every worker calls the same method at the same time. Only the first one's result is used."""

    def __init__(
        self, worker: Any, peers: Peers, cancellation: _core.Cancellation, n_threads: int
    ) -> None:
        self.worker, self.peers = worker, peers
        self.process = Process(min(n_threads, usable_cores()), cancellation, peers)
        self.partitions: dict[Place, Any] = {}
        self.runs: dict[int, ThreadedRun] = {}  # by the slot of their plan

    def _on_threads(self, function: Callable[[Place], Any], places: list[Place]) -> list[Any]:
        def call(place: Place) -> Any:
            _core.Communicator(self.process.cancellation).check()
            return function(place)

        return thread_map(call, places, self.process.n_threads)

    def _places(self, held_out: bool) -> list[Place]:
        return sorted(place for place in self.partitions if place[0] == held_out)

    def read(
        self, homes: list[dict[Place, Source]], holders: dict[Any, list[str]]
    ) -> dict[Place, int]:
        """Read the partitions that are to live here, and return the checksums of all."""

        def fetch(key: Any) -> Any:
            loop = self.worker.loop.asyncio_loop
            return asyncio.run_coroutine_threadsafe(
                _fetch(self.worker, key, holders[key]), loop
            ).result()

        def read(place: Place) -> int:
            self.partitions[place] = read_partition(sources[place].rows(fetch), *place)
            return _checksum(self.partitions[place])

        sources = homes[self.peers.place]
        return self.peers.reduce(
            dict(zip(sources, self._on_threads(read, list(sources)), strict=True)), operator.or_
        )

    def map(self, held_out: bool, function: Callable[[Any], Any]) -> dict[Place, Any]:
        places = self._places(held_out)
        results = self._on_threads(lambda place: function(self.partitions[place]), places)
        return self.peers.reduce(dict(zip(places, results, strict=True)), operator.or_)

    def sum(self, held_out: bool, function: Callable[[Any], Any]) -> Any:
        """One partition after another, since each result may be large."""
        results = (function(self.partitions[place]) for place in self._places(held_out))
        return self.peers.reduce(functools.reduce(_add, results, None), _add)

    def apply(self, held_out: bool, function: Callable[[Any], Any]) -> None:
        def replace(place: Place) -> None:
            self.partitions[place] = function(self.partitions[place])

        self._on_threads(replace, self._places(held_out))
        self.peers.reduce(None, _add)  # the answer waits for all

    def run(self, task: Task[Any], entries_a_row: float, n_coefficients: int) -> Any:
        training = [self.partitions[place] for place in self._places(False)]
        n_entries = int(entries_a_row * sum(partition.n_rows for partition in training))
        return self.process.run(task, training, n_entries, n_coefficients)

    def start(self, plan: Plan, past: Rounds | None) -> None:
        self.runs.pop(plan.slot, None)  # free it first
        self.runs[plan.slot] = self.process.start(plan, past, list(self.partitions.values()))

    def advance(self, slot: int, n_rounds: int, stopping: _core.EarlyStopping) -> Rounds:
        return self.runs[slot].advance(n_rounds, stopping)


def _add(one: Any, other: Any) -> Any:
    return other if one is None else one if other is None else one + other


async def _fetch(worker: Any, key: Any, holders: list[str]) -> Any:
    """A task's result. Unlike a task's dependency, it leaves no replica for Dask to count and keep."""
    if key in worker.data:
        return worker.data[key]
    get_data = require("distributed.worker", "dask").get_data_from_worker
    for holder in holders:
        with contextlib.suppress(OSError):
            while (answer := await get_data(worker.rpc, [key], holder, who=worker.address))[
                "status"
            ] == "busy":
                await asyncio.sleep(0.1)
            if key in answer["data"]:
                return answer["data"][key]
    raise Lost(f"The partition {key} has left its worker.")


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

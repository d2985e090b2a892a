"""What one Dask worker holds of a fit, and the commands that it carries out with the others."""

import asyncio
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
from .._utils.math import Array
from .._utils.threads import thread_map, usable_cores
from . import dask_internals
from .collectives import Peers
from .links import Lost
from .partitions import Source

Place = tuple[bool, int]  # of a partition: whether it is held out, and its index in that subset


class WorkerState:
    """Every worker calls the same method at the same time. Only the first one's result is used."""

    def __init__(
        self, worker: Any, peers: Peers, cancellation: _core.Cancellation, n_threads: int
    ) -> None:
        self.worker = worker
        self.peers = peers
        self.process = Process(min(n_threads, usable_cores()), cancellation, peers)
        # The partitions at each stage of a fit, by its number. The first two are as they were read.
        self.stages: dict[int, dict[Place, Any]] = {False: {}, True: {}}
        self.runs: dict[int, ThreadedRun] = {}  # by fold

    def _on_threads(self, function: Callable[[Place], Any], indices: list[Place]) -> list[Any]:
        def call(place: Place) -> Any:
            _core.Communicator(self.process.cancellation).check()
            return function(place)

        return thread_map(call, indices, self.process.n_threads)

    def read(
        self, homes: list[dict[Place, Source]], holders: dict[Any, list[str]]
    ) -> dict[Place, int]:
        """Read the partitions that are to live here, and return the checksums of all."""

        def fetch(key: Any) -> Any:
            fetching = dask_internals.fetch(self.worker, key, holders[key])
            loop = dask_internals.event_loop(self.worker)
            try:
                return asyncio.run_coroutine_threadsafe(fetching, loop).result()
            except KeyError:
                raise Lost(f"The partition {key} has left its worker.") from None

        def read(place: Place) -> int:
            self.stages[place[0]][place] = read_partition(sources[place].rows(fetch), *place)
            return _checksum(self.stages[place[0]][place])

        sources = homes[self.peers.place]
        return self.peers.reduce(
            dict(zip(sources, self._on_threads(read, list(sources)), strict=True)), operator.or_
        )

    def _each(self, stage: int, function: Callable[[Any], Any]) -> dict[Place, Any]:
        partitions = self.stages[stage]
        indices = sorted(self.stages[stage])
        results = self._on_threads(lambda place: function(partitions[place]), indices)
        return dict(zip(indices, results, strict=True))

    def _partitions(self, stage: int) -> list[Any]:
        return [self.stages[stage][place] for place in sorted(self.stages[stage])]

    def map(self, stage: int, function: Callable[[Any], Any]) -> dict[Place, Any]:
        return self.peers.reduce(self._each(stage, function), operator.or_)

    def sum(self, stage: int, function: Callable[[Any], Any]) -> Any:
        """Add up the results one partition after another, since each may be large."""
        results = map(function, self._partitions(stage))
        return self.peers.reduce(functools.reduce(_add, results, None), _add)

    def apply(self, stage: int, function: Callable[[Any], Any], new: int, kept: set[int]) -> None:
        """Make a new stage from another, and free all those that are not `kept`."""
        made = self._each(stage, function)
        self.stages = {number: self.stages[number] for number in kept} | {new: made}
        self.peers.reduce(None, _add)  # the answer waits for all

    def run(self, stage: int, task: Task[Any], size: tuple[float, int]) -> Any:
        return self.process.run(task, self._partitions(stage), *size)

    def start(self, stages: list[int], plan: Plan, past: Rounds | None) -> None:
        self.runs.pop(plan.fold, None)  # free it first
        partitions = [partition for stage in stages for partition in self._partitions(stage)]
        (self.runs[plan.fold],) = self.process.start([plan], past, partitions)

    def advance(self, fold: int, n_rounds: int, stopping: _core.EarlyStopping) -> Rounds:
        return self.runs[fold].advance(n_rounds, stopping)

    def potentials(self, fold: int) -> dict[int, Array]:
        return self.peers.reduce(self.runs[fold].potentials(), operator.or_)


def _add(one: Any, other: Any) -> Any:
    return other if one is None else one if other is None else one + other


def _checksum(partition: RawPartition) -> int:
    """Of the labels, the weights and some rows: enough to notice a partition that was rebuilt wrongly."""
    rows = np.arange(0, partition.n_rows, partition.n_rows // 256 + 1)
    sample = partition.table.take(rows)
    checksum = partition.n_given
    columns = [sample.column(j).data for j in range(sample.n_columns)]
    for data in [partition.labels.coded, partition.weights, *columns]:
        if data is not None:
            values = data.sorted_codes() if isinstance(data, Coded) else data
            checksum = zlib.crc32(values.tobytes(), checksum & 0xFFFFFFFF)
    return checksum

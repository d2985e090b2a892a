"""What one Dask worker holds of a fit, and the commands that it carries out with the others."""

import asyncio
import functools
import operator
import zlib
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from .. import _core
from .._inputs.columns import Coded
from .._training.data.partition import RawPartition, read_partition
from .._training.engine.booster import Plan, Rounds, Tuning
from .._training.engine.process import Process, Task, ThreadedRun, in_row_order
from .._utils.math import Array
from .._utils.threads import thread_map, usable_cores
from . import dask_internals
from .collectives import Peers
from .links import Lost
from .partitions import Source
from .turns import Turns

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
        self.runs: list[ThreadedRun] = []  # one, or one for each fold
        self.turns: Turns | None = None  # of those runs, unless one worker has them to itself

    def _on_threads(self, function: Callable[[Any], Any], items: list[Any]) -> list[Any]:
        def call(item: Any) -> Any:
            _core.Communicator(self.process.cancellation).check()
            return function(item)

        return thread_map(call, items, self.process.n_threads)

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
            return checksum_of(self.stages[place[0]][place])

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

    def reduce(
        self, stage: int, function: Callable[[Any], Any], combine: Callable[[Any, Any], Any]
    ) -> Any:
        """Combine the results a few partitions at a time, since each may be large."""
        partitions = self._partitions(stage)
        size = self.process.n_threads
        join = functools.partial(_join, combine)
        total: list[Any] = []
        for first in range(0, len(partitions), size):
            results = self._on_threads(function, partitions[first : first + size])
            total = functools.reduce(join, ([result] for result in results), total)
        return self.peers.reduce(total, join)

    def apply(
        self, stage: int, function: Callable[[Any], Any], new: int, kept: set[int], has_runs: bool
    ) -> None:
        """Make a new stage from another. First free those that are not `kept`, and any ended runs."""
        self.runs = self.runs if has_runs else []
        self.stages = {number: self.stages[number] for number in {stage, *kept}}
        made = self._each(stage, function)
        self.stages = {number: self.stages[number] for number in kept} | {new: made}
        self.peers.reduce(None, lambda *_: None)  # the answer waits for all

    def run(self, stage: int, task: Task[Any], size: tuple[float, int]) -> Any:
        return self.process.run(task, self._partitions(stage), *size)

    def run_alone(
        self, stage: int, read: Callable[[Any], Any], task: Callable[[list[Any], Process], Any]
    ) -> Any:
        pieces = self._gather(self._each(stage, read))
        return task(pieces, replace(self.process, peers=None)) if pieces else None

    def _gather(self, by_place: dict[Place, Any]) -> list[Any]:
        gathered = self.peers.gather(by_place)
        return [gathered[place] for place in sorted(gathered)]

    def start(
        self, stages: list[int], plans: list[Plan], pasts: list[Rounds | None], is_shared: bool
    ) -> None:
        """Start a run for each plan: on every worker's rows, or else with all the rows on the first."""
        self.runs = []  # free them first
        self.turns = None
        process = replace(self.process, peers=None)
        by_place = {place: rows for stage in stages for place, rows in self.stages[stage].items()}
        if is_shared:
            partitions = [by_place[place] for place in sorted(by_place)]
            self.turns = Turns(self.peers.links, process.n_threads)
            process = replace(process, peers=Peers(self.turns, self.peers.place, self.peers.size))
        else:
            partitions = self._gather(by_place)
        if partitions:
            self.runs = process.start(plans, pasts, partitions).runs

    def advance(
        self, n_rounds: int, stopping: _core.EarlyStopping, tuning: Tuning | None
    ) -> list[Rounds]:
        turns = self.turns
        if turns is None:
            return self.process.map(lambda run: run.advance(n_rounds, stopping, tuning), self.runs)

        def advance(run: ThreadedRun) -> Rounds:
            with turns.turn():
                return run.advance(n_rounds, stopping, tuning)

        return thread_map(advance, self.runs, len(self.runs), self.process.cancellation)

    def potentials(self) -> list[Array] | None:
        own = {
            (fold, index): values
            for fold, run in enumerate(self.runs)
            for index, values in run.potentials().items()
        }
        everyones = self.peers.reduce(own, operator.or_)
        if everyones is None:
            return None
        return [
            in_row_order({index: values for (of, index), values in everyones.items() if of == fold})
            for fold in range(len(self.runs))
        ]


def _join(combine: Callable[[Any, Any], Any], one: list[Any], other: list[Any]) -> list[Any]:
    """Each list holds one result, or none if a worker has no partition of that stage."""
    return [combine(*one, *other)] if one and other else one or other


def checksum_of(partition: RawPartition) -> int:
    """Of the labels, the weights and some rows: enough to notice a partition that was rebuilt wrongly."""
    rows = np.arange(0, partition.n_rows, partition.n_rows // 256 + 1)
    sample = partition.table.take(rows)
    checksum = partition.n_given
    columns = [sample.column(j).data for j in range(sample.n_columns)]
    for data in [partition.labels.coded, partition.weights, partition.groups, *columns]:
        if data is not None:
            values = data.sorted_codes() if isinstance(data, Coded) else data
            checksum = zlib.crc32(values.tobytes(), checksum & 0xFFFFFFFF)
    return checksum

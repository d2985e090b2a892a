"""A Dask worker's side of a fit: its parts, and the thread in which its member boosts."""

import asyncio
import queue
import threading
import zlib
from collections.abc import Callable
from typing import Any

import numpy as np

from .. import _core
from .._inputs.columns import Coded
from .._training.booster import Member, Patience, Plan, Rounds, enlist
from .._training.dataset import Part
from .._utils.math import Array

SUM, MAXIMUM, DONE, FAILED = range(4)

_posts: dict[tuple[str, str], "Post"] = {}


class LostPartition(OSError):
    """A worker lacks what it was given, which the client must rebuild."""


class Post:
    """What one worker holds for one fit. Its slow work is kept off the worker's event loop."""

    member: Member

    def __init__(self, worker: Any) -> None:
        self.worker = worker
        self.parts: list[Part] = []
        self.cancellation = _core.Cancellation()
        self.loop = asyncio.get_running_loop()
        self.outbox: asyncio.Queue[tuple[int, Any]] = asyncio.Queue()
        self.inbox: queue.SimpleQueue[Array | None] = queue.SimpleQueue()

    async def read(self, homes: dict[str, list[tuple[Any, bool, int]]]) -> dict[Any, int]:
        """Make a part of each partition that is to live here, and return their checksums."""
        checksums = {}
        for key, held_out, index in homes[self.worker.address]:
            if key not in self.worker.data:
                raise LostPartition(f"The partition {key} has left its worker.")
            X, y, weights = self.worker.data[key]
            self.parts.append(await asyncio.to_thread(Part, X, y, weights, held_out, index))
            checksums[held_out, index] = await asyncio.to_thread(_checksum, self.parts[-1])
        return checksums

    async def apply(
        self, held_out: bool, add_up: bool, function: Callable[..., Any], args: tuple[Any, ...]
    ) -> Any:
        parts = [part for part in self.parts if part.held_out == held_out]
        results = (function(part, *args) for part in parts)
        if add_up:
            return await asyncio.to_thread(lambda: sum(results))
        return dict(
            zip([p.index for p in parts], await asyncio.to_thread(list, results), strict=True)
        )

    async def start(self, plan: Plan, past: Rounds | None) -> tuple[int, Any]:
        spans = [(part, 0, part.n_rows) for part in self.parts]

        def work() -> None:
            self.member = enlist(plan, _core.RemoteTeam(self.cancellation, self._exchange), spans)
            self.member.start(spans, past)

        return await self._launch(work)

    async def advance(self, n_rounds: int, patience: Patience, reporter: str) -> tuple[int, Any]:
        def work() -> Rounds | None:
            rounds = self.member.advance(n_rounds, patience)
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


def _checksum(part: Part) -> int:
    """Of the labels, the weights and some rows: enough to notice a partition that was rebuilt wrongly."""
    rows = np.arange(0, part.n_rows, part.n_rows // 256 + 1)
    sample, checksum = part.table.take(rows), part.n_given
    columns = [sample.column(j).data for j in range(sample.n_columns)]
    for data in [part.labels.coded, part.weights, *columns]:
        if data is not None:
            values = data.sorted_codes() if isinstance(data, Coded) else data
            checksum = zlib.crc32(values.tobytes(), checksum & 0xFFFFFFFF)
    return checksum


async def call(fit: str, method: str, args: tuple[Any, ...], dask_worker: Any) -> Any:
    key = fit, dask_worker.address
    if method == "read":
        _posts[key] = Post(dask_worker)
    if key not in _posts:
        raise LostPartition("A worker has restarted.")
    return await getattr(_posts[key], method)(*args)


def release(fit: str, dask_worker: Any) -> None:
    post = _posts.pop((fit, dask_worker.address), None)
    if post is not None:
        post.cancellation.set()
        post.inbox.put(None)
        post.parts.clear()
        vars(post).pop("member", None)  # it refers back to the post, through the core

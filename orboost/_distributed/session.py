"""The task that runs on each worker for the whole of a fit, and the client's ways to reach it.

Since it is a task, the scheduler knows that the worker is busy, and cancels it if the client goes.
The client sends commands to the first worker alone, which passes them on and returns the result.
"""

import asyncio
import contextlib
import math
import pickle
import threading
from typing import Any

from .. import _core
from .._utils.optional import require
from . import dask_internals
from .collectives import Peers
from .links import CLIENT, OPERATION, Lost, WorkerLinks
from .worker import WorkerState

distributed = require("distributed", "dask")

_WATCH_SECONDS = 0.2
_STOP_SECONDS = 5.0

_sessions: dict[tuple[str, str], "Session"] = {}  # by fit and address: workers may share a process


class Session:
    """One fit on one worker. `work` has a thread of its own, and the rest is on the event loop."""

    def __init__(self, worker: Any, fit: str) -> None:
        self.cancellation = _core.Cancellation()
        self.links = WorkerLinks(worker, fit, self.cancellation, self._on_close)
        self.answers: asyncio.Queue[bytes | None] = asyncio.Queue()
        self.error: Exception | None = None  # what ended its work, unless that was a loss
        self.is_stopped = asyncio.Event()
        self.is_idle = asyncio.Event()

    def _on_close(self) -> None:
        self.answers.put_nowait(None)

    async def watch(self, key: tuple[str, int]) -> None:
        """Until the client stops it, or Dask no longer wants the task."""
        while not self.is_stopped.is_set() and dask_internals.is_running(self.links.worker, key):
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self.is_stopped.wait(), _WATCH_SECONDS)
        self.links.close()

    def work(self, n_threads: int) -> None:
        links = self.links
        try:
            links.receive(CLIENT)  # by when it has been told who the others are
            self._obey(n_threads)
        except (Lost, _core.Cancelled):
            pass
        except Exception as error:
            self.error = error.with_traceback(None)
        finally:
            with contextlib.suppress(RuntimeError):  # the loop is closed
                links.loop.call_soon_threadsafe(links.close)
                links.loop.call_soon_threadsafe(self.is_idle.set)

    def _obey(self, n_threads: int) -> None:
        """Only its locals hold the rows, so they are freed when it ends."""
        links = self.links
        peers = Peers(links, links.addresses.index(links.worker.address), len(links.addresses))
        state = WorkerState(links.worker, peers, self.cancellation, n_threads)
        while True:
            method, args = pickle.loads(
                peers.broadcast(b"" if peers.place else links.receive(CLIENT))
            )
            result = getattr(state, method)(*args)
            if peers.place == 0:
                links.loop.call_soon_threadsafe(self.answers.put_nowait, pickle.dumps(result))
            del args, result  # they may be large, and the next command may be long in coming


async def serve(fit: str, place: int, n_threads: int) -> None:
    """The task. It is a coroutine, since Dask would sample a thread's stack a hundred times a second."""
    worker = distributed.get_worker()
    key = task_key(fit, place)
    dask_internals.secede(worker, key)
    dask_internals.accept(worker, OPERATION, _accept)
    session = _sessions[fit, worker.address] = Session(worker, fit)
    try:
        threading.Thread(
            target=session.work, args=(n_threads,), name="orboost", daemon=True
        ).start()
        await session.watch(key)
        await session.is_idle.wait()
    finally:
        session.links.close()
        _sessions.pop((fit, worker.address), None)


def task_key(fit: str, place: int) -> tuple[str, int]:
    return f"orboost-{fit}", place


async def _accept(comm: Any, fit: str, address: str, sender: int, channel: int) -> None:
    if session := _sessions.get((fit, address)):
        await session.links.read(comm, sender, channel)
    comm.abort()


# What follows is for Client.run.


def has_begun(fit: str, dask_worker: Any) -> bool:
    return (fit, dask_worker.address) in _sessions


def memory_limit(dask_worker: Any) -> float:
    return dask_internals.memory_limit(dask_worker) or math.inf


def memory_in_use(dask_worker: Any) -> int:
    return dask_internals.memory_in_use(dask_worker)


async def join(fit: str, addresses: list[str], dask_worker: Any) -> None:
    if session := _sessions.get((fit, dask_worker.address)):
        session.links.addresses = addresses
        session.links.inbox(CLIENT).put(b"")


async def command(fit: str, message: bytes, dask_worker: Any) -> bytes | None:
    """The first worker's answer, or None if the fit's work has ended."""
    session = _sessions.get((fit, dask_worker.address))
    if session is None or session.links.is_closed or not session.links.addresses:
        return None
    session.links.inbox(CLIENT).put(message)
    return await session.answers.get()


async def stop(fit: str, dask_worker: Any) -> Exception | None:
    """Free what the fit holds here, and return any error that it met."""
    session = _sessions.pop((fit, dask_worker.address), None)
    if session is None:
        return None
    session.is_stopped.set()
    with contextlib.suppress(TimeoutError):
        await asyncio.wait_for(session.is_idle.wait(), _STOP_SECONDS)
    return session.error

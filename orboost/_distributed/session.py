"""The task that runs on each worker for the whole of a fit, and the client's ways to reach it.

Since it is a task, the scheduler knows that the worker is busy, and cancels it if the client goes.
The client sends commands to the first worker alone, which passes them on and returns the result.
"""

import asyncio
import concurrent.futures
import contextlib
import pickle
import threading
from typing import Any

from .. import _core
from .._utils.optional import require
from .._version import __version__
from .collectives import Peers
from .links import CLIENT, OPERATION, Lost, WorkerLinks
from .worker import WorkerState

distributed = require("distributed", "dask")

_WATCH_SECONDS, _STOP_SECONDS = 0.2, 5.0

_sessions: dict[tuple[str, str], "Session"] = {}  # by fit and address: workers may share a process


class Session:
    """One fit on one worker. `work` has a thread of its own, and the rest is on the event loop."""

    def __init__(self, worker: Any, fit: str) -> None:
        self.cancellation = _core.Cancellation()
        self.links = WorkerLinks(worker, fit, self._on_close)
        self.answers: asyncio.Queue[bytes | None] = asyncio.Queue()
        self.error: Exception | None = None  # what ended its work, unless that was a loss
        self.is_stopped, self.is_idle = asyncio.Event(), asyncio.Event()

    def _on_close(self) -> None:
        self.cancellation.set()
        self.answers.put_nowait(None)

    async def watch(self, key: str) -> None:
        """Until the client stops it, or Dask no longer wants the task."""
        worker = self.links.worker
        try:
            while worker.status.name not in ("closing", "closed", "failed"):
                if getattr(worker.state.tasks.get(key), "state", "") not in (
                    "executing",
                    "long-running",
                ):
                    break
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(self.is_stopped.wait(), _WATCH_SECONDS)
                    break
        finally:
            self.links.close()

    def work(self, n_threads: int) -> None:
        links = self.links
        try:
            links.receive(CLIENT)  # by when it has been told who the others are
            self._obey(
                Peers(links, links.addresses.index(links.worker.address), len(links.addresses)),
                n_threads,
            )
        except (Lost, _core.Cancelled):
            pass
        except Exception as error:
            self.error = error.with_traceback(None)
        finally:
            with contextlib.suppress(RuntimeError):  # the loop is closed
                links.loop.call_soon_threadsafe(links.close)
                links.loop.call_soon_threadsafe(self.is_idle.set)

    def _obey(self, peers: Peers, n_threads: int) -> None:
        """Only its locals hold the rows, so they are freed when it ends."""
        links = self.links
        state = WorkerState(links.worker, peers, self.cancellation, n_threads)
        while True:
            method, args = pickle.loads(
                peers.broadcast(b"" if peers.place else links.receive(CLIENT))
            )
            result = getattr(state, method)(*args)
            if peers.place == 0:
                links.loop.call_soon_threadsafe(self.answers.put_nowait, pickle.dumps(result))


def serve(fit: str, n_threads: int) -> None:
    """The task. It leaves the pool of threads, which also keeps its worker from being retired."""
    worker = distributed.get_worker()
    loop, key = worker.loop.asyncio_loop, worker.get_current_task()
    distributed.secede()
    session = asyncio.run_coroutine_threadsafe(_open(worker, fit), loop).result()
    watching = asyncio.run_coroutine_threadsafe(session.watch(key), loop)
    # Dask's profiler walks a task's stack a hundred times a second, so this one is kept short.
    thread = threading.Thread(target=session.work, args=(n_threads,), name="orboost", daemon=True)
    try:
        thread.start()
        thread.join()
        concurrent.futures.wait([watching])  # until then, the client can ask for the error
    finally:
        _sessions.pop((fit, worker.address), None)


async def _open(worker: Any, fit: str) -> Session:
    async def accept(comm: Any, fit: str, sender: int) -> None:
        if session := _sessions.get((fit, worker.address)):
            await session.links.read(comm, sender)
        comm.abort()

    worker.handlers[OPERATION] = accept
    return _sessions.setdefault((fit, worker.address), Session(worker, fit))


# What follows is for Client.run.


def version(fit: str, dask_worker: Any) -> str | None:
    """That of orboost, once the task has begun."""
    return __version__ if (fit, dask_worker.address) in _sessions else None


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

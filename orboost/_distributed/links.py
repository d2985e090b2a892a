"""Messages between the workers of a fit, over Dask's own connections and with its security.

The fit's threads send and receive. All else runs on the worker's event loop.
"""

import asyncio
import contextlib
import queue
from collections.abc import Callable
from typing import Any

from .. import _core
from . import dask_internals
from .collectives import Message

OPERATION = "orboost-link"  # under which a worker's server accepts these connections
CLIENT = -1  # as a place
_PATIENCE = 0.05  # seconds, after which a waiting thread looks whether the links are closed
_LONG_MESSAGE = 2**15  # bytes


class Lost(Exception):
    """A worker, or what it held, is gone. The client rebuilds it."""


class WorkerLinks:
    """One worker's connections, each opened at first use, for one channel and one direction."""

    def __init__(
        self, worker: Any, fit: str, cancellation: _core.Cancellation, on_close: Callable[[], None]
    ) -> None:
        self.cancellation = cancellation
        self.worker = worker
        self.fit = fit
        self.on_close = on_close
        self.loop = asyncio.get_running_loop()
        self.addresses: list[str] = []  # of the fit's workers, by place
        self.inboxes: dict[tuple[int, int], queue.SimpleQueue[Message]] = {}  # by place and channel
        self.outboxes: dict[tuple[int, int], asyncio.Queue[Message]] = {}
        self.carriers: list[asyncio.Future[None]] = []
        self.is_closed = False

    def inbox(self, place: int, channel: int = 0) -> queue.SimpleQueue[Message]:
        return self.inboxes.setdefault((place, channel), queue.SimpleQueue())

    def receive(self, place: int, channel: int = 0) -> Message:
        inbox = self.inbox(place, channel)
        while not self.is_closed:
            with contextlib.suppress(queue.Empty):
                return inbox.get(timeout=_PATIENCE)
            # Another thread of the fit may have failed.
            _core.Communicator(self.cancellation).check()
        raise Lost("The link to another worker is closed.")

    def send(self, place: int, message: Message, channel: int) -> None:
        self.loop.call_soon_threadsafe(self._post, place, message, channel)

    def _post(self, place: int, message: Message, channel: int) -> None:
        if self.is_closed:
            return
        if (place, channel) not in self.outboxes:
            self.outboxes[place, channel] = asyncio.Queue()
            self.carriers.append(asyncio.ensure_future(self._write(place, channel)))
        self.outboxes[place, channel].put_nowait(message)

    async def _write(self, place: int, channel: int) -> None:
        worker = self.worker
        address = self.addresses[place]
        comm = None
        greeting = {
            "fit": self.fit,
            "address": address,
            "sender": self.addresses.index(worker.address),
            "channel": channel,
        }
        try:
            comm = await dask_internals.connect(worker, address)
            await comm.write({"op": OPERATION, "reply": False, **greeting})
            # Nothing comes back, but only a reader learns that the other end has hung up.
            self.carriers.append(asyncio.ensure_future(self.read(comm, place, channel)))
            while True:
                await comm.write(_wrap(await self.outboxes[place, channel].get()))
        except OSError:
            pass
        finally:
            if comm is not None:
                comm.abort()
            self.close()

    async def read(self, comm: Any, sender: int, channel: int) -> None:
        """Until either end closes. If that was the other one, it has failed or the fit is over."""

        async def carry() -> None:
            with contextlib.suppress(OSError):
                while True:
                    self.inbox(sender, channel).put((await comm.read())[0])

        self.carriers.append(carrier := asyncio.ensure_future(carry()))
        await asyncio.wait([carrier])
        self.close()

    def close(self) -> None:
        """On the event loop. It spreads from worker to worker, since each closes all its links."""
        if not self.is_closed:
            self.is_closed = True
            self.cancellation.set()
            self.on_close()
        for carrier in self.carriers:
            carrier.cancel()


def _wrap(message: Message) -> list[Any]:
    """Dask copies a plain message several times, and a marked one never; but marking takes time."""
    if len(message) < _LONG_MESSAGE:
        return [bytes(message)]
    return [dask_internals.uncopied(memoryview(message))]

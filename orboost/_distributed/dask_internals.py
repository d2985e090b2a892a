"""All that orboost uses of Dask beyond its documented interface. A test checks each part by name."""

import asyncio
import contextlib
from collections.abc import Callable
from typing import Any

from .._utils.optional import require

SHUFFLE_TASK = "shuffle-barrier"  # is in the name of one task of each shuffle
_RUNNING = ("executing", "long-running")  # of the states that a worker gives its tasks
_BUSY_SECONDS = 0.1


def _module(name: str) -> Any:
    return require(f"distributed.{name}", "dask")


def event_loop(node: Any) -> asyncio.AbstractEventLoop:
    """That of a client or of a worker."""
    return node.loop.asyncio_loop


def empty_frame(frame: Any) -> Any:
    """A pandas frame with the columns of a Dask one."""
    return frame._meta


def dumps(value: Any) -> bytes:
    """Pickle a value, with the code of any function that the workers cannot import."""
    return _module("protocol.pickle").dumps(value)


def uncopied(message: memoryview) -> Any:
    """Mark a message, so that a connection sends it without a copy."""
    return _module("protocol").to_serialize(message)


def is_running(worker: Any, key: Any) -> bool:
    return getattr(worker.state.tasks.get(key), "state", "") in _RUNNING


def memory_limit(worker: Any) -> int | None:
    return worker.memory_manager.memory_limit


def memory_in_use(worker: Any) -> int:
    return worker.monitor.get_process_memory()


def secede(worker: Any, key: tuple[str, int]) -> None:
    """Do for a coroutine what distributed.secede does for a thread. Other tasks may then run beside
    it, and adaptive scaling does not retire its worker."""
    event = _module("worker_state_machine").SecedeEvent
    worker.handle_stimulus(event(key=key, compute_duration=0.0, stimulus_id=f"secede-{key[0]}"))


def accept(worker: Any, operation: str, handler: Callable[..., Any]) -> None:
    """Have a worker's server pass on the connections that open with this operation."""
    worker.handlers[operation] = handler


async def connect(worker: Any, address: str) -> Any:
    """Open a connection to another worker, with the cluster's security."""
    return await _module("comm").connect(address, **worker.connection_args)


async def fetch(worker: Any, key: Any, holders: list[str]) -> Any:
    """Get a task's result, and leave no replica for Dask to count. KeyError if no holder has it."""
    if key in worker.data:
        return worker.data[key]
    get_data = _module("worker").get_data_from_worker
    for holder in holders:
        with contextlib.suppress(OSError):
            answer = await get_data(worker.rpc, [key], holder, who=worker.address)
            while answer["status"] == "busy":
                await asyncio.sleep(_BUSY_SECONDS)
                answer = await get_data(worker.rpc, [key], holder, who=worker.address)
            if key in answer["data"]:
                return answer["data"][key]
    raise KeyError(key)

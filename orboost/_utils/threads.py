"""Threads that live for one call. There is no pool, so a fork inherits nothing."""

import math
import os
import sys
import threading
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from .. import _core

Item = TypeVar("Item")
Result = TypeVar("Result")


def resolve_jobs(n_jobs: int | None) -> int:
    if n_jobs is not None and n_jobs > 0:
        return int(n_jobs)
    if _on_dask_worker():
        return 1
    affinity = getattr(os, "sched_getaffinity", None)
    limits = [len(affinity(0)) if affinity else os.cpu_count() or 1, *_cgroup_limits()]
    setting = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    if setting.isdecimal() and int(setting) > 0:
        limits.append(int(setting))
    return max(1, min(limits))


def _on_dask_worker() -> bool:
    state = getattr(sys.modules.get("distributed.worker"), "thread_state", None)
    return hasattr(state, "execution_state")


def _words(*path: str) -> list[str]:
    try:
        with open(os.path.join(*path), encoding="ascii", errors="replace") as file:
            return file.read().split()
    except OSError:
        return []


def _cgroup_limits(root: str = "/sys/fs/cgroup", own: str = "/proc/self/cgroup") -> list[int]:
    """The CPU quotas of this process's control group and its ancestors, in cores."""
    folders = {""}
    for entry in _words(own):
        _, controllers, path = [*entry.split(":", 2), "", ""][:3]
        if not controllers or "cpu" in controllers.split(","):
            names = path.strip("/").split("/")
            folders.update("/".join(names[: n + 1]) for n in range(len(names)))
    limits = []
    for folder in folders:
        quota = _words(root, folder, "cpu.max") or (
            _words(root, "cpu", folder, "cpu.cfs_quota_us")
            + _words(root, "cpu", folder, "cpu.cfs_period_us")
        )
        if len(quota) == 2 and all(word.isdecimal() and int(word) for word in quota):
            limits.append(math.ceil(int(quota[0]) / int(quota[1])))
    return limits


def thread_map(
    function: Callable[[Item], Result],
    items: Sequence[Item],
    n_threads: int,
    cancellation: _core.Cancellation | None = None,
) -> list[Result]:
    """Apply a function on up to n_threads threads, this one among them.

    With a thread for each item, all run at once. On an error or Ctrl-C, `cancellation` is set
    and every thread is joined before the first error is raised.
    """
    n_threads = min(n_threads, len(items))
    if n_threads <= 1:
        return [function(item) for item in items]
    results: list[Any] = [None] * len(items)
    waiting = list(range(len(items) - 1, n_threads - 1, -1))
    errors: list[BaseException] = []

    def fail(error: BaseException) -> None:
        errors.append(error)
        if cancellation is not None:
            cancellation.set()

    def work(index: int) -> None:
        try:
            while not errors:
                results[index] = function(items[index])
                try:
                    index = waiting.pop()
                except IndexError:
                    return
        except BaseException as error:
            fail(error)

    def help_out(index: int, done: threading.Event) -> None:
        work(index)
        done.set()

    helpers = []
    try:
        for index in range(1, n_threads):
            done = threading.Event()
            thread = threading.Thread(target=help_out, args=(index, done), name="orboost")
            try:
                thread.start()
            except RuntimeError as error:
                raise MemoryError("There is no room for another thread. Lower n_jobs.") from error
            helpers.append((thread, done))
        work(0)
    except BaseException as error:
        fail(error)
    while helpers:
        try:  # an interrupted join() can report a running thread as ended, hence the event
            thread, done = helpers[-1]
            if done.wait(0.1):
                thread.join()
                helpers.pop()
        except BaseException as error:
            fail(error)
    if errors:
        raise errors[0]
    return results

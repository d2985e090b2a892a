"""Threads that live for one call. There is no pool, so a fork inherits nothing."""

import math
import os
import sys
import threading
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

from .. import _core

Item = TypeVar("Item")
Result = TypeVar("Result")

_START_SECONDS = 0.5  # by when a thread that was launched has surely begun


def resolve_jobs(n_jobs: int | None) -> int:
    """Never more than the cores: workers wait for one another by spinning, so more would burn them."""
    if n_jobs == 1:
        return 1
    cores = usable_cores()
    if n_jobs is not None and n_jobs > 0:
        return min(int(n_jobs), cores)
    if _on_dask_worker():
        return 1
    setting = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    if setting.isdecimal() and int(setting) > 0:
        cores = min(cores, int(setting))
    return max(1, cores + 1 + int(n_jobs or -1))  # as in joblib, -2 leaves one core free


def usable_cores() -> int:
    affinity = getattr(os, "sched_getaffinity", None)
    return min([len(affinity(0)) if affinity else os.cpu_count() or 1, *_cgroup_limits()])


def _on_dask_worker() -> bool:
    state = getattr(sys.modules.get("distributed.worker"), "thread_state", None)
    return hasattr(state, "execution_state")


def _words(*path: str) -> list[str]:
    try:
        with open(os.path.join(*path), encoding="ascii", errors="replace") as file:
            return file.read().split()
    except OSError:
        return []


def _cgroup_limits(
    root: str = "/sys/fs/cgroup", membership: str = "/proc/self/cgroup"
) -> list[int]:
    """The CPU quotas of this process's control group and its ancestors, in cores."""
    folders = {""}
    for entry in _words(membership):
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


# Freeing a Thread runs a callback, inside which Python drops a Ctrl-C. So those that have ended
# wait here for the next helper to free them, off the main thread.
_ended: list[threading.Thread] = []


class _Helper:
    """A thread that can be waited for, wherever an interrupt cut its start short."""

    def __init__(self, work: Callable[[], None]) -> None:
        self.work = work
        self.has_begun = False
        self.is_done = False
        self.permit = threading.Lock()
        self.running = threading.Lock()
        self.running.acquire()
        self.thread = threading.Thread(target=self._run, name="orboost")

    def _run(self) -> None:
        self.has_begun = True
        _ended.clear()
        if self.permit.acquire(blocking=False):
            self.work()
        self.is_done = True
        self.running.release()

    def finish(self) -> None:
        """Safe to call again after an interrupt, unlike join() alone, which may then return early."""
        if not self.has_begun:
            self.running.acquire(timeout=_START_SECONDS)
        if not self.has_begun and self.permit.acquire(blocking=False):
            return  # it was never launched; and if it ever is, it will do nothing
        while self.has_begun and not self.is_done:
            self.running.acquire(timeout=0.1)
        if self.has_begun:
            self.thread.join()


def thread_map(
    function: Callable[[Item], Result],
    items: Sequence[Item],
    n_threads: int,
    cancellation: _core.Cancellation | None = None,
) -> list[Result]:
    """Apply a function on up to n_threads threads, this one among them.

    With a thread for each item, all run at once. On an error or Ctrl-C, `cancellation` is set,
    every thread is joined, and then the cause is raised.
    """
    n_threads = min(n_threads, len(items))
    if n_threads <= 1:
        return [function(item) for item in items]
    results: list[Any] = [None] * len(items)
    waiting = list(range(len(items) - 1, n_threads - 1, -1))
    errors: list[BaseException] = []
    helpers: list[_Helper] = []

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

    def finish() -> None:
        while helpers:
            helpers[-1].finish()
            _ended.append(vars(helpers.pop()).pop("thread"))

    try:
        for index in range(1, n_threads):
            helpers.append(_Helper(partial(work, index)))
            try:
                helpers[-1].thread.start()
            except RuntimeError as error:
                if isinstance(error.__context__, KeyboardInterrupt):  # it broke start()'s own lock
                    raise error.__context__ from None
                raise MemoryError("There is no room for another thread. Lower n_jobs.") from error
        work(0)
        finish()
    except BaseException as error:
        fail(error)
    while helpers:
        try:
            finish()
        except BaseException as error:
            fail(error)
    if errors:
        # Their frames hold threads, which a cycle through this list would free in a later fit.
        errors[:] = [min(errors, key=_distance_from_cause)]
        raise errors.pop()
    return results


def _distance_from_cause(error: BaseException) -> int:
    """With nested threads, one that was cancelled can report before the one that cancelled it."""
    return 2 if isinstance(error, _core.Cancelled) else int(isinstance(error, Exception))

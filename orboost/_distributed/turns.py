"""The runs of several folds on one worker, which take turns at its threads.

Each has a thread of its own and gives up its turn while it waits for a message. So the worker has
work to do while a message travels, and yet takes no more cores than Dask gave it.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from .collectives import Links, Message


class Turns:
    """Links whose threads pass on their turn, if they have one, while they wait."""

    def __init__(self, links: Links, n_at_once: int) -> None:
        self.links = links
        self.free = threading.Semaphore(n_at_once)
        self.holders: set[int] = set()

    @contextmanager
    def turn(self) -> Iterator[None]:
        with self.free:
            self.holders.add(threading.get_ident())
            try:
                yield
            finally:
                self.holders.remove(threading.get_ident())

    def send(self, place: int, message: Message, channel: int) -> None:
        self.links.send(place, message, channel)

    def receive(self, place: int, channel: int) -> Message:
        if threading.get_ident() not in self.holders:
            return self.links.receive(place, channel)
        self.free.release()
        try:
            return self.links.receive(place, channel)
        finally:
            self.free.acquire()

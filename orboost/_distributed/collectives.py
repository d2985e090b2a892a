"""How the workers of a fit combine what they have, in about log2(workers) steps.

They are halved again and again, and at each halving every worker has a partner in the other half.
"""

import pickle
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np

from .. import _core
from .._utils.math import Array

_LONG_BUFFER = 2**15  # integers, from which it pays to send each only once in each direction

Message: TypeAlias = bytes | memoryview  # of single bytes


class Links(Protocol):
    """Messages between two workers on one channel arrive in order, and sending one never waits."""

    def send(self, place: int, message: Message, channel: int) -> None: ...

    def receive(self, place: int, channel: int) -> Message: ...


class _Halving(NamedTuple):
    """One of them, as a worker sees it. If the halves are uneven, the first worker of the smaller
    one is also the partner of the larger one's last."""

    kept: range
    other: range
    partner: int
    partner_of: list[int]


def _halvings(place: int, size: int) -> Iterator[_Halving]:
    group = range(size)
    while len(group) > 1:
        halves = group[: len(group) // 2], group[len(group) // 2 :]
        group, other = halves if place in halves[0] else halves[::-1]
        turn = place - group.start
        yield _Halving(group, other, other[turn % len(other)], list(other[turn :: len(group)]))


class Peers:
    """One worker's part in operations that all of them call in the same order."""

    def __init__(self, links: Links, place: int, size: int, channel: int = 0) -> None:
        self.links = links
        self.channel = channel
        self.place = place
        self.size = size
        self.halvings = list(_halvings(place, size))

    def on_channel(self, channel: int) -> "Peers":
        """The same workers, for operations that go on beside those of the other channels."""
        return Peers(self.links, self.place, self.size, channel)

    def _receive(self, place: int, like: Array) -> Array:
        values = np.frombuffer(self.links.receive(place, self.channel), "<i8")
        if values.size != like.size:
            raise RuntimeError("The workers of this fit are out of step.")
        return values.reshape(like.shape)

    def _send(self, indices: list[int], values: Array) -> None:
        message = values.astype("<i8", order="C").reshape(-1).view(np.uint8).data  # a copy
        for place in indices:
            self.links.send(place, message, self.channel)

    def reduce_scatter(self, values: Array, bounds: list[int]) -> None:
        """In place: worker w ends with the sums of values[..., bounds[w] : bounds[w + 1]]."""
        for step in self.halvings:
            kept, other = (
                values[..., bounds[r.start] : bounds[r.stop]] for r in (step.kept, step.other)
            )
            self._send([step.partner], other)
            for place in step.partner_of:
                kept += self._receive(place, kept)

    def allreduce(self, values: Array, how: int) -> None:
        """In place, as the core's SUM, MAXIMUM or BEST says."""
        if how == _core.SUM and len(values) >= _LONG_BUFFER:
            return self._long_sum(values)
        for step in reversed(self.halvings):
            self._send(step.partner_of, values)
            theirs = self._receive(step.partner, values)
            if how != _core.BEST:
                (np.add if how == _core.SUM else np.maximum)(values, theirs, out=values)
            elif theirs[:2].tolist() > values[:2].tolist():
                values[:] = theirs

    def _long_sum(self, values: Array) -> None:
        bounds = [len(values) * place // self.size for place in range(self.size + 1)]
        self.reduce_scatter(values, bounds)
        for step in reversed(self.halvings):
            kept, other = (
                values[bounds[r.start] : bounds[r.stop]] for r in (step.kept, step.other)
            )
            self._send(step.partner_of, kept)
            other[:] = self._receive(step.partner, other)

    @property
    def _tree(self) -> tuple[list[int], list[int]]:
        """This worker's parent, unless it is the first, and its children."""
        firsts = [step.other.start for step in self.halvings if step.kept.start == self.place]
        return [w for w in firsts if w < self.place], [w for w in firsts if w > self.place]

    def broadcast(self, message: Message) -> Message:
        """The first worker's message."""
        parents, children = self._tree
        message = self.links.receive(parents[0], self.channel) if parents else message
        for child in children:
            self.links.send(child, message, self.channel)
        return message

    def reduce(self, value: Any, combine: Callable[[Any, Any], Any]) -> Any:
        """The combination of all the values, on the first worker. The others get None."""
        parents, children = self._tree
        for child in reversed(children):
            value = combine(value, pickle.loads(self.links.receive(child, self.channel)))
        if not parents:
            return value
        self.links.send(parents[0], pickle.dumps(value), self.channel)
        return None

    def gather(self, items: dict[Any, Any]) -> dict[Any, Any]:
        """All the workers' items on the first one, and none on the others.

        They may be large, so each goes straight there in a message of its own.
        """
        if self.place:
            for message in (len(items), *items.items()):
                self.links.send(0, pickle.dumps(message), self.channel)
            return {}
        gathered = dict(items)
        for place in range(1, self.size):
            for _ in range(pickle.loads(self.links.receive(place, self.channel))):
                key, item = pickle.loads(self.links.receive(place, self.channel))
                gathered[key] = item
        return gathered

"""Work on millions of Python objects, in steps between which Ctrl-C is heard.

A built-in such as dict or sorted runs no Python code, and so hears nothing until it ends.
"""

import bisect
import itertools
from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

Item = TypeVar("Item")

_STEP = 2**16


def in_steps(items: Sequence[Item]) -> Iterable[Item]:
    if len(items) <= _STEP:
        return items
    return itertools.chain.from_iterable(items[i : i + _STEP] for i in range(0, len(items), _STEP))


def numbered(items: Sequence[Item]) -> dict[Item, int]:
    return dict(zip(in_steps(items), itertools.count()))


def sorted_places(indices: list[int], values: Sequence[Any]) -> list[int]:
    """Sort places by their values. A long list is first dealt out between evenly drawn values."""
    splitters = sorted(values[place] for place in indices[_STEP :: _STEP // 16])[::16]
    buckets: list[list[int]] = [[] for _ in range(len(splitters) + 1)]
    for place in indices:
        buckets[bisect.bisect(splitters, values[place])].append(place)
    return [place for bucket in buckets for place in sorted(bucket, key=values.__getitem__)]

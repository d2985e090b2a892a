"""A worker's rows, encoded for the core and in the order that it wants."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ... import _core
from ..._inputs.features import rows_a_block
from ..._utils.math import Array
from ..._utils.record import record
from ..data.partition import Partition
from .encoders import Encoder

RowRange = tuple[Partition, int, int]  # a partition, and where some of its rows start and stop


@record
class Shard:
    """Encoded rows, with one spare at the end so that the core can address an empty shard."""

    columns: Array
    weights: Array | None
    keys: Array


def gather(
    ranges: Sequence[RowRange], read: Callable[[Any, slice], Array], dtype: Any = np.float64
) -> Array:
    """Read one value for each of a worker's rows."""
    pieces = [read(partition, slice(start, stop)) for partition, start, stop in ranges]
    return np.concatenate([np.zeros(0, dtype), *pieces], dtype=dtype)


def encode_rows(
    row_ranges: Sequence[RowRange],
    encoder: Encoder,
    seed: int,
    comm: _core.Communicator,
    places: Array,
) -> Shard:
    """Encode rows a block at a time, straight to their places, so there is no unsorted copy."""
    n, done = len(places), 0
    weighted = any(partition.weights is not None for partition, _, _ in row_ranges)
    shard = Shard(
        encoder.allocate(n + 1), np.ones(n + 1) if weighted else None, np.zeros(n + 1, np.uint32)
    )
    for partition, start, stop in row_ranges:
        features, read = partition.features, encoder.features
        size = features.block_rows if read is None else rows_a_block(len(read))
        encoded, bits = encoder.allocate(min(size, stop - start)), f"u{shard.columns.itemsize}"
        for first in range(start, stop, size):
            comm.check()
            last = min(first + size, stop)
            targets, done = places[done : done + last - first], done + last - first
            encoder.encode(features.block(first, last, read), encoded)
            _core.scatter(encoded.view(bits), targets, shard.columns.view(bits))
            shard.keys[targets] = _core.hash_rows(
                seed + 1 & 2**64 - 1, partition.first_row + first, len(targets)
            )
            if shard.weights is not None and partition.weights is not None:
                shard.weights[targets] = partition.weights[first:last]
    return shard

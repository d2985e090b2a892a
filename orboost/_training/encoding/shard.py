"""A worker's rows, encoded for the core. The runs of several folds can share them."""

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
    indices: Array  # of each of the worker's rows
    stored: dict[int, Array]  # by fold: where each of the encoder's columns lies


def gather(
    ranges: Sequence[RowRange], read: Callable[[Any, slice], Array], dtype: Any = np.float64
) -> Array:
    """Read one value for each of a worker's rows."""
    pieces = [read(partition, slice(start, stop)) for partition, start, stop in ranges]
    return np.concatenate([np.zeros(0, dtype), *pieces], dtype=dtype)


def encode_rows(
    by_fold: dict[int, Sequence[RowRange]],
    encoder: Encoder,
    comm: _core.Communicator,
    indices: Array,
) -> Shard:
    """Encode the same rows as each fold sees them. Only derived columns are stored for each."""
    first_fold, *other_folds = by_fold
    n_features = next((rows[0].features.schema.n_features for rows in by_fold[first_fold]), 0)
    derived = np.flatnonzero(encoder.sources >= n_features)
    stored = {fold: np.arange(encoder.n_columns, dtype=np.int32) for fold in by_fold}
    n_stored = encoder.n_columns + len(derived) * len(other_folds)
    columns: Array = np.zeros((n_stored, len(indices) + 1), encoder.dtype)
    _encode(by_fold[first_fold], encoder, comm, indices, slice(None), columns)
    for number, fold in enumerate(other_folds if len(derived) else ()):
        first = encoder.n_columns + number * len(derived)
        stored[fold][derived] = first + np.arange(len(derived))
        _encode(by_fold[fold], encoder, comm, indices, derived, columns[first:])
    return Shard(columns, indices, stored)


def _encode(
    ranges: Sequence[RowRange],
    encoder: Encoder,
    comm: _core.Communicator,
    indices: Array,
    kept: Array | slice,
    target: Array,
) -> None:
    """Encode rows a block at a time, straight to their places, so there is no unsorted copy."""
    done = 0
    bits = f"u{target.itemsize}"
    for partition, start, stop in ranges:
        features = partition.features
        read = encoder.features
        size = features.block_rows if read is None else rows_a_block(len(read))
        encoded: Array = np.zeros((encoder.n_columns, min(size, stop - start)), encoder.dtype)
        for first in range(start, stop, size):
            comm.check()
            last = min(first + size, stop)
            targets = indices[done : done + last - first]
            done = done + last - first
            encoder.encode(features.block(first, last, read), encoded)
            _core.scatter(encoded[kept].view(bits), targets, target.view(bits))

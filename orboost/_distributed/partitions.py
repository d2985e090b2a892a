"""Dask collections as lists of row partitions, with the labels, weights and groups cut where X is."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._inputs.columns import library_of
from .._training.data.partition import Given
from .._utils.math import starts_of
from .._utils.optional import require
from .._utils.record import record
from .dask_internals import SHUFFLE_TASK


def is_collection(value: Any) -> bool:
    return library_of(value) == "dask" and hasattr(value, "to_delayed")


def with_whole_rows(array: Any) -> Any:
    return array.rechunk({1: -1}) if array.ndim == 2 and array.numblocks[1] > 1 else array


def delayed_partitions(collection: Any) -> list[Any]:
    if not is_collection(collection):
        return [require("dask", "dask").delayed(collection, traverse=False)]
    if hasattr(collection, "chunks"):
        return list(with_whole_rows(collection).to_delayed().ravel())
    # Dask optimises each frame on its own, and may then cut or order the rows of X and of y
    # differently. As they stand, the two share every step up to where they were taken apart.
    return list(collection.to_delayed(optimize_graph=False))


def delayed_rows(given: Given) -> list[list[Any]]:
    """The partitions of each field."""
    return [[] if item is None else delayed_partitions(item) for item in given]


def refuse_separate_shuffles(collections: Sequence[Any]) -> None:
    """An array made from a frame was optimised then, which cannot be undone."""
    lazy = [collection for collection in collections if is_collection(collection)]
    if len(lazy) < 2 or not any(hasattr(collection, "chunks") for collection in lazy):
        return
    names = [
        {str(key[0] if type(key) is tuple else key) for key in collection.__dask_graph__()}
        for collection in lazy
    ]
    shuffles = {frozenset(name for name in keys if SHUFFLE_TASK in name) for keys in names}
    if len(shuffles - {frozenset()}) > 1:
        raise ValueError(
            "X and y come from separate shuffles (a sort, a merge or set_index), so their rows may "
            "not match. Pass the data frame's own columns, or persist it before making arrays."
        )


Run = tuple[Any, int, int]  # a partition's key, and where some of its rows start and stop


@record
class Source:
    """The key of one partition of X, and the runs of the other arguments that go with it."""

    n_rows: int
    X: Any
    others: list[list[Run] | None]  # of y, the weights and the groups, if those were given

    @property
    def keys(self) -> list[Any]:
        return [self.X, *(key for runs in self.others for key, _, _ in runs or ())]

    def rows(self, fetch: Callable[[Any], Any]) -> Given:
        def joined(runs: list[Run]) -> Any:
            pieces = [(fetch(key), slice(start, stop)) for key, start, stop in runs]
            return concatenate_rows([getattr(piece, "iloc", piece)[rows] for piece, rows in pieces])

        return Given(fetch(self.X), *(runs and joined(runs) for runs in self.others))


def align(keys: list[list[Any]], sizes: list[list[int]], place: str) -> list[Source]:
    """The keys and the sizes of the partitions of each field of `Given`. An absent one has none."""
    bounds = [starts_of(lengths).tolist() for lengths in sizes]
    for name, starts, pieces in zip(Given._fields, bounds, keys, strict=True):
        if pieces and starts[-1] != bounds[0][-1]:
            raise ValueError(
                f"{place}X has {bounds[0][-1]} rows, but {place}{name} has {starts[-1]}."
            )

    def runs(pieces: list[Any], starts: list[int], start: int, stop: int) -> list[Run] | None:
        if not pieces:
            return None
        first = min(int(np.searchsorted(starts, start, "right")), len(pieces)) - 1
        last = max(int(np.searchsorted(starts, stop)), first + 1)
        return [
            (pieces[i], max(start - starts[i], 0), stop - starts[i]) for i in range(first, last)
        ]

    others = list(zip(keys, bounds, strict=True))[1:]
    return [
        Source(stop - start, X, [runs(*other, start, stop) for other in others])
        for X, start, stop in zip(keys[0], bounds[0], bounds[0][1:], strict=False)
    ]


def concatenate_rows(pieces: Sequence[Any]) -> Any:
    if len(pieces) == 1:
        return pieces[0]
    if library_of(pieces[0]) == "pandas":
        return require("pandas", "dask").concat(pieces)
    return np.concatenate(pieces)

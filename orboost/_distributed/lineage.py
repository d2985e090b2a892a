"""How each stage of the partitions was made, so that it can be made again.

The workers repeat those steps after a loss, and so does a lazy result once the fit is over.
"""

from collections.abc import Callable
from typing import Any

from .._training.data.partition import Given, read_partition
from .._utils.optional import require
from .._utils.record import record
from .partitions import Source, align, delayed_rows
from .worker import checksum_of

OTHER_ROWS = "Make the steps that build the collection repeatable, or save it to files first."


@record
class Call:
    """function(partition, *args, **kwargs), as one object to send to the workers."""

    function: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    def __call__(self, partition: Any) -> Any:
        return self.function(partition, *self.args, **self.kwargs)


@record
class Step:
    """A stage's number on the workers. All but the first two are a call on each partition of another."""

    number: int
    parent: "Step | None" = None
    call: Call | None = None

    def lineage(self) -> list["Step"]:
        """The steps from the rows as they were read, up to this one."""
        return [] if self.parent is None else [*self.parent.lineage(), self]


@record
class LazyPieces:
    """A delayed result for each partition of X, and the rows that each partition has."""

    pieces: list[Any]
    sizes: list[int]


def replay_lazily(
    given: Given,
    sizes: list[list[int]],
    checksums: dict[Any, int],
    step: Step,
    function: Callable[[Any, Any], Any],
) -> LazyPieces:
    """Ordinary Dask tasks that read each partition again, make that stage, and apply the function."""
    delayed = require("dask", "dask").delayed
    lists = delayed_rows(given)
    keys = [[(field, index) for index in range(len(pieces))] for field, pieces in enumerate(lists)]
    work = delayed(_Replay([one.call for one in step.lineage()], function), traverse=False)
    pieces = [
        delayed(_Replay.on)(
            work, delayed(source, traverse=False), index, checksums[False, index],
            *(lists[field][place] for field, place in source.keys),
        )
        for index, source in enumerate(align(keys, sizes, ""))
    ]  # fmt: skip
    return LazyPieces(pieces, sizes[0])


@record
class _Replay:
    """The calls that made a stage, and what to do with it."""

    calls: list[Any]
    function: Callable[[Any, Any], Any]

    def on(self, source: Source, index: int, checksum: int, *pieces: Any) -> Any:
        given = source.rows(dict(zip(source.keys, pieces, strict=True)).__getitem__)
        partition: Any = read_partition(given, False, index)
        if checksum_of(partition) != checksum:
            raise RuntimeError(
                f"A partition no longer has the rows that it had in fit. {OTHER_ROWS}"
            )
        for call in self.calls:
            partition = call(partition)
        return self.function(partition, given.X)

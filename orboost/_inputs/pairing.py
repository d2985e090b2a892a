"""The check that rows, labels, weights and groups pair up.

They are matched by position. Where pandas objects carry the same index in different orders, the
user may have meant either that or a match by index: one of them was sorted and the other was not,
or else both were sorted and one got a fresh index. Nothing can tell which, so it is an error.
"""

import sys
from collections.abc import Iterable, Mapping
from typing import Any

from .columns import library_of

# For each two arguments whose indexes differ, the difference of the indexes' checksums. A checksum
# ignores the order of the rows, and those of several partitions add up to that of the whole.
IndexGaps = dict[tuple[str, str], int]


def index_gaps(arguments: Mapping[str, Any]) -> IndexGaps:
    """Compare the index of each pandas argument with that of the first one."""
    indexes = {
        name: value.index
        for name, value in arguments.items()
        if library_of(value) == "pandas" and hasattr(value, "iloc")
    }
    if len(indexes) < 2:
        return {}
    first_name, first = next(iter(indexes.items()))
    return {
        (first_name, name): _checksum(index) - _checksum(first)
        for name, index in indexes.items()
        if not index.equals(first)
    }


def _checksum(index: Any) -> int:
    return int(sys.modules["pandas"].util.hash_pandas_object(index).to_numpy().sum())


def check_index_gaps(by_partition: Iterable[IndexGaps], place: str = "") -> None:
    """Refuse indexes that differ only in their order. `place` starts the message."""
    totals: IndexGaps = {}
    for gaps in by_partition:
        for pair, gap in gaps.items():
            totals[pair] = totals.get(pair, 0) + gap
    for (first, name), total in totals.items():
        if total % 2**64 == 0:
            raise ValueError(
                f"{place}{name} has the index of {first} in another order, so their rows may not "
                f"pair up. To match them by index, pass {name}.loc[{first}.index]. To match them "
                f"by position, pass {name}.to_numpy()."
            )


def check_rows_pair_up(**arguments: Any) -> None:
    """Check arguments that each have one value for each row."""
    check_index_gaps([index_gaps(arguments)])

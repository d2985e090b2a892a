"""Wide data in a single run: the columns that are worth their bins, and whether those fit in memory."""

import math
import os
import sys

import numpy as np

from ..._utils.math import Array
from ..data.dataset import Dataset
from ..data.partition import Partition

_WIDE_COLUMNS = 1000
_FEWEST_NONZEROS = 10  # rows; a split on fewer is nearly all noise


def columns_to_bin(data: Dataset, skips_rare: bool) -> Array | None:
    """Of wide data, those that are not all zeros; if it `skips_rare`, not nearly all. None is all."""
    if data.n_columns <= _WIDE_COLUMNS:
        return None
    fewest = min(_FEWEST_NONZEROS / data.train.size, 0.05) * data.train.n_rows if skips_rare else 0
    kept = np.flatnonzero(data.train.partitions.sum(Partition.count_nonzeros) >= max(fewest, 1))
    return kept if 0 < len(kept) < data.n_columns else None


def check_room(n_rows: int, n_columns: int, bytes_a_cell: int) -> None:
    """Before the work, and not after minutes of it."""
    needed = n_rows * n_columns * bytes_a_cell
    limit = memory_limit()
    if needed > limit:
        raise MemoryError(
            f"{n_rows:,} rows by {n_columns:,} columns need {needed / 2**30:.1f} GiB once encoded, "
            f"and this process can have {limit / 2**30:.1f}. Use ORBoostCV with its default learners "
            'or weak_learners=["linear"], which read sparse data as sparse; or fewer columns; or Dask.'
        )


def memory_limit() -> float:
    if sys.platform == "win32":
        return math.inf
    import resource

    cap = resource.getrlimit(resource.RLIMIT_AS)[0]
    installed = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return installed if cap == resource.RLIM_INFINITY else min(installed, cap)

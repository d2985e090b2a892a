"""Rows that share their features, and what that means for holding rows out.

Held-out rows must stand for new ones. A row of a table of counts does not, since its features are in
training with every label but its own, so its count is shared among the folds. Nor does a copy of a
training row, or another rating of the same item, so those stay together: see like_rows.py.
"""

from dataclasses import replace

import numpy as np

from ..._inputs.schema import Schema
from .cells import Cells
from .dataset import Repeats, Subset
from .like_rows import with_like_rows
from .partition import RankedPartition
from .weighing import on_exact_grid

# A table of counts is spread into up to so many rows in all, and each of its rows into at least so
# many pieces if it can be.
_SPREAD_ROWS = 100_000
_FEWEST_PIECES = 8


def with_settled_repeats(
    rows: Subset[RankedPartition], schema: Schema, prose: list[int], numbers_may_name: bool
) -> tuple[Subset[RankedPartition], Repeats, float]:
    """Give like rows one key, or else spread out a table of counts.

    Also returns the share of new rows that would equal one of these by chance.
    `numbers_may_name` says that the fit can read a column of whole numbers as levels.
    """
    rows = rows.apply(RankedPartition.with_hashes, schema)
    cells = Cells.sample(rows.partitions, rows.n_rows)
    if (keyed := with_like_rows(rows, cells, schema, prose, numbers_may_name)) is not None:
        are_copies = cells.labels_agree(cells.n_rows)
        return keyed, Repeats.LIKE_ROWS, 0.0 if are_copies else _twin_share(cells, rows)
    if rows.is_table:
        twin_share = _twin_share(cells, rows)
        rows = rows.apply(_spread_counts, rows.weight_scale, rows.n_rows).renumbered()
        return on_exact_grid(rows), Repeats.COUNTS, twin_share
    # The sample is empty if there are a few cells, each of very many rows.
    are_distinct = len(cells.ranks) > 0 and cells.sizes.max() == 1
    return rows, Repeats.NONE if are_distinct else Repeats.CHANCE, _twin_share(cells, rows)


def _twin_share(cells: Cells, rows: Subset[RankedPartition]) -> float:
    """Good and Turing's estimate: the share of the observations that have an equal among the others."""
    counts = cells.weights / max(rows.weight_scale, 2.0**-40) if rows.is_table else cells.n_rows
    return float(counts[counts > 1].sum() / counts.sum()) if len(counts) else 1.0


def _spread_counts(partition: RankedPartition, weight_scale: float, n: int) -> RankedPartition:
    """Make each row several, which share its count and can fall into different folds."""
    assert partition.weights is not None
    assert partition.hashes is not None
    most = max(_SPREAD_ROWS // n, _FEWEST_PIECES)
    pieces = np.clip(np.minimum(partition.weights, most * weight_scale) // weight_scale, 1, most)
    rows = np.repeat(np.arange(partition.n_rows), pieces.astype(np.intp))
    return replace(
        partition,
        table=partition.table.take(rows),
        ranks=partition.ranks[rows],
        weights=(partition.weights / pieces)[rows],
        kept=rows if partition.kept is None else partition.kept[rows],
        hashes=partition.hashes[rows],
    )

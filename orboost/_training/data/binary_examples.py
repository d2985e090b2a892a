"""Ordinal examples as weighted binary ones (Li and Lin, NIPS 2006)."""

import sys
from typing import Any

import numpy as np

from ..._inputs.columns import is_number
from ..._inputs.features import Features
from ..._inputs.table import Table, describe
from ..._model.thresholds import cost_matrix, read_cost
from ..._utils.math import Array
from ..._utils.record import record
from ..parameters import Parameters
from .dataset import Dataset
from .partition import Given, read_partition
from .partition_set import LocalPartitions, in_process
from .prepare import prepare


@record
class Examples:
    """Binary examples, and the dataset that they were made from."""

    data: Dataset
    matrix: Any
    signs: Array
    weights: Array


def numeric_matrix(table: Table, features: Features) -> Any:
    """Floats in the schema's column order. Sparse input stays sparse."""
    if table.matrix is not None and not features.schema.levels:
        return table.matrix.astype(np.float64)
    matrix = features.block(0, table.n_rows)
    for j, levels in features.schema.levels.items():
        if not all(map(is_number, levels)):
            raise ValueError(
                f"{describe(features.schema.names, j)} holds text. Encode it as numbers."
            )
        matrix[:, j] = np.array([*levels, np.nan, np.nan], np.float64)[features.level_codes(j)]
    return matrix


def with_indicators(matrix: Any, cuts: Array, n_cuts: int) -> Any:
    """Each row beside the indicator of its threshold."""
    if isinstance(matrix, np.ndarray):
        return np.column_stack([matrix, cuts[:, None] == np.arange(n_cuts)])
    sparse = sys.modules["scipy.sparse"]
    return sparse.hstack([matrix, sparse.identity(n_cuts, format="csr")[cuts]], format="csr")


def cost_steps(cost: Any, totals: Array) -> Array:
    """|cost[y, k + 1] - cost[y, k]|, for costs that fall towards the diagonal and rise after it."""
    checked = read_cost(cost, len(totals))
    if isinstance(checked, str) and checked == "qwk":
        raise ValueError('cost="qwk" is not a sum over rows, so it has no reduction. Use "mse".')
    steps = np.diff(cost_matrix(checked, totals), axis=1)
    below = np.arange(len(totals))[:, None] > np.arange(len(totals) - 1)
    wrong = np.where(below, steps > 0, steps < 0).any(axis=1)
    if wrong.any():
        raise ValueError(
            f"cost must be V-shaped: each row must fall towards the diagonal and rise after it, "
            f"but row {int(wrong.argmax())} does not."
        )
    return np.abs(steps)


def extend(
    X: Any, y: Any, sample_weight: Any, cost: Any, ranks: Any, owner: str, seed: int | None = None
) -> Examples:
    """All K - 1 examples of each row in turn; or, given a seed, one of them at random."""
    partitions = LocalPartitions(read_partition(Given(X, y, sample_weight)))
    data = prepare(partitions, None, Parameters(cost=cost, ranks=ranks, text_features=[]), owner)
    (partition,) = in_process(data.train.partitions)
    n_cuts = len(data.classes) - 1
    if seed is None:
        rows, cuts = np.divmod(np.arange(partition.n_rows * n_cuts), n_cuts)
    else:
        rows = np.arange(partition.n_rows)
        cuts = np.random.default_rng(seed).integers(n_cuts, size=partition.n_rows)
    weights = cost_steps(cost, data.train.totals)[partition.ranks[rows], cuts]
    if partition.weights is not None:
        weights *= partition.weights[rows] / data.train.weight_scale
    matrix = with_indicators(
        numeric_matrix(partition.table, partition.features)[rows], cuts, n_cuts
    )
    return Examples(data, matrix, np.where(partition.ranks[rows] > cuts, 1, -1), weights)

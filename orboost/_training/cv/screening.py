"""For wide data, the columns that trees may use: each fold's most promising, by its own training rows.

A tree's search costs in proportion to its columns, and finds more noise the more they outnumber
what the rows can tell apart. The linear family still reads them all.
"""

from functools import partial

import numpy as np

from ..._utils.math import Array
from ..data.dataset import Dataset
from ..data.partition import Partition
from ..held_out.runs import Validation
from ..parameters import Parameters
from .linear_inputs import FoldRidge, LinearInputs

# A shortlist has a column for every so many rows, and at least so many columns.
_ROWS_A_COLUMN = 24
_FEWEST_COLUMNS = 48
# Data is wide only past so many columns and so many shortlists of them. Less would save little.
_NEVER_WIDE = 200
_LEAST_SHORTLISTS = 2
# A shortlist's bins are dense. Past _NEVER_WIDE columns, they take at most so many bytes for each
# non-zero of the data, or sparse data would cost the square of its rows.
_COLUMNS_A_NONZERO = 2


def shortlist_size(data: Dataset, parameters: Parameters) -> int | None:
    """How many columns to keep. None if the data is not wide, or the user has set max_features."""
    size = max(data.train.n_rows // _ROWS_A_COLUMN, _FEWEST_COLUMNS)
    if data.n_columns <= _NEVER_WIDE or parameters.max_features != "auto":
        return None
    nonzeros_a_row = data.train.partitions.sum(Partition.count_nonzeros).sum() / data.train.n_rows
    size = min(size, max(_NEVER_WIDE, int(_COLUMNS_A_NONZERO * nonzeros_a_row)))
    return size if data.n_columns > _LEAST_SHORTLISTS * size else None


def shortlists(validation: Validation, inputs: LinearInputs, size: int) -> list[Array]:
    """Choose each fold's columns, by the variance that their inputs explain in a line or a parabola."""
    explained = inputs.on_folds(validation, partial(_explained, inputs.all["squash"] > 0))
    by_fold = np.zeros((validation.data.n_columns, len(validation.folds)))
    np.maximum.at(by_fold, inputs.all["feature"], explained)
    return [np.sort(np.argsort(-worth, kind="stable")[:size]) for worth in by_fold.T]


def _explained(is_number: Array, folds: FoldRidge) -> Array:
    """The sum of squares that each input explains, in each fold."""
    ones = np.ones(folds.ridge.design.n_rows)
    target = folds.ridge.share.target
    sum_z = folds.sums(ones)
    sum_z2 = folds.sums(ones, squared=True)
    sum_yz = folds.sums(target)
    sum_yz2 = folds.sums(target, squared=True)
    # The last input is the intercept.
    n = sum_z[-1] + 1e-9
    sum_y = sum_yz[-1]
    # A regressor u explains the sum of squares cov(y, u)**2 / var(u); here u is z, then z**2.
    linear = (sum_yz - sum_z * sum_y / n) ** 2 / (sum_z2 - sum_z**2 / n + 1)
    # var(z**2) is taken as 2 var(z)**2, as for a normal z. A 0/1 input gets no such term.
    quadratic = (sum_yz2 - sum_z2 * sum_y / n) ** 2 / (2 * sum_z2**2 / n + 1)
    return linear[:-1] + np.where(is_number[:, None], quadratic[:-1], 0)

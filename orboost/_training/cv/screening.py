"""For wide data, the columns that trees may use: each fold's most promising, by its own training rows.

A tree's search costs in proportion to its columns, and finds more noise the more they outnumber
what the rows can tell apart. The linear family still reads them all.
"""

import numpy as np

from ..._utils.math import Array
from ..data.dataset import Dataset
from ..engine.ridge import CrossRidge
from ..parameters import Parameters
from .family import Validation
from .linear_inputs import LinearInputs

_ROWS_A_COLUMN, _FEWEST_COLUMNS = 24, 48
_NEVER_WIDE = 200  # columns


def shortlist_size(data: Dataset, parameters: Parameters) -> int | None:
    """None if the data is not wide, or if the user has said how many columns a tree draws."""
    size = max(data.train.n_rows // _ROWS_A_COLUMN, _FEWEST_COLUMNS)
    is_wide = data.n_columns > max(2 * size, _NEVER_WIDE)
    return size if is_wide and parameters.max_features == "auto" else None


def shortlists(
    validation: Validation, data: Dataset, inputs: LinearInputs, size: int
) -> list[Array]:
    """By the variance of the target that a column's inputs explain, as a line or as a parabola."""

    def task(ridge: CrossRidge, rows: slice) -> Array:
        ones, target = np.ones(ridge.design.n_rows), ridge.share.target
        z, zz, y, yy = (
            np.concatenate(ridge.column_sums(by_row, squared), axis=1)
            for by_row in (ones, target)
            for squared in (False, True)
        )
        n = z[-1] + 1e-9
        line = (y - z * y[-1] / n) ** 2 / (zz - z**2 / n + 1)
        # The square's variance is taken as that of a normal input's. A flag's square is no news.
        parabola = (yy - zz * y[-1] / n) ** 2 / (2 * zz**2 / n + 1)
        return line[:-1] + parabola[:-1] * (inputs.all["squash"] > 0)[:, None]

    by_input, found = inputs.on_folds(validation, data, task), []
    for fold in range(len(validation.folds)):
        worth = np.zeros(data.n_columns)
        np.maximum.at(worth, inputs.all["feature"], by_input[:, fold])
        found.append(np.sort(np.argsort(-worth, kind="stable")[:size]))
    return found

"""The folds of cross-fitting. Fit k leaves out fold k, and the last fit takes every row.

A training row gets its effects from the fit that left it out, and a new row from the last fit.
"""

from collections.abc import Sequence

import numpy as np

from ... import _core
from ..._utils.math import Array
from ..._utils.record import record
from ..data.partition import RankedPartition
from ..data.repeats import RowFolds
from ..encoding.shard import RowRange
from ..engine.ridge import CrossRidge, Share, gather

N_FOLDS = _core.FITS - 1
ALL_ROWS = N_FOLDS  # the number of the last fit


@record
class CrossFolds:
    """The fold of each training row."""

    rows: RowFolds

    def of(self, partition: RankedPartition, rows: slice = slice(None)) -> Array:
        return (self.rows.keys(partition, rows) % N_FOLDS).astype(np.uint8)

    def ridge(self, share: Share, design: _core.Design, ranges: Sequence[RowRange]) -> CrossRidge:
        tests = np.uint8(1) << gather(ranges, self.of, np.uint8)[None]
        return CrossRidge(share, design, ~tests, tests)


def for_new_rows(ridge: CrossRidge) -> Array:
    """The predictions of the fit on every row."""
    return ridge.predictions(np.full((1, ridge.design.n_rows), 1 << ALL_ROWS, np.uint8))

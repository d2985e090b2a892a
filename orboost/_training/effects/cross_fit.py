"""Which rows each fit of the effects trains on, and which fit gives each row its derived columns.

Fit 0 takes every row, and serves new ones. Each fold has an outer fit on its training rows, which
serves the rows that it holds out. Its training rows are dealt into parts, and each part is served
by an inner fit on the others. So in a fold's view no row sees its own label, and none sees a
held-out row's. Folds share the fits that they can: five need 16.
"""

import numpy as np

from ... import _core
from ..._utils.math import Array
from ..._utils.record import record
from ..held_out.folds import INNER_FOLDS, Folds
from ..held_out.forward import N_BLOCKS

ALL_ROWS = 0


@record
class CrossFit:
    """Tables with a column for each block of rows."""

    trains: Array  # by fit
    tests: Array  # by fit, for the first few: their held-out rows choose the penalties and columns
    views: Array  # the fit that serves each block: first for the whole dataset, then in each fold
    shares: Array  # of the weight, that each fit trains on
    in_time: bool = False  # each block is served by a fit on those before it

    @classmethod
    def of(cls, main: Folds, nested: Folds | None) -> "CrossFit":
        """The `main` folds give the first view, and each of the `nested` ones gets another."""
        fits = [np.ones(main.trains.shape[1], bool), *main.trains]
        numbers = {blocks.tobytes(): fit for fit, blocks in enumerate(fits)}

        def fit_on(blocks: Array) -> int:
            if numbers.setdefault(blocks.tobytes(), len(fits)) == len(fits):
                fits.append(blocks)
            return numbers[blocks.tobytes()]

        def view(trains: Array) -> Array:
            parts = np.cumsum(trains) % INNER_FOLDS
            served_by = np.full(len(trains), fit_on(trains))
            for part in np.unique(parts[trains]):
                served_by[trains & (parts == part)] = fit_on(trains & (parts != part))
            return served_by

        by_fold = [view(trains) for trains in ([] if nested is None else nested.trains)]
        first = 1 + main.tests.argmax(axis=0)
        for block in np.flatnonzero(~main.tests.any(axis=0)):  # as the earliest rows in time are
            first[block] = by_fold[main.trains[:, block].argmax()][block]
        trains = np.array(fits)
        weights = main.totals.sum(axis=1)
        return cls(
            trains=trains,
            tests=np.pad(main.tests[: _core.FITS - 1], ((1, 0), (0, 0))),
            views=np.array([first, *by_fold]),
            shares=(trains * weights).sum(axis=1) / weights.sum(),
        )

    @classmethod
    def forward(cls, folds: Folds) -> "CrossFit":
        """For blocks in time. Fit b trains on those before block b, and the last on none."""
        blocks = np.arange(N_BLOCKS)
        weights = folds.totals.sum(axis=1)
        trains = np.array([blocks < end for end in (N_BLOCKS, *blocks[1:], 0)])
        return cls(
            trains=trains,
            tests=np.diag(blocks > 0),
            views=np.where(blocks > 0, blocks, N_BLOCKS)[None],
            shares=(trains * weights).sum(axis=1) / weights.sum(),
            in_time=True,
        )

    @property
    def judges(self) -> Array:
        """The fit that holds out each block, of those that the first pass has; or else ALL_ROWS."""
        return self.tests.argmax(axis=0).astype(np.uint8)

    @property
    def passes(self) -> list[Array]:
        """`trains` for one pass of the ridge, in which penalties are sought, and then the rest."""
        return [trains for trains in np.split(self.trains, [_core.FITS]) if len(trains)]

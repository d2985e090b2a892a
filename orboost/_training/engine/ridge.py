"""Cross-validated ridge regressions of the rank, as each worker runs them on its share of the rows.

Every worker makes the same calls in the same order, and so all reach the same coefficients.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence

import numpy as np

from ... import _core
from ..._utils.math import Array
from ..._utils.record import record
from ..data.dataset import Totals
from ..data.partition import Partition
from ..encoding.shard import RowRange, gather

# A solution ends when steps gain under this share of its loss, or after so many of them.
_TOLERANCE = 1e-4
_MOST_STEPS = 300
FIXED_AT_ZERO = 1e30  # the penalty that keeps a column out of a fit


@record
class Share:
    """One worker's rows.

    Over all the workers the target has mean 0 and variance 1. The weights have mean 1: what they
    say of the rows' relative worth is used, but not their scale.
    """

    comm: _core.Communicator
    n_rows: int  # over all the workers
    target: Array
    weights: Array
    blocks: Array
    row_weight: float  # the mean of the weights as they were given

    @classmethod
    def of(cls, comm: _core.Communicator, ranges: Sequence[RowRange], totals: Totals) -> "Share":
        by_rank = totals.standardised_ranks
        weights = gather(ranges, Partition.row_weights) * (totals.n_rows / totals.by_rank.sum())
        target = gather(ranges, lambda partition, rows: by_rank[partition.ranks[rows]])
        blocks = gather(ranges, Partition.row_blocks, np.int32)
        return cls(comm, totals.n_rows, target, weights, blocks, totals.row_weight)

    def sums(self, values: Array, groups: Array, n_groups: int) -> Array:
        """Sum by group, over the rows of all the workers. A grid makes their order irrelevant."""
        largest = self.comm.largest(np.abs(values).max(initial=1e-200))
        scale = math.ldexp(1.0, 52 - math.frexp(largest * self.n_rows)[1])
        return self.comm.total(np.bincount(groups, np.rint(values * scale), n_groups)) / scale

    def sum(self, values: Array) -> float:
        return float(self.sums(values, np.zeros(len(values), np.intp), 1)[0])

    def mean(self, values: Array) -> float:
        return self.sum(self.weights * values) / self.n_rows


class Ridges(ABC):
    """Some ridge regressions, one for each fit, whose penalty is chosen on held-out rows."""

    n_rows: int
    _tables: Array  # the coefficients, in whatever shape suits

    @abstractmethod
    def solve(self, penalties: Array) -> None:
        """Fit the coefficients. The last column is the intercept, and goes free."""

    @abstractmethod
    def held_out_correlation(self, tests: Array) -> float:
        """The correlation of the target with the predictions of the fits that hold each row out.

        Unlike the squared error it ignores the predictions' scale, which is set later anyway.
        """

    def search(
        self, tests: Array, penalties: Array, factors: Iterable[float], give_up: float
    ) -> tuple[float, float]:
        """Try the penalties times each falling factor, and keep the best coefficients.

        It ends once the held-out correlation is `give_up` standard errors under its best. Returns
        the best factor and its correlation.
        """
        best_factor = 0.0
        best = -math.inf
        for factor in factors:
            self.solve(np.where(penalties < FIXED_AT_ZERO, factor * penalties, FIXED_AT_ZERO))
            correlation = self.held_out_correlation(tests)
            if correlation > best:
                best_factor = factor
                best = correlation
                kept = self._tables.copy()
            elif correlation <= best - give_up * (1 - best**2) / math.sqrt(self.n_rows):
                break
        self._tables[:] = kept
        return best_factor, best


class CrossRidge(Ridges):
    """Regressions on one design, each on its own blocks of the rows.

    `trains` says whether each fit trains on each block. Tables have the shape (columns, fits). The
    core solves _core.FITS fits in one pass over the rows.
    """

    def __init__(self, share: Share, design: _core.Design, trains: Array) -> None:
        self.share = share
        self.design = design
        self.n_fits = len(trains)
        self.n_rows = share.n_rows
        self.solvers = [
            _core.RidgeSolver(design, share.comm, share.target, share.weights, fits, share.n_rows)
            for fits in self._bits(trains)
        ]
        self._tables = _core.zero_table(len(self.solvers), design.n_columns)

    def _bits(self, by_block: Array) -> Array:
        """For each pass and row, a byte with a bit for each fit."""
        return np.packbits(by_block, axis=0, bitorder="little").take(self.share.blocks, axis=1)

    def _joined(self, by_pass: Sequence[Array] | Array) -> Array:
        return np.concatenate(by_pass, axis=1)[:, : self.n_fits]

    @property
    def coefficients(self) -> Array:
        return self._joined(self._tables)

    def column_sums(self, by_row: Array, squared: bool = False) -> Array:
        """Sum weight * by_row * x, or * x**2, over each fit's rows."""
        return self._joined([solver.column_sums(by_row, squared) for solver in self.solvers])

    def solve(self, penalties: Array, most_steps: int = _MOST_STEPS) -> None:
        """Improve the present coefficients, by conjugate gradients."""
        table = np.ones((self.design.n_columns, len(self.solvers) * _core.FITS))
        table[:, : self.n_fits] = penalties
        table[-1] = 1e-9
        by_pass = np.hsplit(table, len(self.solvers))
        for solver, penalty, coefficients in zip(self.solvers, by_pass, self._tables, strict=True):
            coefficients[penalty >= FIXED_AT_ZERO] = 0
            solver.solve(np.ascontiguousarray(penalty), coefficients, _TOLERANCE, most_steps)
            coefficients[penalty >= FIXED_AT_ZERO] = 0

    def predictions(self, uses: Array) -> Array:
        """Each row's sum over some fits. `uses` says whether each fit serves each block."""
        totals = np.zeros(self.design.n_rows)
        for coefficients, bits in zip(self._tables, self._bits(uses), strict=False):
            self.design.add_predictions(coefficients, bits, totals)
        return totals

    def held_out_correlation(self, tests: Array) -> float:
        share = self.share
        times = tests.sum(axis=0)[self.share.blocks]
        is_tested = times > 0
        predicted, target = (
            np.where(is_tested, values - share.mean(values * is_tested) / share.mean(is_tested), 0)
            for values in (self.predictions(tests) / np.maximum(times, 1), share.target)
        )
        spread = math.sqrt(share.mean(predicted**2) * share.mean(target**2))
        return share.mean(predicted * target) / spread if spread > 1e-12 else 0.0

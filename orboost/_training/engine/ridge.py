"""Cross-validated ridge regressions of the rank, as each worker runs them on its share of the rows.

Every worker makes the same calls in the same order, and so all reach the same coefficients.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from ... import _core
from ..._utils.math import Array
from ..._utils.record import record
from ..data.dataset import Totals
from ..encoding.shard import RowRange

_TOLERANCE, _MOST_STEPS = 1e-5, 300  # of one solution, from that of the last penalty


@record
class Share:
    """One worker's rows. Over all the workers, the target has mean 0 and variance 1, and the weights
    mean 1: what they say of the rows' relative worth is used, but not their scale."""

    comm: _core.Communicator
    n_rows: int  # over all the workers
    target: Array
    weights: Array

    @classmethod
    def of(cls, comm: _core.Communicator, ranges: Sequence[RowRange], totals: Totals) -> "Share":
        shares, values = totals.by_rank / totals.by_rank.sum(), np.arange(len(totals.by_rank))
        centred = values - (shares * values).sum()
        by_rank = centred / np.sqrt((shares * centred**2).sum())
        weights = gather(
            ranges,
            lambda part, rows: (
                np.ones(part.n_rows)[rows] if part.weights is None else part.weights[rows]
            ),
        )
        target = gather(ranges, lambda part, rows: by_rank[part.ranks[rows]])
        return cls(comm, totals.n_rows, target, weights * (totals.n_rows / totals.by_rank.sum()))

    def sums(self, values: Array, groups: Array, n_groups: int) -> Array:
        """Over the rows of all the workers. Rounding to a grid makes the order irrelevant."""
        largest = self.comm.largest(np.abs(values).max(initial=1e-200))
        scale = math.ldexp(1.0, 52 - math.frexp(largest * self.n_rows)[1])
        return self.comm.total(np.bincount(groups, np.rint(values * scale), n_groups)) / scale

    def sum(self, values: Array) -> float:
        return float(self.sums(values, np.zeros(len(values), np.intp), 1)[0])

    def mean(self, values: Array) -> float:
        return self.sum(self.weights * values) / self.n_rows


def gather(
    ranges: Sequence[RowRange], read: Callable[[Any, slice], Array], dtype: Any = np.float64
) -> Array:
    """One value for each of a worker's rows."""
    pieces = [read(partition, slice(start, stop)) for partition, start, stop in ranges]
    return np.concatenate([np.zeros(0, dtype), *pieces], dtype=dtype)


class CrossRidge:
    """Regressions on one design, each on its own rows.

    `trains` and `tests` have a row of bytes for each FITS fits. A row's bit is set for each fit
    that trains on it, or that is tested on it. Tables have the shape (those rows, columns, FITS).
    """

    def __init__(self, share: Share, design: _core.Design, trains: Array, tests: Array) -> None:
        self.share, self.design, self.tests = share, design, tests
        self.solvers = [
            _core.RidgeSolver(design, share.comm, share.target, share.weights, fits, share.n_rows)
            for fits in trains
        ]
        self.coefficients = _core.zero_table(len(trains), design.n_columns)

    def column_sums(self, by_row: Array, squared: bool = False) -> Array:
        return np.array([solver.column_sums(by_row, squared) for solver in self.solvers])

    def solve(self, penalties: Array, most_steps: int = _MOST_STEPS) -> None:
        """From the present coefficients. The last column is the intercept, and goes free."""
        table = np.broadcast_to(penalties, self.coefficients.shape).copy()
        table[:, -1] = 1e-9
        for solver, penalty, coefficients in zip(
            self.solvers, table, self.coefficients, strict=True
        ):
            solver.solve(penalty, coefficients, _TOLERANCE, most_steps)

    def predictions(self, fits: Array) -> Array:
        """For each row, the sum over the fits that its bits name."""
        totals = np.zeros(self.design.n_rows)
        for coefficients, bits in zip(self.coefficients, fits, strict=True):
            self.design.add_predictions(coefficients, bits, totals)
        return totals

    def held_out_correlation(self) -> float:
        """Unlike the squared error it ignores the predictions' scale, which is set later anyway."""
        share, times = self.share, np.unpackbits(self.tests, axis=0).sum(axis=0)
        predicted, is_tested = self.predictions(self.tests) / np.maximum(times, 1), times > 0
        tested = share.mean(is_tested)
        predicted, target = (
            (v - share.mean(v * is_tested) / tested) * is_tested for v in (predicted, share.target)
        )
        spread = math.sqrt(share.mean(predicted**2) * share.mean(target**2))
        return share.mean(predicted * target) / spread if spread > 1e-12 else 0.0

    def search(
        self, penalties: Array, factors: Iterable[float], give_up: float
    ) -> tuple[float, float]:
        """Try the penalties times each falling factor, and keep the best coefficients.

        It ends once the held-out correlation is `give_up` standard errors under its best. Returns
        the best factor and its correlation.
        """
        best_factor, best = 0.0, -math.inf
        for factor in factors:
            self.solve(factor * penalties)
            correlation = self.held_out_correlation()
            if correlation > best:
                best_factor, best, kept = factor, correlation, self.coefficients.copy()
            elif correlation <= best - give_up * (1 - best**2) / math.sqrt(self.share.n_rows):
                break
        self.coefficients[:] = kept
        return best_factor, best

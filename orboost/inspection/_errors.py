"""Intervals from each row's influence on an estimate, with weights and groups.

To first order an estimate errs by the weighted mean of its rows' influences, so its variance is
that of such a mean (the sandwich estimator).
"""

from typing import Any

import numpy as np

from .._inputs.labels import read_labels
from .._utils.math import Array
from .._utils.record import record

# Student's 97.5% quantile, as a series in 1 / degrees of freedom (Cornish and Fisher). The last
# term is set so that one degree gives 12.706.
_STUDENT = (1.959964, 2.372272, 2.822499, 2.555850, 1.589534, 1.406)


def student_quantile(degrees: float) -> float:
    return sum(term / max(degrees, 1) ** power for power, term in enumerate(_STUDENT))


def read_groups(groups: Any, n_rows: int) -> Array | None:
    if groups is None:
        return None
    codes = read_labels(groups, "groups").coded.sorted_codes()
    if len(codes) != n_rows:
        raise ValueError(f"groups has {len(codes)} values for {n_rows} rows.")
    return codes


@record
class Sampling:
    """What was drawn independently: a group, or else a row, or else each unit of a row's count."""

    weights: Array
    groups: Array | None
    is_counted: bool

    def where(self, rows: Array) -> "Sampling":
        groups = None if self.groups is None else self.groups[rows]
        return Sampling(weights=self.weights[rows], groups=groups, is_counted=self.is_counted)

    def mean(self, values: Array) -> Any:
        return np.average(values, axis=0, weights=self.weights)

    def _sum_of_squares(self, values: Any) -> float:
        """Over the independent draws, of each one's share of the weighted mean of the values."""
        terms = self.weights * values / self.weights.sum()
        if self.groups is not None:
            return float((np.bincount(self.groups, terms) ** 2).sum())
        if self.is_counted:
            return float((terms * values).sum() / self.weights.sum())
        return float((terms**2).sum())

    @property
    def n_draws(self) -> float:
        """Kish's effective number of independent draws."""
        return 1 / self._sum_of_squares(1.0)

    def half_width(self, influences: Array, least_variance: float = 0.0) -> float:
        """Of a 95% interval, given influences that average 0. It is NaN for a single draw."""
        n = self.n_draws
        if n < 1.5:
            return np.nan
        variance = max(self._sum_of_squares(influences) * n / (n - 1), least_variance)
        return student_quantile(n - 1) * np.sqrt(variance)

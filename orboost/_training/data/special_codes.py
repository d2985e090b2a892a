"""Values such as -999 for "never", which a monotonic constraint would treat as the extreme."""

import math

import numpy as np

from ..._inputs.columns import NUMBER
from ..._inputs.label_checks import SPECIAL_CODE
from ..._inputs.schema import FEW_LEVELS
from ..._inputs.table import describe
from ..._utils.math import Array, distinct
from .dataset import Dataset

_MOST_CODES = 3  # at one end, as in -9, -8 and -7
_NEAR_SHARE = 0.1  # a code's rows are compared with this share of the others, the nearest
_LEAST_EVIDENCE = 4.0  # standard errors
_SPIKE = 5  # times the median weight of the values beside it


def refuse_special_codes(data: Dataset, monotonic: Array) -> None:
    """Refuse a constrained column with a code at an end, whose rows go the other way."""
    columns = [j for j in np.flatnonzero(monotonic).tolist() if data.schema.kinds[j] == NUMBER]
    if not columns:
        return
    sample = data.sample()
    weights = np.ones(len(sample.ranks)) if sample.weights is None else sample.weights
    for j in columns:
        column = sample.features.column(j).astype(float)
        rising = monotonic[j] * sample.ranks
        codes = [
            sign * code
            for sign in (1, -1)
            for code in _low_codes(sign * column, sign * rising, weights)
        ]
        if codes:
            raise ValueError(
                f"{describe(data.schema.names, j)} is under monotonic_cst, but its rows with "
                f"{' or '.join(f'{code + 0.0:.15g}' for code in codes)} go against that, which "
                "would flatten its effect. If that is a special code, replace it with NaN. If it is "
                "an amount, give its rows NaN here and a column of their own, or drop the constraint."
            )


def _low_codes(column: Array, rising: Array, weights: Array) -> list[float]:
    """Find the lowest values that look like codes, and whose rows are higher in `rising`."""
    values, totals = distinct(column, weights)
    n_codes = _count_codes(values, totals)
    if not n_codes:
        return []
    reach = np.cumsum(totals[n_codes:])
    last = values[n_codes + reach.searchsorted(_NEAR_SHARE * reach[-1])]
    is_near = (column >= values[n_codes]) & (column <= last)

    def mean_and_variance(rows: Array) -> tuple[float, float]:
        shares = weights[rows] / weights[rows].sum()
        return (shares * rising[rows]).sum(), (shares**2).sum() * rising.var()

    near, near_variance = mean_and_variance(is_near)
    by_code = {code: mean_and_variance(column == code) for code in values[:n_codes].tolist()}
    return [
        code
        for code, (mean, variance) in by_code.items()
        if mean - near > _LEAST_EVIDENCE * math.sqrt(variance + near_variance)
    ]


def _count_codes(values: Array, totals: Array) -> int:
    """Count the lowest values that stand apart: by a gap, by their sign or digits, or as a spike."""
    for n in range(min(_MOST_CODES, len(values) - 2), 0, -1):
        codes = values[:n]
        rest = values[n:]
        if not np.isfinite(values[[0, -1]]).all() or (codes % 1).any():
            continue
        is_far = rest[0] / 2 - codes[-1] / 2 > rest[-1] / 2 - rest[0] / 2
        is_negative = codes[-1] < 0 <= rest[0] and len(rest) > 2 * _MOST_CODES
        are_nines = all(SPECIAL_CODE.fullmatch(f"{abs(code):.0f}") for code in codes)
        is_spike = len(rest) > FEW_LEVELS and (
            totals[:n].min() > _SPIKE * np.median(totals[n : n + FEW_LEVELS])
        )
        if is_far or is_negative or are_nines or is_spike:
            return n
    return 0

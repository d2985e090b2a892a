"""Array arithmetic that gives the same bits on every processor, as NumPy's exp and BLAS do not."""

from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np

from .. import _core

Array: TypeAlias = np.ndarray[Any, Any]

_USUAL_PENALTY = 5.0  # noise over the variance of groups' means, where `agreement` is most powerful


def read_only(array: Array) -> Array:
    """A view through which the array cannot be changed."""
    view = array.view()
    view.flags.writeable = False
    return view


def exp(values: Any) -> Array:
    result = np.array(values, dtype=np.float64, order="C")
    _core.exp_in_place(result.reshape(-1))
    return result


def log(values: Any) -> Array:
    result = np.array(values, dtype=np.float64, order="C")
    _core.log_in_place(result.reshape(-1))
    return result


def logistic(values: Any) -> Array:
    # np.clip takes longer to check its arguments than a small array takes to compute.
    return 1 / (1 + exp(np.minimum(np.maximum(-values, -_core.LARGEST_LOGIT), _core.LARGEST_LOGIT)))


def from_cumulative(cumulative: Array) -> Array:
    """Each rank's probability, from rows of P(y <= k) for every rank but the highest."""
    probabilities = np.ones((*cumulative.shape[:-1], cumulative.shape[-1] + 1))
    probabilities[..., :-1] = cumulative
    probabilities[..., 1:] -= cumulative
    return probabilities


def on_grid(values: Array) -> Array:
    """Round terms as the core does, so that they add up to the same potential in any order."""
    return np.rint(values * _core.POTENTIAL_GRID) / _core.POTENTIAL_GRID


def midpoints(low: Array, high: Array) -> Array:
    """A cut for each pair of values, with low <= cut < high."""
    with np.errstate(invalid="ignore"):
        middle = 0.5 * low + 0.5 * high
    return np.where((low <= middle) & (middle < high), middle, low)


def starts_of(sizes: Any) -> Array:
    """Where each of these runs starts, and where the last one ends."""
    return np.concatenate([[0], np.cumsum(sizes, dtype=np.intp)]).astype(np.intp)


def means_by_row(values: Array, rows: Array, n_rows: int, absent: float) -> Array:
    """Each row's mean over the entries of `values`, numbers or vectors, that `rows` gives to it."""
    sums = np.zeros((n_rows, *values.shape[1:]))
    np.add.at(sums, rows, values)
    return as_means(sums, rows, absent)


def as_means(sums: Array, rows: Array, absent: float) -> Array:
    """Divide each row's sum, in place, by the number of times that `rows` has it."""
    times = np.bincount(rows, minlength=len(sums))
    sums[times == 0] = absent
    np.divide(sums.T, np.maximum(times, 1), out=sums.T)
    return sums


def slices(n: int, size: int = 2**15) -> Iterator[slice]:
    """Cut n rows into runs, so that the work on each needs little memory."""
    return (slice(start, min(start + size, n)) for start in range(0, n, size))


def run_starts(ordered: Array) -> Array:
    """Where each run of equal values starts."""
    is_start = np.ones(len(ordered), bool)
    is_start[1:] = ordered[1:] != ordered[:-1]
    return np.flatnonzero(is_start)


def distinct(values: Array, weights: Array | None) -> tuple[Array, Array]:
    """The distinct values other than NaN, in order, and the weight of each."""
    if weights is None:
        ordered = np.sort(values)
    else:
        order = np.argsort(values)
        ordered = values[order]
        weights = weights[order]
    n = int(np.searchsorted(ordered, ordered.dtype.type(np.nan)))
    starts = run_starts(ordered[:n])
    bounds = np.append(starts, n)
    totals = bounds if weights is None else np.append(0, np.cumsum(weights))[bounds]
    return ordered[starts].astype(np.float64) + 0.0, np.diff(totals).astype(np.float64)


def quantile_indices(weights: Array, fractions: Any) -> Any:
    """The first place at which each fraction of the total weight is reached."""
    totals = np.cumsum(weights)
    return np.minimum(np.searchsorted(totals, fractions * totals[-1]), len(totals) - 1)


def agreement(n: Array, first: Array, second: Array, fourth: Array) -> float:
    """Test whether centred values of one group agree. Returns standard errors.

    It takes each group's size and its sums of those powers, and adds up the products of all the pairs
    of values that share a group. Each group's sum is divided by its size plus a penalty, or a giant
    would drown the others.
    """
    weights = np.where(n > 1, 1 / (n + _USUAL_PENALTY), 0)
    variance = 2 * (weights**2 * (second**2 - fourth)).sum()
    return (weights * (first**2 - second)).sum() / np.sqrt(variance) if variance > 1e-14 else 0.0


def solve(matrix: Array, target: Array) -> Array:
    """Solve a small positive definite system, for a vector or for each column of a matrix."""
    system = np.column_stack([matrix, target])
    for k in range(len(target)):
        pivot = system[k] / max(system[k, k], 1e-12)
        system -= system[:, k, None] * pivot
        system[k] = pivot
    return system[:, len(target) :].reshape(target.shape)

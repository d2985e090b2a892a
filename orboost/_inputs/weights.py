"""Checking row weights and class weights."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .._utils.errors import InputError
from .._utils.math import Array
from .columns import Coded, is_number, unwrap
from .labels import label_list, one_column
from .schema import shortlist

FEWEST_EFFECTIVE_ROWS = 16  # from which holding rows out can tell anything


def read_numbers(values: Any, what: str) -> Array:
    """One finite number a row."""
    data = unwrap(one_column(values, what), what)
    if isinstance(data, Coded):
        strays = [level for level in data.levels if not is_number(level)]
        if strays:
            raise TypeError(f"{what} must hold numbers, but it holds {strays[0]!r}.")
        data = data.translate([float(level) for level in data.levels])
    if data.dtype.kind in "mM":
        raise TypeError(f"{what} must hold numbers, not {data.dtype}.")
    numbers = data.astype(np.float64, copy=False)
    if not np.isfinite(numbers).all():
        row = int(np.isfinite(numbers).argmin())
        raise InputError(
            what, f"must be finite, with no NaN or infinity, but row {row} holds {numbers[row]}."
        )
    return numbers


def read_weights(weights: Any, n_rows: int, what: str = "sample_weight") -> Array | None:
    if weights is None:
        return None
    numbers = read_numbers(np.full(n_rows, float(weights)) if is_number(weights) else weights, what)
    if len(numbers) != n_rows:
        raise ValueError(f"{what} has {len(numbers)} values for {n_rows} rows.")
    if n_rows and numbers.min() < 0:
        row = int(numbers.argmin())
        raise InputError(what, f"must not be negative, but row {row} holds {numbers[row]}.")
    return numbers


def all_zero_error(what: str = "sample_weight") -> ValueError:
    return InputError(what, "is zero for every row.", "At least one weight must be positive.")


def relative_weights(weights: Any, n_rows: int) -> Array:
    """For measures that ignore the weights' scale. Their sum cannot overflow."""
    numbers = read_weights(weights, n_rows)
    if numbers is None:
        return np.ones(n_rows)
    if not numbers.any():
        raise all_zero_error()
    return np.ldexp(numbers, -np.frexp(numbers.max())[1])


def effective_size(weights: Array) -> float:
    """Kish's: how many rows of equal weight would give as precise a mean."""
    return float(weights.sum() ** 2 / (weights**2.0).sum())


def class_factors(class_weight: Any, classes: Array, totals: Array) -> Array:
    """What class_weight multiplies each rank's rows by."""
    if not isinstance(class_weight, Mapping):
        return totals.sum() / (
            np.count_nonzero(totals) * np.where(totals > 0, totals, totals.max())
        )
    labels = label_list(classes)
    for label, weight in class_weight.items():
        if not is_number(weight) or not 0 <= weight < 1e100:
            raise ValueError(f"class_weight[{label!r}] must be a number from 0 up, not {weight!r}.")
        # A fold may lack a label, so a stray one is a mistake only if some label has no weight.
        if label not in labels and not all(known in class_weight for known in labels):
            raise ValueError(
                f"class_weight names {label!r}, but the ranks are {shortlist(labels)}."
            )
    factors = np.array([float(class_weight.get(label, 1)) for label in labels])
    if not (factors * totals).any():
        raise all_zero_error("class_weight")
    return factors

"""The linear family's part of an ensemble: one weighted sum of standardised inputs."""

from dataclasses import field

import numpy as np

from .. import _core
from .._inputs.features import Features, rows_a_block
from .._utils.math import Array
from .._utils.record import record

# Times an input, a multiple of 1 / this lies on the potentials' grid, so the sum is exact.
_COEFFICIENT_GRID = _core.POTENTIAL_GRID / _core.INPUT_GRID


def on_coefficient_grid(values: Array) -> Array:
    return np.rint(values * _COEFFICIENT_GRID) / _COEFFICIENT_GRID


def standardise_entries(inputs: Array, indices: Array, values: Array) -> Array:
    """The core's steps, for numeric inputs that are centred on zero and are not squashed."""
    with np.errstate(over="ignore"):
        z = np.nan_to_num((0.5 * values) / (0.5 * inputs["scale"][indices]))
    limits = np.minimum(inputs["limit"], _core.INPUT_LIMIT)[indices]
    return np.rint(np.clip(z, -limits, limits) * _core.INPUT_GRID) / _core.INPUT_GRID


@record
class RidgeTerm:
    """It counts as one term, or as none if it has no inputs."""

    inputs: Array = field(default_factory=lambda: np.zeros(0, _core.INPUT))
    coefficients: Array = field(default_factory=lambda: np.zeros(0))

    def __len__(self) -> int:
        return min(len(self.inputs), 1)

    def scaled(self, factor: float) -> "RidgeTerm":
        return RidgeTerm(self.inputs, on_coefficient_grid(self.coefficients * factor))

    @property
    def magnitudes(self) -> Array:
        return np.abs(self.coefficients).sum(keepdims=True)[: len(self)] * _core.INPUT_LIMIT

    def add_sparse(self, features: Features, start: int, stop: int, potential: Array) -> None:
        """Add to the potentials of some rows of a sparse matrix, at the cost of its non-zeros."""
        inputs = self.inputs
        skips_zeros = (inputs["level"] == _core.NUMBER_INPUT) & (inputs["center"] == 0)
        skips_zeros &= (inputs["squash"] == 0) & features.is_stored_sparse(inputs["feature"])
        sparse = inputs[skips_zeros]
        dense = inputs[~skips_zeros]
        rows, indices, values = features.entries(start, stop, sparse["feature"])
        terms = (
            standardise_entries(sparse, indices, values) * self.coefficients[skips_zeros][indices]
        )
        potential += np.bincount(rows, terms, stop - start)
        columns, dense["feature"] = np.unique(dense["feature"], return_inverse=True)
        size = rows_a_block(len(columns))
        if not len(columns):
            return
        for first in range(start, stop, size):
            block = features.block(first, min(first + size, stop), columns)
            _core.add_linear(
                block, dense, self.coefficients[~skips_zeros], potential[first - start :]
            )

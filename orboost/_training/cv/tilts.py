"""The tilts of one column's levels, from the weight of each rank that they had and were expected to."""

import numpy as np

from ... import _core
from ..._model.adjustments.response_style import NEWTON_STEPS, TILT_GRID, Tilts
from ..._model.effects.table import UNSEEN, LevelTable
from ..._utils.math import Array, solve

# The tilts' covariance is estimated by so many rounds of EM, on so many of the commonest levels. It
# starts from this variance, and is drawn towards its own diagonal by as much as one level a rank.
_EM_ROUNDS = 10
_EM_LEVELS = 1000
_FIRST_VARIANCE = 0.5


def fit_level_tilts(
    observed: Array, expected: Array, precision: Array, start: Array | None = None
) -> Array:
    """Find the most probable tilts. The tables have a row for each level, and a column for each rank."""
    tilts = np.zeros(observed.shape) if start is None else start.copy()
    _core.fit_tilts(observed, expected, precision, tilts, NEWTON_STEPS)
    return tilts


def tilts_for_new_rows(
    j: int, observed: Array, expected: Array, precision: Array, start: Array | None = None
) -> Tilts:
    expected[UNSEEN:] = 0
    values = fit_level_tilts(observed, expected, precision, start)
    tables = {"values": values, "observed": observed, "expected": expected}
    arrays = {
        name: np.array(np.rint(table * TILT_GRID) / TILT_GRID, np.float32)
        for name, table in tables.items()
    }
    return Tilts(LevelTable((j,), arrays), precision)


def tilt_precision(observed: Array, expected: Array) -> Array:
    """The inverse of the tilts' covariance, by EM with Laplace's approximation."""
    observed, expected = (table[:UNSEEN][:_EM_LEVELS] for table in (observed, expected))
    identity = np.eye(observed.shape[1])
    tilts = np.zeros(observed.shape)
    precision = identity / _FIRST_VARIANCE
    shrinkage = len(identity) / (len(tilts) + len(identity))
    for _ in range(_EM_ROUNDS):
        covariance = np.zeros(identity.shape)
        _core.fit_tilts(observed, expected, precision, tilts, NEWTON_STEPS, covariance)
        covariance += (tilts[:, :, None] * tilts[:, None]).sum(axis=0)
        covariance *= (1 - shrinkage * (1 - identity)) / len(tilts)
        precision = np.ascontiguousarray(solve(covariance + 1e-4 * identity, identity))
    return precision

"""What a model that was fitted in time knows of the present, and the columns that it makes of it.

A row is predicted from all that the model knows. If its time is earlier, or missing, it is taken to
happen now. _training/effects/history.py makes the same columns of the training rows.
"""

from typing import Any

import numpy as np

from .._utils.math import Array, log
from .._utils.record import record

# The columns of a level's `recent` row: its effect as its last few rows have it, and as its last few
# dozen do; their mean squared surprise; and the time of the last, or NaN.
FAST, SLOW, SQUARE, LAST = range(4)

# The roles of derived columns: for each column of levels, and then once.
LEVEL_ROLES = FAST_CHANGE, SLOW_CHANGE, LEVEL_SPREAD, LEVEL_GAP = (
    "fast_change", "slow_change", "level_spread", "level_gap",
)  # fmt: skip
CLOCK_ROLES = OVERALL_LEVEL, MODEL_GAP = "overall_level", "model_gap"


@record
class Clock:
    """The time of the latest row, and the running mean of what nothing else explains."""

    feature: int
    now: float
    unit: float  # the mean time between two training rows
    level: float
    gain: float  # the share that a row of weight 1 has in `level`

    def gaps(self, later: Array, earlier: Array | float) -> Array:
        """log(1 + the time between, in units). It is NaN where nothing came earlier."""
        spans = np.minimum(later / self.unit - earlier / self.unit, 1e300)
        return np.where(np.isnan(spans), np.nan, log(1 + spans))

    def level_values(self, j: int, effects: Array, recent: Array, times: Array) -> dict[Any, Array]:
        """One column's derived columns, from each row's effect and `recent` row as they stood."""
        return {
            (FAST_CHANGE, j): recent[:, FAST] - effects,
            (SLOW_CHANGE, j): recent[:, SLOW] - effects,
            (LEVEL_SPREAD, j): recent[:, SQUARE],
            (LEVEL_GAP, j, self.feature): self.gaps(times, recent[:, LAST]),
        }

    def values(self, times: Array, level: Array | float, last: Array | float) -> dict[Any, Array]:
        """The other derived columns, from the overall level and the last known row's time."""
        return {
            (OVERALL_LEVEL, self.feature): np.broadcast_to(level, times.shape),
            (MODEL_GAP, self.feature): self.gaps(times, last),
        }

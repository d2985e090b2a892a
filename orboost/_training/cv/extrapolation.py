"""Finding the range of each effect that a model knows, and what a step beyond it is worth."""

import numpy as np

from ..._model.adjustments.extrapolation import Extrapolation
from ..._model.calibration import Calibration
from ..data.dataset import Dataset

_TAIL = 0.005  # of the training rows at each end of a column, which are too few to teach the trees
_LEAST_RISE = 0.05  # of the standardised rank with the potential, which bounds the slope


def fit_extrapolation(data: Dataset, calibration: Calibration) -> Extrapolation | None:
    """None, unless the model can be updated. Every effect that it has now lies inside its range."""
    effects = data.effects
    baseline = data.effects.baseline
    table = calibration.held_out
    columns = [column for column in effects.columns if column.is_additive]
    if baseline is None or table is None or not columns:
        return None
    sample = data.sample().features
    ranges = []
    for column in columns:
        trained = np.sort(sample.column(column.index))
        tail = int(_TAIL * len(trained))
        now = effects.owner_of(column).all_values(column)
        ranges.append((min(trained[tail], now.min()), max(trained[-1 - tail], now.max())))
    lows, highs = np.array(ranges, np.float64).T.copy()
    cumulative = calibration.link.cumulative(table.centers)
    rises = (cumulative * (1 - cumulative) * np.diff(baseline.targets)).sum(axis=1)
    rise = calibration.link.slope * float(np.average(rises, weights=table.counts.sum(axis=1)))
    indices = np.array([column.index for column in columns], np.int64)
    return Extrapolation(indices, lows, highs, slope=1 / max(rise, _LEAST_RISE))

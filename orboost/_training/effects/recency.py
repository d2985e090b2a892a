"""Derived columns in time: each training row's come from earlier rows alone.

One pass in time order keeps each level's state after every row. A row then reads the state as it
stood at its cutoff: for some rows just before their own time, and for the rest long before, since a
model that is being served may or may not have been updated lately.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..._model.effects.base import ByRole, rows_of
from ..._model.effects.baseline import Baseline
from ..._model.effects.intercepts import (
    EFFECT,
    LEVEL_EFFECT,
    LEVEL_SIZE,
    RECENT,
    ROWS,
    Intercepts,
    absorb,
)
from ..._model.effects.recency import LAST, SQUARE, Clock, Recency
from ..._model.effects.table import UNSEEN, LevelTable
from ..._utils.math import Array, starts_of
from ..data.partition import Partition
from .cutoffs import last_known
from .fitting import VARIANCE, Fitting, fixed
from .intercepts import baseline_of

# The overall level is about the mean of the latest rows: this share of them, but at least so many.
_OVERALL_SHARE = 0.05
_FEWEST_OVERALL_ROWS = 100
_LARGEST_SIZE = 1e30  # rows; in time there is no cap


def fit_recency(fitting: Fitting) -> Fitting:
    """In time, give each row derived columns from earlier rows alone."""
    data = fitting.data
    mixed = fitting.mixed
    if fitting.cutoffs is None or mixed is None:
        return fitting
    baseline = baseline_of(data, mixed)
    chosen = [column.for_new_rows for column in mixed.levels]
    assert data.time_feature is not None
    effect, views = data.train.partitions.in_one_piece(
        replay, data.time_feature, chosen, baseline, fitting.cutoffs
    )
    if chosen:
        data = replace(data, effects=replace(data.effects, baseline=baseline))
    return replace(fitting, data=data).with_effect(effect, fixed(views), has_variance=True)


def replay(
    partition: Partition,
    time_feature: int,
    levels: Sequence[Intercepts],
    baseline: Baseline,
    cutoffs: Array,
) -> tuple[Recency, ByRole]:
    """Take in the training rows from the start, with the penalties of these levels.

    Returns the effect as it is at the end, and the rows' derived columns and posterior variances.
    """
    n = partition.n_rows
    unit = baseline.row_weight
    features = partition.features
    weights = partition.row_weights()
    times = features.column(time_feature).astype(np.float64)
    tick = float(times[-1] / n - times[0] / n)
    horizon = max(_OVERALL_SHARE * n, _FEWEST_OVERALL_ROWS)
    clock = Clock(
        feature=time_feature, now=float(times[-1]), unit=max(tick, 1e-300) if tick else 1.0,
        level=0.0, gain=1 / (horizon * unit),
    )  # fmt: skip
    codes = [column.table.codes(rows_of(features)) for column in levels]
    starts = starts_of([len(column.table["effects"]) for column in levels])
    blank = np.zeros(RECENT.stop)
    blank[RECENT][[SQUARE, LAST]] = (
        levels[0].precision.noise if levels and levels[0].precision else 1,
        np.nan,
    )
    states = np.tile(blank, (starts[-1], 1))
    trail = np.empty((len(levels), n, len(blank)))
    is_fixed = np.isin(np.arange(len(states)), starts[1:] + UNSEEN)
    indices = np.ascontiguousarray(np.reshape(codes, (len(codes), n)).T + starts[:-1], np.intp)
    targets = baseline.residuals(partition.ranks, features.column) - baseline.intercept
    rows = indices, targets, weights * (unit / weights.mean()), times
    overall = absorb(levels, rows, (clock.level, clock.gain), states, is_fixed, trail)
    values = clock.values(times, np.append(0, overall)[cutoffs], np.append(np.nan, times)[cutoffs])
    finished = []
    variance = np.zeros(n)
    for column, entries, after, final in zip(
        levels, codes, trail, np.split(states, starts[1:]), strict=False
    ):
        assert column.precision is not None
        precision = replace(column.precision, size_rule=np.array([1 / unit, 0.0, _LARGEST_SIZE]))
        known = last_known(entries, cutoffs, np.arange(n))
        j = column.features[0]
        state = np.where(known[:, None] < 0, blank, after[known])
        values[LEVEL_EFFECT, j] = state[:, EFFECT]
        values[LEVEL_SIZE, j] = precision.sizes(state[:, ROWS])
        values |= clock.level_values(j, state[:, EFFECT], state[:, RECENT], times)
        variance += precision.variances(np.where(entries < len(final) + UNSEEN, state[:, ROWS], 0))
        arrays = {
            "effects": final[:, EFFECT].astype(np.float32),
            "sizes": precision.sizes(final[:, ROWS]).astype(np.float32),
            "rows": final[:, ROWS].astype(np.float32),
            "recent": np.ascontiguousarray(final[:, RECENT]),
        }
        finished.append(Intercepts(LevelTable((j,), arrays), column.variance, precision))
    views = {key: by_row[None] for key, by_row in (values | {(VARIANCE,): variance}).items()}
    return Recency(tuple(finished), replace(clock, level=float(overall[-1]))), views

"""Derived columns in time: each training row's come from earlier rows alone.

One pass in time order keeps each level's state after every row. A row then reads the state as it
stood at its cutoff: for some rows just before their own time, and for the rest long before, since a
model that is being served may or may not have been updated lately.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ... import _core
from ..._model.clock import LAST, SQUARE, Clock
from ..._model.effects import LEVEL_EFFECT, LEVEL_SIZE, ByRole
from ..._model.levels import UNSEEN, Baseline, LevelEffects
from ..._utils.math import Array, exp, log, starts_of
from ..data.dataset import Dataset
from ..engine.ridge import Share
from ..held_out.forward import N_BLOCKS
from .latent import Posterior

EFFECT, ROWS, RECENT = 0, 1, slice(2, 6)  # the columns of a state, as in src/effects/absorb.pxi

# This share of the rows know every earlier one. The others lag by a number of rows that is uniform
# in its logarithm, up to that share of all the rows.
_FRESH_SHARE, _LONGEST_LAG_SHARE = 0.35, 0.25
# The overall level is about the mean of the latest rows: this share of them, but at least so many.
_OVERALL_SHARE, _FEWEST_OVERALL_ROWS = 0.05, 100
_LARGEST_SIZE = 1e30  # rows; in time there is no cap


def draw_cutoffs(times: Array, seed: int) -> Array:
    """How many rows each row knows. The times rise, and equal ones do not see each other."""
    n = len(times)
    draws = (_core.hash_rows(seed, 0, n) / _core.DRAW_RANGE - _FRESH_SHARE) / (1 - _FRESH_SHARE)
    lags = np.where(draws < 0, 0, exp(draws * log(max(_LONGEST_LAG_SHARE * n, 1))))
    firsts = times.searchsorted(times)
    return firsts[np.maximum(firsts - lags.astype(np.intp), 0)]


def last_known(codes: Array, cutoffs: Array, rows: Array) -> Array:
    """For some rows, the last row before each one's cutoff that has its code; or -1."""
    order, n = np.argsort(codes, kind="stable"), len(codes)
    keys = codes[order].astype(np.int64) * n + order
    places = keys.searchsorted(codes[rows].astype(np.int64) * n + cutoffs[rows]) - 1
    return np.where((places >= 0) & (codes[order[places]] == codes[rows]), order[places], -1)


def absorb(
    levels: Sequence[LevelEffects],
    rows: tuple[Array, Array, Array, Array],
    clock: Clock | None,
    states: Array,
    is_fixed: Array,
    trail: Array | None = None,
) -> Array:
    """Take rows into their levels' states: their places in those, targets, weights and times.

    Returns the overall level after each.
    """
    precisions = [column.precision for column in levels if column.precision]
    penalties = np.array([precision.penalty for precision in precisions])
    noise = precisions[0].prior * precisions[0].penalty if precisions else 1.0
    level, gain = (clock.level, clock.gain) if clock else (0.0, 0.0)
    return _core.absorb_effects(
        *rows, penalties, noise, level, gain, states, is_fixed.view(np.uint8), trail
    )


def replay_factors(
    posterior: Posterior, codes: list[Array], share: Share, cutoffs: Array
) -> tuple[Array, Array]:
    """Each row's score and product, from its two levels' factors as they stood at its cutoff.

    A block of time starts from the fit on those before it, and its rows are then absorbed in turn,
    as they are by a model that is refitted now and then and updated between. The first has no fit.
    """
    n, sizes = len(cutoffs), [len(table) for table in posterior.means]
    means, variances = np.vstack(posterior.means), np.vstack(posterior.variances)
    places = np.column_stack([codes[0], codes[1] + sizes[0]]).astype(np.intp)
    is_fixed = np.concatenate([np.arange(size) >= size + UNSEEN for size in sizes]).view(np.uint8)
    trail, starts = (
        np.zeros((n, 2, means.shape[1]), np.float32),
        share.blocks.searchsorted(range(N_BLOCKS + 1)),
    )
    for block in range(1, N_BLOCKS):
        rows, noise = slice(*starts[block : block + 2]), 1 / posterior.noise_precisions[block]
        mean, variance = (np.array(table[:, :, block], np.float64) for table in (means, variances))
        _core.absorb_factors(
            places[rows],
            share.target[rows],
            share.weights[rows],
            noise,
            mean,
            variance,
            is_fixed,
            trail[rows],
        )
    means[:, :, 0] = 0  # that fit has seen every row
    fits, sides = share.blocks[cutoffs], []
    for side in (0, 1):
        known = last_known(codes[side], cutoffs, np.arange(n))
        is_absorbed = (known >= starts[fits])[:, None]
        sides.append(np.where(is_absorbed, trail[known, side], means[places[:, side], :, fits]))
    product = (sides[0][:, 1:] * sides[1][:, 1:]).sum(axis=1, dtype=np.float64)
    return product + sides[0][:, 0] + sides[1][:, 0], product


def replay(
    data: Dataset, levels: Sequence[LevelEffects], baseline: Baseline, cutoffs: Array
) -> tuple[tuple[LevelEffects, ...], Clock, ByRole, Array]:
    """Take in the training rows from the start, with the penalties of these levels.

    Returns the levels and the clock at the end, and the rows' derived columns and uncertainty.
    """
    assert data.time_feature is not None
    partition, n, unit = data.partition, data.train.n_rows, baseline.row_weight
    features, weights = partition.features, partition.row_weights()
    times = features.column(data.time_feature).astype(np.float64)
    tick, horizon = (
        float(times[-1] / n - times[0] / n),
        max(_OVERALL_SHARE * n, _FEWEST_OVERALL_ROWS),
    )
    clock = Clock(
        feature=data.time_feature, now=float(times[-1]), unit=max(tick, 1e-300) if tick else 1.0,
        level=0.0, gain=1 / (horizon * unit),
    )  # fmt: skip
    codes = [column.codes(features.level_codes) for column in levels]
    starts = starts_of([len(column.effects) for column in levels])
    blank = np.zeros(RECENT.stop)
    blank[RECENT][[SQUARE, LAST]] = (
        levels[0].precision.noise if levels and levels[0].precision else 1,
        np.nan,
    )
    states, trail = np.tile(blank, (starts[-1], 1)), np.empty((len(levels), n, len(blank)))
    is_fixed = np.isin(np.arange(len(states)), starts[1:] + UNSEEN)
    places = np.ascontiguousarray(np.reshape(codes, (len(codes), n)).T + starts[:-1], np.intp)
    targets = baseline.residuals(partition.ranks, features.column) - baseline.intercept
    rows = places, targets, weights * (unit / weights.mean()), times
    overall = absorb(levels, rows, clock, states, is_fixed, trail)
    values = clock.values(times, np.append(0, overall)[cutoffs], np.append(np.nan, times)[cutoffs])
    finished, uncertainty = [], np.zeros(n)
    for column, entries, after, final in zip(
        levels, codes, trail, np.split(states, starts[1:]), strict=False
    ):
        assert column.precision is not None
        precision = replace(
            column.precision,
            rows=final[:, ROWS].astype(np.float32),
            size_rule=(1 / unit, 0.0, _LARGEST_SIZE),
        )
        known, j = last_known(entries, cutoffs, np.arange(n)), column.features[0]
        state = np.where(known[:, None] < 0, blank, after[known])
        values[LEVEL_EFFECT, j], values[LEVEL_SIZE, j] = (
            state[:, EFFECT],
            precision.sizes(state[:, ROWS]),
        )
        values |= clock.level_values(j, state[:, EFFECT], state[:, RECENT], times)
        uncertainty += precision.variances(
            np.where(entries < len(final) + UNSEEN, state[:, ROWS], 0)
        )
        effects, sizes = (
            v.astype(np.float32) for v in (final[:, EFFECT], precision.sizes(final[:, ROWS]))
        )
        recent = np.ascontiguousarray(final[:, RECENT])
        finished.append(
            replace(column, effects=effects, sizes=sizes, precision=precision, recent=recent)
        )
    views = {key: by_row[None] for key, by_row in values.items()}
    return tuple(finished), replace(clock, level=float(overall[-1])), views, uncertainty

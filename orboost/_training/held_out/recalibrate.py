"""Setting a fitted model's probabilities, intervals and thresholds again, on other rows."""

from dataclasses import replace
from typing import Any

import numpy as np

from ..._inputs.labels import check_two_ranks, true_ranks
from ..._model.model import Model
from ..._model.prediction import Prediction, row_logits
from ..._model.score_histogram import count_rows
from ..._model.thresholds import Cost
from ..._model.varying import shifted_cumulative
from ..._utils.math import Array
from ..._utils.warn import warn
from ..data.prepare import warn_of_thin_rows
from ..data.weighing import as_observations
from .calibrate import calibrate_folds, calibrate_shifts, decide, with_row_depths
from .scores import HeldOut, count_given

_NEWTON_STEPS = 12  # each of at most 1 in log-odds


def recalibrated(
    prediction: Prediction, hashes: Array, y: Any, sample_weight: Any, cost: Cost | None
) -> Model:
    """The model, calibrated on the rows of this prediction, whose features have these hashes."""
    model, n_ranks = prediction.model, len(prediction.model.classes)
    ranks = true_ranks(y, model.classes, len(prediction.potential))
    weights, is_counted = as_observations(sample_weight, ranks, hashes, model.schema)
    rows = np.flatnonzero(weights)
    potential, ranks, weights = prediction.potential[rows], ranks[rows], weights[rows]
    totals = np.bincount(ranks, weights, n_ranks)
    check_two_ranks(totals, model.classes)
    table = count_rows(potential, ranks, weights, n_ranks).compact()
    expected = model.link.expected(table).counts.sum(axis=0)
    expected = np.where(expected > 1e-9 * expected.sum(), expected, 0)
    warn_of_thin_rows("y", totals, float(totals.sum()), expected, model.classes)
    per_count = np.ones(n_ranks) if is_counted else None
    observations = count_given(ranks, weights, n_ranks, per_count)
    held_out = HeldOut.of(rows, np.zeros_like(rows), ranks, weights, observations)
    calibration = calibrate_folds(held_out, potential, expected, model.ensemble, model.link)
    if calibration.link.slope == 0 < model.link.slope:
        warn(
            "On these rows the rank does not rise with the model's potential, so the copy gives "
            "about the same answer for every row. Check that y is in the order of classes_."
        )
    varying, adjustments = model.varying, (prediction.offsets, prediction.factors)
    if varying is not None or any(values is not None for values in adjustments):
        logits = row_logits(calibration.link, prediction.potential, *adjustments)[rows]
        if varying is not None and prediction.shifts is not None:
            logits += prediction.shifts[rows]
            change = _intercepts(logits, ranks, held_out.weights)
            shifts = replace(varying.shifts, intercepts=varying.shifts.intercepts + change)
            logits += change
            varying = calibrate_shifts(shifts, logits, held_out)
        calibration = with_row_depths(calibration, logits, held_out)
    thresholds, varying = decide(calibration, varying, cost, model.ensemble)
    return replace(model, thresholds=thresholds, calibration=calibration, varying=varying)


def _intercepts(logits: Array, ranks: Array, weights: Array) -> Array:
    """What to add to each boundary's logits, so that it is passed as often as it should be."""
    is_below, change = ranks[:, None] <= np.arange(logits.shape[1]), np.zeros(logits.shape[1])
    for _ in range(_NEWTON_STEPS):  # with a standard normal prior
        chances = shifted_cumulative(logits, change)
        excess = (weights[:, None] * (is_below - chances)).sum(axis=0) - change
        change += np.clip(excess / ((weights[:, None] * chances * (1 - chances)).sum(0) + 1), -1, 1)
    return change

"""Setting a fitted model's probabilities, intervals and thresholds again, on other rows."""

from dataclasses import replace
from typing import Any

import numpy as np

from ..._inputs.labels import check_two_ranks, label_list, true_ranks
from ..._inputs.schema import shortlist
from ..._model.adjustments.varying import shifted_cumulative
from ..._model.model import Model
from ..._model.prediction import Prediction, row_logits
from ..._model.score_histogram import count_rows
from ..._model.thresholds import Cost, fall_with_rank
from ..._utils.math import Array
from ..data.weighing import as_observations
from .calibrate import calibrate_folds, calibrate_shifts, decide, with_row_conformity
from .eval_set import COMMON_RANK_SHARE
from .scores import HeldOut, count_given

_MOST_EXPECTED_ABSENT = 10  # rows; chance leaves out so many about once in 20,000 times
_NEWTON_STEPS = 12  # each of at most 1 in log-odds


def recalibrated(
    prediction: Prediction, hashes: Array, y: Any, sample_weight: Any, cost: Cost | None
) -> Model:
    """The model, calibrated on the rows of this prediction, whose features have these hashes."""
    model = prediction.model
    n_ranks = len(prediction.model.classes)
    ranks = true_ranks(y, model.classes, len(prediction.potential))
    weights, is_counted = as_observations(sample_weight, ranks, hashes, model.schema)
    rows = np.flatnonzero(weights)
    potential = prediction.potential[rows]
    ranks = ranks[rows]
    weights = weights[rows]
    totals = np.bincount(ranks, weights, n_ranks)
    check_two_ranks(totals, model.classes)
    table = count_rows(potential, ranks, weights, n_ranks).compact()
    expected = model.link.expected(table).counts.sum(axis=0)
    expected = np.where(expected > 1e-9 * expected.sum(), expected, 0)
    _refuse_absent_ranks(totals, expected, model.classes)
    order = np.argsort(potential, kind="stable")
    if model.link.slope > 0 and fall_with_rank(potential[order], ranks[order], weights[order]):
        raise ValueError(
            "On these rows the rank falls as the model's potential rises. Check that y is on the "
            "scale of classes_, and not on its reverse, and that it is in the order of X's rows."
        )
    if model.sketch is not None and model.sketch.recognises(hashes[rows], ranks):
        raise ValueError(
            "Many of these are the model's training rows, on which it would be calibrated to be far "
            "too sure. Pass recalibrate held-out rows alone, which the model has not seen."
        )
    per_count = np.ones(n_ranks) if is_counted else None
    observations = count_given(ranks, weights, n_ranks, per_count)
    held_out = HeldOut.of(rows, np.zeros_like(rows), ranks, weights, observations)
    calibration = calibrate_folds(held_out, potential, expected, model.ensemble, model.link)
    factors = prediction.factors
    parts = []
    unknown = None if prediction.unknown is None else prediction.unknown[rows]
    for adjustment in model.adjustments:  # the new link allows for these rows' own unknown values
        part, scale = adjustment.recalibrated(unknown, weights)
        parts.append(part)
        factors = None if factors is None else factors * scale
    model = replace(model, adjustments=tuple(parts))
    varying = model.varying
    adjustments = prediction.offsets, factors
    if varying is not None or any(values is not None for values in adjustments):
        logits = row_logits(calibration.link, prediction.potential, *adjustments)[rows]
        if varying is not None and prediction.shifts is not None:
            logits += prediction.shifts[rows]
            change = _intercepts(logits, ranks, held_out.weights)
            shifts = replace(varying.shifts, intercepts=varying.shifts.intercepts + change)
            logits += change
            varying = calibrate_shifts(shifts, logits, held_out)
        calibration = with_row_conformity(calibration, logits, held_out)
    thresholds, varying = decide(calibration, varying, cost, model.ensemble)
    return replace(model, thresholds=thresholds, calibration=calibration, varying=varying)


def _refuse_absent_ranks(totals: Array, expected: Array, classes: Array) -> None:
    """Refuse rows that lack a common rank beyond chance, given the model's expected shares."""
    shares = expected / expected.sum()
    is_absent = (totals == 0) & (shares > COMMON_RANK_SHARE)
    if shares[is_absent].sum() * totals.sum() >= _MOST_EXPECTED_ABSENT:
        raise ValueError(
            f"y lacks the ranks {shortlist(label_list(classes[is_absent]))}, which the model expects "
            f"in {shares[is_absent].sum():.0%} of these rows, so the copy would hardly ever predict "
            "them. Pass rows that were not chosen by their label."
        )


def _intercepts(logits: Array, ranks: Array, weights: Array) -> Array:
    """What to add to each boundary's logits, so that it is passed as often as it should be."""
    is_below = ranks[:, None] <= np.arange(logits.shape[1])
    change = np.zeros(logits.shape[1])
    for _ in range(_NEWTON_STEPS):  # with a standard normal prior
        probabilities = shifted_cumulative(logits, change)
        excess = (weights[:, None] * (is_below - probabilities)).sum(axis=0) - change
        change += np.clip(
            excess / ((weights[:, None] * probabilities * (1 - probabilities)).sum(0) + 1), -1, 1
        )
    return change

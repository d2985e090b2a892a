"""Setting a fitted model's probabilities, intervals and thresholds again, on other rows."""

from dataclasses import replace
from typing import Any

import numpy as np

from ..._inputs.labels import check_two_ranks, true_ranks
from ..._inputs.weights import as_counts
from ..._model.calibration import fit_corrections, fit_link
from ..._model.model import Model
from ..._model.prediction import Prediction
from ..._model.score_histogram import count_rows
from ..._model.varying import Varying, shifted_cumulative
from ..._utils.math import Array
from ..data.prepare import warn_of_thin_rows

_NEWTON_STEPS = 12


def recalibrated(prediction: Prediction, y: Any, sample_weight: Any) -> Model:
    """The thresholds are still to be set, by `with_cost`."""
    model = prediction.model
    ranks = true_ranks(y, model.classes, len(prediction.potential))
    weights = as_counts(sample_weight, len(ranks))
    kept = weights > 0
    potential, ranks, weights = prediction.potential[kept], ranks[kept], weights[kept]
    held_out = count_rows(potential, ranks, weights, len(model.classes)).compact()
    totals, expected = held_out.counts.sum(axis=0), model.link.expected(held_out).counts.sum(axis=0)
    check_two_ranks(totals, model.classes)
    expected = np.where(expected > 1e-9 * expected.sum(), expected, 0)
    warn_of_thin_rows("y", totals, float(totals.sum()), expected, model.classes)
    link = fit_link(held_out, expected, model.ensemble.max_abs_potential, prior=model.link)
    link, varying = fit_corrections(link, held_out), model.varying
    if varying is not None and prediction.shifts is not None:
        logits = link.logits(potential) + prediction.shifts[kept]
        change = _intercepts(logits, ranks, weights)
        shifts = replace(varying.shifts, intercepts=varying.shifts.intercepts + change)
        varying = Varying.calibrated(shifts, shifted_cumulative(logits, change), ranks, weights)
    return replace(model, link=link, held_out=held_out, varying=varying, by_eval_set=False)


def _intercepts(logits: Array, ranks: Array, weights: Array) -> Array:
    """What to add to each boundary's logits, so that it is passed as often as it should be."""
    is_below, change = ranks[:, None] <= np.arange(logits.shape[1]), np.zeros(logits.shape[1])
    for _ in range(_NEWTON_STEPS):
        chances = shifted_cumulative(logits, change)
        excess = (weights[:, None] * (is_below - chances)).sum(axis=0) - change
        change += np.clip(excess / ((weights[:, None] * chances * (1 - chances)).sum(0) + 1), -1, 1)
    return change

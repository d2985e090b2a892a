"""From held-out potentials to probabilities, intervals and thresholds.

Folds, an eval_set and `recalibrate` all come here with a histogram of their rows.
"""

from dataclasses import replace

import numpy as np

from ..._model.adjustments.varying import Shifts, Varying, shifted_cumulative
from ..._model.calibration import (
    BEYOND,
    Calibration,
    Link,
    Source,
    fit_corrections,
    fit_link,
    widen,
)
from ..._model.ensemble import Ensemble
from ..._model.intervals import ConformityScores, conformity_scores
from ..._model.measures import Pairs
from ..._model.model import History, Model
from ..._model.score_histogram import FINE_CELLS, KEPT_BINS, ScoreHistogram, count_rows
from ..._model.thresholds import Cost, cost_matrix
from ..._utils.math import Array, slices
from ..specs import LEARNERS, LOSSES
from .scores import HeldOut, evidence_factor

_SLIVER = 0.01  # of a row; a rank with less weight is no evidence, and is never predicted
_MOST_BINS = 2**16  # of the folds' potentials; more would change only the memory
_UNRELATED_ROWS = 10
_LEAST_KAPPA = 0.01  # at 0, every rank would have the same expected cost


def calibrate(
    rows: ScoreHistogram, observations: Array, totals: Array, reach: float, prior: Link | None
) -> Calibration:
    """Fit the probabilities to held-out rows, and keep what intervals and costs need of them.

    `observations` are what each rank's rows are worth, and `totals` its weight in training. No
    potential is further from 0 than `reach`.
    """
    factor = evidence_factor(rows.counts.sum(axis=0), observations)
    rows = replace(rows, counts=rows.counts * factor)
    kept = rows.compact()
    (bins, ranks) = np.nonzero(rows.counts)
    link = fit_corrections(fit_link(kept, totals, reach, prior), kept)
    cumulative = link.cumulative(rows.centers)
    weights = rows.counts[bins, ranks]
    return Calibration(
        link,
        kept,
        ConformityScores.of(
            conformity_scores(cumulative)[bins, ranks], ranks, weights, observations
        ),
    )


def calibrate_folds(
    held_out: HeldOut,
    potential: Array,
    totals: Array,
    ensemble: Ensemble,
    prior: Link | None = None,
) -> Calibration:
    n_bins = min(FINE_CELLS // len(totals), _MOST_BINS)
    rows = count_rows(potential, held_out.ranks, held_out.weights, len(totals), n_bins)
    return calibrate(rows, held_out.observations, totals, ensemble.max_abs_potential, prior)


def calibrate_few_rows(
    rows: HeldOut, potential: Array, totals: Array, ensemble: Ensemble
) -> Calibration:
    """Calibrate on training rows that are too few to hold any out.

    The model fits them far better than it will new rows, so they are mixed with made-up rows whose
    rank has nothing to do with the potential. Nothing vouches for an interval, so each is every rank.
    """
    table = count_rows(potential, rows.ranks, rows.weights, len(totals)).compact()
    counts = table.counts
    n = table.counts.sum()
    unrelated = np.outer(counts.sum(axis=1), counts.sum(axis=0)) * (_UNRELATED_ROWS / n**2)
    link = fit_link(replace(table, counts=counts + unrelated), totals, ensemble.max_abs_potential)
    conformity = ConformityScores.of(
        np.zeros(len(potential)), rows.ranks, rows.weights, rows.observations
    )
    return Calibration(link, table, conformity, Source.FEW_ROWS)


def with_row_conformity(calibration: Calibration, logits: Array, held_out: HeldOut) -> Calibration:
    """Set the intervals again, for held-out rows whose logits do not follow from their potential."""
    by_row = np.empty(len(logits))
    for rows in slices(len(logits)):
        by_rank = conformity_scores(shifted_cumulative(logits[rows], 0.0))
        by_row[rows] = by_rank[np.arange(len(by_rank)), held_out.ranks[rows]]
    conformity = ConformityScores.of(
        by_row, held_out.ranks, held_out.weights, held_out.observations
    )
    return replace(calibration, conformity=conformity)


def calibrate_shifts(shifts: Shifts, logits: Array, held_out: HeldOut) -> Varying:
    """Find what thresholds that vary need of the held-out rows, given their shifted logits."""
    cumulative = shifted_cumulative(logits, 0.0)
    ranks = held_out.ranks
    weights = held_out.weights
    n_ranks = len(held_out.observations)
    by_mean = count_rows(-cumulative.sum(axis=1), ranks, weights, n_ranks, KEPT_BINS)
    means, true, counts = by_mean.cells()
    predicted = by_mean.thresholds("qwk", 0.0).searchsorted(means, "right")
    kappa = float(np.nan_to_num(Pairs(true, predicted, counts).qwk()).clip(_LEAST_KAPPA, 1))
    return Varying(shifts=shifts, kappa=kappa, cost=cost_matrix("mae", np.ones(n_ranks)))


def without_slivers(thresholds: Array, totals: Array, far: float) -> Array:
    """Give no width to a rank with a sliver of a row, which an overfitted potential would set apart."""
    counted = (totals == 0) | (totals >= _SLIVER)
    return widen(thresholds[np.flatnonzero(counted)[:-1]], counted, far)


def decide(
    calibration: Calibration, varying: Varying | None, cost: Cost | None, ensemble: Ensemble
) -> tuple[Array, Varying | None]:
    """Find the thresholds of least cost on the held-out rows; by default, of least absolute error.

    An eval_set and a few training rows go by their own labels. Other rows go by their calibrated
    probabilities, which are less noisy.
    """
    cost = "mae" if cost is None else cost
    link = calibration.link
    rows = calibration.held_out
    assert rows is not None
    table = (
        rows if calibration.source in (Source.EVAL_SET, Source.FEW_ROWS) else link.expected(rows)
    )
    far = ensemble.max_abs_potential + BEYOND
    thresholds = without_slivers(table.thresholds(cost, far), rows.counts.sum(axis=0), far)
    if varying is None:
        return thresholds, None
    always = thresholds <= rows.centers[0]
    never = thresholds > rows.centers[-1]
    # Just outside 0 to 1, so that no probability reaches them.
    probabilities = np.select(
        [always, never], [1.001, -0.001], link.cumulative(thresholds).diagonal()
    )
    return thresholds, varying.with_cost(cost, rows.counts.sum(axis=0), probabilities)


def keeps_own_thresholds(history: History, source: Source, cost: Cost | None) -> bool:
    """Whether a single run predicts by the thresholds that its training rows gave.

    It does not if a trial chose its rounds, since that may stop before the loss's thresholds have
    left the rare ranks' side. RankBoost's loss has none, and only the paper's learners take theirs
    from the training rows, as the paper does, unless there are no others.
    """
    default_cost = LOSSES[history.loss].default_cost
    if default_cost is None:
        return cost is None and source is not Source.FOLDS
    is_default = cost is None or (isinstance(cost, str) and cost == default_cost)
    is_as_published = source is Source.FIXED_ROUNDS and LEARNERS[history.learner].is_published
    return is_default and (is_as_published or source is Source.FEW_ROWS)


def with_cost(model: Model, cost: Cost | None) -> Model:
    """The model that a fit with this cost would have given. It must have held-out rows."""
    if model.history and keeps_own_thresholds(model.history, model.calibration.source, cost):
        return replace(model, thresholds=model.history.own_thresholds)
    thresholds, varying = decide(model.calibration, model.varying, cost, model.ensemble)
    return replace(model, thresholds=thresholds, varying=varying)

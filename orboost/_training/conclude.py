"""The end of a single run: its history, its probabilities and its thresholds."""

from dataclasses import replace

import numpy as np

from .._model.calibration import BEYOND, Link, fit_link, widen
from .._model.ensemble import Ensemble
from .._model.model import Automatic, History, Model
from .._model.score_histogram import ScoreHistogram
from .._model.thresholds import Cost
from .._utils.math import Array
from .data.dataset import Dataset
from .engine.booster import Rounds
from .held_out.scoring import score_subset
from .settings import Settings
from .specs import LOSSES

_SLIVER = 0.01  # of a row


def make_history(
    rounds: Rounds, settings: Settings, automatic: Automatic, data: Dataset, earlier: Model | None
) -> History:
    far = np.cumsum(rounds.ensemble.magnitudes) + BEYOND
    thresholds = np.ascontiguousarray(widen(rounds.thresholds, data.train.totals > 0, far))
    if earlier is not None and earlier.history is not None:
        thresholds[: len(earlier.ensemble)] = earlier.history.thresholds
    train_loss, eval_loss = rounds.losses.T.copy()
    return History(
        settings.loss, settings.learner, automatic,
        train_loss, eval_loss if data.held_out else None, thresholds,
    )  # fmt: skip


def with_measures(history: History, metric: str, new: Array, earlier: Model | None) -> History:
    """Rounds before a warm start keep their values if the metric is the same, and else get NaN."""
    before = earlier.history if earlier else None
    past = np.full(len(history.train_loss) - len(new), np.nan)
    if before and before.metric == metric and before.eval_metric is not None:
        past = before.eval_metric
    return replace(history, metric=metric, eval_metric=np.append(past, new))


def conclude(
    data: Dataset,
    ensemble: Ensemble,
    history: History,
    cost: Cost | None,
    calibration: tuple[ScoreHistogram, Link] | None,
    n_jobs: int | None,
) -> Model:
    """Probabilities and costs go by a trial's `calibration`, an eval_set, or else the training rows."""
    thresholds, totals = history.thresholds[-1].copy(), data.train.totals
    far = ensemble.max_abs_potential + BEYOND
    if cost is None:
        cost = LOSSES[history.loss].default_cost
    held_out: ScoreHistogram | None
    if calibration is not None:
        held_out, link = calibration
        histogram: ScoreHistogram | None = link.expected(held_out)
    else:
        histogram, held_out, link = _calibrate(data, ensemble, history, cost is not None, n_jobs)
    if cost is not None and histogram is not None:
        thresholds = histogram.thresholds(cost, far)
    # Weights are counts, so a rank with a sliver of one row is no evidence. An overfitted potential
    # would still set it apart, against the weights' wish.
    counted = (totals == 0) | (totals >= _SLIVER * data.train.weight_scale)
    thresholds = widen(thresholds[np.flatnonzero(counted)[:-1]], counted, far)
    return Model(
        data.schema, data.effects, data.classes, ensemble, thresholds, link, held_out, history,
        by_eval_set=data.held_out is not None,
    )  # fmt: skip


def _calibrate(
    data: Dataset, ensemble: Ensemble, history: History, has_cost: bool, n_jobs: int | None
) -> tuple[ScoreHistogram | None, ScoreHistogram | None, Link]:
    """The rows on which to minimise a cost, the held-out rows, and the probabilities."""
    link, totals = Link(2.0, 2 * history.thresholds[-1]), data.train.totals
    has_own_odds = LOSSES[history.loss].has_own_odds
    histogram = held_out = None
    if not has_own_odds or (has_cost and not data.held_out):
        histogram = score_subset(data.train, ensemble, n_jobs)
        if not has_own_odds:
            link = fit_link(histogram.compact(), totals, ensemble.max_abs_potential)
    if data.held_out:
        histogram = score_subset(data.held_out, ensemble, n_jobs)
        held_out = histogram.compact()
        link = fit_link(held_out, totals, ensemble.max_abs_potential, prior=link)
    return histogram, held_out, link

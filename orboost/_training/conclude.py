"""The end of a single run: its history, its probabilities and its thresholds."""

import functools
import zlib
from dataclasses import replace

import numpy as np

from .._model.calibration import BEYOND, Calibration, Link, Source, fit_link, widen
from .._model.ensemble import Ensemble
from .._model.model import Automatic, History, Model, Seen
from .._model.score_histogram import FINE_CELLS, ScoreHistogram, choose_centers, count_cells
from .._model.thresholds import Cost
from .._utils.math import Array
from .._utils.record import record
from .data.dataset import SAMPLE_ROWS, Dataset, Subset
from .data.partition import Partition
from .engine.booster import Rounds
from .held_out.calibrate import calibrate, decide, keeps_own_thresholds, without_slivers
from .held_out.eval_set import count_eval_set
from .parameters import Parameters
from .specs import LOSSES
from .warm_start import Batch


def make_history(
    rounds: Rounds,
    measures: Array,
    parameters: Parameters,
    automatic: Automatic,
    data: Dataset,
    batch: Batch,
    cost: Cost | None,
) -> History:
    """Record a run. `measures` are the eval_metric's, after each of its new rounds."""
    far = np.cumsum(rounds.ensemble.magnitudes) + BEYOND
    totals = batch.totals
    thresholds = np.ascontiguousarray(widen(rounds.thresholds, totals > 0, far))
    # Rounds before a warm start keep their measures if the metric is the same, and else get NaN.
    metric = parameters.eval_metric
    past_measures = np.full(len(rounds) - len(measures), np.nan)
    if batch.earlier is not None and (before := batch.earlier.history) is not None:
        thresholds[: len(before.thresholds)] = before.thresholds
        if before.metric == metric and before.eval_metric is not None:
            past_measures = before.eval_metric
    last = without_slivers(thresholds[-1], totals, far[-1])
    if batch.is_pooled and before is not None:
        last = batch.pool(batch.drift(rounds.ensemble, data).of(before.own_thresholds), last)
    seen = Seen(totals=totals + batch.others, thresholds=last, cost=_key(cost))
    train_loss, eval_loss = rounds.losses.T.copy()
    return History(
        loss=parameters.loss, learner=parameters.weak_learner, automatic=automatic,
        train_loss=train_loss, eval_loss=eval_loss if data.held_out else None,
        thresholds=thresholds, metric=metric, seen=seen,
        eval_metric=np.append(past_measures, measures) if metric else None,
    )  # fmt: skip


def _key(cost: Cost | None) -> str:
    return (
        f"{zlib.crc32(cost.astype('<f8').tobytes()):x}"
        if isinstance(cost, np.ndarray)
        else str(cost)
    )


def conclude(
    data: Dataset,
    batch: Batch,
    ensemble: Ensemble,
    history: History,
    cost: Cost | None,
    calibration: Calibration | None,
    by_eval_set: bool,
    n_jobs: int | None,
) -> Model:
    """Make the model. With no `calibration` and no eval_set to make one, it is left uncalibrated."""
    loss = LOSSES[history.loss]
    totals = data.train.totals
    reach = ensemble.max_abs_potential
    own_rows = functools.cache(lambda: _histogram(data.train, ensemble, n_jobs))

    def by_training_rows(cost: Cost, earlier: Array | None) -> Array:
        thresholds = own_rows().thresholds(cost, reach + BEYOND)
        thresholds = without_slivers(thresholds, batch.totals, reach + BEYOND)
        if earlier is None:
            return thresholds
        return batch.pool(batch.drift(ensemble, data).of(earlier), thresholds)

    if calibration is None:
        # These losses are a logistic model's, with logit P(y <= k) = 2 * (threshold - H).
        link = Link(2.0, 2 * history.thresholds[-1])
        if not loss.has_own_odds:
            link = fit_link(own_rows().compact(), totals, reach)
        calibration = Calibration(link, source=Source.NONE)
    calibration = batch.pool_calibration(calibration, ensemble, data)
    if by_eval_set:
        assert data.held_out is not None
        held_out = _histogram(data.held_out, ensemble, n_jobs)
        counts = count_eval_set(data.held_out)
        calibration = calibrate(held_out, counts, totals, reach, calibration.link)
        calibration = replace(calibration, source=Source.EVAL_SET)
    if loss.default_cost is not None and keeps_own_thresholds(history, calibration.source, None):
        assert history.seen is not None
        own = by_training_rows(loss.default_cost, batch.earlier_thresholds(None, loss.default_cost))
        history = replace(history, seen=replace(history.seen, thresholds=own))
    if keeps_own_thresholds(history, calibration.source, cost):
        thresholds = history.own_thresholds
    elif calibration.held_out is not None:
        thresholds = decide(calibration, None, cost, ensemble)[0]
    else:
        earlier = batch.earlier_thresholds(cost, _key(cost))
        thresholds = by_training_rows("mae" if cost is None else cost, earlier)
    return Model(
        schema=data.schema, effects=data.effects, classes=data.classes, ensemble=ensemble,
        thresholds=thresholds, calibration=calibration, history=history, sketch=batch.sketch,
    )  # fmt: skip


@record
class ScoredPartition(Partition):
    """Rows with the potential that a finished ensemble gives them."""

    potential: Array

    def sampled_potentials(self, share: float) -> Array:
        return self.potential[self.sampled_rows(share)]

    def counts(self, centers: Array, n_ranks: int) -> Array:
        return count_cells(centers, self.potential, self.ranks, self.weights, n_ranks)


def _histogram(rows: Subset[Partition], ensemble: Ensemble, n_jobs: int | None) -> ScoreHistogram:
    """Count rows that may lie on many workers, with a bin for each potential in their sample."""
    n_ranks = len(rows.totals)
    scored = rows.partitions.apply(_score, ensemble, n_jobs)
    sample = scored.map(ScoredPartition.sampled_potentials, SAMPLE_ROWS / rows.n_rows)
    centers = choose_centers(np.concatenate(sample), FINE_CELLS // n_ranks)
    return ScoreHistogram(centers, scored.sum(ScoredPartition.counts, centers, n_ranks))


def _score(partition: Partition, ensemble: Ensemble, n_jobs: int | None) -> ScoredPartition:
    potential = ensemble.potential(partition.features, n_jobs)
    return ScoredPartition(**vars(partition), potential=potential)

"""Fitting thresholds that vary.

At a boundary, trees learn what one potential leaves unexplained of whether a row lies above it: a
run with two ranks, which starts from the out-of-fold logit.
"""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from ... import _core
from ..._model.adjustments.varying import Shifts, shifted_cumulative
from ..._model.ensemble import Ensemble, join
from ..._utils.math import Array, from_cumulative, log, logistic, means_by_row
from ..._utils.record import record
from ..data.constraints import Constraints
from ..data.partition import Partition
from ..encoding.encoders import Encoder, learn_encoder
from ..held_out.fold_models import Entries, FoldModels
from ..held_out.runs import FoldRuns, Validation
from ..held_out.scores import HeldOut, mean_over_error
from ..held_out.stopping import SIZE_OFFSET, best_check, penalised_score
from ..parameters import Parameters
from ..settings import Settings, apply_parameters, fold_tree_settings
from .response_style import is_better
from .scoring import ScoredPartition, Scorer, Scores

_MOST_BOUNDARIES = 7  # that get trees, which bounds the time; the others are interpolated
_FEWEST_ON_A_SIDE = 10  # rows of a boundary; fewer could not show a gain
_LEAST_EVIDENCE = 1.0  # standard errors of a boundary's held-out gain
_LEAST_TOTAL_EVIDENCE = 2.0  # and of all together, which each chose its best round
_ROWS_A_STEADY_LEVEL = 20  # on average, for the trees to read the effects of those levels
_FIRST_STREAM = 8  # of random numbers; the families have those before it


@record
class _Boundary:
    """The shift at one boundary, in the log-odds of being at or below it."""

    ensemble: Ensemble
    intercept: float
    by_fold: FoldModels  # what each fold's trees give, beside that intercept


@record
class FoldShifts:
    """The shifts, and those that the folds' own trees give the rows that they hold out."""

    for_new_rows: Shifts
    by_boundary: list[FoldModels]
    folds: Array  # those that have trees

    def __call__(self, partition: ScoredPartition, scores: Scores) -> Array:
        return self.of(_with_potential(partition, scores), partition.entries)

    def of(self, partition: Partition, entries: Entries) -> Array:
        """The partition has the potential as a column."""
        has_trees = np.isin(entries.folds, self.folds)
        own = Entries(entries.rows[has_trees], self.folds.searchsorted(entries.folds[has_trees]))
        partition = _in_folds(partition, self.folds)
        shifts = self.for_new_rows.spread([models(partition, own) for models in self.by_boundary])
        if has_trees.all():
            return shifts
        return means_by_row(shifts, own.rows, partition.n_rows, 0.0)[entries.rows]


def fit_shifts(
    validation: Validation,
    parameters: Parameters,
    constraints: Constraints,
    scorer: Scorer,
    logits: Array,
) -> tuple[FoldShifts, Array] | None:
    """Fit shifts to the held-out rows' scores and logits, and return them with those rows' own.

    Returns None if they do not predict the held-out rows better.
    """
    data = validation.data
    seed = validation.seed
    # Trees train only on rows that some fold held out, since they alone have an honest logit.
    folds = replace(validation.folds, trains=validation.folds.trains & validation.folds.is_tested)
    with_trees = np.flatnonzero(folds.train_totals.any(axis=1))
    if not folds.tests[with_trees].any():
        return None
    indices, boundaries = _choose_boundaries(replace(validation, folds=folds.where(with_trees)))
    if not boundaries:
        return None
    whole = replace(validation, data=data.apply(_with_start, scorer))
    validation = _on_folds(replace(whole, folds=folds), with_trees)
    encoder = _learn_bins(validation, parameters, constraints)
    settings = apply_parameters(fold_tree_settings(parameters, data), parameters, data, seed)
    has_trees = np.isin(whole.held_out.folds, with_trees)
    kept = {}
    for k in boundaries:
        seeded = replace(settings, seed=seed ^ (_FIRST_STREAM + k) << 32)
        if boundary := _fit_boundary(validation, encoder, seeded, k):
            kept[k] = boundary
    if not kept:
        return None
    shares = np.array(
        [np.interp(indices, indices[boundaries], np.equal(boundaries, k)) for k in kept]
    )
    shifts = Shifts(
        ensembles=tuple(boundary.ensemble for boundary in kept.values()),
        shares=shares,
        intercepts=(np.array([[one.intercept] for one in kept.values()]) * shares).sum(axis=0),
        is_monotonic=bool(constraints.monotonic.any()),
    )
    by_fold = FoldShifts(shifts, [one.by_fold for one in kept.values()], with_trees)
    by_row = whole.read(by_fold.of)
    old, new = (shifted_cumulative(logits[has_trees], shift) for shift in (0.0, by_row[has_trees]))
    held_out = validation.held_out
    if not is_better(from_cumulative(old), from_cumulative(new), held_out, _LEAST_TOTAL_EVIDENCE):
        return None
    return by_fold, by_row


def _with_potential(partition: ScoredPartition, scores: Scores) -> ScoredPartition:
    """Make the out-of-fold potential one more column."""
    potential = means_by_row(scores.potential, partition.entries.rows, partition.n_rows, 0.0)
    return partition.with_views(partition.views | {("potential",): potential[None]})


def _with_start(partition: ScoredPartition, scorer: Scorer) -> Partition:
    """With that column, and with the logits that the runs start from."""
    scores = scorer.scores(partition)
    logits = means_by_row(scores.logits(scorer.link), partition.entries.rows, partition.n_rows, 0.0)
    return replace(_with_potential(partition, scores), logits=logits)


def _start_logits(k: int, partition: Partition, entries: Entries) -> Array:
    assert partition.logits is not None
    return partition.logits[entries.rows, k]


def _in_folds(partition: Partition, folds: Array) -> Partition:
    """With the views of only these folds."""
    views = {
        key: views[np.append(0, 1 + folds)] if len(views) > 1 + len(folds) else views
        for key, views in partition.views.items()
    }
    return partition.with_views(views)


def _on_folds(validation: Validation, kept: Array) -> Validation:
    """Keep only some folds. The potential joins any shortlists."""
    data = validation.data.apply(_in_folds, kept)
    folds = validation.folds.where(kept)
    lists = validation.shortlists
    lists = lists and [np.append(lists[k], data.n_columns) for k in kept]
    held_out = HeldOut.in_folds(data, folds, validation.share)
    return replace(validation, data=data, folds=folds, held_out=held_out, shortlists=lists)


def _choose_boundaries(validation: Validation) -> tuple[Array, list[int]]:
    """Each boundary's place among those of the ranks that occur, and those that get trees."""
    data = validation.data
    counts = data.train.partitions.sum(Partition.rank_counts, len(data.classes))
    below = np.cumsum(counts)[:-1]
    is_open = (counts[:-1] > 0) & (np.minimum(below, counts.sum() - below) >= _FEWEST_ON_A_SIDE)
    for totals in validation.folds.train_totals:  # every fold needs rows on both sides
        is_open &= (np.cumsum(totals)[:-1] > 0) & (np.cumsum(totals)[:-1] < totals.sum())
    chosen = np.flatnonzero(is_open)
    # A single boundary has the potential to itself.
    if np.count_nonzero(counts) < 3:
        chosen = chosen[:0]
    if len(chosen) > _MOST_BOUNDARIES:
        chosen = chosen[np.linspace(0, len(chosen) - 1, _MOST_BOUNDARIES).round().astype(int)]
    return np.cumsum(counts > 0)[:-1], chosen.tolist()


def _learn_bins(
    validation: Validation, parameters: Parameters, constraints: Constraints
) -> Encoder:
    """Bin the columns and the potential."""
    data = validation.data
    lists = validation.shortlists
    backend = validation.backend
    columns = np.unique(lists) if lists else None
    backend.check_room(data.n_columns if columns is None else len(columns), len(validation.folds))
    max_bins = parameters.max_bins or _core.MAX_BINS
    constraints = constraints.with_potential()
    # A row's logit is out of fold, so it knows the labels that this fold holds out, and the fold's
    # effects do not. Trees that read both would learn from the difference, which new rows lack.
    # It is large only where levels have few rows.
    is_read = constraints.is_read.copy()
    for column in data.effects.columns:
        tables = data.effects.owner_of(column).tables
        sizes = [table.n_levels for table in tables if set(table.features) <= set(column.features)]
        is_read[column.index] &= _ROWS_A_STEADY_LEVEL * max(sizes, default=0) <= data.train.n_rows
    constraints = replace(constraints, is_read=is_read)
    return learn_encoder(max_bins, data, constraints, parameters.n_jobs, columns=columns)


def _fit_boundary(
    validation: Validation, encoder: Encoder, settings: Settings, k: int
) -> _Boundary | None:
    """Boost whether rows lie above rank k. None if the held-out rows gain too little."""
    folds = validation.folds
    held_out = validation.held_out
    runs = FoldRuns(validation, encoder, settings, boundary=k)
    start = validation.read(partial(_start_logits, k))
    signs = np.where(held_out.ranks > k, -1, 1)

    def advance(n_rounds: int) -> tuple[float, tuple[Array, Array]]:
        potential = runs.advance(n_rounds)[0]
        thresholds = np.array([pieces[-1].thresholds[-1, 0] for pieces in runs.pieces])
        now = 2 * (thresholds[held_out.folds] - potential)
        log_loss = -np.average(log(logistic(signs * now)), weights=held_out.weights)
        return penalised_score(float(log_loss), len(runs.rates) + SIZE_OFFSET), (now, thresholds)

    rounds, (now, thresholds) = best_check(advance, settings.n_estimators, held_out.weights.sum())
    gains = log(logistic(signs * now) / logistic(signs * start))
    if mean_over_error(gains, held_out.weights) < _LEAST_EVIDENCE:
        return None
    # The core's logit is 2 * (threshold - potential).
    ensembles = runs.ensembles(rounds)
    intercept = 2 * math.fsum(thresholds[folds.kept]) / folds.n_kept
    by_fold = FoldModels(
        [ensemble.scaled(-2) for ensemble in ensembles],
        2 * thresholds - intercept,
        validation.backend.threads_a_partition,
    )
    return _Boundary(join(ensembles[folds.kept]).scaled(-2 / folds.n_kept), intercept, by_fold)

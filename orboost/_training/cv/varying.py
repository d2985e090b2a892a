"""Fitting thresholds that vary.

At a boundary, trees learn what one potential leaves unexplained of whether a row lies above it: a
run with two ranks, which starts from the out-of-fold logit.
"""

import math
from dataclasses import replace

import numpy as np

from ... import _core
from ..._model.adjustments.varying import Shifts, shifted_cumulative
from ..._model.ensemble import Ensemble
from ..._utils.math import Array, from_cumulative, log, logistic, means_by_row, on_grid
from ..._utils.record import record
from ..data.constraints import Constraints
from ..encoding.encoders import Encoder, learn_encoder
from ..held_out.folds import Folds
from ..held_out.runs import FoldRuns, Validation
from ..held_out.scores import HeldOut, mean_over_error
from ..held_out.stopping import SIZE_OFFSET, best_check, penalised_score
from ..parameters import Parameters
from ..settings import Settings, apply_parameters, fold_tree_settings
from .response_style import is_better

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
    held_out: Array  # what the trees give the held-out rows, beside the intercept


def fit_shifts(
    validation: Validation,
    parameters: Parameters,
    constraints: Constraints,
    potential: Array,
    logits: Array,
) -> tuple[Shifts, Array] | None:
    """Fit shifts to the held-out rows' potentials and logits, and return them with those rows' own.

    Returns None if they do not predict the held-out rows better.
    """
    data = validation.data
    rows = validation.held_out.rows
    seed = validation.seed
    by_row = means_by_row(potential, rows, data.train.n_rows, 0.0)
    validation = _on_scored_rows(validation)
    indices, boundaries = _choose_boundaries(validation)
    if not boundaries:
        return None
    validation, encoder = _with_potential(validation, parameters, constraints, by_row)
    settings = apply_parameters(fold_tree_settings(parameters, data), parameters, data, seed)
    logits = means_by_row(logits, rows, data.train.n_rows, 0.0)
    kept = {}
    for k in boundaries:
        seeded = replace(settings, seed=seed ^ (_FIRST_STREAM + k) << 32)
        if boundary := _fit_boundary(validation, encoder, seeded, k, logits[:, k]):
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
    held_out = validation.held_out
    by_fold = shifts.spread([one.held_out for one in kept.values()])
    old, new = (shifted_cumulative(logits[held_out.rows], shift) for shift in (0.0, by_fold))
    if not is_better(from_cumulative(old), from_cumulative(new), held_out, _LEAST_TOTAL_EVIDENCE):
        return None
    if len(held_out.rows) < len(rows):  # some fold had no scored rows to train on
        by_fold = means_by_row(by_fold, held_out.rows, data.train.n_rows, 0.0)[rows]
    return shifts, by_fold


def _on_scored_rows(validation: Validation) -> Validation:
    """Train only on rows that some fold held out, since they alone have an honest logit."""
    folds = validation.folds
    lists = validation.shortlists
    folds = replace(folds, trains=folds.trains & folds.tests.any(axis=0))
    kept = np.flatnonzero(folds.train_totals.any(axis=1))
    if not folds.tests[kept].any():
        return replace(validation, folds=folds.where(slice(0)))
    views = {
        key: views[np.append(0, 1 + kept)] if len(views) > 1 else views
        for key, views in validation.data.partition.views.items()
    }
    data = validation.data.apply(lambda rows: rows.with_views(views))
    folds = folds.where(kept)
    held_out = HeldOut.in_folds(data, folds, 1.0)
    lists = lists and [lists[k] for k in kept]
    return replace(validation, data=data, folds=folds, held_out=held_out, shortlists=lists)


def _choose_boundaries(validation: Validation) -> tuple[Array, list[int]]:
    """Each boundary's place among those of the ranks that occur, and those that get trees."""
    counts = np.bincount(validation.data.partition.ranks, minlength=len(validation.data.classes))
    below = np.cumsum(counts)[:-1]
    is_open = (counts[:-1] > 0) & (np.minimum(below, counts.sum() - below) >= _FEWEST_ON_A_SIDE)
    for totals in validation.folds.train_totals:  # every fold needs rows on both sides
        is_open &= (np.cumsum(totals)[:-1] > 0) & (np.cumsum(totals)[:-1] < totals.sum())
    chosen = np.flatnonzero(is_open)
    # A single boundary has the potential to itself.
    if np.count_nonzero(counts) < 3 or not len(validation.folds):
        chosen = chosen[:0]
    if len(chosen) > _MOST_BOUNDARIES:
        chosen = chosen[np.linspace(0, len(chosen) - 1, _MOST_BOUNDARIES).round().astype(int)]
    return np.cumsum(counts > 0)[:-1], chosen.tolist()


def _with_potential(
    validation: Validation, parameters: Parameters, constraints: Constraints, potential: Array
) -> tuple[Validation, Encoder]:
    """Make the potential one more column, and bin them all."""
    data = validation.data
    lists = validation.shortlists
    backend = validation.backend
    data = data.apply(lambda rows: rows.with_views(rows.views | {("potential",): potential[None]}))
    lists = lists and [np.append(columns, data.n_columns) for columns in lists]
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
    encoder = learn_encoder(max_bins, data, constraints, parameters.n_jobs, columns=columns)
    return replace(validation, data=data, shortlists=lists), encoder


def _fit_boundary(
    validation: Validation, encoder: Encoder, settings: Settings, k: int, logits: Array
) -> _Boundary | None:
    """Boost whether rows lie above rank k. None if the held-out rows gain too little."""
    sides = (validation.data.partition.ranks > k).astype(np.int16)
    folds = validation.folds
    data = validation.data.apply(lambda rows: replace(rows, ranks=sides))
    binary = replace(validation, data=data, folds=Folds.of(data, folds.trains, folds.tests))
    # The core's logit is 2 * (threshold - potential).
    runs = FoldRuns(binary, encoder, settings, on_grid(-logits / 2))
    held_out = binary.held_out
    start = logits[held_out.rows]
    signs = np.where(sides[held_out.rows], -1, 1)

    def advance(n_rounds: int) -> tuple[float, tuple[Array, float]]:
        potential = runs.advance(n_rounds)[0]
        thresholds = np.array([pieces[-1].thresholds[-1, 0] for pieces in runs.pieces])
        now = 2 * (thresholds[held_out.folds] - potential)
        log_loss = -np.average(log(logistic(signs * now)), weights=held_out.weights)
        intercept = 2 * math.fsum(thresholds[folds.kept]) / folds.n_kept
        return penalised_score(float(log_loss), len(runs.rates) + SIZE_OFFSET), (now, intercept)

    rounds, (now, intercept) = best_check(advance, settings.n_estimators, held_out.weights.sum())
    gains = log(logistic(signs * now) / logistic(signs * start))
    if mean_over_error(gains, held_out.weights) < _LEAST_EVIDENCE:
        return None
    ensemble = runs.ensemble(rounds).scaled(-2 / folds.n_kept)
    return _Boundary(ensemble=ensemble, intercept=intercept, held_out=now - start - intercept)

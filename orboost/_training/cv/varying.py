"""Fitting thresholds that vary. At a boundary, trees learn what one potential leaves unexplained of
whether a row lies above it: a run with two ranks, which starts from the out-of-fold logit."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from ... import _core
from ..._model.calibration import Link
from ..._model.ensemble import Ensemble, join
from ..._model.measures import row_losses
from ..._model.varying import Shifts, Varying, shifted_cumulative
from ..._utils.math import Array, from_cumulative, log, logistic, means_by_row, on_grid
from ..._utils.record import record
from ..data.constraints import Constraints
from ..data.dataset import Dataset
from ..data.partition import Partition
from ..encoding.encoders import Encoder, learn_encoder
from ..held_out.validation import HeldOut
from ..parameters import Parameters
from ..settings import Settings, apply_parameters, fold_tree_settings
from .family import Validation

_MOST_BOUNDARIES = 7  # that get trees
_FEWEST_ON_A_SIDE = 10  # rows
_ROUNDS_A_CHECK, _PATIENCE, _PATIENCE_SHARE = 10, 20, 0.2
_LEAST_EVIDENCE = 1.0  # standard errors of a boundary's held-out gain
_LEAST_TOTAL_EVIDENCE = 2.0  # and of all together, which each chose its best round


@record
class _Boundary:
    """The shift at one boundary, in the log-odds of being at or below it."""

    ensemble: Ensemble
    intercept: float
    held_out: Array  # what the trees give the held-out rows, beside the intercept


def fit_varying(
    validation: Validation,
    data: Dataset,
    parameters: Parameters,
    constraints: Constraints,
    link: Link,
    potential: Array,
) -> tuple[Varying, Array] | None:
    """From the held-out rows' potentials. Returns their shifts too; or None if those do not help."""
    held_out, n_rows = validation.held_out, validation.targets.n_rows
    by_row = means_by_row(potential, held_out.rows, n_rows, 0.0)
    validation = _on_scored_rows(validation, np.bincount(held_out.rows, minlength=n_rows) > 0)
    places, boundaries = _choose_boundaries(validation)
    if not boundaries:
        return None
    validation, encoder = _encode(validation, data, parameters, constraints, by_row)
    settings = apply_parameters(
        fold_tree_settings(parameters, data), parameters, data, validation.seed
    )
    logits, kept = link.logits(by_row), {}
    for k in boundaries:
        own = replace(settings, seed=settings.seed ^ (k + 8) << 32)
        if found := _fit_boundary(validation, encoder, own, k, logits[:, k]):
            kept[k] = found
    if not kept:
        return None
    shares = np.array(
        [np.interp(places, places[boundaries], np.equal(boundaries, k)) for k in kept]
    )
    intercepts = (np.array([[own.intercept] for own in kept.values()]) * shares).sum(axis=0)
    ensembles = tuple(own.ensemble for own in kept.values())
    shifts = Shifts(ensembles, shares, intercepts, bool(constraints.monotonic.any()))
    held_out, logits = validation.held_out, logits[validation.held_out.rows]
    by_fold = shifts.spread([own.held_out for own in kept.values()])
    before, after = (shifted_cumulative(logits, own) for own in (0 * by_fold, by_fold))
    if not _is_better(before, after, held_out):
        return None
    varying = Varying.calibrated(shifts, after, held_out.ranks, held_out.weights)
    return varying, means_by_row(by_fold, held_out.rows, n_rows, 0.0)


def _on_scored_rows(validation: Validation, is_scored: Array) -> Validation:
    """Only rows that some fold held out have an honest logit to start from."""
    folds = [(train[is_scored[train]], test) for train, test in validation.folds]
    numbers = [number for number, (train, _) in enumerate(folds) if len(train)]
    held_out, lists = validation.held_out, validation.shortlists
    kept = np.isin(held_out.folds, numbers)
    own = HeldOut(
        held_out.rows[kept], np.searchsorted(numbers, held_out.folds[kept]), held_out.ranks[kept],
        held_out.weights[kept],
    )  # fmt: skip
    return replace(
        validation,
        folds=[folds[number] for number in numbers],
        held_out=own,
        shortlists=lists and [lists[number] for number in numbers],
    )


def _choose_boundaries(validation: Validation) -> tuple[Array, list[int]]:
    """Each boundary's place among those of the ranks that occur, and those that get trees."""
    ranks, n_ranks = validation.targets.ranks, validation.n_ranks
    counts = np.bincount(ranks, minlength=n_ranks)
    below, open_ = np.cumsum(counts)[:-1], np.flatnonzero(counts[:-1])
    open_ = open_[np.minimum(below, len(ranks) - below)[open_] >= _FEWEST_ON_A_SIDE]
    for train, _ in validation.folds:
        open_ = open_[(ranks[train].min() <= open_) & (open_ < ranks[train].max())]
    if (
        np.count_nonzero(counts) < 3 or not validation.folds
    ):  # one boundary has the potential to itself
        open_ = open_[:0]
    if len(open_) > _MOST_BOUNDARIES:
        open_ = open_[np.linspace(0, len(open_) - 1, _MOST_BOUNDARIES).round().astype(int)]
    return np.cumsum(counts > 0)[:-1], open_.tolist()


def _encode(
    validation: Validation,
    data: Dataset,
    parameters: Parameters,
    constraints: Constraints,
    potential: Array,
) -> tuple[Validation, Encoder]:
    """The potential becomes one more column."""
    constraints, lists = constraints.with_potential(), validation.shortlists
    data.train.partitions.apply(Partition.with_more_columns, [potential])
    lists = lists and [np.append(own, data.n_columns) for own in lists]
    columns = np.unique(lists) if lists else None
    backend, max_bins = validation.backend, parameters.max_bins or _core.MAX_BINS
    backend.check_room(data.n_columns if columns is None else len(columns), len(validation.folds))
    encoder = learn_encoder(max_bins, data, constraints, backend.n_threads, columns=columns)
    return replace(validation, shortlists=lists), encoder


def _fit_boundary(
    validation: Validation, encoder: Encoder, settings: Settings, k: int, logits: Array
) -> _Boundary | None:
    """The core's logit is 2 * (threshold - potential). None if the held-out rows gain too little."""
    sides = (validation.targets.ranks > k).astype(np.int16)
    binary = replace(validation, targets=replace(validation.targets, ranks=sides), n_ranks=2)
    backend, held_out, numbers = binary.backend, binary.held_out, range(len(binary.folds))
    plans = [binary.plan(number, encoder, settings) for number in numbers]
    runs = backend.start_folds(plans, binary.folds, binary.seed, sides, on_grid(-logits / 2))
    pieces: list[list[Ensemble]] = [[] for _ in runs]
    start, signs = logits[held_out.rows], 1 - 2 * sides[held_out.rows]

    def advance(n_rounds: int, number: int) -> tuple[Array, float]:
        runs[number].retune(settings.after(rounds))
        found = runs[number].advance(n_rounds, _core.EarlyStopping())
        pieces[number].append(found.ensemble)
        threshold = found.thresholds[-1, 0]
        return 2 * (threshold - runs[number].potentials()[1]), 2 * threshold

    stopping, rounds = _core.EarlyStopping(_PATIENCE, _PATIENCE_SHARE), 0
    while rounds < settings.n_estimators and not stopping.should_stop:
        step = min(_ROUNDS_A_CHECK, settings.n_estimators - rounds)
        by_fold, intercepts = zip(
            *backend.side_by_side(partial(advance, step), numbers), strict=True
        )
        rounds, now = rounds + step, np.concatenate(by_fold)
        gains = log(logistic(signs * now) / logistic(signs * start))
        stopping.record(-(gains * held_out.weights).sum(keepdims=True), step)
        if stopping.rounds_since_best == 0:
            best = rounds, now, math.fsum(intercepts) / len(runs), gains
    rounds, now, intercept, gains = best
    if _evidence(gains, held_out.weights) < _LEAST_EVIDENCE:
        return None
    ensemble = join([join(own).between(0, rounds) for own in pieces]).scaled(-2 / len(runs))
    return _Boundary(ensemble, intercept, now - start - intercept)


def _evidence(gains: Array, weights: Array) -> float:
    """The mean gain, in standard errors."""
    mean = np.average(gains, weights=weights)
    return float(mean * weights.sum() / math.sqrt((weights * (gains - mean) ** 2).sum() + 1e-9))


def _is_better(before: Array, after: Array, held_out: HeldOut) -> bool:
    """Neither loss may rise, and one must clearly fall."""
    old, new = from_cumulative(before), from_cumulative(after)
    found = [
        _evidence(
            row_losses(name, held_out.ranks, old) - row_losses(name, held_out.ranks, new),
            held_out.weights,
        )
        for name in ("rps", "log_loss")
    ]
    return min(found) > 0 and max(found) >= _LEAST_TOTAL_EVIDENCE

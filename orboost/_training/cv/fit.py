"""Fitting ORBoostCV: from the user's arguments to a model and its out-of-fold potentials."""

import functools
import numbers
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ... import _core
from ..._inputs.pairing import check_rows_pair_up
from ..._inputs.table import read_table
from ..._model.model import Model
from ..._model.prediction import Prediction
from ..._model.thresholds import read_optional_cost
from ..._utils.math import Array, as_means, means_by_row, slices
from ..._utils.record import record
from ..data.constraints import Constraints, is_additive_model, may_interact, read_constraints
from ..data.dataset import Dataset
from ..data.partition import Given
from ..data.prepare import prepare
from ..data.special_codes import refuse_special_codes
from ..data.weighing import without_dominant_rows
from ..effects.column_roles import with_identifiers, with_words
from ..effects.cross_fit import CrossFit
from ..effects.fit import fit_effects, without_unused_levels
from ..effects.fitting import Fitting, Search
from ..effects.recency import draw_cutoffs
from ..encoding.thin_bins import shrink_thin_bins, with_neutral_new_levels
from ..engine.backend import LocalBackend
from ..held_out.folds import Folds, hashed_folds
from ..held_out.forward import forward_folds, in_time_order
from ..held_out.runs import Validation
from ..held_out.scores import HeldOut
from ..held_out.splits import split
from ..parameters import Parameters, resolve_seed
from ..settings import family_settings
from ..unknowns import with_unknowns
from .blend import blend
from .conclude import conclude
from .linear_inputs import choose_inputs
from .race import Race
from .screening import shortlist_size, shortlists


@record
class OutOfFold:
    """What the fold models that did not see it say of each given row. NaN if no fold held it out."""

    potential: Array
    factors: Array | None = None  # on its logits, if those alone set them apart from the link's
    probabilities: Array | None = None  # if they follow from neither


def fit_cv(
    given: Given, groups: Any, parameters: Parameters, owner: str
) -> tuple[Model, OutOfFold]:
    check_rows_pair_up(X=given[0], y=given[1], groups=groups)
    backend = LocalBackend(given, None, parameters.n_jobs)
    data = prepare(backend.train, None, parameters, owner, holds_out=True)
    data = replace(data, train=without_dominant_rows(data.train))
    cost = read_optional_cost(parameters.cost, len(data.classes))
    if parameters.time_feature is not None:
        data = in_time_order(data, parameters.time_feature)
    limits = read_constraints(parameters, data)  # a mistake is refused before any work
    refuse_special_codes(data, limits.monotonic)
    data = with_neutral_new_levels(data, limits)
    data = with_words(data, parameters.text_features, is_additive_model(parameters, limits))
    seed = resolve_seed(parameters.random_state)
    if parameters.time_feature is None:
        fitted, folds = _shuffled(data, backend, given, groups, parameters, limits, seed)
    else:
        fitted, folds = _in_time(data, backend, given, groups, parameters, limits, seed)
    data = fitted.data
    has_held_out_rows = len(folds) > 0
    if not has_held_out_rows:
        folds = _without_held_out_rows(folds)
    constraints = read_constraints(parameters, data)
    validation = Validation(
        backend=backend, data=data, folds=folds, held_out=HeldOut.in_folds(data, folds, 1.0),
        share=1.0, seed=seed, patience=parameters.early_stopping_rounds, has_held_out_rows=has_held_out_rows,
    )  # fmt: skip
    size = shortlist_size(data, parameters)
    settings = family_settings(parameters, data, size is not None, has_held_out_rows)
    linear_inputs = functools.cache(lambda: choose_inputs(data, constraints.usable))
    if size and (any(settings.values()) or parameters.varying_thresholds):
        validation = replace(validation, shortlists=shortlists(validation, linear_inputs(), size))
    race = Race(settings, linear_inputs, parameters, constraints)
    blended = blend(race.run(validation), list(settings), validation)
    blended = replace(blended, ensemble=shrink_thin_bins(blended.ensemble, data, constraints))
    scored = conclude(validation, blended, fitted, parameters, constraints, cost)
    rows = validation.held_out.rows
    if not has_held_out_rows:
        scored = Prediction(scored.model, scored.potential[:0])
        rows = rows[:0]
    out_of_fold = _by_given_row(scored, rows, data, given[0], parameters.n_jobs)
    return without_unused_levels(with_unknowns(scored.model, data)), out_of_fold


def _shuffled(
    data: Dataset,
    backend: LocalBackend,
    given: Given,
    groups: Any,
    parameters: Parameters,
    limits: Constraints,
    seed: int,
) -> tuple[Fitting, Folds]:
    """Draw the folds, and fit the derived columns within them."""
    data, folds = split(data, parameters.cv, given, groups, seed)
    if not len(folds):
        data, effect_folds, _ = hashed_folds(data, seed, 1)
        fitting = Fitting(data, backend, CrossFit.of(effect_folds, None))
        return fit_effects(fitting), effect_folds.where(slice(0))
    halves = np.take(folds.tests[::2].any(axis=0), data.partition.row_blocks())
    if halves.all():  # as under repeated folds
        halves = folds.tests[0][data.partition.row_blocks()]
    data, more = _with_more_levels(data, halves, parameters, limits)
    search = Search(more, partial(may_interact, parameters, limits))
    return fit_effects(Fitting(data, backend, CrossFit.of(folds, folds), search)), folds


def _in_time(
    data: Dataset,
    backend: LocalBackend,
    given: Given,
    groups: Any,
    parameters: Parameters,
    limits: Constraints,
    seed: int,
) -> tuple[Fitting, Folds]:
    """Derive each row's columns from earlier rows. The folds go forward, unless they are the user's."""
    has_splitter = not isinstance(parameters.cv, numbers.Integral)
    if groups is not None and not has_splitter:
        raise ValueError(
            "groups cannot stay whole in folds that go by time. Pass groups or time_feature, or with "
            "both a splitter as cv."
        )
    folds = forward_folds(data, parameters.cv)
    halves = _core.hash_rows(seed, 0, data.train.n_rows) % 2
    data, more = _with_more_levels(data, halves, parameters, limits)
    assert data.time_feature is not None
    cutoffs = draw_cutoffs(data.partition.features.column(data.time_feature), seed)
    search = Search(more, partial(may_interact, parameters, limits), cutoffs)
    fitted = fit_effects(Fitting(data, backend, CrossFit.forward(folds), search))
    if has_splitter or not len(folds):  # as when all the rows have one time
        data, folds = split(fitted.data, parameters.cv, given, groups, seed)
        fitted = replace(fitted, data=data)
    return fitted, folds


def _with_more_levels(
    data: Dataset, halves: Array, parameters: Parameters, limits: Constraints
) -> tuple[Dataset, list[int]]:
    """Read numbers as levels where the constraints allow. Also lists the further columns of levels."""
    if is_additive_model(parameters, limits):
        return data, []
    return with_identifiers(data, halves, limits.is_read & (limits.monotonic == 0))


def _without_held_out_rows(folds: Folds) -> Folds:
    """Make one fold that trains on every row, and is scored on them too."""
    every_block = np.ones((1, len(folds.sizes)), bool)
    return replace(folds, trains=every_block, tests=every_block)


def _by_given_row(
    scored: Prediction, rows: Array, data: Dataset, X: Any, n_jobs: int | None
) -> OutOfFold:
    """Average each row's values over the folds that held it out. None saw a row of weight zero."""
    model = scored.model
    parts = [scored]
    partition = data.partition
    if partition.kept is not None:
        dropped = np.delete(np.arange(partition.n_given), partition.kept)
        features = model.features(read_table(X).take(dropped), data.owner)
        parts.append(Prediction.of(model, features, n_jobs))
        rows = np.append(partition.kept[rows], dropped)
    potentials = np.concatenate([part.potential for part in parts])
    potential = means_by_row(potentials, rows, partition.n_given, absent=np.nan)
    if all(part.offsets is None and part.shifts is None for part in parts):
        if all(part.factors is None for part in parts):
            return OutOfFold(potential)
        by_part = [
            np.ones((len(p.potential), 1)) if p.factors is None else p.factors for p in parts
        ]
        return OutOfFold(potential, means_by_row(np.vstack(by_part), rows, partition.n_given, 1.0))
    sums = np.zeros((partition.n_given, len(model.classes)))
    for part, indices in zip(parts, np.split(rows, [len(scored.potential)]), strict=False):
        for some in slices(len(indices)):
            np.add.at(sums, indices[some], part.where(some).probabilities())
    return OutOfFold(potential, probabilities=as_means(sums, rows, absent=np.nan))

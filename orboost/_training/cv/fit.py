"""Fitting ORBoostCV: from the user's arguments to a model and its out-of-fold potentials."""

import functools
import numbers
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ... import _core
from ..._model.model import Model
from ..._model.thresholds import read_optional_cost
from ..._utils.math import Array
from ..data.constraints import Constraints, is_additive_model, may_interact, read_constraints
from ..data.dataset import Dataset
from ..data.partition import Given, Partition
from ..data.prepare import prepare
from ..data.special_codes import refuse_special_codes
from ..data.weighing import without_dominant_rows
from ..effects.column_roles import with_identifiers, with_words
from ..effects.cross_fit import CrossFit
from ..effects.cutoffs import draw_cutoffs
from ..effects.fit import fit_effects, without_unused_levels
from ..effects.fitting import Fitting, Search
from ..effects.value_sample import Halves
from ..encoding.thin_bins import shrink_thin_bins, with_neutral_new_levels
from ..engine.backend import Backend
from ..held_out.folds import Folds, hashed_folds
from ..held_out.forward import forward_folds, in_time_order
from ..held_out.runs import Validation
from ..held_out.scores import HeldOut, held_out_share
from ..held_out.splits import split
from ..parameters import Parameters, resolve_seed
from ..settings import family_settings
from ..unknowns import with_unknowns
from .blend import blend
from .conclude import conclude
from .linear_inputs import choose_inputs
from .out_of_fold import by_given_row
from .race import Race
from .scoring import with_sums
from .screening import shortlist_size, shortlists


def fit_cv(backend: Backend, given: Given, parameters: Parameters, owner: str) -> tuple[Model, Any]:
    """Fit the model to the backend's rows. Also returns their `OutOfFold`, in the backend's form."""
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
        fitted, folds = _shuffled(data, backend, given, parameters, limits, seed)
    else:
        fitted, folds = _in_time(data, backend, given, parameters, limits, seed)
    data = fitted.data
    has_held_out_rows = len(folds) > 0
    if not has_held_out_rows:
        folds = _without_held_out_rows(folds)
    constraints = read_constraints(parameters, data)
    share = held_out_share(data, folds)
    validation = Validation(
        backend=backend, data=data, folds=folds, held_out=HeldOut.in_folds(data, folds, share),
        share=share, seed=seed, patience=parameters.early_stopping_rounds, has_held_out_rows=has_held_out_rows,
    )  # fmt: skip
    size = shortlist_size(data, parameters)
    settings = family_settings(parameters, data, size is not None, has_held_out_rows)
    linear_inputs = functools.cache(lambda: choose_inputs(data, constraints.usable))
    if size and (any(settings.values()) or parameters.varying_thresholds):
        validation = replace(validation, shortlists=shortlists(validation, linear_inputs(), size))
    race = Race(settings, linear_inputs, parameters, constraints)
    blended = blend(race.run(validation), list(settings), validation)
    blended = replace(blended, ensemble=shrink_thin_bins(blended.ensemble, data, constraints))
    data = data.apply(with_sums, folds.tests & has_held_out_rows, blended.out_of_fold)
    validation = replace(validation, data=data)
    model, scorer = conclude(validation, blended, fitted, parameters, constraints, cost)
    by_row = partial(by_given_row, model, scorer, owner, backend.threads_a_partition)
    out_of_fold = backend.with_given_rows(data.train.partitions, by_row)
    return without_unused_levels(with_unknowns(model, data)), out_of_fold


def _shuffled(
    data: Dataset,
    backend: Backend,
    given: Given,
    parameters: Parameters,
    limits: Constraints,
    seed: int,
) -> tuple[Fitting, Folds]:
    """Draw the folds, and fit the derived columns within them."""
    data, folds = split(data, parameters.cv, given, seed)
    if not len(folds):
        data, effect_folds, _ = hashed_folds(data, seed, 1)
        fitting = Fitting(data, backend, CrossFit.of(effect_folds, None))
        return fit_effects(fitting), effect_folds.where(slice(0))
    by_block = folds.where(slice(None, None, 2)).is_tested
    if by_block[folds.sizes > 0].all():  # as under repeated folds
        by_block = folds.tests[0]
    halves = partial(_halves_by_block, by_block)
    data, more = _with_more_levels(data, halves, parameters, limits)
    search = Search(more, partial(may_interact, parameters, limits))
    return fit_effects(Fitting(data, backend, CrossFit.of(folds, folds), search)), folds


def _in_time(
    data: Dataset,
    backend: Backend,
    given: Given,
    parameters: Parameters,
    limits: Constraints,
    seed: int,
) -> tuple[Fitting, Folds]:
    """Derive each row's columns from earlier rows. The folds go forward, unless they are the user's."""
    has_splitter = not isinstance(parameters.cv, numbers.Integral)
    if given.groups is not None and not has_splitter:
        raise ValueError(
            "groups cannot stay whole in folds that go by time. Pass groups or time_feature, or with "
            "both a splitter as cv."
        )
    folds = forward_folds(data, parameters.cv)
    halves = partial(_random_halves, seed)
    data, more = _with_more_levels(data, halves, parameters, limits)
    j = data.time_feature
    assert j is not None
    cutoffs = data.train.partitions.in_one_piece(
        lambda rows: draw_cutoffs(rows.features.column(j), seed)
    )
    search = Search(more, partial(may_interact, parameters, limits), cutoffs)
    fitted = fit_effects(Fitting(data, backend, CrossFit.forward(folds), search))
    if has_splitter or not len(folds):  # as when all the rows have one time
        data, folds = split(fitted.data, parameters.cv, given, seed)
        fitted = replace(fitted, data=data)
    return fitted, folds


def _halves_by_block(by_block: Array, partition: Partition, rows: Array) -> Array:
    return by_block[partition.row_blocks(rows)]


def _random_halves(seed: int, partition: Partition, rows: Array) -> Array:
    return _core.hash_rows(seed, partition.first_row, partition.n_rows)[rows] % 2


def _with_more_levels(
    data: Dataset, halves: Halves, parameters: Parameters, limits: Constraints
) -> tuple[Dataset, list[int]]:
    """Read numbers as levels where the constraints allow. Also lists the further columns of levels."""
    if is_additive_model(parameters, limits):
        return data, []
    return with_identifiers(data, halves, limits.is_read & (limits.monotonic == 0))


def _without_held_out_rows(folds: Folds) -> Folds:
    """Make one fold that trains on every row, and is scored on them too."""
    every_block = np.ones((1, len(folds.sizes)), bool)
    return replace(folds, trains=every_block, tests=every_block)

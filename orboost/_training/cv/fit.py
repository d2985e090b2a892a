"""Fitting ORBoostCV: from the user's arguments to a model and its out-of-fold potentials."""

import functools
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ..._model.model import Model
from ..._model.thresholds import read_optional_cost
from ..data.constraints import is_additive_model, read_constraints
from ..data.partition import Given
from ..data.prepare import prepare
from ..data.special_codes import refuse_special_codes
from ..data.weighing import without_dominant_rows
from ..effects.column_roles import are_unexplained, with_words
from ..effects.fit import without_unused_levels
from ..effects.fitting import Fitting
from ..encoding.thin_bins import shrink_thin_bins, with_neutral_new_levels
from ..engine.backend import Backend
from ..held_out.folds import Folds
from ..held_out.forward import in_time_order
from ..held_out.runs import Validation
from ..held_out.scores import HeldOut, held_out_share
from ..held_out.splits import split
from ..parameters import Parameters, resolve_seed
from ..settings import family_settings
from ..unknowns import with_unknowns
from .blend import Blended, blend
from .conclude import conclude
from .folded import EffectsInFolds
from .linear_inputs import choose_inputs
from .out_of_fold import by_given_row
from .race import Race
from .scoring import residuals_of, with_sums
from .screening import shortlist_size, shortlists

_MEAN_RANK_BINS = 50  # of the held-out potentials, in each of which the mean rank is taken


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
    effects = EffectsInFolds(backend, parameters, limits, seed)
    if parameters.time_feature is not None:
        fitted, validation, blended = _cross_validate(
            *effects.in_time(data, given), parameters, seed
        )
    else:
        data, folds = split(data, parameters.cv, given, seed)
        may_wait = np.ones(data.n_columns, bool)
        fitted, validation, blended = _cross_validate(
            *effects.at_random(data, folds, may_wait), parameters, seed
        )
        if wanted := _unexplained_numbers(fitted, validation, blended):
            may_wait[wanted] = False
            del fitted, validation, blended
            fitted, validation, blended = _cross_validate(
                *effects.at_random(data, folds, may_wait), parameters, seed
            )
    data = validation.data
    constraints = read_constraints(parameters, data)
    model, scorer = conclude(validation, blended, fitted, parameters, constraints, cost)
    by_row = partial(by_given_row, model, scorer, owner, backend.threads_a_partition)
    out_of_fold = backend.with_given_rows(data.train.partitions, by_row)
    return without_unused_levels(with_unknowns(model, data)), out_of_fold


def _cross_validate(
    fitted: Fitting, folds: Folds, parameters: Parameters, seed: int
) -> tuple[Fitting, Validation, Blended]:
    """Fit the families within the folds, and blend them. The rows get the blend's sums."""
    data = fitted.data
    has_held_out_rows = len(folds) > 0
    if not has_held_out_rows:
        folds = _without_held_out_rows(folds)
    constraints = read_constraints(parameters, data)
    share = held_out_share(data, folds)
    validation = Validation(
        backend=fitted.backend, data=data, folds=folds, held_out=HeldOut.in_folds(data, folds, share),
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
    return fitted, replace(validation, data=data), blended


def _unexplained_numbers(fitted: Fitting, validation: Validation, blended: Blended) -> list[int]:
    """The deferred numbers that need their levels after all."""
    if fitted.search is None or not fitted.search.numbers.deferred:
        return []
    order = np.argsort(blended.potential, kind="stable")
    bins = np.array_split(order, min(_MEAN_RANK_BINS, len(order)))
    held_out = validation.held_out
    potentials = np.array([blended.potential[rows].mean() for rows in bins])
    ranks = np.array([held_out.ranks[rows].mean() for rows in bins])
    residuals = partial(residuals_of, potentials, ranks)
    return [
        j for j in fitted.search.numbers.deferred if are_unexplained(validation.data, j, residuals)
    ]


def _without_held_out_rows(folds: Folds) -> Folds:
    """Make one fold that trains on every row, and is scored on them too."""
    every_block = np.ones((1, len(folds.sizes)), bool)
    return replace(folds, trains=every_block, tests=every_block)

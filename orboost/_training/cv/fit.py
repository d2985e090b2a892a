"""Fitting ORBoostCV: from the user's arguments to a model and its out-of-fold potentials."""

import functools
import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ..._inputs.table import read_table
from ..._model.model import Model, with_cost
from ..._model.prediction import Prediction
from ..._model.thresholds import read_optional_cost
from ..._utils.math import Array, means_by_row
from ..._utils.progress import ProgressBar
from ..._utils.record import record
from ..data.constraints import Constraints, read_constraints
from ..data.dataset import Dataset
from ..data.partition import Given, RankedPartition, Targets
from ..data.prepare import prepare, without_dominant_rows
from ..effects.fit import add_effects
from ..encoding.encoders import Encoder, learn_encoder, view_of
from ..engine.backend import LocalBackend
from ..held_out.validation import HeldOut
from ..parameters import Parameters, resolve_seed
from ..settings import Settings, apply_parameters, family_settings
from ..specs import LEARNERS
from .blend import blend
from .family import Family, Validation, boost_family
from .folds import make_folds, read_groups
from .linear import fit_linear
from .linear_inputs import LinearInputs, choose_inputs
from .screening import shortlist_size, shortlists
from .varying import fit_varying


@record
class OutOfFold:
    """What the fold models that did not see it say of each given row. NaN if no fold held it out."""

    potential: Array
    probabilities: Array | None  # if they do not follow from the potential


def fit_cv(
    given: Given, groups: Any, parameters: Parameters, owner: str
) -> tuple[Model, OutOfFold]:
    backend = LocalBackend(given, None, parameters.n_jobs)
    data = without_dominant_rows(prepare(backend.train, None, parameters, owner, holds_out=True))
    (targets,) = data.train.partitions.map(RankedPartition.targets)
    cost = read_optional_cost(parameters.cost, len(data.classes))
    read_constraints(parameters, data)  # a mistake is refused before any work
    seed = resolve_seed(parameters.random_state)
    group_codes = read_groups(groups, targets, data.repeats, parameters.cv)
    folds = make_folds(parameters.cv, targets, given[0], given[1], groups, group_codes, seed)
    data = add_effects(data, backend, seed, group_codes)
    settings = family_settings(parameters, data, shortlist_size(data, parameters) is not None)
    is_validated = bool(folds)
    if not is_validated:  # one plain fit, scored on its own rows
        folds = [(np.arange(targets.n_rows), np.arange(targets.n_rows))]
        rounds = min(30 + targets.n_rows // 20, 200)
        settings = {
            name: own and replace(own, n_estimators=rounds) for name, own in settings.items()
        }
    held_out = HeldOut.of(targets.ranks, targets.weights, [test for _, test in folds])
    held_out = held_out.as_evidence(data.repeats, targets.hashes)
    validation = Validation(
        backend, targets, len(data.classes), data.n_columns, folds, held_out,
        parameters.early_stopping_rounds, seed,
    )  # fmt: skip
    constraints = read_constraints(parameters, data)
    linear_inputs = functools.cache(lambda: choose_inputs(data.sample(), constraints.usable))
    has_trees = any(settings.values()) or parameters.varying_thresholds
    if (size := shortlist_size(data, parameters)) and has_trees:
        validation = replace(
            validation, shortlists=shortlists(validation, data, linear_inputs(), size)
        )
    families = _fit_families(validation, settings, linear_inputs, parameters, data, constraints)
    model, potential = blend(families, held_out, data, is_validated)
    shifts = None
    if parameters.varying_thresholds and is_validated:
        found = fit_varying(validation, data, parameters, constraints, model.link, potential)
        varying, shifts = found or (None, None)
        model = replace(model, varying=varying)
    model = with_cost(model, cost)
    rows = held_out.rows if is_validated else held_out.rows[:0]
    scored = Prediction(model, potential[: len(rows)], None if shifts is None else shifts[rows])
    return model, _by_given_row(scored, rows, targets, given[0], owner, parameters.n_jobs)


def _by_given_row(
    scored: Prediction, rows: Array, targets: Targets, X: Any, owner: str, n_jobs: int | None
) -> OutOfFold:
    """A row's values are its means over the folds that held it out. None saw a row of weight zero."""
    model, parts = scored.model, [scored]
    if targets.kept is not None:
        dropped = np.delete(np.arange(targets.n_given), targets.kept)
        parts.append(
            Prediction.of(model, model.features(read_table(X).take(dropped), owner), n_jobs)
        )
        rows = np.append(targets.kept[rows], dropped)
    means = partial(means_by_row, rows=rows, n_rows=targets.n_given, absent=np.nan)
    potential = means(np.concatenate([own.potential for own in parts]))
    if model.varying is None:
        return OutOfFold(potential, None)
    chances = np.concatenate([own.probabilities() for own in parts])
    return OutOfFold(potential, means(chances))


def _fit_families(
    validation: Validation,
    automatic: dict[str, Settings | None],
    linear_inputs: Callable[[], LinearInputs],
    parameters: Parameters,
    data: Dataset,
    constraints: Constraints,
) -> dict[str, Family]:
    """The linear family is quick, and goes first, so that the others have a score to compare with."""
    families: dict[str, Family] = {}
    n_threads = validation.backend.n_threads
    columns = None if validation.shortlists is None else np.unique(validation.shortlists)

    @functools.cache
    def encoder_for(view: int | str) -> Encoder:
        return learn_encoder(view, data, constraints, n_threads, columns=columns)

    def report(name: str, most: int, rounds: int) -> None:
        bar.update((len(families) + rounds / most) / len(automatic), f"{name}, round {rounds}")

    with ProgressBar(data.owner, bool(parameters.verbose)) as bar:
        if "linear" in automatic:
            families["linear"] = fit_linear(
                validation, data, linear_inputs(), constraints.monotonic
            )
        for place, (name, own) in enumerate(automatic.items()):
            if own is not None:
                settings = apply_parameters(own, parameters, data, validation.seed ^ place << 32)
                spec = LEARNERS[settings.learner]
                width = len(columns) if columns is not None and spec.reads_bins else data.n_columns
                validation.backend.check_room(width, spec.bytes_a_cell * len(validation.folds))
                encoder = encoder_for(view_of(settings.learner, parameters.max_bins, robust=True))
                rival = min((family.score for family in families.values()), default=math.inf)
                reporter = partial(report, name, settings.n_estimators)
                families[name] = boost_family(validation, encoder, settings, rival, reporter)
    return {name: families[name] for name in automatic}

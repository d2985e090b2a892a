"""Fitting ORBoostCV: from the user's arguments to a model and its out-of-fold potentials."""

import functools
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ..._inputs.table import read_table
from ..._model.model import Model
from ..._model.prediction import Prediction
from ..._model.thresholds import read_optional_cost
from ..._utils.math import Array, means_by_row
from ..._utils.progress import ProgressBar
from ..._utils.record import record
from ..._utils.warn import warn
from ..data.constraints import Constraints, is_additive_model, may_interact, read_constraints
from ..data.dataset import Dataset
from ..data.partition import Given
from ..data.prepare import prepare, without_dominant_rows
from ..effects.fit import add_effects, add_joint_effects, may_have_effects
from ..effects.readings import with_identifiers, with_tags
from ..encoding.encoders import Encoder, learn_encoder, view_of
from ..engine.backend import LocalBackend
from ..held_out.folds import Folds, hashed_folds
from ..held_out.runs import FoldRuns, Validation
from ..held_out.scores import HeldOut
from ..held_out.splits import FEWEST_ROWS, split
from ..parameters import Parameters, resolve_seed
from ..settings import Settings, apply_parameters, family_settings
from ..specs import LEARNERS
from .blend import blend
from .conclude import conclude
from .family import Family, boost_family
from .linear import fit_linear
from .linear_inputs import LinearInputs, choose_inputs
from .screening import shortlist_size, shortlists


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
    cost = read_optional_cost(parameters.cost, len(data.classes))
    constraints = read_constraints(parameters, data)  # a mistake is refused before any work
    seed = resolve_seed(parameters.random_state)
    data, folds = split(data, parameters.cv, given, groups, seed)
    is_honest, uncertainty = len(folds) > 0, None
    if is_honest:
        data, uncertainty = _with_effects(data, backend, folds, parameters, constraints)
    else:
        data, folds = _without_held_out_rows(data, backend, seed)
    constraints = read_constraints(parameters, data)
    validation = Validation(
        backend=backend, data=data, folds=folds, held_out=HeldOut.in_folds(data, folds, 1.0),
        share=1.0, seed=seed, patience=parameters.early_stopping_rounds, is_honest=is_honest,
    )  # fmt: skip
    size = shortlist_size(data, parameters)
    settings = family_settings(parameters, data, size is not None, is_honest)
    linear_inputs = functools.cache(lambda: choose_inputs(data.sample(), constraints.usable))
    if size and (any(settings.values()) or parameters.varying_thresholds):
        validation = replace(validation, shortlists=shortlists(validation, linear_inputs(), size))
    families = _fit_families(validation, settings, linear_inputs, parameters, constraints)
    blended = blend(families, validation)
    scored = conclude(validation, blended, uncertainty, parameters, constraints, cost)
    rows = validation.held_out.rows
    if not is_honest:
        scored, rows = Prediction(scored.model, scored.potential[:0]), rows[:0]
    return scored.model, _by_given_row(scored, rows, data, given[0], parameters.n_jobs)


def _with_effects(
    data: Dataset, backend: LocalBackend, folds: Folds, parameters: Parameters, limits: Constraints
) -> tuple[Dataset, Array | None]:
    """Add the derived columns, with the second readings that the constraints allow."""
    more: list[int] = []
    if not is_additive_model(parameters, limits):
        data, more = with_identifiers(data, folds, limits.monotonic == 0)
        if isinstance(parameters.text_features, str):
            data = with_tags(data)
    if not (more or may_have_effects(data)):
        return data, None
    return add_joint_effects(data, backend, folds, more, partial(may_interact, parameters, limits))


def _without_held_out_rows(
    data: Dataset, backend: LocalBackend, seed: int
) -> tuple[Dataset, Folds]:
    """Make one fold that trains on every row, and is scored on them too."""
    if data.train.n_rows >= FEWEST_ROWS:
        warn(
            "No rows can be held out: no fold has both rows to test and two ranks to train on, as "
            "when there is only one group. The probabilities and intervals come from the training "
            "rows, and will be too sure. Check cv and groups, or call recalibrate on other rows."
        )
    data, effect_folds, whole = hashed_folds(data, seed, 1)
    if may_have_effects(data):
        data = add_effects(data, backend, effect_folds, None)
    return data, replace(whole, trains=whole.tests)


def _by_given_row(
    scored: Prediction, rows: Array, data: Dataset, X: Any, n_jobs: int | None
) -> OutOfFold:
    """Average each row's values over the folds that held it out. None saw a row of weight zero."""
    model, parts, partition = scored.model, [scored], data.partition
    if partition.kept is not None:
        dropped = np.delete(np.arange(partition.n_given), partition.kept)
        features = model.features(read_table(X).take(dropped), data.owner)
        parts.append(Prediction.of(model, features, n_jobs))
        rows = np.append(partition.kept[rows], dropped)
    means = partial(means_by_row, rows=rows, n_rows=partition.n_given, absent=np.nan)
    potential = means(np.concatenate([part.potential for part in parts]))
    if not (model.varying or model.scales or model.widening):
        return OutOfFold(potential, None)
    return OutOfFold(potential, means(np.concatenate([part.probabilities() for part in parts])))


def _fit_families(
    validation: Validation,
    automatic: dict[str, Settings | None],
    linear_inputs: Callable[[], LinearInputs],
    parameters: Parameters,
    constraints: Constraints,
) -> dict[str, Family]:
    """Fit each family. The linear one is quick and goes first, to give the others a rival."""
    families: dict[str, Family] = {}
    data, seed = validation.data, validation.seed
    columns = None if validation.shortlists is None else np.unique(validation.shortlists)

    @functools.cache
    def encoder_for(view: int | str) -> Encoder:
        return learn_encoder(view, data, constraints, parameters.n_jobs, columns=columns)

    def report(name: str, most: int, rounds: int) -> None:
        bar.update((len(families) + rounds / most) / len(automatic), f"{name}, round {rounds}")

    with ProgressBar(data.owner, bool(parameters.verbose)) as bar:
        if "linear" in automatic:
            families["linear"] = fit_linear(validation, linear_inputs(), constraints.monotonic)
        for place, (name, settings) in enumerate(automatic.items()):
            if settings is not None:
                settings = apply_parameters(settings, parameters, data, seed ^ place << 32)
                spec = LEARNERS[settings.learner]
                width = len(columns) if columns is not None and spec.reads_bins else data.n_columns
                validation.backend.check_room(width, spec.bytes_a_cell * len(validation.folds))
                encoder = encoder_for(view_of(settings.learner, parameters.max_bins, robust=True))
                reporter = partial(report, name, settings.n_estimators)
                families[name] = boost_family(
                    FoldRuns(validation, encoder, settings), list(families.values()), reporter
                )
    return {name: families[name] for name in automatic}

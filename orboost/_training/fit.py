"""Fitting ORBoost and RankBoost: from the user's arguments to a model."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any

import numpy as np

from .._model.model import Automatic, Model
from .._model.thresholds import read_optional_cost
from .._utils.warn import each_warning_once
from .conclude import conclude, make_history
from .data.constraints import Constraints, is_additive_model, read_constraints
from .data.dataset import Dataset
from .data.partition import Given
from .data.prepare import prepare
from .data.special_codes import refuse_special_codes
from .effects.fit import add_effects, carry_effects, may_have_effects
from .effects.readings import with_words
from .encoding.encoders import learn_encoder, view_of
from .encoding.thin_bins import shrink_thin_bins
from .encoding.width import columns_to_bin
from .engine.backend import Backend
from .engine.booster import Plan
from .engine.rounds import Callback, boost
from .held_out.eval_set import MetricWatcher
from .held_out.folds import Folds, hashed_folds
from .held_out.trial import count_trial_folds, folds_to_run, run_trial
from .parameters import Parameters, resolve_seed
from .settings import Settings, apply_parameters, automatic_settings
from .specs import LEARNERS, LOSSES
from .warm_start import (
    Batch,
    check_warm_start,
    count_new_rounds,
    past_rounds,
    refuse_broken_constraints,
    with_idle_rounds,
)


@each_warning_once()
def fit_run(
    make_backend: Callable[[Given, Given | None], AbstractContextManager[Backend]],
    train: Given,
    eval_set: Any,
    callback: Callback | None,
    parameters: Parameters,
    owner: str,
    earlier: Model | None,
) -> Model:
    """Fit one boosting run. `earlier` is the model that a warm start continues."""
    held_out = _check_fit_arguments(parameters, eval_set, callback)
    if earlier is not None:
        check_warm_start(earlier, parameters)
    is_published = LEARNERS[parameters.weak_learner].is_published
    has_trial = parameters.n_estimators == "auto" and not (is_published or held_out or earlier)
    with make_backend(train, held_out) as backend:
        data = prepare(backend.train, backend.held_out, parameters, owner, earlier, has_trial)
        cost = read_optional_cost(parameters.cost, len(data.classes))
        limits = read_constraints(parameters, data)  # a mistake is refused before any work
        refuse_special_codes(data, limits.monotonic)
        if earlier is None:
            data = with_words(data, parameters.text_features, is_additive_model(parameters, limits))
        seed, batch = resolve_seed(parameters.random_state), Batch.of(data, earlier)
        if earlier is not None:
            n_rounds = count_new_rounds(earlier, parameters)
            is_settled = not (n_rounds or held_out or earlier.calibration.held_out is None)
            if is_settled or np.count_nonzero(batch.totals) < 2:
                return with_idle_rounds(earlier, n_rounds, cost)
        data, trial_folds = _with_folds_and_effects(backend, data, batch, seed, has_trial)
        constraints = read_constraints(parameters, data)
        if earlier is not None and earlier.history is not None:
            refuse_broken_constraints(earlier, data, constraints)
            automatic = earlier.history.automatic
        else:
            automatic = automatic_settings(parameters.weak_learner, data)
        plan = _plan(backend, parameters, data, constraints, automatic, seed, batch)
        trial = run_trial(backend, data, trial_folds, plan) if trial_folds else None
        if trial is not None:
            automatic = replace(automatic, n_estimators=trial.best.rounds)
            plan = replace(plan, settings=replace(plan.settings, n_estimators=trial.best.rounds))
        past = past_rounds(earlier, data) if earlier else None
        metric, loss = parameters.eval_metric, LOSSES[parameters.loss]
        watcher = MetricWatcher(metric, data, loss, cost) if metric else None
        run, total = backend.start(data, plan, past), plan.settings.n_estimators
        rounds, measures = boost(run, total, past, parameters, callback, watcher, data)
        shrunk = shrink_thin_bins(rounds.ensemble, data, constraints, len(past) if past else 0)
        rounds = replace(rounds, ensemble=shrunk)
        history = make_history(rounds, measures, parameters, automatic, data, batch, cost)
        calibration = None
        if trial is not None and len(rounds) == total:  # or a callback has cut the run short
            calibration = trial.calibrate(rounds.ensemble, parameters.n_jobs)
        return conclude(data, batch, rounds.ensemble, history, cost, calibration, parameters.n_jobs)


def _with_folds_and_effects(
    backend: Backend, data: Dataset, batch: Batch, seed: int, has_trial: bool
) -> tuple[Dataset, Folds | None]:
    """Add any derived columns to the dataset, and draw the folds of any trial."""
    earlier = batch.earlier
    has_effects = bool(earlier.effects.columns) if earlier else may_have_effects(data)
    if not (has_trial or has_effects):
        return data, None
    data, effect_folds, all_trial_folds = hashed_folds(data, seed, count_trial_folds(data))
    trial_folds = folds_to_run(data, all_trial_folds) if has_trial else None
    if earlier is not None:
        data = carry_effects(
            data, backend, effect_folds, earlier.effects, batch.overlap, batch.others
        )
    elif has_effects:
        data = add_effects(data, backend, effect_folds, trial_folds)
    return data, trial_folds


def _check_fit_arguments(parameters: Parameters, eval_set: Any, callback: Any) -> Given | None:
    """Check fit's arguments, and return the held-out X, y and weights."""
    if callback is not None and not callable(callback):
        raise TypeError(f"callback must be a function of (round, history), not {callback!r}.")
    if eval_set is None:
        for name in ("early_stopping_rounds", "eval_metric"):
            if getattr(parameters, name) is not None:
                raise ValueError(
                    f"{name} needs held-out rows. Pass eval_set=(X, y), or X_val and y_val, to "
                    "fit; or use ORBoostCV."
                )
        return None
    if isinstance(eval_set, list) and len(eval_set) == 1:  # as LightGBM takes it
        eval_set = eval_set[0]
    is_one = isinstance(eval_set, tuple | list) and len(eval_set) in (2, 3)
    if not is_one or (isinstance(eval_set, list) and isinstance(eval_set[1], tuple)):
        raise ValueError("eval_set must be one (X, y) or (X, y, weight).")
    return eval_set[0], eval_set[1], eval_set[2] if len(eval_set) == 3 else None


def _plan(
    backend: Backend,
    parameters: Parameters,
    data: Dataset,
    constraints: Constraints,
    automatic: Automatic,
    seed: int,
    batch: Batch,
) -> Plan:
    learner, earlier = parameters.weak_learner, batch.earlier
    settings = Settings(parameters.loss, learner, **vars(automatic))
    settings = apply_parameters(settings, parameters, data, seed)
    settings = replace(settings, learning_rate=settings.learning_rate * batch.rate_factor)
    spec = LEARNERS[learner]
    skips_rare = not spec.is_published and parameters.max_features == "auto"
    columns = columns_to_bin(data, skips_rare) if spec.reads_bins else None
    width = data.n_columns if spec.reads_bins else data.n_inputs
    backend.check_room(width if columns is None else len(columns), spec.bytes_a_cell)
    inputs = None if earlier is None else earlier.ensemble.linear.inputs
    view = view_of(learner, parameters.max_bins)
    encoder = learn_encoder(view, data, constraints, parameters.n_jobs, inputs, columns)
    held_out = data.held_out.totals if data.held_out else np.zeros(len(data.classes))
    return Plan(encoder, settings, data.train.totals, held_out, row_seed=seed)

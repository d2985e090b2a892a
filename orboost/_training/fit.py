"""Fitting ORBoost and RankBoost: from the user's arguments to a model."""

import enum
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any

import numpy as np

from .._model.model import Automatic, Model
from .._model.thresholds import read_optional_cost
from .conclude import conclude, make_history
from .data.constraints import Constraints, is_additive_model, read_constraints
from .data.dataset import Dataset
from .data.partition import Given
from .data.prepare import prepare
from .data.special_codes import refuse_special_codes
from .effects.column_roles import with_words
from .effects.cross_fit import CrossFit
from .effects.fit import as_new_rows, fit_effects, may_have_effects, without_unused_levels
from .effects.fitting import Fitting, WarmStart
from .encoding.encoders import learn_encoder, view_of
from .encoding.thin_bins import shrink_thin_bins, with_neutral_new_levels
from .encoding.width import columns_to_bin
from .engine.backend import Backend
from .engine.booster import Plan
from .held_out.eval_set import MetricWatcher, can_calibrate
from .held_out.folds import Folds, hashed_folds
from .held_out.trial import (
    calibrate_without_trial,
    choose_rounds,
    count_trial_folds,
    folds_to_run,
    hardly_overfits,
    run_fixed_rounds,
)
from .parameters import Parameters, resolve_seed
from .rounds import Callback, boost
from .settings import Settings, apply_parameters, automatic_settings
from .specs import LEARNERS, LOSSES
from .unknowns import with_unknowns
from .warm_start import (
    Batch,
    check_warm_start,
    count_new_rounds,
    past_rounds,
    refuse_broken_constraints,
    with_idle_rounds,
)


class Method(enum.Enum):
    """How a run will be calibrated."""

    EVAL_SET = enum.auto()
    CHOSEN_ROUNDS = enum.auto()  # by trial runs, which also choose its rounds
    FIXED_ROUNDS = enum.auto()  # by trial runs of as many rounds as it has
    OWN_ROWS = enum.auto()  # on its training rows, since it hardly overfits them
    NONE = enum.auto()


_TRIALS = (Method.CHOSEN_ROUNDS, Method.FIXED_ROUNDS)
# A warm start's trial goes on from the earlier rounds if this share of its rows are new to them.
# Otherwise it begins again, since those rounds have seen the rows that it would hold out.
_NEW_SHARE = 0.9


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
    with make_backend(train, held_out) as backend:
        data = prepare(
            backend.train, backend.held_out, parameters, owner, earlier, parameters.calibrate
        )
        cost = read_optional_cost(parameters.cost, len(data.classes))
        limits = read_constraints(parameters, data)  # a mistake is refused before any work
        refuse_special_codes(data, limits.monotonic)
        if earlier is None:
            data = with_neutral_new_levels(data, limits)
            data = with_words(data, parameters.text_features, is_additive_model(parameters, limits))
        seed = resolve_seed(parameters.random_state)
        batch = Batch.of(data, earlier)
        if earlier is not None:
            n_rounds = count_new_rounds(earlier, parameters)
            lacks_calibration = parameters.calibrate and earlier.calibration.held_out is None
            if (
                not (n_rounds or held_out or lacks_calibration)
                or np.count_nonzero(batch.totals) < 2
            ):
                data = as_new_rows(data, earlier.effects)
                refuse_broken_constraints(earlier, data, read_constraints(parameters, data))
                return with_idle_rounds(earlier, n_rounds, cost)
        method = _choose_method(parameters, data, earlier)
        data, folds = _with_folds_and_effects(backend, data, batch, seed, method in _TRIALS)
        constraints = read_constraints(parameters, data)
        if earlier is not None and earlier.history is not None:
            refuse_broken_constraints(earlier, data, constraints)
            automatic = earlier.history.automatic
        else:
            automatic = automatic_settings(parameters.weak_learner, data)
        plan = _plan(backend, parameters, data, constraints, automatic, seed, batch)
        trial = None
        if folds and method is Method.CHOSEN_ROUNDS:
            trial = choose_rounds(backend, data, folds, plan)
            automatic = replace(automatic, n_estimators=trial.n_rounds)
            plan = replace(plan, settings=replace(plan.settings, n_estimators=trial.n_rounds))
        past = past_rounds(earlier, data) if earlier else None
        metric = parameters.eval_metric
        loss = LOSSES[parameters.loss]
        watcher = MetricWatcher(metric, data, loss, cost) if metric else None
        run = backend.start(data, plan, past)
        total = plan.settings.n_estimators
        rounds, measures = boost(run, total, past, parameters, callback, watcher, data)
        del run  # a trial needs its memory
        shrunk = shrink_thin_bins(rounds.ensemble, data, constraints, len(past) if past else 0)
        rounds = replace(rounds, ensemble=shrunk)
        if folds and (trial is None or len(rounds) < total):  # a callback may cut a run short
            unrelated = past if batch.overlap.new >= _NEW_SHARE else None
            trial = run_fixed_rounds(backend, data, folds, plan, len(rounds), unrelated)
        calibration = None
        n_jobs = parameters.n_jobs
        if trial is not None:
            calibration = trial.calibrate(shrunk, n_jobs)
        elif method not in (Method.NONE, Method.EVAL_SET):
            calibration = calibrate_without_trial(data, shrunk, method in _TRIALS, n_jobs)
        history = make_history(rounds, measures, parameters, automatic, data, batch, cost)
        by_eval_set = method is Method.EVAL_SET
        model = conclude(data, batch, shrunk, history, cost, calibration, by_eval_set, n_jobs)
        model = with_unknowns(model, data)
        return model if earlier else without_unused_levels(model)


def _choose_method(parameters: Parameters, data: Dataset, earlier: Model | None) -> Method:
    if can_calibrate(data, earlier.sketch if earlier else None):
        return Method.EVAL_SET
    if not parameters.calibrate:
        return Method.NONE
    spec = LEARNERS[parameters.weak_learner]
    has_set_rounds = spec.is_published or earlier or parameters.early_stopping_rounds
    if parameters.n_estimators == "auto" and not has_set_rounds:
        return Method.CHOSEN_ROUNDS
    if earlier is not None and earlier.history is not None:
        automatic = earlier.history.automatic
    else:
        automatic = automatic_settings(parameters.weak_learner, data)
    settings = apply_parameters(Settings(**vars(automatic)), parameters, data, seed=0)
    n_leaves = 2 if spec.is_published else 2**settings.max_depth
    n_values = settings.n_estimators * (n_leaves if spec.reads_bins else data.n_inputs + 1)
    return Method.OWN_ROWS if hardly_overfits(data, n_values) else Method.FIXED_ROUNDS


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
    if has_effects:
        warm = WarmStart(earlier.effects, batch.overlap, batch.others) if earlier else None
        fits = CrossFit.of(effect_folds, trial_folds)
        data = fit_effects(Fitting(data, backend, fits, earlier=warm)).data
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
    return Given(*eval_set)


def _plan(
    backend: Backend,
    parameters: Parameters,
    data: Dataset,
    constraints: Constraints,
    automatic: Automatic,
    seed: int,
    batch: Batch,
) -> Plan:
    learner = parameters.weak_learner
    earlier = batch.earlier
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

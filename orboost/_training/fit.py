"""Fitting ORBoost and RankBoost: from the user's arguments to a model."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any

import numpy as np

from .._model.calibration import Link
from .._model.ensemble import Ensemble
from .._model.model import Automatic, Model
from .._model.score_histogram import ScoreHistogram
from .._model.thresholds import read_optional_cost
from .._utils.threads import resolve_jobs
from .conclude import conclude, make_history, with_measures
from .data.constraints import Constraints, read_constraints
from .data.dataset import Dataset
from .data.partition import Given
from .data.prepare import prepare
from .effects.fit import add_effects
from .encoding.encoders import learn_encoder, view_of
from .encoding.width import columns_to_bin
from .engine.backend import Backend
from .engine.booster import Plan
from .engine.rounds import Callback, boost
from .held_out.eval_metric import MetricWatcher
from .held_out.trial import Trial, run_trial
from .parameters import Parameters, resolve_seed
from .settings import Settings, apply_parameters, automatic_settings
from .specs import LEARNERS, LOSSES
from .warm_start import (
    carried_over,
    check_warm_start,
    lacks_ranks,
    past_rounds,
    warn_of_broken_constraints,
)


def fit_run(
    make_backend: Callable[[Given, Given | None], AbstractContextManager[Backend]],
    train: Given,
    eval_set: Any,
    callback: Callback | None,
    parameters: Parameters,
    owner: str,
    earlier: Model | None,
) -> Model:
    """`earlier` is the model that a warm start continues."""
    held_out = _check_fit_arguments(parameters, eval_set, callback)
    if earlier is not None:
        check_warm_start(earlier, parameters)
    is_published = LEARNERS[parameters.weak_learner].is_published
    has_trial = parameters.n_estimators == "auto" and not (is_published or held_out or earlier)
    with make_backend(train, held_out) as backend:
        data = prepare(backend.train, backend.held_out, parameters, owner, earlier, has_trial)
        cost = read_optional_cost(parameters.cost, len(data.classes))
        read_constraints(parameters, data)  # a mistake is refused before any work
        seed = resolve_seed(parameters.random_state)
        data = add_effects(data, backend, seed, earlier=earlier.effects if earlier else None)
        constraints = read_constraints(parameters, data)
        if earlier is not None and earlier.history is not None:
            warn_of_broken_constraints(earlier, data, constraints)
            automatic = earlier.history.automatic
        else:
            automatic = automatic_settings(parameters.weak_learner, data)
        plan = _plan(backend, parameters, data, constraints, automatic, seed, earlier)
        trial = run_trial(backend, data, plan, parameters.n_jobs) if has_trial else None
        if trial is not None:
            automatic = replace(automatic, n_estimators=trial.best.rounds)
            plan = replace(plan, settings=replace(plan.settings, n_estimators=trial.best.rounds))
        past = past_rounds(earlier, data, plan.settings) if earlier else None
        metric, loss = parameters.eval_metric, LOSSES[parameters.loss]
        watcher = MetricWatcher(metric, data, loss, cost) if metric else None
        run, total = backend.start(plan, past), plan.settings.n_estimators
        rounds, measures = boost(run, total, past, parameters, callback, watcher, data)
        history = make_history(rounds, plan.settings, automatic, data, earlier)
        history = with_measures(history, metric, measures, earlier) if metric else history
        calibration = _known_calibration(rounds.ensemble, data, trial, earlier, parameters.n_jobs)
        had_eval_set = earlier is not None and earlier.by_eval_set
        if cost is None and calibration is not None and not had_eval_set:
            # A trial may stop long before the loss's own thresholds have left the rare ranks' side.
            cost = "mae"
        model = conclude(data, rounds.ensemble, history, cost, calibration, parameters.n_jobs)
        if earlier is not None and lacks_ranks(earlier, data.train.totals):
            thresholds, link = carried_over(earlier, model.ensemble, data)
            return replace(
                model, thresholds=thresholds, link=link, held_out=None, by_eval_set=False
            )
        return replace(model, by_eval_set=True) if calibration and had_eval_set else model


def _known_calibration(
    ensemble: Ensemble,
    data: Dataset,
    trial: Trial | None,
    earlier: Model | None,
    n_jobs: int | None,
) -> tuple[ScoreHistogram, Link] | None:
    """A trial's, unless a callback cut the run short; or an earlier model's, if nothing was added."""
    if trial is not None and len(ensemble) == trial.best.rounds:
        return trial.calibrate(ensemble, data.train.totals, n_jobs)
    if (
        earlier
        and earlier.held_out
        and not data.held_out
        and len(ensemble) == len(earlier.ensemble)
    ):
        return earlier.held_out, earlier.link
    return None


def _check_fit_arguments(parameters: Parameters, eval_set: Any, callback: Any) -> Given | None:
    """Returns the held-out X, y and weights."""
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
    earlier: Model | None,
) -> Plan:
    learner = parameters.weak_learner
    settings = Settings(parameters.loss, learner, **vars(automatic))
    settings = apply_parameters(settings, parameters, data, seed)
    spec = LEARNERS[learner]
    skips_rare = not spec.is_published and parameters.max_features == "auto"
    columns = columns_to_bin(data, skips_rare) if spec.reads_bins else None
    backend.check_room(data.n_columns if columns is None else len(columns), spec.bytes_a_cell)
    encoder = learn_encoder(
        view_of(learner, parameters.max_bins),
        data,
        constraints,
        resolve_jobs(parameters.n_jobs),
        None if earlier is None else earlier.ensemble.linear.inputs,
        columns,
    )
    held_out = data.held_out.totals if data.held_out else np.zeros(len(data.classes))
    return Plan(encoder, settings, data.train.totals, held_out)

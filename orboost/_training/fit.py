"""Fitting ORBoost and RankBoost: from the user's arguments to a model."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any

import numpy as np

from .. import _core
from .._model.calibration import Link
from .._model.ensemble import Ensemble
from .._model.model import Automatic, Model
from .._model.score_histogram import ScoreHistogram
from .._model.thresholds import read_optional_cost
from .._utils.math import Array
from .._utils.progress import ProgressBar
from .._utils.threads import resolve_jobs
from .backend import Backend, Run
from .booster import Plan, Rounds, join_rounds
from .conclude import conclude, make_history
from .constraints import Constraints, read_constraints
from .dataset import Dataset
from .effects.fit import add_effects
from .encoders import learn_encoder, view_of
from .parameters import Parameters, resolve_seed
from .partition import Given
from .prepare import prepare
from .settings import Settings, apply_parameters, automatic_settings
from .specs import LEARNERS
from .trial import Trial, run_trial
from .warm_start import (
    carried_over,
    check_warm_start,
    lacks_ranks,
    past_rounds,
    warn_of_broken_constraints,
)
from .width import columns_to_bin

Callback = Callable[[int, dict[str, Array]], Any]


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
        rounds = _boost(backend.start(plan, past), plan.settings, past, parameters, callback, data)
        history = make_history(rounds, plan.settings, automatic, data, earlier)
        calibration = _known_calibration(rounds.ensemble, data, trial, earlier, parameters.n_jobs)
        had_eval_set = earlier and earlier.history and earlier.history.eval_loss is not None
        if cost is None and calibration is not None and not had_eval_set:
            # A trial may stop long before the loss's own thresholds have left the rare ranks' side.
            cost = "mae"
        model = conclude(data, rounds.ensemble, history, cost, calibration, parameters.n_jobs)
        if earlier is not None and lacks_ranks(earlier, data.train.totals):
            thresholds, link = carried_over(earlier, model.ensemble, data)
            return replace(model, thresholds=thresholds, link=link, held_out=None)
        return model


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
        if parameters.early_stopping_rounds is not None:
            raise ValueError(
                "early_stopping_rounds needs held-out rows. Pass eval_set=(X, y) to fit, "
                "or use ORBoostCV."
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


def _boost(
    run: Run,
    settings: Settings,
    past: Rounds | None,
    parameters: Parameters,
    callback: Callback | None,
    data: Dataset,
) -> Rounds:
    """Return to Python only as often as a callback or a progress bar needs."""
    total, pieces = settings.n_estimators, [past] if past else []
    done = first = len(past) if past else 0
    stopping = _core.EarlyStopping(parameters.early_stopping_rounds or np.inf)
    if past and parameters.early_stopping_rounds:  # the new rounds must beat the model as it is
        stopping.record(np.array([run.advance(0, stopping).loss_before]))
    names = ["train_loss", "eval_loss"] if data.held_out else ["train_loss"]
    losses = past.losses.T.copy() if past else np.zeros((2, 0))  # with room to spare
    with ProgressBar(data.owner, bool(parameters.verbose)) as bar:
        while done < total and not stopping.should_stop:
            n_rounds = bar.rounds_a_redraw(done - first) if bar.shown else total
            pieces.append(run.advance(1 if callback else min(n_rounds, total - done), stopping))
            new = pieces[-1].losses
            stopping.record(new[:, 1])
            if done + len(new) > losses.shape[1]:
                losses = np.pad(losses, ((0, 0), (0, done + len(new))))
            losses[:, done : done + len(new)], done = new.T, done + len(new)
            note = f"{done}/{total} rounds, {names[-1]} {new[-1, len(names) - 1]:.4g}"
            bar.update((done - first) / (total - first), note)
            # The callback gets views. The model's own history is in the pieces, out of its reach.
            if callback and callback(done, dict(zip(names, losses[:, :done], strict=False))):
                break
    rounds = join_rounds(pieces)
    if parameters.early_stopping_rounds is None:
        return rounds
    return rounds.head(len(rounds) - stopping.rounds_since_best)

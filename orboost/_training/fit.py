"""Fitting ORBoost and RankBoost: from the user's arguments to a model."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from .. import _core
from .._inputs.labels import declared_classes, label_list
from .._model.calibration import BEYOND, Link, fit_link, widen
from .._model.ensemble import Ensemble
from .._model.model import Automatic, History, Model
from .._model.thresholds import Cost, read_optional_cost
from .._utils.math import Array
from .._utils.progress import ProgressBar
from .._utils.threads import resolve_jobs
from .backend import Backend, Run
from .booster import Plan, Rounds, join_rounds
from .dataset import Dataset, prepare
from .effects.fit import add_effects
from .effects.folds import CrossFolds
from .encoders import learn_encoder, read_constraints, view_of
from .parameters import Parameters, resolve_seed
from .partition import Given
from .scoring import score_subset
from .settings import Settings, apply_parameters, automatic_settings
from .specs import LOSSES

_SLIVER = 0.01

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
        _check_warm_start(earlier, parameters)
    with make_backend(train, held_out) as backend:
        data = prepare(backend.train, backend.held_out, parameters, owner, earlier)
        cost = read_optional_cost(parameters.cost, len(data.classes))
        read_constraints(parameters.monotonic_cst, data)  # a mistake is refused before any work
        seed = resolve_seed(parameters.random_state)
        data = add_effects(data, backend, CrossFolds(seed), earlier.effects if earlier else None)
        if earlier is not None and earlier.history is not None:
            automatic = earlier.history.automatic
        else:
            automatic = automatic_settings(parameters.weak_learner, data)
        plan = _plan(parameters, data, automatic, seed, earlier)
        past = _past_rounds(earlier, data, plan.settings) if earlier else None
        run = backend.start(plan, past)
        rounds = _boost(run, plan.settings, past, parameters, callback, data)
        del run
        history = _history(rounds, plan.settings, automatic, data, earlier)
        return _conclude(data, rounds.ensemble, history, cost, parameters.n_jobs)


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


def _check_warm_start(earlier: Model, parameters: Parameters) -> None:
    assert earlier.history is not None
    ranks, classes = parameters.ranks, label_list(earlier.classes)
    for name, was, now in [
        ("loss", earlier.history.loss, parameters.loss),
        ("weak_learner", earlier.history.learner, parameters.weak_learner),
        ("ranks", classes, classes if ranks is None else label_list(declared_classes(ranks))),
    ]:
        if was != now:
            raise ValueError(
                f"{name} cannot change from {was!r} to {now!r} under warm_start. "
                "Set warm_start=False to begin again."
            )


def _plan(
    parameters: Parameters, data: Dataset, automatic: Automatic, seed: int, earlier: Model | None
) -> Plan:
    learner = parameters.weak_learner
    settings = Settings(parameters.loss, learner, **vars(automatic))
    settings = apply_parameters(settings, parameters, data, seed)
    encoder = learn_encoder(
        view_of(learner, parameters.max_bins),
        data,
        parameters.monotonic_cst,
        resolve_jobs(parameters.n_jobs),
        None if earlier is None else earlier.ensemble.linear.inputs,
    )
    held_out = data.held_out.totals if data.held_out else np.zeros(len(data.classes))
    return Plan(encoder, settings, data.train.totals, held_out)


def _past_rounds(earlier: Model, data: Dataset, settings: Settings) -> Rounds:
    history = earlier.history
    assert history is not None
    if settings.n_estimators < len(earlier.ensemble):
        raise ValueError(
            f"n_estimators is {settings.n_estimators}, but under warm_start it must be at least "
            f"the {len(earlier.ensemble)} rounds already fitted."
        )
    unknown = np.full(len(history.train_loss), np.nan)
    losses = [history.train_loss, unknown if history.eval_loss is None else history.eval_loss]
    thresholds = history.thresholds[:, np.flatnonzero(data.train.totals)[:-1]]
    return Rounds(earlier.ensemble, np.column_stack(losses), thresholds)


def _boost(
    run: Run,
    settings: Settings,
    past: Rounds | None,
    parameters: Parameters,
    callback: Callback | None,
    data: Dataset,
) -> Rounds:
    """Return to Python only as often as a callback or a progress bar needs."""
    pieces = [past] if past else []
    losses = past.losses if past else np.zeros((0, 2))
    first, total = len(losses), settings.n_estimators
    stopping = _core.EarlyStopping(parameters.early_stopping_rounds or np.inf)
    names = ["train_loss", "eval_loss"] if data.held_out else ["train_loss"]
    with ProgressBar(data.owner, bool(parameters.verbose)) as bar:
        while len(losses) < total and not stopping.should_stop:
            n_rounds = bar.rounds_a_redraw(len(losses) - first) if bar.shown else total
            pieces.append(
                run.advance(1 if callback else min(n_rounds, total - len(losses)), stopping)
            )
            stopping.record(pieces[-1].losses[:, 1])
            losses = np.concatenate([losses, pieces[-1].losses])
            note = f"{len(losses)}/{total} rounds, {names[-1]} {losses[-1, len(names) - 1]:.4g}"
            bar.update((len(losses) - first) / (total - first), note)
            if callback and callback(len(losses), dict(zip(names, losses.T.copy(), strict=False))):
                break
    rounds = join_rounds(pieces)
    if parameters.early_stopping_rounds is None:
        return rounds
    return rounds.head(len(rounds) - stopping.rounds_since_best)


def _history(
    rounds: Rounds,
    settings: Settings,
    automatic: Automatic,
    data: Dataset,
    earlier: Model | None,
) -> History:
    far = np.cumsum(rounds.ensemble.magnitudes) + BEYOND
    thresholds = np.ascontiguousarray(widen(rounds.thresholds, data.train.totals > 0, far))
    if earlier is not None and earlier.history is not None:
        thresholds[: len(earlier.ensemble)] = earlier.history.thresholds
    train_loss, eval_loss = rounds.losses.T.copy()
    return History(
        settings.loss, settings.learner, automatic,
        train_loss, eval_loss if data.held_out else None, thresholds,
    )  # fmt: skip


def _conclude(
    data: Dataset,
    ensemble: Ensemble,
    history: History,
    cost: Cost | None,
    n_jobs: int | None,
) -> Model:
    """Give the ensemble its probabilities and its thresholds."""
    thresholds, totals = history.thresholds[-1].copy(), data.train.totals
    link, far = Link(2.0, 2 * thresholds), ensemble.max_abs_potential + BEYOND
    has_own_odds = LOSSES[history.loss].has_own_odds
    if cost is None:
        cost = LOSSES[history.loss].default_cost
    histogram = held_out = None
    if not has_own_odds or (cost is not None and not data.held_out):
        histogram = score_subset(data.train, ensemble, n_jobs)
        if not has_own_odds:
            link = fit_link(histogram.compact(), totals, ensemble.max_abs_potential)
    if data.held_out:
        histogram = score_subset(data.held_out, ensemble, n_jobs)
        held_out = histogram.compact()
        link = fit_link(held_out, totals, ensemble.max_abs_potential, prior=link)
    if cost is not None and histogram is not None:
        thresholds = histogram.thresholds(cost, far)
    # Weights are counts, so a rank with a sliver of one row is no evidence. An overfitted potential
    # would still set it apart, against the weights' wish.
    counted = (totals == 0) | (totals >= _SLIVER)
    thresholds = widen(thresholds[np.flatnonzero(counted)[:-1]], counted, far)
    return Model(
        data.schema, data.classes, ensemble, thresholds, link, held_out, history, None, data.effects
    )

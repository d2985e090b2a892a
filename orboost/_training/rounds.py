"""Driving a single run to its end: early stopping, the callback and the progress bar."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .. import _core
from .._utils.math import Array
from .._utils.progress import ProgressBar
from .data.dataset import Dataset
from .engine.backend import Run
from .engine.booster import Rounds, join_rounds
from .held_out.eval_set import MetricWatcher
from .held_out.stopping import Step, boost_until_stopped
from .parameters import Parameters

Callback = Callable[[int, dict[str, Array]], Any]

_CURVES = ("train_loss", "eval_loss", "eval_metric")
_TRAIN_LOSS, _EVAL_LOSS, _EVAL_METRIC = range(3)


def boost(
    run: Run,
    total: int,
    past: Rounds | None,
    parameters: Parameters,
    callback: Callback | None,
    watcher: MetricWatcher | None,
    data: Dataset,
) -> tuple[Rounds, Array]:
    """Boost up to `total` rounds. Returns those kept, and the watcher's measure after each new one.

    It returns to Python only as often as a callback, a watcher or a progress bar needs.
    """
    pieces = [past] if past else []
    patience = parameters.early_stopping_rounds
    first = sum(map(len, pieces))
    stopping = _core.EarlyStopping(patience or np.inf)
    shown = _EVAL_METRIC if watcher else _EVAL_LOSS if data.held_out else _TRAIN_LOSS
    curves = np.full((len(_CURVES), first), np.nan)
    measures = [np.zeros(0)]
    if past:
        curves[[_TRAIN_LOSS, _EVAL_LOSS]] = past.losses.T
        if watcher:
            watcher.add(past.ensemble)
            stopping.record(watcher.as_losses(np.array([watcher.measure(past.thresholds[-1])])))
        elif patience:  # the new rounds must beat the model as it is
            stopping.record(np.array([run.advance(0, stopping).loss_before]))

    def advance(done: int) -> Step:
        nonlocal curves
        n_rounds = 1 if callback else bar.rounds_a_redraw(done - first) if bar.shown else total
        if watcher and patience:  # the core cannot see the measure, so it must not overshoot
            n_rounds = min(n_rounds, patience - stopping.rounds_since_best)
        new = run.advance(
            min(n_rounds, total - done), _core.EarlyStopping() if watcher else stopping
        )
        pieces.append(new)
        measures.append(watcher.follow(new) if watcher else np.full(len(new), np.nan))
        losses = watcher.as_losses(measures[-1]) if watcher else new.losses[:, _EVAL_LOSS]
        end = done + len(new)
        if end > curves.shape[1]:  # with room to spare
            curves = np.pad(curves, ((0, 0), (0, end)))
        curves[:, done:end] = *new.losses.T, measures[-1]
        note = f"{end}/{total} rounds, {_CURVES[shown]} {curves[shown, end - 1]:.4g}"
        bar.update((end - first) / (total - first), note)
        history = dict(zip(_CURVES[: shown + 1], curves[:, :end], strict=False))
        return Step(losses, is_last=bool(callback and callback(end, history)))

    with ProgressBar(data.owner, bool(parameters.verbose)) as bar:
        best = boost_until_stopped(advance, stopping, first, total)
    rounds = join_rounds(pieces)
    kept = best if patience else len(rounds)
    return rounds.head(kept), np.concatenate(measures)[: kept - first]

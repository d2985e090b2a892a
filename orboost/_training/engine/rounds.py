"""Driving a single run to its end: early stopping, the callback and the progress bar."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ... import _core
from ..._utils.math import Array
from ..._utils.progress import ProgressBar
from ..data.dataset import Dataset
from ..held_out.eval_metric import MetricWatcher
from ..parameters import Parameters
from .backend import Run
from .booster import Rounds, join_rounds

Callback = Callable[[int, dict[str, Array]], Any]


def boost(
    run: Run,
    total: int,
    past: Rounds | None,
    parameters: Parameters,
    callback: Callback | None,
    watcher: MetricWatcher | None,
    data: Dataset,
) -> tuple[Rounds, Array]:
    """All the rounds, and the watcher's measure after each new one.

    It returns to Python only as often as a callback, a watcher or a progress bar needs.
    """
    pieces, patience = [past] if past else [], parameters.early_stopping_rounds
    done = first = len(past) if past else 0
    stopping, measures = _core.EarlyStopping(patience or np.inf), [np.zeros(0)]
    names = ["train_loss", "eval_loss", "eval_metric"][: 1 + bool(data.held_out) + bool(watcher)]
    history = np.full((3, done), np.nan)  # it will have room to spare
    if past:
        history[:2] = past.losses.T
        if watcher:
            watcher.add(past.ensemble)
            stopping.record(watcher.as_losses(np.array([watcher.measure(past.thresholds[-1])])))
        elif patience:  # the new rounds must beat the model as it is
            stopping.record(np.array([run.advance(0, stopping).loss_before]))
    with ProgressBar(data.owner, bool(parameters.verbose)) as bar:
        while done < total and not stopping.should_stop:
            n_rounds = 1 if callback else bar.rounds_a_redraw(done - first) if bar.shown else total
            if watcher and patience:  # the core cannot see the measure, so it must not overshoot
                n_rounds = min(n_rounds, patience - stopping.rounds_since_best)
            new = run.advance(
                min(n_rounds, total - done), _core.EarlyStopping() if watcher else stopping
            )
            if done + len(new) > history.shape[1]:
                history = np.pad(history, ((0, 0), (0, done + len(new))))
            latest, done = history[:, done : done + len(new)], done + len(new)
            latest[:2], latest[2] = new.losses.T, watcher.follow(new) if watcher else np.nan
            stopping.record(watcher.as_losses(latest[2]) if watcher else latest[1])
            pieces.append(new)
            measures.append(latest[2].copy())  # the callback gets views, and may write to them
            note = f"{done}/{total} rounds, {names[-1]} {latest[len(names) - 1, -1]:.4g}"
            bar.update((done - first) / (total - first), note)
            if callback and callback(done, dict(zip(names, history[:, :done], strict=False))):
                break
    kept = done - stopping.rounds_since_best if patience else done
    return join_rounds(pieces).head(kept), np.concatenate(measures)[: kept - first]

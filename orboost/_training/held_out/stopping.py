"""When boosting stops, and which round it keeps."""

import math
from collections.abc import Callable
from typing import TypeVar

import numpy as np

from ... import _core
from ..._utils.math import Array, log
from ..._utils.record import record

State = TypeVar("State")

# Folds are checked every 15% more rounds, and stop after 30% more without a gain. Both are shares,
# since a long run changes slowly.
_CHECK_SHARE = 0.15
_FEWEST_BETWEEN_CHECKS = 10
_PATIENCE_SHARE = 0.3
_LEAST_PATIENCE = 40
# Beyond so many held-out rows a score is steadier, and the share falls as the root of their number.
_NOISY_ROWS = 2500
_LEAST_PATIENCE_SHARE = 0.12

# Stopping and the blend minimise log(score + SCORE_FLOOR) + _SIZE_PENALTY * log(size).
_SIZE_PENALTY = 0.003  # doubling the size must gain 0.003 * log(2), or 0.2%
SCORE_FLOOR = 1e-3  # keeps the logarithm finite on separable data
SIZE_OFFSET = 50  # a run's size is its rounds plus this, so the first rounds are penalised little


@record
class Step:
    """Some further rounds, as the stopping rule sees them."""

    losses: Array  # held out, after each `rounds_each` of them
    rounds_each: int = 1
    is_last: bool = False  # the run must end here, whatever its losses


def boost_until_stopped(
    advance: Callable[[int], Step], stopping: _core.EarlyStopping, done: int, most_rounds: int
) -> int:
    """Call advance(rounds done) until the held-out loss stops falling. Returns the best round."""
    while done < most_rounds and not stopping.should_stop:
        step = advance(done)
        stopping.record(step.losses, step.rounds_each)
        done += len(step.losses) * step.rounds_each
        if step.is_last:
            break
    return done - stopping.rounds_since_best


def penalised_score(score: float, size: float) -> float:
    """What to minimise, given a held-out score and anything in proportion to a prediction's time."""
    return float(log(score + SCORE_FLOOR) + _SIZE_PENALTY * log(size))


def best_check(
    advance: Callable[[int], tuple[float, State]],
    most_rounds: int,
    n_observations: float,
    patience: int | None = None,
    least_patience: int | None = None,
    gives_up: Callable[[], bool] | None = None,
) -> tuple[int, State]:
    """Boost folds in step, which is steadier than stopping each on its own rows.

    advance(n) boosts them for n more rounds, and gives their held-out loss and anything else to keep.
    Returns the rounds and that, at the best check. With no `patience`, it grows with the rounds,
    and the folds also stop as soon as `gives_up` says.
    """
    share = _PATIENCE_SHARE * math.sqrt(_NOISY_ROWS / max(n_observations, _NOISY_ROWS))
    share = max(share, _LEAST_PATIENCE_SHARE)
    fewest = patience or least_patience or _LEAST_PATIENCE
    stopping = _core.EarlyStopping(fewest, 0 if patience else share)
    states: dict[int, State] = {}  # at the best check so far, and at the latest

    def check(done: int) -> Step:
        for stale in set(states) - {done - stopping.rounds_since_best}:
            del states[stale]
        n_rounds = max(math.ceil(_CHECK_SHARE * done), _FEWEST_BETWEEN_CHECKS)
        n_rounds = min(n_rounds, most_rounds - done, patience or n_rounds)
        loss, states[done + n_rounds] = advance(n_rounds)
        is_last = gives_up is not None and not patience and done + n_rounds >= fewest and gives_up()
        return Step(np.array([loss]), n_rounds, is_last)

    best = boost_until_stopped(check, stopping, 0, most_rounds)
    return best, states[best]

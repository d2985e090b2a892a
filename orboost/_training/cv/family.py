"""One family of weak learner, boosted on every fold in step and stopped on all their held-out rows."""

from collections.abc import Callable
from functools import partial

import numpy as np

from ..._model.ensemble import Ensemble
from ..._model.explain import importances
from ..._model.proportional_odds import Odds
from ..._utils.math import Array
from ..._utils.record import record
from ..held_out.runs import BestRound, FoldRuns, find_best_round
from ..held_out.scores import HeldOut
from ..held_out.stopping import SCORE_FLOOR

# Give up on a family whose score would still be 15% above the best so far, even if the gain from
# its last doubling of the rounds came three more times.
_GIVE_UP_RATIO, _EXTRAPOLATED_DOUBLINGS = 1.15, 3
# Also give up on one that would not draw level with one more such gain, and that lowers the best
# one's score by under this share when they are blended. Only many rows can show that.
_LEAST_BLEND_GAIN, _FEWEST_RACED_ROWS = 5e-4, 5000


@record
class Family:
    """One family's fold models, as they were at its best round."""

    ensemble: Ensemble  # their sum
    best: BestRound
    importances: Array  # by column


def is_hopeless(
    held_out: HeldOut | None, rival: BestRound, score: float, gain: float, now: BestRound
) -> bool:
    """Whether a family has lost its race with the best so far.

    `gain` is its last doubling's. With no `held_out` rows, it need not add to that one yet.
    """
    hoped = score - _EXTRAPOLATED_DOUBLINGS * gain
    if hoped + SCORE_FLOOR > _GIVE_UP_RATIO * (rival.score + SCORE_FLOOR):
        return True
    if score - gain < rival.score or held_out is None or len(held_out.rows) < _FEWEST_RACED_ROWS:
        return False
    both = np.array([rival.potential, now.potential])
    odds = held_out.fit_odds(both)
    blended = held_out.score(odds.score(both), Odds(np.ones(1), odds.cuts))[0]
    return blended > (1 - _LEAST_BLEND_GAIN) * rival.score


def boost_family(runs: FoldRuns, others: list[Family], report: Callable[[int], None]) -> Family:
    """Boost one family, in a race with the best of the others so far."""
    gives_up = None
    if others:
        rival = min((family.best for family in others), key=lambda best: best.score)
        # The first to be boosted starts slowly, and is not held to the linear family's quick start.
        is_first = all(len(family.ensemble) <= 1 for family in others)
        gives_up = partial(is_hopeless, None if is_first else runs.validation.held_out, rival)
    best = find_best_round(runs, gives_up, report)
    ensemble, rates = (
        runs.ensemble(best.rounds),
        np.tile(runs.rates[: best.rounds], runs.validation.folds.n_kept),
    )
    return Family(ensemble, best, importances(ensemble, runs.validation.data.n_columns, rates))

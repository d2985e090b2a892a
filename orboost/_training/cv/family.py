"""One family of weak learner, boosted on every fold in step and stopped on all their held-out rows."""

from collections.abc import Callable

import numpy as np

from ..._model.ensemble import Ensemble
from ..._model.explain import importances
from ..._utils.math import Array
from ..._utils.record import record
from ..held_out.runs import BestRound, FoldRuns, Rival, find_best_round


@record
class Family:
    """One family's fold models, as they were at its best round."""

    ensemble: Ensemble  # their sum
    best: BestRound
    importances: Array  # by column


def boost_family(
    runs: FoldRuns, rival: Rival | None, to_beat: float, report: Callable[[int], None]
) -> Family:
    best = find_best_round(runs, rival, to_beat, report)
    ensemble = runs.ensemble(best.rounds)
    rates = np.tile(runs.rates[: best.rounds], runs.validation.folds.n_kept)
    return Family(ensemble, best, importances(ensemble, runs.validation.data.n_columns, rates))

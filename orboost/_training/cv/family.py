"""One family of weak learner, boosted on every fold in step and stopped on all their held-out rows."""

from collections.abc import Callable

import numpy as np

from ..._model.ensemble import Ensemble, join
from ..._model.explain import importances
from ..._utils.math import Array
from ..._utils.record import record
from ..held_out.runs import BestRound, FoldRuns, Rival, find_best_round


@record
class Family:
    """One family's fold models, as they were at its best round."""

    ensemble: Ensemble  # the sum of those that are kept
    by_fold: list[Ensemble]
    best: BestRound
    importances: Array  # by column

    @property
    def potential(self) -> Array:
        """Of the held-out rows."""
        return self.best.levelled.potential


def boost_family(
    runs: FoldRuns, rival: Rival | None, to_beat: float, report: Callable[[int], None]
) -> Family:
    best = find_best_round(runs, rival, to_beat, report)
    by_fold = runs.ensembles(best.rounds)
    ensemble = join(by_fold[runs.validation.folds.kept])
    rates = np.tile(runs.rates[: best.rounds], runs.validation.folds.n_kept)
    by_column = importances(ensemble, runs.validation.data.n_columns, rates)
    return Family(ensemble, by_fold, best, by_column)

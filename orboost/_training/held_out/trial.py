"""Trial runs, which choose the rounds of a single run and calibrate it when there is no eval_set.

Each holds out one fold of the training rows. The real run then takes all the rows.
"""

import math
from dataclasses import replace

import numpy as np

from ..._inputs.weights import FEWEST_EFFECTIVE_ROWS, effective_size
from ..._model.calibration import Calibration
from ..._model.ensemble import Ensemble
from ..._utils.record import record
from ..data.dataset import SAMPLE_ROWS, Dataset, Repeats
from ..engine.backend import Backend
from ..engine.booster import Plan
from .calibrate import calibrate_folds
from .folds import Folds
from .runs import BestRound, FoldRuns, Validation, find_best_round
from .scores import HeldOut

_ENOUGH_HELD_OUT = 2000  # rows; further folds get a run only until there are so many
_N_FOLDS, _N_FOLDS_WHEN_LARGE = 5, 10  # past a sample's size, a tenth of the rows is plenty


@record
class Trial:
    """The best round of the trial runs."""

    validation: Validation
    best: BestRound

    def calibrate(self, ensemble: Ensemble, n_jobs: int | None) -> Calibration:
        """Calibrate the real run, once the trial's potentials are brought to its level."""
        data = self.validation.data
        level = self.validation.mean(ensemble.potential(data.sample().features, n_jobs))
        potential = self.best.potential + (level - self.best.level)
        return calibrate_folds(self.validation.held_out, potential, data.train.totals, ensemble)


def count_trial_folds(data: Dataset) -> int:
    return _N_FOLDS if data.train.n_rows <= SAMPLE_ROWS else _N_FOLDS_WHEN_LARGE


def folds_to_run(data: Dataset, folds: Folds) -> Folds:
    """The first few folds, which hold out enough of the sample. None, if it has too few rows."""
    sample = data.train.targets(data.sample_share)
    weights = sample.weights
    if data.repeats is Repeats.LIKE_ROWS:
        weights = np.bincount(np.unique(sample.units, return_inverse=True)[1], weights)
    n_runs = math.ceil(_ENOUGH_HELD_OUT * len(folds) / len(weights))
    if effective_size(weights) < FEWEST_EFFECTIVE_ROWS:
        n_runs = 0
    return (
        folds.where(np.flatnonzero(folds.tests[:, sample.blocks].any(axis=1)))
        .usable()
        .where(slice(n_runs))
    )


def run_trial(backend: Backend, data: Dataset, folds: Folds, plan: Plan) -> Trial:
    """Choose the number of rounds by cross-validation, scored on the dataset's bounded sample."""
    held_out = HeldOut.in_folds(data, folds, data.sample_share)
    validation = Validation(backend, data, folds, held_out, data.sample_share, plan.row_seed)
    runs = FoldRuns(validation, plan.encoder, replace(plan.settings, reports_loss=False))
    return Trial(validation, find_best_round(runs))

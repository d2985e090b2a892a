"""Trial runs, which calibrate a single run that has no eval_set, and may choose its rounds.

Each holds out one fold of the training rows. The real run takes all the rows.
"""

import math
from dataclasses import replace

import numpy as np

from ..._inputs.weights import FEWEST_EFFECTIVE_ROWS, effective_size
from ..._model.calibration import Calibration, Source
from ..._model.ensemble import Ensemble
from ..._utils.record import record
from ..data.dataset import SAMPLE_ROWS, Dataset, Repeats
from ..engine.backend import Backend
from ..engine.booster import Plan, Rounds
from .calibrate import calibrate_few_rows, calibrate_folds
from .folds import Folds
from .runs import FoldRuns, Levelled, Validation, find_best_round
from .scores import HeldOut

_ENOUGH_HELD_OUT = 2000  # rows; further folds get a run only until there are so many
_N_FOLDS = 5
_N_FOLDS_WHEN_LARGE = 10  # past a sample's size, a tenth of the rows is plenty
# A run hardly overfits if it has so many rows for each value that it fits, and so many of its
# rarest rank. Its training rows then stand for new ones, and it needs no trial.
_ROWS_A_VALUE = 50
_RAREST_ROWS_A_VALUE = 0.25


@record
class Trial:
    """The trial runs, after so many rounds."""

    validation: Validation
    n_rounds: int
    levelled: Levelled
    source: Source

    def calibrate(self, ensemble: Ensemble, n_jobs: int | None) -> Calibration:
        """Calibrate the real run, once the trial's potentials are brought to its level."""
        data = self.validation.data
        held_out = self.validation.held_out
        level = self.validation.mean(ensemble.potential(data.sample().features, n_jobs))
        potential = self.levelled.potential + (level - self.levelled.level)
        calibration = calibrate_folds(held_out, potential, data.train.totals, ensemble)
        return replace(calibration, source=self.source)


def count_trial_folds(data: Dataset) -> int:
    return _N_FOLDS if data.train.n_rows <= SAMPLE_ROWS else _N_FOLDS_WHEN_LARGE


def hardly_overfits(data: Dataset, n_values: int) -> bool:
    """Whether a run that fits so many leaves or coefficients can be calibrated on its own rows."""
    if data.repeats is Repeats.LIKE_ROWS or data.train.size < _ROWS_A_VALUE * n_values:
        return False
    share = min(data.sample_share, 1)
    by_rank = HeldOut.training_rows(data, share).observations[data.train.totals > 0] / share
    has_rows = by_rank.sum() >= _ROWS_A_VALUE * n_values
    return bool(has_rows and by_rank.min() >= _RAREST_ROWS_A_VALUE * n_values)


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


def _start(
    backend: Backend, data: Dataset, folds: Folds, plan: Plan, past: Rounds | None
) -> FoldRuns:
    """Start the trial runs, which are scored on the dataset's bounded sample."""
    data = replace(data, held_out=None)
    held_out = HeldOut.in_folds(data, folds, data.sample_share)
    validation = Validation(backend, data, folds, held_out, data.sample_share, plan.row_seed)
    settings = replace(plan.settings, reports_loss=False)
    return FoldRuns(validation, plan.encoder, settings, past=past)


def choose_rounds(backend: Backend, data: Dataset, folds: Folds, plan: Plan) -> Trial:
    """Choose the number of rounds by cross-validation."""
    runs = _start(backend, data, folds, plan, None)
    best = find_best_round(runs)
    return Trial(runs.validation, best.rounds, best.levelled, Source.FOLDS)


def run_fixed_rounds(
    backend: Backend, data: Dataset, folds: Folds, plan: Plan, n_rounds: int, past: Rounds | None
) -> Trial:
    """Make so many rounds in all. The runs go on from any `past` ones, which must not know the rows."""
    lacks_ranks = ((folds.train_totals == 0) & (data.train.totals > 0)).any()
    if lacks_ranks:  # the past rounds' thresholds would not suit that fold
        past = None
    runs = _start(backend, data, folds, plan, past)
    levelled = runs.advance_to_one_level(n_rounds - len(past or ()))
    return Trial(runs.validation, n_rounds, levelled, Source.FIXED_ROUNDS)


def calibrate_without_trial(
    data: Dataset, ensemble: Ensemble, are_too_few: bool, n_jobs: int | None
) -> Calibration:
    """Calibrate on the training rows: a run that hardly overfits, or one with too few to hold out."""
    rows = HeldOut.training_rows(data, data.sample_share)
    potential = ensemble.potential(data.sample().features, n_jobs)
    if are_too_few:
        return calibrate_few_rows(rows, potential, data.train.totals, ensemble)
    calibration = calibrate_folds(rows, potential, data.train.totals, ensemble)
    return replace(calibration, source=Source.FIXED_ROUNDS)

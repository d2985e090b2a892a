"""Trial runs, which choose the rounds of a single run and calibrate it when there is no eval_set.

Each holds out one fold of the training rows. The real run then takes all the rows.
"""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from ... import _core
from ..._inputs.weights import FEWEST_EFFECTIVE_ROWS, effective_size
from ..._model.calibration import Link
from ..._model.ensemble import Ensemble
from ..._model.score_histogram import ScoreHistogram
from ..._utils.math import Array, on_grid
from ..._utils.record import record
from ..data.dataset import SAMPLE_ROWS, Dataset, Sample
from ..data.partition import Partition
from ..data.repeats import RowFolds
from ..engine.backend import Backend
from ..engine.booster import Holdout, Plan
from .validation import BestRound, HeldOut, boost_in_step

_ENOUGH_HELD_OUT = 2000  # rows; further folds get a run only until there are so many
_N_FOLDS, _N_FOLDS_WHEN_LARGE = 5, 10


@record
class Trial:
    """The best round, and the held-out rows there, with potentials that average 0 over `sample`."""

    best: BestRound
    held_out: HeldOut
    sample: Sample

    def calibrate(
        self, ensemble: Ensemble, totals: Array, n_jobs: int | None
    ) -> tuple[ScoreHistogram, Link]:
        level = _mean(ensemble.potential(self.sample.features, n_jobs), self.sample)
        return self.held_out.calibrate(
            self.best.potential + level, totals, ensemble.max_abs_potential
        )


def run_trial(backend: Backend, data: Dataset, plan: Plan, n_jobs: int | None) -> Trial | None:
    """None if the rows are too few. The held-out rows are scored within the dataset's sample."""
    sample, folds, totals = data.sample(), data.row_folds(plan.settings.seed + 3), data.train.totals
    keys = np.concatenate(data.train.partitions.map(_sampled_keys, folds, data.sample_share))
    by_key = np.bincount(np.unique(keys, return_inverse=True)[1], sample.weights)
    n_distinct = len(by_key)
    n_folds = _N_FOLDS if data.train.n_rows <= SAMPLE_ROWS else _N_FOLDS_WHEN_LARGE
    plans, tests = [], []
    for fold in range(min(n_folds, math.ceil(_ENOUGH_HELD_OUT * n_folds / n_distinct))):
        holdout, test = Holdout(folds, n_folds, fold), np.flatnonzero(keys % n_folds == fold)
        held = data.train.partitions.sum(holdout.rank_totals, len(totals))
        if len(test) and np.count_nonzero(totals - held) > 1:
            settings = replace(plan.settings, reports_loss=False)
            plans.append(Plan(plan.encoder, settings, totals - held, held, holdout))
            tests.append(test)
    if effective_size(by_key) < FEWEST_EFFECTIVE_ROWS or not plans:
        return None
    runs = [backend.start(own, None, len(plans)) for own in plans]
    potentials = np.zeros((len(runs), len(keys)))

    def advance_run(n_rounds: int, number: int) -> Array:
        while n_rounds > 0:
            rounds = runs[number].advance(n_rounds, _core.EarlyStopping())
            potentials[number] += rounds.ensemble.potential(
                sample.features, n_jobs if len(runs) == 1 else 1
            )
            n_rounds -= len(rounds)
        return potentials[number, tests[number]] - _mean(potentials[number], sample)

    def advance(done: int, n_rounds: int) -> Array:
        return np.concatenate(
            backend.side_by_side(partial(advance_run, n_rounds), range(len(runs)))
        )

    held_out = _in_proportion(HeldOut.of(sample.ranks, sample.weights, tests), totals)
    held_out = held_out.as_evidence(data.repeats, keys)
    return Trial(boost_in_step(advance, held_out, plan.settings.n_estimators), held_out, sample)


def _mean(potentials: Array, sample: Sample) -> Array:
    return on_grid(np.average(potentials, weights=sample.weights))


def _sampled_keys(partition: Partition, folds: RowFolds, share: float) -> Array:
    return folds.keys(partition)[partition.sampled_rows(share)]


def _in_proportion(held_out: HeldOut, totals: Array) -> HeldOut:
    """Weighted so that the ranks have their shares of all the rows, and not only of these."""
    own = np.bincount(held_out.ranks, held_out.weights, len(totals))
    factors = totals[held_out.ranks] / own[held_out.ranks] * (own.sum() / totals.sum())
    return replace(held_out, weights=held_out.weights * factors)

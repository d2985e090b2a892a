"""One family of weak learner, boosted on every fold in step and stopped on all their held-out rows."""

import math
from collections.abc import Callable
from dataclasses import replace
from operator import methodcaller

import numpy as np

from ... import _core
from ..._model.ensemble import Ensemble, join
from ..._model.proportional_odds import Odds, fit_odds
from ..._utils.math import Array, logistic
from ..._utils.record import record
from ..._utils.threads import thread_map
from ..booster import BoosterWorker, Patience, Plan, Shard, ThreadedRun, count_workers
from ..encoders import Encoder
from ..partition import Partition
from ..settings import Settings
from .folds import Fold, HeldOut

_SCORED_ROWS = 20_000
_SCORED_CUTS = 16
# Checks come every 15% more rounds, and a family stops after 40% more without a real gain.
_CHECK_SHARE, _FEWEST_BETWEEN_CHECKS = 0.15, 10
_PATIENCE_SHARE, _LEAST_PATIENCE = 0.4, 40
_REAL_GAIN, _SCORE_FLOOR = 1e-4, 1e-3


class FoldScorer:
    """Scores held-out potentials by their ranked probability score, once they are calibrated.

    Boosting's own loss rises as soon as a model is overconfident, which calibration would mend.
    """

    def __init__(self, held_out: HeldOut) -> None:
        self.rows = slice(None, None, len(held_out.rows) // _SCORED_ROWS + 1)
        self.weights, self.folds = held_out.weights[self.rows], held_out.folds[self.rows]
        self.ranks = np.unique(held_out.ranks[self.rows], return_inverse=True)[1]
        self.n_cuts = int(self.ranks.max())

    def calibrate(self, potentials: Array, start: Odds | None = None) -> Odds:
        if self.n_cuts == 0:
            return Odds(np.ones(len(potentials)), np.zeros(0))
        n_steps = 40 if start is None else 2
        return fit_odds(potentials[:, self.rows], self.ranks, self.weights, start, n_steps)

    def scores(self, potentials: Array, odds: Odds, n_folds: int) -> tuple[float, Array]:
        """Over all the folds, and in each."""
        cuts = np.arange(0, self.n_cuts, self.n_cuts // _SCORED_CUTS + 1)[:, None]
        chances = logistic(odds.cuts[cuts] - odds.score(potentials[:, self.rows]))
        errors = (
            ((chances - (self.ranks <= cuts)) ** 2).sum(axis=0) * self.n_cuts / max(len(cuts), 1)
        )
        sums, weights = (
            np.bincount(self.folds, v, n_folds) for v in (errors * self.weights, self.weights)
        )
        return sums.sum() / weights.sum(), sums / np.where(weights > 0, weights, np.nan)


@record
class Family:
    ensemble: Ensemble  # the sum of the fold models
    potential: Array  # of the held-out rows
    rounds: int
    losses: Array  # by fold
    rates: Array  # the learning rate of each term


@record
class Validation:
    """What all the families of one fit share."""

    partition: Partition
    n_ranks: int
    folds: list[Fold]
    held_out: HeldOut
    patience: int | None
    n_threads: int
    cancellation: _core.Cancellation


class _FoldRun:
    def __init__(
        self,
        validation: Validation,
        number: int,
        shard: Shard,
        encoder: Encoder,
        settings: Settings,
    ) -> None:
        partition, fold = validation.partition, validation.folds[number]
        weights = [None if partition.weights is None else partition.weights[rows] for rows in fold]
        totals = [
            np.bincount(partition.ranks[rows], own, validation.n_ranks).astype(np.float64)
            for rows, own in zip(fold, weights, strict=True)
        ]
        self.settings = replace(settings, n_rows=len(fold[0]), seed=settings.seed ^ number)
        plan = Plan(encoder, self.settings, *totals)
        size = count_workers(plan, len(fold[0]), validation.n_threads // len(validation.folds))
        trains, tests = (np.array_split(rows, size) for rows in fold)

        def make_worker(i: int, comm: _core.Communicator) -> BoosterWorker:
            rows = np.concatenate([trains[i], tests[i]])
            segments = plan.segments(partition.ranks[rows], np.arange(len(rows)) >= len(trains[i]))
            return BoosterWorker(plan, comm, shard, segments, rows)

        self.run = ThreadedRun(make_worker, size, validation.cancellation)
        self.run.on_each(lambda i: self.run.workers[i].start())
        self.pieces: list[Ensemble] = []

    def advance(self, done: int, n_rounds: int) -> tuple[Array, float]:
        """The held-out rows' potentials, and the mean potential of all rows."""
        for worker in self.run.workers:
            worker.booster.retune(self.settings.after(done).config())
        self.pieces.append(self.run.advance(n_rounds, Patience()).ensemble)
        trains, tests = zip(*(worker.potentials() for worker in self.run.workers), strict=True)
        test = np.concatenate(tests)
        return test, float(np.concatenate([*trains, test]).mean())


def boost_family(
    validation: Validation,
    shard: Shard,
    encoder: Encoder,
    settings: Settings,
    report: Callable[[int], None],
) -> Family:
    """One stopping round for all the folds is steadier than one for each."""
    threads = validation.n_threads, validation.cancellation
    numbers = range(len(validation.folds))
    runs = thread_map(
        lambda k: _FoldRun(validation, k, shard, encoder, settings), numbers, *threads
    )
    rates: list[float] = []
    scorer, odds = FoldScorer(validation.held_out), None
    rounds, best_score, gain_rounds, gain_score = 0, np.inf, 0, np.inf
    while rounds < settings.n_estimators:
        step = max(math.ceil(_CHECK_SHARE * rounds), _FEWEST_BETWEEN_CHECKS)
        step = min(step, settings.n_estimators - rounds, validation.patience or step)
        found = thread_map(methodcaller("advance", rounds, step), runs, *threads)
        rates += [settings.after(rounds).learning_rate] * step
        rounds += step
        report(rounds)
        # A run's potentials are fixed only up to a shift, so the folds are brought to one level.
        level = math.fsum(mean for _, mean in found) / len(found)
        potential = np.concatenate([test + (level - mean) for test, mean in found])
        odds = scorer.calibrate(potential[None], odds)
        score, losses = scorer.scores(potential[None], odds, len(runs))
        if score < best_score or rounds == step:
            best_score, best = (
                score,
                Family(Ensemble(), potential, rounds, losses, np.tile(rates, len(runs))),
            )
        if score + _SCORE_FLOOR < (gain_score + _SCORE_FLOOR) * (1 - _REAL_GAIN):
            gain_score, gain_rounds = score, rounds
        patience = validation.patience or max(_LEAST_PATIENCE, _PATIENCE_SHARE * gain_rounds)
        if rounds - gain_rounds >= patience:
            break
    return replace(best, ensemble=join([join(run.pieces).between(0, best.rounds) for run in runs]))

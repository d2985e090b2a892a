"""One family of weak learner, boosted on every fold in step and stopped on all their held-out rows."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from ... import _core
from ..._model.ensemble import Ensemble, join
from ..._model.explain import importances
from ..._model.proportional_odds import Odds, fit_odds
from ..._utils.math import Array, logistic
from ..._utils.record import record
from ..backend import Fold, LocalBackend, ThreadedRun
from ..booster import Plan
from ..encoders import Encoder
from ..partition import Targets
from ..settings import Settings
from .folds import HeldOut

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
    """One family's fold models, as they were at its best round."""

    ensemble: Ensemble  # their sum
    potential: Array  # of the held-out rows
    rounds: int
    losses: Array  # by fold
    importances: Array  # by column


@record
class Validation:
    """What all the families of one fit share."""

    backend: LocalBackend
    targets: Targets
    n_ranks: int
    n_columns: int
    folds: list[Fold]
    held_out: HeldOut
    patience: int | None
    seed: int

    def plan(self, number: int, encoder: Encoder, settings: Settings) -> Plan:
        fold, ranks, weights = self.folds[number], self.targets.ranks, self.targets.weights
        totals = (
            np.bincount(ranks[rows], None if weights is None else weights[rows], self.n_ranks)
            for rows in fold
        )
        own = replace(settings, n_rows=len(fold[0]), seed=settings.seed ^ number)
        return Plan(encoder, own, *(total.astype(np.float64) for total in totals))


def _advance(settings: Settings, n_rounds: int, run: ThreadedRun) -> tuple[Ensemble, Array, float]:
    """The new terms, the held-out rows' potentials, and the mean potential of all the rows."""
    run.retune(settings)
    ensemble = run.advance(n_rounds, _core.EarlyStopping()).ensemble
    train, held_out = run.potentials()
    return ensemble, held_out, float(np.concatenate([train, held_out]).mean())


def boost_family(
    validation: Validation, encoder: Encoder, settings: Settings, report: Callable[[int], None]
) -> Family:
    """One stopping round for all the folds is steadier than one for each."""
    backend, folds = validation.backend, validation.folds
    plans = [validation.plan(number, encoder, settings) for number in range(len(folds))]
    runs = backend.start_folds(plans, folds, validation.seed)
    pieces: list[tuple[Ensemble, ...]] = []
    rates: list[float] = []
    scorer, odds = FoldScorer(validation.held_out), None
    patience = validation.patience or _LEAST_PATIENCE
    patience_share = 0 if validation.patience else _PATIENCE_SHARE
    rounds, stopping = 0, _core.EarlyStopping(patience, patience_share, _REAL_GAIN, _SCORE_FLOOR)
    while rounds < settings.n_estimators and not stopping.should_stop:
        step = max(math.ceil(_CHECK_SHARE * rounds), _FEWEST_BETWEEN_CHECKS)
        step = min(step, settings.n_estimators - rounds, validation.patience or step)
        now = settings.after(rounds)
        terms, tests, means = zip(
            *backend.side_by_side(partial(_advance, now, step), runs), strict=True
        )
        pieces.append(terms)
        rates += [now.learning_rate] * step
        rounds += step
        report(rounds)
        # A run's potentials are fixed only up to a shift, so the folds are brought to one level.
        shifts = math.fsum(means) / len(means) - np.array(means)
        potential = np.concatenate(
            [test + shift for test, shift in zip(tests, shifts, strict=True)]
        )
        odds = scorer.calibrate(potential[None], odds)
        score, losses = scorer.scores(potential[None], odds, len(runs))
        stopping.record(np.array([score]), step)
        if stopping.rounds_since_best == 0:
            best_rounds, best_potential, best_losses = rounds, potential, losses
    ensemble = join([join(own).between(0, best_rounds) for own in zip(*pieces, strict=True)])
    shares = importances(ensemble, validation.n_columns, np.tile(rates[:best_rounds], len(runs)))
    return Family(ensemble, best_potential, best_rounds, best_losses, shares)

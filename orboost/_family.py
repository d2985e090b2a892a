"""One family of weak learner, boosted on every fold in step and stopped on all their held-out rows."""

import math
from dataclasses import dataclass, replace

import numpy as np

from . import _core
from ._data import Part
from ._ensemble import Ensemble, join
from ._folds import Fold
from ._layouts import Layout
from ._math import Array, logistic
from ._odds import Odds, fit_odds
from ._run import Member, Patience, Plan, Shard, ThreadedRun, team_size
from ._settings import Settings
from ._threads import thread_map

_JUDGED_ROWS = 20_000
_JUDGED_CUTS = 16
TUNE = {"patience": 0.4, "growth": 0.15, "tol": 1e-4, "least": 40, "floor": 1e-3}


@dataclass(frozen=True)
class HeldOut:
    """The held-out rows of all the folds, one fold after another."""

    rows: Array
    folds: Array
    ranks: Array
    weights: Array

    @classmethod
    def of(cls, part: Part, folds: list[Fold]) -> "HeldOut":
        rows = np.concatenate([test for _, test in folds])
        numbers = np.repeat(np.arange(len(folds)), [len(test) for _, test in folds])
        weights = np.ones(len(rows)) if part.weights is None else part.weights[rows]
        return cls(rows, numbers, part.ranks[rows], weights)


class Judge:
    """Scores held-out potentials by their ranked probability score, once they are calibrated.

    Boosting's own loss rises as soon as a model is overconfident, which calibration would mend.
    """

    def __init__(self, held_out: HeldOut) -> None:
        self.rows = slice(None, None, len(held_out.rows) // _JUDGED_ROWS + 1)
        self.weights = held_out.weights[self.rows]
        self.ranks = np.unique(held_out.ranks[self.rows], return_inverse=True)[1]
        self.n_cuts = int(self.ranks.max())

    def calibrate(self, potentials: Array, start: Odds | None = None, n_steps: int = 40) -> Odds:
        if self.n_cuts == 0:
            return Odds(np.ones(len(potentials)), np.zeros(0))
        return fit_odds(potentials[:, self.rows], self.ranks, self.weights, start, n_steps)

    def errors(self, potentials: Array, odds: Odds) -> Array:
        """The weighted score of each judged row."""
        cuts = np.arange(0, self.n_cuts, self.n_cuts // _JUDGED_CUTS + 1)[:, None]
        chances = logistic(odds.cuts[cuts] - odds.score(potentials[:, self.rows]))
        errors = ((chances - (self.ranks <= cuts)) ** 2).sum(axis=0)
        return errors * self.weights * (self.n_cuts / max(len(cuts), 1))


@dataclass(frozen=True)
class FamilyResult:
    ensemble: Ensemble  # the sum of the folds' members
    potential: Array  # of the held-out rows
    rounds: int
    losses: Array  # by fold


class FoldRun:
    def __init__(
        self, shard: Shard, part: Part, fold: Fold, layout: Layout, settings: Settings,
        n_ranks: int, n_threads: int, cancellation: _core.Cancellation,
    ) -> None:  # fmt: skip
        weights = part.weights
        totals = [
            np.bincount(part.ranks[rows], None if weights is None else weights[rows], n_ranks) * 1.0
            for rows in fold
        ]
        plan = Plan(layout, replace(settings, n_rows=len(fold[0])), *totals)
        size = team_size(plan, len(fold[0]), n_threads)
        self.n_rows = len(fold[0]) + len(fold[1])
        self.tests = np.array_split(fold[1], size)
        trains = np.array_split(fold[0], size)

        def enlist(i: int, team: _core.Team) -> Member:
            rows = np.concatenate([trains[i], self.tests[i]])
            segments = plan.segments(part.ranks[rows], np.arange(len(rows)) >= len(trains[i]))
            return Member(plan, team, shard, segments.astype(np.int16), rows)

        self.run = ThreadedRun(enlist, size, cancellation)
        self.run.on_each(lambda i: self.run.members[i].resume())
        self.pieces: list[Ensemble] = []

    def advance(self, n_rounds: int) -> tuple[Array, float]:
        """The held-out rows' potentials, and the mean potential of all rows."""
        self.pieces.append(self.run.advance(n_rounds, Patience()).ensemble)
        trains, tests = zip(*(member.potentials() for member in self.run.members), strict=True)
        test = np.concatenate(tests)
        return test, float(np.concatenate([*trains, test]).mean())


def boost_family(
    runs: list[FoldRun], held_out: HeldOut, most_rounds: int, patience: int | None,
    n_threads: int, cancellation: _core.Cancellation, report: "Report",
) -> FamilyResult:  # fmt: skip
    """Check at ever wider intervals. One stopping round for all folds is steadier than one each."""
    judge, odds, rounds = Judge(held_out), None, 0
    best_score, best_rounds, gain_rounds, gain_score = np.inf, 0, 0, np.inf
    while rounds < most_rounds:
        step = min(max(math.ceil(TUNE["growth"] * rounds), 10), most_rounds - rounds, patience or most_rounds)
        rounds += step
        found = thread_map(lambda run, n=step: run.advance(n), runs, n_threads, cancellation)  # type: ignore[misc]
        # A run's potentials are fixed only up to a shift, so the folds are brought to one level.
        level = sum(mean for _, mean in found) / len(found)
        potential = np.concatenate([test + (level - mean) for test, mean in found])
        odds = judge.calibrate(potential[None], odds, 40 if odds is None else 2)
        errors = judge.errors(potential[None], odds)
        score = errors.sum() / judge.weights.sum()
        if score < best_score or judge.n_cuts == 0:
            best_score, best_rounds, best = score, rounds, (potential, errors)
        if score + TUNE["floor"] < (gain_score + TUNE["floor"]) * (1 - TUNE["tol"]):
            gain_score, gain_rounds = score, rounds
        report(rounds)
        if rounds - gain_rounds >= (patience or max(TUNE["least"], TUNE["patience"] * gain_rounds)):
            break
    folds = held_out.folds[judge.rows]
    losses = np.bincount(folds, best[1], len(runs)) / np.maximum(
        np.bincount(folds, judge.weights, len(runs)), 1e-300
    )
    members = [join(run.pieces).between(0, best_rounds) for run in runs]
    return FamilyResult(join(members), best[0], best_rounds, losses)


from collections.abc import Callable
Report = Callable[[int], None]

"""Held-out rows of several folds: scoring runs on them, stopping those together, and calibrating."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from ... import _core
from ..._inputs.weights import effective_size
from ..._model.calibration import Link, fit_corrections, fit_link
from ..._model.proportional_odds import Odds, fit_odds
from ..._model.score_histogram import ScoreHistogram, count_rows
from ..._utils.math import Array, log, logistic
from ..._utils.record import record
from ..data.repeats import Repeats

_SCORED_ROWS = 20_000
_SCORED_CUTS = 16
# Checks come every 15% more rounds, and the runs stop after 40% more without a real gain.
_CHECK_SHARE, _FEWEST_BETWEEN_CHECKS = 0.15, 10
_PATIENCE_SHARE, _LEAST_PATIENCE = 0.4, 40
# A model twice as slow to run must lower the held-out score by 0.2%, or it is not worth having.
_PRICE_OF_COST, _SCORE_FLOOR = 0.003, 1e-3
_FREE_ROUNDS = 50  # are not counted against a run
_FAR_BEHIND, _HOPED_DOUBLINGS = 1.15, 3


def priced(score: float, cost: float) -> float:
    """What to minimise, given a held-out score and anything in proportion to the time of a prediction."""
    return float(log(score + _SCORE_FLOOR) + _PRICE_OF_COST * log(cost))


@record
class HeldOut:
    """The held-out rows of all the folds, one fold after another."""

    rows: Array
    folds: Array
    ranks: Array
    weights: Array

    @classmethod
    def of(cls, ranks: Array, weights: Array | None, tests: Sequence[Array]) -> "HeldOut":
        rows = np.concatenate(tests)
        numbers = np.repeat(np.arange(len(tests)), [len(test) for test in tests])
        own = np.ones(len(rows)) if weights is None else weights[rows]
        return cls(rows, numbers, ranks[rows], own)

    @property
    def n_folds(self) -> int:
        return int(self.folds[-1]) + 1

    def as_evidence(self, repeats: Repeats, keys: Array | None) -> "HeldOut":
        """With weights that add up to the number of independent rows they are worth.

        A heavy row, or a row with its copies, was held out as one. `keys` are equal for copies.
        """
        if repeats is Repeats.COUNTS:
            return self
        units = self.weights
        if repeats is Repeats.COPIES and keys is not None:
            units = np.bincount(np.unique(keys[self.rows], return_inverse=True)[1], units)
        return replace(self, weights=self.weights * (effective_size(units) / units.sum()))

    def calibrate(
        self, potential: Array, totals: Array, max_abs_potential: float
    ) -> tuple[ScoreHistogram, Link]:
        """`totals` are the ranks' training weights."""
        histogram = count_rows(potential, self.ranks, self.weights, len(totals)).compact()
        return histogram, fit_corrections(fit_link(histogram, totals, max_abs_potential), histogram)


class FoldScorer:
    """Scores held-out potentials by their ranked probability score, once they are calibrated.

    Boosting's own loss rises as soon as a model is overconfident, which calibration would mend.
    """

    def __init__(self, held_out: HeldOut) -> None:
        keys = _core.hash_rows(
            0, 0, len(held_out.rows)
        )  # a stride could fall in step with the labels
        self.rows = np.flatnonzero(keys < _SCORED_ROWS / len(keys) * _core.DRAW_RANGE)
        self.n_folds = held_out.n_folds
        self.weights, self.folds = held_out.weights[self.rows], held_out.folds[self.rows]
        self.ranks = np.unique(held_out.ranks[self.rows], return_inverse=True)[1]
        self.n_cuts = int(self.ranks.max())

    def calibrate(self, potentials: Array, start: Odds | None = None) -> Odds:
        if self.n_cuts == 0:
            return Odds(np.ones(len(potentials)), np.zeros(0))
        n_steps = 40 if start is None else 2
        return fit_odds(potentials[:, self.rows], self.ranks, self.weights, start, n_steps)

    def score(self, potential: Array) -> tuple[float, Array]:
        """The scores of one potential, calibrated afresh."""
        return self.scores(potential[None], self.calibrate(potential[None]))

    def scores(self, potentials: Array, odds: Odds) -> tuple[float, Array]:
        """Over all the folds, and in each."""
        cuts = np.arange(0, self.n_cuts, self.n_cuts // _SCORED_CUTS + 1)[:, None]
        chances = logistic(odds.cuts[cuts] - odds.score(potentials[:, self.rows]))
        errors = (
            ((chances - (self.ranks <= cuts)) ** 2).sum(axis=0) * self.n_cuts / max(len(cuts), 1)
        )
        sums, weights = (
            np.bincount(self.folds, v, self.n_folds) for v in (errors * self.weights, self.weights)
        )
        return sums.sum() / weights.sum(), sums / np.where(weights > 0, weights, np.nan)


@record
class BestRound:
    """Where the held-out score was least."""

    rounds: int
    potential: Array  # of the held-out rows
    score: float
    losses: Array  # the score of each fold


def boost_in_step(
    advance: Callable[[int, int], Array],
    held_out: HeldOut,
    most_rounds: int,
    patience: int | None = None,
    rival: float = math.inf,
) -> BestRound:
    """One stopping round for all the folds is steadier than one for each.

    advance(done, n) boosts each fold for n more rounds, and gives the held-out rows' potentials.
    With no `patience` given, the runs also stop once they cannot hope to come near a `rival` score.
    """
    scorer, odds, rounds = FoldScorer(held_out), None, 0
    stopping = _core.EarlyStopping(patience or _LEAST_PATIENCE, 0 if patience else _PATIENCE_SHARE)
    scores: dict[int, float] = {}
    while rounds < most_rounds and not stopping.should_stop:
        step = max(math.ceil(_CHECK_SHARE * rounds), _FEWEST_BETWEEN_CHECKS)
        step = min(step, most_rounds - rounds, patience or step)
        potential = advance(rounds, step)
        rounds += step
        odds = scorer.calibrate(potential[None], odds)
        scores[rounds], losses = scorer.scores(potential[None], odds)
        stopping.record(np.array([priced(scores[rounds], rounds + _FREE_ROUNDS)]), step)
        if stopping.rounds_since_best == 0:
            best = BestRound(rounds, potential, scores[rounds], losses)
        if not patience and rounds >= _LEAST_PATIENCE and _is_far_behind(scores, rounds, rival):
            break
    return best


def _is_far_behind(scores: dict[int, float], rounds: int, rival: float) -> bool:
    """Even if the gain of the last doubling of the rounds were repeated a few times."""
    now, halfway = scores[rounds], scores[max(done for done in scores if 2 * done <= rounds)]
    hoped = now - _HOPED_DOUBLINGS * max(halfway - now, 0)
    return hoped + _SCORE_FLOOR > _FAR_BEHIND * (rival + _SCORE_FLOOR)

"""Proportional odds: P(y <= k) = logistic(cuts[k] - sum of slopes * potentials), slopes >= 0."""

import numpy as np

from .. import _core
from .._utils.math import Array, log, logistic, solve
from .._utils.record import record

_RIDGE = 0.01  # on each slope times its potential's spread; keeps separable data finite


@record
class Odds:
    """The parameters of the model above, or a step in them."""

    slopes: Array
    cuts: Array

    def score(self, potentials: Array) -> Array:
        return (self.slopes[:, None] * potentials).sum(axis=0)


def fit_odds(
    potentials: Array, ranks: Array, weights: Array, start: Odds | None = None, n_steps: int = 40
) -> Odds:
    """Maximum likelihood, for potentials of shape (m, n) and ranks from 0 up that all occur."""
    total = weights.sum()
    means = (potentials * weights).sum(axis=1) / total
    centred = potentials - means[:, None]
    spreads = np.sqrt((centred**2 * weights).sum(axis=1) / total)
    spreads = np.where(spreads > 1e-9, spreads, np.inf)
    problem = _Likelihood(centred / spreads[:, None], ranks.astype(np.intp), weights)
    shares = np.cumsum(np.bincount(ranks, weights))[:-1] / total
    odds = Odds(np.zeros(len(potentials)), log(shares) - log(1 - shares))
    if start is not None:
        slopes = start.slopes * np.where(np.isfinite(spreads), spreads, 0)
        odds = Odds(slopes, start.cuts - (start.slopes * means).sum())
    odds = problem.minimise(odds, n_steps)
    slopes = odds.slopes / spreads
    return Odds(slopes, odds.cuts + (slopes * means).sum())


@record
class _Likelihood:
    """The penalised loss of some rows, whose potentials z are standardised."""

    z: Array
    ranks: Array
    weights: Array

    def evaluate(self, odds: Odds) -> tuple[float, Array, Array, Array]:
        """The loss; each row's chances of a higher and of a lower rank; each rank's width odds."""
        score = odds.score(self.z)
        bounds = np.concatenate([[-np.inf], odds.cuts, [np.inf]])
        at_most = logistic(bounds[1:][self.ranks] - score)
        at_least = logistic(score - bounds[:-1][self.ranks])
        width_odds = 1 / logistic(np.maximum(bounds[1:] - bounds[:-1], 1e-12)) - 1
        probability = at_most * at_least * (1 - width_odds)[self.ranks]
        loss = 0.5 * _RIDGE * (odds.slopes**2).sum() - (self.weights * log(probability)).sum()
        return loss, 1 - at_most, 1 - at_least, width_odds

    def minimise(self, odds: Odds, n_steps: int) -> Odds:
        state = self.evaluate(odds)
        for _ in range(n_steps):
            step = self.newton_step(odds, *state[1:])
            share = 1.0
            while share > 1e-6:
                slopes = np.maximum(odds.slopes + share * step.slopes, 0)
                trial = Odds(slopes, odds.cuts + share * step.cuts)
                is_ordered = (trial.cuts[1:] >= trial.cuts[:-1]).all()
                if is_ordered and (new := self.evaluate(trial))[0] <= state[0]:
                    break
                share /= 2
            else:
                break
            gain = state[0] - new[0]
            odds = trial
            state = new
            if gain < 1e-7 * (1 + state[0]):
                break
        return odds

    def newton_step(self, odds: Odds, higher: Array, lower: Array, width_odds: Array) -> Odds:
        """The cuts' block of the Hessian is tridiagonal, and is eliminated first."""

        def by_cut(upper: Array, under: Array) -> Array:
            return np.bincount(self.ranks, upper)[:-1] + np.bincount(self.ranks, under)[1:]

        higher, lower, upper_hessian, lower_hessian = (
            self.weights * values
            for values in (higher, lower, higher * (1 - higher), lower * (1 - lower))
        )
        neg_gradient = by_cut(higher, -lower)
        diagonal = by_cut(upper_hessian, lower_hessian)
        totals = np.bincount(self.ranks, self.weights)
        coupling = np.zeros(len(diagonal))
        _core.add_width_terms(totals, width_odds, 1.0, neg_gradient, diagonal, coupling)

        diagonal += 1e-9

        def eliminate(target: Array) -> Array:
            result = target.copy()
            _core.solve_tridiagonal(diagonal.copy(), coupling, result)
            return result

        cut_step = eliminate(neg_gradient)
        cross = np.array([by_cut(upper_hessian * z, lower_hessian * z) for z in self.z])
        follow = np.array([eliminate(row) for row in cross])
        target = (self.z * (lower - higher)).sum(axis=1) - _RIDGE * odds.slopes
        target += (cross * cut_step).sum(axis=1)
        weighted = self.z * (upper_hessian + lower_hessian)
        matrix = np.array([(weighted * z).sum(axis=1) for z in self.z]) + _RIDGE * np.eye(
            len(target)
        )
        matrix -= (cross[:, None] * follow).sum(axis=2)
        free = np.ones(len(target), bool)
        while True:  # a slope that would turn negative stops at zero
            step = -odds.slopes
            rest = target - (matrix * step)[:, ~free].sum(axis=1)
            step[free] = solve(matrix[free][:, free], rest[free])
            negative = free & (odds.slopes + step < 0)
            if not negative.any():
                return Odds(step, cut_step + (follow * step[:, None]).sum(axis=0))
            free[np.argmin(np.where(negative, odds.slopes + step, 0))] = False

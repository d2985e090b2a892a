"""Every level's effect, in log-odds, with its standard error.

The mixed model's effects are on the scale of the standardised rank, which flattens towards its
ends. Here each is carried over to the log-odds of a proportional-odds model with normal effects:
the one that has the same shares of the ranks, and explains as much of their variance.
"""

from typing import Any

import numpy as np

from .._inputs.columns import object_array
from .._inputs.table import describe
from .._model.effects.intercepts import Intercepts, RandomIntercepts
from .._model.effects.table import UNSEEN
from .._model.model import Model
from .._utils.math import Array, logistic
from .._utils.pipelines import best_of
from .._utils.record import record

_NORMAL = np.linspace(-5, 5, 201)  # a grid over a standard normal value
_PROBABILITIES = np.exp(-(_NORMAL**2) / 2) / np.exp(-(_NORMAL**2) / 2).sum()
_LARGEST_SPREAD = 30.0  # of the log-odds
_HALVINGS = 30  # of the intervals in which values are sought
_LEVELS_AT_ONCE = 2**12
_OLD_SIZE_SHARE = 6 / 7  # of a level's rows, that a model before format 3 kept as its size


def levels(model: Any, feature: int | str) -> dict[str, Array]:
    """What the model knows of each level of one column, such as how harsh each rater is.

    The feature is given by name or number, and must have more than 16 levels. The result is a dict
    of arrays, with the commonest level first:

    - "level", and "rows": its number of training rows, or their weight.
    - "effect": on the log-odds of a higher rank, against a typical level, with the other columns
      held fixed. It is shrunk towards 0 where the rows are few.
    - "standard_error": of that effect. It is NaN for a model from before orboost 0.3.0.
    """
    estimator = best_of(model)
    estimator = estimator.steps[-1][1] if hasattr(estimator, "steps") else estimator
    if not hasattr(type(estimator), "_model"):
        raise TypeError(
            f"levels takes an ORBoost, RankBoost or ORBoostCV, not {type(estimator).__name__}."
        )
    fitted: Model = estimator._settled
    j = fitted.schema.locate(feature, "feature")
    column = next((one for one in _intercepts(fitted) if one.features == (j,)), None)
    if column is None or not fitted.schema.keeps_levels(j):
        raise ValueError(
            f"{describe(fitted.schema.names, j)} has no effects of levels. Only a column of over 16 "
            "levels gets them, and only if they differ. For any other, use inspection.effects."
        )
    rows, effects, errors = _in_log_odds(fitted, column)
    return {
        "level": object_array(fitted.schema.all_levels[j]),
        "rows": rows[:UNSEEN],
        "effect": effects[:UNSEEN],
        "standard_error": errors[:UNSEEN],
    }


def _intercepts(model: Model) -> list[Intercepts]:
    return [one for effect in model.effects.of_kind(RandomIntercepts) for one in effect.by_column]


def _in_log_odds(model: Model, column: Intercepts) -> tuple[Array, Array, Array]:
    """Each level's rows, and the mean and standard deviation of its effect given them."""
    precision = column.precision
    shares = _rank_shares(model)
    if precision is None:
        explained = sum(other.variance for other in _intercepts(model))
        response = _Response.of(shares, column.variance, 1 - explained)
        effects = np.interp(column.table["effects"], response.means, response.effects)
        rows = np.rint(np.expm1(column.table["sizes"].astype(float)) / _OLD_SIZE_SHARE)
        return rows, effects, np.full(len(effects), np.nan)
    response = _Response.of(shares, precision.prior, precision.noise)
    rows = column.table["rows"].astype(float)
    worth = _rows_beside_pairs(model, column)
    residuals = column.table["effects"] * (
        1 + precision.penalty / np.maximum(worth, 1e-9)
    )  # unshrunk
    # What is not known of the other columns' effects blurs each row too.
    blur = sum(
        np.average(other.posterior_variances, weights=other.table["rows"] + 1e-9)
        for other in _intercepts(model)
        if other.precision and column.features[0] not in other.features
    )
    n_observations = worth * precision.noise / (precision.penalty * precision.prior + 1e-300)
    sections = np.arange(_LEVELS_AT_ONCE, len(rows), _LEVELS_AT_ONCE)
    blocks = zip(np.split(residuals, sections), np.split(n_observations, sections), strict=True)
    effects, errors = np.hstack([response.posterior(*block, blur) for block in blocks])
    # The typical level is itself known only from the levels that there are.
    return (
        rows,
        effects,
        np.sqrt(errors**2 + response.effects[-1] ** 2 / _NORMAL[-1] ** 2 / len(rows)),
    )


def _rows_beside_pairs(model: Model, column: Intercepts) -> Array:
    """What each level's rows are worth, given that rows of one pair share that pair's effect too."""
    (j,) = column.features
    rows = column.table["rows"].astype(float)
    noises = 1 / np.maximum(rows, 1e-9)
    for other in _intercepts(model):
        if (pairs := other.table.pairs) and other.precision and j in other.features:
            owners = np.divmod(pairs.keys, pairs.radix)[other.features.index(j)]
            by_pair = other.table["rows"][:UNSEEN].astype(float)
            worth = by_pair * other.precision.penalty / (by_pair + other.precision.penalty)
            lost = np.bincount(owners, by_pair - worth, len(rows))
            noises += 1 / np.maximum(rows - lost, 1e-9) - 1 / np.maximum(rows, 1e-9)
    return 1 / noises


def _rank_shares(model: Model) -> Array:
    if model.history and model.history.seen:
        totals = model.history.seen.totals
    elif model.calibration.held_out:
        totals = model.calibration.held_out.counts.sum(axis=0)
    else:
        totals = model.link.probabilities(np.zeros(1))[0]
    return totals / totals.sum()


def _solve_rising(function: Any, targets: Any, low: float, high: float) -> Array:
    """Where a rising function reaches each target, by halving."""
    lows = np.full(np.shape(targets), low)
    highs = np.full(np.shape(targets), high)
    for _ in range(_HALVINGS):
        middles = (lows + highs) / 2
        is_short = function(middles) < targets
        lows = np.where(is_short, middles, lows)
        highs = np.where(is_short, highs, middles)
    return (lows + highs) / 2


@record
class _Response:
    """The standardised rank's mean and noise, along a grid of one column's effects in log-odds."""

    effects: Array
    means: Array
    noises: Array

    @classmethod
    def of(cls, shares: Array, variance: float, noise: float) -> "_Response":
        """Given the variances of the standardised rank that the column explains, and that none does."""
        ranks = np.arange(len(shares)) - shares @ np.arange(len(shares))
        ranks /= np.sqrt(shares @ ranks**2)

        def moments(spread: float, log_odds: Array) -> tuple[Array, Array]:
            """The rank's mean and variance at some log-odds, if those have this spread in all."""
            at_most = lambda cuts: logistic(cuts[:, None] - spread * _NORMAL) @ _PROBABILITIES  # noqa: E731
            cuts = _solve_rising(
                at_most, np.cumsum(shares)[:-1], -_LARGEST_SPREAD * 6, _LARGEST_SPREAD * 6
            )
            probabilities = np.diff(logistic(cuts - log_odds[:, None]), prepend=0, append=1)
            return probabilities @ ranks, probabilities @ ranks**2 - (probabilities @ ranks) ** 2

        def explained(spread: Array) -> float:  # by a straight line
            return (moments(float(spread), spread * _NORMAL)[0] * _NORMAL @ _PROBABILITIES) ** 2

        total = max(1 - noise, variance)
        spread = float(_solve_rising(explained, total, 0, _LARGEST_SPREAD))
        by_column, by_others = spread * np.sqrt([variance / total, 1 - variance / total])
        grid = 2 * spread * _NORMAL
        mean, within = moments(spread, grid)
        # The linear model's residual also holds the bend of the curve over the other columns.
        log_odds = by_column * _NORMAL[:, None] + by_others * _NORMAL
        means = np.interp(log_odds, grid, mean)
        bends = means - (means @ _PROBABILITIES)[:, None] - np.sqrt(total - variance) * _NORMAL
        noises = (np.interp(log_odds, grid, within) + bends**2) @ _PROBABILITIES
        return cls(by_column * _NORMAL, means @ _PROBABILITIES, noises + 1e-9)

    def posterior(self, residuals: Array, n_observations: Array, blur: float) -> Array:
        """The mean and standard deviation of effects, given the mean residuals of so many rows."""
        precisions = n_observations[:, None] / (self.noises + blur)
        log_probabilities = (
            -precisions * (residuals[:, None] - self.means) ** 2 / 2 - _NORMAL**2 / 2
        )
        log_probabilities -= np.minimum(n_observations, 1)[:, None] * np.log(self.noises + blur) / 2
        probabilities = np.exp(log_probabilities - log_probabilities.max(axis=1, keepdims=True))
        probabilities /= probabilities.sum(axis=1, keepdims=True)
        means = probabilities @ self.effects
        step = self.effects[1] - self.effects[0]
        variances = (probabilities * (self.effects - means[:, None]) ** 2).sum(
            axis=1
        ) + step**2 / 12
        return np.array([means, np.sqrt(variances)])

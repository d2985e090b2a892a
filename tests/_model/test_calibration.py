"""From a potential to probabilities."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from orboost import ORBoostCV, _core
from orboost._model.calibration import Link, fit_corrections
from orboost._model.proportional_odds import fit_odds
from orboost._model.score_histogram import ScoreHistogram


def test_proportional_odds_recovers_its_parameters_and_keeps_slopes_from_turning_negative():
    rng = np.random.default_rng(0)
    z = rng.normal(size=(3, 40000))
    ranks = np.digitize(2 * z[0] + 0.5 * z[1] - 0.1 * z[2] + rng.logistic(size=40000), [-1, 0, 2])
    odds = fit_odds(z, ranks, np.ones(40000))
    assert_allclose(odds.slopes, [2, 0.5, 0], atol=0.05)
    assert odds.slopes[2] == 0
    assert_allclose(odds.cuts, [-1, 0, 2], atol=0.05)


@pytest.mark.parametrize("seed", range(6))
def test_no_small_move_lowers_the_loss_that_proportional_odds_reaches(seed):
    rng = np.random.default_rng(seed)
    z, weights = rng.normal(size=(1 + seed % 3, 700)), rng.lognormal(size=700)
    ranks = np.digitize(
        z.T @ [2, -1, 0.3][: len(z)] + rng.logistic(size=700), np.arange(1 + seed) - 2
    )

    def loss(slopes, cuts):
        cumulative = 1 / (1 + np.exp((slopes @ z)[:, None] - np.r_[-np.inf, cuts, np.inf]))
        spreads = np.sqrt(np.cov(z, aweights=weights, bias=True).reshape(len(z), -1).diagonal())
        likelihoods = np.diff(cumulative)[np.arange(700), ranks]
        return 0.005 * ((slopes * spreads) ** 2).sum() - weights @ np.log(likelihoods)

    odds = fit_odds(z, ranks, weights)
    for move in 1e-3 * rng.normal(size=(30, len(z) + 1 + seed)):
        slopes = np.maximum(odds.slopes + move[: len(z)], 0)
        assert loss(slopes, odds.cuts + move[len(z) :]) > loss(odds.slopes, odds.cuts) - 1e-6


def test_squared_errors_are_those_of_the_cumulative_probabilities():
    rng = np.random.default_rng(0)
    scores, ranks, cuts = (
        3 * rng.normal(size=600),
        rng.integers(0, 8, 600, np.intp),
        np.arange(7.0) - 3,
    )
    errors = np.ones(600)
    _core.add_squared_errors(scores, ranks, cuts, 3, errors)
    misses = 1 / (1 + np.exp(scores[:, None] - cuts)) - (ranks[:, None] <= np.arange(7))
    assert_allclose(errors, 1 + (misses[:, ::3] ** 2).sum(axis=1))


def test_probabilities_follow_ranks_whose_odds_are_not_proportional():
    """The top rank switches on sharply, and the bottom one fades slowly."""
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, 30_000)

    def at_most(x):
        return np.column_stack([0.25 - 0.1 * x, 0.4 + 0.55 / (1 + np.exp(8 * x))])

    y = (rng.random((len(x), 1)) > at_most(x)).sum(axis=1)
    model, grid = ORBoostCV(weak_learners=["tree"]).fit(x[:, None], y), np.linspace(-0.9, 0.9, 50)
    errors = model.predict_cumulative_proba(grid[:, None]) - at_most(grid)
    assert np.abs(errors).mean() < 0.015


def test_corrections_need_many_rows_and_never_let_probabilities_cross():
    centers, straight = np.linspace(-2, 2, 40), Link(1.0, np.array([-1.0, 1.0]))
    observed = np.column_stack([np.full(40, 0.2), 0.4 - 0.15 * centers, 0.4 + 0.15 * centers])
    few, many = (
        fit_corrections(straight, ScoreHistogram(centers, n * observed)) for n in (0.1, 1e4)
    )
    assert np.abs(few.probabilities(centers) - straight.probabilities(centers)).max() < 0.005
    assert np.abs(many.probabilities(centers) - observed).max() < 0.02
    logits = many.logits(np.linspace(-5, 5, 500))
    assert np.diff(logits, axis=0).max() < 1e-12
    assert np.diff(logits, axis=1).min() >= 0

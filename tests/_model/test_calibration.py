"""From a potential to probabilities."""

import numpy as np
from numpy.testing import assert_allclose

from orboost._model.proportional_odds import fit_odds


def test_proportional_odds_recovers_its_parameters_and_keeps_slopes_from_turning_negative():
    rng = np.random.default_rng(0)
    z = rng.normal(size=(3, 40000))
    ranks = np.digitize(2 * z[0] + 0.5 * z[1] - 0.1 * z[2] + rng.logistic(size=40000), [-1, 0, 2])
    odds = fit_odds(z, ranks, np.ones(40000))
    assert_allclose(odds.slopes, [2, 0.5, 0], atol=0.05)
    assert odds.slopes[2] == 0
    assert_allclose(odds.cuts, [-1, 0, 2], atol=0.05)

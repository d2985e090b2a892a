"""The losses, against their formulas."""

import numpy as np
import oracles
from numpy.testing import assert_allclose
from problems import UNSAMPLED, sample

from orboost import ORBoost


def test_left_right_thresholds_pool_when_out_of_order():
    y = np.repeat([0, 1, 2, 3], [40, 2, 30, 40])
    X = np.random.default_rng(0).normal(size=(len(y), 2))
    model = ORBoost(loss="lr", weak_learner="stump", n_estimators=2).fit(X, y)
    expected = oracles.margin_thresholds(model.predict_potential(X), y, np.ones(len(y)), 4, "lr")
    assert expected[0] == expected[1]
    assert_allclose(model.thresholds_, expected, atol=1e-9)


def test_logit_takes_newton_steps_and_reaches_the_likelihoods_optimum():
    X, y, s = sample(5)
    model = ORBoost(loss="logit", max_depth=2, n_estimators=1, **UNSAMPLED).fit(X, y, s)
    shares = np.cumsum(np.bincount(y, s))[:-1] / s.sum()
    start, e = 0.5 * np.log(shares / (1 - shares)), 1e-4
    low, middle, high = (
        s * oracles.logit_losses(np.full(len(y), d), y, start) for d in (-e, 0.0, e)
    )
    neg_gradient, hessian = (low - high) / (2 * e), (low + high - 2 * middle) / e**2
    leaves = oracles.symmetric_tree(X, neg_gradient, hessian, 2, 3 * hessian.sum() / s.sum())
    assert_allclose(model.predict_potential(X), np.clip(leaves, -1, 1), atol=1e-5)

    model.set_params(n_estimators=300, learning_rate=0.02).fit(X, y, s)
    H = model.predict_potential(X)
    best = s @ oracles.logit_losses(H, y, model.thresholds_)
    assert_allclose(model.history_["train_loss"][-1], best / s.sum())
    for change in np.vstack([np.eye(3), -np.eye(3)]) * 1e-3:
        assert s @ oracles.logit_losses(H, y, model.thresholds_ + change) > best

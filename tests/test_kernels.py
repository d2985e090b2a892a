"""Each kernel against a plain NumPy oracle."""

import numpy as np
import oracles
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from orboost import ORBoost, ORBoostCV, RankBoost, _core
from orboost._model.proportional_odds import fit_odds
from orboost._utils import math as _math
from orboost.datasets import make_ordinal

UNSAMPLED = {"learning_rate": 1, "subsample": 1, "max_features": 1}


def model_for(loss, **parameters):
    return RankBoost(**parameters) if loss == "pairs" else ORBoost(loss=loss, **parameters)


def sample(seed, n=90, missing=False):
    rng = np.random.default_rng(seed)
    X, y = make_ordinal(n, 5, 4, noise=3, random_state=seed)
    X[:, 1] = X[:, 1].round(1)
    if missing:
        X[rng.random(X.shape) < 0.15] = np.nan
    return X, y - 1, rng.integers(1, 4, n) + rng.integers(0, 2, n) / 4


def test_exp_and_log_agree_with_numpy():
    x = np.random.default_rng(0).uniform(-690, 690, 10000)
    assert_allclose(_math.exp(x), np.exp(x), rtol=1e-15)
    for values in (np.exp(x), 1 + x / 1000):
        assert_allclose(_math.log(values), np.log(values), rtol=2e-15)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("n_cuts", [0, 1, 2, 7, 254, 1000])
def test_binning_is_a_sorted_search(dtype, n_cuts):
    rng = np.random.default_rng(n_cuts)
    cuts = np.sort(rng.normal(size=n_cuts).astype(dtype)).astype(float)
    x = np.concatenate([rng.normal(size=601), cuts, [np.nan, np.inf, -np.inf, -0.0]]).astype(dtype)
    bins = np.zeros((1, len(x)), np.uint8 if n_cuts < 255 else np.uint32)
    _core.bin_rows(x[:, None], _core.SortedCuts(cuts, np.array([0, n_cuts], np.intp), 0), bins, 0)
    assert_array_equal(bins[0], np.where(np.isnan(x), 0, np.searchsorted(cuts, x) + 1))


@pytest.mark.parametrize("loss", ["all", "lr", "pairs"])
@pytest.mark.parametrize(("n", "max_bins", "missing"), [(90, 255, True), (300, None, False)])
def test_stumps_follow_the_published_steps(loss, n, max_bins, missing):
    X, y, s = sample(1, n, missing)
    model = model_for(loss, weak_learner="stump", max_bins=max_bins, n_estimators=40).fit(X, y, s)
    H = oracles.boost_stumps(X, y, s, 4, loss, 40)
    assert_allclose(model.predict_potential(X), H, atol=1e-8)
    total = sum(oracles.gradient_halves(H, y, s, 4, loss)).sum()
    if loss == "pairs":
        assert_allclose(model.history_["train_loss"][-1], total / 2 / (s @ (y[:, None] < y) @ s))
    else:
        assert_allclose(model.thresholds_, oracles.margin_thresholds(H, y, s, 4, loss), atol=1e-8)
        assert_allclose(model.history_["train_loss"][-1], total / s.sum())


def test_left_right_thresholds_pool_when_out_of_order():
    y = np.repeat([0, 1, 2, 3], [40, 2, 30, 40])
    X = np.random.default_rng(0).normal(size=(len(y), 2))
    model = ORBoost(loss="lr", weak_learner="stump", n_estimators=2).fit(X, y)
    expected = oracles.margin_thresholds(model.predict_potential(X), y, np.ones(len(y)), 4, "lr")
    assert expected[0] == expected[1]
    assert_allclose(model.thresholds_, expected, atol=1e-9)


@pytest.mark.parametrize("loss", ["all", "lr", "pairs"])
@pytest.mark.parametrize("missing", [False, True])
def test_trees_take_the_best_split_of_each_level_and_newton_leaves(loss, missing):
    X, y, s = sample(2, missing=missing)
    model = model_for(loss, max_depth=3, n_estimators=4, **UNSAMPLED).fit(X, y, s)
    H = np.zeros(len(y))
    for stage in model.staged_predict_potential(X):
        up, down = oracles.gradient_halves(H, y, s, 4, loss)
        leaves = oracles.symmetric_tree(X, up - down, up + down, 3, 3 * (up + down).sum() / s.sum())
        H += leaves * (0.5 if loss == "pairs" else 1)
        assert_allclose(stage, H, atol=1e-8)


def test_a_light_leaf_takes_its_parents_value():
    X, y = np.arange(40.0)[:, None], np.repeat([0, 1], [36, 4])
    model = ORBoost(max_depth=1, n_estimators=1, min_samples_leaf=5, **UNSAMPLED).fit(X, y)
    potential = model.predict_potential(X)
    assert (potential[:36] < 0).all()
    assert (potential[36:] == 0).all()


@pytest.mark.parametrize("learner", ["tree", "stump"])
def test_one_split_parts_any_two_sets_of_categories(learner):
    codes = np.tile(np.arange(12), 30)
    y = np.isin(codes, [0, 3, 4, 7, 10])
    model = ORBoost(
        weak_learner=learner, n_estimators=1, max_depth=1, categorical_features=[0], **UNSAMPLED
    )
    assert_array_equal(model.fit(codes[:, None], y).predict(codes[:, None]), y)


@pytest.mark.parametrize("loss", ["all", "lr", "pairs"])
@pytest.mark.parametrize("learner", ["perceptron", "sigmoid"])
def test_linear_terms_take_the_published_step(loss, learner):
    X, y, s = sample(3, missing=True)
    model = model_for(loss, weak_learner=learner, n_estimators=6).fit(X, y, s)
    linear, H = model._model.ensemble.linear, np.zeros(len(y))
    assert_allclose(np.linalg.norm(linear.directions, axis=1), 1, atol=1e-5)
    for h, weight in zip(oracles.linear_outputs(linear, X).T, linear.weights, strict=True):
        assert_allclose(
            weight, oracles.step(*oracles.gradient_halves(H, y, s, 4, loss), h, loss), atol=1e-8
        )
        H += weight * h
    assert_allclose(model.predict_potential(X), H, atol=1e-8)


@pytest.mark.parametrize("learner", ["perceptron", "sigmoid"])
def test_the_search_beats_thousands_of_random_directions(learner):
    X, y, s = sample(4, 400)
    linear = ORBoost(weak_learner=learner, n_estimators=1).fit(X, y, s)._model.ensemble.linear
    neg_gradient = np.subtract(*oracles.gradient_halves(np.zeros(400), y, s, 4, "all"))
    v = np.random.default_rng(0).normal(size=(2000, 6))
    others = type(linear)(linear.inputs, v / np.linalg.norm(v, axis=1)[:, None], 0, linear.slopes)
    assert (
        neg_gradient @ oracles.linear_outputs(linear, X)
        > 0.98 * (neg_gradient @ oracles.linear_outputs(others, X)).max()
    )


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


def test_proportional_odds_recovers_its_parameters_and_keeps_slopes_from_turning_negative():
    rng = np.random.default_rng(0)
    z = rng.normal(size=(3, 40000))
    ranks = np.digitize(2 * z[0] + 0.5 * z[1] - 0.1 * z[2] + rng.logistic(size=40000), [-1, 0, 2])
    odds = fit_odds(z, ranks, np.ones(40000))
    assert_allclose(odds.slopes, [2, 0.5, 0], atol=0.05)
    assert odds.slopes[2] == 0
    assert_allclose(odds.cuts, [-1, 0, 2], atol=0.05)


def test_prediction_equals_walking_each_term(make):
    X, y, _ = sample(6, 150, missing=True)
    X[:, 4] = np.floor(X[:, 3] * 6)
    model = make(categorical_features=[4], n_estimators=5).fit(X, y)
    ensemble, block = model._model.ensemble, model._features(X).block(0, 150)
    trees = list(oracles.nested_trees(ensemble.trees))
    expected = oracles.linear_outputs(ensemble.linear, block) @ ensemble.linear.weights
    expected += [sum(oracles.expectation(tree, x, range(5)) for tree in trees) for x in block]
    assert_allclose(model.predict_potential(X), expected, atol=1e-9)


def test_one_row_at_a_time_gives_the_same_bits(make):
    X, y, _ = sample(7, 150, missing=True)
    model = make().fit(X, y)
    assert_array_equal([model.predict_potential(x[None])[0] for x in X], model.predict_potential(X))


def test_a_fold_models_own_potentials_are_those_that_its_terms_predict():
    X, y, s = sample(8, 3000, missing=True)
    X[:, 4] = np.floor(X[:, 3] * 6)
    folds = [(np.arange(2500), np.arange(2500, 3000))]
    model = ORBoostCV(cv=folds, categorical_features=[4], n_estimators=30).fit(X, y, s)
    assert_allclose(model.oof_potential_[2500:], model.predict_potential(X[2500:]), atol=1e-6)

"""A warm start on the same rows equals one run, and new rows count for their weight."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from problems import draw, intercepts_of, named

from orboost import ORBoost, RankBoost, metrics
from orboost.datasets import make_ordinal

pd = pytest.importorskip("pandas")
X, Y = make_ordinal(9000)


def error(model, X=X[6000:], y=Y[6000:]):
    return metrics.mae(y, model.predict(X))


def shops(n, seed, sign=1):
    """Forty shops, each with an effect and a slope. `sign` can turn the first one's effect."""
    fixed, rng = np.random.default_rng(0), np.random.default_rng(seed)
    effect, slope = np.append(6 * sign, 4 * fixed.normal(size=39)), 3 * fixed.normal(size=40)
    shop, x = rng.integers(0, 40, n), rng.normal(size=n)
    return pd.DataFrame({"shop": named("S", shop), "x": x}), draw(
        effect[shop] + slope[shop] * x, rng, [-6, -2, 2, 6]
    )


def first_effect(model):
    return intercepts_of(model)[0]["effects"][model._model.schema.codes[0]["S0"]]


def test_on_the_same_rows_it_equals_one_run_even_if_levels_interact():
    rows = shops(3000, 1)
    warm = ORBoost(n_estimators=20, warm_start=True).fit(*rows)
    assert warm._model.schema.n_split[0] == 40
    warm = pickle.loads(pickle.dumps(warm)).set_params(n_estimators=40).fit(*rows)
    assert_array_equal(
        warm.predict_proba(rows[0]), ORBoost(n_estimators=40).fit(*rows).predict_proba(rows[0])
    )


def test_no_new_rounds_change_nothing():
    model = ORBoost(n_estimators=30, cost="qwk", warm_start=True)
    before = model.fit(X[:1000], Y[:1000], eval_set=(X[1000:1300], Y[1000:1300])).thresholds_
    assert_array_equal(model.fit(X[:1000], Y[:1000]).thresholds_, before)


@pytest.mark.parametrize(
    "model",
    [
        ORBoost(),
        ORBoost(cost="qwk"),
        ORBoost(loss="lr"),
        RankBoost(),
        ORBoost(weak_learner="stump"),
    ],
    ids=repr,
)
@pytest.mark.parametrize("n", [10, 60])
def test_a_few_rows_do_not_undo_thousands(model, n):
    before = error(model.set_params(n_estimators=100, warm_start=False).fit(X[:5000], Y[:5000]))
    chances = model.predict_proba(X[6000:])
    model.set_params(n_estimators=130, warm_start=True).fit(X[5000:][:n], Y[5000:][:n])
    assert error(model) < 1.05 * before
    assert np.abs(model.predict_proba(X[6000:]) - chances).mean() < 0.03


def test_a_batch_of_one_rank_is_accepted_and_teaches_nothing(make_run):
    model = make_run(warm_start=True).fit(X[:500], Y[:500])
    before = model.predict_proba(X[:500])
    model.set_params(n_estimators=23).fit(X[Y == 3][:5], Y[Y == 3][:5])
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict_proba(X[:500]), before)
    assert model.n_estimators_ == len(model.history_["train_loss"]) == 23


def test_thresholds_follow_a_drifted_batch_as_far_as_its_weight_warrants():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(9000, 1))
    old, new, moves = draw(2 * x[:, 0], rng), draw(2 * x[:, 0] + 1.5, rng), []
    for n in (200, 2000, 7000):
        model = ORBoost(n_estimators=60, loss="logit", warm_start=True).fit(x[:2000], old[:2000])
        model.set_params(n_estimators=70).fit(x[2000:][:n], new[2000:][:n])
        moves.append((model.predict_proba(x) @ np.arange(5) - old).mean() / (new - old).mean())
    assert_allclose(moves, [200 / 2200, 0.5, 7 / 9], atol=0.08)


def test_an_effect_follows_new_rows_as_far_as_their_weight_warrants():
    moves = []
    for n in (60, 3000):
        model = ORBoost(n_estimators=20, warm_start=True).fit(*shops(3000, 1))
        before, levels = first_effect(model), model._model.schema.levels
        model.set_params(n_estimators=25).fit(*shops(n, 2, sign=-1))
        assert model._model.schema.levels == levels
        moves.append(1 - first_effect(model) / before)
    assert moves[0] < 0.15
    assert 0.3 < moves[1] < 1.4  # 2 would be all the way

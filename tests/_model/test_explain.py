import numpy as np
import oracles
import pytest
from numpy.testing import assert_allclose

from orboost import ORBoost, ORBoostCV
from orboost._model.explain import contributions
from orboost.datasets import make_ordinal


@pytest.mark.parametrize(
    "model",
    [ORBoost(), ORBoost(weak_learner="stump"), ORBoost(max_depth=8), ORBoostCV(cv=2)],
    ids=repr,
)
def test_tree_contributions_are_shapley_values(model, monkeypatch):
    monkeypatch.setattr(
        "orboost._training.cv.blend._penalised_weights", lambda p, *_: np.full(len(p), 1 / len(p))
    )
    X, y = make_ordinal(120, 4, 4)
    X[::7, 0], X[:, 3] = np.nan, np.floor(X[:, 3] * 5)
    model.set_params(n_estimators=2, categorical_features=[3]).fit(X, y)
    ensemble, features = model._model.ensemble, model._features(X[:8])
    trees = list(oracles.nested_trees(ensemble.trees))
    expected = [oracles.shapley(trees, x) for x in features.block(0, 8)]
    assert_allclose(
        contributions(type(ensemble)(ensemble.trees), features, 1), expected, atol=1e-12
    )


def test_each_row_of_contributions_sums_to_its_potential(make, frame):
    X, y = frame
    model = make(n_estimators=60).fit(X, y)
    X.loc[0, "size"], X.loc[1, "town"] = 1e300, "unseen"
    shares = model.predict_contributions(X)
    assert_allclose(shares.sum(axis=1), model.predict_potential(X), atol=1e-8)
    assert_allclose(shares[:, -1], shares[0, -1])


def test_a_sigmoid_is_shared_in_proportion_to_each_inputs_term(data):
    X, y = data
    model = ORBoost(weak_learner="sigmoid", n_estimators=1).fit(X, y)
    parts = (X - X.mean(axis=0)) / X.std(axis=0) * model._model.ensemble.linear.directions[0, :-1]
    change = model.predict_potential(X) - model.predict_potential(X.mean(axis=0)[None])
    expected, clear = parts * (change / parts.sum(axis=1))[:, None], np.abs(parts.sum(axis=1)) > 0.1
    assert_allclose(model.predict_contributions(X)[clear, :-1], expected[clear], atol=0.01)


def test_importances_and_contributions_find_the_features_that_matter(make):
    X = np.random.default_rng(0).normal(size=(1000, 4))
    X[:, 3] = 0
    model = make().fit(X, np.digitize(2 * X[:, 1] + X[:, 0], [-1, 1]))
    assert_allclose(model.feature_importances_.sum(), 1)
    for shares in (
        model.feature_importances_,
        np.abs(model.predict_contributions(X))[:, :-1].mean(axis=0),
    ):
        assert shares[1] > shares[0] > shares[2] >= shares[3] == 0

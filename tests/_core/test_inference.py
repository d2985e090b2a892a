"""Prediction, against walking each term."""

import numpy as np
import oracles
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from problems import sample

from orboost import ORBoost, ORBoostCV


def test_prediction_equals_walking_each_term(make):
    X, y, _ = sample(6, 150, missing=True)
    X[:, 4] = np.floor(X[:, 3] * 6)
    model = make(categorical_features=[4], n_estimators=5).fit(X, y)
    ensemble, block = model._model.ensemble, model._features(X).block(0, 150)
    trees = list(oracles.nested_trees(ensemble.trees))
    expected = oracles.linear_outputs(ensemble.linear, block) @ ensemble.linear.weights
    expected += oracles.standardised(ensemble.ridge.inputs, block) @ ensemble.ridge.coefficients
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


@pytest.mark.parametrize(
    "model",
    [ORBoost(max_depth=10), ORBoostCV(weak_learners=["deep_tree"], cv=2, min_samples_leaf=0)],
    ids=["symmetric", "deep"],
)
def test_tiles_of_bytes_agree_with_the_walk_for_large_trees_and_many_categories(model, monkeypatch):
    monkeypatch.setattr("orboost._inputs.learn_schema.FEW_LEVELS", 255)
    X, y, _ = sample(11, 6000, missing=True)
    y = np.random.default_rng(0).permutation(y) if isinstance(model, ORBoostCV) else y
    X[:, 4] = np.floor(X[:, 3] * 250)
    X[:2, 0] = np.inf, -np.inf
    model.set_params(n_estimators=10, categorical_features=[4]).fit(X, y)
    assert np.diff(model._model.ensemble.trees.leaf_starts).max() > 256
    walked = np.concatenate([model.predict_potential(rows) for rows in np.split(X[:600], 60)])
    assert_array_equal(model.predict_potential(X[:600]), walked)


def test_a_feature_may_have_more_cuts_than_a_byte_can_number():
    model = ORBoost(warm_start=True, max_depth=4)
    for seed in range(6):  # each batch has other bin edges
        X, y = np.random.default_rng(seed).random((400, 1)), np.arange(400) % 3
        model.set_params(n_estimators=60 * seed + 60).fit(X, y)
    cuts = np.unique(model._model.ensemble.trees.cut)[:, None]
    assert len(cuts) > 2 * 254
    rows = np.vstack([cuts, np.nextafter(cuts, 1), [[np.nan]]])
    assert_array_equal(
        model.predict_potential(rows), [model.predict_potential([x])[0] for x in rows]
    )

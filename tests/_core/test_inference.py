"""Prediction, against walking each term."""

import numpy as np
import oracles
from numpy.testing import assert_allclose, assert_array_equal
from problems import sample

from orboost import ORBoostCV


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

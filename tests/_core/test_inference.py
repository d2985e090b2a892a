"""Prediction, against walking each term."""

import numpy as np
import oracles
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from problems import potentials, sample

from orboost import ORBoost, ORBoostCV
from orboost._model.ensemble import Ensemble, join
from orboost._model.trees import Trees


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


def random_tree(n_splits, symmetric, rng):
    """Over four numbers and a category. A free tree's leaves are numbered in no order."""
    children, open_sides = np.zeros((n_splits, 2), np.int16), [(0, 0), (0, 1)]
    for split in range(1, n_splits):
        children[open_sides.pop(rng.integers(len(open_sides)))] = split
        open_sides += [(split, 0), (split, 1)]
    children[tuple(np.transpose(open_sides))] = ~rng.permutation(n_splits + 1)
    feature = rng.integers(0, 5, n_splits).astype(np.int32)
    rule = np.where(feature == 4, 2, rng.integers(0, 2, n_splits)).astype(np.uint8)
    values = rng.integers(-99, 99, 2**n_splits if symmetric else n_splits + 1) / 64
    return Trees(
        np.array([n_splits], np.int32), np.array([symmetric]), feature, rule,
        rng.random(n_splits).round(2), children, rng.integers(0, 256, ((rule == 2).sum(), 32), np.uint8),
        values, np.ones(len(values)),
    )  # fmt: skip


@pytest.mark.parametrize("n_rows", [1, 12, 13, 300, 513, 1025, 1300, 1600])
def test_trees_of_any_size_give_what_walking_them_gives(n_rows):
    rng = np.random.default_rng(0)
    shapes = [(n, True) for n in (2, 3, 8, 9, 12)] + [(n, False) for n in (1, 5, 255, 256, 900)]
    ensemble = join([Ensemble(random_tree(*shape, rng)) for shape in shapes])
    X = np.column_stack([rng.random((n_rows, 4)).round(2), rng.integers(0, 255, n_rows)])
    X[rng.random(X.shape) < 0.1] = np.nan
    trees = list(oracles.nested_trees(ensemble.trees))
    expected = [sum(oracles.expectation(tree, x, range(5)) for tree in trees) for x in X]
    assert_array_equal(potentials(ensemble, X), expected)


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

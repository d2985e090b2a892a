"""Prediction, against walking each term."""

from dataclasses import replace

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


def test_a_fold_models_own_potentials_are_those_that_its_terms_predict(monkeypatch):
    monkeypatch.setattr(Trees, "with_byte_leaves", lambda trees: trees)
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


@pytest.mark.parametrize("n_rows", [13, 257, 1100])
def test_leaves_that_fit_in_bytes_add_up_as_their_doubles_do(n_rows):
    """Over 256 trees share a step and are at their top, so their sum would overflow 16 bits."""
    rng = np.random.default_rng(0)
    shapes = [(n, True) for n in range(2, 9)] + [(n, False) for n in (15, 16, 127, 128, 200, 255)]
    trees = [random_tree(*shape, rng) for shape in shapes * 3]
    trees = [replace(t, values=t.values * 2.0 ** rng.integers(-9, 3) + 0.125) for t in trees]
    trees += [replace(random_tree(2, True, rng), values=np.array([0, 255, 255, 255]) / 2**20)] * 300
    ensemble = join([Ensemble(tree) for tree in trees])
    X = np.column_stack([rng.random((n_rows, 4)), rng.integers(0, 200, n_rows)])
    assert_array_equal(potentials(ensemble, X), [potentials(ensemble, x[None])[0] for x in X])


def test_rounding_leaves_to_bytes_keeps_their_order_and_spares_a_tree_with_an_outlier():
    rng = np.random.default_rng(0)
    usual = replace(random_tree(7, True, rng), values=np.sort(rng.normal(size=128)))
    lopsided = replace(
        usual, values=np.append(usual.values[1:], 1e4), weights=np.append(np.ones(127), 1e-9)
    )
    rounded, spared = np.split(
        join([Ensemble(usual), Ensemble(lopsided)]).with_byte_leaves().trees.values, 2
    )
    step = np.diff(np.unique(rounded)).min()
    assert 127 <= np.ptp(rounded) / step <= 255
    assert not (rounded % step).any()
    assert (np.diff(rounded) >= 0).all()
    assert_allclose(rounded, usual.values, atol=step / 2)
    assert_array_equal(spared, lopsided.values)


def test_a_blends_leaves_are_bytes_and_its_potentials_hardly_move(monkeypatch):
    X, y, _ = sample(8, 1000)
    model = ORBoostCV(weak_learners=["tree"]).fit(X, y)
    trees = model._model.ensemble.trees
    for leaves in np.split(trees.values, trees.leaf_starts[1:-1]):
        assert np.ptp(leaves) <= 255 * np.diff(np.unique(leaves)).min() or len(set(leaves)) < 3
    monkeypatch.setattr(Trees, "with_byte_leaves", lambda trees: trees)
    exact = ORBoostCV(weak_learners=["tree"]).fit(X, y).predict_potential(X)
    assert 0 < np.std(model.predict_potential(X) - exact) < 0.003 * exact.std()

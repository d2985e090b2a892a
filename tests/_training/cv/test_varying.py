"""Thresholds that vary, against cross-tabulations and the distributions that made the data."""

import io
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from orboost import ORBoostCV, load, metrics, theory
from orboost.datasets import make_ordinal

QUICK = {"varying_thresholds": True, "weak_learners": ["tree"], "cv": 3}
GAPS = np.subtract.outer(np.arange(5), np.arange(5))


def spreads(n, seed=0, slope=0.0):
    """Two groups with one centre, and spreads of 0.6 and 3."""
    rng = np.random.default_rng(seed)
    X = np.column_stack([rng.integers(0, 2, n), rng.normal(size=(n, 2))])
    score = slope * X[:, 1] + np.where(X[:, 0], 3, 0.6) * rng.normal(size=n)
    return X, np.digitize(score, [-1.5, -0.5, 0.5, 1.5])


@pytest.fixture(scope="module")
def model():
    return ORBoostCV(varying_thresholds=True).fit(*spreads(4000))


@pytest.fixture(scope="module")
def sloped():
    return ORBoostCV(**QUICK, monotonic_cst={1: 1}).fit(*spreads(4000, slope=1))


def test_two_spreads_are_learnt_as_a_cross_tabulation_would(model):
    (X, y), (test_X, test_y) = spreads(4000), spreads(10000, 1)
    table = np.array([np.bincount(y[X[:, 0] == g], minlength=5) + 0.5 for g in (0, 1)])
    best = metrics.log_loss(test_y, (table / table.sum(1)[:, None])[test_X[:, 0].astype(int)])
    assert metrics.log_loss(test_y, model.predict_proba(test_X)) < best + 0.02
    assert metrics.log_loss(y, model.oof_proba_) < best + 0.05
    assert metrics.log_loss(test_y, ORBoostCV().fit(X, y).predict_proba(test_X)) > best + 0.15
    low, high = model.predict_interval(test_X).T
    covered = (low <= test_y) & (test_y <= high)
    assert 0.88 < covered.mean() < 0.93
    assert (high - low)[test_X[:, 0] == 0].max() == 2
    low, high = model.predict_interval(test_X, by_rank=True).T
    assert min(((low <= k) & (k <= high))[test_y == k].mean() for k in range(5)) > 0.86


@pytest.mark.parametrize("cost", [None, "mse", "qwk", "amae", np.where(GAPS > 0, 5 * GAPS, -GAPS)])
@pytest.mark.parametrize("name", ["model", "sloped"])
def test_the_rank_counts_the_ordered_thresholds_that_the_potential_reaches(name, cost, request):
    model, X = request.getfixturevalue(name).with_cost(cost), 3 * spreads(2000, 2)[0]
    thresholds, potential = model.predict_thresholds(X), model.predict_potential(X)
    assert (np.diff(thresholds) >= 0).all()
    assert np.isfinite(thresholds).all()
    assert_array_equal((thresholds <= potential[:, None]).sum(axis=1), model.predict(X))
    assert (np.diff(model.predict_cumulative_proba(X)) >= 0).all()
    y = np.arange(2000) % 5
    assert_array_equal((model.margins(X, y) < 0).sum(1) <= abs(model.predict(X) - y), True)


def test_a_cost_follows_each_rows_own_probabilities(model, sloped):
    rows = [[0, 0, 0], [1, 0, 0]]
    assert model.predict(rows).tolist() == [2, 2]
    assert model.with_cost(np.where(GAPS > 0, 9 * GAPS, -GAPS)).predict(rows).tolist() == [3, 4]
    X, y = spreads(20000, 1, slope=1)
    assert_array_equal(sloped.predict(X), (sloped.predict_cumulative_proba(X) < 0.5).sum(axis=1))
    for name, sign in [("qwk", -1), ("amae", 1), ("mse", 1)]:
        own, plain = (
            getattr(metrics, name)(y, m.predict(X)) for m in (sloped.with_cost(name), sloped)
        )
        assert sign * own < sign * plain + 0.003


def test_monotonic_constraints_hold_for_probabilities_and_ranks(sloped):
    assert sloped._model.varying is not None
    by_cost = [sloped.with_cost(cost) for cost in ("qwk", "amae", "error_rate")]
    for row in spreads(20, 3)[0]:
        X = np.tile(row, (300, 1))
        X[:, 1] = np.linspace(-4, 4, 300)
        assert (np.diff(sloped.predict_cumulative_proba(X), axis=0) <= 1e-15).all()
        for model in by_cost:
            assert (np.diff(model.predict(X)) >= 0).all()


def test_the_shifts_obey_interaction_cst():
    model = ORBoostCV(**QUICK, interaction_cst="no_interactions").fit(*spreads(2000, slope=1))
    for trees in (own.trees for own in model._model.varying.shifts.ensembles):
        assert {len(set(own)) for own in np.split(trees.feature, trees.split_starts[1:-1])} <= {
            0,
            1,
        }
        assert trees.feature.max() < 3


@pytest.mark.parametrize("n", [8, 60, 1000])
def test_where_one_score_is_enough_nothing_changes(n):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, 3))
    y = np.digitize(X[:, 0] + rng.logistic(size=n), [-1, 0, 1])
    plain, varying = (ORBoostCV(varying_thresholds=own).fit(X, y) for own in (False, True))
    for method in ("predict_proba", "predict_interval", "predict_thresholds"):
        assert_array_equal(getattr(varying, method)(X), getattr(plain, method)(X))
    assert_array_equal(plain.predict_thresholds(X), np.tile(plain.thresholds_, (n, 1)))


def test_absent_ranks_stay_impossible_and_many_ranks_are_interpolated():
    X = spreads(3000)[0]
    score = np.where(X[:, 0], 3, 0.8) * np.random.default_rng(1).normal(size=3000)
    y = 2 * np.digitize(score, np.linspace(-2, 2, 14)) + 1
    model = ORBoostCV(**QUICK, ranks=range(31)).fit(X, y)
    assert len(model._model.varying.shifts.ensembles) <= 7
    chances = model.predict_proba(X)
    assert chances[:, ::2].max() < 1e-9
    for group in (X[:, 0] == 0, X[:, 0] == 1):
        assert_allclose(
            chances[group].mean(0), np.bincount(y[group], None, 31) / group.sum(), atol=0.04
        )


def test_weights_groups_and_folds_in_time():
    X, y = spreads(1500)
    weights = np.arange(1500) % 3
    folds = [(range(500 * k), range(500 * k, 500 * k + 500)) for k in (1, 2)]
    for own, extras in [({"cv": folds}, {}), ({}, {"groups": np.arange(1500) // 7})]:
        model = ORBoostCV(**QUICK | own).fit(X, y, weights, **extras)
        assert (
            model.predict_proba([[0, 0, 0]])[0, 0] < 0.08 < model.predict_proba([[1, 0, 0]])[0, 0]
        )
        assert_array_equal(np.isnan(model.oof_proba_[:, 0]), np.isnan(model.oof_potential_))
        assert_allclose(model.oof_proba_[500:].sum(axis=1), 1)


def test_a_recalibrated_model_keeps_its_shifts(model):
    X, y = spreads(6000, 4)
    y = np.minimum(y + (np.arange(6000) % 2), 4)
    chances = model.recalibrate(X, y).predict_proba(X)
    assert_allclose(chances.mean(axis=0), np.bincount(y) / 6000, atol=0.01)
    assert chances[X[:, 0] == 0, 0].mean() < 0.2 * chances[X[:, 0] == 1, 0].mean()


def test_threads_give_the_same_bits(threads_for_small_data):
    X, y = spreads(800)
    one, many = (ORBoostCV(**QUICK, n_jobs=n).fit(X, y) for n in (1, 7))
    assert one._model.varying is not None
    assert_array_equal(one.predict_proba(X), many.predict_proba(X))


def test_it_is_saved_whole(sloped):
    file, X = io.BytesIO(), spreads(200, 5)[0]
    model = sloped.with_cost("qwk")
    model.save(file)
    for twin in (load(io.BytesIO(file.getvalue())), pickle.loads(pickle.dumps(model))):
        for method in ("predict", "predict_proba", "predict_interval", "predict_thresholds"):
            assert_array_equal(getattr(twin, method)(X), getattr(model, method)(X))
        assert_array_equal(twin.with_cost("mse").predict(X), model.with_cost("mse").predict(X))
    assert_array_equal(twin.oof_proba_, sloped.oof_proba_)


def test_empty_input_and_the_margin_bound(model):
    assert model.predict_thresholds(np.zeros((0, 3))).shape == (0, 4)
    assert model.predict_interval(np.zeros((0, 3))).shape == (0, 2)
    with pytest.raises(ValueError, match="thresholds that vary"):
        theory.margin_bound(model, *spreads(10), margin=0.1)


def test_wide_data_uses_its_shortlists():
    X, y = spreads(600, slope=1)
    X = np.column_stack([X, make_ordinal(600, 300)[0]])
    y = np.where(X[:, 0], np.maximum(y, 2), y)
    model = ORBoostCV(**QUICK | {"weak_learners": ["linear"]}).fit(X, y)
    assert model.predict_proba(X)[X[:, 0] == 1, :2].mean() < 0.05
    assert model._model.varying is not None


def test_shifts_that_pass_one_by_one_are_dropped_unless_better_together(monkeypatch):
    monkeypatch.setattr("orboost._training.cv.varying._LEAST_EVIDENCE", -np.inf)
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1000, 3))
    y = np.digitize(X[:, 0] + rng.logistic(size=1000), [-1, 0, 1])
    model = ORBoostCV(**QUICK | {"weak_learners": ["linear"]}).fit(X, y)
    assert (model.predict_thresholds(X) == model.thresholds_).all()

"""Every path calibrates alike, and counts its held-out rows by one rule."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from problems import covered, draw

from orboost import ORBoost, ORBoostCV, RankBoost
from orboost._training.held_out.scores import count_observations, evidence_factor
from orboost.datasets import make_ordinal


@pytest.mark.parametrize("seed", range(3))
def test_rows_are_worth_kishs_number_of_their_units(seed):
    rng = np.random.default_rng(seed)
    units = rng.integers(0, 40, 200)
    ranks, weights = units % 3, rng.lognormal(size=200)
    observations, by_unit = (
        count_observations(ranks, weights, 3, units, None),
        np.bincount(units, weights),
    )
    assert_allclose(
        observations, [by_unit[k::3].sum() ** 2 / (by_unit[k::3] ** 2).sum() for k in range(3)]
    )
    factor = evidence_factor(np.bincount(ranks, weights), observations)
    assert_allclose(factor * weights.sum(), by_unit.sum() ** 2 / (by_unit**2).sum())


@pytest.mark.parametrize("weights", [None, "whole", "fractions"])
def test_an_eval_set_calibrates_as_recalibrate_does(weights):
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, (9000, 1))
    at_most = np.hstack([0.25 - 0.1 * x, 0.4 + 0.55 / (1 + np.exp(8 * x))])
    y = (rng.random(x.shape) > at_most).sum(axis=1)
    weights = (
        weights and {"whole": rng.integers(1, 4, 5000), "fractions": 9 * rng.random(5000)}[weights]
    )
    held_out = x[4000:], y[4000:], weights
    model = ORBoost(n_estimators=40).fit(x[:4000], y[:4000], eval_set=held_out)
    again = model.recalibrate(*held_out)
    assert_allclose(model.predict_proba(x), again.predict_proba(x), atol=0.005)
    assert_allclose(*(m._model.calibration.conformity.observations for m in (model, again)))


@pytest.mark.parametrize("kind", [ORBoost, RankBoost, ORBoostCV])
@pytest.mark.parametrize("cost", [None, "amae"])
@pytest.mark.parametrize("has_eval_set", [False, True])
def test_with_the_same_cost_is_the_same_model(kind, cost, has_eval_set):
    X, y = make_ordinal(1500, noise=3)
    more = {"eval_set": (X[500:], y[500:])} if has_eval_set and kind is not ORBoostCV else {}
    model = kind(cost=cost, n_estimators=20 if more else "auto")
    model.fit(X[:500], y[:500], np.where(y[:500] == 5, 1e-6, 1), **more)
    assert_array_equal(model.with_cost(cost).thresholds_, model.thresholds_)


def test_a_class_weight_does_not_make_a_ranks_rows_more():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 2))
    y = draw(1.5 * X[:, 0], rng, [0, 2, 5])
    rows = np.append(np.flatnonzero(y < 3)[-300:], np.flatnonzero(y == 3)[-5:])
    model = ORBoost(n_estimators=20, class_weight="balanced")
    model.fit(X[:1000], y[:1000], eval_set=(X[rows], y[rows]))
    assert covered(model, X, 3, by_rank=True) == 1


def test_an_interval_holds_its_rows_median():
    X = np.random.default_rng(0).random((6000, 1))
    y = (100 * X[:, 0]).astype(int)
    model = ORBoostCV(weak_learners=["linear"]).fit(X[:3000], y[:3000])
    assert covered(model, X, (model.predict_cumulative_proba(X) < 0.5).sum(axis=1)) == 1


@pytest.mark.parametrize(("n", "is_every_rank"), [(8, True), (9, False)])
def test_ninety_percent_needs_nine_held_out_rows(n, is_every_rank):
    """The conformal quantile is the ceil(0.9 * (n + 1))-th of n."""
    x = np.arange(300.0)[:, None]
    y, rows = np.arange(300) // 100, np.linspace(10, 290, n).astype(int)
    model = ORBoost(n_estimators=20).fit(x, y).recalibrate(x[rows] + 0.25, y[rows])
    assert (model.predict_interval(x) == [0, 2]).all() == is_every_rank


def test_by_rank_aims_a_standard_error_higher_on_its_own_held_out_rows():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1300, 1))
    y = draw(2 * X[:, 0], rng, [-1, 1])
    model = (
        ORBoostCV(weak_learners=["linear"]).fit(X[:1000], y[:1000]).recalibrate(X[1000:], y[1000:])
    )
    for rank in range(3):
        rows = X[1000:][y[1000:] == rank]
        aim = 0.7 * (len(rows) + 1) + np.sqrt(len(rows) * 0.7 * 0.3)
        assert covered(model, rows, rank, coverage=0.7, by_rank=True) * len(rows) >= aim

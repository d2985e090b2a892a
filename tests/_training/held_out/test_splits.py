"""The folds of a user's splitter or groups, and the effects within them."""

import numpy as np
import pytest
from problems import covered, draw, named

from orboost import ORBoostCV, metrics
from orboost.datasets import make_ordinal

pd = pytest.importorskip("pandas")


@pytest.mark.parametrize("split", ["in time", "by lot", "once"])
def test_effects_keep_to_a_splitter_that_keeps_lots_apart(split):
    rng, rows = np.random.default_rng(0), np.arange(2000)
    x, lot = rng.normal(size=4000), np.arange(4000) // 20
    X, y = (
        pd.DataFrame({"x": x, "lot": named("L", lot)}),
        draw(2 * x + 4 * rng.normal(size=200)[lot], rng, [-4, -1, 1, 4]),
    )
    cv = {
        "in time": [(rows[:stop], rows[stop : stop + 500]) for stop in (500, 1000, 1500)],
        "by lot": [(rows[rows // 20 % 3 != k], rows[rows // 20 % 3 == k]) for k in range(3)],
        "once": [(rows[:1200], rows[1200:])],
    }[split]
    model = ORBoostCV(cv=cv, n_estimators=60).fit(X[:2000], y[:2000])
    assert covered(model, X[2000:], y[2000:]) > 0.83


def test_trees_cannot_read_a_label_back_from_its_effect():
    """An item's attributes tell which item a row is, and its effect would then give the label."""
    ratios = []
    for rng in map(np.random.default_rng, range(3)):
        effect, item = rng.normal(size=500), rng.integers(0, 500, 9000)
        X = (
            pd.DataFrame(rng.normal(size=(500, 3))[item])
            .assign(item=named("I", item))
            .rename(columns=str)
        )
        y = draw(effect[item], rng)
        model = ORBoostCV(weak_learners=["tree", "deep_tree"]).fit(X[:1500], y[:1500])
        fresh = metrics.rps(y[1500:], model.predict_proba(X[1500:]))
        ratios.append(fresh / metrics.rps(y[:1500], model.oof_proba_))
    assert np.mean(ratios) < 1.04


def test_a_row_that_is_held_out_many_times_counts_once():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 2))
    y = np.append(draw(X[:197, 0], rng, [-1, 1]), [3, 3, 3])
    orders = [rng.permutation(200) for _ in range(10)]
    cv = [(np.delete(order, np.s_[k::3]), order[k::3]) for order in orders for k in range(3)]
    model = ORBoostCV(cv=cv, weak_learners=["linear"]).fit(X, y)
    assert model._model.calibration.held_out.counts.sum() == pytest.approx(200)
    assert covered(model, 3 * rng.normal(size=(500, 2)), 3, by_rank=True) == 1


@pytest.mark.parametrize(
    ("parameters", "groups"),
    [({}, np.zeros(400)), ({"cv": [(range(400), range(400))]}, None), ({"time_feature": 10}, None)],
)
def test_rows_are_dealt_if_one_group_or_time_or_a_bad_split_holds_nothing_out(parameters, groups):
    X, y = make_ordinal(2400, noise=3)
    X = np.column_stack([X, np.ones(2400)])
    model = ORBoostCV(**parameters).fit(X[:400], y[:400], groups=groups)
    assert covered(model, X[400:], y[400:]) > 0.86
    assert np.isfinite(model.oof_potential_).all()


def test_varying_thresholds_and_effects_work_with_folds_in_time():
    rng, rows = np.random.default_rng(0), np.arange(3000)
    shop, is_wide = rng.integers(0, 30, 3000), rng.random(3000) < 0.5
    y = draw(np.where(is_wide, 6 * rng.normal(size=3000), 0) + rng.normal(size=30)[shop], rng)
    X = pd.DataFrame({"shop": named("S", shop), "wide": is_wide})
    cv = [(rows[:stop], rows[stop : stop + 750]) for stop in (750, 1500, 2250)]
    model = ORBoostCV(cv=cv, varying_thresholds=True, n_estimators=60).fit(X, y)
    middle = model.predict_proba(X)[:, 1:4].sum(axis=1)
    assert middle[is_wide].mean() < middle[~is_wide].mean() - 0.25

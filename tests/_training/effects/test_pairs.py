"""Latent factors, and a level for each pair."""

import numpy as np
import pytest
from problems import draw, named, parts_of, rating_log

from orboost import ORBoostCV, metrics
from orboost._training.effects import pair_rows

pd = pytest.importorskip("pandas")
QUICK = {"weak_learners": ["tree", "linear"], "n_estimators": 60}


def rps(model, X, y):
    return metrics.rps(y, model.predict_proba(X))


def interaction(model, X, first, second):
    """The largest difference in differences, when two columns are shuffled in turn."""
    turned = {name: X[name].to_numpy()[::-1] for name in (first, second)}
    corners = [X, X.assign(**turned), *(X.assign(**{name: turned[name]}) for name in turned)]
    return np.abs([1, 1, -1, -1] @ np.array(list(map(model.predict_potential, corners)))).max()


def test_tastes_are_learnt_and_out_of_fold_rows_do_not_flatter_them(monkeypatch):
    (X, y), new = (
        rating_log(5000, habit=0, n_users=200, n_items=200),
        rating_log(5000, 1, 1.0, 0, 200, 200),
    )
    model = ORBoostCV(**QUICK).fit(X, y)
    assert rps(model, *new) < metrics.rps(y, model.oof_proba_)
    monkeypatch.setattr(pair_rows, "_LEAST_GAIN", np.inf)
    assert rps(model, *new) < 0.96 * rps(ORBoostCV(**QUICK).fit(X, y), *new)
    assert (
        parts_of(model, "factors")[0].first["means"].shape[1] <= 1 + 4
    )  # the others shrank to nothing


def test_additive_data_gets_no_factors_pairs_or_scales():
    model = ORBoostCV(**QUICK).fit(*rating_log(5000, taste=0, habit=0))._model
    assert [table.features for part in model.parts for table in part.tables] == [(0,), (1,)]


def test_the_pair_that_interacts_is_found_among_columns_with_stronger_effects():
    rng, n = np.random.default_rng(0), 6000
    codes, tastes = rng.integers(0, 120, (6, n)), rng.normal(size=(2, 120))
    score = rng.normal(size=(4, 120))[np.arange(4)[:, None], codes[:4]].sum(axis=0) / 2
    y = draw(score + 2 * tastes[0, codes[4]] * tastes[1, codes[5]], rng)
    X = pd.DataFrame({f"c{j}": named("v", column) for j, column in enumerate(codes)})
    found = parts_of(ORBoostCV(weak_learners=["linear"]).fit(X, y), "factors")
    assert [pair.features for pair in found] == [(4, 5)]


def test_the_pairs_that_are_tried_grow_in_line_with_the_columns(monkeypatch):
    rng, tried, fit_latent = np.random.default_rng(0), [], pair_rows.fit_latent
    monkeypatch.setattr(
        pair_rows, "fit_latent", lambda *args, **more: tried.append(1) or fit_latent(*args, **more)
    )
    X = pd.DataFrame({f"c{j}": named("v", rng.integers(0, 20, 200)) for j in range(40)})
    ORBoostCV(weak_learners=["linear"]).fit(X, rng.integers(0, 3, 200))
    assert 40 < len(tried) <= 8 * 40 + 8


@pytest.mark.parametrize("shape", [(17, 17), (25, 25), (5, 60)])
def test_a_pair_that_recurs_is_as_good_as_the_two_pasted(shape):
    rng = np.random.default_rng(0)
    a, b = (rng.integers(0, size, 9000) for size in shape)
    X, y = (
        pd.DataFrame({"a": named("A", a), "b": named("B", b)}),
        draw(2 * rng.normal(size=shape)[a, b], rng),
    )
    apart, pasted = (
        rps(ORBoostCV(**QUICK).fit(rows[:5000], y[:5000]), rows[5000:], y[5000:])
        for rows in (X, (X.a + X.b).to_frame("both"))
    )
    assert apart < 1.03 * pasted


@pytest.mark.parametrize(
    "limits", ["no_interactions", [["user", "x"], ["item", "x"]], [["user"], ["item"]]]
)
def test_columns_that_may_not_interact_do_not(limits):
    X, y = rating_log(4000)
    model = ORBoostCV(n_estimators=30, interaction_cst=limits).fit(X, y)
    assert interaction(model, X[:200], "user", "item") < 1e-6


@pytest.mark.parametrize("limits", ["pairwise", [["user", "item"]]])
def test_factors_combine_with_no_third_column_under_a_constraint(limits):
    X, y = rating_log(4000)
    model, X = ORBoostCV(n_estimators=30, interaction_cst=limits).fit(X, y), X[:200]
    assert parts_of(model, "factors")
    turned = X.assign(user=X.user.to_numpy()[::-1]), X.assign(item=X.item.to_numpy()[::-1])
    corners = [X, turned[0].assign(item=turned[1].item), *turned]
    by_x = [
        [1, 1, -1, -1] @ np.array([model.predict_potential(c.assign(x=x)) for c in corners])
        for x in (-1, 1)
    ]
    assert np.abs(by_x[0]).max() > 0.5
    assert np.abs(by_x[0] - by_x[1]).max() < 1e-6

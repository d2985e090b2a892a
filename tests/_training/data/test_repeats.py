"""The guess that rows are copies or counts: that it is safe, and that the user hears of it."""

import numpy as np
import pytest
from problems import covered, draw, named, reviews

from orboost import DataWarning, ORBoost, ORBoostCV
from orboost.datasets import make_ordinal

pd = pytest.importorskip("pandas")
silent = pytest.mark.filterwarnings("error::orboost.DataWarning")


@pytest.mark.parametrize("kind", [ORBoost, ORBoostCV])
def test_the_user_is_told_of_copies_once(kind):
    X, y = make_ordinal(100)
    with pytest.warns(DataWarning, match="copies of others") as told:
        kind().fit(X.repeat(3, axis=0), y.repeat(3))
    assert len(told) == 1


@silent
def test_nothing_is_said_of_copies_where_the_guess_changes_no_fold():
    X, y = (values.repeat(3, axis=0) for values in make_ordinal(100))
    ORBoost(n_estimators=5).fit(X, y)
    assert len(ORBoostCV(n_estimators=5).fit(X, y, groups=np.arange(300) // 3).classes_) == 5


@silent
@pytest.mark.parametrize("cuts", [[7, 8, 9], [9]])
def test_rare_events_on_recurring_machines_are_not_copies(cuts):
    rng = np.random.default_rng(0)
    which, table = (
        rng.integers(0, 300, 6000),
        pd.DataFrame(rng.normal(size=(300, 3)), columns=list("abc")),
    )
    X, y = (
        table.iloc[which].assign(machine=named("M", which)),
        draw(3 * rng.normal(size=300)[which], rng, cuts),
    )
    assert ORBoostCV(weak_learners=["linear"]).fit(X, y).feature_importances_[-1] > 0.5


@silent
def test_whole_weights_on_a_panel_are_not_counts():
    rng = np.random.default_rng(0)
    judge, item = np.divmod(rng.permutation(3000), 100)
    y = draw(rng.normal(size=30)[judge] / 2 + rng.normal(size=100)[item] / 2, rng)
    X = pd.DataFrame({"judge": named("J", judge), "item": named("I", item)})
    model = ORBoostCV(n_estimators=60).fit(X[:1500], y[:1500], rng.integers(1, 6, 1500))
    assert covered(model, X[1500:], y[1500:]) > 0.87


def test_a_review_that_is_listed_under_several_products_is_held_out_whole():
    rng = np.random.default_rng(0)
    texts = np.array([" ".join(named("word", row)) for row in rng.integers(0, 400, (3000, 10))])
    y, rows = rng.integers(0, 5, 3000), np.arange(400).repeat(3)
    X = pd.DataFrame({"review": texts, "price": rng.normal(size=3000)})
    listed = X.iloc[rows].assign(price=rng.normal(size=1200))
    listed.iloc[::3, 0] = listed.review[::3].str.upper() + " "
    with pytest.warns(DataWarning, match="copies of others"):
        model = ORBoostCV(n_estimators=30).fit(listed, y[rows])
    assert covered(model, X[400:], y[400:]) > 0.86


@silent
def test_short_texts_that_recur_are_not_copies():
    X, y, _ = reviews(600)
    X.loc[y == 4, "text"] = "Five stars"
    assert ORBoostCV(weak_learners=["linear"]).fit(X, y).feature_importances_[2] > 0


def test_counts_are_shared_among_the_folds_of_a_users_splitter():
    rng = np.random.default_rng(0)
    at_most = 1 / (1 + np.exp(rng.normal(size=(12, 1)) - [-1.5, -0.5, 0.5, 1.5]))
    truth, cells = (
        np.diff(at_most, prepend=0, append=1),
        np.array(named("dose ", range(12)))[:, None],
    )
    order = rng.permutation(60)
    cv = [(np.delete(order, np.s_[k::5]), order[k::5]) for k in range(5)]
    with pytest.warns(DataWarning, match="table of counts"):
        model = ORBoostCV(cv=cv).fit(
            cells.repeat(5, axis=0), np.tile(np.arange(5), 12), rng.multinomial(1000, truth).ravel()
        )
    assert np.abs(model.predict_proba(cells) - truth).mean() < 0.02

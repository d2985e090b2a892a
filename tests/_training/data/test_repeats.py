"""Like rows stay in one fold, the counts of a table are shared, and other repeats are left alone."""

import numpy as np
import pytest
from problems import covered, draw, named, reviews

from orboost import ORBoost, ORBoostCV
from orboost.datasets import make_ordinal

pd = pytest.importorskip("pandas")
pytestmark = pytest.mark.filterwarnings("error::orboost.DataWarning")


def annotated(n_items, seed, layout="features"):
    """Five ratings of each item, most of whose rank no feature shows."""
    rng, item = np.random.default_rng(seed), np.arange(n_items).repeat(5)
    features = rng.normal(size=(n_items, 3 if layout == "few features" else 12)).round(3)
    y = draw(2 * (features[:, 0] + 2.5 * rng.normal(size=n_items))[item], rng, [-5, -1.5, 1.5, 5])
    X = pd.DataFrame(features[item]).add_prefix("f")
    if layout == "text":
        texts = [" ".join(named("word", row)) for row in rng.integers(0, 400, (n_items, 10))]
        texts = [f"{text} mood{round(x)}" for text, x in zip(texts, features[:, 0], strict=True)]
        X = pd.DataFrame({"text": np.array(texts)[item], "item": named(f"{seed}-", item)})
    if layout in ("annotator", "text"):
        X["annotator"] = named("A", rng.integers(0, 8, len(y)))
        X.insert(0, "row", np.arange(len(y)))
    if layout == "votes":
        X = X.assign(y=y).groupby([*X, "y"]).size().reset_index(name="votes")
        return X.drop(columns=["y", "votes"]), X.y.to_numpy(), X.votes
    return X, y, None


@pytest.mark.parametrize("kind", [ORBoost, ORBoostCV])
@pytest.mark.parametrize("layout", ["features", "few features", "annotator", "text", "votes"])
def test_the_ratings_of_one_item_stay_together(kind, layout):
    model = kind().fit(*annotated(400, 2, layout))
    assert covered(model, *annotated(1500, 3, layout.replace("votes", "features"))[:2]) > 0.85


def test_like_rows_stay_together_under_a_splitter():
    X, y = make_ordinal(2300, noise=3)
    order = np.random.default_rng(0).permutation(900)
    cv = [(np.delete(order, np.s_[k::3]), order[k::3]) for k in range(3)]
    model = ORBoostCV(cv=cv).fit(np.tile(X[:300], (3, 1)), np.tile(y[:300], 3))
    assert covered(model, X[300:], y[300:]) > 0.86
    assert (np.ptp(model.oof_potential_.reshape(3, 300), axis=0) == 0).all()


def test_groups_overrule_the_guess():
    X, y, _ = annotated(200, 0)
    model = ORBoostCV(n_estimators=20).fit(X, y, groups=np.arange(1000))
    assert np.ptp(model.oof_potential_.reshape(200, 5), axis=1).mean() > 0


def test_a_column_that_names_recurring_items_keeps_its_effects():
    rng = np.random.default_rng(0)
    which, grades = rng.integers(0, 150, 3000), rng.integers(0, 4, 150)
    X = pd.DataFrame(rng.integers(0, 200, (150, 2))[which]).add_prefix("f")
    X["machine"] = named("M", which)
    model = ORBoostCV().fit(X[:2000], grades[which[:2000]])
    assert np.mean(model.predict(X[2000:]) != grades[which[2000:]]) < 0.02


@pytest.mark.parametrize("kind", [ORBoost, ORBoostCV])
def test_a_few_settings_with_many_trials_each_are_not_items(kind):
    rng, setting = np.random.default_rng(0), np.arange(2400) % 12
    X, y = rng.normal(size=(12, 8))[setting], draw(4 * rng.normal(size=12)[setting], rng)
    best = np.array([np.median(y[setting == own]) for own in range(12)])[setting]
    assert np.abs(kind().fit(X, y).predict(X) - y).mean() < 1.05 * np.abs(best - y).mean()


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
    model = ORBoostCV(n_estimators=30).fit(listed, y[rows])
    assert covered(model, X[400:], y[400:]) > 0.86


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
    model = ORBoostCV(cv=cv).fit(
        cells.repeat(5, axis=0), np.tile(np.arange(5), 12), rng.multinomial(1000, truth).ravel()
    )
    assert np.abs(model.predict_proba(cells) - truth).mean() < 0.02


@pytest.mark.parametrize(("n_values", "n_others"), [(4, 0), (8, 3)])
def test_many_columns_that_tell_the_label_are_not_taken_for_copies(n_values, n_others):
    rng = np.random.default_rng(0)
    score = rng.integers(0, n_values, 400)
    X = np.column_stack([1.5 * score[:, None] + np.arange(22), rng.random((400, n_others))])
    y = score * 4 // n_values
    model = ORBoostCV(n_estimators=20).fit(X, y)
    assert model.oof_proba_[np.arange(400), y].mean() > 0.95

"""Second readings: whole numbers and ordered categories as levels, tags, and blanks."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from problems import draw, named, parts_of

from orboost import ORBoost, ORBoostCV, inspection, metrics

pd = pytest.importorskip("pandas")
pytestmark = pytest.mark.filterwarnings("error::orboost.DataWarning")
QUICK = {"weak_learners": ["tree", "linear"], "n_estimators": 60}
RNG = np.random.default_rng(0)
CODES, NOISE = RNG.integers(0, 600, 6000), RNG.normal(size=6000)
Y = draw(1.5 * RNG.normal(size=600)[CODES] + NOISE, RNG)


def loss(column, y=Y, **parameters):
    X = pd.DataFrame({"column": column, "x": NOISE})
    model = ORBoostCV(**QUICK | parameters).fit(X[:4000], y[:4000])
    return metrics.rps(y[4000:], model.predict_proba(X[4000:]))


@pytest.mark.parametrize(
    "column",
    [CODES, 7.0 * CODES - 50, CODES + 2**60, pd.array(CODES, "Int64"),
     pd.Categorical.from_codes(CODES, named("job ", range(600)), ordered=True)],
    ids=["int", "float", "huge", "nullable", "ordered"],
)  # fmt: skip
def test_identifiers_get_their_effects_however_they_are_typed(column):
    assert loss(column) < 1.02 * loss(named("u", CODES))


def test_a_matrix_of_identifiers_predicts_alike_by_the_row_and_in_a_batch():
    X = np.column_stack([CODES, NOISE])
    model = ORBoostCV(**QUICK).fit(X, Y)
    X[:3, 0] = np.nan, 0.5, 10**6
    assert_array_equal(
        [model.predict_proba(row[None])[0] for row in X[:20]], model.predict_proba(X)[:20]
    )
    assert np.ptp(inspection.effects(model, X, 0)["mean_rank"]) > 1.5


@pytest.mark.parametrize(
    "shape", [np.sqrt, lambda age: 3 * (age > 300), lambda age: np.sin(age / 40)]
)
def test_whole_numbers_with_a_smooth_effect_or_a_step_stay_numbers(shape):
    y = draw(shape(CODES) - shape(CODES).mean(), np.random.default_rng(1))
    assert (
        ORBoostCV(weak_learners=["linear"]).fit(CODES[:, None], y)._model.schema.identifiers == {}
    )


def test_a_constrained_column_is_never_read_as_levels():
    X = np.column_stack([CODES, NOISE])
    model = ORBoostCV(monotonic_cst={0: 1}, **QUICK).fit(X, Y)
    assert (
        np.diff(model.predict_potential(np.column_stack([np.arange(600), np.zeros(600)]))).min()
        >= 0
    )


@pytest.mark.parametrize(
    "additive",
    [
        {"interaction_cst": "no_interactions"},
        {"weak_learners": ["stump"]},
        {"weak_learners": ["tree"], "interaction_cst": [[0], [1], [2]]},
    ],
)
def test_an_additive_model_keeps_its_scorecard(additive):
    warnings.filterwarnings("ignore", "This card")  # its end ranks are rare
    X = pd.DataFrame({"id": CODES, "x": NOISE, "tags": [f"a{c % 7}|b{c % 11}" for c in CODES]})
    card = inspection.scorecard(ORBoostCV(n_estimators=20, **additive).fit(X, Y + CODES % 7 // 4))
    assert set(card.table["feature"]) == set(X)


@pytest.mark.parametrize("separator", ["|", ";", ","])
def test_tags_are_read_by_their_parts(separator):
    rng, names = np.random.default_rng(1), np.array(named("tag", range(25)))
    held = rng.random((6000, 25)) < 0.14
    y = draw(held @ rng.normal(0, 1.5, 25) + NOISE, rng)
    tags = [separator.join(names[row]) for row in held]
    assert loss(tags, y) < 0.8 * loss(tags, y, text_features=[])


def test_a_column_of_tags_can_still_be_varied():
    X = pd.DataFrame({"tags": [f"a{c % 7}|b{c % 11}" for c in CODES]})
    model = ORBoostCV(**QUICK).fit(X, draw(CODES % 7 - 3, np.random.default_rng(1)))
    swept = inspection.effects(model, X, "tags")
    assert parts_of(model, "text")
    assert np.corrcoef(swept["log_odds"], [int(value[1]) for value in swept["value"]])[0, 1] > 0.95


@pytest.mark.parametrize("blank", [None, ""])
@pytest.mark.parametrize("kind", [ORBoost, ORBoostCV])
def test_a_mostly_blank_identifier_tells_whether_it_is_there(kind, blank):
    has = CODES < 150
    X = pd.DataFrame(
        {"permit": [f"P-{i}" if is_there else blank for i, is_there in enumerate(has)]}
    )
    model = kind(n_estimators=40).fit(X, draw(6.0 * has - 3, np.random.default_rng(1)))
    chances = model.predict_proba(pd.DataFrame({"permit": ["Q-1", blank]}))
    assert chances[[0, 1], [4, 0]] == pytest.approx(1 / (1 + np.exp(-1)), abs=0.07)


@pytest.mark.parametrize("guest", [None, "A customer"])
@pytest.mark.parametrize("kind", [ORBoost, ORBoostCV])
def test_a_new_level_is_like_the_typical_ones_and_not_like_the_guests(kind, guest):
    rng = np.random.default_rng(2)
    is_guest, user = rng.random(6000) < 0.2, CODES % 200
    y = draw(np.where(is_guest, -6, 1.5 * rng.normal(size=200)[user]) + 2 * NOISE, rng)
    X = pd.DataFrame({"x": NOISE, "user": np.where(is_guest, guest, named("u", user))})
    model, members = kind(n_estimators=100).fit(X, y), X[~is_guest]
    assert abs(model.predict(members.assign(user="new")).mean() - y[~is_guest].mean()) < 0.35
    assert model.predict(members.assign(user=guest)).mean() < 0.5


def test_one_giant_level_does_not_hide_the_others():
    rng = np.random.default_rng(3)
    code = np.where(rng.random(6000) < 0.9, 0, 1 + CODES % 50)
    y = draw(NOISE + np.append(0, 2 * rng.normal(size=50))[code], rng)
    X = pd.DataFrame({"country": named("C", code), "x": NOISE})
    assert ORBoostCV(**QUICK).fit(X, y).feature_importances_[0] > 0.05


def test_identifiers_that_only_interact_are_found():
    rng = np.random.default_rng(4)
    user, item = CODES % 150, rng.integers(0, 40, 6000)
    y = draw(2 * rng.normal(size=150)[user] * np.resize([-1, 1], 40)[item], rng)
    model = ORBoostCV(weak_learners=["linear"]).fit(
        pd.DataFrame({"u": user, "i": named("i", item)}), y
    )
    assert parts_of(model, "factors")


def test_a_price_in_whole_numbers_keeps_its_trend_for_new_prices():
    rng = np.random.default_rng(0)

    def rows(n_products, n):
        price, quality = rng.integers(10, 2000, n_products), 0.8 * rng.normal(size=n_products)
        product = rng.integers(0, n_products, n)
        return price[product, None], draw((price[product] - 1000) / 300 + quality[product], rng)

    (X, y), (new, truth) = rows(100, 4000), rows(1000, 4000)
    whole, halves = (
        np.abs(ORBoostCV().fit(X + s, y).predict(new + s) - truth).mean() for s in (0, 0.5)
    )
    assert whole < 1.08 * halves


def test_some_copies_do_not_turn_an_amount_into_levels():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.integers(0, 100_000, 4000), rng.normal(size=4000)])
    rows = np.append(np.arange(4000), rng.integers(0, 4000, 800))
    model = ORBoostCV(weak_learners=["linear"]).fit(X[rows], rng.integers(0, 5, 4000)[rows])
    assert not model._model.effects.parts


def test_numbers_that_are_mere_names_give_the_model_of_categories():
    rng = np.random.default_rng(3)
    user, item = rng.integers(0, 100, 2000), rng.integers(0, 700, 2000)
    X = pd.DataFrame({"user": user, "item": item})
    y = draw(0.8 * rng.normal(size=100)[user] + 1.2 * rng.normal(size=700)[item], rng)
    found, declared = (
        ORBoostCV(n_estimators=30, **own).fit(X, y).predict_proba(X + 1)
        for own in ({}, {"categorical_features": ["user", "item"]})
    )
    np.testing.assert_array_equal(found, declared)


def test_many_ranks_keep_no_table_of_rows():
    rng = np.random.default_rng(0)
    user = rng.integers(0, 50, 2000)
    y = np.argsort(np.argsort(rng.normal(size=50)[user] + rng.logistic(size=2000))) // 10
    model = ORBoostCV(n_estimators=10).fit(pd.DataFrame({"user": named("u", user)}), y)
    assert model._oof_proba is None and model._oof_factors is not None
    np.testing.assert_allclose(model.oof_proba_.sum(axis=1), 1)

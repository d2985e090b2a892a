"""A column's signal is used."""

import io
import unicodedata

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from problems import parts_of

from orboost import ORBoost, ORBoostCV, load
from orboost._training.data import dataset

pd = pytest.importorskip("pandas")
pytestmark = pytest.mark.filterwarnings("error::orboost.DataWarning")
QUICK = {"n_estimators": 30, "learning_rate": 0.3}
AUTOMATIC = [ORBoostCV(weak_learners=["tree"], **QUICK), ORBoost(**QUICK)]


def fifths(score):
    return np.digitize(score, np.quantile(score, [0.2, 0.4, 0.6, 0.8]))


def error(model, X, y):
    n = len(y) * 3 // 4
    return np.abs(model.fit(X[:n], y[:n]).predict(X[n:]) - y[n:]).mean()


def titles(form):
    rng = np.random.default_rng(0)
    words = rng.integers(0, 80, (2000, 2))
    X = pd.DataFrame({"x": rng.random(2000), "title": [form.format(*pair) for pair in words]})
    return X, fifths(rng.normal(size=80)[words].sum(axis=1))


@pytest.mark.parametrize("model", AUTOMATIC, ids=repr)
@pytest.mark.parametrize("form", ["w{} w{}", "w{}-w{}", "w{}/w{}"])
def test_short_texts_whose_words_recur_are_read_by_them(model, form):
    assert error(model, *titles(form)) < 0.45  # 1.2 without them


@pytest.mark.parametrize("blanks", [[""], [" ", "n/a", "-"], ["No comment was given"], [None]])
def test_a_comment_that_few_write_is_read_whatever_marks_the_blanks(blanks):
    rng, n = np.random.default_rng(0), 2000
    mood = rng.normal(size=n)
    texts = [f"day {i} was {'great' if m > 0 else 'awful'}" for i, m in enumerate(mood)]
    X = pd.DataFrame({"note": np.where(rng.random(n) < 0.06, texts, rng.choice(blanks, n))})
    model = AUTOMATIC[0].fit(X, fifths(mood))
    bad, good = model.predict(pd.DataFrame({"note": ["it was awful", "it was great"]}))
    assert bad < 2 < good


def test_names_keep_their_levels_beyond_the_sample(monkeypatch):
    monkeypatch.setattr(dataset, "SAMPLE_ROWS", 1000)
    monkeypatch.setattr(dataset, "_FEWEST_SAMPLE_ROWS", 1000)
    rng = np.random.default_rng(0)
    names = np.array([f"a{a} b{b} c{c}" for a, b, c in rng.integers(0, 40, (2000, 3))])
    codes = rng.integers(0, 2000, 12_000)
    X, y = pd.DataFrame({"product": names[codes]}), fifths(rng.normal(size=2000)[codes])
    declared = error(ORBoost(categorical_features=["product"], **QUICK), X, y)
    assert error(AUTOMATIC[1], X, y) < declared + 0.02


def test_whole_texts_are_matched_as_their_words_are_read():
    rng = np.random.default_rng(0)
    names = np.array([f"Café{a} B{b} C{c}" for a, b, c in rng.integers(0, 8, (200, 3))], object)
    codes = rng.integers(0, 200, 1500)
    X, y = pd.DataFrame({"name": names[codes]}), fifths(rng.normal(size=200)[codes])
    X.loc[:300, "name"] = X.name[:301].str.upper()
    model, file = AUTOMATIC[0].fit(X, y), io.BytesIO()
    assert parts_of(model, "text")
    assert len(model._schema.levels[0]) == len(set(names[codes]))
    model.save(file)
    respelt = X.map(lambda text: unicodedata.normalize("NFD", text).swapcase())
    twin = load(io.BytesIO(file.getvalue()))
    assert_array_equal(twin.predict_potential(respelt), model.predict_potential(X))


def users(first=1000):
    rng = np.random.default_rng(0)
    codes = rng.integers(0, 100, 1500)
    return [first + 7 * int(code) for code in codes], fifths(rng.normal(size=100)[codes])


@pytest.mark.parametrize(("then", "now"), [("{}", "{}.0"), ("{}.0", "{}")])
def test_an_identifier_is_the_same_with_a_decimal_point(then, now):
    ids, y = users()
    X, respelt = ([{"user": form.format(i)} for i in ids] for form in (then, now))
    model = ORBoost(categorical_features=["user"], **QUICK).fit(X, y)
    for rows in (slice(3), slice(None)):
        assert_array_equal(model.predict_potential(respelt[rows]), model.predict_potential(X[rows]))


@pytest.mark.parametrize(("then", "now"), [("{:06}", "{}"), ("{}", "{:,}"), ("{:06}", "{}.0")])
def test_an_identifier_that_has_lost_its_zeros_is_the_same(then, now):
    ids, y = users()
    model = ORBoost(categorical_features=[0], **QUICK).fit([[then.format(i)] for i in ids], y)
    respelt, known = ([[form.format(i)] for i in ids] for form in (now, then))
    assert_array_equal(model.predict_potential(respelt), model.predict_potential(known))
    assert_array_equal(model.predict_potential([[i] for i in ids]), model.predict_potential(known))


@pytest.mark.parametrize("first", [1000, 2**62])
@pytest.mark.parametrize("other", [int, "{}.0".format])
def test_two_spellings_of_an_identifier_in_training_are_one_level(first, other):
    ids, y = users(first)
    mixed = [{"user": other(i) if row % 2 else str(i)} for row, i in enumerate(ids)]
    clean = [{"user": str(i)} for i in ids]
    model, reference = (
        ORBoost(categorical_features=["user"], **QUICK).fit(X, y) for X in (mixed, clean)
    )
    assert model._schema.levels == reference._schema.levels
    for X in (mixed, mixed[1::2], clean):
        labels = model.predict(X)
        assert np.mean(labels == (y if len(X) == len(y) else y[1::2])) > 0.9


def test_codes_with_decimals_stay_apart():
    X = [[code] for code in ["250", "250.0", "250.1", "007", "7"] * 20]
    model = ORBoost(categorical_features=[0], n_estimators=200).fit(X, [0, 1, 2, 3, 4] * 20)
    assert model.predict(X[:5]).tolist() == [0, 1, 2, 3, 4]

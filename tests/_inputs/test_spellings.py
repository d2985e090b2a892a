"""A value takes the one known level that it equals but for case, spaces or leading zeros."""

import pickle

import pytest
from numpy.testing import assert_array_equal
from problems import rating_log

from orboost import ORBoost, ORBoostCV

pd = pytest.importorskip("pandas")


@pytest.mark.parametrize(
    "respell", [str.upper, str.lower, " {}\u00a0".format, lambda text: text.replace(" ", "  ")]
)
@pytest.mark.parametrize("dtype", [object, "category", "ordered"])
def test_few_and_many_levels_match_in_a_batch_and_alone(make_each, respell, dtype):
    X, y = rating_log(1000, n_users=30, n_items=6)
    X = X.assign(user="Rater " + X.user, item="Köln " + X.item)
    if dtype == "ordered":
        dtype = pd.CategoricalDtype(sorted(set(X.item)), ordered=True)
    model = make_each().fit(X.astype({"item": dtype}), y)
    respelt, expected = (
        X.assign(user=X.user.map(respell), item=X.item.map(respell)),
        model.predict_proba(X),
    )
    assert_array_equal(model.predict_proba(respelt), expected)
    assert_array_equal(model.predict_proba(respelt[:2].to_dict("records")), expected[:2])


def test_levels_that_training_told_apart_stay_apart():
    model = ORBoost(n_estimators=50).fit({"a": ["aa", "Aa", "AA", "b"] * 20}, [0, 1, 2, 3] * 20)
    assert model.predict({"a": ["aa", "Aa", "AA", "B"]}).tolist() == [0, 1, 2, 3]
    assert len(set(model.predict_potential({"a": ["aA", "never seen"]}))) == 1


@pytest.mark.parametrize("levels", [[1001, 1002, 1003], [0.5, 1.5, 2.5], [False, True]])
def test_a_request_may_write_a_numeric_category_as_text(levels):
    X, y = {"a": pd.Categorical(levels * 30)}, list(range(len(levels))) * 30
    model = ORBoost(n_estimators=50).fit(X, y)
    assert [model.predict({"a": str(level).lower()})[0] for level in levels] == y[: len(levels)]
    with pytest.raises(ValueError, match="held numbers"):
        model.predict({"a": "one"})


def test_a_level_that_an_update_added_matches_as_it_does_once_saved():
    X, y = rating_log(1000, n_users=30)
    model = ORBoostCV(n_estimators=10).fit(X, y)
    model.update(X[:20].assign(user="Newcomer"), [4] * 20)
    rows = X[:3].assign(user=["Newcomer", "newcomer ", "another"], item="i1", x=0.0)
    potential = model.predict_potential(rows)
    assert potential[0] == potential[1] != potential[2]
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict_potential(rows), potential)

"""Effects, against predictions on edited rows and against the model that made the data."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from orboost import ORBoost, ORBoostCV
from orboost.inspection import effects


def test_a_simulated_log_odds_ratio_is_recovered():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.integers(0, 2, 20000), rng.normal(size=(20000, 2))])
    y = np.digitize(0.8 * X[:, 0] - 0.5 * X[:, 1] + rng.logistic(size=20000), [-1, 0, 1, 2.5])
    model = ORBoostCV().fit(X, y)
    flag, number = effects(model, X, 0), effects(model, X, 1)
    assert_array_equal(flag["rows"], np.bincount(X[:, 0].astype(int)))
    assert np.diff(flag["log_odds"])[0] == pytest.approx(0.8, abs=0.08)
    assert np.polyfit(number["value"], number["log_odds"], 1)[0] == pytest.approx(-0.5, abs=0.05)


@pytest.mark.parametrize("feature", ["size", "age", "town", "new"])
def test_each_value_gives_the_mean_prediction_of_edited_rows(make_each, frame, feature):
    X, y = frame
    model = make_each().fit(X, y)
    found = effects(model, X, feature)
    assert list(found) == ["value", "rows", "log_odds", "proba", "mean_rank"]
    assert found["rows"].sum() == len(X)
    assert np.average(found["log_odds"], weights=found["rows"]) == pytest.approx(0, abs=1e-12)
    assert_allclose(found["mean_rank"], found["proba"] @ [0, 1, 2])
    for place in (0, -1):  # the last of age is the missing value
        edited = X.assign(**{feature: found["value"][place]})
        assert_allclose(found["proba"][place], model.predict_proba(edited).mean(axis=0))
    assert np.isnan(effects(model, X, "age")["value"][-1])


def test_times_and_ordered_categories_keep_their_type_and_order(frame):
    pd, (X, y) = pytest.importorskip("pandas"), frame
    X["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(300) % 3, "D")
    X["band"] = pd.qcut(X["size"], [0, 0.1, 0.4, 1], labels=["small", "middling", "large"])
    model = ORBoost(n_estimators=5).fit(X, y)
    assert_array_equal(effects(model, X, "day")["value"], X.day[:3])
    assert effects(model, X, "band")["value"].tolist() == ["small", "middling", "large"]


@pytest.mark.parametrize("library", ["pandas", "polars", "numpy"])
def test_a_pipelines_feature_is_varied_in_its_own_units(frame, library):
    pytest.importorskip("sklearn")
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    X, y = 100 + 10 * frame[0][["size", "age"]], frame[1]
    X = (
        X.to_numpy()
        if library == "numpy"
        else pytest.importorskip(library).DataFrame(X.to_dict("list"))
    )
    pipeline = make_pipeline(StandardScaler(), ORBoost(n_estimators=10)).fit(X, y)
    found, expected = (effects(own, X, 0) for own in (pipeline, ORBoost(n_estimators=10).fit(X, y)))
    assert_array_equal(found["value"], expected["value"])
    assert_allclose(found["proba"], expected["proba"], atol=0.05)


def test_a_column_that_a_pipeline_makes_can_be_named(frame):
    pytest.importorskip("sklearn")
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder

    X, y = frame[0][["town"]], frame[1]
    pipeline = make_pipeline(OneHotEncoder(), ORBoost(n_estimators=10)).fit(X, y)
    assert np.diff(effects(pipeline, X, "town_Oslo")["log_odds"]) > 0
    by_town = effects(pipeline, X, "town")
    assert by_town["value"][by_town["log_odds"].argmax()] in ("Oslo", "東京")


def test_mistakes_are_named(frame):
    X, y = frame
    with pytest.raises(ValueError, match="names the column 'colour'"):
        effects(ORBoost(n_estimators=1).fit(X, y), X, "colour")
    with pytest.raises(ValueError, match="not fitted"):
        effects(ORBoost(), X, 0)
    with pytest.raises(TypeError, match="not str"):
        effects("model.json", X, 0)


@pytest.mark.parametrize("n_shops", [30, 10**9])
def test_an_ignored_column_has_a_flat_effect(n_shops):
    rng = np.random.default_rng(0)
    X = {"shop": [f"s{i}" for i in rng.integers(0, n_shops, 600)], "x": rng.normal(size=600)}
    model = ORBoost(n_estimators=10).fit(X, np.digitize(X["x"] + rng.normal(size=600), [-1, 1]))
    shop = effects(model, X, "shop")
    assert shop["value"].tolist() == ["(any value)"]
    assert np.ptp(shop["log_odds"]) == 0

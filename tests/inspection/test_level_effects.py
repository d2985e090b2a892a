"""Every level's effect, against the effects that made the data."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from problems import draw, named, rating_log

from orboost import ORBoost, ORBoostCV, load
from orboost.inspection import levels

pd = pytest.importorskip("pandas")


@pytest.mark.parametrize("cuts", [(-2, -0.7, 0.7, 2), (1,), (-5, -3.5, -2, -0.5)])
@pytest.mark.parametrize(("n", "spread"), [(1500, 1.0), (15_000, 1.0), (6000, 0.4), (6000, 2.0)])
def test_two_standard_errors_cover_about_95_percent_of_the_true_effects(n, spread, cuts):
    errors = []
    for rng in map(np.random.default_rng, range(3)):
        rater, item, x = rng.integers(0, 300, n), rng.integers(0, 50, n), rng.normal(size=n)
        truth = spread * rng.normal(size=300)
        y = draw(truth[rater] + rng.normal(size=50)[item] + x, rng, cuts)
        X = pd.DataFrame({"rater": pd.Categorical(rater), "item": named("i", item), "x": x})
        table = levels(ORBoost(n_estimators=1).fit(X, y), "rater")
        errors.extend(
            (table["effect"] - truth[table["level"].astype(int)]) / table["standard_error"]
        )
    assert 0.91 < (np.abs(errors) < 1.96).mean() < 0.98


def test_it_lists_every_level_with_its_rows_or_their_weight():
    X, y = rating_log(3000)
    X["user"], weights = X.user.str[1:].astype(int), 1 + y % 2
    table = pd.DataFrame(levels(ORBoostCV(weak_learners=["linear"]).fit(X, y, weights), "user"))
    assert list(table) == ["level", "rows", "effect", "standard_error"]
    assert_allclose(table.rows, np.bincount(X.user, weights)[table.level.astype(int)], rtol=1e-6)
    assert len(table) == 150


def test_an_older_model_has_effects_and_no_errors():
    table = levels(load(Path(__file__).parents[1] / "saved" / "format-2" / "reviews.json"), "user")
    assert table["rows"].sum() == 300
    assert table["effect"].std() > 0.5
    assert np.isnan(table["standard_error"]).all()


def test_a_column_with_no_effects_is_named():
    model = ORBoost(n_estimators=1).fit(*rating_log(500))
    with pytest.raises(ValueError, match="'x' has no effects of levels.*inspection.effects"):
        levels(model, "x")
    with pytest.raises(TypeError, match="levels takes"):
        levels("model", 0)


def share_covered(X, y, truth):
    table = levels(ORBoostCV(weak_learners=["linear"]).fit(X, y), "user")
    true = truth[[int(level[1:]) for level in table["level"]]]
    return np.mean(np.abs(table["effect"] - true + true.mean()) < 1.96 * table["standard_error"])


def test_effects_are_net_of_forty_columns_that_differ_between_the_levels():
    rng = np.random.default_rng(1)
    user, harshness = rng.integers(0, 300, 6000), rng.normal(size=300)
    Z = 0.5 * rng.normal(size=300)[user, None] + rng.normal(size=(6000, 40))
    X = pd.DataFrame(Z).add_prefix("z").assign(user=named("u", user))
    assert share_covered(X, draw(harshness[user] + 0.12 * Z.sum(axis=1), rng), harshness) > 0.82


def test_errors_allow_for_the_levels_of_pairs():
    rng = np.random.default_rng(1)
    user, site = rng.integers(0, 300, 6000), rng.integers(0, 3, 6000)
    own, by_site = rng.normal(size=300), 1.5 * rng.normal(size=(300, 3))
    X = pd.DataFrame({"user": named("u", user), "site": named("s", site)})
    assert share_covered(X, draw(own[user] + by_site[user, site], rng), own) > 0.88

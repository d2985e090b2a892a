"""An effect for every level."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from problems import partition_of, reviews

from orboost import ORBoost, ORBoostCV, metrics
from orboost._inputs import learn_schema
from orboost._training.data.partition import Given
from orboost._training.data.prepare import prepare
from orboost._training.effects.cross_fit import CrossFit
from orboost._training.effects.fit import fit_effects
from orboost._training.effects.fitting import Fitting
from orboost._training.engine.backend import LocalBackend
from orboost._training.held_out.splits import split
from orboost._training.parameters import Parameters
from orboost.datasets import make_ordinal

pd = pytest.importorskip("pandas")


def ratings(n, **options):
    X, _, parts = reviews(n, **options)
    noise = np.random.default_rng(n).normal(0, 0.5, n)
    return X.drop(columns="text"), np.digitize(
        parts[:, [0, 1, 3]].sum(axis=1) + noise, [-1.5, -0.5, 0.5, 1.5]
    )


def cross_fitted(X, y, cv=5):
    backend = LocalBackend(Given(X, y, None), None, 1)
    data, folds = split(
        prepare(backend.train, None, Parameters(text_features="auto"), ""),
        cv,
        Given(X, y),
        0,
    )
    data = fit_effects(Fitting(data, backend, CrossFit.of(folds, folds))).data
    return data, partition_of(data).features.derived


def test_effects_are_the_mixed_models_best_predictions():
    """With a balanced design they have a closed form, from the analysis of variance."""
    rng = np.random.default_rng(0)
    shop = np.repeat(np.arange(400), 6)
    y = np.digitize(0.7 * rng.normal(size=400)[shop] + rng.normal(size=2400), np.linspace(-3, 3, 9))
    data = cross_fitted(pd.DataFrame({"shop": [f"s{i:03}" for i in shop]}), y)[0]
    by_shop = ((y - y.mean()) / y.std()).reshape(400, 6)
    within, between = by_shop.var(axis=1, ddof=1).mean(), 6 * by_shop.mean(axis=1).var(ddof=1)
    expected = (1 - within / between) * by_shop.mean(axis=1)
    assert_allclose(data.effects.parts[0].tables[0]["effects"], [*expected, 0, 0], atol=0.01)


def test_effects_are_fitted_jointly():
    """Harsh raters mostly see the good items, so an item's own mean says little of it."""
    rng = np.random.default_rng(0)
    quality, item = np.sort(rng.normal(size=60)), rng.integers(0, 60, 6000)
    rater = np.where(rng.random(6000) < 0.8, item, rng.integers(0, 60, 6000))
    y = np.digitize(
        quality[item] - 1.2 * quality[rater] + rng.normal(0, 0.3, 6000), np.linspace(-3, 3, 15)
    )
    data = cross_fitted(pd.DataFrame({"item": item, "rater": rater}).astype("category"), y)[0]
    assert np.corrcoef(np.bincount(item, y) / np.bincount(item), quality)[0, 1] < 0.5
    assert (
        np.corrcoef(
            data.effects.parts[0].tables[0]["effects"][:-2], quality[data.schema.levels[0]]
        )[0, 1]
        > 0.98
    )


def test_other_columns_do_not_hide_an_effect():
    rng = np.random.default_rng(0)
    effect, patient, dose = rng.normal(size=300), np.arange(900) % 300, rng.integers(0, 10, 900)
    y = np.rint(3 * dose + effect[patient] + rng.normal(0, 0.5, 900))
    data = cross_fitted(pd.DataFrame({"patient": pd.Categorical(patient), "dose": dose}), y)[0]
    assert np.corrcoef(data.effects.parts[0].tables[0]["effects"][:-2], effect)[0, 1] > 0.9


@pytest.mark.parametrize("n_folds", [2, 5, 10])
@pytest.mark.parametrize("columns", [["user", "item"], ["text"]])
def test_no_column_of_a_fold_follows_a_held_out_label_or_its_rows_own(n_folds, columns):
    X, y, _ = reviews(900)
    rows, last = np.arange(900), n_folds - 1  # the last fold holds out the row of that number
    cv = [(rows[rows % n_folds != k], rows[rows % n_folds == k]) for k in range(n_folds)]
    changed = np.where(rows == last, 4 if y[last] < 2 else 0, y)
    before, after = (
        partition_of(cross_fitted(X[columns], labels, cv)[0]) for labels in (y, changed)
    )
    key = ("text_score" if columns == ["text"] else "level_effect", 0)
    moves = np.abs(after.views[key] - before.views[key])[1:]
    # What is left comes through the penalties and the rank's scale.
    assert max(moves[last].max(), moves[:, last].max()) < 0.2 * moves[0].max()


def test_with_users_as_groups_the_prediction_ignores_the_user():
    X, y = ratings(600)
    model = ORBoostCV(n_estimators=20).fit(X, y, groups=X.user)
    assert_array_equal(model.predict_potential(X), model.predict_potential(X.assign(user=None)))
    assert model.feature_importances_[1] > 0.05


def test_every_estimator_tells_hundreds_of_levels_apart(make):
    (X, y), (new_X, new_y) = (ratings(n, n_users=400, seed=n) for n in (6000, 2000))
    assert metrics.mae(new_y, make(n_estimators=100).fit(X, y).predict(new_X)) < 0.5


@pytest.mark.parametrize("n_levels", [30, 200, 1500])
def test_noise_and_identifiers_shrink_to_nothing(make_each, n_levels):
    X, y = make_ordinal(1500, 5, 4)
    noise = [f"k{i}" for i in np.random.default_rng(0).permutation(1500) % n_levels]
    frame = pd.DataFrame(X).add_prefix("x").assign(noise=noise)
    model = make_each().fit(frame, y)
    assert model.feature_importances_[-1] == 0
    assert model._model.schema.levels[5] == [""]
    assert_array_equal(model.predict_potential(frame), make_each().fit(X, y).predict_potential(X))


def test_levels_that_only_interact_are_still_split_on():
    rng = np.random.default_rng(0)
    shop, x = rng.integers(0, 30, 4000), rng.normal(size=4000)
    X, y = (
        pd.DataFrame({"shop": pd.Categorical(shop), "x": x}),
        np.digitize(x * (-1) ** shop, [-0.4, 0.4]),
    )
    assert ORBoost().fit(X[:3000], y[:3000]).score(X[3000:], y[3000:]) > 0.9


def test_an_unseen_or_missing_level_has_no_effect(make_each):
    X, y = ratings(1000)
    X.loc[::9, "user"] = None
    model = make_each().fit(X, y)
    assert not model._features(X.assign(user="new")).derived[0].any()
    assert_array_equal(*(model.predict_potential(X.assign(user=user)) for user in ("new", None)))


def test_levels_past_the_limit_count_as_unseen(monkeypatch):
    monkeypatch.setattr(learn_schema, "MAX_LEVELS", 50)
    X, y = ratings(1000)
    kept, counts = ORBoost(n_estimators=5).fit(X, y)._model.schema.levels[0], X.user.value_counts()
    assert len(kept) == 50
    assert counts[kept].min() >= counts.drop(kept).max()


def test_weights_choose_whose_ratings_count():
    X, y = ratings(2000)
    both, labels = pd.concat([X, X.sample(frac=1, random_state=0)]), np.tile(y, 2)
    weights = np.repeat([1.0, 0.001], 2000)
    found, expected = (
        model._features(X).derived[0]
        for model in (
            ORBoost(n_estimators=1).fit(both, labels, weights),
            ORBoost(n_estimators=1).fit(X, y),
        )
    )
    assert_allclose(found, expected, atol=0.03)


def test_intervals_cover_with_cross_fitted_effects():
    (X, y), (new_X, new_y) = (ratings(n, n_users=500, seed=n) for n in (2000, 5000))
    low, high = ORBoostCV().fit(X, y).predict_interval(new_X).T
    assert 0.88 < ((low <= new_y) & (new_y <= high)).mean() < 0.93

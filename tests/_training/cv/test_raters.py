"""Raters' scales and the widening for what is not known, with all that they must work with."""

import io
import pickle
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from problems import covered, parts_of, rating_log

from orboost import ORBoostCV, load, metrics
from orboost._training.cv import response_style

QUICK = {"weak_learners": ["tree", "linear"], "n_estimators": 60}
X, Y = rating_log(6000)
NEW_X, NEW_Y = rating_log(5000, 1)
IS_COARSE = NEW_X.user.str[1:].astype(int) < 75


@pytest.fixture(scope="module")
def model():
    return ORBoostCV(**QUICK).fit(X, Y)


def test_a_rater_who_never_gives_a_rank_is_hardly_predicted_to(model, monkeypatch):
    assert [table.features for table in parts_of(model, "response_style")[0].tables] == [(0,)]
    odd = model.predict_proba(NEW_X)[:, 1::2].sum(axis=1)
    assert odd[IS_COARSE].mean() < 0.05 < 0.3 < odd[~IS_COARSE].mean()
    assert (model.predict(NEW_X[IS_COARSE]) % 2).mean() < 0.05
    monkeypatch.setattr(response_style, "_LEAST_GAIN", np.inf)
    plain = ORBoostCV(**QUICK).fit(X, Y)
    assert metrics.mae(NEW_Y, model.predict(NEW_X)) < metrics.mae(NEW_Y, plain.predict(NEW_X))
    assert metrics.log_loss(Y, model.oof_proba_) > metrics.log_loss(
        NEW_Y, model.predict_proba(NEW_X)
    )


@pytest.mark.parametrize(
    "change",
    [
        lambda m: m,
        lambda m: m.with_cost("qwk"),
        lambda m: m.recalibrate(NEW_X, np.maximum(NEW_Y, NEW_X.x > 0)),
    ],
)
def test_the_rank_is_a_cut_of_one_potential_which_the_contributions_sum_to(model, change):
    twin, rows = change(model), NEW_X.assign(user=NEW_X.user.mask(NEW_X.x > 1.5, "new"))
    potential = twin.predict_potential(rows)
    assert_array_equal(potential, model.predict_potential(rows))
    assert_array_equal(twin.predict(rows), twin.thresholds_.searchsorted(potential, "right"))
    assert (twin.predict_thresholds(rows) == twin.thresholds_).all()
    assert_allclose(twin.predict_contributions(rows[:300]).sum(axis=1), potential[:300], atol=1e-9)


def test_the_predicted_rank_is_nearly_always_the_median(model):
    medians = (model.predict_cumulative_proba(NEW_X) < 0.5).sum(axis=1)
    assert (model.predict(NEW_X) == medians).mean() > 0.95


def test_recalibrating_follows_a_drift_and_keeps_the_scales(model):
    y = np.where(NEW_X.index % 2, np.minimum(NEW_Y + 2, 4), NEW_Y)
    twin = model.recalibrate(NEW_X[:2500], y[:2500])
    assert_allclose(twin.predict_proba(NEW_X).mean(axis=0), np.bincount(y) / len(y), atol=0.03)
    assert 0.87 < covered(twin, NEW_X[2500:], y[2500:]) < 0.93


def test_a_new_user_gets_wider_probabilities_and_intervals_that_cover(model):
    strangers = NEW_X.assign(user="new")
    assert 0.88 < covered(model, NEW_X, NEW_Y) < 0.93
    assert covered(model, strangers, NEW_Y) > 0.89
    widened = metrics.log_loss(NEW_Y, model.predict_proba(strangers))
    narrow = model._with_model(
        replace(model._model, adjustments=tuple(parts_of(model, "response_style")))
    )
    assert widened < metrics.log_loss(NEW_Y, narrow.predict_proba(strangers)) - 0.03


def test_files_threads_and_single_rows_give_the_same_bits(model, threads_for_small_data):
    file, rows = io.BytesIO(), NEW_X[:30].assign(user=[None, "new", *NEW_X.user[2:30]])
    model.save(file)
    file.seek(0)
    for twin in (
        load(file),
        pickle.loads(pickle.dumps(model)),
        ORBoostCV(n_jobs=5, **QUICK).fit(X, Y),
    ):
        assert_array_equal(twin.predict_proba(rows), model.predict_proba(rows))
        assert_array_equal(twin.predict_interval(rows), model.predict_interval(rows))
    one_by_one = [model.predict_proba(row)[0] for row in rows.to_dict("records")]
    assert_array_equal(one_by_one, model.predict_proba(rows))


def test_a_monotonic_constraint_holds_for_every_rater():
    model = ORBoostCV(monotonic_cst={"x": 1}, **QUICK).fit(X, Y)
    assert parts_of(model, "response_style")
    grid = [NEW_X[:200].assign(x=x) for x in np.linspace(-3, 3, 25)]
    assert np.diff(list(map(model.predict_potential, grid)), axis=0).min() >= 0
    assert np.diff(list(map(model.predict_cumulative_proba, grid)), axis=0).max() < 1e-9


def test_with_users_as_groups_nothing_depends_on_the_user():
    model = ORBoostCV(**QUICK).fit(X, Y, groups=X.user)
    assert_array_equal(model.predict_proba(NEW_X), model.predict_proba(NEW_X.assign(user="new")))


def test_weights_choose_whose_habits_count():
    plain_X, plain_y = rating_log(6000, 2, habit=0)
    both = type(X)({name: np.append(X[name], plain_X[name]) for name in X}), np.append(Y, plain_y)
    for weights, is_learnt in [((1, 0.01), True), ((0.01, 1), False)]:
        model = ORBoostCV(weak_learners=["linear"]).fit(*both, np.repeat(weights, 6000))
        assert (model.predict_proba(NEW_X[IS_COARSE])[:, 1::2].mean() < 0.05) == is_learnt


def test_thresholds_may_vary_as_well():
    y = np.where((X.x > 0.8) & (Y == 2), 4 * (X.index % 2), Y)
    model = ORBoostCV(varying_thresholds=True, **QUICK).fit(X, y)
    assert parts_of(model, "response_style") and model._model.varying
    assert model.predict_proba(NEW_X[NEW_X.x > 1])[:, 2].mean() < 0.1
    reached = model.predict_thresholds(NEW_X) <= model.predict_potential(NEW_X)[:, None]
    assert_array_equal(reached.sum(axis=1), model.predict(NEW_X))

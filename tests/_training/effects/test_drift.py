"""Seeded simulations of a world that moves: drift, late rows, wrong dates and a stale model."""

import copy
import io

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from problems import covered, draw, named

from orboost import ORBoostCV, load

pd = pytest.importorskip("pandas")
GENEROSITY = np.random.default_rng(0).normal(size=60)


def steady_rows(start, n, change=0.0):
    """Half of the users are kinder by `change`, in log-odds."""
    rng = np.random.default_rng(start)
    user, x = rng.integers(0, 60, n), rng.normal(size=n)
    X = pd.DataFrame({"user": named("u", user), "x": x, "t": start + np.arange(n)})
    return X, draw(GENEROSITY[user] + x + change * (user < 30), rng), user < 30


@pytest.fixture(scope="module", params=["t", None])
def drifted(request):
    model = ORBoostCV(time_feature=request.param).fit(*steady_rows(0, 3000)[:2])
    return model.update(*steady_rows(3000, 30_000, 3)[:2])


def test_updates_follow_a_drift_that_training_never_saw(drifted):
    X, y, has_changed = steady_rows(33_000, 4000, 3)
    errors = drifted.predict_proba(X) @ np.arange(5) - y
    assert abs(errors[has_changed].mean()) < 0.35
    assert abs(errors[~has_changed].mean()) < 0.25


def test_that_drift_is_in_the_contributions_the_file_and_the_graph(drifted):
    X, file = steady_rows(33_000, 200)[0], io.BytesIO()
    potential = drifted.predict_potential(X)
    assert_allclose(drifted.predict_contributions(X).sum(axis=1), potential, atol=1e-8)
    assert_array_equal(drifted.predict_potential(X[:2]), potential[:2])
    drifted.save(file)
    assert_array_equal(load(io.BytesIO(file.getvalue())).predict_potential(X), potential)
    assert_allclose(in_onnx(drifted, X), drifted.predict_proba(X), atol=1e-8)


def in_onnx(model, X):
    runtime = pytest.importorskip("onnxruntime")
    from orboost.onnx import to_onnx

    feed = {name: X[[name]].to_numpy(object if name == "user" else float) for name in X}
    return runtime.InferenceSession(to_onnx(model).SerializeToString()).run(None, feed)[1]


@pytest.mark.parametrize("n_batches", [1, 30])
def test_backfilling_old_rows_leaves_the_present_alone(n_batches):
    rng, day = np.random.default_rng(0), np.arange(6000) // 100
    user, x = rng.integers(0, 60, 6000), rng.normal(size=6000)
    y = draw(day / 8 - 4 + GENEROSITY[user] + x, rng)
    X = pd.DataFrame({"user": named("u", user), "x": x, "day": day})
    is_known, today = (day >= 6) & (day < 50), X[day == 50]
    model = ORBoostCV(time_feature="day").fit(X[is_known], y[is_known])
    before = model.predict_proba(today) @ np.arange(5)
    for rows in np.array_split(np.arange(600), n_batches):
        model.update(X.iloc[rows], y[rows])
    assert abs(np.mean(model.predict_proba(today) @ np.arange(5) - before)) < 0.1


def test_a_late_row_still_tells_of_its_level():
    model = ORBoostCV(time_feature="t").fit(*steady_rows(0, 3000)[:2])
    late, y, _ = steady_rows(1, 400)
    late.loc[:29, "user"], y[:30] = "newcomer", 4
    row = {"user": "newcomer", "x": 0.0, "t": 3000}
    before = model.predict_potential(row)[0]
    assert model.update(late, y).predict_potential(row)[0] > before + 0.3


def test_a_date_far_in_the_future_is_refused_and_a_long_pause_is_not():
    X, y, _ = steady_rows(0, 2000)
    X["t"] = pd.Timestamp("2025-01-01") + pd.to_timedelta(X.t, "min")
    model = ORBoostCV(time_feature="t").fit(X, y)
    before, typo = model.predict_proba(X), X[:3].copy()
    typo.loc[1, "t"] = pd.Timestamp("2205-01-01")
    with pytest.raises(ValueError, match="time of some row.*Correct that date"):
        model.update(typo, y[:3])
    assert_array_equal(model.predict_proba(X), before)
    later = copy.deepcopy(model).update(X[:3].assign(t=pd.Timestamp("2025-09-01")), y[:3])
    assert later._model.effects.now == pd.Timestamp("2025-09-01").timestamp()


def test_a_stale_model_widens_and_still_covers():
    rng, day = np.random.default_rng(0), np.arange(9000) // 30
    user, mood = rng.integers(0, 100, 9000), rng.normal(size=(300, 100))
    for today in range(1, 300):
        mood[today] = 0.97 * mood[today - 1] + np.sqrt(1 - 0.97**2) * mood[today]
    X = pd.DataFrame({"user": named("u", user), "day": day})
    y = draw(3 * mood[day, user], rng, np.linspace(-6, 6, 9))
    model = ORBoostCV(time_feature="day").fit(X[day < 240], y[day < 240])
    assert covered(model, X[day >= 260], y[day >= 260]) > 0.86
    fresh, stale = (
        np.diff(model.predict_interval(X[:300].assign(day=d))).mean() for d in (240, 300)
    )
    assert stale > 1.2 * fresh
    assert_allclose(in_onnx(model, X[-200:]), model.predict_proba(X[-200:]), atol=1e-6)


def test_update_works_after_a_fit_with_one_group():
    X, y, _ = steady_rows(0, 1500)
    model = ORBoostCV(n_estimators=30).fit(X, y, groups=np.zeros(1500))
    row = {"user": "newcomer", "x": 0.0, "t": 0}
    before = model.predict_potential(row)[0]
    assert model.update([row] * 20, [4] * 20).predict_potential(row)[0] > before

"""`update`: what it learns, and that it is all or nothing."""

import copy
import io
import pickle
import threading
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from problems import draw, intercepts_of, named, parts_of, rating_log, timed_log

from orboost import ORBoostCV, inspection, load, metrics
from orboost._model.effects.live import LiveArray
from orboost._training.effects import update

pd = pytest.importorskip("pandas")
QUICK = {"weak_learners": ["tree", "linear"], "n_estimators": 60}


@pytest.fixture(scope="module", params=["shuffled", "numbered", "timed"])
def fitted(request):
    """A model, and further rows. Some of their users are new."""
    if request.param == "timed":
        X, y = timed_log(5000)
        return ORBoostCV(time_feature="day", **QUICK).fit(X[:4000], y[:4000]), X[4000:], y[4000:]
    X, y = rating_log(7000)
    X["site"] = np.resize(list("abcd"), 7000)
    y = np.where((X.item + X.site).map(lambda pair: sum(pair.encode()) % 7) == 0, 4, y)
    numbers = X.user.str[1:].astype(int)
    is_later = (numbers % 5 == 0) | (X.index % 20 == 0)
    X = X.assign(user=numbers) if request.param == "numbered" else X
    model = ORBoostCV(**QUICK).fit(X[~is_later], y[~is_later])
    assert (
        parts_of(model, "factors")
        and parts_of(model, "response_style")
        and intercepts_of(model)[-1].pairs
    )
    return model, X[is_later][:1000], y[is_later][:1000]


@pytest.fixture
def case(fitted):
    return copy.copy(fitted[0]), *fitted[1:]


def test_new_users_are_predicted_nearly_as_well_as_by_a_refit():
    (X, y), (new_X, new_y) = rating_log(8000), rating_log(8000, 1)
    is_left_out, is_tested = (rows.user.str[1:].astype(int) % 4 == 0 for rows in (X, new_X))

    def loss(model):
        return metrics.rps(new_y[is_tested], model.predict_proba(new_X[is_tested]))

    model, refit = (
        ORBoostCV(**QUICK).fit(X[~is_left_out], y[~is_left_out]),
        loss(ORBoostCV(**QUICK).fit(X, y)),
    )
    assert loss(model) > 1.3 * refit
    ensemble = model._model.ensemble
    assert model.update(X[is_left_out], y[is_left_out]) is model
    assert loss(model) < 1.05 * refit
    assert model._model.ensemble is ensemble


def test_row_by_row_and_through_files_is_nearly_one_batch(case):
    model, X, y = case
    whole, live, stored = copy.copy(model).update(X[:100], y[:100]), model, copy.copy(model)
    for i in range(100):
        live.update(X[i : i + 1].to_dict("records"), y[i : i + 1])
        stored.update(X[i : i + 1], y[i : i + 1])
        if i % 34 == 0:
            stored.save(file := io.BytesIO())
            stored = load(io.BytesIO(file.getvalue()))
    assert_array_equal(stored.predict_proba(X), live.predict_proba(X))
    assert_array_equal(
        [live.predict_proba(row)[0] for row in X[:20].to_dict("records")],
        live.predict_proba(X[:20]),
    )
    assert np.abs(live.predict_proba(X) - whole.predict_proba(X)).mean() < 0.01


def test_no_other_copy_changes_and_each_can_go_its_own_way(case):
    model, X, y = case
    model.update(X[:100], y[:100])
    twins = [copy.copy(model), copy.deepcopy(model), model.with_cost("qwk"), model.with_cost(None)]
    before = model.predict_proba(X)
    model.update(X[100:500], y[100:500])
    after = model.predict_proba(X)
    for twin in twins:
        assert_array_equal(twin.predict_proba(X), before)
    for twin in twins:
        twin.update(X[500:], 4 - y[500:])
    assert_array_equal(twins[3].predict_proba(X), twins[1].predict_proba(X))
    assert_array_equal(model.predict_proba(X), after)


def test_a_bad_row_or_ctrl_c_changes_nothing(case, monkeypatch):
    model, X, y = case
    model.update(X[:10], y[:10])
    before, expected = pickle.dumps(model), copy.copy(model).update(X, y).predict_proba(X)
    for arguments, message in [
        ((X, np.append(y[1:], 9)), "9"),
        ((X, y[1:]), "1000 rows, but y has 999"),
        ((X[:1], y[:2]), "1 rows, but y has 2"),
        ((X.assign(x="high"), y), "'x' held numbers"),
        ((X.drop(columns="item"), y), "lacks the columns"),
        ((X, y, -np.ones(1000)), "negative"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.update(*arguments)
    with_rows = LiveArray.with_rows
    for n_written in (0, 2, 5):
        calls = iter(range(n_written))

        def interrupted(*args, calls=calls):
            if next(calls, None) is None:
                raise KeyboardInterrupt
            return with_rows(*args)

        monkeypatch.setattr(LiveArray, "with_rows", interrupted)
        with pytest.raises(KeyboardInterrupt):
            model.update(X[::-1], 4 - y)
    monkeypatch.undo()
    assert_array_equal(model.predict_proba(X), pickle.loads(before).predict_proba(X))
    assert_array_equal(model.update(X, y).predict_proba(X), expected)


def test_a_thread_sees_the_model_before_an_update_or_after_it(case, monkeypatch):
    model, X, y = case
    reference, seen, done = copy.copy(model), [], threading.Event()
    batches = [(X[i : i + 25], y[i : i + 25]) for i in range(0, 1000, 25)]
    states = {reference.predict_proba(X[::9]).tobytes()}
    states |= {reference.update(*batch).predict_proba(X[::9]).tobytes() for batch in batches}

    def predict():
        while not done.is_set():
            seen.append(model.predict_proba(X[::9]).tobytes())

    thread = threading.Thread(target=predict)
    thread.start()
    try:
        for batch in batches:
            model.update(*batch)
            done.wait(0.002)
    finally:
        done.set()
        thread.join()
    assert len(set(seen)) > 3
    assert set(seen) <= states


def test_weights_are_counts(case):
    model, X, y = case
    before = model.predict_proba(X)
    assert_array_equal(
        model.update(X, y, np.zeros(1000)).update(X[:0], y[:0]).predict_proba(X), before
    )
    rows = np.arange(300).repeat(2)
    twice = copy.copy(model).update(X.iloc[rows], y[rows]).predict_proba(X)
    weighted = model.update(X[:300], y[:300], np.full(300, 2)).predict_proba(X)
    assert np.abs(weighted - twice).mean() < 0.2 * np.abs(weighted - before).mean()


def test_contributions_and_inspections_describe_the_updated_model(case):
    model, X, y = case
    n_known = len(inspection.levels(model, "user")["level"])
    model.update(X, y)
    table = pd.DataFrame(inspection.levels(model, "user"))[n_known:]
    assert len(table) > 20
    assert_array_equal(table.rows, X.user.value_counts()[table.level])
    assert (
        np.corrcoef(table.effect, pd.Series(y).groupby(X.user.values).mean()[table.level])[0, 1]
        > 0.8
    )
    assert_allclose(
        model.predict_contributions(X[:50]).sum(axis=1), model.predict_potential(X[:50]), atol=1e-9
    )
    assert set(table.level) <= set(
        inspection.effects(model, X[X.user.isin(table.level)], "user")["value"]
    )


def test_onnx_gives_the_updated_models_labels(case):
    runtime, (model, X, y) = pytest.importorskip("onnxruntime"), case
    from orboost.onnx import to_onnx

    model.update(X[:500], y[:500])
    X = X.assign(day=X.day.mask(X.x > 1)) if "day" in X else X
    inputs = {
        name: X[[name]].to_numpy(float if X[name].dtype.kind in "if" else object) for name in X
    }
    labels, chances, _ = runtime.InferenceSession(to_onnx(model).SerializeToString()).run(
        None, inputs
    )
    assert_array_equal(labels, model.predict(X))
    assert_allclose(chances, model.predict_proba(X), atol=1e-6)


def test_late_rows_and_rows_with_no_time_are_taken_and_the_present_never_goes_back():
    X, y = timed_log(3000)
    model = ORBoostCV(time_feature="day", **QUICK).fit(X, y)
    rows = X[:40].assign(user="late", day=np.resize([5, 299, np.nan], 40))
    assert model.update(rows, np.full(40, 4))._model.effects.now == 299
    assert model.predict(rows).mean() > 3.5
    with pytest.raises(ValueError, match="infinite"):
        model.update(rows.assign(day=np.inf), y[:40])


def test_neither_an_updates_memory_nor_the_state_grows_with_the_model_or_the_rows():
    rng = np.random.default_rng(0)
    user = rng.integers(0, 30_000, 90_000)
    X, y = pd.DataFrame({"user": named("u", user)}), draw(2 * rng.normal(size=30_000)[user], rng)
    model = ORBoostCV(weak_learners=["linear"]).fit(X, y).update(X[:9].assign(user="first"), y[:9])
    tracemalloc.start()
    for i in range(20):
        model.update([{"user": f"new {i // 2}"}], [3]).predict([{"user": "u1"}])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 30_000 * 2
    size = len(pickle.dumps(model))
    for _ in range(5):
        model.update(X, y)
    assert len(pickle.dumps(model)) == size
    assert len(intercepts_of(model)[0]["effects"]._store.rows) < 3 * 30_000


def test_new_levels_past_the_limit_stay_unseen(case, monkeypatch):
    model, X, y = case
    n_known = len(inspection.levels(model, "user")["level"])
    monkeypatch.setattr(update, "MAX_LEVELS", n_known + 3)
    assert len(inspection.levels(model.update(X, y).update(X, y), "user")["level"]) == n_known + 3


def test_an_older_model_says_what_it_lacks():
    model = load(Path(__file__).parents[2] / "saved" / "format-2" / "reviews.json")
    with pytest.raises(ValueError, match="older orboost.*Fit it again"):
        model.update([], [])

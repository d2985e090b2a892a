from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from problems import intercepts_of, rating_log, reviews, timed_log

from orboost import ORBoost, ORBoostCV, RankBoost, load
from orboost.datasets import make_ordinal

onnx = pytest.importorskip("onnx")
runtime = pytest.importorskip("onnxruntime")

from orboost.onnx import to_onnx  # noqa: E402


def check(model, X, inputs):
    graph = to_onnx(model, coverage=0.8)
    onnx.checker.check_model(graph, full_check=True)
    labels, chances, potential, interval = runtime.InferenceSession(graph.SerializeToString()).run(
        None, inputs
    )
    assert_array_equal(labels, model.predict(X))
    assert_array_equal(interval, model.predict_interval(X, 0.8))
    assert_allclose(chances, model.predict_proba(X), atol=1e-9)
    assert_allclose(
        potential, model.predict_potential(X), rtol=0, atol=1e-9 * len(model._model.ensemble.linear)
    )


@pytest.mark.parametrize("categorical", [None, [4]])
def test_the_runtime_agrees_on_every_row_those_on_a_cut_included(make, categorical):
    X, y = make_ordinal(400, 5, 4)
    X[::9, 0], X[:, 4], X[:, 1] = np.nan, np.floor(X[:, 4] * 12) * 10, X[:, 1] + 1.7e9
    model = make(categorical_features=categorical).fit(X, y)
    trees = model._model.ensemble.trees
    odd = [np.nan, np.inf, -np.inf, 1e300, 7.0]
    features = np.concatenate([np.tile(trees.feature[:500], 2), np.repeat(range(5), 5)])
    values = np.concatenate(
        [trees.cut[:500], np.nextafter(trees.cut[:500], np.inf), np.tile(odd, 5)]
    )
    edge_rows = X[np.arange(len(values)) % 400]
    edge_rows[np.arange(len(values)), features] = values
    rows = np.vstack([X, edge_rows])
    check(model, rows, {"X": rows})


def test_text_features_are_inputs_of_their_own(make, frame, monkeypatch):
    monkeypatch.setattr("orboost.onnx._MASKS_A_GROUP", 8)
    X, y = frame
    model = make().fit(X, y)
    X.loc[:9, "town"] = "unseen"
    check(model, X, {name: X[[name]].to_numpy(object if name == "town" else float) for name in X})


def test_a_potential_on_a_threshold_takes_the_higher_rank():
    X, y = np.zeros((4, 1)), np.array([False, True] * 2)
    for learner in ("tree", "sigmoid"):
        model = ORBoost(weak_learner=learner, n_estimators=2).fit(X, y)
        assert model.thresholds_ == model.predict_potential(X)[0]
        check(model, X, {"X": X})


def test_what_cannot_be_exported_is_named(data):
    X, y = data
    with pytest.raises(ValueError, match="not fitted"):
        to_onnx(RankBoost())
    with pytest.raises(TypeError, match="not str"):
        to_onnx("model.json")
    with pytest.raises(ValueError, match="cannot hold labels"):
        to_onnx(ORBoost(n_estimators=1).fit(X, y.astype("M8[D]")))
    with pytest.raises(ValueError, match="Column 0 mixes text and numbers"):
        to_onnx(ORBoost(n_estimators=1).fit([["a"], [1]], [0, 1]))


def test_levels_prose_and_ordered_categories_are_exported(make_each):
    X, y, _ = reviews(1000)
    X["dear"] = pytest.importorskip("pandas").cut(X.price, 3, labels=["no", "a bit", "yes"])
    X["item"] = X.item.str[1:].astype(float)
    model = make_each(text_features=["text"], categorical_features=["item"]).fit(X, y)
    assert len(intercepts_of(model)) == 2
    odd = ["", " ", "GOOD,good\tgood\n", "borings\0bad_x 12", "unknown", "bad " * 500, "好好。差"]
    X.loc[:6, "text"], X.loc[5:9, "user"], X.loc[8:12, "item"] = odd, "new", np.nan
    for rows in (X, X[:1], X[:2], X[4:5]):
        kinds = {name: float if name in ("item", "price") else object for name in X}
        check(model, rows, {name: rows[[name]].to_numpy(kinds[name]) for name in X})


def test_no_split_has_children_of_equal_numbers_which_old_runtimes_misread():
    X, y = make_ordinal(300, 3, 4)
    X[::2], y[::2] = -1, 5  # so that a root has a leaf on one side
    model = ORBoostCV(
        weak_learners=["deep_tree"],
        max_depth=2,
        n_estimators=10,
        cv=[(range(200), range(200, 300))],
    )
    model.fit(X, y, groups=range(300))
    (trees,) = (node for node in to_onnx(model).graph.node if node.op_type == "TreeEnsemble")
    lists = {own.name: np.array(own.ints) for own in trees.attribute}
    assert (lists["nodes_trueleafs"] != lists["nodes_falseleafs"]).any()
    assert (lists["nodes_truenodeids"] != lists["nodes_falsenodeids"]).all()
    check(model, X, {"X": X})


@pytest.mark.parametrize("cost", [None, "qwk"])
def test_thresholds_that_vary_are_exported(cost):
    X, _, parts = reviews(1500)
    X["kind"] = np.where(np.arange(1500) % 2, "wide", "narrow")
    noise = np.random.default_rng(0).normal(size=1500) * np.where(X.kind == "wide", 5, 0.3)
    X, y = X.drop(columns="text"), np.digitize(parts[:, [0, 3]].sum(axis=1) + noise, [-1, 0, 1])
    model = ORBoostCV(varying_thresholds=True, n_estimators=40, cv=2, cost=cost).fit(X, y)
    assert model._model.varying is not None
    check(model, X, {name: X[[name]].to_numpy(float if name == "price" else object) for name in X})


@pytest.mark.parametrize("as_numbers", [False, True])
def test_factors_pairs_scales_and_missing_levels_give_the_same_labels(as_numbers):
    (X, y), rng = rating_log(6000), np.random.default_rng(0)
    X["site"] = rng.choice(list("abcd"), 6000)
    y = np.where((X.item + X.site).map(lambda pair: sum(pair.encode()) % 7) == 0, 4, y)
    X.loc[:600, "user"], y[:601] = None, 0
    if as_numbers:
        X["user"] = X.user.str[1:].astype(float)
    model = ORBoostCV(n_estimators=30).fit(X, y)
    fitted = model._model
    assert {"factors", "response_style"} <= {part.KIND for part in fitted.parts}
    assert fitted.effects.parts[0].tables[-1].pairs
    X.loc[700:720, "user"], X.loc[710:730, "item"] = 999 if as_numbers else "new", "new"
    inputs = {name: X[[name]].to_numpy(copy=True) for name in X}
    if not as_numbers:
        inputs["user"][:601, 0] = np.resize(["", "nan", "None", "<NA>"], 601)
    session = runtime.InferenceSession(to_onnx(model, coverage=0.9).SerializeToString())
    labels, chances, potential, interval = session.run(None, inputs)
    assert_array_equal(interval, model.predict_interval(X))
    assert_array_equal(labels, model.predict(X))
    assert_allclose(chances, model.predict_proba(X), atol=1e-8)
    assert_allclose(potential, model.predict_potential(X), atol=1e-8)


@pytest.mark.parametrize("declared", [["id"], None])
@pytest.mark.parametrize(("first", "dtype"), [(2**60, "i8"), (-(2**60), "i8"), (2**63 + 9, "u8")])
def test_64_bit_identifiers_stay_apart(first, dtype, declared):
    rng = np.random.default_rng(0)
    codes, x = rng.integers(0, 60, 2000), rng.normal(size=2000)
    y = np.digitize(2 * rng.normal(size=60)[codes] + x, [-1, 1])
    ids = [first + 3 * int(code) for code in codes]
    model = ORBoostCV(categorical_features=declared, weak_learners=["tree"], n_estimators=20)
    model.fit({"id": np.array(ids, dtype), "x": x}, y)
    null = -(2**63) if dtype == "i8" else 2**64 - 1
    inputs = {"id": np.array([null, first + 1, *ids[2:]], dtype)[:, None], "x": x[:, None]}
    check(model, {"id": [None, first + 1, *ids[2:]], "x": x}, inputs)
    assert np.mean(model.predict({"id": ids, "x": x}) == y) > 0.8


def test_identifiers_that_doubles_keep_apart_stay_doubles():
    X, y = np.tile([[2**60], [2**61], [5]], (9, 1)), [0, 1, 2] * 9
    check(ORBoost(categorical_features=[0]).fit(X, y), X, {"X": X.astype(float)})


def test_other_spellings_of_a_level_match_as_in_python():
    X = {"a": ["12", "é", "7.0"] * 30, "b": [0.1, 0.2] * 45}
    model = ORBoost(categorical_features=["b"], n_estimators=9).fit(X, np.arange(90) % 6)
    X = {"a": np.array(["12.0", "e\u0301", "7"] * 2, object), "b": np.float32([0.1, 0.2] * 3)}
    check(model, X, {"a": X["a"][:, None], "b": X["b"].astype(float)[:, None]})


def test_one_long_text_does_not_set_the_memory_of_a_whole_batch():
    psutil = pytest.importorskip("psutil")
    X, y, _ = reviews(1500)
    model, batch = (
        ORBoost(text_features=["text"], n_estimators=3).fit(X[["text"]], y),
        X[["text"]].copy(),
    )
    batch.iloc[0, 0], before = "good and " * 3000, psutil.Process().memory_info().rss
    session = runtime.InferenceSession(to_onnx(model).SerializeToString())
    for rows in (batch, batch[:8], batch[:0]):
        potentials = session.run(None, {"text": rows.to_numpy(object)})[2]
        assert_array_equal(potentials, model.predict_potential(rows))
    assert psutil.Process().memory_info().rss - before < 200e6  # padded, it would take over 1 GB


def test_the_intervals_of_a_timed_model_widen_as_in_python():
    X, y = timed_log(2500)
    model = ORBoostCV(time_feature="day", n_estimators=30).fit(X[:1500], y[:1500])
    model.update(X[1500:1800], y[1500:1800])
    rows = X[1700:].assign(x=X.x.mask(X.index % 9 == 0))
    assert (model._prediction(rows).factors < 0.9).any()
    check(model, rows, {n: rows[[n]].to_numpy(float if n in ("x", "day") else object) for n in X})


def test_intervals_need_calibration_and_a_free_name():
    X = {"interval": ["a", "b"] * 20}
    model = ORBoost(n_estimators=2).fit(X, [0, 1] * 20)
    assert [one.name for one in to_onnx(model).graph.input] == ["interval"]
    with pytest.raises(ValueError, match="cannot be named 'interval'"):
        to_onnx(model, coverage=0.9)
    with pytest.raises(ValueError, match="coverage must"):
        to_onnx(model, coverage=90)
    with pytest.raises(ValueError, match="recalibrate"):
        to_onnx(model.set_params(calibrate=False).fit(X, [0, 1] * 20), coverage=0.9)


@pytest.mark.parametrize("name", ["ORBoostCV", "ORBoost-stump"])
def test_the_intervals_of_the_first_formats_models_are_exported(name):
    model = load(Path(__file__).parent / "saved" / "format-1" / f"{name}.json")
    X = np.random.default_rng(0).random((300, model.n_features_in_))
    texts = {j: np.resize(np.array(own, object), 300) for j, own in model._schema.levels.items()}
    columns = [texts.get(j, column) for j, column in enumerate(X.T)]
    check(model, np.column_stack(columns), {f"x{j}": c[:, None] for j, c in enumerate(columns)})

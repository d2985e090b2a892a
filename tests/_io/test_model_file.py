import datetime
import enum
import io
import json
import os
import pickle
from decimal import Decimal
from pathlib import Path

import numpy as np
import pytest
from damage import damaged_files, use
from numpy.testing import assert_array_equal

import orboost
from orboost import ORBoost, ORBoostCV, load
from orboost._estimators.load import from_bytes
from orboost._io import file as _model_file
from orboost._io import json as _json
from orboost.datasets import make_ordinal

SAVED = Path(__file__).parents[1] / "saved"


def both_ways(model, folder):
    model.save(folder / "model.json")
    return load(folder / "model.json"), pickle.loads(pickle.dumps(model))


def test_a_model_comes_back_bit_for_bit(make, frame, tmp_path):
    X, y = frame
    model = make(monotonic_cst={"size": 1}, class_weight={"low": 2.5}).fit(X, y)
    for twin in both_ways(model, tmp_path):
        assert type(twin) is type(model)
        assert twin.get_params() == model.get_params()
        for method in ("predict", "predict_potential", "predict_proba", "predict_interval"):
            assert_array_equal(getattr(twin, method)(X), getattr(model, method)(X), strict=True)
        for name in (
            "feature_names_in_",
            "feature_importances_",
            "history_",
            "cv_results_",
            "blend_",
        ):
            np.testing.assert_equal(getattr(twin, name, None), getattr(model, name, None))


@pytest.mark.parametrize(
    "labels",
    [
        np.array([1, 2], np.int8), np.array([0.5, 1], np.float32), np.array([False, True]),
        np.array(['"$b', "a\ud800"]), np.array([b"a", b"\xff"]), np.array(["2020", "2021"], "M8[D]"),
        np.array([1, 2**70], object), np.array([Decimal("0.1"), Decimal(2)]),
        np.array([datetime.date(2020, 1, 1), datetime.date(2021, 1, 1)]),
    ],
    ids=lambda labels: f"{labels.dtype}-{type(labels[1]).__name__}",
)  # fmt: skip
def test_labels_keep_their_type(labels, data, tmp_path):
    X, y = data
    model = ORBoost(n_estimators=2).fit(X, labels[y % 2])
    for twin in both_ways(model, tmp_path):
        assert_array_equal(twin.classes_, labels, strict=True)
        assert type(twin.classes_[1]) is type(labels[1])


def test_the_intervals_of_pandas_cut_can_be_labels(data, tmp_path):
    X = data[0]
    y = pytest.importorskip("pandas").qcut(X[:, 0], 3)
    for twin in both_ways(ORBoost(n_estimators=2).fit(X, y), tmp_path):
        assert list(twin.classes_) == list(y.categories)


def test_a_loaded_model_can_be_continued_and_given_another_cost(data, tmp_path):
    for twin in both_ways(ORBoost(n_estimators=10).fit(*data), tmp_path):
        twin.set_params(warm_start=True, n_estimators=15).fit(*data)
        assert_array_equal(twin.thresholds_, ORBoost(n_estimators=15).fit(*data).thresholds_)
    model = ORBoostCV(n_estimators=10, cv=[(range(100), range(100, 200))]).fit(*data)
    loaded, unpickled = both_ways(model, tmp_path)
    assert_array_equal(loaded.with_cost("qwk").thresholds_, model.with_cost("qwk").thresholds_)
    assert_array_equal(unpickled.oof_potential_, model.oof_potential_)
    assert not hasattr(loaded, "oof_potential_")


@pytest.mark.parametrize(
    "path", sorted(SAVED.glob("format-*/*.[jp][si]*")), ids=lambda p: f"{p.parent.name}-{p.name}"
)
def test_models_of_every_released_format_still_open(path):
    model = load(path) if path.suffix == ".json" else pickle.loads(path.read_bytes())
    recorded = json.loads(path.with_name("expected.txt").read_text())
    rows = recorded["rows"][{"Reduction": 1, "reviews": 2, "log": 3, "timed": 3}.get(path.stem, 0)]
    for method, expected in recorded[path.stem].items():
        assert getattr(model, method)(rows).tolist() == expected


@pytest.mark.parametrize("version", [1, 2, 3, 4])
def test_damaged_files_give_an_error_or_a_usable_model(version):
    outcomes = [use(data) for data in damaged_files(SAVED / f"format-{version}", 1000)]
    assert 50 < sum(outcomes) < 900


def edited(model, folder, edit):
    model.save(folder / "model.json")
    document = _json.loads((folder / "model.json").read_bytes())
    edit(document)
    (folder / "model.json").write_bytes(_json.dumps(document))
    return folder / "model.json"


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda d: d.update(format_version=5), "newer format version 5"),
        (lambda d: d.update(estimator="os.system"), "estimator must be one of"),
        (lambda d: d["parameters"].update(fit=1), "parameters holds an unknown name"),
        (
            lambda d: d["model"]["trees"]["feature"].fill(5),
            "model.trees.feature must be from 0 to 4",
        ),
        (lambda d: d["model"]["trees"]["values"].fill(np.nan), "values must be from"),
        (lambda d: d["model"]["trees"]["children"].fill(0), "do not form trees"),
        (lambda d: d["model"].update(thresholds=np.zeros(9)), r"thresholds has shape \(9,\)"),
        (lambda d: d["model"].update(thresholds=-np.arange(3.0)), "rising order"),
        (lambda d: d["model"].pop("link"), "model.link is missing"),
    ],
)
def test_damage_is_named(edit, message, data, tmp_path, monkeypatch):
    monkeypatch.setattr(
        "orboost._training.cv.blend._penalised_weights", lambda p, *_: np.full(len(p), 1 / len(p))
    )
    with pytest.raises(ValueError, match=message):
        load(edited(ORBoostCV(n_estimators=2).fit(*data), tmp_path, edit))


@pytest.mark.parametrize(
    ("content", "message"),
    [(b"", "not JSON"), (b'{"format": "orb', "cut short"), (b"\x80\x04K\x01.", "not JSON"), (b"[]", "object"),
     (b"[" * 10**6, "nested more than"), (b"[" + b"0," * 2**24 + b"0]", "more than 16,777,216")],
    ids=lambda value: repr(value[:12]),
)  # fmt: skip
def test_other_files_are_refused(content, message, tmp_path):
    (tmp_path / "file").write_bytes(content)
    with pytest.raises(ValueError, match=message):
        load(tmp_path / "file")


def test_a_file_past_the_size_limit_is_refused(data, tmp_path, monkeypatch):
    model = ORBoost(n_estimators=2).fit(*data)
    model.save(tmp_path / "file")
    monkeypatch.setattr(_model_file, "MAX_BYTES", 1000)
    with pytest.raises(ValueError, match="larger than the limit"):
        load(tmp_path / "file")
    with pytest.raises(ValueError, match="limit"):
        model.save(tmp_path / "file")


def test_pickles_go_through_the_same_checks(data):
    state = pickle.loads(pickle.dumps(ORBoost(n_estimators=2).fit(*data).__getstate__()))
    with pytest.raises(ValueError, match="newer format"):
        ORBoost().__setstate__(state | {"format_version": 99})
    state["model"]["trees"]["feature"][0] = -1
    with pytest.raises(ValueError, match="trees.feature"):
        ORBoost().__setstate__(state)


@pytest.mark.parametrize("error", [OSError(28, "No space left on device"), KeyboardInterrupt()])
def test_a_failed_save_leaves_the_earlier_file_whole(error, data, tmp_path, monkeypatch):
    path = tmp_path / "model.json"
    ORBoost(n_estimators=2).fit(*data).save(path)
    before = path.read_bytes()

    def fail(_):
        assert path.read_bytes() == before  # as it would be if the process died here
        raise error

    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(type(error)):
        ORBoost(n_estimators=3).fit(*data).save(path)
    assert path.read_bytes() == before
    assert list(tmp_path.iterdir()) == [path]


def test_a_flipped_bit_is_an_error_or_changes_nothing(data, tmp_path):
    X, y = data
    model = ORBoost(n_estimators=1, max_depth=2).fit(X, y)
    model.save(tmp_path / "m")
    original, refused = (tmp_path / "m").read_bytes(), 0
    for place in range(len(original)):
        flipped = bytearray(original)
        flipped[place] ^= 1 << place % 7
        try:
            twin = from_bytes(bytes(flipped), [ORBoost])
        except ValueError:
            refused += 1
        else:
            assert twin.get_params() == model.get_params()
            assert_array_equal(twin.predict_proba(X), model.predict_proba(X))
    assert refused > 0.99 * len(original)


def test_a_file_survives_a_parser_that_has_only_doubles(tmp_path):
    X, y = 2**60 + np.arange(30)[:, None] % 3, np.array([1, 2**70, 2**70 + 1] * 10)
    model = ORBoost(n_estimators=20, categorical_features=[0], random_state=2**63 + 1).fit(X, y)
    model.save(tmp_path / "m")

    def as_javascript(text):
        return int(float(text)) if float(text) % 1 == 0 else float(text)

    values = json.loads(
        (tmp_path / "m").read_text(), parse_int=as_javascript, parse_float=as_javascript
    )
    assert values["written_by"] == orboost.__version__
    (tmp_path / "m").write_text(json.dumps(values, indent=2, sort_keys=True))
    assert load(tmp_path / "m").random_state == 2**63 + 1
    assert_array_equal(load(tmp_path / "m").predict(X), y)


@pytest.mark.parametrize("kind", ["IntEnum", "StrEnum", "U", "T"])
def test_enums_and_any_array_of_text_are_saved_as_their_values(kind, data, tmp_path):
    if kind == "T" and np.__version__ < "2":
        pytest.skip("this type is new in NumPy 2")
    X, y = data
    ranks = (
        list(getattr(enum, kind)("Grade", "D C B A"))
        if "Enum" in kind
        else np.array([*"dcba"], kind)
    )
    model = ORBoost(n_estimators=5, ranks=ranks, class_weight={ranks[0]: 2})
    model.fit(X, [ranks[k - 1] for k in y]).save(tmp_path / "m")
    assert load(tmp_path / "m").predict(X).tolist() == model.predict(X).tolist()


@pytest.mark.skipif(
    not hasattr(os, "geteuid") or os.geteuid(), reason="only root can give a file away"
)
def test_saving_over_another_users_file_keeps_its_owner(data, tmp_path):
    path = tmp_path / "m"
    path.touch(0o640)
    os.chown(path, 1234, 4321)
    ORBoost(n_estimators=1).fit(*data).save(path)
    assert (path.stat().st_uid, path.stat().st_gid, path.stat().st_mode & 0o777) == (
        1234,
        4321,
        0o640,
    )


def test_saving_waits_briefly_for_a_reader_to_close_the_file(data, tmp_path, monkeypatch):
    refusals, replace = [PermissionError()] * 2, os.replace

    def as_on_windows(source, target):
        if refusals:
            raise refusals.pop()
        replace(source, target)

    monkeypatch.setattr(os, "replace", as_on_windows)
    ORBoost(n_estimators=1).fit(*data).save(tmp_path / "m")
    assert load(tmp_path / "m").n_estimators_ == 1


@pytest.mark.parametrize("kind", [io.BytesIO, io.StringIO])
def test_a_model_goes_through_an_open_file(kind, data):
    model, file = ORBoost(n_estimators=5).fit(*data), kind()
    model.save(file)
    assert_array_equal(
        load(kind(file.getvalue())).predict_proba(data[0]), model.predict_proba(data[0])
    )
    with pytest.raises(ValueError, match="The file is not a usable"):
        load(kind(file.getvalue()[:-9]))


def test_a_blends_leaf_takes_a_few_bytes():
    model, file = ORBoostCV(weak_learners=["tree"]).fit(*make_ordinal(2000)), io.BytesIO()
    model.save(file)
    assert len(file.getvalue()) < 7 * len(model._model.ensemble.trees.values)


@pytest.mark.parametrize("dtype", ["?", "u1", "i2", ">i4", "i8", "u8", "f2", "f4", "f8"])
def test_packed_arrays_come_back_exactly(dtype):
    rng = np.random.default_rng(0)
    anything = np.frombuffer(rng.bytes(4800), dtype if dtype != "?" else "u1").astype(dtype)
    small = rng.integers(0, 100, (300, 2)).astype(dtype)
    arrays = [anything, rng.choice(anything[:20], 500), small, np.zeros(400, dtype)]
    if "f" in dtype:
        arrays += [
            (small - 50) * own
            for own in (2.0**-9, np.finfo(dtype).smallest_subnormal, np.finfo(dtype).max / 64)
        ]
    for array in arrays:
        assert_array_equal(_json.loads(_json.dumps({"a": array}))["a"], array)


def test_a_few_bytes_cannot_claim_more_than_the_limit():
    text = _json.dumps({"a": np.zeros(400)}).replace(b"[400]", b"[400000000]")
    with pytest.raises(ValueError, match="more than 134,217,728 values"):
        _json.loads(text)

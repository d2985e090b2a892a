"""inspection.columns, and the same table in the report and in a notebook."""

import io
import pickle
from pathlib import Path

import numpy as np
import pytest
from problems import parts_of, reviews

from orboost import ORBoost, ORBoostCV, inspection, load

pd = pytest.importorskip("pandas")
EXPECTED = {
    "user": "levels", "item": "levels", "price": "number", "text": "prose", "day": "time",
    "wait": "time", "is_new": "ordered", "<b>town": "category", "row": "ignored",
    "shop": "ignored", "blank": "ignored", "genres": "tags",
}  # fmt: skip


@pytest.fixture(scope="module")
def fitted():
    X, y, _ = reviews(2500, 40, 30)
    rng, n = np.random.default_rng(0), len(y)
    moods = np.array(["sad", "dull", "calm", "glad", "wild"])[
        np.clip(y + rng.integers(-1, 2, n), 0, 4)
    ]
    X = X.assign(
        item=X.item.str[1:].astype(int),
        day=pd.date_range("2020", periods=n),
        wait=pd.to_timedelta(rng.random(n), "h"),
        is_new=rng.random(n) < 0.5,
        row=[f"r{i}" for i in range(n)],
        shop=[f"s{i}" for i in rng.integers(0, 50, n)],
        blank=None,
        genres=[f"{mood}|g{i}" for mood, i in zip(moods, rng.integers(0, 9, n), strict=True)],
        **{"<b>town": rng.choice(["a", "b"], n)},
    )[list(EXPECTED)]
    return ORBoostCV(weak_learners=["tree"], n_estimators=10).fit(X, y), X, y


def test_each_kind_of_column_is_named_with_its_reason(fitted):
    table = pd.DataFrame(inspection.columns(fitted[0])).set_index("feature")
    assert table.read_as.to_dict() == EXPECTED
    for name, words in [
        ("item", "also read as a number"), ("row", "No value repeats"), ("shop", "chance"),
        ("user", "40 levels"), ("genres", "also read as levels"), ("blank", "no values"),
    ]:  # fmt: skip
        assert words in table.note[name]


def test_a_column_that_is_called_ignored_changes_no_prediction(fitted):
    model, X, _ = fitted
    for name in (name for name, read_as in EXPECTED.items() if read_as == "ignored"):
        shuffled = X.assign(**{name: X[name].to_numpy()[::-1]})
        assert (model.predict_proba(shuffled) == model.predict_proba(X)).all()


def test_the_reasons_survive_saving(fitted):
    fitted[0].save(file := io.BytesIO())
    for twin in (load(io.BytesIO(file.getvalue())), pickle.loads(pickle.dumps(fitted[0]))):
        assert (inspection.columns(twin)["note"] == inspection.columns(fitted[0])["note"]).all()


def test_the_notebook_and_the_report_show_them_as_text(fitted):
    pytest.importorskip("matplotlib")
    for page in (fitted[0]._repr_html_(), inspection.report(*fitted)._repr_html_()):
        assert "No value repeats" in page
        assert "&lt;b&gt;town" in page
        assert "<b>town" not in page


def test_a_wide_model_shows_its_guesses_first():
    X = pd.DataFrame(np.random.default_rng(0).random((40, 150))).assign(last=list("ab") * 20)
    page = ORBoost(n_estimators=1).fit(X, np.arange(40) % 3)._repr_html_()
    assert "100 of 151" in page
    assert ">last<" in page


@pytest.mark.parametrize("path", sorted(Path(__file__).parents[1].glob("saved/format-*/*.json")))
def test_a_released_model_has_its_columns_too(path):
    model = load(path)
    table = inspection.columns(model)
    assert len(table["note"]) == model.n_features_in_
    assert not any("None" in note for note in table["note"])
    assert ("prose" in table["read_as"]) == bool(parts_of(model, "text"))

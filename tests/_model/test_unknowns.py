"""A new category is a typical one, and a value that is new or unexpectedly missing widens its row."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from problems import covered, draw, named

from orboost import ORBoost, ORBoostCV, metrics

pd = pytest.importorskip("pandas")
pytestmark = pytest.mark.parametrize("kind", [ORBoost, ORBoostCV])
SIZES = ["small", "medium", "large"]


def table(main, n=2400):
    """One main column, which says far more than the other."""
    rng = np.random.default_rng(0)
    code, x = rng.integers(0, 60 if main == "many" else 3, n), rng.normal(size=n)
    effect = np.linspace(-6, 6, code.max() + 1)[code]
    values = {
        "number": lambda: effect + rng.normal(size=n) / 9,
        "few": lambda: np.array(SIZES)[code],
        "ordered": lambda: pd.Categorical.from_codes(code, SIZES, ordered=True),
        "many": lambda: named("shop", code),
        "prose": lambda: [
            f"{SIZES[c]} {' '.join(named('w', rng.integers(0, 99, 6)))}" for c in code
        ],
    }[main]()
    return pd.DataFrame({"main": values, "x": x}), draw(effect + x, rng, [-4, -1.4, 1.4, 4])


@pytest.mark.parametrize(
    ("main", "value"),
    [("number", np.nan), ("few", None), ("few", "XL"), ("ordered", "XL"), ("many", "new"),
     ("many", None), ("prose", None), ("prose", "")],
)  # fmt: skip
def test_intervals_cover_when_the_main_column_is_unknown(kind, main, value):
    X, y = table(main)
    model, unknown = kind().fit(X[:1200], y[:1200]), X[1200:].assign(main=value)
    assert covered(model, unknown, y[1200:]) > 0.8
    by_row = [model.predict_proba(row)[0] for row in unknown[:3].to_dict("records")]
    assert_array_equal(by_row, model.predict_proba(unknown)[:3])
    mixed = pd.concat(
        [X[1200:1300].astype({"main": object}), unknown[:100].astype({"main": object})]
    )
    assert_array_equal(model.predict_proba(mixed)[:100], model.predict_proba(X[1200:1300]))


def test_a_column_that_is_often_missing_changes_nothing(kind):
    X, y = table("number")
    X.loc[::10, "main"] = np.nan
    model = kind(n_estimators=30).fit(X, y)
    assert_array_equal(
        model.predict_proba(X), model._model.link.probabilities(model.predict_potential(X))
    )


def test_a_new_category_does_not_get_the_effect_of_a_missing_one(kind):
    rng = np.random.default_rng(0)
    clinic, is_urgent, age = (
        rng.integers(0, 8, 1500),
        rng.random(1500) < 0.15,
        rng.normal(size=1500),
    )
    X = pd.DataFrame({"clinic": np.where(is_urgent, None, named("c", clinic)), "age": age})
    model = kind().fit(X, draw(np.where(is_urgent, 4, clinic / 4 - 1.5) + age, rng))
    usual = model.predict(X[~is_urgent]).mean()
    assert model.predict(X.assign(clinic="new")).mean() == pytest.approx(usual, abs=0.3)
    assert model.predict(X.assign(clinic=None)).mean() > usual + 1.5


def test_recalibrating_without_a_column_does_not_widen_twice(kind):
    X, y = table("number", 4000)
    blank = X.assign(main=np.nan)
    model = kind().fit(X[:1000], y[:1000]).recalibrate(blank[1000:2500], y[1000:2500])
    alone = kind().fit(X[["x"]][:2500], y[:2500])
    found = metrics.log_loss(y[2500:], model.predict_proba(blank[2500:]))
    assert found < 1.02 * metrics.log_loss(y[2500:], alone.predict_proba(X[["x"]][2500:]))


@pytest.mark.parametrize("main", ["number", "few", "many", "prose"])
def test_onnx_follows(kind, main):
    runtime = pytest.importorskip("onnxruntime")
    from orboost.onnx import to_onnx

    X, y = table(main, 600)
    model = kind(n_estimators=20).fit(X, y)
    rows = X[:4].assign(x=[0, np.nan, 1, 2])
    rows.loc[2:, "main"] = np.nan if main == "number" else ["new", None]
    feed = {"main": rows[["main"]].fillna("").to_numpy(object), "x": rows[["x"]].to_numpy()}
    session = runtime.InferenceSession(to_onnx(model).SerializeToString())
    found = session.run(["probabilities"], {"X": rows.to_numpy()} if main == "number" else feed)
    assert_allclose(found[0], model.predict_proba(rows), atol=1e-6)
    assert session.get_modelmeta().custom_metadata_map == {
        "columns": '["main", "x"]',
        "ranks": "[0, 1, 2, 3, 4]",
    }

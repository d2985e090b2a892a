"""A file, a pickle, a graph and a report hold no private text that the model does not use."""

import base64
import io
import pickle
import re

import numpy as np
import pytest
from problems import draw, named

from orboost import ORBoost, ORBoostCV, inspection

pd = pytest.importorskip("pandas")
RNG = np.random.default_rng(0)
N = 2000
X_NUMBER = RNG.normal(size=N)
SECRETS = np.array([f"secret{i:04}" for i in range(N)], object)
REMARKS = np.array([f"Please call me back today, I am {secret}" for secret in SECRETS], object)
IS_OWN = RNG.random(N) < 0.15


def among_stock_phrases(n_phrases, own=REMARKS):
    phrases = np.array([" ".join(named("w", row)) for row in RNG.integers(0, 30, (n_phrases, 4))])
    code = RNG.integers(0, n_phrases, N)
    return np.where(IS_OWN, own, phrases[code]), 2 * RNG.normal(size=n_phrases)[code] * ~IS_OWN


COLUMNS = {
    "remarks among many phrases": among_stock_phrases(200),
    "remarks among some phrases": among_stock_phrases(30),
    "a few remarks among a few phrases": (
        np.where(np.arange(N) < 4, REMARKS, np.where(IS_OWN, "good", "bad")),
        2.0 * IS_OWN,
    ),
    "identifiers that tell by being there": (np.where(IS_OWN, SECRETS, None), 3.0 * IS_OWN),
    "the same, if they recur": (np.where(IS_OWN, RNG.choice(SECRETS[:90], N), None), 3.0 * IS_OWN),
    "the same, among blanks": (np.where(IS_OWN, SECRETS, ""), 3.0 * IS_OWN),
    "identifiers that tell nothing": (RNG.choice(SECRETS[:300], N), 0.0),
}


def all_that_leaves(model, X, y):
    file = io.BytesIO()
    model.save(file)
    found = file.getvalue() + pickle.dumps(model)
    if pytest.importorskip("onnx"):
        from orboost.onnx import to_onnx

        found += to_onnx(model).SerializeToString()
    return found + page_of(model, X, y)


def page_of(model, X, y):
    pytest.importorskip("matplotlib")
    page = inspection.report(model, X[:300], y[:300])._repr_html_()
    return page.encode() + b"".join(map(base64.b64decode, re.findall(r'base64,([^"]+)', page)))


@pytest.mark.parametrize("name", COLUMNS)
@pytest.mark.parametrize(
    ("kind", "dtype"), [(ORBoost, object), (ORBoostCV, object), (ORBoost, "category")]
)
def test_no_secret_leaves(kind, dtype, name):
    values, effect = COLUMNS[name]
    X = pd.DataFrame({"column": pd.Series(values, dtype=dtype), "x": X_NUMBER})
    y = draw(effect + X_NUMBER, np.random.default_rng(1))
    model = kind(n_estimators=30).fit(X, y)
    assert not re.findall(rb"secret\d+", all_that_leaves(model, X, y))
    assert (model.feature_importances_[0] > 0.1) == bool(np.any(effect))


def test_copying_the_rows_does_not_save_a_remark():
    values, effect = COLUMNS["remarks among some phrases"]
    X, y = pd.DataFrame({"column": values, "x": X_NUMBER}), draw(effect, np.random.default_rng(1))
    X, y = pd.concat([X, X]), np.tile(y, 2)
    assert b"secret0" not in all_that_leaves(ORBoostCV(n_estimators=30).fit(X, y), X, y)


def test_an_update_adds_no_remark():
    values, effect = among_stock_phrases(30)
    X, y = pd.DataFrame({"column": values}), draw(effect, np.random.default_rng(1))
    model = ORBoostCV(n_estimators=30, text_features=None).fit(X[~IS_OWN], y[~IS_OWN])
    assert b"secret" not in all_that_leaves(model.update(X[IS_OWN], y[IS_OWN]), X, y)


def test_a_pipelines_report_lists_no_identifier():
    pipeline = pytest.importorskip("sklearn.pipeline")
    values, effect = COLUMNS["identifiers that tell by being there"]
    X, y = pd.DataFrame({"column": values}), draw(effect, np.random.default_rng(1))
    from sklearn.preprocessing import FunctionTransformer

    model = pipeline.make_pipeline(FunctionTransformer(pd.DataFrame.copy), ORBoost()).fit(X, y)
    assert b"secret" not in page_of(model, X, y)

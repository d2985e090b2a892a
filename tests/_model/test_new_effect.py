"""A new kind of effect needs only its own class and its stage of the fit. This module has one."""

import io
import pickle
from dataclasses import replace
from typing import ClassVar

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from problems import draw, named, partition_of

from orboost import ORBoostCV, inspection, load
from orboost._model.declared import NOT_NEGATIVE
from orboost._model.effects.base import DerivedColumn, Effect
from orboost._model.effects.table import ByLevel, LevelTable, Table, touched
from orboost._model.graph import gather
from orboost._training.effects import fit
from orboost._training.effects.fitting import fixed
from orboost._utils.record import record

pd = pytest.importorskip("pandas")


@record
class Popularity(Effect):
    """The number of rows that each level has had."""

    KIND = "popularity"
    FIELDS: ClassVar = {"table": Table({"counts": ByLevel(NOT_NEGATIVE)})}

    table: LevelTable

    @property
    def columns(self):
        return [DerivedColumn("popularity", self.table.features)]

    def transform(self, rows):
        return {self.columns[0].key: self.table["counts"][self.table.codes(rows)]}

    def update(self, new):
        codes, indices = touched(self.table.codes(new.rows))
        counts = self.table["counts"][codes] + np.bincount(indices)
        return replace(self, table=self.table.with_rows(codes, counts=counts))

    def describe(self, feature):
        return ["a count"] if feature in self.table.features else []

    def to_onnx(self, graph, rows, schema):
        codes = self.table.codes_in_graph(graph, rows, schema)
        return {self.columns[0].key: gather(graph, self.table["counts"], codes)}


def fit_popularity(fitting):
    codes = partition_of(fitting.data).features.level_codes(1)
    counts = np.bincount(codes, minlength=fitting.data.schema.n_codes(1)).astype(np.float32)
    effect = Popularity(LevelTable((1,), {"counts": counts}))
    return fitting.with_effect(effect, fixed({effect.columns[0].key: counts[codes][None]}))


@pytest.fixture
def fitted(monkeypatch):
    """Items are liked as much as they are common, and too rare for their own effects to show it."""
    monkeypatch.setattr(fit, "STAGES", [*fit.STAGES, fit_popularity])
    rng = np.random.default_rng(0)
    sizes = rng.choice([2, 6], 400)
    item, user = np.arange(400).repeat(sizes), rng.integers(0, 30, sizes.sum())
    X = pd.DataFrame({"user": named("u", user), "item": named("i", item)})
    y = draw(sizes[item] - 5 + rng.normal(size=30)[user], rng)
    return ORBoostCV(weak_learners=["tree"]).fit(X, y), X


def test_it_is_fitted_and_explained(fitted):
    model, X = fitted
    assert model._model.effects.indices["popularity", 1] in model._model.ensemble.trees.feature
    assert "a count" in inspection.columns(model)["note"][1]
    assert model.feature_importances_[1] > 0.4
    assert_allclose(model.predict_contributions(X).sum(axis=1), model.predict_potential(X))


def test_it_is_updated_saved_and_loaded(fitted):
    model, X = fitted
    new = pd.DataFrame({"user": "u0", "item": ["new"] * 6})
    model.update(new, [2] * 6)
    rows, file = pd.concat([X, new]), io.BytesIO()
    model.save(file)
    for twin in (load(io.BytesIO(file.getvalue())), pickle.loads(pickle.dumps(model))):
        (effect,) = twin._model.effects.of_kind(Popularity)
        assert effect.table["counts"][twin._schema.codes[1]["new"]] == 6
        assert_array_equal(twin.predict_proba(rows), model.predict_proba(rows))


def test_it_is_exported(fitted):
    runtime = pytest.importorskip("onnxruntime")
    from orboost.onnx import to_onnx

    model, X = fitted
    session = runtime.InferenceSession(to_onnx(model).SerializeToString())
    found = session.run(["potential"], {name: X[[name]].to_numpy(object) for name in X})
    assert_array_equal(found[0], model.predict_potential(X))

"""Pickles of things other than models: functions, errors, scorers and results."""

import pickle
from itertools import pairwise
from pathlib import Path

import orboost
from orboost import ORBoost, metrics, theory

RELEASED = Path(__file__).parents[1] / "saved" / "objects-0.1.0"


def released(name):
    return pickle.loads((RELEASED / f"{name}.pickle").read_bytes())


def test_a_released_scorer_opens_and_keeps_its_request(data):
    X, y = data
    model = ORBoost(n_estimators=2).fit(X, y)
    for scorer in (released("scorer"), pickle.loads(pickle.dumps(released("scorer")))):
        assert scorer(model, X, y) == -abs(model.predict(X) - y).mean()
        assert scorer._weight_request is True


def test_new_pickles_name_nothing_private(make_each, data):
    model = make_each().fit(*data)
    bound = theory.margin_bound(model, *data, margin=0.1)
    objects = [model, type(model), model.predict, bound, metrics.scorer("mae"), orboost.load]
    objects += [orboost.fit_thresholds, orboost.NotFittedError("why")]
    lines = pickle.dumps(objects, protocol=0).split(b"\n")
    paths = [line + b"." + name for line, name in pairwise(lines) if b"corboost" in line]
    assert len(paths) == 6
    assert not [path for path in paths if b"._" in path]

"""Problems that between them take every stage of a default fit, and what each must show."""

import io
import itertools

import numpy as np
import pytest
from problems import draw, named, parts_of, rating_log, reviews

from orboost.datasets import make_ordinal

pd = pytest.importorskip("pandas")

QUICK = {"n_estimators": 12, "cv": 3}


def table(n=3000):
    """Sorted by rank, so that partitions lack some; with gaps, a sparse column and odd weights."""
    X, y = make_ordinal(n, 6)
    rng = np.random.default_rng(0)
    X[::7, 1] = np.nan
    X[:, 5] = np.where(rng.random(n) < 0.1, rng.lognormal(size=n), 0)
    order = np.argsort(y, kind="stable")
    weights = rng.lognormal(size=n) * (rng.random(n) < 0.95)
    parameters = {"monotonic_cst": {3: 1}, "cost": "qwk", "class_weight": "balanced"}
    return X[order], y[order], {"sample_weight": weights}, parameters


def log(n=5000):
    X, y = rating_log(n, n_users=100, n_items=40)
    return X.assign(item=X["item"].str[1:].astype(int) * 7919 % 1009), y, {}, {}


def pairs(n=3000):
    rng = np.random.default_rng(0)
    shop, kind = rng.integers(0, 40, n), rng.integers(0, 4, n)
    X = pd.DataFrame({"shop": named("s", shop), "kind": named("k", kind), "x": rng.random(n)})
    return X, draw(2 * rng.normal(size=(40, 4))[shop, kind], rng), {}, {}


def prose(n=2000):
    X, y, _ = reviews(n)
    return X, y, {"groups": X["user"]}, {"text_features": ["text"]}


def varying(n=3000):
    rng = np.random.default_rng(0)
    X = rng.random((n, 3))
    y = np.digitize((1 + 8 * X[:, 0]) * rng.normal(size=n) + X[:, 1], [-2, 0, 2])
    return X, y, {}, {"varying_thresholds": True, "n_estimators": 40, "weak_learners": ["tree"]}


def wide(n=1700):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, 420)) * (rng.random((n, 420)) < np.linspace(1, 0.02, 420))
    return X, draw(2 * X[:, 3] + X[:, 300], rng), {"sample_weight": 1 + np.arange(n) % 3}, {}


def copies(n=2400):
    X, y = make_ordinal(n // 3)
    rows = np.random.default_rng(0).permutation(n) // 3
    return X[rows], y[rows], {}, {"weak_learners": ["stump", "perceptron", "linear"]}


def counts(n=600):
    rng = np.random.default_rng(0)
    X = np.column_stack(np.divmod(np.arange(n) // 4, 10)).astype(float)
    y = np.arange(n) % 4
    return X, y, {"sample_weight": rng.poisson(3 + y * X[:, 0] / 4), "groups": X[:, 1]}, {}


def few(n=8):
    return np.arange(2.0 * n).reshape(n, 2), np.arange(n) // 3, {}, {}


PROBLEMS = [table, log, pairs, prose, varying, wide, copies, counts, few]


def assert_took_its_stages(problem, model):
    kinds = {
        log: ["intercepts", "factors", "response_style", "widening"],
        prose: ["text"],
        pairs: ["intercepts"],
    }
    assert all(parts_of(model, kind) for kind in kinds.get(problem, []))
    assert (model._model.varying is not None) == (problem is varying)
    if problem is log:
        assert [table.features for table in parts_of(model, "intercepts")[0].tables][:2] == [
            (0,),
            (1,),
        ]
    if problem is pairs:
        assert (0, 1) in [table.features for table in parts_of(model, "intercepts")[0].tables]


def file_of(model):
    """The model file holds every bit of a model."""
    file = io.BytesIO()
    model.save(file)
    return file.getvalue()


def cut(values, bounds):
    """Into pieces of rows, at these shares of them."""
    starts = [round(share * len(values)) for share in (0, *bounds, 1)]
    rows = getattr(values, "iloc", values)
    return [rows[start:stop] for start, stop in itertools.pairwise(starts)]

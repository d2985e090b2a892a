"""Small problems, and ways to boost on them, for the tests of the kernels."""

import numpy as np
import pytest

from orboost import ORBoost, RankBoost, _core
from orboost._training.data.constraints import read_constraints
from orboost._training.data.partition import Given
from orboost._training.data.partition_set import in_process
from orboost._training.data.prepare import prepare
from orboost._training.encoding.encoders import learn_encoder, view_of
from orboost._training.engine.backend import LocalBackend
from orboost._training.engine.booster import Plan
from orboost._training.parameters import Parameters
from orboost._training.settings import Settings
from orboost.datasets import make_ordinal

UNSAMPLED = {"learning_rate": 1, "subsample": 1, "max_features": 1}


def model_for(loss, **parameters):
    return RankBoost(**parameters) if loss == "pairs" else ORBoost(loss=loss, **parameters)


def sample(seed, n=90, missing=False):
    rng = np.random.default_rng(seed)
    X, y = make_ordinal(n, 5, 4, noise=3, random_state=seed)
    X[:, 1] = X[:, 1].round(1)
    if missing:
        X[rng.random(X.shape) < 0.15] = np.nan
    return X, y - 1, 4 * rng.integers(1, 4, n) + rng.integers(0, 2, n)


def boost(X, y, weights, n_rounds, **settings):
    """The ensemble of a run with settings that no public parameter gives."""
    backend, own = LocalBackend(Given(X, y, weights), None, 1), Settings(n_rows=len(y), **settings)
    data = prepare(backend.train, None, Parameters(), "test")
    encoder = learn_encoder(
        view_of(own.learner, 255), data, read_constraints(Parameters(), data), 1
    )
    run = backend.start(
        data, Plan(encoder, own, data.train.totals, 0 * data.train.totals, own.seed), None
    )
    return run.advance(n_rounds, _core.EarlyStopping()).ensemble


def partition_of(data):
    (partition,) = in_process(data.train.partitions)
    return partition


def potentials(ensemble, X):
    found = np.empty(len(X))
    ensemble.fill(X, found)
    return found


def draw(score, rng, cuts=(-2, -0.7, 0.7, 2)):
    """Ranks from 0 that follow proportional odds."""
    return np.digitize(score + rng.logistic(size=len(score)), cuts)


def named(prefix, codes):
    return [f"{prefix}{code}" for code in codes]


def covered(model, X, y, **options):
    low, high = model.predict_interval(X, **options).T
    return ((low <= y) & (y <= high)).mean()


def rating_log(n, seed=0, taste=1.0, habit=1.0, n_users=150, n_items=60):
    """Users and items with effects and two factors. Some users never give the ranks 1 and 3."""
    pd = pytest.importorskip("pandas")
    fixed, rng = np.random.default_rng(0), np.random.default_rng(seed + 1)
    by_user, by_item = fixed.normal(size=(n_users, 3)), fixed.normal(size=(n_items, 3))
    user, item, x = rng.integers(0, n_users, n), rng.integers(0, n_items, n), rng.normal(size=n)
    product = (by_user[user, 1:] * by_item[item, 1:]).sum(axis=1)
    score = by_user[user, 0] + by_item[item, 0] + taste * product + x / 2 + rng.logistic(size=n)
    is_coarse = user < habit * n_users / 2
    y = np.where(
        is_coarse, 2 * np.digitize(score, [-1.6, 1.6]), np.digitize(score, [-2.4, -0.8, 0.8, 2.4])
    )
    return pd.DataFrame({"user": named("u", user), "item": named("i", item), "x": x}), y


def timed_log(n, seed=0):
    """Users who come for a while and whose mood wanders, on items that stay. Times are whole days."""
    pd = pytest.importorskip("pandas")
    rng, day = np.random.default_rng(seed), np.arange(n) // 10
    user, item, x = day // 3 + rng.integers(0, 12, n), rng.integers(0, 60, n), rng.normal(size=n)
    mood = 1.5 * rng.normal(size=user.max() + 1)[user] + np.sin(day / 6 + 7 * user)
    X = pd.DataFrame({"user": named("u", user), "item": named("i", item), "x": x, "day": day})
    return X, draw(mood + rng.normal(size=60)[item] + x / 2, rng)


GOOD = ["wonderful", "Wonderfully", "good", "moving", "отличный", "好"]
BAD = ["boring", "bored", "bad", "awful", "ужасный", "差"]
FILLER = ["the", "film", "was", "and", "plot", "acting", "very", "a", "it's", ",", "!", "映画"]


def reviews(n, n_users=100, n_items=40, seed=0):
    """A frame of users, items, prose and a number; ranks; and each column's true effect on each row."""
    pd = pytest.importorskip("pandas")
    fixed, rng = np.random.default_rng(0), np.random.default_rng(seed + 1)
    by_user, by_item = fixed.normal(size=n_users), fixed.normal(0, 0.6, n_items)
    users, items, mood = rng.integers(0, n_users, n), rng.integers(0, n_items, n), rng.random(n)
    good = rng.random((n, 3)) < mood[:, None]
    words = np.where(good, rng.choice(GOOD, (n, 3)), rng.choice(BAD, (n, 3)))
    words = rng.permuted(np.column_stack([words, rng.choice(FILLER, (n, 5))]), axis=1)
    X = pd.DataFrame({
        "user": [f"u{i}" for i in users],
        "item": [f"i{i}" for i in items],
        "text": [" ".join(own) for own in words],
        "price": rng.normal(size=n),
    })  # fmt: skip
    parts = np.column_stack([by_user[users], by_item[items], good.sum(axis=1) - 1.5, X.price / 2])
    return X, np.digitize(parts.sum(axis=1) + rng.normal(0, 0.4, n), [-1.5, -0.5, 0.5, 1.5]), parts


def parts_of(model, kind):
    """A fitted estimator's effects or adjustments of one kind."""
    return [part for part in model._model.parts if kind == part.KIND]


def intercepts_of(model):
    """The tables of a fitted estimator's random intercepts."""
    effects = parts_of(model, "intercepts") + parts_of(model, "recency")
    return [table for effect in effects for table in effect.tables]

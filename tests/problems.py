"""Small problems, and ways to boost on them, for the tests of the kernels."""

import numpy as np

from orboost import ORBoost, RankBoost, _core
from orboost._training.backend import LocalBackend
from orboost._training.booster import Plan
from orboost._training.dataset import prepare
from orboost._training.encoders import learn_encoder, view_of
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
    return X, y - 1, rng.integers(1, 4, n) + rng.integers(0, 2, n) / 4


def boost(X, y, weights, n_rounds, **settings):
    """The ensemble of a run with settings that no public parameter gives."""
    backend, own = LocalBackend((X, y, weights), None, 1), Settings(n_rows=len(y), **settings)
    data = prepare(backend.train, None, Parameters(), "test")
    encoder = learn_encoder(view_of(own.learner, 255), data, None, 1)
    run = backend.start(Plan(encoder, own, data.train.totals, 0 * data.train.totals), None)
    return run.advance(n_rounds, _core.EarlyStopping()).ensemble


def potentials(ensemble, X):
    found = np.empty(len(X))
    ensemble.kernel(X, found)
    return found

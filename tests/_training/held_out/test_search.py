"""Trees that search a sample of the rows and of the columns."""

from types import SimpleNamespace as Namespace

import numpy as np
import oracles
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from problems import boost, draw, potentials, sample

from orboost import ORBoostCV, _core
from orboost._training.engine.booster import BoosterWorker
from orboost._training.held_out import search


@pytest.mark.parametrize("is_packed", [False, True])
def test_splits_come_from_some_strata_and_leaves_from_all_the_rows(is_packed, monkeypatch):
    monkeypatch.setattr("orboost._training.settings._PACKED_ROWS", (0, 10**6 * is_packed))
    X, y, s = sample(3, 1200)
    X = X.round(2)
    ensemble = boost(X, y, s, 1, max_depth=1, searched_strata=3)
    up, down = oracles.gradient_halves(np.zeros(len(y)), y, s, 4, "all")
    neg_gradient, hessian = up - down, up + down
    right = X[:, ensemble.trees.feature[0]] > ensemble.trees.cut[0]
    ridge = 3 * hessian.sum() / s.sum()
    steps = [neg_gradient[rows].sum() / (hessian[rows].sum() + ridge) for rows in (~right, right)]
    assert_allclose(potentials(ensemble, X), np.take(steps, right), atol=1e-9)
    assert_array_equal(ensemble.trees.weights, [s[~right].sum(), s[right].sum()])

    def is_best_on(rows):
        ridge = 3 * hessian[rows].sum() / (s.sum() * 3 / _core.STRATA)

        def worth(side):
            return sum(
                neg_gradient[rows][r].sum() ** 2 / (hessian[rows][r].sum() + ridge)
                for r in (side, ~side)
            )

        return worth(right[rows]) > max(map(worth, oracles.partitions(X[rows]))) * (1 - 1e-6)

    strata = _core.hash_rows(1, 0, len(y)).astype(int) % _core.STRATA
    found = [is_best_on((strata - first) % _core.STRATA < 3) for first in range(_core.STRATA)]
    assert 1 <= sum(found) <= 6


def tunings(X, y, monkeypatch, **parameters):
    seen, advance = [], BoosterWorker.advance

    def noted(self, n_rounds, stopping, tuning):
        seen.extend([tuning] * (self.plan.fold == 0))
        return advance(self, n_rounds, stopping, tuning)

    monkeypatch.setattr(BoosterWorker, "advance", noted)
    monkeypatch.setattr(search, "_FEWEST_ROWS", 400)
    model = ORBoostCV(weak_learners=["tree"], cv=2, n_jobs=1, **parameters).fit(X, y)
    return seen, model


def test_the_sample_grows_once_its_gains_are_mostly_noise_and_idle_columns_are_drawn_less(
    monkeypatch,
):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(16_000, 20))
    seen, _ = tunings(X, draw(3 * X[:, 0] + 2 * X[:, 1] * X[:, 2], rng), monkeypatch)
    strata = [tuning.settings["searched_strata"] for tuning in seen]
    assert strata == sorted(strata)
    assert strata[0] == strata[1] == 2 < 10 < strata[-1] <= 22
    assert (seen[3].column_shares[:3] == 1).all()
    assert 0.25 <= seen[3].column_shares[3:].mean() < 0.6


def test_a_column_whose_share_is_zero_is_never_used(monkeypatch):
    X, y, _ = sample(0, 1000)
    monkeypatch.setattr(
        "orboost._training.held_out.runs.column_shares", lambda *_: np.array([1.0, 0, 1, 0, 1])
    )
    _, model = tunings(X, y, monkeypatch, n_estimators=40)
    trees = model._model.ensemble.trees
    assert {1, 3} <= set(trees.between(0, 10).feature)
    assert set(trees.between(10, len(trees) // 2).feature) == {0, 2, 4}


@pytest.mark.parametrize("given", [{"subsample": 0.9}, {"max_features": 0.9}])
def test_a_fit_whose_sampling_the_user_set_is_not_sampled_further(given, monkeypatch):
    X, y, _ = sample(0, 4000)
    seen, _ = tunings(X, y, monkeypatch, n_estimators=30, **given)
    assert len(seen) == 3
    assert {(tuning.settings["searched_strata"], tuning.column_shares) for tuning in seen} == {
        (0, None)
    }


def test_columns_that_all_matter_are_all_kept():
    used = np.tile(np.arange(40), 6)
    latest = [Namespace(ensemble=Namespace(trees=Namespace(feature=used)))]
    assert (search.column_shares(None, latest, 40) == 1).all()

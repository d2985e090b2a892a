"""What any model can do with held-out rows: recalibrate, with_cost and intervals by rank."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from orboost import ORBoost, ORBoostCV, RankBoost, metrics


def rows(n, seed, cuts=(-2, 0, 2), noise=1.0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 3))
    return X, np.digitize(2 * X[:, 0] + noise * rng.logistic(size=n), cuts)


def coverage_by_rank(intervals, y):
    covered = (intervals[:, 0] <= y) & (y <= intervals[:, 1])
    return np.bincount(y, covered) / np.bincount(y)


def test_a_recalibrated_copy_fits_the_new_rows_with_the_same_potential(make_each):
    drifted = {"cuts": (0, 2, 4), "noise": 2}
    model, (X, y) = make_each().fit(*rows(600, 0)), rows(6000, 2, **drifted)
    before = model.predict_proba(X)
    twin = model.recalibrate(*rows(3000, 1, **drifted))
    assert type(twin) is type(model)
    assert_array_equal(model.predict_proba(X), before)
    assert_array_equal(twin.predict_potential(X), model.predict_potential(X))
    assert_allclose(twin.predict_proba(X).mean(axis=0), np.bincount(y) / len(y), atol=0.025)
    assert metrics.mae(y, twin.predict(X)) < 0.8 * metrics.mae(y, model.predict(X))
    low, high = twin.predict_interval(X).T
    assert 0.88 < ((low <= y) & (y <= high)).mean() < 0.92
    assert_array_equal(pickle.loads(pickle.dumps(twin)).predict(X), twin.predict(X))


def test_recalibrating_treats_weights_as_counts_and_keeps_the_cost():
    model, (X, y) = ORBoost(n_estimators=20, cost="qwk").fit(*rows(500, 0)), rows(300, 1)
    counts = np.arange(300) % 3
    weighted = model.recalibrate(X, y, counts)
    repeated = model.recalibrate(X.repeat(counts, axis=0), y.repeat(counts))
    assert_allclose(weighted.predict_proba(X), repeated.predict_proba(X), atol=1e-12)
    assert_array_equal(weighted.thresholds_, weighted.with_cost("qwk").thresholds_)
    assert_allclose(
        model.recalibrate(X, y, np.full(300, 1e-9)).thresholds_, model.recalibrate(X, y).thresholds_
    )


def test_recalibrating_names_what_is_wrong_with_the_rows():
    model, (X, y) = ORBoost(n_estimators=5).fit(*rows(300, 0)), rows(300, 1)
    for arguments, message in [
        ((X, y[:5]), "300 rows, and y has 5"),
        ((X, y + 1), "4"),
        ((X, 0 * y), "one"),
        ((X, y, 0 * y), "zero for every row"),
        ((X[y < 3], y[y < 3]), "y lacks the ranks 3"),
        ((X, 3 - y), "rank falls"),
        (rows(300, 0), "training rows"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.recalibrate(*arguments)
    few = np.flatnonzero(y < 3)[:25]  # so few may lack a rank by chance
    assert model.recalibrate(X[few], y[few]).predict_proba(X)[:, 3].mean() > 0.01


@pytest.mark.parametrize("kind", [ORBoost, RankBoost])
def test_with_cost_gives_what_a_fit_with_that_cost_would(kind):
    def fit(**own):
        return kind(n_estimators=20, **own).fit(*rows(500, 0), eval_set=rows(400, 1))

    X, model = rows(400, 1)[0], pickle.loads(pickle.dumps(fit()))
    assert_array_equal(model.with_cost("qwk").predict(X), fit(cost="qwk").predict(X))
    assert_array_equal(
        model.with_cost("qwk").with_cost(None).thresholds_, fit(cost=None).thresholds_
    )
    trial = kind().fit(*rows(500, 0)).with_cost("mse")
    assert trial.cost == "mse"
    assert_array_equal(trial.thresholds_, kind(cost="mse").fit(*rows(500, 0)).thresholds_)


def test_intervals_by_rank_cover_a_rare_rank():
    rare = {"cuts": (-2, 0, 7), "noise": 2}
    model = ORBoostCV(weak_learners=["linear"], ranks=range(5)).fit(*rows(8000, 0, **rare))
    X, y = rows(30000, 1, **rare)
    assert coverage_by_rank(model.predict_interval(X), y)[3] < 0.5
    intervals = model.predict_interval(X, by_rank=True)
    assert coverage_by_rank(intervals, y).min() > 0.87
    assert intervals.max() == 3  # no row has had rank 4
    assert np.diff(intervals).mean() < 2.6


def test_out_of_fold_probabilities_are_honest_and_stay_as_they_were():
    X, y = rows(600, 0, noise=3)
    model = ORBoostCV(weak_learners=["deep_tree"], cv=3).fit(X, y)
    test_X, test_y = rows(5000, 1, noise=3)
    out_of_fold = metrics.rps(y, model.oof_proba_)
    assert abs(out_of_fold - metrics.rps(test_y, model.predict_proba(test_X))) < 0.04
    assert out_of_fold > metrics.rps(y, model.predict_proba(X)) + 0.04
    for twin in (pickle.loads(pickle.dumps(model)), model.recalibrate(test_X, test_y)):
        assert_array_equal(twin.oof_proba_, model.oof_proba_)
    assert not hasattr(ORBoostCV(), "oof_proba_")

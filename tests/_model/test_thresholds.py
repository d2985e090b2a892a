import numpy as np
import oracles
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from orboost import ORBoost, ORBoostCV, RankBoost, fit_thresholds
from orboost.datasets import make_ordinal

COSTS = ["mae", "mse", "error_rate", "amae", "qwk"]


@pytest.mark.parametrize("cost", [*COSTS, "matrix"])
def test_thresholds_equal_brute_force_with_ties_and_weights(cost):
    rng = np.random.default_rng(0)
    for _ in range(60):
        n, n_ranks = rng.integers(3, 14), rng.integers(2, 5)
        scores, y = rng.integers(0, 6, n) / 3, np.append([0, 1], rng.integers(0, n_ranks, n - 2))
        weights = rng.choice([1, 2, 0.3], n)
        own = rng.normal(size=(n_ranks, n_ranks)) if cost == "matrix" else cost
        cuts = fit_thresholds(scores, y, cost=own, sample_weight=weights, ranks=range(n_ranks))
        assert cuts.shape == (n_ranks - 1,)
        assert np.isfinite(cuts).all()
        assert (np.diff(cuts) >= 0).all()
        best = min(
            oracles.total_cost(own, y, a, weights) for a in oracles.assignments(scores, n_ranks)
        )
        found = oracles.total_cost(own, y, np.searchsorted(cuts, scores, "right"), weights)
        assert_allclose(found, best, atol=1e-9)


def test_cuts_lie_midway_and_ignore_rows_of_no_weight():
    cuts = fit_thresholds([0, 1, 2, 3, 7], [1, 1, 1, 2, 3], sample_weight=[1, 1, 0, 1, 1])
    assert_array_equal(cuts, [2, 5])


@pytest.mark.parametrize("scores", [[1, np.nextafter(1, 2)], [-1.7e308, 1.7e308], [0, 5e-324]])
def test_neighbouring_and_extreme_scores_are_parted(scores):
    cuts = fit_thresholds(scores, [1, 2], ranks=[0, 1, 2, 3])
    assert np.isfinite(cuts).all()
    assert_array_equal(np.searchsorted(cuts, scores, "right"), [1, 2])


def test_more_than_sixty_four_ranks():
    y = np.random.default_rng(0).permutation(200)
    assert_array_equal(fit_thresholds(y, y), np.arange(199) + 0.5)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"cost": np.ones((2, 2))}, r"shape \(2, 2\).*3 ranks"),
        ({"cost": np.full((3, 3), np.nan)}, "NaN"),
        ({"cost": "kappa"}, "cost must be one of"),
        ({"scores": [0, np.nan, 1]}, "scores must be finite"),
        ({"scores": [0, 1]}, "2 values.*3 labels"),
        ({"scores": ["a", "b", "c"]}, "scores must hold numbers"),
        ({"y": [1, 1, 1]}, "one rank"),
        ({"sample_weight": [1, -1, 1]}, "negative"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fit_thresholds(**{"scores": [0, 1, 2], "y": [1, 2, 3], **arguments})


@pytest.mark.parametrize("kind", [ORBoost, RankBoost])
@pytest.mark.parametrize("cost", COSTS)
@pytest.mark.parametrize("held_out", [False, True])
def test_an_estimators_cost_moves_its_thresholds_and_not_its_probabilities(kind, cost, held_out):
    X, y = make_ordinal(600, 5, 4, noise=3)
    eval_set = (X[400:], y[400:]) if held_out else None
    plain, model = (
        kind(n_estimators=20, calibrate=False, **own).fit(X[:400], y[:400], eval_set=eval_set)
        for own in ({}, {"cost": cost})
    )
    rows, labels = eval_set or (X[:400], y[:400])
    assert_allclose(
        model.thresholds_, fit_thresholds(model.predict_potential(rows), labels, cost=cost)
    )
    if held_out:
        assert_array_equal(model.predict_proba(X), plain.predict_proba(X))


def test_costly_underestimates_are_avoided_without_training_again():
    X, y = make_ordinal(4000, 6, 5, noise=2)
    gap = np.subtract.outer(np.arange(5), np.arange(5))
    cost = np.where(gap > 0, 10 * gap, -gap)
    model = ORBoostCV().fit(X[:1000], y[:1000])
    before = model.thresholds_.copy()
    careful = model.with_cost(cost)
    costs = [cost[y[1000:] - 1, m.predict(X[1000:]) - 1].mean() for m in (careful, model)]
    assert costs[0] < 0.7 * costs[1]
    assert_array_equal(model.thresholds_, before)
    assert_array_equal(careful.predict_proba(X), model.predict_proba(X))
    assert_array_equal(
        careful.thresholds_, ORBoostCV(cost=cost).fit(X[:1000], y[:1000]).thresholds_
    )
    assert_array_equal(careful.with_cost(None).thresholds_, before)

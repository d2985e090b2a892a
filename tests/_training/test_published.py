"""The paper's algorithms: their properties, and the authors' own results."""

import numpy as np
import pytest
from conftest import LEARNERS
from numpy.testing import assert_allclose, assert_array_equal

from orboost import ORBoost, RankBoost
from orboost.datasets import make_ordinal

EXACT = {"weak_learner": "stump", "max_bins": None}


def test_stumps_match_the_authors_recorded_results(suite):
    import pandas as pd

    for row in pd.read_csv(suite.folder / "original_stumps.csv").to_dict("records"):
        split, is_pairwise = suite.split(row["name"], 0), row["algorithm"] == "rankboost_ae"
        model = RankBoost() if is_pairwise else ORBoost(loss=row["algorithm"].split("_")[1])
        model.set_params(n_estimators=row["rounds"], **EXACT).fit(split.X, split.y)
        assert_allclose(
            np.abs(model.predict(split.X) - split.y).mean(), row["train_mae"], atol=1e-4
        )
        potentials = [row[f"potential_{i}"] for i in range(5)]
        assert_allclose(model.predict_potential(split.X[:5]), potentials, atol=1e-4)
        if not is_pairwise:
            assert_allclose(
                model.thresholds_, [row[f"threshold_{k}"] for k in range(1, 10)], atol=1e-4
            )


@pytest.mark.parametrize("seed", range(3))
def test_thresholds_match_a_live_run_of_the_authors_program(seed):
    authors = pytest.importorskip("skordinal.classifiers")
    X, y = make_ordinal(500, 6, 7, noise=2, random_state=seed)
    theirs = authors.ORBoost(loss_form="full", n_estimators=300).fit(X, y)
    ours = ORBoost(n_estimators=300, **EXACT).fit(X, y)
    assert_allclose(ours.thresholds_, theirs.thresholds_, rtol=0, atol=1e-7)


def test_relabelling_changes_nothing(make, data):
    X, y = data
    primes = np.array([0, 2, 3, 5, 7])
    first, second = make().fit(X, y), make().fit(X, primes[y])
    assert_array_equal(first.predict_potential(X), second.predict_potential(X))
    assert_array_equal(primes[first.predict(X)], second.predict(X))


@pytest.mark.parametrize("loss", ["all", "lr", "logit", "pairs"])
@pytest.mark.parametrize("learner", LEARNERS)
def test_the_loss_never_rises_and_thresholds_stay_ordered(loss, learner):
    X, y = make_ordinal(300, 5, 8, noise=3)
    model = RankBoost() if loss == "pairs" else ORBoost(loss=loss)
    model.set_params(weak_learner=learner, n_estimators=150, subsample=1).fit(X, y)
    losses = model.history_["train_loss"]
    assert (np.diff(losses) <= 1e-10).all()
    assert losses[-1] < 0.9 * losses[0]
    assert (np.diff(model._model.history.thresholds) >= 0).all()


def test_margins_up_to_zero_count_the_absolute_error(make, data):
    X, y = data
    model = make().fit(X, y)
    margins = model.margins(X, y)
    assert_array_equal((margins <= 0).sum(axis=1), np.abs(model.predict(X) - y))
    assert np.abs(margins).max() <= 1


def test_with_two_ranks_the_step_is_adaboosts():
    X, y = make_ordinal(200, 5, 2, noise=3)
    model = ORBoost(n_estimators=8, **EXACT).fit(X, y)
    stages, signs = list(model.staged_predict_potential(X)), 2 * y - 3
    for before, after, threshold in zip(
        stages, stages[1:], model._model.history.thresholds, strict=False
    ):
        weights = np.exp(-signs * (before - threshold))
        error = np.average(np.sign(after - before) != signs, weights=weights)
        assert_allclose(np.abs(after - before), 0.5 * np.log((1 - error) / error), atol=1e-9)


@pytest.mark.parametrize("loss", ["all", "lr", "logit", "pairs"])
@pytest.mark.parametrize("learner", LEARNERS)
@pytest.mark.parametrize("flipped", [False, True])
def test_separable_data_ends_in_a_finite_model(loss, learner, flipped):
    X, y = np.arange(24.0)[:, None], np.arange(24) // 8
    if flipped:
        X[-1], y[-1] = 1e6, 0
    model = RankBoost() if loss == "pairs" else ORBoost(loss=loss)
    model.set_params(weak_learner=learner, n_estimators=20000, max_depth=2).fit(X, y)
    for values in (model.predict_potential(X), model.thresholds_, model.predict_proba(X)):
        assert np.isfinite(values).all()
    assert np.isfinite(model.history_["train_loss"]).all()
    if not flipped:
        assert_array_equal(model.predict(X), y)

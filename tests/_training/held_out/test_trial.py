"""A single run is calibrated on rows that it has not seen, however its rounds were set."""

import io

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from problems import covered

from orboost import ORBoost, ORBoostCV, RankBoost, fit_thresholds, load, metrics
from orboost._training import fit
from orboost.datasets import make_ordinal

pytestmark = pytest.mark.filterwarnings("error::orboost.DataWarning")

ALL_X, ALL_Y = make_ordinal(4500, noise=3)
X, Y, NEW_X, NEW_Y = ALL_X[:500], ALL_Y[:500], ALL_X[1500:], ALL_Y[1500:]
MORE = ALL_X[500:1500], ALL_Y[500:1500]
OVERFIT = {"n_estimators": 200, "learning_rate": 0.5}


def assert_honest(model):
    assert 0.86 < covered(model, NEW_X, NEW_Y) < 0.94
    assert metrics.log_loss(NEW_Y, model.predict_proba(NEW_X)) < 0.9 * np.log(5)


def test_fixed_rounds_are_calibrated_and_keep_their_potential(make_run):
    model = make_run(**OVERFIT).fit(X, Y)
    assert_honest(model)
    plain = make_run(**OVERFIT, calibrate=False).fit(X, Y)
    assert_array_equal(model.predict_potential(NEW_X), plain.predict_potential(NEW_X))
    if isinstance(model, ORBoost) or model.weak_learner != "tree":
        assert_array_equal(model.thresholds_, plain.thresholds_)


def test_published_rankboost_keeps_the_thresholds_of_its_training_rows():
    model = RankBoost(weak_learner="stump", n_estimators=100).fit(X, Y)
    assert_allclose(model.thresholds_, fit_thresholds(model.predict_potential(X), Y))
    assert_array_equal(model.with_cost("mse").with_cost("mae").thresholds_, model.thresholds_)


def test_a_cost_moves_the_thresholds_as_far_as_new_rows_would():
    gap = np.subtract.outer(np.arange(5), np.arange(5))
    cost = np.where(gap > 0, 10 * gap, -gap)
    model = ORBoost(**OVERFIT, cost=cost).fit(X, Y)
    found, best = (
        cost[NEW_Y - 1, own.predict(NEW_X) - 1].mean() for own in (model, model.recalibrate(*MORE))
    )
    assert found < 1.1 * best
    assert_array_equal(ORBoost(**OVERFIT).fit(X, Y).with_cost(cost).thresholds_, model.thresholds_)


@pytest.mark.parametrize("parameters", [{}, OVERFIT, {"early_stopping_rounds": 10}], ids=repr)
@pytest.mark.parametrize(
    "rows",
    [np.arange(500), np.arange(100), np.arange(900), 500 + np.flatnonzero(MORE[1] < 4), np.arange(500, 512)],
    ids=["the same", "a part", "all the data", "lacks ranks", "tiny"],
)  # fmt: skip
def test_an_eval_set_that_does_not_stand_for_new_rows_is_only_watched(parameters, rows):
    model = ORBoost(**parameters).fit(X, Y, eval_set=(ALL_X[rows], ALL_Y[rows]))
    assert_honest(model)
    assert len(model.history_["eval_loss"]) == model.n_estimators_


def test_rows_that_equal_training_rows_by_chance_still_calibrate():
    coarse = np.floor(3 * (ALL_X[:, :4] - ALL_X.min()) / np.ptp(ALL_X))
    held_out = coarse[500:1500], MORE[1]
    model = ORBoost(n_estimators=20).fit(coarse[:500], Y, eval_set=held_out)
    for own in (model, model.recalibrate(*held_out)):
        assert own._model.calibration.held_out.counts.sum() == pytest.approx(1000)


@pytest.mark.parametrize("kind", [ORBoost, ORBoostCV])
def test_a_loaded_model_refuses_to_recalibrate_on_its_training_rows(kind):
    file = io.BytesIO()
    kind(n_estimators=10).fit(X, Y).save(file)
    model = load(io.BytesIO(file.getvalue()))
    with pytest.raises(ValueError, match="training rows.*held-out rows"):
        model.recalibrate(ALL_X[:800], ALL_Y[:800])


def test_a_run_that_a_callback_stops_is_calibrated():
    assert_honest(ORBoost(learning_rate=0.02).fit(X, Y, callback=lambda done, _: done == 25))


@pytest.mark.parametrize("later", [slice(0, 500), slice(300, 1500), slice(500, 1500)])
def test_a_warm_start_is_calibrated(later):
    model = ORBoost(n_estimators=100, learning_rate=0.5, warm_start=True).fit(X, Y)
    assert_honest(model.set_params(n_estimators=200).fit(ALL_X[later], ALL_Y[later]))


def test_a_small_run_on_many_rows_needs_no_trial(monkeypatch):
    monkeypatch.setattr(fit, "run_fixed_rounds", None)
    many = make_ordinal(20_000, noise=3, random_state=1)
    assert_honest(ORBoost(n_estimators=40, max_depth=3, learning_rate=0.3).fit(*many))


@pytest.mark.parametrize("kind", [ORBoost, RankBoost, ORBoostCV])
def test_with_too_few_rows_an_interval_is_every_rank_and_no_rank_is_sure(kind):
    x, y = np.arange(9.0)[:, None], np.arange(9) // 3
    model = kind().fit(x, y)
    assert_array_equal(model.predict(x), y)
    assert (model.predict_interval(x, 0.5) == [0, 2]).all()
    assert 0.05 < model.predict_proba(x).min() < model.predict_proba(x).max() < 0.8


def test_without_calibration_what_needs_it_names_the_ways_out():
    model = ORBoost(calibrate=False).fit(X, Y)
    assert model.n_estimators_ == 600
    file = io.BytesIO()
    model.save(file)
    for own in (model, load(io.BytesIO(file.getvalue()))):
        for call in (own.predict_proba, own.predict_cumulative_proba, own.predict_interval):
            with pytest.raises(ValueError, match="calibrate=True.*recalibrate"):
                call(X)
        with pytest.raises(ValueError, match="with_cost.*calibrate=True.*recalibrate"):
            own.with_cost("mse")
    assert_honest(model.recalibrate(*MORE))
    assert_honest(ORBoost(calibrate=False).fit(X, Y, eval_set=MORE))

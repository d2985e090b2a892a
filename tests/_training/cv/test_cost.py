"""What keeps the default model light, and wide data quick."""

import tracemalloc
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from orboost import ORBoostCV, metrics
from orboost._training.cv.blend import _priced_weights
from orboost._training.cv.family import is_hopeless
from orboost._training.held_out.runs import BestRound
from orboost._training.held_out.scores import HeldOut
from orboost._training.held_out.stopping import best_check
from orboost.datasets import make_ordinal

RNG = np.random.default_rng(0)
TRUTH, NOISE = RNG.normal(size=(2, 10_000))
RANKS = np.digitize(2 * TRUTH + RNG.logistic(size=10_000), [-1, 1])
HELD_OUT = HeldOut(
    np.arange(10_000), np.zeros(10_000, int), RANKS, np.ones(10_000), np.bincount(RANKS)
)


@pytest.mark.parametrize(
    ("blur", "cost", "stays"), [(0.08, 500, True), (0.08, 50_000, False), (0.5, 50_000, True)]
)
def test_a_family_stays_only_if_its_gain_is_worth_its_cost(blur, cost, stays):
    potentials = np.array([TRUTH + blur * NOISE, TRUTH - blur * NOISE])
    assert (_priced_weights(potentials, [300, cost], HELD_OUT)[1] > 0) == stays


def at_best(potential):
    score, losses = HELD_OUT.score(potential)
    return BestRound(1, score, losses, potential, 0.0)


def rounds_run(blur, rival=None, held_out=None):
    steps = []

    def advance(n_rounds):
        steps.append(n_rounds)
        now = at_best(TRUTH + blur(sum(steps)) * NOISE)
        return now.score, now

    gives_up = None if rival is None else partial(is_hopeless, held_out, at_best(rival))
    return best_check(advance, 10_000, None, gives_up)[0], sum(steps)


def test_a_run_stops_where_more_rounds_buy_almost_nothing():
    kept, ran = rounds_run(lambda rounds: 0.3 + 5 / rounds)  # it would gain for ever
    assert 200 < kept < ran < 3000


def test_a_family_that_is_far_behind_stops_early_unless_it_is_catching_up():
    assert rounds_run(lambda rounds: 1.5 - rounds / 2000, rival=TRUTH)[1] == 40
    assert rounds_run(lambda rounds: 30 / rounds, rival=TRUTH)[1] > 200


def test_a_family_that_is_close_behind_goes_on_only_if_it_adds_to_the_best():
    def blur(rounds):
        return 0.4 - rounds / 4000

    assert rounds_run(blur, rival=TRUTH + 0.1 * NOISE, held_out=HELD_OUT)[1] == 40
    assert rounds_run(blur, rival=TRUTH - 0.1 * NOISE, held_out=HELD_OUT)[1] > 200


def wide(n, width, seed=0):
    X = np.random.default_rng(seed).normal(size=(n, width))
    return X, np.digitize(2 * (X[:, 700] > 0.3) + X[:, 900] ** 2, [1, 2.2])


def test_trees_find_a_few_columns_among_thousands_in_little_memory():
    (X, y), (new_X, new_y) = wide(300, 3000), wide(500, 3000, 1)
    tracemalloc.start()
    model = ORBoostCV(n_estimators=60).fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert metrics.mae(new_y, model.predict(new_X)) < 0.15
    assert set(np.argsort(model.feature_importances_)[-2:]) == {700, 900}
    assert peak < 10 * X.nbytes


def test_a_fold_chooses_its_columns_without_its_held_out_rows():
    X, y = wide(100, 10_000)[0], np.arange(100) % 2
    model = ORBoostCV(weak_learners=["tree"], n_estimators=30).fit(X, y)
    assert metrics.concordance(y, model.oof_potential_) < 0.65


def test_wide_data_keeps_its_constraints_and_its_bits(threads_for_small_data):
    X, y = wide(200, 1000)
    first, second = (
        ORBoostCV(monotonic_cst={900: 1}, n_estimators=30, cv=2, n_jobs=n).fit(own, y)
        for own, n in [(X, 1), (pytest.importorskip("scipy.sparse").csr_array(X), 4)]
    )
    assert_array_equal(first.predict_proba(X), second.predict_proba(X))
    rows = np.tile(X[0], (50, 1))
    rows[:, 900] = np.linspace(-3, 3, 50)
    steps = np.diff(first.predict_potential(rows))
    assert steps.min() >= 0 < steps.max()


def test_a_fit_tells_the_blend_what_each_family_costs(monkeypatch):
    X, y = make_ordinal(600, noise=2)
    model = ORBoostCV(weak_learners=["tree", "linear"], n_estimators=200)
    assert min(model.fit(X, y).blend_.values()) > 0
    monkeypatch.setattr("orboost._training.cv.blend.priced", lambda score, size: size)
    assert model.fit(X, y).blend_["tree"] == 0

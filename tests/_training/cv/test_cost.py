"""What keeps the default model light, and wide data quick."""

import pickle
import tracemalloc
from types import SimpleNamespace as Namespace

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from problems import reviews

from orboost import ORBoost, ORBoostCV, metrics
from orboost._training.cv.blend import _penalised_weights
from orboost._training.engine import backend, booster, process
from orboost._training.held_out.runs import Rival, find_best_round
from orboost._training.held_out.scores import HeldOut
from orboost.datasets import make_ordinal

RNG = np.random.default_rng(0)
TRUTH, NOISE = RNG.normal(size=(2, 10_000))
RANKS = np.digitize(2 * TRUTH + RNG.logistic(size=10_000), [-1, 1])
HELD_OUT = HeldOut(
    np.arange(10_000), np.zeros(10_000, int), RANKS, np.ones(10_000), np.bincount(RANKS), 1.0
)


@pytest.mark.parametrize(
    ("blur", "cost", "stays"), [(0.08, 500, True), (0.08, 50_000, False), (0.5, 50_000, True)]
)
def test_a_family_stays_only_if_its_gain_is_worth_its_cost(blur, cost, stays):
    families = [family(TRUTH + blur * NOISE, 300), family(TRUTH - blur * NOISE, cost)]
    assert (_penalised_weights(families, HELD_OUT)[1] > 0) == stays


def family(potential, steps):
    return Namespace(potential=potential, ensemble=Namespace(steps=steps))


def rounds_run(blur, **race):
    """The rounds that are kept and that are run, if the potential's noise is blur(rounds)."""
    rates = []

    def advance(n_rounds):
        rates.extend([1] * n_rounds)
        return Namespace(potential=TRUTH + blur(len(rates)) * NOISE)

    runs = Namespace(
        validation=Namespace(held_out=HELD_OUT, patience=None), rates=rates,
        settings=Namespace(n_estimators=10_000), advance_to_one_level=advance, steps_a_round=5,
    )  # fmt: skip
    return find_best_round(runs, **race).rounds, len(rates)


def test_a_run_stops_where_more_rounds_buy_almost_nothing():
    kept, ran = rounds_run(lambda rounds: 0.3 + 5 / rounds)  # it would gain for ever
    assert 200 < kept < ran < 3000


def test_a_family_that_is_far_behind_stops_early_unless_it_is_catching_up():
    best = HELD_OUT.score([TRUTH])[0]
    assert rounds_run(lambda rounds: 1.5 - rounds / 2000, to_beat=best)[1] == 40
    assert rounds_run(lambda rounds: 30 / rounds, to_beat=best)[1] > 200


def test_a_later_family_goes_on_only_while_it_adds_to_the_blend():
    def blur(rounds):
        return 0.3 + 20 / rounds

    assert rounds_run(lambda rounds: -blur(rounds), rival=Rival(TRUTH, 2000))[1] <= 30
    assert rounds_run(blur, rival=Rival(TRUTH + 0.2 * NOISE, 2000))[1] == 20  # it gets no weight
    kept, _ = rounds_run(lambda rounds: 5 / rounds, rival=Rival(TRUTH + 0.3 * NOISE, 2000))
    assert kept > 60


@pytest.mark.parametrize("is_smooth", [False, True])
def test_with_many_rows_only_the_families_that_add_on_a_sample_see_them_all(is_smooth, monkeypatch):
    monkeypatch.setattr("orboost._training.cv.race._FEWEST_SAMPLE_ROWS", 1000)
    X = np.random.default_rng(0).normal(size=(6500, 6))
    y = np.digitize(np.abs(X.sum(axis=1)) if is_smooth else X[:, :2].max(axis=1), [0.5, 1, 2])
    model = ORBoostCV(weak_learners=["tree", "sigmoid", "linear"], cv=2, n_estimators=100).fit(X, y)
    rounds = dict(zip(model.cv_results_["family"], model.cv_results_["rounds"], strict=True))
    assert (rounds["sigmoid"] > 0) == (model.blend_["sigmoid"] > 0) == is_smooth
    assert rounds["tree"] > 0
    assert not np.isnan(model.oof_potential_).any()
    assert pickle.loads(pickle.dumps(model)).blend_ == model.blend_


@pytest.mark.parametrize("family", ["tree", "deep_tree", "sigmoid", "stump", "exact stump"])
def test_folds_share_their_columns_and_grow_what_each_would_alone(family, monkeypatch):
    X, y, _ = reviews(1500, 40, 30)
    shards, encode = [], booster.encode_rows
    monkeypatch.setattr(booster, "encode_rows", lambda *a: shards.append(encode(*a)) or shards[-1])
    model = ORBoostCV(weak_learners=[family], n_estimators=5, n_jobs=1)
    if family == "exact stump":
        model.set_params(weak_learners=["stump"], max_bins=None)
    together = model.fit(X, y, 1 + y % 2 / 3).oof_potential_
    (shard,) = shards
    n_own = np.count_nonzero(shard.stored[0] != shard.stored[1])
    assert 0 < n_own < len(shard.stored[0]) == len(shard.columns) - 4 * n_own
    start = backend.LocalBackend.start_folds
    monkeypatch.setattr(
        backend.LocalBackend,
        "start_folds",
        lambda self, data, plans, past: process.ThreadedRuns(
            [start(self, data, [plan], past).runs[0] for plan in plans], self.process
        ),
    )
    apart = model.fit(X, y, 1 + y % 2 / 3).oof_potential_
    if family == "deep_tree":  # its random cuts meet the rows in another order
        assert np.corrcoef(together, apart)[0, 1] > 0.9
    else:
        assert_array_equal(together, apart)


def test_a_sample_of_the_rows_is_scored_alike_on_any_threads(threads_for_small_data, monkeypatch):
    monkeypatch.setattr("orboost._training.data.dataset.sample_share", lambda rows, _: 900 / rows)
    X, y = make_ordinal(3000)
    one, many = (ORBoost(n_jobs=n, max_depth=2, learning_rate=0.5).fit(X, y) for n in (1, 15))
    assert 5 < one.n_estimators_ == many.n_estimators_
    assert_array_equal(one.predict_potential(X), many.predict_potential(X))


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
    monkeypatch.setattr("orboost._training.cv.blend.penalised_score", lambda score, size: size)
    assert model.fit(X, y).blend_["tree"] == 0

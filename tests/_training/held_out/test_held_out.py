"""Rows that are held out must stand for new ones, however the data is ordered, repeated or weighted."""

from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from orboost import ORBoost, ORBoostCV, RankBoost, metrics
from orboost.datasets import make_ordinal
from orboost.theory import training_bound

X, Y = make_ordinal(600, noise=3)
NEW_X, NEW_Y = make_ordinal(4000, noise=3, random_state=1)


@pytest.fixture(params=[ORBoost, RankBoost, ORBoostCV])
def kind(request):
    return request.param


def error(model, X=NEW_X, y=NEW_Y):
    return metrics.mae(y, model.predict(X))


@cache
def plain_error(kind):
    return error(kind().fit(X, Y))


def coverage(model):
    low, high = model.predict_interval(NEW_X).T
    return ((low <= NEW_Y) & (high >= NEW_Y)).mean()


@pytest.mark.parametrize("n", [60, 300, 3000])
@pytest.mark.parametrize("noise", [20, 1e6])
def test_on_a_weak_signal_the_default_is_no_worse_than_the_shares(kind, n, noise):
    X, y = make_ordinal(n + 4000, noise=noise)
    shares = np.tile(np.bincount(y[:n])[1:] / n, (4000, 1))
    loss = metrics.log_loss(y[n:], kind().fit(X[:n], y[:n]).predict_proba(X[n:]))
    assert loss < metrics.log_loss(y[n:], shares) + 0.005 + 3 / n


def test_automatic_rounds_follow_the_signal_and_then_take_all_the_rows():
    weak, strong = (ORBoost().fit(*make_ordinal(1000, noise=noise)) for noise in (20, 0.1))
    assert 3 * weak.n_estimators_ < strong.n_estimators_
    fixed = ORBoost(n_estimators=weak.n_estimators_).fit(*make_ordinal(1000, noise=20))
    assert_array_equal(weak.predict_potential(X), fixed.predict_potential(X))
    before = weak.predict_proba(X)
    weak.set_params(warm_start=True).fit(*make_ordinal(1000, noise=20))
    assert_array_equal(weak.predict_proba(X), before)


@pytest.mark.parametrize(
    "copies", [np.full(600, 3), np.where(Y == 5, 6, 1), np.arange(600) % 4 + 1]
)
def test_intervals_cover_when_rows_are_copied(kind, copies):
    order = np.random.default_rng(0).permutation(copies.sum())
    model = kind().fit(X.repeat(copies, axis=0)[order], Y.repeat(copies)[order])
    low, high = model.predict_interval(NEW_X).T
    weights = np.bincount(Y, copies)[NEW_Y]  # the promise is for rows that are drawn alike
    assert 0.86 < np.average((low <= NEW_Y) & (high >= NEW_Y), weights=weights) < 0.94


def test_survey_weights_give_sane_probabilities(kind):
    model = kind().fit(X, Y, 5000 * np.random.default_rng(0).lognormal(0, 0.5, 600))
    assert metrics.log_loss(NEW_Y, model.predict_proba(NEW_X)) < 1.3
    assert coverage(model) > 0.86


def test_one_very_heavy_row_leaves_the_other_ranks_predicted(kind):
    ranks = np.arange(500) // 100
    model = kind().fit(ranks[:, None], ranks, np.append(1e12, np.ones(499)))
    assert_array_equal(model.predict(ranks[:, None]), ranks)


@pytest.mark.parametrize(("n_cells", "size"), [(3, 1000), (40, 300), (10, 10**7)])
def test_a_table_of_counts_gives_about_the_model_of_its_rows(kind, n_cells, size):
    rng = np.random.default_rng(0)
    at_most = 1 / (1 + np.exp(rng.normal(size=(n_cells, 1)) - [-1.5, -0.5, 0.5, 1.5]))
    truth = np.diff(at_most, prepend=0, append=1)
    cells, counts = np.array([[f"dose {i}"] for i in range(n_cells)]), rng.multinomial(size, truth)
    table = cells.repeat(5, axis=0), np.tile(np.arange(5), n_cells), counts.ravel()
    model = kind().fit(*table)
    assert np.abs(model.predict_proba(cells) - truth).mean() < 0.02
    if kind is ORBoostCV:
        assert model.oof_potential_.shape == (5 * n_cells,)


def test_a_table_of_counts_keeps_its_many_levels_in_a_run_of_fixed_length():
    cells, y = np.array([[f"shop {i}"] for i in range(40)]), np.arange(40) % 3
    assert_array_equal(ORBoost(n_estimators=100).fit(cells, y, np.full(40, 30)).predict(cells), y)


def test_matched_pairs_in_order_give_as_good_a_model():
    X, y = make_ordinal(22_000, 5, 2, noise=0.5)
    rows = np.column_stack([np.flatnonzero(y == k)[:10_900] for k in (1, 2)]).ravel()
    model = ORBoostCV(weak_learners=["tree"]).fit(
        X[rows], y[rows], groups=np.arange(len(rows)) // 2
    )
    assert error(model, *make_ordinal(5000, 5, 2, noise=0.5, random_state=1)) < 0.06


def test_folds_in_time_are_levelled_on_the_rows_that_they_share():
    def rows(rng, time):
        X = rng.normal(size=(len(time), 4))
        X[:, 0] += 4 * (time - 0.5)
        score = X[:, 0] + 0.5 * X[:, 1] + 0.4 * rng.normal(size=len(X))
        return X, np.digitize(score, [-1.5, -0.5, 0.5, 1.5])

    folds, biases = [(range(stop), range(stop, stop + 500)) for stop in range(500, 3000, 500)], []
    for rng in map(np.random.default_rng, range(3)):
        model = ORBoostCV(cv=folds).fit(*rows(rng, np.linspace(0, 1, 3000)))
        later, truth = rows(rng, np.ones(5000))
        biases.append((model.predict(later) - truth).mean())
    assert abs(np.mean(biases)) < 0.085


@pytest.mark.parametrize("absent", [1, 3, 5])
@pytest.mark.parametrize("model", [ORBoost(), ORBoost(loss="logit"), RankBoost()], ids=repr)
def test_a_warm_start_on_a_batch_that_lacks_a_rank_keeps_it(model, absent):
    before = error(model.set_params(n_estimators=100, warm_start=False).fit(X, Y))
    shares = model.predict_proba(NEW_X).mean(axis=0)
    for n_estimators in (105, 110):
        model.set_params(n_estimators=n_estimators, warm_start=True).fit(
            X[absent != Y], Y[absent != Y]
        )
        assert error(model) < 1.05 * before
        assert_allclose(model.predict_proba(NEW_X).mean(axis=0), shares, atol=0.02)


@pytest.mark.parametrize("loss", ["all", "logit"])
def test_a_warm_start_remembers_its_best_round(loss):
    model = ORBoost(loss=loss, early_stopping_rounds=10, learning_rate=0.5, warm_start=True)
    rounds = [model.fit(X, Y, eval_set=(NEW_X, NEW_Y)).n_estimators_ for _ in range(3)]
    assert rounds == rounds[:1] * 3


@pytest.mark.parametrize("seed", range(4))
def test_the_order_of_rows_and_columns_hardly_matters(kind, seed):
    rng = np.random.default_rng(seed)
    rows = [
        np.argsort(Y),
        np.argsort(X[:, 3]),
        np.argsort(Y).reshape(5, -1).T.ravel(),
        rng.permutation(600),
    ][seed]
    columns = rng.permutation(10)
    model = kind().fit(X[rows][:, columns], Y[rows])
    assert_allclose(error(model, NEW_X[:, columns]), plain_error(kind), rtol=0.05)


@pytest.mark.parametrize("seed", range(3))
def test_without_sampling_neither_the_rows_order_nor_counts_for_copies_change_the_default_run(seed):
    rng = np.random.default_rng(seed)
    counts = rng.integers(1, 5, 600)
    copies = rng.permutation(np.arange(600).repeat(counts))
    weighted, copied = (
        ORBoost(subsample=1).fit(X, Y, counts),
        ORBoost(subsample=1).fit(X[copies], Y[copies]),
    )
    assert_allclose(weighted.predict_proba(NEW_X), copied.predict_proba(NEW_X), atol=1e-6)


def test_a_run_that_stops_early_does_not_favour_the_rare_ranks():
    X = np.random.default_rng(0).random((6000, 4))
    y = 2 - (X[:, 0] > 0.93) - (X[:, 0] > 0.975)
    model = ORBoost().fit(X[:3000], y[:3000])
    assert np.mean(model.predict(X[3000:]) != y[3000:]) < 0.01
    assert np.array_equal(list(model.staged_predict(X))[-1], model.predict(X))
    at_most_zero = (model.margins(X[:3000], y[:3000]) <= 0).sum(axis=1).mean()
    assert at_most_zero <= training_bound(model, 0)[-1]

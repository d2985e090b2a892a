import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from problems import partition_of

from orboost import ORBoost, ORBoostCV, metrics
from orboost._training.data.partition import Given, read_partition
from orboost._training.data.partition_set import LocalPartitions
from orboost._training.data.prepare import prepare
from orboost._training.held_out.splits import split
from orboost.datasets import make_ordinal


def folds_of(n, cv=5, groups=None):
    X, y = make_ordinal(n, 1, 4)
    partitions = LocalPartitions(read_partition(Given(X, y, None, groups)))
    data = prepare(partitions, None, ORBoostCV()._checked_parameters(), "test")
    data, folds = split(data, cv, Given(X, y, None, groups), 0)
    by_row = zip(
        folds.trains[:, partition_of(data).blocks],
        folds.tests[:, partition_of(data).blocks],
        strict=True,
    )
    return y, [(np.flatnonzero(train), np.flatnonzero(test)) for train, test in by_row]


def test_folds_are_stratified_and_hold_out_each_row_once():
    y, folds = folds_of(200)
    assert_array_equal(np.sort(np.concatenate([test for _, test in folds])), np.arange(200))
    for train, test in folds:
        assert_array_equal(np.bincount(y[test])[1:], 10)
        assert_array_equal(np.union1d(train, test), np.arange(200))
        assert len(train) == 160


@pytest.mark.parametrize("n_groups", [3, 40])
def test_a_group_is_never_on_both_sides(n_groups):
    groups = np.array([f"firm {i % n_groups}" for i in range(200)])
    folds = folds_of(200, groups=groups)[1]
    assert len(folds) == {3: 3, 40: 5}[n_groups]
    assert not any(set(groups[train]) & set(groups[test]) for train, test in folds)


def test_large_data_gets_fewer_folds():
    assert [len(folds_of(n)[1]) for n in (60_000, 600_000)] == [3, 2]


@pytest.mark.parametrize("n", [2, 3, 9, 10, 14])
def test_few_rows_are_never_refused(n):
    X, y = np.arange(n, dtype=float)[:, None], np.arange(n) * 2 // n
    model = ORBoostCV().fit(X, y)
    assert_array_equal(model.predict(X[[0, -1]]), [0, 1])
    assert model.predict_interval(X).shape == (n, 2)


def test_splitters_are_followed(data):
    selection = pytest.importorskip("sklearn.model_selection")
    X, y = data
    model = ORBoostCV(cv=selection.TimeSeriesSplit(3), n_estimators=10).fit(X, y)
    assert set(model.cv_results_["fold"]) == {0, 1, 2}
    assert_array_equal(np.isnan(model.oof_potential_), np.arange(200) < 50)
    model.set_params(cv=selection.GroupKFold(5)).fit(X, y, groups=np.arange(200) % 2)
    assert set(model.cv_results_["fold"]) == {0, 1}
    with pytest.raises(ValueError, match="groups"):
        model.fit(X, y)


def test_the_results_describe_the_fold_models(data):
    model = ORBoostCV(weak_learners=["stump", "sigmoid"], cv=3, n_estimators=30).fit(*data)
    results = model.cv_results_
    assert list(results["family"]) == ["stump"] * 3 + ["sigmoid"] * 3
    assert results["rounds"].max() <= 30
    assert (results["held_out_loss"] > 0).all()
    assert min(model.blend_.values()) >= 0
    assert_allclose(sum(model.blend_.values()), 1)
    used = [model.blend_[family] > 0 for family in results["family"]]
    assert model.n_estimators_ == results["rounds"][used].sum()


def test_a_given_value_binds_every_fold_model(data):
    trees = ORBoostCV(max_depth=1, n_estimators=10).fit(*data)._model.ensemble.trees
    assert trees.n_splits.max() == 1


def test_out_of_fold_potentials_have_not_seen_their_labels():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(600, 5)), rng.integers(0, 3, 600)
    model = ORBoostCV().fit(X, y)
    assert abs(metrics.concordance(y, model.oof_potential_) - 0.5) < 0.08
    assert_allclose(model.predict_proba(rng.normal(size=(500, 5))).mean(axis=0), 1 / 3, atol=0.05)


def test_the_blend_is_accurate_and_calibrated():
    X, y = make_ordinal(6000, 8, 5, noise=2)
    train, (test_X, test_y) = (X[:1000], y[:1000]), (X[1000:], y[1000:])
    model, single = ORBoostCV().fit(*train), ORBoost().fit(*train)
    scores = [metrics.rps(test_y, m.predict_proba(test_X)) for m in (model, single)]
    assert scores[0] < scores[1]
    chances, observed = model.predict_cumulative_proba(test_X), test_y[:, None] <= np.arange(1, 5)
    for low in np.arange(0, 1, 0.2):
        near = (low <= chances) & (chances < low + 0.2)
        assert abs(chances[near].mean() - observed[near].mean()) < 0.06
    low, high = model.predict_interval(test_X).T
    assert 0.87 < ((low <= test_y) & (test_y <= high)).mean() < 0.93


@pytest.mark.parametrize("name", ["boston", "car", "wine_red", "abalone"])
def test_it_keeps_up_with_the_best_peer_on_real_data(suite, name):
    split = suite.split(name, 0)
    error = metrics.mae(split.test_y, ORBoostCV().fit(split.X, split.y).predict(split.test_X))
    peers = suite.peers.query("name == @name and seed == 0")
    assert error + 0.02 < 1.08 * (peers.mae.min() + 0.02)


@pytest.mark.parametrize(
    ("name", "value"),
    [("cv", 1), ("cv", "five"), ("cv", [([0], [999])]), ("cv", []), ("weak_learners", "tree"),
     ("weak_learners", []), ("weak_learners", ["tree", "tree"]), ("loss", "pairs")],
)  # fmt: skip
def test_a_bad_parameter_is_named(name, value, data):
    with pytest.raises(ValueError, match=name):
        ORBoostCV(**{name: value}).fit(*data)

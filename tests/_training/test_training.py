"""What fit offers beyond the plain run."""

import numpy as np
import oracles
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from orboost import ORBoost, RankBoost, metrics
from orboost.datasets import make_ordinal


def test_predictions_are_the_potentials_cut_by_the_thresholds(make, data):
    X, y = data
    model = make().fit(X, y)
    ranks = np.searchsorted(model.thresholds_, model.predict_potential(X), side="right")
    assert_array_equal(model.predict(X), model.classes_[ranks])
    assert model.score(X, y) == (model.predict(X) == y).mean() > 0.4


def test_probabilities_are_never_negative_and_never_cross(make):
    X, y = make_ordinal(300, 5, 5)
    y[y == 3], y[0] = 2, 3
    model, extreme = make().fit(X, y), np.vstack([X, X * 1e9, -X * 1e300])
    chances, cumulative = model.predict_proba(extreme), model.predict_cumulative_proba(extreme)
    assert chances.min() >= 0
    assert (np.diff(cumulative) >= 0).all()
    assert_allclose(
        np.cumsum(chances, axis=1), np.pad(cumulative, ((0, 0), (0, 1)), constant_values=1)
    )


@pytest.mark.parametrize("model", [ORBoost(), ORBoost(loss="lr"), RankBoost()], ids=repr)
def test_an_eval_set_calibrates_an_overfitted_run(model):
    X, y = make_ordinal(5300, 8, 5, noise=4)
    model.set_params(n_estimators=300, learning_rate=0.3)
    model.fit(X[:300], y[:300], eval_set=(X[300:1300], y[300:1300]))
    assert metrics.log_loss(y[1300:], model.predict_proba(X[1300:])) < 0.86 * np.log(5)
    for coverage in (0.5, 0.9):
        low, high = model.predict_interval(X[1300:], coverage).T
        assert abs(((low <= y[1300:]) & (y[1300:] <= high)).mean() - coverage) < 0.035


def test_a_coverage_is_a_share(data):
    X, y = data
    model = ORBoost(n_estimators=3).fit(X, y)
    with pytest.raises(ValueError, match="coverage must be"):
        model.predict_interval(X, 90)


def test_each_stage_is_the_model_of_that_many_rounds(make_run, data):
    X, y = data
    long, short = make_run().fit(X, y), make_run(n_estimators=7).fit(X, y)
    stages = list(long.staged_predict_potential(X))
    assert len(stages) == long.n_estimators_ == 20
    assert_array_equal(stages[6], short.predict_potential(X))
    assert_array_equal(stages[-1], long.predict_potential(X))
    if isinstance(long, ORBoost):
        assert_array_equal(list(long.staged_predict(X))[6], short.predict(X))


@pytest.mark.parametrize("loss", ["all", "logit"])
def test_the_held_out_loss_is_the_loss_of_the_held_out_rows(loss, data):
    X, y = data
    s = np.arange(50) % 3 + 1.0
    model = ORBoost(loss=loss, n_estimators=10).fit(
        X[:150], y[:150], eval_set=(X[150:], y[150:], s)
    )
    H, ranks = model.predict_potential(X[150:]), y[150:] - 1
    sides = np.where(ranks[:, None] > np.arange(3), 1, -1)
    losses = np.exp(-sides * (H[:, None] - model.thresholds_)).sum(axis=1)
    if loss == "logit":
        losses = oracles.logit_losses(H, ranks, model.thresholds_)
    assert_allclose(model.history_["eval_loss"][-1], np.average(losses, weights=s))


@pytest.mark.parametrize("callback", [None, lambda *_: False])
def test_early_stopping_keeps_the_best_round(make_run, callback):
    X, y = make_ordinal(300, 5, 4, noise=5)
    train, held_out = (X[:100], y[:100]), (X[100:], y[100:])
    full = make_run(n_estimators=200, learning_rate=0.8).fit(*train, eval_set=held_out)
    losses = full.history_["eval_loss"]
    best = next(t for t in range(190) if losses[t] == losses[: t + 11].min()) + 1
    model = make_run(n_estimators=200, learning_rate=0.8, early_stopping_rounds=10)
    model.fit(*train, eval_set=held_out, callback=callback)
    assert model.n_estimators_ == len(model.history_["train_loss"]) == best
    assert_array_equal(model.predict_potential(X), list(full.staged_predict_potential(X))[best - 1])


def test_a_callback_sees_each_round_and_can_stop_the_fit(data):
    seen = []
    model = ORBoost().fit(
        *data, callback=lambda t, h: seen.append((t, len(h["train_loss"]))) or t == 3
    )
    assert seen == [(1, 1), (2, 2), (3, 3)]
    assert model.n_estimators_ == 3


@pytest.mark.parametrize("first", [5, 32, 45])
def test_a_warm_start_gives_the_bits_of_one_fit(make_run, data, first):
    X, y = data
    warm = make_run(n_estimators=first, warm_start=True, subsample=0.8).fit(X, y)
    warm.set_params(n_estimators=70).fit(X, y)
    cold = make_run(n_estimators=70, subsample=0.8).fit(X, y)
    assert_array_equal(warm.predict_proba(X), cold.predict_proba(X))
    assert_array_equal(warm.history_["train_loss"], cold.history_["train_loss"])


def test_a_warm_start_with_logit_new_rows_and_refused_changes(data):
    X, y = data
    model = ORBoost(loss="logit", n_estimators=40, warm_start=True).fit(X, y)
    cold = ORBoost(loss="logit", n_estimators=50).fit(X, y)
    assert_array_equal(model.set_params(n_estimators=50).fit(X, y).thresholds_, cold.thresholds_)
    model.set_params(n_estimators=60).fit(X[y > 1] * 2, y[y > 1])
    assert_array_equal(list(model.staged_predict(X))[49], cold.predict(X))
    with pytest.raises(ValueError, match="at least the 60 rounds"):
        model.set_params(n_estimators=10).fit(X, y)
    with pytest.raises(ValueError, match="weak_learner cannot change"):
        model.set_params(n_estimators=70, weak_learner="stump").fit(X, y)


def test_the_progress_bar_shows_the_time_left_and_changes_nothing(
    make_each, data, capsys, monkeypatch
):
    monkeypatch.setattr("orboost._utils.progress._REDRAW_SECONDS", 0)
    quiet = make_each().fit(*data)
    assert capsys.readouterr() == ("", "")
    loud = make_each(verbose=True).fit(*data)
    shown = capsys.readouterr().err
    assert " left" in shown
    assert shown.count("\n") == 1
    assert_array_equal(loud.thresholds_, quiet.thresholds_)


def test_the_seed_decides_the_samples(data):
    first, again, other = (ORBoost(n_estimators=5, random_state=s).fit(*data) for s in (1, 1, 2))
    assert_array_equal(first.thresholds_, again.thresholds_)
    assert (first.thresholds_ != other.thresholds_).any()


def test_subsample_and_max_features_draw_their_fractions():
    X, y = make_ordinal(2000, 10, 3)
    trees = (
        ORBoost(n_estimators=40, subsample=0.3, max_features=0.2).fit(X, y)._model.ensemble.trees
    )
    assert_allclose(np.add.reduceat(trees.weights, trees.leaf_starts[:-1]), 600, atol=90)
    assert max(len(set(own)) for own in np.split(trees.feature, trees.split_starts[1:-1])) == 2
    assert len(set(trees.feature)) == 10


def test_the_default_learns_a_product_and_stumps_cannot():
    X = np.random.default_rng(0).uniform(-1, 1, (3000, 2))
    y = np.digitize(X[:, 0] * X[:, 1], [-0.1, 0.1])
    errors = [
        metrics.mae(y[2000:], model.fit(X[:2000], y[:2000]).predict(X[2000:]))
        for model in (ORBoost(), ORBoost(weak_learner="stump"))
    ]
    assert errors[0] < 0.1 < 0.5 < errors[1]


@pytest.mark.parametrize("direction", [1, -1])
def test_monotonic_constraints_are_exact(make, direction):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1500, 3))
    y = np.digitize(direction * X[:, 0] + 2 * np.sin(3 * X[:, 0]) * X[:, 1] + X[:, 2], [-1, 0, 1])
    X[rng.random(X.shape) < 0.05] = np.nan
    model = make(monotonic_cst=[direction, 0, 1], n_estimators=40).fit(X, y)
    for feature, sign in [(0, direction), (2, 1)]:
        grid = np.repeat(X[:60], 80, axis=0)
        grid[:, feature] = np.tile(np.linspace(-4, 4, 80), 60)
        steps = sign * np.diff(model.predict_potential(grid).reshape(60, 80))
        assert steps.min() >= 0
        assert steps.max() > 0


def test_constraints_go_by_name_and_not_on_categories(make_each, frame):
    named, listed = (make_each(monotonic_cst=c).fit(*frame) for c in ({"size": -1}, [-1, 0, 0, 0]))
    assert_array_equal(named.thresholds_, listed.thresholds_)
    with pytest.raises(ValueError, match="'town', which is categorical"):
        make_each(monotonic_cst={"town": 1}).fit(*frame)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("loss", "hinge"), ("weak_learner", "trees"), ("n_estimators", 0), ("n_estimators", 2.5),
        ("n_estimators", True), ("learning_rate", 0), ("learning_rate", "0.1"), ("subsample", 1.5),
        ("max_features", np.nan), ("max_depth", 13), ("min_samples_leaf", -1), ("max_bins", 1),
        ("max_bins", 256), ("l2_regularization", np.inf), ("cost", "kappa"), ("cost", [[0, 1], [1, 0]]),
        ("ranks", "1234"), ("ranks", [1, 1, 2]), ("class_weight", "even"), ("class_weight", {1: -1}),
        ("class_weight", {9: 1}), ("categorical_features", [9]), ("categorical_features", ["a"]),
        ("categorical_features", [True]), ("monotonic_cst", [1]), ("monotonic_cst", [2] * 5),
        ("early_stopping_rounds", 0), ("early_stopping_rounds", 5), ("warm_start", "yes"),
        ("n_jobs", 0), ("random_state", -1), ("verbose", "loud"),
    ],
)  # fmt: skip
def test_a_bad_parameter_is_named_and_the_fitted_model_is_kept(name, value, data):
    model = ORBoost(n_estimators=2).fit(*data)
    thresholds = model.thresholds_
    with pytest.raises((ValueError, TypeError), match=name):
        model.set_params(**{name: value}).fit(*data)
    assert (model.thresholds_ == thresholds).all()


def test_a_bad_eval_set_is_named(data):
    X, y = data
    for eval_set in (X, [data, data], (X[:, :2], y), (X, y + 1), (X, y[:5]), (X, y, -y)):
        with pytest.raises(ValueError, match="eval_set"):
            ORBoost().fit(X, y, eval_set=eval_set)


def test_a_misspelt_parameter_is_named():
    with pytest.raises(ValueError, match="'max_dept'.*Did you mean 'max_depth'"):
        ORBoost().set_params(max_dept=3)
    with pytest.raises(TypeError, match="loss"):
        RankBoost(loss="all")

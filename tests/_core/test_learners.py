"""Each weak learner, against a plain NumPy oracle."""

import numpy as np
import oracles
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from problems import UNSAMPLED, boost, model_for, potentials, sample

from orboost import ORBoost, ORBoostCV, _core
from orboost._training.engine import process


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("n_cuts", [0, 1, 2, 7, 254, 1000])
def test_binning_is_a_sorted_search(dtype, n_cuts):
    rng = np.random.default_rng(n_cuts)
    cuts = np.sort(rng.normal(size=n_cuts).astype(dtype)).astype(float)
    x = np.concatenate([rng.normal(size=601), cuts, [np.nan, np.inf, -np.inf, -0.0]]).astype(dtype)
    bins = np.zeros((1, len(x)), np.uint8 if n_cuts < 255 else np.uint32)
    _core.bin_rows(x[:, None], _core.SortedCuts(cuts, np.array([0, n_cuts], np.intp), 0), bins)
    assert_array_equal(bins[0], np.where(np.isnan(x), 0, np.searchsorted(cuts, x) + 1))


@pytest.mark.parametrize("seed", range(20))
def test_binning_bears_cuts_of_any_size_and_spacing(seed):
    rng, most = np.random.default_rng(seed), np.finfo(float).max
    pool = [-np.inf, -most, -1, -5e-324, 0, 5e-324, 1e-323, 1, 1 + 2e-16, most, np.inf]
    pool = np.append(pool, rng.normal(size=30) * 10.0 ** rng.integers(-seed, seed + 1, 30))
    cuts = np.unique(rng.choice(pool[: rng.choice([11, 41])], rng.integers(1, 3 + 2 * seed)))
    with np.errstate(over="ignore"):
        x = np.concatenate([pool, np.nextafter(pool, np.inf), np.nextafter(pool, -np.inf)])
    bins = np.zeros((1, len(x)), np.uint8)
    _core.bin_rows(x[:, None], _core.SortedCuts(cuts, np.array([0, len(cuts)], np.intp), 0), bins)
    assert_array_equal(bins[0], np.searchsorted(cuts, x) + 1)


@pytest.mark.parametrize("loss", ["all", "lr", "pairs"])
@pytest.mark.parametrize(("n", "max_bins", "missing"), [(90, 255, True), (300, None, False)])
def test_stumps_follow_the_published_steps(loss, n, max_bins, missing):
    X, y, s = sample(1, n, missing)
    model = model_for(loss, weak_learner="stump", max_bins=max_bins, n_estimators=40).fit(X, y, s)
    H = oracles.boost_stumps(X, y, s, 4, loss, 40)
    assert_allclose(model.predict_potential(X), H, atol=1e-8)
    total = sum(oracles.gradient_halves(H, y, s, 4, loss)).sum()
    if loss == "pairs":
        assert_allclose(model.history_["train_loss"][-1], total / 2 / (s @ (y[:, None] < y) @ s))
    else:
        assert_allclose(model.thresholds_, oracles.margin_thresholds(H, y, s, 4, loss), atol=1e-8)
        assert_allclose(model.history_["train_loss"][-1], total / s.sum())


@pytest.mark.parametrize("loss", ["all", "lr", "pairs"])
@pytest.mark.parametrize("missing", [False, True])
def test_trees_take_the_best_split_of_each_level_and_newton_leaves(loss, missing):
    X, y, s = sample(2, missing=missing)
    model = model_for(loss, max_depth=3, n_estimators=4, **UNSAMPLED).fit(X, y, s)
    H = np.zeros(len(y))
    for stage in model.staged_predict_potential(X):
        up, down = oracles.gradient_halves(H, y, s, 4, loss)
        leaves = oracles.symmetric_tree(X, up - down, up + down, 3, 3 * (up + down).sum() / s.sum())
        H += leaves * (0.5 if loss == "pairs" else 1)
        assert_allclose(stage, H, atol=1e-8)


def test_a_light_leaf_takes_its_parents_value():
    X, y = np.arange(40.0)[:, None], np.repeat([0, 1], [36, 4])
    model = ORBoost(max_depth=1, n_estimators=1, min_samples_leaf=5, **UNSAMPLED).fit(X, y)
    potential = model.predict_potential(X)
    assert (potential[:36] < 0).all()
    assert (potential[36:] == 0).all()


@pytest.mark.parametrize("learner", ["tree", "stump"])
def test_one_split_parts_any_two_sets_of_categories(learner):
    codes = np.tile(np.arange(12), 30)
    y = np.isin(codes, [0, 3, 4, 7, 10])
    model = ORBoost(
        weak_learner=learner, n_estimators=1, max_depth=1, categorical_features=[0], **UNSAMPLED
    )
    assert_array_equal(model.fit(codes[:, None], y).predict(codes[:, None]), y)


@pytest.mark.parametrize("loss", ["all", "lr", "pairs"])
@pytest.mark.parametrize("learner", ["perceptron", "sigmoid"])
def test_linear_terms_take_the_published_step(loss, learner):
    X, y, s = sample(3, missing=True)
    model = model_for(loss, weak_learner=learner, n_estimators=6).fit(X, y, s)
    linear, H = model._model.ensemble.linear, np.zeros(len(y))
    assert_allclose(np.linalg.norm(linear.directions, axis=1), 1, atol=1e-5)
    for h, weight in zip(oracles.linear_outputs(linear, X).T, linear.weights, strict=True):
        assert_allclose(
            weight, oracles.step(*oracles.gradient_halves(H, y, s, 4, loss), h, loss), atol=1e-8
        )
        H += weight * h
    assert_allclose(model.predict_potential(X), H, atol=1e-8)


@pytest.mark.parametrize("learner", ["perceptron", "sigmoid"])
def test_the_search_beats_thousands_of_random_directions(learner):
    X, y, s = sample(4, 400)
    linear = ORBoost(weak_learner=learner, n_estimators=1).fit(X, y, s)._model.ensemble.linear
    neg_gradient = np.subtract(*oracles.gradient_halves(np.zeros(400), y, s, 4, "all"))
    v = np.random.default_rng(0).normal(size=(2000, 6))
    others = type(linear)(linear.inputs, v / np.linalg.norm(v, axis=1)[:, None], 0, linear.slopes)
    assert (
        neg_gradient @ oracles.linear_outputs(linear, X)
        > 0.98 * (neg_gradient @ oracles.linear_outputs(others, X)).max()
    )


def gradients_at_zero(y, s):
    up, down = oracles.gradient_halves(np.zeros(len(y)), y, s, 4, "all")
    return up - down, up + down


@pytest.mark.parametrize("missing", [False, True])
def test_a_deep_tree_searches_its_large_nodes_and_takes_newton_leaves(missing):
    X, y, s = sample(9, 1500, missing)
    X = X.round(2)
    trees = boost(X, y, s, 1, learner="deep_tree", max_depth=9).trees
    neg_gradient, hessian = gradients_at_zero(y, s)
    ridge, searched, depths = 3 * hessian.sum() / s.sum(), [], []

    def worth(rows):
        return neg_gradient[rows].sum() ** 2 / (hessian[rows].sum() + ridge)

    def check(node, rows, depth):
        if len(node) == 2:
            step = neg_gradient[rows].sum() / (hessian[rows].sum() + ridge)
            assert_allclose(node, [step, s[rows].sum()], atol=1e-9)
            depths.append(depth)
            return
        feature, goes_right, *children = node
        right = np.array([goes_right(x) for x in X[rows, feature]])
        assert s[rows].sum() >= s.sum() / 128
        assert 0 < right.sum() < len(rows)
        if len(rows) >= 100:
            best = max(worth(rows[r]) + worth(rows[~r]) for r in oracles.partitions(X[rows]))
            assert_allclose(worth(rows[right]) + worth(rows[~right]), best)
        searched.append(len(rows) >= 100)
        for child, own in zip(children, (rows[~right], rows[right]), strict=True):
            check(child, own, depth + 1)

    check(next(oracles.nested_trees(trees)), np.arange(len(y)), 0)
    assert min(searched.count(True), searched.count(False)) >= 10
    assert max(depths) == 9


def test_a_small_node_of_a_deep_tree_keeps_the_best_of_its_random_cuts():
    X = np.random.default_rng(0).integers(0, 2, (80, 5)).astype(float)  # one cut a feature
    y = (2 * X[:, 3] + X[:, 1]).astype(int)
    roots = [
        boost(X, y, None, 1, learner="deep_tree", seed=seed).trees.feature[0] for seed in range(100)
    ]
    # It tries the feature unless four draws of a second row all equal the first: 15 times in 16.
    assert 85 <= roots.count(3) < 100


@pytest.mark.parametrize("loss", ["all", "pairs"])
def test_smooth_terms_take_a_newton_step_in_which_the_thresholds_absorb_the_mean(loss):
    X, y, s = sample(10, missing=True)
    terms, H = boost(X, y, s, 8, learner="smooth", loss=loss).linear, np.zeros(len(y))
    assert_array_equal(terms.slopes, 1)
    assert (terms.weights > 0).all()
    for h, weight in zip(oracles.linear_outputs(terms, X).T, terms.weights, strict=True):
        up, down = oracles.gradient_halves(H, y, s, 4, loss)
        centred = h - np.average(h, weights=up + down)
        step = (up - down) @ h / ((up + down) @ (centred**2 + 0.01))
        assert_allclose(weight, min(step, 2) * (0.5 if loss == "pairs" else 1), atol=1e-8)
        H += weight * h


def test_the_smooth_search_beats_thousands_of_random_directions():
    X, y, s = sample(4, 400)
    terms, neg_gradient = boost(X, y, s, 1, learner="smooth").linear, gradients_at_zero(y, s)[0]
    v = np.random.default_rng(0).normal(size=(2000, 6))
    others = type(terms)(terms.inputs, v / np.linalg.norm(v, axis=1)[:, None], 0, terms.slopes)
    edges = [neg_gradient @ oracles.linear_outputs(own, X) for own in (terms, others)]
    assert edges[0] > 0.98 * edges[1].max()


@pytest.mark.parametrize("missing", [False, True])
@pytest.mark.parametrize(("max_cuts", "stride"), [(20, 2), (5, 8)])
def test_merged_bins_offer_every_stride_th_cut_from_a_random_start(max_cuts, stride, missing):
    rng = np.random.default_rng(0)
    x = rng.permutation(np.arange(400) % 40).astype(float)
    y, s = np.digitize(x + rng.normal(0, 6, 400), [12, 20, 28]), np.ones(400)
    x[:40] = np.nan if missing else x[:40]
    neg_gradient, hessian = gradients_at_zero(y, s)
    expected = []
    for start in range(stride):
        merged = ((x + start) // stride)[:, None]
        leaves = oracles.symmetric_tree(merged, neg_gradient, hessian, 2, 3 * hessian.mean())
        expected.append(leaves)
    starts = set()
    for seed in range(40):
        tree = boost(x[:, None], y, s, 1, max_depth=2, max_cuts=max_cuts, seed=seed)
        errors = np.abs(potentials(tree, x[:, None]) - expected).max(axis=1)
        assert errors.min() < 1e-9
        starts.add(errors.argmin())
    assert len(starts) == stride


@pytest.mark.parametrize("loss", ["all", "logit"])
def test_packed_histograms_grow_the_same_trees_to_within_their_rounding(
    loss, monkeypatch, threads_for_small_data
):
    X, y, s = sample(12, 3000, missing=True)
    X[:, 4] = np.floor(X[:, 3] * 6)
    model = ORBoost(loss=loss, n_estimators=5, max_depth=4, categorical_features=[4], n_jobs=1)
    exact = model.fit(X, y, s).predict_potential(X)
    monkeypatch.setattr("orboost._training.settings._PACKED_ROWS", (0, 2**24))
    packed = model.fit(X, y, s).predict_potential(X)
    assert 0 < np.abs(packed - exact).max() < 1e-5
    assert_array_equal(model.set_params(n_jobs=3).fit(X, y, s).predict_potential(X), packed)


@pytest.mark.parametrize("weighted", [False, True])
def test_threads_share_a_deep_tree_to_the_same_bits(weighted, threads_for_small_data, monkeypatch):
    X, y, _ = sample(13, 30_000, missing=True)
    sizes, run = [], process.ThreadedRun
    monkeypatch.setattr(
        process, "ThreadedRun", lambda *args: sizes.append(args[1].n_threads) or run(*args)
    )
    model = ORBoostCV(
        weak_learners=["deep_tree"], n_estimators=3, cv=[(range(29_000), range(29_000, 30_000))]
    )
    first, second = (
        model.set_params(n_jobs=n).fit(X, y, 1 + weighted * (y % 2) / 3).predict_potential(X)
        for n in (1, 3)
    )
    assert sizes == [1, 3]
    assert_array_equal(first, second)


@pytest.mark.parametrize("loss", ["all", "lr"])
@pytest.mark.parametrize("n_jobs", [1, 3])
def test_skipping_features_by_their_bounds_finds_the_same_stumps(
    loss, n_jobs, threads_for_small_data
):
    """Bounds are used from a weight of 30,000 up, which the two fits straddle."""
    rng = np.random.default_rng(0)
    X = rng.integers(0, 20, (8000, 24)).astype(float)
    X[:, 1], X[::7, 2] = X[:, 9], np.nan  # a tie, which the lower feature wins
    score = (
        X[:, 9] + 8 * np.isin(X[:, 3], [1, 5, 6]) + np.nan_to_num(X[:, 2], nan=30) / 2 - X[:, 20]
    )
    y = np.digitize(score + rng.normal(size=8000), [0, 6, 12])
    model = ORBoost(
        weak_learner="stump", loss=loss, n_estimators=150, n_jobs=n_jobs,
        categorical_features=[3], monotonic_cst={20: -1, 5: 1},
    )  # fmt: skip
    plain, bounded = (model.fit(X, y, np.full(8000, w))._model.ensemble.trees for w in (2, 4))
    assert_array_equal(bounded.feature, plain.feature)
    assert_array_equal(bounded.cut, plain.cut)
    assert 9 not in bounded.feature

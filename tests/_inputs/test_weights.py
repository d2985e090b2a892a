import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from orboost import ORBoost, ORBoostCV, metrics
from orboost.datasets import make_ordinal


@pytest.mark.parametrize("max_bins", [16, 255])
def test_weights_are_counts_bin_edges_included(make_run, max_bins):
    X, y = make_ordinal(400, 5, 4, noise=2)
    X[:, 4] = np.floor(X[:, 4] * 5)
    counts = np.random.default_rng(0).integers(0, 4, 400)
    weighted, repeated = (
        make_run(subsample=1, max_bins=max_bins, categorical_features=[4]) for _ in "ab"
    )
    weighted.fit(X, y, counts)
    repeated.fit(X.repeat(counts, axis=0), y.repeat(counts))
    assert_allclose(weighted.predict_potential(X), repeated.predict_potential(X), atol=1e-9)
    assert_array_equal(weighted.predict(X), repeated.predict(X))


def test_automatic_settings_count_weight_and_not_rows(data):
    X, y = data
    weighted = ORBoost(loss="logit", subsample=1).fit(X, y, np.full(200, 5))
    repeated = ORBoost(loss="logit", subsample=1).fit(X.repeat(5, axis=0), y.repeat(5))
    assert_allclose(weighted.predict_potential(X), repeated.predict_potential(X), atol=1e-9)


def test_weight_zero_is_a_removed_row(make, data):
    X, y = data
    kept = (np.arange(200) % 3 > 0) & (y < 4)
    assert_array_equal(
        make().fit(X, y, kept).predict_proba(X), make().fit(X[kept], y[kept]).predict_proba(X)
    )


def test_every_row_has_an_out_of_fold_potential(data):
    X, y = data
    model = ORBoostCV(n_estimators=5).fit(X, y, np.arange(200) % 2)
    assert_array_equal(model.oof_potential_[::2], model.predict_potential(X[::2]))
    assert np.isfinite(model.oof_potential_).all()


@pytest.mark.parametrize("weight", [1 / 200, 1e-310])
def test_small_equal_weights_are_no_weights(make, data, weight):
    X, y = data
    assert_array_equal(
        make().fit(X, y, np.full(200, weight)).predict_proba(X), make().fit(X, y).predict_proba(X)
    )


@pytest.mark.parametrize("weights", [[1e9, 1e9], [1.7e308, 1e308], [1e-20, 1e20]])
def test_huge_weights_give_a_finite_model_that_learns(make, data, weights):
    X, y = data
    model = make().fit(X, y, np.tile(weights, 100))
    assert np.isfinite(model.predict_proba(X)).all()
    assert metrics.mae(y, model.predict(X)) < 0.7


@pytest.mark.parametrize(
    ("weights", "message"),
    [([1, -1], "negative.*row 1"), ([1, np.nan], "NaN.*row 1"), ([np.inf, 1], "finite"),
     ([0, 0], "zero for every row"), ([1], "1 values for 2 rows"), (["a", "b"], "numbers")],
)  # fmt: skip
def test_bad_weights_are_named(make_each, weights, message):
    with pytest.raises((ValueError, TypeError), match=f"sample_weight.*{message}"):
        make_each().fit([[0], [1]], [1, 2], weights)


def test_class_weights_multiply_row_weights(make_each, data):
    X, y = data
    by_class, by_row = (
        make_each(class_weight={1: 3}).fit(X, y),
        make_each().fit(X, y, 1 + 2 * (y == 1)),
    )
    assert_array_equal(by_class.predict_proba(X), by_row.predict_proba(X))


def test_a_rank_with_next_to_no_weight_is_not_predicted(make_run, data):
    X, y = data
    assert set(make_run(class_weight={1: 1e-9, 3: 1e-9}).fit(X, y).predict(X)) == {2, 4}


def test_balanced_weights_lower_the_class_averaged_error(make):
    rng = np.random.default_rng(0)
    y, test_y = np.repeat([0, 1, 2], [300, 30, 10]), np.repeat([0, 1, 2], 500)
    X, test_X = (
        labels[:, None] + rng.normal(size=(len(labels), 2)) * 1.2 for labels in (y, test_y)
    )
    errors = [
        metrics.amae(test_y, make(class_weight=w).fit(X, y).predict(test_X))
        for w in ("balanced", None)
    ]
    assert errors[0] < errors[1]


@pytest.mark.parametrize("scale", [2.5, 40, 5000])
def test_the_scale_of_sampling_weights_does_not_matter(make_each, data, scale):
    weights = np.random.default_rng(0).integers(1, 6, 200)
    found, expected = (
        make_each().fit(*data, own).predict_proba(data[0])
        for own in (scale * weights, weights / weights.mean())
    )
    assert_allclose(found, expected, atol=1e-6)


@pytest.mark.parametrize("factor", [2.5, 1000])
def test_class_weights_are_read_as_the_same_row_weights_would_be(data, factor):
    X, y = data
    by_class = ORBoost(n_estimators=20, class_weight={1: factor}).fit(X, y)
    by_row = ORBoost(n_estimators=20).fit(X, y, np.where(y == 1, factor, 1))
    assert_allclose(by_class.predict_proba(X), by_row.predict_proba(X), atol=1e-6)


def test_held_out_rows_with_whole_survey_weights_are_worth_their_effective_number():
    X, y = make_ordinal(800)
    weights = np.random.default_rng(0).integers(500, 5000, 200)
    held_out = X[600:], y[600:], weights
    model = ORBoost(n_estimators=20).fit(X[:600], y[:600], eval_set=held_out)
    for own in (model, model.recalibrate(*held_out)):
        worth = own._model.calibration.held_out.counts.sum()
        assert worth == pytest.approx(weights.sum() ** 2 / (weights**2).sum(), rel=0.01)

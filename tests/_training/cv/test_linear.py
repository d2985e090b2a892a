"""The linear family."""

import tracemalloc

import numpy as np
import oracles
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from orboost import ORBoost, ORBoostCV, metrics


def spectra(n, seed):
    """Broad peaks over 300 collinear columns. The rank follows a faint one."""
    rng, grid = np.random.default_rng(seed), np.linspace(0, 1, 300)
    amounts = rng.normal(size=(n, 12))
    peaks = np.exp(-(((grid - np.linspace(0, 1, 12)[:, None]) / 0.12) ** 2))
    X = (amounts * np.where(np.arange(12) == 5, 0.05, 1)) @ peaks + rng.normal(0, 0.002, (n, 300))
    return X, np.digitize(amounts[:, 5], [-0.8, 0, 0.8])


def test_it_carries_the_blend_on_spectra():
    X, y = spectra(1000, 1)
    errors = [
        metrics.mae(
            y, ORBoostCV(weak_learners=own, n_estimators=30).fit(*spectra(200, 0)).predict(X)
        )
        for own in ("auto", ["tree", "deep_tree", "sigmoid"])
    ]
    assert errors[0] < 0.4 < 0.8 < errors[1]


@pytest.mark.parametrize("most_inputs", [0, 200])  # by conjugate gradients, and from products
@pytest.mark.parametrize("n_folds", [3, 11])
def test_the_term_is_the_mean_of_the_folds_ridge_fits_at_the_best_penalty(
    n_folds, most_inputs, monkeypatch
):
    monkeypatch.setattr("orboost._training.cv.linear.MOST_INPUTS", most_inputs)
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(110, 45)), rng.integers(1, 4, 110) / 2 + 0.1
    y = np.digitize(X[:, :20].sum(axis=1) + rng.normal(0, 2, 110), [-3, 0, 3])
    folds = [
        (np.flatnonzero(own), np.flatnonzero(~own))
        for own in np.arange(110) % n_folds != np.arange(n_folds)[:, None]
    ]
    model = ORBoostCV(weak_learners=["linear"], cv=folds).fit(X, y, weights)
    ridge, w = model._model.ensemble.ridge, weights / weights.mean()
    Z = np.column_stack([oracles.standardised(ridge.inputs, X), np.ones(110)])
    target = (y - w @ y / 110) / np.sqrt(np.cov(y, aweights=w, ddof=0))
    fits = []
    for penalty in 10 * 0.25 ** np.arange(6) * (w @ Z**2).sum() / 110:
        solutions, held_out = [], np.zeros(110)
        for train, test in folds:
            weighted = Z[train].T * w[train]
            solutions.append(
                np.linalg.solve(
                    weighted @ Z[train] + np.diag([penalty] * 45 + [0]), weighted @ target[train]
                )
            )
            held_out[test] = Z[test] @ solutions[-1]
        moments = np.cov(held_out, target, aweights=w)
        fits.append(
            (moments[0, 1] / np.sqrt(moments[0, 0]), np.mean(solutions, axis=0)[:-1], held_out)
        )
    best = int(np.argmax([fit[0] for fit in fits]))
    assert 0 < best < 5
    assert_allclose(ridge.coefficients, fits[best][1], atol=1e-3)
    assert np.ptp(model.oof_potential_ - fits[best][2]) < 0.02


def bag_of_words(n, width, seed=0):
    rng = np.random.default_rng(seed)
    columns = np.column_stack([rng.integers(0, 40, (n, 4)), rng.integers(0, width, (n, 16))])
    values = rng.integers(1, 3, columns.size), (np.arange(columns.size) // 20, columns.ravel())
    X = pytest.importorskip("scipy.sparse").csr_array(values, (n, width))
    return X, np.digitize(X[:, :20].sum(axis=1) - X[:, 20:40].sum(axis=1), [-1.5, 1.5])


def test_a_sparse_matrix_stays_sparse():
    (X, y), (new_X, new_y) = bag_of_words(2000, 50_000), bag_of_words(500, 50_000, 1)
    tracemalloc.start()
    score = ORBoostCV(weak_learners=["linear"]).fit(X, y).score(new_X, new_y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert score > 0.8
    assert peak < 0.3 * X.shape[0] * X.shape[1]


def test_sparse_and_dense_rows_give_the_same_bits(threads_for_small_data):
    X, y = bag_of_words(600, 200)
    dense = X.toarray().astype(float)
    dense[::50, 3], dense[:, 7], dense[5, 9] = np.nan, np.arange(600) % 7, np.inf
    forms = [dense, type(X)(dense)]
    models = [
        ORBoostCV(weak_learners=["linear"], n_jobs=n).fit(own, y)
        for own, n in zip(forms, (1, 3), strict=True)
    ]
    assert 0 < (models[0]._model.ensemble.ridge.inputs["center"] == 0).sum() < 200
    for model in models:
        for own in forms:
            assert_array_equal(model.predict_potential(own), models[0].predict_potential(dense))


@pytest.fixture
def small_sample(monkeypatch):
    monkeypatch.setattr("orboost._training.data.dataset._SAMPLE_CELLS", 1)
    monkeypatch.setattr("orboost._training.data.dataset._FEWEST_SAMPLE_ROWS", 300)


@pytest.mark.parametrize(
    "model",
    [
        ORBoostCV(weak_learners=["linear"]),
        ORBoostCV(weak_learners=["tree"], n_estimators=150, learning_rate=0.5),
        ORBoost(n_estimators=150, learning_rate=0.5, cost="mae"),
    ],
    ids=repr,
)
def test_no_sparse_column_is_dropped_for_falling_outside_the_sample(model, small_sample):
    user = np.random.default_rng(0).integers(0, 1200, 24_000)
    X = pytest.importorskip("scipy.sparse").csr_array((np.ones(24_000), user, np.arange(24_001)))
    is_odd = user < 40
    assert model.fit(X, is_odd).predict(X[is_odd]).mean() > 0.97


def test_a_shortlist_of_sparse_columns_stops_growing_with_the_rows():
    X, y = bag_of_words(12_000, 5000)
    tracemalloc.start()
    ORBoostCV(n_estimators=2, n_jobs=1).fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 250 * X.nnz


def test_many_small_categorical_columns_cost_a_few_bytes_a_level():
    codes = np.random.default_rng(0).integers(0, 12, (3000, 60))
    tracemalloc.start()
    model = ORBoostCV(n_estimators=2, categorical_features=range(60), n_jobs=1).fit(
        codes, codes[:, 0] % 3
    )
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert "sigmoid" not in model.blend_
    assert peak < 4 * 4 * 12 * codes.size

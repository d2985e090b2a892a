"""The solvers of latent factors and of tilts, against plain NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from orboost import _core
from orboost._model.effects.factors import product_variance

ALONE = _core.Communicator(_core.Cancellation())


def sweep_oracle(codes, others, z, w, other, prior_means, prior_precisions, alpha, means, stride):
    """One fit. Returns the means, the variances and the expected squared error."""
    (other_means, other_variances), means, variances = other, means.copy(), np.zeros(means.shape)
    q = np.column_stack([np.ones(len(z)), other_means[others, 1:]])
    v = np.column_stack([np.zeros(len(z)), other_variances[others, 1:]])
    z = z - other_means[others, 0]
    for c in range(means.shape[1]):
        r = z - (means[codes] * q).sum(axis=1) + means[codes, c] * q[:, c]
        precision = (
            alpha * np.bincount(codes, w * (q[:, c] ** 2 + v[:, c]), len(means))
            + prior_precisions[c]
        )
        total = alpha * np.bincount(codes, w * q[:, c] * r, len(means))
        best = (total + prior_precisions[c] * prior_means[:, c]) / precision
        means[:, c] += stride * (best - means[:, c])
        variances[:, c] = 1 / precision
    spreads = ((means**2 + variances)[codes] * (q**2 + v) - (means[codes] * q) ** 2).sum(axis=1)
    errors = (z - (means[codes] * q).sum(axis=1)) ** 2 + spreads + other_variances[others, 0]
    return means, variances, w @ errors


@pytest.mark.parametrize("seed", range(4))
def test_a_sweep_is_a_coordinate_update_of_variational_bayes_in_each_fit(seed):
    rng, n, width = np.random.default_rng(seed), 300, 1 + seed
    stride = 1 + seed % 2 / 4
    codes, others = np.sort(rng.integers(1, 12, n)), rng.integers(0, 9, n).astype(np.int32)
    z, w, fits = rng.normal(size=n), rng.random(n), rng.integers(0, 256, n).astype(np.uint8)
    starts = np.append(0, np.cumsum(np.bincount(codes, minlength=13))).astype(np.intp)
    other_means, means, priors = (
        rng.normal(size=(size, width, 8)).astype("f4") for size in (9, 13, 13)
    )
    other_variances, precisions, alpha = (
        rng.random(shape).astype("f4") + 0.5 for shape in [(9, width, 8), (width, 8), 8]
    )
    before, variances = means.copy(), np.zeros_like(means)
    rows = starts, others, z.astype("f4"), w.astype("f4"), fits
    errors, distances = _core.FactorSide(starts, others, rows[2:], width).sweep(
        (other_means, other_variances), priors, precisions, alpha, means, variances, stride, ALONE
    )
    is_seen = np.array([np.bincount(codes, fits >> k & 1, 13) > 0 for k in range(8)]).T[:, None]
    assert_allclose(
        distances, (((means - priors) ** 2 + variances) * is_seen).sum(axis=0), rtol=1e-5
    )
    for k in range(8):
        other = other_means[..., k], other_variances[..., k]
        expected = sweep_oracle(
            codes,
            others,
            z,
            w * (fits >> k & 1),
            other,
            priors[..., k],
            precisions[:, k],
            alpha[k],
            before[..., k],
            stride,
        )
        for value, oracle in zip(
            (means[..., k], variances[..., k], errors[k]), expected, strict=True
        ):
            assert_allclose(value, oracle, rtol=1e-4, atol=1e-5)


def test_each_row_is_scored_in_its_own_fit():
    rng = np.random.default_rng(0)
    means, variances = ([rng.random((3, size, 5), "f4") for size in (7, 4)] for _ in range(2))
    fits, *codes = (rng.integers(0, size, 50, np.int32) for size in (3, 7, 4))
    (u, v), spreads = (
        [table[fits, own] for table, own in zip(pair, codes, strict=True)]
        for pair in (means, variances)
    )
    product = (u * v)[:, 1:].sum(axis=1)
    expected = (
        u[:, 0] + v[:, 0] + product,
        product,
        product_variance(u, v, *spreads)[:, 1:].sum(axis=1),
    )
    assert_allclose(_core.score_pairs(means, variances, codes, fits), expected, rtol=1e-5)


def test_products_and_sums_of_neighbours():
    rng = np.random.default_rng(0)
    left, right = rng.normal(size=(2500, 7)).astype("f4"), rng.normal(size=(2500, 3)).astype("f4")
    assert_allclose(_core.multiply(left.T, right), left.T.astype(float) @ right, atol=1e-3)
    sums = _core.sum_neighbours(
        np.array([0, 0, 2, 3], np.intp), np.array([5, 1, 5], np.int32), right
    )
    assert_allclose(sums, [0 * right[0], right[5] + right[1], right[5]])


@pytest.mark.parametrize("seed", range(4))
def test_tilts_are_the_posterior_mode_and_their_covariance_the_inverse_hessian(seed):
    rng, n_ranks = np.random.default_rng(seed), 3 + 2 * seed
    observed = rng.poisson(rng.lognormal(0, 2, (20, n_ranks))).astype(float)
    observed[0], expected, root = (
        0,
        rng.lognormal(size=observed.shape),
        rng.normal(size=(n_ranks,) * 2),
    )
    precision = root @ root.T / n_ranks + np.eye(n_ranks) / 2
    tilts, covariance = np.zeros(observed.shape), np.zeros(precision.shape)
    _core.fit_tilts(observed, expected, precision, tilts, 50, covariance)
    chances, n = expected * np.exp(tilts), observed.sum(axis=1, keepdims=True)
    chances /= chances.sum(axis=1, keepdims=True)
    assert_allclose(observed - n * chances, tilts @ precision, atol=1e-3)
    hessians = [
        size * (np.diag(q) - np.outer(q, q)) + precision for size, q in zip(n, chances, strict=True)
    ]
    assert_allclose(covariance, np.linalg.inv(hessians).sum(axis=0), rtol=0.01, atol=1e-3)


def test_absorbing_rows_gives_one_columns_exact_posterior_and_its_recent_means():
    rng = np.random.default_rng(0)
    codes, z, w, times = (
        rng.integers(0, 5, 400),
        rng.normal(size=400),
        0.5 + rng.random(400),
        rng.random(400),
    )
    states, trail = np.zeros((5, 6)), np.zeros((1, 400, 6))
    states[:, 5], is_fixed = np.nan, (np.arange(5) == 4).astype(np.uint8)
    _core.absorb_effects(
        codes[:, None].astype(np.intp),
        z,
        w,
        times,
        np.array([3.0]),
        0.7,
        0,
        0,
        states,
        is_fixed,
        trail,
    )
    for level, rows in enumerate(codes == np.arange(4)[:, None]):
        assert_allclose(trail[0, rows, 0], np.cumsum((w * z)[rows]) / (np.cumsum(w[rows]) + 3))
        fast = 0
        for target, weight, total in zip(z[rows], w[rows], np.cumsum(w[rows]), strict=True):
            fast += max(0.4 * weight, weight / (total + 3)) * (target - fast)
        assert_allclose(states[level, [1, 2, 5]], [w[rows].sum(), fast, times[rows].max()])
    assert not states[4, :5].any()


def test_absorbing_one_row_is_kalmans_update_of_effects_and_of_factors():
    rng, places, free = np.random.default_rng(0), np.array([[0, 1]], np.intp), np.zeros(2, np.uint8)
    means, variances = rng.normal(size=(2, 4)), rng.random((2, 4))
    slopes = np.column_stack([np.ones(2), means[::-1, 1:]]).ravel()
    covariance = np.linalg.inv(np.diag(1 / variances.ravel()) + np.outer(slopes, slopes) * 2 / 0.7)
    surprise = 1.5 - means[:, 0].sum() - means[0, 1:] @ means[1, 1:]
    expected = means.ravel() + covariance @ slopes * surprise * 2 / 0.7
    _core.absorb_factors(places, np.array([1.5]), np.array([2.0]), 0.7, means, variances, free)
    assert_allclose(means.ravel(), expected)
    assert_allclose(variances.ravel(), covariance.diagonal())
    states, penalties = np.pad([[0.2, 5], [-0.1, 1]], ((0, 0), (0, 4))), np.array([3.0, 2.0])
    expected = states[:, 0] + np.linalg.solve(np.diag([8, 3]) + 2, [2 * 1.3] * 2)
    rows = places, np.array([1.5]), np.array([2.0]), np.zeros(1)
    assert_allclose(
        _core.absorb_effects(*rows, penalties, 0.7, 0.1, 0.05, states, free), 0.1 + 0.13
    )
    assert_allclose(states[:, 0], expected)

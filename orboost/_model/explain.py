"""Each feature's share of a potential, and of the ensemble as a whole."""

import functools
from dataclasses import replace

import numpy as np

from .. import _core
from .._inputs.features import Features
from .._utils.math import Array, logistic
from .._utils.threads import resolve_jobs, thread_map
from .effects.base import rows_of
from .ensemble import Ensemble, LinearTerms
from .model import Model
from .trees import Trees

_PERCEPTRON_SLOPE = 4.0
_BLOCK_ROWS = 1024
_BLOCK_CELLS = 2**20


def explainer(trees: Trees) -> _core.Explainer:
    return _core.Explainer(trees.for_kernel(trees.feature), trees.weights)


def importances(ensemble: Ensemble, n_features: int, rates: Array | None = None) -> Array:
    """A tree's variance goes to its splits; a linear term's squared weight goes to its inputs.

    A term's gain is its variance over its learning rate, so one run's `rates` matter if they vary.
    """
    shares = np.zeros(n_features)
    trees = ensemble.trees
    linear = ensemble.linear
    if rates is not None and len(trees):
        by_leaf = np.repeat(np.sqrt(rates), np.diff(trees.leaf_starts))
        trees = replace(trees, values=trees.values / by_leaf)
    elif rates is not None:
        linear = replace(linear, weights=linear.weights / np.sqrt(rates))
    explainer(trees).add_variances(shares)
    squares = linear.directions[:, :-1] ** 2
    scales = linear.weights**2 / np.maximum(squares.sum(axis=1), 1e-300)
    shares += np.bincount(
        linear.inputs["feature"], (squares * scales[:, None]).sum(axis=0), n_features
    )
    return shares / (shares.sum() or 1.0)


@functools.cache
def _quadrature() -> Array:
    """The Gauss-Legendre rules on [0, 1] that trees of any allowed depth need."""
    most = _core.MAX_PATH // 2
    rules = np.zeros((most, 2, most))
    for n in range(1, most + 1):
        points, weights = np.polynomial.legendre.leggauss(n)
        rules[n - 1, :, :n] = (points + 1) / 2, weights / 2
    return rules


def contributions(ensemble: Ensemble, features: Features, n_jobs: int | None) -> Array:
    shares = np.zeros((features.n_rows, features.n_columns + 1))
    trees = ensemble.trees
    linear = ensemble.linear
    arrays = trees.for_kernel(trees.feature)
    cancellation = _core.Cancellation()
    size = min(features.block_rows, _BLOCK_ROWS, _BLOCK_CELLS // (len(linear) + 1) + 1)

    def fill(start: int) -> None:
        block = features.block(start, min(start + size, features.n_rows))
        block = np.ascontiguousarray(block, dtype=np.float64)
        block_shares = shares[start : start + size]
        comm = _core.Communicator(cancellation)
        _core.Explainer(arrays, trees.weights).add_contributions(
            block, block_shares, _quadrature(), comm
        )
        if len(linear):
            _add_linear_terms(linear, block, block_shares)
        if len(ensemble.ridge):
            by_input = _standardised(ensemble.ridge.inputs, block) * ensemble.ridge.coefficients
            np.add.at(block_shares.T, ensemble.ridge.inputs["feature"], by_input.T)

    thread_map(fill, range(0, features.n_rows, size), resolve_jobs(n_jobs), cancellation)
    return shares


def contributions_by_feature(model: Model, features: Features, n_jobs: int | None) -> Array:
    """Each of the user's columns' contribution to each row's potential, and last the base value."""
    by_column = contributions(model.ensemble, features, n_jobs)
    by_feature = model.effects.by_feature(by_column[:, :-1], features)
    if model.movers:
        sums = model.ensemble.potential(features, n_jobs)
        rows = rows_of(features)
        for adjustment in model.movers:
            for j, part in adjustment.attribute(sums, rows, model.effects).items():
                by_feature[:, j] += part
            sums = adjustment.potential(sums, rows)
    elif not model.effects.parts:
        return by_column
    return np.column_stack([by_feature, by_column[:, -1]])


def _standardised(inputs: Array, block: Array) -> Array:
    grid_steps = np.zeros((len(inputs), len(block)), np.float32)
    _core.standardise_rows(block, inputs, grid_steps)
    return grid_steps.T.astype(np.float64) / _core.INPUT_GRID


def _tanh(values: Array) -> Array:
    return 2 * logistic(2 * values) - 1


def _add_linear_terms(linear: LinearTerms, block: Array, shares: Array) -> None:
    """Split h(x) - h(centre) in proportion to each input's term of u.

    For a perceptron that ratio is unbounded, so it takes the shares of tanh(4u), and the remainder
    is spread by the size of each input's term.
    """
    z = _standardised(linear.inputs, block)
    vectors = linear.directions[:, :-1]
    biases = linear.directions[:, -1]
    is_sign = linear.slopes == 0
    slopes = np.where(is_sign, _PERCEPTRON_SLOPE, linear.slopes)
    moves = z @ vectors.T
    start = _tanh(slopes * biases)
    end = _tanh(slopes * (biases + moves))
    is_still = np.abs(moves) < 1e-7
    rates = np.where(
        is_still, slopes * (1 - start**2), (end - start) / np.where(is_still, 1, moves)
    )
    by_input = z * ((rates * linear.weights) @ vectors)
    if is_sign.any():
        sign_start = np.where(biases > 0, 1, -1)
        sign_end = np.where(biases + moves > 0, 1, -1)
        remainders = (sign_end - sign_start - rates * moves) * is_sign * linear.weights
        sizes = np.abs(z) @ np.abs(vectors).T
        by_input += np.abs(z) * ((remainders / np.where(sizes > 0, sizes, 1)) @ np.abs(vectors))
        start = np.where(is_sign, sign_start, start)
    np.add.at(shares.T, linear.inputs["feature"], by_input.T)
    shares[:, -1] += (linear.weights * start).sum()

"""Each feature's share of a potential, and of the ensemble as a whole."""

import functools
from dataclasses import replace

import numpy as np

from .. import _core
from .._inputs.features import Features
from .._utils.math import Array, logistic
from .._utils.threads import resolve_jobs, thread_map
from .ensemble import Ensemble, Trees, Units

_PERCEPTRON_SLOPE = 4.0
_BLOCK_ROWS = 1024
_BLOCK_CELLS = 2**20


def explainer(trees: Trees) -> _core.Explainer:
    return _core.Explainer(trees.for_kernel(trees.feature), trees.weights)


def importances(ensemble: Ensemble, n_features: int, rates: Array | None = None) -> Array:
    """A tree's variance goes to its splits; a unit's squared weight goes to its inputs.

    A term's gain is its variance over its learning rate, so one run's `rates` matter if they vary.
    """
    shares, trees, units = np.zeros(n_features), ensemble.trees, ensemble.units
    if rates is not None and len(trees):
        by_leaf = np.repeat(np.sqrt(rates), np.diff(trees.leaf_starts))
        trees = replace(trees, values=trees.values / by_leaf)
    elif rates is not None:
        units = replace(units, weights=units.weights / np.sqrt(rates))
    explainer(trees).add_variances(shares)
    squares = units.directions[:, :-1] ** 2
    scales = units.weights**2 / np.maximum(squares.sum(axis=1), 1e-300)
    shares += np.bincount(
        units.inputs["feature"], (squares * scales[:, None]).sum(axis=0), n_features
    )
    return shares / (shares.sum() or 1.0)


@functools.cache
def _quadrature() -> Array:
    """The Gauss-Legendre rules on [0, 1] that trees of any allowed depth need."""
    most = _core.MAX_TREE_DEPTH // 2
    rules = np.zeros((most, 2, most))
    for n in range(1, most + 1):
        points, weights = np.polynomial.legendre.leggauss(n)
        rules[n - 1, :, :n] = (points + 1) / 2, weights / 2
    return rules


def contributions(ensemble: Ensemble, features: Features, n_jobs: int | None) -> Array:
    shares = np.zeros((features.n_rows, features.schema.n_features + 1))
    trees, units = ensemble.trees, ensemble.units
    arrays, cancellation = trees.for_kernel(trees.feature), _core.Cancellation()
    size = min(features.block_rows, _BLOCK_ROWS, _BLOCK_CELLS // (len(units) + 1) + 1)

    def fill(start: int) -> None:
        block = features.block(start, min(start + size, features.n_rows))
        block = np.ascontiguousarray(block, dtype=np.float64)
        own, team = shares[start : start + size], _core.Team(cancellation)
        _core.Explainer(arrays, trees.weights).add_contributions(block, own, _quadrature(), team)
        if len(units):
            _add_units(units, block, own)

    thread_map(fill, range(0, features.n_rows, size), resolve_jobs(n_jobs), cancellation)
    return shares


def _tanh(values: Array) -> Array:
    return 2 * logistic(2 * values) - 1


def _add_units(units: Units, block: Array, shares: Array) -> None:
    """Split h(x) - h(centre) in proportion to each input's part of u.

    For a perceptron that ratio is unbounded, so it takes the shares of tanh(4u), and the remainder
    is spread by the size of each input's part.
    """
    grid_units = np.zeros((len(units.inputs), len(block)), np.float32)
    _core.standardise_rows(block, units.inputs, grid_units, 0)
    z = grid_units.T.astype(np.float64) / _core.INPUT_UNITS
    vectors, biases = units.directions[:, :-1], units.directions[:, -1]
    is_sign = units.slopes == 0
    slopes = np.where(is_sign, _PERCEPTRON_SLOPE, units.slopes)
    moves = z @ vectors.T
    start, end = _tanh(slopes * biases), _tanh(slopes * (biases + moves))
    is_still = np.abs(moves) < 1e-7
    rates = np.where(
        is_still, slopes * (1 - start**2), (end - start) / np.where(is_still, 1, moves)
    )
    by_input = z * ((rates * units.weights) @ vectors)
    if is_sign.any():
        sign_start, sign_end = np.where(biases > 0, 1, -1), np.where(biases + moves > 0, 1, -1)
        remainders = (sign_end - sign_start - rates * moves) * is_sign * units.weights
        sizes = np.abs(z) @ np.abs(vectors).T
        by_input += np.abs(z) * ((remainders / np.where(sizes > 0, sizes, 1)) @ np.abs(vectors))
        start = np.where(is_sign, sign_start, start)
    np.add.at(shares.T, units.inputs["feature"], by_input.T)
    shares[:, -1] += (units.weights * start).sum()

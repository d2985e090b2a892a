"""The linear family: a ridge regression of the rank on each fold, with its penalty chosen held out.

A column that is mostly zeros is scaled but not centred, and costs only what its non-zeros cost.
"""

import math
from collections.abc import Sequence

import numpy as np

from ... import _core
from ..._inputs.features import Features, rows_a_block
from ..._model.ensemble import Ensemble
from ..._model.ridge_term import RidgeTerm, on_coefficient_grid, standardise_entries
from ..._utils.math import Array, starts_of
from ..booster import RowRange
from ..dataset import Dataset
from ..encoders import learn_inputs
from ..ridge import CrossRidge, Share
from ..validation import FoldScorer
from .family import Family, Validation

_SPARSE_SHARE = 0.25  # of the rows; a numeric column with fewer non-zeros is kept sparse
# The penalties that are tried, over the squared length of a typical row. With collinear columns the
# signal may show only at the small ones, so the search gives up only on a clear loss.
_PENALTIES = [10 / 4**step for step in range(13)]
_GIVE_UP = 1.5  # standard errors
_FIXED_AT_ZERO = 1e30  # a penalty
_MANY_NUMBERS = 50


def fit_linear(validation: Validation, data: Dataset, constraint: Array) -> Family:
    """Inputs have their tails drawn in, which helps most tables. But it can drown a faint signal in
    the differences of many collinear columns, so with many columns both ways are tried."""
    sample = data.sample()
    sparse, others = _sparse_inputs(sample.features)
    robust = learn_inputs(sample.features, sample.weights, True, others)
    options = [robust]
    if np.count_nonzero(robust["squash"]) >= _MANY_NUMBERS:
        options.append(robust.copy())
        options[1]["squash"], options[1]["limit"] = 0, _core.INPUT_LIMIT
    families = (_fit(validation, data, constraint, dense, sparse) for dense in options)
    return min(families, key=lambda family: np.nansum(family.losses))


def _fit(
    validation: Validation, data: Dataset, constraint: Array, dense: Array, sparse: Array
) -> Family:
    inputs, folds = np.concatenate([dense, sparse]), validation.folds
    signs = np.where(inputs["level"] == _core.NUMBER_INPUT, constraint[inputs["feature"]], 0)
    n_rows = validation.targets.n_rows
    trains, tests = (_fit_bits(rows, n_rows) for rows in zip(*folds, strict=True))
    by_fold = np.zeros((len(folds), n_rows))

    def task(comm: _core.Communicator, ranges: Sequence[RowRange]) -> tuple[Array, Array]:
        ((partition, start, stop),) = ranges
        design = _design(partition.features, start, stop, dense, sparse, comm)
        own = [np.ascontiguousarray(bits[:, start:stop]) for bits in (trains, tests)]
        ridge = CrossRidge(Share.of(comm, ranges, data.totals), design, *own)
        coefficients, squares = _solve(ridge, len(folds), signs)
        for fold, found in enumerate(by_fold):
            bit = _fit_bits([np.arange(int(k == fold)) for k in range(len(folds))], 1)
            found[start:stop] = ridge.predictions(own[1] & bit)
        return coefficients, squares

    coefficients, squares = validation.backend.on_workers(
        task, n_rows * (len(dense) + 1), len(inputs)
    )
    # A potential has no intercept, but each fold keeps its distance from the others'.
    potential = np.concatenate([own[test] for own, (_, test) in zip(by_fold, folds, strict=True)])
    potential = (potential - coefficients[-1] / len(folds)) * coefficients[:-1].any()
    used = np.flatnonzero(on_coefficient_grid(coefficients[:-1]))
    scorer = FoldScorer(validation.held_out)
    losses = scorer.scores(potential[None], scorer.calibrate(potential[None]))[1]
    variances = np.bincount(inputs["feature"], (coefficients**2 * squares)[:-1], data.n_columns)
    ensemble = Ensemble(ridge=RidgeTerm(inputs[used], coefficients[used]))
    return Family(ensemble, potential, 1, losses, variances / (variances.sum() or 1))


def _sparse_inputs(features: Features) -> tuple[Array, list[int]]:
    """The inputs of the columns that are mostly zeros, and the numbers of the other columns."""
    numeric = np.setdiff1d(np.arange(features.schema.n_features), list(features.schema.levels))
    _, places, values = features.entries(0, features.n_rows, numeric)
    counts = np.bincount(places, minlength=len(numeric))
    is_sparse = counts < _SPARSE_SHARE * features.n_rows
    sizes = np.bincount(
        places, np.nan_to_num(np.abs(values), posinf=0) / counts[places], len(numeric)
    )
    kept = is_sparse & (counts > 1) & (sizes > 1e-290)
    sparse = np.zeros(kept.sum(), _core.INPUT)
    sparse["feature"], sparse["scale"] = numeric[kept], sizes[kept] / 2  # as a category's flag is
    sparse["level"], sparse["limit"] = _core.NUMBER_INPUT, _core.INPUT_LIMIT
    return sparse, np.setdiff1d(np.arange(features.n_columns), numeric[is_sparse]).tolist()


def _fit_bits(rows_by_fit: Sequence[Array], n_rows: int) -> Array:
    """For CrossRidge: a row's bit is set for each fit that lists it."""
    bits = np.zeros((math.ceil(len(rows_by_fit) / _core.FITS), n_rows), np.uint8)
    for fit, rows in enumerate(rows_by_fit):
        bits[fit // _core.FITS, rows] |= 1 << fit % _core.FITS
    return bits


def _design(
    features: Features, start: int, stop: int, dense: Array, sparse: Array, comm: _core.Communicator
) -> _core.Design:
    z, inputs = np.empty((stop - start, len(dense)), np.float32), dense.copy()
    columns, inputs["feature"] = np.unique(dense["feature"], return_inverse=True)
    size = rows_a_block(len(dense))
    for first in range(start, stop, size):
        comm.check()
        block = features.block(first, min(first + size, stop), columns)
        by_input = np.empty((len(dense), len(block)), np.float32)
        _core.standardise_rows(block, inputs, by_input, 0)
        z[first - start :][:size] = by_input.T / _core.INPUT_GRID
    rows, places, values = features.entries(start, stop, sparse["feature"])
    return _core.Design(
        z,
        len(sparse),
        starts_of(np.bincount(rows, minlength=stop - start)),
        places.astype(np.int32),
        standardise_entries(sparse, places, values).astype(np.float32),
    )


def _solve(ridge: CrossRidge, n_folds: int, signs: Array) -> tuple[Array, Array]:
    """The sum of the folds' coefficients, and each column's mean square."""

    def over_folds(table: Array) -> Array:
        return np.concatenate(table, axis=1)[:, :n_folds].sum(axis=1)

    squares = over_folds(ridge.column_sums(np.ones(ridge.design.n_rows), squared=True))
    squares /= squares[-1]
    penalties = np.full((len(squares), 1), squares.sum())
    penalties *= ridge.search(penalties, _PENALTIES, _GIVE_UP)[0]
    # A coefficient that breaks its constraint is fixed at zero, and the others are fitted again.
    is_fixed = np.zeros(len(squares), bool)
    while (breaks := over_folds(ridge.coefficients) * np.append(signs, 0) < 0).any():
        is_fixed |= breaks
        ridge.coefficients[:, is_fixed], penalties[is_fixed] = 0, _FIXED_AT_ZERO
        ridge.solve(penalties)
        ridge.coefficients[:, is_fixed] = 0
    return over_folds(ridge.coefficients), squares

"""The linear family: a ridge regression of the rank on each fold, with its penalty chosen held out."""

import numpy as np

from ... import _core
from ..._model.ensemble import Ensemble
from ..._model.ridge_term import RidgeTerm, on_coefficient_grid
from ..._utils.math import Array
from ..data.dataset import Dataset
from ..engine.ridge import CrossRidge
from ..held_out.validation import FoldScorer
from .family import Family, Validation
from .linear_inputs import LinearInputs, fit_bits

# The penalties that are tried, over the squared length of a typical row. With collinear columns the
# signal may show only at the small ones, so the search gives up only on a clear loss.
_PENALTIES = [10 / 4**step for step in range(13)]
_GIVE_UP = 1.5  # standard errors
_FIXED_AT_ZERO = 1e30  # a penalty
_MANY_NUMBERS = 50


def fit_linear(
    validation: Validation, data: Dataset, inputs: LinearInputs, constraint: Array
) -> Family:
    """Inputs have their tails drawn in, which helps most tables. But it can drown a faint signal in
    the differences of many collinear columns, so with many columns both ways are tried."""
    options = [inputs]
    if np.count_nonzero(inputs.dense["squash"]) >= _MANY_NUMBERS:
        plain = inputs.dense.copy()
        plain["squash"], plain["limit"] = 0, _core.INPUT_LIMIT
        options.append(LinearInputs(plain, inputs.sparse))
    families = (_fit(validation, data, own, constraint) for own in options)
    return min(families, key=lambda family: family.score)


def _fit(validation: Validation, data: Dataset, chosen: LinearInputs, constraint: Array) -> Family:
    inputs, folds = chosen.all, validation.folds
    signs = np.where(inputs["level"] == _core.NUMBER_INPUT, constraint[inputs["feature"]], 0)
    by_fold = np.zeros((len(folds), validation.targets.n_rows))

    def task(ridge: CrossRidge, rows: slice) -> tuple[Array, Array]:
        solution = _solve(ridge, len(folds), signs)
        for fold, found in enumerate(by_fold):
            bit = fit_bits([np.arange(int(k == fold)) for k in range(len(folds))], 1)
            found[rows] = ridge.predictions(ridge.tests & bit)
        return solution

    coefficients, squares = chosen.on_folds(validation, data, task)
    # A potential has no intercept, but each fold keeps its distance from the others'.
    potential = np.concatenate([own[test] for own, (_, test) in zip(by_fold, folds, strict=True)])
    potential = (potential - coefficients[-1] / len(folds)) * coefficients[:-1].any()
    used = np.flatnonzero(on_coefficient_grid(coefficients[:-1]))
    score, losses = FoldScorer(validation.held_out).score(potential)
    variances = np.bincount(inputs["feature"], (coefficients**2 * squares)[:-1], data.n_columns)
    ensemble = Ensemble(ridge=RidgeTerm(inputs[used], coefficients[used]))
    return Family(ensemble, potential, 1, score, losses, variances / (variances.sum() or 1))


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

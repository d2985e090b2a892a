"""The linear family: a ridge regression of the rank on each fold, with its penalty chosen held out."""

from functools import partial

import numpy as np

from ... import _core
from ..._model.ensemble import Ensemble
from ..._model.ridge_term import RidgeTerm, on_coefficient_grid
from ..._utils.math import Array
from ..engine.ridge import FIXED_AT_ZERO, CrossRidge
from ..held_out.fold_models import FoldModels
from ..held_out.folds import Folds
from ..held_out.runs import BestRound, Levelled, Validation
from .family import Family
from .linear_inputs import FoldRidge, LinearInputs
from .narrow_ridge import MOST_INPUTS, NarrowRidge

# The penalties that are tried, over the squared length of a typical row. With collinear columns the
# signal may show only at the small ones, so the search gives up only on a clear loss.
_PENALTIES = [10 / 4**step for step in range(13)]
_GIVE_UP = 1.5  # standard errors
_MANY_NUMBERS = 50  # columns, from which the inputs are also tried with their tails as they are


def fit_linear(validation: Validation, inputs: LinearInputs, constraint: Array) -> Family:
    """Fit the linear family.

    Inputs have their tails drawn in, which helps most tables. But it can drown a faint signal in
    the differences of many collinear columns, so with many columns both ways are tried.
    """
    options = [inputs]
    if np.count_nonzero(inputs.dense["squash"]) >= _MANY_NUMBERS:
        plain = inputs.dense.copy()
        plain["squash"] = 0
        plain["limit"] = _core.INPUT_LIMIT
        options.append(LinearInputs(plain, inputs.sparse))
    families = (_fit(validation, option, constraint) for option in options)
    return min(families, key=lambda family: family.best.score)


def _fit(validation: Validation, chosen: LinearInputs, constraint: Array) -> Family:
    inputs = chosen.all
    folds = validation.folds
    signs = np.where(inputs["level"] == _core.NUMBER_INPUT, constraint[inputs["feature"]], 0)
    if len(inputs) <= MOST_INPUTS:
        ridge = NarrowRidge(validation, inputs)
        by_input = np.tile(np.arange(len(inputs) + 1)[:, None], len(folds))
        table, squares = _solve(ridge, by_input, ridge.squares, folds, signs)
    else:
        table, squares = chosen.on_folds(validation, partial(_solve_wide, folds, signs))
    coefficients = table[:, folds.kept].sum(axis=1)
    used = np.flatnonzero(on_coefficient_grid(coefficients[:-1]))
    if not len(used):
        table[:] = coefficients[:] = 0
    by_fold = [
        Ensemble(ridge=RidgeTerm(inputs[used], on_coefficient_grid(own[used]))) for own in table.T
    ]
    # A potential has no intercept, but each fold keeps its distance from the others'.
    shifts = table[-1] - coefficients[-1] / folds.n_kept
    potential = validation.read(FoldModels(by_fold, shifts, validation.backend.threads_a_partition))
    score, losses = validation.held_out.score([potential])
    variances = (coefficients**2 * squares)[:-1]
    by_column = np.bincount(inputs["feature"], variances, validation.data.n_columns)
    return Family(
        ensemble=Ensemble(ridge=RidgeTerm(inputs[used], coefficients[used])),
        by_fold=by_fold,
        best=BestRound(1, score, losses, Levelled(potential, level=0.0, shifts=shifts)),
        importances=by_column / (by_column.sum() or 1),
    )


def _solve_wide(folds: Folds, signs: Array, wide: FoldRidge) -> tuple[Array, Array]:
    squares = wide.ridge.column_sums(np.ones(wide.ridge.design.n_rows), squared=True)
    return _solve(wide.ridge, wide.columns, squares, folds, signs)


def _solve(
    ridge: NarrowRidge | CrossRidge, columns: Array, squares: Array, folds: Folds, signs: Array
) -> tuple[Array, Array]:
    """The coefficients, by input and fold; and each input's mean square.

    `columns` has the ridge's column for each input and fold, and `squares` their sums of squares.
    """

    def by_column(by_input: Array) -> Array:
        """The penalties, which also keep each fold out of the others' columns."""
        table = np.full(squares.shape, FIXED_AT_ZERO)
        np.put_along_axis(table, columns, by_input[:, None], axis=0)
        return table

    mean_squares = np.take_along_axis(squares, columns, axis=0).sum(axis=1)
    mean_squares /= mean_squares[-1]
    penalties = np.full(len(columns), mean_squares.sum())
    penalties *= ridge.search(folds.tests, by_column(penalties), _PENALTIES, _GIVE_UP)[0]
    while True:  # a coefficient that breaks its constraint is fixed at zero, and the rest refitted
        by_fold = np.take_along_axis(ridge.coefficients, columns, axis=0)
        coefficients = by_fold[:, folds.kept].sum(axis=1)
        breaks = coefficients * np.append(signs, 0) < 0
        if not breaks.any():
            return by_fold, mean_squares
        penalties[breaks] = FIXED_AT_ZERO
        ridge.solve(by_column(penalties))

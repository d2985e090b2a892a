"""The other columns that the effects of levels are net of, each cut into bins.

The strongest are fitted together with the levels. Any more would slow that solver, so if there are
more, all their effects are fitted on the sample beforehand, and are taken off the target.
"""

import math
from dataclasses import replace

import numpy as np

from ..._utils.math import Array, distinct
from ..data.dataset import Sample, Totals
from ..encoding.cuts import cut_indices
from .mixed_model import Factor

_MOST_COVARIATES = 16
_MOST_OFFSETS = 256
_BINS = 16
_LEAST_EVIDENCE = 4.0  # standard errors, for an offset, and for a trend over a column's own levels
_PASSES = 20  # of coordinate descent
_PRIOR_ROWS = 5.0  # with no effect, that each bin and level is given
_LEVEL_PRIOR_ROWS = (
    0.5  # the same in centring rows on their level; so few that little of its effect stays
)


def choose_covariates(
    sample: Sample, factors: list[Factor], totals: Totals
) -> tuple[list[Factor], dict[Factor, Array]]:
    """The covariates that join the mixed model, and those whose bins' effects are taken off first."""
    features = sample.features
    weights = np.ones(features.n_rows) if sample.weights is None else sample.weights
    centred = sample.ranks - np.average(sample.ranks, weights=weights)
    with_levels = {factor.features[0] for factor in factors if not factor.pairs}
    candidates = []
    trends = []
    for j in filter(features.schema.has_few_levels, range(features.n_columns)):
        if j in with_levels:
            if _has_trend(sample, j) and (trend := _in_bins(sample, j, _BINS)) is not None:
                trends.append(trend)
        elif (factor := _in_bins(sample, j, _BINS)) is not None:
            codes = factor.codes_in(features)
            sums = np.bincount(codes, weights * centred)
            sizes = np.bincount(codes, weights)
            candidates.append(((sums**2 / (sizes + weights.mean())).sum(), factor))
    candidates.sort(key=lambda entry: -entry[0])
    chosen = [factor for _, factor in candidates[:_MOST_COVARIATES]]
    # By chance, what a column explains is this much times a chi-squared value.
    unit = float(np.sum((weights * centred) ** 2) / weights.sum())
    further = [
        factor
        for explained, factor in candidates[_MOST_COVARIATES:][:_MOST_OFFSETS]
        if explained > unit * (factor.n_levels + _LEAST_EVIDENCE * math.sqrt(2 * factor.n_levels))
    ]
    if not further:
        return chosen + trends, {}
    target = totals.standardised_ranks[sample.ranks]
    # These are factors of their own, so that the mixed model can add to the chosen ones' effects.
    columns = [replace(factor) for factor in (*chosen, *further)]
    return chosen + trends, _within_levels(
        sample, target, weights / weights.mean(), factors, columns
    )


def _in_bins(sample: Sample, j: int, n_bins: int) -> Factor | None:
    """None if the column is constant."""
    values, totals = distinct(np.ascontiguousarray(sample.features.column(j)), sample.weights)
    if len(values) < 2:
        return None
    cuts = np.append(values[cut_indices(totals, n_bins)], np.inf)
    return Factor((j,), len(cuts), cuts)


def _has_trend(sample: Sample, j: int) -> bool:
    """Whether the levels of a column of numbers rise, fall or bend with their values, as prices do.

    Their effects are then what is left after that trend, which also places a value that is new.
    """
    values = sample.features.column(j)
    is_known = ~np.isnan(values)
    codes = np.unique(values[is_known], return_inverse=True)[1]
    sizes = np.bincount(codes)
    if len(sizes) < _BINS:
        return False
    # Each level is one observation, and counts for less if its mean is mostly noise.
    weights = sizes / (sizes + _PRIOR_ROWS)
    means = np.bincount(codes, sample.ranks[is_known]) / sizes
    means -= np.average(means, weights=weights)
    positions = np.linspace(-1, 1, len(sizes))
    for shape in (positions, positions**2):
        terms = weights * means * (shape - np.average(shape, weights=weights))
        if terms.sum() ** 2 > _LEAST_EVIDENCE**2 * (terms**2).sum():
            return True
    return False


def _within_levels(
    sample: Sample, target: Array, weights: Array, factors: list[Factor], columns: list[Factor]
) -> dict[Factor, Array]:
    """Each column's effect by bin: its bins' mean targets, times a slope.

    The slopes come from how rows differ within their levels, as in a fixed-effects regression.
    """
    by_factor = [factor.codes_in(sample.features) for factor in factors]

    def means(values: Array, codes: Array, n_codes: int, prior_rows: float) -> Array:
        sums = np.bincount(codes, weights * values, n_codes)
        return sums / (np.bincount(codes, weights, n_codes) + prior_rows)

    def centred(values: Array) -> Array:
        values = values - np.average(values, weights=weights)
        for codes in by_factor:
            values -= means(values, codes, 0, _LEVEL_PRIOR_ROWS)[codes]
        return values

    shapes = []
    inputs = []
    for column in columns:
        codes = column.codes_in(sample.features)
        shapes.append(means(target, codes, column.n_codes, _PRIOR_ROWS))
        inputs.append(centred(shapes[-1][codes]).astype(np.float32))
    squares = [float((weights * values**2).sum()) + 1e-9 for values in inputs]
    residuals = weights * centred(target)
    slopes = np.zeros(len(columns))
    for _ in range(_PASSES):
        for index, values in enumerate(inputs):
            change = float((residuals * values).sum()) / squares[index]
            slopes[index] += change
            residuals -= change * weights * values
    return dict(zip(columns, map(np.multiply, slopes, shapes), strict=True))

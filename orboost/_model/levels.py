"""What a model knows of each level: its effect, how well that is known, and its latent factors.

A table by level has the schema's levels in order, then an entry for an unseen level, and last one
for a missing value. Effects and factors are in standard deviations of the rank.
"""

from collections.abc import Callable

import numpy as np

from .._utils.math import Array, log
from .._utils.record import record

UNSEEN, MISSING = -2, -1  # their entries in a table
FACTOR_GRID = 2.0**12  # factors are multiples of 1 / this, so that a row's score is exact

Codes = Callable[[int], Array]  # gives each row's entry in the tables of a column


class _CachedCodes(dict[int, Array]):
    """Codes that are read once for each column. functools.cache takes longer to set up than a row does."""

    read: Codes

    def __missing__(self, j: int) -> Array:
        self[j] = self.read(j)
        return self[j]


def cached(codes: Codes) -> Codes:
    cache = _CachedCodes()
    cache.read = codes
    return cache.__getitem__


@record
class Pairs:
    """The pairs of levels that two columns had in training."""

    keys: Array  # rising: the first column's code times `radix`, plus the second's
    radix: int

    def codes(self, first: Array, second: Array) -> Array:
        keys = np.where(second < self.radix, first.astype(np.int64) * self.radix + second, -1)
        places = np.minimum(self.keys.searchsorted(keys), len(self.keys) - 1)
        return np.where(self.keys[places] == keys, places, len(self.keys)).astype(np.int32)


@record
class Precision:
    """How well a column's effects are known. Each has the variance prior * (1 - what it keeps)."""

    rows: Array  # by level, as their weight
    penalty: float  # a level keeps rows / (rows + penalty) of its mean residual
    prior: float  # the variance of the levels' true effects
    noise: float  # the variance of a row about its effects
    size_rule: tuple[float, ...]  # a size is log(1 + rows * the first, held between the other two)

    def variances(self, rows: Array) -> Array:
        return self.prior * self.penalty / (rows.astype(np.float64) + self.penalty)

    def sizes(self, rows: Array) -> Array:
        scale, least, most = self.size_rule
        return log(1 + np.minimum(np.maximum(rows * scale, least), most))


@record
class LevelEffects:
    """The effects of one column's levels, or of the pairs of two columns' levels."""

    features: tuple[int, ...]
    effects: Array
    sizes: Array  # log(1 + rows), by which a learner can tell how far to trust the effect
    variance: float  # of the effects over the training rows
    precision: Precision | None  # models before format 3 lack it
    pairs: Pairs | None = None
    recent: Array | None = None  # in time, a row for each level: see clock.py

    def codes(self, codes: Codes) -> Array:
        if self.pairs is None:
            return codes(self.features[0])
        return self.pairs.codes(*map(codes, self.features))

    def uncertainty(self, entries: Array) -> Array:
        """The variance of these effects. Whose a row is, is as unknown if missing as if new."""
        assert self.precision is not None
        is_missing = entries == len(self.effects) + MISSING
        return self.precision.variances(np.where(is_missing, 0, self.precision.rows[entries]))


@record
class LatentFactors:
    """Two columns' levels as vectors (b, U) and (b, V), whose rows score b + b + U . V."""

    features: tuple[int, ...]
    means: tuple[Array, ...]  # for each column, of shape (levels, 1 + factors)
    variances: tuple[Array, ...]
    noise: float  # the variance of a row of weight 1 about its score

    def by_row(self, tables: tuple[Array, ...], codes: Codes) -> list[Array]:
        pairs = zip(tables, self.features, strict=True)
        return [table[codes(j)].astype(np.float64) for table, j in pairs]

    def parts(self, codes: Codes) -> tuple[Array, Array, Array]:
        """Each row's two b and its product U . V."""
        first, second = self.by_row(self.means, codes)
        return first[:, 0], second[:, 0], (first[:, 1:] * second[:, 1:]).sum(axis=1)

    def product_variance(self, codes: Codes) -> Array:
        """The variance of each row's U . V."""
        means, variances = self.by_row(self.means, codes), self.by_row(self.variances, codes)
        return product_variance(*means, *variances)[:, 1:].sum(axis=1)


@record
class Baseline:
    """What an update measures new rows against, as the fit did its own."""

    targets: Array  # each rank, standardised
    intercept: float
    covariates: dict[int, tuple[Array, Array]]  # by column: its cuts, and each bin's effect
    class_factors: Array  # what class_weight multiplies each rank's rows by
    weight_scale: float  # and what the fit multiplied any sample_weight by
    row_weight: float  # the mean weight of a training row

    def residuals(self, ranks: Array, column: Callable[[int], Array]) -> Array:
        """The standardised ranks, less what the covariates explain. The intercept is still in."""
        residuals = self.targets[ranks]
        for j, (cuts, effects) in self.covariates.items():
            residuals -= effects[cuts.searchsorted(column(j))]
        return residuals


def product_variance(mean: Array, other_mean: Array, variance: Array, other: Array) -> Array:
    """The variance of the product of two independent values, to first order.

    The term of second order would mostly count factors that have shrunk to nothing.
    """
    return mean**2 * other + other_mean**2 * variance

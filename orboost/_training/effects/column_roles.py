"""Second readings of a column, kept if held-out rows bear them out: words, and numbers as levels."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from ..._inputs.columns import CATEGORY, NUMBER, ORDERED
from ..._inputs.features import Features
from ..._inputs.learn_schema import LevelCounts, commonest
from ..._inputs.schema import FEW_LEVELS, NUMBERED, PARSED, SENTENCES, TAGS, WORDS, Schema
from ..._utils.math import Array
from ..._utils.record import record
from ..data.cells import Cells
from ..data.dataset import SAMPLE_ROWS, Dataset
from ..data.partition import Partition
from .value_sample import ByRow, ValueSample, may_be_whole, ranks_of, sample_values

_LEAST_ROUGHNESS = 3.5  # standard errors; many columns are tried
_LARGEST_TERM = 4.0  # so that one step, such as an age of consent, is not enough
# Neighbouring second differences share values. Their products' variance adds up to this many times
# what independent ones' would: 1 + 2 * (4 / 6)**2 + 2 * (1 / 6)**2.
_OVERLAP = 35 / 18
_ROWS_OF_FEW_COPIES = 2  # on average, for each distinct row; more are like rows, or else recur
# Values with under so many rows each are too thin to cut in two, and are also tested on all their
# rows. That test leans on the noise being even, so it asks for more values and more evidence.
_FEW_ROWS_A_VALUE = 32
_FEWEST_THIN_VALUES = 50  # that recur
_LEAST_THIN_ROUGHNESS = 4.0
_NEIGHBOURS = 4  # on each side, with whose mean a value's is compared
_THIN_OVERLAP = 1.15  # as above, for those differences
_LARGEST_SQUARE = 8.0
_LEAST_ORDER = 2.5  # standard errors, for a thin column of levels to stay a number as well
_PRIOR_ROWS = 5.0  # with no effect, that each value is given in that test
_LEAST_RECURRING_SHARE = 0.2  # of the values with several rows, that must be on both sides


# With many rows, trees mostly learn a number's values better without their effects, and far sooner.
# So unless the values explain this share of the variance beyond their neighbours', the trees try
# first. The number gets its levels after all if they explain the second share of what is left.
_STRONG_SHARE = 0.05
_LEAST_LEFT_SHARE = 0.01


@record
class NumberRoles:
    """The columns of whole numbers or ordered categories that act as levels, and keep their order."""

    with_levels: list[int]
    deferred: list[int]  # these have none yet


def with_words(data: Dataset, text_features: Any, is_additive: bool) -> Dataset:
    """Read tags and short or rare texts by their words, as well as whole.

    An additive model does not, since it would then have no scorecard.
    """
    if is_additive or not isinstance(text_features, str):
        return data
    more = [j for j in data.schema.traits if data.schema.has(j, TAGS, SENTENCES, WORDS)]
    return replace(data, prose=sorted({*data.prose, *more}))


def with_identifiers(
    data: Dataset, halves: ByRow, is_free: Array, may_wait: Array
) -> tuple[Dataset, NumberRoles]:
    """Find the free columns of whole numbers or ordered categories that act as levels.

    The dataset's schema then has the numbers' levels. Numbers whose order says nothing become
    categories. Weak columns that `may_wait` are deferred.
    """
    partitions = data.train.partitions
    schema = data.schema
    free = np.flatnonzero(is_free[: schema.n_features]).tolist()
    ordered = [j for j in free if schema.kinds[j] == ORDERED and len(schema.levels[j]) > FEW_LEVELS]
    numbers = [j for j in free if schema.kinds[j] == NUMBER]
    if numbers:
        is_whole = partitions.reduce(np.logical_and, may_be_whole, numbers)
        numbers = np.compress(is_whole, numbers).tolist()
    roles = NumberRoles([], [])
    identifiers: dict[int, list[Any]] = {}
    names: dict[int, list[Any]] = {}
    for j in numbers + ordered:
        sample = sample_values(data, j, halves)
        if sample is None or not _acts_as_levels(sample):
            continue
        if may_wait[j] and data.train.n_rows > SAMPLE_ROWS and not _is_strong(sample):
            roles.deferred.append(j)
            continue
        if j in numbers:
            counts = partitions.sum(_count_levels, j)
            is_name = _is_mere_name(sample.indices, sample.targets) and not schema.has(j, PARSED)
            (names if is_name else identifiers)[j] = commonest(counts.levels, counts.weights)
        if j not in names:
            roles.with_levels.append(j)
    if identifiers or names:
        schema = replace(
            schema,
            kinds=[CATEGORY if j in names else kind for j, kind in enumerate(schema.kinds)],
            levels=dict(sorted((schema.levels | names).items())),
            n_split=dict(sorted((schema.n_split | dict.fromkeys(names, 0)).items())),
            traits=schema.traits | {j: schema.traits.get(j, set()) | {NUMBERED} for j in names},
            identifiers=identifiers,
        )
        data = data.apply(_read_again, schema, data.owner)
    return replace(data, schema=schema), roles


def are_unexplained(data: Dataset, j: int, residuals: ByRow) -> bool:
    """Whether a deferred column's values still stand out, in the out-of-fold residuals."""
    sample = sample_values(data, j, ranks_of, residuals)
    return sample is not None and _rough_share(sample.indices, sample.targets) >= _LEAST_LEFT_SHARE


def _is_strong(sample: ValueSample) -> bool:
    spread = np.abs(sample.targets - sample.targets.mean())
    return any(
        _rough_share(sample.indices, own) >= _STRONG_SHARE for own in (sample.targets, spread)
    )


def _rough_share(indices: Array, targets: Array) -> float:
    """The share of the targets' variance by which values differ from their neighbours, beyond noise."""
    is_known = (indices >= 0) & ~np.isnan(targets)
    codes = np.unique(indices[is_known], return_inverse=True)[1]
    targets = targets[is_known]
    sizes = np.bincount(codes)
    if not FEW_LEVELS <= len(sizes) < len(codes):
        return 0.0
    noise_by_row = (1 / sizes[:-2] + 4 / sizes[1:-1] + 1 / sizes[2:]) / 6
    trust = 1 / (noise_by_row + _STRONG_SHARE) ** 2  # about the inverse of each term's variance
    means = np.bincount(codes, targets) / sizes
    within = ((targets - means[codes]) ** 2).sum() / (len(codes) - len(sizes))
    excess = np.diff(means, 2) ** 2 / 6 - within * noise_by_row
    return float(np.average(excess, weights=trust) / (targets.var() + 1e-9))


def _read_again(partition: Partition, schema: Schema, owner: str) -> Partition:
    return replace(partition, features=Features(partition.table, schema, owner))


def _count_levels(partition: Partition, j: int) -> LevelCounts:
    coded = partition.features.coded(j)
    counts = np.bincount(coded.codes.astype(np.intp) + 1, partition.weights, len(coded.levels) + 1)
    return LevelCounts(list(map(int, coded.levels)), counts[1:])


def _acts_as_levels(sample: ValueSample) -> bool:
    weights = _without_copies(sample)
    # Raters who differ only in taste or in their use of the scale differ in their spread.
    targets = sample.targets, np.abs(sample.targets - np.average(sample.targets, weights=weights))
    if any(_is_rough(sample.indices, target, weights, sample.is_held_out) for target in targets):
        return True
    return _is_rough_in_few_rows(sample.indices, sample.targets, weights, sample.is_held_out)


def _without_copies(sample: ValueSample) -> Array:
    """The rows' weights, with 0 for each copy of a row, which would make any value stand out."""
    weights = sample.weights
    hashes = sample.hashes
    cells = Cells.merged(hashes, sample.targets, np.ones(len(weights)), weights)
    are_few = len(cells.ranks) < len(weights) < _ROWS_OF_FEW_COPIES * len(cells.ranks)
    if not (are_few and cells.labels_agree(cells.n_rows)):
        return weights
    is_first = np.zeros(len(weights), bool)
    is_first[np.unique(hashes, return_index=True)[1]] = True
    return np.where(is_first, weights, 0)


def _is_rough(indices: Array, target: Array, weights: Array, is_held_out: Array) -> bool:
    """Whether values stand out from their neighbours alike in held-out rows and in the others.

    A smooth effect has small second differences, and noise has unrelated ones on the two sides.
    `indices` number the values in order, with -1 for a missing one.
    """
    cells = 2 * (indices.astype(np.intp) + 1) + is_held_out
    n_cells = 2 * (int(indices.max()) + 2)
    totals, sums, squares = (
        np.bincount(cells, values, n_cells).reshape(-1, 2)[1:]
        for values in (weights, weights * target, weights**2)
    )
    on_both = (totals > 0).all(axis=1)
    if on_both.sum() <= FEW_LEVELS // 2:
        return False
    totals = totals[on_both]
    sums = sums[on_both]
    squares = squares[on_both]
    means = sums / totals
    variances = squares / totals**2 * (np.var(target) + 1e-9)
    spreads = np.sqrt(variances[:-2] + 4 * variances[1:-1] + variances[2:])
    terms = (np.diff(means, 2, axis=0) / spreads).prod(axis=1).clip(-_LARGEST_TERM, _LARGEST_TERM)
    return bool(terms.sum() > _LEAST_ROUGHNESS * math.sqrt(_OVERLAP * len(terms)))


def _is_rough_in_few_rows(
    indices: Array, target: Array, weights: Array, is_held_out: Array
) -> bool:
    """Whether values differ from their neighbours by more than the rows of one value differ."""
    is_known = (indices >= 0) & (weights > 0)
    if not is_known.any():
        return False
    codes = indices[is_known].astype(np.intp)
    target = target[is_known]
    weights = weights[is_known]
    n_rows = np.bincount(codes)
    n_values = np.count_nonzero(n_rows)
    n_recurring = np.count_nonzero(n_rows > 1)
    if n_recurring < _FEWEST_THIN_VALUES or len(codes) >= _FEW_ROWS_A_VALUE * n_values:
        return False
    n_held_out = np.bincount(codes, is_held_out[is_known])
    if (
        np.count_nonzero((n_held_out > 0) & (n_held_out < n_rows))
        < _LEAST_RECURRING_SHARE * n_recurring
    ):
        return False  # the folds keep each value's rows together, so it would have no effect
    totals = np.maximum(np.bincount(codes, weights), 1e-300)
    means = np.bincount(codes, weights * target) / totals
    n_free = len(codes) - n_values
    within = np.average((target - means[codes]) ** 2, weights=weights) * len(codes) / n_free + 1e-9
    occurs = n_rows > 1  # the noise is measured on these values, and may be greater among the rest
    variances = within * np.bincount(codes, weights**2)[occurs] / totals[occurs] ** 2
    window = np.full(2 * _NEIGHBOURS + 1, -1 / (2 * _NEIGHBOURS))
    window[_NEIGHBOURS] = 1
    squares = _sliding(means[occurs], window) ** 2 / _sliding(variances, window**2)
    # By chance each square averages 1, and `within` is itself uncertain.
    error = math.sqrt(2 * _THIN_OVERLAP / len(squares) + 2 / n_free)
    return bool(np.minimum(squares, _LARGEST_SQUARE).mean() - 1 > _LEAST_THIN_ROUGHNESS * error)


def _sliding(values: Array, window: Array) -> Array:
    """The weighted sum of each run of values. np.convolve may call BLAS, whose last bit varies."""
    return (np.lib.stride_tricks.sliding_window_view(values, len(window)) * window).sum(axis=1)


def _is_mere_name(indices: Array, target: Array) -> bool:
    """Whether thin values' order says nothing: their means neither trend nor resemble their neighbours'."""
    codes = indices[indices >= 0].astype(np.intp)
    sizes = np.bincount(codes)
    if len(sizes) < _FEWEST_THIN_VALUES or len(codes) >= _FEW_ROWS_A_VALUE * len(sizes):
        return False
    known = target[indices >= 0]
    effects = np.bincount(codes, known - known.mean()) / (sizes + _PRIOR_ROWS)
    effects -= effects.mean()
    order = np.linspace(-1, 1, len(effects))
    tests = [effects[1:] * effects[:-1], effects * order, effects * (order**2 - np.mean(order**2))]
    return all(terms.sum() ** 2 < _LEAST_ORDER**2 * (terms**2).sum() for terms in tests)

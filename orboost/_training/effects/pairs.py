"""The pairs of columns of levels that are crossed, and a level for each pair of their levels.

Only so many pairs of columns are tried for each column, the strongest columns' first, so the cost
does not grow as the square of their number. Each is judged on a bounded sample of its pairs of levels.
"""

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ..._inputs.schema import FEW_LEVELS
from ..._model.effects.table import Pairs
from ..._utils.math import Array, agreement, run_starts
from ..._utils.record import record
from ..data.dataset import SAMPLE_ROWS, Totals
from ..data.partition import Partition
from ..data.partition_set import Partitions
from ..data.summaries import Tally, summable
from .cross_fit import ALL_ROWS
from .fitting import Fitting
from .mixed_model import Factor, MixedFit

_TRIED_A_COLUMN = 8  # so up to 17 columns, every pair is tried
MOST_PAIRS = 3  # of columns that get pair levels, and as many that get factors
LEAST_EVIDENCE = 4.0  # standard errors, for one of the many pairs that are tried
# A table of pairs can be as long as the rows, so it must lower the squared error by about this share.
# That is its evidence squared, over the rows.
_LEAST_PAIR_GAIN = 0.002
# A column nested in another has about as many levels as they have pairs, and needs nothing more.
_LEAST_PAIRS_A_LEVEL = 1.05
_MOST_PAIR_LEVELS = 2**20  # of two columns; every worker holds their table, and so does the model
_SCRAMBLE = np.uint64(0x9E3779B97F4A7C15)  # an odd factor, which turns a pair's key into a hash


def net_target(partition: Partition, mixed: MixedFit, totals: Totals) -> Array:
    """The standardised rank, less what the covariates explain."""
    target = totals.standardised_ranks[partition.ranks]
    for covariate, effects in mixed.covariates.items():
        target -= effects[covariate.codes(partition)]
    return target


def relative_weights(partition: Partition, totals: Totals) -> Array:
    """With a mean of 1 over all the rows."""
    return partition.row_weights() * (totals.n_rows / totals.by_rank.sum())


def allowed_pairs(
    fitting: Fitting, columns: list[int], partners: list[int]
) -> Iterator[tuple[int, int]]:
    """Yield the pairs that may be tried, of which one is from `columns`. The strongest come first."""
    assert fitting.search is not None
    levels = fitting.mixed.levels if fitting.mixed else []
    strength = {column.for_new_rows.features: column.for_new_rows.variance for column in levels}
    order = sorted([*columns, *partners], key=lambda j: -strength.get((j,), 0))
    pairs = ((min(a, b), max(a, b)) for place, b in enumerate(order) for a in order[:place])
    allowed = (pair for pair in pairs if {*pair} & {*columns} and fitting.search.allows(*pair))
    return itertools.islice(allowed, _TRIED_A_COLUMN * len(order))


@record
class Crossing:
    """What the rows show of two columns' pairs of levels."""

    pairs: Tally  # by pair: its rows, and then any sums that were asked for
    occurs: list[Array]  # for each column, whether each of its levels does

    def __add__(self, other: "Crossing") -> "Crossing":
        return Crossing(
            self.pairs + other.pairs, list(map(np.logical_or, self.occurs, other.occurs))
        )

    @property
    def is_crossed(self) -> bool:
        n_levels = max(int(occurs.sum()) for occurs in self.occurs)
        return self.pairs.n_distinct > _LEAST_PAIRS_A_LEVEL * n_levels


def _pair_keys(partition: Partition, pair: tuple[int, int]) -> tuple[Array, Array]:
    """The keys of the rows in which neither level is unseen, and which rows those are."""
    schema = partition.features.schema
    a, b = pair
    first = partition.features.level_codes(a)
    second = partition.features.level_codes(b)
    is_known = (first != schema.unseen_code(a)) & (second != schema.unseen_code(b))
    return (first.astype(np.int64) * schema.n_codes(b) + second)[is_known], is_known


def cross(partition: Partition, pair: tuple[int, int], powers: Array | None = None) -> Crossing:
    """Count the rows of each pair of levels, and add up each of any `powers` of their terms."""
    sizes = [partition.features.schema.n_codes(j) for j in pair]
    keys, is_known = _pair_keys(partition, pair)
    if math.prod(sizes) <= SAMPLE_ROWS:  # a table of every pair is quicker than sorting
        distinct = np.arange(math.prod(sizes))
    else:
        distinct, keys = np.unique(keys, return_inverse=True)
    by_row = [None, *(() if powers is None else powers[:, is_known])]
    sums = np.column_stack([np.bincount(keys, values, len(distinct)) for values in by_row])
    occurs = sums[:, 0] > 0
    sides = np.divmod(distinct[occurs], sizes[1])
    return Crossing(
        Tally.of(distinct[occurs].astype(np.uint64) * _SCRAMBLE, sums[occurs], SAMPLE_ROWS),
        [np.bincount(codes, minlength=size) > 0 for codes, size in zip(sides, sizes, strict=True)],
    )


def pair_levels(fitting: Fitting) -> list[Factor]:
    """The factors for pairs of columns whose rows agree more than their levels explain."""
    data = fitting.data
    assert fitting.mixed is not None
    few = [j for j, n_split in data.schema.n_split.items() if 1 < n_split <= FEW_LEVELS]
    pairs = list(allowed_pairs(fitting, fitting.mixed.candidates, few))
    if not pairs:
        return []
    partitions = _with_terms(fitting, fitting.mixed)
    scores = {}
    for pair in pairs:
        crossing = partitions.sum(_Terms.cross, pair)
        n_pairs = crossing.pairs.n_distinct
        if crossing.is_crossed and n_pairs < min(data.train.n_rows, _MOST_PAIR_LEVELS):
            share = len(crossing.pairs.keys) / n_pairs
            score = agreement(*crossing.pairs.sums.T)
            if score > max(LEAST_EVIDENCE, math.sqrt(_LEAST_PAIR_GAIN * share * data.train.n_rows)):
                scores[pair] = score / math.sqrt(share)
    factors = []
    for pair in sorted(scores, key=lambda pair: -scores[pair])[:MOST_PAIRS]:
        keys = data.train.partitions.reduce(np.union1d, _distinct_keys, pair)
        listed = Pairs(keys, data.schema.n_codes(pair[1]))
        factors.append(Factor(pair, len(keys), pairs=listed, keeps_missing=False))
    return factors


def _distinct_keys(partition: Partition, pair: tuple[int, int]) -> Array:
    keys = np.sort(_pair_keys(partition, pair)[0])
    return keys[run_starts(keys)]


@record
class _Terms:
    """A partition, with what the mixed model leaves unexplained of each row."""

    partition: Partition
    weights: Array
    values: Array  # the residuals; later the first, second and fourth powers of the weighted ones

    @classmethod
    def of(cls, partition: Partition, mixed: MixedFit, totals: Totals) -> "_Terms":
        residuals = net_target(partition, mixed, totals)
        for column in mixed.levels:
            residuals -= column.effects[column.codes(partition.features), ALL_ROWS]
        return cls(partition, relative_weights(partition, totals), residuals)

    def largest(self, mean: float) -> float:
        return float(np.abs(self.weights * (self.values - mean)).max(initial=0))

    def total(self, bound: float) -> float:
        return float(summable(self.weights * self.values, bound).sum())

    def as_powers(self, mean: float, largest: float, n_rows: int) -> "_Terms":
        terms = self.weights * (self.values - mean)
        powers = np.empty((3, len(terms)))
        for power in powers:
            power[:] = summable(terms, n_rows * largest)
            terms *= terms
            largest *= largest
        return replace(self, values=powers)

    def cross(self, pair: tuple[int, int]) -> Crossing:
        return cross(self.partition, pair, self.values)


def _with_terms(fitting: Fitting, mixed: MixedFit) -> Partitions[_Terms]:
    n_rows = fitting.data.train.n_rows
    terms = fitting.data.train.partitions.apply(_Terms.of, mixed, fitting.data.totals)
    mean = terms.sum(_Terms.total, n_rows * terms.reduce(max, _Terms.largest, 0.0)) / n_rows
    return terms.apply(_Terms.as_powers, mean, terms.reduce(max, _Terms.largest, mean), n_rows)

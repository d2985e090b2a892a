"""The data of a fit, as its driver sees it: summaries whose size does not grow with the rows."""

import enum
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Generic, TypeVar

import numpy as np

from ..._inputs.features import Features
from ..._inputs.schema import Schema
from ..._inputs.table import Table, concatenate
from ..._model.effects import Effects
from ..._model.sketch import smallest_keys
from ..._utils.math import Array, starts_of
from ..._utils.record import record
from .partition import Partition, RankedPartition, SampleShare, Targets
from .partition_set import Partitions

# Bins, scales and held-out scores are learnt from a sample. It has this many rows, or for a wide
# table as many as fill the cells, but never under the fewest.
SAMPLE_ROWS = 2**17
_SAMPLE_CELLS = 2**23
_FEWEST_SAMPLE_ROWS = 2**13
MOST_FLAGS = 32  # the commonest categories of a column that become inputs of ORBoostCV


Ranked = TypeVar("Ranked", bound=RankedPartition, covariant=True)


class Repeats(enum.Enum):
    """Why some rows have the same features. repeats.py finds out."""

    NONE = enum.auto()  # none do
    CHANCE = enum.auto()  # the features have few values, or the repeats are few
    LIKE_ROWS = enum.auto()  # they are copies of one row, or several ratings of one item
    COUNTS = enum.auto()  # they were one row of a table of counts, which has been spread out


@record
class Subset(Generic[Ranked]):
    """The training rows or the held-out ones, once their ranks and weights are settled."""

    partitions: Partitions[Ranked]
    n_rows: int
    totals: Array  # the weight of each rank
    weight_scale: float = 1.0  # what the weight of one row has been scaled to
    given_scale: float = 1.0  # the rows that a given weight of 1 is taken for
    counts: Array | None = None  # of each rank's observations, if the weights are counts
    is_table: bool = False  # the rows were given as a table of counts

    @property
    def size(self) -> float:
        """The total weight, in rows."""
        return float(self.totals.sum()) / self.weight_scale

    @property
    def rows_by_rank(self) -> Array:
        """The weight of each rank, in rows; if they are astronomical, in proportion."""
        return self.totals / max(self.weight_scale, 2.0**-40)

    def apply(self, function: Callable[..., Any], *args: Any) -> "Subset[Any]":
        """The same rows, as function(partition, *args) makes them."""
        return replace(self, partitions=self.partitions.apply(function, *args))

    def renumbered(self) -> "Subset[Ranked]":
        """With the rows counted and numbered again, after some were dropped or added."""
        first_rows = starts_of(self.partitions.map(RankedPartition.count_rows))
        return replace(
            self.apply(RankedPartition.renumbered, first_rows), n_rows=int(first_rows[-1])
        )

    def largest_weight(self) -> float | None:
        """None if the rows have no weights."""
        largest = self.partitions.map(RankedPartition.largest_weight)
        return max((weight for weight in largest if weight is not None), default=None)

    def targets(self, share: SampleShare = 1.0) -> Targets:
        pieces = self.partitions.map(RankedPartition.targets, share)
        return Targets(*map(np.concatenate, zip(*pieces, strict=True)))

    def smallest_keys(self: "Subset[Partition]") -> Array:
        """Those of the rows' keys that a sketch would hold."""
        return self.partitions.reduce(smallest_keys, _smallest_keys)

    def sampled_table(self, share: float) -> Table:
        return concatenate(self.partitions.map(RankedPartition.sampled_table, share))


@record
class Totals:
    """What the training rows of all the workers add up to."""

    n_rows: int
    by_rank: Array  # their weight
    row_weight: float  # its mean, as it was given

    @property
    def standardised_ranks(self) -> Array:
        shares = self.by_rank / self.by_rank.sum()
        values = np.arange(len(self.by_rank))
        centred = values - (shares * values).sum()
        return centred / np.sqrt((shares * centred**2).sum())


@record
class Sample:
    """A bounded sample of some rows, which does not depend on how they are divided."""

    features: Features
    ranks: Array
    weights: Array | None


@record
class Dataset:
    """All that a fit knows of its data."""

    train: Subset[Partition]
    held_out: Subset[Partition] | None
    classes: Array
    schema: Schema
    prose: list[int]  # the columns to read by their words
    repeats: Repeats
    twin_share: float  # of new rows, that would equal a training row by chance; 1 if unknown
    owner: str  # the estimator's name, for messages
    effects: Effects
    class_factors: Array  # what class_weight has multiplied each rank's weights by
    time_feature: int | None = None  # if there is one, the training rows are in its order

    @property
    def n_columns(self) -> int:
        """The user's and the derived ones."""
        return self.effects.width

    @property
    def n_inputs(self) -> int:
        """About how many a linear term would read: one for each number, and for each category."""
        flags = (min(n, MOST_FLAGS) - 1 for n in self.schema.n_split.values() if n)
        return self.n_columns + sum(flags)

    @property
    def totals(self) -> Totals:
        train = self.train
        return Totals(train.n_rows, train.totals, float(train.rows_by_rank.sum()) / train.n_rows)

    @property
    def sample_share(self) -> float:
        return self.share_of(self.train)

    def share_of(self, rows: Subset[Partition]) -> float:
        return sample_share(rows.n_rows, self.schema.n_features)

    def apply(self, function: Callable[..., Partition], *args: Any) -> "Dataset":
        """With the training rows as function(partition, *args) makes them."""
        return replace(self, train=self.train.apply(function, *args))

    def sample(self, whole: bool = False) -> Sample:
        return self.sample_of(self.train, 1.0 if whole else self.sample_share)

    def sample_of(self, rows: Subset[Partition], share: float) -> Sample:
        samples = rows.partitions.map(Partition.sample, share)
        tables, ranks, weights, derived = zip(*samples, strict=True)
        columns = [np.concatenate(pieces) for pieces in zip(*derived, strict=True)]
        return Sample(
            Features(concatenate(tables), self.schema, self.owner).with_derived(columns),
            np.concatenate(ranks),
            None if weights[0] is None else np.concatenate(weights),
        )


def _smallest_keys(partition: Partition) -> Array:
    return smallest_keys(partition.row_keys())


def sample_share(n_rows: int, n_features: int) -> float:
    return max(min(SAMPLE_ROWS, _SAMPLE_CELLS // n_features), _FEWEST_SAMPLE_ROWS) / n_rows

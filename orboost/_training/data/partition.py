"""A partition is a run of consecutive rows. Each stage of a fit makes a richer one from the last.

On one machine the training rows are one partition and the held-out rows another. On a cluster
each Dask partition is one. Nothing here depends on where the rows are divided.
"""

from dataclasses import replace
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np

from ... import _core
from ..._inputs.features import Features
from ..._inputs.labels import Labels, LabelSet, read_labels
from ..._inputs.learn_schema import LevelCounts, count_levels
from ..._inputs.pairing import IndexGaps, index_gaps
from ..._inputs.row_hashes import row_hashes, value_hashes
from ..._inputs.schema import Schema
from ..._inputs.table import Table, read_table
from ..._inputs.weights import read_weights
from ..._model.effects.base import ByRole, Effects
from ..._model.sketch import row_keys
from ..._utils.math import Array
from ..._utils.record import record


class Given(NamedTuple):
    """Rows, as the user gave them."""

    X: Any
    y: Any
    sample_weight: Any = None
    groups: Any = None


# The share of the rows that a sample takes: one for all, or one for each rank.
SampleShare: TypeAlias = float | Array


@record
class Survey:
    """What a partition holds, without its rows."""

    n_given: int
    names: list[Any] | None
    kinds: list[str | None]
    orders: list[list[Any] | None]  # of each column, unless X is a matrix
    absent_keys: list[str]  # that some of its records lack
    labels: LabelSet
    index_gaps: IndexGaps


@record
class Targets:
    """What the making and scoring of folds needs of some rows."""

    ranks: Array
    weights: Array
    units: Array  # a key that equal or like rows share; zeros, if the fit has no use for it
    blocks: Array  # the same


@record
class BasePartition:
    """What every stage has. Rows of weight zero are gone."""

    held_out: bool
    index: int  # its place among the partitions of its subset
    table: Table
    weights: Array | None
    n_given: int
    kept: Array | None  # the given row that each one is, unless they are just the given ones
    groups: Array | None  # a key for each given row, which the rows of one group share

    @property
    def n_rows(self) -> int:
        return self.table.n_rows


@record
class RawPartition(BasePartition):
    """Rows as they were read, before the order of the labels is known."""

    labels: Labels
    index_gaps: IndexGaps

    def with_columns(self, names: list[Any]) -> Self:
        return replace(self, table=self.table.in_order(names))

    def survey(self) -> Survey:
        table = self.table
        return Survey(
            n_given=self.n_given, names=table.names, kinds=table.kinds,
            orders=[column.order for column in table.columns],
            absent_keys=list(table.absent_keys or ()), labels=self.labels.summary(),
            index_gaps=self.index_gaps,
        )  # fmt: skip

    def with_ranks(self, classes: Array, first_rows: Array) -> "RankedPartition":
        return RankedPartition(
            held_out=self.held_out, index=self.index, table=self.table, weights=self.weights,
            n_given=self.n_given, kept=self.kept, groups=self.groups,
            ranks=self.labels.ranks(classes),
            first_row=int(first_rows[self.index]), hashes=None, units=None, blocks=None,
        )  # fmt: skip


def read_partition(given: Given, held_out: bool = False, index: int = 0) -> RawPartition:
    place = "eval_set's " if held_out else ""
    X, y, sample_weight, groups = given
    table = read_table(X)
    labels = read_labels(y, f"{place}y")
    n_given = table.n_rows
    kept = None
    if len(labels) != n_given:
        raise ValueError(f"{place}X has {n_given} rows, but {place}y has {len(labels)} labels.")
    weights = read_weights(sample_weight, n_given, f"{place}sample_weight")
    if weights is not None and not weights.all():
        kept = np.flatnonzero(weights)
        table = table.take(kept)
        labels = labels.take(kept)
        weights = weights[kept]
    keys = None if groups is None else _group_keys(groups, n_given)
    gaps = index_gaps(given._asdict())
    return RawPartition(held_out, index, table, weights, n_given, kept, keys, labels, gaps)


def _group_keys(groups: Any, n_rows: int) -> Array:
    coded = read_labels(groups, "groups").coded
    if len(coded.codes) != n_rows:
        raise ValueError(f"groups has {len(coded.codes)} values for {n_rows} rows.")
    return value_hashes(coded.levels)[coded.codes]


@record
class RankedPartition(BasePartition):
    """Rows whose labels have become ranks, counted from 0."""

    ranks: Array
    first_row: int  # its first row's number in the subset, which seeds every draw of rows
    hashes: Array | None  # of each row's features, if the fit will hold rows out
    units: Array | None  # a key that like rows share, if that is not the hash: see like_rows.py
    blocks: Array | None  # of each row, once folds are drawn: see held_out/folds.py

    def count_rows(self) -> int:
        return self.n_rows

    def renumbered(self, first_rows: Array) -> Self:
        return replace(self, first_row=int(first_rows[self.index]))

    def row_weights(self, rows: slice | Array = slice(None)) -> Array:
        return (np.broadcast_to(1.0, self.n_rows) if self.weights is None else self.weights)[rows]

    def row_blocks(self, rows: slice | Array = slice(None)) -> Array:
        return (np.zeros(self.n_rows, np.uint8) if self.blocks is None else self.blocks)[rows]

    def with_hashes(self, schema: Schema | None = None) -> Self:
        return replace(self, hashes=row_hashes(self.table, schema))

    def unit_keys(self) -> Array:
        keys = self.hashes if self.units is None else self.units
        return np.broadcast_to(np.uint64(0), self.n_rows) if keys is None else keys

    def group_keys(self) -> Array:
        assert self.groups is not None
        return self.groups if self.kept is None else self.groups[self.kept]

    def targets(self, share: SampleShare) -> tuple[Array, ...]:
        """The fields of `Targets`, for a sample. A rank that is sampled more is weighed less."""
        rows = self.sampled_rows(share) if np.min(share) < 1 else slice(None)
        ranks = self.ranks[rows]
        weights = self.row_weights(rows)
        if isinstance(share, np.ndarray):
            weights = weights * (share.min() / share)[ranks]
        return ranks, weights, self.unit_keys()[rows], self.row_blocks(rows)

    def largest_weight(self) -> float | None:
        return None if self.weights is None else float(self.weights.max(initial=0))

    def largest_weights(self, n: int) -> Array:
        assert self.weights is not None
        return np.partition(self.weights, -n)[-n:] if self.n_rows > n else self.weights

    def relative_weight(self, largest: float, step: float, power: int = 1) -> float:
        """The sum of the weights over the largest, or of their squares, each rounded to a step."""
        assert self.weights is not None
        return float(np.rint((self.weights / largest) ** power / step).sum() * step)

    def with_scaled_weights(self, divisor: float, factor: float, step: float) -> Self:
        assert self.weights is not None
        steps = np.maximum(np.rint(self.weights / divisor * factor / step), 1)
        return replace(self, weights=steps * step)

    def with_capped_weights(self, most: float) -> Self:
        assert self.weights is not None
        return replace(self, weights=np.minimum(self.weights, most))

    def with_class_weights(self, factors: Array) -> Self:
        weights = 1 if self.weights is None else self.weights
        return replace(self, weights=factors[self.ranks] * weights)

    def rank_totals(self, n_ranks: int) -> Array:
        return np.bincount(self.ranks, self.weights, n_ranks).astype(np.float64)

    def rank_counts(self, n_ranks: int, blocks: Array | None = None) -> Array:
        """The rows of each rank: all of them, or those of the blocks that are marked."""
        rows = slice(None) if blocks is None else blocks[self.row_blocks()]
        return np.bincount(self.ranks[rows], minlength=n_ranks)

    def sampled_rows(self, share: SampleShare) -> Array:
        if np.min(share) >= 1:
            return np.arange(self.n_rows)
        keys = _core.hash_rows(0, self.first_row, self.n_rows)
        limits = np.multiply(share, _core.DRAW_RANGE).astype(np.int64)
        return np.flatnonzero(keys < (limits[self.ranks] if limits.ndim else limits))

    def sampled_table(self, share: float) -> Table:
        return self.table.take(self.sampled_rows(share))

    def level_counts(self, j: int, is_weighted: bool) -> LevelCounts:
        return count_levels(self.table, self.weights if is_weighted else None, j)

    def with_schema(self, schema: Schema, owner: str) -> "Partition":
        try:
            features = Features(self.table, schema, owner)
        except ValueError as error:
            raise ValueError(f"In eval_set: {error}" if self.held_out else str(error)) from None
        return Partition(**vars(self), features=features, views={}, variance=None, logits=None)


@record
class Partition(RankedPartition):
    """Rows that are ready to train on."""

    features: Features
    # Each derived column, as an array of views. The first is in `features`. Any more are by fold.
    views: ByRole
    variance: Array | None  # the posterior variance of each row's effects, in each view
    logits: Array | None  # each row's at each boundary, from which varying thresholds are boosted

    def count_nonzeros(self) -> Array:
        return self.features.count_nonzeros()

    def sample(self, share: float) -> tuple[Table, Array, Array | None, list[Array]]:
        """Some rows, with their ranks, weights and derived columns."""
        rows = self.sampled_rows(share)
        weights = None if self.weights is None else self.weights[rows]
        derived = [column[rows] for column in self.features.derived]
        return self.table.take(rows), self.ranks[rows], weights, derived

    def take(self, rows: Array, owner: str) -> Self:
        """Some of the rows, or all of them in another order."""
        table = self.table.take(rows)
        weights, hashes, units, blocks = (
            None if values is None else values[rows]
            for values in (self.weights, self.hashes, self.units, self.blocks)
        )
        taken = replace(
            self, table=table, features=Features(table, self.features.schema, owner),
            weights=weights, hashes=hashes, units=units, blocks=blocks, ranks=self.ranks[rows],
            kept=rows if self.kept is None else self.kept[rows], variance=None,
        )  # fmt: skip
        return taken.with_views({key: values[:, rows] for key, values in self.views.items()})

    def row_keys(self) -> Array:
        """Of each row's features and rank, as a sketch holds them."""
        hashes = self.hashes
        if hashes is None:
            hashes = row_hashes(self.table, self.features.schema)
        return row_keys(hashes, self.ranks)

    def under(self, schema: Schema) -> Self:
        """Under a schema that differs only in its levels."""
        return replace(self, features=self.features.with_schema(schema))

    def with_views(self, views: ByRole) -> Self:
        """With these derived columns, in their order."""
        views = {key: values.astype(np.float32, copy=False) for key, values in views.items()}
        features = self.features.with_derived([values[0] for values in views.values()])
        return replace(self, features=features, views=views)

    def with_effects(self, effects: Effects, new_views: ByRole) -> Self:
        """With all the derived columns of `effects`, of which it has those that are not new."""
        keys = effects.indices
        return self.with_views(
            dict(zip(keys, effects.arrange(self.views | new_views), strict=True))
        )

    def in_fold(self, fold: int) -> Self:
        """With the derived columns that one fold's model reads."""
        columns = [views[1 + fold if len(views) > 1 else 0] for views in self.views.values()]
        return replace(self, features=self.features.with_derived(columns))

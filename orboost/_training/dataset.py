"""Training data in partitions, and the few bounded summaries through which a fit sees it.

On one machine the training rows are one partition and the held-out rows another. On a cluster each
partition is a partition. No summary depends on where the rows are divided.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Protocol

import numpy as np

from .. import _core
from .._inputs.columns import CATEGORY
from .._inputs.features import Features
from .._inputs.labels import LabelSet, check_two_ranks, find_classes, read_labels
from .._inputs.schema import Schema, learn_schema
from .._inputs.table import Table, concatenate, read_table
from .._inputs.weights import all_zero_error, class_factors, read_weights
from .._utils.math import Array, starts_of
from .._utils.record import record
from .parameters import Parameters

SAMPLE_ROWS = 2**17
_SAMPLE_CELLS = 2**23
_SMALLEST_WEIGHT = 2.0**-32


@record
class Survey:
    n_given: int
    names: list[Any] | None
    kinds: list[str | None]
    labels: LabelSet


class Partition:
    """Consecutive rows. Those of weight zero are dropped at once."""

    ranks: Array
    features: Features
    first_row: int
    potential: Array

    def __init__(
        self, X: Any, y: Any, weights: Any, held_out: bool = False, index: int = 0
    ) -> None:
        place = "eval_set's " * held_out
        self.held_out, self.index = held_out, index
        self.table = read_table(X)
        self.labels = read_labels(y, f"{place}y")
        self.n_given = self.table.n_rows
        if len(self.labels) != self.n_given:
            raise ValueError(
                f"{place}X has {self.n_given} rows, but {place}y has {len(self.labels)} labels."
            )
        self.weights = read_weights(weights, self.n_given, f"{place}sample_weight")
        self.kept: Array | None = None
        if self.weights is not None and not self.weights.all():
            self.kept = np.flatnonzero(self.weights)
            self.table, self.labels = self.table.take(self.kept), self.labels.take(self.kept)
            self.weights = self.weights[self.kept]

    @property
    def n_rows(self) -> int:
        return self.table.n_rows

    def survey(self) -> Survey:
        return Survey(self.n_given, self.table.names, self.table.kinds, self.labels.summary())

    def set_ranks(self, classes: Array, first_rows: Array) -> None:
        self.ranks = self.labels.ranks(classes)
        self.first_row = int(first_rows[self.index])
        del self.labels

    def set_schema(self, schema: Schema, owner: str) -> None:
        try:
            self.features = Features(self.table, schema, owner)
        except ValueError as error:
            raise ValueError(f"{'In eval_set: ' * self.held_out}{error}") from None

    def largest_weight(self) -> float | None:
        return None if self.weights is None else float(self.weights.max(initial=0))

    def relative_weight(self, largest: float, step: float) -> float:
        assert self.weights is not None
        return float(np.rint(self.weights / largest / step).sum() * step)

    def scale_weights(self, divisor: float, factor: float, step: float) -> None:
        assert self.weights is not None
        self.weights = np.maximum(np.rint(self.weights / divisor * factor / step), 1) * step

    def weigh_ranks(self, factors: Array) -> None:
        self.weights = factors[self.ranks] * (1 if self.weights is None else self.weights)

    def rank_totals(self, n_ranks: int) -> Array:
        return np.bincount(self.ranks, self.weights, n_ranks).astype(np.float64)

    def sampled_rows(self, share: float) -> Array:
        if share >= 1:
            return np.arange(self.n_rows)
        return np.flatnonzero(
            _core.hash_rows(0, self.first_row, self.n_rows) < int(share * _core.DRAW_RANGE)
        )

    def sample(self, share: float) -> tuple[Table, Array | None]:
        rows = self.sampled_rows(share)
        return self.table.take(rows), None if self.weights is None else self.weights[rows]


class Partitions(Protocol):
    """The training partitions or the held-out partitions, wherever they are."""

    def map(self, function: Callable[..., Any], *args: Any) -> list[Any]:
        """function(partition, *args) for each partition, in the order of the rows."""

    def apply(self, function: Callable[..., Any], *args: Any) -> None:
        """The same, for a function that changes the partition."""

    def sum(self, function: Callable[..., Any], *args: Any) -> Any:
        """The sum of function(partition, *args) over the partitions."""


@record
class LocalPartitions:
    partition: Partition

    def map(self, function: Callable[..., Any], *args: Any) -> list[Any]:
        return [function(self.partition, *args)]

    def apply(self, function: Callable[..., Any], *args: Any) -> None:
        function(self.partition, *args)

    def sum(self, function: Callable[..., Any], *args: Any) -> Any:
        return function(self.partition, *args)


@record
class Subset:
    """Partitions whose ranks and weights are ready."""

    partitions: Partitions
    n_rows: int
    totals: Array  # the weight of each rank
    weight_scale: float  # what a weight of 1 has been scaled to


@record
class Dataset:
    train: Subset
    held_out: Subset | None
    classes: Array
    schema: Schema
    owner: str

    def sample(self, whole: bool = False) -> tuple[Features, Array | None]:
        table, weights = _sample(self.train, self.schema.n_features, whole)
        return Features(table, self.schema, self.owner), weights


def prepare(
    train: Partitions,
    held_out: Partitions | None,
    parameters: Parameters,
    owner: str,
    known: tuple[Array, Schema] | None = None,
) -> Dataset:
    """Settle the ranks, weights and columns. `known` holds those of a model that is continued."""
    surveys = _survey(train, "")
    classes = known[0] if known else find_classes([s.labels for s in surveys], parameters.ranks)
    rows = _set_ranks(train, surveys, classes)
    check_two_ranks(rows.totals, classes)
    others = _set_ranks(held_out, _survey(held_out, "eval_set's "), classes) if held_out else None
    if parameters.class_weight is not None:
        factors = class_factors(parameters.class_weight, classes, rows.totals)
        rows, others = _weigh_ranks(rows, factors), others and _weigh_ranks(others, factors)
    schema = known[1] if known else _learn_schema(rows, surveys, parameters.categorical_features)
    for partitions in filter(None, (train, held_out)):
        partitions.apply(Partition.set_schema, schema, owner)
    return Dataset(rows, others, classes, schema, owner)


def _survey(partitions: Partitions, place: str) -> list[Survey]:
    surveys: list[Survey] = partitions.map(Partition.survey)
    shape = (sum(survey.n_given for survey in surveys), len(surveys[0].kinds))
    for size, what in zip(shape, ("rows, 0 sample(s)", "columns, 0 feature(s)"), strict=True):
        if size == 0:
            raise ValueError(
                f"{place}X has no {what} (shape={shape}) while a minimum of 1 is required."
            )
    if not any(survey.labels.n_rows for survey in surveys):
        raise all_zero_error(f"{place}sample_weight")
    return surveys


def _set_ranks(partitions: Partitions, surveys: list[Survey], classes: Array) -> Subset:
    first_rows = starts_of([survey.labels.n_rows for survey in surveys])
    partitions.apply(Partition.set_ranks, classes, first_rows)
    return _settle_weights(Subset(partitions, int(first_rows[-1]), np.zeros(len(classes)), 1.0))


def _weigh_ranks(rows: Subset, factors: Array) -> Subset:
    rows.partitions.apply(Partition.weigh_ranks, factors)
    return _settle_weights(rows)


def _settle_weights(rows: Subset) -> Subset:
    """Bring the weights to a range that fixed point serves, on a grid where any sum is exact."""
    partitions, n, weight_scale = rows.partitions, rows.n_rows, rows.weight_scale
    largest = partitions.map(Partition.largest_weight)
    if largest[0] is not None:
        top = max(largest) or 1.0
        relative = partitions.sum(Partition.relative_weight, top, _exact_step(n)) or n
        divisor, factor, total = top, n / relative, float(n)
        if top * (relative / n) >= 1:
            room = math.frexp(max(2.0**24, 2.0 * n))[1]
            excess = max(math.frexp(top)[1] + math.frexp(relative)[1] - room - 1, 0)
            divisor, factor = 1.0, math.ldexp(1.0, -excess)
            total, weight_scale = top * factor * relative, weight_scale * factor
        partitions.apply(
            Partition.scale_weights, divisor, factor, max(_exact_step(total), _SMALLEST_WEIGHT)
        )
    return replace(
        rows,
        totals=partitions.sum(Partition.rank_totals, len(rows.totals)),
        weight_scale=weight_scale,
    )


def _exact_step(total: float) -> float:
    return math.ldexp(1.0, math.frexp(total)[1] - 52)


def _sample(rows: Subset, n_features: int, whole: bool = False) -> tuple[Table, Array | None]:
    size = max(min(SAMPLE_ROWS, _SAMPLE_CELLS // n_features), SAMPLE_ROWS // 16)
    pieces = rows.partitions.map(Partition.sample, 1.0 if whole else size / rows.n_rows)
    tables, weights = zip(*pieces, strict=True)
    return concatenate(tables), None if weights[0] is None else np.concatenate(weights)


def _learn_schema(rows: Subset, surveys: list[Survey], categorical_features: Any) -> Schema:
    kinds = [
        CATEGORY if CATEGORY in found else next(filter(None, found), None)
        for found in zip(*(survey.kinds for survey in surveys), strict=True)
    ]
    if CATEGORY not in kinds and (
        categorical_features is None or isinstance(categorical_features, str)
    ):
        return Schema(surveys[0].names, kinds, {})
    return learn_schema(*_sample(rows, len(kinds)), kinds, categorical_features)

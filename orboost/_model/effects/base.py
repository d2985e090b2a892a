"""What every effect can do, and a model's effects as one ordered whole.

An effect turns some of the user's columns into derived columns, which the weak learners read after
the user's own. Scores and effects are in standard deviations of the rank.
"""

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, TypeVar

import numpy as np

from ..._inputs.features import Features
from ..._inputs.schema import Schema
from ..._utils.math import Array
from ..._utils.record import record
from ..graph import Graph, GraphRows
from ..part import Part, Rows
from .baseline import Baseline

# Where the parts of a derived column cancel, its contribution is shared by their variances instead.
# The change-over is where the sum's square falls to this share of those variances.
_CANCELLING_SHARE = 0.1

ByRole = dict[tuple[Any, ...], Any]  # the values of derived columns, by (role, *features)
Add = Callable[[Any, Any], Any]
Kind = TypeVar("Kind", bound="Effect")
# What `Effects` caches of its columns.
_OF_COLUMNS = ("indices", "read_as", "word_features", "length_indices", "time_feature")
_add_as_doubles = partial(np.add, dtype=np.float64)


@record
class DerivedColumn:
    """A column that the weak learners read after the user's own."""

    role: str
    features: tuple[int, ...]  # the user's columns that it comes from
    is_sum: bool = False  # of other derived columns, and so no interaction in itself
    is_count: bool = False  # of a level's rows, which says how far to trust its effect
    is_additive: bool = (
        False  # it adds to the standardised rank as it is, and comes from one column
    )
    is_length: bool = False  # of a text, in words, so that 0 marks a missing one
    is_gap: bool = False  # log(1 + the time since some knowledge was last brought up to date)
    # Saved terms refer to columns by index, so a column that a later release added goes after all
    # those of every effect.
    goes_last: bool = False
    index: int = -1  # among all the columns that the learners read; `Effects` sets it

    @cached_property
    def key(self) -> tuple[Any, ...]:
        return self.role, *self.features


class Effect(Part):
    """Some derived columns, with all that a fitted model needs to make, explain and export them."""

    @property
    def columns(self) -> Sequence[DerivedColumn]:
        raise NotImplementedError

    def transform(self, rows: Rows) -> ByRole:
        """The derived columns of new rows, apart from any sums."""
        raise NotImplementedError

    def sums(self, values: ByRole, add: Add) -> ByRole:
        """Those of its columns that are sums of the others' `values`."""
        return {}

    def additive_values(self, rows: Rows) -> ByRole:
        """Those of `transform` that are of additive columns."""
        return {}

    def all_values(self, column: DerivedColumn) -> Array:
        """Every value that one of its additive columns can now have."""
        raise NotImplementedError

    def variance(self, rows: Rows) -> Array | None:
        """The posterior variance of what the rows' levels truly add to their rank, if it is known."""
        return None

    def attribute(self, column: DerivedColumn, rows: Rows | None) -> Array:
        """How a column is shared among its features: in each of some rows, or else on average."""
        return np.full(len(column.features), 1 / len(column.features))

    def to_onnx(self, graph: Graph, rows: GraphRows, schema: Schema) -> ByRole:
        """What `transform` gives, in a graph."""
        raise ValueError(f"A model with the effect {self.KIND!r} cannot be exported to ONNX.")

    def variance_in_onnx(self, graph: Graph, rows: GraphRows, schema: Schema) -> list[str]:
        """The terms that add up to `variance`, in a graph."""
        return []

    @property
    def now(self) -> float:
        """The time of the latest row that it has taken in, if it keeps a clock."""
        return -np.inf

    def read_as(self, feature: int) -> str | None:
        """One of "prose", "tags" and "time", if it reads the column as that."""
        return None


def shares_of_sum(parts: Array, variances: Array) -> Array:
    """Each part's share of its row's sum. It is part / sum, damped where the sum is near 0."""
    total = parts.sum(axis=1, keepdims=True)
    damping = _CANCELLING_SHARE * variances
    return (parts * total + damping) / (total**2 + damping.sum())


def rows_of(features: Features) -> Rows:
    return Rows(features.column, features.level_codes, features.texts)


@record
class Effects:
    """All of a model's effects, in order."""

    n_features: int  # the user's columns, which come first
    parts: tuple[Effect, ...] = ()
    baseline: Baseline | None = None  # if they can be updated

    def __iter__(self) -> Iterator[Effect]:
        return iter(self.parts)

    def of_kind(self, kind: type[Kind]) -> list[Kind]:
        return [effect for effect in self.parts if isinstance(effect, kind)]

    def with_parts(self, parts: tuple[Effect, ...]) -> "Effects":
        """With later versions of the same effects. They keep all that is known of their columns."""
        later = Effects(self.n_features, parts, self.baseline)
        vars(later).update({name: vars(self)[name] for name in _OF_COLUMNS if name in vars(self)})
        return later

    def with_another(self, effect: Effect) -> "Effects":
        return replace(self, parts=(*self.parts, effect))

    @cached_property
    def _columns_and_owners(self) -> list[tuple[DerivedColumn, Effect]]:
        listed = [(column, effect) for effect in self.parts for column in effect.columns]
        listed.sort(key=lambda entry: entry[0].goes_last)
        numbered = enumerate(listed, self.n_features)
        return [(replace(column, index=index), effect) for index, (column, effect) in numbered]

    @cached_property
    def columns(self) -> list[DerivedColumn]:
        return [column for column, _ in self._columns_and_owners]

    def owner_of(self, column: DerivedColumn) -> Effect:
        return self._columns_and_owners[column.index - self.n_features][1]

    @cached_property
    def indices(self) -> dict[tuple[Any, ...], int]:
        """Of the derived columns, by (role, *features)."""
        return {column.key: column.index for column in self.columns}

    @property
    def width(self) -> int:
        """The number of columns that the weak learners read: the user's and the derived ones."""
        return self.n_features + len(self.columns)

    @cached_property
    def feature_of(self) -> Array:
        """The user's column behind each column. One that comes from several stands for itself."""
        derived = [c.features[0] if len(c.features) == 1 else c.index for c in self.columns]
        return np.array([*range(self.n_features), *derived], np.int32)

    @cached_property
    def read_as(self) -> dict[int, str]:
        """For the columns that some effect reads as "prose", "tags" or "time", that word."""
        found = (
            (j, effect.read_as(j)) for c, effect in self._columns_and_owners for j in c.features
        )
        return {j: word for j, word in found if word is not None}

    @cached_property
    def word_features(self) -> list[int]:
        """The columns whose words or tags are read."""
        return [j for j, word in self.read_as.items() if word != "time"]

    @cached_property
    def length_indices(self) -> dict[int, int]:
        """For each column whose words or tags are read, the derived column that counts them."""
        return {column.features[0]: column.index for column in self.columns if column.is_length}

    @cached_property
    def time_feature(self) -> int | None:
        return next((j for j, word in self.read_as.items() if word == "time"), None)

    @property
    def now(self) -> float:
        """The time of the latest row that a model in time has taken in."""
        return max(effect.now for effect in self.parts)

    @property
    def have_variance(self) -> bool:
        """Whether it is known how sure the levels' effects are. Models before format 3 lack that."""
        none = Rows(lambda _: np.zeros(0), lambda _: np.zeros(0, np.intp))
        return any(effect.variance(none) is not None for effect in self.parts)

    def arrange(self, values: ByRole, add: Add = _add_as_doubles) -> list[Any]:
        """Put derived columns in order. Those that are sums are made here, with `add`."""
        values = dict(values)
        for effect in self.parts:
            values |= effect.sums(values, add)
        return [values[key] for key in self.indices]

    def transform(self, rows: Rows) -> list[Array]:
        """The derived columns of new rows."""
        values = ByRole()
        for effect in self.parts:
            values |= effect.transform(rows)
        return self.arrange(values)

    def extend(self, features: Features) -> Features:
        return features.with_derived(self.transform(rows_of(features))) if self.parts else features

    def variance(self, rows: Rows) -> Array:
        """The variance of what each row's levels truly add to it, about what the model has."""
        terms = [term for effect in self.parts if (term := effect.variance(rows)) is not None]
        return functools.reduce(np.add, terms)

    def by_feature(self, by_column: Array, features: Features | None = None) -> Array:
        """Add the derived columns on the last axis to the user's own, for these rows if any."""
        totals = by_column[..., : self.n_features].copy()
        rows = None if features is None else rows_of(features)
        for column, effect in self._columns_and_owners:
            shares = effect.attribute(column, rows)
            totals[..., list(column.features)] += by_column[..., column.index, None] * shares
        return totals

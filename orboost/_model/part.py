"""What effects and adjustments have in common: each is saved, updated and described by itself."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar, Self

from .._utils.math import Array
from .._utils.record import record
from .declared import Field, tables_of


class Rows:
    """Some rows, as the parts of a model read them."""

    __slots__ = ("_codes", "_read_codes", "column", "suspects", "texts")

    def __init__(
        self,
        column: Callable[[int], Array],
        codes: Callable[[int], Array],
        texts: Callable[[int], Iterator[list[str]]] | None = None,
    ) -> None:
        self.column = column  # the values that the ensemble reads, by column
        self.texts = texts  # a column's texts, a block of rows at a time
        self.suspects: Sequence[int] = ()  # the columns in which a value may be new or missing
        self._read_codes = codes
        self._codes: dict[int, Array] = {}

    def codes(self, j: int) -> Array:
        """Each row's entry in a table of a column's levels."""
        if (codes := self._codes.get(j)) is None:
            codes = self._codes[j] = self._read_codes(j)
        return codes

    def where(self, kept: Array) -> "Rows":
        return Rows(lambda j: self.column(j)[kept], lambda j: self.codes(j)[kept])


@record
class NewRows:
    """Labelled rows that an update takes in, in the order of their times."""

    rows: Rows
    ranks: Array
    weights: Array  # on the scale of the fit's
    row_weight: float  # the mean weight of a training row
    times: Array  # zeros, unless the fit was in time
    usual_pause: (
        float  # a jump in the times that is no sign of a mistake, however short the fit was
    )
    targets: Array  # the standardised ranks, less what the other columns explain
    intercept: float  # of those targets, at the fit
    # The same rows, with the additive columns that they have once the effects have taken them in.
    as_updated: Callable[[], Rows]
    sums: Callable[[], Array]  # the ensemble's, as moved by the adjustments so far

    def where(self, kept: Array) -> "NewRows":
        """Some of the rows, for an effect's use."""
        return replace(
            self, rows=self.rows.where(kept), ranks=self.ranks[kept], weights=self.weights[kept],
            times=self.times[kept], targets=self.targets[kept],
        )  # fmt: skip


KINDS: dict[str, type[Any]] = {}  # every class of part, by its name in a model file


class Part:
    """A fitted part of a model, beside its ensemble. A subclass is a record that names its `KIND`."""

    KIND: ClassVar[str]
    FIELDS: ClassVar[dict[str, Field]]

    def __init_subclass__(cls) -> None:
        if "KIND" in vars(cls):
            KINDS[cls.KIND] = cls

    @cached_property
    def tables(self) -> list[Any]:
        """Each `LevelTable` among its fields."""
        return tables_of(self)

    def update(self, new: NewRows) -> Self:
        """The part after these rows. Its tables are live, and it is itself left as it was."""
        return self

    def describe(self, feature: int) -> list[str]:
        """What each of a column's values has in this part, such as "an effect"."""
        return []

"""Named arrays with an entry for each level of a column, or for each pair of two columns' levels.

The schema's levels come in order, then an entry for an unseen level, and then one for a missing
value. The levels that updates add follow those, until the table is settled.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np

from ..._inputs.schema import Schema
from ..._utils.fields import Fields
from ..._utils.math import Array
from ..._utils.record import record
from ..declared import Field, Known, Range
from ..graph import Graph, GraphRows
from ..part import Rows
from .live import MISSING, UNSEEN, LiveArray

__all__ = ["MISSING", "UNSEEN", "ByLevel", "LevelTable", "Pairs", "Table", "touched"]


@record
class Pairs:
    """The pairs of levels that two columns had in training."""

    keys: Array  # rising: the first column's code times `radix`, plus the second's
    radix: int

    def codes(self, first: Array, second: Array) -> Array:
        keys = np.where(second < self.radix, first.astype(np.int64) * self.radix + second, -1)
        indices = np.minimum(self.keys.searchsorted(keys), len(self.keys) - 1)
        return np.where(self.keys[indices] == keys, indices, len(self.keys)).astype(np.int32)


@record
class LevelTable:
    """The arrays of one column's levels, or of two columns' pairs. Each is indexed by codes."""

    features: tuple[int, ...]
    arrays: Mapping[str, Any]  # plain arrays, or live ones once an update has begun
    pairs: Pairs | None = None

    def __getitem__(self, name: str) -> Array:
        return self.arrays[name]

    @property
    def n_levels(self) -> int:
        """At the fit. It is also the code of an unseen level, and the next is a missing value's."""
        return len(next(iter(self.arrays.values()))) + UNSEEN

    @property
    def is_live(self) -> bool:
        return isinstance(next(iter(self.arrays.values())), LiveArray)

    def codes(self, rows: Rows) -> Array:
        if self.pairs is None:
            return rows.codes(self.features[0])
        return self.pairs.codes(*map(rows.codes, self.features))

    def is_missing(self, codes: Array) -> Array:
        return codes == self.n_levels + 1

    def is_unknown(self, codes: Array) -> Array:
        """Whether each code is that of an unseen level or of a missing value."""
        return (codes == self.n_levels) | self.is_missing(codes)

    def with_rows(self, codes: Array, **rows: Array) -> Self:
        """The next version of a live table, with new rows in some arrays. The codes rise."""
        arrays = dict(self.arrays)
        for name, values in rows.items():
            arrays[name] = arrays[name].with_rows(codes, values)
        return type(self)(self.features, arrays, self.pairs)

    def as_live(self) -> Self:
        return replace(self, arrays={name: LiveArray.of(one) for name, one in self.arrays.items()})

    def settled(self, schema: Schema) -> Self:
        """With plain arrays, in which the levels that updates have added follow the fit's own."""
        n_added = [schema.added[j].n if j in schema.added else 0 for j in self.features]
        n = self.n_levels
        pairs = self.pairs
        added = np.arange(0 if pairs else n_added[0]) + n - UNSEEN
        order = np.concatenate([np.arange(n), added, [n, n + 1]])
        if pairs is not None:
            sides = zip(np.divmod(pairs.keys, pairs.radix), self.features, n_added, strict=True)
            first, second = (
                np.where(codes < schema.unseen_code(j), codes, codes + more)
                for codes, j, more in sides
            )
            radix = pairs.radix + n_added[1]
            pairs = Pairs(first * radix + second, radix)
        arrays = {name: values[order] for name, values in self.arrays.items()}
        return replace(self, arrays=arrays, pairs=pairs)

    def codes_in_graph(self, graph: Graph, rows: GraphRows, schema: Schema) -> str:
        if self.pairs is None:
            return rows.codes(self.features[0])
        first, second = (
            graph("Mod", rows.codes(j), np.int64(schema.n_codes(j))) for j in self.features
        )
        keys = graph("Add", graph("Mul", first, np.int64(self.pairs.radix)), second)
        codes = graph.look_up(keys, self.pairs.keys)
        return graph("Where", graph("Less", codes, np.int64(0)), np.int64(UNSEEN), codes)


def touched(codes: Array) -> tuple[Array, Array]:
    """The distinct codes of some rows, and each row's index among them."""
    if len(codes) == 1:
        return codes, np.zeros(1, np.intp)
    return np.unique(codes, return_inverse=True)


@record
class ByLevel:
    """One array of a table. `entry` is the shape of what each level has."""

    within: Range | None
    entry: Callable[[Known], tuple[int | None, ...]] = lambda _: ()
    dtype: Any = np.float32
    is_optional: bool = False


@record
class Table(Field):
    """A `LevelTable` as a field of the model file."""

    arrays: Mapping[str, ByLevel]
    may_be_of_pairs: bool = False

    def read(self, section: Fields, name: str, known: Known) -> LevelTable:
        section = section.section(name)
        schema = known.schema
        has_pairs = self.may_be_of_pairs and section.has("pairs")
        features = section.items("features", 2 if has_pairs else 1, int)
        fits = len(set(features) & set(schema.all_levels)) == len(features)
        section.require(fits, "features", "must be different columns of levels")
        n_codes = schema.n_codes(features[-1])
        pairs = None
        if has_pairs:
            pairs = Pairs(section.array("pairs", np.int64, (None,)), radix=n_codes)
            n_codes = len(pairs.keys) - UNSEEN
            is_rising = len(pairs.keys) and (np.diff(pairs.keys) > 0).all()
            section.require(is_rising, "pairs", "must be in rising order")
        arrays = {
            key: section.array(key, one.dtype, (n_codes, *one.entry(known)), one.within)
            for key, one in self.arrays.items()
            if not one.is_optional or section.has(key)
        }
        return LevelTable(tuple(features), arrays, pairs)

    def write(self, value: LevelTable) -> dict[str, Any]:
        pairs = {} if value.pairs is None else {"pairs": value.pairs.keys}
        return {"features": list(value.features), **pairs, **value.arrays}

    def with_tables(self, value: Any, change: Callable[[Any], Any]) -> Any:
        return change(value)

    def tables(self, value: Any) -> list[Any]:
        return [value]

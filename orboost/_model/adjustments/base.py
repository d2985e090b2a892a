"""What every adjustment can do. A row's logits are (link(potential) + offsets) * factors."""

from dataclasses import dataclass
from typing import Generic, Self, TypeVar

from ..._inputs.schema import Schema
from ..._utils.fields import Fields
from ..._utils.math import Array
from ..effects import Effects
from ..graph import Graph, GraphRows
from ..part import Part, Rows

Value = TypeVar("Value", Array, str)


@dataclass(eq=False, repr=False)
class Adjusted(Generic[Value]):
    """What the adjustments so far have made of some rows: arrays, or else values in a graph."""

    potential: Value
    offsets: Value | None = None
    factors: Value | None = None
    unknown: Value | None = None  # the variance from new or missing values, which is in the factors


class Adjustment(Part):
    """A change to the logits, or to the potential, that depends on a row's own values."""

    @property
    def moves_potential(self) -> bool:
        return False

    @property
    def is_idle(self) -> bool:
        """Whether it leaves alone every row that has no unknown value."""
        return False

    def potential(self, sums: Array, rows: Rows) -> Array:
        """The rows' potentials, given the ensemble's sums."""
        return sums

    def apply(
        self, adjusted: Adjusted[Array], rows: Rows, effects: Effects, schema: Schema
    ) -> None:
        raise NotImplementedError

    def to_onnx(
        self,
        graph: Graph,
        adjusted: Adjusted[str],
        rows: GraphRows,
        effects: Effects,
        schema: Schema,
    ) -> None:
        raise NotImplementedError

    def attribute(self, sums: Array, rows: Rows, effects: Effects) -> dict[int, Array]:
        """Each feature's part in how far `potential` is from the sums."""
        return {}

    def recalibrated(self, unknown: Array | None, weights: Array) -> tuple[Self, float]:
        """The adjustment for a link that was fitted on these rows, and how that scales its factors."""
        return self, 1.0

    def vouching(self, so_far: tuple[float, float]) -> tuple[float, float]:
        """The factor below which the held-out rows cannot vouch for a row's interval, and the slack
        with which such a row then gets its own probability: see `own_conformity`."""
        return so_far

    def check_effects(self, effects: Effects, section: Fields) -> None:
        """On reading a file, require what it needs of the model's effects."""

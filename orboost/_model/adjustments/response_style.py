"""Response styles: raters use a scale differently. Some give only its ends, and some never a half star.

Each level has tilts, and a row's probabilities p[k] become p[k] * exp(tilt[k]), scaled to sum to 1.
That moves its median. So the potential is mapped, by a rising and piecewise linear function of the
tilted logits, to where a rater with no tilt would have the same median.
"""

from dataclasses import replace
from typing import ClassVar, Self

import numpy as np

from ... import _core
from ..._core import LEAST_CHANCE, LEAST_SPREAD
from ..._inputs.schema import Schema
from ..._utils.fields import Fields
from ..._utils.math import Array
from ..._utils.record import record
from ..calibration import Link, LinkField
from ..declared import NOT_NEGATIVE, Field, Known, Number, Numbers, Records
from ..effects import Effects
from ..effects.table import ByLevel, LevelTable, Table, touched
from ..graph import END, Graph, GraphRows, gather, link_logits, probabilities_of
from ..part import NewRows, Rows
from .base import Adjusted, Adjustment

TILT_GRID = 2.0**10  # is far finer than their noise, and packs well
NEWTON_STEPS = 12  # at most, that fit a level's tilts
_LARGEST_TILT = 100
_LEAST_SLOPE = 0.25  # of the link; with less, the potential would be stretched without bound


def _by_rank(known: Known) -> tuple[int]:
    return (known.n_ranks,)


@record
class Tilts:
    """One column's tilts, and what an update needs to fit them again."""

    FIELDS: ClassVar[dict[str, Field]] = {
        "table": Table(
            {
                "values": ByLevel((-_LARGEST_TILT, _LARGEST_TILT), _by_rank),
                "observed": ByLevel(NOT_NEGATIVE, _by_rank),  # the weight of a level's rows
                "expected": ByLevel(NOT_NEGATIVE, _by_rank),  # and what was expected of them
            }
        ),
        "precision": Numbers(lambda known: (known.n_ranks, known.n_ranks)),
    }

    table: LevelTable
    precision: Array  # of the tilts' normal prior

    def updated(self, new: NewRows, probabilities: Array) -> "Tilts":
        """Add the rows to their levels' observed and expected ranks, and fit those levels again."""
        codes, indices = touched(self.table.codes(new.rows))
        weights = np.where(self.table.is_unknown(codes)[indices], 0, new.weights / new.row_weight)
        observed, expected, tilts = (
            self.table[name][codes].astype(np.float64)
            for name in ("observed", "expected", "values")
        )
        np.add.at(observed, (indices, new.ranks), weights)
        np.add.at(expected, indices, probabilities * weights[:, None])
        _core.fit_tilts(observed, expected, self.precision, tilts, NEWTON_STEPS)
        values = np.rint(tilts * TILT_GRID) / TILT_GRID
        table = self.table.with_rows(codes, values=values, observed=observed, expected=expected)
        return Tilts(table, self.precision)


@record
class ResponseStyle(Adjustment):
    """The tilts of the columns that have any."""

    KIND = "response_style"
    FIELDS: ClassVar[dict[str, Field]] = {
        "by_column": Records(Tilts),
        "mean_kept": Number((0, 1)),
        "link": LinkField(),
        "fitted": LinkField(),
    }

    by_column: tuple[Tilts, ...]
    mean_kept: float  # the share of a tilt's move of the mean rank that is undone
    link: Link  # from the ensemble's sum to the probabilities that are tilted
    fitted: Link  # the model's own link at the fit; only a later change to it adds to the logits

    def check(self, section: Fields) -> None:
        fits = len({table.features for table in self.tables}) == len(self.by_column) > 0
        section.require(fits, "by_column", "must be of different columns")

    def describe(self, feature: int) -> list[str]:
        return ["its own use of the scale" for t in self.tables if feature in t.features]

    def _row_tilts(self, rows: Rows) -> list[Array]:
        tables = (column.table for column in self.by_column)
        return [
            table.arrays["values"][table.codes(rows)].astype(np.float64, "C") for table in tables
        ]

    def _total_tilts(self, rows: Rows) -> Array:
        first, *others = self._row_tilts(rows)
        return sum(others, first)

    def _logits(self, sums: Array, tilts: Array) -> Array:
        return _core.tilted_logits(self.link.cumulative(sums), tilts, self.mean_kept)

    def tilted(self, sums: Array, tilts: Array) -> tuple[Array, Array]:
        """The potentials of rows with these tilts, and the offsets of their logits."""
        logits = self._logits(sums, tilts)
        potential = mapped_potential(self.link, logits)
        return potential, logits - self.fitted.logits(potential)

    @property
    def moves_potential(self) -> bool:
        return True

    def potential(self, sums: Array, rows: Rows) -> Array:
        return mapped_potential(self.link, self._logits(sums, self._total_tilts(rows)))

    def apply(
        self, adjusted: Adjusted[Array], rows: Rows, effects: Effects, schema: Schema
    ) -> None:
        adjusted.potential, adjusted.offsets = self.tilted(
            adjusted.potential, self._total_tilts(rows)
        )

    def attribute(self, sums: Array, rows: Rows, effects: Effects) -> dict[int, Array]:
        """The move goes to the raters, by the sizes of their tilts."""
        sizes = np.column_stack([tilts.std(axis=1) + 1e-9 for tilts in self._row_tilts(rows)])
        parts = sizes * ((self.potential(sums, rows) - sums) / sizes.sum(axis=1))[:, None]
        return {table.features[0]: part for table, part in zip(self.tables, parts.T, strict=True)}

    def update(self, new: NewRows) -> Self:
        probabilities = self.link.probabilities(new.sums())
        by_column = tuple(column.updated(new, probabilities) for column in self.by_column)
        return replace(self, by_column=by_column)

    def to_onnx(
        self,
        graph: Graph,
        adjusted: Adjusted[str],
        rows: GraphRows,
        effects: Effects,
        schema: Schema,
    ) -> None:
        by_column = [gather(graph, t["values"], rows.codes(t.features[0])) for t in self.tables]
        logits = _tilted_logits_in_onnx(graph, adjusted.potential, graph("Sum", *by_column), self)
        adjusted.potential = _mapped_potential_in_onnx(graph, logits, self.link)
        adjusted.offsets = graph("Sub", logits, link_logits(graph, adjusted.potential, self.fitted))


def median_cuts(link: Link) -> tuple[Array, float]:
    """The potentials at which the median changes, and the slope of the logits beyond them."""
    slope = max(link.slope, _LEAST_SLOPE)
    return link.cuts / slope, slope


def mapped_potential(link: Link, logits: Array) -> Array:
    """Interpolate between the median's cuts, at the place where each row's logits cross 0."""
    return _core.crossing_potentials(logits, *median_cuts(link))


def _tilted_logits_in_onnx(graph: Graph, sums: str, tilts: str, style: ResponseStyle) -> str:
    probabilities = graph(
        "Max", probabilities_of(graph, link_logits(graph, sums, style.link)), LEAST_CHANCE
    )
    ranks = np.arange(len(style.link.cuts) + 1.0)
    halfway = graph("Mul", probabilities, graph("Exp", graph("Mul", tilts, 0.5)))
    halfway = graph("Div", halfway, graph.row_sums(halfway))
    centred = graph("Sub", ranks, graph.row_sums(graph("Mul", halfway, ranks)))
    leverage = graph("Mul", halfway, centred)
    spread = graph("Add", graph.row_sums(graph("Mul", leverage, centred)), LEAST_SPREAD)
    slope = graph("Div", graph.row_sums(graph("Mul", leverage, tilts)), spread)
    tilts = graph("Sub", tilts, graph("Mul", graph("Mul", slope, style.mean_kept), centred))
    weights = graph("Mul", probabilities, graph("Exp", tilts))
    at_most = graph.slice(graph("CumSum", weights, np.int64(1)), 0, -1, 1)
    above = graph.slice(graph("CumSum", weights, np.int64(1), reverse=1), 1, END, 1)
    return graph("Log", graph("Div", at_most, above))


def _mapped_potential_in_onnx(graph: Graph, logits: str, link: Link) -> str:
    (cuts, slope) = median_cuts(link)
    negated = graph("Neg", logits)
    lower = graph.slice(negated, 0, -1, 1)
    upper = graph.slice(negated, 1, END, 1)
    gaps = graph("Max", graph("Sub", lower, upper), LEAST_CHANCE)
    passed = graph.clip(graph("Div", lower, gaps), 0.0, 1.0)
    below = graph("Min", graph.slice(negated, 0, 1, 1), 0.0)
    beyond = graph("Add", below, graph("Max", graph.slice(negated, -1, END, 1), 0.0))
    between = graph("Add", graph.row_sums(graph("Mul", passed, np.diff(cuts))), cuts[0])
    return graph.rounded(graph("Add", between, graph("Div", beyond, slope)), _core.POTENTIAL_GRID)

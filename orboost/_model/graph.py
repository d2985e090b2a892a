"""What the parts of a model need of an ONNX graph, to write their own steps into it.

_io/onnx_graph.py has the graph, and _io/onnx_features.py its rows. A value is named by a string, and
has a row for each row of the input.
"""

from typing import Any, Protocol

import numpy as np

from .._inputs.text import Vocabulary
from .._utils.math import Array
from .calibration import Link

END = 2**62  # of a slice


class Graph(Protocol):
    """A builder of nodes. Any argument of an operator that is not a string becomes a constant."""

    def __call__(self, operator: str, *arguments: Any, **attributes: Any) -> str: ...
    def as_doubles(self, value: str) -> str: ...
    def clip(self, value: str, low: Any, high: Any) -> str: ...
    def columns(self, matrix: str, numbers: Any) -> str: ...
    def logistic(self, value: str) -> str: ...
    def look_up(self, value: str, keys: Array) -> str: ...
    def rounded(self, value: str, grid: float) -> str: ...
    def row_sums(self, matrix: str) -> str: ...
    def slice(self, value: str, start: int, stop: int, axis: int) -> str: ...


class GraphRows(Protocol):
    """The graph's inputs, as the parts of a model read them."""

    matrix: str  # the columns that the ensemble reads, once the effects have made theirs

    def number(self, j: int) -> str:
        """A column of numbers or times."""

    def codes(self, j: int) -> str:
        """Each row's entry in a table of a column's levels. The last two count from the end."""

    def term_sums(self, j: int, vocabulary: Vocabulary, tables: list[Array]) -> list[str]:
        """Each table's sum over the distinct terms of a column's texts, and last their lengths."""


def gather(graph: Graph, table: Array, codes: str) -> str:
    """Of shape (n, 1) from a table of numbers, and (n, width) from a table of rows."""
    if table.ndim > 1:
        codes = graph("Reshape", codes, np.array([-1], np.int64))
    return graph("Gather", table.astype(np.float64), codes)


def padded(graph: Graph, cumulative: str) -> tuple[str, str]:
    """P(y < k) and P(y <= k) for every rank, from P(y <= k) for all but the highest."""
    below = graph("Pad", cumulative, np.array([0, 1, 0, 0], np.int64), 0.0)
    return below, graph("Pad", cumulative, np.array([0, 0, 0, 1], np.int64), 1.0)


def differences(graph: Graph, cumulative: str) -> str:
    """Each rank's probability."""
    below, at_most = padded(graph, cumulative)
    return graph("Max", graph("Sub", at_most, below), 0.0)


def probabilities_of(graph: Graph, logits: str) -> str:
    return differences(graph, graph.logistic(logits))


def link_logits(graph: Graph, potential: str, link: Link) -> str:
    logits = graph("Sub", link.cuts, graph("Mul", potential, link.slope))
    if len(link.knots):
        along = graph("Div", graph("Sub", potential, link.knots[:-1]), np.diff(link.knots))
        rises = graph("MatMul", graph.clip(along, 0.0, 1.0), np.diff(link.corrections, axis=0))
        logits = graph("Add", logits, graph("Add", rises, link.corrections[0]))
    return logits

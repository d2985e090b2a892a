"""Steps on strings in an ONNX graph, from standard operators alone.

A value called `texts` has one dimension, and ends with FILLER.
"""

import numpy as np

from .._inputs.spellings import EXPORTED_SPACES
from .._model.graph import END
from .onnx_graph import INT64, Graph

FLAT = np.array([-1], np.int64)
FILLER = "two words"  # keeps every dimension above zero, as these operators need


def with_filler(graph: Graph, column: str) -> str:
    return graph("Concat", graph("Reshape", column, FLAT), np.array([FILLER], object), axis=0)


def as_column(graph: Graph, texts: str) -> str:
    return graph("Unsqueeze", graph.slice(texts, 0, -1, 0), FLAT)


def any_match(graph: Graph, strings: str, pattern: str) -> str:
    """Whether a regular expression matches the whole of any string."""
    matches = graph("Cast", graph("RegexFullMatch", strings, pattern=f"(?s){pattern}"), to=INT64)
    return graph("Greater", graph("ReduceSum", matches, keepdims=0), np.int64(0))


def blank_column(graph: Graph, matrix: str) -> str:
    shape = graph("Concat", graph("Shape", matrix, end=1), np.ones(1, np.int64), axis=0)
    return graph("Expand", np.array([[""]], object), shape)


def joined(graph: Graph, pieces: str) -> str:
    """Join each row of a matrix into one string. Each turn joins neighbours, and halves the width."""

    def is_wide(matrix: str) -> str:
        return graph("Greater", graph("Squeeze", graph("Shape", matrix, start=1)), np.int64(1))

    def halved(matrix: str) -> str:
        padded = graph("Concat", matrix, blank_column(graph, matrix), axis=1)
        axes, steps = np.array([[1], [2]], np.int64)
        left = graph("Slice", padded, *np.array([[0], [-1]], np.int64), axes, steps)
        right = graph("Slice", padded, *np.array([[1], [END]], np.int64), axes, steps)
        return graph("StringConcat", left, right)

    return graph("Reshape", graph.repeat(pieces, is_wide, halved), FLAT)


def lowered_ascii(graph: Graph, texts: str) -> str:
    """Put A to Z in lower case. Any other letter would depend on the machine's locales."""
    return graph(
        "StringNormalizer", texts, case_change_action="LOWER", is_case_sensitive=1, locale="C"
    )


def without_leading_zeros(graph: Graph, texts: str) -> str:
    def without_one(current: str) -> str:
        pieces = graph("StringSplit", current, delimiter="0", maxsplit=1, n_outputs=2)
        starts_with_zero = graph("RegexFullMatch", current, pattern="(?s)0.*")
        return graph("Where", starts_with_zero, joined(graph, pieces), current)

    return graph.repeat(texts, lambda current: any_match(graph, current, "0.*"), without_one)


def folded_in_ascii(graph: Graph, texts: str) -> str:
    """As the function of that name in _inputs/spellings.py."""

    def without(space: str, strings: str) -> str:
        def dropped(current: str) -> str:
            return joined(graph, graph("StringSplit", current, delimiter=space, n_outputs=2))

        return graph.when(any_match(graph, strings, f".*{space}.*"), strings, dropped)

    for space in EXPORTED_SPACES:
        texts = without(space, texts)
    return without_leading_zeros(graph, lowered_ascii(graph, texts))

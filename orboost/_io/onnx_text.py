"""A column of prose in an ONNX graph, by the steps of _inputs/text.py."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._inputs.text import STEM_LENGTH, Vocabulary, word_pattern
from .._model.graph import END
from .._utils.math import Array
from .._utils.record import record
from .onnx_graph import DOUBLE, INT64, Graph, Typed
from .onnx_strings import FILLER, FLAT, joined, without_leading_zeros
from .onnx_unicode import as_read, tokenised

_TEXTS_A_TURN = 8  # the tokenizer pads each to the longest, so one long text costs this many times


@record
class Prose:
    """What a graph has made of a column of prose. Each value is a column."""

    sums: list[str]  # of each table over a text's distinct terms, and last its number of words
    codes: str  # of the whole texts, as levels


def read_prose(
    graph: Graph,
    column: str,
    vocabulary: Vocabulary,
    tables: list[Array],
    levels: Sequence[Any],
    code: Callable[[str, str, str], str],
) -> Prose:
    """`levels` are the whole texts that the model knows.

    `code` finds those among some texts, given them as they are, as their words are read, and folded.
    It runs inside the loop, because onnxruntime 1.21 crashes if a loop stacks strings.
    """
    size = np.int64(_TEXTS_A_TURN)
    n_rows = graph("Shape", column, end=1)
    fillers = np.full(size + 1, FILLER, object)
    texts = graph("Concat", graph("Reshape", column, FLAT), fillers, axis=0)
    known = [*vocabulary.words, *vocabulary.stems, *map(str, levels)]

    def read_some(turn: str) -> Typed:
        indices = graph("Add", graph("Mul", turn, size), np.arange(size, dtype=np.int64))
        given = graph("Gather", texts, graph("Concat", indices, n_rows, axis=0))
        some = as_read(graph, given, known)
        words = tokenised(graph, some, word_pattern(r"\x{%x}"))
        folded = some  # which nothing reads, unless there are levels
        if any(levels):
            folded = without_leading_zeros(graph, joined(graph, words))
        codes = graph.as_doubles(graph("Unsqueeze", code(given, some, folded), FLAT))
        numbers = graph(
            "Concat", _sums_and_lengths(graph, words, vocabulary, tables), codes, axis=1
        )
        return [(graph.slice(numbers, 0, -1, 0), DOUBLE)]

    n_turns = graph("Add", graph("Div", graph("Squeeze", n_rows), size), np.int64(1))
    (stacked,) = graph.loop(n_turns, read_some, 1)
    width = len(tables) + 2
    rows = graph("Reshape", stacked, np.array([-1, width], np.int64))
    numbers = graph("Slice", rows, np.zeros(1, np.int64), n_rows)
    *sums, codes = (graph.columns(numbers, [index]) for index in range(width))
    return Prose(sums, graph("Cast", codes, to=INT64))


def _sums_and_lengths(graph: Graph, words: str, vocabulary: Vocabulary, tables: list[Array]) -> str:
    """Their columns, for a few texts. Their rows of words are padded with empty ones."""
    zero = np.int64(0)
    none = np.int64(-1)
    n_words = len(vocabulary.words)
    n_stems = len(vocabulary.stems)
    stems = tokenised(graph, words, f"^.{{1,{STEM_LENGTH}}}")
    stems = graph("Reshape", stems, graph("Shape", words))
    stems = graph.look_up(stems, np.array(vocabulary.stems, object))
    firsts = graph.slice(stems, 0, -1, 1)
    seconds = graph.slice(stems, 1, END, 1)
    keys = graph("Add", graph("Mul", firsts, np.int64(n_stems)), seconds)
    keys = graph("Where", graph("Less", seconds, zero), none, keys)  # an unknown first is negative
    terms = graph(
        "Concat",
        graph.look_up(words, np.array(vocabulary.words, object)),
        graph("Where", graph("Less", stems, zero), none, graph("Add", stems, np.int64(n_words))),
        graph.look_up(keys, vocabulary.pairs, n_words + n_stems + np.arange(len(vocabulary.pairs))),
        axis=1,
    )
    # Sorted, a repeat follows its twin.
    terms = graph("TopK", terms, graph("Shape", terms, start=1), n_outputs=2)
    before = graph("Pad", graph.slice(terms, 0, -1, 1), np.array([0, 1, 0, 0], np.int64), none)
    terms = graph("Where", graph("Equal", terms, before), none, terms)
    sums = [
        graph.row_sums(graph("Gather", np.append(table, 0.0).astype(np.float64), terms))
        for table in tables
    ]
    is_word = graph("Not", graph("Equal", words, np.array("", object)))
    return graph("Concat", *sums, graph.row_sums(graph.as_doubles(is_word)), axis=1)

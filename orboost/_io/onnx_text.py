"""A column of prose in an ONNX graph, by the steps of _inputs/text.py."""

import numpy as np

from .._inputs.text import STEM_LENGTH, word_pattern
from .._model.effects import TEXT_LENGTH, TEXT_SCORE, ByRole, TextEffects
from .onnx_graph import DOUBLE, RUNTIME, Graph

_END = 2**62  # of a slice
_FLAT = np.array([-1], np.int64)
_TEXTS_A_TURN = 8  # the tokenizer pads each to the longest, so one long text costs this many times
_FILLER = "two words"  # keeps every dimension above zero, as these operators need


def lowered(graph: Graph, column: str) -> str:
    """Put A to Z in lower case."""
    texts = graph("Concat", graph("Reshape", column, _FLAT), np.array([_FILLER], object), axis=0)
    texts = graph(
        "StringNormalizer", texts, case_change_action="LOWER", is_case_sensitive=1, locale="C"
    )
    return graph("Unsqueeze", graph.slice(texts, 0, -1, 0), _FLAT)


def score_text(graph: Graph, column: str, text: TextEffects) -> ByRole:
    """The score and the length of each text in a column that is in lower case."""
    size, n_rows = np.int64(_TEXTS_A_TURN), graph("Shape", column, end=1)
    fillers = np.full(size + 1, _FILLER, object)
    texts = graph("Concat", graph("Reshape", column, _FLAT), fillers, axis=0)

    def score_some(turn: str) -> str:
        places = graph("Add", graph("Mul", turn, size), np.arange(size, dtype=np.int64))
        some = graph("Gather", texts, graph("Concat", places, n_rows, axis=0))
        return graph.slice(_scores_and_lengths(graph, some, text), 0, -1, 0)

    n_turns = graph("Add", graph("Div", graph("Squeeze", n_rows), size), np.int64(1))
    table = graph("Reshape", graph.loop(n_turns, score_some), np.array([-1, 2], np.int64))
    table = graph("Slice", table, np.zeros(1, np.int64), n_rows)
    return {
        (role, text.feature): graph.columns(table, [place])
        for place, role in enumerate([TEXT_SCORE, TEXT_LENGTH])
    }


def _scores_and_lengths(graph: Graph, texts: str, text: TextEffects) -> str:
    """Two columns, for a few texts. Their rows of words are padded with empty ones."""

    def tokenise(value: str, pattern: str) -> str:
        return graph(
            "Tokenizer", value, domain=RUNTIME, mark=0, mincharnum=1, pad_value="", tokenexp=pattern
        )

    vocabulary, zero, none = text.vocabulary, np.int64(0), np.int64(-1)
    n_words, n_stems = len(vocabulary.words), len(vocabulary.stems)
    words = tokenise(texts, word_pattern(r"\x{%x}"))
    stems = graph("Reshape", tokenise(words, f"^.{{1,{STEM_LENGTH}}}"), graph("Shape", words))
    stems = graph.look_up(stems, np.array(vocabulary.stems, object))
    firsts, seconds = graph.slice(stems, 0, -1, 1), graph.slice(stems, 1, _END, 1)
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
    total, squares = (
        graph.row_sums(graph("Gather", np.append(table, 0.0).astype(np.float64), terms))
        for table in (text.coefficients, text.squares)
    )
    norm = graph("Sqrt", graph("Max", squares, 1.0))
    is_word = graph("Not", graph("Equal", words, np.array("", object)))
    score = graph("Add", graph("Div", total, norm), text.intercept)
    length = graph.row_sums(graph("Cast", is_word, to=DOUBLE))
    return graph("Concat", score, length, axis=1)

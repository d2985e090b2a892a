"""The start of an ONNX graph: from its inputs to the matrix that the ensemble reads."""

from functools import partial

import numpy as np

from .._inputs.columns import is_number
from .._inputs.schema import Schema
from .._inputs.table import describe
from .._inputs.text import STEM_LENGTH, word_pattern
from .._model.effects import TEXT_LENGTH, TEXT_SCORE, ByRole, Effects, TextEffects
from .._utils.math import Array
from .onnx_graph import DOUBLE, OUTPUTS, RUNTIME, STRING, Graph

_END = 2**62  # of a slice


def read_features(graph: Graph, schema: Schema, effects: Effects) -> str:
    """Numbers, the codes of categories or NaN, and then the derived columns."""
    is_text = {j: not all(map(is_number, levels)) for j, levels in schema.levels.items()}
    if not any(is_text.values()):
        x = graph.input("X", DOUBLE, schema.n_features)
        if not schema.levels:
            return x
        columns = [graph.columns(x, [j]) for j in range(schema.n_features)]
    else:
        names = schema.text_names or [f"x{j}" for j in range(schema.n_features)]
        for name in set(names) & {"", *OUTPUTS}:
            raise ValueError(
                f"An ONNX input cannot be named {name!r}. Rename that column and refit."
            )
        columns = [
            graph.input(n, STRING if is_text.get(j) else DOUBLE, 1) for j, n in enumerate(names)
        ]
    derived: ByRole = {}
    codes = {}
    for text in effects.texts:
        derived |= _score_text(graph, columns[text.feature], text)
    for j, levels in schema.levels.items():
        if is_text[j] and not all(isinstance(level, str) for level in levels):
            raise ValueError(
                f"{describe(schema.names, j)} mixes text and numbers, which one ONNX tensor cannot. "
                "Convert it to text and refit."
            )
        codes[j] = graph.look_up(columns[j], np.array(levels, object if is_text[j] else np.float64))
        is_known = graph(
            "And",
            graph("GreaterOrEqual", codes[j], np.int64(0)),
            graph("Less", codes[j], np.int64(schema.n_split.get(j, len(levels)))),
        )
        columns[j] = graph("Where", is_known, graph("Cast", codes[j], to=DOUBLE), np.nan)
    for column in effects.levels:
        derived |= column.values(partial(_gather, graph, codes[column.feature]))
    return graph("Concat", *columns, *effects.arrange(derived, partial(graph, "Add")), axis=1)


def _gather(graph: Graph, codes: str, by_level: Array) -> str:
    """Take each row's entry. An unknown level's code of -1 takes the last."""
    return graph("Gather", by_level.astype(np.float64), codes)


def _score_text(graph: Graph, column: str, text: TextEffects) -> ByRole:
    """The score and the length, by the steps of _inputs/text.py. Rows are padded with empty words."""

    def tokenise(value: str, pattern: str) -> str:
        return graph(
            "Tokenizer", value, domain=RUNTIME, mark=0, mincharnum=1, pad_value="", tokenexp=pattern
        )

    vocabulary, zero, none = text.vocabulary, np.int64(0), np.int64(-1)
    n_words, n_stems = len(vocabulary.words), len(vocabulary.stems)
    # One more text keeps every dimension above zero, as these operators need.
    flat = graph("Reshape", column, np.array([-1], np.int64))
    texts = graph("Concat", flat, np.array(["two words"], object), axis=0)
    texts = graph(
        "StringNormalizer", texts, case_change_action="LOWER", is_case_sensitive=1, locale="C"
    )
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
        graph.look_up(keys, vocabulary.pairs, n_words + n_stems),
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
    return {
        (role, text.feature): graph.slice(value, 0, -1, 0)
        for role, value in [(TEXT_SCORE, score), (TEXT_LENGTH, length)]
    }

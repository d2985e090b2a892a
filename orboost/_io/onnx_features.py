"""The start of an ONNX graph: from its inputs to the matrix that the ensemble reads."""

from functools import partial
from typing import Any

import numpy as np

from .._inputs.columns import is_number
from .._inputs.schema import Schema
from .._inputs.table import describe
from .._inputs.text import STEM_LENGTH, word_pattern
from .._model.clock import LAST, LEVEL_GAP, MODEL_GAP, OVERALL_LEVEL, Clock
from .._model.effects import (
    FACTOR_PRODUCT,
    FACTOR_SCORE,
    LEVEL_EFFECT,
    LEVEL_SIZE,
    TEXT_LENGTH,
    TEXT_SCORE,
    ByRole,
    Effects,
    TextEffects,
)
from .._model.levels import MISSING, UNSEEN, LatentFactors, LevelEffects
from .._utils.math import Array
from .onnx_graph import DOUBLE, OUTPUTS, RUNTIME, STRING, Graph

_END = 2**62  # of a slice
_ZERO = np.int64(0)
# A tensor of strings has no null. These stand for one, unless they are levels of the column.
_NULLS = ("", "nan", "None", "<NA>", "NaT")


class LevelTables:
    """Looks up each row's entry in tables by level."""

    def __init__(self, graph: Graph) -> None:
        self.graph, self.codes = graph, dict[int, str]()

    def add(self, j: int, column: str, levels: list[Any], is_text: bool, is_split: bool) -> str:
        """Code a column: -1 takes a table's last entry, for a missing value, and -2 the one before."""
        graph = self.graph
        if is_text:
            known = levels if is_split or levels != [""] else []  # it only marks a column as text
            code = graph.look_up(column, np.array(known, object))
            is_null = graph(
                "GreaterOrEqual", graph.look_up(column, np.array(_NULLS, object)), _ZERO
            )
        else:
            code, is_null = (
                graph.look_up(column, np.array(levels, np.float64)),
                graph("IsNaN", column),
            )
        stray = graph("Where", is_null, np.int64(MISSING), np.int64(UNSEEN))
        self.codes[j] = graph("Where", graph("Less", code, _ZERO), stray, code)
        return self.codes[j]

    def gather(self, table: Array, code: str) -> str:
        """Of shape (n, 1) from a table of numbers, and (n, width) from a table of rows."""
        code = code if table.ndim == 1 else self.graph("Reshape", code, np.array([-1], np.int64))
        return self.graph("Gather", table.astype(np.float64), code)

    def entries(self, column: LevelEffects, schema: Schema) -> str:
        if column.pairs is None:
            return self.codes[column.features[0]]
        graph, radix = self.graph, np.int64(column.pairs.radix)
        first, second = (
            graph("Mod", self.codes[j], np.int64(schema.unseen_code(j) + 2))
            for j in column.features
        )
        code = graph.look_up(graph("Add", graph("Mul", first, radix), second), column.pairs.keys)
        return graph("Where", graph("Less", code, _ZERO), np.int64(UNSEEN), code)

    def sides(self, factors: LatentFactors, tables: tuple[Array, ...], part: slice) -> list[str]:
        """Some coordinates of each row's two levels."""
        pairs = zip(tables, factors.features, strict=True)
        # A last coordinate of zeros keeps the width above zero, as the sums need.
        return [self.gather(np.pad(t[:, part], ((0, 0), (0, 1))), self.codes[j]) for t, j in pairs]


def read_features(graph: Graph, schema: Schema, effects: Effects, tables: LevelTables) -> str:
    """Numbers, the codes of categories or NaN, and then the derived columns."""
    is_text = {j: not all(map(is_number, levels)) for j, levels in schema.levels.items()}
    if not any(is_text.values()):
        x = graph.input("X", DOUBLE, schema.n_features)
        if not (schema.all_levels or effects.columns):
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
    for j, levels in schema.identifiers.items():
        tables.add(j, columns[j], levels, is_text=False, is_split=False)
    for text in effects.texts:
        derived |= _score_text(graph, columns[text.feature], text)
    for j, levels in schema.levels.items():
        if is_text[j] and not all(isinstance(level, str) for level in levels):
            raise ValueError(
                f"{describe(schema.names, j)} mixes text and numbers, which one ONNX tensor cannot. "
                "Convert it to text and refit."
            )
        code = tables.add(j, columns[j], levels, is_text[j], schema.n_split.get(j) != 0)
        is_split = graph("Less", code, np.int64(schema.n_split.get(j, len(levels))))
        is_known = graph("And", graph("GreaterOrEqual", code, _ZERO), is_split)
        columns[j] = graph("Where", is_known, graph("Cast", code, to=DOUBLE), np.nan)
    for column in effects.levels:
        entries = tables.entries(column, schema)
        derived[LEVEL_EFFECT, *column.features] = tables.gather(column.effects, entries)
        derived[LEVEL_SIZE, *column.features] = tables.gather(column.sizes, entries)
    if effects.clock is not None:
        derived |= _in_time(graph, columns[effects.clock.feature], effects, effects.clock, tables)
    for factors in effects.factors:
        product = graph.row_sums(
            graph("Mul", *tables.sides(factors, factors.means, slice(1, None)))
        )
        biases = graph.row_sums(graph("Add", *tables.sides(factors, factors.means, slice(1))))
        derived[FACTOR_SCORE, *factors.features] = graph("Add", biases, product)
        derived[FACTOR_PRODUCT, *factors.features] = product
    return graph("Concat", *columns, *effects.arrange(derived, partial(graph, "Add")), axis=1)


def _in_time(
    graph: Graph, given: str, effects: Effects, clock: Clock, tables: LevelTables
) -> ByRole:
    """The columns of _model/clock.py."""
    times = graph("Where", graph("Greater", given, clock.now), given, clock.now)

    def gaps(earlier: Any) -> str:
        spans = graph("Sub", graph("Div", times, clock.unit), earlier)
        spans = graph("Where", graph("Greater", spans, 1e300), 1e300, spans)
        return graph("Log", graph("Add", spans, 1.0))

    values: ByRole = {
        (OVERALL_LEVEL, clock.feature): graph("Where", graph("IsNaN", times), times, clock.level),
        (MODEL_GAP, clock.feature): gaps(clock.now / clock.unit),
    }
    for column in effects.levels:
        assert column.recent is not None
        j, never = column.features[0], np.full(len(column.effects), np.nan)
        for key, table in clock.level_values(j, column.effects, column.recent, never).items():
            values[key] = tables.gather(table, tables.codes[j])
        last = tables.gather(column.recent[:, LAST] / clock.unit, tables.codes[j])
        values[LEVEL_GAP, j, clock.feature] = gaps(last)
    return values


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

"""The start of an ONNX graph: from its inputs to the matrix that the ensemble reads."""

from functools import partial

import numpy as np

from .._inputs.schema import CASELESS, Schema
from .._inputs.text import Vocabulary
from .._model.effects.base import ByRole, Effects
from .._model.effects.table import UNSEEN
from .._utils.math import Array
from .onnx_graph import DOUBLE, STRING, Graph
from .onnx_levels import as_doubles, input_type, level_codes
from .onnx_text import read_prose


class InputRows:
    """A graph's inputs, as the ensemble and the model's parts read them."""

    def __init__(self, graph: Graph, schema: Schema, effects: Effects) -> None:
        self._graph = graph
        self._schema = schema
        self._types = [input_type(schema, j) for j in range(schema.n_features)]
        self._codes: dict[int, str] = {}
        if set(self._types) == {DOUBLE}:
            self.matrix = graph.input("X", DOUBLE, schema.n_features)
            if not (schema.all_levels or effects.parts):
                return
            self._inputs = [graph.columns(self.matrix, [j]) for j in range(schema.n_features)]
        else:
            self._inputs = self._named_inputs()
        derived = ByRole()
        for effect in effects:
            derived |= effect.to_onnx(graph, self, schema)
        own = [self._as_read(j) for j in range(schema.n_features)]
        self.matrix = graph(
            "Concat", *own, *effects.arrange(derived, partial(graph, "Add")), axis=1
        )

    def _named_inputs(self) -> list[str]:
        names = self._schema.text_names or [f"x{j}" for j in range(self._schema.n_features)]
        if taken := set(names) & {"", *self._graph.output_names}:
            raise ValueError(
                f"An ONNX input cannot be named {min(taken)!r}. Rename that column and refit."
            )
        typed = zip(names, self._types, strict=True)
        return [self._graph.input(name, kind, 1) for name, kind in typed]

    def number(self, j: int) -> str:
        return as_doubles(self._graph, self._inputs[j], self._types[j])

    def codes(self, j: int) -> str:
        if j not in self._codes:
            self._codes[j] = level_codes(
                self._graph, self._schema, j, self._inputs[j], self._types[j]
            )
        return self._codes[j]

    def term_sums(self, j: int, vocabulary: Vocabulary, tables: list[Array]) -> list[str]:
        graph = self._graph
        schema = self._schema

        def code(given: str, as_read: str, folded: str) -> str:
            texts = as_read if schema.has(j, CASELESS) else given
            return level_codes(graph, schema, j, texts, STRING, folded)

        prose = read_prose(graph, self._inputs[j], vocabulary, tables, schema.levels[j], code)
        self._codes[j] = prose.codes
        return prose.sums

    def _as_read(self, j: int) -> str:
        """A number, or a category's code if the learners split on it, or else NaN."""
        graph = self._graph
        schema = self._schema
        if j not in schema.levels:
            return self.number(j)
        code = self.codes(j)
        is_split = graph("Less", code, np.int64(schema.n_split.get(j, len(schema.levels[j]))))
        is_known = graph("And", graph("GreaterOrEqual", code, np.int64(0)), is_split)
        column = graph("Where", is_known, graph.as_doubles(code), np.nan)
        if j not in schema.typical:
            return column
        is_new = graph("Equal", code, np.int64(UNSEEN))
        return graph("Where", is_new, float(schema.typical[j]), column)

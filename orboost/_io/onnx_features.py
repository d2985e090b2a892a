"""The start of an ONNX graph: from its inputs to the matrix that the ensemble reads."""

from functools import partial
from typing import Any

import numpy as np

from .._inputs.schema import CASELESS, Schema
from .._model.clock import LAST, LEVEL_GAP, MODEL_GAP, OVERALL_LEVEL, Clock
from .._model.effects import FACTOR_PRODUCT, FACTOR_SCORE, LEVEL_EFFECT, LEVEL_SIZE, ByRole, Effects
from .._model.levels import UNSEEN
from .onnx_graph import DOUBLE, OUTPUTS, Graph
from .onnx_levels import LevelTables, as_doubles, input_type
from .onnx_text import read_prose


def read_features(graph: Graph, schema: Schema, effects: Effects, tables: LevelTables) -> str:
    """Numbers, the codes of categories or NaN, and then the derived columns."""
    kinds = [input_type(schema, j) for j in range(schema.n_features)]
    if set(kinds) == {DOUBLE}:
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
        columns = [graph.input(name, kind, 1) for name, kind in zip(names, kinds, strict=True)]
    derived: ByRole = {}
    for j in schema.identifiers:
        tables.add(schema, j, columns[j], kinds[j])
        columns[j] = as_doubles(graph, columns[j], kinds[j])
    foldings = {}
    for text in effects.texts:
        j = text.feature
        prose = read_prose(graph, columns[j], text, schema.levels[j])
        derived |= prose.derived
        foldings[j] = prose.folded
        if schema.has(j, CASELESS):
            columns[j] = prose.as_read
    for j, levels in schema.levels.items():
        code = tables.add(schema, j, columns[j], kinds[j], foldings.get(j))
        is_split = graph("Less", code, np.int64(schema.n_split.get(j, len(levels))))
        is_known = graph("And", graph("GreaterOrEqual", code, np.int64(0)), is_split)
        columns[j] = graph("Where", is_known, graph("Cast", code, to=DOUBLE), np.nan)
        if j in schema.typical:
            is_new = graph("Equal", code, np.int64(UNSEEN))
            columns[j] = graph("Where", is_new, float(schema.typical[j]), columns[j])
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

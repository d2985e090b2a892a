"""Columns of levels in an ONNX graph: the type of each, and its codes."""

from typing import Any

import numpy as np

from .._inputs.columns import is_number
from .._inputs.schema import CASELESS, Schema
from .._inputs.spellings import folded_in_ascii
from .._inputs.table import describe
from .._inputs.text import as_read
from .._model.effects.table import MISSING, UNSEEN
from . import onnx_strings
from .onnx_graph import DOUBLE, INT64, STRING, UINT64, Graph

_ZERO = np.int64(0)
# Tensors of strings and of integers have no null. These stand for one, unless they are levels.
_NULL_TEXTS = ("", "nan", "None", "<NA>", "NaT")
_NULL_CODE = -2  # that a look-up gives them; it gives -1 to what it does not know
_NULL_INTEGERS = {INT64: -(2**63), UINT64: -1}  # the least and the greatest, as int64


def input_type(schema: Schema, j: int) -> int:
    """Strings for text, integers where doubles would merge two levels, and otherwise doubles."""
    levels = schema.all_levels.get(j, [])
    column = describe(schema.names, j)
    if not all(map(is_number, levels)):
        if not all(isinstance(level, str) for level in levels):
            raise ValueError(
                f"{column} mixes text and numbers, which one ONNX tensor cannot. "
                "Convert it to text and refit."
            )
        return STRING
    if len(set(map(float, levels))) == len(levels):
        return DOUBLE
    for kind, low in [(INT64, -(2**63)), (UINT64, 0)]:
        if all(level % 1 == 0 and low <= level < low + 2**64 for level in levels):
            return kind
    raise ValueError(
        f"{column} has levels that no ONNX number can tell apart. Convert it to text and refit."
    )


def _is_null_integer(graph: Graph, column: str, kind: int) -> str:
    return graph("Equal", graph("Cast", column, to=INT64), np.int64(_NULL_INTEGERS[kind]))


def as_doubles(graph: Graph, column: str, kind: int) -> str:
    if kind == DOUBLE:
        return column
    is_null = _is_null_integer(graph, column, kind)
    return graph("Where", is_null, np.nan, graph("Cast", column, to=DOUBLE))


def _codes_by_spelling(schema: Schema, j: int) -> dict[Any, int]:
    """Each level's code, under its own spelling and under those that Python takes for it."""
    codes = dict(schema.codes[j])
    spellings = schema.spellings(j)
    for code, level in enumerate(schema.all_levels[j]):
        for form in [as_read(level)] if schema.has(j, CASELESS) else spellings.others(code):
            codes.setdefault(form, code)
    return codes


def _look_up_texts(graph: Graph, column: str, codes: dict[str, int]) -> str:
    return graph.look_up(
        column, np.array(list(codes), object), np.fromiter(codes.values(), np.int64)
    )


def _text_codes(graph: Graph, schema: Schema, j: int, column: str, folded: str | None) -> str:
    """Match texts as they are spelt, or else once they are folded, which prose already is."""
    nulls = [*_NULL_TEXTS, *map(str.lower, _NULL_TEXTS if schema.has(j, CASELESS) else ())]
    exact = dict.fromkeys(nulls, _NULL_CODE)
    by_folding: dict[str, int] = {}
    if schema.keeps_levels(j):
        by_folding = schema.spellings(j).exported_foldings
        exact |= {
            form: code
            for form, code in _codes_by_spelling(schema, j).items()
            if form in exact or by_folding.get(folded_in_ascii(form)) != code
        }
    code = _look_up_texts(graph, column, exact)
    if by_folding:
        if folded is None:
            texts = onnx_strings.with_filler(graph, column)
            folded = onnx_strings.as_column(graph, onnx_strings.folded_in_ascii(graph, texts))
        is_stray = graph("Equal", code, np.int64(-1))
        code = graph("Where", is_stray, _look_up_texts(graph, folded, by_folding), code)
    return code


def level_codes(
    graph: Graph, schema: Schema, j: int, column: str, kind: int, folded: str | None = None
) -> str:
    """Code a column: -1 takes a table's last entry, for a missing value, and -2 the one before."""
    if kind == STRING:
        code = _text_codes(graph, schema, j, column, folded)
        is_null = graph("Equal", code, np.int64(_NULL_CODE))
    else:
        known = _codes_by_spelling(schema, j)
        if kind == DOUBLE:
            known = {float(level): code for level, code in reversed(known.items())}
            keys = np.array(list(known), np.float64)
            is_null = graph("IsNaN", column)
        else:
            keys = np.array([int(level) % 2**64 for level in known], np.uint64).view(np.int64)
            is_null = _is_null_integer(graph, column, kind)
            column = graph("Cast", column, to=INT64)
        code = graph.look_up(column, keys, np.fromiter(known.values(), np.int64))
    stray = graph("Where", is_null, np.int64(MISSING), np.int64(UNSEEN))
    return graph("Where", graph("Less", code, _ZERO), stray, code)

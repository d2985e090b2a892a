"""A small builder of ONNX graphs."""

import itertools
import json
from collections.abc import Callable
from typing import Any

import numpy as np

from .._core import LARGEST_LOGIT
from .._utils.math import Array
from .._utils.optional import require

onnx = require("onnx", "onnx")
ML = "ai.onnx.ml"
RUNTIME = "com.microsoft"  # the domain of onnxruntime's own operators
BOOL, DOUBLE, INT64, STRING, UINT64 = (
    getattr(onnx.TensorProto, name) for name in ("BOOL", "DOUBLE", "INT64", "STRING", "UINT64")
)

Typed = list[tuple[str, int]]  # values, each with the type of its elements


def tensor(values: Any, dtype: Any = None, name: str | None = None) -> Any:
    return onnx.numpy_helper.from_array(np.asarray(values, dtype=dtype), name)


def _output_names(first: str, n_outputs: int) -> list[str]:
    return [first + "+" * place for place in range(n_outputs)]


def _described(values: Typed) -> list[Any]:
    """A loop's counter and its condition are scalars, and the other values may have any shape."""
    return [
        onnx.helper.make_tensor_value_info(name, kind, [] if kind in (BOOL, INT64) else None)
        for name, kind in values
    ]


class Graph:
    """Values are named by strings. Any other argument of an operator becomes a constant."""

    def __init__(self, inputs: list[str], outputs: list[str]) -> None:
        self.output_names = outputs
        reserved = [*outputs, *inputs]
        self._prefix = "_" * (1 + max(len(name) - len(name.lstrip("_")) for name in reserved))
        self._nodes: list[Any] = []
        self._constants: list[Any] = []
        self._inputs: list[Any] = []
        self._outputs: list[Any] = []
        self._numbers = itertools.count()
        self._domains: set[str] = set()

    def _new_name(self) -> str:
        return f"{self._prefix}{next(self._numbers)}"

    def input(self, name: str, kind: int, width: int) -> str:
        self._inputs.append(onnx.helper.make_tensor_value_info(name, kind, ["n", width]))
        return name

    def output(self, name: str, value: str, kind: int, *shape: int) -> None:
        self._nodes.append(onnx.helper.make_node("Identity", [value], [name]))
        self._outputs.append(onnx.helper.make_tensor_value_info(name, kind, ["n", *shape]))

    def _value(self, argument: Any) -> str:
        if isinstance(argument, str):
            return argument
        self._constants.append(tensor(argument, name=self._new_name()))
        return self._constants[-1].name

    def __call__(
        self, operator: str, *arguments: Any, n_outputs: int = 1, **attributes: Any
    ) -> str:
        """Returns the first output."""
        inputs = [self._value(argument) for argument in arguments]
        name = self._new_name()
        outputs = _output_names(name, n_outputs)
        self._nodes.append(onnx.helper.make_node(operator, inputs, outputs, **attributes))
        self._domains.add(self._nodes[-1].domain)
        return name

    def _subgraph(self, inputs: Typed, build: Callable[[], Typed]) -> Any:
        """The nodes that `build` adds, as a graph of their own whose outputs it returns."""
        outer = self._nodes
        self._nodes = []
        outputs = [(self("Identity", value), kind) for value, kind in build()]
        nodes = self._nodes
        self._nodes = outer
        return _typed_graph(nodes, _described(inputs), _described(outputs), [])

    def loop(self, n_turns: str, body: Callable[[str], Typed], n_results: int) -> list[str]:
        """Stack each of the results that body(turn) gives for each turn, counted from 0."""
        turn = self._new_name()
        goes_on = self._new_name()
        inputs = [(turn, INT64), (goes_on, BOOL)]
        subgraph = self._subgraph(inputs, lambda: [(goes_on, BOOL), *body(turn)])
        first = self("Loop", n_turns, True, body=subgraph, n_outputs=n_results)
        return _output_names(first, n_results)

    def repeat(self, texts: str, test: Callable[[str], str], change: Callable[[str], str]) -> str:
        """Change a tensor of strings for as long as a test of it holds."""
        turn, goes_on, current = (self._new_name() for _ in range(3))

        def body() -> Typed:
            changed = change(current)
            return [(test(changed), BOOL), (changed, STRING)]

        subgraph = self._subgraph([(turn, INT64), (goes_on, BOOL), (current, STRING)], body)
        return self("Loop", "", test(texts), texts, body=subgraph)

    def when(self, condition: str, texts: str, change: Callable[[str], str]) -> str:
        """Change a tensor of strings only if a condition holds."""
        changed = self._subgraph([], lambda: [(change(texts), STRING)])
        unchanged = self._subgraph([], lambda: [(texts, STRING)])
        return self("If", condition, then_branch=changed, else_branch=unchanged)

    def as_doubles(self, value: str) -> str:
        return self("Cast", value, to=DOUBLE)

    def clip(self, value: str, low: Any, high: Any) -> str:
        return self("Min", self("Max", value, low), high)

    def rounded(self, value: str, grid: float) -> str:
        return self("Mul", self("Round", self("Mul", value, grid)), 1 / grid)

    def logistic(self, value: str) -> str:
        odds_against = self("Exp", self.clip(self("Neg", value), -LARGEST_LOGIT, LARGEST_LOGIT))
        return self("Div", 1.0, self("Add", odds_against, 1.0))

    def sorted_rows(self, matrix: str, width: int) -> str:
        return self("TopK", matrix, np.array([width], np.int64), largest=0, n_outputs=2)

    def top(self, matrix: str, width: int) -> list[str]:
        """Each row in falling order, and the indices that give it. Ties keep their order."""
        return _output_names(self("TopK", matrix, np.array([width], np.int64), n_outputs=2), 2)

    def slice(self, value: str, start: int, stop: int, axis: int) -> str:
        return self("Slice", value, *(np.array([n], np.int64) for n in (start, stop, axis)))

    def look_up(self, value: str, keys: Array, codes: Array | None = None) -> str:
        """The code of each element's key, which by default is its place; or -1."""
        if not len(keys):
            shape = self("Shape", value)
            return self("ConstantOfShape", shape, value=tensor([-1], np.int64))
        return self(
            "LabelEncoder",
            value,
            domain=ML,
            keys_tensor=tensor(keys),
            values_tensor=tensor(np.arange(len(keys)) if codes is None else codes, np.int64),
            default_tensor=tensor([-1], np.int64),
        )

    def columns(self, matrix: str, numbers: Any) -> str:
        return self("Gather", matrix, np.asarray(numbers, np.int64), axis=1)

    def row_sums(self, matrix: str, keepdims: int = 1) -> str:
        return self("ReduceSum", matrix, np.array([1], np.int64), keepdims=keepdims)

    def model(self, metadata: dict[str, list[Any]]) -> Any:
        helper = onnx.helper
        graph = _typed_graph(self._nodes, self._inputs, self._outputs, self._constants)
        versions = [helper.make_opsetid("", 21), helper.make_opsetid(ML, 5)]
        if RUNTIME in self._domains:
            versions.append(helper.make_opsetid(RUNTIME, 1))
        model = helper.make_model(
            graph, opset_imports=versions, ir_version=10, producer_name="orboost"
        )
        helper.set_model_props(model, {key: json.dumps(value) for key, value in metadata.items()})
        return model


def _typed_graph(
    nodes: list[Any], inputs: list[Any], outputs: list[Any], constants: list[Any]
) -> Any:
    """Types cannot be inferred past the runtime's tokenizer, and older onnx checkers crash if
    a look-up or the trees read a value of no type. Keys and splits have that value's type."""
    helper = onnx.helper
    given = {value.name for value in inputs}
    typed = {
        node.input[0]: helper.make_tensor_value_info(node.input[0], attribute.t.data_type, None)
        for node in nodes
        for attribute in node.attribute
        if attribute.name in ("keys_tensor", "nodes_splits") and node.input[0] not in given
    }
    return helper.make_graph(
        nodes, "orboost", inputs, outputs, constants, value_info=typed.values()
    )

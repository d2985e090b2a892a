"""A small builder of ONNX graphs."""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from .._core import LARGEST_LOGIT
from .._utils.math import Array
from .._utils.optional import require

onnx = require("onnx", "onnx")
ML, RUNTIME = "ai.onnx.ml", "com.microsoft"  # the second has onnxruntime's own operators
OUTPUTS = ["label", "probabilities", "potential"]
BOOL, DOUBLE, INT64, STRING, UINT64 = (
    getattr(onnx.TensorProto, name) for name in ("BOOL", "DOUBLE", "INT64", "STRING", "UINT64")
)


def tensor(values: Any, dtype: Any = None, name: str | None = None) -> Any:
    return onnx.numpy_helper.from_array(np.asarray(values, dtype=dtype), name)


class Graph:
    """Values are named by strings. Any other argument of an operator becomes a constant."""

    def __init__(self, reserved: list[str]) -> None:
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
        inputs, name = [self._value(argument) for argument in arguments], self._new_name()
        outputs = [name + "+" * place for place in range(n_outputs)]
        self._nodes.append(onnx.helper.make_node(operator, inputs, outputs, **attributes))
        self._domains.add(self._nodes[-1].domain)
        return name

    def loop(self, n_turns: str, body: Callable[[str], str]) -> str:
        """Stack the doubles that body(turn) gives for each turn, counted from 0."""
        outer, self._nodes = self._nodes, []
        turn, goes_on = self._new_name(), self._new_name()
        results = self("Identity", goes_on), body(turn)
        nodes, self._nodes, typed = self._nodes, outer, onnx.helper.make_tensor_value_info
        inputs = [typed(turn, INT64, []), typed(goes_on, BOOL, [])]
        outputs = [typed(results[0], BOOL, []), typed(results[1], DOUBLE, None)]
        return self("Loop", n_turns, True, body=_typed_graph(nodes, inputs, outputs, []))

    def clip(self, value: str, low: Any, high: Any) -> str:
        return self("Min", self("Max", value, low), high)

    def rounded(self, value: str, grid: float) -> str:
        return self("Mul", self("Round", self("Mul", value, grid)), 1 / grid)

    def logistic(self, value: str) -> str:
        odds_against = self("Exp", self.clip(self("Neg", value), -LARGEST_LOGIT, LARGEST_LOGIT))
        return self("Div", 1.0, self("Add", odds_against, 1.0))

    def sorted_rows(self, matrix: str, width: int) -> str:
        return self("TopK", matrix, np.array([width], np.int64), largest=0, n_outputs=2)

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

    def model(self) -> Any:
        helper = onnx.helper
        graph = _typed_graph(self._nodes, self._inputs, self._outputs, self._constants)
        versions = [helper.make_opsetid("", 21), helper.make_opsetid(ML, 5)]
        if RUNTIME in self._domains:
            versions.append(helper.make_opsetid(RUNTIME, 1))
        return helper.make_model(
            graph, opset_imports=versions, ir_version=10, producer_name="orboost"
        )


def _typed_graph(
    nodes: list[Any], inputs: list[Any], outputs: list[Any], constants: list[Any]
) -> Any:
    """Types cannot be inferred past the runtime's tokenizer, and the checker of onnx 1.16 crashes if
    a look-up or the trees read a value of no type. Keys and splits have that value's type."""
    helper, given = onnx.helper, {value.name for value in inputs}
    typed = {
        node.input[0]: helper.make_tensor_value_info(node.input[0], attribute.t.data_type, None)
        for node in nodes
        for attribute in node.attribute
        if attribute.name in ("keys_tensor", "nodes_splits") and node.input[0] not in given
    }
    return helper.make_graph(
        nodes, "orboost", inputs, outputs, constants, value_info=typed.values()
    )

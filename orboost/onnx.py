"""Export to ONNX, for serving outside Python."""

from typing import Any

import numpy as np

from . import _core
from ._estimators.base import ThresholdedEnsemble
from ._inputs.columns import enum_value
from ._inputs.labels import label_list
from ._io.onnx_features import InputRows
from ._io.onnx_graph import DOUBLE, INT64, ML, STRING, Graph, onnx, tensor
from ._io.onnx_intervals import interval_ranks
from ._model.adjustments.base import Adjusted
from ._model.adjustments.varying import Shifts
from ._model.calibration import Source
from ._model.ensemble import LinearTerms
from ._model.explain import explainer
from ._model.graph import differences, link_logits
from ._model.model import Model
from ._model.trees import Trees
from ._utils.checks import NONE, PROBABILITY, check
from ._utils.math import Array

__all__ = ["to_onnx"]

_MASKS_A_GROUP = 1024


def to_onnx(model: Any, *, coverage: float | None = None) -> Any:
    """Export a fitted estimator as an ``onnx.ModelProto``. It needs the "onnx" extra.

    The outputs are "label", "probabilities" and "potential". With a `coverage` such as 0.9 there is a
    fourth, "interval", which holds the two labels that `predict_interval` gives. A model that was
    fitted with ``calibrate=False`` has no probabilities and no intervals.

    The input "X" is an (n, features) tensor of doubles, with NaN for missing values. If any feature
    holds text, or integer levels that doubles would merge, each feature is instead an (n, 1) input of
    its own name: of strings, of 64-bit integers or of doubles.
    An empty string is a missing value, and so is what ``astype(str)`` makes of a null.

    The metadata "columns" and "ranks" are JSON lists of the features and the labels, in order.
    """
    if not isinstance(model, ThresholdedEnsemble):
        raise TypeError(
            f"to_onnx exports ORBoost, RankBoost and ORBoostCV, not {type(model).__name__}."
        )
    check("coverage", coverage, NONE, PROBABILITY)
    fitted = model._settled
    if coverage is not None and fitted.calibration.source is Source.NONE:
        raise fitted.calibration.absence_error("coverage")
    outputs = ["label", "probabilities", "potential"] + ["interval"] * (coverage is not None)
    labels, label_kind = _label_table(fitted.classes)
    graph = Graph(fitted.schema.text_names or [], outputs)
    rows = InputRows(graph, fitted.schema, fitted.effects)
    x = rows.matrix
    terms = [graph("Cast", graph("And", graph("IsNaN", graph.columns(x, [0])), False), to=DOUBLE)]
    width = fitted.effects.width
    terms += [
        _add_trees(graph, x, width, trees, fitted) for trees in _groups(fitted.ensemble.trees)
    ]
    if fitted.ensemble.linear.directions[:, :-1].size or fitted.ensemble.linear.weights.any():
        terms.append(_add_linear_terms(graph, x, fitted.ensemble.linear))
    if len(ridge := fitted.ensemble.ridge):
        terms.append(
            graph("MatMul", _standardise(graph, x, ridge.inputs), ridge.coefficients[:, None])
        )
    adjusted = Adjusted(graph("Sum", *terms))
    for adjustment in fitted.adjustments:
        adjustment.to_onnx(graph, adjusted, rows, fitted.effects, fitted.schema)
    potential = adjusted.potential
    logits = link_logits(graph, potential, fitted.link)
    if adjusted.offsets:
        logits = graph("Add", logits, adjusted.offsets)
    if adjusted.factors:
        logits = graph("Mul", logits, adjusted.factors)
    if fitted.varying is None:
        in_order = graph.sorted_rows(logits, len(labels) - 1) if adjusted.offsets else logits
        cumulative = graph.logistic(in_order)
        probabilities = differences(graph, cumulative)
        passed = graph("Cast", graph("GreaterOrEqual", potential, fitted.thresholds), to=DOUBLE)
        ranks = graph("Cast", graph.row_sums(passed, keepdims=0), to=INT64)
    else:
        x = graph("Concat", x, potential, axis=1)
        cumulative = graph.logistic(_shifted(graph, x, logits, fitted.varying.shifts, fitted))
        probabilities = differences(graph, cumulative)
        ranks = graph(
            "ArgMin", graph("MatMul", probabilities, fitted.varying.cost), axis=1, keepdims=0
        )
    graph.output("label", graph("Gather", labels, ranks), label_kind)
    if fitted.calibration.source is not Source.NONE:
        graph.output("probabilities", probabilities, DOUBLE, len(labels))
    graph.output("potential", graph.row_sums(potential, keepdims=0), DOUBLE)
    if coverage is not None:
        ends = interval_ranks(
            graph, fitted, potential, cumulative, adjusted.factors, float(coverage)
        )
        graph.output("interval", graph("Gather", labels, ends), label_kind, 2)
    names = fitted.schema.names or [f"x{j}" for j in range(fitted.schema.n_features)]
    return graph.model({"columns": names, "ranks": labels.tolist()})


def _label_table(classes: Array) -> tuple[Array, int]:
    labels = [enum_value(label) for label in label_list(classes)]
    types = set(map(type, labels))
    if types == {str}:
        return np.array(labels, dtype=object), STRING
    table = np.array(labels) if types in ({bool}, {int}, {float}, {int, float}) else classes
    if table.dtype.kind not in "biuf":
        raise ValueError(
            f"ONNX cannot hold labels such as {labels[0]!r} and {labels[-1]!r}. "
            "Fit with labels that are all numbers or all text."
        )
    return table, onnx.helper.np_dtype_to_tensor_dtype(table.dtype)


def _groups(trees: Trees) -> list[Trees]:
    """Each set of categories becomes a column, so the trees go in groups that bound the width."""
    group_of = trees.mask_starts[trees.split_starts[:-1]] // _MASKS_A_GROUP
    return [trees.where(group_of == group) for group in np.unique(group_of)]


def _test_columns(
    graph: Graph, x: str, width: int, trees: Trees, model: Model
) -> tuple[str, Array]:
    """x beside a 0/1 column for each set of categories, and the column that each split reads.

    onnxruntime copies a subtree for each member of a set, so its own set test would not scale.
    """
    by_category = np.flatnonzero(trees.rule == _core.BY_CATEGORY)
    columns = trees.feature.astype(np.int64)
    pieces = [x]
    for j in np.unique(trees.feature[by_category]).tolist():
        on_feature = trees.feature[by_category] == j
        n_bins = model.schema.n_split.get(j, _core.MAX_BINS) + 1
        sides = np.unpackbits(trees.masks[on_feature], axis=1, bitorder="little")[:, :n_bins]
        sides, indices = np.unique(sides, axis=0, return_inverse=True)
        code = graph.columns(x, j)
        bins = graph(
            "Cast", graph("Where", graph("IsNaN", code), 0.0, graph("Add", code, 1.0)), to=INT64
        )
        pieces.append(graph("Cast", graph("Gather", sides.T, bins), to=DOUBLE))
        columns[by_category[on_feature]] = width + indices.ravel()
        width += len(sides)
    return graph("Concat", *pieces, axis=1), columns


def _add_trees(graph: Graph, x: str, width: int, trees: Trees, model: Model) -> str:
    x, columns = _test_columns(graph, x, width, trees, model)
    unfolded = explainer(trees)
    roots = []
    pieces = []
    n_nodes = 0
    for tree in range(len(trees)):
        nodes = np.array(unfolded.nodes(tree))
        if len(nodes) == 1:  # a tree needs a test: this one has the same leaf on both sides
            nodes = np.array([(len(columns), 1, 2, 0), nodes[0], nodes[0]])
        nodes[:, 1:3] += n_nodes
        pieces.append(nodes)
        roots.append(n_nodes)
        n_nodes += len(nodes)
    nodes = np.concatenate(pieces)
    is_leaf = nodes[:, 0] < 0
    tests, left, right = nodes[~is_leaf, :3].astype(np.intp).T
    numbers = np.where(is_leaf, np.cumsum(is_leaf), np.cumsum(~is_leaf)) - 1
    sides = np.array([numbers[left], numbers[right]])
    leaves = nodes[is_leaf, 3]
    # onnxruntime before 1.24 takes a split for a leaf if its children have equal numbers, though one
    # numbers the leaves and the other the splits. Such a leaf gets a copy, past all those numbers.
    clashes = np.array([is_leaf[left], is_leaf[right]]) & (sides[0] == sides[1])
    copied = leaves[sides[clashes]]
    sides[clashes] = len(leaves) + np.arange(len(copied))
    leaves = np.append(leaves, copied)
    cuts = np.append(np.where(trees.rule == _core.BY_CATEGORY, 0.5, trees.cut), 0.0)
    goes_left = np.append(trees.rule, 0)[tests] != _core.MISSING_RIGHT
    return graph(
        "TreeEnsemble",
        x,
        domain=ML,
        n_targets=1,
        aggregate_function=1,
        tree_roots=numbers[roots].tolist(),
        nodes_modes=tensor(np.zeros(len(tests)), np.uint8),  # true, and so left, if x <= cut
        nodes_featureids=np.append(columns, 0)[tests].tolist(),
        nodes_splits=tensor(cuts[tests]),
        nodes_missing_value_tracks_true=goes_left.astype(int),
        nodes_truenodeids=sides[0].tolist(),
        nodes_trueleafs=is_leaf[left].astype(int),
        nodes_falsenodeids=sides[1].tolist(),
        nodes_falseleafs=is_leaf[right].astype(int),
        leaf_targetids=[0] * len(leaves),
        leaf_weights=tensor(leaves),
    )


def _standardise(graph: Graph, x: str, inputs: Array) -> str:
    """The core's own steps, so that the inputs, and with them each perceptron's side, are the same."""
    raw = graph.columns(x, inputs["feature"])
    levels = inputs["level"]
    is_missing = graph("And", graph("IsNaN", raw), levels == _core.MISSING_INPUT)
    flags = graph("Or", is_missing, graph("Equal", raw, np.where(levels >= 0, levels, np.nan)))
    value = graph("Where", levels == _core.NUMBER_INPUT, raw, graph("Cast", flags, to=DOUBLE))
    value = graph("Sub", graph("Mul", value, 0.5), 0.5 * inputs["center"])
    value = graph("Div", value, 0.5 * inputs["scale"])
    value = graph("Where", graph("IsNaN", value), 0.0, value)
    value = graph.clip(value, -inputs["limit"], inputs["limit"])
    squares = graph("Mul", graph("Mul", value, value), inputs["squash"])
    value = graph("Div", value, graph("Sqrt", graph("Add", squares, 1.0)))
    return graph.rounded(graph.clip(value, -_core.INPUT_LIMIT, _core.INPUT_LIMIT), _core.INPUT_GRID)


def _add_linear_terms(graph: Graph, x: str, linear: LinearTerms) -> str:
    u = graph("MatMul", _standardise(graph, x, linear.inputs), linear.directions[:, :-1].T)
    u = graph("Add", u, linear.directions[:, -1])
    steps = graph("Cast", graph("Greater", u, 0.0), to=DOUBLE)
    halves = graph(
        "Where", linear.slopes == 0, steps, graph.logistic(graph("Mul", u, 2 * linear.slopes))
    )
    h = graph("Sub", graph("Mul", halves, 2.0), 1.0)
    return graph.row_sums(graph.rounded(graph("Mul", h, linear.weights), _core.POTENTIAL_GRID))


def _shifted(graph: Graph, x: str, logits: str, shifts: Shifts, model: Model) -> str:
    """x ends with the potential."""
    width = model.effects.width + 1
    terms = []
    for ensemble, shares in zip(shifts.ensembles, shifts.shares, strict=True):
        for trees in _groups(ensemble.trees):
            terms.append(graph("Mul", _add_trees(graph, x, width, trees, model), shares))
    return graph.sorted_rows(
        graph("Sum", shifts.intercepts, *terms, logits), len(shifts.intercepts)
    )

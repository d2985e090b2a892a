"""The steps of `Prediction.intervals`, in an ONNX graph."""

import numpy as np

from .._model.graph import END, differences, padded
from .._model.model import Model
from .._model.prediction import vouching_of
from .._utils.math import midpoints
from .onnx_graph import INT64, Graph

_MEDIAN_SCORE = 0.5  # which the median rank always reaches, so that no interval is empty


def interval_ranks(
    graph: Graph,
    model: Model,
    potential: str,
    cumulative: str,
    factors: str | None,
    coverage: float,
) -> str:
    """Each row's lowest and highest plausible rank. `cumulative` is P(y <= k)."""
    calibration = model.calibration
    if calibration.held_out is None:
        return _ends(graph, _conformity(graph, cumulative), (1 - coverage) / 2)
    if calibration.conformity is None:  # a row is treated as its bin of held-out rows is
        centers = calibration.held_out.centers
        edges = np.append(midpoints(centers[:-1], centers[1:]), np.inf)
        bins = graph.row_sums(
            graph("Cast", graph("Greater", potential, edges), to=INT64), keepdims=0
        )
        cumulative = graph("Gather", calibration.by_bin, bins)
    scores = _conformity(graph, cumulative)
    least = graph("Identity", calibration.least_conformity(coverage, False))
    n_ranks = len(model.classes)
    if model.varying is not None and model.varying.holds_own_coverage:
        least = graph(
            "Min", least, _own_conformity(graph, cumulative, scores, n_ranks, coverage, 0.0)
        )
    elif factors is not None:
        least_factor, slack = vouching_of(model)
        own = _own_conformity(graph, cumulative, scores, n_ranks, coverage, slack)
        least = graph("Min", least, graph("Where", graph("Less", factors, least_factor), own, 1.0))
    return _ends(graph, scores, least)


def _conformity(graph: Graph, cumulative: str) -> str:
    below, at_most = padded(graph, cumulative)
    return graph("Min", at_most, graph("Sub", 1.0, below))


def _own_conformity(
    graph: Graph, cumulative: str, scores: str, n_ranks: int, coverage: float, slack: float
) -> str:
    falling, order = graph.top(scores, n_ranks)
    probabilities = graph("GatherElements", differences(graph, cumulative), order, axis=1)
    held = graph("CumSum", graph.slice(probabilities, 0, -1, 1), np.int64(1))
    held = graph("Add", held, graph("Mul", graph.slice(probabilities, 1, END, 1), slack))
    enough = graph.row_sums(graph("Cast", graph("Less", held, coverage), to=INT64))
    return graph("GatherElements", falling, enough, axis=1)


def _ends(graph: Graph, scores: str, least: str | float) -> str:
    is_kept = graph.as_doubles(graph("GreaterOrEqual", scores, graph("Min", least, _MEDIAN_SCORE)))
    ends = (graph("ArgMax", is_kept, axis=1, select_last_index=last) for last in (0, 1))
    return graph("Concat", *ends, axis=1)

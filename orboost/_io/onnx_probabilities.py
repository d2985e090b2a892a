"""The end of an ONNX graph: from the ensemble's sum to the potential and the probabilities."""

import numpy as np

from .. import _core
from .._core import LEAST_CHANCE, LEAST_SPREAD
from .._model.calibration import Link
from .._model.levels import MISSING, UNSEEN
from .._model.model import Model
from .._model.raters import Scales, Widening, median_cuts
from .._model.unknowns import Unknowns, length_column
from .onnx_graph import DOUBLE, Graph
from .onnx_levels import LevelTables

_END = 2**62  # of a slice


def potential_and_logits(
    graph: Graph, x: str, sums: str, model: Model, tables: LevelTables
) -> list[str]:
    """By the steps of _model/prediction.py, before any shifts of thresholds that vary."""
    potential, logits = sums, _logits(graph, sums, model.link)
    if model.scales is not None:
        tilted = _tilted_logits(graph, sums, model.scales, tables)
        potential = _mapped_potential(graph, tilted, model.scales.link)
        offsets = graph("Sub", tilted, _logits(graph, potential, model.scales.fitted))
        logits = graph("Add", _logits(graph, potential, model.link), offsets)
    if model.widening is not None:
        logits = _widened(graph, logits, model.widening, _uncertainty(graph, model, tables))
    if model.unknowns is not None:
        variance = _unknown_variance(graph, x, model, model.unknowns, tables)
        logits = _widened(graph, logits, model.unknowns.widening, variance)
    return [potential, logits]


def _widened(graph: Graph, logits: str, widening: Widening, variance: str) -> str:
    total = graph("Add", variance, widening.noise)
    return graph(
        "Mul", logits, graph("Sqrt", graph("Div", widening.noise + widening.typical, total))
    )


def _unknown_variance(
    graph: Graph, x: str, model: Model, unknowns: Unknowns, tables: LevelTables
) -> str:
    flags, variances, numbers = [], [], {}
    for j, (if_missing, if_new) in unknowns.by_feature.items():
        if (lengths := length_column(model.effects, j)) is not None:
            flags.append(graph("Equal", graph.columns(x, [lengths]), 0.0))
            variances.append(if_missing)
        elif j in model.schema.levels:
            flags += [graph("Equal", tables.codes[j], np.int64(code)) for code in (MISSING, UNSEEN)]
            variances += [if_missing, if_new]
        else:
            numbers[j] = if_missing
    if numbers:
        flags.append(graph("IsNaN", graph.columns(x, list(numbers))))
        variances += numbers.values()
    are_unknown = graph("Cast", graph("Concat", *flags, axis=1), to=DOUBLE)
    return graph.row_sums(graph("Mul", are_unknown, np.array(variances)))


def probabilities(graph: Graph, logits: str) -> str:
    at_most = graph.logistic(logits)
    upper = graph("Pad", at_most, np.array([0, 0, 0, 1], np.int64), 1.0)
    lower = graph("Pad", at_most, np.array([0, 1, 0, 0], np.int64), 0.0)
    return graph("Max", graph("Sub", upper, lower), 0.0)


def _logits(graph: Graph, potential: str, link: Link) -> str:
    logits = graph("Sub", link.cuts, graph("Mul", potential, link.slope))
    if len(link.knots):
        along = graph("Div", graph("Sub", potential, link.knots[:-1]), np.diff(link.knots))
        rises = graph("MatMul", graph.clip(along, 0.0, 1.0), np.diff(link.corrections, axis=0))
        logits = graph("Add", logits, graph("Add", rises, link.corrections[0]))
    return logits


def _tilted_logits(graph: Graph, sums: str, scales: Scales, tables: LevelTables) -> str:
    tilts = graph(
        "Sum", *(tables.gather(t.values, tables.codes[j]) for j, t in scales.tilts.items())
    )
    chances = graph("Max", probabilities(graph, _logits(graph, sums, scales.link)), LEAST_CHANCE)
    ranks = np.arange(len(scales.link.cuts) + 1.0)
    halfway = graph("Mul", chances, graph("Exp", graph("Mul", tilts, 0.5)))
    halfway = graph("Div", halfway, graph.row_sums(halfway))
    centred = graph("Sub", ranks, graph.row_sums(graph("Mul", halfway, ranks)))
    leverage = graph("Mul", halfway, centred)
    spread = graph("Add", graph.row_sums(graph("Mul", leverage, centred)), LEAST_SPREAD)
    slope = graph("Div", graph.row_sums(graph("Mul", leverage, tilts)), spread)
    tilts = graph("Sub", tilts, graph("Mul", graph("Mul", slope, scales.mean_kept), centred))
    weights = graph("Mul", chances, graph("Exp", tilts))
    at_most = graph.slice(graph("CumSum", weights, np.int64(1)), 0, -1, 1)
    above = graph.slice(graph("CumSum", weights, np.int64(1), reverse=1), 1, _END, 1)
    return graph("Log", graph("Div", at_most, above))


def _mapped_potential(graph: Graph, logits: str, link: Link) -> str:
    (cuts, slope), negated = median_cuts(link), graph("Neg", logits)
    lower, upper = graph.slice(negated, 0, -1, 1), graph.slice(negated, 1, _END, 1)
    gaps = graph("Max", graph("Sub", lower, upper), LEAST_CHANCE)
    passed = graph.clip(graph("Div", lower, gaps), 0.0, 1.0)
    below = graph("Min", graph.slice(negated, 0, 1, 1), 0.0)
    beyond = graph("Add", below, graph("Max", graph.slice(negated, -1, _END, 1), 0.0))
    between = graph("Add", graph.row_sums(graph("Mul", passed, np.diff(cuts))), cuts[0])
    return graph.rounded(graph("Add", between, graph("Div", beyond, slope)), _core.POTENTIAL_GRID)


def _uncertainty(graph: Graph, model: Model, tables: LevelTables) -> str:
    effects = model.effects
    terms = [
        tables.gather(
            column.uncertainty(np.arange(len(column.effects))), tables.entries(column, model.schema)
        )
        for column in effects.levels
    ]
    for factors in () if effects.clock else effects.factors:
        means = tables.sides(factors, factors.means, slice(1, None))
        variances = tables.sides(factors, factors.variances, slice(1, None))
        by_side = [graph("Mul", graph("Mul", means[i], means[i]), variances[1 - i]) for i in (0, 1)]
        terms.append(graph.row_sums(graph("Sum", *by_side)))
    return graph("Sum", *terms)

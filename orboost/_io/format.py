"""A model as plain dicts, lists and arrays: what a model file and a pickle both hold.

Reading checks everything, so that no kernel ever sees an index that it cannot trust.
"""

import sys
from typing import Any

import numpy as np

from .. import _core
from .._inputs.labels import declared_classes
from .._model.adjustments.varying import Shifts, Varying
from .._model.calibration import Calibration, LinkField, Source
from .._model.declared import NOT_NEGATIVE, Known
from .._model.ensemble import Ensemble, LinearTerms
from .._model.intervals import ConformityScores
from .._model.measures import METRICS
from .._model.model import Automatic, Blend, History, Model, Seen
from .._model.ridge_term import RidgeTerm
from .._model.score_histogram import ScoreHistogram
from .._model.sketch import Sketch
from .._model.trees import Trees
from .._training.specs import LEARNER_CHOICES, LEARNERS, LOSSES
from .._utils.fields import Fields, write_fields
from .._utils.math import Array
from .format_parts import read_adjustments, read_effects, write_parts
from .format_schema import read_schema, write_schema

_ANY_FLOAT = (-sys.float_info.max, sys.float_info.max)
_INPUT_RANGES: dict[str, tuple[float, float]] = {
    "level": (_core.MISSING_INPUT, _core.MAX_BINS),
    "center": _ANY_FLOAT,
    "scale": (1e-300, _ANY_FLOAT[1]),
    "limit": NOT_NEGATIVE,
    "squash": NOT_NEGATIVE,
}


def write_model(model: Model) -> dict[str, Any]:
    ensemble = model.ensemble
    calibration = model.calibration
    return {
        "features": write_schema(model.schema),
        **write_parts(model.effects, model.adjustments),
        "classes": model.classes,
        "thresholds": model.thresholds,
        "trees": _write_trees(ensemble.trees),
        "units": _write_linear_terms(ensemble.linear),
        "ridge": _write_ridge(ensemble.ridge) if len(ensemble.ridge) else None,
        "link": LinkField().write(model.link),
        "held_out": write_fields(calibration.held_out, "centers counts"),
        "depths": calibration.conformity and _write_conformity(calibration.conformity),
        "history": model.history and _write_history(model.history),
        "blend": write_fields(model.blend, "weights results importances"),
        "calibrated_on": calibration.source.value,
        "sketch": write_fields(model.sketch, "keys twin_share"),
        "varying": model.varying and _write_varying(model.varying),
    }


def _write_trees(trees: Trees) -> dict[str, Any] | None:
    return write_fields(trees, "n_splits symmetric feature rule cut children masks values weights")


def _write_conformity(conformity: ConformityScores) -> dict[str, Any]:
    return write_fields(conformity.histogram, "centers counts") | write_fields(
        conformity, "observations"
    )


def _write_varying(varying: Varying) -> dict[str, Any]:
    trees = [_write_trees(ensemble.trees) for ensemble in varying.shifts.ensembles]
    shifts = write_fields(varying.shifts, "shares intercepts is_monotonic")
    return {"trees": trees} | shifts | write_fields(varying, "kappa cost holds_own_coverage")


def _write_inputs(inputs: Array) -> dict[str, Any]:
    return {key: inputs[key].copy() for key in ("feature", *_INPUT_RANGES)}


def _write_linear_terms(terms: LinearTerms) -> dict[str, Any]:
    return {"inputs": _write_inputs(terms.inputs)} | write_fields(
        terms, "directions weights slopes"
    )


def _write_ridge(ridge: RidgeTerm) -> dict[str, Any]:
    return {"inputs": _write_inputs(ridge.inputs), "coefficients": ridge.coefficients}


def _write_history(history: History) -> dict[str, Any]:
    automatic = "n_estimators learning_rate subsample max_features max_depth"
    return write_fields(
        history, "loss learner train_loss eval_loss thresholds metric eval_metric"
    ) | {
        "automatic": write_fields(history.automatic, automatic),
        "seen": write_fields(history.seen, "totals thresholds cost"),
    }


def read_model(document: Fields, is_blend: bool) -> Model:
    schema = read_schema(document.section("features"))
    classes = document.get("classes", np.ndarray)
    document.require(classes.ndim == 1, "classes", "must have one dimension")
    try:
        declared_classes(classes)
    except (TypeError, ArithmeticError) as error:
        raise ValueError(f"classes cannot serve as labels ({error})") from None
    n_cuts = len(classes) - 1
    known = Known(schema=schema, n_ranks=len(classes))
    effects = read_effects(document, known)
    n_columns = effects.width
    ensemble = Ensemble(
        _read_trees(document.section("trees"), n_columns),
        _read_linear_terms(document.section("units"), n_columns),
        _read_ridge(document, n_columns),
    )
    held_out = conformity = history = blend = None
    if not document.is_null("held_out"):
        held_out = _read_histogram(document.section("held_out"), len(classes))
    if held_out and not document.is_null("depths"):
        section = document.section("depths")
        observations = section.array("observations", np.float64, classes.shape, NOT_NEGATIVE)
        conformity = ConformityScores(_read_histogram(section, len(classes)), observations)
    if is_blend:
        document.require(held_out, "held_out", "must not be null")
        blend = _read_blend(document.section("blend"), schema.n_features)
    else:
        history = _read_history(document.section("history"), ensemble, n_cuts)
    thresholds = document.rising("thresholds", (n_cuts,))
    link = LinkField().read(document, "link", known)
    source = Source(document.choice("calibrated_on", tuple(source.value for source in Source)))
    has_rows = source not in (Source.TRAINING, Source.NONE)
    document.require(has_rows == bool(held_out), "calibrated_on", "does not match held_out")
    sketch = varying = None
    if document.has("sketch"):
        section = document.section("sketch")
        keys = section.array("keys", np.int64, (None,), (0, 2**32))
        sketch = Sketch(keys, section.number("twin_share", float, 0, 1))
    if document.has("varying"):
        document.require(is_blend, "varying", "must be null")
        document.require(conformity, "depths", "must not be null")
        varying = _read_varying(document.section("varying"), n_columns, len(classes))
    adjustments = read_adjustments(document, effects, known)
    is_moved = any(adjustment.moves_potential for adjustment in adjustments)
    document.require(is_blend or not is_moved, "adjustments", "must leave a run's potential alone")
    return Model(
        schema=schema, effects=effects, classes=classes.copy(), ensemble=ensemble,
        thresholds=thresholds, calibration=Calibration(link, held_out, conformity, source),
        history=history, blend=blend, varying=varying, adjustments=adjustments, sketch=sketch,
    )  # fmt: skip


def _read_varying(section: Fields, n_columns: int, n_ranks: int) -> Varying:
    ensembles = tuple(
        Ensemble(_read_trees(trees, n_columns + 1)) for trees in section.sections("trees")
    )
    section.require(ensembles, "trees", "must not be empty")
    shifts = Shifts(
        ensembles,
        section.array("shares", np.float64, (len(ensembles), n_ranks - 1), (0, 1)),
        section.array("intercepts", np.float64, (n_ranks - 1,)),
        section.get("is_monotonic", bool),
    )
    return Varying(
        shifts,
        section.number("kappa", float, 0, 1),
        section.array("cost", np.float64, (n_ranks, n_ranks)),
        section.get("holds_own_coverage", bool),
    )


def _read_trees(section: Fields, n_features: int) -> Trees:
    n_splits = section.array("n_splits", np.int32, (None,), (0, _core.MAX_LEAVES - 1))
    symmetric = section.array("symmetric", bool, n_splits.shape)
    section.require((n_splits[symmetric] <= _core.MAX_DEPTH).all(), "n_splits", "is too deep")
    n_tests = int(n_splits.sum(dtype=np.int64))
    n_leaves = int(Trees(n_splits, symmetric).leaf_starts[-1])
    rule = section.array("rule", np.uint8, (n_tests,), (0, _core.BY_CATEGORY))
    trees = Trees(
        n_splits,
        symmetric,
        section.array("feature", np.int32, (n_tests,), (0, n_features - 1)),
        rule,
        section.array("cut", np.float64, (n_tests,), (-np.inf, np.inf)),
        section.array("children", np.int16, (n_tests, 2)),
        section.array(
            "masks", np.uint8, (int((rule == _core.BY_CATEGORY).sum()), _core.MASK_BYTES)
        ),
        section.array("values", np.float64, (n_leaves,), (-1e3, 1e3)),
        section.array("weights", np.float64, (n_leaves,), NOT_NEGATIVE),
    )
    section.require(_are_trees(trees.where(~symmetric)), "children", "do not form trees")
    return trees


def _are_trees(trees: Trees) -> bool:
    """Whether each node but the root has one parent, which comes before it and is not too deep."""
    tree = np.repeat(np.arange(len(trees)), trees.n_splits)[:, None]
    children = trees.children.astype(np.intp)
    first = trees.split_starts[tree]
    node = np.arange(len(children))[:, None] - first
    size = trees.n_splits[tree]
    is_split = children >= 0
    if not np.where(is_split, (node < children) & (children < size), ~children <= size).all():
        return False
    splits = first + children
    leaves = trees.leaf_starts[tree] + ~children
    if any(
        np.bincount(nodes).max(initial=0) > 1 for nodes in (splits[is_split], leaves[~is_split])
    ):
        return False
    level = trees.split_starts[:-1][trees.n_splits > 0]
    for _ in range(_core.MAX_PATH):
        level = splits[level][is_split[level]]
    return not len(level)


def _read_inputs(columns: Fields, n_features: int) -> Array:
    features = columns.array("feature", np.int64, (None,), (0, n_features - 1))
    inputs = np.zeros(len(features), _core.INPUT)
    inputs["feature"] = features
    for name, within in _INPUT_RANGES.items():
        inputs[name] = columns.array(name, _core.INPUT[name], features.shape, within)
    return inputs


def _read_ridge(document: Fields, n_features: int) -> RidgeTerm:
    if document.is_null("ridge"):
        return RidgeTerm()
    section = document.section("ridge")
    inputs = _read_inputs(section.section("inputs"), n_features)
    return RidgeTerm(inputs, section.array("coefficients", np.float64, inputs.shape, (-1e9, 1e9)))


def _read_linear_terms(section: Fields, n_features: int) -> LinearTerms:
    inputs = _read_inputs(section.section("inputs"), n_features)
    weights = section.array("weights", np.float64, (None,), (-1e3, 1e3))
    return LinearTerms(
        inputs,
        section.array("directions", np.float64, (len(weights), len(inputs) + 1), (-1, 1)),
        weights,
        section.array("slopes", np.float64, weights.shape, (0, 1e3)),
    )


def _read_histogram(section: Fields, n_ranks: int) -> ScoreHistogram:
    centers = section.rising("centers", (None,), strictly=True)
    counts = section.array("counts", np.float64, (len(centers), n_ranks), NOT_NEGATIVE)
    section.require(
        len(centers) and counts.sum(axis=1).min() > 1e-100, "counts", "has an empty bin"
    )
    return ScoreHistogram(centers, counts)


def _read_history(section: Fields, ensemble: Ensemble, n_cuts: int) -> History:
    learner = section.choice("learner", LEARNER_CHOICES)
    n = len(ensemble)
    terms = ensemble.trees if LEARNERS[learner].reads_bins else ensemble.linear
    section.require(0 < len(terms) == n, "learner", "does not match the terms")
    chosen = section.section("automatic")
    automatic = Automatic(
        n_estimators=chosen.number("n_estimators", int, 1, 10**6),
        learning_rate=chosen.number("learning_rate", float, 1e-9, 1),
        subsample=chosen.number("subsample", float, 1e-9, 1),
        max_features=chosen.number("max_features", float, 1e-9, 1),
        max_depth=chosen.number("max_depth", int, 1, _core.MAX_DEPTH),
    )
    return History(
        section.choice("loss", tuple(LOSSES)),
        learner,
        automatic,
        section.array("train_loss", np.float64, (n,), None),
        None
        if section.is_null("eval_loss")
        else section.array("eval_loss", np.float64, (n,), None),
        section.rising("thresholds", (n, n_cuts)),
        section.choice("metric", METRICS) if section.has("metric") else None,
        section.array("eval_metric", np.float64, (n,), None) if section.has("metric") else None,
        _read_seen(section.section("seen"), n_cuts) if section.has("seen") else None,
    )


def _read_seen(section: Fields, n_cuts: int) -> Seen:
    totals = section.array("totals", np.float64, (n_cuts + 1,), NOT_NEGATIVE)
    section.require(totals.sum() > 1e-100, "totals", "must not all be zero")
    return Seen(totals, section.rising("thresholds", (n_cuts,)), section.get("cost", str))


def _read_blend(section: Fields, n_features: int) -> Blend:
    shares = section.section("weights")
    table = section.section("results")
    weights = {name: shares.number(name, float, 0, 1) for name in section.get("weights", dict)}
    family: Array = table.get("family", np.ndarray)
    table.require(family.dtype.kind == "U" and family.ndim == 1, "family", "must hold text")
    results = {"family": family}
    for name, dtype in [("fold", np.int64), ("rounds", np.int64), ("held_out_loss", np.float64)]:
        results[name] = table.array(name, dtype, family.shape, None)
    return Blend(weights, results, section.array("importances", np.float64, (n_features,), (0, 1)))

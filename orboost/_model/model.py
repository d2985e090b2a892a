"""Everything that a fit learns."""

from dataclasses import replace
from typing import Any

from .._inputs.schema import Schema
from .._utils.math import Array
from .._utils.record import record
from .calibration import BEYOND, Link
from .ensemble import Ensemble
from .score_histogram import ScoreHistogram


@record
class History:
    """One run, round by round, with what a warm start needs to go on."""

    loss: str
    learner: str
    automatic: dict[str, Any]  # what "auto" meant at the first fit
    train_loss: Array
    eval_loss: Array | None
    thresholds: Array  # (rounds, K - 1)


@record
class Blend:
    """What cross-validation chose."""

    weights: dict[str, float]
    results: dict[str, Array]
    importances: Array


@record
class Model:
    schema: Schema
    classes: Array
    ensemble: Ensemble
    thresholds: Array
    link: Link
    held_out: ScoreHistogram | None
    history: History | None = None
    blend: Blend | None = None


def with_cost(model: Model, cost: str | Array | None) -> Model:
    """Thresholds from the calibrated probabilities: the held-out rows' own would follow noise."""
    assert model.held_out is not None
    expected = model.link.expected(model.held_out)
    far = model.ensemble.max_abs_potential + BEYOND
    return replace(model, thresholds=expected.thresholds("mae" if cost is None else cost, far))

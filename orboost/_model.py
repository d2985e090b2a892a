"""Everything that a fit learns."""

from dataclasses import dataclass
from typing import Any

from ._calibration import Link
from ._ensemble import Ensemble
from ._features import Schema
from ._math import Array
from ._tally import Tally


@dataclass(frozen=True)
class History:
    """One run, round by round, with what a warm start needs to go on."""

    loss: str
    learner: str
    automatic: dict[str, Any]  # what "auto" meant at the first fit
    train_loss: Array
    eval_loss: Array | None
    thresholds: Array  # (rounds, K - 1)


@dataclass(frozen=True)
class Blend:
    """What cross-validation chose."""

    weights: dict[str, float]
    results: dict[str, Array]
    importances: Array


@dataclass(frozen=True)
class Model:
    schema: Schema
    classes: Array
    ensemble: Ensemble
    thresholds: Array
    link: Link
    held_out: Tally | None
    history: History | None = None
    blend: Blend | None = None

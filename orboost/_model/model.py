"""Everything that a fit learns."""

from dataclasses import field, replace

from .._inputs.features import Features
from .._inputs.schema import Schema
from .._inputs.table import Table
from .._utils.math import Array
from .._utils.record import record
from .calibration import BEYOND, Link
from .effects import Effects
from .ensemble import Ensemble
from .score_histogram import ScoreHistogram
from .thresholds import Cost


@record
class Automatic:
    """What "auto" meant at the first fit, which a warm start keeps."""

    n_estimators: int
    learning_rate: float
    subsample: float
    max_features: float
    max_depth: int


@record
class History:
    """One run, round by round, with what a warm start needs to go on."""

    loss: str
    learner: str
    automatic: Automatic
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
    """A single run has a history, and ORBoostCV a blend."""

    schema: Schema
    classes: Array
    ensemble: Ensemble
    thresholds: Array
    link: Link
    held_out: ScoreHistogram | None
    history: History | None = None
    blend: Blend | None = None
    effects: Effects = field(default_factory=Effects)

    def features(self, table: Table, owner: str) -> Features:
        """The columns that the ensemble reads."""
        return self.effects.extend(Features(table, self.schema, owner))


def with_cost(model: Model, cost: Cost | None) -> Model:
    """Thresholds from the calibrated probabilities: the held-out rows' own would follow noise."""
    assert model.held_out is not None
    expected = model.link.expected(model.held_out)
    far = model.ensemble.max_abs_potential + BEYOND
    return replace(model, thresholds=expected.thresholds("mae" if cost is None else cost, far))

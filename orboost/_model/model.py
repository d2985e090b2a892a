"""Everything that a fit learns."""

from dataclasses import replace
from typing import Any

import numpy as np

from .._inputs.features import Features, is_kernel_ready
from .._inputs.few_rows import read_few_rows
from .._inputs.schema import Schema
from .._inputs.table import Table
from .._utils.math import Array
from .._utils.record import record
from .calibration import BEYOND, Link
from .effects import Effects
from .ensemble import Ensemble
from .score_histogram import ScoreHistogram
from .thresholds import Cost
from .varying import Varying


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
    metric: str | None = None
    eval_metric: Array | None = None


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
    effects: Effects
    classes: Array
    ensemble: Ensemble
    thresholds: Array
    link: Link
    held_out: ScoreHistogram | None
    history: History | None = None
    blend: Blend | None = None
    varying: Varying | None = None
    by_eval_set: bool = False  # the held-out rows are an eval_set's

    def quick_block(self, X: Any) -> Array | None:
        """The columns that the ensemble reads, if X is small and plain enough to skip `features`."""
        schema = self.schema
        if type(X) is np.ndarray:
            fits = schema.is_numeric and X.ndim == 2 and X.shape[1] == len(schema.kinds)
            return (
                X if fits and len(X) <= self.ensemble.serial_rows and is_kernel_ready(X) else None
            )
        block = None if self.effects.texts else read_few_rows(X, schema)
        if block is None or not schema.n_split:
            return block
        values = self.effects.level_values(
            lambda j: np.fmin(block[:, j], len(schema.levels[j])).astype(np.intp)
        )
        derived = self.effects.arrange(values)
        for j, n_split in schema.n_split.items():
            if n_split < len(schema.levels[j]):
                block[block[:, j] >= n_split, j] = np.nan
        return np.column_stack([block, *derived]) if derived else block

    def features(self, table: Table, owner: str) -> Features:
        """The columns that the ensemble reads."""
        return self.effects.extend(Features(table, self.schema, owner))


def with_cost(model: Model, cost: Cost | None) -> Model:
    """A cost is minimised on an eval_set's own labels, as in its fit. Other held-out rows go by their
    calibrated probabilities, which are less noisy."""
    assert model.held_out is not None
    cost, link, centers = "mae" if cost is None else cost, model.link, model.held_out.centers
    rows = model.held_out if model.by_eval_set else link.expected(model.held_out)
    thresholds = rows.thresholds(cost, model.ensemble.max_abs_potential + BEYOND)
    if model.varying is None:
        return replace(model, thresholds=thresholds)
    always, never = thresholds <= centers[0], thresholds > centers[-1]
    chances = np.select([always, never], [1.001, -0.001], link.cumulative(thresholds).diagonal())
    return replace(model, thresholds=thresholds, varying=model.varying.with_cost(cost, chances))

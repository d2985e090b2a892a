"""Going on from an earlier model."""

import numpy as np

from .._inputs.labels import declared_classes, label_list
from .._inputs.table import describe
from .._model.calibration import BEYOND, Link
from .._model.ensemble import Ensemble
from .._model.model import Model
from .._utils.math import Array, distinct
from .._utils.warn import warn
from .data.constraints import Constraints
from .data.dataset import Dataset
from .engine.booster import Rounds
from .parameters import Parameters
from .settings import Settings

_PROBED_ROWS, _PROBED_VALUES = 200, 20


def check_warm_start(earlier: Model, parameters: Parameters) -> None:
    assert earlier.history is not None
    ranks, classes = parameters.ranks, label_list(earlier.classes)
    for name, was, now in [
        ("loss", earlier.history.loss, parameters.loss),
        ("weak_learner", earlier.history.learner, parameters.weak_learner),
        ("ranks", classes, classes if ranks is None else label_list(declared_classes(ranks))),
    ]:
        if was != now:
            raise ValueError(
                f"{name} cannot change from {was!r} to {now!r} under warm_start. "
                "Set warm_start=False to begin again."
            )


def past_rounds(earlier: Model, data: Dataset, settings: Settings) -> Rounds:
    history = earlier.history
    assert history is not None
    if settings.n_estimators < len(earlier.ensemble):
        raise ValueError(
            f"n_estimators is {settings.n_estimators}, but under warm_start it must be at least "
            f"the {len(earlier.ensemble)} rounds already fitted."
        )
    unknown = np.full(len(history.train_loss), np.nan)
    losses = [history.train_loss, unknown if history.eval_loss is None else history.eval_loss]
    thresholds = history.thresholds[:, np.flatnonzero(data.train.totals)[:-1]]
    return Rounds(earlier.ensemble, np.column_stack(losses), thresholds)


def warn_of_broken_constraints(earlier: Model, data: Dataset, constraints: Constraints) -> None:
    """The earlier terms stay as they are, so a new constraint binds only the later ones."""
    _warn_of_broken_monotony(earlier, data, constraints.monotonic)
    trees, linear = earlier.ensemble.trees, earlier.ensemble.linear
    if constraints.interactions is not None:
        by_term = np.split(trees.feature, trees.split_starts[1:-1])
        by_term += [linear.inputs["feature"][own[:-1] != 0] for own in linear.directions]
        if not all(map(constraints.interactions.allow, by_term)):
            warn(
                "The rounds that are already fitted break interaction_cst. "
                "Set warm_start=False to begin again."
            )


def _warn_of_broken_monotony(earlier: Model, data: Dataset, constraint: Array) -> None:
    if not constraint.any():
        return
    sample = data.sample().features
    rows = sample.block(0, min(sample.n_rows, _PROBED_ROWS)).astype(np.float64)
    for j in np.flatnonzero(constraint).tolist():
        values = distinct(np.ascontiguousarray(sample.column(j)), None)[0]
        grid = values[np.linspace(0, len(values) - 1, min(len(values), _PROBED_VALUES)).astype(int)]
        probe, potentials = rows.copy(), np.empty((len(grid), len(rows)))
        for value, potential in zip(grid, potentials, strict=True):
            probe[:, j] = value
            earlier.ensemble.fill(probe, potential)
        if (constraint[j] * np.diff(potentials, axis=0) < 0).any():
            warn(
                f"{describe(data.schema.names, j)} is under monotonic_cst, but the rounds that are "
                "already fitted break that. Set warm_start=False to begin again."
            )


def lacks_ranks(earlier: Model, totals: Array) -> bool:
    """Whether the new rows lack a rank to which the earlier model gave some probability."""
    edge = earlier.link.slope * earlier.ensemble.max_abs_potential + BEYOND
    widths = np.diff(np.clip(earlier.link.cuts, -edge, edge), prepend=-edge, append=edge)
    return bool(((widths > 0) & (totals == 0)).any())


def carried_over(earlier: Model, ensemble: Ensemble, data: Dataset) -> tuple[Array, Link]:
    """The earlier thresholds and probabilities, moved and stretched as the potentials have been."""
    sample = data.sample().features
    old, new = (own.potential(sample) for own in (earlier.ensemble, ensemble))
    stretch = float(np.clip(new.std() / old.std(), 0.1, 10)) if old.std() > 0 else 1.0
    shift, link = float(new.mean() - stretch * old.mean()), earlier.link
    slope = link.slope / stretch
    moved = Link(slope, link.cuts + slope * shift, stretch * link.knots + shift, link.corrections)
    return stretch * earlier.thresholds + shift, moved

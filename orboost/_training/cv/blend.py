"""From cross-validated families to one calibrated, thresholded ensemble."""

import numpy as np

from ..._model.ensemble import join
from ..._model.model import Blend, Model
from ..._utils.math import Array, on_grid
from ..data.dataset import Dataset
from ..held_out.validation import FoldScorer, HeldOut, priced
from .family import Family

_EVEN_ROWS = 50  # an even blend counts as this many rows: few rows cannot choose weights well
_FREE_STEPS = 800  # about the cost of reading a row, beside which a cheaper family hardly counts
_SMALLEST_SHARE = 0.02  # a family with less of the blend is not worth its prediction time


def blend_weights(potentials: Array, held_out: HeldOut) -> Array:
    """The non-negative slopes of a proportional-odds fit, scaled to sum to 1."""
    spreads = potentials.std(axis=1)
    spreads = np.where(spreads > 1e-9, spreads, np.inf)
    shares = FoldScorer(held_out).calibrate(potentials / spreads[:, None]).slopes
    if not shares.any() or np.isinf(spreads).all():
        return np.full(len(shares), 1 / len(shares))
    shares = shares + shares.mean() * _EVEN_ROWS / len(held_out.rows)
    weights = np.where(shares < _SMALLEST_SHARE * shares.sum(), 0, shares) / spreads
    return weights / weights.sum()


def _priced_weights(potentials: Array, costs: list[int], held_out: HeldOut) -> Array:
    """Families leave the blend one at a time, while what is saved is worth more than what is lost."""
    scorer = FoldScorer(held_out)

    def evaluate(kept: Array) -> tuple[float, Array]:
        weights = np.zeros(len(potentials))
        weights[kept] = blend_weights(potentials[kept], held_out)
        score = scorer.score((weights[:, None] * potentials).sum(axis=0))[0]
        return priced(score, _FREE_STEPS + np.dot(costs, weights > 0)), weights

    best, weights = evaluate(np.arange(len(potentials)))
    while len(kept := np.flatnonzero(weights)) > 1:
        trials = [
            evaluate(kept[kept != family]) for family in kept if costs[family] > _FREE_STEPS / 2
        ]
        if not trials or min(value for value, _ in trials) >= best:
            break
        best, weights = min(trials, key=lambda trial: trial[0])
    return weights


def blend(
    families: dict[str, Family], held_out: HeldOut, data: Dataset, is_validated: bool
) -> tuple[Model, Array]:
    """The model, as yet without thresholds, and the blended potentials of the held-out rows."""
    potentials = np.array([family.potential for family in families.values()])
    weights = _priced_weights(
        potentials, [own.ensemble.steps for own in families.values()], held_out
    )
    potential = on_grid((weights[:, None] * potentials).sum(axis=0))
    n_folds = held_out.n_folds
    kept = [(w, family) for w, family in zip(weights, families.values(), strict=True) if w]
    ensemble = join([family.ensemble.scaled(weight / n_folds) for weight, family in kept])
    shares = data.effects.by_feature(np.sum([w * family.importances for w, family in kept], axis=0))
    losses = np.concatenate([family.losses for family in families.values()])
    results = {
        "family": np.repeat(list(families), n_folds),
        "fold": np.tile(np.arange(n_folds, dtype=np.int64), len(families)),
        "rounds": np.repeat([family.rounds for family in families.values()], n_folds).astype(
            np.int64
        ),
        "held_out_loss": losses * (1 if is_validated else np.nan),
    }
    chosen = Blend(
        dict(zip(families, weights.tolist(), strict=True)), results, shares / (shares.sum() or 1)
    )
    histogram, link = held_out.calibrate(potential, data.train.totals, ensemble.max_abs_potential)
    return Model(
        data.schema,
        data.effects,
        data.classes,
        ensemble,
        np.zeros(0),
        link,
        histogram,
        None,
        chosen,
    ), potential

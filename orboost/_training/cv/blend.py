"""From cross-validated families to one ensemble."""

import numpy as np

from ..._model.ensemble import Ensemble, join
from ..._model.model import Blend
from ..._utils.math import Array, on_grid
from ..._utils.record import record
from ..held_out.runs import Validation
from ..held_out.scores import HeldOut
from ..held_out.stopping import priced
from .family import Family

_FREE_STEPS = 800  # about the cost of reading a row, beside which a cheaper family hardly counts


@record
class Blended:
    """What the blend decided."""

    ensemble: Ensemble
    summary: Blend
    potential: Array  # of the held-out rows


def blend_weights(potentials: Array, held_out: HeldOut) -> Array:
    """The non-negative slopes of a proportional-odds fit, scaled to sum to 1."""
    spreads = potentials.std(axis=1)
    spreads = np.where(spreads > 1e-9, spreads, np.inf)
    shares = held_out.fit_odds(potentials / spreads[:, None]).slopes
    if not shares.any() or np.isinf(spreads).all():
        return np.full(len(shares), 1 / len(shares))
    return shares / spreads / (shares / spreads).sum()


def _priced_weights(potentials: Array, costs: list[int], held_out: HeldOut) -> Array:
    """Drop families one at a time, while the time saved is worth more than the accuracy lost."""

    def evaluate(kept: Array) -> tuple[float, Array]:
        weights = np.zeros(len(potentials))
        weights[kept] = blend_weights(potentials[kept], held_out)
        score = held_out.score((weights[:, None] * potentials).sum(axis=0))[0]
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


def blend(families: dict[str, Family], validation: Validation) -> Blended:
    """Weigh the families on the held-out rows, and add up their fold models."""
    bests, n_folds = [family.best for family in families.values()], validation.held_out.n_folds
    potentials = np.array([best.potential for best in bests])
    costs = [family.ensemble.steps for family in families.values()]
    weights = _priced_weights(potentials, costs, validation.held_out)
    kept = [(w, family) for w, family in zip(weights, families.values(), strict=True) if w]
    by_column = np.sum([weight * family.importances for weight, family in kept], axis=0)
    shares = validation.data.effects.by_feature(by_column)
    losses = np.concatenate([best.losses for best in bests])
    results = {
        "family": np.repeat(list(families), n_folds),
        "fold": np.tile(np.arange(n_folds, dtype=np.int64), len(families)),
        "rounds": np.repeat(np.array([best.rounds for best in bests], np.int64), n_folds),
        "held_out_loss": losses if validation.is_honest else np.full(len(losses), np.nan),
    }
    by_family = dict(zip(families, weights.tolist(), strict=True))
    return Blended(
        ensemble=join(
            [family.ensemble.scaled(weight / validation.folds.n_kept) for weight, family in kept]
        ),
        summary=Blend(weights=by_family, results=results, importances=shares / (shares.sum() or 1)),
        potential=on_grid((weights[:, None] * potentials).sum(axis=0)),
    )

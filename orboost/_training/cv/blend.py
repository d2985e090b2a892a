"""From cross-validated families to one ensemble."""

import functools
from collections.abc import Iterable, Sequence

import numpy as np

from ..._model.ensemble import Ensemble, join
from ..._model.model import Blend
from ..._utils.math import Array, on_grid
from ..._utils.record import record
from ..held_out.fold_models import ByEntry, FoldModels, KnownValues
from ..held_out.runs import Rival, Validation
from ..held_out.scores import HeldOut
from ..held_out.stopping import penalised_score
from .family import Family

_FREE_STEPS = 800  # about the cost of reading a row, beside which a cheaper family hardly counts


@record
class Blended:
    """What the blend decided."""

    ensemble: Ensemble
    summary: Blend
    potential: Array  # of the held-out rows that the driver has
    out_of_fold: ByEntry  # gives those of any held-out rows


def blend_weights(potentials: list[Array], held_out: HeldOut) -> tuple[Array, float]:
    """The non-negative slopes of a proportional-odds fit, scaled to sum to 1; and that fit's score."""
    odds = held_out.fit_odds(potentials)
    slopes = odds.slopes if odds.slopes.any() else np.ones(len(potentials))
    return slopes / slopes.sum(), held_out.score(potentials, odds)[0]


def _penalised_weights(families: Sequence[Family], held_out: HeldOut) -> Array:
    """Drop families one at a time, while the time saved is worth more than the accuracy lost."""
    costs = [family.ensemble.steps for family in families]

    def evaluate(kept: Array) -> tuple[float, Array]:
        weights = np.zeros(len(families))
        weights[kept], score = blend_weights([families[i].potential for i in kept], held_out)
        return penalised_score(score, _FREE_STEPS + np.dot(costs, weights > 0)), weights

    best, weights = evaluate(np.arange(len(families)))
    while len(kept := np.flatnonzero(weights)) > 1:
        trials = [
            evaluate(kept[kept != family]) for family in kept if costs[family] > _FREE_STEPS / 2
        ]
        if not trials or min(value for value, _ in trials) >= best:
            break
        best, weights = min(trials, key=lambda trial: trial[0])
    return weights


def _weighted_sum(pairs: Iterable[tuple[float, Family]]) -> Array:
    return functools.reduce(np.add, (w * family.potential for w, family in pairs if w))


def as_rival(families: Sequence[Family], held_out: HeldOut) -> Rival:
    """The blend of the families so far."""
    weights = _penalised_weights(families, held_out)
    steps = np.dot([family.ensemble.steps for family in families], weights > 0)
    return Rival(_weighted_sum(zip(weights, families, strict=True)), _FREE_STEPS + int(steps))


def weigh(families: dict[str, Family], held_out: HeldOut) -> dict[str, float]:
    weights = _penalised_weights(list(families.values()), held_out)
    return dict(zip(families, weights.tolist(), strict=True))


def blend(families: dict[str, Family], names: Sequence[str], validation: Validation) -> Blended:
    """Weigh the families on the held-out rows, and add up their fold models.

    `names` also has those that were dropped on a sample, which get no rounds and no losses.
    """
    n_folds = validation.held_out.n_folds
    by_family = weigh(families, validation.held_out)
    kept = [(weight, families[name]) for name, weight in by_family.items() if weight]
    by_column = np.sum([weight * family.importances for weight, family in kept], axis=0)
    shares = validation.data.effects.by_feature(by_column)
    rounds = np.zeros(len(names), np.int64)
    losses = np.full((len(names), n_folds), np.nan)
    for name, family in families.items():
        rounds[names.index(name)] = family.best.rounds
        if validation.has_held_out_rows:
            losses[names.index(name)] = family.best.losses
    results = {
        "family": np.repeat(names, n_folds),
        "fold": np.tile(np.arange(n_folds, dtype=np.int64), len(names)),
        "rounds": np.repeat(rounds, n_folds),
        "held_out_loss": losses.ravel(),
    }
    weights = {name: by_family.get(name, 0.0) for name in names}
    potential = on_grid(_weighted_sum(kept))
    return Blended(
        ensemble=join(
            [family.ensemble.scaled(weight / validation.folds.n_kept) for weight, family in kept]
        ).with_byte_leaves(),
        summary=Blend(weights=weights, results=results, importances=shares / (shares.sum() or 1)),
        potential=potential,
        out_of_fold=_out_of_fold(kept, potential, validation),
    )


def _out_of_fold(
    kept: list[tuple[float, Family]], potential: Array, validation: Validation
) -> ByEntry:
    """If the driver has only a sample of the held-out rows, each fold's blend must predict them."""
    held_out = validation.held_out
    if np.min(validation.share) >= 1:
        n_rows = validation.data.train.n_rows
        return KnownValues.of(held_out.rows, held_out.folds, potential, n_rows)
    ensembles = [
        join([family.by_fold[fold].scaled(weight) for weight, family in kept]).with_byte_leaves()
        for fold in range(len(validation.folds))
    ]
    shifts = np.sum([weight * family.best.levelled.shifts for weight, family in kept], axis=0)
    return FoldModels(ensembles, on_grid(shifts), validation.backend.threads_a_partition)

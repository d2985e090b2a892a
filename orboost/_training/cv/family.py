"""One family of weak learner, boosted on every fold in step and stopped on all their held-out rows."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from ... import _core
from ..._model.ensemble import Ensemble, join
from ..._model.explain import importances
from ..._utils.math import Array
from ..._utils.record import record
from ..data.partition import Targets
from ..encoding.encoders import BinEncoder, Encoder
from ..engine.backend import Fold, LocalBackend
from ..engine.booster import Plan
from ..held_out.validation import HeldOut, boost_in_step
from ..settings import Settings


@record
class Family:
    """One family's fold models, as they were at its best round."""

    ensemble: Ensemble  # their sum
    potential: Array  # of the held-out rows
    rounds: int
    score: float
    losses: Array  # the score of each fold
    importances: Array  # by column


@record
class Validation:
    """What all the families of one fit share."""

    backend: LocalBackend
    targets: Targets
    n_ranks: int
    n_columns: int
    folds: list[Fold]
    held_out: HeldOut
    patience: int | None
    seed: int
    shortlists: list[Array] | None = (
        None  # of wide data, the columns that each fold's trees may use
    )

    @cached_property
    def common_rows(self) -> list[Array | slice]:
        """Where each fold has the rows that every fold has, on which their levels can be compared.

        If they have all or none in common, each uses all its own.
        """
        by_fold = [np.concatenate(fold) for fold in self.folds]
        times = sum(np.bincount(rows, minlength=self.targets.n_rows) > 0 for rows in by_fold)
        is_common = np.equal(times, len(by_fold))
        return [is_common[rows] if 0 < is_common.mean() < 1 else slice(None) for rows in by_fold]

    def plan(self, number: int, encoder: Encoder, settings: Settings) -> Plan:
        fold, ranks, weights = self.folds[number], self.targets.ranks, self.targets.weights
        train, test = (
            np.bincount(ranks[rows], None if weights is None else weights[rows], self.n_ranks)
            for rows in fold
        )
        if self.shortlists is not None and isinstance(encoder, BinEncoder):
            encoder = encoder.restricted(self.shortlists[number])
        own = replace(settings, n_rows=len(fold[0]), seed=settings.seed ^ number)
        return Plan(encoder, own, train.astype(np.float64), test.astype(np.float64))


def boost_family(
    validation: Validation,
    encoder: Encoder,
    settings: Settings,
    rival: float,
    report: Callable[[int], None],
) -> Family:
    backend, folds = validation.backend, validation.folds
    plans = [validation.plan(number, encoder, settings) for number in range(len(folds))]
    runs = backend.start_folds(plans, folds, validation.seed, validation.targets.ranks)
    pieces: list[list[Ensemble]] = [[] for _ in folds]
    rates: list[float] = []

    def advance_fold(now: Settings, n_rounds: int, number: int) -> tuple[Array, float]:
        runs[number].retune(now)
        pieces[number].append(runs[number].advance(n_rounds, _core.EarlyStopping()).ensemble)
        train, test = runs[number].potentials()
        return test, float(np.concatenate([train, test])[validation.common_rows[number]].mean())

    def advance(done: int, n_rounds: int) -> Array:
        now = settings.after(done)
        found = backend.side_by_side(partial(advance_fold, now, n_rounds), range(len(folds)))
        rates.extend([now.learning_rate] * n_rounds)
        report(done + n_rounds)
        # A run's potentials are fixed only up to a shift, so the folds are brought to one level.
        level = math.fsum(mean for _, mean in found) / len(found)
        return np.concatenate([test + (level - mean) for test, mean in found])

    best = boost_in_step(
        advance, validation.held_out, settings.n_estimators, validation.patience, rival
    )
    ensemble = join([join(own).between(0, best.rounds) for own in pieces])
    shares = importances(ensemble, validation.n_columns, np.tile(rates[: best.rounds], len(runs)))
    return Family(ensemble, best.potential, best.rounds, best.score, best.losses, shares)

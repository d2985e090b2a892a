"""Cross-validation: a boosting run on each fold, all scored on their held-out rows together."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np

from ..._model.ensemble import Ensemble, join
from ..._utils.math import Array, on_grid
from ..._utils.record import record
from ..data.dataset import Dataset
from ..data.partition import Partition, SampleShare
from ..encoding.encoders import BinEncoder, Encoder
from ..engine.backend import Backend
from ..engine.booster import Plan, Rounds, Tuning
from ..settings import Settings
from .fold_models import ByEntry, entries_of
from .folds import Folds
from .scores import HeldOut
from .search import column_shares, next_strata, with_first_strata
from .stopping import SCORE_FLOOR, SIZE_OFFSET, best_check, penalised_score

# A run on its own gives up if its score would still be 15% above a rival's, even if the gain from its
# last doubling of the rounds came three more times.
_GIVE_UP_RATIO = 1.15
_EXTRAPOLATED_DOUBLINGS = 3
_BLENDED_PATIENCE = 20  # rounds, at the least; a run that adds to a blend soon shows it


@record
class Validation:
    """What all the cross-validated runs of one fit share."""

    backend: Backend
    data: Dataset
    folds: Folds
    held_out: HeldOut
    share: SampleShare  # of the rows, which are scored
    seed: int
    patience: int | None = None
    has_held_out_rows: bool = True  # if it has none, the training rows are scored
    shortlists: list[Array] | None = None  # of wide data, the columns for each fold's trees

    @cached_property
    def common_weights(self) -> Array:
        """The weights of the scored rows that every fold has, or of all if there are none."""
        sample = self.data.train.targets(self.share)
        is_common = np.take((self.folds.trains | self.folds.tests).all(axis=0), sample.blocks)
        weights = np.where(is_common, sample.weights, 0) if is_common.any() else sample.weights
        return np.broadcast_to(1.0, len(weights)) if (weights == 1).all() else weights

    def mean(self, potentials: Array) -> float:
        return float(on_grid((potentials * self.common_weights).sum() / self.common_weights.sum()))

    def read(self, by_entry: ByEntry) -> Array:
        """What a function of the partitions gives for each of the rows in `held_out`."""
        partitions = self.data.train.partitions
        pieces = partitions.map(_read_entries, by_entry, self.folds.tests, self.share)
        folds, values = map(np.concatenate, zip(*pieces, strict=True))
        return values[np.argsort(folds, kind="stable")] if len(pieces) > 1 else values

    def plan(self, fold: int, encoder: Encoder, settings: Settings, boundary: int | None) -> Plan:
        trains = self.folds.trains[fold]
        totals = self.folds.totals
        if boundary is not None:
            totals = np.add.reduceat(totals, [0, boundary + 1], axis=1)
        if self.shortlists is not None and isinstance(encoder, BinEncoder):
            encoder = encoder.restricted(self.shortlists[fold])
        n_rows = int(self.folds.sizes[trains].sum())
        seed = settings.seed ^ fold
        return Plan(
            encoder=encoder, settings=replace(settings, n_rows=n_rows, seed=seed),
            train_totals=totals[trains].sum(axis=0), held_out_totals=totals[~trains].sum(axis=0),
            row_seed=self.seed, fold=fold, trains=trains, scored_share=self.share, boundary=boundary,
        )  # fmt: skip


def _read_entries(
    partition: Partition, by_entry: ByEntry, tests: Array, share: SampleShare
) -> tuple[Array, Array]:
    entries = entries_of(partition, tests, share)
    return entries.folds, by_entry(partition, entries)


@record
class Levelled:
    """The folds' potentials, each shifted to one mean. A run's are fixed only up to a shift."""

    potential: Array  # of the held-out rows
    level: float  # that mean
    shifts: Array  # of each fold


class FoldRuns:
    """A boosting run for each fold. They advance together."""

    def __init__(
        self,
        validation: Validation,
        encoder: Encoder,
        settings: Settings,
        boundary: int | None = None,
        past: Rounds | None = None,
    ) -> None:
        folds = validation.folds
        settings = with_first_strata(settings, (folds.trains * folds.sizes).sum(axis=1).min())
        self.validation = validation
        self.settings = settings
        backend = validation.backend
        n_folds = len(folds)
        plans = [validation.plan(fold, encoder, settings, boundary) for fold in range(n_folds)]
        self.runs = backend.start_folds(validation.data, plans, past)
        held_out = validation.held_out
        self.tests = np.split(held_out.rows, held_out.folds.searchsorted(range(1, n_folds)))
        self.pieces: list[list[Rounds]] = [[] for _ in plans]
        self.rates: list[float] = []  # the learning rate of each round
        self.tuning = Tuning({"searched_strata": settings.searched_strata})
        self.n_columns = int(encoder.sources.max(initial=0)) + 1

    def _next_tuning(self) -> Tuning:
        latest = [pieces[-1] for pieces in self.pieces if pieces]
        strata = self.tuning.settings["searched_strata"]
        shares = None
        if latest and strata:
            strata = next_strata(strata, latest)
        if latest and self.settings.samples_search:
            shares = column_shares(self.tuning.column_shares, latest, self.n_columns)
        return Tuning(self.settings.ramped(len(self.rates)) | {"searched_strata": strata}, shares)

    def advance(self, n_rounds: int) -> tuple[Array, Array]:
        """Boost. Returns the held-out rows' potentials, and the mean potential of each fold."""
        self.tuning = self._next_tuning()
        rate = self.tuning.settings.get("learning_rate", self.settings.learning_rate)
        self.rates += [rate] * n_rounds
        latest = self.runs.advance(n_rounds, self.tuning)
        for pieces, rounds in zip(self.pieces, latest, strict=True):
            pieces.append(rounds)
        by_fold = self.runs.potentials()
        held_out = [potentials[rows] for potentials, rows in zip(by_fold, self.tests, strict=True)]
        return np.concatenate(held_out), np.array([*map(self.validation.mean, by_fold)])

    def advance_to_one_level(self, n_rounds: int) -> Levelled:
        potential, means = self.advance(n_rounds)
        folds = self.validation.folds
        level = math.fsum(means[folds.kept]) / folds.n_kept
        shifts = level - means
        return Levelled(potential + shifts[self.validation.held_out.folds], level, shifts)

    @cached_property
    def steps_a_round(self) -> float:
        """The work that a round adds to one row's prediction, judged by the rounds so far."""
        ensemble = join(self.ensembles(len(self.rates))[self.validation.folds.kept])
        return (ensemble.steps - ensemble.between(0, 1).steps) / len(self.rates)

    def ensembles(self, n_rounds: int) -> list[Ensemble]:
        """Each fold's model, as it was at the check after so many rounds."""
        n_pieces = np.cumsum([len(piece) for piece in self.pieces[0]]).searchsorted(n_rounds) + 1
        return [join([piece.ensemble for piece in pieces[:n_pieces]]) for pieces in self.pieces]


@record
class BestRound:
    """The folds' runs, where their held-out score was least."""

    rounds: int
    score: float
    losses: Array  # the score of each fold
    levelled: Levelled


@record
class Rival:
    """The blend so far, to which a run must add."""

    potential: Array  # of the held-out rows
    steps: int  # the work of predicting one row


def is_hopeless(scores: dict[int, float], to_beat: float) -> bool:
    """Whether a run, with these scores after so many rounds, has lost its race."""
    latest = max(scores)
    halfway = scores[max(rounds for rounds in scores if 2 * rounds <= latest)]
    hoped = scores[latest] - _EXTRAPOLATED_DOUBLINGS * max(halfway - scores[latest], 0)
    return hoped + SCORE_FLOOR > _GIVE_UP_RATIO * (to_beat + SCORE_FLOOR)


def find_best_round(
    runs: FoldRuns,
    rival: Rival | None = None,
    to_beat: float = math.inf,
    report: Callable[[int], None] | None = None,
) -> BestRound:
    """Boost until the calibrated score stops falling: the runs' own, or their blend's with a rival.

    They give up if it cannot come near `to_beat`, or if that blend gives them no weight.
    `report` is told the rounds at each check.
    """
    held_out = runs.validation.held_out
    odds = None
    scores: dict[int, float] = {}

    def advance(n_rounds: int) -> tuple[float, Levelled]:
        nonlocal odds
        levelled = runs.advance_to_one_level(n_rounds)
        potential = levelled.potential
        rounds = len(runs.rates)
        potentials = [potential] if rival is None else [rival.potential, potential]
        odds = held_out.fit_odds(potentials, odds)
        scores[rounds] = held_out.score(potentials, odds)[0]
        size = rounds + SIZE_OFFSET if rival is None else rival.steps + rounds * runs.steps_a_round
        if report is not None:
            report(rounds)
        return penalised_score(scores[rounds], size), levelled

    def gives_up() -> bool:
        if rival is not None and odds is not None:
            return not odds.slopes[1]
        return is_hopeless(scores, to_beat)

    rounds, levelled = best_check(
        advance,
        runs.settings.n_estimators,
        held_out.weights.sum(),
        patience=runs.validation.patience,
        least_patience=None if rival is None else _BLENDED_PATIENCE,
        gives_up=gives_up,
    )
    score, losses = held_out.score([levelled.potential])
    return BestRound(rounds, score, losses, levelled)

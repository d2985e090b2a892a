"""`eval_metric`: a measure of the held-out rows after each round, had the run ended there."""

import numpy as np

from ..._model.calibration import BEYOND, Link, fit_link, widen
from ..._model.ensemble import Ensemble
from ..._model.measures import HIGHER_IS_BETTER, OF_PROBABILITIES, Pairs, row_losses
from ..._model.score_histogram import count_rows
from ..._model.thresholds import Cost
from ..._utils.math import Array
from ..data.dataset import Dataset
from ..engine.booster import Rounds
from ..specs import LossSpec


class MetricWatcher:
    """Follows a bounded sample of the held-out rows, so that it serves every backend alike."""

    def __init__(self, name: str, data: Dataset, loss: LossSpec, cost: Cost | None) -> None:
        self.name, self.loss, self.totals = name, loss, data.train.totals
        self.cost = loss.default_cost if cost is None else cost
        self.sample = data.held_out_sample()
        self.ranks, weights = self.sample.ranks.astype(np.intp), self.sample.weights
        self.weights = np.ones(len(self.ranks)) if weights is None else weights
        self.potential, self.max_abs_potential = np.zeros(len(self.ranks)), 0.0

    def add(self, terms: Ensemble) -> None:
        self.potential += terms.potential(self.sample.features)
        self.max_abs_potential += terms.max_abs_potential

    def follow(self, rounds: Rounds) -> Array:
        """The measure after each of these further rounds."""
        values = np.empty(len(rounds))
        for place, thresholds in enumerate(rounds.thresholds):
            self.add(rounds.ensemble.between(place, place + 1))
            values[place] = self.measure(thresholds)
        return values

    def as_losses(self, values: Array) -> Array:
        return np.nan_to_num(-values if self.name in HIGHER_IS_BETTER else values, nan=np.inf)

    def measure(self, thresholds: Array) -> float:
        """The thresholds are the loss's own, between the ranks that occur in training."""
        potential, ranks, weights = self.potential, self.ranks, self.weights
        if self.name == "concordance":
            return Pairs(ranks, potential, weights).concordance()
        far = self.max_abs_potential + BEYOND
        thresholds = widen(thresholds, self.totals > 0, far)
        if self.name in OF_PROBABILITIES:
            rows = count_rows(potential, ranks, weights, len(self.totals)).compact()
            prior = Link(2.0, 2 * thresholds) if self.loss.has_own_odds else None
            chances = fit_link(rows, self.totals, self.max_abs_potential, prior).probabilities(
                potential
            )
            return float(np.average(row_losses(self.name, ranks, chances), weights=weights))
        if self.cost is not None:
            thresholds = count_rows(potential, ranks, weights, len(self.totals)).thresholds(
                self.cost, far
            )
        return getattr(
            Pairs(ranks, thresholds.searchsorted(potential, "right"), weights), self.name
        )()

"""The formulas behind `orboost.metrics`, on ranks that are already numbers."""

from typing import NamedTuple

import numpy as np

from .._utils.math import Array, log, run_starts

OF_RANKS = ("mae", "mse", "error_rate", "within_one", "amae", "mmae", "qwk")
OF_PROBABILITIES = ("rps", "log_loss")
METRICS = (*OF_RANKS, "concordance", *OF_PROBABILITIES)
HIGHER_IS_BETTER = ("within_one", "qwk", "concordance", "ndcg")


class Pairs(NamedTuple):
    """Each row's true and predicted position on the scale, and its weight."""

    true: Array
    predicted: Array
    weights: Array

    @property
    def distances(self) -> Array:
        return np.abs(self.true - self.predicted)

    def mean(self, values: Array) -> float:
        return float(np.average(values, weights=self.weights))

    def errors_by_rank(self) -> Array:
        groups = np.unique(self.true, return_inverse=True)[1]
        totals = np.bincount(groups, self.weights)
        return np.bincount(groups, self.weights * self.distances)[totals > 0] / totals[totals > 0]

    def mae(self) -> float:
        return self.mean(self.distances)

    def mse(self) -> float:
        return self.mean(self.distances**2)

    def error_rate(self) -> float:
        return self.mean(self.distances > 0)

    def within_one(self) -> float:
        return self.mean(self.distances <= 1)

    def amae(self) -> float:
        return float(self.errors_by_rank().mean())

    def mmae(self) -> float:
        return float(self.errors_by_rank().max())

    def qwk(self) -> float:
        true = self.true - self.true[0]
        predicted = self.predicted - self.true[0]
        center = self.mean(true)
        by_chance = self.mean((true - center) ** 2) + self.mean((predicted - center) ** 2)
        return 1 - self.mse() / by_chance if by_chance else float("nan")

    def concordance(self) -> float:
        """The predictions may be any scores."""
        indices = np.unique(self.predicted, return_inverse=True)[1]
        lower = np.zeros(indices.max() + 1)
        agreeing = 0.0
        total = 0.0
        for position in np.unique(self.true):
            rows = self.true == position
            of_rank = np.bincount(indices[rows], self.weights[rows], len(lower))
            agreeing += (of_rank * (np.cumsum(lower) - lower / 2)).sum()
            total += of_rank.sum() * lower.sum()
            lower += of_rank
        return float(agreeing / total) if total else float("nan")


def ndcg_by_query(places: Array, scores: Array, queries: Array, k: int | None) -> Array:
    """The NDCG of each query that has a row above the lowest rank."""
    gains = np.ldexp(1.0, places.astype(np.int32)) - 1
    in_order = np.sort(queries)
    positions = np.arange(len(queries)) - in_order.searchsorted(in_order)
    discounts = np.where(positions < (k or len(queries)), log(2.0) / log(positions + 2.0), 0)

    def discounted_gains(keys: Array) -> Array:
        order = np.lexsort((-keys, queries))
        ties = np.union1d(run_starts(in_order), run_starts(keys[order]))
        shared = np.add.reduceat(gains[order], ties) / np.diff(ties, append=len(order))
        return np.bincount(in_order[ties], shared * np.add.reduceat(discounts, ties))

    best = discounted_gains(gains)
    return discounted_gains(scores)[best > 0] / best[best > 0]


def row_losses(name: str, ranks: Array, probabilities: Array) -> Array:
    """Each row's "rps" or "log_loss"."""
    if name == "log_loss":
        return -log(np.maximum(probabilities[np.arange(len(ranks)), ranks], 2.0**-52))
    at_most = np.cumsum(probabilities, axis=1)[:, :-1]
    return ((at_most - (ranks[:, None] <= np.arange(at_most.shape[1]))) ** 2).sum(axis=1)


def confusion_counts(true: Array, predicted: Array, weights: Array | None, n_ranks: int) -> Array:
    """The weight of the rows of each true rank, by their predicted rank."""
    return np.bincount(true * n_ranks + predicted, weights, n_ranks**2).reshape(n_ranks, n_ranks)


def calibration_points(probabilities: Array, outcomes: Array, weights: Array) -> Array:
    """The mean probability, and then the observed share, in each tenth of the rows."""
    order = np.argsort(probabilities)
    order = order[weights[order] > 0]
    tenths = np.array_split(order, min(10, len(order)))
    return np.transpose(
        [np.average([probabilities[rows], outcomes[rows]], 1, weights[rows]) for rows in tenths]
    )

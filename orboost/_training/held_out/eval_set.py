"""An eval_set: whether it can calibrate, what its rows are worth, and a measure after each round."""

import numpy as np

from ..._model.calibration import BEYOND, Link, widen
from ..._model.ensemble import Ensemble
from ..._model.measures import HIGHER_IS_BETTER, OF_PROBABILITIES, Pairs, row_losses
from ..._model.score_histogram import count_rows
from ..._model.sketch import Sketch, exceeds_chance, reach_of
from ..._model.thresholds import Cost
from ..._utils.math import Array
from ..data.dataset import SAMPLE_ROWS, Dataset, Subset
from ..data.partition import Partition
from ..engine.booster import Rounds
from ..specs import LossSpec
from .calibrate import calibrate
from .scores import count_given, weight_per_count

# An eval_set is too thin to calibrate on if it lacks a rank that has this share of the training
# weight, or if it has under so many rows for each such rank.
COMMON_RANK_SHARE = 0.02
_FEWEST_ROWS_A_RANK = 5


def can_calibrate(data: Dataset, earlier: Sketch | None) -> bool:
    """Whether there is an eval_set that stands for new rows. Any other is only watched."""
    rows = data.held_out
    if rows is None:
        return False
    is_common = data.train.totals > COMMON_RANK_SHARE * data.train.totals.sum()
    is_thin = max(rows.n_rows, rows.size) < _FEWEST_ROWS_A_RANK * is_common.sum()
    if is_thin or not rows.totals[is_common].all():
        return False
    smallest = rows.smallest_keys()
    n_rows = rows.partitions.sum(_count_keys, smallest)
    is_trained_on = data.train.partitions.sum(_count_keys, smallest) > 0
    if exceeds_chance(is_trained_on.repeat(n_rows), data.twin_share):
        return False
    if earlier is None:
        return True
    # The rows of a warm start's earlier batches are known only by their sketch.
    n_rows = n_rows * (smallest <= reach_of(earlier.keys))
    return not exceeds_chance(np.isin(smallest, earlier.keys).repeat(n_rows), earlier.twin_share)


def _count_keys(partition: Partition, keys: Array) -> Array:
    """The number of rows that have each of these sorted keys."""
    own = partition.row_keys()
    own = own[own <= keys[-1]]
    indices = keys.searchsorted(own)
    return np.bincount(indices[keys[indices] == own], minlength=len(keys))


def count_eval_set(rows: Subset[Partition], share: float = 0.0) -> Array:
    """The observations that each rank's rows are worth: in this share of them, or else in all."""
    sampled = min(share or SAMPLE_ROWS / rows.n_rows, 1)
    sample = rows.targets(sampled)
    counts = count_given(sample.ranks, sample.weights, len(rows.totals), weight_per_count(rows))
    return counts if share else np.maximum(counts / sampled, np.sign(rows.totals))


class MetricWatcher:
    """`eval_metric` after each round, had the run ended there.

    It follows a bounded sample of the rows, so that it serves every backend alike.
    """

    def __init__(self, name: str, data: Dataset, loss: LossSpec, cost: Cost | None) -> None:
        assert data.held_out is not None
        self.name = name
        self.loss = loss
        self.totals = data.train.totals
        self.cost = loss.default_cost if cost is None else cost
        share = data.share_of(data.held_out)
        self.features = data.sample_of(data.held_out, share).features
        self.rows = data.held_out.targets(share)
        self.observations = count_eval_set(data.held_out, share)
        self.potential = np.zeros(len(self.rows.ranks))
        self.reach = 0.0

    def add(self, terms: Ensemble) -> None:
        self.potential += terms.potential(self.features)
        self.reach += terms.max_abs_potential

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
        """The measure now, given the loss's own thresholds between the ranks that occur."""
        potential = self.potential
        ranks = self.rows.ranks.astype(np.intp)
        weights = self.rows.weights
        if self.name == "concordance":
            return Pairs(ranks, potential, weights).concordance()
        thresholds = widen(thresholds, self.totals > 0, self.reach + BEYOND)
        if self.name in OF_PROBABILITIES:
            rows = count_rows(potential, ranks, weights, len(self.totals))
            prior = Link(2.0, 2 * thresholds) if self.loss.has_own_odds else None
            link = calibrate(rows, self.observations, self.totals, self.reach, prior).link
            losses = row_losses(self.name, ranks, link.probabilities(potential))
            return float(np.average(losses, weights=weights))
        if self.cost is not None:
            rows = count_rows(potential, ranks, weights, len(self.totals)).compact()
            thresholds = rows.thresholds(self.cost, self.reach + BEYOND)
        predicted = thresholds.searchsorted(potential, "right")
        return getattr(Pairs(ranks, predicted, weights), self.name)()

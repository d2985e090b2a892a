"""From a potential to the probabilities of the ranks."""

import enum
from dataclasses import field, replace
from functools import cached_property
from typing import Any

import numpy as np

from .. import _core
from .._utils.fields import Fields, write_fields
from .._utils.math import Array, from_cumulative, quantile_indices
from .._utils.record import record
from .declared import Field, Known
from .intervals import ConformityScores, conformal_threshold, conformity_scores, thresholds_by_rank
from .proportional_odds import fit_odds
from .score_histogram import ScoreHistogram, nearest

BEYOND = 20.0  # how far past every potential the threshold of an absent end rank lies
# Beside held-out rows, an earlier link counts as so many rows, and so many more for each rank.
_PRIOR_ROWS = 10.0
_PRIOR_ROWS_A_RANK = 2
_UNSEEN_RANK_ROWS = 0.5  # that a known rank counts as, where the table lacks it
_GRID_STEPS = 4  # into which each bin is cut, so that thresholds can lie between held-out rows
_KNOTS = 24  # at quantiles of the potential
_CORRECTION_STEPS = 4  # of Newton's method
_CORRECTION_WIDTH = 2  # knots on each side that share a row
_CORRECTION_RIDGE = 30.0  # a correction takes half its value from about 120 rows at even odds
_KEPT_COVERAGES = 64  # whose least scores a model remembers, so that one row's interval is quick


def widen(thresholds: Array, occurs: Array, far: Array | float) -> Array:
    """Thresholds between the ranks that occur, as thresholds between all. Absent ones get no width."""
    far = np.asarray(far)[..., None]
    lowest = np.minimum(thresholds.min(axis=-1, keepdims=True, initial=0), -far)
    highest = np.maximum(thresholds.max(axis=-1, keepdims=True, initial=0), far)
    return np.concatenate([lowest, thresholds, highest], axis=-1)[..., np.cumsum(occurs)[:-1]]


@record
class Link:
    """logit P(y <= k) = cuts[k] - slope * H, plus a correction interpolated between knots."""

    slope: float
    cuts: Array
    knots: Array = field(default_factory=lambda: np.zeros(0))
    corrections: Array = field(default_factory=lambda: np.zeros((0, 0)))  # (knots, K - 1)

    def logits(self, potentials: Array) -> Array:
        return _core.link_logits(potentials, self.slope, self.cuts, self.knots, self.corrections)

    def cumulative(self, potentials: Array) -> Array:
        return _core.cumulative_of(self.logits(potentials))

    def probabilities(self, potentials: Array) -> Array:
        return from_cumulative(self.cumulative(potentials))

    def expected(self, histogram: ScoreHistogram) -> ScoreHistogram:
        """The table that these probabilities expect, on a finer grid of potentials."""
        steps = np.diff(histogram.centers)[:, None] * np.arange(_GRID_STEPS) / _GRID_STEPS
        centers = np.append(histogram.centers[:-1, None] + steps, histogram.centers[-1])
        weights = histogram.counts.sum(axis=1)[nearest(histogram.centers, centers)]
        return ScoreHistogram(centers, self.probabilities(centers) * weights[:, None])


class LinkField(Field):
    """A link as a field of the model file."""

    def read(self, section: Fields, name: str, known: Known) -> Link:
        section = section.section(name)
        n_cuts = known.n_ranks - 1
        knots = section.rising("knots", (None,), strictly=True)
        section.require(len(knots) != 1, "knots", "must be empty, or at least two")
        shape = len(knots), n_cuts if len(knots) else 0
        return Link(
            slope=section.number("slope", float, 0),
            cuts=section.rising("cuts", (n_cuts,)),
            knots=knots,
            corrections=section.array("corrections", np.float64, shape),
        )

    def write(self, value: Link) -> Any:
        return write_fields(value, "slope cuts knots corrections")


class Source(enum.StrEnum):
    """The rows that a model was calibrated on. The model file holds these names."""

    FOLDS = "folds"  # those that chose its rounds, or the rows given to `recalibrate`
    FIXED_ROUNDS = "fixed_rounds"  # the folds of a trial that had no say in its rounds
    EVAL_SET = "eval_set"
    FEW_ROWS = "few_rows"  # its training rows, which were too few to hold any out
    TRAINING = "training"  # its training rows, as a single run's could be before format 4
    NONE = "none"  # it was fitted with calibrate=False


@record
class Calibration:
    """A model's probabilities, and all that it keeps of any held-out rows."""

    link: Link
    held_out: ScoreHistogram | None = None  # by potential, from which thresholds are set
    conformity: ConformityScores | None = (
        None  # from which intervals are; models before format 3 may lack them
    )
    source: Source = Source.FOLDS

    def absence_error(self, purpose: str) -> ValueError:
        return ValueError(
            f"{purpose} needs a model that is calibrated on held-out rows, and this one is not. Fit "
            "it with calibrate=True or an eval_set, or call recalibrate(X, y) on rows that it has "
            "not seen."
        )

    @cached_property
    def by_bin(self) -> Array:
        """P(y <= k) in each bin of the held-out rows."""
        assert self.held_out is not None
        return self.link.cumulative(self.held_out.centers)

    @cached_property
    def _least_conformities(self) -> dict[tuple[float, bool], Array]:
        return {}

    def least_conformity(self, coverage: float, by_rank: bool) -> Array:
        """The score that a rank needs to be in an interval, as one row: for all the ranks, or for each."""
        if (least := self._least_conformities.get((coverage, by_rank))) is not None:
            return least
        assert self.held_out is not None
        if self.conformity is None:
            conformity = conformity_scores(self.by_bin)
            weights = self.held_out.counts
        else:
            weights = (
                self.conformity.weights_by_rank() if by_rank else self.conformity.histogram.counts
            )
            conformity = np.broadcast_to(self.conformity.histogram.centers[:, None], weights.shape)
        find = thresholds_by_rank if by_rank else conformal_threshold
        least = np.atleast_2d(find(conformity, weights, coverage))
        if len(self._least_conformities) < _KEPT_COVERAGES:
            self._least_conformities[coverage, by_rank] = least
        return least

    @cached_property
    def absent_ranks(self) -> Array:
        """Those that no held-out row has had."""
        assert self.held_out is not None
        counts = (self.held_out if self.conformity is None else self.conformity.histogram).counts
        return np.flatnonzero(~counts.any(axis=0))


def fit_link(
    histogram: ScoreHistogram, totals: Array, max_abs_potential: float, prior: Link | None = None
) -> Link:
    """Fit proportional odds to a table. `totals` are the ranks' training weights.

    A few rows drawn from the prior steady a small table.
    """
    counts = histogram.counts.copy()
    by_bin = histogram.counts.sum(axis=1)
    occurs = (totals > 0) | counts.any(axis=0)
    if prior is not None:
        shares = (by_bin / by_bin.sum())[:, None] * prior.probabilities(histogram.centers) * occurs
        counts += np.where(shares > 1e-9, shares, 0) * (
            _PRIOR_ROWS + _PRIOR_ROWS_A_RANK * occurs.sum()
        )
    # A rank that is known but not in the table goes in at its own quantile of the potential.
    least = min(1e-6 * counts.sum(), _UNSEEN_RANK_ROWS)
    unseen = np.flatnonzero(occurs & (counts.sum(axis=0) < least))
    middles = (np.cumsum(totals) - totals / 2) / totals.sum()
    bins = quantile_indices(by_bin, middles[unseen])
    counts[bins, unseen] += np.clip(totals[unseen], 1e-6, _UNSEEN_RANK_ROWS)
    potentials, ranks, weights = ScoreHistogram(histogram.centers, counts[:, occurs]).cells()
    odds = fit_odds(potentials[None], ranks, weights)
    slope = float(odds.slopes[0])
    return Link(slope, widen(odds.cuts, occurs, slope * max_abs_potential + 2 * BEYOND))


def fit_corrections(link: Link, histogram: ScoreHistogram) -> Link:
    """Fit the link's corrections: at each knot and boundary, a ridge-penalised shift of the logit."""
    by_bin = histogram.counts.sum(axis=1)
    knots = np.unique(histogram.centers[quantile_indices(by_bin, np.linspace(0, 1, _KNOTS))])
    if len(knots) < 2:
        return link
    inside = np.clip(histogram.centers, knots[0], knots[-1])
    left = np.minimum(np.searchsorted(knots, inside, "right"), len(knots) - 1) - 1
    place = left + (inside - knots[left]) / np.diff(knots)[left]  # in knots
    distance = np.abs(place - np.arange(len(knots))[:, None])
    closeness = np.maximum(1 - distance / _CORRECTION_WIDTH, 0)[:, :, None]
    observed = np.cumsum(histogram.counts, axis=1)[:, :-1]
    link = replace(link, knots=knots, corrections=np.zeros((len(knots), len(link.cuts))))
    for _ in range(_CORRECTION_STEPS):
        probability = link.cumulative(histogram.centers)
        excess = (closeness * (observed - by_bin[:, None] * probability)).sum(axis=1)
        spread = (closeness * (by_bin[:, None] * probability * (1 - probability))).sum(axis=1)
        step = (excess - _CORRECTION_RIDGE * link.corrections) / (spread + _CORRECTION_RIDGE)
        link = replace(link, corrections=link.corrections + np.clip(step, -1, 1))
    # P(y <= k) must rise with k and fall with the potential.
    straight = link.cuts - link.slope * knots[:, None]
    logits = np.sort(-_isotonic(-(straight + link.corrections)), axis=1)
    return replace(link, corrections=logits - straight)


def _isotonic(values: Array) -> Array:
    """The rising columns nearest to these. Entry k is max over i <= k of min over j >= k of the mean
    of entries i to j."""
    sums = np.cumsum(np.pad(values, ((1, 0), (0, 0))), axis=0)
    indices = np.arange(len(values))
    lengths = (indices + 1 - indices[:, None])[:, :, None]
    means = (sums[1:] - sums[:-1, None]) / np.maximum(lengths, 1)  # by i and j
    least_from = np.minimum.accumulate(means[:, ::-1], axis=1)[:, ::-1]
    return np.where(lengths > 0, least_from, -np.inf).max(axis=0)

"""How the finished model scores the held-out rows, with each part as their own fold fitted it."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ..._model.adjustments.response_style import ResponseStyle
from ..._model.adjustments.widening import Widening
from ..._model.calibration import Link
from ..._model.prediction import row_logits
from ..._utils.math import Array, means_by_row
from ..._utils.record import record
from ..data.partition import Partition
from ..held_out.fold_models import ByEntry, Entries, entries_of


@record
class ScoredPartition(Partition):
    """Rows with the blend's sum for each time that a fold holds one out."""

    entries: Entries
    sums: Array


def with_sums(partition: Partition, tests: Array, blend: ByEntry) -> ScoredPartition:
    entries = entries_of(partition, tests)
    return ScoredPartition(**vars(partition), entries=entries, sums=blend(partition, entries))


def residuals_of(potentials: Array, ranks: Array, partition: ScoredPartition, rows: Array) -> Array:
    """Some rows' ranks, less the mean rank at their sum. Those that no fold held out get NaN.

    The mean ranks are interpolated between these, at these potentials.
    """
    sums = means_by_row(partition.sums, partition.entries.rows, partition.n_rows, np.nan)[rows]
    return partition.ranks[rows] - np.interp(sums, potentials, ranks)


@record
class Scores:
    """Some rows' potentials, and what else sets their logits: (link + offsets) * factors + shifts."""

    potential: Array
    offsets: Array | None = None
    factors: Array | None = None
    shifts: Array | None = None

    def logits(self, link: Link) -> Array:
        logits = row_logits(link, self.potential, self.offsets, self.factors)
        return logits if self.shifts is None else logits + self.shifts


@record
class Scorer:
    """The adjustments that the driver has chosen, in a form that it can send to the rows."""

    link: Link
    style: ResponseStyle | None = None
    tilts: tuple[ByEntry, ...] = ()  # of each of the style's columns
    widening: Widening | None = None
    shifts: Callable[[ScoredPartition, Scores], Array] | None = None

    def scores(self, partition: ScoredPartition) -> Scores:
        """Those of all the partition's entries."""
        entries = partition.entries
        scores = Scores(partition.sums)
        if self.style is not None:
            scores = Scores(*self.style.tilted(partition.sums, total_tilts(self.tilts, partition)))
        if self.widening is not None:
            variance = variances_of(partition, entries)
            if (staleness := self.widening.staleness) is not None:
                variance += staleness.of(lambda j: values_of(j, partition, entries))
            scores = replace(scores, factors=self.widening.factors(variance))
        if self.shifts is not None:
            scores = replace(scores, shifts=self.shifts(partition, scores))
        return scores


def total_tilts(by_column: tuple[ByEntry, ...], partition: ScoredPartition) -> Array:
    first, *others = (tilts(partition, partition.entries) for tilts in by_column)
    return sum(others, first)


def variances_of(partition: Partition, entries: Entries) -> Array:
    """How unsure each entry's fold is of its effects."""
    views = partition.variance
    assert views is not None
    return views[1 + entries.folds if len(views) > 1 else 0, entries.rows].astype(np.float64)


def values_of(j: int, partition: Partition, entries: Entries) -> Array:
    return partition.features.column(j)[entries.rows].astype(np.float64)

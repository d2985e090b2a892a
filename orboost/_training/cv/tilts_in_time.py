"""Response styles in time: a row's tilts come from the rows before its cutoff.

The rows are one partition, in the order of their times.
"""

import numpy as np

from ..._model.adjustments.response_style import Tilts
from ..._model.calibration import Link
from ..._model.effects.table import UNSEEN
from ..._model.ensemble import Ensemble
from ..._utils.math import Array
from ..._utils.record import record
from ..effects.cutoffs import last_known
from ..held_out.fold_models import ByEntry
from .scoring import ScoredPartition
from .tilts import fit_level_tilts, tilt_precision, tilts_for_new_rows

_ROWS_AN_ERA = 5000  # enough that a few busy raters do not set its shares


@record
class History:
    """Every training row. The early ones tell of their levels too, though no fold held them out."""

    partition: ScoredPartition
    weights: Array
    probabilities: Array
    cutoffs: Array

    @classmethod
    def of(
        cls, partition: ScoredPartition, ensemble: Ensemble, link: Link, cutoffs: Array
    ) -> "History":
        sums = ensemble.potential(partition.features)
        sums[partition.entries.rows] = partition.sums
        weights = partition.row_weights() / partition.row_weights().mean()
        probabilities = link.probabilities(sums)
        early = slice(partition.entries.rows.min())
        _follow_eras(partition.ranks[early], weights[early], probabilities[early])
        return cls(partition, weights, probabilities, cutoffs)

    def tilts(self, j: int) -> tuple[Tilts, ByEntry]:
        """Each level's tilts from all the rows, and each held-out row's from those before its cutoff."""
        codes = self.partition.features.level_codes(j)
        n_codes = self.partition.features.schema.n_codes(j)
        rows = np.unique(self.partition.entries.rows)
        known = last_known(codes, self.cutoffs, rows)
        order = np.argsort(codes, kind="stable")
        indices = np.empty(len(order), np.intp)
        indices[order] = np.arange(len(order))
        bounds = codes[order].searchsorted(np.arange(n_codes + 1))
        starts = bounds[codes[rows]]
        stops = np.where(
            (known < 0) | (codes[rows] >= n_codes + UNSEEN), starts, indices[known] + 1
        )
        so_far = []
        in_all = []
        for by_rank in (
            np.eye(self.probabilities.shape[1])[self.partition.ranks],
            self.probabilities,
        ):
            weighted = (by_rank * self.weights[:, None])[order]
            totals = np.cumsum(np.pad(weighted, ((1, 0), (0, 0))), axis=0)
            so_far.append(totals[stops] - totals[starts])
            in_all.append(np.diff(totals[bounds], axis=0))
        observed, expected = in_all
        observed[UNSEEN:] = 0
        precision = tilt_precision(observed, expected)
        by_row = fit_level_tilts(so_far[0], so_far[1], precision)
        for_new_rows = tilts_for_new_rows(j, observed, expected, precision)
        return for_new_rows, lambda _, entries: by_row[rows.searchsorted(entries.rows)]


def _follow_eras(ranks: Array, weights: Array, probabilities: Array) -> None:
    """Scale early rows' probabilities, in place, to the ranks' shares in their own time.

    The link describes later rows. If half stars had yet to be brought in, that was no rater's habit.
    """
    for start in range(0, len(ranks), _ROWS_AN_ERA):
        era = slice(start, start + _ROWS_AN_ERA)
        observed = np.bincount(ranks[era], weights[era], probabilities.shape[1])
        probabilities[era] *= (observed + 1) / (
            (weights[era, None] * probabilities[era]).sum(axis=0) + 1
        )
        probabilities[era] /= probabilities[era].sum(axis=1, keepdims=True)

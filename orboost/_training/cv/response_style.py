"""Fitting each rater's response style, starting from the out-of-fold probabilities.

A held-out row's tilts come from its fold's training rows alone, or in time from the rows before its cutoff.
"""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ... import _core
from ..._core import LEAST_CHANCE
from ..._inputs.schema import Schema
from ..._model.adjustments.response_style import Tilts
from ..._model.calibration import Link
from ..._model.effects.table import UNSEEN
from ..._model.measures import row_losses
from ..._utils.math import Array, exp, from_cumulative, slices
from ..._utils.record import record
from ..data.partition import Partition
from ..data.partition_set import Partitions
from ..data.summaries import summable
from ..held_out.fold_models import ByEntry, Entries
from ..held_out.runs import Validation
from ..held_out.scores import HeldOut, mean_over_error
from .blend import Blended
from .scoring import ScoredPartition, total_tilts
from .tilts import fit_level_tilts, tilt_precision, tilts_for_new_rows
from .tilts_in_time import History

_MOST_RANKS = 32  # each level solves a system of this size
_FEWEST_LEVELS = 6  # fewer are no panel of raters; thresholds that vary serve such a column
# In standard errors: for a column to be tried, and then for its held-out gain.
_LEAST_AGREEMENT = 3.0
_LEAST_GAIN = 3.0
_LARGEST_POOLED = 2.0**10  # of a probability over the sum of p * exp(tilt); it bounds their sums


@record
class FittedTilts:
    """The tilts of the columns that have any, and the held-out rows' logits with them."""

    by_column: tuple[Tilts, ...]
    by_entry: tuple[ByEntry, ...]
    logits: Array  # of the held-out rows that the driver has


def rater_columns(schema: Schema) -> list[int]:
    """The columns with enough levels to be a panel of raters."""
    columns = [*schema.n_split, *schema.identifiers]
    return [j for j in columns if schema.unseen_code(j) >= _FEWEST_LEVELS]


def fit_tilts(
    validation: Validation,
    blended: Blended,
    columns: list[int],
    link: Link,
    mean_kept: float,
    cutoffs: Array | None,
) -> FittedTilts | None:
    """Try each column of levels in turn, and keep those whose tilts predict held-out rows better."""
    data = validation.data
    held_out = validation.held_out
    if not columns or not 2 < len(data.classes) <= _MOST_RANKS:
        return None
    partitions: Any = data.train.partitions
    history = None
    if cutoffs is not None:
        history = partitions.in_one_piece(History.of, blended.ensemble, link, cutoffs)
    counter = _Counter.of(validation, link, mean_kept)
    probabilities = counter.probabilities(blended.potential, None)
    fitted = None
    total: Array | float = 0.0
    expected = None
    for j in columns:
        if expected is None:
            expected = partitions.apply(counter.expect)
        if _agreement(table := expected.sum(counter.count, j)) < _LEAST_AGREEMENT:
            continue
        tilts, by_entry = (
            history.tilts(j) if history else _cross_fit(validation, expected, counter, j, table)
        )
        by_row = validation.read(by_entry) + total
        with_column = counter.probabilities(blended.potential, by_row)
        if is_better(probabilities, with_column, held_out, _LEAST_GAIN):
            counter = replace(counter, tilts=(*counter.tilts, by_entry))
            logits = _core.tilted_logits(link.cumulative(blended.potential), by_row, mean_kept)
            fitted = FittedTilts(
                (*(fitted.by_column if fitted else ()), tilts), counter.tilts, logits
            )
            probabilities = with_column
            total = by_row
            expected = None
    return fitted


def is_better(old: Array, new: Array, held_out: HeldOut, least: float) -> bool:
    """Whether neither the ranked probability score nor the log loss rises, and one clearly falls."""
    gains = [
        mean_over_error(
            row_losses(name, held_out.ranks, old) - row_losses(name, held_out.ranks, new),
            held_out.weights,
        )
        for name in ("rps", "log_loss")
    ]
    return min(gains) > 0 and max(gains) >= least


@record
class _Expected:
    """A partition's entries, with their probabilities so far."""

    partition: ScoredPartition
    ranks: Array
    weights: Array
    probabilities: Array  # with a row for each rank
    misses: Array  # each entry's squared distance from those, times its squared weight

    def codes(self, j: int) -> Array:
        return self.partition.features.level_codes(j)[self.partition.entries.rows].astype(np.intp)


@record
class _Counter:
    """Adds up the weight of each level and rank in a partition, as observed and as expected."""

    link: Link
    mean_kept: float
    tilts: tuple[ByEntry, ...]  # of the columns that have been kept so far
    block_weights: Array  # what turns the weight of a row in each block into an entry's evidence
    total: float  # of all the entries' evidence, at the most
    largest: float  # and of any one's

    @classmethod
    def of(cls, validation: Validation, link: Link, mean_kept: float) -> "_Counter":
        rows = validation.data.train
        evidence = validation.held_out.evidence
        block_weights = evidence / np.maximum(validation.folds.tests.sum(axis=0), 1)
        largest = evidence * (rows.largest_weight() or 1)
        return cls(link, mean_kept, (), block_weights, evidence * rows.totals.sum(), largest)

    def probabilities(self, sums: Array, tilts: Array | None) -> Array:
        cumulative = self.link.cumulative(sums)
        if tilts is not None:
            cumulative = _core.cumulative_of(_core.tilted_logits(cumulative, tilts, self.mean_kept))
        return np.maximum(from_cumulative(cumulative), LEAST_CHANCE)

    def expect(self, partition: ScoredPartition) -> "_Expected":
        rows = partition.entries.rows
        ranks = partition.ranks[rows]
        weights = partition.row_weights(rows) * self.block_weights[partition.row_blocks(rows)]
        weights = summable(weights, self.total)
        tilts = total_tilts(self.tilts, partition) if self.tilts else None
        probabilities = np.empty((len(self.link.cuts) + 1, len(rows)), np.float32)
        for some in slices(len(rows), 2**12):
            own = None if tilts is None else tilts[some]
            probabilities[:, some] = self.probabilities(partition.sums[some], own).T
        misses = (
            sum(p**2 for p in probabilities) + 1 - 2 * probabilities[ranks, np.arange(len(rows))]
        )
        misses = summable(weights**2 * misses, 2 * self.total * self.largest)
        return _Expected(partition, ranks, weights, probabilities, misses)

    def count(self, rows: "_Expected", j: int) -> Array:
        """A row for each level: its observed ranks, its expected ones, and the sum of its misses."""
        codes = rows.codes(j)
        n_codes = rows.partition.features.schema.n_codes(j)
        n_ranks = len(rows.probabilities)
        observed = np.bincount(codes * n_ranks + rows.ranks, rows.weights, n_codes * n_ranks)
        expected = [
            np.bincount(codes, summable(rows.weights * p, self.total), n_codes)
            for p in rows.probabilities
        ]
        misses = np.bincount(codes, rows.misses, n_codes)
        return np.column_stack([observed.reshape(n_codes, n_ranks), *expected, misses]).astype(
            float
        )

    def pool(self, rows: "_Expected", j: int, tilts: Array, merged: Array) -> Array:
        """The observed table and the expected one, for each of the sets of blocks that `merged` numbers.

        Pooling a level's rows is exact once each is divided by its own sum of p * exp(tilt).
        """
        codes = rows.codes(j)
        n_codes, n_ranks = tilts.shape
        sums = sum(
            p * factors[codes] for p, factors in zip(rows.probabilities, exp(tilts.T), strict=True)
        )
        weights = rows.weights / np.maximum(sums, 1 / _LARGEST_POOLED)
        n_blocks = merged.max() + 1
        cells = merged[rows.partition.row_blocks(rows.partition.entries.rows)] * n_codes + codes
        tables = np.empty((2, n_blocks * n_codes, n_ranks))
        tables[0].flat = np.bincount(cells * n_ranks + rows.ranks, rows.weights, tables[0].size)
        for column, p in zip(tables[1].T, rows.probabilities, strict=True):
            column[:] = np.bincount(
                cells, summable(weights * p, _LARGEST_POOLED * self.total), len(column)
            )
        return tables.reshape(2, n_blocks, n_codes, n_ranks)


def _agreement(table: Array) -> float:
    """In standard errors, how far two rows of one level miss their probabilities alike."""
    observed, expected = np.hsplit(table[:UNSEEN, :-1], 2)
    alone = table[:UNSEEN, -1]
    terms = (((observed - expected) ** 2).sum(axis=1) - alone) / (alone + 1)
    variances = 2 * (alone / (alone + 1)) ** 2 / (observed.shape[1] - 1)
    return float(terms.sum() / math.sqrt(variances.sum() + 1e-12))


def _cross_fit(
    validation: Validation, rows: Partitions[_Expected], counter: _Counter, j: int, table: Array
) -> tuple[Tilts, ByEntry]:
    """Each level's tilts from all the rows, and each entry's from those that its fold trains on."""
    observed, expected = map(np.array, np.hsplit(table[:, :-1], 2))
    observed[UNSEEN:] = 0  # a new level has no tilts
    precision = tilt_precision(observed, expected)
    tilts = fit_level_tilts(observed, expected, precision)
    # Blocks that every fold treats alike are counted as one.
    trains, merged = np.unique(validation.folds.trains, axis=1, return_inverse=True)
    observed, expected = rows.sum(counter.pool, j, tilts, merged.ravel())
    observed[:, UNSEEN:] = 0
    by_fold = [
        fit_level_tilts(
            observed[blocks].sum(axis=0), expected[blocks].sum(axis=0), precision, tilts
        )
        for blocks in trains
    ]
    for_new_rows = tilts_for_new_rows(
        j, observed.sum(axis=0), expected.sum(axis=0), precision, tilts
    )
    return for_new_rows, partial(_fold_tilts, j, np.array(by_fold))


def _fold_tilts(j: int, by_fold: Array, partition: Partition, entries: Entries) -> Array:
    return by_fold[entries.folds, partition.features.level_codes(j)[entries.rows]]

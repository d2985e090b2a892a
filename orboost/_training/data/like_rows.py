"""Like rows, which are one unit of evidence and must stay in one fold.

They are copies, from oversampling or a join, or else several ratings of one item. They are found by
features that are equal far more often than chance would make them. Three keys are tried in turn: all
the columns; nearly all of them, leaving out such as a row's number and its annotator; and a text.

A column that names the items changes this. The model then learns an effect for each item, and widens
the probabilities of a new one, so the rows are left to fall into different folds.
"""

import functools
import itertools
import zlib
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from ... import _core
from ..._inputs.columns import CATEGORY, NUMBER, Coded, Column
from ..._inputs.learn_schema import no_levels
from ..._inputs.row_hashes import row_hashes
from ..._inputs.schema import FEW_LEVELS, SENTENCES, Schema
from ..._inputs.table import Table
from ..._utils.math import Array, run_starts
from .cells import Cells, sampled_share
from .dataset import Subset, sample_share
from .partition import RankedPartition

# Repeats matter only if there are enough: this share of all the rows, or so many of each distinct
# row in a rank that has that share of the rows. Fewer are mostly natural duplicates, which new rows
# have too: holding the 15% of the wine sets together raised their error by a sixth.
_LEAST_REPEATED_SHARE = 0.25
_OVERSAMPLING = 2
_LEAST_RANK_SHARE = 0.05
# Real columns are correlated, so like rows need so many times more twins than independent columns
# would give. If their labels differ they need far more, or a measurement that tells them apart.
_TIMES_CHANCE = 100
_TIMES_CHANCE_FOR_ITEMS = 1e6
_FEWEST_ITEMS = 30  # with fewer, new rows will be of the same ones
_LARGE_CELL = 8  # rows; items with so many that are also named are taken to recur, as products do
_NAMING_SHARE = 0.9  # of the cells, that a column must tell apart to name them
# Annotators are dealt about as many times to each item, while a log's popular items have most of
# its rows. Cells are even if the standard deviation of their sizes is at most so many means.
_MOST_UNEVENNESS = 1.0

_MOST_COLUMNS = 200  # that are read to tell whether rows could repeat by chance
_SHORTEST_REVIEW = 30  # characters; a shorter text, such as "Great!", may well be written twice

# The search for nearly all the columns reads a sample with at most so many rows and cells.
_PROBED_ROWS = 2**13
_PROBED_CELLS = 2**19
_BANDS = 4  # of columns; rows that are equal in two of them are compared in the rest
_MOST_VARYING_SHARE = 0.25  # of the columns, that may differ between like rows
_LEAST_AGREEMENT = 0.95  # of the compared rows, in a column that belongs to the key


def with_like_rows(
    rows: Subset[RankedPartition],
    cells: Cells,
    schema: Schema,
    prose: list[int],
    numbers_may_name: bool,
) -> Subset[RankedPartition] | None:
    """The rows with a key that like rows share, if they have any. `cells` are by all the columns."""
    judge = _Judge(rows, schema, prose, numbers_may_name)
    keyed = None
    if judge.are_like(cells, range(schema.n_features)):
        keyed = rows
    if (columns := _shared_columns(rows, schema.n_features)) is not None:
        by_columns = rows.apply(_with_units_of, columns)
        if judge.are_like(Cells.sample(by_columns.partitions, rows.n_rows), columns):
            keyed = by_columns
    for j in prose:
        by_text = rows.partitions.apply(_with_units_of_text, j, False)
        if judge.are_like_texts(Cells.sample(by_text, rows.n_rows), j):
            return (keyed or rows).apply(_with_units_of_text, j, True)
    return keyed


def without_copied_texts(schema: Schema, prose: list[int]) -> Schema:
    """Among like rows, a long text that recurs was still written only once, so it is no level."""
    levels = dict(schema.levels)
    for j in schema.n_split:
        if not schema.n_split[j] and (j in prose or schema.has(j, SENTENCES)):
            short = [level for level in levels[j] if len(str(level)) < _SHORTEST_REVIEW]
            levels[j] = short or no_levels(levels[j])
    return replace(schema, levels=levels)


class _Judge:
    """Decides whether the cells that a key makes are like rows."""

    def __init__(
        self,
        rows: Subset[RankedPartition],
        schema: Schema,
        prose: list[int],
        numbers_may_name: bool,
    ) -> None:
        self.rows = rows
        self.schema = schema
        self.prose = prose
        self.numbers_may_name = numbers_may_name

    @functools.cached_property
    def sample(self) -> Table:
        return self.rows.sampled_table(sample_share(self.rows.n_rows, self.schema.n_features))

    def are_like(self, cells: Cells, columns: Sequence[int]) -> bool:
        if not _has_many_repeats(cells):
            return False
        sizes = cells.sizes
        twins = (sizes * (sizes - 1)).sum() / sizes.sum()
        by_chance = self.rows.n_rows * self._chance_of_equal(columns)
        is_beyond_chance = twins > _TIMES_CHANCE * by_chance
        if cells.labels_agree(cells.n_rows):
            # A few cells that agree on the label show columns that tell it, and not copies.
            if len(columns) < self.schema.n_features and len(sizes) < _FEWEST_ITEMS:
                return False
            if len(sizes) <= len(np.unique(cells.ranks)):
                return False
            if np.median(sizes) >= _LARGE_CELL:
                return is_beyond_chance and not self._are_named(columns)
            # Copies make a lone measurement seem to have few values, and so to be equal by chance.
            are_copied = _are_even(sizes) and self._are_many(sizes) and self._are_measured(columns)
            return is_beyond_chance or are_copied
        if not is_beyond_chance:
            return False
        if len(columns) < self.schema.n_features and not _are_even(sizes):
            return False
        is_sure = twins > _TIMES_CHANCE_FOR_ITEMS * by_chance or self._are_measured(columns)
        return is_sure and self._are_many(sizes) and not self._are_named(columns)

    def are_like_texts(self, cells: Cells, j: int) -> bool:
        """A text's words would let the model recall an item whether or not a column names it."""
        if not _has_many_repeats(cells):
            return False
        sizes = cells.sizes
        if np.median(sizes) >= _LARGE_CELL and self._are_named([j]):
            return False
        return cells.labels_agree(cells.n_rows) or (_are_even(sizes) and self._are_many(sizes))

    def _are_many(self, sizes: Array) -> bool:
        """Whether the cells are many beside their rows, so that new rows may well be of new ones."""
        return len(sizes) / sampled_share(self.rows.n_rows) >= max(_FEWEST_ITEMS, sizes.mean())

    def _chance_of_equal(self, columns: Sequence[int]) -> float:
        """The chance that two rows are equal in these columns, if those were independent."""
        probability = 1.0
        for j in columns[:_MOST_COLUMNS]:
            counts = np.bincount(self.sample.column(j).coded().codes.astype(np.intp) + 1)
            probability *= ((counts / counts.sum()) ** 2).sum()
            if probability < 1e-30:  # no number of rows would make it matter
                break
        return probability

    def _count_cells(self, columns: Sequence[int]) -> int:
        return len(run_starts(np.sort(_hashes_of(self.sample, columns))))

    def _are_measured(self, columns: Sequence[int]) -> bool:
        """Whether a column of real numbers alone tells half of the cells apart."""
        n_cells = self._count_cells(columns)
        for column in map(self.sample.column, columns[:_MOST_COLUMNS]):
            if column.kind == NUMBER:
                coded = column.coded()
                if 2 * len(coded.levels) >= n_cells and not _are_whole(coded):
                    return True
        return False

    def _are_named(self, columns: Sequence[int]) -> bool:
        """Whether some column that can have effects has about one level for each cell."""
        n_cells = self._count_cells(columns)
        for j in filter(self._may_name, range(min(self.schema.n_features, _MOST_COLUMNS))):
            n_levels = len(np.unique(self.sample.column(j).coded().codes))
            if n_levels > max(FEW_LEVELS, _NAMING_SHARE * n_cells):
                n_pairs = n_cells if j in columns else self._count_cells([*columns, j])
                if _NAMING_SHARE * n_pairs <= min(n_cells, n_levels):
                    return True
        return False

    def _may_name(self, j: int) -> bool:
        if self.schema.kinds[j] == NUMBER:
            return self.numbers_may_name and _are_whole(self.sample.column(j).coded())
        is_text = j in self.prose or self.schema.has(j, SENTENCES)
        return self.schema.kinds[j] == CATEGORY and not is_text


def _has_many_repeats(cells: Cells) -> bool:
    n = cells.n_rows.sum()
    if not n:
        return False
    by_rank = np.bincount(cells.ranks, cells.n_rows)
    is_oversampled = by_rank >= _OVERSAMPLING * np.bincount(cells.ranks)
    is_oversampled &= by_rank >= _LEAST_RANK_SHARE * n
    return bool(1 - len(cells.sizes) / n > _LEAST_REPEATED_SHARE or is_oversampled.any())


def _are_even(sizes: Array) -> bool:
    return bool(sizes.std() <= _MOST_UNEVENNESS * sizes.mean())


def _are_whole(coded: Coded) -> bool:
    return all(level % 1 == 0 for level in coded.levels)


def _shared_columns(rows: Subset[RankedPartition], n_columns: int) -> list[int] | None:
    """The columns in which near twins agree, if those are nearly all the columns but not all."""
    n_probed = min(_PROBED_ROWS, _PROBED_CELLS // n_columns)
    table = rows.sampled_table(n_probed / rows.n_rows)
    if table.is_sparse or n_columns < 2:
        return None
    bands = np.array_split(np.arange(n_columns), min(_BANDS, n_columns))
    by_band = [_hashes_of(table, band.tolist()) for band in bands]
    by_column = functools.cache(lambda j: _hashes_of(table, [j]))
    best: list[int] = []
    most_pairs = 0
    fewest_pairs = _LEAST_REPEATED_SHARE / 2 * table.n_rows**2 / rows.n_rows
    for some in itertools.combinations(by_band, len(bands) // 2):
        keys = np.sum(some, axis=0)
        order = np.argsort(keys, kind="stable")
        is_twin = keys[order[1:]] == keys[order[:-1]]
        first = order[:-1][is_twin]
        second = order[1:][is_twin]
        # Rows that are equal in every column say nothing of which ones to leave out.
        differs = np.any([hashes[first] != hashes[second] for hashes in by_band], axis=0)
        # So few near twins could not be a quarter of all the rows.
        if differs.sum() <= max(most_pairs, fewest_pairs):
            continue
        if columns := _agreeing_columns(table, by_column, first[differs], second[differs]):
            best = columns
            most_pairs = differs.sum()
    return best or None


def _agreeing_columns(
    table: Table, by_column: Callable[[int], Array], first: Array, second: Array
) -> list[int]:
    """The columns in which these pairs of rows agree. There are none if too many others vary."""
    agreeing = []
    n_varying = 0
    for j in range(table.n_columns):
        hashes = by_column(j)
        if np.mean(hashes[first] == hashes[second]) >= _LEAST_AGREEMENT:
            agreeing.append(j)
        elif not _names_rows(table.column(j), hashes):
            n_varying += 1
        if n_varying > max(1, _MOST_VARYING_SHARE * table.n_columns):
            return []
    return agreeing if n_varying < len(agreeing) < table.n_columns else []


def _names_rows(column: Column, hashes: Array) -> bool:
    """Whether each row has its own whole number, text or time."""
    if len(run_starts(np.sort(hashes))) < len(hashes):
        return False
    return column.kind != NUMBER or _are_whole(column.coded())


def _hashes_of(table: Table, columns: Sequence[int]) -> Array:
    if len(columns) == table.n_columns:
        return row_hashes(table)
    if table.matrix is not None:
        return row_hashes(replace(table, n_columns=len(columns), matrix=table.matrix[:, columns]))
    kept = [table.columns[j] for j in columns]
    return row_hashes(replace(table, n_columns=len(columns), columns=kept))


def _with_units_of(partition: RankedPartition, columns: list[int]) -> RankedPartition:
    return replace(partition, units=_hashes_of(partition.table, columns))


def _with_units_of_text(partition: RankedPartition, j: int, keeps_others: bool) -> RankedPartition:
    """Give rows one key if they have the same long text, whatever its case and spacing.

    The other rows keep their keys, or else each gets a new one.
    """
    others = partition.unit_keys()
    if not keeps_others:
        keys = _core.hash_rows(0, partition.first_row, partition.n_rows)
        others = keys.astype(np.uint64) << np.uint64(32)
    coded = partition.table.column(j).coded()
    texts = [" ".join(str(level).casefold().split()) for level in coded.levels]
    codes = [zlib.crc32(text.encode("utf-8", "replace")) for text in texts]
    hashes = _core.hash_cells(coded.translate(codes, 0.0)[:, None], np.ones(1, np.uint64))
    is_long = coded.translate([len(text) for text in texts], 0) >= _SHORTEST_REVIEW
    return replace(partition, units=np.where(is_long, hashes, others))

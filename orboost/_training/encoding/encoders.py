"""How a weak learner sees the features: as bins, or as standardised inputs.

An encoder is learnt from a bounded sample. It encodes rows for the core, and turns the core's terms
back into an ensemble over the features' own values.
"""

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from ... import _core
from ..._inputs.features import Features
from ..._model.ensemble import Ensemble, LinearTerms
from ..._model.trees import Trees
from ..._utils.math import Array, distinct, midpoints, quantile_indices, starts_of
from ..._utils.record import record
from ..._utils.threads import resolve_jobs, thread_map
from ..data.constraints import Constraints
from ..data.dataset import MOST_FLAGS, Dataset, Sample
from ..specs import LEARNERS
from .cuts import cut_indices, round_cuts, telling_indices

ROBUST_LIMIT = 1e6  # before it is squashed, so that its square stays finite
SQUASH = 1 / 16  # robust inputs approach +-4
# A value is wild if it lies so many times the span of the outer quantiles away from them.
SCALING_QUANTILES = (0.02, 0.25, 0.5, 0.75, 0.98)
WILD_SPANS = 100
_AROUND_ZERO = np.array([-1e-30, 1e-30])  # cuts
_THREADED_ROWS = 20_000  # in the sample, from which columns are worth binning side by side


@record
class BinEncoder:
    """Each value's bin, for stumps and trees."""

    edges: Array  # each feature's cuts, then infinity
    edge_starts: Array
    typical_bin: Array
    categorical: Array
    varies: Array
    constraints: Constraints
    features: Array | None  # the columns that it reads, unless it reads all
    pooled_from: dict[int, int]  # by column: the first bin of the categories that count as missing

    def restricted(self, features: Array) -> "BinEncoder":
        """The same bins, of which a learner may use only these features'."""
        assert self.features is not None
        return replace(self, varies=self.varies & np.isin(self.features, features))

    @property
    def n_bins(self) -> Array:
        return np.diff(self.edge_starts) + 1

    @property
    def n_columns(self) -> int:
        return len(self.varies)

    @property
    def is_wide(self) -> bool:
        """Whether a bin's number needs more than a byte."""
        return bool(self.n_bins.max() > _core.BYTE_BINS)

    @cached_property
    def _cuts(self) -> _core.SortedCuts:
        return _core.SortedCuts(self.edges, self.edge_starts, 1)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_cuts"}

    @property
    def dtype(self) -> type:
        return np.uint32 if self.is_wide else np.uint8

    @property
    def sources(self) -> Array:
        """The column of the features that each of its own comes from."""
        return np.arange(self.n_columns) if self.features is None else self.features

    def encode(self, block: Array, columns: Array) -> None:
        _core.bin_rows(block, self._cuts, columns)
        for j, first in self.pooled_from.items():
            bins = columns[j]
            bins[bins >= first] = 0

    def for_core(self, columns: Array) -> _core.Columns:
        usable = np.flatnonzero(self.varies)
        categorical = self.categorical.view(np.uint8)
        binned = _core.BinnedColumns(
            columns,
            self.constraints.monotonic,
            usable.astype(np.int32),
            self.n_bins,
            self.typical_bin,
            categorical,
        )
        return _with_interactions(binned, self.constraints)

    def decode(self, terms: _core.TreeRecords | _core.LinearRecords) -> Ensemble:
        assert isinstance(terms, _core.TreeRecords)
        splits = terms.splits
        by_category = splits["rule"] == _core.BY_CATEGORY
        indices = np.where(by_category, 0, self.edge_starts[splits["feature"]] + splits["bin"] - 1)
        trees = Trees(
            terms.n_splits,
            np.full(len(terms.n_splits), terms.symmetric, dtype=bool),
            splits["feature"].copy()
            if self.features is None
            else self.features[splits["feature"]].astype(np.int32),
            splits["rule"].astype(np.uint8),
            np.where(by_category, 0.0, self.edges[indices]),
            np.column_stack([splits["left"], splits["right"]]).astype(np.int16),
            self._masks(splits[by_category]),
            terms.values,
            terms.weights,
        )
        return Ensemble(trees=trees)

    def _masks(self, splits: Array) -> Array:
        """Categories that were pooled with the missing values go where those go."""
        if not self.pooled_from:
            return splits["mask"].copy()
        sides = np.unpackbits(splits["mask"], axis=1, bitorder="little")
        for j, first in self.pooled_from.items():
            on_column = splits["feature"] == j
            sides[on_column, first:] = sides[on_column, :1]
        return np.packbits(sides, axis=1, bitorder="little")


def _with_interactions(columns: _core.Columns, constraints: Constraints) -> _core.Columns:
    if (limits := constraints.interactions) is not None:
        columns.limit_interactions(limits.feature_of, limits.groups, limits.most_features)
    return columns


def _learn_bins(
    rows: Sample,
    weight_scale: float,
    constraints: Constraints,
    max_bins: int | None,
    n_threads: int,
    columns: Array | None,
    is_sampled: bool,
) -> BinEncoder:
    sample = rows.features
    weights = rows.weights
    pooled_from = {}
    categorical = sample.categorical
    counts = np.ones(sample.n_rows) if weights is None else weights
    least = constraints.least_bin_share * counts.sum()

    def additive_cuts(column: Array, totals: Array) -> Array:
        centred = rows.ranks - np.average(rows.ranks, weights=counts)
        spread = np.sqrt(np.average(centred**2, weights=counts)) + 1e-9
        is_known = ~np.isnan(column)
        codes = np.unique(column[is_known], return_inverse=True)[1]
        sums = np.bincount(codes, (counts * centred / spread)[is_known])
        most = max_bins or _core.MAX_BINS
        return telling_indices(
            totals / weight_scale, sums / weight_scale, most, least / weight_scale
        )

    def learn(j: int) -> tuple[Array, int, bool]:
        column = np.ascontiguousarray(sample.column(j))
        values, totals = distinct(column, weights)
        varies = len(values) > 1 or (len(values) == 1 and bool(np.isnan(column).any()))
        if categorical[j]:
            if (is_rare := totals < least).any():  # the commonest come first
                pooled_from[j] = int(values[is_rare.argmax()]) + 1
            return np.arange(1, sample.schema.n_split[j]) - 0.5, 1, varies
        if columns is not None and is_sampled and values.tolist() == [0]:
            return _AROUND_ZERO, 2, True  # it was chosen for values that the sample lacks
        if len(values) < 2:
            return np.zeros(0), 1, varies
        below = (
            additive_cuts(column, totals) if least else cut_indices(totals, max_bins or len(values))
        )
        typical = 1 + int(np.searchsorted(below, quantile_indices(totals, 0.5)))
        cuts = round_cuts(values, below) if least else midpoints(values[below], values[below + 1])
        return cuts, typical, varies

    features = np.arange(sample.n_columns) if columns is None else columns
    by_column = thread_map(
        learn, features.tolist(), n_threads if sample.n_rows > _THREADED_ROWS else 1
    )
    cuts, typical, varies = zip(*by_column, strict=True)
    return BinEncoder(
        np.concatenate([np.append(edges, np.inf) for edges in cuts]),
        starts_of([len(edges) + 1 for edges in cuts]),
        np.array(typical, np.intp),
        categorical[features],
        np.array(varies, bool) & constraints.usable[features],
        constraints.of_columns(features),
        columns,
        {place: pooled_from[j] for place, j in enumerate(features.tolist()) if j in pooled_from},
    )


@record
class InputEncoder:
    """Standardised inputs, for perceptrons and sigmoids."""

    inputs: Array
    constraints: Constraints  # by input
    features: None = None  # it reads every column

    @property
    def n_columns(self) -> int:
        return len(self.inputs)

    @property
    def is_wide(self) -> bool:
        return False

    @property
    def dtype(self) -> type:
        return np.float32

    @property
    def sources(self) -> Array:
        return self.inputs["feature"]

    def encode(self, block: Array, columns: Array) -> None:
        _core.standardise_rows(block, self.inputs, columns)

    def for_core(self, columns: Array) -> _core.Columns:
        usable = np.flatnonzero(self.constraints.usable).astype(np.int32)
        scaled = _core.ScaledColumns(columns, self.constraints.monotonic, usable)
        return _with_interactions(scaled, self.constraints)

    def decode(self, terms: _core.TreeRecords | _core.LinearRecords) -> Ensemble:
        assert isinstance(terms, _core.LinearRecords)
        slopes = np.full(len(terms.weights), terms.slope)
        return Ensemble(linear=LinearTerms(self.inputs, terms.directions, terms.weights, slopes))


def learn_inputs(
    sample: Features, weights: Array | None, robust: bool, columns: Iterable[int]
) -> Array:
    """Make the inputs of some columns.

    A number is one input, and so is each category and each column's being missing.
    The published learners take standard scores. `robust` inputs have their tails drawn in.
    """
    total = sample.n_rows if weights is None else weights.sum()
    inputs = []
    categorical = sample.categorical

    def add_flag(j: int, level: int, weight: float) -> None:
        share = weight / total
        if 0 < share < 1:
            scale = 0.5 if robust else np.sqrt(share * (1 - share))
            inputs.append((j, level, share, scale, _core.INPUT_LIMIT, 0.0))

    for j in columns:
        values, totals = distinct(sample.column(j), weights)
        if categorical[j]:
            codes = values[:MOST_FLAGS] if robust else values
            for code, weight in zip(codes, totals, strict=False):
                add_flag(j, int(code), weight)
        elif len(values) > 1:
            inputs.append((j, _core.NUMBER_INPUT, *_scaling(values, totals, robust)))
        add_flag(j, _core.MISSING_INPUT, total - totals.sum())
    return np.array(inputs, dtype=_core.INPUT)


def _scaling(values: Array, totals: Array, robust: bool) -> tuple[float, float, float, float]:
    """The centre, scale, limit and squash of one numeric input."""
    finite = np.isfinite(values)
    if finite.sum() < 2:
        return float(values[finite].sum()), 1.0, _core.INPUT_LIMIT, 0.0
    values = values[finite]
    totals = totals[finite] / totals[finite].sum()
    fractions = np.array(SCALING_QUANTILES)
    low, first, median, third, high = values[quantile_indices(totals, fractions)].tolist()
    if high > low:  # a few wild values must not leave the rest without resolution
        values = np.clip(values, low - WILD_SPANS * (high - low), high + WILD_SPANS * (high - low))
    exponent = int(np.frexp(np.abs(values).max())[1])
    small = np.ldexp(values, -exponent)  # so that no square overflows
    mean = (small * totals).sum()
    moments = np.clip([mean, np.sqrt(((small - mean) ** 2 * totals).sum())], 2**-53 - 1, 1 - 2**-53)
    center, scale = np.ldexp(moments, exponent).tolist()
    if robust and third > first:
        center = median
        scale = min(scale, third - first)
    return (
        center,
        max(scale, 1e-300),
        *((ROBUST_LIMIT, SQUASH) if robust else (_core.INPUT_LIMIT, 0.0)),
    )


Encoder = BinEncoder | InputEncoder


def view_of(learner: str, max_bins: int | None, robust: bool = False) -> int | str:
    """Which encoder a learner needs: so many bins, "exact" ones, or "robust" or "standard" inputs."""
    if not LEARNERS[learner].reads_bins:
        return "robust" if robust else "standard"
    return max_bins or ("exact" if LEARNERS[learner].can_be_exact else _core.MAX_BINS)


def learn_encoder(
    view: int | str,
    data: Dataset,
    constraints: Constraints,
    n_jobs: int | None,
    inputs: Array | None = None,
    columns: Array | None = None,
) -> Encoder:
    """Learn bins or standardised inputs from the dataset's sample.

    `inputs` are those of linear terms that are already fitted, which new ones must share.
    Bins are learnt only for `columns`, if those are given.
    """
    if view not in ("robust", "standard"):
        max_bins = None if isinstance(view, str) else view
        sample = data.sample(whole=max_bins is None)
        return _learn_bins(
            sample,
            data.train.weight_scale,
            constraints,
            max_bins,
            resolve_jobs(n_jobs),
            columns,
            is_sampled=len(sample.ranks) < data.train.n_rows,
        )
    if inputs is None:
        sample = data.sample()
        inputs = learn_inputs(
            sample.features, sample.weights, view == "robust", range(data.n_columns)
        )
    by_input = constraints.of_columns(inputs["feature"])
    monotonic = np.where(inputs["level"] == _core.NUMBER_INPUT, by_input.monotonic, np.int32(0))
    return InputEncoder(inputs, replace(by_input, monotonic=monotonic))

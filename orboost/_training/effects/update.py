"""Taking new labelled rows into what a model knows of each level. The trees stay as they are."""

import functools
import threading
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from ... import _core
from ..._inputs.features import Features
from ..._inputs.labels import read_labels
from ..._inputs.learn_schema import is_remark
from ..._inputs.pairing import check_rows_pair_up
from ..._inputs.schema import MAX_LEVELS
from ..._inputs.spellings import folded
from ..._inputs.table import read_table
from ..._inputs.weights import read_weights
from ..._model.effects import Effects
from ..._model.levels import FACTOR_GRID, UNSEEN, Codes, LatentFactors
from ..._model.live import as_live
from ..._model.model import Model
from ..._model.raters import NEWTON_STEPS, TILT_GRID, Scales
from ..._utils.math import Array, starts_of
from ..._utils.record import record
from .history import EFFECT, RECENT, ROWS, absorb

ONE_AT_A_TIME = threading.Lock()  # hold it from reading a model until its successor is in place
_WEIGHT_RANGE = 1e-12, 1e12  # in rows; beyond, sums of them would not fit a model file


@record
class _Rows:
    """Some rows as a model reads them."""

    column: Callable[[int], Array]
    codes: Codes
    sums: Callable[[], Array]  # the ensemble's

    def where(self, kept: Array) -> "_Rows":
        return _Rows(
            lambda j: self.column(j)[kept],
            functools.cache(lambda j: self.codes(j)[kept]),
            lambda: self.sums()[kept],
        )


def updated(model: Model, X: Any, y: Any, sample_weight: Any, owner: str) -> Model:
    """The model after these rows. It is left as it was, and shares most of its memory."""
    check_rows_pair_up(X=X, y=y, sample_weight=sample_weight)
    baseline, clock = model.effects.baseline, model.effects.clock
    if baseline is None:
        raise ValueError(
            "This model was saved by an older orboost, without what update needs. Fit it again."
            if model.effects.levels and model.effects.levels[0].precision is None
            else "update needs a column of over 16 levels that differ, such as users or items, and "
            "this model has none. Fit it again with the new rows, or call recalibrate."
        )
    model, ranks = as_live(model), read_labels(y).ranks(model.classes)
    weights = read_weights(sample_weight, len(ranks))
    weights = baseline.class_factors[ranks] * (
        1 if weights is None else weights * baseline.weight_scale
    )
    kept = np.flatnonzero(weights)
    model, rows = _read(model, X, len(ranks), kept, owner)
    times = np.zeros(len(ranks))
    if clock is not None:
        times = np.where(
            np.isnan(rows.column(clock.feature)), clock.now, rows.column(clock.feature)
        )
        if np.isinf(times).any():
            raise ValueError(f"The time of row {np.isinf(times).argmax()} is infinite.")
        kept = kept[np.argsort(times[kept], kind="stable")]
    if not len(kept):
        return model
    rows, ranks, weights = rows.where(kept), ranks[kept], weights[kept].clip(*_WEIGHT_RANGE)
    targets = baseline.residuals(ranks, rows.column)
    effects = _absorb_effects(
        model.effects, rows.codes, targets - baseline.intercept, weights, times[kept]
    )
    factors = tuple(_absorb_factors(pair, rows.codes, targets, weights) for pair in effects.factors)
    model = replace(model, effects=replace(effects, factors=factors) if factors else effects)
    if model.scales is None:
        return model
    if clock is None:  # at the fit, a row's probabilities knew its level's other rows
        rows = _read(model, X, len(times), kept, owner)[1].where(kept)
    return replace(
        model, scales=_absorb_ranks(model.scales, rows, ranks, weights / baseline.row_weight)
    )


def _read(model: Model, X: Any, n_labels: int, kept: Array, owner: str) -> tuple[Model, _Rows]:
    """Read the rows, once the model has a code for each new level of those that are `kept`."""
    growing, schema = _growing_columns(model), model.schema
    quick = model.quick_block(X)
    if quick and len(quick[0]) == n_labels:
        block, codes = quick
        if not any(schema.unseen_code(j) in codes(j).tolist() for j in growing):
            return model, _Rows(block.T.__getitem__, codes, lambda: model.ensemble.sums(block))
    table = model.with_times(read_table(X))
    if table.n_rows != n_labels:
        raise ValueError(f"X has {table.n_rows} rows, but y has {n_labels} labels.")
    features = Features(table, schema, owner)
    for j in growing:
        rows = kept[features.level_codes(j)[kept] == schema.unseen_code(j)]
        if len(rows):
            coded, n_added = features.coded(j), schema.added[j].n if j in schema.added else 0
            by_folding: dict[str, Any] = {}  # two spellings of a new level add it once
            for code, n_rows in Counter(coded.codes[rows].tolist()).items():
                if n_rows > 1 or not is_remark(coded.levels[code]):  # as in a fit
                    by_folding.setdefault(folded(coded.levels[code]), coded.levels[code])
            new = list(by_folding.values())
            if j in schema.identifiers:
                new = [int(level) if level % 1 == 0 else level for level in new]
            schema = schema.with_added(j, new[: MAX_LEVELS - schema.unseen_code(j) - n_added])
    if schema is not model.schema:
        model, features = replace(model, schema=schema), Features(table, schema, owner)
    features = model.effects.extend(features)
    return model, _Rows(
        features.column, features.level_codes, lambda: model.ensemble.potential(features)
    )


def _growing_columns(model: Model) -> list[int]:
    """Those that take new levels. Not prose, nor a closed set, nor identifiers that never recur."""
    schema, effects = model.schema, model.effects
    used = {column.features[0] for column in effects.levels if column.pairs is None}
    used.update(
        *(pair.features for pair in effects.factors), model.scales.tilts if model.scales else ()
    )
    used -= {text.feature for text in effects.texts if not text.is_tags}
    is_open = (j for j in sorted(used) if j in schema.identifiers or not schema.has_few_levels(j))
    return [j for j in is_open if schema.unseen_code(j) > 1]


def _touched(codes: Array) -> tuple[Array, Array]:
    """The distinct codes, and each row's place among them."""
    if len(codes) == 1:
        return codes, np.zeros(1, np.intp)
    return np.unique(codes, return_inverse=True)


def _is_fixed(codes: Array, table: Array, has_time: bool = False) -> Array:
    """Whether each code is that of an unseen level; or, unless the fit was in time, a missing value."""
    unseen = len(table) + UNSEEN
    return codes == unseen if has_time else (codes == unseen) | (codes == unseen + 1)


def _absorb_effects(
    effects: Effects, codes: Codes, targets: Array, weights: Array, times: Array
) -> Effects:
    clock, levels = effects.clock, list[Any](effects.levels)
    touched, places = zip(*(_touched(column.codes(codes)) for column in levels), strict=True)
    starts = starts_of([len(entries) for entries in touched])
    states, is_fixed = np.zeros((starts[-1], RECENT.stop)), np.empty(starts[-1], bool)
    spans = list(map(slice, starts, starts[1:]))
    for column, entries, span in zip(levels, touched, spans, strict=True):
        states[span, EFFECT], states[span, ROWS] = (
            column.effects[entries],
            column.precision.rows[entries],
        )
        is_fixed[span] = _is_fixed(entries, column.effects, clock is not None)
        if clock is not None:
            states[span, RECENT] = column.recent[entries]
    rows = np.column_stack(places) + starts[:-1], targets, weights, times
    overall = absorb(levels, rows, clock, states, is_fixed)
    for place, (column, entries, span) in enumerate(zip(levels, touched, spans, strict=True)):
        state, precision = states[span], column.precision
        sizes = np.where(is_fixed[span], column.sizes[entries], precision.sizes(state[:, ROWS]))
        levels[place] = replace(
            column,
            effects=column.effects.with_rows(entries, state[:, EFFECT]),
            sizes=column.sizes.with_rows(entries, sizes),
            precision=replace(precision, rows=precision.rows.with_rows(entries, state[:, ROWS])),
            recent=column.recent and column.recent.with_rows(entries, state[:, RECENT]),
        )
    if clock is not None:
        clock = replace(clock, now=max(clock.now, float(times[-1])), level=float(overall[-1]))
    return replace(effects, levels=tuple(levels), clock=clock)


def _absorb_factors(pair: LatentFactors, codes: Codes, targets: Array, weights: Array) -> Any:
    touched, places = zip(*(_touched(codes(j)) for j in pair.features), strict=True)
    tables: list[Any] = [*pair.means, *pair.variances]
    means, variances = (
        np.vstack([side[0][touched[0]], side[1][touched[1]]], dtype=np.float64)
        for side in (pair.means, pair.variances)
    )
    n_first = len(touched[0])
    is_fixed = np.concatenate(list(map(_is_fixed, touched, pair.means))).view(np.uint8)
    rows = np.column_stack([places[0], places[1] + n_first])
    _core.absorb_factors(rows, targets, weights, pair.noise, means, variances, is_fixed)
    means = np.rint(means * FACTOR_GRID) / FACTOR_GRID
    new = means[:n_first], means[n_first:], variances[:n_first], variances[n_first:]
    tables = [table.with_rows(touched[i % 2], new[i]) for i, table in enumerate(tables)]
    return replace(pair, means=tuple(tables[:2]), variances=tuple(tables[2:]))


def _absorb_ranks(scales: Scales, rows: _Rows, ranks: Array, weights: Array) -> Scales:
    """Add the rows to their levels' observed and expected ranks, and fit those levels' tilts again."""
    chances, columns = scales.link.probabilities(rows.sums()), dict[int, Any](scales.tilts)
    for j, column in columns.items():
        entries, places = _touched(rows.codes(j))
        counted = np.where(_is_fixed(entries, column.values)[places], 0, weights)
        observed, expected, tilts = (
            table[entries].astype(np.float64)
            for table in (column.observed, column.expected, column.values)
        )
        np.add.at(observed, (places, ranks), counted)
        np.add.at(expected, places, chances * counted[:, None])
        _core.fit_tilts(observed, expected, column.precision, tilts, NEWTON_STEPS)
        columns[j] = replace(
            column,
            values=column.values.with_rows(entries, np.rint(tilts * TILT_GRID) / TILT_GRID),
            observed=column.observed.with_rows(entries, observed),
            expected=column.expected.with_rows(entries, expected),
        )
    return replace(scales, tilts=columns)

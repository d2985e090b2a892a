"""Taking new labelled rows into what a model knows of each level. The trees stay as they are."""

import functools
import threading
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from ..._inputs.columns import TIME
from ..._inputs.features import Features
from ..._inputs.labels import read_labels
from ..._inputs.learn_schema import is_remark
from ..._inputs.pairing import check_rows_pair_up
from ..._inputs.schema import MAX_LEVELS
from ..._inputs.spellings import folded
from ..._inputs.table import read_table
from ..._inputs.weights import read_weights
from ..._model.adjustments.base import Adjustment
from ..._model.effects.base import ByRole, Effects, rows_of
from ..._model.model import Model
from ..._model.part import NewRows, Rows
from ..._utils.math import Array

ONE_AT_A_TIME = threading.Lock()  # hold it from reading a model until its successor is in place
_YEAR = 366 * 86_400.0  # in seconds
_WEIGHT_RANGE = 1e-12, 1e12  # in rows; beyond, sums of them would not fit a model file


def updated(model: Model, X: Any, y: Any, sample_weight: Any, owner: str) -> Model:
    """The model after these rows. It is left as it was, and shares most of its memory."""
    check_rows_pair_up(X=X, y=y, sample_weight=sample_weight)
    baseline = model.effects.baseline
    time_feature = model.effects.time_feature
    if baseline is None:
        raise ValueError(
            "This model was saved by an older orboost, without what update needs. Fit it again."
            if any(effect.tables for effect in model.effects) and not model.effects.have_variance
            else "update needs a column of over 16 levels that differ, such as users or items, and "
            "this model has none. Fit it again with the new rows, or call recalibrate."
        )
    model = model.as_live()
    ranks = read_labels(y).ranks(model.classes)
    weights = read_weights(sample_weight, len(ranks))
    weights = baseline.class_factors[ranks] * (
        1 if weights is None else weights * baseline.weight_scale
    )
    kept = np.flatnonzero(weights)
    model, rows, sums = _read(model, X, len(ranks), kept, owner)
    times = np.zeros(len(ranks))
    usual_pause = 0.0
    if time_feature is not None:
        times = rows.column(time_feature).astype(np.float64)
        if np.isinf(times).any():
            raise ValueError(f"The time of row {np.isinf(times).argmax()} is infinite.")
        times[np.isnan(times)] = model.effects.now
        usual_pause = _YEAR if model.schema.kinds[time_feature] == TIME else 0.0
        kept = kept[np.argsort(times[kept], kind="stable")]
    if not len(kept):
        return model
    rows = rows.where(kept)

    @functools.cache
    def read_again() -> tuple[Rows, Callable[[], Array]]:
        _, again, new_sums = _read(with_effects, X, len(times), kept, owner)
        return again.where(kept), new_sums

    def sums_so_far() -> Array:
        # At a fit that is not in time, a row's probabilities knew its level's other rows.
        read, ensemble_sums = read_again() if time_feature is None else (rows, sums)
        moved = ensemble_sums()[kept]
        for adjustment in adjustments:
            moved = adjustment.potential(moved, read)
        return moved

    new = NewRows(
        rows=rows, ranks=ranks[kept], weights=weights[kept].clip(*_WEIGHT_RANGE),
        row_weight=baseline.row_weight, times=times[kept], usual_pause=usual_pause,
        targets=baseline.residuals(ranks[kept], rows.column), intercept=baseline.intercept,
        as_updated=lambda: _with_derived(rows, with_effects.effects), sums=sums_so_far,
    )  # fmt: skip
    effects = tuple(effect.update(new) for effect in model.effects)
    with_effects = replace(model, effects=model.effects.with_parts(effects))
    adjustments: list[Adjustment] = []
    for adjustment in model.adjustments:
        adjustments.append(adjustment.update(new))
    return replace(with_effects, adjustments=tuple(adjustments))


def _with_derived(rows: Rows, effects: Effects) -> Rows:
    """The rows with the additive columns that these effects give them."""
    values = ByRole()
    for effect in effects:
        values |= effect.additive_values(rows)
    by_index = {effects.indices[key]: column for key, column in values.items()}
    return Rows(by_index.__getitem__, rows.codes)


def _read(
    model: Model, X: Any, n_labels: int, kept: Array, owner: str
) -> tuple[Model, Rows, Callable[[], Array]]:
    """Read the rows, once the model has a code for each new level of those that are `kept`.

    Also returns a way to get the ensemble's sums.
    """
    growing = _growing_columns(model)
    schema = model.schema
    quick = model.quick_block(X)
    if quick and len(quick[0]) == n_labels:
        block, read = quick
        if not any(schema.unseen_code(j) in read.codes(j).tolist() for j in growing):
            return model, read, lambda: model.ensemble.sums(block)
    table = model.with_times(read_table(X))
    if table.n_rows != n_labels:
        raise ValueError(f"X has {table.n_rows} rows, but y has {n_labels} labels.")
    features = Features(table, schema, owner)
    for j in growing:
        rows = kept[features.level_codes(j)[kept] == schema.unseen_code(j)]
        if len(rows):
            coded = features.coded(j)
            n_added = schema.added[j].n if j in schema.added else 0
            by_folding: dict[str, Any] = {}  # two spellings of a new level add it once
            for code, n_rows in Counter(coded.codes[rows].tolist()).items():
                if n_rows > 1 or not is_remark(coded.levels[code]):  # as in a fit
                    by_folding.setdefault(folded(coded.levels[code]), coded.levels[code])
            new = list(by_folding.values())
            if j in schema.identifiers:
                new = [int(level) if level % 1 == 0 else level for level in new]
            schema = schema.with_added(j, new[: MAX_LEVELS - schema.unseen_code(j) - n_added])
    if schema is not model.schema:
        model = replace(model, schema=schema)
        features = Features(table, schema, owner)
    features = model.effects.extend(features)
    return model, rows_of(features), lambda: model.ensemble.potential(features)


def _growing_columns(model: Model) -> list[int]:
    """Those that take new levels. Not prose, nor a closed set, nor identifiers that never recur."""
    schema = model.schema
    effects = model.effects
    tables = (table for part in model.parts for table in part.tables)
    used = {table.features[0] for table in tables if table.pairs is None}
    used -= {j for j, read_as in effects.read_as.items() if read_as == "prose"}
    is_open = (j for j in sorted(used) if j in schema.identifiers or not schema.has_few_levels(j))
    return [j for j in is_open if schema.unseen_code(j) > 1]

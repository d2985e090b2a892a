"""Measuring what each column adds to a fitted model's log-odds, which an unknown value takes away."""

from dataclasses import replace

import numpy as np

from .._inputs.features import Features
from .._model.adjustments.unknowns import VARIANCE_GRID, Unknowns, are_missing
from .._model.calibration import Source
from .._model.explain import importances
from .._model.model import Model
from .._utils.math import Array
from .data.dataset import Dataset

_SAMPLED_ROWS = 1000  # that tell how often a column is missing
_USUAL_SHARE = 0.02  # of unknown values, from which the held-out rows vouch for them
# So many of the most important columns are watched. The first few are measured, on a sixteenth of
# the sample and at least so many rows, and the rest are taken in proportion to their importance.
_MOST_WATCHED = 256
_MOST_MEASURED = 16
_MEASURED_SHARE = 16
_FEWEST_MEASURED_ROWS = 32
_WIDEST_SPARSE = (
    1000  # columns; a wider sparse matrix holds counts or flags, which are never missing
)
_LEAST_VARIANCE = 0.01  # of the log-odds; less would change no probability by a thousandth


def with_unknowns(model: Model, data: Dataset) -> Model:
    """The model, which now widens the probabilities of a row with an unknown value."""
    if model.calibration.source is Source.NONE:
        return model
    shares = _importances(model)
    if model.blend is not None and model.effects.have_variance:  # it widens by its levels already
        shares[
            [j for effect in model.effects for table in effect.tables for j in table.features]
        ] = 0
    if model.effects.time_feature is not None:  # a row with no time is of the present
        shares[model.effects.time_feature] = 0
    watched = np.argsort(-shares, kind="stable")[: min(np.count_nonzero(shares), _MOST_WATCHED)]
    if not len(watched):
        return model
    sample = data.sample_of(data.train, _SAMPLED_ROWS / data.train.n_rows).features
    if sample.is_sparse and sample.n_columns > _WIDEST_SPARSE:
        return model
    step = max(min(_MEASURED_SHARE, sample.n_rows // _FEWEST_MEASURED_ROWS), 1)
    rows = model.features(sample.table.take(np.arange(0, sample.n_rows, step)), data.owner)

    measured, others = np.split(watched, [_MOST_MEASURED])
    changes = _mean_squared_changes(model, rows, measured.tolist())
    by_share = changes.max(axis=1).sum() / shares[measured].sum()
    variances = np.vstack([changes, np.outer(shares[others], [by_share, by_share])])
    variances *= model.link.slope**2
    variances *= [_surprises(model, sample, j) for j in watched.tolist()]
    variances = np.rint(variances * VARIANCE_GRID) / VARIANCE_GRID * (variances >= _LEAST_VARIANCE)
    kept = np.flatnonzero(variances.any(axis=1))
    if not len(kept):
        return model
    unknowns = Unknowns(watched[kept].astype(np.int64), variances[kept, 0], variances[kept, 1])
    return replace(model, adjustments=(*model.adjustments, unknowns))


def _importances(model: Model) -> Array:
    if model.blend is not None:
        return model.blend.importances.copy()
    return model.effects.by_feature(importances(model.ensemble, model.effects.width))


def _mean_squared_changes(model: Model, rows: Features, columns: list[int]) -> Array:
    """For each column, of the rows' potentials when its value is made missing, and when it is new."""
    known = np.ascontiguousarray(rows.block(0, rows.n_rows), np.float64)
    with_effects = {j for column in model.effects.columns for j in column.features}
    potential = model.ensemble.sums(known)
    changes = np.zeros((len(columns), 2))
    for place, j in enumerate(columns):
        values = [np.nan, model.schema.unseen_code(j)] if j in model.schema.levels else [np.nan]
        for side, value in enumerate(values):
            changed = rows.with_value(j, value)
            if j in with_effects:
                block = model.effects.extend(changed).block(0, rows.n_rows)
            else:
                block = known.copy()
                block[:, j] = changed.column(j)
            changes[place, side] = np.mean((model.ensemble.sums(block) - potential) ** 2)
    return changes


def _surprises(model: Model, sample: Features, j: int) -> tuple[float, float]:
    """How unlike the held-out rows a missing value is, and how unlike a new one, from 0 to 1."""
    schema = model.schema
    effects = model.effects
    if j not in schema.levels or j in effects.word_features:
        is_missing = are_missing(sample.column, effects, j)
        if_new = 0.0
    else:
        beyond = sample.level_codes(j) - schema.unseen_code(j)
        is_missing = beyond == 1
        if_new = _surprise(beyond == 0)
        for table in (table for effect in effects for table in effect.tables):
            if table.features == (j,) and "rows" in table.arrays:
                by_level = table["rows"][: table.n_levels].astype(np.float64)
                # A level with one row is new to the fold that holds that row out.
                if_new *= by_level[by_level > 1].sum() / max(by_level.sum(), 1)
    return _surprise(is_missing), if_new


def _surprise(is_unknown: Array) -> float:
    return max(1 - float(is_unknown.mean()) / _USUAL_SHARE, 0)

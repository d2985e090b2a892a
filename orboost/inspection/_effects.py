"""Partial dependence: what the model says of some rows when one feature is set to each value."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._inputs.columns import ORDERED, TIME, Coded, library_of, object_array
from .._inputs.features import Features
from .._inputs.schema import Schema
from .._inputs.table import as_array, read_table
from .._model.prediction import Prediction
from .._utils.math import Array, midpoints
from .._utils.record import record
from ._models import estimator_in, feature_names

_AVERAGED_ROWS = 500
_MOST_NUMBERS = 60
_MOST_LEVELS = 100


_ANY_VALUE = "(any value)"
_SINGLE_VALUE = "(a value that occurs once)"


class NothingToVary(ValueError):
    """The feature has no effect that could be drawn."""


@record
class Dial:
    """A feature of X, and a way to give some rows the value that one row has."""

    name: str
    kind: str | None
    column: Array  # numbers or codes, and NaN where missing
    levels: list[Any] | None
    predict: Callable[[int], Prediction]


def effects(model: Any, X: Any, feature: int | str) -> dict[str, Array]:
    """What the model predicts, on average over up to 500 rows of X, at each value of one feature.

    The feature is given by name or number. That of a pipeline is a column of X, or else the name of
    one that its steps make. The result is a dict of arrays:

    - "value": up to 60 numbers or the 100 commonest levels, and last a missing value if X has one.
    - "rows": how many rows of X have that value, or for numbers are nearest to it.
    - "log_odds": of a higher rank, centred on those rows. A difference is a log odds ratio.
    - "proba": each rank's probability, shape (values, K).
    - "mean_rank": the expected rank, counted from 0.
    """
    swept = sweep(find_dial(model, X, feature), _MOST_LEVELS)
    del swept["potential"]
    return swept


def sweep(dial: Dial, most_levels: int) -> dict[str, Array]:
    """The effects, and the mean "potential" at each value."""
    sources, counts = _choose_rows(dial, most_levels)
    predictions = [dial.predict(row) for row in sources.tolist()]
    probabilities = np.array(
        [prediction.probabilities().mean(axis=0) for prediction in predictions]
    )
    at_most = np.average(np.cumsum(probabilities, axis=1)[:, :-1], axis=0, weights=counts)
    # The boundaries differ only by corrections and shifts. Those that few rows are near count little.
    logits = np.array([prediction.logits().mean(axis=0) for prediction in predictions])
    log_odds = -np.average(logits, axis=1, weights=np.maximum(at_most * (1 - at_most), 1e-300))
    return {
        "value": _shown(dial, dial.column[sources]),
        "rows": counts,
        "log_odds": log_odds - np.average(log_odds, weights=counts),
        "proba": probabilities,
        "mean_rank": (probabilities * np.arange(probabilities.shape[1])).sum(axis=1),
        "potential": np.array([prediction.potential.mean() for prediction in predictions]),
    }


def _choose_rows(dial: Dial, most_levels: int) -> tuple[Array, Array]:
    """A row for each value to try, and how many rows it stands for."""
    is_missing = np.isnan(dial.column)
    present = np.flatnonzero(~is_missing)
    values, firsts, counts = np.unique(dial.column[present], return_index=True, return_counts=True)
    kept = np.flatnonzero(np.isfinite(values))
    if not len(kept):
        raise NothingToVary(f"X has no value of the feature {dial.name!r} that can be varied.")
    if dial.levels is not None and dial.kind != ORDERED:
        kept = np.argsort(-counts, kind="stable")[:most_levels]
        counts = counts[kept]
    else:
        if len(kept) > _MOST_NUMBERS:
            shares = np.linspace(0.01, 0.99, _MOST_NUMBERS) * counts[kept].sum()
            kept = kept[np.unique(np.cumsum(counts[kept]).searchsorted(shares))]
        nearest = midpoints(values[kept[:-1]], values[kept[1:]]).searchsorted(values)
        counts = np.bincount(nearest, counts).astype(np.intp)
    rows = present[firsts[kept]]
    if is_missing.any():
        return np.append(rows, is_missing.argmax()), np.append(counts, is_missing.sum())
    return rows, counts


def _shown(dial: Dial, values: Array) -> Array:
    if dial.levels is not None:
        return object_array([dial.levels[int(v)] if v == v else None for v in values.tolist()])
    return np.rint(values * 1e6).astype("M8[us]") if dial.kind == TIME else values


def _some_rows(n_rows: int) -> Array:
    return np.sort(np.random.default_rng(0).permutation(n_rows)[:_AVERAGED_ROWS])


def find_dial(model: Any, X: Any, feature: int | str) -> Dial:
    estimator, seen = estimator_in(model, X)
    fitted = estimator._settled
    table = read_table(seen)
    table = fitted.with_times(table)
    names = feature_names(model, fitted.schema)
    if seen is not X and (not isinstance(feature, str) or feature in (read_table(X).names or ())):
        return _pipeline_dial(model, X, feature)
    is_made = seen is not X and feature in names
    j = names.index(str(feature)) if is_made else fitted.schema.locate(feature, "feature")
    if fitted.effects.read_as.get(j) == "prose":
        raise NothingToVary(
            f"The feature {feature!r} is prose, which has no value that can be varied."
        )
    schema = fitted.schema
    owner = type(estimator).__name__
    features, some = (
        Features(rows, schema, owner) for rows in (table, table.take(_some_rows(table.n_rows)))
    )
    column = features.column(j).astype(np.float64)
    levels = schema.levels.get(j)
    if levels is not None:
        column = np.where((codes := features.level_codes(j)) < len(levels), codes, np.nan)
    settings = column
    if levels is not None and np.isnan(column).all():
        # The model has none of these levels, as of an identifier, so they are all alike to it.
        column = np.where(features.level_codes(j) == len(levels), 0, np.nan)
        levels = [_ANY_VALUE]
        settings = np.where(np.isnan(column), np.nan, schema.unseen_code(j))

    def predict(row: int) -> Prediction:
        return Prediction.of(fitted, fitted.effects.extend(some.with_value(j, settings[row])), 1)

    return Dial(names[j], schema.kinds[j], column, levels, predict)


def _pipeline_dial(model: Any, X: Any, feature: int | str) -> Dial:
    table = read_table(X)
    schema = Schema(table.names, table.kinds, {}, {})
    j = schema.locate(feature, "feature")
    data = table.column(j).data
    kind = table.kinds[j]
    rows = _some_rows(table.n_rows)
    levels = None
    if isinstance(data, Coded):
        levels = data.levels
        kind = ORDERED if data.ordered else kind
        codes = np.arange(len(levels))
        if not data.ordered:  # a value that occurs once, as a name or a remark does, is not shown
            is_single = np.bincount(data.codes[data.codes >= 0], minlength=len(levels)) == 1
            codes = np.where(is_single, len(levels), codes)
            levels = [*levels, _SINGLE_VALUE]
        data = data.translate(codes)

    def predict(row: int) -> Prediction:
        estimator, seen = estimator_in(model, _with_cell(X, rows, j, row))
        return estimator._prediction(seen)

    return Dial(feature_names(None, schema)[j], kind, data.astype(np.float64), levels, predict)


def _with_cell(X: Any, rows: Array, j: int, source: int) -> Any:
    """Some rows, in X's own library and types, with the source row's value in column j."""
    sources = np.full(len(rows), source)
    library = library_of(X)
    if library == "pandas":
        some = X.iloc[rows].copy()
        some.isetitem(j, X.iloc[sources, j].array)
    elif library == "polars":
        some = X[rows].with_columns(X.to_series(j).gather(sources))
    elif library == "scipy":
        some = X.tocsr()[rows].tolil()
        some[:, j] = X.tocsr()[source, j]
        return some.tocsr()
    else:
        some = as_array(X, "X")[rows]
        some[:, j] = as_array(X, "X")[source, j]
    return some

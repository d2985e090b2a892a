"""Reading a new file's columns as a model had them."""

from typing import Any

import numpy as np

from .._inputs.columns import CATEGORY, NUMBER, TIME
from .._inputs.schema import PARSED, Schema
from .._model.model import Model
from .._utils.warn import warn
from .column_forms import Reader, fact_in
from .column_values import TRUTH, Wanted
from .dates import USUAL_FIRST_YEAR, first_year_around
from .numbers import is_number
from .rows import FileRows


def names_of(schema: Schema) -> list[str]:
    """A model that was fitted on an array calls its columns x0, x1, ..."""
    return list(map(str, schema.names or (f"x{j}" for j in range(schema.n_features))))


class FeatureReader:
    """Gives each block of a file as the X that a model takes. `others` are columns with other roles."""

    def __init__(self, model: Model, first: FileRows, others: set[int | None]) -> None:
        self._schema = model.schema
        self._indices = _indices(model, first, others)
        self._reader = Reader({j: _wanted(model, k) for k, j in self._indices.items()})

    def read(self, rows: FileRows) -> dict[Any, Any]:
        values = self._reader.read(rows)
        blank = np.full(len(rows), np.nan)
        names = self._schema.names or range(self._schema.n_features)
        indices = map(self._indices.get, range(len(names)))
        return {n: blank if j is None else values[j] for n, j in zip(names, indices, strict=True)}


def _indices(model: Model, rows: FileRows, others: set[int | None]) -> dict[int, int]:
    """The file's column for each of the model's. One that it never used may be absent, as may a time."""
    schema = model.schema
    names = names_of(schema)
    if not schema.text_names and any(rows.find(name) is None for name in names):
        indices = [j for j, name in enumerate(rows.names) if name and j not in others]
        if len(indices) != len(names) or all(is_number(rows.names[j]) for j in indices):
            raise ValueError(
                f"The model's columns have no names, so the file needs a header with {len(names)} "
                f"features in the model's order, or with the names {names[0]} to {names[-1]}."
            )
        warn("The model's columns have no names, so the file's are taken in their order.")
        return dict(enumerate(indices))
    optional = {k for k, kind in enumerate(schema.kinds) if kind is None}
    if model.effects.time_feature is not None:
        optional.add(model.effects.time_feature)
    needed = [k for k, name in enumerate(names) if k not in optional or rows.find(name) is not None]
    indices = rows.locate([names[k] for k in needed], "the model needs")
    if len(set(indices)) < len(indices):
        raise ValueError("The model has columns whose names differ only in case or spaces.")
    return dict(zip(needed, indices, strict=True))


def _wanted(model: Model, k: int) -> Wanted:
    schema = model.schema
    kind = schema.kinds[k]
    levels = schema.levels.get(k, [])
    if levels and all(isinstance(level, bool) for level in levels):
        kind = TRUTH
    elif schema.has(k, PARSED) and kind != TIME:  # the model reads its text, as it did in the fit
        kind = CATEGORY
    elif kind is None or k in schema.levels:
        kind = NUMBER if kind and schema.holds_text[k] == {False} else CATEGORY
    form = schema.forms[k] if schema.forms else ""
    first_year = fact_in(form, "years from") or (
        _first_year(model, k) if kind == TIME else USUAL_FIRST_YEAR
    )
    return Wanted(kind, form, levels, tidies=schema.forms is not None, first_year=int(first_year))


def _first_year(model: Model, k: int) -> int:
    """Two-digit years are taken to lie around the dates at which the model cuts or centres a column."""
    ensemble = model.ensemble
    inputs = np.concatenate([ensemble.ridge.inputs, ensemble.linear.inputs])
    seconds = np.append(
        ensemble.trees.cut[ensemble.trees.feature == k], inputs["center"][inputs["feature"] == k]
    )
    return first_year_around(seconds[np.abs(seconds) < 1e12].astype("M8[s]"))

"""What a model knows of its columns: their names, their kinds and their categories."""

import re
import warnings
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from .. import _core
from .._utils.math import Array
from .._utils.record import record
from .columns import CATEGORY, NUMBER
from .table import Table, describe

MAX_CATEGORIES = _core.MAX_BINS  # each has a bin of its own


@record
class Schema:
    """The columns that a model was fitted on."""

    names: list[Any] | None  # all text, or all integers
    kinds: list[str | None]  # None for a column that held only missing values
    levels: dict[int, list[Any]]  # of each categorical column, commonest first

    @property
    def n_features(self) -> int:
        return len(self.kinds)

    @property
    def text_names(self) -> list[str] | None:
        return self.names if self.names and isinstance(self.names[0], str) else None

    @cached_property
    def is_numeric(self) -> bool:
        return all(kind == NUMBER for kind in self.kinds)

    @cached_property
    def categorical(self) -> Array:
        return np.array([kind == CATEGORY for kind in self.kinds], dtype=bool)

    @cached_property
    def codes(self) -> dict[int, dict[Any, int]]:
        return {j: {v: code for code, v in enumerate(levels)} for j, levels in self.levels.items()}

    def locate(self, column: Any, parameter: str) -> int:
        """The number of a column that a parameter gives by name or by number."""
        if isinstance(column, str):
            if self.names is not None and column in self.names:
                return self.names.index(column)
        elif isinstance(column, int | np.integer) and 0 <= column < self.n_features:
            return int(column)
        known = (
            f"0 to {self.n_features - 1}" if self.text_names is None else shortlist(self.text_names)
        )
        raise ValueError(f"{parameter} names the column {column!r}, but the columns are {known}.")


def shortlist(values: Sequence[Any], most: int = 8) -> str:
    return ", ".join([repr(v) for v in values[:most]] + ["..."] * (len(values) > most))


def learn_schema(
    sample: Table, weights: Array | None, kinds: list[str | None], categorical_features: Any
) -> Schema:
    declared = _declared_categorical(Schema(sample.names, kinds, {}), categorical_features)
    kinds = [CATEGORY if j in declared else kind for j, kind in enumerate(kinds)]
    levels = {}
    for j in (j for j, kind in enumerate(kinds) if kind == CATEGORY):
        coded = sample.column(j).coded()
        counts = np.bincount(coded.codes.astype(np.intp) + 1, weights, len(coded.levels) + 1)[1:]
        levels[j] = _common_levels(coded.levels, counts)
        if j not in declared and not coded.declared:
            _warn_of_disguise(describe(sample.names, j), coded.levels, counts)
    return Schema(sample.names, kinds, levels)


def _declared_categorical(schema: Schema, given: Any) -> set[int]:
    if given is None or isinstance(given, str):
        return set()
    items = list(given)
    if items and all(isinstance(item, bool | np.bool_) for item in items):
        if len(items) != schema.n_features:
            raise ValueError(
                f"categorical_features is a mask of length {len(items)}, "
                f"but X has {schema.n_features} features."
            )
        return set(np.flatnonzero(items).tolist())
    return {schema.locate(item, "categorical_features") for item in items}


def _common_levels(levels: list[Any], counts: Array) -> list[Any]:
    """The commonest first. Those left out are pooled with missing values."""
    floor = 0.0
    if np.count_nonzero(counts) > MAX_CATEGORIES:
        floor = np.sort(counts)[-MAX_CATEGORIES - 1]
    kept = sorted(
        (-counts[place], isinstance(levels[place], str), levels[place])
        for place in np.flatnonzero(counts > floor).tolist()
    )
    return list(dict.fromkeys(level for *_, level in kept))


_DISGUISES = {
    "dates": re.compile(r"\s*(\d{4}([-/.])\d\d?\2\d\d?|\d\d?([-/.])\d\d?\3\d{4})([ T].*)?"),
    "numbers": re.compile(r"\s*[-+−$€£]?\s*[.,]?\d[\d.,'’\s]*([eE][-+]?\d+)?[%€]?\s*"),
}


def _warn_of_disguise(column: str, levels: list[Any], counts: Array) -> None:
    places = np.flatnonzero(counts)
    places = places[:: len(places) // 2000 + 1]
    values, counts = [levels[place] for place in places.tolist()], counts[places]
    texts = sorted(value for value in values if isinstance(value, str))
    for kind, pattern in _DISGUISES.items() if texts else ():
        fits = np.array([bool(pattern.fullmatch(str(value))) for value in values])
        if counts[fits].sum() >= 0.8 * counts.sum() or fits.mean() >= 0.9:
            example = next((text for text in texts if not parses_as_number(text)), texts[0])
            warnings.warn(
                f"{column} is nearly all {kind} but holds text such as {example!r}, so it is being "
                f"read as categories. Convert it to {kind}, or name it in categorical_features.",
                UserWarning,
                stacklevel=2,
            )
            return


def parses_as_number(text: Any) -> bool:
    try:
        return not np.isnan(float(text))
    except (TypeError, ValueError):
        return False

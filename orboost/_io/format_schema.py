"""The part of a model's document that describes its columns."""

from typing import Any

import numpy as np

from .. import _core
from .._inputs.columns import CATEGORY, DURATION, NUMBER, ORDERED, TIME
from .._inputs.schema import MAX_LEVELS, TRAITS, Schema
from .._utils.fields import Fields

_LONGEST_PLAIN_LIST = 2**16
_KINDS = {NUMBER, CATEGORY, ORDERED, TIME, DURATION, None}


def _pack(values: list[Any]) -> Any:
    """A long list as one text or one array, which costs the parser far less."""
    types = set(map(type, values)) if len(values) > _LONGEST_PLAIN_LIST else set()
    if types == {str} and (lines := "\n".join(values)).count("\n") < len(values):
        return lines
    if types == {float} or (types == {int} and max(map(abs, values)) < 2**63):
        return np.array(values, np.float64 if types == {float} else np.int64)
    return values


def _unpack(section: Fields, name: str, packed: Any, most: int) -> list[Any]:
    if isinstance(packed, str):
        packed = packed.split("\n", most)
    elif isinstance(packed, np.ndarray) and packed.ndim == 1:
        packed = packed.tolist()
    fits = type(packed) is list and set(map(type, packed)) <= {str, int, float, bool}
    fits = fits and len(set(packed)) == len(packed) <= most
    section.require(fits, name, f"must list up to {most:,} different plain values")
    return packed


def write_schema(schema: Schema) -> dict[str, Any]:
    return {
        "names": schema.names,
        "kinds": schema.kinds,
        "levels": [_pack(schema.levels[j]) for j in sorted(schema.levels)],
        "n_split": [schema.n_split[j] for j in sorted(schema.n_split)],
        "identifiers": [
            {"feature": j, "levels": _pack(levels)} for j, levels in schema.identifiers.items()
        ],
        "typical": [schema.typical.get(j) for j in sorted(schema.levels)],
        "traits": [sorted(schema.traits.get(j, ())) for j in range(schema.n_features)],
        "forms": schema.forms,
    }


def read_schema(section: Fields) -> Schema:
    kinds = section.items("kinds", None, str, type(None))
    section.require(kinds and set(kinds) <= _KINDS, "kinds", "is empty or holds an unknown kind")
    names = None if section.is_null("names") else section.items("names", len(kinds), str, int)
    fits = names is None or (len(set(names)) == len(kinds) and len(set(map(type, names))) == 1)
    section.require(fits, "names", "must be different, and of one type")
    coded = [j for j, kind in enumerate(kinds) if kind in (CATEGORY, ORDERED)]
    packed = section.items("levels", len(coded), list, str, np.ndarray, np.memmap)
    levels = {
        j: _unpack(section, "levels", values, MAX_LEVELS)
        for j, values in zip(coded, packed, strict=True)
    }
    unordered = [j for j in coded if kinds[j] == CATEGORY]
    n_split = dict(zip(unordered, section.items("n_split", len(unordered), int), strict=True))
    fits = all(0 <= n <= min(len(levels[j]), _core.MAX_BINS) for j, n in n_split.items())
    section.require(fits, "n_split", f"must be at most the levels, and at most {_core.MAX_BINS}")
    codes = section.items("typical", len(coded), int, type(None))
    typical = {j: code for j, code in zip(coded, codes, strict=True) if code is not None}
    fits = all(0 <= code < n_split.get(j, len(levels[j])) for j, code in typical.items())
    section.require(fits, "typical", "must be the codes of levels that are split on")
    identifiers = {}
    for entry in section.sections("identifiers"):
        j = entry.number("feature", int, 0, len(kinds) - 1)
        entry.require(kinds[j] == NUMBER, "feature", "must be a column of numbers")
        identifiers[j] = _unpack(entry, "levels", entry.get("levels", list, np.ndarray), MAX_LEVELS)
        entry.require(set(map(type, identifiers[j])) <= {int, float}, "levels", "must be numbers")
    traits = section.items("traits", len(kinds), list)
    fits = all(type(trait) is str and trait in TRAITS for some in traits for trait in some)
    section.require(fits, "traits", "holds an unknown one")
    by_column = {j: set(some) for j, some in enumerate(traits) if some or j in levels}
    forms = section.items("forms", len(kinds), str) if section.has("forms") else None
    return Schema(
        names, kinds, levels, n_split, identifiers, typical, traits=by_column, forms=forms
    )

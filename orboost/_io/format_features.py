"""The part of a model's document that describes its columns: the schema, and the effects."""

from typing import Any

import numpy as np

from .. import _core
from .._inputs.columns import CATEGORY, DURATION, NUMBER, ORDERED, TIME
from .._inputs.schema import MAX_LEVELS, Schema
from .._inputs.text import MAX_WORDS, Vocabulary
from .._model.effects import Effects, LevelEffects, TextEffects
from .fields import Fields

_LONGEST_PLAIN_LIST = 2**16
_KINDS = {NUMBER, CATEGORY, ORDERED, TIME, DURATION, None}
_EFFECT = (-1e6, 1e6)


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
    return Schema(names, kinds, levels, n_split)


def write_effects(effects: Effects) -> dict[str, Any]:
    texts = [
        {
            "feature": text.feature,
            "is_named": text.is_named,
            "words": text.vocabulary.words,
            "stems": text.vocabulary.stems,
            "pairs": text.vocabulary.pairs,
            "squares": text.squares,
            "coefficients": text.coefficients,
            "intercept": text.intercept,
        }
        for text in effects.texts
    ]
    levels = [
        {
            "feature": column.feature,
            "effects": column.effects,
            "sizes": column.sizes,
            "variance": column.variance,
        }
        for column in effects.levels
    ]
    return {"texts": texts, "levels": levels}


def read_effects(section: Fields, schema: Schema) -> Effects:
    texts = tuple(_read_text(item, schema) for item in section.sections("texts"))
    levels = tuple(_read_levels(item, schema) for item in section.sections("levels"))
    section.require(
        len({text.feature for text in texts}) == len(texts), "texts", "repeat a feature"
    )
    section.require(
        len({column.feature for column in levels}) == len(levels), "levels", "repeat one"
    )
    return Effects(schema.n_features, texts, levels)


def _read_feature(section: Fields, schema: Schema) -> int:
    feature = section.number("feature", int, 0)
    section.require(feature in schema.levels, "feature", "must be a column of categories")
    return feature


def _read_levels(section: Fields, schema: Schema) -> LevelEffects:
    feature = _read_feature(section, schema)
    shape = (len(schema.levels[feature]) + 1,)
    return LevelEffects(
        feature,
        section.array("effects", np.float32, shape, _EFFECT),
        section.array("sizes", np.float32, shape, _EFFECT),
        section.number("variance", float, 0),
    )


def _read_text(section: Fields, schema: Schema) -> TextEffects:
    words, stems = (
        _unpack(section, name, section.items(name, None, str), MAX_WORDS)
        for name in ("words", "stems")
    )
    pairs = section.array("pairs", np.int64, (None,), (0, len(stems) ** 2 - 1))
    section.require((np.diff(pairs) > 0).all(), "pairs", "must be in rising order")
    vocabulary = Vocabulary(words, stems, pairs)
    return TextEffects(
        _read_feature(section, schema),
        section.get("is_named", bool),
        vocabulary,
        section.array("squares", np.float32, (len(vocabulary),), (0, _EFFECT[1])),
        section.array("coefficients", np.float32, (len(vocabulary),), _EFFECT),
        section.number("intercept", float, *_EFFECT),
    )

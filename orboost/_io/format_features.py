"""The part of a model's document that describes its columns: the schema, and the effects."""

import sys
from dataclasses import replace
from typing import Any

import numpy as np

from .. import _core
from .._inputs.columns import CATEGORY, DURATION, NUMBER, ORDERED, TIME
from .._inputs.schema import MAX_LEVELS, TRAITS, Schema
from .._inputs.text import MAX_WORDS, Vocabulary
from .._model.clock import LAST, Clock
from .._model.effects import Effects, TextEffects
from .._model.levels import Baseline, LatentFactors, LevelEffects, Pairs, Precision
from .fields import LARGEST, Fields, write_fields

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


def write_effects(effects: Effects) -> dict[str, Any]:
    texts = [
        write_fields(text, "feature is_tags squares coefficients intercept")
        | write_fields(text.vocabulary, "words stems pairs")
        for text in effects.texts
    ]
    levels = [
        write_fields(column, "effects sizes variance recent")
        | {
            "features": list(column.features),
            "pairs": column.pairs and column.pairs.keys,
            "precision": column.precision
            and write_fields(column.precision, "rows penalty prior noise")
            | {"size_rule": np.array(column.precision.size_rule)},
        }
        for column in effects.levels
    ]
    factors = [
        {
            "sides": [
                {"means": means, "variances": variances}
                for means, variances in zip(pair.means, pair.variances, strict=True)
            ],
            "features": list(pair.features),
            "noise": pair.noise,
        }
        for pair in effects.factors
    ]
    return {
        "texts": texts,
        "levels": levels,
        "factors": factors,
        "baseline": effects.baseline and _write_baseline(effects.baseline),
        "clock": write_fields(effects.clock, "feature now unit level gain"),
    }


def _write_baseline(baseline: Baseline) -> dict[str, Any]:
    covariates = [
        {"column": j, "cuts": cuts, "effects": effects}
        for j, (cuts, effects) in baseline.covariates.items()
    ]
    fields = write_fields(baseline, "targets intercept class_factors weight_scale row_weight")
    return fields | {"covariates": covariates}


def read_effects(section: Fields, schema: Schema, n_ranks: int) -> Effects:
    texts = tuple(_read_text(item, schema) for item in section.sections("texts"))
    levels = tuple(_read_levels(item, schema) for item in section.sections("levels"))
    factors = tuple(_read_factors(item, schema) for item in section.sections("factors"))
    section.require(
        len({text.feature for text in texts}) == len(texts), "texts", "repeat a feature"
    )
    section.require(len({one.features for one in levels}) == len(levels), "levels", "repeat one")
    section.require(len({one.features for one in factors}) == len(factors), "factors", "repeat one")
    clock = _read_clock(section.section("clock"), schema) if section.has("clock") else None
    is_timed = [column.recent is not None and column.pairs is None for column in levels]
    section.require(all(is_timed) if clock else not any(is_timed), "levels", "must match the clock")
    effects = Effects(schema.n_features, texts, levels, factors, clock=clock)
    if not section.has("baseline"):
        return effects
    section.require(levels and all(one.precision for one in levels), "baseline", "must be null")
    return replace(
        effects, baseline=_read_baseline(section.section("baseline"), effects.width, n_ranks)
    )


def _read_clock(section: Fields, schema: Schema) -> Clock:
    feature, largest = section.number("feature", int, 0, schema.n_features - 1), sys.float_info.max
    section.require(feature not in schema.all_levels, "feature", "must hold times or numbers")
    return Clock(
        feature=feature,
        now=section.number("now", float, -largest, largest),
        unit=section.number("unit", float, 1e-300, largest),
        level=section.number("level", float, *_EFFECT),
        gain=section.number("gain", float, 0),
    )


def _read_baseline(section: Fields, width: int, n_ranks: int) -> Baseline:
    covariates = {}
    for item in section.sections("covariates"):
        cuts = item.array("cuts", np.float64, (None,), (-np.inf, np.inf))
        effects = item.array("effects", np.float64, (len(cuts) + 2,), _EFFECT)
        covariates[item.number("column", int, 0, width - 1)] = cuts, effects
    return Baseline(
        targets=section.array("targets", np.float64, (n_ranks,)),
        intercept=section.number("intercept", float, *_EFFECT),
        covariates=covariates,
        class_factors=section.array("class_factors", np.float64, (n_ranks,), (0, 1e100)),
        weight_scale=section.number("weight_scale", float, 0, 1e31),
        row_weight=section.number("row_weight", float, 1e-30),
    )


def _read_feature(section: Fields, schema: Schema) -> int:
    feature = section.number("feature", int, 0)
    section.require(feature in schema.levels, "feature", "must be a column of categories")
    return feature


def read_level_columns(section: Fields, schema: Schema, n: int | None) -> tuple[int, ...]:
    """The numbers of n different columns of levels."""
    features = section.items("features", n, int)
    fits = len(set(features) & set(schema.all_levels)) == len(features) > 0
    section.require(fits, "features", "must be different columns of levels")
    return tuple(features)


def _read_levels(section: Fields, schema: Schema) -> LevelEffects:
    features, pairs = read_level_columns(section, schema, 2 if section.has("pairs") else 1), None
    shape, precision = (schema.unseen_code(features[-1]) + 2,), None
    if section.has("pairs"):
        pairs = Pairs(section.array("pairs", np.int64, (None,)), radix=shape[0])
        shape, is_rising = (len(pairs.keys) + 2,), (np.diff(pairs.keys) > 0).all()
        section.require(len(pairs.keys) and is_rising, "pairs", "must be in rising order")
    if section.has("precision"):
        known = section.section("precision")
        precision = Precision(
            rows=known.array("rows", np.float32, shape, (0, LARGEST)),
            penalty=known.number("penalty", float, 1e-30),
            prior=known.number("prior", float, 1e-30),
            noise=known.number("noise", float, 0),
            size_rule=tuple(known.array("size_rule", np.float64, (3,), (0, LARGEST)).tolist()),
        )
    recent = (
        section.array("recent", np.float64, (*shape, LAST + 1), None)
        if section.has("recent")
        else None
    )
    fits = recent is None or (
        (np.abs(recent[:, :LAST]) < LARGEST).all() and not np.isinf(recent).any()
    )
    section.require(fits, "recent", "must be finite")
    return LevelEffects(
        features=features,
        effects=section.array("effects", np.float32, shape, _EFFECT),
        sizes=section.array("sizes", np.float32, shape, _EFFECT),
        variance=section.number("variance", float, 0),
        precision=precision,
        pairs=pairs,
        recent=recent,
    )


def _read_factors(section: Fields, schema: Schema) -> LatentFactors:
    features, sides = read_level_columns(section, schema, 2), section.sections("sides")
    section.require(len(sides) == 2, "sides", "must be two")
    width = max(sides[0].array("means", np.float32, (None, None)).shape[1], 1)
    means, variances = (
        tuple(
            side.array(name, np.float32, (schema.unseen_code(j) + 2, width), within)
            for side, j in zip(sides, features, strict=True)
        )
        for name, within in [("means", _EFFECT), ("variances", (0, _EFFECT[1]))]
    )
    return LatentFactors(features, means, variances, section.number("noise", float, 1e-30))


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
        vocabulary,
        section.array("squares", np.float32, (len(vocabulary),), (0, _EFFECT[1])),
        section.array("coefficients", np.float32, (len(vocabulary),), _EFFECT),
        section.number("intercept", float, *_EFFECT),
        section.get("is_tags", bool),
    )

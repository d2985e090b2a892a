"""The versions of the format, and the steps from each to the next. No step trusts its document."""

from typing import Any

import numpy as np

from .._utils.fields import Fields


def _from_version_1(document: dict[str, Any]) -> dict[str, Any]:
    """Version 2 adds derived columns, the ridge term, and how many levels the trees split on."""

    def features(section: Fields) -> dict[str, Any]:
        n_split = [len(levels) for levels in section.items("levels", None, list)]
        return section.as_dict() | {"n_split": n_split}

    whole = Fields(document)
    changed = {}
    if document.get("features") is not None:  # a pickled ReductionClassifier
        changed["features"] = features(whole.section("features"))
    if document.get("model") is not None:
        model = whole.section("model")
        changed["model"] = model.as_dict() | {
            "features": features(model.section("features")),
            "effects": {"texts": [], "levels": []},
            "ridge": None,
        }
    return document | changed


def _from_version_2(document: dict[str, Any]) -> dict[str, Any]:
    """Version 3 adds traits, identifiers, pairs, latent factors and tags. It tells a missing value from an
    unseen level, and keeps held-out depths in any model and not only in one that varies."""
    whole = Fields(document)
    changed = dict[str, Any]()
    if whole.has("features"):  # a pickled ReductionClassifier
        changed["features"] = _with_traits(whole.section("features"), [])
    if whole.has("model"):
        model = whole.section("model")
        depths = None
        if model.has("varying"):
            table = model.section("varying").section("depths")
            counts = table.array("counts", np.float64, (None, None))
            depths = table.as_dict() | {"observations": counts.sum(axis=0)}
        texts, levels = map(model.section("effects").sections, ("texts", "levels"))
        changed["model"] = model.as_dict() | {
            "features": _with_traits(model.section("features"), texts),
            "effects": {
                "texts": [text.as_dict() | {"is_tags": False} for text in texts],
                "levels": [_with_missing_entry(column) for column in levels],
                "factors": [],
            },
            "depths": depths,
        }
    return document | changed


def _with_traits(features: Fields, texts: list[Fields]) -> dict[str, Any]:
    """The only traits that are known are those of the columns that were read as prose."""
    prose = {t.get("feature", int): "named" if t.get("is_named", bool) else "prose" for t in texts}
    kinds = enumerate(features.items("kinds", None, str, type(None)))
    traits = [
        [prose[j]] if j in prose else [] for j, kind in kinds if kind in ("category", "ordered")
    ]
    return features.as_dict() | {"identifiers": [], "traits": traits}


def _with_missing_entry(column: Fields) -> dict[str, Any]:
    tables = {name: column.array(name, np.float32, (None,)) for name in ("effects", "sizes")}
    longer = {name: np.append(table, table[-1:]) for name, table in tables.items()}
    return longer | {
        "features": [column.get("feature", int)],
        "variance": column.number("variance", float, 0),
    }


def _from_version_3(document: dict[str, Any]) -> dict[str, Any]:
    """Version 4 gives every column traits, and says what any model was trained and calibrated on.

    It also lists the effects and the adjustments, each with its kind.
    """
    whole = Fields(document)
    changed = dict[str, Any]()
    if whole.has("features"):  # a pickled ReductionClassifier
        changed["features"] = _with_every_columns_traits(whole.section("features"))
    if whole.has("model"):
        model = whole.section("model")
        changed["model"] = model.as_dict() | {
            "features": _with_every_columns_traits(model.section("features")),
            "calibrated_on": _calibration_source(model),
            "sketch": _sketch_of_run(model),
            **_as_parts(model),
        }
        if model.has("varying"):
            changed["model"]["varying"] = model.get("varying", dict) | {"holds_own_coverage": True}
    return document | changed


def _as_parts(model: Fields) -> dict[str, Any]:
    old = model.section("effects")
    is_timed = old.has("clock")
    effects = [
        text.as_dict() | {"kind": "text", "vocabulary": _picked(text, "words stems pairs")}
        for text in old.sections("texts")
    ]
    by_column = [_as_intercepts(column) for column in old.sections("levels")]
    if is_timed:
        effects.append({"kind": "recency", "by_column": by_column, "clock": old.get("clock", dict)})
    elif by_column:
        effects.append({"kind": "intercepts", "by_column": by_column})
    for pair in old.sections("factors"):
        first, second = _as_tables(pair, "sides", 2)
        sides = {"first": first, "second": second, "has_variance": not is_timed}
        effects.append({"kind": "factors"} | sides | _picked(pair, "noise"))
    adjustments = []
    if model.has("scales"):
        scales = model.section("scales")
        tables = _as_tables(scales, "columns", None)
        tilts = [{"table": table, "precision": table.get("precision")} for table in tables]
        adjustments.append(scales.as_dict() | {"kind": "response_style", "by_column": tilts})
    if model.has("widening"):
        widening = {"kind": "widening", "least_vouched": 0.0 if is_timed else 0.9, "slack": 0.0}
        adjustments.append(model.get("widening", dict) | widening)
    return {"effects": effects, "adjustments": adjustments} | _picked(old, "baseline")


def _picked(section: Fields, names: str) -> dict[str, Any]:
    return {name: section.as_dict().get(name) for name in names.split()}


def _as_intercepts(column: Fields) -> dict[str, Any]:
    table = _picked(column, "features pairs effects sizes recent")
    if column.has("precision"):
        table |= _picked(column.section("precision"), "rows")
    return {"table": table} | _picked(column, "variance precision")


def _as_tables(section: Fields, name: str, n: int | None) -> list[dict[str, Any]]:
    """Give each of some tables the one of the section's features that it is of."""
    tables = section.items(name, n, dict)
    features = section.items("features", len(tables), int)
    return [table | {"features": [j]} for table, j in zip(tables, features, strict=True)]


def _calibration_source(model: Fields) -> str:
    if model.is_null("held_out"):
        return "training"
    if model.has("by_eval_set"):
        return "eval_set" if model.get("by_eval_set", bool) else "folds"
    has_eval_set = model.has("history") and model.section("history").has("eval_loss")
    return "eval_set" if has_eval_set else "folds"


def _sketch_of_run(model: Fields) -> dict[str, Any] | None:
    """Only a single run had one, and it did not record how often its rows were equal by chance."""
    if not (model.has("history") and model.section("history").has("seen")):
        return None
    keys = model.section("history").section("seen").get("sketch", np.ndarray)
    return {"keys": keys, "twin_share": 1.0}


def _with_every_columns_traits(features: Fields) -> dict[str, Any]:
    """Any key could be absent from a batch of records, so every column stays optional.

    Three traits only said that categories looked like something else, and are gone. A new
    category was read as a missing one, so no level is typical.
    """
    kinds = features.items("kinds", None, str, type(None))
    coded = [j for j, kind in enumerate(kinds) if kind in ("category", "ordered")]
    known = dict(zip(coded, features.items("traits", len(coded), list), strict=True))
    traits = [
        ["optional", *(t for t in known.get(j, ()) if t not in ("dates", "numbers", "vectors"))]
        for j in range(len(kinds))
    ]
    return features.as_dict() | {"traits": traits, "typical": [None] * len(coded)}


_UPGRADES = [_from_version_1, _from_version_2, _from_version_3]
FORMAT_VERSION = len(_UPGRADES) + 1


def upgrade(document: Any) -> Fields:
    """A model file's or a pickle's document, brought to the present format a version at a time."""
    version = Fields(document).number("format_version", int, 1)
    if version > FORMAT_VERSION:
        raise ValueError(
            f"it has the newer format version {version}, and this orboost reads up to "
            f"{FORMAT_VERSION}. Upgrade orboost"
        )
    for step in _UPGRADES[version - 1 :]:
        document = step(document)
    return Fields(document)

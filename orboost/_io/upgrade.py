"""The versions of the format, and the steps from each to the next. No step trusts its document."""

from typing import Any

import numpy as np

from .fields import Fields


def _from_version_1(document: dict[str, Any]) -> dict[str, Any]:
    """Version 2 adds derived columns, the ridge term, and how many levels the trees split on."""

    def features(section: Fields) -> dict[str, Any]:
        n_split = [len(levels) for levels in section.items("levels", None, list)]
        return section.as_dict() | {"n_split": n_split}

    whole, changed = Fields(document), {}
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
    """Version 3 keeps the held-out rows' depths in any model, and not only in one that varies."""
    if document.get("model") is None:
        return document
    model, depths = Fields(document).section("model"), None
    if model.has("varying"):
        table = model.section("varying").section("depths")
        counts = table.array("counts", np.float64, (None, None))
        depths = table.as_dict() | {"observations": counts.sum(axis=0)}
    return document | {"model": model.as_dict() | {"depths": depths}}


_UPGRADES = [_from_version_1, _from_version_2]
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

"""A model's effects and adjustments in its document. Each kind declares its own fields."""

from collections.abc import Iterable
from typing import Any, TypeVar

from .._model.adjustments.base import Adjustment
from .._model.declared import Known, Nullable, Record, read_record, write_record
from .._model.effects.base import Effect, Effects
from .._model.effects.baseline import Baseline
from .._model.part import KINDS, Part
from .._utils.fields import Fields

Kind = TypeVar("Kind", bound=Part)
_BASELINE = Nullable(Record(Baseline))


def write_parts(effects: Effects, adjustments: Iterable[Adjustment]) -> dict[str, Any]:
    return {
        "effects": [{"kind": part.KIND} | write_record(part) for part in effects],
        "baseline": _BASELINE.write(effects.baseline),
        "adjustments": [{"kind": part.KIND} | write_record(part) for part in adjustments],
    }


def _read_part(section: Fields, base: type[Kind], known: Known) -> Kind:
    kinds = tuple(name for name, cls in KINDS.items() if issubclass(cls, base))
    return read_record(KINDS[section.choice("kind", kinds)], section, known)


def read_effects(document: Fields, known: Known) -> Effects:
    parts = tuple(_read_part(section, Effect, known) for section in document.sections("effects"))
    effects = Effects(known.schema.n_features, parts, _BASELINE.read(document, "baseline", known))
    document.require(len(effects.indices) == len(effects.columns), "effects", "repeat a column")
    if effects.baseline is not None:
        fits = all(one.column < effects.width for one in effects.baseline.covariates)
        document.require(fits and effects.have_variance, "baseline", "does not match the effects")
    return effects


def read_adjustments(document: Fields, effects: Effects, known: Known) -> tuple[Adjustment, ...]:
    adjustments = []
    for section in document.sections("adjustments"):
        adjustments.append(_read_part(section, Adjustment, known))
        adjustments[-1].check_effects(effects, section)
    kinds = {adjustment.KIND for adjustment in adjustments}
    document.require(len(kinds) == len(adjustments), "adjustments", "repeat a kind")
    return tuple(adjustments)

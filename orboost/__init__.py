"""Ordinal regression by boosted thresholded ensembles."""

from importlib import import_module as _import_module
from types import ModuleType as _ModuleType

from ._boosting import ORBoost, RankBoost
from ._cv import ORBoostCV
from ._model_file import load
from ._thresholds import fit_thresholds
from ._version import __version__

__all__ = ["ORBoost", "ORBoostCV", "RankBoost", "__version__", "fit_thresholds", "load"]

# Pickles name a class by its module. This one is public, so private modules are free to move.
ORBoost.__module__ = ORBoostCV.__module__ = RankBoost.__module__ = __name__


def __getattr__(name: str) -> _ModuleType:
    if name in ("dask", "datasets", "metrics", "onnx", "plot", "reduction", "theory"):
        return _import_module(f".{name}", __name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

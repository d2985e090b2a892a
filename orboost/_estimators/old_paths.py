"""The private modules that pickles of version 0.1.0 name, as stand-ins for where things are now."""

import sys
from types import ModuleType

from .base import ThresholdedEnsemble
from .boosting import BoostingRun
from .sklearn_compat import Classifier, NotFittedError


def keep_old_paths(package_name: str) -> None:
    """Unpickling imports the package first, and then finds these in sys.modules."""
    package = sys.modules[package_name]
    contents = {
        "_base": [NotFittedError, Classifier],
        "_boosting": [BoostingRun, package.ORBoost, package.RankBoost],
        "_cv": [package.ORBoostCV],
        "_estimator": [ThresholdedEnsemble],
        "_model_file": [package.load],
        "_thresholds": [package.fit_thresholds],
    }
    for name, objects in contents.items():
        module = ModuleType(f"{package_name}.{name}")
        vars(module).update({item.__name__: item for item in objects})
        sys.modules[module.__name__] = module

"""The settings of one boosting run, and what "auto" means."""

from dataclasses import dataclass, replace
from typing import Any

from ._data import Dataset

LINEAR_LEARNERS = ("perceptron", "sigmoid", "smooth")
AUTOMATIC = ("n_estimators", "learning_rate", "subsample", "max_features", "max_depth")


@dataclass(frozen=True)
class Settings:
    loss: str = "all"
    learner: str = "tree"
    n_estimators: int = 2000
    learning_rate: float = 1.0
    subsample: float = 1.0
    max_features: float = 1.0
    max_depth: int = 6
    max_cuts: int = 255  # how many of a feature's cuts one symmetric tree may choose from
    min_samples_leaf: float = 1.0
    l2_regularization: float = 3.0
    seed: int = 0
    n_rows: int = 1
    search_rows: int = 2**62
    node_features: int = 8
    min_split_share: float = 0.0
    slope: float = 2.0
    tune: tuple = (0.5, 0.5, 0.8)


def automatic_settings(parameters: dict[str, Any], data: Dataset) -> Settings:
    """For a run with no early stopping. Size is summed weight, so a weight acts as a count."""
    learner = parameters["weak_learner"]
    if learner != "tree":
        return Settings(learner=learner, n_estimators=500)
    return Settings(n_estimators=500, learning_rate=0.05, subsample=0.7, max_features=0.7, max_cuts=32)


def apply_parameters(
    settings: Settings, parameters: dict[str, Any], data: Dataset, seed: int
) -> Settings:
    """Override automatic settings with those that the user gave."""
    given = {
        name: type(getattr(settings, name))(parameters[name])
        for name in AUTOMATIC
        if not isinstance(parameters[name], str)
    }
    if "max_features" in given:
        given["max_cuts"] = Settings.max_cuts
    for name in ("min_samples_leaf", "l2_regularization"):
        given[name] = float(parameters[name])
    given["min_samples_leaf"] *= data.train.unit
    given["l2_regularization"] *= data.train.unit
    return replace(settings, seed=seed, n_rows=data.train.n_rows, **given)


FAMILIES = {}


def family_settings(parameters: dict[str, Any], data: Dataset) -> dict[str, Settings]:
    return FAMILIES["f"](data)

"""The estimators' parameters: what each may be, and their checked values as one record."""

import numbers
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .. import _core
from .._model.measures import METRICS
from .._model.thresholds import COST_NAMES
from .._utils.checks import (
    AUTO,
    BOOLEAN,
    FRACTION,
    NONE,
    NOT_NEGATIVE,
    Allowed,
    integer,
    is_a,
    is_sequence,
    one_of,
)
from .._utils.record import record
from .specs import FAMILY_CHOICES, LEARNER_CHOICES, LOSS_CHOICES

_LIST = Allowed("a list", is_sequence)
_DICT = Allowed("a dict", lambda value: isinstance(value, Mapping))
_LEARNERS = Allowed(
    f"a list of different names from {FAMILY_CHOICES}",
    lambda value: (
        is_sequence(value)
        and all(map(one_of(*FAMILY_CHOICES).test, value))
        and 0 < len(value) == len(set(value))
    ),
)
_GROUPS = Allowed(
    "a list of sets of columns",
    lambda value: (
        is_sequence(value)
        and all(is_sequence(group) or isinstance(group, set | frozenset) for group in value)
    ),
)
_SPLITTER = Allowed(
    "a splitter or a list of (train, test) indices",
    lambda value: (
        not isinstance(value, str | bytes)
        and (hasattr(value, "split") or hasattr(value, "__iter__"))
    ),
)
_GENERATOR = Allowed(
    "a NumPy random generator",
    lambda value: isinstance(value, np.random.RandomState | np.random.Generator),
)

RULES: dict[str, tuple[Allowed, ...]] = {
    "loss": (one_of(*LOSS_CHOICES),),
    "weak_learner": (one_of(*LEARNER_CHOICES),),
    "weak_learners": (AUTO, _LEARNERS),
    "cv": (integer(2), _SPLITTER),
    "n_estimators": (AUTO, integer(1)),
    "learning_rate": (AUTO, FRACTION),
    "subsample": (AUTO, FRACTION),
    "max_features": (AUTO, FRACTION),
    "max_depth": (AUTO, integer(1, _core.MAX_DEPTH)),
    "min_samples_leaf": (NOT_NEGATIVE,),
    "l2_regularization": (NOT_NEGATIVE,),
    "max_bins": (NONE, integer(2, _core.MAX_BINS)),
    "cost": (one_of(None, *COST_NAMES), Allowed("a matrix", is_sequence)),
    "ranks": (NONE, Allowed("a list of the labels, lowest first", is_sequence)),
    "class_weight": (one_of(None, "balanced"), _DICT),
    "categorical_features": (one_of(None, "from_dtype"), _LIST),
    "text_features": (NONE, AUTO, _LIST),
    "time_feature": (NONE, Allowed("a column's name", lambda v: isinstance(v, str)), integer(0)),
    "monotonic_cst": (NONE, _LIST, _DICT),
    "interaction_cst": (one_of(None, "no_interactions", "pairwise"), _GROUPS),
    "early_stopping_rounds": (NONE, integer(1)),
    "eval_metric": (one_of(None, *METRICS),),
    "calibrate": (BOOLEAN,),
    "warm_start": (BOOLEAN,),
    "varying_thresholds": (BOOLEAN,),
    "n_jobs": (
        NONE,
        Allowed("a negative integer", lambda v: is_a(v, numbers.Integral) and v < 0),
        integer(1),
    ),
    "random_state": (
        NONE,
        integer(0, 2**64 - 1)._replace(words="an integer from 0 up"),
        _GENERATOR,
    ),
    "verbose": (BOOLEAN, integer(0)),
}


@record
class Parameters:
    """The checked parameters of any estimator. Those that it lacks keep the values here.

    A string in place of a number is "auto". _estimators/docstrings.py says what each one means.
    """

    loss: str = "pairs"  # RankBoost has no such parameter
    weak_learner: str = "tree"
    weak_learners: Sequence[str] = ()  # a single run has weak_learner instead
    cv: Any = 5
    n_estimators: int | str = "auto"
    learning_rate: float | str = "auto"
    subsample: float | str = "auto"
    max_features: float | str = "auto"
    max_depth: int | str = "auto"
    min_samples_leaf: float = 1
    l2_regularization: float = 3.0
    max_bins: int | None = _core.MAX_BINS
    cost: Any = None
    ranks: Any = None
    class_weight: Any = None
    categorical_features: Any = None
    text_features: Any = None
    time_feature: Any = None
    monotonic_cst: Any = None
    interaction_cst: Any = None
    early_stopping_rounds: int | None = None
    eval_metric: str | None = None
    calibrate: bool = True
    warm_start: bool = False
    varying_thresholds: bool = False
    n_jobs: int | None = None
    random_state: Any = 0
    verbose: bool | int = False


def resolve_seed(random_state: Any) -> int:
    """None draws a fresh seed, and leaves NumPy's global generator alone."""
    if isinstance(random_state, numbers.Integral):
        return int(random_state)
    source = np.random.default_rng() if random_state is None else random_state
    return int.from_bytes(source.bytes(7), "little")

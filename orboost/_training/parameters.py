"""What each parameter may be."""

import numbers
from collections.abc import Mapping
from typing import Any

import numpy as np

from .. import _core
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
from .specs import LEARNER_CHOICES, LOSS_CHOICES

_LIST = Allowed("a list", is_sequence)
_DICT = Allowed("a dict", lambda value: isinstance(value, Mapping))
_LEARNERS = Allowed(
    f"a list of different names from {LEARNER_CHOICES}",
    lambda value: (
        is_sequence(value)
        and all(map(one_of(*LEARNER_CHOICES).test, value))
        and 0 < len(value) == len(set(value))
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
    "monotonic_cst": (NONE, _LIST, _DICT),
    "early_stopping_rounds": (NONE, integer(1)),
    "warm_start": (BOOLEAN,),
    "n_jobs": (NONE, Allowed("-1", lambda v: is_a(v, numbers.Integral) and v == -1), integer(1)),
    "random_state": (
        NONE,
        integer(0, 2**64 - 1)._replace(words="an integer from 0 up"),
        _GENERATOR,
    ),
    "verbose": (BOOLEAN, integer(0)),
}


def resolve_seed(random_state: Any) -> int:
    """None draws a fresh seed, and leaves NumPy's global generator alone."""
    if isinstance(random_state, numbers.Integral):
        return int(random_state)
    source = np.random.default_rng() if random_state is None else random_state
    return int.from_bytes(source.bytes(7), "little")

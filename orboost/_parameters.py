"""What each parameter may be."""

import numbers
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from ._thresholds import COST_NAMES

LOSSES = ("all", "lr", "logit")
WEAK_LEARNERS = ("tree", "stump", "perceptron", "sigmoid")
MAX_DEPTH = 12


class Allowed(NamedTuple):
    words: str
    test: Callable[[Any], bool]


def one_of(*choices: Any) -> Allowed:
    return Allowed(
        " or ".join(map(repr, choices)),
        lambda value: (value is None or isinstance(value, str)) and value in choices,
    )


def _is(value: Any, kind: type) -> bool:
    return isinstance(value, kind) and not isinstance(value, bool)


def integer(low: int, high: int | None = None) -> Allowed:
    return Allowed(
        f"an integer from {low} " + (f"to {high}" if high else "up"),
        lambda value: _is(value, numbers.Integral) and low <= value <= (high or 2**62),
    )


def real(words: str, test: Callable[[Any], bool]) -> Allowed:
    return Allowed(f"a number {words}", lambda value: _is(value, numbers.Real) and test(value))


def _is_sequence(value: Any) -> bool:
    if isinstance(value, str | bytes | Mapping | set | frozenset):
        return False
    return hasattr(value, "__len__") and getattr(value, "ndim", 1) > 0


NONE, AUTO = one_of(None), one_of("auto")
FRACTION = real("above 0 and at most 1", lambda value: 0 < value <= 1)
PROBABILITY = real("between 0 and 1", lambda value: 0 < value < 1)
NOT_NEGATIVE = real("from 0 up", lambda value: 0 <= value < 1e100)
BOOLEAN = Allowed("True or False", lambda value: isinstance(value, bool | np.bool_))
_LIST = Allowed("a list", _is_sequence)
_DICT = Allowed("a dict", lambda value: isinstance(value, Mapping))
_LEARNERS = Allowed(
    f"a list of different names from {WEAK_LEARNERS}",
    lambda value: (
        _is_sequence(value)
        and all(map(one_of(*WEAK_LEARNERS).test, value))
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
    "loss": (one_of(*LOSSES),),
    "weak_learner": (one_of(*WEAK_LEARNERS),),
    "weak_learners": (AUTO, _LEARNERS),
    "cv": (integer(2), _SPLITTER),
    "n_estimators": (AUTO, integer(1)),
    "learning_rate": (AUTO, FRACTION),
    "subsample": (AUTO, FRACTION),
    "max_features": (AUTO, FRACTION),
    "max_depth": (AUTO, integer(1, MAX_DEPTH)),
    "min_samples_leaf": (NOT_NEGATIVE,),
    "l2_regularization": (NOT_NEGATIVE,),
    "max_bins": (NONE, integer(2, 255)),
    "cost": (one_of(None, *COST_NAMES), Allowed("a matrix", _is_sequence)),
    "ranks": (NONE, Allowed("a list of the labels, lowest first", _is_sequence)),
    "class_weight": (one_of(None, "balanced"), _DICT),
    "categorical_features": (one_of(None, "from_dtype"), _LIST),
    "monotonic_cst": (NONE, _LIST, _DICT),
    "early_stopping_rounds": (NONE, integer(1)),
    "warm_start": (BOOLEAN,),
    "n_jobs": (NONE, Allowed("-1", lambda v: _is(v, numbers.Integral) and v == -1), integer(1)),
    "random_state": (
        NONE,
        integer(0, 2**64 - 1)._replace(words="an integer from 0 up"),
        _GENERATOR,
    ),
    "verbose": (BOOLEAN, integer(0)),
}


def check(name: str, value: Any, *allowed: Allowed) -> None:
    if not any(option.test(value) for option in allowed):
        words = ", or ".join(option.words for option in allowed)
        raise ValueError(f"{name} must be {words}, but it is {value!r}.")


def resolve_seed(random_state: Any) -> int:
    """None draws a fresh seed, and leaves NumPy's global generator alone."""
    if isinstance(random_state, numbers.Integral):
        return int(random_state)
    source = np.random.default_rng() if random_state is None else random_state
    return int.from_bytes(source.bytes(7), "little")

"""Generated data."""

from typing import Any

import numpy as np

from ._inputs.labels import MAX_RANKS
from ._training.parameters import RULES, resolve_seed
from ._utils.checks import NOT_NEGATIVE, check, integer
from ._utils.math import Array

__all__ = ["make_ordinal"]


def make_ordinal(
    n_samples: int = 1000,
    n_features: int = 10,
    n_ranks: int = 5,
    *,
    noise: float = 1.0,
    random_state: Any = 0,
) -> tuple[Array, Array]:
    """Generate `X` and `y`, with uniform features and equally common ranks from 1 to `n_ranks`.

    The ranks are cut from Friedman's first function of the first five features, plus normal noise
    of the given standard deviation. Absent features count as 0.5, and further ones are irrelevant.
    """
    check("n_ranks", n_ranks, integer(2, MAX_RANKS))
    check("n_samples", n_samples, integer(n_ranks))
    check("n_features", n_features, integer(1))
    check("noise", noise, NOT_NEGATIVE)
    check("random_state", random_state, *RULES["random_state"])
    generator = np.random.default_rng(resolve_seed(random_state))
    X = generator.random((n_samples, n_features))
    a, b, c, d, e = (X[:, j] if j < n_features else 0.5 for j in range(5))
    target = 10 * np.sin(np.pi * a * b) + 20 * (c - 0.5) ** 2 + 10 * d + 5 * e
    y = np.empty(n_samples, np.int64)
    order = np.argsort(target + noise * generator.standard_normal(n_samples))
    y[order] = 1 + np.arange(n_samples) * n_ranks // n_samples
    return X, y

"""The quantities of Lin and Li's analysis, for fitted models. The manual's theory explains them."""

import math
from typing import Any, NamedTuple

import numpy as np

from ._estimators.base import ThresholdedEnsemble
from ._inputs.labels import read_labels
from ._training.data.binary_examples import extend
from ._training.parameters import RULES, resolve_seed
from ._training.specs import LOSSES
from ._utils.checks import BOOLEAN, NOT_NEGATIVE, PROBABILITY, check, one_of, real
from ._utils.math import Array

__all__ = ["MarginBound", "extend_examples", "margin_bound", "training_bound"]


class MarginBound(NamedTuple):
    """The two terms of `margin_bound`."""

    empirical: float
    complexity: float


def _check_model(model: Any) -> None:
    if not isinstance(model, ThresholdedEnsemble):
        raise TypeError(f"model must be an ORBoost, RankBoost or ORBoostCV, not {model!r}.")


def margin_bound(
    model: Any, X: Any, y: Any, *, margin: float, error: str = "absolute", delta: float = 0.05
) -> MarginBound:
    """The two terms, `empirical` and `complexity`, of the bound on the expected error.

    X and y are the training rows, and `error` is "absolute" or "classification". The complexity
    term holds only up to a constant that is not published, so the sum is not a certified number.
    """
    _check_model(model)
    if model._model.varying is not None:
        raise ValueError("The margin bound does not cover thresholds that vary.")
    check("margin", margin, real("above 0", lambda v: 0 < v < math.inf))
    check("error", error, one_of("absolute", "classification"))
    check("delta", delta, PROBABILITY)
    is_small = model.margins(X, y) <= margin
    n_rows, n_cuts = is_small.shape
    if n_rows == 0:
        raise ValueError("X has no rows, and the bound needs at least one.")
    complexity = math.hypot(math.log(n_rows) / margin, math.sqrt(-math.log(delta))) / math.sqrt(
        n_rows
    )
    if error == "absolute":
        return MarginBound(float(is_small.sum() / n_rows), (n_cuts + 1) * complexity)
    offsets = read_labels(y).ranks(model.classes_)[:, None] - np.arange(n_cuts)
    is_adjacent = (offsets == 0) | (offsets == 1)
    return MarginBound(float(2 * (is_small & is_adjacent).sum() / n_rows), complexity)


def training_bound(model: Any, margin: float) -> Array:
    """After each round, a bound on the mean count of a training row's margins up to `margin`.

    It counts all K - 1 margins for ``loss="all"``, and the two adjacent ones for ``loss="lr"``.
    """
    _check_model(model)
    check("margin", margin, NOT_NEGATIVE)
    fitted = model._model
    history = fitted.history
    if (
        history is None
        or not LOSSES[history.loss].bounds_margins
        or not (model.cost is None or np.array_equal(history.thresholds[-1], fitted.thresholds))
    ):
        raise ValueError(
            'The training bound holds only for ORBoost with loss="all" or "lr", '
            "and with its own thresholds (cost=None)."
        )
    thresholds = np.vstack([history.thresholds[:-1], fitted.thresholds])
    norms = np.cumsum(fitted.ensemble.magnitudes) + np.abs(thresholds).sum(axis=1)
    # Trial runs move the last thresholds. A move of d multiplies the loss by at most exp(d).
    moved = np.abs(thresholds - history.thresholds).max(axis=1)
    with np.errstate(over="ignore"):  # a loss too small to hold is under 2**-1000
        return np.exp(margin * norms + moved + np.log(np.maximum(history.train_loss, 2.0**-1000)))


def extend_examples(
    X: Any,
    y: Any,
    *,
    cost: Any = "mae",
    ranks: Any = None,
    one_per_row: bool = False,
    random_state: Any = 0,
) -> tuple[Any, Array, Array]:
    """The binary examples of the reduction: features, labels of +-1, and weights.

    Row n gives K - 1 examples in turn: its features beside the indicator of threshold k, labelled
    +1 if its rank is above k, and weighted ``|cost[y, k + 1] - cost[y, k]|``. With `one_per_row`
    it gives one, for a k drawn uniformly, so that the examples are independent.
    """
    check("one_per_row", one_per_row, BOOLEAN)
    check("random_state", random_state, *RULES["random_state"])
    seed = resolve_seed(random_state) if one_per_row else None
    examples = extend(X, y, None, cost, ranks, "extend_examples", seed)
    return examples.matrix, examples.signs, examples.weights

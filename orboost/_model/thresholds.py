"""Thresholds that minimise a cost, by dynamic programming."""

from typing import Any, TypeAlias

import numpy as np

from .. import _core
from .._inputs.labels import check_two_ranks, find_classes, read_labels
from .._inputs.pairing import check_rows_pair_up
from .._inputs.weights import read_numbers, relative_weights
from .._utils.math import Array, midpoints, run_starts

Cost: TypeAlias = str | Array  # one of COST_NAMES, or cost[true, predicted]

COST_NAMES = ("mae", "mse", "error_rate", "amae", "qwk")
_LARGEST = np.finfo(np.float64).max
_UNBROKEN_FALL = 12  # distinct scores, over which ranks seldom fall all the way by chance
_CLEAR_TREND = 3.5  # standard errors, which scores of mere noise reach once in 4,000 times


def read_cost(cost: Any, n_ranks: int) -> Cost:
    """A cost's name, or its checked matrix."""
    if isinstance(cost, str) and cost in COST_NAMES:
        return cost
    try:
        matrix = np.array(None if np.iscomplexobj(cost) else cost, dtype=np.float64, order="C")
    except (TypeError, ValueError):
        matrix = np.zeros(())
    if matrix.ndim == 0:
        raise ValueError(f"cost must be one of {COST_NAMES} or a matrix of numbers, not {cost!r}.")
    if matrix.shape != (n_ranks, n_ranks):
        raise ValueError(
            f"cost has shape {matrix.shape}, but there are {n_ranks} ranks, so it must have shape "
            f"({n_ranks}, {n_ranks}): cost[true, predicted]. Pass ranks=[...] if some never occur."
        )
    if not np.isfinite(matrix).all():
        true, predicted = np.argwhere(~np.isfinite(matrix))[0]
        raise ValueError(
            f"cost must be finite, with no NaN or infinity, "
            f"but cost[{true}, {predicted}] is {matrix[true, predicted]}."
        )
    return matrix


def read_optional_cost(cost: Any, n_ranks: int) -> Cost | None:
    return None if cost is None else read_cost(cost, n_ranks)


def has_direction(cost: Any) -> bool:
    """Whether a cost would mean something else if two ranks changed places."""
    if cost is None or isinstance(cost, str):
        return False
    try:
        matrix = read_cost(cost, 2)
    except ValueError:  # it is for more ranks, or else it is refused later
        return False
    return not np.array_equal(matrix, np.flip(matrix))


def cost_matrix(cost: Cost, totals: Array) -> Array:
    """cost[true, predicted], given the weight of each rank. For kappa, its numerator."""
    if not isinstance(cost, str):
        return cost
    ranks = np.arange(len(totals), dtype=np.float64)
    distance = np.abs(ranks[:, None] - ranks)
    if cost == "amae":
        shares = np.where(totals > 0, totals / totals.sum(), np.inf)
        return distance / (np.count_nonzero(totals) * np.maximum(shares, 1e-200)[:, None])
    return {"mae": distance, "error_rate": np.minimum(distance, 1)}.get(cost, distance**2)


def optimal_thresholds(
    scores: Array, ranks: Array, weights: Array, n_ranks: int, cost: Cost, far: float = 0.0
) -> Array:
    """For scores in rising order. Thresholds that no score should pass go at least to +-far."""
    starts = np.append(run_starts(scores), len(scores))
    ranks = ranks.astype(np.int32)
    totals = np.bincount(ranks, weights, n_ranks)
    matrix = cost_matrix(cost, totals)
    matrix = np.ldexp(matrix, -np.frexp(np.abs(matrix).max())[1])  # so that no sum overflows
    below = _core.cheapest_ranks(starts, ranks, weights, matrix)
    if isinstance(cost, str) and cost == "qwk":
        below = _maximise_kappa(starts, ranks, weights, matrix, totals, below)
    room = max(
        1.0, float(scores[-1]) - float(scores[0]), float(np.abs(scores[[0, -1]]).max()) / 1e9
    )
    lowest = max(min(float(scores[0]) - room, -far), -_LARGEST)
    highest = min(max(float(scores[-1]) + room, far), _LARGEST)
    rows = starts[below]
    inside = np.clip(rows, 1, len(scores) - 1)
    # Mirrored, because a score equal to a threshold takes the higher rank.
    cuts = 0.0 - midpoints(-scores[inside], -scores[inside - 1])
    return np.where(rows == 0, lowest, np.where(rows == len(scores), highest, cuts))


def _maximise_kappa(
    starts: Array, ranks: Array, weights: Array, squares: Array, totals: Array, below: Array
) -> Array:
    """Dinkelbach's iteration: 1 - kappa is observed / expected, and both are sums over rows."""
    by_chance = (squares * (totals / totals.sum())[:, None]).sum(axis=0)

    def ratio(below: Array) -> float:
        bounds = np.concatenate([[0], starts[below], [len(ranks)]])
        observed = expected = 0.0
        for predicted in np.flatnonzero(np.diff(bounds)):
            rows = slice(bounds[predicted], bounds[predicted + 1])
            given = np.bincount(ranks[rows], weights[rows], len(totals))
            observed += (given * squares[:, predicted]).sum()
            expected += given.sum() * by_chance[predicted]
        return observed / expected if expected else 0.0

    best = ratio(below)
    while True:
        candidate = _core.cheapest_ranks(starts, ranks, weights, squares - best * by_chance)
        value = ratio(candidate)
        if not value < best:
            return below
        below = candidate
        best = value


def fall_with_rank(scores: Array, ranks: Array, weights: Array) -> bool:
    """Whether the ranks clearly fall as the scores rise. The rows are sorted by score."""
    starts = run_starts(scores)
    centred = weights * (ranks - np.average(ranks, weights=weights))
    twice_midranks = np.repeat(
        starts + np.append(starts[1:], len(ranks)), np.diff(starts, append=len(ranks))
    )
    terms = centred * (twice_midranks / len(ranks) - 1)  # as in Spearman's correlation
    trend = terms.sum()
    spread = np.sqrt((terms**2).sum())
    is_falling = (
        len(starts) >= _UNBROKEN_FALL and ranks[0] > ranks[-1] and (np.diff(ranks) <= 0).all()
    )
    return bool(trend < -_CLEAR_TREND * spread or is_falling)


def fit_thresholds(
    scores: Any, y: Any, *, cost: Any = "mae", sample_weight: Any = None, ranks: Any = None
) -> Array:
    """The K - 1 ordered, finite thresholds that give any model's scores the least cost.

    A score's rank is then ``np.searchsorted(thresholds, score, side="right")``, counted from 0.

    Parameters
    ----------
    scores : array of shape (n,)
        Higher for higher ranks. Use held-out scores: an overfitted model's own hide its errors.
    y : array of shape (n,)
        The true labels.
    cost : {"mae", "mse", "error_rate", "amae", "qwk"} or array of shape (K, K)
        What to minimise; for "qwk", one minus kappa. A matrix is ``cost[true, predicted]``.
    sample_weight : array of shape (n,), optional
    ranks : list, optional
        The labels, lowest first.
    """
    check_rows_pair_up(scores=scores, y=y, sample_weight=sample_weight)
    values = read_numbers(scores, "scores")
    labels = read_labels(y)
    if len(values) != len(labels):
        raise ValueError(f"scores has {len(values)} values, but y has {len(labels)} labels.")
    if not len(values):
        raise ValueError("scores and y are empty. At least one row of each of two ranks is needed.")
    weights = relative_weights(sample_weight, len(values))
    classes = find_classes([labels.summary()], ranks, "cost" if has_direction(cost) else "")
    codes = labels.ranks(classes)
    check_two_ranks(np.bincount(codes, weights, len(classes)), classes)
    order = np.argsort(values)
    if sample_weight is not None:
        order = order[weights[order] > 0]
        weights = weights[order]
    if fall_with_rank(values[order], codes[order], weights):
        raise ValueError(
            "The scores fall as the rank rises, and thresholds need them to rise. Negate the "
            "scores, or pass ranks=[...], lowest first, if the labels are in another order."
        )
    return optimal_thresholds(
        values[order], codes[order], weights, len(classes), read_cost(cost, len(classes))
    )

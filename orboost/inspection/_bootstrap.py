"""Measures of a model and of a constant baseline, with bootstrap intervals."""

import numpy as np

from .._inputs.labels import MAX_RANKS
from .._model.measures import OF_PROBABILITIES, Pairs, ndcg_by_query, row_losses
from .._model.prediction import Prediction
from .._utils.math import Array, quantile_indices, starts_of
from ._errors import Sampling, student_quantile

MEASURES = {
    "mae": "Mean absolute error (MAE)",
    "amae": "MAE, averaged over ranks",
    "mmae": "MAE of the worst rank",
    "mse": "Mean squared error",
    "error_rate": "Error rate",
    "within_one": "Within one rank",
    "qwk": "Quadratic weighted kappa",
    "rps": "Ranked probability score (RPS)",
    "log_loss": "Log loss",
}
OF_ORDER = {"concordance": "Concordance", "ndcg": "NDCG@10, with each group as a query"}
N_RESAMPLES = 400
_RESAMPLED_ROWS = 10_000
_FEWEST_A_RANK = 100  # rows that are resampled, however many the ranks are


def measures_with_intervals(prediction: Prediction, ranks: Array, sampling: Sampling) -> Array:
    """By measure: the model's value, the ends of its 95% interval, and the baseline's value.

    The baseline gives every row these rows' median rank, and their shares of the ranks.
    """
    weights = sampling.weights
    totals = np.bincount(ranks, weights, len(prediction.model.classes))
    shares = np.broadcast_to(totals / totals.sum(), (len(ranks), len(totals)))
    ours = _by_row(prediction.ranks(), prediction.probabilities(), ranks)
    constant = _by_row(np.full(len(ranks), quantile_indices(totals, 0.5)), shares, ranks)
    values = _measure(ours, weights)
    rng = np.random.default_rng(0)
    if sampling.groups is None:
        changes = _resample_rows(ours, weights, sampling.is_counted, rng)
    else:
        changes = _resample_groups(sampling.groups, ours, weights, rng)
    is_defined = ~np.isnan(changes).all(axis=0)
    ends = np.nanquantile(np.where(is_defined, changes, 0), [0.025, 0.975], axis=0)
    return np.column_stack([values, *(values + ends), _measure(constant, weights)])


def measures_of_order(scores: Array, ranks: Array, sampling: Sampling) -> dict[str, list[float]]:
    """The same four figures for how scores order the rows, with intervals from the normal law."""
    pairs = Pairs(ranks, scores, sampling.weights)
    value = pairs.concordance()
    half = np.nan
    if not np.isnan(value):
        agreeing, compared = _agreements(pairs)
        half = sampling.half_width(2 * (agreeing - value * compared) / sampling.mean(compared))
    measures = {"concordance": [value, *np.clip([value - half, value + half], 0, 1), 0.5]}
    if sampling.groups is not None:
        kept = sampling.weights > 0
        ours, tied = (
            ndcg_by_query(ranks[kept], s[kept], sampling.groups[kept], 10)
            for s in (scores, 0 * scores)
        )
        measures["ndcg"] = [np.nan] * 4
        if len(ours):
            half = Sampling(np.ones(len(ours)), None, False).half_width(ours - ours.mean())
            ends = np.clip([ours.mean() - half, ours.mean() + half], 0, 1)
            measures["ndcg"] = [ours.mean(), *ends, tied.mean()]
    return measures


def _agreements(pairs: Pairs) -> tuple[Array, Array]:
    """For each row, the weight of other ranks' rows that are in order with it, and of them all."""
    indices = np.unique(pairs.predicted, return_inverse=True)[1]
    everyone = np.bincount(indices, pairs.weights)
    lower = np.zeros(len(everyone))
    agreeing = np.zeros(len(indices))
    compared = np.zeros(len(indices))
    for position in np.unique(pairs.true):
        rows = pairs.true == position
        of_rank = np.bincount(indices[rows], pairs.weights[rows], len(lower))
        higher = everyone - lower - of_rank
        in_order = np.cumsum(lower - higher) - (lower - higher) / 2 + higher.sum()
        agreeing[rows] = in_order[indices[rows]]
        compared[rows] = lower.sum() + higher.sum()
        lower += of_rank
    return agreeing, compared


def _resample_rows(
    by_row: Array, weights: Array, is_counted: bool, rng: np.random.Generator
) -> Array:
    """How the measures change in each resample."""
    rows, stands_for = _sample_by_rank(by_row[0].astype(int), weights, rng)
    some = by_row[:, rows]
    counts = weights[rows]
    # A row that stands for m is drawn about m times, so the sample varies as all the rows would.
    draws = (
        rng.poisson(counts * stands_for) if is_counted else counts * rng.poisson(stands_for)
        for _ in range(N_RESAMPLES)
    )
    resampled = np.array([_measure(some, draw) for draw in draws if draw.any()])
    return resampled - _measure(some, counts * stands_for)


def _resample_groups(
    groups: Array, by_row: Array, weights: Array, rng: np.random.Generator
) -> Array:
    """The same, for whole groups. A group's rows with one true and one predicted rank are merged."""
    kept = weights > 0
    by_row = by_row[:, kept]
    weights = weights[kept]
    groups = groups[kept].astype(np.int64)
    true, predicted = by_row[:2].astype(np.int64)
    keys = (groups * MAX_RANKS + true) * MAX_RANKS + predicted
    _, firsts, cells = np.unique(keys, return_index=True, return_inverse=True)
    totals = np.bincount(cells, weights)
    losses = [np.bincount(cells, weights * loss) / totals for loss in by_row[2:]]
    by_cell = np.vstack([by_row[:2, firsts], *losses])
    owners = np.unique(groups[firsts], return_inverse=True)[1]
    n = int(owners.max()) + 1
    if n < 2:
        raise ValueError("groups puts all the rows in one group, so they cannot be resampled.")
    draws = (np.bincount(rng.integers(0, n, n), minlength=n) for _ in range(N_RESAMPLES))
    resampled = np.array([_measure(by_cell, totals * draw[owners]) for draw in draws])
    # The bootstrap of few groups is too narrow, by as much as the normal is beside Student's t.
    widening = student_quantile(n - 1) / student_quantile(np.inf) * np.sqrt(n / (n - 1))
    return (resampled - _measure(by_cell, totals)) * widening


def _sample_by_rank(ranks: Array, weights: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """Choose the rows to resample, and give how many each stands for. A rare rank keeps all its own."""
    order = rng.permutation(np.flatnonzero(weights))
    order = order[np.argsort(ranks[order], kind="stable")]
    sizes = np.bincount(ranks[order])
    most = max(_RESAMPLED_ROWS // int(np.count_nonzero(sizes)), _FEWEST_A_RANK)
    kept = sizes if len(order) <= _RESAMPLED_ROWS else np.minimum(sizes, most)
    rows = np.concatenate(
        [order[start:][:n] for start, n in zip(starts_of(sizes), kept, strict=False)]
    )
    return rows, sizes[ranks[rows]] / kept[ranks[rows]]


def _by_row(predicted: Array, probabilities: Array, ranks: Array) -> Array:
    losses = (row_losses(name, ranks, probabilities) for name in OF_PROBABILITIES)
    return np.array([ranks, predicted, *losses])


def _measure(by_row: Array, weights: Array) -> Array:
    pairs = Pairs(by_row[0], by_row[1], weights)
    means = dict(zip(OF_PROBABILITIES, map(pairs.mean, by_row[2:]), strict=True))
    return np.array([means[name] if name in means else getattr(pairs, name)() for name in MEASURES])

"""Measures of a model and of a constant baseline, with bootstrap intervals."""

import numpy as np

from .._model.measures import OF_PROBABILITIES, Pairs, row_losses
from .._model.prediction import Prediction
from .._utils.math import Array, quantile_places, starts_of
from ._errors import are_counts

MEASURES = {
    "mae": "Mean absolute error (MAE)",
    "amae": "MAE, averaged over ranks",
    "error_rate": "Error rate",
    "within_one": "Within one rank",
    "qwk": "Quadratic weighted kappa",
    "rps": "Ranked probability score (RPS)",
    "log_loss": "Log loss",
}
N_RESAMPLES, _RESAMPLED_ROWS = 400, 10_000
_FEWEST_A_RANK = 100  # rows that are resampled, however many the ranks are


def measures_with_intervals(prediction: Prediction, ranks: Array, weights: Array) -> Array:
    """By measure: the model's value, the ends of its 95% interval, and the baseline's value.

    The baseline gives every row these rows' median rank, and their shares of the ranks.
    """
    totals = np.bincount(ranks, weights, len(prediction.model.classes))
    shares = np.broadcast_to(totals / totals.sum(), (len(ranks), len(totals)))
    ours = _by_row(prediction.ranks(), prediction.probabilities(), ranks)
    constant = _by_row(np.full(len(ranks), quantile_places(totals, 0.5)), shares, ranks)
    values, rng = _measure(ours, weights), np.random.default_rng(0)
    rows, stands_for = _sample_by_rank(ranks, weights, rng)
    some, counts = ours[:, rows], weights[rows]
    is_counted = are_counts(weights)
    # A row that stands for m is drawn about m times, so the sample varies as all the rows would.
    draws = (
        rng.poisson(counts * stands_for) if is_counted else counts * rng.poisson(stands_for)
        for _ in range(N_RESAMPLES)
    )
    changes = np.array([_measure(some, draw) for draw in draws if draw.any()])
    changes -= _measure(some, counts * stands_for)
    is_defined = ~np.isnan(changes).all(axis=0)
    ends = np.nanquantile(np.where(is_defined, changes, 0), [0.025, 0.975], axis=0)
    return np.column_stack([values, *(values + ends), _measure(constant, weights)])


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

"""Measures of ordinal predictions.

All but `ndcg` take ``(y_true, prediction, *, ranks=None, sample_weight=None)``. The distance between two
labels is that of their places in `ranks` or in an ordered category. Without either, integers count
at face value, and other labels are an error.
"""

import itertools
from typing import Any

import numpy as np

from ._inputs.columns import Coded, is_number, parses_as_number, unwrap
from ._inputs.label_checks import COMMON_LABEL_ROWS
from ._inputs.labels import (
    MAX_RANKS,
    Labels,
    declared_classes,
    label_list,
    one_column,
    places_among,
    read_labels,
)
from ._inputs.pairing import check_rows_pair_up
from ._inputs.schema import shortlist
from ._inputs.weights import read_numbers, relative_weights
from ._model.measures import HIGHER_IS_BETTER, OF_PROBABILITIES, Pairs, ndcg_by_query, row_losses
from ._utils.checks import NONE, check, integer, one_of
from ._utils.math import Array
from ._utils.pipelines import last_step

__all__ = [
    "amae", "concordance", "error_rate", "log_loss", "mae", "mmae", "mse", "ndcg", "qwk", "rps",
    "scorer", "within_one",
]  # fmt: skip


def _scale(ranks: Any, *labels: Labels) -> Array | None:
    declared = [column.coded.levels for column in labels if column.coded.ordered]
    if ranks is None and not declared:
        return None
    return declared_classes(declared[0] if ranks is None else ranks)


def _positions(labels: Labels, scale: Array | None) -> Array:
    if scale is not None:
        return labels.ranks(scale).astype(np.float64)
    strays = [v for v in labels.summary().seen if not (is_number(v) and v % 1 == 0)]
    if strays:
        raise ValueError(
            f"{labels.what} holds labels that are not integers ({shortlist(strays)}), so their "
            "distances are unknown. Pass ranks=[...], lowest first, or an ordered Categorical."
        )
    return labels.coded.translate([float(v) if is_number(v) else 0 for v in labels.coded.levels])


def _weights(n_true: int, n_predicted: int, sample_weight: Any) -> Array:
    if n_true != n_predicted or n_true == 0:
        raise ValueError(
            f"y_true has {n_true} rows and prediction has {n_predicted}. "
            "They need the same number, and at least one."
        )
    return relative_weights(sample_weight, n_true)


def _check_neighbours(pairs: Pairs) -> None:
    """Refuse integer labels with gaps, such as 10, 20 and 30, where neighbours are in question.

    A gap beside a rare label is taken for ranks that happen not to occur.
    """
    values, counts = np.unique([pairs.true, pairs.predicted], return_counts=True)
    steps = np.diff(values)
    is_common = np.minimum(counts[:-1], counts[1:]) >= COMMON_LABEL_ROWS
    is_spaced = (steps > 1) & (is_common | (steps.min(initial=np.inf) > 2))
    for low, high in zip(values[:-1][is_spaced], values[1:][is_spaced], strict=True):
        is_between = np.minimum(pairs.true, pairs.predicted) == low
        if (pairs.distances[is_between] == high - low).any():
            raise ValueError(
                f"No label lies between {low:.0f} and {high:.0f}, so it is not known whether they "
                "are one rank apart. Pass ranks=[...], lowest first, such as ranks=model.classes_."
            )


def _pairs(
    y_true: Any, prediction: Any, ranks: Any, sample_weight: Any, counts_ranks: bool = False
) -> Pairs:
    """The rows' positions. With `counts_ranks`, a distance of 1 must mean neighbouring ranks."""
    check_rows_pair_up(y_true=y_true, prediction=prediction, sample_weight=sample_weight)
    true = read_labels(y_true, "y_true")
    predicted = read_labels(prediction, "prediction")
    weights = _weights(len(true), len(predicted), sample_weight)
    scale = _scale(ranks, true, predicted)
    pairs = Pairs(_positions(true, scale), _positions(predicted, scale), weights)
    if counts_ranks and scale is None:
        _check_neighbours(pairs)
    return pairs


def mae(y_true: Any, prediction: Any, *, ranks: Any = None, sample_weight: Any = None) -> float:
    """The mean absolute error: the mean distance between the true and the predicted rank."""
    return _pairs(y_true, prediction, ranks, sample_weight).mae()


def mse(y_true: Any, prediction: Any, *, ranks: Any = None, sample_weight: Any = None) -> float:
    """The mean squared distance between the true and the predicted rank."""
    return _pairs(y_true, prediction, ranks, sample_weight).mse()


def error_rate(
    y_true: Any, prediction: Any, *, ranks: Any = None, sample_weight: Any = None
) -> float:
    """The share of rows with the wrong rank."""
    return _pairs(y_true, prediction, ranks, sample_weight).error_rate()


def within_one(
    y_true: Any, prediction: Any, *, ranks: Any = None, sample_weight: Any = None
) -> float:
    """The share of rows that are at most one rank off. Integers with gaps need `ranks`."""
    return _pairs(y_true, prediction, ranks, sample_weight, counts_ranks=True).within_one()


def amae(y_true: Any, prediction: Any, *, ranks: Any = None, sample_weight: Any = None) -> float:
    """The mean distance within each true rank that occurs, averaged over those ranks."""
    return _pairs(y_true, prediction, ranks, sample_weight).amae()


def mmae(y_true: Any, prediction: Any, *, ranks: Any = None, sample_weight: Any = None) -> float:
    """The mean distance within the true rank where it is largest."""
    return _pairs(y_true, prediction, ranks, sample_weight).mmae()


def qwk(y_true: Any, prediction: Any, *, ranks: Any = None, sample_weight: Any = None) -> float:
    """Quadratic weighted kappa: 1 is perfect, 0 is chance. NaN if all labels are one and the same."""
    return _pairs(y_true, prediction, ranks, sample_weight).qwk()


def concordance(
    y_true: Any, prediction: Any, *, ranks: Any = None, sample_weight: Any = None
) -> float:
    """Among pairs of rows with different true ranks, the share put in the right order.

    A tie counts a half. The prediction is labels, or any scores. NaN if there is no such pair.
    """
    check_rows_pair_up(y_true=y_true, prediction=prediction, sample_weight=sample_weight)
    true = read_labels(y_true, "y_true")
    scale = _scale(ranks, true)
    scores = _scores(prediction, scale, "prediction")
    weights = _weights(len(true), len(scores), sample_weight)
    return Pairs(_positions(true, scale), scores, weights).concordance()


def _scores(prediction: Any, scale: Array | None, what: str) -> Array:
    """Numbers that put the rows in the predicted order, from labels or from any scores."""
    values = unwrap(one_column(prediction, what), what)
    if isinstance(values, Coded):
        are_labels = values.ordered or not all(map(is_number, values.levels))
    else:
        are_labels = scale is not None and set(np.unique(values).tolist()) <= set(scale.tolist())
    if not are_labels:
        return read_numbers(prediction, what)
    labels = read_labels(prediction, what)
    return _positions(labels, _scale(scale, labels))


def ndcg(y_true: Any, scores: Any, *, groups: Any, k: int | None = 10, ranks: Any = None) -> float:
    """The normalised discounted cumulative gain of each query's top `k` rows, averaged over queries.

    `groups` names each row's query, and a query's rows are sorted by falling `scores`, such as
    potentials. A row's gain is ``2**place - 1``, where the lowest rank has place 0. Without `ranks`
    or an ordered category, the lowest rank is the lowest in `y_true`. ``k=None`` counts every row.

    Tied scores share their gains. A query in which no row has a gain is skipped, and the result is
    NaN if all are.
    """
    check("k", k, NONE, integer(1))
    if groups is None:
        raise ValueError(
            "ndcg needs groups, which names each row's query. In a scikit-learn search, call "
            "sklearn.set_config(enable_metadata_routing=True) so that groups reaches the scorer."
        )
    check_rows_pair_up(y_true=y_true, scores=scores, groups=groups)
    true = read_labels(y_true, "y_true")
    scale = _scale(ranks, true)
    places = _positions(true, scale)
    numbers = _scores(scores, scale, "scores")
    queries = read_labels(groups, "groups").coded.codes
    if not 0 < len(places) == len(numbers) == len(queries):
        raise ValueError(
            f"y_true has {len(places)} rows, scores {len(numbers)} and groups {len(queries)}. "
            "They need the same number, and at least one."
        )
    if scale is None:
        places = places - places.min()
        rising = np.sort(places)
        _check_neighbours(Pairs(rising, np.roll(rising, 1), np.ones(len(rising))))
        check("The span of y_true", int(rising[-1]), integer(0, MAX_RANKS))
    by_query = ndcg_by_query(places, numbers, queries, k)
    return float(by_query.mean()) if len(by_query) else float("nan")


def _probabilities(
    y_true: Any, prediction: Any, ranks: Any, sample_weight: Any
) -> tuple[Array, Array, Array]:
    """Each row's true column, the probabilities and the weights."""
    check_rows_pair_up(y_true=y_true, prediction=prediction, sample_weight=sample_weight)
    true = read_labels(y_true, "y_true")
    probabilities = np.asarray(prediction, dtype=np.float64)
    if probabilities.ndim != 2 or not (
        (probabilities >= 0).all() and np.allclose(probabilities.sum(1), 1, atol=1e-3)
    ):
        raise ValueError(
            "prediction must be probabilities of shape (rows, ranks), as predict_proba gives them: "
            "none negative, and each row summing to 1."
        )
    weights = _weights(len(true), len(probabilities), sample_weight)
    scale = _scale(ranks, true)
    columns = _positions(true, scale)
    n_ranks = np.ptp(columns) + 1 if scale is None else len(scale)
    if scale is None:
        seen, indices = np.unique(columns, return_inverse=True)
        columns, n_ranks = (
            (indices, len(seen))
            if len(seen) == probabilities.shape[1]
            else (columns - seen[0], n_ranks)
        )
    if n_ranks != probabilities.shape[1]:
        raise ValueError(
            f"prediction has {probabilities.shape[1]} columns, but there are {int(n_ranks)} ranks. "
            "Pass ranks=model.classes_ to say which label each column is for."
        )
    return columns.astype(np.intp), probabilities, weights


def rps(y_true: Any, prediction: Any, *, ranks: Any = None, sample_weight: Any = None) -> float:
    """The ranked probability score: the squared error of P(y <= k), summed over the ranks."""
    columns, probabilities, weights = _probabilities(y_true, prediction, ranks, sample_weight)
    return float(np.average(row_losses("rps", columns, probabilities), weights=weights))


def log_loss(
    y_true: Any, prediction: Any, *, ranks: Any = None, sample_weight: Any = None
) -> float:
    """The mean of minus the log of the true rank's probability, taken as at least 2**-52."""
    columns, probabilities, weights = _probabilities(y_true, prediction, ranks, sample_weight)
    return float(np.average(row_losses("log_loss", columns, probabilities), weights=weights))


class _Scorer:
    """What `scorer` returns. Pickles of version 0.1.0 hold this name and these attributes."""

    _groups_request: bool | str | None = True  # only NDCG makes this request

    def __init__(self, name: str) -> None:
        self._name = name
        self._weight_request: bool | str | None = None

    def __call__(
        self, estimator: Any, X: Any, y: Any, sample_weight: Any = None, groups: Any = None
    ) -> float:
        check_rows_pair_up(X=X, y=y, sample_weight=sample_weight, groups=groups)
        if self._name == "ndcg" and sample_weight is not None:
            raise ValueError("ndcg gives each query the same weight, and takes no sample_weight.")
        options = {"groups": groups} if self._name == "ndcg" else {"sample_weight": sample_weight}
        classes = getattr(estimator, "classes_", None)
        if not (isinstance(classes, list) and isinstance(classes[0], np.ndarray)):  # one target
            return self._of_target(estimator, X, y, options)
        wrapper, X = last_step(estimator, X, "estimators_")
        columns = [
            y.iloc[:, j] if hasattr(y, "iloc") else np.asarray(y)[:, j]
            for j in range(np.shape(y)[1])
        ]
        pairs = zip(wrapper.estimators_, columns, strict=True)
        return float(np.mean([self._of_target(one, X, column, options) for one, column in pairs]))

    def _of_target(self, estimator: Any, X: Any, y: Any, options: dict[str, Any]) -> float:
        method = "predict_proba" if self._name in OF_PROBABILITIES else "predict"
        if self._name in ("concordance", "ndcg"):
            estimator, X = last_step(estimator, X, "predict_potential")
            method = "predict_potential" if hasattr(estimator, "predict_potential") else method
        prediction = getattr(estimator, method)(X)
        ranks = getattr(estimator, "classes_", None)
        if ranks is not None:
            prediction, ranks = _with_new_labels(y, prediction, ranks)
        value = globals()[self._name](y, prediction, ranks=ranks, **options)
        return value if self._name in HIGHER_IS_BETTER else -value

    def __repr__(self) -> str:
        return f"scorer({self._name!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        return scorer, (self._name,), vars(self)

    def _accept_sample_weight(self) -> bool:
        return self._name != "ndcg"

    def set_score_request(self, **requests: bool | str | None) -> "_Scorer":
        """Ask scikit-learn's metadata routing for `sample_weight`, or give `groups` another name."""
        if strays := requests.keys() - {"sample_weight", "groups"}:
            raise TypeError(f"A scorer can request sample_weight and groups, not {min(strays)}.")
        self._weight_request = requests.get("sample_weight", self._weight_request)
        self._groups_request = requests.get("groups", self._groups_request)
        return self

    def get_metadata_routing(self) -> Any:
        from sklearn.utils.metadata_routing import MetadataRequest

        routing = MetadataRequest(owner=repr(self))
        routing.score.add_request(param="sample_weight", alias=self._weight_request)
        if self._name == "ndcg":
            routing.score.add_request(param="groups", alias=self._groups_request)
        return routing


def _with_new_labels(y: Any, prediction: Any, classes: Array) -> tuple[Any, Any]:
    """A numeric label that training lacked takes its place by value, with no probability."""
    known = label_list(classes)
    seen = read_labels(y, "y_true").summary().seen
    every = [*known, *itertools.compress(seen, places_among(seen, known) < 0)]
    if len(every) == len(known) or not all(map(parses_as_number, every)):
        return prediction, classes
    if known != sorted(known, key=float):  # an order of the user's own
        return prediction, classes
    ranks = sorted(every, key=float)
    if np.ndim(prediction) == 2:
        probabilities = np.zeros((len(prediction), len(ranks)))
        probabilities[:, [ranks.index(label) for label in known]] = prediction
        return probabilities, ranks
    return prediction, ranks


def scorer(name: str) -> _Scorer:
    """A `scoring=` argument for scikit-learn that takes the order from the model's `classes_`.

    Greater is better, so errors and losses come out negative. For a `MultiOutputClassifier` the
    score is the mean over the targets. "ndcg" sorts by the potential, and gets its `groups` by
    metadata routing.
    """
    check("name", name, one_of(*(n for n in __all__ if n != "scorer")))
    return _Scorer(name)

"""Ordinal regression by any binary classifier."""

import copy
import inspect
import sys
from typing import Any, Self

import numpy as np

from ._estimators.sklearn_compat import Classifier
from ._inputs.features import Features
from ._inputs.schema import Schema
from ._inputs.table import read_table
from ._io.format_schema import read_schema, write_schema
from ._io.upgrade import FORMAT_VERSION, upgrade
from ._training.data.binary_examples import extend, numeric_matrix, with_indicators
from ._utils.math import Array, read_only

__all__ = ["ReductionClassifier"]


class ReductionClassifier(Classifier):
    """Trains one binary classifier to answer "is the rank above k?" for every k, and counts the yeses.

    With a linear classifier inside, this is a thresholded perceptron or support-vector machine.

    Parameters
    ----------
    estimator : binary classifier
        Its `fit` must take `sample_weight`.
    cost : {"mae", "mse", "error_rate", "amae"} or array of shape (K, K), default="mae"
        What an error costs. Each row of ``cost[true, predicted]`` must fall towards the diagonal
        and rise after it.
    ranks : list or None, default=None
        The labels, lowest first. None takes the order from numbers or from an ordered category.

    Attributes
    ----------
    classes_ : ndarray of shape (K,)
        The labels, lowest rank first.
    estimator_ : binary classifier
        The fitted copy of `estimator`.
    n_features_in_ : int
        The number of columns in `fit`.
    feature_names_in_ : ndarray of shape (features,)
        Their names, if those were text.

    Examples
    --------
    >>> from sklearn.svm import LinearSVC
    >>> from orboost.reduction import ReductionClassifier
    >>> X, y = [[-3], [-2], [0], [0], [2], [3]], [1, 1, 2, 2, 3, 3]
    >>> ReductionClassifier(LinearSVC()).fit(X, y).predict([[-3], [0], [3]]).tolist()
    [1, 2, 3]
    """

    estimator_: Any
    _classes: Array
    _columns: Schema

    def __init__(self, estimator: Any, *, cost: Any = "mae", ranks: Any = None) -> None:
        self.estimator = estimator
        self.cost = cost
        self.ranks = ranks

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to the numeric rows of X and their labels y."""
        keyword = _weight_keyword(self.estimator)
        examples = extend(X, y, sample_weight, self.cost, self.ranks, type(self).__name__)
        kept = np.flatnonzero(examples.weights)
        if len(np.unique(examples.signs[kept])) < 2:
            raise ValueError(
                "cost never penalises errors in one direction, so there is nothing to learn."
            )
        clone = getattr(sys.modules.get("sklearn.base"), "clone", None)
        inner = clone(self.estimator, safe=False) if clone else copy.deepcopy(self.estimator)
        # 0 and 1 are the labels that every library takes.
        answers = (examples.signs[kept] > 0).astype(np.int64)
        inner.fit(examples.matrix[kept], answers, **{keyword: examples.weights[kept]})
        self.estimator_ = inner
        self._classes = examples.data.classes
        self._columns = examples.data.schema
        return self

    @property
    def classes_(self) -> Array:
        """The labels in rank order."""
        if not hasattr(self, "estimator_"):
            raise self._not_fitted()
        return read_only(self._classes)

    @property
    def _schema(self) -> Schema:
        return self._columns

    def _ranks_of(self, X: Any) -> Array:
        n_cuts = len(self.classes_) - 1
        table = read_table(X)
        matrix = numeric_matrix(table, Features(table, self._schema, type(self).__name__))
        ranks = np.zeros(table.n_rows, np.intp)
        for cut in range(n_cuts if table.n_rows else 0):
            questions = with_indicators(matrix, np.full(table.n_rows, cut), n_cuts)
            ranks += np.ravel(self.estimator_.predict(questions)) > 0
        return ranks

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        if hasattr(self.estimator, "__sklearn_tags__"):
            inner = self.estimator.__sklearn_tags__().input_tags
            tags.input_tags.allow_nan = inner.allow_nan
            tags.input_tags.sparse = inner.sparse
        return tags

    def __getstate__(self) -> dict[str, Any]:
        attributes = dict(vars(self))
        attributes.pop("_names_as_set", None)
        schema = attributes.pop("_columns", None)
        features = schema and write_schema(schema)
        return {"format_version": FORMAT_VERSION, "attributes": attributes, "features": features}

    def __setstate__(self, state: dict[str, Any]) -> None:
        document = upgrade(state)
        vars(self).update(document.get("attributes", dict))
        if not document.is_null("features"):
            self._columns = read_schema(document.section("features"))


def _weight_keyword(estimator: Any) -> str:
    if hasattr(estimator, "steps"):
        name, last = estimator.steps[-1]
        is_routed = sys.modules["sklearn"].get_config()["enable_metadata_routing"]
        return "sample_weight" if is_routed else f"{name}__{_weight_keyword(last)}"
    if isinstance(estimator, type) or not all(hasattr(estimator, m) for m in ("fit", "predict")):
        raise TypeError(f"estimator must be a classifier with fit and predict, not {estimator!r}.")
    arguments = inspect.signature(estimator.fit).parameters.values()
    if not any(a.name == "sample_weight" or a.kind is a.VAR_KEYWORD for a in arguments):
        raise TypeError(
            f"estimator must take sample_weight in fit, and {type(estimator).__name__} does not."
        )
    return "sample_weight"

"""ORBoost and RankBoost: one boosting run each."""

from collections.abc import Callable, Iterator
from typing import Any, ClassVar, Self

import numpy as np

from .._model.ensemble import Ensemble
from .._model.model import History
from .._utils.math import Array
from .base import ThresholdedEnsemble


class BoostingRun(ThresholdedEnsemble):
    """The methods that `ORBoost` and `RankBoost` share."""

    _fit_metadata: ClassVar[tuple[str, ...]] = (
        "sample_weight", "eval_set", "X_val", "y_val", "sample_weight_val", "callback",
    )  # fmt: skip

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        eval_set: Any = None,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
        callback: Callable[[int, dict[str, Array]], Any] | None = None,
    ) -> Self:
        """Boost on the rows of X and their labels y. A failed fit leaves the estimator as it was.

        Parameters
        ----------
        X : array, data frame or sparse matrix of shape (n, features)
            Numbers, categories, dates and missing values, as they are.
        y : array of shape (n,)
            The labels.
        sample_weight : array of shape (n,), optional
            Small whole numbers are counts, so that 2 is a repeated row. Others are sampling
            weights, whose scale does not matter.
        eval_set : (X, y) or (X, y, weight), optional
            Held-out rows, for early stopping and for calibrating probabilities, intervals and costs.
            If they are training rows, or are few or lack a common rank, they are only watched.
        X_val, y_val, sample_weight_val : optional
            The same in scikit-learn's spelling, which a `Pipeline` can transform.
        callback : callable, optional
            Called as ``callback(round, history)`` after each round, counted from 1. A true result
            stops the fit.
        """
        from .._training.data.partition import Given
        from .._training.fit import fit_run

        parameters = self._checked_parameters()
        owner = type(self).__name__
        earlier = self._fitted if parameters.warm_start else None
        train = Given(X, y, sample_weight)
        eval_set = _either(eval_set, X_val, y_val, sample_weight_val)
        self._fitted = fit_run(self._backend, train, eval_set, callback, parameters, owner, earlier)
        return self

    @property
    def _history(self) -> History:
        assert self._model.history is not None
        return self._model.history

    @property
    def history_(self) -> dict[str, Array]:
        """After each round: "train_loss", and with an eval_set "eval_loss" and any "eval_metric"."""
        curves = {n: getattr(self._history, n) for n in ("train_loss", "eval_loss", "eval_metric")}
        return {name: values.copy() for name, values in curves.items() if values is not None}

    def staged_predict_potential(self, X: Any) -> Iterator[Array]:
        """The potentials after each round."""
        return _stages(self._model.ensemble, self._features(X), self.n_jobs)


def _either(eval_set: Any, X: Any, y: Any, weights: Any) -> Any:
    if X is None and y is None and weights is None:
        return eval_set
    if eval_set is not None:
        raise ValueError(
            "eval_set and X_val are two spellings of one thing. Pass only one of them."
        )
    if X is None or y is None:
        raise ValueError(
            f"{'X_val' if X is None else 'y_val'} is missing: X_val and y_val go together."
        )
    return X, y, weights


def _stages(ensemble: Ensemble, features: Any, n_jobs: int | None) -> Iterator[Array]:
    potential = np.zeros(features.n_rows)
    for round_ in range(len(ensemble)):
        potential += ensemble.between(round_, round_ + 1).potential(features, n_jobs)
        yield potential.copy()

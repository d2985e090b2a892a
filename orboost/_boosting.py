"""ORBoost and RankBoost: one boosting run each."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import Any, ClassVar, Self

import numpy as np

from ._ensemble import Ensemble
from ._estimator import ThresholdedEnsemble
from ._math import Array
from ._model import History


class BoostingRun(ThresholdedEnsemble):
    _fit_metadata: ClassVar[tuple[str, ...]] = ("sample_weight", "eval_set", "callback")

    def _workplace(self, train: Any, held_out: Any) -> AbstractContextManager[Any]:
        from ._fit_run import Workplace

        return nullcontext(Workplace(train, held_out))

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        eval_set: Any = None,
        callback: Callable[[int, dict[str, Array]], Any] | None = None,
    ) -> Self:
        """Boost on the rows of X and their labels y. A failed fit leaves the estimator as it was.

        Parameters
        ----------
        sample_weight : array of shape (n,), optional
            Counts: a weight of 2 is a repeated row.
        eval_set : (X, y) or (X, y, weight), optional
            Held-out rows, for early stopping and for calibrating probabilities, intervals and costs.
        callback : callable, optional
            Called as ``callback(round, history)`` after each round, counted from 1. A true result
            stops the fit.
        """
        from ._fit_run import fit_run  # here, so that a process that only predicts never loads it

        parameters, owner = self._checked_parameters(), type(self).__name__
        earlier = self._fitted if parameters["warm_start"] else None
        train = X, y, sample_weight
        self._fitted = fit_run(
            self._workplace, train, eval_set, callback, parameters, owner, earlier
        )
        return self

    @property
    def _history(self) -> History:
        assert self._model.history is not None
        return self._model.history

    @property
    def history_(self) -> dict[str, Array]:
        """The mean loss after each round: "train_loss", and with an eval_set "eval_loss"."""
        losses = {"train_loss": self._history.train_loss, "eval_loss": self._history.eval_loss}
        return {name: values.copy() for name, values in losses.items() if values is not None}

    def staged_predict_potential(self, X: Any) -> Iterator[Array]:
        """The potentials after each round."""
        return _stages(self._model.ensemble, self._features(X), self.n_jobs)


def _stages(ensemble: Ensemble, features: Any, n_jobs: int | None) -> Iterator[Array]:
    potential = np.zeros(features.n_rows)
    for round_ in range(len(ensemble)):
        potential += ensemble.between(round_, round_ + 1).potential(features, n_jobs)
        yield potential.copy()


class ORBoost(BoostingRun):
    """Ordinal regression by one boosting run: a potential, and thresholds that cut it into ranks.

    Parameters
    ----------
    loss : {"all", "lr", "logit"}
        The exponential loss of all of a row's margins, of its two nearest, or proportional odds.
    weak_learner : {"tree", "stump", "perceptron", "sigmoid"}
    n_estimators : int or "auto"
        The number of rounds.
    learning_rate : float or "auto"
        Shrinks each term. This and the next two are 1 under "auto", except for trees.
    subsample, max_features : float or "auto"
        The fractions of the rows and of the features that each round draws.
    max_depth : int or "auto"
    min_samples_leaf : float
        A leaf of less summed weight takes its parent's value.
    l2_regularization : float
        Shrinks a leaf as this many rows with no pull would.
    max_bins : int or None
        None makes the stump search exact.
    cost : None, "mae", "mse", "error_rate", "amae", "qwk" or array of shape (K, K)
        What the thresholds minimise. None keeps the model's own.
    ranks : list, optional
        The labels, lowest first.
    class_weight : dict or "balanced", optional
    categorical_features : list, optional
        Names, numbers or a mask of further columns to read as categories.
    monotonic_cst : list or dict, optional
        1 or -1 for a feature with which the potential must never fall, or never rise.
    early_stopping_rounds : int, optional
        Stop after this many rounds with no gain on `eval_set`, and keep the best round.
    warm_start : bool
        Let `fit` add rounds to the fitted model, up to `n_estimators` in all.
    n_jobs : int, optional
        Threads; by default, as many as this process may use. The model does not depend on it.
    random_state : int, optional
    verbose : bool
        Show a progress bar.
    """

    def __init__(
        self,
        *,
        loss: str = "all",
        weak_learner: str = "tree",
        n_estimators: int | str = "auto",
        learning_rate: float | str = "auto",
        subsample: float | str = "auto",
        max_features: float | str = "auto",
        max_depth: int | str = "auto",
        min_samples_leaf: float = 1,
        l2_regularization: float = 3.0,
        max_bins: int | None = 255,
        cost: Any = None,
        ranks: Any = None,
        class_weight: Any = None,
        categorical_features: Any = "from_dtype",
        monotonic_cst: Any = None,
        early_stopping_rounds: int | None = None,
        warm_start: bool = False,
        n_jobs: int | None = None,
        random_state: Any = 0,
        verbose: bool | int = False,
    ) -> None:
        self._keep_parameters(locals())

    def staged_predict(self, X: Any) -> Iterator[Array]:
        """The labels after each round, cut by that round's own thresholds."""
        stages = zip(self._history.thresholds, self.staged_predict_potential(X), strict=True)
        classes = self.classes_
        return (classes[cuts.searchsorted(potential, "right")] for cuts, potential in stages)


class RankBoost(BoostingRun):
    """Pairwise boosting, then the thresholds of least cost. The default is RankBoost-AE.

    It never forms the pairs, so its time is linear in the rows. The parameters are `ORBoost`'s,
    less `loss`; `early_stopping_rounds` watches the pairwise loss.
    """

    def __init__(
        self,
        *,
        weak_learner: str = "tree",
        n_estimators: int | str = "auto",
        learning_rate: float | str = "auto",
        subsample: float | str = "auto",
        max_features: float | str = "auto",
        max_depth: int | str = "auto",
        min_samples_leaf: float = 1,
        l2_regularization: float = 3.0,
        max_bins: int | None = 255,
        cost: Any = "mae",
        ranks: Any = None,
        class_weight: Any = None,
        categorical_features: Any = "from_dtype",
        monotonic_cst: Any = None,
        early_stopping_rounds: int | None = None,
        warm_start: bool = False,
        n_jobs: int | None = None,
        random_state: Any = 0,
        verbose: bool | int = False,
    ) -> None:
        self._keep_parameters(locals())

"""Ordinal regression by boosted thresholded ensembles."""

# The estimators are declared here, and inherit their methods from _estimators/. Pickles, lists of
# trusted types and inspect.getsource all go by the module that declares a class.

import os as _os
from collections.abc import Iterator as _Iterator
from importlib import import_module as _import_module
from types import ModuleType as _ModuleType
from typing import Any as _Any

from ._estimators.boosting import BoostingRun as _BoostingRun
from ._estimators.cv import BlendedRuns as _BlendedRuns
from ._estimators.old_paths import keep_old_paths as _keep_old_paths
from ._estimators.sklearn_compat import NotFittedError
from ._model.thresholds import fit_thresholds
from ._utils.math import Array as _Array
from ._version import __version__

__all__ = [
    "NotFittedError", "ORBoost", "ORBoostCV", "RankBoost", "__version__", "fit_thresholds", "load",
]  # fmt: skip


class ORBoostCV(_BlendedRuns):
    """Ordinal regression with nothing to tune.

    It boosts several families of weak learner across folds, stops each early, and blends them into
    one thresholded ensemble. Its probabilities, intervals and thresholds are set out of fold.

    Parameters
    ----------
    cv : int, splitter or list of (train, test) indices
        An integer is the most folds: very small and very large data get fewer.
    weak_learners : list of "tree", "stump", "perceptron", "sigmoid", or "auto"
    loss : {"auto", "all", "lr", "logit"}
    n_estimators : int or "auto"
        The most rounds that a fold model may take.
    early_stopping_rounds : int, optional
        How long a family goes on without a gain. By default this grows with its rounds.

    The other parameters are `ORBoost`'s. A value given for one binds every fold model.
    """

    _saved_as = "ORBoostCV"

    def __init__(
        self,
        *,
        cv: _Any = 5,
        weak_learners: _Any = "auto",
        loss: str = "auto",
        n_estimators: int | str = "auto",
        learning_rate: float | str = "auto",
        subsample: float | str = "auto",
        max_features: float | str = "auto",
        max_depth: int | str = "auto",
        min_samples_leaf: float = 1,
        l2_regularization: float = 3.0,
        max_bins: int | None = 255,
        cost: _Any = None,
        ranks: _Any = None,
        class_weight: _Any = None,
        categorical_features: _Any = "from_dtype",
        monotonic_cst: _Any = None,
        early_stopping_rounds: int | None = None,
        n_jobs: int | None = None,
        random_state: _Any = 0,
        verbose: bool | int = False,
    ) -> None:
        self._keep_parameters(locals())


class ORBoost(_BoostingRun):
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

    _saved_as = "ORBoost"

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
        cost: _Any = None,
        ranks: _Any = None,
        class_weight: _Any = None,
        categorical_features: _Any = "from_dtype",
        monotonic_cst: _Any = None,
        early_stopping_rounds: int | None = None,
        warm_start: bool = False,
        n_jobs: int | None = None,
        random_state: _Any = 0,
        verbose: bool | int = False,
    ) -> None:
        self._keep_parameters(locals())

    def staged_predict(self, X: _Any) -> _Iterator[_Array]:
        """The labels after each round, cut by that round's own thresholds."""
        stages = zip(self._history.thresholds, self.staged_predict_potential(X), strict=True)
        classes = self.classes_
        return (classes[cuts.searchsorted(potential, "right")] for cuts, potential in stages)


class RankBoost(_BoostingRun):
    """Pairwise boosting, then the thresholds of least cost. The default is RankBoost-AE.

    It never forms the pairs, so its time is linear in the rows. The parameters are `ORBoost`'s,
    less `loss`; `early_stopping_rounds` watches the pairwise loss.
    """

    _saved_as = "RankBoost"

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
        cost: _Any = "mae",
        ranks: _Any = None,
        class_weight: _Any = None,
        categorical_features: _Any = "from_dtype",
        monotonic_cst: _Any = None,
        early_stopping_rounds: int | None = None,
        warm_start: bool = False,
        n_jobs: int | None = None,
        random_state: _Any = 0,
        verbose: bool | int = False,
    ) -> None:
        self._keep_parameters(locals())


def load(path: str | _os.PathLike[str]) -> ORBoost | ORBoostCV | RankBoost:
    """Read a model that `save` wrote. The file is checked in full, and no code in it is run."""
    from ._estimators.load import from_file

    classes: list[type[ORBoost | ORBoostCV | RankBoost]] = [ORBoost, ORBoostCV, RankBoost]
    return from_file(path, classes)


def __getattr__(name: str) -> _ModuleType:
    if name in ("dask", "datasets", "metrics", "onnx", "plot", "reduction", "theory"):
        return _import_module(f".{name}", __name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


# Pickles name these by their module too. This one is public, so the private ones are free to move.
NotFittedError.__module__ = fit_thresholds.__module__ = __name__
_keep_old_paths(__name__)

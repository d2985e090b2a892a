"""Ordinal regression by boosted thresholded ensembles."""

# The estimators are declared here, and inherit their methods from _estimators/. Pickles, lists of
# trusted types and inspect.getsource all go by the module that declares a class.

import os as _os
from collections.abc import Iterator as _Iterator
from importlib import import_module as _import_module
from types import ModuleType as _ModuleType
from typing import IO as _IO
from typing import Any as _Any

from ._estimators.boosting import BoostingRun as _BoostingRun
from ._estimators.cv import BlendedRuns as _BlendedRuns
from ._estimators.docstrings import CV_HELP as _CV_HELP
from ._estimators.docstrings import documented as _documented
from ._estimators.sklearn_compat import NotFittedError
from ._model.thresholds import fit_thresholds
from ._utils.math import Array as _Array
from ._utils.warn import DataWarning
from ._version import __version__

__all__ = [
    "DataWarning", "NotFittedError", "ORBoost", "ORBoostCV", "RankBoost", "__version__",
    "fit_thresholds", "load",
]  # fmt: skip


@_documented(**_CV_HELP)
class ORBoostCV(_BlendedRuns):
    """Ordinal regression with nothing to tune.

    It boosts several families of weak learner on each fold, stops each family early, and blends
    them into one thresholded ensemble. Its probabilities, intervals and thresholds are set on rows
    that the fold models did not see. A value that you give for a parameter is used by every fold model.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    {attributes}

    Examples
    --------
    >>> from orboost import ORBoostCV, metrics
    >>> from orboost.datasets import make_ordinal
    >>> X, y = make_ordinal(1000)
    >>> model = ORBoostCV().fit(X[:800], y[:800])
    >>> metrics.mae(y[800:], model.predict(X[800:])) < 0.5
    True
    >>> model.predict_proba(X[800:]).shape
    (200, 5)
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
        text_features: _Any = "auto",
        time_feature: str | int | None = None,
        monotonic_cst: _Any = None,
        interaction_cst: _Any = None,
        varying_thresholds: bool = False,
        early_stopping_rounds: int | None = None,
        n_jobs: int | None = None,
        random_state: _Any = 0,
        verbose: bool | int = False,
    ) -> None:
        self._keep_parameters(locals())


@_documented()
class ORBoost(_BoostingRun):
    """Ordinal regression by one boosting run: a potential, and thresholds that cut it into ranks.

    With stumps, perceptrons or sigmoids, this is Lin and Li's ORBoost-All or ORBoost-LR.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    {attributes}

    Examples
    --------
    >>> from orboost import ORBoost
    >>> X, y = [[1], [2], [3], [4], [5], [6]], ["low", "low", "mid", "mid", "high", "high"]
    >>> model = ORBoost(weak_learner="stump", ranks=["low", "mid", "high"]).fit(X, y)
    >>> model.predict([[0], [3.5], [9]]).tolist()
    ['low', 'mid', 'high']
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
        text_features: _Any = "auto",
        monotonic_cst: _Any = None,
        interaction_cst: _Any = None,
        early_stopping_rounds: int | None = None,
        eval_metric: str | None = None,
        calibrate: bool = True,
        warm_start: bool = False,
        n_jobs: int | None = None,
        random_state: _Any = 0,
        verbose: bool | int = False,
    ) -> None:
        self._keep_parameters(locals())

    def staged_predict(self, X: _Any) -> _Iterator[_Array]:
        """The labels after each round, by the thresholds that the loss had in that round.

        They ignore `cost`. If there is none, the last labels are those of `predict`.
        """
        by_round = list(self._history.thresholds)
        if self.get_params()["cost"] is None:
            by_round[-1] = self.thresholds_
        stages = zip(by_round, self.staged_predict_potential(X), strict=True)
        classes = self.classes_
        return (classes[cuts.searchsorted(potential, "right")] for cuts, potential in stages)


@_documented()
class RankBoost(_BoostingRun):
    """Pairwise boosting, then the thresholds of least cost. The default is RankBoost-AE.

    Its loss is the mean of exp(H(lower) - H(higher)) over the pairs of rows with different ranks.
    It never forms the pairs, so its time is linear in the rows.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    {attributes}

    Examples
    --------
    >>> from orboost import RankBoost
    >>> X, y = [[1], [2], [3], [4], [5], [6]], [1, 1, 3, 3, 5, 5]
    >>> RankBoost(weak_learner="stump").fit(X, y).predict([[0], [3.5], [9]]).tolist()
    [1, 3, 5]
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
        text_features: _Any = "auto",
        monotonic_cst: _Any = None,
        interaction_cst: _Any = None,
        early_stopping_rounds: int | None = None,
        eval_metric: str | None = None,
        calibrate: bool = True,
        warm_start: bool = False,
        n_jobs: int | None = None,
        random_state: _Any = 0,
        verbose: bool | int = False,
    ) -> None:
        self._keep_parameters(locals())


def load(path: str | _os.PathLike[str] | _IO[_Any]) -> ORBoost | ORBoostCV | RankBoost:
    """Read a model that `save` wrote, from a path or an open file.

    The file is checked in full, and no code in it is run.
    """
    from ._estimators.load import from_file

    classes: list[type[ORBoost | ORBoostCV | RankBoost]] = [ORBoost, ORBoostCV, RankBoost]
    return from_file(path, classes)


def __getattr__(name: str) -> _ModuleType:
    if name in ("dask", "datasets", "inspection", "metrics", "onnx", "plot", "reduction", "theory"):
        return _import_module(f".{name}", __name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


# Pickles name these by their module too. This one is public, so the private ones are free to move.
DataWarning.__module__ = NotFittedError.__module__ = fit_thresholds.__module__ = __name__

"""Training on a Dask cluster, to the same model as on one machine."""

import numbers
from typing import Any

import numpy as np

from . import ORBoost, ORBoostCV
from ._distributed.client import DaskBackend
from ._distributed.lineage import LazyPieces
from ._estimators.docstrings import CV_HELP, documented
from ._estimators.on_cluster import OnCluster, from_pieces
from ._model.model import Model
from ._training.cv.out_of_fold import OutOfFold
from ._training.data.partition import Given
from ._utils.optional import require

__all__ = ["DaskORBoost", "DaskORBoostCV"]

_CLUSTER_HELP = {
    "max_bins": """int or None
        The most bins, up to 255, into which a numeric feature is cut. None means 255 for trees,
        and is an error for stumps.""",
    "n_jobs": """int or None
        The most threads on each worker. None or -1 takes all that Dask gave it, and -2 one fewer.
        The model does not depend on it.""",
}
_CV_HELP = (
    CV_HELP
    | _CLUSTER_HELP
    | {
        "cv": """int
        The most folds. Very small and very large data get fewer. A splitter is an error here: pass
        `groups` to `fit` instead.""",
        "time_feature": """None
        Any other value is an error here, since learning in time needs all the rows in one order.""",
        "oof_potential_": """Dask array of shape (n,)
        Each training row's potential from the fold models that did not see it. It is lazy: computing
        it reads the training rows again. It is neither saved nor pickled.""",
        "oof_proba_": """Dask array of shape (n, K)
        The probabilities that go with `oof_potential_`, and are as lazy.""",
    }
)


@documented(**_CV_HELP)
class DaskORBoostCV(OnCluster, ORBoostCV):
    """`ORBoostCV` for Dask arrays and data frames, on the current ``distributed.Client``.

    It fits the model that `ORBoostCV` would on the same rows in the same order, bit for bit. Given a
    Dask collection, each ``predict`` method returns a lazy Dask array.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    {attributes}

    Examples
    --------
    >>> import dask.array as da
    >>> from distributed import Client
    >>> from orboost.dask import DaskORBoostCV
    >>> from orboost.datasets import make_ordinal
    >>> X, y = (da.from_array(values, chunks=250) for values in make_ordinal(1000))
    >>> with Client(n_workers=2, processes=False, dashboard_address=None):
    ...     model = DaskORBoostCV(n_estimators=10).fit(X, y)
    ...     model.predict_proba(X).compute().shape
    (1000, 5)
    """

    # The delayed out-of-fold values, and the model as it was fitted, whose link they go with.
    _lazy: tuple[LazyPieces, Model] | None = None

    def _backend(self, train: Given, held_out: Given | None) -> DaskBackend:
        parameters = self.get_params()
        if parameters["time_feature"] is not None:
            raise ValueError(
                "DaskORBoostCV cannot take a time_feature: learning in time sorts all the rows and "
                "takes them one by one, which workers cannot share. Use ORBoostCV on one machine, or "
                "leave time_feature out, and the time is then an ordinary column."
            )
        if not isinstance(parameters["cv"], numbers.Integral):
            raise ValueError(
                "DaskORBoostCV needs a number of folds as cv: a splitter lists every row's number on "
                "the client. To keep related rows in one fold, pass groups to fit."
            )
        learners = parameters["weak_learners"]
        return self._cluster_backend(train, held_out, "stump" in list(learners))

    def to_local(self) -> ORBoostCV:
        """A plain `ORBoostCV` with the same parameters and model. It has no out-of-fold values."""
        return self._local()

    def _keep_out_of_fold(self, out_of_fold: LazyPieces) -> None:
        self._lazy = out_of_fold, self._model

    def _lazy_out_of_fold(self, attribute: str) -> tuple[LazyPieces, Model]:
        if self._lazy is None:
            self._out_of_fold(attribute)  # which raises the error that says why
        assert self._lazy is not None
        return self._lazy

    @property
    def oof_potential_(self) -> Any:
        """Each training row's potential from the fold models that did not see it, lazily."""
        lazy, _ = self._lazy_out_of_fold("oof_potential_")
        return from_pieces((piece.potential for piece in lazy.pieces), lazy.sizes, np.zeros(0))

    @property
    def oof_proba_(self) -> Any:
        """Each training row's probabilities from the fold models that did not see it, lazily."""
        lazy, model = self._lazy_out_of_fold("oof_proba_")
        delayed = require("dask", "dask").delayed
        fitted = delayed(model, traverse=False)
        pieces = (delayed(OutOfFold.all_probabilities)(piece, fitted) for piece in lazy.pieces)
        return from_pieces(pieces, lazy.sizes, np.zeros((0, len(model.classes))))

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        state["attributes"].pop("_lazy", None)  # its tasks may hold the training rows themselves
        return state


@documented(**_CLUSTER_HELP)
class DaskORBoost(OnCluster, ORBoost):
    """`ORBoost` for Dask arrays and data frames, on the current ``distributed.Client``.

    It fits the model that `ORBoost` would on the same rows, bit for bit. Given a Dask collection,
    each ``predict`` method returns a lazy Dask array.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    {attributes}

    Examples
    --------
    >>> import dask.array as da
    >>> from distributed import Client
    >>> from orboost.dask import DaskORBoost
    >>> from orboost.datasets import make_ordinal
    >>> X, y = (da.from_array(values, chunks=250) for values in make_ordinal(1000))
    >>> with Client(n_workers=2, processes=False, dashboard_address=None):
    ...     model = DaskORBoost(n_estimators=10).fit(X, y)
    ...     model.predict(X).compute().shape
    (1000,)
    """

    def _backend(self, train: Given, held_out: Given | None) -> DaskBackend:
        return self._cluster_backend(train, held_out, self.get_params()["weak_learner"] == "stump")

    def to_local(self) -> ORBoost:
        """A plain `ORBoost` with the same parameters and the same fitted model."""
        return self._local()

"""Training on a Dask cluster, to the same model as on one machine."""

from . import ORBoost
from ._distributed.client import DaskBackend
from ._estimators.docstrings import documented
from ._estimators.on_cluster import OnCluster
from ._training.data.partition import Given

__all__ = ["DaskORBoost"]

_CLUSTER_HELP = {
    "max_bins": """int or None
        The most bins, up to 255, into which a numeric feature is cut. None means 255 for trees,
        and is an error for stumps.""",
    "n_jobs": """int or None
        The most threads on each worker. None or -1 takes all that Dask gave it, and -2 one fewer.
        The model does not depend on it.""",
}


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

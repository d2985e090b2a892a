"""Training on a Dask cluster, to the same model as on one machine."""

import copy
import operator
from dataclasses import replace
from typing import Any, Self

import numpy as np

from . import ORBoost, _core
from ._distributed.client import DaskBackend
from ._distributed.dask_internals import empty_frame
from ._distributed.partitions import (
    concatenate_rows,
    delayed_partitions,
    is_collection,
    refuse_separate_shuffles,
    with_whole_rows,
)
from ._estimators.docstrings import documented
from ._inputs.pairing import check_rows_pair_up
from ._model.prediction import Prediction
from ._training.specs import LEARNERS
from ._utils.math import Array
from ._utils.optional import require

__all__ = ["DaskORBoost"]


def _predict_piece(model: ORBoost, X: Any) -> tuple[Any, Array, Array, Array]:
    """One partition's potentials, with its index if it has one, and three more values for each row.

    Those are the factors on its logits, the variance from its unknown values, and its hash.
    """
    prediction = model._prediction(X)
    potential: Any = prediction.potential
    if hasattr(X, "iloc"):
        potential = require("pandas", "dask").Series(potential, X.index)
    factors = np.ones((len(potential), 1)) if prediction.factors is None else prediction.factors
    unknown = np.zeros(len(potential)) if prediction.unknown is None else prediction.unknown
    return potential, factors, unknown, model._hashes(X)


@documented(
    weak_learner="""{"tree", "stump"}
        What each round adds to the potential: a symmetric tree, or a single split.""",
    max_bins="""int or None
        The most bins, up to 255, into which a numeric feature is cut. None means 255 for trees,
        and is an error for stumps.""",
    n_jobs="""int or None
        The most threads on each worker. None or -1 takes all that Dask gave it, and -2 one fewer.
        The model does not depend on it.""",
)
class DaskORBoost(ORBoost):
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

    def _backend(self, train: tuple[Any, ...], held_out: tuple[Any, ...] | None) -> DaskBackend:
        learner, max_bins = operator.attrgetter("weak_learner", "max_bins")(self)
        if not LEARNERS[learner].reads_bins:
            raise ValueError(
                f'DaskORBoost covers weak_learner="tree" and "stump", not {learner!r}. '
                "Use ORBoost on one machine."
            )
        if LEARNERS[learner].can_be_exact and max_bins is None:
            raise ValueError(
                f"DaskORBoost cannot search for exact stumps. Set max_bins, up to {_core.MAX_BINS}."
            )
        for name, rows in [("X", train), ("eval_set's X", held_out or train)]:
            if not is_collection(rows[0]):
                raise TypeError(
                    f"{name} must be a Dask array or data frame, not {type(rows[0]).__name__}. "
                    "For data in memory, use ORBoost."
                )
            if rows[1] is None:
                raise ValueError(f"{name} has no labels: y is None.")
        return DaskBackend(train, held_out, self.n_jobs)

    def to_local(self) -> ORBoost:
        """A plain `ORBoost` with the same parameters and the same fitted model."""
        local = ORBoost(**copy.deepcopy(self.get_params()))
        local._fitted = self._model
        return local

    def _by_partition(self, method: str, X: Any, *args: Any, **kwargs: Any) -> Any:
        local = self.to_local()
        if not is_collection(X):
            return getattr(local, method)(X, *args, **kwargs)
        dask = require("dask", "dask")
        array = require("dask.array", "dask")
        if hasattr(X, "chunks"):
            X = with_whole_rows(X)
            pieces = X.to_delayed().ravel()
            sizes = X.chunks[0]
            empty = np.zeros((0, *X.shape[1:]))
        else:
            pieces = X.to_delayed()
            empty = empty_frame(X)
            sizes = [np.nan] * len(pieces)
            # Unknown categories have a placeholder, and an empty column says nothing of its values.
            empty = empty.astype(dict.fromkeys(empty.select_dtypes("category"), object))
        # Wrong columns fail now, not later.
        example = getattr(local, method)(empty, *args, **kwargs)
        predict = getattr(dask.delayed(local, traverse=False), method)
        return array.concatenate(
            [
                array.from_delayed(
                    predict(piece, *args, **kwargs), (size, *example.shape[1:]), meta=example
                )
                for piece, size in zip(pieces, sizes, strict=True)
            ]
        )

    def predict(self, X: Any) -> Any:
        """The label of each row."""
        return self._by_partition("predict", X)

    def predict_potential(self, X: Any) -> Any:
        """The score H(x) of each row."""
        return self._by_partition("predict_potential", X)

    def predict_thresholds(self, X: Any) -> Any:
        """`thresholds_`, for each row."""
        return self._by_partition("predict_thresholds", X)

    def predict_proba(self, X: Any) -> Any:
        """The probability of each rank."""
        return self._by_partition("predict_proba", X)

    def predict_cumulative_proba(self, X: Any) -> Any:
        """P(y <= k) for each rank but the highest."""
        return self._by_partition("predict_cumulative_proba", X)

    def predict_interval(self, X: Any, coverage: float = 0.9, *, by_rank: bool = False) -> Any:
        """The lowest and the highest plausible label of each row."""
        return self._by_partition("predict_interval", X, coverage, by_rank=by_rank)

    def predict_contributions(self, X: Any) -> Any:
        """Each feature's share of each row's potential, then a base value."""
        return self._by_partition("predict_contributions", X)

    def margins(self, X: Any, y: Any) -> Any:
        """As for `ORBoost`, on rows in memory."""
        return self.to_local().margins(X, y)

    def _prediction(self, X: Any) -> Prediction:
        return self.to_local()._prediction(X)

    def _ranks_of(self, X: Any) -> Any:
        return self.to_local()._ranks_of(X)

    def _gathered(self, X: Any, y: Any, sample_weight: Any) -> tuple[Prediction, Array, Any, Any]:
        """The prediction, the rows' hashes, the labels and weights, on the client and in one order."""
        dask = require("dask", "dask")
        refuse_separate_shuffles((X, y, sample_weight))
        predict = dask.delayed(_predict_piece)
        local = dask.delayed(self.to_local(), traverse=False)
        pieces, *lists = dask.compute(
            [predict(local, piece) for piece in delayed_partitions(X)],
            *(
                delayed_partitions(given) if is_collection(given) else None
                for given in (y, sample_weight)
            ),
        )
        potentials, factors, unknown, hashes = zip(*pieces, strict=True)
        y, weights = (
            given if pieces is None else concatenate_rows(pieces)
            for given, pieces in zip((y, sample_weight), lists, strict=True)
        )
        potential = concatenate_rows(list(potentials))
        check_rows_pair_up(X=potential, y=y, sample_weight=weights)
        prediction = Prediction(self._model, np.asarray(potential))
        if any((some != 1).any() for some in factors):
            prediction = replace(
                prediction, factors=np.concatenate(factors), unknown=np.concatenate(unknown)
            )
        return prediction, np.concatenate(hashes), y, weights

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Accuracy. The potentials and labels are gathered on the client."""
        prediction, _, y, weights = self._gathered(X, y, sample_weight)
        return self._accuracy(prediction.ranks(), y, weights)

    def recalibrate(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """As for `ORBoost`. The potentials and labels are gathered on the client."""
        return self._recalibrated(*self._gathered(X, y, sample_weight))

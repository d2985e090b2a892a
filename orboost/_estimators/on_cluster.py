"""What the estimators of `orboost.dask` share: a cluster's backend, and lazy predictions."""

import copy
from collections.abc import Iterable
from typing import Any, Self

import numpy as np

from .. import _core
from .._distributed.client import DaskBackend
from .._distributed.dask_internals import empty_frame
from .._distributed.partitions import (
    concatenate_rows,
    delayed_partitions,
    is_collection,
    refuse_separate_shuffles,
    with_whole_rows,
)
from .._inputs.pairing import check_rows_pair_up
from .._model.prediction import Prediction
from .._training.data.partition import Given
from .._utils.math import Array
from .._utils.optional import require
from .base import ThresholdedEnsemble


def from_pieces(pieces: Iterable[Any], sizes: Iterable[float], example: Array) -> Any:
    """A Dask array from delayed runs of its rows. `example` has its type, and no rows."""
    array = require("dask.array", "dask")
    return array.concatenate(
        [
            array.from_delayed(piece, (size, *example.shape[1:]), meta=example)
            for piece, size in zip(pieces, sizes, strict=True)
        ]
    )


def _predict_piece(model: ThresholdedEnsemble, X: Any) -> tuple[dict[str, Any], Array]:
    """One partition's `Prediction` without its model, and its rows' hashes.

    The potentials have the partition's index, if it has one.
    """
    arrays = {name: value for name, value in vars(model._prediction(X)).items() if name != "model"}
    if hasattr(X, "iloc"):
        arrays["potential"] = require("pandas", "dask").Series(arrays["potential"], X.index)
    return arrays, model._hashes(X)


def _joined(pieces: Iterable[dict[str, Any]], name: str) -> Array | None:
    """One of those arrays. A partition in which it changes no row may lack it."""
    example = next((piece[name] for piece in pieces if piece[name] is not None), None)
    if example is None:
        return None
    neutral = 1.0 if name == "factors" else 0.0
    return np.concatenate(
        [
            np.full((len(piece["potential"]), *example.shape[1:]), neutral)
            if piece[name] is None
            else piece[name]
            for piece in pieces
        ]
    )


class OnCluster(ThresholdedEnsemble):
    """It comes before a local estimator among a class's bases."""

    max_bins: int | None

    def _cluster_backend(
        self, train: Given, held_out: Given | None, has_stumps: bool
    ) -> DaskBackend:
        name = type(self).__name__
        if has_stumps and self.max_bins is None:
            raise ValueError(
                f"{name} cannot search for exact stumps. Set max_bins, up to {_core.MAX_BINS}."
            )
        for what, rows in [("X", train), ("eval_set's X", held_out or train)]:
            if not is_collection(rows.X):
                raise TypeError(
                    f"{what} must be a Dask array or data frame, not {type(rows.X).__name__}. "
                    f"For data in memory, use {self._saved_as}."
                )
            if rows.y is None:
                raise ValueError(f"{what} has no labels: y is None.")
        return DaskBackend(train, held_out, self.n_jobs, name)

    def _local(self) -> Any:
        local = self._saved_class()(**copy.deepcopy(self.get_params()))
        local._fitted = self._model
        return local

    def _by_partition(self, method: str, X: Any, *args: Any, **kwargs: Any) -> Any:
        local = self._local()
        if not is_collection(X):
            return getattr(local, method)(X, *args, **kwargs)
        dask = require("dask", "dask")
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
        return from_pieces((predict(piece, *args, **kwargs) for piece in pieces), sizes, example)

    def predict(self, X: Any) -> Any:
        """The label of each row."""
        return self._by_partition("predict", X)

    def predict_potential(self, X: Any) -> Any:
        """The score H(x) of each row."""
        return self._by_partition("predict_potential", X)

    def predict_thresholds(self, X: Any) -> Any:
        """Each row's ordered thresholds."""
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
        """How far each row lies on the right side of each threshold, for rows in memory."""
        return self._local().margins(X, y)

    def _prediction(self, X: Any) -> Prediction:
        return self._local()._prediction(X)

    def _ranks_of(self, X: Any) -> Any:
        return self._local()._ranks_of(X)

    def _gathered(self, X: Any, y: Any, sample_weight: Any) -> tuple[Prediction, Array, Any, Any]:
        """The prediction, the rows' hashes, the labels and weights, on the client and in one order."""
        dask = require("dask", "dask")
        refuse_separate_shuffles((X, y, sample_weight))
        predict = dask.delayed(_predict_piece)
        local = dask.delayed(self._local(), traverse=False)
        pieces, *lists = dask.compute(
            [predict(local, piece) for piece in delayed_partitions(X)],
            *(
                delayed_partitions(given) if is_collection(given) else None
                for given in (y, sample_weight)
            ),
        )
        arrays, hashes = zip(*pieces, strict=True)
        y, weights = (
            given if pieces is None else concatenate_rows(pieces)
            for given, pieces in zip((y, sample_weight), lists, strict=True)
        )
        potential = concatenate_rows([piece["potential"] for piece in arrays])
        check_rows_pair_up(X=potential, y=y, sample_weight=weights)
        parts = {name: _joined(arrays, name) for name in arrays[0] if name != "potential"}
        prediction = Prediction(self._model, np.asarray(potential), **parts)
        return prediction, np.concatenate(hashes), y, weights

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Accuracy. The potentials and labels are gathered on the client."""
        prediction, _, y, weights = self._gathered(X, y, sample_weight)
        return self._accuracy(prediction.ranks(), y, weights)

    def recalibrate(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """A copy that is calibrated on these rows. The potentials and labels are gathered on the client."""
        return self._recalibrated(*self._gathered(X, y, sample_weight))

"""What every thresholded ensemble can do once it is fitted.

Fitting, saving and explaining import their code at first use, which keeps `import orboost` quick.
"""

import copy
import numbers
import os
from contextlib import AbstractContextManager, nullcontext
from typing import IO, Any, ClassVar, Self

import numpy as np

from .._inputs.features import Features
from .._inputs.labels import read_labels
from .._inputs.pairing import check_rows_pair_up
from .._inputs.schema import Schema
from .._inputs.table import read_table
from .._model.effects.base import rows_of
from .._model.model import Model
from .._model.prediction import Prediction
from .._model.thresholds import read_optional_cost
from .._training.parameters import RULES, Parameters
from .._utils.checks import BOOLEAN, PROBABILITY, Allowed, check
from .._utils.math import Array, read_only
from .sklearn_compat import Classifier, default_parameters

_SHOWN_COLUMNS = 100  # in a notebook


class ThresholdedEnsemble(Classifier):
    """An estimator whose fitted state is one `Model`."""

    _rules: ClassVar[dict[str, tuple[Allowed, ...]]] = RULES
    _saved_as: ClassVar[str]  # its name in a model file
    _is_blend: ClassVar[bool] = False
    _fitted: Model | None = None
    n_jobs: int | None
    cost: Any

    def _checked_parameters(self) -> Parameters:
        parameters = {name: getattr(self, name) for name in self._rules if hasattr(self, name)}
        for name, value in parameters.items():
            check(name, value, *self._rules[name])
        return Parameters(**parameters)

    def _backend(self, train: Any, held_out: Any) -> AbstractContextManager[Any]:
        """Where a fit finds its rows."""
        from .._training.engine.backend import LocalBackend

        return nullcontext(LocalBackend(train, held_out, self.n_jobs))

    @property
    def _model(self) -> Model:
        if self._fitted is None:
            raise self._not_fitted()
        return self._fitted

    @property
    def classes_(self) -> Array:
        """The labels in rank order."""
        return read_only(self._model.classes)

    @property
    def thresholds_(self) -> Array:
        """The K - 1 ordered thresholds that cut the potential into ranks."""
        return read_only(self._model.thresholds)

    @property
    def n_estimators_(self) -> int:
        """The number of terms in the ensemble. A ridge regression counts as one."""
        return len(self._model.ensemble)

    @property
    def _schema(self) -> Schema:
        return self._model.schema

    @property
    def feature_importances_(self) -> Array:
        """Each feature's share of the variance of the terms. All zero if no feature is used."""
        from .._model.explain import importances

        model = self._model
        if model.blend is not None:
            return model.blend.importances.copy()
        return model.effects.by_feature(importances(model.ensemble, model.effects.width))

    @property
    def _settled(self) -> Model:
        """The model with plain tables, for all that does more than predict."""
        model = self._model
        if "_settled" not in vars(model):  # it is immutable, so this cannot go stale
            vars(model)["_settled"] = model.settled() if model.is_live else None
        return vars(model)["_settled"] or model

    # An update may replace the model at any time, so each method below reads it only once.

    def _features(self, X: Any, model: Model | None = None) -> Features:
        check("n_jobs", self.n_jobs, *self._rules["n_jobs"])
        return (model or self._model).features(read_table(X), type(self).__name__)

    def predict_potential(self, X: Any) -> Array:
        """Each row's potential, shape (n,). This is the score that the thresholds cut into ranks."""
        model = self._fitted or self._model
        if quick := model.quick_block(X):
            return model.potential(model.ensemble.sums(quick[0]), quick[1])
        features = self._features(X, model)
        return model.potential(model.ensemble.potential(features, self.n_jobs), rows_of(features))

    def _prediction(self, X: Any) -> Prediction:
        model = self._model
        if model.varying is None and (quick := model.quick_block(X)):
            return Prediction.of_block(model, *quick)
        return Prediction.of(model, self._features(X, model), self.n_jobs)

    def _ranks_of(self, X: Any) -> Array:
        if self._model.varying is None:
            return self._model.thresholds.searchsorted(self.predict_potential(X), "right")
        return self._prediction(X).ranks()

    def predict(self, X: Any) -> Array:
        """The predicted label of each row: the rank into which the thresholds cut its potential."""
        return self._model.classes[self._ranks_of(X)]

    def predict_thresholds(self, X: Any) -> Array:
        """Each row's ordered thresholds, shape (n, K - 1). Its rank is how many its potential reaches.

        Each row is `thresholds_`, unless the model has thresholds that vary.
        """
        return self._prediction(X).thresholds()

    def predict_cumulative_proba(self, X: Any) -> Array:
        """P(y <= k) for each rank but the highest, shape (n, K - 1)."""
        return self._prediction(X).cumulative()

    def predict_proba(self, X: Any) -> Array:
        """The probability of each rank, shape (n, K), in the order of `classes_`."""
        return self._prediction(X).probabilities()

    def predict_interval(self, X: Any, coverage: float = 0.9, *, by_rank: bool = False) -> Array:
        """The lowest and the highest plausible label of each row, shape (n, 2).

        The intervals are calibrated conformally, on held-out rows. `by_rank` makes the coverage hold
        for each true rank, and not only on average.
        """
        check("coverage", coverage, PROBABILITY)
        check("by_rank", by_rank, BOOLEAN)
        if by_rank:
            self._need_held_out_rows("by_rank=True")
        return self._model.classes[self._prediction(X).intervals(float(coverage), bool(by_rank))]

    def _need_held_out_rows(self, purpose: str) -> None:
        if self._model.calibration.held_out is None:
            raise self._model.calibration.absence_error(purpose)

    def _with_model(self, model: Model) -> Self:
        twin = type(self).__new__(type(self))
        vars(twin).update(vars(self), _fitted=model)
        return twin

    def with_cost(self, cost: Any) -> Self:
        """A copy of the model whose thresholds minimise another cost. Nothing is trained.

        It works on any model that was calibrated on held-out rows.
        """
        from .._training.held_out.calibrate import with_cost

        self._need_held_out_rows("with_cost")
        twin = self._with_model(
            with_cost(self._model, read_optional_cost(cost, len(self.classes_)))
        )
        twin.cost = copy.deepcopy(cost)
        return twin

    def recalibrate(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """A copy whose probabilities, intervals and thresholds are set on these rows.

        The potential stays. Give it rows that the model has not seen, such as those of a new period
        or place. The thresholds minimise `cost`, or the absolute error, and `class_weight` is not
        applied.
        """
        check_rows_pair_up(X=X, y=y, sample_weight=sample_weight)
        prediction = self._prediction(X)
        return self._recalibrated(prediction, self._hashes(X), y, sample_weight)

    def _hashes(self, X: Any) -> Array:
        from .._inputs.row_hashes import row_hashes

        return row_hashes(read_table(X), self._schema)

    def _recalibrated(
        self, prediction: Prediction, hashes: Array, y: Any, sample_weight: Any
    ) -> Self:
        from .._training.held_out.recalibrate import recalibrated

        cost = read_optional_cost(self.cost, len(self.classes_))
        return self._with_model(recalibrated(prediction, hashes, y, sample_weight, cost))

    def predict_contributions(self, X: Any) -> Array:
        """How far each feature moved each row's potential, shape (n, features + 1).

        The last column is a base value, and each row sums to its potential. For trees, the
        contributions are exact Shapley values.
        """
        from .._model.explain import contributions_by_feature

        model = self._settled
        return contributions_by_feature(model, self._features(X, model), self.n_jobs)

    def margins(self, X: Any, y: Any) -> Array:
        """How far each row lies on the correct side of each threshold, shape (n, K - 1).

        The margins are normalised as in Lin and Li's bounds. One of zero or less is an error.
        """
        check_rows_pair_up(X=X, y=y)
        model = self._model
        prediction = self._prediction(X)
        potential = prediction.potential
        ranks = read_labels(y).ranks(model.classes)
        if len(ranks) != len(potential):
            raise ValueError(f"X has {len(potential)} rows, but y has {len(ranks)} labels.")
        sides = np.where(ranks[:, None] > np.arange(len(model.thresholds)), 1.0, -1.0)
        thresholds = prediction.thresholds()
        norms = model.ensemble.max_abs_potential + np.abs(thresholds).sum(axis=1, keepdims=True)
        return sides * (potential[:, None] - thresholds) / np.where(norms, norms, 1.0)

    def _summary(self) -> dict[str, Any]:
        return super()._summary() | {"features": self.n_features_in_, "terms": self.n_estimators_}

    def _details_html(self) -> str:
        from .._model.column_notes import column_notes, plainest_last
        from .._utils.display import html_table

        model = self._settled
        by_column = column_notes(model)
        shown = plainest_last(by_column, _SHOWN_COLUMNS)
        rows = [
            (model.schema.names[j] if model.schema.names else f"x{j}", *by_column[j]) for j in shown
        ]
        title = f"How columns were read ({len(shown):,} of {len(by_column):,})"
        return f"<details><summary>{title}</summary>{html_table((), rows, 'words')}</details>"

    def save(self, path: str | os.PathLike[str] | IO[Any]) -> None:
        """Write the model file, which `orboost.load` reads, to a path or an open file.

        An earlier file at the path is replaced atomically.
        """
        from .._io.file import file_bytes, write_file

        self._checked_parameters()  # or the file would not load
        write_file(path, file_bytes(self._saved_as, self._saved_parameters(), self._settled))
        vars(self._model).pop("_checksum", None)

    def _checksum(self) -> str:
        """That of the file that this model came from unchanged, or else of the one that `save` writes."""
        from .._io.file import checksum_in, file_bytes

        return vars(self._model).get("_checksum") or checksum_in(
            file_bytes(self._saved_as, self._saved_parameters(), self._settled)
        )

    def _saved_class(self) -> type[Any]:
        """The class that will load this estimator's file."""
        return next(cls for cls in type(self).__mro__ if "_saved_as" in vars(cls))

    def _saved_parameters(self) -> dict[str, Any]:
        """Those of the class that will load the file. A generator is code, which it cannot hold."""
        defaults = sorted(default_parameters(self._saved_class()).items())
        parameters = {name: getattr(self, name, default) for name, default in defaults}
        if not isinstance(parameters["random_state"], numbers.Integral):
            parameters["random_state"] = None
        return parameters

    def __getstate__(self) -> dict[str, Any]:
        from .._io.format import write_model
        from .._io.upgrade import FORMAT_VERSION

        return {
            "format_version": FORMAT_VERSION,
            "attributes": {
                name: value
                for name, value in vars(self).items()
                if name not in ("_fitted", "_names_as_set")
            },
            "model": self._fitted and write_model(self._settled),
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        from .._io.format import read_model
        from .._io.upgrade import upgrade

        try:
            document = upgrade(state)
            if not document.is_null("model"):
                self._fitted = read_model(document.section("model"), self._is_blend)
            attributes = document.get("attributes", dict)
        except ValueError as error:
            raise ValueError(f"This pickle is not a usable orboost model: {error}.") from None
        # A parameter that is newer than the pickle takes its default.
        defaults = {n: v for n, v in default_parameters(type(self)).items() if n in self._rules}
        vars(self).update(defaults | attributes)

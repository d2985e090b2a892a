"""ORBoostCV: several families of weak learner, cross-validated and blended into one ensemble."""

import copy
import numbers
from typing import Any, ClassVar, Self

from .._model.model import Blend, with_cost
from .._model.thresholds import read_optional_cost
from .._training.parameters import RULES
from .._training.specs import LOSS_CHOICES
from .._utils.checks import Allowed, one_of
from .._utils.math import Array
from .base import ThresholdedEnsemble


class BlendedRuns(ThresholdedEnsemble):
    """The methods of `ORBoostCV`."""

    _fit_metadata: ClassVar[tuple[str, ...]] = ("sample_weight", "groups")
    _rules: ClassVar[dict[str, tuple[Allowed, ...]]] = RULES | {
        "loss": (one_of("auto", *LOSS_CHOICES),)
    }
    _is_blend: ClassVar[bool] = True
    cost: Any
    oof_potential_: Array

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Fit to the rows of X and their labels y. A failed fit leaves the estimator as it was.

        Parameters
        ----------
        X : array, data frame or sparse matrix of shape (n, features)
            Numbers, categories, dates and missing values, as they are.
        y : array of shape (n,)
            The labels.
        sample_weight : array of shape (n,), optional
            Counts: a weight of 2 is a repeated row.
        groups : array of shape (n,), optional
            Rows of one group stay in one fold.
        """
        from .._training.cv.fit import (
            fit_cv,
        )

        parameters, owner = self._checked_parameters(), type(self).__name__
        self._fitted, self.oof_potential_ = fit_cv((X, y, sample_weight), groups, parameters, owner)
        return self

    @property
    def _blend(self) -> Blend:
        assert self._model.blend is not None
        return self._model.blend

    @property
    def blend_(self) -> dict[str, float]:
        """Each family's weight in the ensemble. The weights sum to 1."""
        return dict(self._blend.weights)

    @property
    def cv_results_(self) -> dict[str, Array]:
        """Each fold model's "family", "fold", "rounds" and "held_out_loss" (ranked probability score)."""
        return {name: values.copy() for name, values in self._blend.results.items()}

    def with_cost(self, cost: Any) -> Self:
        """A copy whose thresholds minimise another cost. Nothing is trained again."""
        model, twin = self._model, type(self).__new__(type(self))
        checked = read_optional_cost(cost, len(model.classes))
        vars(twin).update(vars(self), cost=copy.deepcopy(cost), _fitted=with_cost(model, checked))
        return twin

    def _saved_parameters(self) -> dict[str, Any]:
        parameters = super()._saved_parameters()
        if not isinstance(parameters["cv"], numbers.Integral):  # a splitter is code too
            parameters["cv"] = max(int(self.cv_results_["fold"].max()) + 1, 2)
        return parameters

    def _summary(self) -> dict[str, Any]:
        shares = ", ".join(f"{name} {weight:.0%}" for name, weight in self.blend_.items())
        return super()._summary() | {"blend": shares}

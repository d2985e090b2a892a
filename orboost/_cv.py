"""ORBoostCV: several families of weak learner, cross-validated and blended into one ensemble."""

import copy
from typing import Any, ClassVar, Self

from . import _parameters
from ._estimator import ThresholdedEnsemble
from ._math import Array
from ._model import Blend, with_cost
from ._thresholds import read_cost


class ORBoostCV(ThresholdedEnsemble):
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
        The most rounds that a member may take.
    early_stopping_rounds : int, optional
        How long a family goes on without a gain. By default this grows with its rounds.

    The other parameters are `ORBoost`'s. A value given for one binds every member.
    """

    _fit_metadata: ClassVar[tuple[str, ...]] = ("sample_weight", "groups")
    _rules: ClassVar[dict[str, tuple[_parameters.Allowed, ...]]] = _parameters.RULES | {
        "loss": (_parameters.one_of("auto", *_parameters.LOSSES),)
    }
    _is_blend: ClassVar[bool] = True
    cost: Any
    oof_potential_: Array

    def __init__(
        self,
        *,
        cv: Any = 5,
        weak_learners: Any = "auto",
        loss: str = "auto",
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
        n_jobs: int | None = None,
        random_state: Any = 0,
        verbose: bool | int = False,
    ) -> None:
        self._keep_parameters(locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Fit to the rows of X and their labels y. A failed fit leaves the estimator as it was.

        Parameters
        ----------
        sample_weight : array of shape (n,), optional
            Counts: a weight of 2 is a repeated row.
        groups : array of shape (n,), optional
            Rows of one group stay in one fold.
        """
        from ._fit_cv import fit_cv  # here, so that a process that only predicts never loads it

        parameters, owner = self._checked_parameters(), type(self).__name__
        self._fitted, self.oof_potential_ = fit_cv(X, y, sample_weight, groups, parameters, owner)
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
        """Each member's "family", "fold", "rounds" and "held_out_loss" (ranked probability score)."""
        return {name: values.copy() for name, values in self._blend.results.items()}

    def with_cost(self, cost: Any) -> Self:
        """A copy whose thresholds minimise another cost. Nothing is trained again."""
        model, twin = self._model, type(self).__new__(type(self))
        checked = None if cost is None else read_cost(cost, len(model.classes))
        vars(twin).update(vars(self), cost=copy.deepcopy(cost), _fitted=with_cost(model, checked))
        return twin

    def _summary(self) -> dict[str, Any]:
        shares = ", ".join(f"{name} {weight:.0%}" for name, weight in self.blend_.items())
        return super()._summary() | {"blend": shares}

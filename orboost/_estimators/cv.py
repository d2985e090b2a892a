"""ORBoostCV: several families of weak learner, cross-validated and blended into one ensemble."""

import numbers
from typing import Any, ClassVar, Self

from .._model.model import Blend, Model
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
    # The out-of-fold probabilities follow from the potentials, any factors on their logits, and the
    # link that the fit had. They are held only if they do not, since the ranks may be many.
    _oof_factors: Array | None = None
    _oof_proba: Array | None = None

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Fit to the rows of X and their labels y. A failed fit leaves the estimator as it was.

        Parameters
        ----------
        X : array, data frame or sparse matrix of shape (n, features)
            Numbers, categories, dates and missing values, as they are.
        y : array of shape (n,)
            The labels.
        sample_weight : array of shape (n,), optional
            Small whole numbers are counts, so that 2 is a repeated row. Others are sampling
            weights, whose scale does not matter.
        groups : array of shape (n,), optional
            Rows that belong together, such as one patient's or one query's. They stay in one fold,
            so the model is tuned and calibrated for new groups.
        """
        from .._training.cv.fit import fit_cv
        from .._training.data.partition import Given

        parameters = self._checked_parameters()
        owner = type(self).__name__
        given = Given(X, y, sample_weight, groups)
        with self._backend(given, None) as backend:
            self._fitted, out_of_fold = fit_cv(backend, given, parameters, owner)
        self._keep_out_of_fold(out_of_fold)
        return self

    def _keep_out_of_fold(self, out_of_fold: Any) -> None:
        vars(self)["oof_potential_"] = out_of_fold.potential  # pickles hold it under this name
        self._oof_factors = out_of_fold.factors
        self._oof_proba = out_of_fold.probabilities

    def update(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Take new labelled rows into what the model knows of each level, new levels included.

        The trees, the words and the calibration stay. Its time is in proportion to the new rows. A failed update
        changes nothing, and a thread that predicts meanwhile sees the model before it or after it.

        Parameters
        ----------
        X : array or data frame of shape (n, features)
            Rows in any order. A late one moves only its levels' long-run effects, and one with no
            time is taken as the latest. A time far beyond all the others is an error.
        y : array of shape (n,)
            Their labels, which must be among `classes_`.
        sample_weight : array of shape (n,), optional
        """
        from .._training.effects.update import ONE_AT_A_TIME, updated

        with ONE_AT_A_TIME:
            self._fitted = updated(self._model, X, y, sample_weight, type(self).__name__)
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

    def _out_of_fold(self, attribute: str) -> Array:
        """The out-of-fold potentials, which `attribute` needs."""
        if self._fitted is None:
            raise self._not_fitted()
        if "oof_potential_" not in vars(self):
            raise AttributeError(
                f"A model that was loaded from a file has no {attribute}, since the file holds "
                "nothing of single rows, and nor has a copy of a cluster's model. Read it after fit, "
                "or pickle a model that was fitted on one machine."
            )
        return vars(self)["oof_potential_"]

    @property
    def oof_potential_(self) -> Array:
        """Each training row's potential from the fold models that did not see it, or NaN."""
        return self._out_of_fold("oof_potential_").copy()

    @property
    def oof_proba_(self) -> Array:
        """Each training row's probabilities from the fold models that did not see it, or NaN."""
        from .._training.cv.out_of_fold import OutOfFold

        potential = self._out_of_fold("oof_proba_")
        kept = OutOfFold(potential, self._oof_factors, self._oof_proba)
        return kept.all_probabilities(self._model)

    def _with_model(self, model: Model) -> Self:
        twin = super()._with_model(model)
        if model.link is not self._model.link and "oof_potential_" in vars(self):
            twin._oof_proba = self.oof_proba_
        return twin

    def _saved_parameters(self) -> dict[str, Any]:
        parameters = super()._saved_parameters()
        if not isinstance(parameters["cv"], numbers.Integral):  # a splitter is code too
            parameters["cv"] = max(int(self.cv_results_["fold"].max()) + 1, 2)
        return parameters

    def _summary(self) -> dict[str, Any]:
        shares = ", ".join(f"{name} {weight:.0%}" for name, weight in self.blend_.items())
        return super()._summary() | {"blend": shares}

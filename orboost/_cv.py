"""ORBoostCV: several families of weak learner, cross-validated and blended into one ensemble."""

import copy
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np

from . import _core, _parameters
from ._blend import blend, with_cost
from ._data import Dataset, LocalParts, Part, prepare
from ._estimator import ThresholdedEnsemble
from ._family import Family, Validation, boost_family
from ._folds import HeldOut, make_folds
from ._layouts import learn_layout, view_of
from ._math import Array
from ._model import Blend
from ._progress import ProgressBar
from ._run import encode
from ._settings import Settings, apply_parameters, family_settings
from ._threads import resolve_jobs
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
        parameters = self._checked_parameters()
        part = Part(X, y, sample_weight, held_out=False)
        data = prepare(LocalParts(part), None, parameters, type(self).__name__)
        cost = None if self.cost is None else read_cost(self.cost, len(data.classes))
        seed = _parameters.resolve_seed(parameters["random_state"])
        folds = make_folds(parameters["cv"], part, X, y, groups, seed)
        settings = family_settings(parameters, data)
        is_validated = bool(folds)
        if not is_validated:  # one plain fit, judged on its own rows
            folds = [(np.arange(part.n_rows), np.arange(part.n_rows))]
            rounds = min(30 + part.n_rows // 20, 200)
            settings = {name: replace(own, n_estimators=rounds) for name, own in settings.items()}
        held_out = HeldOut.of(part, folds)
        validation = Validation(
            part, len(data.classes), folds, held_out, parameters["early_stopping_rounds"],
            resolve_jobs(self.n_jobs), _core.Cancellation(),
        )  # fmt: skip
        families = _boost_families(validation, settings, parameters, data, seed)
        model, potential = blend(families, held_out, data, is_validated)
        self._fitted = with_cost(model, cost)
        self.oof_potential_ = self._by_row(
            potential * (1 if is_validated else np.nan), held_out, part, X
        )
        return self

    def _by_row(self, potential: Array, held_out: HeldOut, part: Part, X: Any) -> Array:
        """The mean over the folds that held each row out; NaN if none did."""
        times = np.bincount(held_out.rows, minlength=part.n_rows)
        means = np.bincount(held_out.rows, potential, part.n_rows) / np.where(times, times, np.nan)
        if part.kept is None:
            return means
        result = self.predict_potential(X)  # no member saw the rows of weight zero
        result[part.kept] = means
        return result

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


def _boost_families(
    validation: Validation,
    automatic: dict[str, Settings],
    parameters: dict[str, Any],
    data: Dataset,
    seed: int,
) -> dict[str, Family]:
    families: dict[str, Family] = {}
    part, encoded_view, alone = validation.part, None, _core.Team(validation.cancellation)

    def report(name: str, most: int, rounds: int) -> None:
        bar.update((len(families) + rounds / most) / len(automatic), f"{name}, round {rounds}")

    with ProgressBar(data.owner, bool(parameters["verbose"])) as bar:
        for name, own in automatic.items():
            settings = apply_parameters(own, parameters, data, seed ^ len(families) << 32)
            view = view_of(settings.learner, parameters["max_bins"], robust=True)
            if view != encoded_view:
                encoded_view = view
                layout = learn_layout(view, data, parameters["monotonic_cst"], validation.n_threads)
                shard = encode([(part, 0, part.n_rows)], layout, seed, alone)
            reporter = partial(report, name, settings.n_estimators)
            families[name] = boost_family(validation, shard, layout, settings, reporter)
    return families

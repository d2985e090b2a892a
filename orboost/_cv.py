"""ORBoostCV: several families of weak learner, cross-validated and blended into one ensemble."""

import copy
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np

from . import _core, _parameters
from ._calibration import BEYOND, Link, bend, fit_link
from ._data import Dataset, LocalParts, Part, prepare
from ._ensemble import join
from ._estimator import ThresholdedEnsemble
from ._explain import importances
from ._family import FamilyResult, FoldRun, HeldOut, Judge, boost_family
from ._folds import Fold, make_folds
from ._layouts import Layout, constrain_inputs, learn_bins, learn_inputs, read_constraints
from ._math import Array
from ._model import Blend, Model
from ._progress import ProgressBar
from ._run import Shard, encode
from ._settings import LINEAR_LEARNERS, Settings, apply_parameters, family_settings
from ._tally import Tally, tally_rows
from ._threads import resolve_jobs
from ._thresholds import read_cost

_SMALLEST_SHARE = 0.02  # a family with less of the blend is not worth its prediction time
SPY = {}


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
        validated = bool(folds)
        folds = folds or [(np.arange(part.n_rows),) * 2]  # type: ignore[list-item]
        held_out = HeldOut.of(part, folds)
        families = _boost_families(parameters, data, part, folds, held_out, seed, validated)
        SPY.update(families=families, held_out=held_out, data=data)
        model, potential = _blend(families, held_out, data, validated)
        self.oof_potential_ = _by_row(potential, held_out, part, model, X)
        self._fitted = _with_cost(model, cost)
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
        vars(twin).update(vars(self), cost=copy.deepcopy(cost), _fitted=_with_cost(model, checked))
        return twin

    def _summary(self) -> dict[str, Any]:
        blend = ", ".join(f"{name} {weight:.0%}" for name, weight in self.blend_.items())
        return super()._summary() | {"blend": blend}


def _boost_families(
    parameters: dict[str, Any], data: Dataset, part: Part, folds: list[Fold], held_out: HeldOut,
    seed: int, validated: bool,
) -> dict[str, FamilyResult]:  # fmt: skip
    n_threads, cancellation = resolve_jobs(parameters["n_jobs"]), _core.Cancellation()
    families = family_settings(parameters, data)
    encoded: dict[Any, tuple[Layout, Shard]] = {}
    results = {}
    with ProgressBar(data.owner, bool(parameters["verbose"])) as bar:
        for done, (name, automatic) in enumerate(families.items()):
            if not validated:
                automatic = replace(automatic, n_estimators=50)
            settings = apply_parameters(automatic, parameters, data, seed)
            view = _view(settings, parameters)
            if view not in encoded:
                layout = _layout(view, parameters, data, n_threads)
                spans = [(part, 0, part.n_rows)]
                encoded = {view: (layout, encode(spans, layout, seed, part.weights is not None))}
            layout, shard = encoded[view]
            runs = [
                FoldRun(
                    shard, part, fold, layout, replace(settings, seed=(seed + 1000 * done + k) % 2**64),
                    len(data.classes), n_threads // len(folds), cancellation,
                )
                for k, fold in enumerate(folds)
            ]  # fmt: skip

            def report(rounds: int, done: int = done, name: str = name) -> None:
                # How many rounds a family will take is not known: a few hundred is usual.
                bar.update((done + rounds / (rounds + 200)) / len(families), f"{name}, round {rounds}")

            import time; t0=time.thread_time()
            results[name] = boost_family(
                runs, held_out, settings.n_estimators, parameters["early_stopping_rounds"],
                n_threads, cancellation, report,
            )  # fmt: skip
            SPY["t"] = time.thread_time()-t0
            del runs
    return results


def _view(settings: Settings, parameters: dict[str, Any]) -> Any:
    """Families with the same view of the features share one encoding of them."""
    if settings.learner in LINEAR_LEARNERS:
        return "inputs"
    return parameters["max_bins"] or (None if settings.learner == "stump" else 255)


def _layout(view: Any, parameters: dict[str, Any], data: Dataset, n_threads: int) -> Layout:
    direction = read_constraints(parameters["monotonic_cst"], data.schema)
    if view == "inputs":
        return constrain_inputs(learn_inputs(*data.sample(), robust=True), direction)
    return learn_bins(*data.sample(whole=view is None), direction, view, n_threads)


def _blend(
    families: dict[str, FamilyResult], held_out: HeldOut, data: Dataset, validated: bool
) -> tuple[Model, Array]:
    """The model with its own thresholds, and the blended potentials of the held-out rows."""
    potentials = np.array([family.potential for family in families.values()])
    weights = _blend_weights(potentials, held_out)
    potential = (weights[:, None] * potentials).sum(axis=0)
    n_folds = int(held_out.folds[-1]) + 1
    kept = [(w, family.ensemble) for w, family in zip(weights, families.values(), strict=True) if w]
    ensemble = join([members.scaled(weight / n_folds) for weight, members in kept])
    shares = sum(weight * importances(members, data.schema.n_features) for weight, members in kept)
    results = {
        "family": np.repeat(list(families), n_folds),
        "fold": np.tile(np.arange(n_folds), len(families)),
        "rounds": np.repeat([family.rounds for family in families.values()], n_folds),
        "held_out_loss": np.concatenate([family.losses for family in families.values()]),
    }
    if not validated:
        results["held_out_loss"][:] = np.nan
    tally = tally_rows(potential, held_out.ranks, held_out.weights, len(data.classes)).compact()
    link = bend(fit_link(tally, data.train.totals, ensemble.reach), tally)
    blend = Blend(dict(zip(families, weights.tolist(), strict=True)), results, shares / (np.sum(shares) or 1))
    return Model(data.schema, data.classes, ensemble, np.zeros(0), link, tally, blend=blend), potential


def _blend_weights(potentials: Array, held_out: HeldOut) -> Array:
    slopes = Judge(held_out).calibrate(potentials).slopes
    slopes = np.where(slopes < _SMALLEST_SHARE * slopes.sum(), 0, slopes)
    return slopes / slopes.sum() if slopes.any() else np.full(len(slopes), 1 / len(slopes))


def _with_cost(model: Model, cost: str | Array | None) -> Model:
    """Thresholds from the calibrated probabilities: the held-out rows' own would follow noise."""
    assert model.held_out is not None
    expected = model.link.expected(model.held_out)
    far = model.ensemble.reach + BEYOND
    return replace(model, thresholds=expected.thresholds("mae" if cost is None else cost, far))


def _by_row(potential: Array, held_out: HeldOut, part: Part, model: Model, X: Any) -> Array:
    """The mean over the folds that held each row out; NaN if none did."""
    times = np.bincount(held_out.rows, minlength=part.n_rows)
    means = np.bincount(held_out.rows, potential, part.n_rows) / np.where(times, times, np.nan)
    if part.kept is None:
        return means
    # No member saw the rows of weight zero.
    from ._features import Features
    from ._table import read_table
    result = model.ensemble.potential(Features(read_table(X), model.schema, "ORBoostCV"))
    result[part.kept] = means
    return result

"""ORBoost and RankBoost: one boosting run each."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import Any, ClassVar, Self

import numpy as np

from ._calibration import BEYOND, Link, fit_link, widen
from ._data import Dataset, LocalParts, Part, Parts, prepare
from ._ensemble import Ensemble
from ._estimator import ThresholdedEnsemble
from ._labels import declared_classes, label_list
from ._layouts import learn_layout, view_of
from ._math import Array
from ._model import History, Model
from ._parameters import resolve_seed
from ._progress import ProgressBar
from ._run import NEVER, Patience, Plan, Rounds, Run, join_rounds, start_threads
from ._settings import AUTOMATIC, Settings, apply_parameters, automatic_settings
from ._tally import tally_parts
from ._threads import resolve_jobs
from ._thresholds import read_cost

_SLIVER = 0.01

Given = tuple[Any, Any, Any]  # X, y and the weights
Callback = Callable[[int, dict[str, Array]], Any]


class Workplace:
    """Where the rows are, and where the run's members work: here, this process."""

    def __init__(self, train: Given, held_out: Given | None) -> None:
        self._parts = [Part(*train)] + ([Part(*held_out, held_out=True)] if held_out else [])
        self.train: Parts = LocalParts(self._parts[0])
        self.held_out: Parts | None = LocalParts(self._parts[1]) if held_out else None

    def start(self, plan: Plan, n_jobs: int | None, past: Rounds | None) -> Run:
        return start_threads(plan, self._parts, resolve_jobs(n_jobs), past)


class BoostingRun(ThresholdedEnsemble):
    _fit_metadata: ClassVar[tuple[str, ...]] = ("sample_weight", "eval_set", "callback")

    def _workplace(self, train: Given, held_out: Given | None) -> AbstractContextManager[Any]:
        return nullcontext(Workplace(train, held_out))

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        eval_set: Any = None,
        callback: Callback | None = None,
    ) -> Self:
        """Boost on the rows of X and their labels y. A failed fit leaves the estimator as it was.

        Parameters
        ----------
        sample_weight : array of shape (n,), optional
            Counts: a weight of 2 is a repeated row.
        eval_set : (X, y) or (X, y, weight), optional
            Held-out rows, for early stopping and for calibrating probabilities, intervals and costs.
        callback : callable, optional
            Called as ``callback(round, history)`` after each round, counted from 1. A true result
            stops the fit.
        """
        parameters = self._checked_parameters()
        parameters.setdefault("loss", "pairs")
        held_out = _check_fit_arguments(parameters, eval_set, callback)
        earlier = self._fitted if parameters["warm_start"] else None
        if earlier is not None:
            _check_warm_start(earlier, parameters)
        with self._workplace((X, y, sample_weight), held_out) as place:
            known = (earlier.classes, earlier.schema) if earlier else None
            data = prepare(place.train, place.held_out, parameters, type(self).__name__, known)
            cost = parameters["cost"]
            cost = None if cost is None else read_cost(cost, len(data.classes))
            automatic = _automatic(parameters, data, earlier)
            plan = _plan(parameters, data, automatic, earlier)
            past = _past_rounds(earlier, data, plan.settings) if earlier else None
            run = place.start(plan, self.n_jobs, past)
            rounds = _boost(run, plan.settings, past, parameters, callback, data)
            del run
            history = _history(rounds, plan.settings, automatic, data, earlier)
            self._fitted = _conclude(data, rounds.ensemble, history, cost, self.n_jobs)
        return self

    @property
    def _history(self) -> History:
        assert self._model.history is not None
        return self._model.history

    @property
    def history_(self) -> dict[str, Array]:
        """The mean loss after each round: "train_loss", and with an eval_set "eval_loss"."""
        losses = {"train_loss": self._history.train_loss, "eval_loss": self._history.eval_loss}
        return {name: values.copy() for name, values in losses.items() if values is not None}

    def staged_predict_potential(self, X: Any) -> Iterator[Array]:
        """The potentials after each round."""
        return _stages(self._model.ensemble, self._features(X), self.n_jobs)


def _stages(ensemble: Ensemble, features: Any, n_jobs: int | None) -> Iterator[Array]:
    potential = np.zeros(features.n_rows)
    for round_ in range(len(ensemble)):
        potential += ensemble.between(round_, round_ + 1).potential(features, n_jobs)
        yield potential.copy()


def _check_fit_arguments(parameters: dict[str, Any], eval_set: Any, callback: Any) -> Given | None:
    """Returns the held-out X, y and weights."""
    if callback is not None and not callable(callback):
        raise TypeError(f"callback must be a function of (round, history), not {callback!r}.")
    if eval_set is None:
        if parameters["early_stopping_rounds"] is not None:
            raise ValueError(
                "early_stopping_rounds needs held-out rows. Pass eval_set=(X, y) to fit, "
                "or use ORBoostCV."
            )
        return None
    if isinstance(eval_set, list) and len(eval_set) == 1:  # as LightGBM takes it
        eval_set = eval_set[0]
    is_one = isinstance(eval_set, tuple | list) and len(eval_set) in (2, 3)
    if not is_one or (isinstance(eval_set, list) and isinstance(eval_set[1], tuple)):
        raise ValueError("eval_set must be one (X, y) or (X, y, weight).")
    return eval_set[0], eval_set[1], eval_set[2] if len(eval_set) == 3 else None


def _check_warm_start(earlier: Model, parameters: dict[str, Any]) -> None:
    assert earlier.history is not None
    ranks, classes = parameters["ranks"], label_list(earlier.classes)
    for name, was, now in [
        ("loss", earlier.history.loss, parameters["loss"]),
        ("weak_learner", earlier.history.learner, parameters["weak_learner"]),
        ("ranks", classes, classes if ranks is None else label_list(declared_classes(ranks))),
    ]:
        if was != now:
            raise ValueError(
                f"{name} cannot change from {was!r} to {now!r} under warm_start. "
                "Set warm_start=False to begin again."
            )


def _automatic(parameters: dict[str, Any], data: Dataset, earlier: Model | None) -> dict[str, Any]:
    if earlier is not None and earlier.history is not None:
        return earlier.history.automatic
    settings = automatic_settings(parameters, data)
    return {name: getattr(settings, name) for name in AUTOMATIC}


def _plan(
    parameters: dict[str, Any], data: Dataset, automatic: dict[str, Any], earlier: Model | None
) -> Plan:
    learner = parameters["weak_learner"]
    settings = Settings(parameters["loss"], learner, **automatic)
    settings = apply_parameters(
        settings, parameters, data, resolve_seed(parameters["random_state"])
    )
    layout = learn_layout(
        view_of(learner, parameters["max_bins"]),
        data,
        parameters["monotonic_cst"],
        resolve_jobs(parameters["n_jobs"]),
        None if earlier is None else earlier.ensemble.units.inputs,
    )
    held_out = data.held_out.totals if data.held_out else np.zeros(len(data.classes))
    return Plan(layout, settings, data.train.totals, held_out)


def _past_rounds(earlier: Model, data: Dataset, settings: Settings) -> Rounds:
    history = earlier.history
    assert history is not None
    if settings.n_estimators < len(earlier.ensemble):
        raise ValueError(
            f"n_estimators is {settings.n_estimators}, but under warm_start it must be at least "
            f"the {len(earlier.ensemble)} rounds already fitted."
        )
    unknown = np.full(len(history.train_loss), np.nan)
    losses = [history.train_loss, unknown if history.eval_loss is None else history.eval_loss]
    thresholds = history.thresholds[:, np.flatnonzero(data.train.totals)[:-1]]
    return Rounds(earlier.ensemble, np.column_stack(losses), thresholds)


def _boost(
    run: Run,
    settings: Settings,
    past: Rounds | None,
    parameters: dict[str, Any],
    callback: Callback | None,
    data: Dataset,
) -> Rounds:
    """Return to Python only as often as a callback or a progress bar needs."""
    pieces = [past] if past else []
    losses = past.losses if past else np.zeros((0, 2))
    first, total = len(losses), settings.n_estimators
    patience = Patience(parameters["early_stopping_rounds"] or NEVER)
    names = ["train_loss", "eval_loss"] if data.held_out else ["train_loss"]
    with ProgressBar(data.owner, bool(parameters["verbose"])) as bar:
        while len(losses) < total and not patience.is_spent:
            n_rounds = bar.rounds_a_redraw(len(losses) - first) if bar.shown else total
            pieces.append(
                run.advance(1 if callback else min(n_rounds, total - len(losses)), patience)
            )
            patience = patience.after(pieces[-1].losses[:, 1])
            losses = np.concatenate([losses, pieces[-1].losses])
            note = f"{len(losses)}/{total} rounds, {names[-1]} {losses[-1, len(names) - 1]:.4g}"
            bar.update((len(losses) - first) / (total - first), note)
            if callback and callback(len(losses), dict(zip(names, losses.T.copy(), strict=False))):
                break
    rounds = join_rounds(pieces)
    return rounds if patience.rounds == NEVER else rounds.head(len(rounds) - patience.since_best)


def _history(
    rounds: Rounds,
    settings: Settings,
    automatic: dict[str, Any],
    data: Dataset,
    earlier: Model | None,
) -> History:
    far = np.cumsum(rounds.ensemble.magnitudes) + BEYOND
    thresholds = np.ascontiguousarray(widen(rounds.thresholds, data.train.totals > 0, far))
    if earlier is not None and earlier.history is not None:
        thresholds[: len(earlier.ensemble)] = earlier.history.thresholds
    train_loss, eval_loss = rounds.losses.T.copy()
    return History(
        settings.loss, settings.learner, automatic,
        train_loss, eval_loss if data.held_out else None, thresholds,
    )  # fmt: skip


def _conclude(
    data: Dataset,
    ensemble: Ensemble,
    history: History,
    cost: str | Array | None,
    n_jobs: int | None,
) -> Model:
    """Give the ensemble its probabilities and its thresholds."""
    thresholds, totals = history.thresholds[-1].copy(), data.train.totals
    link, far = Link(2.0, 2 * thresholds), ensemble.reach + BEYOND
    if history.loss == "pairs" and cost is None:
        cost = "mae"
    has_own_odds = history.loss in ("all", "logit")
    tally = held_out = None
    if not has_own_odds or (cost is not None and not data.held_out):
        tally = tally_parts(data.train, ensemble, n_jobs)
        if not has_own_odds:
            link = fit_link(tally.compact(), totals, ensemble.reach)
    if data.held_out:
        tally = tally_parts(data.held_out, ensemble, n_jobs)
        held_out = tally.compact()
        link = fit_link(held_out, totals, ensemble.reach, prior=link)
    if cost is not None and tally is not None:
        thresholds = tally.thresholds(cost, far)
    # Weights are counts, so a rank with a sliver of one row is no evidence. An overfitted potential
    # would still set it apart, against the weights' wish.
    counted = (totals == 0) | (totals >= _SLIVER)
    thresholds = widen(thresholds[np.flatnonzero(counted)[:-1]], counted, far)
    return Model(data.schema, data.classes, ensemble, thresholds, link, held_out, history)


class ORBoost(BoostingRun):
    """Ordinal regression by one boosting run: a potential, and thresholds that cut it into ranks.

    Parameters
    ----------
    loss : {"all", "lr", "logit"}
        The exponential loss of all of a row's margins, of its two nearest, or proportional odds.
    weak_learner : {"tree", "stump", "perceptron", "sigmoid"}
    n_estimators : int or "auto"
        The number of rounds.
    learning_rate : float or "auto"
        Shrinks each term. This and the next two are 1 under "auto", except for trees.
    subsample, max_features : float or "auto"
        The fractions of the rows and of the features that each round draws.
    max_depth : int or "auto"
    min_samples_leaf : float
        A leaf of less summed weight takes its parent's value.
    l2_regularization : float
        Shrinks a leaf as this many rows with no pull would.
    max_bins : int or None
        None makes the stump search exact.
    cost : None, "mae", "mse", "error_rate", "amae", "qwk" or array of shape (K, K)
        What the thresholds minimise. None keeps the model's own.
    ranks : list, optional
        The labels, lowest first.
    class_weight : dict or "balanced", optional
    categorical_features : list, optional
        Names, numbers or a mask of further columns to read as categories.
    monotonic_cst : list or dict, optional
        1 or -1 for a feature with which the potential must never fall, or never rise.
    early_stopping_rounds : int, optional
        Stop after this many rounds with no gain on `eval_set`, and keep the best round.
    warm_start : bool
        Let `fit` add rounds to the fitted model, up to `n_estimators` in all.
    n_jobs : int, optional
        Threads; by default, as many as this process may use. The model does not depend on it.
    random_state : int, optional
    verbose : bool
        Show a progress bar.
    """

    def __init__(
        self,
        *,
        loss: str = "all",
        weak_learner: str = "tree",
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
        warm_start: bool = False,
        n_jobs: int | None = None,
        random_state: Any = 0,
        verbose: bool | int = False,
    ) -> None:
        self._keep_parameters(locals())

    def staged_predict(self, X: Any) -> Iterator[Array]:
        """The labels after each round, cut by that round's own thresholds."""
        stages = zip(self._history.thresholds, self.staged_predict_potential(X), strict=True)
        classes = self.classes_
        return (classes[cuts.searchsorted(potential, "right")] for cuts, potential in stages)


class RankBoost(BoostingRun):
    """Pairwise boosting, then the thresholds of least cost. The default is RankBoost-AE.

    It never forms the pairs, so its time is linear in the rows. The parameters are `ORBoost`'s,
    less `loss`; `early_stopping_rounds` watches the pairwise loss.
    """

    def __init__(
        self,
        *,
        weak_learner: str = "tree",
        n_estimators: int | str = "auto",
        learning_rate: float | str = "auto",
        subsample: float | str = "auto",
        max_features: float | str = "auto",
        max_depth: int | str = "auto",
        min_samples_leaf: float = 1,
        l2_regularization: float = 3.0,
        max_bins: int | None = 255,
        cost: Any = "mae",
        ranks: Any = None,
        class_weight: Any = None,
        categorical_features: Any = "from_dtype",
        monotonic_cst: Any = None,
        early_stopping_rounds: int | None = None,
        warm_start: bool = False,
        n_jobs: int | None = None,
        random_state: Any = 0,
        verbose: bool | int = False,
    ) -> None:
        self._keep_parameters(locals())

"""A treatment's effect on the ranks, by the cross-fitted, augmented estimator.

For arm a and boundary k, P(y <= k) under that arm is the mean over the rows of

    m(x) + [A = a] * ([y <= k] - m(x)) / p(x)

where m is a model's P(y <= k) with the feature set to a, and p its chance of that arm, both from
folds that lack the row. The second term undoes the model's shrinkage.
"""

import copy
import numbers
from typing import Any

import numpy as np

from .._estimators.base import ThresholdedEnsemble
from .._estimators.cv import BlendedRuns
from .._estimators.sklearn_compat import default_parameters
from .._inputs.label_checks import is_alphabetical
from .._inputs.labels import find_classes, read_labels, true_ranks
from .._inputs.pairing import check_rows_pair_up
from .._inputs.row_hashes import row_hashes
from .._inputs.schema import Schema, shortlist
from .._inputs.table import Table, describe, read_table
from .._training.data.partition import Given
from .._training.data.weighing import as_observations
from .._training.held_out.outer import outer_folds
from .._utils.math import Array, log
from .._utils.pipelines import best_of
from ._errors import Sampling, read_groups

_FOLDS = 3
_FEWEST_AN_ARM = 5  # rows, or groups
_LEAST_PROPENSITY = 0.02  # of an arm, which bounds a row's weight; less if the arm itself is rarer
# The arms barely overlap if this share of the rows has odds of treatment so far from the overall.
_LOPSIDED_SHARE = 0.1
_LOPSIDED_ODDS = 19

Estimate = tuple[float, float, float]


def estimate_effect(
    given: tuple[Any, Any, Any], feature: Any, groups: Any, sample_weight: Any, chooser: BlendedRuns
) -> dict[str, Estimate]:
    """`given` is the estimator, X and y. `chooser` will learn which arm a row gets."""
    check_rows_pair_up(X=given[1], y=given[2], sample_weight=sample_weight, groups=groups)
    estimator = _unfitted(given[0])
    table = read_table(given[1])
    labels = read_labels(given[2])
    classes = find_classes([labels.summary()], estimator.ranks, "the effect's sign")
    ranks = true_ranks(given[2], classes, table.n_rows)
    schema = Schema(table.names, table.kinds, {}, {})
    j = schema.locate(feature, "feature")
    counts, is_counted = as_observations(sample_weight, ranks, row_hashes(table), schema)
    arms = np.zeros(len(ranks), int)
    arms[counts > 0] = _arms(table.take(np.flatnonzero(counts)), j)
    estimator.set_params(ranks=classes)
    group_of = read_groups(groups, len(ranks))
    # A model cannot adjust for a site that it has not seen, so such groups are split among the folds.
    whole_groups = None if group_of is None or _vary_within(arms, counts, group_of) else group_of
    dealt = outer_folds(
        Given(table, classes[ranks], sample_weight, whole_groups), estimator._checked_parameters(), _FOLDS,
        strata=arms * len(classes) + (ranks if whole_groups is None else 0),
    )  # fmt: skip
    weights = dealt.weights if is_counted and dealt.weights is not None else counts[dealt.rows]
    sampling = Sampling(
        weights, dealt.units if group_of is None else group_of[dealt.rows], is_counted
    )
    _check_arms(arms[dealt.rows], sampling)

    def fit(model: Any, is_chosen: Array, X: Table, y: Array) -> Any:
        rows, weights = dealt.merged(is_chosen)
        options = {}
        takes_groups = isinstance(model, BlendedRuns) and model.get_params()["time_feature"] is None
        if takes_groups and whole_groups is not None:
            options["groups"] = whole_groups[rows]
        return model.fit(X.take(rows), y[rows], weights, **options)

    by_arm = [table.with_constant(j, dealt.rows[np.argmax(arms[dealt.rows] == a)]) for a in (0, 1)]
    expected = np.empty((2, len(dealt.rows), len(classes) - 1))
    for fold in range(_FOLDS):
        is_test = dealt.folds == fold
        model = fit(_unfitted(estimator), ~is_test, table, classes[ranks])
        for arm, X in enumerate(by_arm):
            expected[arm, is_test] = model.predict_cumulative_proba(X.take(dealt.rows[is_test]))

    for name in ("categorical_features", "text_features", "n_jobs"):
        if getattr(estimator, name) is not None:
            chooser.set_params(**{name: getattr(estimator, name)})
    propensities = fit(chooser, dealt.folds >= 0, by_arm[0], arms).oof_proba_[:, 1]
    propensities = propensities[np.unique(dealt.rows, return_inverse=True)[1]]
    arms = arms[dealt.rows]
    ranks = ranks[dealt.rows]
    propensities = _bounded(propensities, arms, sampling, describe(table.names, j))

    is_below = ranks[:, None] <= np.arange(len(classes) - 1)
    lower = _augmented(expected[0], is_below, (arms == 0) / (1 - propensities), sampling)
    higher = _augmented(expected[1], is_below, (arms == 1) / propensities, sampling)
    return _contrasts(lower, higher, is_below, sampling)


def _unfitted(estimator: Any) -> Any:
    """A new estimator with the same parameters. A splitter's folds are of other rows, and so go."""
    estimator = best_of(estimator)
    if not isinstance(estimator, ThresholdedEnsemble):
        raise TypeError(
            f"estimator must be an ORBoost, RankBoost or ORBoostCV, not {type(estimator).__name__}. "
            "For a pipeline, pass its last step, and X as that step sees it."
        )
    cls = estimator._saved_class()
    parameters = {name: getattr(estimator, name) for name in default_parameters(cls)}
    if not isinstance(parameters.get("cv", _FOLDS), numbers.Integral):
        del parameters["cv"]
    if "calibrate" in parameters:
        parameters["calibrate"] = True
    return cls(**copy.deepcopy(parameters))


def _arms(table: Table, j: int) -> Array:
    """1 where the feature has its higher value, and 0 where it has its lower."""
    coded = table.column(j).coded()
    what = describe(table.names, j)
    if (coded.codes < 0).any():
        raise ValueError(f"{what} is the treatment, and is missing in some rows. Drop those rows.")
    codes = np.unique(coded.codes).tolist()
    if len(codes) != 2:
        raise ValueError(
            f"{what} must hold two values, one for each arm, but holds {len(codes):,}: "
            f"{shortlist([coded.levels[code] for code in codes])}. Compare two arms at a time."
        )
    if not coded.ordered:
        values = {code: coded.levels[code] for code in codes}
        order = find_classes([read_labels(list(values.values())).summary()], None).tolist()
        codes.sort(key=lambda code: order.index(values[code]))
        if is_alphabetical(order):
            raise ValueError(
                f"{what} holds {order[0]!r} and {order[1]!r}, and nothing says which is the "
                "treatment. Pass it as booleans, or as an ordered Categorical with the control first."
            )
    return (coded.codes == codes[1]).astype(int)


def _vary_within(arms: Array, weights: Array, groups: Array) -> bool:
    """Whether most of the rows are in groups that have both arms, as the sites of a study do."""
    treated = np.bincount(groups, weights * arms)
    sizes = np.bincount(groups, weights)
    has_both = (treated > 0) & (np.bincount(groups, weights * (1 - arms)) > 0)
    return bool(sizes[has_both].sum() > sizes.sum() / 2)


def _check_arms(arms: Array, sampling: Sampling) -> None:
    for arm in (0, 1):
        own = sampling.where(np.flatnonzero(arms == arm))
        if own.groups is not None:
            n = len(np.unique(own.groups))
            what = "groups"
        else:
            n = int(own.weights.sum()) if own.is_counted else len(own.weights)
            what = "rows"
        if n < _FEWEST_AN_ARM:
            raise ValueError(f"One arm has only {n} {what}, and each needs {_FEWEST_AN_ARM}.")


def _bounded(propensities: Array, arms: Array, sampling: Sampling, what: str) -> Array:
    """Keep the chances of treatment away from 0 and 1, and refuse arms that barely overlap."""
    share = sampling.mean(arms)
    propensities = np.where(np.isnan(propensities), share, propensities)
    # Their ratio is that of the odds.
    above = propensities * (1 - share)
    below = (1 - propensities) * share
    lopsided = sampling.mean(np.maximum(above, below) > _LOPSIDED_ODDS * np.minimum(above, below))
    if lopsided > _LOPSIDED_SHARE:
        raise ValueError(
            f"{what}: the arms barely overlap. For {lopsided:.0%} of the rows, the other columns all "
            "but decide the arm, so the data cannot tell the effect there. "
            "Keep to rows that could have had either, and drop columns that came after the treatment."
        )
    return propensities.clip(
        min(_LEAST_PROPENSITY, share / 4), 1 - min(_LEAST_PROPENSITY, (1 - share) / 4)
    )


def _augmented(expected: Array, is_below: Array, inverse: Array, sampling: Sampling) -> Array:
    """Each row's term for each boundary. The inverse chances are scaled to average 1 (Hajek)."""
    inverse = inverse[:, None] / sampling.mean(inverse)
    bias = sampling.mean(inverse * (is_below - expected))
    return expected + bias + inverse * (is_below - expected - bias)


def _contrasts(
    lower: Array, higher: Array, is_below: Array, sampling: Sampling
) -> dict[str, Estimate]:
    """Three measures of the two arms' distributions F0 and F1, with errors by the delta method."""
    F0 = sampling.mean(lower)
    F1 = sampling.mean(higher)

    def interval(value: float, by_F0: Any, by_F1: Any, ends: Any = (-np.inf, np.inf)) -> Estimate:
        half = sampling.half_width(((lower - F0) * by_F0 + (higher - F1) * by_F1).sum(axis=1))
        estimate, low, high = np.clip([value, value - half, value + half], *ends).tolist()
        return estimate, low, high

    G0, G1 = (np.concatenate([[0], F, [1]]) for F in (F0, F1))
    win = (np.diff(G1) * (G0[:-1] + G0[1:]) / 2).sum()  # P(y1 > y0) + P(y1 = y0) / 2
    # A boundary with every row on one side has no odds. Elsewhere half a row keeps them finite.
    is_inner = is_below.any(axis=0) & ~is_below.all(axis=0)
    shares = is_inner / is_inner.sum()
    least = 0.5 / sampling.weights.sum()
    P0, P1 = (F.clip(least, 1 - least) for F in (F0, F1))
    log_odds = (shares * log(P0 * (1 - P1) / (P1 * (1 - P0)))).sum()
    return {
        "mean_rank": interval((F0 - F1).sum(), 1, -1),
        "win_probability": interval(win, (G1[2:] - G1[:-2]) / 2, (G0[:-2] - G0[2:]) / 2, (0, 1)),
        "log_odds": interval(log_odds, shares / (P0 * (1 - P0)), -shares / (P1 * (1 - P1))),
    }

import numpy as np
import pytest
from numpy.testing import assert_allclose
from problems import draw

from orboost import ORBoost, ORBoostCV, RankBoost
from orboost.inspection import treatment_effect
from orboost.inspection._errors import Sampling, student_quantile
from orboost.inspection._treatment import _contrasts

pytestmark = pytest.mark.filterwarnings("error::orboost.DataWarning")
QUICK = ORBoost(n_estimators=40, max_depth=2, learning_rate=0.2)


def trial(n, effect=0.8, sway=0.0, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n, 2))
    arm = sway * x[:, 0] + rng.logistic(size=n) > 0
    return np.column_stack([arm, x]), draw(1.5 * x[:, 0] + effect * arm, rng)


def true_measures(effect):
    rng = np.random.default_rng(0)
    scores = 1.5 * rng.normal(size=(2, 500_000))
    low, high = draw(scores[0], rng), draw(scores[1] + effect, rng)
    F0, F1 = (np.array([np.mean(y <= k) for k in range(4)]) for y in (low, high))
    return {
        "mean_rank": high.mean() - low.mean(),
        "win_probability": np.mean(high > low) + np.mean(high == low) / 2,
        "log_odds": np.log(F0 / (1 - F0) * (1 - F1) / F1).mean(),
    }


@pytest.mark.parametrize(
    "estimator",
    [QUICK, RankBoost(n_estimators=40), ORBoostCV(n_estimators=30), ORBoost(n_estimators=1)],
    ids=["run", "pairs", "blend", "a poor model"],
)
def test_confounding_is_removed(estimator):
    trials, truth = [trial(2000, sway=1.0, seed=seed) for seed in range(4)], true_measures(0.8)
    effects = [treatment_effect(estimator, X, y, 0) for X, y in trials]
    X, y = trials[0]
    assert y[X[:, 0] == 1].mean() - y[X[:, 0] == 0].mean() > 2 * truth["mean_rank"]
    for name, value in truth.items():
        estimate, low, high = np.mean([effect[name] for effect in effects], axis=0)
        assert abs(estimate - value) < 0.75 * (high - low) / 2  # three errors of a mean of four
    assert np.ptp(effects[0]["mean_rank"]) < 0.3 and estimator._fitted is None


def test_adjusting_narrows_a_trials_interval():
    X, y = trial(1000)
    unadjusted = 2 * 1.96 * np.sqrt(sum(y[X[:, 0] == a].var() / 500 for a in (0, 1)))
    assert 0.6 < np.ptp(treatment_effect(QUICK, X, y, 0)["mean_rank"]) / unadjusted < 0.87


def test_the_errors_are_those_of_the_jackknife():
    rng = np.random.default_rng(0)
    is_below = rng.integers(0, 4, 400)[:, None] <= np.arange(3)
    lower, higher = is_below * 1.0, 0.7 * is_below + rng.normal(0, 0.2, (400, 3))

    def measures(rows):
        sampling = Sampling(np.ones(len(rows)), None, True)
        return np.array([*_contrasts(lower[rows], higher[rows], is_below[rows], sampling).values()])

    without = np.array([measures(np.delete(np.arange(400), i))[:, 0] for i in range(400)])
    estimates, _, highs = measures(np.arange(400)).T
    assert_allclose(highs - estimates, 1.966 * np.sqrt(399 * without.var(axis=0)), rtol=0.01)


def test_students_quantile_matches_its_table():
    quantiles = [student_quantile(n) for n in (1, 2, 3, 10, 1000)]
    assert_allclose(quantiles, [12.706, 4.303, 3.182, 2.228, 1.962], rtol=0.003)


def test_copies_in_one_group_add_nothing_and_counts_do():
    X, y = trial(400)

    def width(*rows, **options):
        return np.ptp(treatment_effect(QUICK, *rows, 0, **options)["mean_rank"])

    copies, alone = np.repeat(np.arange(400), 4), width(X, y)
    assert width(X[copies], y[copies], groups=copies) == pytest.approx(alone, rel=0.15)
    assert width(X, y, sample_weight=np.full(400, 4)) == pytest.approx(alone / 2, rel=0.15)
    assert width(X, y, sample_weight=np.full(400, 1.5)) == pytest.approx(alone, rel=0.15)


def test_weights_choose_whose_effect_it_is():
    (X, y), (other_X, other_y) = trial(800, 1.5), trial(800, -1.5, seed=1)
    both = np.vstack([X, other_X]), np.append(y, other_y), 0
    effect = treatment_effect(QUICK, *both, sample_weight=np.repeat([1, 0], 800))
    assert effect == treatment_effect(QUICK, X, y, 0)
    assert treatment_effect(QUICK, *both, sample_weight=np.repeat([0.2, 2], 800))["log_odds"][2] < 0


def test_any_table_and_any_labels_give_the_same_effect():
    pd, sparse = pytest.importorskip("pandas"), pytest.importorskip("scipy.sparse")
    X, y = trial(300)
    expected = np.array([*treatment_effect(QUICK, X, y, 0).values()])
    frame, words = pd.DataFrame(X, columns=["arm", "a", "b"]), list("edcba")
    ordered = pd.Categorical(np.where(X[:, 0], "drug", "placebo"), ["placebo", "drug"], True)
    named = ORBoost(**QUICK.get_params() | {"ranks": words})
    for effect in [
        treatment_effect(QUICK, sparse.csr_matrix(X), y, 0),
        treatment_effect(QUICK, frame.astype({"arm": bool}), y, "arm"),
        treatment_effect(named, frame.assign(arm=ordered), np.array(words)[y], "arm"),
    ]:
        assert_allclose([*effect.values()], expected, atol=0.01)
    with pytest.raises(ValueError, match="'arm' holds 'drug' and 'placebo'.*booleans"):
        treatment_effect(QUICK, frame.assign(arm=ordered.astype(str)), y, "arm")


def test_a_rank_that_never_occurs_leaves_the_odds_finite():
    X, y = trial(600)
    effect = treatment_effect(ORBoost(n_estimators=20, ranks=range(7)), X, y, 0)
    assert 0 < effect["log_odds"][1] < effect["log_odds"][2] < 1.2


def test_arms_that_barely_overlap_are_refused():
    with pytest.raises(ValueError, match="barely overlap"):
        treatment_effect(QUICK, *trial(600, sway=6.0), 0)


def test_bad_input_is_named():
    X, y = trial(100)
    gaps = np.where(np.arange(100)[:, None] == 3, np.nan, X)
    for arguments, options, message in [
        ((X, y, 1), {}, "must hold two values"),
        ((X, y, "arm"), {}, "feature names the column 'arm'"),
        ((gaps, y, 0), {}, "missing in some rows"),
        ((X, y[1:], 0), {}, "y has 99 labels"),
        ((X, y, 0), {"groups": X[:, 0]}, "only 1 groups"),
        ((X, y, 0), {"groups": y[1:]}, "groups has 99"),
    ]:
        with pytest.raises(ValueError, match=message):
            treatment_effect(QUICK, *arguments, **options)
    with pytest.raises(TypeError, match="not str"):
        treatment_effect("model", X, y, 0)


def test_a_table_of_counts_gives_the_effect_of_its_rows():
    X, y = trial(4000)
    rows = np.column_stack([X[:, 0], np.digitize(X[:, 1], [-1, 0, 1]), y])
    table, counts = np.unique(rows, axis=0, return_counts=True)
    expected = treatment_effect(QUICK, rows[:, :2], y, 0)
    found = treatment_effect(QUICK, table[:, :2], table[:, 2], 0, sample_weight=counts)
    assert_allclose(found["mean_rank"], expected["mean_rank"], atol=0.03)


def test_whole_survey_weights_give_the_intervals_of_survey_weights():
    X, y = trial(400)
    weights = np.random.default_rng(0).integers(500, 5000, 400)
    whole, shares = (
        treatment_effect(QUICK, X, y, 0, sample_weight=own)["mean_rank"]
        for own in (weights, weights / weights.sum())
    )
    assert_allclose(whole, shares, atol=0.01)


def test_copies_of_the_rows_do_not_narrow_the_interval():
    X, y = trial(400)
    once, thrice = (
        treatment_effect(QUICK, X.repeat(n, axis=0), y.repeat(n), 0)["mean_rank"] for n in (1, 3)
    )
    assert thrice[2] - thrice[1] == pytest.approx(once[2] - once[1], rel=0.2)


def test_a_site_that_sways_the_arm_is_adjusted_for_when_the_sites_are_the_groups():
    rng = np.random.default_rng(0)
    site, severity = rng.integers(0, 30, 1500), rng.normal(size=30)
    treated = rng.random(1500) < 1 / (1 + np.exp(-1.2 * severity[site]))
    y = np.digitize(1.5 * severity[site] + rng.logistic(size=1500), [-2, -0.7, 0.7, 2])
    X = {"treated": treated, "site": [f"s{own}" for own in site]}
    estimate, low, high = treatment_effect(ORBoost(), X, y, "treated", groups=site)["mean_rank"]
    assert abs(estimate) < 0.2 and low < 0 < high

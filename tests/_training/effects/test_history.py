"""`time_feature`: learning from the past, and being judged on the future."""

import io
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from problems import covered, draw, partition_of, rating_log, reviews, timed_log

from orboost import ORBoostCV, inspection, load, metrics
from orboost._training.cv import folded
from orboost._training.effects.cutoffs import draw_cutoffs, last_known

pd = pytest.importorskip("pandas")
TIMED = {"time_feature": "day", "weak_learners": ["tree", "linear"], "n_estimators": 60}
X, Y = timed_log(7000)
PAST, FUTURE = (X[:5000], Y[:5000]), (X[5000:], Y[5000:])


@pytest.fixture(scope="module")
def model():
    return ORBoostCV(**TIMED).fit(*PAST)


@pytest.mark.parametrize("seed", range(3))
def test_a_row_knows_only_rows_of_earlier_times_and_finds_its_levels_last(seed):
    rng = np.random.default_rng(seed)
    times, codes = np.sort(rng.integers(0, 200, 600)), rng.integers(0, 20, 600)
    cutoffs, firsts = draw_cutoffs(times, seed), times.searchsorted(times)
    assert (cutoffs <= firsts).all()
    assert 0.25 < (cutoffs == firsts).mean() < 0.5
    assert (firsts - cutoffs).max() > 100
    expected = [
        max(np.flatnonzero(codes[:cutoff] == code), default=-1)
        for code, cutoff in zip(codes, cutoffs, strict=True)
    ]
    assert_array_equal(last_known(codes, cutoffs, np.arange(600)), expected)


@pytest.mark.parametrize("reads_words", [False, True])
def test_no_derived_column_follows_a_label_of_its_own_time_or_later(reads_words, monkeypatch):
    rows, y = reviews(3000)[:2] if reads_words else rating_log(3000, n_users=40, n_items=30)
    rows = rows[["text"]].copy() if reads_words else rows
    rows["day"], derived, fit_effects = np.arange(3000) // 100, [], folded.fit_effects

    def spy(*args):
        fitted = fit_effects(*args)
        derived.append(np.array(partition_of(fitted.data).features.derived))
        return fitted

    monkeypatch.setattr(folded, "fit_effects", spy)
    monkeypatch.setattr("orboost._training.effects.text._PENALTIES", [1.0])
    shuffled = np.append(y[:2800], np.random.default_rng(0).permutation(y[2800:]))
    for labels in (y, shuffled):
        ORBoostCV(time_feature="day", weak_learners=["linear"]).fit(rows, labels)
    moves = np.nan_to_num(np.abs(derived[0] - derived[1]))
    # The penalties and the noise are all that later rows can change.
    assert moves[:, :2900].mean() < 0.1 * moves[:, 2900:].mean() + 1e-9
    assert moves.shape[0] == (4 if reads_words else 17)


def test_only_later_rows_are_held_out_and_all_rows_are_trained_on(model):
    assert_array_equal(np.isnan(model.oof_potential_), np.arange(5000) < 3120)
    assert set(model.cv_results_["fold"]) == {0, 1, 2}
    x = np.random.default_rng(0).random(4000)
    y = np.where((x > 0.8) & (np.arange(4000) >= 3500), 2, x > 0.4)
    x[:3500] *= 0.8  # the top of the range occurs only in the last block
    last = ORBoostCV(time_feature=1, weak_learners=["tree"]).fit(
        np.column_stack([x, np.arange(4000)]), y
    )
    assert np.diff(last.predict_potential([[0.7, 4000], [0.9, 4000]])) > 0.1


def test_intervals_cover_the_future_where_a_shuffled_fit_is_too_sure(model):
    shuffled = ORBoostCV(**TIMED | {"time_feature": None}).fit(*PAST)
    assert 0.87 < covered(model, *FUTURE) < 0.96
    assert metrics.rps(FUTURE[1], model.predict_proba(FUTURE[0])) < metrics.rps(
        FUTURE[1], shuffled.predict_proba(FUTURE[0])
    )


def test_daily_updates_lower_the_error_and_still_cover(model):
    served, chances, is_covered = model.with_cost(None), [], []
    for _, rows in FUTURE[0].groupby("day"):
        chances.append(served.predict_proba(rows))
        is_covered.append(covered(served, rows, Y[rows.index]))
        served.update(rows, Y[rows.index])
    assert metrics.rps(FUTURE[1], np.vstack(chances)) < 0.85 * metrics.rps(
        FUTURE[1], model.predict_proba(FUTURE[0])
    )
    assert 0.87 < np.mean(is_covered) < 0.94


def test_the_order_of_the_rows_and_the_threads_do_not_matter(model, threads_for_small_data):
    order = np.random.default_rng(0).permutation(5000)
    twin = ORBoostCV(n_jobs=3, **TIMED).fit(X.iloc[order], Y[order])
    assert_array_equal(twin.predict_proba(X), model.predict_proba(X))
    assert_array_equal(twin.oof_potential_, model.oof_potential_[order])


def test_an_earlier_time_or_none_is_the_present(model):
    rows = X[4000:4100]
    present = model.predict_proba(rows.assign(day=499))
    for same in (rows, rows.assign(day=np.nan), rows.assign(day=None), rows.drop(columns="day")):
        assert_array_equal(model.predict_proba(same), present)
    assert_array_equal(model.predict_proba(rows[:3].to_dict("records")), present[:3])
    assert not np.array_equal(model.predict_proba(rows.assign(day=700)), present)
    assert np.isfinite(model.predict_proba(rows.assign(day=np.inf))).all()


def test_dates_give_what_numbers_do(model):
    dated = X.assign(day=pd.Timestamp("2024-01-01", tz="Asia/Tokyo") + pd.to_timedelta(X.day, "D"))
    twin = ORBoostCV(**TIMED).fit(dated[:5000], Y[:5000])
    losses = [
        metrics.rps(Y[5000:], m.predict_proba(rows[5000:]))
        for m, rows in [(twin, dated), (model, X)]
    ]
    assert losses[0] == pytest.approx(losses[1], rel=0.03)
    assert twin.update(dated[5000:], Y[5000:])._model.effects.now == dated.day.max().timestamp()


def test_tastes_are_learnt_in_time_too(monkeypatch):
    rows, y = rating_log(12_000, habit=0)
    rows["day"] = np.arange(12_000) // 20

    def loss():
        model = ORBoostCV(**TIMED).fit(rows[:10_000], y[:10_000])
        return metrics.rps(y[10_000:], model.predict_proba(rows[10_000:]))

    with_factors = loss()
    monkeypatch.setattr("orboost._training.effects.pair_rows._LEAST_GAIN", np.inf)
    assert with_factors < 0.9 * loss()


def test_a_raters_scale_is_learnt_in_time_though_the_scale_itself_has_changed():
    rows, y = rating_log(10_000, taste=0)
    rows["day"], y[:4000] = np.arange(10_000) // 20, y[:4000] // 2 * 2  # no odd ranks at first
    odd = ORBoostCV(**TIMED).fit(rows, y).predict_proba(rows)[:, 1::2].sum(axis=1)
    is_coarse = rows.user.str[1:].astype(int) < 75
    assert odd[is_coarse].mean() < 0.08 < 0.3 < odd[~is_coarse].mean()


def test_a_table_with_no_levels_follows_a_drift():
    rng, time = np.random.default_rng(0), np.arange(5000)
    rows = np.column_stack([rng.normal(size=5000), time])
    y = draw(rows[:, 0] + time / 1000 - 2.5, rng)
    model = ORBoostCV(time_feature=1).fit(rows[:4500], y[:4500])
    assert abs((model.predict_proba(rows[4500:]) @ np.arange(5)).mean() - y[4500:].mean()) < 0.2
    with pytest.raises(ValueError, match="update needs a column of over 16 levels"):
        model.update(rows, y)


def test_files_contributions_and_inspections_work(model):
    file = io.BytesIO()
    model.save(file)
    file.seek(0)
    for twin in (load(file), pickle.loads(pickle.dumps(model))):
        assert_array_equal(twin.predict_proba(X), model.predict_proba(X))
    assert_allclose(
        model.predict_contributions(X[-99:]).sum(axis=1), model.predict_potential(X[-99:])
    )
    assert inspection.levels(model, "item")["rows"].sum() == 5000
    assert np.ptp(inspection.effects(model, X, "x")["log_odds"]) > 1


def test_weights_constraints_costs_and_varying_thresholds_work():
    weights = np.arange(5000) % 3
    model = ORBoostCV(monotonic_cst={"x": 1}, cost="qwk", varying_thresholds=True, **TIMED).fit(
        *PAST, weights
    )
    assert (
        np.diff(
            [model.predict_potential(X[-200:].assign(x=x)) for x in np.linspace(-3, 3, 9)], axis=0
        ).min()
        >= 0
    )
    assert inspection.levels(model, "item")["rows"].sum() == pytest.approx(weights.sum())
    apart = ORBoostCV(interaction_cst=[["user", "day"], ["item"]], **TIMED).fit(*PAST)
    gaps = [apart.predict_potential(X[-200:].assign(item=item)) for item in ("i1", "i2")]
    assert np.ptp(gaps[0] - gaps[1]) < 1e-6


def test_a_users_splitter_replaces_the_folds():
    rows = np.arange(5000)
    model = ORBoostCV(cv=[(rows[:4000], rows[4000:])], **TIMED).fit(*PAST, groups=PAST[0].user)
    assert_array_equal(np.isnan(model.oof_potential_), rows < 4000)


def test_what_is_wrong_is_named():
    rows, y = X[:300], Y[:300]
    for parameters, changed, groups, message in [
        ({"time_feature": "when"}, rows, None, "time_feature names the column 'when'"),
        ({"time_feature": "user"}, rows, None, "dates or numbers.*'user' holds text"),
        (
            {},
            rows.assign(day=rows.day.mask(rows.day < 2)),
            None,
            "missing or infinite in 20 training rows",
        ),
        ({}, rows, rows.user, "groups cannot stay whole"),
        ({"monotonic_cst": {"day": 1}}, rows, None, "which is the time_feature"),
    ]:
        with pytest.raises(ValueError, match=message):
            ORBoostCV(**TIMED | parameters).fit(changed, y, groups=groups)
    with pytest.raises(ValueError, match="without time_feature"):
        inspection.scorecard(
            ORBoostCV(time_feature="day", interaction_cst="no_interactions").fit(rows, y)
        )

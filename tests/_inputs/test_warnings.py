"""Where only the user can know, one warning names the cause and the way out."""

import warnings

import numpy as np
import pytest

from orboost import DataWarning, ORBoost, ORBoostCV, RankBoost, fit_thresholds, inspection

pd = pytest.importorskip("pandas")
pytestmark = pytest.mark.filterwarnings("error::orboost.DataWarning")


def warning_of(call, *args, **kwargs):
    with pytest.warns(DataWarning) as caught:
        call(*args, **kwargs)
    (only,) = caught
    assert only.filename == __file__
    return str(only.message)


@pytest.mark.parametrize(
    "labels", [[0.3, 0.1 + 0.2, 0.5, 1], [-1, 0, 1e-17, 1], [0.1, float(np.float32(0.1)), 1, 2]]
)
def test_labels_a_rounding_error_apart(make_each, data, labels):
    X, y = data
    assert "Round the labels" in warning_of(make_each().fit, X, np.array(labels)[y - 1])


@pytest.mark.parametrize(
    "labels",
    [
        [1e-9, 1e-6, 1e-3, 1],
        [1.7e9 + 0.5, 1.7e9 + 1, 1.7e9 + 2, 1.7e9 + 3],
        [1, 2, 10**9, 10**9 + 1],
    ],
)
def test_labels_on_any_scale_are_quiet(data, labels):
    assert len(ORBoost(n_estimators=1).fit(data[0], np.array(labels)[data[1] - 1]).classes_) == 4


def test_overlapping_intervals(data):
    X, y = data
    labels = np.array([pd.Interval(*ends) for ends in [(0, 1), (1, 3), (2, 4), (4, 5)]])
    assert "(1, 3] and (2, 4] overlap" in warning_of(ORBoost(n_estimators=1).fit, X, labels[y - 1])
    ORBoost(n_estimators=1).fit(X, pd.qcut(X[:, 0], 4))


@pytest.mark.parametrize(
    "word", ["Don’t know", "REFUSED", "-9. Not applicable", "No answer", "N/A"]
)
@pytest.mark.parametrize("place", [0, 3])
def test_a_non_answer_at_an_end_of_the_scale(data, word, place):
    X, y = data
    scale = ["Not at all", "Nasty", "Never known"]
    scale.insert(place, word)
    labels = pd.Categorical.from_codes(y - 1, scale, ordered=True)
    assert repr(word) in warning_of(ORBoost(n_estimators=1).fit, X, labels)
    ORBoost(n_estimators=1, ranks=scale).fit(X, labels)
    ORBoost(n_estimators=1).fit(X[labels != word], labels[labels != word])


@pytest.mark.parametrize("own", [{"monotonic_cst": {3: 1}}, {"cost": [[0, 1], [5, 0]]}])
def test_two_text_labels_where_the_direction_matters(make_each, data, own):
    X, labels = data[0], np.where(data[1] > 2, "high", "low")
    assert "'high' < 'low'" in warning_of(make_each(**own).fit, X, labels)
    make_each(ranks=["low", "high"], **own).fit(X, labels)
    make_each(monotonic_cst=[0] * 5, cost="mse").fit(X, labels)


def test_scores_that_fall_with_the_rank(data):
    X, y = data
    assert "Negate the scores" in warning_of(fit_thresholds, X[:, 0] - y, y)
    assert "Negate the scores" in warning_of(fit_thresholds, [3, 2, 1], [1, 2, 3])
    for scores in (np.zeros(200), *np.random.default_rng(0).random((20, 200))):
        fit_thresholds(scores, -np.sort(-y))


def test_known_levels_replaced_by_unseen_ones(make_each, frame):
    X, y = frame
    model = make_each().fit(X, y)
    partly = X.town.replace("Oslo", "oslo ")
    assert "'oslo ', where fit had 'Oslo'" in warning_of(model.predict, X.assign(town=partly))
    assert "Column 'town' holds" in warning_of(model.predict, X.assign(town=X.town + "!"))
    model.predict(X.assign(town=X.town.replace("Oslo", "Bern")))


def test_new_raters_are_ordinary_but_respelt_ones_are_not():
    raters = pd.DataFrame({"rater": [f"u{i % 100}" for i in range(1000)]})
    model = ORBoost(n_estimators=5).fit(raters, np.arange(1000) % 2)
    model.predict("new " + raters)
    assert "where fit had 'u" in warning_of(model.predict, raters.map(str.upper))


def test_survey_weights(make_each, data):
    weights = 5000 * np.random.default_rng(0).lognormal(0, 0.5, 200)
    assert "divide them by their mean" in warning_of(make_each().fit, *data, weights)
    make_each(class_weight={1: 1000}).fit(*data, weights / weights.mean())


def test_an_eval_set_that_is_tiny_or_lacks_ranks(make_run, data):
    X, y = data
    for rows, fault in [(y < 3, "lacks the ranks 3, 4"), (np.argsort(y)[::14], "has only 15 rows")]:
        assert fault in warning_of(make_run().fit, X, y, eval_set=(X[rows], y[rows]))


def test_a_warm_start_with_a_new_constraint(make_run, data):
    model = make_run(warm_start=True, monotonic_cst={3: 1}).fit(*data)
    model.set_params(n_estimators=21).fit(*data)
    model.set_params(n_estimators=22, monotonic_cst={3: 1, 4: -1})
    assert "Column 4 is under monotonic_cst" in warning_of(model.fit, *data)


def test_copies_under_the_users_own_folds(data):
    X, y = np.tile(data[0], (3, 1)), np.tile(data[1], 3)
    model = ORBoostCV(cv=[(range(400), range(400, 600))], n_estimators=1)
    assert "groups" in warning_of(model.fit, X, y)
    model.fit(X, y, groups=np.arange(600) % 200)


def test_no_benchmark_set_draws_a_warning_that_it_does_not_deserve(suite):
    told = []
    for own in (suite, type(suite)(suite.folder / "varied")):
        for name in own.manifest.index:
            split = own.split(name, 0)
            X, y = split.X[:5000], split.y[:5000]
            halves = [np.array_split(np.arange(len(y)), 2)]
            for model in (RankBoost(), ORBoostCV(cv=halves, weak_learners=["stump"])):
                with warnings.catch_warnings(record=True, action="always") as caught:
                    model.set_params(n_estimators=1).fit(X, y).predict(split.test_X[:2000])
                told += [(name, type(model), str(warning.message)[:30]) for warning in caught]
    assert told == [
        (n, RankBoost, "Column 'text' looks like prose") for n in ("sst5", "drug_reviews")
    ]


def test_a_column_is_warned_of_once_however_often_a_call_reads_it(frame):
    pytest.importorskip("matplotlib")
    X, y = frame
    model, respelt = ORBoost(n_estimators=5).fit(X, y), X.assign(town=X.town.str.upper())
    assert "'town'" in warning_of(inspection.report, model, respelt, y)
    assert "'town'" in warning_of(inspection.effects, model, respelt, "size")
    assert "'town'" in warning_of(model.fit, X, y, eval_set=(respelt, y))
    assert "'town'" in warning_of(model.predict, respelt)  # and a later call is warned afresh


@pytest.mark.parametrize(
    ("labels", "overlap"),
    [
        ([(1, 1), (3, 3), (3, 5), (6, 6)], True),
        ([(0, 2), (1, 3), (4, 5), (6, 7)], True),
        (["1", "2", "2-3", "3"], True),
        ([(0, 5), (5, 10), (10, 20), (20, 20)], False),
        (["0", "1-2", "3 to 5", "6"], False),
        ([(1, 1), (1, 2), (2, 1), (2, 2)], False),  # grades and subgrades
    ],
)
def test_ranges_as_labels(data, labels, overlap):
    X, y = data[0], pd.Series([labels[rank - 1] for rank in data[1]])
    y = pd.Categorical(y, labels, ordered=True) if isinstance(labels[0], str) else y
    if overlap:
        assert "overlap" in warning_of(ORBoost(n_estimators=1).fit, X, y)
    else:
        assert ORBoost(n_estimators=1).fit(X, y).classes_.tolist() == labels


@pytest.mark.parametrize("codes", [[-999], [-1], [-9, -8, -7], [0], [99], [9998, 9999], [365243]])
def test_a_special_code_under_a_constraint(make_each, codes):
    rng = np.random.default_rng(0)
    months, is_coded = rng.integers(1, 84, 1500), rng.random(1500) < 0.2
    X = np.where(is_coded, rng.choice(codes, 1500), months)[:, None]
    model, (against, along) = make_each(monotonic_cst=[1]), (90, 0) if codes[0] < 1 else (0, 90)
    y, harmless = (
        np.digitize(np.where(is_coded, like, months) + 9 * rng.logistic(size=1500), [30, 60])
        for like in (against, along)
    )
    message = warning_of(model.fit, X, y)
    assert all(f" {code} " in message for code in codes)
    model.fit(X, harmless)
    model.fit(months[:, None], -(months // 30))  # a constraint that is merely wrong

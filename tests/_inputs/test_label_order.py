"""Labels have one order. What has no place in it is an error, which `ranks` overrides."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from orboost import ORBoost, fit_thresholds, metrics

pd = pytest.importorskip("pandas")


def classes_of(labels, **parameters):
    X = np.arange(len(labels))[:, None]
    return ORBoost(n_estimators=1, **parameters).fit(X, labels).classes_.tolist()


@pytest.mark.parametrize(
    ("labels", "clean"),
    [
        ([0.1 + 0.2, 0.3, 0.5, 1], [0.3, 0.3, 0.5, 1]),
        ([-1, 0, 1e-17, 1], [-1, 0, 0, 1]),
        ([0.1, float(np.float32(0.1)), 1, 2], [0.1, 0.1, 1, 2]),
        ([1, 2, 3 - 4e-16, 3], [1, 2, 3, 3]),
    ],
)
def test_labels_a_rounding_error_apart_are_one_rank(make_each, data, labels, clean):
    X, noisy, y = data[0], np.array(labels)[data[1] - 1], np.array(clean, float)[data[1] - 1]
    model, expected = make_each().fit(X, noisy), make_each().fit(X, y)
    assert_array_equal(model.classes_, np.unique(clean))
    assert_array_equal(model.predict_proba(X), expected.predict_proba(X))
    assert expected.score(X, noisy) == expected.score(X, y)
    assert metrics.scorer("rps")(expected, X, noisy) == metrics.scorer("rps")(expected, X, y)
    assert classes_of(pd.Categorical(noisy, ordered=True)) == sorted(set(clean))
    assert classes_of(noisy, ranks=sorted(set(clean))) == sorted(set(clean))


@pytest.mark.parametrize(
    "labels",
    [
        [1e-9, 1e-6, 1e-3, 1],
        [1.7e9 + 0.5, 1.7e9 + 1, 1.7e9 + 2, 1.7e9 + 3],
        [1, 2, 10**9, 10**9 + 1],
        [2, 3, 5, 7, 12],
        [2, 3, 7],
        [1, 3, 9],
        [3, 4, 5, 6, 7, 9],
        [1, 10, 100, 1000],
        [50, 75, 90, 95, 99],
        [-2, -1, 1, 2],
        [-1, 0, 1, 2, 3],
        [0, 99],
    ],
)
def test_labels_on_any_scale_are_accepted(labels):
    assert classes_of(np.repeat(labels, 10)) == labels


@pytest.mark.parametrize(
    ("scale", "codes"),
    [
        ([1, 2, 3, 4, 5], [99]),
        ([1, 2, 3, 4, 5], [8, 9]),
        ([1, 2, 3, 4, 5], [-1]),
        ([1, 2, 3, 4, 5], [255]),
        ([0.5, 1, 1.5, 2], [-999]),
        ([*range(11)], [77, 88, 99]),
        ([10, 20, 30], [999]),
        ([0, 1, 2, 3], [-9, -8]),
        ([0, 1], [9]),
    ],
)
def test_a_code_for_no_answer_is_refused(scale, codes):
    labels = np.repeat(scale + codes, 10)
    for form in (labels, labels.astype(str), pd.Categorical(labels, ordered=True)):
        with pytest.raises(ValueError, match=rf"{codes[-1]}.*apart.*ranks="):
            classes_of(form)
    assert classes_of(labels, ranks=sorted(scale + codes)) == sorted(scale + codes)


def test_a_rare_label_beyond_a_short_gap_is_a_rank():
    assert classes_of([1, 2, 3, 4, 5] * 10 + [9]) == [1, 2, 3, 4, 5, 9]


@pytest.mark.parametrize(
    "word", ["Don’t know", "REFUSED", "-9. Not applicable", "No answer", "N/A"]
)
@pytest.mark.parametrize("place", [0, 3])
def test_a_non_answer_at_an_end_of_the_scale_is_refused(data, word, place):
    scale = ["Not at all", "Nasty", "Never known"]
    scale.insert(place, word)
    labels = pd.Categorical.from_codes(data[1] - 1, scale, ordered=True)
    with pytest.raises(ValueError, match=f"{word!r} at an end"):
        classes_of(labels)
    assert classes_of(labels, ranks=scale) == classes_of(labels[labels != word]) == scale


@pytest.mark.parametrize(
    ("labels", "overlap"),
    [
        ([pd.Interval(*ends) for ends in [(0, 1), (1, 3), (2, 4), (4, 5)]], True),
        ([pd.Interval(*ends) for ends in [(0, 1), (1, 3), (3, 4), (4, 5)]], False),
        ([(1, 1), (3, 3), (3, 5), (6, 6)], True),
        ([(0, 2), (1, 3), (4, 5), (6, 7)], True),
        (["1", "2", "2-3", "3"], True),
        ([(0, 5), (5, 10), (10, 20), (20, 20)], False),
        (["0", "1-2", "3 to 5", "6"], False),
        ([(1, 1), (1, 2), (2, 1), (2, 2)], False),  # grades and subgrades
    ],
)
def test_ranges_that_overlap_are_refused(data, labels, overlap):
    y = pd.Series([labels[rank - 1] for rank in data[1]], dtype=object)
    y = pd.Categorical(y, labels, ordered=True) if isinstance(labels[0], str) else y
    if overlap:
        with pytest.raises(ValueError, match="overlap.*ranks="):
            classes_of(y)
    assert classes_of(y, ranks=labels if overlap else None) == labels


@pytest.mark.parametrize("directed", [{"monotonic_cst": {3: 1}}, {"cost": [[0, 1], [5, 0]]}])
def test_two_text_labels_need_ranks_where_the_direction_matters(make_each, data, directed):
    X, labels = data[0], np.where(data[1] > 2, "high", "low")
    with pytest.raises(ValueError, match=f"'high' and 'low', and {next(iter(directed))}.*ranks="):
        make_each(**directed).fit(X, labels)
    assert make_each(ranks=["low", "high"], **directed).fit(X, labels).score(X, labels) > 0.7
    make_each(monotonic_cst=[0] * 5, cost=[[0, 2], [2, 0]]).fit(X, labels)
    answers = np.where(data[1] > 2, "Yes", "No")
    assert make_each(**directed).fit(X, answers).classes_.tolist() == ["No", "Yes"]


def test_scores_that_fall_with_the_rank_are_refused(data):
    X, y = data
    for scores, labels in [(X[:, 0] - y, y), (-np.arange(12), np.arange(12) // 4)]:
        with pytest.raises(ValueError, match="Negate the scores"):
            fit_thresholds(scores, labels)
    for scores in (np.zeros(200), *np.random.default_rng(0).random((20, 200))):
        assert len(fit_thresholds(scores, -np.sort(-y))) == 3


@pytest.mark.parametrize("scale", [[10, 20, 30, 40], [2, 3, 5, 7]])
def test_within_one_needs_ranks_for_labels_with_gaps(scale):
    true, predicted = np.random.default_rng(0).integers(0, 4, (2, 100))
    labels = np.take(scale, true), np.take(scale, predicted)
    with pytest.raises(ValueError, match="ranks="):
        metrics.within_one(*labels)
    assert metrics.within_one(*labels, ranks=scale) == np.mean(abs(true - predicted) <= 1)


def test_within_one_takes_a_gap_beside_a_rare_label_for_an_absent_rank():
    assert metrics.within_one([6, 7] * 10 + [9], [7] * 21) == 20 / 21

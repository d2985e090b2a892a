"""The same pandas index in two orders is an error, wherever rows meet their labels."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from problems import rating_log

from orboost import ORBoost, ORBoostCV, fit_thresholds, inspection, metrics

pd = pytest.importorskip("pandas")
REFUSAL = "has the index of .* in another order"


@pytest.fixture(scope="module")
def fitted():
    X, y = rating_log(600, n_users=30, n_items=20)
    X["treated"] = X.x.rank() % 2 == 0
    return ORBoostCV(n_estimators=3).fit(X, y), X, pd.Series(y)


def plot():
    pytest.importorskip("matplotlib")
    from orboost import plot

    return plot


CALLS = {
    "fit": lambda m, X, y, other: ORBoost().fit(X, other),
    "weights": lambda m, X, y, other: ORBoost().fit(X, y, other + 1),
    "weights beside an array": lambda m, X, y, other: ORBoost().fit(X[["x"]].values, y, other + 1),
    "groups": lambda m, X, y, other: ORBoostCV().fit(X, y, groups=other),
    "eval_set": lambda m, X, y, other: ORBoost().fit(X, y, eval_set=(X, other)),
    "columns": lambda m, X, y, other: ORBoost().fit({"a": X.x, "b": other}, y),
    "score": lambda m, X, y, other: m.score(X, other),
    "margins": lambda m, X, y, other: m.margins(X, other),
    "recalibrate": lambda m, X, y, other: m.recalibrate(X, other),
    "update": lambda m, X, y, other: m.update(X, other),
    "mae": lambda m, X, y, other: metrics.mae(y, other),
    "concordance": lambda m, X, y, other: metrics.concordance(other, X.x),
    "rps": lambda m, X, y, other: metrics.rps(other, pd.DataFrame(m.predict_proba(X))),
    "scorer": lambda m, X, y, other: metrics.scorer("mae")(m, X, other),
    "fit_thresholds": lambda m, X, y, other: fit_thresholds(X.x, other),
    "treatment": lambda m, X, y, other: inspection.treatment_effect(m, X, other, "treated"),
    "report": lambda m, X, y, other: plot() and inspection.report(m, X, y, by=other),
    "potentials": lambda m, X, y, other: plot().potentials(m, X, other),
    "calibration": lambda m, X, y, other: plot().calibration(m, X, other),
    "confusion": lambda m, X, y, other: plot().confusion_matrix(m, X, other),
}


@pytest.mark.parametrize("name", CALLS)
def test_every_call_refuses_an_index_in_another_order(fitted, name):
    with pytest.raises(ValueError, match=REFUSAL):
        CALLS[name](*fitted, fitted[2].sample(frac=1, random_state=0))


@pytest.mark.parametrize(
    "index",
    [
        pd.RangeIndex(300),
        pd.Index([f"row {i}" for i in range(300)]),
        pd.Index(np.arange(300) % 100),
        pd.date_range("2024-01-01", periods=300),
        pd.MultiIndex.from_product([range(30), list("abcdefghij")]),
    ],
    ids=["fresh", "text", "repeated", "dates", "two levels"],
)
def test_a_sorted_frame_beside_untouched_labels_is_refused(frame, index):
    X, y = (values.set_axis(index) for values in frame)
    with pytest.raises(ValueError, match=r"y\.loc\[X\.index\].*y\.to_numpy"):
        ORBoost().fit(X.sort_values("size"), y)


def test_indexes_that_are_not_the_same_labels_pair_by_position(frame):
    X, y = (values.sample(200, random_state=0) for values in frame)
    expected = ORBoost(n_estimators=3).fit(X, y).predict_potential(X)
    for labels in (y.reset_index(drop=True), y.set_axis(X.index + 1), y.array):
        assert_array_equal(ORBoost(n_estimators=3).fit(X, labels).predict_potential(X), expected)

"""Drift and a report's figures, as numbers."""

import json

import numpy as np
import pytest
from pages import Page
from problems import reviews

from orboost import ORBoost, ORBoostCV, inspection, metrics
from orboost.datasets import make_ordinal


def test_drift_is_the_population_stability_index_at_the_references_deciles():
    X, y = make_ordinal(4000, 5)
    model = ORBoost(n_estimators=20, calibrate=False).fit(X, y)
    reference, now = X[:2000], X[2000:] + np.array([0.2, 0, 0, 0, 0])
    found = inspection.drift(model, now, reference)
    cuts = np.sort(reference[:, 0])[200::200]
    p, q = (np.bincount(cuts.searchsorted(rows[:, 0])) / 2000 for rows in (reference, now))
    q = np.maximum(q, 0.5 / 2000) / np.maximum(q, 0.5 / 2000).sum()
    assert found["psi"][0] == pytest.approx(((p - q) * np.log(p / q)).sum())
    assert found["feature"].tolist() == ["x0", "x1", "x2", "x3", "x4", None]
    assert (found["psi"] > found["psi_by_chance"]).tolist() == [True, *[False] * 4, True]
    with pytest.raises(ValueError, match="X has no rows"):
        inspection.drift(model, now[:0], reference)


def test_the_dict_holds_the_pages_figures_and_they_are_the_metrics():
    pytest.importorskip("matplotlib")
    X, y, _ = reviews(900)
    model = ORBoostCV(n_estimators=10).fit(X[:600], y[:600])
    rows, labels, users = X[600:], y[600:], X.user[600:]
    report = inspection.report(model, rows, labels, groups=users, by="price", reference=X[:600])
    figures = json.loads(json.dumps(report.to_dict(), allow_nan=False))
    assert set(figures["metrics"]) == set(metrics.__all__) - {"scorer"}
    text = Page(report._page()).text
    for name, (value, low, high) in figures["metrics"].items():
        assert value == pytest.approx(abs(metrics.scorer(name)(model, rows, labels, groups=users)))
        assert low < value < high and f"{low:.3f} to {high:.3f}" in text
    assert figures["drift"]["psi"] == inspection.drift(model, rows, X[:600])["psi"].tolist()
    assert np.sum(figures["confusion_matrix"], axis=1).tolist() == figures["by_rank"]["rows"][:-1]
    assert figures["subgroups"]["mae"][-1][0] == pytest.approx(figures["metrics"]["mae"][0])
    alone = inspection.report(model, rows, reference=X[:600]).to_dict()
    assert alone["drift"] == figures["drift"] and "metrics" not in alone


def test_the_interval_of_concordance_is_as_wide_as_its_spread():
    from orboost.inspection._bootstrap import measures_of_order
    from orboost.inspection._errors import Sampling

    rng, sampling = np.random.default_rng(0), Sampling(np.ones(300), None, False)
    draws = []
    for ranks in rng.integers(0, 4, (300, 300)):
        draws.append(
            measures_of_order(ranks + 2 * rng.normal(size=300), ranks, sampling)["concordance"]
        )
    value, low, high, _ = np.transpose(draws)
    assert np.mean(high - low) == pytest.approx(2 * 1.96 * value.std(), rel=0.1)

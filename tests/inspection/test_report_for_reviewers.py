"""The report's subgroups, groups, drift, boundaries and checksum."""

import json
import re

import numpy as np
import pytest
from numpy.testing import assert_allclose
from pages import page, rows
from problems import reviews

from orboost import ORBoost, ORBoostCV, load, metrics
from orboost.inspection._boundaries import _area
from orboost.inspection._drift import _of_numbers, _stability
from orboost.inspection._errors import Sampling
from orboost.inspection._subgroups import _estimates

pytest.importorskip("matplotlib")
MAE = "Mean absolute error (MAE)"


@pytest.fixture(scope="module")
def model():
    return ORBoostCV(weak_learners=["linear"]).fit(*rows(3000, 0))


def ends(span):
    return [float(end.rstrip("%")) for end in span.split(" to ")]


def test_a_subgroups_figures_are_those_of_its_rows(model):
    X, y = rows(900, 1)
    sites = np.array(["<script>", "b", None] * 300)
    y = np.where(sites == "b", np.maximum(y - 1, 0), y)
    weights = np.linspace(0.5, 2, 900)
    shown = page(model, X, y, by=sites, sample_weight=weights)
    errors, (low, high) = model.predict(X) - y, model.predict_interval(X).T
    for start, name in enumerate(["<script>", "b", "(missing)"]):
        mae, bias, covered = (
            np.average(values[start::3], weights=weights[start::3])
            for values in (abs(errors), errors, (low <= y) & (y <= high))
        )
        cells = shown.row(name)
        assert [cells[0], *cells[1::2]] == ["300", f"{mae:.3f}", f"{bias:+.3f}", f"{covered:.0%}"]
        assert (ends(cells[4])[0] > 0.3) == (name == "b")
    assert "script" not in shown.tags


def test_a_column_of_many_numbers_is_cut_into_bands(model):
    X, y = rows(500, 1)
    X[:, 0] = np.arange(500) // 5
    shown = page(model, X, y, by=0)
    assert [shown.row(f"{start} to {start + 19}")[0] for start in range(0, 100, 20)] == ["100"] * 5


@pytest.mark.parametrize("size", [1, 5])
def test_a_subgroups_intervals_cover(size):
    rng, hits = np.random.default_rng(0), []
    sampling = Sampling(np.ones(40 * size), np.arange(40 * size) // size, True)
    for _ in range(600):
        errors = np.repeat(rng.choice([-1, 0, 0, 1], 40), size)
        values = np.column_stack([abs(errors), errors, np.repeat(rng.random(40) < 0.9, size)])
        spans = [one[1:] for one in _estimates(sampling, values, values.var(axis=0))]
        hits.append([a <= true <= b for (a, b), true in zip(spans, [0.5, 0, 0.9], strict=True)])
    assert_allclose(np.mean(hits, axis=0), 0.955, atol=0.03)


def test_groups_are_resampled_whole(model):
    (X, y), copies = rows(200, 1), np.repeat(np.arange(200), 9)
    alone = page(model, X, y, by=1)
    grouped, loose = (page(model, X[copies], y[copies], by=1, groups=g) for g in (copies, None))
    for name, place in [(MAE, 1), ("All rows", 2), ("1 | 2", 1)]:
        widths = [np.ptp(ends(shown.row(name)[place])) for shown in (alone, grouped, loose)]
        assert_allclose(widths[1:], [widths[0], widths[0] / 3], rtol=0.2)
    assert "each of the 200 groups whole" in grouped.text


def test_concordance_and_gini_are_those_of_the_pairs(model):
    X, y = rows(300, 1)
    X[:, 0] = X[:, 0].round(1)
    shown, scores = page(model, X, y), model.predict_potential(X)
    for k in range(3):
        area = np.mean(np.sign(scores[y > k, None] - scores[y <= k])) / 2 + 0.5
        assert shown.row(f"{k} | {k + 1}")[::2] == [f"{area:.3f}", f"{2 * area - 1:.3f}"]
    assert shown.row("All pairs of ranks")[0] == f"{metrics.concordance(y, scores):.3f}"
    assert page(model, X[y < 3], y[y < 3]).row("2 | 3") == ["–"] * 3


def test_the_areas_interval_covers():
    rng, is_above = np.random.default_rng(0), np.arange(150) < 30
    scores = rng.normal(size=(600, 150)) + 2**0.5 * is_above  # the area is that below 1 in a normal
    sampling = Sampling(np.ones(150), None, True)
    spans = [_area(row.argsort().argsort(), is_above, sampling)[1:] for row in scores]
    assert np.mean([low < 0.8413 < high for low, high in spans]) == pytest.approx(0.95, abs=0.025)


def test_the_stability_index_is_the_textbooks():
    rng = np.random.default_rng(0)
    then, now = rng.normal(size=5000), rng.normal(0.4, 1, 4000)
    p = np.bincount(np.digitize(now, np.quantile(then, np.arange(1, 10) / 10))) / 4000
    psi = _stability(*_of_numbers(then, now))[0]
    assert psi == pytest.approx(((p - 0.1) * np.log(p / 0.1)).sum(), rel=0.02)
    still = [_stability(*_of_numbers(*rng.normal(size=(2, 300)))) for _ in range(500)]
    assert 0 < np.mean([psi > by_chance for psi, by_chance in still]) < 0.03
    for flags in ([0.0, 1.0], [1.0, 0.0], [0.1, np.nan]):
        rare, common = np.repeat(flags, [950, 50]), np.repeat(flags, [600, 400]).astype(np.float32)
        assert _stability(*_of_numbers(rare, common))[0] == pytest.approx(0.8886, abs=1e-3)


def test_drift_names_the_columns_that_moved():
    X, y, _ = reviews(1500)
    model, (new, new_y, _) = ORBoostCV(n_estimators=20).fit(X, y), reviews(600, seed=1)

    def verdicts(now):
        shown = page(model, now, new_y, reference=reviews(600, seed=2)[0], by="item")
        drifts = {row[0]: row[3] for row in shown.rows if len(row) == 4}
        return [drifts[name] for name in ["The potential", *X]]

    assert set(verdicts(new)) <= {"none shown", "small"}
    moved = new.assign(user=new.user.where(new.index % 2 == 0, "new"), price=new.price + 3)
    assert [word == "large" for word in verdicts(moved)] == [True, True, False, False, True]
    assert verdicts(new.assign(text="good"))[3] == "large"


def test_the_page_gives_the_checksum_of_the_models_file(tmp_path):
    (X, y, _), path = reviews(400), tmp_path / "model.json"
    X = X[["user", "item"]]

    def on_page(model):
        return re.search(r"checksum is (\w+)", page(model, X[:30], y[:30]).text)[1]

    model = ORBoostCV(n_estimators=5).fit(X, y)
    model.save(path)
    saved, loaded = json.loads(path.read_text())["checksum"], load(path).set_params(n_jobs=1)
    assert on_page(model) == on_page(loaded) == saved
    updated = on_page(loaded.update(X[:5], y[:5]))
    loaded.save(path)
    assert updated == json.loads(path.read_text())["checksum"] != saved


def test_bad_arguments_are_named():
    X, y = rows(100, 1)
    model = ORBoost(n_estimators=3).fit(X, y)
    for options, message in [
        ({"by": "site"}, "by names the column 'site'"),
        ({"by": y[1:]}, "by has 99 values"),
        ({"groups": y[1:]}, "groups has 99 values"),
        ({"groups": 0 * y}, "one group"),
        ({"reference": X[:, :1]}, "reference must have the columns of X"),
        ({"reference": X[:0]}, "reference has no rows"),
    ]:
        with pytest.raises(ValueError, match=message):
            page(model, X, y, **options)

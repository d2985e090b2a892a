import re
from xml.etree import ElementTree

import numpy as np
import pytest
from pages import Page, page, rows
from problems import reviews

from orboost import ORBoost, ORBoostCV, metrics
from orboost.inspection import Report, report
from orboost.inspection._bootstrap import measures_with_intervals
from orboost.inspection._errors import Sampling
from orboost.inspection._one_score import departures

pytest.importorskip("matplotlib")


@pytest.fixture(scope="module")
def model():
    return ORBoostCV(weak_learners=["linear"]).fit(*rows(3000, 0))


@pytest.mark.parametrize("weights", [None, np.arange(1000) % 3, np.linspace(0.1, 2, 1000)])
def test_the_figures_are_those_of_the_public_metrics(model, weights):
    X, y = rows(1000, 1)
    found, predicted = page(model, X, y, sample_weight=weights), model.predict(X)
    value, interval, baseline = found.row("Mean absolute error (MAE)")
    assert value == f"{metrics.mae(y, predicted, sample_weight=weights):.3f}"
    assert (
        baseline == f"{min(metrics.mae(y, 0 * y + k, sample_weight=weights) for k in range(4)):.3f}"
    )
    assert interval.split(" to ")[0] < value < interval.split(" to ")[1]
    assert (
        found.row("Log loss")[0]
        == f"{metrics.log_loss(y, model.predict_proba(X), sample_weight=weights):.3f}"
    )
    own = None if weights is None else weights[y == 3]
    covered = np.average(model.predict_interval(X)[y == 3, 1] == 3, weights=own)
    error = np.average(3 - predicted[y == 3], weights=own)
    assert found.row("3")[:3] == [str((y == 3).sum()), f"{error:.3f}", f"{covered:.0%}"]
    assert "has not seen" in found.text
    assert "no sign against it" in found.text
    assert "may be such rows" not in found.text


@pytest.mark.parametrize(("n", "count"), [(1000, 1), (1000, 4), (30000, 1)])
def test_an_interval_is_as_wide_as_the_standard_error_says(model, n, count):
    X, y = rows(n, 2)
    _, low, high, _ = measures_with_intervals(
        model._prediction(X), y, Sampling(np.full(n, count * 1.0), None, True)
    )[0]
    error = np.abs(model.predict(X) - y).std() / np.sqrt(n * count)
    assert high - low == pytest.approx(2 * 1.96 * error, rel=0.15)


def test_the_check_of_one_score_points_to_varying_thresholds():
    train, test = rows(3000, 0, spread=3), rows(2000, 1, spread=3)
    found = page(ORBoostCV(weak_learners=["linear"]).fit(*train), *test)
    assert "Try ORBoostCV(varying_thresholds=True)" in found.text
    assert found.row("x1")[-1] == "< 1e-06"
    varying = ORBoostCV(weak_learners=["linear"], varying_thresholds=True).fit(*train)
    fixed, flexible = (
        departures(
            own._features(test[0]),
            [1],
            own.predict_cumulative_proba(test[0]),
            test[1],
            np.ones(2000),
        )
        for own in (ORBoostCV(weak_learners=["linear"]).fit(*train), varying)
    )
    assert fixed[0].gap > 2 * max([0.0, *(own.gap for own in flexible)])


def test_the_check_seldom_cries_wolf_even_when_the_score_has_drifted(model):
    alarms = 0
    for seed in range(40):
        X, _ = rows(2000, seed + 10)
        noise = np.random.default_rng(seed).logistic(size=2000)
        y = np.digitize(X[:, 0] + 0.3 * X[:, 1] + noise, [-1.5, 0, 1.5])
        chances = model.predict_cumulative_proba(X)
        alarms += bool(departures(model._features(X), [0, 1], chances, y, np.ones(2000)))
    assert alarms <= 2


def test_training_rows_are_called_out():
    X, y = rows(300, 0)
    overfitted = ORBoost(n_estimators=300, learning_rate=0.5).fit(X, y, eval_set=rows(300, 1))
    assert "the model recognises them" in page(overfitted, X, y).text
    assert "may be such rows" in page(overfitted, X + 1e-9, y).text


def test_the_page_stands_alone_and_users_text_stays_text(frame, tmp_path, recwarn):
    X, y = frame
    bad = '<script>alert("$x^")</script>'
    X, y = (
        X.rename(columns={"size": bad}),
        y.cat.rename_categories(["</td><a href=x>", "_é東", "&amp;"]),
    )
    X["town"] = X.town.replace("Oslo", "]]><iframe>")
    model = ORBoost(n_estimators=10, monotonic_cst={bad: 1}).fit(X, y)
    report(model, X, y).save(tmp_path / "report.html")
    text = (tmp_path / "report.html").read_text("utf-8")
    found = Page(text)
    assert not found.tags & {"script", "a", "iframe", "link"}
    assert not re.search(r"https?:|url\(|@import", text)
    assert found.row(bad)[-1].endswith("%")
    assert found.row("&amp;")[0] == str((y == "&amp;").sum())
    pictures = ["".join(ElementTree.fromstring(own).itertext()) for own in found.images]
    assert len(pictures) == 10
    assert any(bad in own for own in pictures)
    assert "_é東" in pictures[-1]
    assert [str(own.message) for own in recwarn if "Deprecation" not in own.category.__name__] == []


def test_a_pipeline_prose_two_ranks_and_a_single_row():
    pytest.importorskip("sklearn")
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    X, y, _ = reviews(400)
    model = ORBoost(n_estimators=10, text_features=["text"]).fit(X, y > 2)
    single_row_page = Page(report(model, X[:1], y[:1] > 2)._repr_html_())
    assert "is prose" in single_row_page.text
    assert "with two ranks" in single_row_page.text
    pipeline = make_pipeline(StandardScaler(), ORBoost(n_estimators=10)).fit(X[["price"]], y)
    assert Page(report(pipeline, X[["price"]], y)._repr_html_()).row("price")[-1] == "100.0%"
    with pytest.raises(ValueError, match="400 rows, and y has 3"):
        report(model, X, y[:3] > 2)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "form",
    [
        "a\x0b\x00\x1b{}",
        "{}\ud800\uffff",
        "a\n" * 40 + "{}",
        "W" * 90 + "{}" + "W" * 90,
        "{}" + "満足" * 40,
    ],
)
def test_any_text_is_drawn_as_a_label_a_level_or_a_name(form, tmp_path):
    (X, y), texts = rows(200, 0), np.array([form.format(k) for k in range(4)], object)
    X = {texts[0]: X[:, 0], texts[1]: texts[(y + X[:, 1].astype(int)) % 4]}
    written = report(ORBoost(n_estimators=5, ranks=texts).fit(X, texts[y]), X, texts[y])
    written.save(tmp_path / "page.html")
    images = Page((tmp_path / "page.html").read_text("utf-8")).images
    assert len(images) == 6
    ticks = {
        node.text
        for node in ElementTree.fromstring(images[0]).iterfind(".//{*}text")
        if not node.text.isdigit()
    }
    assert len(ticks - {"predicted rank", "true rank"}) >= 4  # they can still be told apart


@pytest.mark.parametrize("seed", range(3))
def test_the_intervals_hold_the_spread_of_a_rare_rank_among_many_rows(model, seed):
    X, y = rows(60_000, seed)
    y[np.flatnonzero(y == 3)[15:]] = 2
    errors = np.abs(model.predict(X) - y)
    spreads = [
        errors.std() / np.sqrt(len(y)),
        np.sqrt(sum(errors[y == k].var() / (y == k).sum() for k in range(4))) / 4,
    ]
    _, low, high, _ = measures_with_intervals(
        model._prediction(X), y, Sampling(np.ones(len(y)), None, True)
    )[:2].T
    np.testing.assert_allclose(high - low, 3.92 * np.array(spreads), rtol=0.2)


def test_the_page_says_how_it_read_the_weights(model):
    X, y = rows(500, 1)
    weights, widths = 16 + np.arange(500) % 3, []
    assert "weights were" not in page(model, X, y).text
    for given, words in [(weights, "for counts"), (100 * weights, "for survey")]:
        shown = page(model, X, y, sample_weight=given)
        assert f"taken {words}" in shown.text
        low, high = map(float, shown.row("Mean absolute error (MAE)")[1].split(" to "))
        widths.append(high - low)
    assert widths[1] / widths[0] == pytest.approx(np.sqrt(17), rel=0.2)


def test_a_failed_save_leaves_the_earlier_page_whole(tmp_path, monkeypatch):
    def fail(_):
        raise OSError("the disk is full")

    (tmp_path / "page.html").write_text("earlier")
    monkeypatch.setattr("os.fsync", fail)
    with pytest.raises(OSError, match="disk is full"):
        Report("Title", []).save(tmp_path / "page.html")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]

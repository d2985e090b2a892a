import io

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from problems import reviews

from orboost import ORBoost

pyplot = pytest.importorskip("matplotlib.pyplot")

from orboost import plot  # noqa: E402


@pytest.fixture
def ax():
    figure, axes = pyplot.subplots()
    yield axes
    figure.savefig(io.BytesIO())  # text is parsed only when it is drawn
    pyplot.close("all")


@pytest.fixture
def fitted(frame):
    X, y = frame
    X, y = (
        X.rename(columns={"size": "$size^$"}),
        y.cat.rename_categories(["$_$", "$5 to $9", "_high"]),
    )
    return ORBoost(n_estimators=10).fit(X, y, eval_set=(X, y)), X, y


def test_potentials(fitted, ax):
    model, X, y = fitted
    assert plot.potentials(model, X, y, ax=ax) is ax
    assert_allclose(ax.collections[0].get_offsets()[:, 0], model.predict_potential(X))
    assert_array_equal([line.get_xdata()[0] for line in ax.lines], model.thresholds_)


def test_learning_curve_makes_its_own_axes(fitted, ax):
    lines = plot.learning_curve(fitted[0]).lines
    assert_array_equal([line.get_ydata() for line in lines], list(fitted[0].history_.values()))


def test_margins(fitted, ax):
    model, X, y = fitted
    assert_array_equal(
        plot.margins(model, X, y, ax=ax).lines[0].get_xdata(), np.sort(model.margins(X, y), None)
    )


@pytest.mark.parametrize("feature", ["$size^$", "town"])
def test_feature_effect_is_the_mean_potential(fitted, ax, feature):
    model, X, _ = fitted
    value, effect = plot.feature_effect(model, X, feature, ax=ax).lines[0].get_xydata()[0]
    if feature == "town":
        value = ax.get_xticklabels()[0].get_text()
    assert_allclose(effect, model.predict_potential(X.assign(**{feature: value})).mean())


def test_calibration(fitted, ax):
    model, X, y = fitted
    assert_allclose(
        plot.calibration(model, X, y, ax=ax).lines[1].get_ydata().mean(), (y.cat.codes == 0).mean()
    )


def test_confusion_matrix(fitted, ax):
    model, X, y = fitted
    counts = plot.confusion_matrix(model, X, y, ax=ax).images[0].get_array()
    assert_array_equal(counts.sum(axis=1), np.bincount(y.cat.codes))
    assert np.trace(counts) == (model.predict(X) == y).sum()


def test_feature_effect_varies_a_level_through_its_effect(ax):
    X, y, _ = reviews(400)
    model = ORBoost(n_estimators=10, text_features=["text"]).fit(X, y)
    effect = plot.feature_effect(model, X, "user", ax=ax).lines[0].get_ydata()[1]
    assert_allclose(
        effect, model.predict_potential(X.assign(user=ax.get_xticklabels()[1].get_text())).mean()
    )
    with pytest.raises(ValueError, match="can be varied"):
        plot.feature_effect(model, X, "text")

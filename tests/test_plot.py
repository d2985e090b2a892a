import io

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from problems import reviews

from orboost import ORBoost
from orboost.inspection import effects
from orboost.reduction import ReductionClassifier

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


@pytest.mark.parametrize("scale", ["log_odds", "proba", "mean_rank"])
def test_feature_effect_draws_each_scale_and_where_the_rows_lie(fitted, ax, scale):
    model, X, _ = fitted
    found = effects(model, X, "town")
    plot.feature_effect(model, X, "town", scale=scale, ax=ax)
    assert_allclose(np.squeeze([line.get_ydata() for line in ax.lines]).T, found[scale])
    heights = np.array([bar.get_height() for bar in ax.patches])
    assert_allclose(heights / heights[0], found["rows"] / found["rows"][0])


def test_feature_effect_of_a_time_with_missing_values(frame, ax):
    pd, (X, y) = pytest.importorskip("pandas"), frame
    X["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(100 * X.pop("age"), "D")
    model = ORBoost(n_estimators=20).fit(X, y)
    curve, missing = plot.feature_effect(model, X, "day", ax=ax).lines
    assert missing.get_ydata()[0] > curve.get_ydata()[0]
    assert ax.patches[0].get_x() == pytest.approx(curve.get_xydata()[0, 0])


def test_every_plot_takes_a_pipeline(data, ax):
    pytest.importorskip("sklearn")
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import FunctionTransformer

    (X, y), model = data, ORBoost(n_estimators=5, eval_metric="qwk")
    pipeline = make_pipeline(FunctionTransformer(np.negative), model)
    pipeline.fit(X, y, orboost__eval_set=(-X, y))
    for draw in (plot.margins, plot.calibration):
        assert_array_equal(
            *(draw(*own, y).lines[-2].get_xydata() for own in [(pipeline, X), (model, -X)])
        )
    assert_array_equal(
        plot.potentials(pipeline, X, y).collections[0].get_offsets()[:, 0],
        model.predict_potential(-X),
    )
    counts = plot.confusion_matrix(pipeline, X, y, sample_weight=y).images[0].get_array()
    assert np.trace(counts) == y[pipeline.predict(X) == y].sum()
    assert plot.feature_effect(pipeline, X, 3).lines[0].get_xdata().min() >= 0
    right = plot.learning_curve(pipeline).figure.axes[1]
    assert_array_equal(right.lines[0].get_ydata(), model.history_["eval_metric"])


def test_a_reduction_has_a_confusion_matrix(ax):
    linear = pytest.importorskip("sklearn.linear_model")
    X, y = np.arange(60.0)[:, None], np.arange(60) // 20
    model = ReductionClassifier(linear.LogisticRegression()).fit(X, y)
    plot.confusion_matrix(model, X, y, ax=ax)
    expected = np.bincount(3 * y + model.predict(X), minlength=9).reshape(3, 3)
    assert_array_equal(ax.images[0].get_array(), expected)


class Negated:
    """A user's wrapper with the public methods. It looks like a search too."""

    def __init__(self, model):
        self.best_estimator_, self.history_ = model, model.history_
        self.classes_, self.thresholds_ = model.classes_, model.thresholds_
        for name in (
            "predict_potential",
            "staged_predict_potential",
            "predict_cumulative_proba",
            "margins",
        ):
            setattr(self, name, lambda X, *args, name=name: getattr(model, name)(-X, *args))


class Delegating:
    def __init__(self, model):
        self.model = model

    def __getattr__(self, name):
        return getattr(self.model, name)


def test_a_wrapper_of_the_users_own_is_drawn_through_its_methods(data, ax):
    X, y = data
    model = ORBoost(n_estimators=5).fit(X, y)

    def drawn(ax):
        points = [own.get_offsets() for own in ax.collections] + [
            own.get_xydata() for own in ax.lines
        ]
        found = np.concatenate(
            [np.ravel(own) for own in points + [own.get_array() for own in ax.images]]
        )
        pyplot.close(ax.figure)
        return found

    for draw in (plot.potentials, plot.margins, plot.calibration):
        assert_array_equal(drawn(draw(Negated(model), -X, y)), drawn(draw(model, X, y)))
    assert_array_equal(*(drawn(plot.learning_curve(own)) for own in (Negated(model), model)))
    for draw, last in [(plot.feature_effect, 3), (plot.confusion_matrix, y)]:
        assert_array_equal(*(drawn(draw(own, X, last)) for own in (Delegating(model), model)))

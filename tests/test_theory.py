import numpy as np
import pytest
from conftest import LEARNERS
from least_squares import LeastSquares
from numpy.testing import assert_allclose, assert_array_equal

from orboost import ORBoost, ORBoostCV, RankBoost, metrics, theory
from orboost.datasets import make_ordinal
from orboost.reduction import ReductionClassifier

GAPS = np.subtract.outer(np.arange(4), np.arange(4))
V_SHAPED = np.where(GAPS > 0, 5 * GAPS**2, -GAPS)


def test_the_empirical_terms_bound_the_training_errors(make, data):
    X, y = data
    model = make().fit(X, y)
    for error, measure in [("absolute", metrics.mae), ("classification", metrics.error_rate)]:
        terms = [
            theory.margin_bound(model, X, y, margin=m, error=error) for m in (1e-12, 0.02, 0.2)
        ]
        assert (
            measure(y, model.predict(X))
            <= terms[0].empirical
            <= terms[1].empirical
            < terms[2].empirical
        )
        assert_allclose(
            terms[0].empirical, measure(y, model.predict(X)) * (1 if error == "absolute" else 2)
        )
        c = np.sqrt((np.log(200) ** 2 / 0.04 + np.log(20)) / 200)
        assert_allclose(terms[2].complexity, c * (4 if error == "absolute" else 1))


def test_margins_are_normalised_by_the_weights_and_thresholds(data):
    X, y = data
    model = ORBoost(weak_learner="stump", n_estimators=10).fit(X, y)
    stages = np.array([np.zeros(200), *model.staged_predict_potential(X)])
    norm = np.abs(np.diff(stages[:, 0])).sum() + np.abs(model.thresholds_).sum()
    assert_allclose(
        np.abs(model.margins(X, y)), np.abs(stages[-1][:, None] - model.thresholds_) / norm
    )


@pytest.mark.parametrize("learner", LEARNERS)
@pytest.mark.parametrize(
    ("loss", "error", "factor"), [("all", "absolute", 1), ("lr", "classification", 2)]
)
def test_the_training_bound_holds_after_each_round(learner, loss, error, factor, data):
    X, y = data
    for margin in (0.001, 0.05):
        bounds = theory.training_bound(
            ORBoost(loss=loss, weak_learner=learner, n_estimators=40).fit(X, y), margin
        )
        for rounds in (1, 7, 40):
            model = ORBoost(loss=loss, weak_learner=learner, n_estimators=rounds).fit(X, y)
            counted = (
                theory.margin_bound(model, X, y, margin=margin, error=error).empirical / factor
            )
            assert counted <= bounds[rounds - 1]


def test_the_training_bound_falls_geometrically_while_edges_are_large():
    X, y = np.arange(30.0)[:, None], np.arange(30) // 10
    bounds = theory.training_bound(ORBoost(weak_learner="stump", n_estimators=40).fit(X, y), 0.01)
    assert (bounds[1:] < 0.95 * bounds[:-1]).all()


@pytest.mark.parametrize(
    "model", [ORBoost(loss="logit"), ORBoost(cost="mse"), RankBoost(), ORBoostCV()], ids=repr
)
def test_the_training_bound_is_refused_where_it_does_not_hold(model, data):
    with pytest.raises(ValueError, match="holds only for"):
        theory.training_bound(model.set_params(n_estimators=2).fit(*data), 0.1)


def test_weighted_binary_errors_add_up_to_the_cost(data):
    X, y = data
    model = ORBoost(n_estimators=5).fit(X, y)
    features, signs, weights = theory.extend_examples(X, y, cost=V_SHAPED)
    answers = np.sign(
        model.predict_potential(features[:, :5]) - features[:, 5:] @ model.thresholds_
    )
    assert_allclose(
        (weights * (answers != signs)).reshape(200, 3).sum(axis=1),
        V_SHAPED[y - 1, model.predict(X) - 1],
    )


def test_one_example_a_row_is_a_uniform_draw_from_them_all():
    X, y = make_ordinal(3000, 2, 4)
    everything = theory.extend_examples(X, y, cost="mse")
    drawn = theory.extend_examples(X, y, cost="mse", one_per_row=True)
    cuts = drawn[0][:, 2:].argmax(axis=1)
    assert_allclose(np.bincount(cuts), 1000, atol=90)
    for some, whole in zip(drawn, everything, strict=True):
        assert_array_equal(some, whole[3 * np.arange(3000) + cuts])


@pytest.mark.parametrize(
    ("cost", "message"), [("qwk", "not a sum"), (-V_SHAPED, "V-shaped"), (np.eye(3), "shape")]
)
def test_other_costs_are_refused(cost, message, data):
    with pytest.raises(ValueError, match=message):
        theory.extend_examples(*data, cost=cost)


def test_a_linear_classifier_becomes_a_thresholded_one(data):
    X, y = data
    words = np.array(["d", "c", "b", "a"])
    model = ReductionClassifier(LeastSquares(), ranks=words).fit(X, words[y - 1])
    direction, offsets = np.split(model.estimator_.coefficients, [5])
    assert_array_equal(model.predict(X), words[np.searchsorted(-offsets, X @ direction)])
    careful = ReductionClassifier(LeastSquares(), cost=V_SHAPED).fit(X, y).predict(X)
    assert careful.mean() > y.mean() + 0.3


def test_the_reduction_works_with_scikit_learn(data):
    pytest.importorskip("sklearn")
    from scipy import sparse
    from sklearn import linear_model, model_selection, neighbors, pipeline, preprocessing, svm

    X, y = data
    scaled = pipeline.make_pipeline(preprocessing.MaxAbsScaler(), linear_model.LogisticRegression())
    for inner in (svm.LinearSVC(), linear_model.Perceptron(), scaled):
        model = ReductionClassifier(inner).fit(sparse.csr_array(X), y)
        assert metrics.mae(y, model.predict(X)) < 0.8
    search = model_selection.GridSearchCV(
        ReductionClassifier(svm.LinearSVC()), {"estimator__C": [1e-5, 1]}
    )
    assert search.fit(X, y).best_params_ == {"estimator__C": 1}
    with pytest.raises(TypeError, match="sample_weight"):
        ReductionClassifier(neighbors.KNeighborsClassifier()).fit(X, y)

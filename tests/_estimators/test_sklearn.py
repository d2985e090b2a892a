import copy

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from orboost import ORBoost, ORBoostCV, RankBoost, metrics

sklearn = pytest.importorskip("sklearn")

from sklearn import base, exceptions, inspection, model_selection, pipeline, preprocessing  # noqa: E402
from sklearn.utils.estimator_checks import check_estimator  # noqa: E402

ORDINAL = {
    "check_classifiers_classes": "its text labels have no order",
    "check_classifiers_train": "its classes have no order, and it wants the most probable one",
}
SAMPLED = {
    f"check_sample_weight_equivalence_on_{kind}_data": "rows are sampled or split into folds"
    for kind in ("dense", "sparse")
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("estimator", "excused"),
    [
        (ORBoost(), ORDINAL | SAMPLED),
        (RankBoost(), ORDINAL | SAMPLED),
        (ORBoostCV(), ORDINAL | SAMPLED),
        (ORBoost(subsample=1), ORDINAL),
        (ORBoost(weak_learner="sigmoid", n_estimators=30), ORDINAL),
        (RankBoost(weak_learner="stump", n_estimators=30), ORDINAL),
    ],
    ids=lambda value: "" if isinstance(value, dict) else repr(value),
)
def test_the_estimator_checks_pass(estimator, excused):
    results = check_estimator(estimator, expected_failed_checks=excused, on_fail=None)
    assert len(results) > 40
    assert {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"} == {}


def test_a_search_over_a_pipeline_with_text_labels(make_each, data):
    X, y = data
    words = ["low", "medium", "high", "top"]
    steps = pipeline.make_pipeline(preprocessing.StandardScaler(), make_each(ranks=words))
    scoring = {name: metrics.scorer(name) for name in ("mae", "rps", "concordance", "qwk")}
    grid = {f"{steps.steps[-1][0]}__n_estimators": [1, 30]}
    search = model_selection.GridSearchCV(
        steps, grid, scoring=scoring, refit="mae", cv=2, error_score="raise"
    )
    search.fit(X, np.array(words)[y - 1])
    for name in scoring:
        assert np.diff(search.cv_results_[f"mean_test_{name}"]) > 0
    predicted = search.predict(X)
    assert search.score(X, np.array(words)[y - 1]) == -metrics.mae(
        np.array(words)[y - 1], predicted, ranks=words
    )


def test_weights_and_groups_are_routed(data):
    X, y = data
    weights, groups, folds = (
        np.arange(200) % 3 + 1.0,
        np.arange(200) % 7,
        [(np.arange(150), np.arange(150, 200))],
    )
    expected = ORBoostCV(n_estimators=5).fit(X[:150], y[:150], weights[:150], groups=groups[:150])
    with sklearn.config_context(enable_metadata_routing=True):
        model = ORBoostCV(n_estimators=5)
        arguments = {
            "cv": folds,
            "params": {"sample_weight": weights, "groups": groups},
            "return_estimator": True,
        }
        with pytest.raises(exceptions.UnsetMetadataPassedError):
            model_selection.cross_validate(model, X, y, **arguments)
        model.set_fit_request(sample_weight=True, groups=True).set_score_request(sample_weight=True)
        scoring = metrics.scorer("mae").set_score_request(sample_weight=True)
        results = model_selection.cross_validate(
            pipeline.make_pipeline(model), X, y, scoring=scoring, **arguments
        )
    assert_array_equal(results["estimator"][0][-1].thresholds_, expected.thresholds_)
    error = metrics.mae(y[150:], expected.predict(X[150:]), sample_weight=weights[150:])
    assert_allclose(results["test_score"], -error)


def test_inspection_tools_work(make_each, data):
    X, y = data
    model = make_each().fit(X, y)
    found = inspection.permutation_importance(
        model, X, y, scoring=metrics.scorer("mae"), random_state=0
    )
    assert found.importances_mean.argmax() == 3
    curves = inspection.partial_dependence(model, X, [3], grid_resolution=5)["average"]
    assert curves.shape == (4, 5)
    assert curves[3, -1] > curves[3, 0]


def test_a_clone_is_not_fitted_and_says_so(make_each, data):
    model = make_each(ranks=[1, 2, 3, 4]).fit(*data)
    twin = base.clone(model)
    assert twin.get_params() == model.get_params()
    assert base.is_classifier(twin)
    with pytest.raises(exceptions.NotFittedError):
        twin.predict(data[0])


def test_the_notebook_view_keeps_users_text_as_text(data):
    X, y = data
    ranks = ["<script>", "a&b"]
    model = ORBoost(n_estimators=2, ranks=ranks)
    assert repr(model) == "ORBoost(n_estimators=2, ranks=['<script>', 'a&b'])"
    page = model.fit(X, np.array(ranks)[y % 2])._repr_html_()
    assert "<script>" not in page
    assert "&lt;script&gt; &lt; a&amp;b" in page


def test_the_default_score_is_weighted_when_that_is_requested(data):
    X, y = data
    weights, folds = (y == 1) + 0.01, [(np.arange(150), np.arange(150, 200))]
    with sklearn.config_context(enable_metadata_routing=True):
        model = (
            ORBoost(n_estimators=5)
            .set_fit_request(sample_weight=False)
            .set_score_request(sample_weight=True)
        )
        found = model_selection.cross_val_score(
            model, X, y, cv=folds, params={"sample_weight": weights}
        )
    assert found == model.fit(X[:150], y[:150]).score(X[150:], y[150:], weights[150:])


def test_a_copys_feature_names_can_be_cleared_as_shap_does(frame):
    model = ORBoost(n_estimators=2).fit(*frame)
    twin = copy.copy(model)
    twin.feature_names_in_ = None
    assert twin.feature_names_in_ is None
    assert (
        list(model.feature_names_in_) == list(twin.fit(*frame).feature_names_in_) == list(frame[0])
    )


def test_the_queries_are_routed_to_the_scorer_of_ndcg(data):
    X, y = data
    query, folds = np.arange(len(y)) // 10, model_selection.GroupKFold(2)
    model = ORBoost(n_estimators=5, calibrate=False)
    with sklearn.config_context(enable_metadata_routing=True):
        found = model_selection.cross_val_score(
            model, X, y, cv=folds, scoring=metrics.scorer("ndcg"), params={"groups": query}
        )
    for score, (train, test) in zip(found, folds.split(X, y, query), strict=True):
        potential = model.fit(X[train], y[train]).predict_potential(X[test])
        assert score == metrics.ndcg(y[test], potential, groups=query[test])


@pytest.mark.parametrize("name", ["mae", "rps", "concordance"])
def test_several_targets_get_the_mean_of_their_scores(name, data):
    from sklearn.multioutput import MultiOutputClassifier
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    X, y = data
    Y = np.column_stack([y, 10 * (X[:, 0] > 0.5)])
    for given in (Y, Y.tolist()):
        with pytest.raises(ValueError, match="MultiOutputClassifier.*sample_weight"):
            ORBoost().fit(X, given)
    single = make_pipeline(StandardScaler(), ORBoost(n_estimators=5))
    both = make_pipeline(StandardScaler(), MultiOutputClassifier(single[-1])).fit(X, Y)
    scorer = metrics.scorer(name)
    expected = np.mean([scorer(single.fit(X, column), X, column) for column in Y.T])
    assert scorer(both, X, Y) == expected

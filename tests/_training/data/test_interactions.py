"""interaction_cst, judged by mixed differences of the potential, which only an interaction has."""

import io
import itertools

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from problems import intercepts_of, reviews

from orboost import ORBoost, ORBoostCV, load


@pytest.fixture
def rows():
    X = np.random.default_rng(0).uniform(-1, 1, (600, 5))
    score = sum(np.minimum(X[:, a], X[:, b]) for a, b in [(0, 1), (1, 4), (2, 3), (0, 2), (3, 4)])
    return X, np.digitize(score, [-2.7, -1.7, -0.7])


def interacts(model, X, features):
    """Whether the potential has a mixed difference in all these features."""
    X, total = np.asarray(X), 0
    for swaps in itertools.product([0, 1], repeat=len(features)):
        probe, swapped = X.copy(), list(itertools.compress(features, swaps))
        probe[:, swapped] = X[::-1][:, swapped]
        total = total + (-1) ** sum(swaps) * model.predict_potential(probe)
    return bool(total.any())


def interacting_pairs(model, X):
    pairs = itertools.combinations(range(X.shape[1]), 2)
    return {pair for pair in pairs if interacts(model, X, pair)}


@pytest.mark.parametrize(
    ("groups", "allowed"),
    [
        ("no_interactions", set()),
        ([{0, 1}, (1, 4)], {(0, 1), (1, 4), (2, 3)}),  # the features left over are a group too
    ],
)
def test_only_features_of_one_group_interact(make, rows, groups, allowed):
    model = make(interaction_cst=groups).fit(*rows)
    assert interacting_pairs(model, rows[0]) <= allowed
    assert np.corrcoef(model.predict_potential(rows[0]), rows[1])[0, 1] > 0.5


@pytest.mark.parametrize("family", ["tree", "deep_tree", "sigmoid", "perceptron"])
def test_allowed_interactions_are_learnt_and_no_others(rows, family):
    def fit(groups):
        model = ORBoostCV(weak_learners=[family], interaction_cst=groups, n_estimators=30, cv=2)
        return model.fit(*rows)

    X, triples = rows[0], list(itertools.combinations(range(5), 3))
    assert interacting_pairs(fit([[0, 1], [1, 4]]), X) == {(0, 1), (1, 4), (2, 3)}
    pairwise, free = fit("pairwise"), fit(None)
    assert len(interacting_pairs(pairwise, X)) > 3
    assert not any(interacts(pairwise, X, triple) for triple in triples)
    assert any(interacts(free, X, triple) for triple in triples)


def test_one_group_of_every_feature_changes_nothing(make_run, rows):
    free, grouped = (make_run(interaction_cst=own).fit(*rows) for own in (None, [range(5)]))
    assert_array_equal(grouped.predict_potential(rows[0]), free.predict_potential(rows[0]))


@pytest.mark.parametrize(
    ("groups", "allowed"),
    [("no_interactions", set()), ([{"user", "item"}, {"text"}], {(0, 1)})],
)
@pytest.mark.parametrize("families", ["auto", ["linear", "sigmoid", "deep_tree"]])
def test_derived_columns_follow_their_own_features(groups, allowed, families):
    X, y, _ = reviews(800, 40, 30)
    model = ORBoostCV(weak_learners=families, interaction_cst=groups, n_estimators=20, cv=2)
    assert len(intercepts_of(model.fit(X, y))) == 2
    assert interacting_pairs(model, X[:200]) <= allowed
    assert (model.feature_importances_[:3] > 0.01).all()


def test_threads_give_the_same_bits(make_each, rows, threads_for_small_data):
    one, three = (make_each(interaction_cst="pairwise", n_jobs=n).fit(*rows) for n in (1, 3))
    assert_array_equal(one.predict_potential(rows[0]), three.predict_potential(rows[0]))


def test_sets_are_saved_as_sets(rows):
    file = io.BytesIO()
    ORBoost(interaction_cst=[{0, 1}, (2, 3)], n_estimators=2).fit(*rows).save(file)
    assert load(io.BytesIO(file.getvalue())).interaction_cst == [{0, 1}, (2, 3)]


@pytest.mark.parametrize("learner", ["tree", "sigmoid"])
def test_a_warm_start_refuses_earlier_rounds_that_break_it(rows, learner, recwarn):
    model = ORBoost(weak_learner=learner, interaction_cst="pairwise", warm_start=True)
    model.set_params(n_estimators=5).fit(*rows).set_params(n_estimators=6).fit(*rows)
    assert not recwarn
    with pytest.raises(ValueError, match="break interaction_cst"):
        model.set_params(interaction_cst="no_interactions").fit(*rows)


@pytest.mark.parametrize(
    ("groups", "message"),
    [("none", "must be"), ([0, 1], "list of sets"), (["ab"], "list of sets"), ([{9}], "column 9")],
)
def test_mistakes_are_named(rows, groups, message):
    with pytest.raises(ValueError, match=f"interaction_cst.*{message}"):
        ORBoost(interaction_cst=groups).fit(*rows)

"""With more rows than its samples have, the default still sees what all of them show."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from problems import draw, intercepts_of, parts_of, rating_log

from orboost import ORBoostCV, metrics
from orboost._training.data.partition import Given
from orboost._training.data.prepare import prepare
from orboost._training.engine.backend import LocalBackend
from orboost._training.held_out.fold_models import KnownValues
from orboost._training.held_out.scores import HeldOut, held_out_share
from orboost._training.held_out.splits import split
from orboost._training.parameters import Parameters
from orboost.datasets import make_ordinal

pytestmark = pytest.mark.usefixtures("small_is_large")


def folded(X, y, groups=None):
    given = Given(X, y, None, groups)
    return split(prepare(LocalBackend(given, None, 1).train, None, Parameters(), ""), 4, given, 0)


def test_a_rare_rank_is_all_in_the_sample_and_weighs_what_it_should():
    X, y = make_ordinal(30_000, 2, 3)
    y[:12] = 4
    data, folds = folded(X, y)
    held_out = HeldOut.in_folds(data, folds, held_out_share(data, folds))
    assert len(held_out.rows) < 1700
    assert np.count_nonzero(held_out.ranks == 3) == 12
    shares = np.bincount(held_out.ranks, held_out.weights) / held_out.weights.sum()
    assert_allclose(shares, np.bincount(y)[1:] / len(y), rtol=0.1)


@pytest.mark.parametrize("n_groups", [4, 9000])
def test_groups_stay_whole_and_even_a_few_fill_every_fold(n_groups):
    X, y = make_ordinal(20_000, 2)
    groups = np.random.default_rng(0).integers(0, n_groups, 20_000)
    data, folds = folded(X, y, groups)
    fold_of = folds.tests.argmax(axis=0)[data.train.targets().blocks]
    assert len(set(zip(groups, fold_of, strict=True))) == len(set(groups))
    assert_allclose(np.bincount(fold_of), 5000, rtol=0.05)


def test_the_folds_predict_every_row_as_their_runs_scored_the_sample(monkeypatch):
    from orboost._training.cv import fit

    conclude, found = fit.conclude, []

    def compare(validation, blended, *others):
        assert not isinstance(blended.out_of_fold, KnownValues)
        found.extend([validation.read(blended.out_of_fold), blended.potential])
        return conclude(validation, blended, *others)

    monkeypatch.setattr(fit, "conclude", compare)
    monkeypatch.setattr("orboost._model.trees.Trees.with_byte_leaves", lambda trees: trees)
    X, y = rating_log(6000)
    model = ORBoostCV(n_estimators=20).fit(X, y)
    assert_allclose(*found, atol=1e-5)
    assert not np.isnan(model.oof_potential_).any()


def test_raters_scales_come_from_all_the_rows_and_score_as_new_rows_do():
    model = ORBoostCV(n_estimators=40, weak_learners=["tree"]).fit(*(rows := rating_log(12_000)))
    (style,) = parts_of(model, "response_style")
    assert style.tables[0]["observed"].sum() == pytest.approx(12_000, rel=0.05)
    X, y = rating_log(12_000, 1)
    new = metrics.rps(y, model.predict_proba(X))
    assert new < metrics.rps(rows[1], model.oof_proba_) < 1.15 * new


@pytest.mark.parametrize("has_effect", [False, True])
def test_identifiers_with_few_rows_each_are_found_among_many_rows(has_effect):
    """A plain sample of 1,500 rows would have hardly any identifier twice."""
    rng = np.random.default_rng(0)
    users = rng.integers(0, 8000, 40_000)
    X = np.column_stack([users * 13, rng.random(40_000)])
    y = draw(2 * has_effect * rng.normal(size=8000)[users] + X[:, 1], rng)
    model = ORBoostCV(n_estimators=5, weak_learners=["tree"]).fit(X, y)
    assert [table.n_levels for table in intercepts_of(model)] == [len(set(users))] * has_effect


@pytest.mark.parametrize(
    ("n_values", "spread", "n_fits", "has_levels"),
    [(25, 0.3, 1, False), (3000, 0.35, 2, True), (3000, 1.5, 1, True)],
    ids=["trees learn a few", "trees cannot learn many", "strong ones need no trial"],
)
def test_a_weak_number_gets_levels_only_if_the_trees_leave_its_values_unexplained(
    n_values, spread, n_fits, has_levels, monkeypatch
):
    from orboost._training.cv import fit
    from orboost._training.effects import column_roles, value_sample

    cross_validate, deferred = fit._cross_validate, []

    def noted(fitted, *others):
        deferred.append(fitted.search.numbers.deferred)
        return cross_validate(fitted, *others)

    monkeypatch.setattr(fit, "_cross_validate", noted)
    monkeypatch.setattr(value_sample, "SAMPLE_ROWS", 60_000)
    assert column_roles.SAMPLE_ROWS < 60_000
    rng = np.random.default_rng(0)
    values = rng.integers(0, n_values, 60_000)
    X = np.column_stack([values, rng.random(60_000)])
    y = draw(spread * rng.normal(size=n_values)[values] + X[:, 1], rng)
    model = ORBoostCV(n_estimators=150, cv=2, weak_learners=["tree"]).fit(X, y)
    assert (len(deferred), deferred[0]) == (n_fits, [0] * (spread < 1))
    assert bool(intercepts_of(model)) == has_levels

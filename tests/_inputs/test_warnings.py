"""Where only the user can know, one warning names the cause and the way out."""

import warnings

import numpy as np
import pytest

from orboost import DataWarning, ORBoostCV, RankBoost

pd = pytest.importorskip("pandas")
pytestmark = pytest.mark.filterwarnings("error::orboost.DataWarning")


def warning_of(call, *args, **kwargs):
    with pytest.warns(DataWarning) as caught:
        call(*args, **kwargs)
    (only,) = caught
    assert only.filename == __file__
    return str(only.message)


def test_survey_weights(make_each, data):
    weights = 5000 * np.random.default_rng(0).lognormal(0, 0.5, 200)
    assert "divide them by their mean" in warning_of(make_each().fit, *data, weights)
    make_each(class_weight={1: 1000}).fit(*data, weights / weights.mean())


def test_an_eval_set_that_is_tiny_or_lacks_ranks(make_run, data):
    X, y = data
    for rows, fault in [(y < 3, "lacks the ranks 3, 4"), (np.argsort(y)[::14], "has only 15 rows")]:
        assert fault in warning_of(make_run().fit, X, y, eval_set=(X[rows], y[rows]))


def test_copies_under_the_users_own_folds(data):
    X, y = np.tile(data[0], (3, 1)), np.tile(data[1], 3)
    model = ORBoostCV(cv=[(range(400), range(400, 600))], n_estimators=1)
    assert "groups" in warning_of(model.fit, X, y)
    model.fit(X, y, groups=np.arange(600) % 200)


def test_no_benchmark_set_draws_a_warning(suite):
    told = []
    for own in (suite, type(suite)(suite.folder / "varied")):
        for name in own.manifest.index:
            split = own.split(name, 0)
            X, y = split.X[:5000], split.y[:5000]
            halves = [np.array_split(np.arange(len(y)), 2)]
            for model in (RankBoost(), ORBoostCV(cv=halves, weak_learners=["stump"])):
                with warnings.catch_warnings(record=True, action="always") as caught:
                    model.set_params(n_estimators=1).fit(X, y).predict(split.test_X[:2000])
                told += [(name, type(model), str(warning.message)[:30]) for warning in caught]
    assert told == []
